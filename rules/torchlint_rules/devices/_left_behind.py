"""Plain attributes that stay where they are when their module moves.

    self.ramp = torch.arange(n)                      # made on the CPU
    self.lengths = points.norm(dim=1)                # on the device of an argument
    self.ramp = torch.arange(n, device=device)       # placed once
    if self.ramp is None:
        self.ramp = torch.arange(n, device=x.device) # cached on the device of the first input

Only the first fails whenever the model leaves the CPU. The others count in a class that could otherwise be moved.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.edges import Path
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.writes import ANY_ITEM, Key, KeyKind
from torchlint.semantic.infer.values import (
    SOME,
    AbstractValue,
    Confidence,
    Container,
    DeviceKind,
    Instance,
    Primitive,
    Tensor,
)
from torchlint.semantic.resolve.classes import Class, Method
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules._searches import files_mentioning
from torchlint_rules.devices._default_device import DefaultDevice
from torchlint_rules.devices._device_choices import Choice, DeviceChoices, device_argument
from torchlint_rules.devices._devices import Devices, only_moves
from torchlint_rules.devices._mismatch import Mismatch
from torchlint_rules.devices._running_state import builds_on_itself
from torchlint_rules.devices._stored import Stored, StoredTensors
from torchlint_rules.devices._tracking import FlowPaths, Tracker, tracked

_WEIGHTS = frozenset({*layers.PARAMETERS, "torch.nn.Buffer"})
_MOVES = names("to cuda cpu type type_as device")


class Cause(Enum):
    MADE_ON_THE_CPU = auto()
    PLACED_ONCE = auto()
    CACHED = auto()


@dataclass(frozen=True)
class LeftBehind:
    cause: Cause
    paths: FlowPaths
    mismatch: Mismatch | None
    """A cache that names a device needs none."""
    is_one_tensor: bool
    """Otherwise it is a list of them, which can't be a buffer."""


