"""Keeps the trees of the files that were imported or linted, for as long as another file is likely to need them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from torchlint.source.text import SourceError

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree

_FIRST_ROOM, _MOST_ROOM = 220_000, 440_000
_MOST_LINTED_NODES = 40_000


class TreeCache:
    def __init__(self) -> None:
        self._imported: dict[str, SyntaxTree] = {}
        self._linted: dict[str, SyntaxTree] = {}
        self._room = _FIRST_ROOM
        """For the nodes of imported trees. It grows whenever a tree turns out to have been let go too soon."""
        self._newcomers: list[str] = []
        self._just_linted: SyntaxTree | None = None
        self._round = 0
        """How many files have been linted."""
        self._last_rounds: dict[str, int] = {}
        self._uses = Counter[str]()
        """In how many rounds each file was needed. It outlasts the tree."""
        self.dropped_nodes = 0
        """Of the trees that it has let go. A stray cycle may keep a part of one alive."""

    def imported(self, path: str, read: Callable[[str], str | None]) -> SyntaxTree | None:
        """The tree of a file as it is saved. None if it can't be read or parsed."""
        if (tree := self._imported.get(path)) is None:
            was_let_go = path in self._uses and path not in self._linted
            try:
                if (text := read(path)) is None:
                    return None
                tree = self._imported[path] = self._parse(path, text)
            except SourceError:
                return None
            self._newcomers.append(path)
            if was_let_go:
                self._room = min(self._room + tree.size // 2, _MOST_ROOM)
        tree.is_observed = True
        self._note_use(path)
        return tree

    def linted(self, path: str, text: str) -> SyntaxTree:
        """The tree of a text, which may differ from the saved one. Raises `SourceError`."""
        tree = self._imported.get(path)
        if tree is None or not tree.is_of(text):
            tree = self._linted[path] = self._parse(path, text, is_an_edit=True)
        self._note_use(path)
        tree.is_observed = False  # Its own result rests on all of it.
        self._just_linted = tree
        return tree

    def trim(self) -> list[str]:
        """Call it after each file. It gives the files that were parsed for that one, which are cheap to lint next."""
        if self._just_linted:  # An importer needs little of what was worked out for the file's own rules.
            self._just_linted.forget_derived()
            self._just_linted = None
        for trees, most in ((self._imported, self._room), (self._linted, _MOST_LINTED_NODES)):
            excess = sum(tree.size for tree in trees.values()) - most
            by_worth = sorted(trees, key=self._worth, reverse=True) if excess > 0 else []
            while excess > 0:
                tree = trees.pop(by_worth.pop())
                tree.forget_derived()
                excess -= tree.size
                self.dropped_nodes += tree.size
        self._round += 1
        newcomers, self._newcomers = self._newcomers, []
        return newcomers

    def forget(self, path: str) -> None:
        """For a file that has changed. Its old tree may still spare work when the new text is linted."""
        if old := self._imported.pop(path, None):
            self._linted.setdefault(path, old)

    def _note_use(self, path: str) -> None:
        if self._last_rounds.get(path) != self._round:
            self._last_rounds[path] = self._round
            self._uses[path] += 1

    def _worth(self, path: str) -> float:
        """By recency alone, one file that opens forty others would push out those that all need."""
        return self._uses[path] / (self._round - self._last_rounds[path] + 3)

    def _parse(self, path: str, text: str, *, is_an_edit: bool = False) -> SyntaxTree:
        from torchlint.syntax.tree import SyntaxTree

        known = self._linted.get(path)
        if known and known.is_of(text):
            return self._linted.pop(path)
        # An imported tree may be analysed beside the linted one, so those two may share no node.
        if known is None or not is_an_edit:
            return SyntaxTree(text)
        known.forget_derived()
        return SyntaxTree(text, earlier=known)
