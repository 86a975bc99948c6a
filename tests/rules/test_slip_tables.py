"""The tables of signatures and effects agree with the installed torch."""

import inspect
import pkgutil

import pytest

from torchlint.knowledge import effects, signatures


def parameters(name):
    return list(inspect.signature(pkgutil.resolve_name(name)).parameters)


def test_positions_of_parameters():
    for name, (position, number, flag) in signatures.NUMBER_BEFORE_FLAG.items():
        assert parameters(name)[position] == number and flag in parameters(name), name
    for name, position in signatures.EPS_POSITIONS.items():
        assert parameters(name)[position] == "eps", name
    for name, positions in signatures.LEGACY_REDUCTION_POSITIONS.items():
        assert [parameters(name)[each] for each in positions] == ["size_average", "reduce"], name
    for name, position in effects.INPLACE_POSITIONS.items():
        assert parameters(f"torch.nn.functional.{name}")[position] == "inplace", name


@pytest.mark.parametrize("table", ["QUERIES", "COMMANDS", "CONTEXTS"])
def test_names_are_callable(table):
    assert all(callable(pkgutil.resolve_name(name)) for name in getattr(effects, table))
