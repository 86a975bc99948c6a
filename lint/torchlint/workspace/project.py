"""Reads the files that a file imports. Users' code is never run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.source.documents import Unreadable
from torchlint.source.encodings import ScriptFile
from torchlint.source.text import SourceError
from torchlint.summaries import ModuleSummary
from torchlint.workspace.modules import ModuleFinder

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree

_MOST_TREES = 512
_MOST_NODES = 500_000
_LARGEST_FILE = 4 << 20


class DiskProject:
    """Remembers what it has seen, so it serves one run. `src` are import roots beyond those that the layout shows."""

    def __init__(self, src: Sequence[Path] = ()) -> None:
        self.modules = ModuleFinder(src)
        self._summaries: dict[str, ModuleSummary | None] = {}
        self._trees: dict[str, SyntaxTree] = {}  # The least recently used first.
        self._kept_nodes = 0

    def find_module(self, importer: str, module: str) -> str | None:
        return self.modules.find(os.path.dirname(importer), module)

    def summary(self, path: str) -> ModuleSummary | None:
        if path not in self._summaries:
            self._summaries[path] = self._summarise(path)
        return self._summaries[path]

    def tree(self, path: str) -> SyntaxTree | None:
        text = self.read(path)
        try:
            return None if text is None else self.parse(path, text)
        except SourceError:
            return None

    def parse(self, path: str, text: str) -> SyntaxTree:
        from torchlint.syntax.tree import SyntaxTree

        tree = self._take(path)
        if tree is None or tree.source.text != text:
            tree = SyntaxTree(text)
        while self._kept_nodes > _MOST_NODES or len(self._trees) > _MOST_TREES:
            self._take(next(iter(self._trees)))
        self._trees[path] = tree
        self._kept_nodes += tree.size
        return tree

    def _take(self, path: str) -> SyntaxTree | None:
        tree = self._trees.pop(path, None)
        self._kept_nodes -= tree.size if tree else 0
        return tree

    def read(self, path: str) -> str | None:
        data = self._read_bytes(path)
        try:
            return None if data is None else ScriptFile(data).document.text
        except Unreadable:
            return None

    def _read_bytes(self, path: str) -> bytes | None:
        try:
            if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_FILE:
                return None
            with open(path, "rb") as file:
                return file.read()
        except OSError:
            return None

    def _summarise(self, path: str) -> ModuleSummary | None:
        from torchlint.semantic.resolve.exports import summarise

        tree = self.tree(path)
        try:
            return summarise(tree) if tree else None
        except (SourceError, RecursionError):
            return None
