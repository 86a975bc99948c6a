"""All that a rule may import from torchlint."""

from torchlint.findings import Edit, Fix, Severity
from torchlint.rule import Rule
from torchlint.source.text import Span
from torchlint.syntax import shapes

__all__ = ["Edit", "Fix", "Rule", "Severity", "Span", "shapes"]
