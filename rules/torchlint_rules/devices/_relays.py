"""Calls that tell a helper, by an argument or by its default, where to make a tensor."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import SOME, DeviceKind
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.devices._devices import Devices, LiteralDevice
from torchlint_rules.devices._trails import Trail, Trails


@dataclass(frozen=True)
class Relay:
    """A call in `forward` that leaves a helper's device None, or gives it a literal."""

    site: CallSite
    param: cst.Param
    argument: cst.BaseExpression | None
    """None if the default is used."""
    device: LiteralDevice | None
    makers: tuple[cst.Call, ...]
    """The calls in the helper that put a new tensor on that device."""
    frame: Frame


class Relays:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def to(self, maker: cst.Call) -> Iterator[Relay]:
        """The relays to the helper around `maker`, if that is the first of its calls to use the device."""
        model = self._model
        binding = model.variables.only_binding(_device_of(maker)) if self._may_be_relayed_to(maker) else None
        if binding is None or not isinstance(binding.node, cst.Param) or binding.node.star:
            return
        function = binding.scope.node
        if (
            not isinstance(function, cst.FunctionDef)
            or model.calls.is_entry(function)
            or function.params.posonly_params
        ):
            return
        # A helper that does anything else with it may choose a device itself, or need it to be a string.
        uses = model.variables.uses(binding)
        users = [call for use in uses if (call := self._tree.enclosing(use, cst.Call)) and _device_of(call) is use]
        if len(users) < len(uses) or users[0] is not maker or len(binding.scope.bindings[binding.name]) > 1:
            return
        for call, callee in model.calls.callers(function):
            argument = callee.argument_for(binding.node, call)
            device = self._literal(argument) if argument else None
            if device is None and not (nodes.is_none(argument) and nodes.is_none(binding.node.default)):
                continue
            frame = model.calls.enter(call, callee, None) if model.calls.in_forward(call) else None
            makers = tuple(each for each in users if frame and self._makes_a_tensor(each, frame, device))
            if frame and makers and not self._is_excused(call, argument, device):
                given = None if argument is binding.node.default else argument
                yield Relay(CallSite(call), binding.node, given, device, makers, frame)

    def trail(self, relay: Relay) -> Trail:
        """Where the helper's tensors go, were they on the CPU."""
        whole = Trail()
        is_on_host = relay.device is None or relay.device.device_kind is DeviceKind.CPU
        for maker in relay.makers:
            tensor = self._model.values.of(maker, relay.frame).tensor
            if tensor and (relay.device or tensor.device_kind is DeviceKind.DEFAULT):
                tensor = tensor if is_on_host else tensor.with_rank(tensor.rank or SOME)
                trail = self._model.analysis(Trails).follow(maker, tensor, relay.frame)
                whole.meetings += trail.meetings
                whole.needs_host |= trail.needs_host
                whole.may_need_host |= trail.may_need_host or CallSite(maker).find("generator") is not None
        return whole

    def _may_be_relayed_to(self, maker: cst.Call) -> bool:
        """A cheap test that spares finding the callers of all other functions."""
        device = _device_of(maker)
        function = self._model.scopes.function_around(maker) if isinstance(device, cst.Name) else None
        if not isinstance(function, cst.FunctionDef) or function.name.value == "__init__":
            return False
        return any(param.name.value == nodes.dotted(device) for param in nodes.parameters(function))

    def _literal(self, argument: cst.BaseExpression) -> LiteralDevice | None:
        device = self._model.analysis(Devices).literal(argument)
        is_known = device and device.device_kind is not DeviceKind.UNKNOWN
        return device if is_known else None

    def _makes_a_tensor(self, call: cst.Call, frame: Frame, device: LiteralDevice | None) -> bool:
        if self._model.analysis(Devices).is_guarded(call):
            return False
        if self._model.analysis(Devices).creation(call):
            return True
        moved = call.func.value if isinstance(call.func, cst.Attribute) and call.func.attr.value == "to" else None
        tensor = self._model.values.of(moved, frame).tensor if moved and device else None
        return tensor is not None and tensor.is_fresh

    def _is_excused(self, call: cst.Call, argument: cst.BaseExpression | None, device: LiteralDevice | None) -> bool:
        devices = self._model.analysis(Devices)
        is_shared = device and argument and device.by_availability and devices.also_places_modules(argument)
        return bool(is_shared) or devices.is_guarded(call)


def _device_of(call: cst.Call) -> cst.BaseExpression | None:
    return CallSite(call).value("device", 0 if nodes.last_name(call.func) == "to" else None)
