"""All the builders of edits, as rules see them."""

from torchlint.edits.arguments import ArgumentEdits
from torchlint.edits.expressions import ExpressionEdits
from torchlint.edits.imports import ImportEdits
from torchlint.edits.statements import StatementEdits
from torchlint.semantic.model import SemanticModel


class Editor(ExpressionEdits):
    def __init__(self, model: SemanticModel) -> None:
        super().__init__(model.tree)
        self.statements = StatementEdits(model.tree)
        self.imports = ImportEdits(model, self, self.statements)
        self.arguments = ArgumentEdits(model.tree, self)
