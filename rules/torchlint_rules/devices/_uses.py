"""What the code directly around an expression does with a tensor on the CPU.

    mask[:, None]        # computes another one, which is tracked in turn
    mask.to(x.device)    # moves it
    x + mask             # a *device mismatch*: it fails unless the model is on the CPU too

The operation is evaluated with the tracked tensor, the label of the search's place, put in for that one operand. The
answer depends on nothing but the place, so all searches share it.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.edges import Path
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.index.writes import ANY_ITEM, Key, KeyKind
from torchlint.semantic.infer import containers
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.operations import Application, Slot, slot_value
from torchlint.semantic.infer.values import (
    UNKNOWN,
    AbstractValue,
    Confidence,
    Container,
    DeviceKind,
    Instance,
    Primitive,
    Tensor,
    sequence_of,
)
from torchlint.syntax import nodes
from torchlint_rules.devices._layers import is_some_torch_layer, is_weighted_layer

_NEED_THE_HOST = names("numpy pin_memory pack_padded_sequence PackedSequence tensor_split")
_LEAVE_TORCH = names("numpy tolist item")
_MOVES = names("to cuda type type_as")
_NUMERIC_LIBRARIES = ("numpy.", "scipy.")
_IDENTITY_TESTS = (cst.Is, cst.IsNot, cst.In, cst.NotIn)
_PUNCTUATION = (cst.Arg, cst.BaseElement, cst.ComparisonTarget, cst.DictElement, cst.Index, cst.SubscriptElement)
_COMPUTATIONS = (cst.Attribute, cst.BinaryOperation, cst.Call, cst.Comparison, cst.Subscript, cst.UnaryOperation)
_FIELDS_OF_A_PAIR = (Key(KeyKind.FIELD, "values"), Key(KeyKind.FIELD, "indices"))
_BUDGET_FOR_AN_INPUT = 60


class Caveat(Flag):
    """What a fix has to reckon with."""

    NONE = 0
    NEEDS_HOST = auto()
    """The tensor is also used in a way that works only on the CPU."""
    MAY_NEED_HOST = auto()
    """It also meets other tensors on the CPU, or goes into code that is out of sight."""
    IS_LOST = auto()
    """Something is computed from it that can't be tracked, so there may be more mismatches."""


@dataclass(frozen=True)
class Mismatch:
    """An operation that fails when its operands are on two devices."""

    operation: cst.CSTNode
    own: cst.BaseExpression
    """The operand that the tracked tensor became."""
    partner: cst.BaseExpression | None
    """A tensor that lives with the model, or a layer. None if the mismatch is `elsewhere`."""
    frame: Frame | None
    can_move_here: bool
    """Whether `own` is one tensor that is only read, so that it could be moved on the spot."""
    elsewhere: cst.CSTNode | None = None
    """The operation that fails, if it is in another file. `operation` is then what leads there."""

    @property
    def note(self) -> tuple[cst.CSTNode, str]:
        """The related place of a finding."""
        return self.elsewhere or self.operation, "it meets the model's tensors here"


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


class Uses:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._known: dict[Hashable, Use] = {}

    def at(self, place: Place) -> Use:
        """For a place in this file."""
        inner = self._element_in(place)
        key = (place.node, inner.node, place.path, place.frame, place.label)
        if key not in self._known:
            self._known[key] = _Operation(self._model, place, inner).use()
        return self._known[key]

    def _element_in(self, place: Place) -> Place:
        """The place itself, or the element of a literal tuple or list that brought the tensor: `h` in `(h, c)`."""
        tree = self._model.tree
        while isinstance(place.node, cst.Tuple | cst.List) and place.previous and tree.has(place.previous.node):
            if not tree.is_inside(place.previous.node, place.node):
                break
            place = place.previous
        return place


