import textwrap

import pytest

from tests.linting import check, failure_of, fix, lint, snippet


def module(body, signature="x: torch.Tensor", top=""):
    forward = textwrap.indent(textwrap.dedent(body).strip("\n"), " " * 8)
    return f"""\
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
{top}
class Net(nn.Module):
    def __init__(self, option):
        super().__init__()
        self.option = option
        self.proj = nn.Linear(3, 3)
        self.rnn = nn.LSTM(3, 3)
        self.loss = nn.CrossEntropyLoss()
        self.register_buffer("scale", torch.ones(3))

    def forward(self, {signature}):
{forward}
"""


@pytest.mark.parametrize(
    "body",
    [
        "return x @ torch.eye(3)  # expect: TL202",
        "m = torch.ones(3)  # expect: TL202\nif self.option:\n    return x + m.to(x.device)\nreturn x + m",
        "m = torch.ones(3)  # expect: TL202\nreturn x + (m.to(x.dtype) if self.option else m)",
        "with torch.cuda.device(0):\n    return x + torch.ones(3, device='cuda')  # expect: TL201",
        "return self.scale * torch.rand(3)  # expect: TL202",
        "return self.proj(torch.ones(3))  # expect: TL202",
        "return self.proj.weight + torch.from_numpy(np.ones(3))  # expect: TL202",
        "return x + torch.autograd.Variable(torch.Tensor(3).normal_())  # expect: TL202",
        "return x + torch.tensor(np.arange(3))  # expect: TL202",
        "return x + torch.ones(3, device=None)  # expect: TL202",
        "return x + torch.tensor(1.0).expand(3)  # expect: TL202",
        "return x + torch.zeros_like(torch.ones(3))  # expect: TL202",
        "return x + torch.ones(3).expand_as(x)  # expect: TL202",
        "return x + torch.ones(3).type(torch.float64)  # expect: TL202",
        "return x.index_select(0, torch.arange(2))  # expect: TL202",
        "return torch.max(x, torch.zeros(3))  # expect: TL202",
        "zero = torch.zeros(3)  # expect: TL202\nreturn torch.max(x, zero)",
        "zero = torch.zeros(3)  # expect: TL202\nreturn torch.max(zero, x)",
        "return torch.where(x > 0, x, torch.zeros(3))  # expect: TL202",
        "return torch.einsum('i,i->', x, torch.ones(3))  # expect: TL202",
        "return F.conv1d(x, torch.ones(1, 1, 3))  # expect: TL202",
        "return self.loss(x, torch.arange(3))  # expect: TL202",
        "return F.cross_entropy(x, target=torch.arange(3))  # expect: TL202",
        "h = torch.zeros(1, 1, 3)  # expect: TL202\nreturn self.rnn(x, (h, h))",
        "total = torch.zeros(3)  # expect: TL202\nfor row in x:\n    total += row",
        "total = torch.zeros(3)  # expect: TL202\nfor _ in range(2):\n    total = total + x",
        "out = torch.zeros(2, 3)  # expect: TL202\nout[0] = x[0]\nreturn self.proj(out)",
        "parts = [x, torch.ones(3)]  # expect: TL202\nreturn torch.cat(parts)",
        "parts = [x]\nparts.append(torch.ones(3))  # expect: TL202\nreturn torch.cat(parts)",
        "parts = []\nparts.append(torch.ones(3))  # expect: TL202\nreturn x + torch.stack(parts)",
        "a, b = torch.ones(3), 2  # expect: TL202\nreturn x * a * b",
        "self.cache = torch.ones(3)  # expect: TL202\nreturn x * self.cache",
        "shift = lambda t: t + x\nreturn shift(torch.ones(3))  # expect: TL202",
        "if self.option:\n    return x + torch.ones(3)  # expect: TL202",
        "return x + torch.ones(3).cuda()  # expect: TL201",
        "return x.cuda()  # expect: TL201",
        "on_card = x.is_cuda\nif on_card:\n    return x + torch.ones(3, device='cuda')  # expect: TL201",
        "ones = torch.ones(3) * 2\nreturn x + ones.cuda(0)  # expect: TL201",
        "return torch.ones(3, device=0)  # expect: TL201",
        "return torch.ones((), device=torch.device('cuda', 1))  # expect: TL201",
        "return torch.cuda.FloatTensor(3)  # expect: TL201",
        "return torch.ones(3).type(torch.cuda.HalfTensor)  # expect: TL201",
        "return torch.ones_like(x, device='cuda')  # expect: TL201",
        "return torch.zeros_like(x).cuda()  # expect: TL201",
        "return torch.tensor(self.option).to(device='mps')  # expect: TL201",
        "return x + torch.ones(3, device='cpu')  # expect: TL201",
        "if self.training:\n    return x + torch.ones(3).cuda()  # expect: TL201",
    ],
)
def test_reported(body):
    check(module(body), "TL201,TL202")


