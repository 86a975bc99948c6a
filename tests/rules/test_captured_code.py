"""TL302 to TL304: what is reported under each target, checked against what torch does."""

import textwrap

import pytest

from tests.linting import IMPORTS, check, failure_of, fix, lint
from torchlint.config.options import CaptureTarget

CODES = "TL302,TL303,TL304"
TRACE = frozenset({CaptureTarget.TRACE})
MODEL = f"""import math
import numpy as np
{IMPORTS}

def pick(x):
    return x * 2 if bool(x.sum() > 0) else x * 3


@torch.jit.script_if_tracing
def pick_scripted(x):
    return x * 2 if bool(x.sum() > 0) else x * 3


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.ones(3))
        self.gain = nn.Parameter(torch.tensor(1.0))
        self.width = 3

    def forward(self, x, mask=None):
"""
CAPTURES = {
    "trace": "torch.jit.trace(net, (torch.tensor([1.0, 2, 1]),), check_trace=False)",
    "export": "torch.export.export(net, (torch.tensor([1.0, 2, 1]),)).module()",
    "compile": "torch.compile(net, fullgraph=True, backend='eager')",
}


def model(body):
    return MODEL + textwrap.indent(body, " " * 8) + "\n"


def reported(body):
    """The code that each target gets."""
    found = {
        target: {each.code for each in lint(model(body), CODES, capture_targets=frozenset({CaptureTarget(target)}))}
        for target in CAPTURES
    }
    return {target: " ".join(sorted(codes)) for target, codes in found.items() if codes}


@pytest.mark.parametrize(
    ("test", "is_guard"),
    [
        ("self.onnx_mode", True),
        ("self.isONNXMode2", True),
        ("is_torchdynamo_compiling()", True),
        ("in_graph()", True),
        ("self.thermodynamo_like", False),
        ("self.width", False),
    ],
)
def test_a_projects_own_guard(test, is_guard):
    source = model(f"if not {test}:\n    x = x / x.max().item()\nreturn x")
    source += "def in_graph():\n    return torch.jit.is_tracing()\n"
    assert bool(lint(source, CODES, capture_targets=TRACE)) is not is_guard


ALL = "trace export compile"
BEHAVIOUR = [
    ("return x * 2 if x.sum() > 0 else x * 3", "TL303", ALL),
    ("peak = x.max().item()\nif peak > 0:\n    return x * 2\nreturn x", "TL303", ALL),
    ("while x.abs().sum() > 1.2:\n    x = x / 2\nreturn x", "TL303", ALL),
    ("return x * 2 if torch.equal(x, x.abs()) else x", "TL303", ALL),
    ("return x * 2 if any(x.relu() > 0) else x", "TL303", ALL),
    ("return x * 2 if 1.0 in x.abs() else x", "TL303", ALL),
    ("return pick(x)", "TL303", ALL),
    ("return pick_scripted(x)", "TL303", "export compile"),
    ("return x * 2 if self.gain > 0 else x", "TL303", "export compile"),
    ("if x.isnan().any():\n    raise ValueError\nreturn x * 2", "TL303", "export compile"),
    ("assert (x < 100).all()\nreturn x * 2", "TL303", "export"),
    ("if not torch.jit.is_tracing() and x.sum() > 100:\n    x = x / 2\nreturn x * 2", "TL303", "export compile"),
    (
        "if torch.compiler.is_exporting():\n    return x\nreturn x * 2 if x.sum() > 0 else x",
        "TL303",
        "trace compile",
    ),
    ("return x * 2 if x.shape[0] > 1 and x.dim() == 1 and mask is None and self.width else x", "", ""),
    ("return torch.where(x.sum() > 0, x * 2, x * 3)", "", ""),
    ("return x * 2 if x.float() == None else x", "", ""),
    ("return x * x.sum().item()", "TL304", "trace"),
    ("return x * x.long().tolist()[0]", "TL304", "trace"),
    ("return x * float(x.sum())", "TL304", "trace export"),
    ("return x[: int(x.abs().max().item())]", "TL304", "trace export"),
    ("return torch.from_numpy(x.numpy() * 2)", "TL304", "trace export"),
    ("return x * float(self.gain)", "TL304", "export"),
    ("return x * self.gain.item() * int(x.shape[0])", "", ""),
    ("assert x.max().item() < 100\nreturn x * 2", "", ""),
]


