"""Offsets, rows and columns."""

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

# Not `str.splitlines`: form feed and U+2028 don't end a line of Python.
LINE_END = re.compile(r"\r\n|\r|\n")
PHYSICAL_LINE = re.compile(r"([ \t\f]*)([^\r\n]*)(?:\r\n|\r|\n|\Z)")
"""Its margin, and the rest up to its line end."""


class Span(NamedTuple):
    """A stretch of text in code points, with an exclusive end."""

    start: int
    end: int

    def contains(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


class Position(NamedTuple):
    """Rows and columns start at 1, and columns count code points."""

    row: int
    column: int


class SourceError(Exception):
    """The source can't be analysed. `offset` points at the cause."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause, offset)
        self.cause = cause
        self.offset = offset


class TooDeep(SourceError):
    """The code may well be valid."""


class SourceText:
    """A text that converts between offsets and positions."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def line_starts(self) -> list[int]:
        if "\r" not in self.text:
            return [0, *accumulate(len(line) + 1 for line in self.text.split("\n")[:-1])]
        return [0, *map(re.Match.end, LINE_END.finditer(self.text))]

    def position(self, offset: int) -> Position:
        row = bisect_right(self.line_starts, offset)
        return Position(row, offset - self.line_starts[row - 1] + 1)

    def offset(self, position: Position) -> int:
        """The offset of `position`, clamped to its line and to the text."""
        if position.row > len(self.line_starts):
            return len(self.text)
        line = self.line_span(max(position.row, 1))
        return min(line.start + max(position.column, 1) - 1, line.end)

    def line_span(self, row: int) -> Span:
        """The span of a line without its line end."""
        start = self.line_starts[row - 1]
        end = LINE_END.search(self.text, start)
        return Span(start, end.start() if end else len(self.text))

    def line(self, row: int) -> str:
        return self.slice(self.line_span(row))

    def slice(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def line_end_near(self, offset: int) -> str:
        """The line end that new lines at `offset` should use."""
        end = LINE_END.search(self.text, offset) or LINE_END.search(self.text)
        return end.group() if end else "\n"
