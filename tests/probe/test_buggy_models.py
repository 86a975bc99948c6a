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
    inputs: str = "(torch.randn(3, 4),)"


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

SEQUENCES = "(torch.randn(3, 5, 4),)"
BLOCK = """\
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
    def forward(self, x):
        return self.second(self.first(x))
"""
FUNCTION = """\
class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2
    def backward(ctx, gradient):  # here
        return GRADIENT
"""


def cut(expression, says=""):
    """The expression takes `y` out of the graph."""
    return Bug(
        "gradients",
        None,
        (f"z = {expression}", "z = y"),
        init="self.head = nn.Linear(4, 2)",
        forward=f"y = self.linear(x)\nlogged = y.detach().mean().item()\nz = {expression}  # here\n"
        "return self.head(z * (y > 0)), y.detach()",
        says=says,
    )


def mixing(expression, inputs="(torch.randn(3, 4),)", after="self.linear(y)"):
    """The expression makes a sample of `y` depend on the batch."""
    forward = f"y = self.linear(x)\ny = {expression}  # here\nreturn {after}"
    return Bug("batch", None, (f"y = {expression}", "y = y + 1"), forward=forward, inputs=inputs)


def spoiling(expression, says):
    """The expression makes `y`, or its gradient, NaN or infinite."""
    forward = f"y = self.linear(x)\nunused = y / 0\ny = {expression}  # here\nreturn {{'y': self.linear(y).tanh() + y}}"
    return Bug("finite", None, (f"y = {expression}", "y = y + 1"), forward=forward, says=says)


def unsaved(value, use="self.extra", code=None):
    """A fresh model has another value."""
    forward = f"return self.linear(x) * {use}"
    return Bug(
        "state-dict",
        code,
        (f"* {use}", ""),
        init=f"self.spare = torch.rand(4)\nself.extra = {value}  # here",
        forward=forward,
    )


