import pytest

from tests.command import found, write

pytestmark = pytest.mark.usefixtures("scratch")

BLOCK = """\
from torch import nn
from torch._six import inf

class Block(nn.Module):
    def __init__(self, width: int) -> None: ...
    def train(self, mode: bool = ...) -> Block: ...
"""


def test_a_stub_is_judged_by_the_names_it_uses_and_not_by_its_empty_bodies():
    write({"layers.pyi": BLOCK, "layers.py": BLOCK})
    assert found("layers.pyi") == ["layers.pyi:2 TL701"]
    assert len(found("layers.py")) > 1