@pytest.mark.parametrize(("body", "code", "targets"), BEHAVIOUR)
def test_each_target_gets_its_own_findings(body, code, targets):
    assert reported(body) == dict.fromkeys(targets.split(), code)


@pytest.mark.parametrize("target", CAPTURES)
def test_torch_fails_just_where_it_is_said_to(target):
    """One process for all rows, since the compiler takes seconds to load."""
    rows = [(model(body), target in targets) for body, _, targets in BEHAVIOUR]
    program = f"""
        import importlib, sys, torch
        sys.path.insert(0, '.')
        for number, (source, fails) in enumerate({rows!r}):
            with open(f"net{{number}}.py", "w") as file:
                file.write(source)
            importlib.invalidate_caches()
            net = importlib.import_module(f"net{{number}}").Net()
            other = torch.tensor([-3.0, -2, -4])
            try:
                torch.testing.assert_close({CAPTURES[target]}(other), net(other))
            except Exception as error:
                assert fails, (source, error)
            else:
                assert not fails, source
    """
    assert failure_of(textwrap.dedent(program)) is None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if mask is not None and mask.any():\n    x = x * mask\nreturn x", "TL303"),
        ("return [row for row in x if row.sum() > 0]", "TL303"),
        ("done = (x > 0).all()\nif not done:\n    x = -x\nreturn x", "TL303"),
        ("if x[0, 0] > 0:\n    x = -x\nreturn x", "TL303"),
        ("if torch.rand(()) < 0.5:\n    x = -x\nreturn x", "TL303"),
        ("if self.training and torch.rand(()) < 0.5:\n    x = -x\nreturn x", None),
        ("if x.sum() > 0 and not torch.jit.is_tracing():\n    x = -x\nreturn x", None),
        ("if not is_tracing(x):\n    x = x / x.max().item()\nreturn x", None),
        ("if x.max() > 1:\n    print('large')\nreturn x", None),
        ("if mask or len(x) > 2 or x.numel() == 0 or x.dtype == torch.half or x.is_cuda:\n    x = -x\nreturn x", None),
        ("if np.array(self.width).sum() > 0:\n    x = -x\nreturn x", None),
        ("for _ in range(x.max().long()):\n    x = x + 1\nreturn x", "TL304"),
        ("return x * math.exp(x.sum())", "TL304"),
        ("out = []\nfor n in mask.tolist():\n    out.append(x[:n])\nreturn torch.cat(out)", "TL304"),
        ("x[0] = x.max().item()\nreturn x", "TL304"),
        ("peak = x.max().item()\nprint(f'{peak}')\nself.peak = peak\nreturn x", None),
        ("return x * int(x.size(0) / 2) * float(self.width)", None),
        ("return x + torch.arange(3, device=x.device)", "TL302"),
        ("device = next(self.parameters()).device\nreturn x + torch.rand(3, device=device)", "TL302"),
        ("return x + mask.to(x.device)", "TL302"),
        ("return x + x.new_tensor([1, 2, 3])", "TL302"),
        ("return x + x.new_tensor(1.0) + torch.tensor(2.0, device=x.device)", None),
        ("rows = torch.arange(2, device=x.device)\nreturn x[rows]", None),
        ("rows = torch.arange(2, device=x.device)[:, None] * 2\nreturn x[rows.long()]", None),
        ("rows = torch.arange(2, device=x.device)\nreturn x[rows] + rows", "TL302"),
        ("return x / torch.tensor(self.config.size, device=x.device)", None),
        ("if 'scale' in x.clone():\n    x = -x\nreturn x", None),
        ("skip = False\nif self.training:\n    skip = torch.rand(1).item() < 0.1\nreturn x if skip else -x", None),
        ("h = self.steps\nfor _ in range(2):\n    g = h + x\n    h = g * 2\nreturn h * h.sum().item()", "TL304"),
        ("return x.new_zeros(3) + torch.ones_like(x) + self.steps.type_as(x).to(x.dtype)", None),
    ],
)
def test_forms_under_a_trace(body, expected):
    assert reported(body).get("trace") == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.zeros(1, 3, device=x.device)", "x.new_zeros(1, 3, dtype=torch.float32)"),
        ("torch.ones(3, device=x.device, dtype=torch.long)", "x.new_ones(3, dtype=torch.long)"),
        ("torch.full((3,), 2, device=device)", "x.new_full((3,), 2, dtype=torch.int64)"),
        ("torch.ones(\n    3,\n    device=x.device,\n)", "x.new_ones(\n    3,\n    dtype=torch.float32,\n)"),
        ("torch.ones(3).to(x.device)", "x.new_ones(3, dtype=torch.float32)"),
        ("torch.ones_like(x, device=x.device)", "torch.ones_like(x)"),
        ("self.steps.to(x)", "self.steps.type_as(x)"),
        ("self.steps.to(dtype=x.dtype, device=x.device)", "self.steps.type_as(x)"),
    ],
)
def test_fix_keeps_the_result_and_makes_the_trace_portable(before, after):
    old, new = (model(f"device = x.device\nreturn x + {made}") for made in (before, after))
    assert fix(old, "TL302", capture_targets=TRACE, unsafe=False) == old
    assert fix(old, "TL302", capture_targets=TRACE) == new
    x = "x = torch.arange(3)\n"
    on_meta = "torch.jit.trace(Net(), x).to('meta')(x.to('meta'))\n"
    assert failure_of(old + x + on_meta)
    assert failure_of(f"{old}{x}was = Net()(x)\n{new}{on_meta}torch.testing.assert_close(Net()(x), was)\n") is None


