"""What every built-in rule needs. They also import `semantic`, `edits`, `knowledge` and `syntax`."""

from torchlint import selectors
from torchlint.config.options import LintOptions
from torchlint.findings import Edit, Elsewhere, Fix, Related, Severity
from torchlint.rule import Rule
from torchlint.semantic.model import SemanticModel
from torchlint.source.text import Span
from torchlint.syntax.call_site import CallSite

__all__ = [
    "CallSite",
    "Edit",
    "Elsewhere",
    "Fix",
    "LintOptions",
    "Related",
    "Rule",
    "SemanticModel",
    "Severity",
    "Span",
    "selectors",
]
