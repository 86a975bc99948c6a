"""libcst's operator for each of `ast`'s. Each use gets a node of its own, since a fix may ask where it is."""

import ast
from collections.abc import Callable
from typing import Any

import libcst as cst

from torchlint.syntax.internals import constructor

_BINARY: dict[type[ast.AST], type[cst.CSTNode]] = {
    ast.Add: cst.Add,
    ast.BitAnd: cst.BitAnd,
    ast.BitOr: cst.BitOr,
    ast.BitXor: cst.BitXor,
    ast.Div: cst.Divide,
    ast.FloorDiv: cst.FloorDivide,
    ast.LShift: cst.LeftShift,
    ast.MatMult: cst.MatrixMultiply,
    ast.Mod: cst.Modulo,
    ast.Mult: cst.Multiply,
    ast.Pow: cst.Power,
    ast.RShift: cst.RightShift,
    ast.Sub: cst.Subtract,
}
_OTHERS: dict[type[ast.AST], type[cst.CSTNode]] = {
    ast.And: cst.And,
    ast.Or: cst.Or,
    ast.Invert: cst.BitInvert,
    ast.Not: cst.Not,
    ast.UAdd: cst.Plus,
    ast.USub: cst.Minus,
    ast.Eq: cst.Equal,
    ast.NotEq: cst.NotEqual,
    ast.Gt: cst.GreaterThan,
    ast.GtE: cst.GreaterThanEqual,
    ast.Lt: cst.LessThan,
    ast.LtE: cst.LessThanEqual,
    ast.In: cst.In,
    ast.NotIn: cst.NotIn,
    ast.Is: cst.Is,
    ast.IsNot: cst.IsNot,
}

OPERATORS: dict[type[ast.AST], Callable[[], Any]] = {
    theirs: constructor(ours) for theirs, ours in (_BINARY | _OTHERS).items()
}
AUGMENTED: dict[type[ast.AST], Callable[[], Any]] = {
    theirs: getattr(cst, f"{ours.__name__}Assign") for theirs, ours in _BINARY.items()
}
