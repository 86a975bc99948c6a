"""Where a tensor on the CPU meets one that may be elsewhere."""

from dataclasses import dataclass

import libcst as cst

from torchlint.semantic.infer.call_graph import Frame
from torchlint_rules.devices._device_origins import Chooser, DeviceOrigin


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
    origin: DeviceOrigin | None = None
    """Who chooses the partner's device. None if it plainly is with the inputs of a `forward`."""
    is_doubtful: bool = False
    """Whether nothing shows that the partner is a tensor."""

    @property
    def note(self) -> tuple[cst.CSTNode, str]:
        """The related place of a finding."""
        met = "an argument" if self.is_with_an_argument else "the model's tensors"
        return self.elsewhere or self.operation, f"it meets {met} here"

    @property
    def is_with_an_argument(self) -> bool:
        return self.origin is not None and self.origin.chooser is Chooser.CALLER
