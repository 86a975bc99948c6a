"""All that a rule may import from torchlint."""

from torchlint.findings import Edit, Fix, Severity
from torchlint.knowledge import effects, layers, signatures, tensors
from torchlint.knowledge.tables import names
from torchlint.rule import Rule
from torchlint.semantic.arguments import CallSite
from torchlint.semantic.guards import Condition
from torchlint.semantic.scopes import Binding, BindingKind
from torchlint.semantic.scripting import scripted_by
from torchlint.semantic.stored import Stored
from torchlint.semantic.traced import Traced, TracedForm, untraceable
from torchlint.semantic.values import SOME, Device, Home, Instance, Items, Plain, Proof, Tensor
from torchlint.source import patterns, triggers
from torchlint.source.sections import Section
from torchlint.source.text import Span
from torchlint.syntax import shapes

__all__ = [
    "SOME",
    "Binding",
    "BindingKind",
    "CallSite",
    "Condition",
    "Device",
    "Edit",
    "Fix",
    "Home",
    "Instance",
    "Items",
    "Plain",
    "Proof",
    "Rule",
    "Section",
    "Severity",
    "Span",
    "Stored",
    "Tensor",
    "Traced",
    "TracedForm",
    "effects",
    "layers",
    "names",
    "patterns",
    "scripted_by",
    "shapes",
    "signatures",
    "tensors",
    "triggers",
    "untraceable",
]
