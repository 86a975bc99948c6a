"""Keeps the trees of imported files, and of the last few that were linted, which their neighbours may import."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from torchlint.source.text import SourceError

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree

_MOST_IMPORTED_NODES = 350_000
_MOST_LINTED_NODES = 40_000


class TreeCache:
    def __init__(self) -> None:
        self._imported: dict[str, SyntaxTree] = {}  # The least recently used first.
        self._linted: dict[str, SyntaxTree] = {}
        self._newcomers: list[str] = []
        self._has_linted = False
        self.on_first_tree: Callable[[], None] = lambda: None
        """Called once the linted file is parsed, before any analysis."""
        self.dropped_nodes = 0
        """Of the trees that it has let go. A stray cycle may keep a part of one alive."""

    def imported(self, path: str, read: Callable[[str], str | None]) -> SyntaxTree | None:
        """The tree of a file as it is saved. None if it can't be read or parsed."""
        if (tree := self._imported.pop(path, None)) is None:
            try:
                if (text := read(path)) is None:
                    return None
                tree = self._parse(path, text)
            except SourceError:
                return None
            self._newcomers.append(path)
        self._imported[path] = tree
        return tree

    def linted(self, path: str, text: str) -> SyntaxTree:
        """The tree of a text, which may differ from the saved one. Raises `SourceError`."""
        tree = self._imported.get(path)
        if tree is None or tree.source.text != text:
            tree = self._linted[path] = self._parse(path, text, is_an_edit=True)
        if not self._has_linted:
            self._has_linted = True
            self.on_first_tree()
        return tree

    def trim(self) -> list[str]:
        """Call it after each file. It gives the files that were parsed for that one, which are cheap to lint next."""
        for trees, most in ((self._imported, _MOST_IMPORTED_NODES), (self._linted, _MOST_LINTED_NODES)):
            excess = sum(tree.size for tree in trees.values()) - most
            while excess > 0:
                tree = trees.pop(next(iter(trees)))
                tree.forget_derived()
                excess -= tree.size
                self.dropped_nodes += tree.size
        newcomers, self._newcomers, self._has_linted = self._newcomers, [], False
        return newcomers

    def forget(self, path: str) -> None:
        """For a file that has changed."""
        self._imported.pop(path, None)

    def _parse(self, path: str, text: str, *, is_an_edit: bool = False) -> SyntaxTree:
        from torchlint.syntax.tree import SyntaxTree

        known = self._linted.get(path)
        if known and known.source.text == text:
            return self._linted.pop(path)
        # An imported tree may be analysed beside the linted one, so those two may share no node.
        if known is None or not is_an_edit:
            return SyntaxTree(text)
        known.forget_derived()
        return SyntaxTree(text, earlier=known)
