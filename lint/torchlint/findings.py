"""Plain records of what the rules found. Spans are offsets into the text that was linted."""

from dataclasses import dataclass
from enum import Enum

from torchlint.source.text import Position, Span


class Severity(Enum):
    ERROR = "error"
    """The code fails, or computes the wrong thing."""
    WARNING = "warning"
    """It will, under a likely condition."""


class Applicability(Enum):
    SAFE = "safe"
    UNSAFE = "unsafe"


@dataclass(frozen=True, order=True)
class Edit:
    span: Span
    content: str


@dataclass(frozen=True)
class Fix:
    """Edits that are applied whole or not at all. Two fixes may share an identical edit, such as a new import."""

    applicability: Applicability
    message: str
    edits: tuple[Edit, ...]

    @property
    def is_safe(self) -> bool:
        return self.applicability is Applicability.SAFE

    @classmethod
    def safe(cls, message: str, *edits: Edit) -> "Fix":
        return cls(Applicability.SAFE, message, tuple(sorted(set(edits))))

    @classmethod
    def unsafe(cls, message: str, *edits: Edit) -> "Fix":
        return cls(Applicability.UNSAFE, message, tuple(sorted(set(edits))))


@dataclass(frozen=True)
class Elsewhere:
    """A place in another file."""

    path: str
    start: Position
    end: Position


@dataclass(frozen=True)
class Related:
    message: str
    place: Span | Elsewhere


@dataclass(frozen=True)
class Finding:
    code: str
    name: str
    severity: Severity
    message: str
    help: str
    span: Span
    related: tuple[Related, ...] = ()
    fix: Fix | None = None
    other_code: str | None = None
    """The code that it has for another target torch. A comment that names that one silences it too."""
