"""Reads the files that a file imports, and searches the rest of its project. Users' code is never run."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakValueDictionary

from torchlint.source.documents import Unreadable
from torchlint.source.encodings import ScriptFile
from torchlint.source.mentions import Mention, mentions_in
from torchlint.source.notebooks import NotebookFile
from torchlint.source.text import SourceError
from torchlint.summaries import ModuleSummary
from torchlint.workspace.modules import ModuleFinder
from torchlint.workspace.roots import ProjectRoots

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree

_MOST_TREES = 512
_MOST_NODES = 500_000
_LARGEST_FILE = 4 << 20
_SEARCHES_BEFORE_INDEXING = 5
"""For a few searches it is quicker to index only the files that have the name at all."""


class DiskProject:
    """Remembers what it has seen, so it serves one run. `src` are import roots beyond those that the layout shows."""

    def __init__(self, src: Sequence[Path] = ()) -> None:
        self.modules = ModuleFinder(src)
        self.roots = ProjectRoots(src)
        self._mentions: dict[Mention, dict[str, frozenset[str]]] = {kind: {} for kind in Mention}
        self._searches = Counter[Mention]()
        self._code = lru_cache(_MOST_TREES)(self._read_code)
        self._extracts: dict[tuple[str, object], Any] = {}
        self._summaries: dict[str, ModuleSummary | None] = {}
        self._trees: dict[str, SyntaxTree] = {}  # The least recently used first.
        self._kept_nodes = 0
        self._as_on_disk: WeakValueDictionary[str, SyntaxTree] = WeakValueDictionary()

    def find_module(self, importer: str, module: str) -> str | None:
        return self.modules.find(os.path.dirname(importer), module)

    def find_installed(self, importer: str, module: str) -> str | None:
        return self.modules.find_installed(os.path.dirname(importer), module)

    def search(self, path: str, kind: Mention, name: str) -> list[str] | None:
        if (files := self.roots.files_around(os.path.dirname(path))) is None:
            return None
        self._searches[kind] += 1
        if self._searches[kind] <= _SEARCHES_BEFORE_INDEXING:
            files = tuple(file for file in files if name in self._code(file))
        return [file for file in files if file != path and name in self.mentions(file, kind)]

    def mentions(self, path: str, kind: Mention) -> frozenset[str]:
        known = self._mentions[kind]
        if path not in known:
            known[path] = mentions_in(self._code(path), kind)
        return known[path]

    def extract(self, path: str, extractor: Callable[[SyntaxTree], Any]) -> Any:
        if (path, extractor) not in self._extracts:
            self._extracts[path, extractor] = self._extract(path, extractor)
        return self._extracts[path, extractor]

    def summary(self, path: str) -> ModuleSummary | None:
        if path not in self._summaries:
            self._summaries[path] = self._summarise(path)
        return self._summaries[path]

    def tree(self, path: str) -> SyntaxTree | None:
        known = self._as_on_disk.get(path)
        if (text := known.source.text if known else self.read(path)) is None:
            return None
        try:
            tree = self._as_on_disk[path] = self.parse(path, text)
        except SourceError:
            return None
        return tree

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

    def _read_code(self, path: str) -> str:
        """Of a script or a notebook. Empty if there is none that could run."""
        if not path.endswith(".ipynb"):
            return self.read(path) or ""
        try:
            cells = NotebookFile(self._read_bytes(path) or b"").document.cells
        except Unreadable:
            return ""
        return "\n".join(cell.text for cell in cells.values())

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

        return cast("ModuleSummary | None", DiskProject._extract(self, path, summarise))

    def _extract(self, path: str, extractor: Callable[[SyntaxTree], Any]) -> Any:
        tree = self.tree(path)
        try:
            return tree.derived(extractor) if tree else None
        except (SourceError, RecursionError):
            return None
