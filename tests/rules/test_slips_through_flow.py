"""TL4 and TL7, where the value that matters comes by way of a variable, a helper or another file."""

import re
import textwrap

import libcst as cst
import pytest

from tests.linting import IMPORTS, check, fix, lint, snippet
from tests.rewrites import HELPERS, PRELUDE, WAYS

# The code, the value of `a`, and the bug, which uses it as `b`.
BUGS = [
    ("TL401", "'train'", "return y is b"),
    ("TL402", "torch.cuda.is_available", "return 1 if b else 2"),
    ("TL403", "torch.no_grad()", "with b and y: pass"),
    ("TL404", "torch.ones(2)", "b.half()"),
    ("TL405", "True", "return nn.LeakyReLU(b)"),
    ("TL405", "0.8", "return nn.BatchNorm2d(4, b)"),
    ("TL405", "'sum'", "return nn.MSELoss(b)"),
    ("TL406", "None", "return F.softmax(x, b)"),
    ("TL406", "torch.ones(3, 3)", "return b.cross(y)"),
    ("TL407", "x > 0", "x[b][0] = 1"),
    ("TL407", "[0, 2]", "x[b][0] = 1"),
    ("TL407", "y > 0", "y[b][0] = 1"),
    ("TL408", "nn.Linear(2, 2).weight", "b.require_grad = False"),
    ("TL409", "x.device", "return b == 'cpu'"),
    ("TL409", "'cpu'", "return x.device == b"),
    ("TL409", "('cpu', 'mps')", "return x.device in b"),
    ("TL701", "y.byte()", "return x.masked_fill(b, 0)"),
    ("TL701", "torch.eye(2)", "return b.symeig()"),
    ("TL702", "False", "return nn.MSELoss(size_average=b)"),
    ("TL702", "True", "return torch.autograd.Variable(x, volatile=b)"),
    ("TL702", "x + 1", "return torch.tensor(b)"),
    ("TL705", "True", "return models.resnet18(b)"),
    ("TL706", "1 + x", "return torch.log(b)"),
    ("TL706", "x.exp()", "return b - 1"),
    ("TL706", "torch.exp(x)", "return torch.log(b.sum(1))"),
    ("TL708", "0", "return torch.utils.data.DataLoader(y, num_workers=b)"),
    ("TL709", "False", "y.zero_grad(set_to_none=b)"),
]
# An imported None is not trusted: it mostly stands for something that is set later.
CONSTANTS = [(code, value, bug) for code, value, bug in BUGS if not re.search(r"\b(x|y|None)\b", value)]
START = f"{IMPORTS}from torchvision import models\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS)
    return tmp_path / "model.py"


@pytest.mark.parametrize(("code", "value", "bug"), BUGS)
def test_a_bug_is_found_after_each_harmless_way(code, value, bug, path):
    source, rows = f"{START}{PRELUDE}", {}
    for number, (name, way) in enumerate(WAYS.items()):
        first = source.count("\n") + 1
        body = textwrap.indent(f"a = {value}\n{way}\n{bug}\n", "    ")
        source += f"def f{number}(x: torch.Tensor, y, flag):\n{body}"
        rows[name] = range(first, source.count("\n") + 1)
    found = [diagnostic.place.start.row for diagnostic in lint(source, code, path)]
    counts = {name: sum(row in own for row in found) for name, own in rows.items()}
    assert {name: count for name, count in counts.items() if count != 1} == {}


@pytest.mark.parametrize(("code", "value", "bug"), BUGS)
def test_a_bug_is_found_when_another_file_makes_the_value(code, value, bug, path):
    (path.parent / "far.py").write_text(f"{START}def make(x, y):\n    return {value}\n")
    assert (
        len(lint(f"{START}import far\ndef f(x: torch.Tensor, y):\n    b = far.make(x, y)\n    {bug}\n", code, path))
        == 1
    )


@pytest.mark.parametrize(("code", "value", "bug"), CONSTANTS)
def test_a_bug_is_found_when_the_value_is_a_constant_of_another_file(code, value, bug, path):
    (path.parent / "far.py").write_text(f"{START}b = {value}\n")
    assert len(lint(f"{START}from far import b\ndef f(x: torch.Tensor, y):\n    {bug}\n", code, path)) == 1


