"""The model's only window on other files."""

from collections.abc import Callable
from typing import Any, Protocol

from torchlint.source.mentions import Mention
from torchlint.summaries import ModuleSummary
from torchlint.syntax.tree import SyntaxTree


class Project(Protocol):
    def find_module(self, importer: str, module: str) -> str | None:
        """The path of the project's file, or namespace package, that `importer` gets by importing `module`."""

    def find_installed(self, importer: str, module: str) -> str | None:
        """The same among the libraries in the environment of `importer`'s project."""

    def search(self, path: str, kind: Mention, name: str) -> list[str] | None:
        """The project's other files that may mention `name` so. `path` is the linted one. None if that is unknown."""

    def extract(self, path: str, extractor: Callable[[SyntaxTree], Any]) -> Any:
        """What a function makes of a file's tree, or None. The cache keeps it, so it must be made of JSON's types."""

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

    def find_installed(self, importer: str, module: str) -> None:
        return None

    def search(self, path: str, kind: Mention, name: str) -> list[str]:
        return []

    def extract(self, path: str, extractor: Callable[[SyntaxTree], Any]) -> None:
        return None

    def summary(self, path: str) -> None:
        return None

    def tree(self, path: str) -> None:
        return None

    def parse(self, path: str, text: str) -> SyntaxTree:
        return SyntaxTree(text)


class WithLibraries:
    """A project whose imports lead on into the libraries that are installed for the file at `path`."""

    def __init__(self, project: Project, path: str) -> None:
        self._project = project
        self._path = path
        self.find_installed, self.search, self.extract = project.find_installed, project.search, project.extract
        self.summary, self.tree, self.parse = project.summary, project.tree, project.parse

    def find_module(self, importer: str, module: str) -> str | None:
        found = self._project.find_module(importer, module)
        return found if found or module.startswith(".") else self._project.find_installed(self._path, module)
