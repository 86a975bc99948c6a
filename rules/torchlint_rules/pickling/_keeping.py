"""Follows a function, as a value, to the objects that keep it and the places that call it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import pickling
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.values import Primitive
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes

_MOST_PLACES = 500
# What is taken from a row of a table may be the function's neighbour.
_DATA = (Primitive.NUMBER, Primitive.STRING, Primitive.NONE)
_READERS = ("get", "pop", "setdefault", "values", "items", "copy")
_WRITERS = ("append", "extend", "insert", "add", "update", "setdefault")


@dataclass
class Fate:
    stores: list[cst.CSTNode] = field(default_factory=list)
    """The targets and calls that are seen to put it on an object."""
    handovers: list[cst.Call] = field(default_factory=list)
    """The constructors that take it, but whose code is not in this file."""
    tables: list[cst.CSTNode] = field(default_factory=list)
    """The containers outside any function that hold it."""
    calls: list[cst.Call] = field(default_factory=list)
    places: list[cst.CSTNode] = field(default_factory=list)
    """Every expression that it, or something that holds it, is the value of."""
    is_returned: bool = False
    """Whether a function that this file never calls returns it."""

    @property
    def keeper(self) -> cst.CSTNode | None:
        """A place that stores it. A table doesn't count if its entries are only looked up and called."""
        tables = self.tables if self.is_returned or not self.calls else []
        return next(iter((*self.stores, *self.handovers, *tables)), None)


def fate_of(model: SemanticModel, start: cst.CSTNode) -> Fate:
    """Where the value of an expression, or the function that a `def` makes, goes within its file."""
    follower = _Follower(model, set())
    if isinstance(start, cst.FunctionDef):
        follower.variable(model.scopes.binding_at(start))
    else:
        follower.follow(start)
    return follower.fate


def fate_of_argument(model: SemanticModel, param: cst.Param) -> Fate:
    follower = _Follower(model, set())
    follower.variable(model.scopes.binding_at(param))
    return follower.fate


