"""The model's only window on other files."""

from typing import Protocol

from torchlint.summaries import ModuleSummary
from torchlint.syntax.tree import SyntaxTree


class Project(Protocol):
    def find_module(self, importer: str, module: str) -> str | None:
        """The path of the project's file, or namespace package, that `importer` gets by importing `module`."""

    def summary(self, path: str) -> ModuleSummary | None:
        """None for a file that can't be read or parsed."""

    def tree(self, path: str) -> SyntaxTree | None:
        """For the rare question that a summary doesn't answer."""

    def parse(self, path: str, text: str) -> SyntaxTree:
        """The tree of a text that is being linted, which an importer may have needed already. Raises `SourceError`."""


class NoProject:
    """For a text that stands alone."""

    def find_module(self, importer: str, module: str) -> None:
        return None

    def summary(self, path: str) -> None:
        return None

    def tree(self, path: str) -> None:
        return None

    def parse(self, path: str, text: str) -> SyntaxTree:
        return SyntaxTree(text)
