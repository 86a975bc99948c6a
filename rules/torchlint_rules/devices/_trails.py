"""Where a tensor on the CPU meets the model's own."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.operations import Application, Slot, slot_value
from torchlint.semantic.infer.values import (
    UNKNOWN,
    AbstractValue,
    Confidence,
    Container,
    DeviceKind,
    Instance,
    Operand,
    Primitive,
    Tensor,
)
from torchlint.syntax import nodes
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._onward import Onward, Use
from torchlint_rules.devices._receivers import is_some_torch_layer, may_reach_any, receivers_of

_MOST_FILES = 2
_DEEPEST_UNPACKING = 4
_NEED_THE_HOST = names("numpy pin_memory pack_padded_sequence PackedSequence tensor_split")
_LEAVE_TORCH = names("numpy tolist item")
_IDENTITY_TESTS = (cst.Is, cst.IsNot, cst.In, cst.NotIn)


@dataclass(frozen=True)
class Meeting:
    """An operation that fails when its operands are on two devices."""

    operation: cst.CSTNode
    own: cst.BaseExpression
    """The operand that the followed tensor became."""
    partner: cst.BaseExpression | None
    """A tensor that lives with the model, or a layer. None if `operation` is a call that takes it out of sight."""
    frame: Frame | None
    can_move_here: bool
    """Whether `own` is one tensor that is only read, so that it could be moved on the spot."""


@dataclass
class Trail:
    meetings: list[Meeting] = field(default_factory=list)
    needs_host: bool = False
    """Whether it is also used in a way that works only on the CPU."""
    may_need_host: bool = False
    """Whether it also meets other tensors on the CPU, or goes where it can't be followed."""
    is_lost: bool = False
    """Whether something is computed from it that can't be followed, so that there may be more meetings."""
    movers: list[Function] = field(default_factory=list)
    """The helpers that it is passed to and that move it."""


