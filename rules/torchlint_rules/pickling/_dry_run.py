"""Runs a small function on a few known strings, to see how it ends. Nothing of the user's is executed.

A value is a Python constant, a tuple of values, or one of the stand-ins below. What objects do is left to a subclass.
"""

from __future__ import annotations

import builtins
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint.syntax.children import children

_MOST_STEPS = 2000
_STRING_METHODS = names(
    "startswith endswith lower upper casefold strip lstrip rstrip removeprefix removesuffix isupper islower find"
)
_COMPARISONS: dict[type[cst.BaseCompOp], Callable[[Any, Any], bool]] = {
    cst.LessThan: operator.lt,
    cst.LessThanEqual: operator.le,
    cst.GreaterThan: operator.gt,
    cst.GreaterThanEqual: operator.ge,
}


class Opaque(Enum):
    UNKNOWN = auto()
    OBJECT = auto()
    """Something that is not None."""


@dataclass(frozen=True)
class Table:
    """A dict display, of which only the keys are kept."""

    keys: tuple[object, ...]


@dataclass(frozen=True)
class Named:
    """A class, or anything from outside the project."""

    qualified: str


@dataclass(frozen=True)
class Routine:
    model: SemanticModel
    function: Function
    owner: Class | None = None
    bound: tuple[object, ...] = ()


@dataclass
class Frame:
    model: SemanticModel
    owner: Class | None = None
    variables: dict[str, object] = field(default_factory=dict)
    handling: Raised | None = None


class Raised(Exception):
    """An exception in the user's code."""

    def __init__(self, *kinds: type[BaseException], cls: Class | None = None) -> None:
        self.kinds = kinds
        self.cls = cls
        self.statement: cst.CSTNode | None = None
        """The statement of the outermost function that it came from."""

    def is_a(self, *kinds: type[BaseException]) -> bool:
        return any(issubclass(own, kinds) for own in self.kinds)

    def is_caught_by(self, node: cst.CSTNode | None, frame: Frame) -> bool:
        """`node` is what stands after `except`."""
        if node is None:
            return True
        if isinstance(node, cst.Tuple):
            return any(self.is_caught_by(element.value, frame) for element in node.elements)
        caught = _exception_named(node, frame)
        if caught.cls is None:
            return self.is_a(*caught.kinds)
        return self.cls is not None and any(ancestor.name == caught.cls.name for ancestor in self.cls.mro)


class Unsure(Exception):
    """The run met code that it can't follow."""


@dataclass
class _Jump(Exception):
    statement: cst.Return | cst.Break | cst.Continue
    value: object = None


def _unpacked_argument(variable: cst.Name, frame: Frame) -> object:
    """A run keeps no contents of dicts and objects, but value flow may show that an argument has come through one."""
    model = frame.model
    origin, *others = model.origins(variable, through_attributes=False)
    binding = None if others else model.variables.only_binding(origin)
    if binding is None or not isinstance(binding.node, cst.Param) or binding.scope is not model.scopes.around(variable):
        return Opaque.UNKNOWN
    is_unchanged = len(binding.scope.bindings[binding.name]) == 1
    return frame.variables.get(binding.name, Opaque.UNKNOWN) if is_unchanged else Opaque.UNKNOWN


def is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    return value is None or isinstance(value, str | int | float)


