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
    """The oldest torch that the project supports. None if nothing says: the newest known is then assumed."""
    module_bases: frozenset[str] = frozenset()
    capture_targets: frozenset[CaptureTarget] = frozenset()
    unfixable: frozenset[str] = frozenset()
    """The rules whose findings carry no fix."""
    newest_torch: TorchVersion | None = None
    """The newest torch that the project allows, if a pin or an upper bound sets one."""
    banned_api: tuple[tuple[str, str], ...] = ()
    """Each name that the project forbids, with its message."""
