"""Builds expressions."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from sys import intern
from typing import Any, ClassVar, NoReturn, TypeVar

import libcst as cst

from torchlint.syntax.from_ast.operators import OPERATORS
from torchlint.syntax.from_ast.reader import (
    ABSENT,
    ASYNC,
    COMMA,
    EQUAL,
    LEFT_PAREN,
    RIGHT_PAREN,
    Comma,
    Reader,
    Unsupported,
)
from torchlint.syntax.internals import constructor

E = TypeVar("E", bound=cst.BaseExpression)

# Only the common nodes are worth a constructor of their own.
Name = constructor(cst.Name)
Attribute = constructor(cst.Attribute)
Annotation = constructor(cst.Annotation)
Element = constructor(cst.Element)
Tuple = constructor(cst.Tuple)
_Arg = constructor(cst.Arg)
_BinaryOperation = constructor(cst.BinaryOperation)
_BooleanOperation = constructor(cst.BooleanOperation)
_Call = constructor(cst.Call)
_Comparison = constructor(cst.Comparison)
_ComparisonTarget = constructor(cst.ComparisonTarget)
_Dict = constructor(cst.Dict)
_DictElement = constructor(cst.DictElement)
_Float = constructor(cst.Float)
_IfExp = constructor(cst.IfExp)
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
_ONE_PAIR = (LEFT_PAREN,), (RIGHT_PAREN,)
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
    """Each `_build_X` takes an `ast.X`.

    Only calls and displays are given a place, since those may be huge. That of any other is found when it is needed.
    """

    _builders: ClassVar[dict[type, Callable[..., Any]]]

    def __init_subclass__(cls) -> None:
        names = (name.removeprefix("_build_") for name in dir(cls) if name.startswith("_build_"))
        builders = {getattr(ast, name): getattr(cls, f"_build_{name}") for name in names if hasattr(ast, name)}
        cls._builders = defaultdict(lambda: _refuse, builders)

    def _expression(self, node: ast.expr, after: int = -1) -> Any:
        """Parentheses up to the offset `after` are not its own: they belong to a call, say."""
        built = Name(node.id) if type(node) is ast.Name else self._builders[type(node)](self, node)
        if node.lineno in self._rows_with_groups and self._start_of(node) in self._paren_before:
            self._parenthesize(built, node, after)
        return built

    def _parenthesize(self, built: cst.BaseExpression, node: ast.expr, after: int) -> None:
        inner = self._start_of(node), self._end_of(node)
        pairs, start, end = self._parenthesized(*inner, after)
        if pairs:
            if not built.lpar:  # `ast` counts the parentheses of a tuple or generator as part of it.
                self._inner[built] = inner
            _set_parentheses(built, len(built.lpar) + pairs)
            self.landmarks.outer[built] = start, end

    def _placed(self, built: E, node: ast.expr) -> E:
        (self.landmarks.outer if built.lpar else self._inner)[built] = self._start_of(node), self._end_of(node)
        return built

    def _optional(self, node: ast.expr | None) -> Any:
        return None if node is None else self._expression(node)

    def _build_Attribute(self, node: ast.Attribute) -> cst.Attribute:
        return Attribute(self._expression(node.value), Name(node.attr))

    def _build_Constant(self, node: ast.Constant) -> cst.BaseExpression:
        rows = self._rows
        start = rows[node.lineno] + node.col_offset
        end = rows[node.end_lineno] + node.end_col_offset  # type: ignore[index, operator]
        text = self._text[start:end]
        if leaf := _LEAVES.get(type(node.value)):
            return leaf(intern(text))
        if text.count(text[-1]) == 2 and text[0] == text[-1]:
            return _SimpleString(text)
        pieces = []
        while start < end and (piece := _STRING.match(self._text, start)):
            pieces.append(_SimpleString(piece.group()))
            start = end if piece.end() == end else self._token_after(piece.end())
        joined: cst.SimpleString | cst.ConcatenatedString = pieces.pop()
        while pieces:
            joined = cst.ConcatenatedString(pieces.pop(), joined)
        return joined

    def _build_JoinedStr(self, node: ast.expr) -> cst.BaseExpression:
        """By libcst's parser: `ast` drops how an f-string is written, and before 3.12 where its fields are."""
        try:
            parsed = cst.parse_expression(f"({self._text[self._start_of(node) : self._end_of(node)]})")
        except Exception:  # libcst raises many unrelated types.
            raise Unsupported from None
        _set_parentheses(parsed, 0)
        return self._placed(parsed, node)

    _build_TemplateStr = _build_JoinedStr

    def _build_Call(self, node: ast.Call) -> cst.Call:
        rows = self._rows
        end = rows[node.end_lineno] + node.end_col_offset  # type: ignore[index, operator]
        callee = self._expression(node.func)
        given: list[ast.expr | ast.keyword] = [*node.args, *node.keywords]
        if not given:
            call = _Call(callee)
        elif type(first := given[0]) is ast.GeneratorExp and self._end_of(first) == end:  # It shares the parentheses.
            generator = cst.GeneratorExp(self._expression(first.elt), self._clauses(first.generators), (), ())
            call = _Call(callee, (_Arg(generator),))
        else:
            if node.keywords and node.args and type(node.args[-1]) is ast.Starred:
                given.sort(key=self._start_of)
            may_be_grouped = first.lineno in self._rows_with_groups
            opening = self._code.index("(", self._end_of(node.func)) if may_be_grouped else -1
            call = _Call(callee, self._arguments(given, opening, self._comma_before(end, given[-1])))
        self._inner[call] = rows[node.lineno] + node.col_offset, end
        return call

    def _arguments(self, given: Sequence[Any], opening: int, last_comma: Comma) -> tuple[cst.Arg, ...]:
        arguments = []
        for node in given:
            comma = last_comma if node is given[-1] else COMMA
            if type(node) is ast.keyword and node.arg:
                arguments.append(_Arg(self._expression(node.value), Name(node.arg), EQUAL, comma))
            elif type(node) is ast.keyword or type(node) is ast.Starred:
                star: Any = "*" if type(node) is ast.Starred else "**"
                arguments.append(_Arg(self._expression(node.value), None, ABSENT, comma, star))
            else:
                arguments.append(_Arg(self._expression(node, opening), None, ABSENT, comma))
        return tuple(arguments)

    def _build_Subscript(self, node: ast.Subscript) -> cst.Subscript:
        value, index = self._expression(node.value), node.slice
        if type(index) is not ast.Tuple or self._has_parentheses(index):
            return _Subscript(value, (_SubscriptElement(self._index(index)),))
        return _Subscript(
            value, tuple(map(_SubscriptElement, map(self._index, index.elts), self._commas(index.elts, node)))
        )

    def _index(self, node: ast.expr) -> cst.Index | cst.Slice:
        if type(node) is ast.Starred:
            return _Index(self._expression(node.value), "*")
        if type(node) is not ast.Slice:
            return _Index(self._expression(node))
        bound = node.upper or node.lower
        colons = self._code.count(":", self._end_of(bound) if bound else self._start_of(node), self._end_of(node))
        second_colon = _COLON if node.step or colons + bool(node.upper) > 1 else ABSENT
        lower, upper, step = self._optional(node.lower), self._optional(node.upper), self._optional(node.step)
        return _Slice(lower, upper, step, _COLON, second_colon)

    def _build_BinOp(self, node: ast.BinOp) -> cst.BinaryOperation:
        return _BinaryOperation(self._expression(node.left), OPERATORS[type(node.op)](), self._expression(node.right))

    def _build_UnaryOp(self, node: ast.UnaryOp) -> cst.UnaryOperation:
        return _UnaryOperation(OPERATORS[type(node.op)](), self._expression(node.operand))

    def _build_BoolOp(self, node: ast.BoolOp) -> cst.BaseExpression:
        chain: cst.BaseExpression = self._expression(node.values[0])
        for operand in node.values[1:]:
            chain = _BooleanOperation(chain, OPERATORS[type(node.op)](), self._expression(operand))
        return chain

    def _build_Compare(self, node: ast.Compare) -> cst.Comparison:
        return _Comparison(self._expression(node.left), tuple(map(self._link, node.ops, node.comparators)))

    def _link(self, operator: ast.cmpop, right: ast.expr) -> cst.ComparisonTarget:
        return _ComparisonTarget(OPERATORS[type(operator)](), self._expression(right))

    def _build_IfExp(self, node: ast.IfExp) -> cst.IfExp:
        return _IfExp(self._expression(node.test), self._expression(node.body), self._expression(node.orelse))

    def _build_NamedExpr(self, node: ast.NamedExpr) -> cst.NamedExpr:
        return cst.NamedExpr(self._expression(node.target), self._expression(node.value))

    def _build_Await(self, node: ast.Await) -> cst.Await:
        return cst.Await(self._expression(node.value))

    def _build_Yield(self, node: ast.Yield) -> cst.Yield:
        return cst.Yield(self._optional(node.value))

    def _build_YieldFrom(self, node: ast.YieldFrom) -> cst.Yield:
        return cst.Yield(cst.From(self._expression(node.value)))

    def _build_Tuple(self, node: ast.Tuple) -> cst.Tuple:
        parentheses = _ONE_PAIR if self._has_parentheses(node) else ((), ())
        return self._placed(Tuple(self._elements(node.elts, node), *parentheses), node)

    def _has_parentheses(self, node: ast.Tuple) -> bool:
        """`(a), b` starts with one, too."""
        start = self._start_of(node)
        return self._code[start] == "(" and (not node.elts or self._outer_start_of(node.elts[0]) > start)

    def _build_List(self, node: ast.List) -> cst.List:
        return self._placed(_List(self._elements(node.elts, node)), node)

    def _build_Set(self, node: ast.Set) -> cst.Set:
        return self._placed(cst.Set(self._elements(node.elts, node)), node)

    def _elements(self, nodes: Sequence[ast.expr], whole: ast.expr | ast.stmt) -> tuple[cst.BaseElement, ...]:
        return tuple(map(self._element, nodes, self._commas(nodes, whole)))

    def _element(self, node: ast.expr, comma: Comma) -> cst.BaseElement:
        if type(node) is ast.Starred:
            return cst.StarredElement(self._expression(node.value), comma)
        return Element(self._expression(node), comma)

    def _build_Dict(self, node: ast.Dict) -> cst.Dict:
        return self._placed(
            _Dict(tuple(map(self._entry, node.keys, node.values, self._commas(node.values, node)))), node
        )

    def _entry(self, key: ast.expr | None, value: ast.expr, comma: Comma) -> cst.BaseDictElement:
        if key is None:
            return cst.StarredDictElement(self._expression(value), comma)
        return _DictElement(self._expression(key), self._expression(value), comma)

    def _build_GeneratorExp(self, node: ast.GeneratorExp) -> cst.GeneratorExp:
        return self._placed(cst.GeneratorExp(self._expression(node.elt), self._clauses(node.generators)), node)

    def _build_ListComp(self, node: ast.ListComp) -> cst.ListComp:
        return cst.ListComp(self._expression(node.elt), self._clauses(node.generators))

    def _build_SetComp(self, node: ast.SetComp) -> cst.SetComp:
        return cst.SetComp(self._expression(node.elt), self._clauses(node.generators))

    def _build_DictComp(self, node: ast.DictComp) -> cst.DictComp:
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

    def _build_Lambda(self, node: ast.Lambda) -> cst.Lambda:
        return cst.Lambda(self._parameters(node.args), self._expression(node.body))

    def _parameters(self, node: ast.arguments) -> cst.Parameters:
        positional = node.posonlyargs + node.args
        defaults = [None] * (len(positional) - len(node.defaults)) + node.defaults
        params, slash = tuple(map(self._parameter, positional, defaults)), len(node.posonlyargs)
        after_slash = (
            self._code.index("/", self._parameter_end(positional[slash - 1], defaults[slash - 1])) + 1 if slash else 0
        )
        return _Parameters(
            params[slash:],
            self._parameter(node.vararg, None, "*") if node.vararg else cst.ParamStar() if node.kwonlyargs else ABSENT,
            tuple(map(self._parameter, node.kwonlyargs, node.kw_defaults)),
            self._parameter(node.kwarg, None, "**") if node.kwarg else None,
            params[:slash],
            cst.ParamSlash(self._comma_after(after_slash)) if slash else ABSENT,
        )

    def _parameter(self, node: ast.arg, default: ast.expr | None, star: str = "") -> cst.Param:
        annotation = Annotation(self._expression(node.annotation)) if node.annotation else None
        comma = self._comma_after(self._parameter_end(node, default))
        if default is None:
            return _Param(Name(node.arg), annotation, ABSENT, None, comma, star)
        return _Param(Name(node.arg), annotation, EQUAL, self._expression(default), comma, star)

    def _parameter_end(self, node: ast.arg, default: ast.expr | None) -> int:
        return self._outer_end_of(default) if default else self._end_of(node)


def _refuse(builder: ExpressionBuilder, node: ast.AST) -> NoReturn:
    raise Unsupported


def _set_parentheses(node: cst.BaseExpression, pairs: int) -> None:
    object.__setattr__(node, "lpar", (LEFT_PAREN,) * pairs)
    object.__setattr__(node, "rpar", (RIGHT_PAREN,) * pairs)
