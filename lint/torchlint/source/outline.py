"""A file's logical lines and comments, found without parsing it."""

from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from torchlint.source.masking import mask
from torchlint.source.text import PHYSICAL_LINE, SourceText, Span


class LogicalLine(NamedTuple):
    """A decorator, the header of a compound statement, or a line of simple statements."""

    start: int
    end: int
    indent: int
    pieces: tuple[tuple[int, int], ...]
    """The code on each of its physical lines, without comments and continuation marks."""


class Outline(SourceText):
    """Never fails: broken code gives a best guess."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.code, self.comments = mask(text)

    @cached_property
    def lines(self) -> list[LogicalLine]:
        lines = []
        pieces: list[tuple[int, int]] = []
        depth = indent = 0
        continued = False
        for physical in PHYSICAL_LINE.finditer(_with_round_brackets(self.code)):
            margin, code = physical.groups()
            code = code.rstrip(" \t\f")
            if not pieces and not (continued and indent):
                indent = len(margin.rpartition("\f")[2].expandtabs())
            continued = code.endswith("\\")
            if continued:
                code = code[:-1].rstrip(" \t\f")
            if code:
                start = physical.start(2)
                pieces.append((start, start + len(code)))
                depth += code.count("(") - code.count(")")
            if pieces and depth <= 0 and not continued:
                lines.append(LogicalLine(pieces[0][0], pieces[-1][1], indent, tuple(pieces)))
                pieces, depth = [], 0
        if pieces:
            lines.append(LogicalLine(pieces[0][0], pieces[-1][1], indent, tuple(pieces)))
        return lines

    @cached_property
    def _starts(self) -> list[int]:
        return [line.start for line in self.lines]

    def index_at(self, offset: int) -> int:
        """The index of the last logical line that starts at or before `offset`, or -1."""
        return bisect_right(self._starts, offset) - 1

    def joined(self, line: LogicalLine) -> str:
        """The logical line on one physical line, without indentation or comments."""
        return " ".join([self.text[start:end] for start, end in line.pieces])

    def has_comment(self, span: Span) -> bool:
        index = bisect_right(self.comments, (span.start, span.start))
        return index < len(self.comments) and self.comments[index].start < span.end


def _with_round_brackets(code: str) -> str:
    # `str.translate` is twenty times slower on text that is not all ASCII.
    return code.replace("[", "(").replace("{", "(").replace("]", ")").replace("}", ")")
