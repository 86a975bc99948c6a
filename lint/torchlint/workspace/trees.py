"""Keeps the trees of imported files, within a budget."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from torchlint.source.text import SourceError

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree


_MOST_NODES = 400_000


class TreeCache:
    def __init__(self) -> None:
        self.on_first_tree: Callable[[], None] = lambda: None
        """Called once the linted file is parsed, before any analysis."""
        self._imported: dict[str, SyntaxTree] = {}  # The least recently used first.
        self._linted: tuple[str, SyntaxTree] | None = None
        self._nodes = 0
        self._newcomers: list[str] = []
        self.dropped_nodes = 0
        """Of the imported trees that it has let go. A stray cycle may keep a part of one alive."""

    def imported(self, path: str, read: Callable[[str], str | None]) -> SyntaxTree | None:
        """The tree of a file as it is saved. None if it can't be read or parsed."""
        if (tree := self._imported.pop(path, None)) is None:
            try:
                if (text := read(path)) is None:
                    return None
                tree = self._parse(path, text)
            except SourceError:
                return None
            self._nodes += tree.size
            self._newcomers.append(path)
        self._imported[path] = tree
        return tree

    def linted(self, path: str, text: str) -> SyntaxTree:
        """The tree of a text, which may differ from the saved one. Raises `SourceError`."""
        is_first, self._linted = self._linted is None, (path, self._parse(path, text))
        if is_first:
            self.on_first_tree()
        return self._linted[1]

    def trim(self) -> list[str]:
        """Call it after each file. It gives the files that were parsed for that one, which are cheap to lint next."""
        if self._linted and self._linted[1] is not self._imported.get(self._linted[0]):
            self._linted[1].forget_derived()
        self._linted = None
        while self._nodes > _MOST_NODES:
            self.forget(next(iter(self._imported)))
        newcomers, self._newcomers = self._newcomers, []
        return newcomers

    def forget(self, path: str) -> None:
        if tree := self._imported.pop(path, None):
            tree.forget_derived()
            self._nodes -= tree.size
            self.dropped_nodes += tree.size

    def _parse(self, path: str, text: str) -> SyntaxTree:
        from torchlint.syntax.tree import SyntaxTree

        known = self._linted[1] if self._linted and self._linted[0] == path else self._imported.get(path)
        return known if known and known.source.text == text else SyntaxTree(text)
