"""Finds nodes in the original text by matching the tokens that libcst would print against it."""

import re
from collections.abc import Collection
from typing import Any

import libcst as cst
from libcst._nodes.internal import CodegenState

from torchlint.source.outline import LogicalLine, Outline
from torchlint.source.text import Span

_LAYOUT = re.compile(r"[ \t\f\r\n\\]*")


class SpanFinder(CodegenState):
    """Stands in for libcst's printer. `inner` leaves out a node's parentheses and trailing comma; `outer` has them."""

    def __init__(self, outline: Outline, start: int, lost: Collection[LogicalLine]) -> None:
        super().__init__(default_indent=" ", default_newline="\n")
        self.inner: dict[int, Span] = {}
        self.outer: dict[int, Span] = {}
        self._outline = outline
        self._lost = {line.start: line.end for line in lost}
        self._in_lost_line = False
        self._outer_starts: list[int] = []
        self._open: list[tuple[int, int]] = []
        self.advance_to(start)

    def advance_to(self, end: int) -> None:
        self._end = end
        layout = _LAYOUT.match(self._outline.code, end)
        self._next = layout.end() if layout else end

    def add_indent_tokens(self) -> None:
        pass

    def add_token(self, value: str) -> None:
        if self._in_lost_line:
            if value == "\n":
                self._in_lost_line = False
                self.advance_to(self._end)
        elif self._lost and self._next in self._lost and value.strip():
            self._in_lost_line = True
            self._end = self._lost[self._next]
        elif value and self._outline.text.startswith(value, self._next):
            self.advance_to(self._next + len(value))

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._outer_starts.append(self._next)

    def after_codegen(self, node: cst.CSTNode) -> None:
        start = self._outer_starts.pop()
        if start < self._end:
            self.outer[id(node)] = Span(start, self._end)

    def record_syntactic_position(self, node: cst.CSTNode, **_: Any) -> Any:
        self._open.append((id(node), self._next))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        key, start = self._open.pop()
        self.inner[key] = Span(min(start, self._end), self._end)
