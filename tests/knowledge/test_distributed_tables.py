"""Holds `knowledge/distributed.py` to torch."""

import inspect
import pkgutil

import pytest
from torch import nn

from torchlint.knowledge import distributed


@pytest.mark.parametrize(("name", "position"), distributed.COLLECTIVES.items())
def test_where_a_collective_takes_its_group(name, position):
    assert list(inspect.signature(pkgutil.resolve_name(name)).parameters).index("group") == position


def test_the_members_of_a_module():
    assert {name for name in dir(nn.Module()) if not name.startswith("_")} == distributed.MODULE_MEMBERS
