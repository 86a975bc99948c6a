"""Keeps the findings in place while a line is half typed.

A cell that doesn't parse is linted in the last form that did, or else with its broken line left out. The findings on
the lines that both forms share are then moved to where those lines are.
"""

from collections.abc import Iterator, Mapping, Sequence

from torchlint.engine.results import Diagnostic
from torchlint.lsp.differences import shared_rows
from torchlint.source.documents import Cell, Document, Place, Replacement
from torchlint.source.text import Position

_ROWS_BEFORE_AN_ERROR = 3


def stand_ins(document: Document, errors: Sequence[Place], last_parsed: Mapping[int | None, str]) -> list[Cell]:
    """A form that parses for each of the broken cells that has one."""
    found = []
    for number, start, _ in errors:
        if number in last_parsed:
            found.append(Cell(number, last_parsed[number]))
        elif number is None and (mended := _mended(document.cells[None], start.row)):
            found.append(mended)
    return found


def carried_over(findings: Sequence[Diagnostic], linted: Sequence[Cell], document: Document) -> list[Diagnostic]:
    """From the stand-ins that were `linted` to `document`. A fix that was made for another text is not offered."""
    rows = {cell.number: shared_rows(cell, document.cells[cell.number]) for cell in linted}

    def moved(place: Place) -> Place | None:
        number, start, end = place
        if number not in rows:
            return place
        if (row := rows[number].get(start.row)) is None:
            return None
        end_of_line = Position(row, len(document.cells[number].line(row)) + 1)
        end = end._replace(row=rows[number][end.row]) if end.row in rows[number] else end_of_line
        return Place(number, start._replace(row=row), end)

    carried = []
    for finding in findings:
        if place := moved(finding.place):
            notes = ((note, note.place if note.path else moved(note.place)) for note in finding.related)
            related = [note._replace(place=there) for note, there in notes if there]
            is_stale = finding.fix and any(edit.place.cell in rows for edit in finding.fix.edits)
            carried.append(finding._replace(place=place, related=related, fix=None if is_stale else finding.fix))
    return carried


def _mended(script: Cell, error_row: int) -> Cell | None:
    from torchlint.syntax.parsing import python_error

    return next((draft for draft in _drafts(script, error_row) if python_error(draft.text) is None), None)


def _drafts(script: Cell, error_row: int) -> Iterator[Cell]:
    """Python may notice an unfinished line only some lines later."""
    last = min(error_row, len(script.line_starts))
    for row in range(last, max(last - _ROWS_BEFORE_AN_ERROR, 0), -1):
        line = script.line(row)
        margin = line[: len(line) - len(line.lstrip())]
        for filler in ("pass", "if _:", ""):
            yield script.edited([Replacement(script.place(script.line_span(row)), margin + filler)])
