import libcst as cst
import pytest

from tests.linting import model_of
from tests.semantic.test_names import write
from torchlint.knowledge import layers


def last_class(code, path=None, **options):
    model = model_of(code, path, **options)
    return model, model.classes.of(list(model.tree.walk(model.tree.module, cst.ClassDef))[-1])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("class A(nn.Module): pass", True),
        ("class A(nn.Conv2d): pass\nclass B(Mixin, A): pass", True),
        ("class A(nn.Module): pass\nclass B(A[int]): pass", True),
        ("from transformers.modeling_utils import PreTrainedModel\nclass A(PreTrainedModel): pass", True),
        ("import pytorch_lightning as pl\nclass A(pl.LightningModule): pass", True),
        ("class A(Unknown):\n    def forward(self, x): return torch.relu(x)", True),
        ("class A(Unknown):\n    def forward(self, x): return x", False),
        ("class A:\n    def forward(self, x): return torch.relu(x)", False),
        ("class A(torch.autograd.Function):\n    def forward(ctx, x): return torch.relu(x)", False),
        ("from flax import linen as nn\nclass A(nn.Module): pass", False),
        ("class A(A): pass", False),
    ],
)
def test_is_module(code, expected):
    assert last_class(code)[1].is_module is expected


def test_configured_base():
    code = "import acme\nclass A(acme.Base): pass"
    assert last_class(code, module_bases=frozenset({"acme.Base"}))[1].is_module


def test_hierarchy_across_files(tmp_path):
    base = "from torch import nn\nclass Root(nn.Module):\n    def __init__(self):\n        self.a = nn.Linear(1, 1)\n"
    write(tmp_path, {"p/__init__.py": "", "p/root.py": base, "p/mid.py": "from . import root\nclass M(root.Root): k=1"})
    model, cls = last_class("from .mid import M\nclass A(M): pass", tmp_path / "p/net.py")
    assert cls.is_module
    assert cls.owner_of("k").short_name == "M"
    assert model.summaries.weights.holds_weights(cls)


def test_cycle_across_files_is_no_module(tmp_path):
    write(tmp_path, {"a.py": "from b import B\nclass A(B): pass", "b.py": "from a import A\nclass B(A): pass"})
    assert not last_class("from a import A\nclass C(A): pass", tmp_path / "net.py")[1].is_module


def reached(code, path=None):
    model = model_of(code, path)
    functions = model.tree.walk(model.tree.module, cst.FunctionDef)
    return {function.name.value for function in functions if model.calls.runs_in_forward(function)}


def test_what_forward_reaches():
    code = """
        def helper(): deeper()
        def deeper(): helper()
        def idle(): helper()

        class Base(nn.Module):
            def forward(self, x):
                def inner(): helper()
                def unused(): pass
                return self.hook(inner()), checkpoint(self.passed, x), self.size, Base.static()
            def passed(self): pass
            @property
            def size(self): pass
            @staticmethod
            def static(): pass
            def prune(self): pass

        class Child(Base):
            def hook(self): super().inherited()
    """
    assert reached(code) == {"forward", "inner", "helper", "deeper", "passed", "size", "static", "hook"}


def test_override_that_a_forward_in_another_file_calls(tmp_path):
    write(tmp_path, {"base.py": "import torch\nclass Base(torch.nn.Module):\n    def forward(self): self.hook()"})
    code = "from base import Base\nclass A(Base):\n    def hook(self): pass\n    def other(self): pass"
    assert reached(code, tmp_path / "net.py") == {"hook"}


def test_table_of_layers_matches_torch():
    from torch import nn

    classes = {name for name, each in vars(nn).items() if isinstance(each, type) and issubclass(each, nn.Module)}
    assert {f"torch.nn.{name}" for name in classes} <= layers.TORCH_MODULES
    assert not list(nn.InstanceNorm2d(2).parameters())
    assert all(getattr(nn, name.rpartition(".")[2]) for name in layers.WEIGHTED_LAYERS | layers.STATELESS_LAYERS)