@pytest.mark.parametrize(
    "body",
    [
        "return x + torch.full((3,), self.width, device=x.device)",
        "return x + torch.ones(3, device=x.device, dtype=mask)",
        "return x + torch.ones(3, device=x.device, pin_memory=False)",
        "return x + torch.ones(3, device=self.device)",
        "device = x.device\nx = x.tolist()\nreturn torch.ones(3, device=device)",
        "return x + torch.ones(\n    3,\n    device=x.device,  # why\n)",
    ],
)
def test_no_fix_where_it_would_be_a_guess(body):
    (found,) = lint(model(body), "TL302", capture_targets=TRACE)
    assert found.fix is None


BRANCHING = model("return x * 2 if x.sum() > 0 else x")


@pytest.mark.parametrize(
    ("call", "wording"),
    [
        ("torch.jit.trace(Net().eval(), x)", "a trace keeps"),
        ("torch.jit.trace(Net().forward, x)", "a trace keeps"),
        ("torch.jit.trace(nn.Sequential(nn.ReLU(), Net()), x)", "a trace keeps"),
        ("torch.jit.trace_module(Net(), {'forward': x})", "a trace keeps"),
        ("torch.jit.trace(pick, x)", "a trace keeps"),
        ("torch.onnx.export(Net(), x, dynamo=False)", "a trace keeps"),
        ("torch.onnx.export(Net(), x)", "`torch.export` fails"),
        (
            "from torch.export import export as save\ndef ship(net):\n    save(net, x)\nship(Net())",
            "`torch.export` fails",
        ),
        ("torch.compile(Net(), fullgraph=True)", "compilation fails"),
        ("net = Net()\nnet.compile(fullgraph=True)", "compilation fails"),
        ("@torch.compile(fullgraph=True)\ndef run(x):\n    return pick(x)", "compilation fails"),
        ("torch.compile(Net())", None),
        ("torch.compile(Net(), fullgraph=False)", None),
        ("torch.jit.script(Net())", None),
        ("torch.jit.trace(torch.jit.script(Net()), x)", None),
        ("fast = torch.jit.script(pick)\ntorch.jit.trace(lambda x: fast(x), x)", None),
        ("torch.trace(Net()(x))", None),
    ],
)
def test_capturing_calls(call, wording):
    found = lint(f"{BRANCHING}{call}\n", CODES)
    assert [wording in each.message for each in found] == ([True] if wording else [])


