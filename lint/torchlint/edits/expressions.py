"""Edits within an expression. They touch as little text as they can, so comments and layout survive."""

import re

import libcst as cst

from torchlint.findings import Edit
from torchlint.source.text import LINE_END, Span
from torchlint.syntax.tree import SyntaxTree

_ATOMS = (
    *(cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.SimpleString, cst.FormattedString),
    *(cst.List, cst.ListComp, cst.Dict, cst.DictComp, cst.Set, cst.SetComp),
)
_BLANK_REST_OF_LINE = re.compile(r"[ \t]*(?:\r\n|\r|\n)")


class ExpressionEdits:
    def __init__(self, tree: SyntaxTree) -> None:
        self._tree = tree
        self._source = tree.source

    def replace(self, node: cst.CSTNode, text: str) -> Edit:
        """Replace a node, but not its own parentheses."""
        return Edit(self._tree.span(node), text)

    def insert(self, offset: int, text: str) -> Edit:
        return Edit(Span(offset, offset), text)

    def wrap(self, node: cst.BaseExpression, before: str, after: str) -> tuple[Edit, Edit]:
        """Put text around a node and its parentheses."""
        span = self._tree.outer_span(node)
        return self.insert(span.start, before), self.insert(span.end, after)

    def append(self, node: cst.BaseExpression, trailer: str) -> tuple[Edit, ...]:
        """Add `.method()` or the like to an expression, in parentheses if it needs them."""
        if is_atom(node):
            return (self.insert(self._tree.outer_span(node).end, trailer),)
        return self.wrap(node, "(", f"){trailer}")

    def atom_text(self, node: cst.BaseExpression) -> str:
        """The text of an expression, in a form that keeps its meaning as any operand."""
        text = self._tree.outer_text(node)
        return text if is_atom(node) else f"({text})"

    def has_comment(self, node: cst.CSTNode) -> bool:
        """Whether replacing the node would lose a comment."""
        return self._source.has_comment(self._tree.outer_span(node))

    def add_keyword(self, call: cst.Call, keyword: str, value: str) -> tuple[Edit, ...]:
        """Pass `keyword=value`: in place of the value that it has, or else last, laid out like the other arguments."""
        for argument in call.args:
            if argument.keyword and argument.keyword.value == keyword:
                return (self.replace(argument.value, value),)
        text = f"{keyword}={value}"
        closing = self._tree.span(call).end - 1
        if not call.args:
            return (self.insert(closing, text),)
        last = call.args[-1]
        if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
            return self.wrap(last.value, "(", f"), {text}")
        span = self.argument_span(last)
        line = self._source.line_span(self._source.position(span.start).row)
        margin = self._source.text[line.start : span.start]
        line_end = LINE_END.search(self._source.code, self._tree.outer_span(last).end, closing)
        if margin.strip() or line_end is None:
            return (self.insert(span.end, f", {text}"),)
        has_comma = isinstance(last.comma, cst.Comma)
        new_line = f"{line_end.group()}{margin}{text}{',' if has_comma else ''}"
        if has_comma or span.end == line_end.start():
            return (self.insert(line_end.start(), new_line if has_comma else f",{new_line}"),)
        return self.insert(span.end, ","), self.insert(line_end.start(), new_line)

    def remove_argument(self, call: cst.Call, argument: cst.Arg) -> tuple[Edit, ...]:
        return self.remove_item(list(call.args), argument)

    def remove_item(self, items: list[cst.CSTNode], item: cst.CSTNode) -> tuple[Edit, ...]:
        """Take one item, and one comma, out of a list of arguments, elements or imported names. Comments stay."""
        text, index = self._source.text, items.index(item)
        start, end = self._tree.outer_span(item)
        line_start = self._source.line_span(self._source.position(start).row).start
        if not text[line_start:start].strip() and (rest := _BLANK_REST_OF_LINE.match(text, end)):
            return (Edit(Span(line_start, rest.end()), ""),)
        if index + 1 < len(items):
            gap = Span(end, self._tree.outer_span(items[index + 1]).start)
            return (Edit(Span(start, gap.end if not self._source.slice(gap).strip(" \t") else end), ""),)
        if index:
            comma = self._tree.outer_span(items[index - 1]).end - 1
            if not self._source.has_comment(Span(comma, start)):
                return (Edit(Span(comma, end - (text[end - 1] == ",")), ""),)
        return (Edit(Span(start, end), ""),)

    def argument_span(self, argument: cst.Arg) -> Span:
        return Span(self._tree.outer_span(argument).start, self._tree.outer_span(argument.value).end)


def is_atom(node: cst.BaseExpression) -> bool:
    return bool(node.lpar) or isinstance(node, _ATOMS)
