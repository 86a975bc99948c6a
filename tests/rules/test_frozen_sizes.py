"""TL305. Each model is traced, and then run on inputs of other sizes."""

import textwrap

import pytest

from tests.linting import IMPORTS, check, failure_of, fix, lint
from torchlint.config.options import CaptureTarget

MODEL = f"""import math
{IMPORTS}

def blank(like: torch.Tensor, rows: int):
    return like.new_zeros(rows)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        self.heads = nn.ModuleList([nn.ReLU(), nn.Tanh()])
        self.register_buffer("steps", torch.ones(3))
        self.most = 4

    def forward(self, x):
"""
TRACE = "traced = torch.jit.trace(net := Net(), torch.ones(9, 4))\n"
OTHER_SIZES = """
for rows in (2, 6, 12):
    x = torch.rand(rows, 4)
    torch.testing.assert_close(traced(x), net(x))
"""


def program(body, capture=TRACE):
    return f"{MODEL}{textwrap.indent(body, ' ' * 8)}\n\n\n{capture}"


@pytest.mark.parametrize(
    ("body", "written"),
    [
        ("return x.new_zeros(len(x), 1)", "x.new_zeros(x.shape[0], 1)"),
        ("rows = len(x)\nreturn torch.zeros((rows * 2, 1))", "rows = x.shape[0]"),
        ("y = x.relu()\nreturn y[: len(y) // 2]", "y[: y.shape[0] // 2]"),
        ("return x.sum(0) / len(x + 1)", "(x + 1).shape[0]"),
        (
            "n = len(x)\nreturn x[n - 1].repeat(n, 1).expand(n, n, 4).narrow(0, 1, n - 1) * torch.eye(n).sum()",
            "n = x.shape[0]",
        ),
        ("return x.view(int(x.size(0)), -1)", "x.view(x.size(0), -1)"),
        ("n, _ = x.shape\nreturn x.new_ones(2 * int(n / 2))", "2 * (n // 2)"),
        ("n = x.shape[0]\nreturn torch.arange(int(n * 2 + 1))", "torch.arange(n * 2 + 1)"),
        ("k = min(4, x.size(0))\nreturn x.topk(k, dim=0)[0]", "k = x.size(0).clamp(max=4) if isinstance("),
        ("n = x.shape[0]\nreturn x.new_ones(1 + max(n, self.most))", "1 + (n.clamp(min=self.most) if"),
    ],
)
def test_is_wrong_for_other_sizes_and_right_once_fixed(body, written):
    source = program(body)
    assert len(lint(source, "TL305")) == 1
    assert failure_of(source + OTHER_SIZES)
    fixed = fix(source, "TL305")
    assert written in fixed and not lint(fixed, "TL305")
    assert failure_of(f"{fixed}{OTHER_SIZES}traced = torch.jit.script(net){OTHER_SIZES}") is None, fixed


@pytest.mark.parametrize(
    "body",
    [
        "return torch.stack([x[i] for i in range(len(x))])",
        "total = x[0]\nfor i in range(1, x.size(0)):\n    total = total + x[i]\nreturn total",
        "return x.new_zeros(math.ceil(x.shape[0] / 4))",
        "return x.new_zeros(int(x.shape[0] * 0.5))",
        "return x / float(x.numel())",
        "return x.new_zeros(max(x.shape))",
        "return x.new_zeros(max(t.size(0) for t in (x, self.steps)))",
        "return x.new_zeros(min(len(x), 4))",
        "return torch.tensor([len(x), 1])",
        "return blank(x, len(x))",
        "return x.view([1] * len(x) + [-1])",
        "def half(n):\n    return int(n / 2)\nreturn x.new_zeros(half(x.size(0)))",
    ],
)
def test_is_wrong_for_other_sizes_and_has_no_fix(body):
    source = program(body)
    (found,) = lint(source, "TL305")
    assert found.fix is None
    assert failure_of(source + OTHER_SIZES)


@pytest.mark.parametrize(
    "body",
    [
        "return x.new_zeros(x.size(0) // 2, x.shape[1])",
        "return x * len(self.heads) * len(self.steps) * len(x.shape) * int(self.steps.size(0))",
        "parts = [x, x]\nreturn sum(parts) / len(parts)",
        "parts = x.chunk(2, dim=1)\nreturn x * len(parts)",
        "return x / math.sqrt(float(x.size(-1))) * float(x.shape[1]) ** -0.5",
        "_, width = x.shape\nreturn self.proj(x).view(-1, int(width / 2))",
        "y = self.proj(x)\nreturn y[:, : int(y.size(-1) / 2)]",
        "assert len(x) > 1\nprint(int(x.size(0)))\nreturn x",
        "return x.relu() * (len(x) if isinstance(x, list) else 1)",
        "return x.new_zeros(x.size(0) if torch.jit.is_tracing() else len(x))",
        "return x * min(self.most, 3) * int(x.dim())",
        "def cut(t, by=1):\n    return t[: int(t.size(0) / by)] if by != 1 else t\nreturn cut(x)",
    ],
)
def test_is_right_for_other_sizes_and_not_reported(body):
    source = program(body)
    assert not lint(source, "TL305")
    assert failure_of(source + OTHER_SIZES) is None


@pytest.mark.parametrize(
    ("options", "axes"),
    [
        ("dynamo=False", ""),
        ("dynamo=False, dynamic_axes=None", ""),
        ("dynamo=False, dynamic_axes={'x': {0: 'batch'}}", "0"),
        ("dynamo=False, dynamic_axes={'x': [0, 1]}", "01"),
        ("dynamo=False, dynamic_axes=axes", "01"),
        ("dynamo=True, dynamic_axes={'x': [0, 1]}", ""),
    ],
)
def test_an_onnx_export_counts_for_its_dynamic_axes(options, axes):
    marks = ["  # expect: TL305" * (axis in axes) for axis in "01"]
    body = f"rows = int(x.size(0)){marks[0]}\ncolumns = int(x.size(1)){marks[1]}\nreturn x.new_ones(rows, columns)"
    check(program(body, f"torch.onnx.export(Net(), (x,), 'net.onnx', {options})"), "TL305")


@pytest.mark.parametrize(("run", "count"), [("traced(x)", 0), ("traced(x[1:])", 1), ("traced(x), traced", 1)])
def test_a_trace_that_only_sees_its_example(run, count):
    capture = f"def check(x):\n    traced = torch.jit.trace(Net(), x)\n    return {run}"
    source = program("return x.new_zeros(int(x.size(0)))", capture)
    assert len(lint(source, "TL305")) == count


@pytest.mark.parametrize("patch", ["net.forward = net.infer", "net.__class__.forward = Net.infer"])
def test_a_replaced_forward_does_not_run(patch):
    body = "return x.new_zeros(len(x))"
    infer = "    def infer(self, x):\n        return x.new_ones(len(x))  # expect: TL305\n"
    check(program(body, f"{infer}net = Net()\n{patch}\ntorch.jit.trace(net, torch.ones(2))"), "TL305")


def test_only_a_trace_that_is_run_counts():
    body = "return x.new_zeros(len(x))"
    assert not lint(program(body, "writer.add_graph(Net(), x)\ntorch.export.export(Net(), (x,))"), "TL305")
    assert lint(program(body, ""), "TL305", capture_targets=frozenset({CaptureTarget.TRACE}))
