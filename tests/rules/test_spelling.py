import pytest

from torchlint_rules._spelling import nearest


@pytest.mark.parametrize(
    ("typo", "meant"),
    [("Layernorm", "LayerNorm"), ("RELU", "ReLU"), ("tensr", "tensor"), ("Tensr", "Tensor"), ("attention", None)],
)
def test_nearest(typo, meant):
    assert nearest(typo, ["LayerNorm", "ReLU", "Tensor", "tensor"]) == meant
