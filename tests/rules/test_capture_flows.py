"""TL301 to TL304 find a bug however its values travel, and whichever file its helpers stand in."""

import random
import textwrap

import pytest

from tests.linting import IMPORTS, failure_of, lint
from tests.rewrites import HELPERS, PRELUDE, WAYS
from tests.rules.test_invariance import REWRITES
from torchlint.config.options import CaptureTarget

CODES = "TL301,TL302,TL303,TL304"
NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(3, 3)
        self.head = nn.Linear(3, 3)
    def forward(self, x):
        return self.head(self.encode(x))
    def encode(self, x):
        return self.body(x)
class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x
"""


def traced(body):
    return f"def f(x):\n{textwrap.indent(body, '    ')}\ntorch.jit.trace(f, torch.ones(3))"


def forward(body):
    lines = textwrap.indent(body, " " * 8)
    return f"class Outer(nn.Module):\n    def forward(self, x):\n{lines}\ntorch.jit.trace(Outer(), example)"


ROUTED = {
    "held model": ("model = Net()\n" + traced("a = model\n@\nreturn b(x)"), "TL301"),
    "held weight": ("model = Net()\n" + traced("a = model.head.weight\n@\nreturn x @ b"), "TL301"),
    "model": ("a = Net()\n@\n" + traced("return b(x)"), "TL301"),
    "function": ("model = Net()\na = lambda x: model(x)\n@\ntorch.jit.trace(b, example)", "TL301"),
    "method": ("model = Net()\na = model.encode\n@\ntorch.jit.trace(b, example)", "TL301"),
    "frozen": ("model = a = Net()\n@\nb.requires_grad_(False)\n" + traced("return model(x)"), None),
    "only its dtype": ("model = Net()\n" + traced("a = model.head.weight\n@\nreturn x.to(b.dtype)"), None),
    "device": (forward("a = x.device\n@\nreturn x + torch.ones(3, device=b)"), "TL302"),
    "index": (forward("a = torch.arange(2, device=x.device)\n@\nreturn x[b]"), None),
    "tested tensor": (forward("a = x.sum() > 0\n@\nreturn x if b else -x"), "TL303"),
    "tested input": (forward("a = x\n@\nreturn x if b.sum() > 0 else -x"), "TL303"),
    "tested number": (forward("a = x.sum().item()\n@\nreturn x if b > 0 else -x"), "TL303"),
    "tested size": (forward("a = x.size(0)\n@\nreturn x if b > 0 else -x"), None),
    "captured module": ("a = Branching()\n@\ntorch.jit.trace(b, example)", "TL303"),
    "called module": ("net = Branching()\n" + traced("a = net\n@\nreturn b(x)"), "TL303"),
    "number": (forward("a = x.sum().item()\n@\nreturn x * b"), "TL304"),
    "converted tensor": (forward("a = x.sum()\n@\nreturn x * float(b)"), "TL304"),
    "result": (forward("a = x * x.sum().item()\n@\nreturn b"), "TL304"),
    "logged number": (forward("a = x.sum().item()\n@\nprint(b)\nreturn x"), None),
}


def codes(source, path=None, **options):
    return " ".join(sorted({found.code for found in lint(source, CODES, path, **options)})) or None


@pytest.mark.parametrize(("program", "expected"), ROUTED.values(), ids=ROUTED)
def test_a_value_may_take_any_way(program, expected, tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS)
    (gap,) = (line for line in program.split("\n") if line.strip() == "@")
    wrong = []
    for name, way in random.Random(program).sample(list(WAYS.items()), min(REWRITES, len(WAYS))):
        source = program.replace(f"\n{gap}\n", f"\n{textwrap.indent(way, gap[:-1])}\n")
        if codes(f"{IMPORTS}{PRELUDE}{NET}{source}\n", tmp_path / "model.py") != expected:
            wrong.append(name)
    assert wrong == []


HELPED = {
    "calls the model": (
        "def run(net, x):\n    return net(x)",
        "model = Net()\n" + traced("return run(model, x)"),
        "TL301",
    ),
    "closes over a model": (
        "model = Net()\ndef run(x):\n    return model(x)",
        "torch.jit.trace(run, torch.ones(3))",
        "TL301",
    ),
    "makes the function": (
        "def run(net):\n    return lambda x: net(x)",
        "model = Net()\ntorch.jit.trace(run(model), torch.ones(3))",
        "TL301",
    ),
    "keeps the model": (
        "class run:\n    def __init__(self, net):\n        self.net = net\n"
        "    def step(self, x):\n        return self.net(x)",
        "runner = run(Net())\ntorch.jit.trace(runner.step, torch.ones(3))",
        "TL301",
    ),
    "builds it": ("def run():\n    return Net().eval()", "model = run()\n" + traced("return model(x)"), "TL301"),
    "builds it frozen": (
        "def run():\n    net = Net()\n    for weight in net.parameters():\n        weight.requires_grad = False\n"
        "    return net",
        "model = run()\n" + traced("return model(x)"),
        None,
    ),
    "freezes a part": (
        "def run(net):\n    net.requires_grad_(False)",
        "model = Net()\nrun(model.body)\n" + traced("return model(x)"),
        "TL301",
    ),
    "freezes the part that is used": (
        "def run(net):\n    net.requires_grad_(False)",
        "model = Net()\nrun(model.body)\n" + traced("return model.encode(x)"),
        None,
    ),
    "freezes by setattr": (
        "def run(net):\n    for weight in net.parameters():\n        setattr(weight, 'requires_grad', False)",
        "model = Net()\nrun(model)\n" + traced("return model(x)"),
        None,
    ),
    "is applied": (
        "def run(layer):\n    layer.requires_grad_(False)",
        "model = Net()\nmodel.apply(run)\n" + traced("return model(x)"),
        None,
    ),
    "reads the device": (
        "def run(t):\n    return t.device",
        forward("return x + torch.ones(3, device=run(x))"),
        "TL302",
    ),
    "takes the device": (
        "def run(where):\n    return torch.ones(3, device=where)",
        forward("return x + run(x.device)"),
        "TL302",
    ),
    "makes an index": ("def run(t):\n    return torch.arange(2, device=t.device)", forward("return x[run(x)]"), None),
    "makes the test": ("def run(t):\n    return t.max().item() > 1", forward("return -x if run(x) else x"), "TL303"),
    "tests a number": (
        "def run(t, n):\n    return -t if n > 1 else t",
        forward("return run(x, x.max().item())"),
        "TL303",
    ),
    "tests a tensor": ("def run(t):\n    return -t if t > 1 else t", forward("return x * run(x.max())"), "TL303"),
    "calls what it is given": (
        "def run(layer, t):\n    return layer(t)",
        "net = Branching()\n" + traced("return run(torch.relu, x) + run(net, x)"),
        "TL303",
    ),
    "converts": ("def run(t):\n    return t.max().item()", forward("return x / run(x)"), "TL304"),
    "converts for a log": ("def run(t):\n    return t.max().item()", forward("print(run(x))\nreturn x"), None),
    "converts what is no tensor": (
        "def run(t):\n    return t if isinstance(t, torch.Tensor) else torch.tensor(float(t))",
        forward("return x / run(x.max())"),
        None,
    ),
    "converts a constant": ("def run(t):\n    return t.max().item()", forward("return x / run(torch.ones(2))"), None),
}


@pytest.mark.parametrize(("helper", "program", "expected"), HELPED.values(), ids=HELPED)
def test_a_helper_may_stand_in_any_file(helper, program, expected, tmp_path):
    together = f"{IMPORTS}{NET}{helper}\n{program}\n"
    (tmp_path / "tools.py").write_text(f"{IMPORTS}{NET}{helper}\n")
    apart = f"{IMPORTS}from tools import Branching, Net, run\n{program}\n"
    assert (codes(together), codes(apart, tmp_path / "model.py")) == (expected, expected)
    if "example" not in program:
        assert bool(failure_of(together)) == (expected == "TL301")


def test_settings_report_an_imported_helper_at_its_call(tmp_path):
    (tmp_path / "tools.py").write_text("def clip(t):\n    return t / 2 if t.max() > 1 else t\n")
    source = (
        f"{IMPORTS}from tools import clip\nclass Net(nn.Module):\n    def forward(self, x):\n        return clip(x)\n"
    )
    (found,) = lint(source, CODES, tmp_path / "model.py", capture_targets=frozenset({CaptureTarget.TRACE}))
    assert (found.code, found.place.start.row) == ("TL303", source.count("\n"))
    assert found.related[0].path.endswith("tools.py")


def holder(made, used="self.layers(x)"):
    lines = textwrap.indent(made, " " * 8)
    return f"""
