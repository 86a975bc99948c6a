"""Edits that add and remove whole lines. Each gives None where the layout doesn't allow it."""

import libcst as cst

from torchlint.findings import Edit
from torchlint.source.text import LINE_END, Span
from torchlint.syntax.tree import SyntaxTree


class StatementEdits:
    def __init__(self, tree: SyntaxTree) -> None:
        self._tree = tree
        self._source = tree.source

    def indentation(self, node: cst.CSTNode) -> str:
        """That of the logical line on which `node` starts."""
        line = self._source.lines[self._source.index_at(self._tree.outer_span(node).start)]
        margin = self._source.text[self._line_start(line.start) : line.start]
        return margin.rpartition("\f")[2]

    def indent_unit(self, near: cst.CSTNode) -> str:
        """What one more level of indentation looks like in this file."""
        for block in (near, *self._tree.ancestors(near)):
            owner = self._tree.parent(block)
            if isinstance(block, cst.IndentedBlock) and owner:
                return self.indentation(block.body[0]).removeprefix(self.indentation(owner)) or "    "
        indented = next((line for line in self._source.lines if line.indent), None)
        return self._source.text[self._line_start(indented.start) : indented.start] if indented else "    "

    def insert_before(self, statement: cst.CSTNode, code: str) -> Edit | None:
        """Put lines of `code`, given without indentation, above a statement and the comments that lead it."""
        if not self._is_alone(statement):
            return None
        row = self._source.position(self._tree.outer_span(statement).start).row
        margin = self.indentation(statement)
        while row > 1 and self._is_leading_comment(row - 1, margin):
            row -= 1
        start = self._source.line_span(row).start
        return Edit(Span(start, start), self._laid_out(code, statement) + self._source.line_end_near(start))

    def decorate(self, definition: cst.FunctionDef | cst.ClassDef, code: str) -> Edit:
        """Put decorators above those that a definition has, and below the comments that lead it."""
        start = self._line_start(self._tree.outer_span(definition).start)
        return Edit(Span(start, start), self._laid_out(code, definition) + self._source.line_end_near(start))

    def insert_definition(self, statement: cst.CSTNode, code: str) -> Edit | None:
        """Like `insert_before`, for a class or function: with the blank lines around it that formatters ask for."""
        if (plain := self.insert_before(statement, code)) is None:
            return None
        gap = 1 if self.indentation(statement) else 2
        row = self._source.position(plain.span.start).row
        above = (self._source.slice(self._source.line_span(above_row)).strip() for above_row in range(row - 1, 0, -1))
        blanks = next((index for index, line in enumerate(above) if line), gap)
        return self.insert_before(statement, "\n" * max(gap - blanks, 0) + code + "\n" * gap)

    def insert_after(self, statement: cst.CSTNode, code: str) -> Edit | None:
        if not self._is_alone(statement):
            return None
        end = self._line_stop(self._tree.outer_span(statement).end)
        return Edit(Span(end, end), self._source.line_end_near(end) + self._laid_out(code, statement))

    def put_under(self, statement: cst.CSTNode, header: str) -> list[Edit] | None:
        """Make a simple statement the body of a new block, such as `with lock:`."""
        span, unit = self._tree.outer_span(statement), self.indent_unit(statement)
        strings = self._tree.nodes(cst.BaseString, statement)  # type: ignore[type-abstract]
        if not self._is_alone(statement) or any(LINE_END.search(self._tree.text(string)) for string in strings):
            return None
        opening = header + self._source.line_end_near(span.start) + self.indentation(statement) + unit
        starts = (line_end.end() for line_end in LINE_END.finditer(self._source.text, *span))
        return [Edit(Span(span.start, span.start), opening), *(Edit(Span(start, start), unit) for start in starts)]

    def delete(self, node: cst.CSTNode) -> Edit | None:
        """Remove a statement or decorator. A comment on its line stays, and so does a block that it was all of."""
        span = self._tree.outer_span(node)
        if not self._is_alone(node) or self._source.has_comment(span):
            return None
        line = self._tree.parent(node) if isinstance(node, cst.BaseSmallStatement) else node
        block = self._tree.parent(line) if line else None
        if isinstance(block, cst.IndentedBlock) and len(block.body) == 1:
            return Edit(span, "pass")
        rest = self._source.text[span.end : self._line_stop(span.end)]
        if rest.strip():
            return Edit(Span(span.start, span.end + len(rest) - len(rest.lstrip())), "")
        line_end = LINE_END.match(self._source.text, span.end + len(rest))
        return Edit(Span(self._line_start(span.start), line_end.end() if line_end else span.end + len(rest)), "")

    def _is_alone(self, node: cst.CSTNode) -> bool:
        """Whether it has its lines to itself: no `a; b`, `if a: b` or `elif`."""
        parent = self._tree.parent(node)
        if isinstance(node, cst.BaseSmallStatement):
            return isinstance(parent, cst.SimpleStatementLine) and len(parent.body) == 1
        return not (isinstance(node, cst.If) and isinstance(parent, cst.If))

    def _is_leading_comment(self, row: int, margin: str) -> bool:
        span = self._source.line_span(row)
        is_comment = self._source.slice(span).startswith(f"{margin}#") and self._source.has_comment(span)
        # A shebang and a coding cookie only work on the first two lines.
        return is_comment and row > 2

    def _laid_out(self, code: str, statement: cst.CSTNode) -> str:
        margin = self.indentation(statement)
        line_end = self._source.line_end_near(self._tree.outer_span(statement).start)
        return line_end.join(margin + line if line else line for line in code.split("\n"))

    def _line_start(self, offset: int) -> int:
        return self._source.line_span(self._source.position(offset).row).start

    def _line_stop(self, offset: int) -> int:
        return self._source.line_span(self._source.position(offset).row).end
