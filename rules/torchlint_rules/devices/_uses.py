"""What the code directly around an expression does with a tensor on the CPU.

    mask[:, None]        # computes another one, which is tracked in turn
    mask.to(x.device)    # moves it
    x + mask             # a *device mismatch*: it fails unless the model is on the CPU too

The answer depends on nothing but the place, so all searches share it.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.edges import Path
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.index.writes import ANY_ITEM, Key, KeyKind
from torchlint.semantic.infer import containers
from torchlint.semantic.infer.devices import factory_call
from torchlint.semantic.infer.values import (
    UNKNOWN,
    AbstractValue,
    Container,
    DeviceKind,
    Instance,
    Primitive,
    Tensor,
)
from torchlint.syntax import nodes
from torchlint_rules.devices._indexing import tensor_indices
from torchlint_rules.devices._meetings import Meetings
from torchlint_rules.devices._mismatch import Mismatch
from torchlint_rules.devices._operation import Operation, is_unplaced

_NEED_THE_HOST = names("numpy pin_memory pack_padded_sequence PackedSequence tensor_split")
_LEAVE_TORCH = names("numpy tolist item")
_MOVES = names("to cuda type type_as")
_NUMERIC_LIBRARIES = ("numpy.", "scipy.")
_COMPUTATIONS = (cst.Attribute, cst.BinaryOperation, cst.Call, cst.Comparison, cst.Subscript, cst.UnaryOperation)
_FIELDS_OF_A_PAIR = (Key(KeyKind.FIELD, "values"), Key(KeyKind.FIELD, "indices"))


class Caveat(Flag):
    """What a fix has to reckon with."""

    NONE = 0
    NEEDS_HOST = auto()
    """The tensor is also used in a way that works only on the CPU."""
    MAY_NEED_HOST = auto()
    """It also meets other tensors on the CPU, or goes into code that is out of sight."""
    IS_LOST = auto()
    """It meets another tensor, or gives a result, that can't be tracked. So there may be more mismatches."""
    MEETS_THE_UNKNOWN = auto()
    """It is mixed with something that may be a number, or a tensor anywhere."""


class Derived(NamedTuple):
    """An expression that has a tensor which is computed from the tracked one, and is on its device."""

    node: cst.BaseExpression
    path: Path
    tensor: Tensor | Instance
    """An instance is a distribution."""
    binding: Binding | None = None


@dataclass(frozen=True)
class Use:
    mismatch: Mismatch | None = None
    is_move: bool = False
    derived: list[Derived] = field(default_factory=list)
    caveats: Caveat = Caveat.NONE
    with_argument: Mismatch | None = None
    """A mismatch with an argument of `forward` that shows no sign of being a tensor."""
    has_unknown_partner: bool = False
    """Whether it is mixed with something that a caller may put on another device."""
    fill: Mismatch | None = None
    """A store into a slice of it, which copies a value from another device without a word."""


class Uses:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._known: dict[Hashable, Use] = {}

    def at(self, place: Place) -> Use:
        """For a place in this file."""
        inner = self._element_in(place)
        key = (place.node, inner.node, place.path, place.frame, place.label)
        if key not in self._known:
            self._known[key] = _Outcome(self._model, Operation(self._model, place, inner)).use()
        return self._known[key]

    def _element_in(self, place: Place) -> Place:
        """The place itself, or the element of a literal tuple or list that brought the tensor: `h` in `(h, c)`."""
        tree = self._model.tree
        while isinstance(place.node, cst.Tuple | cst.List) and place.previous and tree.has(place.previous.node):
            if not tree.is_inside(place.previous.node, place.node):
                break
            place = place.previous
        return place


