"""The model's only window on other files."""

from collections.abc import Callable
from typing import Any, Protocol

from torchlint.source.mentions import Mention
from torchlint.summaries import ModuleSummary
from torchlint.syntax.tree import SyntaxTree


class Project(Protocol):
    reads_libraries: bool
    """Whether `find_module` leads on into the installed libraries."""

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

    def fact(self, path: str, asker: Callable[[Any, str], Any], subject: str, module_bases: frozenset[str]) -> Any:
        """What a function makes of a file's model and one name in it, as `extract` does. None if it isn't known."""

    def tree(self, path: str) -> SyntaxTree | None:
        """For the rare question that a summary doesn't answer."""

    def parse(self, path: str, text: str) -> SyntaxTree:
        """The tree of a text that is being linted, which an importer may have needed already. Raises `SourceError`."""
