"""Builds statements."""

import ast
import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import libcst as cst

from torchlint.syntax.children import subtypes
from torchlint.syntax.from_ast.expressions import Annotation, Attribute, ExpressionBuilder, Name, Tuple
from torchlint.syntax.from_ast.operators import AUGMENTED
from torchlint.syntax.from_ast.reader import ABSENT, ASYNC, COMMA, EQUAL, LEFT_PAREN, RIGHT_PAREN, Unsupported
from torchlint.syntax.internals import constructor

_AnnAssign = constructor(cst.AnnAssign)
_Assign = constructor(cst.Assign)
_AssignTarget = constructor(cst.AssignTarget)
_Decorator = constructor(cst.Decorator)
_Else = constructor(cst.Else)
_Expr = constructor(cst.Expr)
_For = constructor(cst.For)
_FunctionDef = constructor(cst.FunctionDef)
_If = constructor(cst.If)
_ImportAlias = constructor(cst.ImportAlias)
_ImportFrom = constructor(cst.ImportFrom)
_IndentedBlock = constructor(cst.IndentedBlock)
_Return = constructor(cst.Return)
_SimpleStatementLine = constructor(cst.SimpleStatementLine)

_COMPOUND = subtypes(cst.BaseCompoundStatement)
_SEMICOLON = cst.Semicolon()
_DOT = cst.Dot()
_SAME_LINE = re.compile(r"(?:[ \t\f]|\\(?:\r\n|\r|\n))*")


