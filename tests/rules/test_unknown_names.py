"""TL710: each form that is reported, its look-alikes, and the text of the fixes."""

import inspect
import pickle

import pytest
import torch

from tests.linting import check, fix, lint, snippet
from torchlint.knowledge.torch_names import LOAD_KEYWORDS

API_RULES = ",".join(f"TL7{number:02}" for number in range(1, 11))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.zero(2)", "torch.zeros(2)"),
        ("nn.RELU()", "nn.ReLU()"),
        ("torch.cude.is_available()", None),
        ("torch.one_hot(x)", "torch.nn.functional.one_hot(x)"),
        ("torch.optim.StepLR(x, 1)", "torch.optim.lr_scheduler.StepLR(x, 1)"),
        ("layers = torch.nn\nlayers.Conv2D(1, 1, 1)", "layers = torch.nn\nlayers.Conv2d(1, 1, 1)"),
        ("import torch as th\nth.aragne(2)", None),
        ("nn.Conv4d(1, 1, 1)", None),
        ("torch.view(x, 2)", None),
        ("torch.relu.apply(x)", None),
        ("def f(x: torch.Tensr): ...", "def f(x: torch.Tensor): ..."),
        ("from torch.nn import Layernorm\nLayernorm(2)", "from torch.nn import LayerNorm\nLayerNorm(2)"),
        ("from torch.nn import Layernorm as Norm", "from torch.nn import LayerNorm as Norm"),
        ("from torch import nn, Module", None),
        ("import torch.nn.functionnal as F", "import torch.nn.functional as F"),
        ("import torch.nn.functionnal", None),
        ("import torch.nn.Module as Module", None),
        ("from torch.util.data import Dataset", "from torch.utils.data import Dataset"),
        ("from torch import dist\ndist.barrier()", "from torch import distributed as dist\ndist.barrier()"),
        ("nn.Conv2d(1, 1, kernal_size=3)", "nn.Conv2d(1, 1, kernel_size=3)"),
        ("nn.Conv2d(1, 1, kernal_size=3, kernel_size=3)", None),
        ("nn.LSTM(1, 1, batch_frist=True)", "nn.LSTM(1, 1, batch_first=True)"),
        ("nn.Sigmoid(inplace=True)", None),
        ("torch.load(x, strict=False)", None),
        ("torch.load(x, map_locaton='cpu')", "torch.load(x, map_location='cpu')"),
        ("torch.rint(x)", None),
        ("nn.math.sqrt(2)", None),
        ("nn.Parameter(x, require_grad=False)", "nn.Parameter(x, requires_grad=False)"),
        ("torch.FloatTensor(x, requires_grad=True)", None),
        ("F.normalize(x, axis=1)", "F.normalize(x, dim=1)"),
        ("torch.optim.Adam(x, learning_rate=1)", "torch.optim.Adam(x, lr=1)"),
        ("from torch.nn import *\nLinear(1, 1, biases=True)", None),
        ("import functools, torch\nfunctools.partial(torch.nn.LayerNorm, width=1)", None),
        ("torch.ones(2).sum(dims=0)", "torch.ones(2).sum(dim=0)"),
        ("torch.ones(2).contigous()", "torch.ones(2).contiguous()"),
        ("torch.ones(2).astype(int)", None),
        ("nn.Linear(1, 1).load_state_dict(x, stict=False)", "nn.Linear(1, 1).load_state_dict(x, strict=False)"),
        ("class A(nn.Linear):\n    def __init__(self):\n        super().__init__(1, 1, width=2)", None),
        ("class A(nn.Module):\n    def f(self):\n        self.register_buffer('a', None, saved=False)", None),
    ],
)
def test_reported_once_and_fixed(before, after):
    source = snippet(before)
    assert [(found.code, found.severity) for found in lint(source, "TL710")] == [("TL710", "error")]
    assert fix(source, "TL710") == snippet(after or before)
    assert fix(source, "TL710", unsafe=False) == source


