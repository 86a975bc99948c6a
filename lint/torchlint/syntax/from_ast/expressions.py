"""Builds expressions."""

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import libcst as cst

from torchlint.source.outline import Outline
from torchlint.syntax.from_ast.operators import OPERATORS
from torchlint.syntax.from_ast.reader import ABSENT, ASYNC, COMMA, EQUAL, LEFT_PAREN, RIGHT_PAREN, Reader, Unsupported
from torchlint.syntax.internals import constructor

# Only the common nodes are worth a constructor of their own.
Name = constructor(cst.Name)
Attribute = constructor(cst.Attribute)
Annotation = constructor(cst.Annotation)
Element = constructor(cst.Element)
Tuple = constructor(cst.Tuple)
_Arg = constructor(cst.Arg)
_BinaryOperation = constructor(cst.BinaryOperation)
_Call = constructor(cst.Call)
_Comparison = constructor(cst.Comparison)
_ComparisonTarget = constructor(cst.ComparisonTarget)
_Dict = constructor(cst.Dict)
_DictElement = constructor(cst.DictElement)
_Float = constructor(cst.Float)
_Index = constructor(cst.Index)
_Integer = constructor(cst.Integer)
_List = constructor(cst.List)
_Param = constructor(cst.Param)
_Parameters = constructor(cst.Parameters)
_SimpleString = constructor(cst.SimpleString)
_Slice = constructor(cst.Slice)
_Subscript = constructor(cst.Subscript)
_SubscriptElement = constructor(cst.SubscriptElement)
_UnaryOperation = constructor(cst.UnaryOperation)

_COLON = cst.Colon()
_LEAVES: dict[type, Callable[[str], cst.BaseExpression]] = {
    int: _Integer,
    float: _Float,
    complex: cst.Imaginary,
    bool: Name,
    type(None): Name,
    type(...): lambda _: cst.Ellipsis(),
}
_STRING = re.compile(
    r"""\w*(?:(["'])\1\1[^"'\\]*(?:(?:\\.|(?!\1\1\1)["'])[^"'\\]*)*\1\1\1"""
    r"""|"[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*')""",
    re.DOTALL,
)


