"""Each check fails on a buggy model at the line marked `# here`, names the right rule, and passes after a repair."""

from typing import NamedTuple

import pytest
import torch

from torchlint.probe.records import Status

pytestmark = pytest.mark.filterwarnings("ignore")


class Bug(NamedTuple):
    checks: str
    code: str | None
    repair: tuple[str, str]
    top: str = ""
    init: str = ""
    forward: str = "return self.linear(x)"
    says: str = ""


PROXY = """\
class Config:
    def __init__(self):
        self.data = {'scale': 2}
    def __getattr__(self, name):
        return self.data[name]  # here
"""
GUARDED = "if name not in vars(self).get('data', ()): raise AttributeError(name)\n        return self.data[name]"
BRANCH = "if x.sum() > 0:  # here\n    return x * 2\nreturn self.linear(x)"
NO_BRANCH = ("if x.sum() > 0:", "if self.training:")
ON_DEVICE = ("(3, 4)  # here", "(3, 4, device=x.device)")

BUGS = {
    "lambda": Bug(
        "pickle", "TL103", ("lambda x: x", "nn.Identity()"), init="self.act = lambda x: x  # here", says="`model.act`"
    ),
    "scripted activation in a nested layer": Bug(
        "pickle",
        "TL101",
        ("@torch.jit.script", ""),
        top="@torch.jit.script\ndef swish(x):\n    return x * x.sigmoid()\n"
        "class Block(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        "        self.acts = {'swish': swish}  # here",
        init="self.blocks = nn.ModuleList([Block(), Block()])",
        says="`model.blocks[0].acts['swish']` breaks pickle, deepcopy and torch.save",
    ),
    "proxy": Bug(
        "pickle", "TL102", ("return self.data[name]", GUARDED), PROXY, "self.config = Config()", says="`model.config`"
    ),
    "proxy with __reduce__": Bug(
        "pickle",
        "TL106",
        ("return self.data[name]", GUARDED),
        PROXY + "    def __reduce__(self):\n        return Config, ()",
        "self.config = Config()",
        says="breaks deepcopy:",
    ),
    "lock beside references back to the model": Bug(
        "pickle",
        None,
        ("threading.Lock()", "None"),
        init="self.owner = [self]\nself.run = self.forward\nself.lock = threading.Lock()  # here",
        says="`model.lock`",
    ),
    "lambda as a hook": Bug(
        "pickle",
        None,
        ("lambda *args: None", "print"),
        init="self.linear.register_forward_hook(lambda *args: None)  # here",
        says="model.linear._forward_hooks[",
    ),
    "tensor with a graph": Bug(
        "pickle", None, ("* 2", ".detach()"), init="self.doubled = self.linear.weight * 2  # here", says="deepcopy"
    ),
    "old weight norm": Bug(
        "pickle", None, ("nn.utils.weight_norm", ""), init="nn.utils.weight_norm(self.linear)  # here", says="deepcopy"
    ),
    "state that a copy loses": Bug(
        "pickle",
        None,
        ("k != 'scale'", "True"),
        top="class Lossy(nn.Module):\n    scale = 1\n    def __getstate__(self):  # here\n"
        "        return {k: v for k, v in vars(self).items() if k != 'scale'}",
        init="self.lossy = Lossy()\nself.lossy.scale = 3",
        forward="return x * self.lossy.scale",
        says="after pickle, `output` differs",
    ),
    "no device": Bug("device", "TL202", ON_DEVICE, forward="y = torch.ones(3, 4)  # here\nreturn x + y.tril().float()"),
    "index into an embedding": Bug(
        "device",
        "TL202",
        ("arange(3)", "arange(3, device=x.device)"),
        init="self.positions = nn.Embedding(8, 4)",
        forward="ids = torch.arange(3)  # here\nreturn x + self.positions(ids)",
        says="`embedding`",
    ),
    "matmul": Bug("device", "TL202", ON_DEVICE, forward="y = torch.ones(3, 4)  # here\nreturn x @ y.T"),
    "in place on the CPU": Bug("device", "TL202", ON_DEVICE, forward="y = torch.ones(3, 4)  # here\ny += x\nreturn y"),
    "CPU tensor indexed from the device": Bug(
        "device", "TL202", ON_DEVICE, forward="y = torch.ones(3, 4)  # here\nreturn y[x.argmax(0)]"
    ),
    "0-dim in a stack": Bug(
        "device",
        "TL202",
        ("torch.tensor(1.0)", "x.new_ones(())"),
        forward="return torch.stack([x.sum(), torch.tensor(1.0)])  # here",
    ),
    "legacy constructor": Bug(
        "device", "TL202", ("4]) ", "4]).to(x) "), forward="y = torch.FloatTensor([1, 2, 3, 4])  # here\nreturn x * y"
    ),
    "from numpy": Bug(
        "device",
        "TL202",
        ("(4))  #", "(4)).to(x)  #"),
        forward="y = torch.from_numpy(np.ones(4))  # here\nreturn x * y",
    ),
    "recurrent state": Bug(
        "device",
        "TL202",
        ("torch.zeros", "x.new_zeros"),
        init="self.gru = nn.GRU(4, 5)",
        forward="state = torch.zeros(1, 5)  # here\nreturn self.gru(x, state)",
    ),
    "attention mask": Bug(
        "device",
        "TL202",
        ("torch.zeros", "x.new_zeros"),
        forward="mask = torch.zeros(3, 3)  # here\nreturn F.scaled_dot_product_attention(x, x, x, mask)",
    ),
    "only in training": Bug(
        "device", "TL202", ON_DEVICE, forward="if self.training:\n    x = x + torch.randn(3, 4)  # here\nreturn x"
    ),
    "literal CPU": Bug(
        "device", "TL201", ("'cpu'", "x.device"), forward="return x + torch.ones(4, device='cpu')  # here"
    ),
    "stored device": Bug(
        "device",
        None,
        ("=self.device", "=x.device"),
        init="self.device = torch.device('cpu')",
        forward="return x + torch.ones(4, device=self.device)  # here",
    ),
    "lengths on the device": Bug(
        "device",
        None,
        ("x.new_full", "torch.full"),
        forward="return pack_padded_sequence(x, x.new_full((4,), 2, dtype=torch.long)).data  # here",
        says="lengths",
    ),
    "numpy without cpu": Bug(
        "device", None, (".numpy()", ""), forward="return x.detach().numpy()  # here", says="`.cpu()`"
    ),
    "plain tensor attribute": Bug(
        "device registration",
        "TL203",
        ("self.mask = torch.ones(4)", "self.register_buffer('mask', torch.ones(4))"),
        init="self.mask = torch.ones(4)  # here",
        forward="return x * self.mask[None]",
        says="`model.mask`",
    ),
    "layers in a list": Bug(
        "device registration",
        "TL501",
        ("= []", "= nn.ModuleList()"),
        init="self.layers = []  # here\nfor _ in range(2):\n    self.layers.append(nn.Linear(4, 4))",
        forward="return self.layers[1](self.layers[0](x))",
        says="`model.layers`",
    ),
    "parameter lost by an operation": Bug(
        "device registration",
        "TL502",
        (".unsqueeze(0)", ""),
        init="self.gain = nn.Parameter(torch.ones(4)).unsqueeze(0)  # here",
        forward="return x * self.gain",
    ),
    "trainable tensor": Bug(
        "registration",
        "TL203",
        ("torch.ones((), requires_grad=True)", "nn.Parameter(torch.ones(()))"),
        init="self.gain = torch.ones((), requires_grad=True)  # here",
        forward="return x * self.gain",
    ),
    "global layer": Bug(
        "device registration",
        None,
        ("self.head = None", "self.head = HEAD"),
        top="HEAD = nn.Linear(4, 2)",
        init="self.head = None",
        forward="return HEAD(x)  # here",
        says="`HEAD`",
    ),
    "layer built in forward": Bug(
        "device registration eval",
        "TL504",
        ("head = nn.Linear(4, 4)", "head = self.linear"),
        forward="head = nn.Linear(4, 4)  # here\nreturn head(x)",
    ),
    "dropout built in forward": Bug(
        "eval", "TL504", ("nn.Dropout()", "self.linear"), forward="return nn.Dropout()(x)  # here"
    ),
    "functional dropout after harmless chance": Bug(
        "eval",
        "TL505",
        ("0.1)", "0.1, self.training)"),
        forward="skip = torch.rand(())\nx = F.dropout(x.repeat(9, 1), 0.1)  # here\nreturn {'y': self.linear(x)}",
    ),
    "dropout kept on deliberately": Bug(
        "eval", None, ("=True", "=self.training"), forward="return F.dropout(x, training=True)  # here"
    ),
    "attention dropout": Bug(
        "eval",
        "TL506",
        ("0.5", "0.5 * self.training"),
        forward="return F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)  # here",
    ),
    "chance from Python": Bug(
        "eval", None, ("random.random()", "2"), forward="x = x * random.random()  # here\nreturn self.linear(x)"
    ),
    "random branch": Bug(
        "eval",
        None,
        ("if torch", "if self.training and torch"),
        forward="if torch.rand(()) < 0.5:  # here\n    return x * 2\nreturn self.linear(x)",
    ),
    "state that grows": Bug(
        "eval",
        None,
        ("+= 1", "+= self.training"),
        init="self.register_buffer('steps', torch.zeros(()))",
        forward="self.steps += 1  # here\nreturn x * self.steps",
    ),
    "train without a mode": Bug(
        "eval",
        "TL508",
        ("train(self)", "train(self, mode=True)"),
        top="class Block(nn.Module):\n    def train(self):  # here\n        return self",
        init="self.block = Block()",
    ),
    "branch on a value": Bug("trace export compile", "TL303", NO_BRANCH, forward=BRANCH),
    "frozen value": Bug(
        "trace",
        "TL304",
        ("max().item()", "max()"),
        forward="print(x.min().item())\npeak = x.max().item()  # here\nreturn x / peak",
    ),
    "recorded device": Bug(
        "trace",
        "TL302",
        ("torch.ones(4, device=x.device)", "x.new_ones(4)"),
        forward="order = torch.arange(3, device=x.device)\ny = torch.ones(4, device=x.device)  # here\n"
        "return self.linear(x[order] + y.cumsum(0))",
    ),
    "recorded move": Bug(
        "trace",
        "TL302",
        (".to(x.device)", ".type_as(x)"),
        forward="y = self.linear.bias.to(x.device)  # here\nreturn x + y",
    ),
    "traced closure": Bug(
        "trace",
        None,
        ("HEAD(x)", "self.linear(x)"),
        top="HEAD = nn.Linear(4, 2)",
        forward="return HEAD(x)  # here",
        says="requires grad as a constant",
    ),
    "numpy in an export": Bug(
        "export",
        None,
        ("torch.from_numpy(x.numpy())", "x"),
        forward="return self.linear(torch.from_numpy(x.numpy()))  # here",
    ),
    "graph break": Bug("compile", None, ("print(x)", "pass"), forward="print(x)  # here\nreturn self.linear(x)"),
}

