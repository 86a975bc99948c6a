"""Where each node is in the text.

A tree that comes from `ast` knows this for its expressions and simple statements. Any other node is found when it is
first asked for: libcst prints the nearest node around it whose place is known, and the tokens are matched against the
text.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import libcst as cst
from libcst._nodes.internal import CodegenState

from torchlint.source.outline import LogicalLine, Outline
from torchlint.source.text import Span

LAYOUT = re.compile(r"[ \t\f\r\n\\]*")
"""What may stand between two tokens of masked code."""


@dataclass
class Landmarks:
    """What the parser knows of its nodes' places."""

    inner: dict[cst.CSTNode, tuple[int, int]] = field(default_factory=dict)
    outer: dict[cst.CSTNode, tuple[int, int]] = field(default_factory=dict)
    """Only of the nodes that have parentheses or a semicolon."""
    starts: dict[cst.CSTNode, int] = field(default_factory=dict)
    """Of the module, its classes and its functions, whose ends are not known."""
    bodies: dict[cst.FunctionDef, tuple[int, int]] = field(default_factory=dict)
    """From the first statement of each function to its end."""
    lost: Collection[LogicalLine] = ()
    """Valid lines that libcst rejects. The tree holds stand-ins for them."""

    def extent(self, node: cst.CSTNode) -> tuple[int, int] | None:
        return self.outer.get(node) or self.inner.get(node)


class Spans:
    """`inner` leaves out a node's parentheses, trailing comma and decorators. `outer` has them."""

    def __init__(self, outline: Outline, landmarks: Landmarks, parents: Mapping[cst.CSTNode, cst.CSTNode]) -> None:
        self._landmarks = landmarks
        self._parents = parents
        self._matcher = _TokenMatcher(outline, landmarks)
        self._matched: set[cst.CSTNode] = set()

    def inner(self, node: cst.CSTNode) -> Span:
        if known := self._landmarks.inner.get(node):
            return Span(*known)
        self._match_around(node)
        return self._matcher.inner.get(node) or self.outer(node)

    def outer(self, node: cst.CSTNode) -> Span:
        if known := self._landmarks.extent(node):
            return Span(*known)
        self._match_around(node)
        return self._matcher.outer.get(node, Span(0, 0))

    def _match_around(self, node: cst.CSTNode) -> None:
        while not (extent := self._landmarks.extent(node)) and node not in self._landmarks.starts:
            node = self._parents[node]
        if node not in self._matched:
            self._matched.add(node)
            self._matcher.match(node, extent[0] if extent else self._landmarks.starts[node])


class _TokenMatcher(CodegenState):
    """Stands in for libcst's printer."""

    def __init__(self, outline: Outline, landmarks: Landmarks) -> None:
        super().__init__(default_indent=" ", default_newline="\n")
        self.inner: dict[cst.CSTNode, Span] = {}
        self.outer: dict[cst.CSTNode, Span] = {}
        self._outline = outline
        self._landmarks = landmarks
        self._lost = {line.start: line.end for line in landmarks.lost}
        self._in_lost_line = False
        self._outer_starts: list[int] = []
        self._open: list[tuple[cst.CSTNode, int]] = []

    def match(self, root: cst.CSTNode, start: int) -> None:
        self._advance_to(start)
        _print(root, self)

    def steps_over(self, node: cst.CSTNode) -> bool:
        if extent := self._landmarks.extent(node):
            self._advance_to(extent[1])
        return extent is not None

    def _advance_to(self, end: int) -> None:
        self._end = end
        layout = LAYOUT.match(self._outline.code, end)
        self._next = layout.end() if layout else end

    def add_indent_tokens(self) -> None:
        pass

    def add_token(self, value: str) -> None:
        if self._in_lost_line:
            if value == "\n":
                self._in_lost_line = False
                self._advance_to(self._end)
        elif self._lost and self._next in self._lost and value.strip():
            self._in_lost_line = True
            self._end = self._lost[self._next]
        elif value and self._outline.text.startswith(value, self._next):
            self._advance_to(self._next + len(value))

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._outer_starts.append(self._next)

    def after_codegen(self, node: cst.CSTNode) -> None:
        start = self._outer_starts.pop()
        if start < self._end:
            self.outer[node] = Span(start, self._end)

    def record_syntactic_position(self, node: cst.CSTNode, **_: Any) -> Any:
        self._open.append((node, self._next))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        node, start = self._open.pop()
        self.inner[node] = Span(min(start, self._end), self._end)


def _print_unless_placed(node: cst.CSTNode, state: CodegenState, **options: Any) -> None:
    if not (type(state) is _TokenMatcher and state.steps_over(node)):
        _print(node, state, **options)


# libcst's printer has no way to leave a node out, and one node may hold a table of a million numbers.
_print = cst.CSTNode._codegen
cst.CSTNode._codegen = _print_unless_placed  # type: ignore[assignment]