@pytest.mark.parametrize(
    "body",
    [
        "return x * torch.tensor(2.0).sqrt()",
        "return x * torch.linspace(0, 1, 3)[1]",
        "return x * torch.tensor(self.option)",
        "return [x * weight for weight in torch.ones(3)]",
        "return x[torch.arange(3) > 1]",
        "return x + torch.tensor(x)",
        "return x + torch.ones(3, **self.option)",
        "return x + torch.arange(3, out=x.new())",
        "return x + torch.ones(3).to(self.option)",
        "return x + torch.ones(3).type(x.type())",
        "return x + mystery(torch.ones(3))",
        "return x.cpu() + torch.ones(3)",
        "return torch.ones(3) * x.size(0) * self.option",
        "return [x] + [torch.ones(3)]",
        "return x is torch.ones(3)",
        "return nn.Linear(3, 3)(torch.ones(3))",
        "return x + (torch.tensor(2.0) ** torch.arange(3, device=x.device))",
        "with torch.device(x.device):\n    return x + torch.ones(3)",
        "ones = torch.ones(3)\nif x.is_cuda:\n    ones = ones.cuda(x.get_device())\nreturn x + ones",
        "ones = torch.ones(3)\nif self.option:\n    ones = ones.cuda()\nreturn x + ones",
        "ones = torch.ones(3).cuda() if self.option else torch.ones(3)\nreturn x + ones",
        "if self.use_gpu:\n    return x + torch.ones(3).cuda()\nreturn x + torch.ones(3)",
        "if x.device.type == 'cpu':\n    return x + torch.ones(3)",
        "m = torch.ones(1)\nif self.option:\n    m = x\nif self.option:\n    return x + m",
        "m = x\nif self.option:\n    m = torch.ones(1)\nif not self.option:\n    return x + m",
        "m = torch.ones(3) if self.option else x\nreturn m * m + torch.ones(3, device=m.device)",
        "return x + torch.ones(3, device='cpu').to(x.device)",
        "return x + torch.ones(3, device=f'cuda:{self.option}')",
        "return x + torch.ones(3, device=self.device)",
        "return x + torch.ones(3).cuda(x.device)",
        "return x * torch.tensor(2.0, device='cpu')",
        "m = torch.ones(3)\nm = m.cuda() if self.option else m\nreturn x + m",
        "def state():\n    h = torch.ones(3)\n"
        "    if self.use_gpu:\n        return h.cuda()\n    return h\nreturn x + state()",
        "with torch.cuda.device(x.device):\n    return x + torch.ones(3, device='cuda')",
        "return torch.cat((torch.tensor([-1]), torch.onnx.operators.shape_as_tensor(x)[1].view(1)))",
        "m = torch.ones(3)\nm.data = m.data.to(x.device)\nreturn x + m",
        "last = torch.empty(0)\nfor step in range(2):\n    last = last + x if step else x",
    ],
)
def test_not_reported(body):
    check(module(body), "TL201,TL202")


def test_number_arguments_are_no_partners():
    check(module("return (torch.arange(size) / size + offset).to(x)", "size, x, offset=0"), "TL202")


