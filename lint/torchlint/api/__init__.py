"""What a plugin's rules are written with. These names are public and stable: docs/api.md is their reference."""

from torchlint.api._edits import Edit, Editor, Fix
from torchlint.api._model import Call, Flow, Model, Value
from torchlint.api._rule import Rule, Severity
from torchlint.api._selectors import Selector, attributes, calls_to, method_calls

__all__ = [
    "Call",
    "Edit",
    "Editor",
    "Fix",
    "Flow",
    "Model",
    "Rule",
    "Selector",
    "Severity",
    "Value",
    "attributes",
    "calls_to",
    "method_calls",
]
