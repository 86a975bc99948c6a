"""The values of an object's attributes, from the assignments in its class."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge import layers
from torchlint.semantic.infer.fixpoint import Fixpoint
from torchlint.semantic.infer.values import (
    NONE,
    NUMBER,
    SOME,
    UNKNOWN,
    AbstractValue,
    Container,
    Device,
    DeviceKind,
    Instance,
    Primitive,
    Tensor,
    Value,
)
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_WEIGHT = Tensor(DeviceKind.MODEL, SOME, is_parameter=True)


class Attributes:
    def __init__(self, model: SemanticModel, fixpoint: Fixpoint) -> None:
        self._model = model
        self._fixpoint = fixpoint
        self._registrations: dict[Class, dict[str, list[cst.Call]]] = {}

    def of(self, instance: Instance, name: str) -> AbstractValue:
        if instance.is_module and name == "training":
            return NUMBER
        found = self.in_class(instance.cls, name) if instance.cls else UNKNOWN
        if found != UNKNOWN or not instance.is_module:
            return found
        if name == "device":
            return AbstractValue.of(Device(DeviceKind.MODEL))
        if name == "dtype":
            return AbstractValue.of(Primitive.DTYPE)
        if instance.cls and not instance.cls.outside_bases.isdisjoint(layers.WEIGHTED_LAYERS):
            return {"weight": AbstractValue.of(_WEIGHT), "bias": AbstractValue.of(_WEIGHT, Primitive.NONE)}.get(
                name, UNKNOWN
            )
        return UNKNOWN

    def in_class(self, cls: Class, name: str) -> AbstractValue:
        if cls.is_outside:
            return UNKNOWN
        return self._fixpoint.solve((cls, name), lambda: self._look_up(cls, name))

    def registrations(self, cls: Class, name: str) -> list[cst.Call]:
        """This file's `self.register_buffer("name", ...)` and the like, in `cls` and its relatives."""
        if cls not in self._registrations:
            by_name = self._registrations[cls] = {}
            for registrar in layers.REGISTRARS:
                for method in self._model.classes.mentions(cls, registrar):
                    call = self._model.tree.parent(method)
                    if isinstance(call, cst.Call) and call.func is method:
                        by_name.setdefault(nodes.string_value(CallSite(call).value("name", 0)) or "", []).append(call)
        return self._registrations[cls].get(name, [])

    def _look_up(self, cls: Class, name: str) -> AbstractValue:
        if cls.node and (found := list(self._in_this_file(cls, name))):
            return AbstractValue.union(found)
        for ancestor in cls.mro:
            other = self._model.of_file(ancestor.path) if ancestor.path else None
            if other and other.tree.mentions(name) and (there := other.classes.named(ancestor.name)):
                return self._adopt_all(other.values.attributes.in_class(there, name), other)
        return UNKNOWN

    def _in_this_file(self, cls: Class, name: str) -> Iterator[AbstractValue]:
        classes, values = self._model.classes, self._model.values
        if registrations := self.registrations(cls, name):
            yield from map(self._registered, registrations)
            return
        stores = classes.stores(cls, name)
        yield from map(values.of_binding, stores)
        owner = cls.owner_of(name)
        for binding in self._model.scopes.inside(owner.node).bindings[name] if owner and owner.node else ():
            if not isinstance(binding.node, cst.FunctionDef):
                yield values.of_binding(binding)
            elif classes.is_property(binding.node):
                yield values.returned_by(binding.node)
                return
            else:
                yield UNKNOWN

    def _registered(self, call: cst.Call) -> AbstractValue:
        registrar = nodes.last_name(call.func)
        given = call.args[1].value if len(call.args) > 1 else None
        values = self._model.values.of(given) if given else UNKNOWN
        if registrar in ("add_module", "register_module"):
            return values if values.is_module else AbstractValue.of(Instance(None, is_module=True))
        rank = values.tensor.rank if values.tensor else None
        tensor = Tensor(DeviceKind.MODEL, rank, is_parameter=registrar == "register_parameter")
        return AbstractValue.union([[tensor], NONE if Primitive.NONE in values else ()])

    def _adopt_all(self, values: AbstractValue, other: SemanticModel) -> AbstractValue:
        """Values from another file, without that file's nodes."""
        return values.map(lambda value: (self._adopt(value, other),))

    def _adopt(self, value: Value, other: SemanticModel) -> Value:
        if isinstance(value, Container):
            return replace(value, items=tuple(self._adopt_all(each, other) for each in value.items))
        if isinstance(value, Instance):
            return replace(
                value,
                cls=self._model.classes.named(value.name or None),
                creation=None,
                has_weights=other.summaries.weights.has_weights(value),
                members=value.members and self._adopt_all(value.members, other),
            )
        return value
