"""What torch's operations and layers keep for the backward pass. `scripts/autograd_effects.py` writes the table."""

from enum import Flag, auto
from functools import cache
from importlib import resources


class Effect(Flag):
    SAVES_RESULT = auto()
    """Autograd refuses a later write to its result."""
    SAVES_INPUT = auto()
    """Autograd refuses a later write to its first operand."""
    SPLITS = auto()
    """Its results are several views of its first operand, and autograd refuses a write to any at once."""
    SHARES_MEMORY = auto()
    """Its result is its first operand or a view of that, unless a dtype, device or layout forces a copy."""


@cache
def having(effect: Effect) -> frozenset[str]:
    """Functions, methods and layers, by their last names. `relu_` and `ReLU_` stand for `inplace=True` as well."""
    table = resources.files(__package__).joinpath("autograd_effects.tsv").read_text(encoding="utf-8")
    rows = (line.split() for line in table.splitlines())
    return frozenset(name for name, *effects in rows if effect.name in effects)
