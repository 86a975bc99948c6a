"""Notes what an analysis sees of the files that it opens, so that it needn't be repeated after an edit to the rest.

All that stands outside a file's function bodies counts as seen. Code can get into a body only by a search of the tree,
or through the `body` of its function, and both ways are noted here. Whatever remembers such an answer for the next
analysis must note it again.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import libcst as cst

EVERYTHING = "everything"


TreeSearch = tuple[str, Any, cst.CSTNode | None]
"""The name of the tree's method or `EVERYTHING`, what was sought, and within which node."""


class Observer:
    def __init__(self) -> None:
        self.functions: set[cst.FunctionDef] = set()
        """Those whose body was looked at, in any tree."""
        self.searches: dict[object, set[TreeSearch]] = defaultdict(set)
        """By tree."""


_observers: list[Observer] = []


@contextmanager
def observed() -> Iterator[Observer]:
    """An outer observer misses what happens in here."""
    _observers.append(Observer())
    try:
        yield _observers[-1]
    finally:
        _observers.pop()


def note_search(tree: object, method: str, sought: object = None, within: cst.CSTNode | None = None) -> None:
    if _observers:
        _observers[-1].searches[tree].add((method, sought, within))


def note_body(function: cst.FunctionDef) -> Any:
    """Gives the body."""
    if _observers:
        _observers[-1].functions.add(function)
    return _BODY.__get__(function)


_BODY = vars(cst.FunctionDef)["body"]
cst.FunctionDef.body = property(note_body, _BODY.__set__)  # type: ignore[assignment]