class Trails:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self.places_followed = 0

    def follow(self, start: cst.BaseExpression, tensor: Tensor, frame: Frame | None = None) -> Trail:
        """What happens to the tensor that `start` gives, were it on the CPU, until it is moved."""
        trail = self._follow(start, replace(tensor, device_kind=DeviceKind.DEFAULT), frame)
        if isinstance(start, cst.Call) and _is_empty(start):
            # It only holds a variable's place until the real value comes, unless that is appended to it.
            trail.meetings = [each for each in trail.meetings if _is_concatenation(each.operation)]
        return trail

    def _follow(self, start: cst.BaseExpression, tensor: Tensor, frame: Frame | None) -> Trail:
        trail = self._walk(Onward(self._model).from_expression(start, tensor, frame), _MOST_FILES)
        if trail.meetings and trail.movers:
            # A helper that moves its argument on some paths is trusted to do so on those that matter.
            return self._walk(Onward(self._model, trail.movers).from_expression(start, tensor, frame), _MOST_FILES)
        return trail

    def _walk(self, uses: Onward, files_left: int) -> Trail:
        """An argument of `forward` that shows no sign of being a tensor counts as one if nothing is ever moved."""
        trail = Trail()
        doubtful: Meeting | None = None
        is_moved = is_returned = False
        for use in uses:
            if meeting := self._meeting(use) or self._meeting_abroad(use, trail, files_left):
                use.is_last = True
                if not self._model.analysis(Devices).is_guarded(use.node):
                    trail.meetings.append(meeting)
            elif self._moves(use):
                use.is_last = is_moved = True
                trail.movers += [use.frame.callee.function] if use.frame else []
            elif use.result is None:
                self._note_host_use(use, trail)
                trail.is_lost |= self._loses_track(use)
                doubtful = doubtful or self._meeting_with_argument(use)
                is_returned |= doubtful is not None and self._leaves_forward(use)
        if doubtful and is_returned and not (trail.meetings or is_moved or trail.needs_host):
            trail.meetings.append(doubtful)
        return trail

    def _leaves_forward(self, use: Use) -> bool:
        function = self._model.scopes.function_around(use.node) if isinstance(use.node, cst.Return) else None
        return function is not None and self._model.calls.is_entry(function)

    def _meeting_with_argument(self, use: Use) -> Meeting | None:
        """A meeting with an argument of `forward`, or with an item or field of one, whatever that may be."""
        meeting = self._meeting(use, Confidence.POSSIBLE)
        node = meeting.partner if meeting and not self._model.analysis(Devices).is_guarded(use.node) else None
        for _ in range(_DEEPEST_UNPACKING):
            while isinstance(node, cst.Subscript | cst.Attribute):
                node = node.value
            if (binding := self._model.variables.only_binding(node)) is None:
                return None
            if isinstance(binding.node, cst.Param):
                function = binding.scope.node
                is_input = isinstance(function, cst.FunctionDef) and self._model.calls.is_entry(function)
                return meeting if is_input else None
            node = binding.value
        return None

    def _meeting_abroad(self, use: Use, trail: Trail, files_left: int) -> Meeting | None:
        """Follow the tensor through a call into another file, or into a layer that may be of several classes."""
        call = use.node
        is_argument = isinstance(self._model.tree.parent(use.carrier), cst.Arg)
        if not (files_left and is_argument and isinstance(call, cst.Call)):
            return None
        if not (receivers := receivers_of(self._model, call)):
            return None
        trails, results = [], []
        for other, callee in receivers:
            given = {}
            for param in nodes.parameters(callee.function):
                if (argument := callee.argument_for(param, call)) and not param.star:
                    given[param] = (other.values.of if argument is param.default else use.operand)(argument).portable()
            uses = Onward(other).from_foreign_call(Frame(call, callee, None, given))
            trails.append(other.analysis(Trails)._walk(uses, files_left - 1))
            results.append(uses.returned.portable() or UNKNOWN)
        is_moved = any(each.movers for each in trails)
        use.result = (
            UNKNOWN if is_moved or not all(each.is_followed for each in results) else AbstractValue.union(results)
        )
        trail.needs_host |= any(each.needs_host for each in trails)
        trail.may_need_host |= any(each.may_need_host for each in trails)
        trail.is_lost |= any(abroad.is_lost for abroad in trails)
        met = [bool(each.meetings) for each in trails]
        if is_moved or not (all(met) or (any(met) and may_reach_any(self._model, call))):
            return None
        trail.may_need_host |= not all(met)
        return Meeting(call, use.carrier, None, use.frame, False)

    def _meeting(self, use: Use, proof: Confidence = Confidence.LIKELY) -> Meeting | None:
        node = use.node
        if isinstance(node, cst.Call) and self.is_weighted_layer(node.func, use.operand):
            own = self._own_part(use)
            if _followed(use.operand(own).flattened()):
                return Meeting(node, own, node.func, use.frame, bool(use.operand(own).every(Tensor)))
        if isinstance(node, cst.Call) and (meeting := self._meeting_in_criterion(node, use)):
            return meeting
        slots = [(slot, slot_value(slot, use.operand)) for slot in self._slots(use)]
        own_slot = next((slot for slot, values in slots if _followed(values)), None)
        if own_slot is None:
            return None
        for slot, values in slots:
            others = AbstractValue(each for each in values.of_kind(Tensor) if not each.is_followed)
            partner = others.tensor
            if (
                partner
                and partner.device_kind in (DeviceKind.MODEL, DeviceKind.ACCELERATOR)
                and partner.confidence >= proof
            ):
                is_written = own_slot is slots[0][0] and _works_in_place(node)
                can_move = not is_written and bool(use.operand(own_slot.node).every(Tensor))
                return Meeting(node, own_slot.node, slot.node, use.frame, can_move)
        return None

    def _meeting_in_criterion(self, creation: cst.Call, use: Use) -> Meeting | None:
        """The class weights of a loss that is built on the spot, and only ever called, meet what it is called on."""
        tree, site = self._model.tree, self._model.call_to(creation, layers.LOSS_LAYERS)
        if site is None or use.carrier not in (site.value("weight", 0), site.value("pos_weight")):
            return None
        holder = tree.parent(creation)
        target = holder.targets[0].target if isinstance(holder, cst.Assign) else None
        binding = self._model.scopes.binding_at(target) if isinstance(target, cst.Name) else None
        users = [tree.parent(each) for each in self._model.variables.uses(binding)] if binding else [holder]
        calls = [each for each in users if isinstance(each, cst.Call) and each.args]
        for call in calls if len(calls) == len(users) and _followed(use.operand(use.carrier)) else ():
            given = use.operand(call.args[0].value).tensor
            if given and given.device_kind is DeviceKind.MODEL:
                can_move = bool(use.operand(use.carrier).every(Tensor))
                return Meeting(call, use.carrier, call.args[0].value, use.frame, can_move)
        return None

    def _moves(self, use: Use) -> bool:
        call = use.node
        if not (isinstance(call, cst.Call) and isinstance(call.func, cst.Attribute) and call.func.value is use.carrier):
            return False
        if call.func.attr.value not in ("to", "cuda", "type", "type_as"):
            return False
        # Which device it is doesn't matter, and finding out can mean reading all of a function's callers.
        names_a_device = any(nodes.last_name(each.keyword or each.value) == "device" for each in call.args)
        return names_a_device or not self._model.values.expressions.evaluate(call, use.operand).is_followed

    def _own_part(self, use: Use) -> cst.BaseExpression:
        """The carrier, or the element of a literal tuple that makes it one: `h` in `(h, c)`."""
        part = use.carrier
        while isinstance(part, cst.Tuple | cst.List):
            part = next(each.value for each in part.elements if use.operand(each.value).is_followed)
        return part

    def _slots(self, use: Use) -> list[Slot]:
        node = use.node
        sides: tuple[cst.BaseExpression, ...] = ()
        match node:
            case cst.BinaryOperation():
                sides = (node.left, node.right)
            case cst.AugAssign():
                sides = (node.target, node.value)
            case cst.Comparison(comparisons=[link]) if not isinstance(link.operator, _IDENTITY_TESTS):
                sides = (node.left, link.comparator)
            case cst.Call():
                return self._call_slots(node, use)
        if any(any(use.operand(side).of_kind(Container)) for side in sides):
            return []
        is_product = isinstance(getattr(node, "operator", None), cst.MatrixMultiply | cst.MatrixMultiplyAssign)
        return [Slot(side, is_product) for side in sides]

    def _call_slots(self, call: cst.Call, use: Use) -> list[Slot]:
        application = self._model.values.torch.function_application(call)
        if application is None and isinstance(call.func, cst.Attribute) and use.operand(call.func.value).tensor:
            application = Application.of(call.func.attr.value, call, call.func.value)
        if application:
            return application.slots
        losses = use.operand(call.func).every(Instance)
        is_loss = bool(losses) and all(each.name in layers.LOSS_LAYERS - {"torch.nn.CTCLoss"} for each in losses)
        if is_loss or (len(call.args) == 2 and is_some_torch_layer(self._model, call.func)):
            return [Slot(argument.value, True) for argument in call.args if not argument.star]
        return self._model.values.torch.distributions.slots(call, use.operand)

    def is_weighted_layer(self, callee: cst.BaseExpression, operand: Operand) -> bool:
        """Whether it is a layer of torch's that the module owns, and that uses its weights on all that it is given."""
        if self._model.calls.local_target(callee):
            return False
        if isinstance(callee, cst.Attribute) and callee.attr.value == "forward":
            callee = callee.value
            if self._model.call_to(callee, "builtins.super") and (method := self._model.classes.method_around(callee)):
                is_inherited = method.owner.inherited_owner_of("forward") is None
                return is_inherited and not method.owner.outside_bases.isdisjoint(layers.ALWAYS_WEIGHTED)
        instances = operand(callee).every(Instance)
        return bool(instances) and all(
            self._uses_weights(each) and not (each.creation and self._model.calls.in_forward(each.creation))
            for each in instances
        )

    def _uses_weights(self, layer: Instance) -> bool:
        if layer.name == "torch.nn.Sequential" and layer.members:
            members = layer.members.every(Instance)
            first = next((each for each in members if each.name not in layers.STATELESS_LAYERS), None)
            return first is not None and self._uses_weights(first)
        cls = layer.cls
        if cls is None or cls.defines("forward") or cls.outside_bases.isdisjoint(layers.WEIGHTED_LAYERS):
            return False
        return self._model.summaries.weights.has_weights(layer)

    def _loses_track(self, use: Use) -> bool:
        """Whether a call that is not understood gives a result, which may be a tensor on the same device."""
        call, model = use.node, self._model
        if not isinstance(call, cst.Call) or isinstance(model.tree.parent(call), cst.Expr):
            return False
        name = model.names.qualified(call.func) or ""
        gives_no_tensor = name.startswith(("numpy.", "scipy.", "math.")) or nodes.last_name(call.func) in _LEAVE_TORCH
        if gives_no_tensor or model.calls.local_target(call.func):
            return False
        result = model.values.expressions.evaluate(call, use.operand).flattened()
        is_unknown = Primitive.UNKNOWN in result or any(
            tensor.device_kind is DeviceKind.UNKNOWN for tensor in result.of_kind(Tensor)
        )
        return is_unknown and not result.is_followed

    def _note_host_use(self, use: Use, trail: Trail) -> None:
        node = use.node
        others = [slot.node for slot in self._slots(use)]
        if isinstance(node, cst.Subscript) and node.value is not use.carrier:
            indexed = use.operand(node.value).tensor
            trail.may_need_host |= indexed is None or indexed.device_kind is not DeviceKind.MODEL
        elif isinstance(node, cst.Call) and not others:
            name = self._model.names.qualified(node.func) or ""
            trail.needs_host |= nodes.last_name(node.func) in _NEED_THE_HOST or name.startswith(("numpy.", "scipy."))
            is_argument = isinstance(self._model.tree.parent(use.carrier), cst.Arg)
            is_known = name.startswith(("torch.", "builtins.")) or nodes.last_name(node.func) == "append"
            trail.may_need_host |= is_argument and not is_known and not self._model.calls.local_target(node.func)
        for other in others:
            tensor = use.operand(other).flattened().tensor
            if tensor and not tensor.is_followed and tensor.device_kind.is_host and tensor.rank != 0:
                trail.may_need_host = True


def _is_empty(factory: cst.Call) -> bool:
    match nodes.last_name(factory.func), [argument.value for argument in factory.args if not argument.keyword]:
        case ("empty" | "zeros", [cst.Integer(value="0")]) | (_, [cst.List(elements=())]) | ("Tensor", []):
            return True
    return False


def _is_concatenation(operation: cst.CSTNode) -> bool:
    return isinstance(operation, cst.Call) and nodes.last_name(operation.func) in ("cat", "concat", "concatenate")


def _works_in_place(operation: cst.CSTNode) -> bool:
    if isinstance(operation, cst.Call):
        return (nodes.last_name(operation.func) or "").endswith("_")
    return isinstance(operation, cst.AugAssign)


def _followed(values: AbstractValue) -> bool:
    """Whether the followed tensor is among them, and is not a scalar: those mix with any device."""
    return any(each.is_followed and each.has_dimensions for each in values.of_kind(Tensor))
