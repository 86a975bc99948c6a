"""Whether an operation mixes the tracked tensor with one whose device somebody else chooses.

In `forward` the values say which tensors are with the model. Elsewhere, and where they don't, `_device_origins` does.
"""

from dataclasses import replace
from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers
from torchlint.semantic.dataflow.edges import Path
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import ANY_ITEM
from torchlint.semantic.infer.operations import Slot, slot_value
from torchlint.semantic.infer.values import (
    AbstractValue,
    Confidence,
    DeviceKind,
    Tensor,
)
from torchlint.syntax import nodes
from torchlint_rules.devices._device_origins import Chooser, DeviceOrigin, DeviceOrigins, Role
from torchlint_rules.devices._host_code import HostCode
from torchlint_rules.devices._indexing import tensor_indices
from torchlint_rules.devices._layers import is_weighted_layer
from torchlint_rules.devices._mismatch import Mismatch
from torchlint_rules.devices._operation import Operation, is_only_handed_on, is_tracked_array, is_unplaced

_BUDGET_FOR_AN_INPUT = 60
_SCALINGS = (cst.Multiply, cst.Divide, cst.Power)


class Meetings:
    def __init__(self, model: SemanticModel, operation: Operation) -> None:
        self._model = model
        self._operation = operation
        self._place, self._carrier, self._node = operation.place, operation.carrier, operation.node
        self._operand = operation.operand

    def mismatch(self) -> Mismatch | None:
        if isinstance(self._node, cst.Assign):
            return self._mismatch_in_store()
        in_call = self._mismatch_in_layer() or self._mismatch_in_loss()
        return in_call or self._mismatch(self._operation.slots) or self._mismatch_in_index()

    def with_unproven_input(self) -> Mismatch | None:
        """A mismatch with an argument of `forward` that shows no sign of being a tensor."""
        doubtful = self._mismatch_with_input(self._operation.slots, Confidence.POSSIBLE)
        if doubtful is None or self._is_an_optional_factor(doubtful.partner) or not self._is_input(doubtful.partner):
            return None
        return replace(doubtful, is_doubtful=True)

    def _is_an_optional_factor(self, partner: cst.BaseExpression | None) -> bool:
        """That is more likely a number."""
        binding = self._model.variables.only_binding(partner)
        is_optional = binding is not None and isinstance(binding.node, cst.Param) and binding.node.default is not None
        return is_optional and isinstance(getattr(self._node, "operator", None), _SCALINGS)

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

    def fill(self) -> Mismatch | None:
        """A store into a slice of the tensor, of a value from another device."""
        access = self._node
        is_target = isinstance(access, cst.Subscript) and access.value is self._carrier and not self._place.path
        value = self._stored_in(access) if is_target else None
        fill = self._meeting(access, value, Role.OPERAND, is_written=True) if value else None
        # To copy the items of a list into one tensor is to collate them.
        return fill if fill and (fill.origin is None or fill.origin.is_whole) else None

    @cached_property
    def _outermost(self) -> tuple[SemanticModel, cst.CSTNode]:
        """The operation, or the first of the calls that lead to it."""
        frame = self._place.frame
        node = [*frame.chain()][-1].call if frame else self._node
        return self._model.file_of(node), node

    @cached_property
    def _is_in_forward(self) -> bool:
        home, node = self._outermost
        return home.calls.in_forward(node)

    def _origin_of(self, partner: cst.BaseExpression, role: Role, path: Path = ()) -> DeviceOrigin | None:
        home, node = self._outermost
        if home.analysis(HostCode).has(node):
            return self._placed_while_building(partner, role, path)
        if self._is_in_forward and not is_unplaced(self._operand(partner).flattened()):
            return None
        return self._model.analysis(DeviceOrigins).of(partner, self._place.frame, role, path)

    def _placed_while_building(self, partner: cst.BaseExpression, role: Role, path: Path) -> DeviceOrigin | None:
        """While a module is built its weights are on the CPU, but not what the same function puts on a device."""
        model, function = self._model, self._model.scopes.function_around(self._node)
        if self._place.frame or function is None or not model.analysis(HostCode).builds_on_a_device(function):
            return None
        origin = model.analysis(DeviceOrigins).of(partner, None, role, path)
        # A closing `self.to(device)` comes too late to count.
        if origin is None or origin.chooser is not Chooser.SETTING or not isinstance(origin.node, cst.Call):
            return None
        return origin if model.tree.has(origin.node) and model.tree.is_inside(origin.node, function) else None

    def _own_slot(self, slots: list[Slot]) -> Slot | None:
        """A scalar on the CPU mixes with any device, but can't take a result from one."""
        for slot in slots:
            values = slot_value(slot, self._operand)
            ranks = {tensor.rank for tensor in values.of_kind(Tensor) if tensor.is_tracked}
            is_written = self._is_written(slot, slots) and bool(ranks)
            if is_written or is_tracked_array(values) or (None in ranks and self._operation.needs_dimensions(slot)):
                return slot
        return None

    def _is_written(self, slot: Slot, slots: list[Slot]) -> bool:
        return slot is slots[0] and _works_in_place(self._node)

    def _mismatch(self, slots: list[Slot]) -> Mismatch | None:
        own = self._own_slot(slots)
        if own is None:
            return None
        if mismatch := self._mismatch_with_input(slots, Confidence.LIKELY):
            return mismatch
        for slot in slots:
            is_holder = slot is own and self._operation.may_hold_others
            if slot is not own or is_holder:
                role = Role.TENSOR if slot.must_be_tensor else Role.OPERAND
                origin = self._origin_of(slot.node, role, (ANY_ITEM,) if is_holder else ())
                # What is stored into a caller's list may replace all of its items.
                if origin and (origin.is_whole or not is_holder):
                    # The other items of a list stand beside the tracked one, and not in its place.
                    origin = replace(origin, stand_ins=()) if is_holder else origin
                    return self._between(self._node, own.node, slot.node, origin, self._is_written(own, slots))
        return None

    def _meeting(
        self, operation: cst.CSTNode, partner: cst.BaseExpression, role: Role, *, is_written: bool = False
    ) -> Mismatch | None:
        """The carrier's mismatch with `partner`, if that is on a device that others choose."""
        is_input = self._is_in_forward and _is_with_the_model(self._operand(partner), Confidence.LIKELY)
        origin = None if is_input else self._origin_of(partner, role)
        return self._between(operation, self._carrier, partner, origin, is_written) if is_input or origin else None

    def _mismatch_in_index(self) -> Mismatch | None:
        access = self._node
        if not isinstance(access, cst.Subscript) or access.value is not self._carrier or self._place.path:
            return None
        user = self._model.tree.parent(access)
        if isinstance(user, cst.AssignTarget):  # Only a read is known to refuse an index from another device.
            return None
        is_written = isinstance(user, cst.AugAssign)
        indices = tensor_indices(self._model, access, self._place.frame)
        found = (self._meeting(access, index, Role.TENSOR, is_written=is_written) for index in indices)
        return next(filter(None, found), None)

    def _mismatch_in_store(self) -> Mismatch | None:
        store = self._node
        target = store.targets[0].target if isinstance(store, cst.Assign) else None
        if not isinstance(target, cst.Subscript) or self._place.path:
            return None
        is_array = is_tracked_array(self._operand(self._carrier))
        *_, made = self._place.trail()
        if not is_array or _has_one_element(made.node):
            return None
        if not tensor_indices(self._model, target, self._place.frame):
            return None
        return self._meeting(store, target.value, Role.TENSOR)

    def _stored_in(self, access: cst.CSTNode) -> cst.BaseExpression | None:
        tree = self._model.tree
        is_target = isinstance(tree.parent(access), cst.AssignTarget)
        return cst.ensure_type(tree.statement_of(access), cst.Assign).value if is_target else None

    def _mismatch_in_layer(self) -> Mismatch | None:
        call, own = self._node, self._operation.inner.node
        if not (
            isinstance(call, cst.Call)
            and self._operation.is_argument
            and is_tracked_array(self._operand(own).flattened())
        ):
            return None
        if not is_weighted_layer(self._model, call.func, self._place.frame):
            return None
        origin = None if self._is_in_forward else self._origin_of(call.func, Role.MODULE)
        return self._between(call, own, call.func, origin) if origin or self._is_in_forward else None

    def _mismatch_in_loss(self) -> Mismatch | None:
        """The class weights of a loss that is built on the spot, and only ever called, meet what it is called on."""
        model, site = self._model, self._model.call_to(self._node, layers.LOSS_LAYERS)
        if site is None or self._carrier not in (site.value("weight", 0), site.value("pos_weight")):
            return None
        if not is_tracked_array(self._operand(self._carrier)):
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
            first = call.args[0].value
            given = model.values.of(first, frame).tensor
            if self._is_in_forward and given and given.device_kind is DeviceKind.MODEL:
                return self._between(call, self._carrier, first)
            if frame is self._place.frame and (origin := self._origin_of(first, Role.TENSOR)):
                return self._between(call, self._carrier, first, origin)
        return None

    def _between(
        self,
        operation: cst.CSTNode,
        own: cst.BaseExpression,
        partner: cst.BaseExpression,
        origin: DeviceOrigin | None = None,
        is_written: bool = False,
    ) -> Mismatch:
        can_move = not is_written and bool(self._operand(own).every(Tensor))
        return Mismatch(operation, own, partner, self._place.frame, can_move, origin=origin)

    def _mismatch_with_input(self, slots: list[Slot], confidence: Confidence) -> Mismatch | None:
        own = self._own_slot(slots) if slots and self._is_in_forward else None
        for slot in slots if own else ():
            if own and _is_with_the_model(slot_value(slot, self._operand), confidence):
                return self._between(self._node, own.node, slot.node, is_written=self._is_written(own, slots))
        return None


def _is_with_the_model(values: AbstractValue, confidence: Confidence) -> bool:
    partner = AbstractValue(tensor for tensor in values.of_kind(Tensor) if not tensor.is_tracked).tensor
    is_elsewhere = partner is not None and partner.device_kind in (DeviceKind.MODEL, DeviceKind.ACCELERATOR)
    return partner is not None and is_elsewhere and partner.confidence >= confidence


def _has_one_element(factory: cst.BaseExpression) -> bool:
    """A store strips a value's leading dimensions of one, and takes the scalar that is left from the CPU."""
    if not isinstance(factory, cst.Call):
        return False
    name = nodes.last_name(factory.func)
    match name, [argument.value for argument in factory.args if not argument.keyword]:
        case ("ones" | "zeros" | "rand" | "randn", [size]):
            return nodes.literal(size) == 1
        case (_, [cst.List(elements=[cst.Element(value=item)])]):
            return isinstance(item, cst.BaseNumber | cst.UnaryOperation) and (name or "").lower().endswith("tensor")
    return False


def _works_in_place(operation: cst.CSTNode) -> bool:
    if isinstance(operation, cst.Call):
        return (nodes.last_name(operation.func) or "").endswith("_")
    return isinstance(operation, cst.AugAssign)
