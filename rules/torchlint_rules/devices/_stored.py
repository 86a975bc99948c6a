"""Tensors that a module keeps in plain attributes, where `to()` and `parameters()` don't see them."""

from dataclasses import dataclass
from functools import cache

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.values import Container
from torchlint.semantic.resolve.classes import Class, Method
from torchlint.semantic.resolve.functions import named_class
from torchlint.syntax import nodes
from torchlint_rules.devices._running_state import builds_on_itself

_MOVERS = names("to _apply cuda")
_TORCHS_OWN_BUFFERS = names("weight pos_weight running_mean running_var")
_NO_TENSORS = (cst.BaseNumber, cst.BaseString, cst.Lambda)


@dataclass(frozen=True)
class Stored:
    """`self.name = value`, in a module's method."""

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
        self.initialises = cache(self._initialises)

    def at(self, target: cst.CSTNode) -> Stored | None:
        """The assignment to one of a module's own attributes."""
        binding = self._model.scopes.binding_at(target)
        if not isinstance(target, cst.Attribute) or binding is None:
            return None
        method = self._model.classes.module_method_around(target)
        if binding.kind is not BindingKind.ASSIGNMENT or not binding.value:
            return None
        if method is None or not self._model.classes.own_attribute(target):
            return None
        statement = self._tree.statement_of(target)
        assert isinstance(statement, cst.Assign | cst.AnnAssign)
        return Stored(statement, target, binding.value, method, binding)

    def may_be_a_tensor(self, stored: Stored) -> bool:
        """A cheap test, which spares working out the value of every setting and layer."""
        value, model = stored.value, self._model
        if isinstance(value, _NO_TENSORS) or nodes.is_none(value):
            return False
        if isinstance(value, cst.Call):
            name = model.names.qualified(value.func) or ""
            is_a_layer = name.startswith("torch.nn.") and name.rpartition(".")[2][:1].isupper()
            if is_a_layer or named_class(model, value.func):
                return False
            return not any(map(self._tree.call_of, model.classes.mentions(stored.method.owner, stored.name)))
        # What the caller hands over may be anything, unless its annotation says.
        root = nodes.root_name(value) if isinstance(value, cst.Name | cst.Attribute) else None
        binding = model.variables.only_binding(root)
        if binding is None or binding.is_receiver or not isinstance(binding.node, cst.Param):
            return True
        return root is value and self._is_declared_a_tensor(binding.node)

    def _is_declared_a_tensor(self, param: cst.Param) -> bool:
        declared = self._model.values.evidence.annotated(param.annotation.annotation) if param.annotation else None
        return declared is not None and declared.is_tensor()

    def later_reads(self, stored: Stored) -> list[cst.Attribute]:
        """Where this file reads the attribute as a value once the module is built."""
        classes = self._model.classes
        reads = (read for read in classes.reads(stored.method.owner, stored.name) if not self._tree.call_of(read))
        return [read for read in reads if (method := classes.method_around(read)) and method.name != "__init__"]

    def is_read_later(self, stored: Stored) -> bool:
        updates = (store for store in self.later_stores(stored) if store.kind is BindingKind.AUGMENTED)
        bases = (pair for pair in self._model.class_sources(stored.method.owner) if pair[0] is not self._model)
        inherited = (home.classes.reads(home.classes.of(definition), stored.name) for home, definition in bases)
        return bool(self.later_reads(stored)) or any(updates) or any(inherited)

    def is_registered(self, stored: Stored) -> bool:
        """Whether the class or a base may make it a buffer, a parameter, or state that it moves by itself."""
        owner = stored.method.owner
        has_torchs_base = any(base.startswith("torch.") and base != layers.MODULE for base in owner.outside_bases)
        if self._model.values.attributes.registrations(owner, stored.name):
            return True
        return (has_torchs_base and stored.name in _TORCHS_OWN_BUFFERS) or self._is_declared(owner, stored.name)

    def _is_declared(self, owner: Class, name: str) -> bool:
        """As by `self.add_state("total", ...)`. A base in another file may register it, or replace it later."""
        for home, definition in self._model.class_sources(owner):
            stores = () if home is self._model else home.classes.stores(home.classes.of(definition), name)
            if any(getattr(home.classes.method_around(store.node), "name", "") != "__init__" for store in stores):
                return True
            strings = (text for text in home.tree.nodes(cst.SimpleString, definition) if text.raw_value == name)
            calls = filter(None, map(home.tree.call_given, strings))
            if any(home.classes.own_attribute(call.func) for call in calls):
                return True
        return False

    def is_moved_by_its_class(self, stored: Stored) -> bool:
        return stored.method.owner.defines(*_MOVERS)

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
        stores = filter(None, (self.at(store.node) for store in self._model.classes.stores(owner, stored.name)))
        others = [store.target for store in stores if store != stored and self.initialises(store.method)]
        if as_parameter:
            return not self.later_stores(stored)
        # `register_buffer` refuses a name that is already a plain attribute.
        here = self._model.scopes.around(stored.target)
        return not any(
            self._model.scopes.around(other) is not here or self._model.cfg.can_reach(other, stored.target)
            for other in others
        )

    def _initialises(self, method: Method) -> bool:
        if method.name == "__init__":
            return True
        if self._model.calls.is_entry(method.node):
            return False
        users = (
            self._model.classes.method_around(reference) for reference in self._model.calls.references(method.node)
        )
        return {user and user.name for user in users} == {"__init__"}

    def is_replaced(self, stored: Stored) -> bool:
        """Whether code other than an initialiser puts something new in it, its `.data` or a list's items."""
        classes, scopes = self._model.classes, self._model.scopes
        stores = classes.stores(stored.method.owner, stored.name)
        own = {id(store.node) for store in stores if not builds_on_itself(self._model, store)}
        is_a_list = bool(self._model.values.of_binding(stored.binding).every(Container))
        for attribute in self._tree.attributes_named(stored.name):
            parent = self._tree.parent(attribute)
            sets_data = parent and nodes.last_name(parent) == "data" and scopes.binding_at(parent)
            is_an_item = is_a_list and isinstance(parent, cst.Subscript)
            sets_an_item = parent and is_an_item and isinstance(self._tree.parent(parent), cst.AssignTarget)
            if id(attribute) in own or sets_data or sets_an_item:
                method = classes.method_around(attribute)
                if method is None or not self.initialises(method):
                    return True
            elif isinstance(parent, cst.AssignTarget) and not classes.class_of_self(attribute.value):
                return True
        return False

    def later_stores(self, stored: Stored) -> list[Binding]:
        """The other assignments to the attribute that may run after this one."""
        scopes = self._model.scopes
        return [
            store
            for store in self._model.classes.stores(stored.method.owner, stored.name)
            if store.node is not stored.target
            if store.scope is not scopes.around(stored.target) or self._model.cfg.can_reach(stored.target, store.node)
        ]
