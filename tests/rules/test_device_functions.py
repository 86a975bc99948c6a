"""TL202 and TL205 in functions that no `forward` calls: who chooses the device, and what shows it."""

import textwrap

import pytest

from tests.linting import check, fix, lint, snippet


def function(body, signature="x: torch.Tensor", top=""):
    return f"{top}\ndef helper({signature}):\n{textwrap.indent(body, '    ')}\n"


def method(body, signature="x", base="nn.Module", name="predict"):
    return f"""\
class Net({base}):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(3, 3)
        self.heads = nn.ModuleDict({{"a": nn.Linear(3, 3)}})
        self.gain = nn.Parameter(torch.ones(3))

    def {name}(self, {signature}):
{textwrap.indent(body, " " * 8)}
"""


@pytest.mark.parametrize(
    ("signature", "body"),
    [
        ("x", "return x.abs()[:, 1:] + torch.ones(3)  # expect: TL202"),
        ("x", "return x + torch.ones(x.shape)  # expect: TL202"),
        ("x", "return torch.cat([torch.zeros(1), x])  # expect: TL202"),
        ("x: torch.Tensor", "parts = [x]\nparts.append(torch.zeros(1))  # expect: TL202\nreturn torch.cat(parts)"),
        ("x", "_, counts = torch.unique(x, return_counts=True)\nreturn counts.long() * torch.ones(3)  # expect: TL202"),
        ("n, device", "return torch.ones(n, device=device) + torch.ones(n)  # expect: TL202"),
        ("x: torch.Tensor", "return x + torch.ones(3) + torch.ones(3).to(x)  # expect: TL202"),
        ("x: torch.Tensor", "x[x > 0] = torch.ones(3)  # expect: TL202"),
        ("x: torch.Tensor", "out = torch.zeros(3)\nout[x > 0] = 1"),
        ("x: torch.Tensor", "total = torch.zeros(3)  # expect: TL202\ntotal[0] += x.sum()"),
        ("x: torch.Tensor", "total = torch.tensor(0.0)  # expect: TL202\ntotal.add_(x.sum())"),
        ("x: torch.Tensor", "base = torch.zeros(3)  # expect: TL202\nreturn x + base.new_ones(3)"),
        ("x: torch.Tensor", "x[:3] = torch.ones(3)"),
        ("x: torch.Tensor", "return torch.ones(3)[x.argmax()]"),
        ("x: torch.Tensor", "total = torch.tensor(0.0)\ntotal += x.sum().item()\nprint(total)"),
        ("x: torch.Tensor", "if x.requires_grad:\n    x = x.detach().cpu()\nreturn x + torch.ones(3)"),
        ("x: torch.Tensor", "return x.shape[0] * torch.ones(3) + len(x)"),
        ("x: torch.Tensor", "return torch.from_numpy(x.numpy()) + torch.ones(3)"),
        (
            "rows",
            "out = torch.zeros(3, 3)\nfor i, row in enumerate(rows):\n    out[i, : row.size(0)] = row\nreturn out",
        ),
        ("x, y", "if isinstance(x, Array):\n    x = torch.from_numpy(x)\nreturn x * y.unsqueeze(0)"),
        ("x", "from torch_scatter import scatter_add\nreturn scatter_add(torch.ones(3), x)  # expect: TL202"),
        ("x, y", "seen = torch.tensor([])\nif y:\n    seen = x\nreturn torch.cat([seen[:, :1], x.abs()])"),
        ("scale", "return scale * torch.ones(3)"),
        ("path", "return torch.load(path).float() + torch.ones(3)"),
        ("sample", "return torch.cat([sample['speech'], torch.zeros(3)])"),
        ("x: torch.Tensor, mask=torch.ones(0, 0)", "return x * mask if mask.numel() else x"),
        ("", "layer = nn.Linear(3, 3)\nreturn layer(torch.ones(3)) + torch.ones(3)"),
        ("mask=None", "if mask is None:\n    mask = torch.ones(3, 3)\nreturn mask * mask.permute(1, 0)"),
    ],
)
def test_a_free_function(signature, body):
    check(function(body, signature), "TL202")


@pytest.mark.parametrize(
    "body",
    [
        "return self.proj(torch.ones(3))  # expect: TL202",
        "return self.heads['a'](torch.ones(3))  # expect: TL202",
        "return self.gain.exp() * torch.ones(3)  # expect: TL202",
        "return self.proj.weight + torch.ones(3)  # expect: TL202",
        "return self.proj(x) + torch.ones(3)  # expect: TL202",
        "return self.proj(x).cpu() + torch.ones(3)",
        "return self.proj(torch.ones(3).to(self.gain.device))",
    ],
)
def test_another_method_of_a_module(body):
    check(method(body), "TL202")


