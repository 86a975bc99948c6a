"""The value of an object's attribute: what its constructor was given, or whatever its class assigns there.

Assignments are taken from every method, in any order, and from bases in other files if this file has none. What code
outside the class assigns is not seen, so no attribute of an instance is a constant.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

import libcst as cst

from torchlint.knowledge import layers
from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.infer.fixpoint import Fixpoint
from torchlint.semantic.infer.values import (
    NONE,
    NUMBER,
    PLAIN_VALUES,
    SOME,
    UNKNOWN,
    VALUES,
    AbstractValue,
    Device,
    DeviceKind,
    Instance,
    Primitive,
    Tensor,
)
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import call_method, method_of
from torchlint.semantic.resolve.records import field_behind, stored_arguments
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_WEIGHT = Tensor(DeviceKind.MODEL, SOME, is_parameter=True)
_Fact = Callable[[ResolvedFile, str], list[str] | None]


class _Solver(Protocol):
    attributes: Attributes

    def of(self, node: cst.BaseExpression) -> AbstractValue: ...
    def of_binding(self, binding: Binding) -> AbstractValue: ...
    def returned_by(self, function: Function) -> AbstractValue: ...
    def adopted(self, values: AbstractValue) -> AbstractValue: ...
    def beside(self, node: cst.CSTNode) -> _Solver: ...


class Attributes:
    def __init__(self, file: ResolvedFile, solver: _Solver, primitives_of: _Fact) -> None:
        self._primitives_of = primitives_of
        self._file = file
        self._solver = solver
        self._registrations: dict[Class, dict[str, list[cst.Call]]] = {}

    def of(self, instance: Instance, name: str) -> AbstractValue:
        if instance.is_module and name == "training":
            return NUMBER
        if instance.fields and (field := dict(instance.fields).get(field_behind(self._file, instance.cls, name))):
            return field
        found = self.in_class(instance.cls, name) if instance.cls else UNKNOWN
        if Primitive.UNKNOWN in found and instance.site and (given := self._given(instance.site, name)):
            return given
        if found != UNKNOWN or not instance.is_module:
            return found
        if name == "device":
            return AbstractValue.of(Device(DeviceKind.MODEL))
        if name == "dtype":
            return AbstractValue.of(Primitive.DTYPE)
        if name == "module" and instance.name in layers.WRAPPER_LAYERS:
            return instance.members or UNKNOWN
        if name == "__call__" and instance.cls and (forward := call_method(self._file, instance.cls)):
            return AbstractValue.of(forward)
        if instance.cls and not instance.cls.outside_bases.isdisjoint(layers.WEIGHTED_LAYERS - layers.RECURRENT_LAYERS):
            weights = {"weight": AbstractValue.of(_WEIGHT), "bias": AbstractValue.of(_WEIGHT, Primitive.NONE)}
            return weights.get(name, UNKNOWN)
        return UNKNOWN

    def in_class(self, cls: Class, name: str) -> AbstractValue:
        """For any instance of a class."""
        if cls.is_outside:
            return UNKNOWN
        if cls.node and not self._file.tree.has(cls.node):
            return self._solver.adopted(self._solver.beside(cls.node).attributes.in_class(cls, name))
        return self._file.shared(Fixpoint).solve((cls, name, id(self)), lambda: self._look_up(cls, name), VALUES)

    def of_class(self, cls: Class, name: str) -> AbstractValue:
        """For `Class.name`. A base that can't be read may make it something else, as `Enum` does."""
        owner = cls.owner_of(name)
        source = self._file.class_source(owner) if owner and (cls.is_module or not cls.has_unknown_base) else None
        bindings = source[0].scopes.inside(source[1]).bindings.get(name, []) if source else []
        if not source or not all(binding.assigned for binding in bindings):
            return UNKNOWN
        there = self._solver.beside(source[1])
        return self._solver.adopted(AbstractValue.union(map(there.of_binding, bindings))) or UNKNOWN

    def registrations(self, cls: Class, name: str) -> list[cst.Call]:
        """This file's `self.register_buffer("name", ...)` and the like, in `cls` and its relatives."""
        if cls not in self._registrations:
            by_name = self._registrations[cls] = {}
            for registrar in layers.REGISTRARS:
                for method in self._file.classes.mentions(cls, registrar):
                    call = self._file.tree.parent(method)
                    if isinstance(call, cst.Call) and call.func is method:
                        by_name.setdefault(nodes.string_value(CallSite(call).value("name", 0)) or "", []).append(call)
        return self._registrations[cls].get(name, [])

    def _given(self, site: cst.Call, name: str) -> AbstractValue | None:
        """What a module's constructor was given. Unlike other objects' fields, these are worked out only if needed."""
        record = stored_arguments(self._file.file_of(site), site)
        argument = record.fields.get(name) if record else None
        return (
            self._solver.adopted(self._solver.beside(argument).of(argument)).without_constants() if argument else None
        )

    def _look_up(self, cls: Class, name: str) -> AbstractValue:
        if cls.node and (found := list(self._in_this_file(cls, name))):
            return AbstractValue.union(found).without_constants()
        owner = cls.owner_of(name)
        is_plain = owner and owner.path and self._file.fact(f"{owner.name}.{name}", self._primitives_of)
        if not is_plain and (method := method_of(self._file, cls, name)):
            return AbstractValue.of(method)
        for ancestor in (ancestor for ancestor in cls.mro if ancestor.path):
            if (kinds := self._file.fact(f"{ancestor.name}.{name}", self._primitives_of)) is not None:
                if kinds:
                    return AbstractValue(PLAIN_VALUES[kind] for kind in kinds)
            elif there := self._elsewhere(ancestor, name):
                return self.in_class(there, name)
        return UNKNOWN

    def _elsewhere(self, cls: Class, name: str) -> Class | None:
        """The class as its own file sees it, if that file has the name at all."""
        other = self._file.of_file(cls.path or "")
        there = other.classes.named(cls.name) if other and other.tree.mentions(name) else None
        return there if there and there.node and (other is not self._file or not cls.node) else None

    def _in_this_file(self, cls: Class, name: str) -> Iterator[AbstractValue]:
        classes = self._file.classes
        if registrations := self.registrations(cls, name):
            registered = AbstractValue.union(map(self._registered, registrations))
            yield registered
            if Primitive.NONE in registered:
                # Some code registers None for a layer that is absent, and stores the layer in the other branch.
                yield from (
                    value for value in map(self._solver.of_binding, classes.stores(cls, name)) if value.is_module
                )
            return
        yield from map(self._solver.of_binding, classes.stores(cls, name))
        for call in self._file.tree.setters_named(name):
            if classes.class_of_self(call.args[0].value) in cls.mro:
                yield self._solver.of(call.args[2].value)
        owner = cls.owner_of(name)
        for binding in self._file.scopes.inside(owner.node).bindings[name] if owner and owner.node else ():
            if not isinstance(binding.node, cst.FunctionDef):
                yield self._solver.of_binding(binding)
            elif classes.is_property(binding.node):
                yield self._solver.returned_by(binding.node)
                return
            elif method := method_of(self._file, cls, name):
                yield AbstractValue.of(method)

    def _registered(self, call: cst.Call) -> AbstractValue:
        registrar = nodes.last_name(call.func)
        values = self._solver.of(call.args[1].value) if len(call.args) > 1 else UNKNOWN
        if registrar in ("add_module", "register_module"):
            return values if values.is_module else AbstractValue.of(Instance(None, is_module=True))
        rank = values.tensor.rank if values.tensor else None
        tensor = Tensor(DeviceKind.MODEL, rank, is_parameter=registrar == "register_parameter")
        return AbstractValue.union([[tensor], NONE if Primitive.NONE in values else ()])