CASES = [pytest.param(bug, check, id=f"{check}: {name}") for name, bug in BUGS.items() for check in bug.checks.split()]


def marked_rows(source):
    return [row for row, line in enumerate(source.splitlines(), 1) if line.endswith("# here")]


@pytest.mark.parametrize(("bug", "check"), CASES)
def test_fails_at_the_bug_and_passes_after_the_repair(probe, model_source, bug, check):
    source = model_source(bug.top, bug.init, bug.forward)
    outcome = probe(source, check)
    assert outcome.status is Status.FAILED, outcome
    assert [(problem.site.row, problem.code) for problem in outcome.problems] == [(*marked_rows(source), bug.code)]
    assert bug.says in outcome.problems[0].message

    assert bug.repair[0] in source
    repaired = probe(source.replace(*bug.repair), check)
    assert repaired.status is Status.PASSED, repaired


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
@pytest.mark.parametrize("value", ["torch.ones(4).cuda()", "torch.ones(4, device='cuda')", "torch.cuda.FloatTensor(4)"])
def test_hard_coded_accelerator_fails_the_device_check_only(probe, model_source, value):
    source = model_source(forward=f"return x + {value}  # here")
    [problem] = probe(source, "device").problems
    assert (problem.site.row, problem.code) == (*marked_rows(source), "TL201")
    assert probe(source, "eval").status is Status.INCONCLUSIVE
    assert probe(source, "pickle").status is Status.PASSED