class StatementBuilder(ExpressionBuilder):
    def lines(self, nodes: Sequence[ast.stmt]) -> list[Any]:
        """Compound statements, and lines of simple ones."""
        lines: list[Any] = []
        rows, semicolon = self._rows, None
        for node in nodes:
            statement = self._builders[type(node)](self, node)
            if type(statement) in _COMPOUND:
                lines.append(statement)
                semicolon = None
                continue
            start = rows[node.lineno] + node.col_offset
            end = rows[node.end_lineno] + node.end_col_offset  # type: ignore[index, operator]
            if semicolon is not None and _SAME_LINE.fullmatch(self._code, semicolon + 1, start):
                lines[-1].body.append(statement)
            else:
                lines.append(_SimpleStatementLine([statement]))
            self._inner[statement] = start, end
            semicolon = self._token_after(end) if self._has_semicolons and self._is_next(";", end) else None
            if semicolon is not None:
                object.__setattr__(statement, "semicolon", _SEMICOLON)
                self.landmarks.outer[statement] = start, semicolon + 1
        return lines

    def _suite(self, nodes: Sequence[ast.stmt]) -> cst.BaseSuite:
        lines = self.lines(nodes)
        if len(lines) == 1 and type(lines[0]) is cst.SimpleStatementLine:
            start = self._start_of(nodes[0])
            if _SAME_LINE.fullmatch(self._code, self._code.rindex(":", 0, start) + 1, start):
                return cst.SimpleStatementSuite(lines[0].body)
        return _IndentedBlock(tuple(lines))

    def _else(self, nodes: Sequence[ast.stmt]) -> cst.Else | None:
        return _Else(self._suite(nodes)) if nodes else None

    def _build_Expr(self, node: ast.Expr) -> cst.Expr:
        return _Expr(self._expression(node.value))

    def _build_Assign(self, node: ast.Assign) -> cst.Assign:
        if len(node.targets) == 1:
            return _Assign((_AssignTarget(self._expression(node.targets[0])),), self._expression(node.value))
        return _Assign(
            [_AssignTarget(self._expression(target)) for target in node.targets], self._expression(node.value)
        )

    def _build_AugAssign(self, node: ast.AugAssign) -> cst.AugAssign:
        return cst.AugAssign(self._expression(node.target), AUGMENTED[type(node.op)](), self._expression(node.value))

    def _build_AnnAssign(self, node: ast.AnnAssign) -> cst.AnnAssign:
        target, annotation = self._expression(node.target), Annotation(self._expression(node.annotation))
        return _AnnAssign(target, annotation, self._optional(node.value), EQUAL if node.value else ABSENT)

    def _build_Return(self, node: ast.Return) -> cst.Return:
        return _Return(self._optional(node.value))

    def _build_Raise(self, node: ast.Raise) -> cst.Raise:
        return cst.Raise(self._optional(node.exc), cst.From(self._expression(node.cause)) if node.cause else None)

    def _build_Assert(self, node: ast.Assert) -> cst.Assert:
        return cst.Assert(self._expression(node.test), self._optional(node.msg), COMMA if node.msg else ABSENT)

    def _build_Delete(self, node: ast.Delete) -> cst.Del:
        if len(node.targets) == 1 and self._code[self._end_of(node) - 1] != ",":
            return cst.Del(self._expression(node.targets[0]))
        return cst.Del(Tuple(self._elements(node.targets, node), (), ()))

    def _build_Pass(self, node: ast.Pass) -> cst.Pass:
        return cst.Pass()

    def _build_Break(self, node: ast.Break) -> cst.Break:
        return cst.Break()

    def _build_Continue(self, node: ast.Continue) -> cst.Continue:
        return cst.Continue()

    def _build_Global(self, node: ast.Global) -> cst.Global:
        return cst.Global(_name_items(node.names))

    def _build_Nonlocal(self, node: ast.Nonlocal) -> cst.Nonlocal:
        return cst.Nonlocal(_name_items(node.names))

    def _build_Import(self, node: ast.Import) -> cst.Import:
        _refuse_if_new(node)
        return cst.Import(list(map(self._alias, node.names)))

    def _build_ImportFrom(self, node: ast.ImportFrom) -> cst.ImportFrom:
        _refuse_if_new(node)
        names = cst.ImportStar() if node.names[0].name == "*" else list(map(self._alias, node.names))
        left, right = (LEFT_PAREN, RIGHT_PAREN) if self._code[self._end_of(node) - 1] == ")" else (None, None)
        return _ImportFrom(_dotted(node.module) if node.module else None, names, (_DOT,) * node.level, left, right)

    def _alias(self, node: ast.alias) -> cst.ImportAlias:
        return _ImportAlias(_dotted(node.name), _as_name(node.asname), self._comma_after(self._end_of(node)))

    def _build_If(self, node: ast.If) -> cst.If:
        test, body, rest = self._expression(node.test), self._suite(node.body), node.orelse
        if rest and type(rest[0]) is ast.If and self._code.startswith("elif", self._start_of(rest[0])):
            return _If(test, body, self._build_If(rest[0]))
        return _If(test, body, self._else(rest))

    def _build_While(self, node: ast.While) -> cst.While:
        return cst.While(self._expression(node.test), self._suite(node.body), self._else(node.orelse))

    def _build_For(self, node: ast.For | ast.AsyncFor) -> cst.For:
        target, iterable = self._expression(node.target), self._expression(node.iter)
        asynchronous = ASYNC if type(node) is ast.AsyncFor else None
        return _For(target, iterable, self._suite(node.body), self._else(node.orelse), asynchronous)

    _build_AsyncFor = _build_For

    def _build_With(self, node: ast.With | ast.AsyncWith) -> cst.With:
        opening = self._token_after(self._code.index("with", self._start_of(node)) + len("with"))
        is_bracketed = self._encloses_items(opening, node.items)
        items, own = [], opening if is_bracketed else -1
        for item in node.items:
            manager = self._expression(item.context_expr, own)
            target = cst.AsName(self._expression(item.optional_vars)) if item.optional_vars else None
            end = self._outer_end_of(item.optional_vars or item.context_expr, own)
            items.append(cst.WithItem(manager, target, self._comma_after(end)))
        return cst.With(
            items,
            self._suite(node.body),
            ASYNC if type(node) is ast.AsyncWith else None,
            lpar=LEFT_PAREN if is_bracketed else ABSENT,
            rpar=RIGHT_PAREN if is_bracketed else ABSENT,
        )

    _build_AsyncWith = _build_With

    def _encloses_items(self, opening: int, items: Sequence[ast.withitem]) -> bool:
        """Whether the token after `with` is a parenthesis of the statement, and not of its first expression."""
        first = items[0].context_expr
        pairs, start, _ = self._parenthesized(self._start_of(first), self._end_of(first))
        needed_pairs = isinstance(first, ast.NamedExpr | ast.Yield | ast.YieldFrom)
        return start > opening or (len(items) == 1 and not items[0].optional_vars and pairs > needed_pairs)

    def _build_Try(self, node: ast.Try) -> cst.Try | cst.TryStar:
        is_plain = type(node) is ast.Try
        handler_type: Any = cst.ExceptHandler if is_plain else cst.ExceptStarHandler
        return (cst.Try if is_plain else cst.TryStar)(
            self._suite(node.body),
            [
                handler_type(
                    type=self._optional(handler.type), name=_as_name(handler.name), body=self._suite(handler.body)
                )
                for handler in node.handlers
            ],
            self._else(node.orelse),
            cst.Finally(self._suite(node.finalbody)) if node.finalbody else None,
        )

    _build_TryStar = _build_Try

    def _build_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> cst.FunctionDef:
        _refuse_if_new(node)
        function = _FunctionDef(
            decorators=self._decorators(node.decorator_list),
            asynchronous=ASYNC if type(node) is ast.AsyncFunctionDef else None,
            name=Name(node.name),
            params=self._parameters(node.args),
            returns=Annotation(self._expression(node.returns)) if node.returns else None,
            body=self._suite(node.body),
        )
        self.landmarks.starts[function] = self._decorated_start(node)
        self.landmarks.bodies[function] = self._start_of(node.body[0]), self._end_of(node)
        return function

    _build_AsyncFunctionDef = _build_FunctionDef

    def _build_ClassDef(self, node: ast.ClassDef) -> cst.ClassDef:
        _refuse_if_new(node)
        if node.bases and node.keywords and self._start_of(node.keywords[0]) < self._start_of(node.bases[-1]):
            raise Unsupported  # libcst has no place for a base after a keyword.
        opening = self._token_after(self._token_after(self._start_of(node) + len("class")) + len(node.name))
        is_bracketed = self._code[opening] == "("
        given: list[ast.expr | ast.keyword] = [*node.bases, *node.keywords]
        last_comma = self._comma_after(self._outer_end_of(given[-1], opening)) if given else ABSENT
        arguments = self._arguments(given, opening, last_comma)
        cls = cst.ClassDef(
            decorators=self._decorators(node.decorator_list),
            name=Name(node.name),
            lpar=LEFT_PAREN if is_bracketed else ABSENT,
            bases=arguments[: len(node.bases)],
            keywords=arguments[len(node.bases) :],
            rpar=RIGHT_PAREN if is_bracketed else ABSENT,
            body=self._suite(node.body),
        )
        self.landmarks.starts[cls] = self._decorated_start(node)
        return cls

    def _decorated_start(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> int:
        first = node.decorator_list[:1]
        return self._code.rindex("@", 0, self._start_of(first[0])) if first else self._start_of(node)

    def _decorators(self, nodes: Sequence[ast.expr]) -> tuple[cst.Decorator, ...]:
        return tuple(map(_Decorator, map(self._expression, nodes)))


def _refuse_if_new(node: ast.stmt) -> None:
    if getattr(node, "type_params", None) or getattr(node, "is_lazy", False):
        raise Unsupported


def _dotted(name: str) -> cst.Name | cst.Attribute:
    parts: list[Any] = list(map(Name, name.split(".")))
    chain: cst.Name | cst.Attribute = reduce(Attribute, parts)
    return chain


def _as_name(name: str | None) -> cst.AsName | None:
    return cst.AsName(Name(name)) if name else None


def _name_items(names: Sequence[str]) -> list[cst.NameItem]:
    return [cst.NameItem(Name(name), COMMA if count < len(names) else ABSENT) for count, name in enumerate(names, 1)]