@pytest.mark.parametrize(
    ("body", "signature", "repair"),
    [
        ("return y + torch.ones(3)", "x, y", "device=y.device"),
        ("return torch.arange(size) * x", "size, x", "device=x.device"),
        ("return batch.x + torch.ones(3)", "batch", "device=batch.x.device"),
        ("return views[0] + torch.ones(3)", "views", "device=views[0].device"),
        ("return [view + torch.ones(3) for view in views]", "views", "device=view.device"),
    ],
)
def test_argument_without_signs_counts_when_nothing_is_moved(body, signature, repair):
    source = module(body, signature)
    assert fix(source, "TL202", unsafe=False) == source
    assert repair in fix(source, "TL202")


def test_legacy_type_chosen_at_import():
    top = "Made = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor"
    (found,) = check(module("return x + Made([1])  # expect: TL201", top=top), "TL201")
    assert found.severity == "warning"


def test_a_function_that_no_forward_calls():
    check("def helper(x: torch.Tensor):\n    return x + torch.ones(3)  # expect: TL202", "TL201,TL202")


@pytest.mark.parametrize(
    ("top", "severity"),
    [
        ("DEVICE = 'cuda'", "warning"),
        ("DEVICE = torch.device('cuda' if torch.cuda.is_available() else 'cpu')", "warning"),
        ("HAS = torch.cuda.is_available()\nDEVICE = torch.device('cuda:0' if HAS else 'cpu')", "warning"),
        ("if torch.cuda.is_available():\n    DEVICE = 'cuda'\nelse:\n    DEVICE = 'cpu'", "warning"),
        ("DEVICE = arguments.device", None),
        ("DEVICE = 'cuda'\ndef use(device):\n    global DEVICE\n    DEVICE = device", None),
    ],
)
@pytest.mark.parametrize("made", ["torch.ones(3, device=DEVICE)", "torch.ones(3).to(DEVICE)"])
def test_constant_device(top, severity, made):
    found = lint(module(f"return x + {made}", top=top), "TL201")
    assert [each.severity for each in found] == [severity] * bool(severity)


def test_across_files(tmp_path):
    (tmp_path / "tools.py").write_text(
        "DEVICE = 'cuda'\n"
        "def widen(mask): return mask[:, None]\n"
        "def apply(mask, x): return x * mask\n"
        "def prepare(mask, x): return mask if mask.dim() == 4 else mask.to(x.device)\n"
    )
    body = """
        x = x + widen(torch.ones(3))  # expect: TL202
        x = apply(torch.ones(3), x)  # expect: TL202
        x = x + prepare(torch.ones(3), x)
        return x + torch.ones(3, device=DEVICE)  # expect: TL201
    """
    check(module(body, top="from tools import DEVICE, apply, prepare, widen"), "TL201,TL202", tmp_path / "net.py")


def test_tensor_that_a_submodule_returns():
    code = """
        class Positions(nn.Module):
            def forward(self, length):
                return torch.arange(length)  # expect: TL202

        class Net(nn.Module):
            def __init__(self):
                self.positions = Positions()

            def forward(self, x):
                return x + self.positions(x.size(1))
    """
    (found,) = check(code, "TL202")
    assert snippet(code).split("\n")[found.related[0].place.start.row - 1].strip().startswith("return x +")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("return x + torch.ones(3,)", "return x + torch.ones(3, device=x.device,)"),
        (
            "return x + torch.ones(\n    3,  # wide\n)",
            "return x + torch.ones(\n    3,  # wide\n    device=x.device,\n)",
        ),
        ("return x + torch.ones(\n    3  # wide\n)", "return x + torch.ones(\n    3,  # wide\n    device=x.device\n)"),
        ("return x + torch.LongTensor([1])", "return x + torch.LongTensor([1]).to(x.device)"),
        ("return x + torch.rand(3, generator=g)", "return x + torch.rand(3, generator=g).to(x.device)"),
        (
            "a = torch.ones(3)\ny = self.proj(x)\nreturn y + a",
            "a = torch.ones(3, device=x.device)\ny = self.proj(x)\nreturn y + a",
        ),
        (
            "a = torch.ones(3)\nlog(a.numpy())\nreturn x + a",
            "a = torch.ones(3)\nlog(a.numpy())\nreturn x + a.to(x.device)",
        ),
        (
            "return x + torch.ones(3).cuda(non_blocking=True)",
            "return x + torch.ones(3).to(x.device, non_blocking=True)",
        ),
        ("return x + torch.cuda.LongTensor([1])", "return x + torch.LongTensor([1]).to(x.device)"),
        (
            "return x + torch.cuda.IntTensor(2, 3).zero_()",
            "return x + torch.empty(2, 3, dtype=torch.int32, device=x.device).zero_()",
        ),
        (
            "return x + torch.ones(3).type(torch.cuda.HalfTensor)",
            "return x + torch.ones(3).to(x.device, torch.float16)",
        ),
        ("return x + torch.ones(3).to('cuda', torch.half)", "return x + torch.ones(3).to(x.device, torch.half)"),
    ],
)
def test_safe_fix(before, after):
    start = "batch = x.size(0)\n"
    assert fix(module(start + before), "TL201,TL202", unsafe=False) == module(start + after)