BUGS |= {
    "detach": cut("y.detach()", "no gradient reaches `model.linear`: `detach` cuts"),
    "data": cut("y.data"),
    "rewrapped": cut("torch.tensor(y, requires_grad=True)"),
    "rounding": cut("y.round()", "always zero"),
    "through numpy": Bug(
        "gradients",
        None,
        ("torch.from_numpy(z)", "y"),
        forward="y = self.linear(x)\nz = y.detach().numpy()  # here\nreturn torch.from_numpy(z)",
    ),
    "hard choice": Bug(
        "gradients",
        None,
        ("x[:, choice]", "self.linear(x)"),
        forward="choice = self.linear(x).argmax(1)  # here\nreturn x[:, choice]",
    ),
    "no_grad block": Bug(
        "gradients",
        None,
        ("no_grad", "enable_grad"),
        forward="with torch.no_grad():  # here\n    y = self.linear(x)\nreturn y + 1",
    ),
    "no_grad decorator": Bug(
        "gradients",
        None,
        ("no_grad", "enable_grad"),
        top="@torch.no_grad()  # here\ndef encode(layer, x):\n    return layer(x)",
        forward="return encode(self.linear, x)",
    ),
    "detached only in training": Bug(
        "gradients",
        None,
        (".detach()", ""),
        forward="y = self.linear(x)\nif self.training:\n    y = y.detach()  # here\nreturn y",
    ),
    "unused block": Bug(
        "gradients",
        None,
        ("(x)\n\ndef make", "(self.block(x))\n\ndef make"),
        BLOCK,
        "self.block = Block()  # here",
        says="`model.block`: the forward pass never uses it",
    ),
    "unused parameter": Bug(
        "gradients",
        None,
        ("(4)))", "(4), False))"),
        init="self.register_parameter('gain', nn.Parameter(torch.ones(4)))  # here",
    ),
    "loop that stops short": Bug(
        "gradients",
        None,
        ("[:-1]", ""),
        init="self.layers = nn.ModuleList()\nfor _ in range(3):\n    self.layers.append(nn.Linear(4, 4))  # here",
        forward="for layer in self.layers[:-1]:\n    x = layer(x)\nreturn self.linear(x)",
        says="`model.layers[2]`",
    ),
    "dropped result": Bug(
        "gradients",
        None,
        ("self.block(x)", "x = self.block(x)"),
        BLOCK,
        "self.block = Block()",
        "self.block(x)  # here\nreturn self.linear(x)",
    ),
    "overwritten result": Bug(
        "gradients",
        None,
        ("y += 1", "y = y + 1"),
        forward="y = self.linear(x).sigmoid()\ny += 1  # here\nreturn y * 2",
        says="`sigmoid` needs",
    ),
    "overwritten operand": Bug(
        "gradients",
        None,
        ("y[0] = 0", "pass"),
        forward="y = self.linear(x)\nz = y.sin()\ny[0] = 0  # here\nreturn y + z",
    ),
    "backward that returns nothing": Bug(
        "gradients",
        None,
        ("return None", "return gradient * 2"),
        FUNCTION.replace("GRADIENT", "None"),
        forward="return Double.apply(self.linear(x))",
    ),
    "softmax over the batch": mixing("y.softmax(0)"),
    "softmax over a batch of sequences": mixing("y.softmax(0)", SEQUENCES),
    "softmax over an example of one": mixing("y.softmax(0)", "(torch.randn(1, 4),)"),
    "softmax over a constant example": mixing("y.softmax(0)", "(torch.ones(2, 4),)"),
    "softmax among other outputs": mixing("y.softmax(0)", after="{'loss': y.sum(), 'y': y.T}"),
    "softmax after chance": mixing("(y + torch.randn_like(y)).softmax(0)"),
    "statistics of the batch": mixing("y - y.mean()", SEQUENCES),
    "largest of the batch": mixing("y / y.abs().max().item()"),
    "batch statistics in eval mode": mixing("F.batch_norm(y, None, None, training=True)"),
    "running sum": mixing("y.cumsum(0)"),
    "flipped": mixing("y.flip(0)"),
    "reshape for a transpose": mixing("y.reshape(5, -1, 4)", SEQUENCES, "y.mean(0)"),
    "position in the batch": mixing("y + torch.arange(9.0)[: len(y), None, None]", SEQUENCES),
    "size of the batch": mixing("y / len(y)"),
    "squeeze at the end": mixing("y[:, :1].squeeze()", after="y * 2"),
    "squeeze that raises later": mixing("y[:, None].squeeze()", after="(y * 2).softmax(1)"),
    "fixed batch size": mixing("y.view(3, -1)"),
    "state of a fixed size": mixing("torch.zeros(3, 4)", after="torch.cat([x, y], 1)"),
    "mixing behind a closed gate": Bug(
        "batch",
        None,
        ("mean(0)", "mean(1, True)"),
        init="self.gate = nn.Parameter(torch.zeros(()))",
        forward="context = x.mean(0)  # here\nreturn x + self.gate * context",
    ),
    "no batch_first": Bug(
        "batch",
        None,
        ("(4, 4)\n\n", "(4, 4, batch_first=True)\n\n"),
        init="self.rnn = nn.LSTM(4, 4)",
        forward="y, _ = self.rnn(x)  # here\nreturn y[:, -1]",
        inputs=SEQUENCES,
    ),
    "no batch_first for a named axis": Bug(
        "batch",
        None,
        ("4, 2)", "4, 2, batch_first=True)"),
        init="self.attention = nn.MultiheadAttention(4, 2)",
        forward="B, T, C = x.shape\nreturn self.attention(x, x, x)[0]  # here",
        inputs=SEQUENCES,
    ),
    "softmax over a sequence-first batch": Bug(
        "batch",
        None,
        ("softmax(1)", "softmax(2)"),
        init="self.rnn = nn.GRU(4, 4)",
        forward="y, _ = self.rnn(x)\nreturn y.softmax(1)  # here",
        inputs="(torch.randn(5, 2, 4),)",
    ),
    "softmax over a batch of tokens": Bug(
        "batch",
        None,
        ("softmax(0)", "softmax(1)"),
        init="self.embed = nn.Embedding(9, 4)",
        forward="return self.embed(x).softmax(0).argmax(2)  # here",
        inputs="(torch.randint(9, (3, 6)),)",
    ),
    "float32 constant": Bug(
        "half",
        None,
        ("torch.ones(4)", "x.new_ones(4)"),
        forward="shift = torch.ones(4)  # here\ny = x.float().softmax(1).type_as(x) + shift.cumsum(0)\n"
        "return self.linear(y)",
        says="`ones` gives float32",
    ),
    "cast that is never undone": Bug(
        "half", None, (".float()", ""), forward="y = x.float().softmax(1)  # here\nreturn self.linear(y)"
    ),
    "float32 attribute": Bug(
        "half",
        "TL203",
        ("self.table = torch.eye(4)", "self.register_buffer('table', torch.eye(4))"),
        init="self.table = torch.eye(4)  # here",
        forward="return self.linear(x) @ self.table",
    ),
    "input's dtype under autocast": Bug(
        "half",
        None,
        ("zeros_like(x)", "zeros_like(y)"),
        forward="y = self.linear(x)\nout = torch.zeros_like(x)  # here\nreturn out.index_add_(0, torch.arange(3), y)",
        says="under autocast",
    ),
    "bfloat16 to numpy": Bug(
        "half", None, (".numpy", ".float().numpy"), forward="return self.linear(x).detach().numpy()  # here"
    ),
    "mask beyond bfloat16": Bug(
        "half",
        None,
        ("torch.float32", "x.dtype"),
        forward="return x.masked_fill(x > 0, torch.finfo(torch.float32).min)  # here",
    ),
    "margin that bfloat16 rounds away": Bug(
        "half", None, ("1e-6", "0.1"), forward="y = (x * 9).sigmoid().clamp(max=1 - 1e-6)\nreturn (1 - y).log()  # here"
    ),
    "random tensor": unsaved("torch.randn(4)", code="TL203"),
    "random order": unsaved("torch.randperm(4)", "x[:, self.extra]", "TL203"),
    "random number": unsaved("random.random()"),
    "random array": unsaved("np.random.rand(4)", "torch.from_numpy(self.extra)"),
    "layer in a list": unsaved("[nn.Linear(4, 4)]", "self.extra[0](x)", "TL501"),
    "random buffer that is not persistent": Bug(
        "state-dict",
        None,
        ("False", "True"),
        init="self.register_buffer('keys', torch.randn(4), False)  # here\nself.gate = nn.Parameter(torch.zeros(4))",
        forward="return x + self.gate * self.keys",
    ),
    "statistics that training moves": Bug(
        "state-dict",
        "TL203",
        ("self.mean = torch.zeros(4)", "self.register_buffer('mean', torch.zeros(4))"),
        init="self.mean = torch.zeros(4)  # here",
        forward="if self.training:\n    self.mean = self.mean.lerp(x.mean(0), 0.1)\nreturn x - self.mean",
    ),
    "buffer that training fills": Bug(
        "state-dict",
        None,
        ("'mean', None", "'mean', torch.zeros(4)"),
        init="self.register_buffer('mean', None)  # here",
        forward="if self.training:\n    self.mean = x.mean(0)\nreturn x if self.mean is None else x - self.mean",
    ),
    "weight that loading skips": Bug(
        "state-dict",
        None,
        ("pass", "super()._load_from_state_dict(*args)"),
        top="class Norm(nn.LayerNorm):\n    def _load_from_state_dict(self, *args):  # here\n        pass",
        init="self.norm = Norm(4)",
        forward="return self.norm(x)",
    ),
    "logarithm of a negative number": spoiling("y.log()", "`log` is the first to give NaN"),
    "overflow": spoiling("(y * 1e4).exp()", "`exp` is the first to give an infinity"),
    "underflow": spoiling("(y * 1e4).softmax(1).log()", "`log`"),
    "row that is all masked": spoiling("y.masked_fill(y < 9, -torch.inf).softmax(1)", "`softmax`"),
    "root of zero": spoiling("(y - y.detach()).square().sum(1, True).sqrt().expand(3, 4)", "the gradient of `sqrt`"),
    "NaN behind a where": spoiling("torch.where(y > 0, y.sqrt(), 0)", "the gradient of `sqrt`"),
    "NaN only in training": spoiling("y.log() if self.training else y", "in training mode"),
    "NaN in a number": Bug(
        "finite", None, (".log()", ""), forward="y = (-x.abs()).log()  # here\nreturn y.sum().item(), float('inf')"
    ),
    "NaN in a weight": Bug(
        "finite",
        None,
        ("-torch", "torch"),
        init="self.gain = nn.Parameter(torch.log(-torch.ones(4)))  # here",
        forward="return x * self.gain",
    ),
    "backward that gives NaN": Bug(
        "finite",
        None,
        ("/ 0", "* 2"),
        FUNCTION.replace("GRADIENT", "gradient / 0"),
        forward="return Double.apply(self.linear(x))",
    ),
}