def test_a_lightning_step_gets_its_batch_on_the_device():
    body = "x, y = batch\nreturn y * torch.ones(3)  # expect: TL202"
    net = method(body, "batch, index", "lightning.LightningModule", "training_step")
    (found,) = check(f"import lightning\nimport torch\nfrom torch import nn\n{net}", "TL202")
    assert found.severity == "error"


@pytest.mark.parametrize(("move", "mark"), [(".to(device)", "# expect: TL202"), ("", "")])
def test_a_plain_class_is_at_fault_only_if_it_moves_its_network(move, mark):
    agent = f"""
        class Agent:
            def __init__(self, device):
                self.net = nn.Linear(3, 3){move}
            def act(self):
                return self.net(torch.ones(3))  {mark}
    """
    check(agent, "TL202")


def test_one_caller_on_the_cpu_does_not_excuse_a_public_function():
    caller = "def plot(x):\n    return helper(x.cpu()), helper(x)"
    check(function("return x + torch.ones(3)  # expect: TL202", top=caller), "TL202")


def test_a_tensor_in_a_dataclass():
    state = "from dataclasses import dataclass\nimport torch\n@dataclass\nclass State:\n    hidden: torch.Tensor"
    check(function("state = State(torch.zeros(3))  # expect: TL202\nreturn x + state.hidden", top=state), "TL202")


@pytest.mark.parametrize(
    ("body", "severity"),
    [
        ("return x + torch.ones(3)", "warning"),
        ("return x + torch.ones(3) + torch.ones(3, device=x.device)", "warning"),
        ("return x.to(DEVICE) + torch.ones(3)", "error"),
    ],
)
def test_an_argument_makes_an_error_only_once_it_is_sent_to_a_device(body, severity):
    (found,) = lint(snippet(function(body, top="DEVICE = 'cuda'")), "TL202")
    assert found.severity == severity


def test_a_helper_in_another_file_that_is_at_fault_on_its_own_is_reported_once(tmp_path):
    tools = tmp_path / "tools.py"
    tools.write_text(snippet(function("return x + torch.ones(3)  # expect: TL202")))
    check(tools.read_text(), "TL202", tools)
    net = method("return helper(x)", name="forward")
    check(f"from torch import nn\nimport torch\nfrom tools import helper\n{net}", "TL202", tmp_path / "net.py")


def test_the_fix_takes_the_device_that_the_partner_was_given():
    source = snippet(function("return torch.ones(n, device=where) + torch.arange(n)", "n, where"))
    assert "torch.arange(n, device=where)" in fix(source, "TL202")


@pytest.mark.parametrize(
    "body",
    [
        "return nn.Linear(3, 3)(x)  # expect: TL205",
        "net = nn.Sequential(nn.ReLU(), nn.Linear(3, 3)).eval()  # expect: TL205\nreturn net(x.abs())",
        "net = nn.Linear(3, 3).to(torch.float64)  # expect: TL205\nreturn net(x)",
        "return nn.Linear(3, 3).to(x)(x)",
        "return nn.Linear(3, 3, device=x.device)(x)",
        "net = nn.Linear(3, 3)\nif x.is_cuda:\n    net.cuda()\nreturn net(x)",
        "net = nn.Linear(3, 3)\nprepare(net)\nreturn net(x)",
        "net = nn.Linear(3, 3, bias=False)\nnet.weight.data = x.new_ones(3, 3)\nreturn net(x)",
        "return nn.Linear(3, 3)(x.cpu())",
        "layer = nn.Linear(3, 3).to(x.device)\nreturn nn.Sequential(layer, nn.ReLU())(x)",
        "return nn.Sequential(*trunk.children())(x)",
        "return nn.Linear(3, 3)(torch.ones(3))",
        "return nn.LayerNorm(3, elementwise_affine=False)(x)",
    ],
)
def test_a_module_that_is_built_on_the_spot(body):
    check(function(body), "TL205")


def test_a_layer_that_forward_builds_is_reported_once():
    check(method("return nn.Linear(3, 3)(x)  # expect: TL504", name="forward"), "TL205,TL504")


@pytest.mark.parametrize(
    ("stored", "used", "mark"),
    [
        ("torch.ones(3)", "self.shift", "# expect: TL205"),
        ("torch.ones(3)", "self.shift.to(x)", ""),
        ("torch.tensor(1.0)", "self.shift", ""),
    ],
)
def test_a_buffer_counts_if_it_must_be_where_the_input_is(stored, used, mark):
    shift = f"""\
class Shift(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("shift", {stored})
    def forward(self, x):
        return x + {used}
"""
    check(function(f"return Shift()(x)  {mark}", top=shift), "TL205")


def test_a_comparison_of_whole_tensors_mixes_them():
    check(function("return torch.allclose(x @ x.mT, torch.eye(3))  # expect: TL202"), "TL202")


def test_a_listed_buffer_is_with_its_module():
    body = "for _, state in self.named_buffers():\n    torch.index_select(state, 0, torch.arange(x))  # expect: TL202"
    check(method(body), "TL202")
