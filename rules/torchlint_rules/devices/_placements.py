"""A call that puts a new tensor somewhere other than with the model, for TL201 and TL202."""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import SOME, DeviceKind, Tensor
from torchlint_rules.devices._device_arguments import DeviceArgument
from torchlint_rules.devices._devices import HardCoding, LiteralDevice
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

    def paths(self, placement: Placement) -> FlowPaths:
        """Where its tensors go, were they on the CPU."""
        whole = FlowPaths()
        for start in placement.tensors:
            paths = self._model.analysis(Tracker).paths_from(start)
            whole.mismatches += paths.mismatches
            whole.caveats |= paths.caveats
            whole.is_moved |= paths.is_moved
            whole.fills += paths.fills
            whole.returns += paths.returns
            # The helper's generator stays on the CPU, whatever device the helper is given.
            if start.frame and CallSite(cst.ensure_type(start.node, cst.Call)).find("generator"):
                whole.caveats |= Caveat.MAY_NEED_HOST
        return whole

    def of_literal(self, cause: HardCoding | DeviceArgument) -> Placement:
        if isinstance(cause, DeviceArgument):
            return Placement(cause, cause.device, tuple(self._made_with(cause)))
        return Placement(cause, cause.device, (_start(cause.site.node, cause.tensor, None, cause.device),))

    def _made_with(self, argument: DeviceArgument) -> Iterator[Place]:
        for maker in argument.makers:
            tensor = self._model.value_at(maker).tensor
            if tensor and (argument.device or tensor.device_kind is DeviceKind.DEFAULT):
                yield _start(maker.node, tensor, maker.frame, argument.device)


def _start(node: cst.BaseExpression, tensor: Tensor, frame: Frame | None, device: LiteralDevice | None) -> Place:
    """A scalar on the CPU mixes with any device. One on an accelerator doesn't."""
    is_on_host = device is None or device.device_kind is DeviceKind.CPU
    return tracked(node, tensor if is_on_host else tensor.with_rank(tensor.rank or SOME), frame)
