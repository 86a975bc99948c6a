"""The values of an object's attributes, from the assignments in its class."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge import layers
from torchlint.semantic.arguments import CallSite
from torchlint.semantic.classes import Class
from torchlint.semantic.inference.fixpoint import Fixpoint
from torchlint.semantic.values import (
    NONE,
    NUMBER,
    SOME,
    UNKNOWN,
    Device,
    Home,
    Instance,
    Items,
    Plain,
    Tensor,
    Value,
    Values,
)
from torchlint.syntax import shapes

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_WEIGHT = Tensor(Home.MODEL, SOME, is_parameter=True)


class Attributes:
    def __init__(self, model: SemanticModel, fixpoint: Fixpoint) -> None:
        self._model = model
        self._fixpoint = fixpoint
        self._registrations: dict[Class, dict[str, list[cst.Call]]] = {}

    def of(self, instance: Instance, name: str) -> Values:
        if instance.is_module and name == "training":
            return NUMBER
        found = self.in_class(instance.cls, name) if instance.cls else UNKNOWN
        if found != UNKNOWN or not instance.is_module:
            return found
        if name == "device":
            return Values.of(Device(Home.MODEL))
        if name == "dtype":
            return Values.of(Plain.DTYPE)
        if instance.cls and not instance.cls.outside_bases.isdisjoint(layers.WEIGHTED_LAYERS):
            return {"weight": Values.of(_WEIGHT), "bias": Values.of(_WEIGHT, Plain.NONE)}.get(name, UNKNOWN)
        return UNKNOWN

    def in_class(self, cls: Class, name: str) -> Values:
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
                        by_name.setdefault(shapes.string_value(CallSite(call).value("name", 0)) or "", []).append(call)
        return self._registrations[cls].get(name, [])

    def _look_up(self, cls: Class, name: str) -> Values:
        if cls.node and (found := list(self._in_this_file(cls, name))):
            return Values.union(found)
        for ancestor in cls.lineage():
            other = self._model.of_file(ancestor.path) if ancestor.path else None
            if other and other.tree.mentions(name) and (there := other.classes.named(ancestor.name)):
                return self._adopt_all(other.values.attributes.in_class(there, name), other)
        return UNKNOWN

    def _in_this_file(self, cls: Class, name: str) -> Iterator[Values]:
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

    def _registered(self, call: cst.Call) -> Values:
        registrar = shapes.last_name(call.func)
        given = call.args[1].value if len(call.args) > 1 else None
        values = self._model.values.of(given) if given else UNKNOWN
        if registrar in ("add_module", "register_module"):
            return values if values.is_module else Values.of(Instance(None, is_module=True))
        rank = values.tensor.rank if values.tensor else None
        tensor = Tensor(Home.MODEL, rank, is_parameter=registrar == "register_parameter")
        return Values.union([[tensor], NONE if Plain.NONE in values else ()])

    def _adopt_all(self, values: Values, other: SemanticModel) -> Values:
        """Values from another file, without that file's nodes."""
        return values.map(lambda value: (self._adopt(value, other),))

    def _adopt(self, value: Value, other: SemanticModel) -> Value:
        if isinstance(value, Items):
            return replace(value, items=tuple(self._adopt_all(each, other) for each in value.items))
        if isinstance(value, Instance):
            return replace(
                value,
                cls=self._model.classes.named(value.name or None),
                creation=None,
                has_weights=other.layers.has_weights(value),
                members=value.members and self._adopt_all(value.members, other),
            )
        return value
