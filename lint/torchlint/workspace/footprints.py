"""The part of an opened file that an analysis has seen, and a digest of just that part.

An analysis is deterministic. So if an edit leaves that digest as it was, the analysis would take the same steps again.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import cache

import libcst as cst

from torchlint.source.outline import Outline
from torchlint.syntax.observing import EVERYTHING, Observer, TreeSearch, observed
from torchlint.syntax.tree import SyntaxTree
from torchlint.workspace.recording import Footprint
from torchlint.workspace.store import digest

_BLANK_LINES = re.compile(r"\s*(?:[\r\n]|\Z)")


def renewed(footprint: Footprint, tree: SyntaxTree) -> Footprint:
    """With the digest that the same part has in a later version of the file."""
    with observed():  # An analysis that is waiting for an answer sees none of this.
        return footprint._replace(digest=tree.derived(_Bodies).digest(footprint.bodies, footprint.searches))


def footprints(observer: Observer, trees: Mapping[str, SyntaxTree]) -> dict[str, Footprint]:
    """By path. A file that was seen whole has none."""
    found = {path: footprint_in(tree, observer) for path, tree in trees.items()}
    return {path: footprint for path, footprint in found.items() if footprint}


def footprint_in(tree: SyntaxTree, observer: Observer) -> Footprint | None:
    if is_whole(observer, tree):
        return None
    with observed():
        return tree.derived(_Bodies).footprint(observer.functions, observer.searches.get(tree, ()))


def is_whole(observer: Observer, tree: SyntaxTree) -> bool:
    """Whether the analysis may have seen all of a file, or the comments between its functions."""
    stretches = [within for method, _, within in observer.searches.get(tree, ()) if method == EVERYTHING]
    with observed():
        return any(within is None or tree.derived(_Bodies).lies_around_one(within) for within in stretches)


class _Bodies:
    """A file as the bodies of its outermost functions, and the *skeleton* around them."""

    def __init__(self, tree: SyntaxTree) -> None:
        self._tree = tree
        self._functions: set[cst.FunctionDef] = set()
        self._starts: list[int] = []
        self._stops: list[int] = []
        self._digests: list[str] = []
        self._answer = cache(self._find_answer)
        source, skeleton, end = tree.source, [], 0
        for function, span in sorted(tree.body_spans.items(), key=lambda entry: entry[1]):
            self._functions.add(function)
            if span[0] >= end:
                numbers = tree.numbers_inside(function.body)
                self._starts.append(numbers.start)
                self._stops.append(numbers.stop)
                self._digests.append(_digest_of(source.text[span[0] : span[1]]))
                skeleton.append(_code_between(source, end, span[0]))
                end = span[1]
        self._skeleton = _digest_of("\0".join([*skeleton, _code_between(source, end, len(source.text))]))

    def footprint(self, functions: set[cst.FunctionDef], searches: Iterable[TreeSearch]) -> Footprint:
        entered = {self._around(function.body) for function in self._functions & functions}
        # A `global` statement lets any function bind the module's variables.
        of_the_file = {("nodes", cst.Global.__name__, 0, len(self._digests))}
        for method, sought, within in searches:
            if len(held := self._held_by(within)) > 1 and method != EVERYTHING:
                of_the_file.add((method, sought if isinstance(sought, str) else sought.__name__, held.start, held.stop))
            else:
                entered.update(held)
        bodies, searched = sorted(body for body in entered if body is not None), sorted(of_the_file)
        return Footprint(bodies, searched, self.digest(bodies, searched))

    def digest(self, bodies: list[int], searches: list[tuple[str, str, int, int]]) -> str:
        entered = (self._digests[body] for body in bodies if body < len(self._digests))
        return _digest_of(" ".join([self._skeleton, *entered, *(self._answer(*search) for search in searches)]))

    def lies_around_one(self, node: cst.CSTNode) -> bool:
        return self._around(node) is None and bool(self._held_by(node))

    def break_cycles(self) -> None:
        vars(self).clear()

    def _find_answer(self, method: str, sought: str, start: int, stop: int) -> str:
        found = getattr(self._tree, method)(getattr(cst, sought) if method == "nodes" else sought)
        if isinstance(found, bool) or not found:
            return "yes" if found is True else ""
        bodies = (body for body in dict.fromkeys(map(self._around, found)) if body is not None and start <= body < stop)
        return "".join([f"{body}:{self._digests[body]}" for body in bodies])

    def _around(self, node: cst.CSTNode) -> int | None:
        number = self._tree.number(node)
        body = bisect_right(self._starts, number) - 1
        return body if body >= 0 and number < self._stops[body] else None

    def _held_by(self, node: cst.CSTNode | None) -> range:
        """The bodies that overlap a node."""
        if node is None:
            return range(len(self._starts))
        numbers = self._tree.numbers_inside(node)
        return range(bisect_right(self._stops, numbers.start), bisect_right(self._starts, numbers.stop - 1))


def _code_between(source: Outline, start: int, end: int) -> str:
    """Without the comments and blank lines that it starts with, which is where a body grows as it is typed."""
    blank = _BLANK_LINES.match(source.code, start, end)
    return source.text[blank.end() if blank else start : end]


def _digest_of(text: str) -> str:
    return digest(text.encode(errors="surrogatepass"))
