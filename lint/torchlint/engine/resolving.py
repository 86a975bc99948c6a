"""Turns the rules' findings, whose spans are offsets into a program, into diagnostics."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from torchlint.engine.results import Diagnostic, Line, Note, Repair
from torchlint.findings import Applicability, Elsewhere, Finding, Fix, Related
from torchlint.source.documents import Document, Place, Program
from torchlint.source.outline import Outline
from torchlint.source.text import Span

_DEFINITION = re.compile(r"(?:class|(?:async\s+)?def)\s+(\w+)")
_LONGEST_SOURCE = 2000
_LONGEST_LINE = 400
_CONTEXT_LINES = 2
_LINES_AT_EACH_END = 3


class Resolver:
    def __init__(self, document: Document, program: Program, outline: Outline) -> None:
        self._document = document
        self._program = program
        self._outline = outline

    def diagnostic(self, finding: Finding) -> Diagnostic:
        place = self._program.place(finding.span)
        notes = tuple(self._note(related) for related in finding.related)
        index = self._outline.index_at(finding.span.start)
        return Diagnostic(
            finding.code,
            finding.name,
            finding.severity.value,
            finding.message,
            finding.help,
            place,
            notes,
            self._repair(finding.fix) if finding.fix else None,
            self._scopes[index] if index >= 0 else "",
            self._source(finding.span, index),
            excerpt(self._document, place, [note.place for note in notes if note.path is None]),
        )

    def _note(self, related: Related) -> Note:
        if isinstance(related.place, Elsewhere):
            return Note(related.message, Place(None, related.place.start, related.place.end), related.place.path)
        return Note(related.message, self._program.place(related.place))

    def _repair(self, fix: Fix) -> Repair | None:
        edits = tuple(filter(None, (self._program.replacement(edit.span, edit.content) for edit in fix.edits)))
        if not edits or len(edits) < len(fix.edits):
            return None
        return Repair(fix.applicability is Applicability.SAFE, fix.message, edits)

    def _source(self, span: Span, index: int) -> str:
        """The part of `span` in its first logical line, without comments."""
        limit = min(span.end, span.start + _LONGEST_SOURCE)
        pieces = self._outline.lines[index].pieces if index >= 0 else ()
        inside = [
            (max(start, span.start), min(end, limit)) for start, end in pieces if span.start < end and start < limit
        ]
        return " ".join(word for start, end in inside or [span] for word in self._outline.text[start:end].split())

    @cached_property
    def _scopes(self) -> list[str]:
        """For each logical line."""
        scopes = []
        enclosing = [(-1, "")]
        for line in self._outline.lines:
            while enclosing[-1][0] >= line.indent:
                enclosing.pop()
            if definition := _DEFINITION.match(self._outline.code, line.start):
                enclosing.append((line.indent, f"{enclosing[-1][1]}.{definition.group(1)}".lstrip(".")))
            scopes.append(enclosing[-1][1])
        return scopes


def excerpt(document: Document, place: Place, related: Sequence[Place] = ()) -> tuple[Line, ...]:
    """The lines at and around `place`, and those at `related`."""
    lines: dict[tuple[int, int], Line] = {}
    for shown in (place, *related):
        cell = document.cells[shown.cell]
        for row in _rows(shown, _CONTEXT_LINES if shown is place else 0, len(cell.line_starts)):
            start, end = cell.line_span(row)
            is_long = end - start > _LONGEST_LINE and row == shown.start.row
            skipped = max(shown.start.column - _LONGEST_LINE // 4, 0) if is_long else 0
            text = cell.text[start + skipped : min(start + skipped + _LONGEST_LINE, end)]
            lines.setdefault((shown.cell or 0, row), Line(shown.cell, row, text, skipped))
    return tuple(lines[key] for key in sorted(lines))


def _rows(place: Place, context: int, last_row: int) -> Iterator[int]:
    first, last = place.start.row, place.end.row
    yield from range(max(first - context, 1), min(first + _LINES_AT_EACH_END, last) + 1)
    yield from range(max(last - _LINES_AT_EACH_END + 1, first), min(last + context, last_row) + 1)
