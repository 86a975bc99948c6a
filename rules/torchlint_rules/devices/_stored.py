"""Tensors that a module keeps in plain attributes, where `to()` and `parameters()` don't see them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.index.writes import Key, KeyKind
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.devices import factory_call
from torchlint.semantic.infer.values import DeviceKind, Primitive
from torchlint.semantic.resolve.classes import Method
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._helpers import Helpers
from torchlint_rules.devices._tracking import Tracker, tracked

_MOVERS = names("to _apply cuda")
_REGISTRARS = names("Parameter Buffer register_buffer")
_LOSE_THE_GRAPH = names("detach data item numpy tolist shape size")
_MANAGE_GRADIENTS = names("append extend checkpoint grad backward apply register_parameter Parameter")


@dataclass(frozen=True)
class Stored:
    """`self.name = value`, in a module's initialiser."""

    statement: cst.Assign | cst.AnnAssign
    target: cst.Attribute
    value: cst.BaseExpression
    method: Method
    binding: Binding

    @property
    def name(self) -> str:
        return self.target.attr.value


class StoredTensors:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self.by = cache(self._find)
        self._runs_at_construction = cache(self._find_runs_at_construction)

    def _find(self, binding: Binding) -> Stored | None:
        """`binding` as that of an attribute that is not registered, and that no later method replaces."""
        target = binding.node
        if not isinstance(target, cst.Attribute) or binding.kind is not BindingKind.ASSIGNMENT or not binding.value:
            return None
        method = self._model.classes.module_method_around(target) if self._tree.has(target) else None
        if method is None or not self._model.classes.own_attribute(target) or not self._initialises(method):
            return None
        statement = self._tree.statement_of(target)
        assert isinstance(statement, cst.Assign | cst.AnnAssign)
        stored = Stored(statement, target, binding.value, method, binding)
        if self._model.values.attributes.registrations(method.owner, stored.name) or self._is_replaced(stored):
            return None
        return stored

    def made_by(self, call: cst.Call) -> Iterator[tuple[Stored, Place]]:
        """The attributes that end up with a tensor that `call` makes, still on the CPU, each with what it is given."""
        model, helpers = self._model, self._model.analysis(Helpers)
        if not self._may_run_at_construction(call) or self._is_registered_at_once(call):
            return
        is_factory = model.analysis(Devices).creation_without_device(call) is not None
        if is_factory:
            yield from self._given(call, None)
        elif model.classes.method_around(call):
            for home, inner in helpers.calls_elsewhere(call):
                if home.analysis(Devices).creation_without_device(inner.call):
                    yield from self._given(inner.call, inner.frame)

    def _is_registered_at_once(self, call: cst.Call) -> bool:
        outer = self._tree.enclosing(call, cst.Call)
        while outer and nodes.last_name(outer.func) not in _REGISTRARS:
            outer = self._tree.enclosing(outer, cst.Call)
        return outer is not None

    def _given(self, factory: cst.Call, frame: Frame | None) -> Iterator[tuple[Stored, Place]]:
        made = self._model.file_of(factory).values.of(factory, frame).tensor
        if made is None or made.device_kind is not DeviceKind.DEFAULT:
            return

        def is_stored(place: Place) -> bool:
            return place.binding is not None and self.by(place.binding) is not None

        for store in self._model.analysis(Tracker).search(tracked(factory, made, frame), is_stored).stores:
            if not store.path and (stored := self.by(store.binding)) and self._stays_on_cpu(stored):
                yield stored, store.place

    def _is_told_to_require_grad(self, start: Place) -> bool:
        """Whether it is a new tensor that is told to require a gradient, or a conversion or multiple of one."""
        search = self._model.flow.backward(start, fields=False)
        for place in search:
            model, node = self._model.file_of(place.node), place.node
            name = nodes.last_name(node.func) if isinstance(node, cst.Call) else None
            if place.path:
                continue
            if model.classes.own_attribute(node):  # It is reported there.
                search.prune()
            elif isinstance(node, cst.BinaryOperation):
                search.add(place.then(node.left))
                search.add(place.then(node.right))
            elif isinstance(node, cst.Call) and (factory_call(model, node) or name in ("Variable", "requires_grad_")):
                tensor = model.values.of(node, place.frame).tensor
                if tensor and tensor.requires_grad and not self._is_of_a_parameter(model, node):
                    return True
            elif isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) and name not in _LOSE_THE_GRAPH:
                search.add(place.then(node.func.value))
        return False

    def _is_of_a_parameter(self, model: SemanticModel, call: cst.Call) -> bool:
        receiver = model.values.of(call.func.value).tensor if isinstance(call.func, cst.Attribute) else None
        return receiver is not None and receiver.is_parameter

    def is_meant_to_train(self, stored: Stored) -> bool:
        """Whether it requires a gradient, and no code in this file takes care of that gradient by hand."""
        tensor = self._model.values.of_binding(stored.binding).tensor
        if tensor is None or tensor.is_parameter or any(map(self._is_parameter, self._later_stores(stored))):
            return False
        reads = [read for read in self._tree.attributes_named(stored.name) if not self._model.scopes.binding_at(read)]
        path = tuple(Key(KeyKind.ITEM, index) for index in stored.binding.path)
        sources = self._model.flow.sources(Place(stored.value, path), fields=False)
        is_new = tensor.is_fresh or all(
            self._model.file_of(made.node).call_to(made.node, tensors.FACTORIES) for made in sources
        )
        is_marked = all(self._is_told_to_require_grad(Place(made.node, made.path, made.frame)) for made in sources)
        is_marked = is_marked or (is_new and any(self._is_switched_on(read, stored) for read in reads))
        return is_marked and not any(map(self._is_managed, reads))

    def can_register(self, stored: Stored, *, as_parameter: bool) -> bool:
        """Whether torch would accept the attribute as a buffer or a parameter at this statement."""
        owner, statement = stored.method.owner, stored.statement
        is_chained = isinstance(statement, cst.Assign) and len(statement.targets) > 1
        if stored.binding.path or stored.value is not statement.value or is_chained:
            return False
        # Only a plain attribute may be set before `Module.__init__` has run.
        initialisers = self._tree.attributes_named("__init__", stored.method.node)
        is_early = any(self._model.cfg.is_written_before(stored.target, call) for call in initialisers)
        if stored.name.startswith("__") or owner.defines(stored.name) or is_early:
            return False
        others = [
            store.node for store in self._model.classes.stores(owner, stored.name) if store.node is not stored.target
        ]
        if as_parameter:
            return not self._later_stores(stored)
        # `register_buffer` refuses a name that is already a plain attribute.
        here = self._model.scopes.around(stored.target)
        return not any(
            self._model.scopes.around(other) is not here or self._model.cfg.can_reach(other, stored.target)
            for other in others
        )

    def _may_run_at_construction(self, node: cst.CSTNode) -> bool:
        """A cheap test that spares following the tensors of all other methods."""
        return self._runs_at_construction(self._model.scopes.function_around(node))

    def _find_runs_at_construction(self, function: Function | None) -> bool:
        method = self._model.classes.method_around(function.body) if function else None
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
        users = (
            self._model.classes.method_around(reference) for reference in self._model.calls.references(method.node)
        )
        return {user and user.name for user in users} == {"__init__"}

    def _is_replaced(self, stored: Stored) -> bool:
        """Whether code other than an initialiser assigns to it or to its `.data`, from inside the class or outside."""
        classes, scopes = self._model.classes, self._model.scopes
        own = {id(store.node) for store in classes.stores(stored.method.owner, stored.name)}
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
        assigned = map(values.of_binding, (stored.binding, *self._later_stores(stored)))
        return all(
            value.is_tensor() and value.tensor is not None and value.tensor.device_kind is DeviceKind.DEFAULT
            for value in assigned
            if not value.is_just(Primitive.NONE)
        )

    def _later_stores(self, stored: Stored) -> list[Binding]:
        """The other assignments to the attribute that may run after this one."""
        scopes = self._model.scopes
        return [
            store
            for store in self._model.classes.stores(stored.method.owner, stored.name)
            if store.node is not stored.target
            if store.scope is not scopes.around(stored.target) or self._model.cfg.can_reach(stored.target, store.node)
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
