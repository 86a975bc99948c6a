"""Writes and explains suppression comments. This runs in the worker, which knows the rules."""

from torchlint.catalog import catalog
from torchlint.config.selection import NOT_ANALYSED, UNUSED_SUPPRESSION, RuleInfo
from torchlint.engine.results import Diagnostic
from torchlint.engine.suppression import Form, Suppressions
from torchlint.source.documents import Cell, Place, Program, Replacement
from torchlint.source.outline import Outline
from torchlint.source.text import Position, Span


class Comments:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._program = Program([cell])
        self._start = next((span.start for span in self._program.cell_spans), 0)
        self._outline = Outline(self._program.code)
        self._suppressions = Suppressions(self._outline, catalog())

    def ignoring(self, finding: Diagnostic) -> Replacement | None:
        """The edit that silences `finding`: a new comment, or one more code in the statement's own."""
        offset = self._start + self._cell.offset(finding.place.start)
        if finding.code in (NOT_ANALYSED, UNUSED_SUPPRESSION) or self._outline.index_at(offset) < 0:
            return None
        statement = self._suppressions.statement_at(offset)
        for directive in self._suppressions.directives:
            if directive.form is Form.IGNORE and directive.statement == statement and directive.entries:
                end = directive.entries[-1].span.end
                return self._program.replacement(Span(end, end), f", {finding.code}")
        line = self._outline.line_span(self._row_for_a_comment(offset))
        end = line.start + len(self._outline.slice(line).rstrip(" \t"))
        return self._program.replacement(Span(end, line.end), f"  # torchlint: ignore[{finding.code}]")

    def _row_for_a_comment(self, offset: int) -> int:
        """The first from `offset` on that ends neither in a backslash nor inside a string."""
        outline = self._outline
        statement = outline.lines[outline.index_at(offset)]
        text = outline.text[statement.start : statement.end]
        if '"""' not in text and "'''" not in text:  # A line may end inside a field of such a string.
            for row in (outline.position(end).row for _, end in statement.pieces if end > offset):
                if not outline.code[slice(*outline.line_span(row))].rstrip().endswith("\\"):
                    return row
        return outline.position(statement.end).row

    def rules_named_at(self, position: Position) -> tuple[Place, list[RuleInfo]] | None:
        offset = self._start + self._cell.offset(position)
        for directive in self._suppressions.directives:
            for entry in directive.entries or ():
                if entry.codes and entry.span.start <= offset <= entry.span.end:
                    return self._program.place(entry.span), [catalog().rules[code] for code in sorted(entry.codes)]
        return None


def rules_named_at(cell: Cell, position: Position) -> tuple[Place, list[RuleInfo]] | None:
    return Comments(cell).rules_named_at(position)