def test_fix_does_not_read_the_device_from_before_a_move():
    body = "a = torch.ones(3).cuda()\nx = x.cuda()\nreturn x + a"
    assert fix(module(body), "TL201", unsafe=False) == module(body)


def test_fix_that_guesses_is_unsafe():
    source = module("return torch.ones(3).cuda()", "count: int")
    assert fix(source, "TL201", unsafe=False) == source
    assert "torch.ones(3).to(self.proj.weight.device)" in fix(source, "TL201")


HAS = "torch.cuda.is_available()"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"m = torch.ones(3).cuda() if {HAS} else torch.ones(3)", "m = torch.ones(3).to(x.device)"),
        (f"m = torch.ones(3)\nm = m.cuda() if {HAS} else m", "m = torch.ones(3)\nm = m.to(x.device)"),
        (
            f"if not {HAS}:\n    m = torch.FloatTensor([1])\nelse:\n    m = torch.cuda.FloatTensor([1])",
            "m = torch.FloatTensor([1]).to(x.device)",
        ),
        (
            f"if {HAS}:\n    a = torch.ones(\n        3).to('cuda:0')\n    m = torch.ones(3, device='cuda')\n"
            "else:\n    a = torch.ones(3)\n    m = torch.ones(3)\nx = x + a",
            "a = torch.ones(\n    3).to(x.device)\nm = torch.ones(3, device=x.device)\nx = x + a",
        ),
    ],
)
def test_arms_that_differ_only_in_their_device_become_one(before, after):
    fixed = fix(module(f"{before}\nreturn x + m"), "TL201,TL202")
    assert fixed == module(f"{after}\nreturn x + m")
    assert failure_of(f"{fixed}Net(0).to('meta')(torch.ones(3, device='meta'))") is None


@pytest.mark.parametrize("other", ["m = torch.zeros(3)", "m = torch.ones(3)  # why"])
def test_an_arm_that_says_more_is_kept(other):
    body = f"if {HAS}:\n    m = torch.ones(3).cuda()\nelse:\n    {other}\nreturn x + m"
    assert fix(module(body), "TL201") == module(body.replace(".cuda()", ".to(x.device)"))


@pytest.mark.parametrize(
    ("body", "signature"),
    [
        ("return torch.arange(3, device='cuda') + step", "step"),
        ("return (torch.arange(3) + offset) * x", "offset, x"),
        ("image = load(name)\nrows = image.shape[0]\nreturn torch.from_numpy(image.copy()).cuda()", "name"),
        ("return [torch.ones_like(each['label']).cuda() for each in batch]", "batch"),
    ],
)
def test_a_weight_is_preferred_to_what_may_be_a_number_or_on_the_cpu(body, signature):
    assert "self.proj.weight.device" in fix(module(body, signature), "TL201,TL202")


def test_a_first_argument_that_only_scales_is_never_asked_for_its_device():
    source = snippet("class A(nn.Module):\n    def forward(self, scale, x):\n        return torch.ones(3) * scale + x")
    assert fix(source, "TL202") == source


def test_an_outside_function_may_not_keep_the_device():
    source = module("return torch.cat((torch.ones(1), sizes(x).view(1)))", top="from outside import sizes")
    assert fix(source, "TL202", unsafe=False) == source
