"""Draws source lines with a finding's places marked under them."""

from collections.abc import Iterator

from torchlint.engine.results import Diagnostic, Line
from torchlint.reporters.terminal import SEVERITY_COLOURS, Paint, printable, width
from torchlint.source.documents import Place

_FRAME = "blue"


class Snippet:
    def __init__(self, diagnostic: Diagnostic, paint: Paint) -> None:
        self._paint = paint
        self._colour = SEVERITY_COLOURS[diagnostic.severity]
        self._place = diagnostic.place
        self._notes = [note for note in diagnostic.related if note.path is None]
        self._is_tall = self._place.start.row < self._place.end.row
        # Blank lines at the edges are no context.
        shown = [index for index, line in enumerate(diagnostic.excerpt) if line.text.strip() or self._holds(line)]
        self._lines = diagnostic.excerpt[shown[0] : shown[-1] + 1] if shown else ()
        self.margin = " " * len(str(max((line.row for line in self._lines), default=1)))

    def draw(self) -> Iterator[str]:
        if not self._lines:
            return
        yield self._row()
        for previous, line in zip([None, *self._lines], self._lines, strict=False):
            if line.cell != (previous or self._place).cell:
                yield f"{self.margin}{self._paint(':::', _FRAME)} cell {line.cell}"
            elif previous and line.row > previous.row + 1:
                yield self._paint("...", _FRAME)
            yield from self._marked(line)
        yield self._row()

    def _marked(self, line: Line) -> Iterator[str]:
        place = self._place
        starts, ends = (self._holds(line) and line.row == edge.row for edge in (place.start, place.end))
        is_open = self._holds(line) and not ends
        at_margin = starts and not line.text[: place.start.column - 1].strip()
        bar = "/" if at_margin else "|" if self._holds(line) and not starts else " "
        yield self._row(self._bar(bar) + _shown(line, len(line.text)), line.row)
        if starts and ends:
            yield self._row(self._underline(line, place, "^", self._colour))
        elif starts and not at_margin:
            yield self._row(" " + self._paint("_" * (_column(line, place.start.column) + 1) + "^", self._colour))
        for note in self._notes:
            if (note.place.cell, note.place.start.row) == (line.cell, line.row):
                underline = self._underline(line, note.place, "-", _FRAME, f" {printable(note.message)}")
                yield self._row(self._bar("|" if is_open or ends else " ") + underline)
        if ends and not starts:
            yield self._row(self._paint("|" + "_" * max(_column(line, place.end.column), 1) + "^", self._colour))

    def _holds(self, line: Line) -> bool:
        return line.cell == self._place.cell and self._place.start.row <= line.row <= self._place.end.row

    def _bar(self, mark: str) -> str:
        """The bracket to the left of a span of several lines."""
        return f"{self._paint(mark.strip(), self._colour) or ' '} " if self._is_tall else ""

    def _underline(self, line: Line, place: Place, mark: str, colour: str, label: str = "") -> str:
        start = _column(line, place.start.column)
        end = _column(line, place.end.column) if place.end.row == line.row else width(_shown(line, len(line.text)))
        return " " * start + self._paint(mark * max(end - start, 1) + label, colour)

    def _row(self, text: str = "", number: int | None = None) -> str:
        gutter = str(number or "").rjust(len(self.margin)) + " |"
        return f"{self._paint(gutter, _FRAME)} {text}".rstrip()


def _shown(line: Line, length: int) -> str:
    return ("..." if line.skipped else "") + printable(line.text[:length].replace("\t", "    "))


def _column(line: Line, column: int) -> int:
    """The width of what is drawn before `column`."""
    return width(_shown(line, max(column - 1 - line.skipped, 0)))