@pytest.mark.parametrize(
    ("code", "source"),
    [
        (
            "TL402",
            "class A:\n  def __init__(self): self.gpu = torch.cuda.is_available  # !\n  def f(self): assert self.gpu",
        ),
        ("TL402", "def setup(gpu):\n    assert gpu\nsetup(torch.cuda.is_available)  # !"),
        ("TL402", "def setup(ready):\n    if ready:\n        ready()\nsetup(torch.cuda.is_available)"),
        ("TL402", "checks = [torch.cuda.is_available if a else None]\nfor check in checks:\n    if check: run(check)"),
        ("TL403", "def frozen():\n    return torch.no_grad()\nfrozen()  # !\nwith frozen(): pass"),
        ("TL403", "def freeze():\n    state = torch.no_grad()\n    state.__enter__()\n    return state\nfreeze()"),
        ("TL404", "QUICK = False\ndef f(x):\n    F.relu(x, QUICK)  # !"),
        ("TL405", "def norm(width, rate):\n    return nn.BatchNorm2d(width, rate)  # !\nnorm(4, 0.9)"),
        ("TL405", "EPS = 0.1\nnn.BatchNorm2d(4, EPS)"),
        ("TL407", "import torch\nfrom torch.nn.init import zeros_ as clear\ndef f(x):\n    clear(x[x < 0])  # !"),
        ("TL407", "def f(x):\n    x[x < 0][0]: float = 1  # !"),
        ("TL408", "for weight in model.parameters():\n    setattr(weight, 'require_grad', False)  # !"),
        ("TL409", "def f(x: torch.Tensor):\n    return x.device in frozenset({'cpu'})  # !"),
        (
            "TL409",
            "def f(x: torch.Tensor):\n    known = ['cpu']\n    known.append(x.device)\n    return x.device in known",
        ),
        ("TL708", "def f(data, workers=0):\n    return torch.utils.data.DataLoader(data, num_workers=workers)"),
    ],
)
def test_other_spellings(code, source):
    check(source.replace("# !", f"# expect: {code}"), code)


@pytest.mark.parametrize(
    ("code", "source"),
    [
        ("TL406", "def f(x):\n    axis = None\n    return F.softmax(x, axis)"),
        ("TL701", "def f(x, m):\n    kept = ~m.byte()\n    return x.masked_fill(kept[None], 0)"),
        ("TL702", "import torch\nfrom far import END\ntorch.range(0, END)"),
        ("TL706", "def f(x: torch.Tensor):\n    total = 1 + x\n    x = 2\n    return torch.log(total)"),
        ("TL706", "def f(x: torch.Tensor):\n    return [x.exp()][0] - 1"),
        ("TL709", "FREE = False\noptimizer.zero_grad(FREE)"),
        ("TL406", "import torch, far\ntorch.nn.functional.softmax(far.features(x))"),
    ],
)
def test_no_fix_where_it_would_be_wrong_for_a_value_from_elsewhere(code, source, path):
    (path.parent / "far.py").write_text("import torch\nEND = 2.5\ndef features(x):\n    return torch.conv2d(x, x)\n")
    assert [found.fix for found in lint(snippet(source), code, path)] == [None]


@pytest.mark.parametrize(
    ("compat", "is_new"),
    [
        ("def recent():\n    return torch.__version__ >= '2.3'", "compat.recent()"),
        ("def recent():\n    if torch.__version__ < '2.3':\n        return False\n    return True", "compat.recent()"),
        ("def release():\n    return tuple(map(int, torch.__version__.split('.')[:2]))", "compat.release() >= (2, 3)"),
        (
            "FOUND = False\nif hasattr(torch.amp, 'GradScaler'):\n    FOUND = True\ndef new(): return FOUND",
            "compat.new()",
        ),
    ],
)
def test_a_version_check_may_be_a_helper_of_another_file(compat, is_new, path):
    (path.parent / "compat.py").write_text(f"import torch\n{compat}\n")
    old = "torch.cuda.amp.GradScaler()"
    check(f"import torch, compat\nif {is_new}:\n    {old}  # expect: TL702\nelse:\n    {old}", "TL702", path)


def test_a_flag_for_another_library_is_no_version_check():
    flag = "try:\n    import apex\n    found = True\nexcept ImportError:\n    found = False"
    check(f"{flag}\nif not found:\n    torch.cuda.amp.GradScaler()  # expect: TL702", "TL702")


@pytest.mark.skipif(not hasattr(cst, "LazyImport"), reason="this libcst can't parse `lazy import`")
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("lazy import torch\ntorch.ger(a, b)", "lazy import torch\ntorch.outer(a, b)"),
        ("lazy from torch import ger as g\ng(a, b)", "lazy from torch import outer as g\ng(a, b)"),
        (
            "lazy from torch import ger, nn\nger(a, b)",
            "lazy import torch\nlazy from torch import nn\ntorch.outer(a, b)",
        ),
        (
            "lazy from functorch import grad, make_fx\ngrad(f)",
            "lazy from functorch import make_fx\nlazy from torch.func import grad\ngrad(f)",
        ),
        ("lazy from torch._six import inf\nf(inf)", "lazy from math import inf\nf(inf)"),
        ("lazy from torch import ger\nger(a, b)", "lazy import torch\ntorch.outer(a, b)"),
    ],
)
def test_a_lazy_import_stays_lazy(before, after):
    assert fix(f"{before}\n", "TL701,TL702,TL707", target_torch=(2, 13), unsafe=False) == f"{after}\n"


def test_a_rate_with_a_bool_default_is_a_rate_beside_the_flag():
    source = (
        "import torch.nn.functional as F\nfrom torch import nn\n"
        "class Block(nn.Module):\n    def __init__(self, rate=True):\n        super().__init__()\n"
        "        self.rate = rate\n    def forward(self, x):\n        return F.dropout(x, self.rate{})\n"
    )
    assert len(lint(source.format(""), "TL405")) == 1
    assert not lint(source.format(", training=self.training"), "TL405")
