"""What linting gives: plain records with positions resolved. They survive JSON, and need no libcst."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torchlint.config.selection import NOT_ANALYSED
from torchlint.source.documents import Place, Replacement
from torchlint.source.text import Position

START_OF_FILE = Place(None, Position(1, 1), Position(1, 1))


class Note(NamedTuple):
    """A second place that matters."""

    message: str
    place: Place
    path: str | None = None
    """None in the same file."""


class Repair(NamedTuple):
    is_safe: bool
    message: str
    edits: Sequence[Replacement]


class Line(NamedTuple):
    cell: int | None
    row: int
    text: str
    skipped: int = 0
    """How many characters are cut from the start of a very long line."""


class Diagnostic(NamedTuple):
    code: str
    name: str
    severity: str
    message: str
    help: str
    place: Place
    related: Sequence[Note] = ()
    fix: Repair | None = None
    scope: str = ""
    """The classes and functions around it: `Model.forward`."""
    source: str = ""
    """The start of the reported code, on one line. With `code` and `scope`, it knows a finding that has moved."""
    excerpt: Sequence[Line] = ()
    """The lines that a report shows, in order."""

    def is_fixable(self, unsafe_fixes: bool) -> bool:
        return self.fix is not None and (self.fix.is_safe or unsafe_fixes)

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> "Diagnostic":
        """Undo `json.loads(json.dumps(diagnostic))`."""
        raw = cls(*fields)
        fix = raw.fix and Repair(*raw.fix)
        return raw._replace(
            place=_place(raw.place),
            related=tuple(Note(message, _place(place), path) for message, place, path in raw.related),
            fix=fix and fix._replace(edits=tuple(Replacement(_place(place), text) for place, text in fix.edits)),
            excerpt=tuple(Line(*line) for line in raw.excerpt),
        )


class Result(NamedTuple):
    """For one file."""

    diagnostics: Sequence[Diagnostic] = ()
    """In order of position."""
    faults: Sequence[str] = ()
    """Failures of torchlint or of a plugin. Each says whose it is."""
    has_gaps: bool = False
    """Whether some of its code, or a file that it relies on, could not be analysed, so that findings may be missing."""


def not_analysed(cause: str, place: Place | None = None, *, is_broken: bool = False) -> Diagnostic:
    """An error only for a file that `is_broken`. A cell that doesn't parse is often a blank left for the reader."""
    severity = "error" if is_broken else "warning"
    remedy = "Repair the file, or leave it out with `extend-exclude`"
    if place is not None and place.cell is not None:
        severity, remedy = "warning", "Repair the cell; the other cells were analysed without it"
    message = cause[:1].upper() + cause[1:]
    return Diagnostic(NOT_ANALYSED, "not-analysed", severity, message, remedy, place or START_OF_FILE)


def _place(fields: Sequence[Any]) -> Place:
    cell, start, end = fields
    return Place(cell, Position(*start), Position(*end))
