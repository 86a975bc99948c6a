"""The base of the classes that write a rule's larger fixes."""

from torchlint.edits.editor import Editor
from torchlint.semantic.model import SemanticModel


class Fixer:
    """Get one with `model.analysis(ThatFixer)`."""

    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._edit = model.analysis(Editor)
        self._statements = self._edit.statements
        self._imports = self._edit.imports
