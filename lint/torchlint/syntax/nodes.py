"""Small questions about how an expression is written."""

import warnings
from collections.abc import Sequence
from typing import Any

import libcst as cst

_LONGEST_PLAIN_NUMBER = 100
_LITERALS = {cst.Integer, cst.Float, cst.SimpleString, cst.ConcatenatedString, cst.UnaryOperation}
_KEYWORD_CONSTANTS = {"True": True, "False": False, "None": None}


def dotted(node: cst.CSTNode | None) -> str | None:
    """The text of a name or a chain of attributes: `a.b.c`."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute and (owner := dotted(node.value)):
        return f"{owner}.{node.attr.value}"
    return None


def last_name(node: cst.CSTNode | None) -> str | None:
    """`c` for both `c` and `anything.c`."""
    if type(node) is cst.Name:
        return node.value
    return node.attr.value if type(node) is cst.Attribute else None


def root_name(node: cst.CSTNode) -> cst.Name | None:
    """`a` in `a.b[0].c()`."""
    while type(node) is cst.Attribute or type(node) is cst.Call or type(node) is cst.Subscript:
        node = node.func if isinstance(node, cst.Call) else node.value
    return node if type(node) is cst.Name else None


def is_none(node: cst.CSTNode | None) -> bool:
    return type(node) is cst.Name and node.value == "None"


def is_super(node: cst.CSTNode | None) -> bool:
    return type(node) is cst.Call and dotted(node.func) == "super"


def string_value(node: cst.CSTNode | None) -> str | None:
    value = literal(node)
    return value if isinstance(value, str) else None


def number_value(node: cst.CSTNode | None) -> int | float | None:
    value = literal(node)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def literal(node: cst.CSTNode | None) -> object:
    """The value of a literal number, string, bool or None. `...` stands for anything else."""
    if type(node) is cst.Name:
        return _KEYWORD_CONSTANTS.get(node.value, ...)
    if type(node) not in _LITERALS:
        return ...
    match node:
        case cst.Integer(value=digits) if digits.isdecimal() and len(digits) < _LONGEST_PLAIN_NUMBER:
            return int(digits)
        case cst.SimpleString(value=text) if text[0] in "'\"" and text.isprintable() and "\\" not in text:
            return text[3:-3] if text.startswith(text[0] * 3) else text[1:-1]  # As most are, which spares compiling it.
        case cst.Float(value=digits):
            return float(digits)
        case cst.Integer() | cst.SimpleString() | cst.ConcatenatedString():
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # Invalid escapes are not ours to report.
                    value = node.evaluated_value
            except Exception:  # libcst accepts literals that Python doesn't, such as "\N{nope}".
                return ...
            return ... if value is None else value
        case cst.UnaryOperation(operator=cst.Minus()) if (number := number_value(node.expression)) is not None:
            return -number
    return ...


def statements(block: cst.BaseSuite | cst.Module) -> Sequence[cst.BaseSmallStatement | cst.BaseCompoundStatement]:
    """A block's statements, with the lines that hold simple ones unwrapped."""
    found: list[Any] = []
    for statement in block.body:
        if type(statement) is cst.SimpleStatementLine:
            found += statement.body
        else:
            found.append(statement)
    return found


def is_docstring(statement: cst.CSTNode) -> bool:
    return isinstance(statement, cst.Expr) and isinstance(statement.value, cst.SimpleString | cst.ConcatenatedString)


def parameters(function: cst.FunctionDef | cst.Lambda) -> list[cst.Param]:
    """All parameters in order, `*args` and `**kwargs` too."""
    params = function.params
    found = [*params.posonly_params, *params.params]
    if type(params.star_arg) is cst.Param:
        found.append(params.star_arg)
    found += params.kwonly_params
    return [*found, params.star_kwarg] if params.star_kwarg else found


def positional_parameters(function: cst.FunctionDef | cst.Lambda) -> list[cst.Param]:
    return [*function.params.posonly_params, *function.params.params]
