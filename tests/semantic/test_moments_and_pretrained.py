"""What a function sees at a given moment, and which results of `from_pretrained` are modules."""

import libcst as cst
import pytest

from tests.linting import model_of


def test_a_function_sees_globals_as_they_are_at_a_moment():
    model = model_of("held = nn.ReLU()\ndef read():\n    return held\nread()\nheld = 3")
    use = model.tree.enclosing(
        next(name for name in model.tree.named("held") if model.scopes.is_read(name)), cst.Return
    )
    moment = next(name for name in model.tree.named("read") if model.scopes.is_read(name))
    assert not model.values.of(use.value).is_module
    assert model.at(moment).values.of(use.value).is_module


@pytest.mark.parametrize(
    ("maker", "then", "is_module"),
    [
        ("transformers.AutoModel", "", True),
        ("transformers.GPT2LMHeadModel", "", True),
        ("transformers.BertForMaskedLM", "", True),
        ("transformers.TFBertModel", "", False),
        ("transformers.AutoTokenizer", "", False),
        ("zoo.Thing", "", False),
        ("zoo.Thing", "made.eval()", True),
        ("diffusers.DiffusionPipeline", "made.to('cuda')", False),
    ],
)
def test_pretrained_modules(maker, then, is_module):
    model = model_of(f"import diffusers, transformers, zoo\nmade = {maker}.from_pretrained('a')\n{then}")
    assert model.values.of_binding(model.scopes.module.bindings["made"][0]).is_module == is_module