class LeftBehindTensors:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._attributes = model.analysis(StoredTensors)
        self._could_move = cache(self._has_no_device_of_its_own)

    def of(self, stored: Stored) -> LeftBehind | None:
        attributes = self._attributes
        if nodes.literal(stored.value) is not ... and attributes.initialises(stored.method):
            return None  # Most flags end here, before their readers are looked for in every base.
        if not attributes.is_read_later(stored) or attributes.is_moved_by_its_class(stored):
            return None
        return self._made_once(stored) if attributes.initialises(stored.method) else self._cached(stored)

    def _made_once(self, stored: Stored) -> LeftBehind | None:
        attributes, values = self._attributes, self._model.values
        given = values.of_binding(stored.binding)
        tensor = _plain_tensor(given)
        if tensor is None or self._updates_itself(stored):
            return None
        stores = (store for store in attributes.later_stores(stored) if not builds_on_itself(self._model, store))
        later = [values.of_binding(store) for store in stores]
        finals = [tensor, *(_plain_tensor(value) for value in later if not value.is_just(Primitive.NONE))]
        kinds = {final and final.device_kind for final in finals}
        if not kinds.isdisjoint({None, DeviceKind.ACCELERATOR}):
            return None
        if attributes.is_registered(stored) or attributes.is_replaced(stored):
            return None
        cause = Cause.MADE_ON_THE_CPU if kinds == {DeviceKind.DEFAULT} else Cause.PLACED_ONCE
        if cause is Cause.PLACED_ONCE:
            if not self._could_move(stored.method.owner) or self._may_be_a_weight(stored) or self._is_retyped(stored):
                return None
            # A number may be passed for a `Tensor`, so only a use can show that a bare argument has dimensions.
            is_derived = tensor.rank is None and not tensor.is_fresh and not self._is_an_argument(stored.value)
            tensor = tensor.with_rank(SOME if is_derived else tensor.rank)
        found = self._follow(self._last_move(stored) or stored, tensor, given, cause)
        if found.mismatch is None or self._reads_a_movable_object(stored.value) or self._may_be_given_a_weight(stored):
            return None
        return None if self._model.analysis(DefaultDevice).is_a_gpu_for(stored.value) else found

    def _is_retyped(self, stored: Stored) -> bool:
        """Whether it is made from what `if is_tensor(alpha): alpha = alpha.item()` has left."""
        conversions = self._tree.calls_named("item", stored.method.node)
        numbers = (binding for call in conversions for binding in self._model.scopes.bound_from(call))
        return any(self._tree.named(binding.name, stored.value) for binding in numbers)

    def _last_move(self, stored: Stored) -> Stored | None:
        """`if device: self.t = self.t.to(device)`, if that is all that the class assigns to it later."""
        match [self._attributes.at(store.node) for store in self._attributes.later_stores(stored)]:
            case [Stored() as later] if later.method.node is stored.method.node and only_moves(later.statement):
                return later if self._model.guards.around(later.target, early_exits=False) else None
        return None

    def _reads_a_movable_object(self, value: cst.BaseExpression) -> bool:
        """The fields of an object that has a `to` of its own need not be where they were made."""
        owners = (self._model.values.of(read.value) for read in self._tree.nodes(cst.Attribute, value))
        classes = (owner.cls for values in owners for owner in values.of_kind(Instance))
        return any(cls and not cls.is_module and cls.defines("to", "cuda") for cls in classes)

    def _follow(self, stored: Stored, tensor: Tensor, given: AbstractValue, cause: Cause) -> LeftBehind:
        is_one_tensor = not any(given.of_kind(Container))
        path: Path = tuple(Key(KeyKind.ITEM, index) for index in stored.binding.path)
        start = replace(tracked(stored.value, tensor), path=path if is_one_tensor else (*path, ANY_ITEM))
        paths = self._model.analysis(Tracker).paths_from(start)
        return LeftBehind(cause, paths, next(filter(self._comes_after_a_move, paths.mismatches), None), is_one_tensor)

    def _comes_after_a_move(self, mismatch: Mismatch) -> bool:
        method = self._model.classes.method_around(mismatch.operation) if self._tree.has(mismatch.operation) else None
        if method and not self._attributes.initialises(method):
            return method.owner.is_module or self._model.in_forward(mismatch.operation)
        if mismatch.elsewhere and mismatch.frame is None and self._is_inherited(mismatch.elsewhere, method):
            return True
        operations = filter(None, (mismatch.operation, mismatch.elsewhere))
        return any(self._model.file_of(operation).in_forward(operation) for operation in operations)

    def _is_inherited(self, operation: cst.CSTNode, initialiser: Method | None) -> bool:
        """Whether it is in a later method of a base."""
        home = self._model.file_of(operation)
        method = home.classes.module_method_around(operation)
        if method is None or initialiser is None or home.analysis(StoredTensors).initialises(method):
            return False
        return any(base.name == method.owner.name for base in initialiser.owner.mro)

    def _updates_itself(self, stored: Stored) -> bool:
        """As `self.t = self.t * 2`, after the assignment that is reported."""
        reads = self._tree.attributes_named(stored.name, stored.value)
        return any(map(self._model.classes.own_attribute, reads))

    def _may_be_a_weight(self, stored: Stored) -> bool:
        """A parameter that is moved or cast is TL502's, and an optimizer may hold what requires a gradient."""
        flags = (self._tree.parent(word) for word in self._tree.named("requires_grad", stored.value))
        is_asked = any(nodes.literal(getattr(flag, "value", None)) is not False for flag in flags)
        if is_asked or self._tree.named("requires_grad_", stored.value):
            return True
        search = self._model.flow.backward(stored.value, wrappers=True)
        return any(self._model.file_of(place.node).call_to(place.node, _WEIGHTS) for place in search) or any(
            self._model.call_to(call, _WEIGHTS) for call in self._tree.nodes(cst.Call, stored.value)
        )

    def _is_an_argument(self, value: cst.BaseExpression) -> bool:
        binding = self._model.variables.only_binding(value)
        return binding is not None and isinstance(binding.node, cst.Param)

    def _may_be_given_a_weight(self, stored: Stored) -> bool:
        """A `Tensor` that is kept as it is given may be a parameter, if a user of the class makes any."""
        model, name = self._model, stored.method.owner.short_name
        if not self._is_an_argument(stored.value):
            return False
        if self._tree.calls_named(name) and self._tree.calls_named("Parameter"):
            return True
        users = files_mentioning(model, Mention.CAPITALISED, [name])
        makers = files_mentioning(model, Mention.CALLED, ["Parameter"])
        return any(file and not file.is_a_test for file in map(model.of_file, sorted(users & makers)))

    def _has_no_device_of_its_own(self, owner: Class) -> bool:
        """Whether its methods put tensors only where an input, a weight or an argument says."""
        for home, definition in self._model.class_sources(owner):
            stores = (name for name in home.tree.nodes(cst.Attribute, definition) if home.scopes.binding_at(name))
            there = home.analysis(LeftBehindTensors)
            if any("device" in store.attr.value and not there._is_only_for_building(store) for store in stores):
                return False
            if any(map(there._ties_to_a_device, home.tree.nodes(cst.Call, definition))):
                return False
        return True

    def _is_only_for_building(self, device: cst.Attribute) -> bool:
        """Whether the attribute keeps an optional argument that only the constructor reads."""
        stored = self._attributes.at(device)
        given = self._model.variables.only_binding(stored.value) if stored else None
        is_optional = given is not None and isinstance(given.node, cst.Param) and nodes.is_none(given.node.default)
        return stored is not None and is_optional and not self._attributes.later_reads(stored)

    def _ties_to_a_device(self, call: cst.Call) -> bool:
        choices, name = self._model.analysis(DeviceChoices), nodes.last_name(call.func)
        device = device_argument(call)
        if device is None or name == "cuda":
            return name == "cuda"
        if name == "to" and choices.moves_a_module(call):
            return True
        if choices.within(call) <= Choice.FOLLOWS_A_TENSOR:
            literal = self._model.analysis(Devices).literal(device)
            return literal is not None and not literal.device_kind.is_host
        return not all(map(self._is_told, self._model.origins(device)))

    def _is_told(self, device: cst.BaseExpression) -> bool:
        """A parameter, or the `self.device` by which a framework tells where the model is."""
        binding = self._model.variables.only_binding(device)
        is_a_parameter = binding is not None and isinstance(binding.node, cst.Param)
        return is_a_parameter or nodes.is_none(device) or self._model.classes.own_attribute(device) is not None

    def _cached(self, stored: Stored) -> LeftBehind | None:
        model, attributes, owner = self._model, self._attributes, stored.method.owner
        if not self._is_filled_on_demand(stored.target) or not model.in_forward(stored.target):
            return None
        if owner.defines(stored.name):  # A property may keep it anywhere, and a shared default is managed from outside.
            return None
        others = (attributes.at(store.node) for store in model.classes.stores(owner, stored.name))
        if not all(other and self._is_part_of_the_cache(other) for other in others):
            return None
        reads = attributes.later_reads(stored)
        if any(nodes.last_name(self._tree.parent(read)) in _MOVES for read in reads):
            return None
        given = model.values.of_binding(stored.binding)
        tensor = _plain_tensor(given)
        if tensor is None or tensor.device_kind not in (DeviceKind.MODEL, DeviceKind.UNKNOWN):
            return None
        if attributes.is_registered(stored) or not self._could_move(owner) or self._may_be_a_weight(stored):
            return None
        found = self._follow(stored, tensor.with_rank(tensor.rank or SOME), given, Cause.CACHED)
        return found if found.mismatch or self._tree.named("device", stored.value) else None

    def _is_part_of_the_cache(self, stored: Stored) -> bool:
        """A method that empties it, or replaces it at each step, shows that the class manages its lifetime."""
        if self._attributes.initialises(stored.method) and stored.method.name.startswith("_"):
            return self._model.values.of_binding(stored.binding).tensor is None
        return self._is_filled_on_demand(stored.target) and not self._updates_itself(stored)

    def _is_filled_on_demand(self, target: cst.Attribute) -> bool:
        """Whether a test of what earlier calls have left decides if it is assigned, and no test of a device."""
        guards = self._model.guards.around(target)
        if not any(any(self._remembered_by(guard)) for guard in guards):
            return False
        return not any(self._mentions_a_device(guard.test) for guard in guards)

    def _mentions_a_device(self, test: cst.BaseExpression) -> bool:
        """Itself, or in the value of one of its variables, as a key does."""
        bindings = (binding for name in self._tree.nodes(cst.Name, test) for binding in self._model.bindings(name))
        parts = filter(None, (test, *(binding.value for binding in bindings)))
        words = (
            name.value for part in parts for name in self._tree.nodes(cst.Name, part) if not self._is_keyword(name)
        )
        return any("device" in word or word == "is_cuda" for word in words)

    def _is_keyword(self, name: cst.Name) -> bool:
        return getattr(self._tree.parent(name), "keyword", None) is name

    def _remembered_by(self, guard: Condition) -> Iterator[bool]:
        """For each attribute that it tests, whether the same method assigns that."""
        function = self._model.scopes.function_around(guard.test)
        tested = [read.attr.value for read in self._tree.nodes(cst.Attribute, guard.test)]
        tested += (text.raw_value for text in self._tree.nodes(cst.SimpleString, guard.test))
        for name in tested if function else ():
            stores = filter(self._model.scopes.binding_at, self._tree.attributes_named(name, function))
            yield any(
                self._model.classes.own_attribute(store) and guard in self._model.guards.around(store)
                for store in stores
            )


def _plain_tensor(values: AbstractValue) -> Tensor | None:
    """The tensor that it surely is, or that all the items of a list are, unless that may be a parameter."""
    if any(container.is_mapping for container in values.of_kind(Container)):
        return None
    items = values.map(lambda value: value.any_item if isinstance(value, Container) else (value,))
    is_plain = items.is_tensor(Confidence.PROVEN) and not any(tensor.is_parameter for tensor in items.of_kind(Tensor))
    return items.tensor if is_plain else None