class _Follower:
    def __init__(self, model: SemanticModel, entered: set[int]) -> None:
        self._model = model
        self._tree = model.tree
        self._entered = entered
        self._seen: set[int] = set()
        self.fate = Fate()

    def variable(self, binding: Binding | None) -> None:
        if binding is None:
            return
        self._follow_all(self._model.variables.uses(binding))
        if isinstance(binding.scope.node, cst.ClassDef):
            self._follow_all(self._model.classes.reads(self._model.classes.of(binding.scope.node), binding.name))

    def follow(self, node: cst.CSTNode) -> None:
        if id(node) in self._seen or len(self._seen) > _MOST_PLACES:
            return
        self._seen.add(id(node))
        self.fate.places.append(node)
        parent = self._tree.parent(node)
        outer = self._tree.parent(parent) if parent else None
        match parent:
            case cst.Call() if parent.func is node:
                self.fate.calls.append(parent)
            case cst.IfExp() if parent.test is not node:
                self.follow(parent)
            case cst.BooleanOperation() | cst.BinaryOperation():
                self.follow(parent)
            case cst.Subscript() if parent.value is node and not isinstance(outer, cst.AssignTarget):
                if not self._model.values.of(parent).is_just(*_DATA):
                    self.follow(parent)
            case cst.Attribute() if parent.attr.value in _READERS and isinstance(outer, cst.Call):
                self.follow(outer)
            case cst.BaseElement() | cst.BaseDictElement() if outer and parent.value is node:
                self._element(node, outer)
            case cst.ListComp() | cst.SetComp() | cst.DictComp():
                self._held_by(parent)
            case cst.Assign():
                for target in parent.targets:
                    self._assigned_to(target.target)
            case cst.AnnAssign() | cst.NamedExpr() if parent.value is node:
                self._assigned_to(parent.target)
                if self._is_field(parent):
                    self.fate.stores.append(parent.target)
            case cst.AugAssign() if parent.value is node:
                self._put_into(parent.target, parent.target)
            case cst.For() | cst.CompFor() if parent.iter is node:
                self._assigned_to(parent.target)
            case cst.Param():
                self.variable(self._model.scopes.binding_at(parent))
            case cst.Arg() if isinstance(outer, cst.Call):
                self._passed(parent, outer)
            case cst.Return():
                function = self._model.scopes.function_around(parent)
                callers = self._model.calls.callers(function) if function else []
                self.fate.is_returned |= not callers
                self._follow_all(call for call, _ in callers)

    def _follow_all(self, nodes: Iterable[cst.CSTNode]) -> None:
        for node in nodes:
            self.follow(node)

    def _element(self, node: cst.CSTNode, display: cst.CSTNode) -> None:
        assignment = self._tree.parent(display)
        target = assignment.targets[0].target if isinstance(assignment, cst.Assign) else None
        if not isinstance(target, cst.Tuple | cst.List):
            self._held_by(display)
            return
        for element in target.elements:
            binding = self._model.scopes.binding_at(element.value)
            if binding and binding.assigned is node:
                self._assigned_to(element.value)

    def _held_by(self, container: cst.CSTNode) -> None:
        self._note_table(container, self._model.scopes.function_around(container) is None)
        self.follow(container)

    def _note_table(self, place: cst.CSTNode, is_lasting: bool) -> None:
        statement = self._tree.statement_of(place)
        if is_lasting and isinstance(statement, cst.Assign | cst.AnnAssign | cst.Expr):
            self.fate.tables.append(place)

    def _assigned_to(self, target: cst.BaseExpression) -> None:
        match target:
            case cst.Name():
                self.variable(self._model.scopes.binding_at(target))
            case cst.Tuple() | cst.List():
                for element in target.elements:
                    binding = self._model.scopes.binding_at(element.value)
                    if binding is None or not self._model.values.of_binding(binding).is_just(*_DATA):
                        self._assigned_to(element.value)
            case cst.Subscript():
                self._put_into(target.value, target)
            case cst.Attribute() if not self._is_namespace(target.value):
                self.fate.stores.append(target)
                if own := self._model.classes.own_attribute(target):
                    self._follow_all(self._model.classes.reads(*own))

    def _put_into(self, container: cst.BaseExpression, place: cst.CSTNode) -> None:
        if self._model.classes.own_attribute(container):
            self.fate.stores.append(place)
        elif isinstance(container, cst.Name):
            for binding in self._model.variables.bindings(container):
                self._note_table(place, binding.scope.parent is None)
                self.variable(binding)

    def _passed(self, argument: cst.Arg, call: cst.Call) -> None:
        model = self._model
        if model.call_to(call, pickling.HOLDERS):
            self._held_by(call)
        elif model.call_to(call, pickling.FIELD_SPECIFIERS):
            self.follow(call)
        elif model.call_to(call, "builtins.setattr"):
            if not self._is_namespace(call.args[0].value) and argument is call.args[-1]:
                self.fate.stores.append(call)
        elif self._is_constructor(call):
            self._constructed(argument, call)
        elif callee := model.calls.local_target(call.func):
            param = callee.parameter_for(argument, call)
            self.variable(model.scopes.binding_at(param) if param else None)
        elif isinstance(call.func, cst.Attribute) and call.func.attr.value in _WRITERS:
            self._put_into(call.func.value, call)

    def _constructed(self, argument: cst.Arg, call: cst.Call) -> None:
        """The new object holds it, if its `__init__` keeps it."""
        model = self._model
        cls = model.classes.resolve(call.func)
        init = model.classes.find_method(cls, "__init__") if cls else None
        callee = Callee(init, 1) if init else model.calls.local_target(call.func)
        param = callee.parameter_for(argument, call) if callee else None
        if param is None or id(param) in self._entered:
            self.fate.handovers.append(call)
            return
        inner = _Follower(model, self._entered | {id(param)})
        inner.variable(model.scopes.binding_at(param))
        self.fate.stores += [call] * bool(inner.fate.stores)
        self.fate.handovers += [call] * bool(inner.fate.handovers)
        self.fate.calls += inner.fate.calls
        self.fate.places += inner.fate.places

    def _is_constructor(self, call: cst.Call) -> bool:
        if nodes.last_name(call.func) == "__init__":
            return True
        cls = self._model.classes.resolve(call.func)
        if cls is None or not cls.is_outside:
            return cls is not None
        return cls.is_module or cls.name in pickling.KEEPING_CLASSES

    def _is_namespace(self, owner: cst.BaseExpression) -> bool:
        """Whether it is a class or an imported module, whose attributes are not pickled."""
        binding = self._model.variables.only_binding(nodes.root_name(owner))
        return binding is not None and binding.kind in (BindingKind.IMPORT, BindingKind.DEFINITION)

    def _is_field(self, statement: cst.AnnAssign | cst.NamedExpr) -> bool:
        """Whether it is the default of a dataclass's field, which each instance stores."""
        holder = self._model.scopes.around(statement).node
        if not isinstance(statement, cst.AnnAssign) or not isinstance(holder, cst.ClassDef):
            return False
        is_shared = "ClassVar" in self._tree.text(statement.annotation.annotation)
        return not is_shared and self._model.classes.has_decorator(holder, "dataclasses.dataclass")