@pytest.mark.parametrize(
    "needs_values",
    [
        "x.sum().item()",
        "x[x > 0].sum().tolist()",
        "x.detach().cpu().numpy()",
        "int(x.new_tensor([2, 3]).max())",
        "x.abs().sum() > 0 or 1 / 0",
        "(x > 0).nonzero().unique()",
    ],
)
def test_what_meta_cannot_run_is_inconclusive_and_hides_no_later_bug(probe, model_source, needs_values):
    source = model_source(forward=f"{needs_values}  # here\nreturn x")
    outcome = probe(source, "device")
    assert outcome.status is Status.INCONCLUSIVE
    assert [problem.site.row for problem in outcome.problems] == marked_rows(source)

    source = model_source(forward=f"{needs_values}\nreturn x + torch.ones(4)  # here")
    assert [problem.site.row for problem in probe(source, "device").problems] == marked_rows(source)


def test_one_pass_finds_every_mix_and_points_at_the_meeting(probe, model_source):
    source = model_source(forward="a = torch.ones(4)  # here\nb = torch.ones(4)  # here\nreturn x * a + b")
    first, second = marked_rows(source)
    found = [(problem.site.row, problem.related.site.row) for problem in probe(source, "device").problems]
    assert found == [(first, second + 1), (second, second + 1)]


def test_a_model_on_the_second_device_proves_nothing(probe, model_source):
    assert probe(model_source(), "device", device="cpu").status is Status.INCONCLUSIVE


def test_a_real_second_device_decides_for_itself(probe, model_source):
    """torch's lazy device holds values and rejects CPU operands, as a GPU does."""
    pytest.importorskip("torch._lazy.ts_backend").init()
    source = model_source(forward="y = torch.ones(3, 4)  # here\nreturn (x * y).sum().item()")
    [problem] = probe(source, "device", device="lazy:0").problems
    assert (problem.site.row, problem.code) == (*marked_rows(source), "TL202")
    assert probe(source.replace(*ON_DEVICE), "device", device="lazy:0").status is Status.PASSED
