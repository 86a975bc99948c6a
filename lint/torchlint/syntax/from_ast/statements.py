"""Builds statements."""

import ast
import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import libcst as cst

from torchlint.syntax.from_ast.expressions import Annotation, Attribute, ExpressionBuilder, Name, Tuple
from torchlint.syntax.from_ast.operators import AUGMENTED
from torchlint.syntax.from_ast.reader import ABSENT, ASYNC, COMMA, EQUAL, LEFT_PAREN, RIGHT_PAREN, Unsupported
from torchlint.syntax.internals import constructor

_Assign = constructor(cst.Assign)
_AssignTarget = constructor(cst.AssignTarget)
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

_SEMICOLON = cst.Semicolon()
_DOT = cst.Dot()
_SAME_LINE = re.compile(r"(?:[ \t\f]|\\(?:\r\n|\r|\n))*")


class StatementBuilder(ExpressionBuilder):
    def lines(self, nodes: Sequence[ast.stmt]) -> list[Any]:
        """Compound statements, and lines of simple ones."""
        lines: list[Any] = []
        semicolon = None
        for node in nodes:
            builder = self._builders.get(type(node))
            if builder is None or getattr(node, "type_params", None) or getattr(node, "is_lazy", False):
                raise Unsupported
            start, end = self._start_of(node), self._end_of(node)
            statement = builder(self, node, start, end)
            if hasattr(node, "body"):
                lines.append(statement)
                semicolon = None
                continue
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
        return _IndentedBlock(lines)

    def _else(self, nodes: Sequence[ast.stmt]) -> cst.Else | None:
        return _Else(self._suite(nodes)) if nodes else None

    def _build_Expr(self, node: ast.Expr, start: int, end: int) -> cst.Expr:
        return _Expr(self._expression(node.value))

    def _build_Assign(self, node: ast.Assign, start: int, end: int) -> cst.Assign:
        targets = [_AssignTarget(self._expression(target)) for target in node.targets]
        return _Assign(targets, self._expression(node.value))

    def _build_AugAssign(self, node: ast.AugAssign, start: int, end: int) -> cst.AugAssign:
        return cst.AugAssign(self._expression(node.target), AUGMENTED[type(node.op)](), self._expression(node.value))

    def _build_AnnAssign(self, node: ast.AnnAssign, start: int, end: int) -> cst.AnnAssign:
        target, annotation = self._expression(node.target), Annotation(self._expression(node.annotation))
        return cst.AnnAssign(target, annotation, self._optional(node.value), EQUAL if node.value else ABSENT)

    def _build_Return(self, node: ast.Return, start: int, end: int) -> cst.Return:
        return _Return(self._optional(node.value))

    def _build_Raise(self, node: ast.Raise, start: int, end: int) -> cst.Raise:
        return cst.Raise(self._optional(node.exc), cst.From(self._expression(node.cause)) if node.cause else None)

    def _build_Assert(self, node: ast.Assert, start: int, end: int) -> cst.Assert:
        return cst.Assert(self._expression(node.test), self._optional(node.msg), COMMA if node.msg else ABSENT)

    def _build_Delete(self, node: ast.Delete, start: int, end: int) -> cst.Del:
        if len(node.targets) == 1 and self._code[end - 1] != ",":
            return cst.Del(self._expression(node.targets[0]))
        return cst.Del(Tuple(self._elements(node.targets), (), ()))

    def _build_Pass(self, node: ast.Pass, start: int, end: int) -> cst.Pass:
        return cst.Pass()

    def _build_Break(self, node: ast.Break, start: int, end: int) -> cst.Break:
        return cst.Break()

    def _build_Continue(self, node: ast.Continue, start: int, end: int) -> cst.Continue:
        return cst.Continue()

    def _build_Global(self, node: ast.Global, start: int, end: int) -> cst.Global:
        return cst.Global(_name_items(node.names))

    def _build_Nonlocal(self, node: ast.Nonlocal, start: int, end: int) -> cst.Nonlocal:
        return cst.Nonlocal(_name_items(node.names))

    def _build_Import(self, node: ast.Import, start: int, end: int) -> cst.Import:
        return cst.Import(list(map(self._alias, node.names)))

    def _build_ImportFrom(self, node: ast.ImportFrom, start: int, end: int) -> cst.ImportFrom:
        names = cst.ImportStar() if node.names[0].name == "*" else list(map(self._alias, node.names))
        left, right = (LEFT_PAREN, RIGHT_PAREN) if self._code[end - 1] == ")" else (None, None)
        return _ImportFrom(_dotted(node.module) if node.module else None, names, (_DOT,) * node.level, left, right)

    def _alias(self, node: ast.alias) -> cst.ImportAlias:
        return _ImportAlias(_dotted(node.name), _as_name(node.asname), self._comma_after(self._end_of(node)))

    def _build_If(self, node: ast.If, start: int, end: int) -> cst.If:
        test, body, rest = self._expression(node.test), self._suite(node.body), node.orelse
        if rest and type(rest[0]) is ast.If and self._code.startswith("elif", self._start_of(rest[0])):
            return _If(test, body, self._build_If(rest[0], start, end))
        return _If(test, body, self._else(rest))

    def _build_While(self, node: ast.While, start: int, end: int) -> cst.While:
        return cst.While(self._expression(node.test), self._suite(node.body), self._else(node.orelse))

    def _build_For(self, node: ast.For | ast.AsyncFor, start: int, end: int) -> cst.For:
        target, iterable = self._expression(node.target), self._expression(node.iter)
        asynchronous = ASYNC if type(node) is ast.AsyncFor else None
        return _For(target, iterable, self._suite(node.body), self._else(node.orelse), asynchronous)

    _build_AsyncFor = _build_For

    def _build_With(self, node: ast.With | ast.AsyncWith, start: int, end: int) -> cst.With:
        opening = self._token_after(self._code.index("with", start) + len("with"))
        is_bracketed = self._encloses_items(opening, node.items)
        items = []
        for item in node.items:
            manager = self._expression(item.context_expr, opening if is_bracketed else -1)
            target = cst.AsName(self._expression(item.optional_vars)) if item.optional_vars else None
            items.append(cst.WithItem(manager, target, self._comma_after(self._end)))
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

    def _build_Try(self, node: ast.Try, start: int, end: int) -> cst.Try | cst.TryStar:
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

    def _build_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef, start: int, end: int) -> cst.FunctionDef:
        function = _FunctionDef(
            decorators=self._decorators(node.decorator_list),
            asynchronous=ASYNC if type(node) is ast.AsyncFunctionDef else None,
            name=Name(node.name),
            params=self._parameters(node.args),
            returns=Annotation(self._expression(node.returns)) if node.returns else None,
            body=self._suite(node.body),
        )
        self.landmarks.starts[function] = self._decorated_start(node)
        self.landmarks.bodies[function] = self._start_of(node.body[0]), end
        return function

    _build_AsyncFunctionDef = _build_FunctionDef

    def _build_ClassDef(self, node: ast.ClassDef, start: int, end: int) -> cst.ClassDef:
        if node.bases and node.keywords and self._start_of(node.keywords[0]) < self._start_of(node.bases[-1]):
            raise Unsupported  # libcst has no place for a base after a keyword.
        opening = self._token_after(self._token_after(start + len("class")) + len(node.name))
        is_bracketed = self._code[opening] == "("
        arguments = self._arguments([*node.bases, *node.keywords], opening)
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

    def _decorators(self, nodes: Sequence[ast.expr]) -> list[cst.Decorator]:
        return [cst.Decorator(self._expression(node)) for node in nodes]


def _dotted(name: str) -> cst.Name | cst.Attribute:
    parts: list[Any] = list(map(Name, name.split(".")))
    chain: cst.Name | cst.Attribute = reduce(Attribute, parts)
    return chain


def _as_name(name: str | None) -> cst.AsName | None:
    return cst.AsName(Name(name)) if name else None


def _name_items(names: Sequence[str]) -> list[cst.NameItem]:
    return [cst.NameItem(Name(name), COMMA if count < len(names) else ABSENT) for count, name in enumerate(names, 1)]
