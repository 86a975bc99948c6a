"""Tensors that a module keeps in plain attributes, where `to()` and `parameters()` don't see them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import DeviceKind, Primitive
from torchlint.semantic.resolve.classes import Method
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.devices._onward import Onward, Use
from torchlint_rules.modules._initialisers import Initialisers

_MOVERS = names("to _apply cuda")
_LOSE_THE_GRAPH = names("detach data item numpy tolist shape size")
_MANAGE_GRADIENTS = names("append extend checkpoint grad backward apply register_parameter Parameter")


@dataclass(frozen=True)
class Stored:
    """`self.name = value`, in a module's initialiser."""

    statement: cst.Assign | cst.AnnAssign
    target: cst.Attribute
    value: cst.BaseExpression
    method: Method

    @property
    def name(self) -> str:
        return self.target.attr.value


class StoredTensors:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def at(self, statement: cst.CSTNode) -> Stored | None:
        """`statement` as an assignment to an attribute that is not registered, and that no later method replaces."""
        match statement:
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Attribute() as target)], value=value):
                pass
            case cst.AnnAssign(target=cst.Attribute() as target, value=cst.BaseExpression() as value):
                pass
            case _:
                return None
        assert isinstance(statement, cst.Assign | cst.AnnAssign)
        return self._stored(statement, target, value)

    def _among_several(self, use: Use) -> Stored | None:
        """One part of `self.mean, self.std = mean, std`."""
        statement = self._tree.parent(use.node)
        match statement:
            case cst.Assign(
                targets=[cst.AssignTarget(target=cst.Tuple(elements=targets))], value=cst.Tuple(elements=values)
            ):
                assert isinstance(statement, cst.Assign)
                for target, value in zip(targets, values, strict=False) if len(targets) == len(values) else ():
                    if value.value is use.carrier and isinstance(target.value, cst.Attribute):
                        return self._stored(statement, target.value, value.value)
        return None

    def _stored(
        self, statement: cst.Assign | cst.AnnAssign, target: cst.Attribute, value: cst.BaseExpression
    ) -> Stored | None:
        method = self._model.classes.module_method_around(statement)
        if method is None or not self._model.classes.own_attribute(target) or not self._initialises(method):
            return None
        stored = Stored(statement, target, value, method)
        if self._model.values.attributes.registrations(method.owner, stored.name) or self._is_replaced(stored):
            return None
        return stored

    def made_by(self, factory: cst.Call) -> Iterator[Stored]:
        """The attributes that end up with a factory's tensor, or one derived from it, still on the CPU."""
        if not self._may_run_at_construction(factory):
            return
        made = self._model.values.of(factory).tensor
        for use in (
            Onward(self._model).from_expression(factory, made)
            if made and made.device_kind is DeviceKind.DEFAULT
            else ()
        ):
            if stored := self.at(use.node) or self._among_several(use):
                use.is_last = True
                if self._stays_on_cpu(stored):
                    yield stored

    def requires_grad(self, node: cst.BaseExpression) -> bool:
        """Whether it is a new tensor that is told to require a gradient, or a conversion or multiple of one."""
        if isinstance(node, cst.BinaryOperation):
            return self.requires_grad(node.left) or self.requires_grad(node.right)
        if not isinstance(node, cst.Call):
            return False
        site, name = CallSite(node), nodes.last_name(node.func) or ""
        if qualified := self._model.names.qualified(node.func):
            is_new = qualified in tensors.FACTORIES or qualified == "torch.autograd.Variable"
            return is_new and nodes.literal(site.value("requires_grad")) is True
        if not isinstance(node.func, cst.Attribute) or name in _LOSE_THE_GRAPH:
            return False
        if name == "requires_grad_":
            tensor = self._model.values.of(node.func.value).tensor
            return _switches_on(site) and tensor is not None and not tensor.is_parameter
        return self.requires_grad(node.func.value)

    def is_meant_to_train(self, stored: Stored) -> bool:
        """Whether it requires a gradient, and no code in this file takes care of that gradient by hand."""
        tensor = self._model.values.of(stored.value).tensor
        if tensor is None or tensor.is_parameter or any(map(self._is_parameter, self._later_stores(stored))):
            return False
        reads = [
            each for each in self._tree.attributes_named(stored.name) if self._model.scopes.binding_at(each) is None
        ]
        is_marked = all(map(self.requires_grad, self._model.origins(stored.value, through_attributes=False)))
        is_new = tensor.is_fresh or self._model.call_to(stored.value, tensors.FACTORIES) is not None
        is_marked = is_marked or (is_new and any(self._is_switched_on(each, stored) for each in reads))
        return is_marked and not any(map(self._is_managed, reads))

    def can_register(self, stored: Stored, *, as_parameter: bool) -> bool:
        """Whether torch would accept the attribute as a buffer or a parameter at this statement."""
        _flow, owner = self._model.variables, stored.method.owner
        if stored.value is not stored.statement.value:
            return False
        if (
            stored.name.startswith("__")
            or owner.defines(stored.name)
            or self._model.analysis(Initialisers).comes_after(stored.target)
        ):
            return False
        others = [
            each.node for each in self._model.classes.stores(owner, stored.name) if each.node is not stored.target
        ]
        if as_parameter:
            return not self._later_stores(stored)
        # `register_buffer` refuses a name that is already a plain attribute.
        here = self._model.scopes.around(stored.target)
        return not any(
            self._model.scopes.around(each) is not here or self._model.cfg.can_reach(each, stored.target)
            for each in others
        )

    def _may_run_at_construction(self, node: cst.CSTNode) -> bool:
        """A cheap test that spares following the tensors of all other methods."""
        method = self._model.classes.method_around(node)
        if method is None or method.name == "__init__":
            return self._tree.mentions("__init__") and (method is None or method.owner.is_module)
        return (
            method.owner.is_module
            and not self._model.calls.is_entry(method.node)
            and any(
                user is not None and user.name == "__init__"
                for user in map(self._model.classes.method_around, self._model.calls.references(method.node))
            )
        )

    def _initialises(self, method: Method) -> bool:
        if method.name == "__init__":
            return True
        users = (self._model.classes.method_around(each) for each in self._model.calls.references(method.node))
        return {user and user.name for user in users} == {"__init__"}

    def _is_replaced(self, stored: Stored) -> bool:
        """Whether code other than an initialiser assigns to it or to its `.data`, from inside the class or outside."""
        classes, scopes = self._model.classes, self._model.scopes
        own = {id(each.node) for each in classes.stores(stored.method.owner, stored.name)}
        for attribute in self._tree.attributes_named(stored.name):
            parent = self._tree.parent(attribute)
            if id(attribute) in own or (parent and nodes.last_name(parent) == "data" and scopes.binding_at(parent)):
                method = classes.method_around(attribute)
                if method is None or not self._initialises(method):
                    return True
            elif isinstance(parent, cst.AssignTarget) and not classes.class_of_self(attribute.value):
                return True
        return False

    def _stays_on_cpu(self, stored: Stored) -> bool:
        values = self._model.values
        if stored.method.owner.defines(*_MOVERS):
            return False
        later = (values.of_binding(each) for each in self._later_stores(stored))
        return all(
            each.is_tensor() and each.tensor is not None and each.tensor.device_kind is DeviceKind.DEFAULT
            for each in (values.of(stored.value), *later)
            if not each.is_just(Primitive.NONE)
        )

    def _later_stores(self, stored: Stored) -> list[Binding]:
        """The other assignments to the attribute that may run after this one."""
        scopes = self._model.scopes
        return [
            each
            for each in self._model.classes.stores(stored.method.owner, stored.name)
            if each.node is not stored.target
            if each.scope is not scopes.around(stored.target) or self._model.cfg.can_reach(stored.target, each.node)
        ]

    def _is_parameter(self, store: Binding) -> bool:
        return self._model.call_to(store.value, layers.PARAMETERS) is not None

    def _is_switched_on(self, read: cst.Attribute, stored: Stored) -> bool:
        if not self._tree.is_inside(read, stored.method.node):
            return False
        flag, statement = nodes.last_name(self._tree.parent(read)), self._tree.statement_of(read)
        match statement:
            case cst.Assign(value=value) if flag == "requires_grad":
                return nodes.literal(value) is True
            case cst.Expr(value=cst.Call() as call) if flag == "requires_grad_":
                return _switches_on(CallSite(call))
        return False

    def _is_managed(self, read: cst.Attribute) -> bool:
        """Whether it goes to an optimizer or to autograd, or its gradient is read."""
        parent = self._tree.parent(read)
        holder = self._tree.parent(parent) if parent else None
        if isinstance(parent, cst.BaseElement | cst.DictElement):
            call = self._tree.enclosing(read, cst.Call)
            return call is None or self._model.values.torch.function_application(call) is None
        if isinstance(holder, cst.Call) and isinstance(parent, cst.Arg):
            return nodes.last_name(holder.func) in _MANAGE_GRADIENTS
        return isinstance(parent, cst.Yield) or nodes.last_name(parent) in ("grad", "register_hook")


def _switches_on(site: CallSite) -> bool:
    """For a call to `requires_grad_`."""
    return not site.node.args or nodes.literal(site.node.args[0].value) is True
