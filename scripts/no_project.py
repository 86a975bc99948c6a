"""A project with no other files, for linting a snippet."""

from collections.abc import Callable
from typing import Any

from torchlint.source.mentions import Mention
from torchlint.syntax.tree import SyntaxTree


class NoProject:
    reads_libraries = False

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

    def fact(self, path: str, asker: Callable[[Any, str], Any], subject: str, module_bases: frozenset[str]) -> None:
        return None

    def tree(self, path: str) -> None:
        return None

    def parse(self, path: str, text: str) -> SyntaxTree:
        return SyntaxTree(text)