def test_onnx_export_traces_on_an_older_torch():
    source = model("return x * x.max().item() + torch.ones(3, device=x.device)") + "torch.onnx.export(Net(), x)\n"
    assert not lint(source, CODES)
    assert [each.code for each in lint(source, CODES, target_torch=(2, 4))] == ["TL304"]


def test_a_branch_that_the_example_does_not_take_is_not_captured():
    source = model("if mask is not None:\n    x = x * mask.sum().item()\nreturn x")
    assert not lint(source + "torch.jit.trace(Net(), torch.ones(3))\n", CODES)
    assert lint(source + "torch.jit.trace(Net(), (torch.ones(3), torch.ones(3)))\n", CODES)


def test_the_example_shows_which_inputs_are_tensors():
    code = """
        def crop(x, length):
            return x[: int(length)]  # expect: TL304
        torch.jit.trace(crop, (torch.ones(3), torch.tensor(2)))
    """
    check(code, CODES)


def test_one_finding_names_every_target():
    (found,) = lint(BRANCHING, CODES, capture_targets=frozenset(CaptureTarget))
    assert found.message == (
        "`Net.forward` branches on a tensor's value: a trace keeps only the path that its example took, "
        "and `torch.export` and full-graph compilation fail"
    )


LIBRARY = """
from torch import nn
from .blocks import Net, pick

class Listed(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList()
        for _ in range(2):
            self.blocks.append(Net())
    def forward(self, x):
        for _, block in enumerate(self.blocks):
            x = block(x)
        return x

class Unused(nn.Module):
    def __init__(self):
        super().__init__()
        self.spare = Net()
    def forward(self, x):
        return x

class Holder(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner
    def forward(self, x):
        return self.inner(x)

class Base(nn.Module):
    def forward(self, x):
        return self.step(x)

class Helped(nn.Module):
    def forward(self, x):
        return pick(x)

def build():
    return nn.Sequential(Listed())
"""


@pytest.fixture
def script(tmp_path):
    package = tmp_path / "lib"
    package.mkdir()
    (package / "__init__.py").write_text(LIBRARY)
    (package / "blocks.py").write_text(BRANCHING)
    return tmp_path / "ship.py"


@pytest.mark.parametrize(
    ("subject", "culprit"),
    [
        ("Net()", "Net.forward"),
        ("Listed().eval()", "Net.forward"),
        ("Holder(Net())", "Net.forward"),
        ("build()", "Net.forward"),
        ("Heir()", "Net.forward"),
        ("Filled()", "Net.forward"),
        ("Helped()", "pick"),
        ("Unused()", None),
    ],
)
def test_call_reaches_other_files(script, subject, culprit):
    source = f"""{IMPORTS}from lib import *
class Heir(Net):
    def forward(self, x):
        return super().forward(x)
class Filled(Base):
    def __init__(self):
        super().__init__()
        self.step = Net()
torch.jit.trace({subject}, x)
"""
    found = lint(source, CODES, script)
    assert [each.message.split("`")[1] for each in found] == ([culprit] if culprit else [])
    for each in found:
        (note,) = each.related
        assert each.place.start.row == source.count("\n")
        assert note.path.endswith("blocks.py") and "x.sum() > 0" in BRANCHING.split("\n")[note.place.start.row - 1]


def test_settings_report_a_hazard_once_and_in_its_own_file(script):
    code = """
        import torch
        from lib import Base, Net
        class Mine(Base):
            def step(self, x):
                return x * x.max().item()  # expect: TL304
            def describe(self, x):
                return x.max().item()
        torch.jit.trace(Net(), x)
    """
    check(code, CODES, script, capture_targets=TRACE)
