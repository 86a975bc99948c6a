"""What the engine needs to know to lint one file."""

from dataclasses import dataclass
from enum import Enum

TorchVersion = tuple[int, int]


class CaptureTarget(Enum):
    TRACE = "trace"
    EXPORT = "export"
    COMPILE = "compile"


@dataclass(frozen=True)
class LintOptions:
    codes: frozenset[str]
    """The rules that are on for this file."""
    target_torch: TorchVersion | None = None
    """The oldest torch that the project supports. None means the newest known."""
    module_bases: frozenset[str] = frozenset()
    capture_targets: frozenset[CaptureTarget] = frozenset()
    unfixable: frozenset[str] = frozenset()
    """The rules whose findings carry no fix."""