@pytest.mark.parametrize(
    "code",
    [
        "torch.gesv(a, b), torch.optim.lr_scheduler.StepLR(a, 1, verbose=True)",
        "torch._private(), torch.ops.mine.run(), torch.version.rocm, torch.multiprocessing.Pipe()",
        "torch.npu.device_count(), torch.distributed.is_hccl_available(), torch.xpu.HalfTensor",
        "import torch.share",
        "if IS_MLU_AVAILABLE:\n    torch.backends.cnnl.allow_tf32 = False",
        "torch.newchip.is_available()",
        "torch.sum(x, axis=0, keepdims=True), torch.ones(2).mean(axis=0), torch.load(x, encoding='latin1')",
        "torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True",
        "torch.relu.__name__, nn.Linear.anything",
        "if torch.__version__ >= '2.20':\n    torch.zero(2)",
        "if torch.__version__ < '1.0':\n    torch.zero(2)",
        "HAS = hasattr(torch, 'gate')\ndef f():\n    return torch.gate() if HAS else None",
        "try:\n    torch.gate()\nexcept AttributeError:\n    pass",
        "try:\n    nn.Linear(1, 1, fused=True)\nexcept TypeError:\n    pass",
        "try:\n    from torch.nn import Unheard\nexcept ImportError:\n    Unheard = None",
        "try:\n    from torch.nn import Swish_\nexcept ImportError:\n    from mine import Swish_",
        "torch.zero = torch.zeros\ntorch.zero(2)",
        "setattr(nn, 'Swish', nn.SiLU)\nnn.Swish()",
        "torch.save = mine\ntorch.save(x, y, atomic=True)",
        "import numpy\ndef f(mask: torch.Tensor):\n    return numpy.atleast_1d(mask.astype(bool))",
        "def f(nn, torch):\n    return nn.anything, torch.zero",
        "import flax.linen as nn\nimport torch\nnn.Dense(2)",
        "import numpy, torch\nnumpy.ones(2).astype(int).sum(where=True)",
        "def f(batch):\n    return batch.clone().select('a', strict=False)",
        "class A(nn.Module):\n    def forward(self, x):\n        return x.rsplit('.')",
        "def f(table):\n    return table.mean(skipna=True), table.unsqeeze()",
        "from __future__ import annotations\nimport torch\ndef f(x: torch.Float): ...",
        "import pytest, torch\nwith pytest.raises(TypeError):\n    torch.ones(2, colour=1)",
        "class A(nn.Module):\n    def train(self, deep): ...\nA().train(deep=True)",
        "torch.load(x, encoding='latin1', weights_only=False)",
        "torch.load(x, pickle_module=dill, ignore=True)",
    ],
)
def test_quiet(code):
    assert not lint(snippet(code), "TL710")


def test_the_keywords_of_load_are_those_of_torch_and_pickle():
    takers = (torch.load, pickle.load)
    taken = {name for taker in takers for name in inspect.signature(taker).parameters}
    assert taken - {"file", "pickle_load_args"} == LOAD_KEYWORDS


def test_the_message_gives_the_nearest_name_or_the_right_module():
    typo, misplaced = lint(snippet("nn.Layernorm(2)\ntorch.relu6(x)"), "TL710")
    assert typo.message.endswith("did you mean `LayerNorm`?")
    assert misplaced.message.endswith("did you mean `torch.nn.functional.relu6`?")


@pytest.mark.parametrize(
    "code",
    ["torch.backends.cudnn.enable = False", "try:\n    from torch.nn import RMSnorm\nexcept ImportError:\n    pass"],
)
def test_what_raises_nothing_is_a_warning(code):
    assert [found.severity for found in lint(snippet(code), "TL710")] == ["warning"]


def test_a_torch_outside_the_table():
    check("torch.zero(2)  # expect: TL710\ntorch.unheard_of()\ntorch.ones(2, colour=1)", "TL710", target_torch=(3, 0))
    check("torch.zero(2)", "TL710", target_torch=(0, 4), newest_torch=(0, 4))


def test_another_file_may_patch_torch(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "patches.py").write_text("import torch.nn as layers\nlayers.Swish = object\nother.Mish2 = 1\n")
    check("nn.Swish()\nnn.Mish2()  # expect: TL710", "TL710", tmp_path / "model.py")


@pytest.mark.parametrize(
    "code", ["import torch.legacy.nn", "from torch.utils.serialization import load_lua", "torch.symeig(x)"]
)
def test_what_was_removed_is_left_to_its_own_rule(code):
    assert [found.code for found in lint(snippet(code), API_RULES)] == ["TL701"]


@pytest.mark.parametrize(
    "code",
    [
        "torch.Tensor([1], device='cuda')",
        "def f(x):\n    return torch.Tensor([1], device=x.device)",
        "def f(device):\n    return torch.LongTensor([1], device=device)",
        "if torch.cuda.is_available():\n    torch.FloatTensor([1], device='cuda')",
        "def f(x):\n    if x.is_cuda:\n        return torch.Tensor([1], device=x.device)",
        "class A(nn.Module):\n    def forward(self, x):\n        return x + torch.Tensor([1], device='cuda')",
        "class A(nn.Module):\n    def f(self):\n        return torch.Tensor([1], device=self.device)",
    ],
)
def test_a_device_for_a_legacy_type_is_reported_by_one_rule(code):
    assert [found.code for found in lint(snippet(code), "TL201,TL710")] == ["TL201"]


def test_an_object_that_imitates_a_tensor_may_take_other_keywords():
    source = "def share(x):\n    secret = torch.ones(2)\n    secret = secret.to(ptype=x)\n    return secret.{}"
    assert lint(snippet(source.format("shape")), "TL710")
    assert not lint(snippet(source.format("ptype")), "TL710")


@pytest.mark.parametrize("code", ["if HAS_GPU: torch.backends.cnnl.fast = True", "if HAS_MLU: torch.zero(2)"])
def test_a_test_for_a_plug_in_excuses_only_what_it_may_add(code):
    assert lint(snippet(code), "TL710")


def test_a_backend_is_not_taken_for_a_plug_in():
    assert lint(snippet("torch.cudnn.is_available()"), "TL710")
    assert not lint(snippet("torch.somepu.is_available()"), "TL710")


def test_a_name_that_each_snippet_imports_anew_means_the_import_above():
    snippets = "import flax.linen as nn\ndef first(): return nn.Dense(2)\nimport torch.nn as nn\n"
    check(snippets + "def second(): return nn.Dense(2)  # expect: TL710", "TL710")
