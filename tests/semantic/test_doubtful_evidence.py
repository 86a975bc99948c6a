"""A method that tensors have is no proof of one, where other uses speak against it."""

import libcst as cst
import pytest

from tests.linting import model_of


@pytest.mark.parametrize(
    ("uses", "is_tensor"),
    [
        ("print(x.size(0))", True),
        ("print(x.detach())", True),
        ("x.detach()", False),
        ("print(x.size(0), x.edge_index)", False),
        ("print(x.softmax(x(1)))", False),
    ],
)
def test_uses_of_a_parameter(uses, is_tensor):
    model = model_of(f"def f(x):\n    {uses}\n    return x")
    (returned,) = model.tree.nodes(cst.Return)
    assert model.values.of(returned.value).is_tensor() == is_tensor