class _Outcome:
    def __init__(self, model: SemanticModel, operation: Operation) -> None:
        self._model = model
        self._operation = operation
        self._place, self._carrier, self._node = operation.place, operation.carrier, operation.node
        self._operand = operation.operand

    def use(self) -> Use:
        node, meetings = self._node, Meetings(self._model, self._operation)
        if not isinstance(node, (*_COMPUTATIONS, cst.AugAssign)):
            mismatch = meetings.mismatch()
            return Use(mismatch, derived=list(self._unpacked()), caveats=Caveat.NONE if mismatch else self._doubts([]))
        if self._place.path and self._calls_a_move:  # An object that has a `to` moves what it holds.
            return Use(is_move=True)
        if isinstance(node, cst.Call) and self._operation.is_argument:
            callees = self._model.calls.callees(node)
            if callees.is_complete or self._model.flow.goes_on(self._carrier):
                return Use(caveats=Caveat.MAY_NEED_HOST if callees.all and not callees.is_complete else Caveat.NONE)
        elif self._place.path and not isinstance(node, cst.Call):
            return Use()
        if mismatch := meetings.mismatch():
            return Use(mismatch)
        if self._place.path and not self._operation.is_argument:
            return Use()
        result = self._result()
        derived = [*self._derived(result), *self._made_beside()]
        if self._is_move(is_kept=bool(derived)):
            return Use(is_move=True)
        others = [self._operand(slot.node).flattened() for slot in self._operation.slots]
        return Use(
            derived=derived,
            caveats=self._host_use(others) | (Caveat.IS_LOST if self._loses_track(result) else self._doubts(others)),
            with_argument=meetings.with_unproven_input(),
            has_unknown_partner=not all(map(_mixes_with_the_host, others)),
            fill=meetings.fill(),
        )

    def _result(self) -> AbstractValue:
        node, expressions = self._node, self._model.values.expressions
        if isinstance(node, cst.AugAssign):
            return expressions.arithmetic([self._operand(node.target), self._operand(node.value)])
        if application := self._operation.qualified_application:
            return application.result(self._operand)
        result = expressions.evaluate(node, self._operand) if isinstance(node, cst.BaseExpression) else UNKNOWN
        moved = result.tensor if self._calls_a_move else None
        if moved and moved.device_kind is DeviceKind.DEFAULT and self._has_new_target(node):
            return AbstractValue.of(replace(moved, is_tracked=True))
        return result

    def _has_new_target(self, move: cst.CSTNode) -> bool:
        """Whether the tensor that lends its device is made on this path. Other callers may pass one from anywhere."""
        targets = (Place(given.value, frame=self._place.frame) for given in cst.ensure_type(move, cst.Call).args[:1])
        sources = (source.node for at in targets for source in self._model.flow.sources(at))
        return all(isinstance(node, cst.Call) and factory_call(self._model.file_of(node), node) for node in sources)

    def _made_beside(self) -> Iterator[Derived]:
        """The new tensors that take its device: `tracked.new_ones(n)`, or `torch.ones(n, device=tracked.device)`."""
        model, node, frame = self._model, self._node, self._place.frame
        makers: list[cst.Call] = []
        if isinstance(node, cst.Attribute) and node.attr.value == "device":
            for place in model.flow.forward(Place(node, frame=frame), fields=False, callers=False):
                call = model.tree.call_given(place.node) if place.frame is frame and not place.path else None
                if call and factory_call(model, call) and CallSite(call).value("device") is place.node:
                    makers.append(call)
        elif isinstance(node, cst.Call) and not self._operation.is_argument and not CallSite(node).find("device"):
            makers += [node] if nodes.last_name(node.func) in tensors.NEW_FACTORIES else ()
        for maker in makers:
            made = model.values.of(maker, frame).tensor
            if made and made.device_kind is DeviceKind.DEFAULT:
                yield Derived(maker, (), replace(made, is_tracked=True))

    def _derived(self, result: AbstractValue) -> Iterator[Derived]:
        node = self._node
        if isinstance(node, cst.AugAssign):
            binding = self._model.scopes.binding_at(node.target)
            yield from self._at_reads(binding, result) if binding else ()
        elif isinstance(node, cst.BaseExpression):
            # The value-flow graph knows what Python's own functions do to a container.
            name = self._model.names.qualified(node.func) or "" if isinstance(node, cst.Call) else ""
            if not (self._place.path and name.startswith("builtins.") and name != "builtins.sum"):
                yield from (Derived(node, path, tensor) for path, tensor in _tracked_in(result))

    def _unpacked(self) -> Iterator[Derived]:
        """The rows of the tensor, in `for row in tensor` or `first, second = tensor`."""
        for binding in () if self._place.path else self._model.scopes.bound_from(self._carrier):
            is_loop = binding.kind is BindingKind.ITERATION
            if is_loop or (binding.path and binding.kind is BindingKind.ASSIGNMENT):
                values = self._operand(self._carrier)
                for index in (0, *binding.path) if is_loop else binding.path:
                    values = containers.unpacked(values, index)
                yield from self._at_reads(binding, values)

    def _at_reads(self, binding: Binding, values: AbstractValue) -> Iterator[Derived]:
        for path, tensor in _tracked_in(values):
            yield from (Derived(read, path, tensor, binding) for read in self._model.reads(binding))

    @property
    def _calls_a_move(self) -> bool:
        name, _ = self._model.tree.method_call_on(self._carrier) or ("", None)
        return name in _MOVES

    def _is_move(self, *, is_kept: bool) -> bool:
        call = self._node
        if not (isinstance(call, cst.Call) and self._calls_a_move):
            return False
        return not is_kept or any(map(self._may_name_a_device, call.args))

    def _may_name_a_device(self, argument: cst.Arg) -> bool:
        """An attribute that its own class only sets to None is filled in from outside."""
        is_unset = isinstance(argument.value, cst.Attribute) and self._operand(argument.value).is_just(Primitive.NONE)
        return is_unset or nodes.last_name(argument.keyword or argument.value) == "device"

    def _loses_track(self, result: AbstractValue) -> bool:
        """Whether a call that is not understood gives a result, which may be a tensor on the same device."""
        call, model = self._node, self._model
        if not isinstance(call, cst.Call) or isinstance(model.tree.parent(call), cst.Expr):
            return False
        name = model.names.qualified(call.func) or ""
        if name.startswith((*_NUMERIC_LIBRARIES, "math.")) or nodes.last_name(call.func) in _LEAVE_TORCH:
            return False
        return is_unplaced(result.flattened()) and not any(_tracked_in(result))

    def _doubts(self, operands: list[AbstractValue]) -> Caveat:
        """For an operation that is not seen to fail, but might if the tensor stayed on the CPU."""
        if getattr(self._operation.inner.label, "rank", None) == 0:
            return Caveat.NONE
        beside = operands or [self._operand(part).flattened() for part in self._parts_beside()]
        if any(not tensor.device_kind.is_host for values in beside for tensor in values.of_kind(Tensor)):
            return Caveat.IS_LOST
        return Caveat.MEETS_THE_UNKNOWN if any(map(is_unplaced, operands)) else Caveat.NONE

    def _parts_beside(self) -> list[cst.BaseExpression]:
        """Its indices, those through which it is stored, or the other arguments of a call that is out of sight."""
        match self._node:
            case cst.Subscript(value, parts) if value is self._carrier:
                return [part.slice.value for part in parts if isinstance(part.slice, cst.Index)]
            case cst.Assign([cst.AssignTarget(cst.Subscript() as target)]):
                return tensor_indices(self._model, target, self._place.frame)
            case cst.Call(args=arguments) if self._host_use([]) == Caveat.MAY_NEED_HOST:
                return [argument.value for argument in arguments]
        return []

    def _host_use(self, operands: list[AbstractValue]) -> Caveat:
        node = self._node
        if isinstance(node, cst.Subscript) and node.value is not self._carrier:
            indexed = self._operand(node.value).tensor
            return Caveat.NONE if indexed and indexed.device_kind is DeviceKind.MODEL else Caveat.MAY_NEED_HOST
        if isinstance(node, cst.Call) and not operands:
            name = self._model.names.qualified(node.func) or ""
            needs_host = nodes.last_name(node.func) in _NEED_THE_HOST or name.startswith(_NUMERIC_LIBRARIES)
            is_known = name.startswith(("torch.", "builtins.")) or nodes.last_name(node.func) == "append"
            unseen = Caveat.MAY_NEED_HOST if self._operation.is_argument and not is_known else Caveat.NONE
            return unseen | Caveat.NEEDS_HOST if needs_host else unseen
        others = (tensor for values in operands if (tensor := values.tensor) and not tensor.is_tracked)
        meets_host = any(tensor.device_kind.is_host and tensor.rank != 0 for tensor in others)
        return Caveat.MAY_NEED_HOST if meets_host else Caveat.NONE


def _tracked_in(values: AbstractValue, path: Path = ()) -> Iterator[tuple[Path, Tensor | Instance]]:
    for value in values:
        if isinstance(value, Tensor | Instance):
            tensor = value if isinstance(value, Tensor) else value.parameters
            yield from [(path, value)] if tensor and tensor.is_tracked else ()
        elif isinstance(value, Container) and not value.is_mapping:
            for index, item in enumerate(value.items):
                yield from _tracked_in(item, (*path, Key(KeyKind.ITEM, index) if value.is_exact else ANY_ITEM))
                if value.is_exact and len(value.items) == 2:
                    yield from _tracked_in(item, (*path, _FIELDS_OF_A_PAIR[index]))


def _mixes_with_the_host(values: AbstractValue) -> bool:
    tensors = values.every(Tensor)
    return values.is_just(Primitive.NUMBER) or (bool(tensors) and all(tensor.device_kind.is_host for tensor in tensors))