class DryRun(ABC):
    """One path through the code. Tests that can't be decided take their outcomes from `choices`, and extend it."""

    def __init__(self, choices: list[bool]) -> None:
        self._choices = choices
        self._chosen = 0
        self._steps = 0
        self.depth = 0

    @abstractmethod
    def attribute(self, owner: object, name: str) -> object: ...

    @abstractmethod
    def item(self, owner: object, key: object) -> object: ...

    @abstractmethod
    def contains(self, owner: object, key: object) -> object: ...

    @abstractmethod
    def call_method(self, owner: object, name: str, arguments: list[object], frame: Frame) -> object: ...

    @abstractmethod
    def call_named(self, qualified: str, arguments: list[object], frame: Frame) -> object: ...

    @abstractmethod
    def elements(self, iterable: object) -> Sequence[object]: ...

    def escaping(self, error: Raised) -> Raised:
        """What a statement of the outermost function raises, when `error` arose in it."""
        return error

    def call(self, callee: object, arguments: list[object], frame: Frame) -> object:
        if isinstance(callee, Named):
            return self.call_named(callee.qualified, arguments, frame)
        if not isinstance(callee, Routine):
            return Opaque.UNKNOWN
        function = callee.function
        inner = Frame(callee.model, callee.owner)
        inner.variables = {param.name.value: Opaque.UNKNOWN for param in nodes.parameters(function)}
        positional = [param.name.value for param in nodes.positional_parameters(function)]
        given = (*callee.bound, *arguments)
        inner.variables.update(zip(positional, given, strict=False))
        if isinstance(function.params.star_arg, cst.Param):
            inner.variables[function.params.star_arg.name.value] = given[len(positional) :]
        self.depth += 1
        try:
            if isinstance(function, cst.Lambda):
                return self.evaluate(function.body, inner)
            if function.asynchronous or callee.model.calls.is_generator(function):
                return Opaque.OBJECT
            self._block(function.body, inner)
        except _Jump as jump:
            return jump.value
        finally:
            self.depth -= 1
        return None

    def is_true(self, value: object) -> bool:
        if is_constant(value):
            return bool(value)
        if self._chosen == len(self._choices):
            self._choices.append(True)
        self._chosen += 1
        return self._choices[self._chosen - 1]

    def value_of(self, model: SemanticModel, binding: Binding, owner: Class | None = None) -> object:
        """The value of a variable outside the running function."""
        if isinstance(binding.node, cst.FunctionDef):
            return Routine(model, binding.node, owner)
        if isinstance(binding.node, cst.ClassDef):
            return Named(model.classes.of(binding.node).name)
        is_fixed = binding.assigned and not isinstance(binding.scope.node, cst.FunctionDef | cst.Lambda)
        return self.evaluate(binding.assigned, Frame(model, owner)) if is_fixed else Opaque.UNKNOWN

    def evaluate(self, node: cst.CSTNode | None, frame: Frame) -> object:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise Unsure
        if (literal := nodes.literal(node)) is not ... or node is None:
            return None if node is None else literal
        match node:
            case cst.Name():
                return self._variable(node, frame)
            case cst.Attribute():
                owner = self.evaluate(node.value, frame)
                if isinstance(owner, Named) and (found := frame.model.definition(node)):
                    return self.value_of(*found)
                return self.attribute(owner, _mangled(node, frame))
            case cst.Call():
                return self._call(node, frame)
            case cst.Subscript(slice=[cst.SubscriptElement(slice=index)]):
                return self._subscript(self.evaluate(node.value, frame), index, frame)
            case cst.Comparison():
                return self._comparison(node, frame)
            case cst.BooleanOperation():
                left = self.evaluate(node.left, frame)
                is_true = self.is_true(left)
                if is_true == isinstance(node.operator, cst.And):
                    return self.evaluate(node.right, frame)
                return is_true if left is Opaque.UNKNOWN else left
            case cst.UnaryOperation(operator=cst.Not()):
                return not self.is_true(self.evaluate(node.expression, frame))
            case cst.IfExp():
                return self.evaluate(node.body if self.is_true(self.evaluate(node.test, frame)) else node.orelse, frame)
            case cst.NamedExpr():
                return self._assign(node.target, self.evaluate(node.value, frame), frame)
            case cst.BinaryOperation(operator=cst.Add()):
                left, right = self.evaluate(node.left, frame), self.evaluate(node.right, frame)
                return left + right if isinstance(left, str) and isinstance(right, str) else Opaque.UNKNOWN
            case cst.FormattedString():
                parts = [self._formatted(part, frame) for part in node.parts]
                return Opaque.UNKNOWN if None in parts else "".join(filter(None, parts))
            case cst.Tuple() | cst.List() | cst.Set() if all(type(element) is cst.Element for element in node.elements):
                return tuple(self.evaluate(element.value, frame) for element in node.elements)
            case cst.Dict():
                return Table(tuple(nodes.literal(getattr(element, "key", None)) for element in node.elements))
            case cst.Lambda():
                return Routine(frame.model, node, frame.owner)
            case cst.ListComp(for_in=cst.CompFor(ifs=[], inner_for_in=None)):
                inner = replace(frame, variables=dict(frame.variables))
                for _ in self._rounds(node.for_in, inner):
                    self.evaluate(node.elt, inner)
            case cst.ListComp() | cst.SetComp() | cst.DictComp() | cst.GeneratorExp():
                self.evaluate(node.for_in.iter, frame)
            case _:
                for child in children(node):
                    self.evaluate(child, frame)
        return Opaque.UNKNOWN

    def _variable(self, node: cst.Name, frame: Frame) -> object:
        if node.value in frame.variables:
            value = frame.variables[node.value]
            return _unpacked_argument(node, frame) if value is Opaque.UNKNOWN else value
        if found := frame.model.definition(node):
            return self.value_of(*found, frame.owner)
        qualified = frame.model.names.qualified(node)
        return Named(qualified) if qualified else Opaque.UNKNOWN

    def _formatted(self, part: cst.BaseFormattedStringContent, frame: Frame) -> str | None:
        if isinstance(part, cst.FormattedStringText):
            return part.value
        assert isinstance(part, cst.FormattedStringExpression)
        value = self.evaluate(part.expression, frame)
        return value if isinstance(value, str) and not (part.conversion or part.format_spec) else None

    def _call(self, node: cst.Call, frame: Frame) -> object:
        is_method = isinstance(node.func, cst.Attribute) and not frame.model.definition(node.func)
        target = self.evaluate(node.func.value if is_method else node.func, frame)  # type: ignore[attr-defined]
        arguments: list[object] = []
        for argument in node.args:
            value = self.evaluate(argument.value, frame)
            if argument.star == "*":
                arguments += value if isinstance(value, tuple) else [Opaque.UNKNOWN]
            elif not (argument.keyword or argument.star):
                arguments.append(value)
        if not (is_method and isinstance(node.func, cst.Attribute)):
            return self.call(target, arguments, frame)
        name = _mangled(node.func, frame)
        if not isinstance(target, str):
            return self.call_method(target, name, arguments, frame)
        is_known = name in _STRING_METHODS and all(map(is_constant, arguments))
        return _attempt(getattr(target, name), *arguments) if is_known else Opaque.UNKNOWN

    def _subscript(self, owner: object, index: cst.BaseSlice, frame: Frame) -> object:
        if isinstance(index, cst.Slice):
            bounds = tuple(self.evaluate(bound, frame) for bound in (index.lower, index.upper, index.step))
            return _attempt(operator.getitem, owner, slice(*bounds))
        assert isinstance(index, cst.Index)
        key = self.evaluate(index.value, frame)
        return _attempt(operator.getitem, owner, key) if isinstance(owner, str | tuple) else self.item(owner, key)

    def _comparison(self, node: cst.Comparison, frame: Frame) -> object:
        left = self.evaluate(node.left, frame)
        for link in node.comparisons:
            right = self.evaluate(link.comparator, frame)
            is_negated = isinstance(link.operator, cst.NotIn | cst.NotEqual | cst.IsNot)
            if self.is_true(self._compared(left, link.operator, right)) == is_negated:
                return False
            left = right
        return True

    def _compared(self, left: object, link: cst.BaseCompOp, right: object) -> object:
        """The outcome of the link without its `not`."""
        if isinstance(link, cst.In | cst.NotIn):
            if is_constant(left) and is_constant(right) and right is not None:
                return _attempt(operator.contains, right, left)
            return self.contains(right, left)
        if is_constant(left) and is_constant(right):
            return _attempt(_COMPARISONS.get(type(link), operator.eq), left, right)
        if isinstance(left, Named) and isinstance(right, Named) and left.qualified.startswith("builtins."):
            return left == right
        is_none_test = left is None or right is None
        return False if is_none_test and Opaque.UNKNOWN not in (left, right) else Opaque.UNKNOWN

    def _assign(self, target: cst.BaseExpression, value: object, frame: Frame) -> object:
        if isinstance(target, cst.Name):
            frame.variables[target.value] = value
        elif isinstance(target, cst.Tuple | cst.List):
            for element in target.elements:
                self._assign(element.value, Opaque.UNKNOWN, frame)
        elif isinstance(target, cst.Attribute | cst.Subscript):
            self.store(target, self.evaluate(target.value, frame), frame)
        return value

    @abstractmethod
    def store(self, target: cst.Attribute | cst.Subscript, owner: object, frame: Frame) -> None: ...

    def _block(self, block: cst.BaseSuite, frame: Frame) -> None:
        for statement in nodes.statements(block):
            try:
                self._statement(statement, frame)
            except Raised as error:
                if self.depth > 1 or error.statement:
                    raise
                error.statement = statement
                raise self.escaping(error) from None

    def _statement(self, node: cst.CSTNode | None, frame: Frame) -> None:
        match node:
            case cst.Expr():
                self.evaluate(node.value, frame)
            case cst.Assign():
                value = self.evaluate(node.value, frame)
                for target in node.targets:
                    self._assign(target.target, value, frame)
            case cst.AnnAssign() | cst.AugAssign():
                value = self.evaluate(node.value, frame)
                self._assign(node.target, value if isinstance(node, cst.AnnAssign) else Opaque.UNKNOWN, frame)
            case cst.Return():
                raise _Jump(node, self.evaluate(node.value, frame))
            case cst.Break() | cst.Continue():
                raise _Jump(node)
            case cst.Raise():
                raise self._raised_by(node, frame)
            case cst.Assert():
                if not self.is_true(self.evaluate(node.test, frame)):
                    raise Raised(AssertionError)
            case cst.If() if not self.is_true(self.evaluate(node.test, frame)):
                self._statement(node.orelse, frame)
            case cst.If() | cst.Else() | cst.Finally():
                self._block(node.body, frame)
            case cst.For() | cst.While():
                self._loop(node, frame)
            case cst.Try():
                try:
                    self._try(node, frame)
                finally:
                    self._statement(node.finalbody, frame)
            case cst.With():
                self._with(node, frame)
            case cst.FunctionDef() | cst.ClassDef():
                frame.variables[node.name.value] = Opaque.UNKNOWN
            case cst.BaseCompoundStatement():
                raise Unsure

    def _raised_by(self, node: cst.Raise, frame: Frame) -> Raised:
        if node.exc is None:
            if frame.handling is None:
                raise Unsure
            return frame.handling
        value = self.evaluate(node.exc, frame)
        if isinstance(value, Raised):
            return value
        return _exception_named(node.exc.func if isinstance(node.exc, cst.Call) else node.exc, frame)

    def _rounds(self, node: cst.For | cst.CompFor | cst.While, frame: Frame) -> Iterator[object]:
        if isinstance(node, cst.While):
            while self.is_true(self.evaluate(node.test, frame)):
                yield None
        else:
            iterable = self.evaluate(node.iter, frame)
            for element in iterable if isinstance(iterable, tuple) else self.elements(iterable):
                yield self._assign(node.target, element, frame)

    def _loop(self, node: cst.For | cst.While, frame: Frame) -> None:
        for _ in self._rounds(node, frame):
            try:
                self._block(node.body, frame)
            except _Jump as jump:
                if isinstance(jump.statement, cst.Return):
                    raise
                if isinstance(jump.statement, cst.Break):
                    return
        self._statement(node.orelse, frame)

    def _try(self, node: cst.Try, frame: Frame) -> None:
        try:
            self._block(node.body, frame)
        except Raised as error:
            handler = next((clause for clause in node.handlers if error.is_caught_by(clause.type, frame)), None)
            if handler is None:
                raise
            if handler.name:
                self._assign(handler.name.name, error, frame)
            frame.handling = error
            self._block(handler.body, frame)
        else:
            self._statement(node.orelse, frame)

    def _with(self, node: cst.With, frame: Frame) -> None:
        suppressed: list[cst.BaseExpression] = []
        for item in node.items:
            if call := frame.model.call_to(item.item, "contextlib.suppress"):
                suppressed += (argument.value for argument in call.node.args)
            else:
                self.evaluate(item.item, frame)
        try:
            self._block(node.body, frame)
        except Raised as error:
            if not any(error.is_caught_by(kind, frame) for kind in suppressed):
                raise


def _attempt(operation: Callable[..., object], *operands: object) -> object:
    try:
        return operation(*operands)
    except (TypeError, IndexError, ValueError):
        return Opaque.UNKNOWN


def _mangled(node: cst.Attribute, frame: Frame) -> str:
    name = node.attr.value
    holder = name.startswith("__") and not name.endswith("__") and frame.model.tree.enclosing(node, cst.ClassDef)
    return f"_{holder.name.value.lstrip('_')}{name}" if holder else name


def _exception_named(node: cst.CSTNode, frame: Frame) -> Raised:
    """An instance of a builtin exception, or of a class of the project's that derives from such."""
    cls = frame.model.classes.resolve(node)
    bases = [getattr(builtins, name.removeprefix("builtins."), None) for name in cls.outside_bases] if cls else []
    kinds = [base for base in bases if isinstance(base, type) and issubclass(base, BaseException)]
    if cls is None or not kinds or len(kinds) < len(bases):
        raise Unsure
    return Raised(*kinds, cls=None if cls.is_outside else cls)
