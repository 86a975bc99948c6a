"""Calls that tell a helper, by an argument or by its default, where to make a tensor.

    def ramp(n, device=None):
        return torch.arange(n, device=device)

    ramp(3)            # leaves it on the CPU
    ramp(3, "cuda")    # hard-codes the device

The fault is the call's, since the helper does as it is told. The helper may be in any file.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.devices import factory_call
from torchlint.semantic.infer.values import DeviceKind, Primitive
from torchlint.semantic.summaries.results import holds_for_a_callee
from torchlint.syntax import nodes
from torchlint_rules.devices._devices import Devices, LiteralDevice
from torchlint_rules.devices._helpers import Helpers, InnerCall
from torchlint_rules.devices._operation import is_only_handed_on

_BUDGET = 300
_COMPUTATIONS = (cst.Attribute, cst.BinaryOperation, cst.Call, cst.Comparison, cst.Index, cst.UnaryOperation)
_NO_DEVICES = (cst.BinaryOperation, cst.UnaryOperation, cst.Float, cst.List, cst.Tuple)


@dataclass(frozen=True)
class DeviceArgument:
    site: CallSite
    param: cst.Param
    argument: cst.BaseExpression | None
    """None if the default is used."""
    device: LiteralDevice | None
    """None if the parameter is left None."""
    makers: tuple[Place, ...]
    """The calls that put a new tensor on that device."""


class DeviceArguments:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._devices = model.analysis(Devices)
        self._helpers = model.analysis(Helpers)

    def of(self, call: cst.Call, caller: Frame | None = None) -> Iterator[DeviceArgument]:
        callee = self._helpers.called_by(call)
        frame = self._model.calls.enter(call, callee, caller) if callee else None
        if frame is None:
            return
        for param in nodes.parameters(frame.callee.function):
            argument = frame.callee.argument_for(param, call)
            if argument is None or isinstance(argument, _NO_DEVICES) or not (users := self._users_of(param, frame)):
                continue
            home = self._model.file_of(argument)
            device = home.analysis(Devices).literal(argument)
            if device is None and not (
                nodes.is_none(param.default) and home.values.of(argument).is_just(Primitive.NONE)
            ):
                continue
            makers = tuple(user for user in users if self._makes_a_tensor(user, device))
            given = None if argument is param.default else argument
            if makers and not self._is_excused(call, given, device):
                yield DeviceArgument(CallSite(call), param, given, device, makers)

    def _users_of(self, param: cst.Param, frame: Frame) -> list[Place]:
        """The calls that take it as their device. With any other use, the helper may choose a device itself."""
        model = self._model.file_of(param)
        binding = model.scopes.binding_at(param)
        function = frame.callee.function
        reads = model.variables.uses(binding) if binding and param not in function.params.posonly_params else []
        if not reads or any(isinstance(model.tree.parent(read), _COMPUTATIONS) for read in reads):
            return []
        search = model.flow.forward(Place(reads[0], frame=frame), fields=False, budget=_BUDGET)
        for read in reads[1:]:
            search.add(Place(read, frame=frame))
        users = []
        for place in search:
            home, node = model.file_of(place.node), place.node
            is_returned = place.frame is frame and isinstance(home.tree.parent(node), cst.Return)
            is_rebound = isinstance(node, cst.Name) and not self._has_one_source(home, place)
            if is_returned or is_rebound or place.frame is None or frame not in place.frame.chain():
                return []
            if not is_only_handed_on(home, place):
                call = home.tree.enclosing(node, cst.Call)
                if call is None or _device_of(call) is not node:
                    return []
                users.append(Place(call, frame=place.frame))
        return users if search.is_complete else []

    def _has_one_source(self, model: SemanticModel, place: Place) -> bool:
        assert isinstance(place.node, cst.Name)
        return len(model.variables.bindings(place.node)) == 1 or len(model.flow.identities(place.node)) == 1

    def _makes_a_tensor(self, user: Place, device: LiteralDevice | None) -> bool:
        model, call = self._model.file_of(user.node), cst.ensure_type(user.node, cst.Call)
        if user.frame and self._helpers.is_guarded(InnerCall(call, user.frame)):
            return False
        if factory_call(model, call):
            return True
        moved = call.func.value if isinstance(call.func, cst.Attribute) and call.func.attr.value == "to" else None
        tensor = model.values.of(moved, user.frame).tensor if moved and device else None
        return tensor is not None and tensor.is_fresh

    def _is_excused(self, call: cst.Call, argument: cst.BaseExpression | None, device: LiteralDevice | None) -> bool:
        if device and device.device_kind is DeviceKind.UNKNOWN:
            return True
        is_shared = device and argument and device.by_availability and self._devices.also_places_modules(argument)
        return bool(is_shared) or self._devices.is_guarded(call)


def takes_a_device(home: SemanticModel, name: str) -> bool | None:
    """For `model.fact`: whether one of a helper's parameters may become the device of a tensor."""

    def hands_one_on(file: SemanticModel, function: Function) -> bool:
        bindings = filter(None, map(file.scopes.binding_at, nodes.parameters(function)))
        for binding in bindings:
            if not any(isinstance(file.tree.parent(read), _COMPUTATIONS) for read in file.variables.uses(binding)):
                for place in file.flow.forward(binding, fields=False, callers=False, budget=_BUDGET):
                    call = file.file_of(place.node).tree.call_given(place.node)
                    if call and _device_of(call) is place.node:
                        return True
        return False

    return holds_for_a_callee(home, name, hands_one_on)


def _device_of(call: cst.Call) -> cst.BaseExpression | None:
    return CallSite(call).value("device", 0 if nodes.last_name(call.func) == "to" else None)
