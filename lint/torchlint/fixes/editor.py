"""All the builders of edits, as rules see them."""

from torchlint.fixes.arguments import ArgumentEdits
from torchlint.fixes.containers import ContainerFixes
from torchlint.fixes.expressions import ExpressionEdits
from torchlint.fixes.identity import IdentityFixes
from torchlint.fixes.imports import ImportEdits
from torchlint.fixes.logits import LogitFixes
from torchlint.fixes.migration import MigrationFixes
from torchlint.fixes.moves import MoveEdits
from torchlint.fixes.parameters import ParameterFixes
from torchlint.fixes.placement import PlacementFixes
from torchlint.fixes.portability import PortabilityFixes
from torchlint.fixes.proxies import ProxyFixes
from torchlint.fixes.scripting import ScriptingFixes
from torchlint.fixes.statements import StatementEdits
from torchlint.fixes.wrapper import WrapperFixes
from torchlint.semantic.model import SemanticModel


class Editor(ExpressionEdits):
    def __init__(self, model: SemanticModel) -> None:
        super().__init__(model.tree)
        self.statements = StatementEdits(model.tree)
        self.imports = ImportEdits(model, self, self.statements)
        self.portability = PortabilityFixes(model, self, self.imports)
        self.wrapper = WrapperFixes(model, self, self.statements, self.imports)
        self.identity = IdentityFixes(model, self, self.imports)
        self.proxies = ProxyFixes(model, self, self.statements)
        self.scripting = ScriptingFixes(model, self, self.statements, self.imports)
        self.moves = MoveEdits(model, self.statements)
        self.logits = LogitFixes(model, self, self.statements, self.imports)
        self.containers = ContainerFixes(model, self, self.imports)
        self.parameters = ParameterFixes(model, self)
        self.arguments = ArgumentEdits(model.tree, self)
        self.migration = MigrationFixes(model, self, self.arguments, self.imports, self.statements)
        self.placement = PlacementFixes(model, self, self.statements, self.imports)
