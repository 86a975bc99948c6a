"""Edits that change several of a call's arguments at once."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import libcst as cst

from torchlint.edits.expressions import ExpressionEdits
from torchlint.findings import Edit
from torchlint.source.text import Span
from torchlint.syntax.tree import SyntaxTree


class ArgumentEdits:
    def __init__(self, tree: SyntaxTree, expressions: ExpressionEdits) -> None:
        self._tree = tree
        self._source = tree.source
        self._expressions = expressions

    def text(self, argument: cst.Arg, keyword: str | None = None) -> str:
        """The argument's value, to be passed by position or under `keyword`."""
        value = argument.value
        is_loose = isinstance(value, cst.NamedExpr | cst.GeneratorExp)
        text = self._expressions.atom_text(value) if is_loose else self._tree.outer_text(value)
        return f"{keyword}={text}" if keyword else text

    def quoted(self, code: str, place: cst.CSTNode) -> str:
        """`code`, with the quotes that the file mostly uses for its strings, or that an f-string around it allows."""
        if template := self._tree.enclosing(place, cst.FormattedString):
            return code.replace('"', "'") if template.end[0] == '"' else code
        return code.replace('"', "'") if self._prefers_single_quotes else code

    @cached_property
    def _prefers_single_quotes(self) -> bool:
        text = self._source.text
        return text.count("'") > text.count('"') - 3 * text.count('"""')

    def change(
        self, call: cst.Call, changed: Mapping[cst.Arg, str | None], first: Sequence[str] = (), last: Sequence[str] = ()
    ) -> list[Edit]:
        """Give arguments new texts, drop at most one (None), and add others at the start and, as keywords, the end."""
        if not call.args:
            return [self._expressions.insert(self._tree.span(call).end - 1, ", ".join((*first, *last)))]
        edits: list[Edit] = []
        last = list(last)
        for argument, text in changed.items():
            span = self._expressions.argument_span(argument)
            if text is None and not last:
                edits += self._expressions.remove_argument(call, argument)
            elif text != self._source.slice(span):
                edits.append(Edit(span, text or last.pop(0)))
        if first:
            start = self._expressions.argument_span(call.args[0]).start
            separator = self._separator_at(start)
            edits.append(self._expressions.insert(start, separator.join(first) + separator))
        if last:
            separator = self._separator_at(self._expressions.argument_span(call.args[-1]).start)
            keyword, _, rest = separator.join(last).partition("=")
            edits += self._expressions.add_keyword(call, keyword, rest)
        return edits

    def as_function(self, call: cst.Call, function: str, *, has_more: bool) -> list[Edit] | None:
        """Turn `x.method(...)` into `function(x, ...)`."""
        assert isinstance(call.func, cst.Attribute)
        receiver = self._tree.outer_span(call.func.value)
        opening = self._source.code.index("(", self._tree.outer_span(call.func).end) + 1
        gap = Span(receiver.end, opening)
        if call.func.lpar or self._source.has_comment(gap):
            return None
        separator = "" if not has_more else "," if self._source.code[opening].isspace() else ", "
        return [self._expressions.insert(receiver.start, f"{function}("), Edit(gap, separator)]

    def _separator_at(self, offset: int) -> str:
        """What follows an argument that is laid out like the one at `offset`."""
        line = self._source.line_span(self._source.position(offset).row)
        margin = self._source.text[line.start : offset]
        return ", " if margin.strip() else f",{self._source.line_end_near(offset)}{margin}"