CASES = [pytest.param(bug, check, id=f"{check}: {name}") for name, bug in BUGS.items() for check in bug.checks.split()]


def marked_rows(source):
    return [row for row, line in enumerate(source.splitlines(), 1) if line.endswith("# here")]


@pytest.mark.parametrize(("bug", "check"), CASES)
def test_fails_at_the_bug_and_passes_after_the_repair(probe, model_source, bug, check):
    source = model_source(bug.top, bug.init, bug.forward, bug.inputs)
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
        "assert x[[2, 0]].tolist() == [x[2].tolist(), x[0].tolist()] and x[:, np.arange(2)].equal(x[:, :2])",
        "y = x.clone(); y[0].zero_(); y[[1], 1:] = 2; y.t_(); assert y[:, :2].sum(0)[0] == 0 and y[3, 1] == 2",
        "assert torch.tensor([x[0, 0], x[1, 1]], device=x.device)[1] == x[1, 1] and x.new([5]).item() == 5",
        "assert f'{x.sum() * 0:.1f}'.endswith('0.0') and not x.is_meta and 'tensor([[' in repr(x)",
        "x + torch.ones(4).type(x.type())",
        "assert torch.histc(x.argmax(1), 4, 0, 3).sum() == 3",
        "with torch.autocast(x.device.type, enabled=False): torch.is_autocast_enabled(x.device.type)",
        "with torch.inference_mode(): assert self.linear(x).to('cpu').numpy().shape == (3, 4)",
        "with torch.device(x.device): assert torch.tensor([1, 2]).sum() == 3",
        "torch.randn(4, device=x.device, generator=torch.Generator(x.device).manual_seed(1)).tolist()",
        "assert torch.fft.fft(x).conj().imag.equal(-torch.fft.fft(x).imag)",
    ],
)
def test_reading_a_value_is_conclusive_and_hides_no_later_bug(probe, model_source, needs_values):
    assert probe(model_source(forward=f"{needs_values}\nreturn x"), "device").status is Status.PASSED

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


