"""The children of a node in source order, without whitespace and punctuation. libcst's own walk is 30 times slower."""

import dataclasses
from functools import cache

import libcst as cst

_LAYOUT_FIELDS = frozenset(
    {
        *("lpar", "rpar", "lbracket", "rbracket", "lbrace", "rbrace", "comma", "semicolon", "colon", "dot", "equal"),
        *("first_colon", "second_colon", "trailing_comma", "separator", "asynchronous", "relative"),
        *("header", "footer", "leading_lines", "lines_after_decorators", "trailing_whitespace", "indent"),
        *("leading_whitespace", "posonly_ind", "star", "start", "end", "conversion"),
        *("encoding", "default_indent", "default_newline", "has_trailing_newline"),
    }
)

LAYOUT_TYPES = frozenset(
    {
        *(cst.Comment, cst.EmptyLine, cst.Newline, cst.ParenthesizedWhitespace, cst.SimpleWhitespace),
        *(cst.TrailingWhitespace, cst.AssignEqual, cst.Asynchronous, cst.Colon, cst.Comma, cst.Dot, cst.Semicolon),
        *(cst.LeftCurlyBrace, cst.LeftParen, cst.LeftSquareBracket, cst.ParamSlash),
        *(cst.RightCurlyBrace, cst.RightParen, cst.RightSquareBracket),
    }
)
"""The nodes that those fields hold."""

# Where libcst declares the fields in another order than they are written in.
_SOURCE_ORDER: dict[type, tuple[str, ...]] = {
    cst.Arg: ("keyword", "value"),
    cst.ClassDef: ("decorators", "name", "type_parameters", "bases", "keywords", "body"),
    cst.ExceptHandler: ("type", "name", "body"),
    cst.ExceptStarHandler: ("type", "name", "body"),
    cst.FunctionDef: ("decorators", "name", "type_parameters", "params", "returns", "body"),
    cst.IfExp: ("body", "test", "orelse"),
    cst.MatchCase: ("pattern", "guard", "body"),
    cst.Parameters: ("posonly_params", "params", "star_arg", "kwonly_params", "star_kwarg"),
    cst.TypeAlias: ("name", "type_parameters", "value"),
}


@cache
def child_fields(node_type: type) -> tuple[str, ...]:
    """The fields that hold a node's children, and its operator."""
    return _SOURCE_ORDER.get(node_type) or tuple(
        field.name
        for field in dataclasses.fields(node_type)
        if field.name not in _LAYOUT_FIELDS and not field.name.startswith("whitespace") and field.type is not str
    )


@cache
def subtypes(node_type: type) -> frozenset[type]:
    """A type of node, and all that derive from it."""
    subclasses: list[type] = node_type.__subclasses__()
    return frozenset({node_type}).union(*map(subtypes, subclasses))


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    found: list[cst.CSTNode] = []
    node_type: type = type(node)
    for field in child_fields(node_type):
        child = getattr(node, field)
        if type(child) is tuple or type(child) is list:
            found += child
        elif child is not None and child is not cst.MaybeSentinel.DEFAULT and field != "operator":
            found.append(child)
    return found