class ExpressionBuilder(Reader):
    """Each `_build_X` takes an `ast.X` and its span. Parts are built in source order, so that `_end` keeps up."""

    _builders: ClassVar[dict[type, Callable[..., Any]]]

    def __init_subclass__(cls) -> None:
        names = (name.removeprefix("_build_") for name in dir(cls) if name.startswith("_build_"))
        cls._builders = {getattr(ast, name): getattr(cls, f"_build_{name}") for name in names if hasattr(ast, name)}

    def __init__(self, outline: Outline) -> None:
        super().__init__(outline)
        self._inner = self.landmarks.inner
        self._end = 0
        """Where the last expression that was built ends, with its parentheses."""

    def _expression(self, node: ast.expr, after: int = -1) -> Any:
        """Parentheses up to the offset `after` are not its own: they belong to a call, say."""
        rows = self._rows
        start = rows[node.lineno] + node.col_offset
        end = rows[node.end_lineno] + node.end_col_offset  # type: ignore[index, operator]
        if type(node) is ast.Name:
            built: Any = Name(node.id)
            if start not in self._paren_before:  # Half of all expressions. Their places are found when they are needed.
                self._end = end
                return built
        elif builder := self._builders.get(type(node)):
            built = builder(self, node, start, end)
        else:
            raise Unsupported
        # `ast` counts the parentheses of a tuple or generator as part of it.
        (self.landmarks.outer if built.lpar else self._inner)[built] = start, end
        if start in self._paren_before:
            pairs, start, end = self._parenthesized(start, end, after)
            if pairs:
                _set_parentheses(built, len(built.lpar) + pairs)
                self.landmarks.outer[built] = start, end
        self._end = end
        return built

    def _optional(self, node: ast.expr | None) -> Any:
        return None if node is None else self._expression(node)

    def _build_Attribute(self, node: ast.Attribute, start: int, end: int) -> cst.Attribute:
        return Attribute(self._expression(node.value), Name(node.attr))

    def _build_Constant(self, node: ast.Constant, start: int, end: int) -> cst.BaseExpression:
        if leaf := _LEAVES.get(type(node.value)):
            return leaf(self._text[start:end])
        pieces = []
        while start < end and (piece := _STRING.match(self._text, start)):
            pieces.append(_SimpleString(piece.group()))
            start = end if piece.end() == end else self._token_after(piece.end())
        joined: cst.SimpleString | cst.ConcatenatedString = pieces.pop()
        while pieces:
            joined = cst.ConcatenatedString(pieces.pop(), joined)
        return joined

    def _build_JoinedStr(self, node: ast.expr, start: int, end: int) -> cst.BaseExpression:
        """By libcst's parser: `ast` drops how an f-string is written, and before 3.12 where its fields are."""
        try:
            parsed = cst.parse_expression(f"({self._text[start:end]})")
        except Exception:  # libcst raises many unrelated types.
            raise Unsupported from None
        _set_parentheses(parsed, 0)
        return parsed

    _build_TemplateStr = _build_JoinedStr

    def _build_Call(self, node: ast.Call, start: int, end: int) -> cst.Call:
        callee = self._expression(node.func)
        if not node.args:
            return _Call(callee, self._arguments(node.keywords))
        first = node.args[0]
        if type(first) is ast.GeneratorExp and self._end_of(first) == end:  # It shares the call's parentheses.
            generator = cst.GeneratorExp(self._expression(first.elt), self._clauses(first.generators), (), ())
            return _Call(callee, [_Arg(generator)])
        given: Sequence[ast.expr | ast.keyword] = node.args
        if node.keywords:
            given = [*node.args, *node.keywords]
            if type(node.args[-1]) is ast.Starred:
                given = sorted(given, key=self._start_of)
        return _Call(callee, self._arguments(given, self._code.index("(", self._end)))

    def _arguments(self, given: Sequence[ast.expr | ast.keyword], opening: int = -1) -> list[cst.Arg]:
        arguments = []
        for node in given:
            if type(node) is ast.keyword:
                value = self._expression(node.value)
                keyword, star = (Name(node.arg), "") if node.arg else (None, "**")
            elif type(node) is ast.Starred:
                value, keyword, star = self._expression(node.value), None, "*"
            else:
                value, keyword, star = self._expression(node, opening), None, ""  # type: ignore[arg-type]
            comma = self._comma_after(self._end) if node is given[-1] else COMMA
            arguments.append(_Arg(value, keyword, EQUAL if keyword else ABSENT, comma, star))  # type: ignore[arg-type]
        return arguments

    def _build_Subscript(self, node: ast.Subscript, start: int, end: int) -> cst.Subscript:
        value, index = self._expression(node.value), node.slice
        if type(index) is not ast.Tuple or self._has_parentheses(index):
            return _Subscript(value, [_SubscriptElement(self._index(index))])
        return _Subscript(
            value, [_SubscriptElement(self._index(part), self._comma_after(self._end)) for part in index.elts]
        )

    def _index(self, node: ast.expr) -> cst.Index | cst.Slice:
        if type(node) is ast.Starred:
            return _Index(self._expression(node.value), "*")
        if type(node) is not ast.Slice:
            return _Index(self._expression(node))
        self._end = self._start_of(node)
        lower = self._optional(node.lower)
        self._end = self._token_after(self._end) + 1
        upper = self._optional(node.upper)
        second_colon = _COLON if self._is_next(":", self._end) else ABSENT
        step = self._optional(node.step)
        self._end = self._end_of(node)
        return _Slice(lower, upper, step, _COLON, second_colon)

    def _build_BinOp(self, node: ast.BinOp, start: int, end: int) -> cst.BinaryOperation:
        return _BinaryOperation(self._expression(node.left), OPERATORS[type(node.op)](), self._expression(node.right))

    def _build_UnaryOp(self, node: ast.UnaryOp, start: int, end: int) -> cst.UnaryOperation:
        return _UnaryOperation(OPERATORS[type(node.op)](), self._expression(node.operand))

    def _build_BoolOp(self, node: ast.BoolOp, start: int, end: int) -> cst.BaseExpression:
        chain: cst.BaseExpression = self._expression(node.values[0])
        for operand in node.values[1:]:
            chain = cst.BooleanOperation(chain, OPERATORS[type(node.op)](), self._expression(operand))
        return chain

    def _build_Compare(self, node: ast.Compare, start: int, end: int) -> cst.Comparison:
        links = zip(node.ops, node.comparators, strict=True)
        return _Comparison(
            self._expression(node.left),
            [_ComparisonTarget(OPERATORS[type(operator)](), self._expression(right)) for operator, right in links],
        )

    def _build_IfExp(self, node: ast.IfExp, start: int, end: int) -> cst.IfExp:
        body = self._expression(node.body)
        return cst.IfExp(self._expression(node.test), body, self._expression(node.orelse))

    def _build_NamedExpr(self, node: ast.NamedExpr, start: int, end: int) -> cst.NamedExpr:
        return cst.NamedExpr(self._expression(node.target), self._expression(node.value))

    def _build_Await(self, node: ast.Await, start: int, end: int) -> cst.Await:
        return cst.Await(self._expression(node.value))

    def _build_Yield(self, node: ast.Yield, start: int, end: int) -> cst.Yield:
        return cst.Yield(self._optional(node.value))

    def _build_YieldFrom(self, node: ast.YieldFrom, start: int, end: int) -> cst.Yield:
        return cst.Yield(cst.From(self._expression(node.value)))

    def _build_Tuple(self, node: ast.Tuple, start: int, end: int) -> cst.Tuple:
        if self._has_parentheses(node):
            return Tuple(self._elements(node.elts), (LEFT_PAREN,), (RIGHT_PAREN,))
        return Tuple(self._elements(node.elts), (), ())

    def _has_parentheses(self, node: ast.Tuple) -> bool:
        """`(a), b` starts with one, too."""
        start = self._start_of(node)
        return self._code[start] == "(" and (not node.elts or self._outer_start_of(node.elts[0]) > start)

    def _build_List(self, node: ast.List, start: int, end: int) -> cst.List:
        return _List(self._elements(node.elts))

    def _build_Set(self, node: ast.Set, start: int, end: int) -> cst.Set:
        return cst.Set(self._elements(node.elts))

    def _elements(self, nodes: Sequence[ast.expr]) -> list[cst.BaseElement]:
        return [
            cst.StarredElement(self._expression(node.value), self._comma_after(self._end))
            if type(node) is ast.Starred
            else Element(self._expression(node), self._comma_after(self._end) if node is nodes[-1] else COMMA)
            for node in nodes
        ]

    def _build_Dict(self, node: ast.Dict, start: int, end: int) -> cst.Dict:
        return _Dict(
            [
                cst.StarredDictElement(self._expression(value), self._comma_after(self._end))
                if key is None
                else _DictElement(self._expression(key), self._expression(value), self._comma_after(self._end))
                for key, value in zip(node.keys, node.values, strict=True)
            ]
        )

    def _build_GeneratorExp(self, node: ast.GeneratorExp, start: int, end: int) -> cst.GeneratorExp:
        return cst.GeneratorExp(self._expression(node.elt), self._clauses(node.generators))

    def _build_ListComp(self, node: ast.ListComp, start: int, end: int) -> cst.ListComp:
        return cst.ListComp(self._expression(node.elt), self._clauses(node.generators))

    def _build_SetComp(self, node: ast.SetComp, start: int, end: int) -> cst.SetComp:
        return cst.SetComp(self._expression(node.elt), self._clauses(node.generators))

    def _build_DictComp(self, node: ast.DictComp, start: int, end: int) -> cst.DictComp:
        if node.value is None:  # `{**a for a in b}`
            raise Unsupported
        return cst.DictComp(self._expression(node.key), self._expression(node.value), self._clauses(node.generators))

    def _clauses(self, clauses: Sequence[ast.comprehension]) -> cst.CompFor:
        first, *rest = clauses
        return cst.CompFor(
            self._expression(first.target),
            self._expression(first.iter),
            [cst.CompIf(self._expression(test)) for test in first.ifs],
            self._clauses(rest) if rest else None,
            ASYNC if first.is_async else None,
        )

    def _build_Lambda(self, node: ast.Lambda, start: int, end: int) -> cst.Lambda:
        return cst.Lambda(self._parameters(node.args), self._expression(node.body))

    def _parameters(self, node: ast.arguments) -> cst.Parameters:
        positional = node.posonlyargs + node.args
        defaults = [None] * (len(positional) - len(node.defaults)) + node.defaults
        params = list(map(self._parameter, node.posonlyargs, defaults))
        slash = cst.ParamSlash(self._comma_after(self._code.index("/", self._end) + 1)) if params else ABSENT
        return _Parameters(
            list(map(self._parameter, node.args, defaults[len(params) :])),
            self._parameter(node.vararg, None, "*") if node.vararg else cst.ParamStar() if node.kwonlyargs else ABSENT,
            list(map(self._parameter, node.kwonlyargs, node.kw_defaults)),
            self._parameter(node.kwarg, None, "**") if node.kwarg else None,
            params,
            slash,
        )

    def _parameter(self, node: ast.arg, default: ast.expr | None, star: str = "") -> cst.Param:
        annotation = Annotation(self._expression(node.annotation)) if node.annotation else None
        self._end = self._end_of(node)
        value = self._optional(default)
        return _Param(Name(node.arg), annotation, EQUAL if value else ABSENT, value, self._comma_after(self._end), star)


def _set_parentheses(node: cst.BaseExpression, pairs: int) -> None:
    object.__setattr__(node, "lpar", (LEFT_PAREN,) * pairs)
    object.__setattr__(node, "rpar", (RIGHT_PAREN,) * pairs)