def test_an_operation_that_lacks_bfloat16_hides_no_later_bug(probe, model_source):
    source = model_source(forward="y = x @ (x.T @ x).inverse()\nreturn self.linear(y + torch.ones(4))  # here")
    assert [problem.site.row for problem in probe(source, "half").problems] == marked_rows(source)


def test_a_factory_that_sets_the_seed_hides_no_random_tensor(probe, model_source):
    source = model_source(init="self.keys = torch.randn(4)  # here", forward="return x * self.keys")
    source = source.replace("def make():", "def make():\n    torch.manual_seed(1)")
    assert [problem.site.row for problem in probe(source, "state-dict").problems] == marked_rows(source)


def test_a_model_of_torchs_layers_is_blamed_where_the_layer_is_made(probe):
    source = "import torch\ndef make():\n    last = torch.nn.Sequential(torch.nn.Softmax(0))  # here\n"
    source += "    return torch.nn.Sequential(torch.nn.Linear(4, 4), last), (torch.randn(3, 4),)\n"
    assert [problem.site.row for problem in probe(source, "batch").problems] == marked_rows(source)


@pytest.mark.parametrize(("check", "fault"), [("gradients", 1), ("finite", 2), ("batch", 3), ("state-dict", 0)])
def test_an_output_that_is_all_nan_hides_no_other_fault(probe, model_source, check, fault):
    forward = """\
y = self.linear(x * self.keys).detach()  # here
y = (y - 9).log()  # here
return y.softmax(0)  # here"""
    source = model_source(init="self.keys = torch.rand(4)  # here", forward=forward)
    assert [problem.site.row for problem in probe(source, check).problems] == [marked_rows(source)[fault]]