class Outer(nn.Module):
    def __init__(self, given):
        super().__init__()
{lines}
    def forward(self, x):
        return {used}
torch.jit.trace(Outer([Branching()]), example)"""


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (holder("self.layers = nn.Sequential(*given)"), "TL303"),
        (holder("self.layers = nn.Sequential()\nself.layers.append(Branching())"), "TL303"),
        (holder("self.layers = nn.Sequential()\nself.layers.add_module('last', Branching())"), "TL303"),
        (holder("self.layers = nn.Sequential(*([nn.ReLU()] + [Branching()]))"), "TL303"),
        (holder("self.layers = nn.DataParallel(Branching())"), "TL303"),
        (holder("setattr(self, 'layers', Branching())"), "TL303"),
        (holder("self.add_module('layers', Branching())"), "TL303"),
        (holder("self.layers = nn.ModuleDict()\nself.layers['a'] = Branching()", "self.layers['a'](x)"), "TL303"),
        (holder("self.layers = nn.ModuleList(given)", "[layer(x) for layer in self.layers.children()]"), "TL303"),
        (holder("self.layers = Branching()", "torch.utils.checkpoint.checkpoint(self.layers, x)"), "TL303"),
        (holder("self.layers = torch.jit.script(nn.Sequential(Branching()))"), None),
        (holder("self.spare = given[0]\nself.layers = nn.ReLU()"), None),
        ("WHOLE = True\ntorch.compile(Branching(), fullgraph=WHOLE)", "TL303"),
        ("from torch.jit import trace as record\nrecord(example_inputs=example, func=Branching())", "TL303"),
        (forward("low, high = x.aminmax().tolist()\nreturn x if low > 0 else -x"), "TL303"),
        (forward("total = 0\ntotal += x.sum().item()\nreturn x if total > 0 else -x"), "TL303"),
        (forward("low, high = x.tolist()\nreturn x * low"), "TL304"),
        (forward("return x.view(*x.long().tolist())"), "TL304"),
        (forward("return torch.tensor([x.max().item(), 1])"), "TL304"),
        (forward("x[x.argmax().item()] = 0\nreturn x"), "TL304"),
        (forward("x.mul_(x.max().item())\nreturn x"), "TL304"),
        (forward("x *= x.max().item()\nreturn x"), "TL304"),
        (forward("scale: float = x.max().item()\nreturn {'out': x * scale}"), "TL304"),
        (forward("return torch.stack([x for _ in range(x.max().long())])"), "TL304"),
        (forward("peak, size = x.max().item(), x.size(0)\nprint(peak)\nreturn x * size"), None),
        ("LIMIT = torch.rand(1).item()\n" + forward("return x if LIMIT > 0.5 else -x"), None),
        ("noise = torch.rand(3)\n" + forward("return x * noise.sum().item()"), None),
        ("OFF = False\nw = nn.Parameter(torch.ones(3), requires_grad=OFF)\n" + traced("return x * w"), None),
        ("w = nn.Parameter(torch.ones(3))\n" + traced("return torch.cat([x, w])"), "TL301"),
        ("w = nn.Parameter(torch.ones(3))\n" + traced("return x, w"), "TL301"),
        ("model = Net()\n" + traced("run = model.encode\nreturn run(x)"), "TL301"),
        ("nets = {'a': Net()}\n" + traced("return [net(x) for net in nets.values()]"), "TL301"),
    ],
)
def test_other_spellings(program, expected):
    assert codes(f"{IMPORTS}{NET}{program}\n") == expected
