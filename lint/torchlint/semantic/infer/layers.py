"""Objects that calls construct, and which of them hold weights."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge import layers
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.expressions import iterated
from torchlint.semantic.infer.values import (
    AbstractValue,
    Container,
    DeviceKind,
    Instance,
    Operand,
    Primitive,
    Tensor,
    Value,
)
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_SOME_MODULE = Instance(None, is_module=True)
_DEEPEST_HELPER = 2
_MODEL_ZOOS = ("torchvision.models.", "timm.create_model", "timm.models.create_model")


class Layers:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._holds_weights: dict[Class, bool] = {}

    def constructed(self, call: cst.Call, operand: Operand) -> Instance | None:
        """The object that `call` makes, if it calls a class or a known maker of models."""
        classes = self._model.classes
        if isinstance(call.func, cst.Attribute) and call.func.attr.value == "from_pretrained":
            cls = classes.resolve(call.func.value)
            name = cls.name if cls else ""
            is_module = bool(cls and (cls.is_module or layers.PRETRAINED_MODELS.fullmatch(name)))
            return Instance(cls, call, is_module, is_pretrained=not layers.NOT_PRETRAINED_MODELS.fullmatch(name))
        cls = classes.resolve(call.func) if nodes.dotted(call.func) else None
        if cls is None:
            return None
        if cls.is_outside and not cls.is_module and not cls.short_name.lstrip("_")[:1].isupper():
            is_model = cls.name.startswith(_MODEL_ZOOS) and not cls.short_name.startswith(("get_", "list_"))
            return Instance(None, call, is_module=True, has_weights=True) if is_model else None
        made = Instance(cls, call, cls.is_module)
        if cls.name in layers.PARAMETER_CONTAINERS:
            return replace(made, members=AbstractValue.of(Tensor(DeviceKind.MODEL, is_parameter=True)))
        if cls.name in layers.MODULE_CONTAINERS or cls.name in layers.WRAPPER_LAYERS:
            given = call.args[:1] if cls.name in layers.WRAPPER_LAYERS else call.args
            members = AbstractValue.union(_members(operand(argument.value), bool(argument.star)) for argument in given)
            return replace(made, members=members or AbstractValue.of(_SOME_MODULE))
        return made

    def has_weights(self, value: Value) -> bool:
        """Whether it is known to be, or to hold, a parameter."""
        if isinstance(value, Tensor):
            return value.is_parameter
        if isinstance(value, Container):
            return any(map(self.has_weights, value.any_item))
        if not isinstance(value, Instance) or not value.is_module:
            return False
        if value.has_weights or value.is_pretrained:
            return True
        if value.members:
            return any(map(self.has_weights, value.members))
        if value.creation and (switch := layers.WEIGHT_SWITCHES.get(value.name)):
            given = CallSite(value.creation).value(*switch)
            if given is not None:
                return nodes.literal(given) is True
        return value.cls is not None and self.holds_weights(value.cls)

    def holds_weights(self, cls: Class) -> bool:
        """Whether the initialiser of a module class, or of an ancestor, builds something with parameters."""
        if cls.is_outside:
            return cls.name in layers.WEIGHTED_LAYERS or bool(layers.OUTSIDE_WEIGHTED_LAYERS.fullmatch(cls.name))
        if cls not in self._holds_weights:
            self._holds_weights[cls] = False
            self._holds_weights[cls] = self._builds_weights(cls) or any(map(self.holds_weights, cls.bases))
        return self._holds_weights[cls]

    def _builds_weights(self, cls: Class) -> bool:
        definition = self._model.class_source(cls) if "__init__" in cls.members else None
        if definition is None:
            return False
        model, node = definition
        initialiser = model.classes.function_in(model.classes.of(node), "__init__")
        return initialiser is not None and model.summaries.weights.builds_weights_in(initialiser)

    def builds_weights_in(self, function: Function, depth: int = 0) -> bool:
        """Whether a function, or a method that it calls on `self`, makes something with parameters."""
        calls = list(self._model.tree.walk(function.body, cst.Call))
        if any(built.has_weights for call in calls for built in self._model.constructions.made_by(call)):
            return True
        if any(map(self.is_weighted_construction, calls)):
            return True
        own = (call.func for call in calls if depth < _DEEPEST_HELPER and self._model.classes.own_attribute(call.func))
        helpers = filter(None, map(self._model.calls.local_target, own))
        return any(self.builds_weights_in(helper.function, depth + 1) for helper in helpers)

    def is_weighted_construction(self, call: cst.Call) -> bool:
        """Whether `call` itself makes a parameter, or a module with parameters."""
        if self._model.names.qualified(call.func) in layers.PARAMETERS:
            return True
        made = self.constructed(call, self._model.values.of)
        return made is not None and self.has_weights(made)


def with_members(container: Instance, added: list[AbstractValue]) -> Instance:
    """A `ModuleList` after these have been appended to it."""
    given = container.creation.args if container.creation else ()
    is_empty = not given or (isinstance(given[0].value, cst.List) and not given[0].value.elements)
    held = [] if is_empty or container.members is None else [container.members]
    return replace(container, members=AbstractValue.union([*held, *(_members(each, False) for each in added)]) or None)


def _members(given: AbstractValue, is_starred: bool) -> AbstractValue:
    if is_starred:
        given = iterated(given)
    found = (each for each in given.flattened() if each not in (Primitive.STRING, Primitive.NONE))
    return AbstractValue.union(
        [each if isinstance(each, Instance) and each.is_module else _SOME_MODULE] for each in found
    )
