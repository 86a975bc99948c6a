"""The calls in `forward` that put a new tensor somewhere other than with the model, for TL201 and TL202.

torch.ones(3)              # by itself
ramp(3, device="cuda")     # by what it tells a helper
causal_mask(n)             # by what a helper in another file does
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import libcst as cst

from torchlint.api import CallSite, SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import SOME, DeviceKind, Tensor
from torchlint_rules.devices._device_arguments import DeviceArgument, DeviceArguments
from torchlint_rules.devices._devices import Devices, HardCoding, LiteralDevice
from torchlint_rules.devices._helpers import Helpers
from torchlint_rules.devices._tracking import FlowPaths, Tracker, tracked
from torchlint_rules.devices._uses import Caveat


@dataclass(frozen=True)
class Placement:
    cause: CallSite | HardCoding | DeviceArgument
    """A `CallSite` is a factory with no device."""
    device: LiteralDevice | None
    """None for the default one."""
    tensors: tuple[Place, ...]
    """The starts of the searches for what it makes."""
    elsewhere: cst.Call | None = None
    """The call that `cause` is about, if that is in another file."""

    @property
    def is_on_host(self) -> bool:
        return self.device is None or self.device.device_kind is DeviceKind.CPU


class Placements:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._devices = model.analysis(Devices)
        self._helpers = model.analysis(Helpers)
        self.by = cache(self._find)

    def paths(self, placement: Placement) -> FlowPaths:
        """Where its tensors go, were they on the CPU."""
        whole = FlowPaths()
        for start in placement.tensors:
            paths = self._model.analysis(Tracker).paths_from(start)
            whole.mismatches += paths.mismatches
            whole.caveats |= paths.caveats
            # The helper's generator stays on the CPU, whatever device the helper is given.
            if start.frame and CallSite(cst.ensure_type(start.node, cst.Call)).find("generator"):
                whole.caveats |= Caveat.MAY_NEED_HOST
        return whole

    def of_literal(self, cause: HardCoding | DeviceArgument) -> Placement:
        if isinstance(cause, DeviceArgument):
            return Placement(cause, cause.device, tuple(self._made_with(cause)))
        return Placement(cause, cause.device, (_start(cause.site.node, cause.tensor, None, cause.device),))

    def _find(self, call: cst.Call) -> list[Placement]:
        if not self._model.calls.in_forward(call):
            return []
        if found := list(self._made_by(call, None)):
            return [] if self._devices.is_guarded(call) else found
        return [
            replace(placement, elsewhere=inner.call)
            for home, inner in self._helpers.calls_elsewhere(call)
            for placement in home.analysis(Placements)._made_by(inner.call, inner.frame)
            if not self._helpers.is_guarded(inner) and not home.analysis(Placements)._is_reported(inner.call)
        ]

    def _is_reported(self, call: cst.Call) -> bool:
        """Whether its own file shows the fault."""
        return any(not found.is_on_host or self.paths(found).mismatches for found in self.by(call))

    def _made_by(self, call: cst.Call, frame: Frame | None) -> Iterator[Placement]:
        devices = self._devices
        if site := devices.creation_without_device(call) or devices.unplaced_sample(call):
            tensor = self._model.values.of(call, frame).tensor
            if tensor and tensor.device_kind is DeviceKind.DEFAULT and tensor.is_fresh:
                yield Placement(site, None, (tracked(call, tensor, frame),))
        else:
            for argument in self._model.analysis(DeviceArguments).of(call, frame):
                yield Placement(argument, argument.device, tuple(self._made_with(argument)))

    def _made_with(self, argument: DeviceArgument) -> Iterator[Place]:
        for maker in argument.makers:
            tensor = self._model.file_of(maker.node).values.of(maker.node, maker.frame).tensor
            if tensor and (argument.device or tensor.device_kind is DeviceKind.DEFAULT):
                yield _start(maker.node, tensor, maker.frame, argument.device)


def _start(node: cst.BaseExpression, tensor: Tensor, frame: Frame | None, device: LiteralDevice | None) -> Place:
    """A scalar on the CPU mixes with any device. One on an accelerator doesn't."""
    is_on_host = device is None or device.device_kind is DeviceKind.CPU
    return tracked(node, tensor if is_on_host else tensor.with_rank(tensor.rank or SOME), frame)
