"""The code that is linted as one: a script, or the cells of a notebook."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from torchlint.source.magics import Namespace, Python, blank, hide_magics
from torchlint.source.text import Position, SourceText, Span

UNDECODED = re.compile("[\ud800-\udfff]")

# The blank line keeps "the line after a cell's last" from being the first line of the next cell.
_CELL_END = "\n\n"


class Place(NamedTuple):
    """A stretch of a script, or of the notebook cell with that number. Cells count from 1, and rows within the cell."""

    cell: int | None
    start: Position
    end: Position

    def overlaps(self, other: "Place") -> bool:
        """Whether they share a character, or one is a point strictly inside the other."""
        return self.cell == other.cell and self.start < other.end and other.start < self.end


class Replacement(NamedTuple):
    place: Place
    content: str


class Unreadable(Exception):
    """A file's bytes are no document."""

    def __init__(self, cause: str, place: Place | None = None) -> None:
        super().__init__(cause, place)
        self.cause = cause
        self.place = place


class Skipped(Unreadable):
    """Nothing is known to be wrong with the file: it is past a limit, or out of reach."""


class Cell(SourceText):
    """A script is one cell without a number."""

    def __init__(self, number: int | None, text: str) -> None:
        super().__init__(text)
        self.number = number

    @cached_property
    def python(self) -> Python | None:
        """None for a cell in another language."""
        code = self.text if self.text.isascii() else UNDECODED.sub("\ufffd", self.text)
        return Python(code) if self.number is None else hide_magics(code)

    def place(self, span: Span) -> Place:
        return Place(self.number, self.position(span.start), self.position(span.end))

    def span(self, place: Place) -> Span:
        return Span(self.offset(place.start), self.offset(place.end))

    def edited(self, replacements: Iterable[Replacement]) -> "Cell":
        pieces: list[str] = []
        position = 0
        for place, content in sorted(replacements, key=lambda replacement: replacement.place):
            start, end = self.span(place)
            pieces += (self.text[position:start], content)
            position = end
        return Cell(self.number, "".join(pieces) + self.text[position:])


class Document:
    """Immutable."""

    def __init__(self, cells: Iterable[Cell]) -> None:
        self.cells = {cell.number: cell for cell in cells}

    @classmethod
    def script(cls, text: str) -> "Document":
        return cls([Cell(None, text)])

    @classmethod
    def notebook(cls, sources: Mapping[int, str]) -> "Document":
        """`sources` are the code cells by their numbers."""
        return cls(Cell(number, text) for number, text in sources.items())

    @property
    def text(self) -> str:
        """The text of a script."""
        return self.cells[None].text

    def edited(self, replacements: Iterable[Replacement]) -> "Document":
        """The replacements must not overlap. Insertions at one point keep their order."""
        by_cell = defaultdict(list)
        for replacement in replacements:
            by_cell[replacement.place.cell].append(replacement)
        return Document(cell.edited(by_cell[key]) if key in by_cell else cell for key, cell in self.cells.items())


class Program:
    """The Python in some cells as one text, with the way back from its offsets to the cells."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells: list[tuple[Cell, Python]] = []
        self._starts: list[int] = []
        pieces, length = [], 0
        for cell in cells:
            if python := cell.python:
                self._cells.append((cell, python))
                self._starts.append(length + len(python.prelude))
                pieces.append(python.prelude + python.code + ("" if cell.number is None else _CELL_END))
                length += len(pieces[-1])
        self.code = "".join(pieces)

    @property
    def cell_spans(self) -> list[Span]:
        """Empty for a script."""
        cells = zip(self._starts, self._cells, strict=True)
        return [Span(start, start + len(cell.text)) for start, (cell, _) in cells if cell.number is not None]

    def cells_in(self, namespace: Namespace) -> list[Span]:
        spans = zip(self.cell_spans, self._cells, strict=False)
        return [span for span, (_, python) in spans if python.namespace is namespace]

    def code_of(self, cells: Collection[Span]) -> str:
        """A notebook's `code` with the other cells blanked, so that offsets stay as they are."""
        wanted = set(cells)
        pieces = (python.prelude + python.code + _CELL_END for _, python in self._cells)
        spans = zip(self.cell_spans, pieces, strict=True)
        return "".join(piece if span in wanted else blank(piece) for span, piece in spans)

    def place(self, span: Span) -> Place:
        """Where `span` is, cut to the cell in which it starts."""
        cell, _, (start, end) = self._local(span)
        return cell.place(Span(min(max(start, 0), len(cell.text)), min(max(end, 0), len(cell.text))))

    def replacement(self, span: Span, content: str) -> Replacement | None:
        """None for an edit that would touch a magic or leave its cell."""
        cell, python, (start, end) = self._local(span)
        length = len(cell.text)
        if cell.number is not None and end == length + 1:  # It counts on a last line end, which cells don't have.
            content = ("\n" if start == end else "") + content.removesuffix("\n")
            start, end = min(start, length), length
        if not 0 <= start <= end <= length or any(start < fixed.end and fixed.start < end for fixed in python.frozen):
            return None
        return Replacement(cell.place(Span(start, end)), content)

    def _local(self, span: Span) -> tuple[Cell, Python, Span]:
        index = max(bisect_right(self._starts, span.start) - 1, 0)
        return *self._cells[index], Span(span.start - self._starts[index], span.end - self._starts[index])
