"""The children of a node, without whitespace, punctuation and operators. libcst's own walk is 30 times slower."""

import dataclasses
from functools import cache

import libcst as cst

_LAYOUT_FIELDS = frozenset(
    {
        *("lpar", "rpar", "lbracket", "rbracket", "lbrace", "rbrace", "comma", "semicolon", "colon", "dot", "equal"),
        *("first_colon", "second_colon", "trailing_comma", "separator", "operator", "asynchronous", "relative"),
        *("header", "footer", "leading_lines", "lines_after_decorators", "trailing_whitespace", "indent"),
        *("leading_whitespace", "posonly_ind", "star", "start", "end", "conversion"),
        *("encoding", "default_indent", "default_newline", "has_trailing_newline"),
    }
)


@cache
def _child_fields(node_type: type[cst.CSTNode]) -> tuple[str, ...]:
    return tuple(
        field.name
        for field in dataclasses.fields(node_type)
        if field.name not in _LAYOUT_FIELDS and not field.name.startswith("whitespace") and field.type is not str
    )


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    found: list[cst.CSTNode] = []
    node_type: type = type(node)
    for field in _child_fields(node_type):
        child = getattr(node, field)
        if type(child) is tuple or type(child) is list:
            found += child
        elif child is not None and child is not cst.MaybeSentinel.DEFAULT:
            found.append(child)
    return found