class _Operation:
    """The expression or statement that consumes one place's value."""

    def __init__(self, model: SemanticModel, place: Place, inner: Place) -> None:
        self._model = model
        self._place = place
        self._inner = inner
        self._carrier = place.node
        self._node = self._consumer()
        self._is_argument = isinstance(model.tree.parent(place.node), cst.Arg)

    def use(self) -> Use:
        node = self._node
        if not isinstance(node, (*_COMPUTATIONS, cst.AugAssign)):
            return Use(derived=list(self._unpacked()))
        if isinstance(node, cst.Call) and self._is_argument:
            callees = self._model.calls.callees(node)
            if callees.is_complete or self._model.flow.goes_on(self._carrier):
                return Use(caveats=Caveat.MAY_NEED_HOST if callees.all and not callees.is_complete else Caveat.NONE)
        elif self._place.path and not isinstance(node, cst.Call):
            return Use()
        slots = self._slots() if all(key.kind is not KeyKind.FIELD for key in self._place.path) else []
        if mismatch := self._mismatch_in_layer() or self._mismatch_in_loss() or self._mismatch(slots):
            return Use(mismatch)
        if self._place.path and not self._is_argument:
            return Use()
        result = self._result()
        derived = list(self._derived(result))
        if self._is_move(is_kept=bool(derived)):
            return Use(is_move=True)
        doubtful = self._mismatch(slots, Confidence.POSSIBLE)
        others = [self._operand(slot.node).flattened() for slot in slots]
        return Use(
            derived=derived,
            caveats=self._host_use(others) | (Caveat.IS_LOST if self._loses_track(result) else Caveat.NONE),
            with_argument=doubtful if doubtful and self._is_input(doubtful.partner) else None,
            has_unknown_partner=not all(map(_mixes_with_the_host, others)),
        )

    def _consumer(self) -> cst.CSTNode:
        tree = self._model.tree
        parent = next(outer for outer in tree.ancestors(self._carrier) if not isinstance(outer, _PUNCTUATION))
        call = tree.parent(parent) if isinstance(parent, cst.Attribute) else None
        return call if isinstance(call, cst.Call) and call.func is parent else parent

    def _operand(self, part: cst.BaseExpression) -> AbstractValue:
        """On the path that was searched the carrier has the tensor, whatever else it might have."""
        inner, values = self._inner, self._model.values
        if part is inner.node:
            assert isinstance(inner.label, Tensor | Instance)
            tracked = AbstractValue.of(inner.label)
            return sequence_of(AbstractValue.union([tracked, self._companions()])) if inner.path else tracked
        if isinstance(part, cst.Tuple | cst.List) and self._model.tree.is_inside(inner.node, part):
            return values.expressions.evaluate(part, self._operand)
        return values.of(part, self._place.frame)

    def _companions(self) -> Iterator[Tensor]:
        """The model's tensors that are in the same container. An item that may be the tracked one is none of them."""
        found = list(self._model.values.of(self._inner.node, self._inner.frame).of_kind(Container))
        for container in [holder for holder in found if _may_be_on_host(holder.any_item)] or found:
            for item in container.items:
                if not (container.is_exact and _may_be_on_host(item)):
                    tensors = item.flattened().of_kind(Tensor)
                    yield from (tensor for tensor in tensors if tensor.device_kind is DeviceKind.MODEL)

    def _result(self) -> AbstractValue:
        node, expressions = self._node, self._model.values.expressions
        if isinstance(node, cst.AugAssign):
            return expressions.arithmetic([self._operand(node.target), self._operand(node.value)])
        return expressions.evaluate(node, self._operand) if isinstance(node, cst.BaseExpression) else UNKNOWN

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

    def _slots(self) -> list[Slot]:
        """The operands that must share a device."""
        node = self._node
        sides: tuple[cst.BaseExpression, ...] = ()
        match node:
            case cst.BinaryOperation():
                sides = (node.left, node.right)
            case cst.AugAssign():
                sides = (node.target, node.value)
            case cst.Comparison(comparisons=[link]) if not isinstance(link.operator, _IDENTITY_TESTS):
                sides = (node.left, link.comparator)
            case cst.Call():
                return self._slots_of_call(node)
        if any(any(self._operand(side).of_kind(Container)) for side in sides):
            return []
        is_product = isinstance(getattr(node, "operator", None), cst.MatrixMultiply | cst.MatrixMultiplyAssign)
        return [Slot(side, is_product) for side in sides]

    def _slots_of_call(self, call: cst.Call) -> list[Slot]:
        torch = self._model.values.torch
        application = torch.function_application(call)
        if application is None and isinstance(call.func, cst.Attribute) and self._operand(call.func.value).tensor:
            application = Application.of(call.func.attr.value, call, call.func.value)
        if application:
            return application.slots
        losses = self._operand(call.func).every(Instance)
        is_loss = bool(losses) and all(loss.name in layers.LOSS_LAYERS - {"torch.nn.CTCLoss"} for loss in losses)
        if is_loss or (len(call.args) == 2 and is_some_torch_layer(self._model, call.func)):
            return [Slot(argument.value, True) for argument in call.args if not argument.star]
        return torch.distributions.slots(call, self._operand)

    def _mismatch(self, slots: list[Slot], confidence: Confidence = Confidence.LIKELY) -> Mismatch | None:
        operands = [(slot, slot_value(slot, self._operand)) for slot in slots]
        own = next((slot for slot, values in operands if _is_tracked_array(values)), None)
        for slot, values in operands if own else ():
            partner = AbstractValue(tensor for tensor in values.of_kind(Tensor) if not tensor.is_tracked).tensor
            is_elsewhere = partner and partner.device_kind in (DeviceKind.MODEL, DeviceKind.ACCELERATOR)
            if own and partner and is_elsewhere and partner.confidence >= confidence:
                is_written = own is slots[0] and _works_in_place(self._node)
                return self._between(self._node, own.node, slot.node, is_written=is_written)
        return None

    def _mismatch_in_layer(self) -> Mismatch | None:
        call, own = self._node, self._inner.node
        if not (isinstance(call, cst.Call) and self._is_argument and _is_tracked_array(self._operand(own).flattened())):
            return None
        is_layer = is_weighted_layer(self._model, call.func, self._place.frame)
        return self._between(call, own, call.func) if is_layer else None

    def _mismatch_in_loss(self) -> Mismatch | None:
        """The class weights of a loss that is built on the spot, and only ever called, meet what it is called on."""
        model, site = self._model, self._model.call_to(self._node, layers.LOSS_LAYERS)
        if site is None or self._carrier not in (site.value("weight", 0), site.value("pos_weight")):
            return None
        if not _is_tracked_array(self._operand(self._carrier)):
            return None
        calls = []
        search = model.flow.forward(Place(site.node, frame=self._place.frame), fields=False)
        for place in search:
            home = model.file_of(place.node)
            call = home.tree.parent(place.node)
            if isinstance(call, cst.Call) and call.args and home is model and not place.path:
                calls.append((call, place.frame))
            elif not is_only_handed_on(model, place):
                return None
        # One that a module keeps is moved with it.
        owners = (
            model.file_of(store.binding.node).classes.own_attribute(store.binding.node) for store in search.stores
        )
        for call, frame in () if any(own and own[0].is_module for own in owners) else calls:
            given = model.values.of(call.args[0].value, frame).tensor
            if given and given.device_kind is DeviceKind.MODEL:
                return self._between(call, self._carrier, call.args[0].value)
        return None

    def _between(
        self, operation: cst.CSTNode, own: cst.BaseExpression, partner: cst.BaseExpression, *, is_written: bool = False
    ) -> Mismatch:
        can_move = not is_written and bool(self._operand(own).every(Tensor))
        return Mismatch(operation, own, partner, self._place.frame, can_move)

    def _is_input(self, partner: cst.BaseExpression | None) -> bool:
        """Whether it is an argument of `forward`, or an item or field of one, whatever that may be."""
        assert partner is not None
        start = Place(partner, frame=self._place.frame)
        search = self._model.flow.backward(start, fields=False, budget=_BUDGET_FOR_AN_INPUT)
        for place in search:
            home = self._model.file_of(place.node)
            bindings = home.variables.bindings(place.node) if isinstance(place.node, cst.Name) else ()
            if any(isinstance(binding.node, cst.Param) for binding in bindings):
                function = bindings[0].scope.node
                if len(bindings) > 1 or bindings[0].is_receiver:
                    return False
                if isinstance(function, cst.FunctionDef) and home.calls.is_entry(function):
                    return True
        return False

    def _is_move(self, *, is_kept: bool) -> bool:
        call = self._node
        if not (isinstance(call, cst.Call) and isinstance(call.func, cst.Attribute)):
            return False
        if call.func.value is not self._carrier or call.func.attr.value not in _MOVES:
            return False
        return not is_kept or any(nodes.last_name(given.keyword or given.value) == "device" for given in call.args)

    def _loses_track(self, result: AbstractValue) -> bool:
        """Whether a call that is not understood gives a result, which may be a tensor on the same device."""
        call, model = self._node, self._model
        if not isinstance(call, cst.Call) or isinstance(model.tree.parent(call), cst.Expr):
            return False
        name = model.names.qualified(call.func) or ""
        if name.startswith((*_NUMERIC_LIBRARIES, "math.")) or nodes.last_name(call.func) in _LEAVE_TORCH:
            return False
        parts = result.flattened()
        is_unplaced = any(tensor.device_kind is DeviceKind.UNKNOWN for tensor in parts.of_kind(Tensor))
        return (Primitive.UNKNOWN in parts or is_unplaced) and not any(_tracked_in(result))

    def _host_use(self, operands: list[AbstractValue]) -> Caveat:
        node = self._node
        if isinstance(node, cst.Subscript) and node.value is not self._carrier:
            indexed = self._operand(node.value).tensor
            return Caveat.NONE if indexed and indexed.device_kind is DeviceKind.MODEL else Caveat.MAY_NEED_HOST
        if isinstance(node, cst.Call) and not operands:
            name = self._model.names.qualified(node.func) or ""
            needs_host = nodes.last_name(node.func) in _NEED_THE_HOST or name.startswith(_NUMERIC_LIBRARIES)
            is_known = name.startswith(("torch.", "builtins.")) or nodes.last_name(node.func) == "append"
            unseen = Caveat.MAY_NEED_HOST if self._is_argument and not is_known else Caveat.NONE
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


def _is_tracked_array(values: AbstractValue) -> bool:
    """Whether the tracked tensor is among them, and is not a scalar: those mix with any device."""
    return any(tensor.is_tracked and tensor.has_dimensions for tensor in values.of_kind(Tensor))


def _may_be_on_host(values: AbstractValue) -> bool:
    return any(tensor.device_kind.is_host for tensor in values.flattened().of_kind(Tensor))


def is_only_handed_on(model: SemanticModel, place: Place) -> bool:
    """Whether the code around a place does nothing with the value but pass it on, or drop it."""
    is_dropped = isinstance(model.file_of(place.node).tree.parent(place.node), cst.Expr)
    return bool(place.path) or is_dropped or model.flow.goes_on(place.node)


def _mixes_with_the_host(values: AbstractValue) -> bool:
    tensors = values.every(Tensor)
    return values.is_just(Primitive.NUMBER) or (bool(tensors) and all(tensor.device_kind.is_host for tensor in tensors))


def _works_in_place(operation: cst.CSTNode) -> bool:
    if isinstance(operation, cst.Call):
        return (nodes.last_name(operation.func) or "").endswith("_")
    return isinstance(operation, cst.AugAssign)
