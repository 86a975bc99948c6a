"""The one object that rules ask."""

from collections.abc import Sequence

from torchlint.config.options import LintOptions
from torchlint.semantic.project import Project
from torchlint.source.text import Span
from torchlint.syntax.tree import SyntaxTree


class SemanticModel:
    def __init__(
        self, tree: SyntaxTree, path: str, options: LintOptions, project: Project, cells: Sequence[Span] = ()
    ) -> None:
        self.tree = tree
        self.path = path
        self.options = options
        self.project = project
        self.cells = cells
