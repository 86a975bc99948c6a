"""Edits that move a statement within its function. Each gives None where that would break the code or its layout."""

import libcst as cst

from torchlint.edits.editor import Editor
from torchlint.findings import Edit
from torchlint.semantic.model import SemanticModel
from torchlint.source.text import LINE_END, Span
from torchlint.syntax import nodes


class MoveEdits:
    def __init__(self, model: SemanticModel) -> None:
        edit = model.analysis(Editor)
        self._model = model
        self._tree = model.tree
        self._source = model.tree.source
        self._statements = edit.statements

    def before(self, statement: cst.CSTNode, anchor: cst.CSTNode) -> tuple[Edit, Edit] | None:
        lifted = self._lift(statement, anchor)
        insertion = self._statements.insert_before(anchor, lifted[1]) if lifted else None
        return (lifted[0], insertion) if lifted and insertion else None

    def after(self, statement: cst.CSTNode, anchor: cst.CSTNode) -> tuple[Edit, Edit] | None:
        lifted = self._lift(statement, anchor)
        insertion = self._statements.insert_after(anchor, lifted[1]) if lifted else None
        return (lifted[0], insertion) if lifted and insertion else None

    def with_own_headers(self, node: cst.CSTNode) -> cst.CSTNode:
        """The statement of `node`, or the outermost `if` or `for` that holds nothing else."""
        statement: cst.CSTNode = self._tree.statement_of(node)
        while (block := self._block_of(statement)) and len(nodes.statements(block)) == 1:
            header = self._tree.parent(block)
            if not isinstance(header, cst.If | cst.For) or header.orelse:
                break
            statement = header
        return statement

    def are_siblings(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        return self._block_of(first) is self._block_of(second)

    def sibling_around(self, node: cst.CSTNode, statement: cst.CSTNode) -> cst.CSTNode | None:
        """The statement that holds `node` in the block of another."""
        holders = (self._tree.statement_of(node), *self._tree.ancestors(node))
        return next((holder for holder in holders if self.are_siblings(holder, statement)), None)

    def _block_of(self, statement: cst.CSTNode) -> cst.BaseSuite | cst.Module | None:
        parent = self._tree.parent(statement)
        block = self._tree.parent(parent) if isinstance(parent, cst.SimpleStatementLine) else parent
        return block if isinstance(block, cst.BaseSuite | cst.Module) else None

    def _lift(self, statement: cst.CSTNode, anchor: cst.CSTNode) -> tuple[Edit, str] | None:
        """The edit that takes a statement's lines and leading comments away, and those lines without indentation."""
        # An insertion before it starts where its leading comments do, and needs it to have its lines to itself.
        above, below = self._statements.insert_before(statement, ""), self._statements.insert_after(statement, "")
        if above is None or below is None or not self._means_the_same(statement, anchor):
            return None
        span = Span(above.span.start, below.span.start)
        margin = self._statements.indentation(statement)
        text = self._source.slice(span)
        lines = LINE_END.split(text)
        has_long_string = '"""' in text or "'''" in text
        if has_long_string or any(line.strip() and not line.startswith(margin) for line in lines):
            return None
        line_end = LINE_END.match(self._source.text, span.end)
        removal = Edit(self._with_spare_blank_line(Span(span.start, line_end.end() if line_end else span.end)), "")
        return removal, "\n".join(line.removeprefix(margin) for line in lines)

    def _with_spare_blank_line(self, lines: Span) -> Span:
        """Taking away a paragraph would leave two blank lines in a row."""
        row = self._source.position(lines.start).row
        is_after_blank = row > 1 and not self._source.slice(self._source.line_span(row - 1)).strip()
        blank = LINE_END.match(self._source.text, lines.end) if is_after_blank else None
        return lines._replace(end=blank.end()) if blank else lines

    def _means_the_same(self, statement: cst.CSTNode, anchor: cst.CSTNode) -> bool:
        """Whether the anchor is under all the statement's conditions, and sees the same variables."""
        use_def = self._model.variables
        if self.sibling_around(anchor, statement) is None:
            return False
        return all(
            use_def.bindings(name) == use_def.reaching(name.value, anchor, exact=False).bindings
            and not any(
                self._model.cfg.is_written_before(anchor, binding.node)
                for binding in use_def.bindings(name)
                if binding.assigned
            )
            for name in self._tree.walk(statement, cst.Name)
            if self._model.scopes.is_read(name)
            and not any(self._tree.is_inside(binding.node, statement) for binding in use_def.bindings(name))
        )
