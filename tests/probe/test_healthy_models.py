"""No check fails on a model that works."""

import pytest

from torchlint.probe.records import Status

pytestmark = pytest.mark.filterwarnings("ignore")

DEFAULT_CHECKS = ("pickle", "device", "registration", "eval")

TRANSFORMER = """\
import torch

def make():
    model = torch.nn.Transformer(8, 2, 1, 1, 16, batch_first=True)
    return model, {
        "src": torch.randn(2, 5, 8),
        "tgt": torch.randn(2, 3, 8),
        "src_key_padding_mask": torch.tensor([[False] * 5, [False] * 3 + [True] * 2]),
    }
"""

PACKING = """\
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(4, 5, num_layers=2, bidirectional=True, dropout=0.5, batch_first=True)

    def forward(self, x, labels, lengths):
        packed = pack_padded_sequence(x, LENGTHS, batch_first=True, enforce_sorted=False)
        out, _ = pad_packed_sequence(self.rnn(packed)[0], batch_first=True)
        return nn.functional.cross_entropy(out[:, 0], labels)

def make():
    return Model(), (torch.randn(3, 6, 4), torch.tensor([1, 2, 1]), torch.tensor([2, 6, 4]))
"""

PACKED_INPUT = """\
import torch

def make():
    return torch.nn.GRU(4, 5), (torch.nn.utils.rnn.pack_sequence([torch.randn(3, 4), torch.randn(2, 4)]),)
"""

STRUCTURED_INPUTS = """\
import dataclasses, threading
import torch

@dataclasses.dataclass(slots=True)
class Batch:
    features: list
    lock: object

class Model(torch.nn.Linear):
    def forward(self, batch, scale, mask=None):
        return super().forward(batch.features.pop()["x"]) * scale

def make():
    return Model(4, 4), {"batch": Batch([{"x": torch.randn(3, 4)}], threading.Lock()), "scale": 2, "mask": None}
"""

WHOLE_FILES = {
    "transformer": TRANSFORMER,
    "lengths that the caller keeps on the CPU": PACKING.replace("LENGTHS", "lengths"),
    "lengths taken to the CPU": PACKING.replace("LENGTHS", "lengths.cpu()"),
    "lengths as a list": PACKING.replace("LENGTHS", "[2, 6, 4]"),
    "packed input": PACKED_INPUT,
    "structured inputs": STRUCTURED_INPUTS,
}

LINES = {
    "convolution and batch norm": {
        "init": "self.net = nn.Sequential(nn.Conv1d(1, 2, 3), nn.BatchNorm1d(2), nn.Dropout(), nn.MaxPool1d(2))",
        "forward": "return self.net(x[:, None])",
    },
    "batch too small to train on": {"init": "self.norm = nn.BatchNorm1d(4)", "forward": "return self.norm(x[:1])"},
    "tied weights": {
        "init": "self.embed = nn.Embedding(4, 4)\nself.linear.weight = self.embed.weight",
        "forward": "return self.linear(self.embed(x.argmax(1)))",
    },
    "lazy layers": {
        "init": "self.net = nn.Sequential(nn.LazyLinear(2), nn.LazyBatchNorm1d())",
        "forward": "return self.net(x)",
    },
    "registered layers listed again": {"init": "self.order = [self.linear]", "forward": "return self.order[0](x)"},
    "registered weights listed again": {"init": "self.all = [self.linear.bias]", "forward": "return x + self.all[0]"},
    "old spectral norm": {"init": "nn.utils.spectral_norm(self.linear)"},
    "dataclass output": {
        "top": "@dataclasses.dataclass\nclass Out:\n    y: object\n    extra: dict",
        "forward": "return Out(self.linear(x), {'rows': len(x), 'none': None, 'name': 'y'})",
    },
    "not a number": {"forward": "return x.log(), x / 0, x > 0, x[:0], torch.fft.fft(x)"},
    "writes to its input and prints": {"forward": "print(x.shape, x)\nreturn self.linear(x.mul_(2))"},
    "cache filled on first use": {
        "init": "self.table = None",
        "forward": "if self.table is None:\n    self.table = torch.ones(4, device=x.device)\nreturn x * self.table",
    },
    "cache that follows the input": {
        "init": "self.table = torch.ones(4)",
        "forward": "if self.table.device != x.device:\n    self.table = self.table.to(x)\nreturn x * self.table",
    },
    "global cache": {
        "top": "@functools.cache\ndef table(device):\n    return torch.ones(4, device=device)",
        "forward": "return x * table(x.device)",
    },
    "layer built once": {
        "init": "self.head = None",
        "forward": "if self.head is None:\n    self.head = nn.Linear(4, 2).to(x.device)\nreturn self.head(x)",
    },
    "constants moved at use": {
        "top": "MEAN = torch.ones(4)",
        "init": "self.scale = torch.ones(4)",
        "forward": "return (x - MEAN.to(x)) * self.scale[None].type_as(x) + (self.scale * 2).to(device=x.device)",
    },
    "constants moved by an override": {
        "top": "class Scale(nn.Module):\n    def _apply(self, fn):\n        self.by = fn(self.by)\n        return self",
        "init": "self.scale = Scale()\nself.scale.by = torch.ones(4)",
        "forward": "return x * self.scale.by",
    },
    "0-dim constants": {
        "init": "self.scale = torch.tensor(2.0)",
        "forward": "y = torch.where(x > 0, x * self.scale, torch.ones(4).sum())\n"
        "return y.masked_fill(x > 1, self.scale).clamp(max=self.scale)",
    },
    "CPU indices": {
        "init": "self.order = torch.tensor([2, 0, 1])",
        "forward": "y = x[self.order][:, [0, 1]].clone()\ny[self.order] = 1\ny[torch.arange(2)] = y[:2] * 2\nreturn y",
    },
    "CTC targets and lengths on the CPU": {
        "forward": "lengths = torch.tensor([3]), torch.tensor([2])\n"
        "return F.ctc_loss(x[:, None].log_softmax(2), torch.tensor([[1, 2]]), *lengths)"
    },
    "copies from the CPU": {
        "init": "self.row = torch.ones(4)",
        "forward": "y = torch.empty_like(x).copy_(torch.ones(3, 4))\ny[0] = self.row\nreturn y",
    },
    "chance only in training": {
        "forward": "coin = torch.rand(())\nif self.training and coin < 2:\n    x = x + torch.randn_like(x)\n"
        "return F.dropout(x, 0.5, self.training)"
    },
    "sparse matrix": {"forward": "return x.to_sparse() @ self.linear.weight"},
    "copies to the CPU": {"forward": "y = torch.zeros(3)\ny[0] = x[0, 0]\nreturn y.to(x.device)"},
    "device context": {"forward": "with torch.device(x.device):\n    return x + torch.ones(4)"},
    "differentiates inside forward": {
        "forward": "x = x.requires_grad_()\nreturn torch.autograd.grad(self.linear(x).sum(), x, create_graph=True)"
    },
    "checkpointing": {
        "top": "from torch.utils.checkpoint import checkpoint",
        "forward": "return checkpoint(self.linear, x, use_reentrant=False)",
    },
    "calls a scripted function": {
        "top": "@torch.jit.script\ndef swish(x):\n    return x * x.sigmoid()",
        "forward": "return swish(self.linear(x))",
    },
    "drops what it cannot pickle": {
        "top": "class Log:\n    def __init__(self):\n        self.lock = threading.Lock()\n"
        "    def __reduce__(self):\n        return Log, ()",
        "init": "self.log = Log()",
    },
}


def statuses(probe, source, checks=DEFAULT_CHECKS):
    outcomes = {check: probe(source, check) for check in checks}
    return {check: outcome for check, outcome in outcomes.items() if outcome.status is not Status.PASSED}


@pytest.mark.parametrize("name", [*WHOLE_FILES, *LINES])
def test_default_checks_pass(probe, model_source, name):
    assert statuses(probe, WHOLE_FILES.get(name) or model_source(**LINES[name])) == {}


def test_a_transformer_is_captured(probe):
    assert statuses(probe, TRANSFORMER, ["trace", "export"]) == {}


@pytest.mark.parametrize(
    ("lines", "undecided"),
    [
        ({"init": "nn.utils.parametrizations.weight_norm(self.linear)"}, ["pickle"]),
        ({"init": "nn.utils.parametrizations.spectral_norm(self.linear)"}, ["pickle"]),
        ({"forward": "self.linear(x)"}, ["eval"]),
        ({"forward": "return torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)"}, ["device"]),
    ],
)
def test_what_cannot_be_decided_is_not_a_failure(probe, model_source, lines, undecided):
    found = statuses(probe, model_source(**lines))
    assert {check: outcome.status for check, outcome in found.items()} == dict.fromkeys(undecided, Status.INCONCLUSIVE)


def test_a_scripted_model(probe, model_source):
    found = statuses(probe, model_source().replace("return Model()", "return torch.jit.script(nn.Linear(4, 4))"))
    assert {check: outcome.status for check, outcome in found.items()} == {"pickle": Status.INCONCLUSIVE}


def test_a_branch_on_a_shape_is_no_fault_of_a_trace(probe, model_source):
    source = model_source(forward="assert x.isfinite().all()\nif x.size(1) == 4:\n    x = self.linear(x)\nreturn x")
    assert probe(source, "trace").status is Status.PASSED


def test_a_trace_may_change_the_containers_of_the_output(probe, model_source):
    top = "class Out(dict):\n    def __init__(self, **items):\n        self.update(items), vars(self).update(items)"
    source = model_source(top, forward="return Out(y=self.linear(x), rows=x.size(0))")
    assert probe(source, "trace").status is Status.PASSED


def test_a_capture_of_a_random_model_is_not_blamed(probe, model_source):
    source = model_source(forward="return x * np.random.default_rng().random()")
    assert probe(source, "trace").status is Status.INCONCLUSIVE


TRAINING_CHECKS = ("gradients", "batch", "half", "state-dict", "finite")
SEQUENCE_FIRST = "(torch.randn(5, 2, 4),)"
EXPERTS = """\
choice = self.linear(x).softmax(1)[:, :2].max(1)
out = torch.zeros_like(x)
for index, expert in enumerate(self.experts):
    rows = choice.indices == index
    if rows.any():
        out[rows] = (expert(x[rows]) * choice.values[rows, None]).to(out.dtype)
return out"""


def sound(undecided="", **lines):
    """A correct model, with the checks that cannot tell."""
    return lines, undecided.split()


SOUND = {
    "dropout and batch norm": sound(
        init="self.net = nn.Sequential(nn.BatchNorm1d(4), nn.ReLU(True), nn.Dropout(), nn.Softmax(1))",
        forward="return self.net(self.linear(x))",
    ),
    "batch too small to train on": sound(
        init="self.norm = nn.BatchNorm1d(4)", forward="return self.norm(self.linear(x))", inputs="(torch.randn(1, 4),)"
    ),
    "frozen teacher": sound(
        init="self.teacher = nn.Linear(4, 4).requires_grad_(False)",
        forward="with torch.no_grad():\n    target = self.teacher(x)\nreturn self.linear(x) - target",
    ),
    "all frozen": sound("gradients", init="self.requires_grad_(False)"),
    "layer that starts at zero": sound(
        init="self.out = nn.Linear(4, 4, bias=False)\nnn.init.zeros_(self.out.weight)",
        forward="return x + self.out(self.linear(x))",
    ),
    "weights kept in the graph by a zero": sound(forward="return x + 0 * self.linear.weight.sum() * self.linear.bias"),
    "straight through": sound(forward="y = self.linear(x)\nreturn y + (y.round() - y).detach()"),
    "dropped layer": sound(forward="return x if self.training and random.random() > 0.5 else self.linear(x)"),
    "head for training": sound(forward="return (x * 2, self.linear(x)) if self.training else x * 2"),
    "expert without a token": sound(
        "gradients", init="self.experts = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))", forward=EXPERTS
    ),
    "expert that is skipped for an empty selection": sound(
        "gradients",
        init="self.experts = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))",
        forward=EXPERTS.replace("rows.any()", "len(x[rows])"),
    ),
    "function transform": sound(forward="return self.linear(torch.func.vmap(torch.func.grad(torch.sum))(x) * x)"),
    "optional input": sound(
        "gradients", more="extra=None", forward="if extra is None:\n    return x * 2\nreturn self.linear(extra)"
    ),
    "shared table before the batch": sound(
        more="samples",
        forward="return (self.linear(samples) @ x.T).softmax(1)",
        inputs="(torch.randn(5, 4), torch.randn(3, 4))",
    ),
    "head chosen by name": sound(
        "gradients",
        init="self.heads = nn.ModuleDict({'a': nn.Linear(4, 1), 'b': nn.Linear(4, 2)})",
        forward="return self.heads['a'](self.linear(x))",
    ),
    "loss kept in an attribute": sound("gradients", forward="self.penalty = self.linear(x).sum()\nreturn x * 2"),
    "integers in and out": sound(
        "gradients",
        init="self.embed = nn.Embedding(9, 4, sparse=True)",
        forward="return self.linear(self.embed(x)).argmax(2)",
        inputs="(torch.randint(9, (2, 5)),)",
    ),
    "tied weights": sound(
        init="self.embed = nn.Embedding(4, 4, padding_idx=0)\nself.linear.weight = self.embed.weight",
        forward="return self.linear(self.embed(x)).flatten(0, 1)",
        inputs="(torch.randint(4, (2, 5)),)",
    ),
    "keywords in and a dataclass out": sound(
        top="@dataclasses.dataclass\nclass Out:\n    loss: object\n    extra: dict",
        more="labels, scale",
        forward="y = self.linear(x) * scale\n"
        "return Out(F.cross_entropy(y, labels), {'y': y, 'rows': len(y), 'no': None})",
        inputs="{'labels': torch.tensor([1, 0, 2]), 'x': torch.randn(3, 4), 'scale': 0.5}",
    ),
    "scalar loss": sound("batch", forward="return self.linear(x).square().mean()"),
    "table of all pairs": sound("batch", forward="y = self.linear(x)\nreturn (y @ y.T).softmax(1)"),
    "sequence-first recurrence": sound(
        init="self.rnn = nn.LSTM(4, 4)",
        more="state",
        forward="return self.rnn(self.linear(x), (state, state))",
        inputs="(torch.randn(5, 2, 4), torch.randn(1, 2, 4))",
    ),
    "sequence-first classifier": sound(
        init="self.rnn = nn.GRU(4, 4)", forward="return self.linear(self.rnn(x)[0][-1])", inputs=SEQUENCE_FIRST
    ),
    "sequence-first attention": sound(
        init="self.layer = nn.TransformerEncoderLayer(4, 2, 8)",
        more="padding",
        forward="return self.layer(self.linear(x), src_key_padding_mask=padding)",
        inputs="(torch.randn(3, 2, 4), torch.tensor([[False, False, True], [False] * 3]))",
    ),
    "sequence-first loop": sound(
        forward="state, states = 0, []\nfor step in x:\n    state = self.linear(step + state).tanh()\n"
        "    states.append(state)\nreturn torch.stack(states)",
        inputs=SEQUENCE_FIRST,
    ),
    "sequence-first by name": sound(
        forward="batch_size = x.size(1)\nreturn self.linear(x).softmax(0)", inputs="(torch.randn(2, 5, 4),)"
    ),
    "short sequences first": sound(
        "batch",
        init="self.rnn = nn.RNN(4, 4)",
        forward="return self.rnn(self.linear(x))",
        inputs="(torch.randn(2, 5, 4),)",
    ),
    "shared mask of the batch's size": sound(
        more="mask",
        forward="return F.scaled_dot_product_attention(self.linear(x), x, x, mask)",
        inputs="(torch.randn(3, 3, 4), torch.full((3, 3), -torch.inf).triu(1))",
    ),
    "lengths in a list": sound(
        "batch",
        more="lengths",
        forward="return torch.stack([self.linear(x[row, :n]).mean(0) for row, n in enumerate(lengths)])",
        inputs="(torch.randn(2, 5, 4), [5, 3])",
    ),
    "one vector": sound("batch", inputs="(torch.randn(4),)"),
    "one sequence": sound("batch", init="self.rnn = nn.GRU(4, 4)", forward="return self.rnn(self.linear(x))"),
    "one image": sound(
        "batch",
        init="self.conv = nn.Conv2d(3, 3, 2)",
        forward="return self.conv(self.linear(x))",
        inputs="(torch.randn(3, 4, 4),)",
    ),
    "one graph": sound(
        "batch",
        more="edges",
        forward="y = self.linear(x)\nreturn y.index_add(0, edges[1], y[edges[0]])",
        inputs="(torch.randn(3, 4), torch.tensor([[0, 1, 2, 2], [1, 2, 0, 1]]))",
    ),
    "masked logits": sound(
        init="self.register_buffer('mask', torch.tensor([0, 0, 0, -torch.inf]), persistent=False)",
        forward="y = self.linear(x)\nz = y.clone()\nz[:, 0] = float('-inf')\nallowed = x.new_tensor([1, 0, 1, 1])\n"
        "return y.masked_fill(x > 1, -torch.inf), (y + self.mask).log_softmax(1), z, y + allowed.log()",
    ),
    "NaN that is replaced": sound(forward="return self.linear(x.log().nan_to_num())"),
    "missing values": sound("finite", inputs="(torch.tensor([[1, 2, 3, torch.nan], [1, 2, 3, 4]]),)"),
    "lazy layers": sound(
        init="self.net = nn.Sequential(nn.LazyLinear(2), nn.LazyBatchNorm1d())",
        forward="return self.net(self.linear(x))",
    ),
    "constants that are drawn with a seed": sound(
        init="self.keys = torch.randn(4, generator=torch.Generator().manual_seed(3))",
        forward="return self.linear(x * self.keys.to(x))",
    ),
    "random output": sound(forward="y = self.linear(x)\nreturn y + torch.randn_like(y)"),
    "distribution": sound(forward="return torch.distributions.Normal(self.linear(x), 1.0)"),
    "chance without a seed": sound(
        "batch state-dict", forward="return self.linear(x) * np.random.default_rng().random()"
    ),
    "streaming state": sound(
        init="self.last = None",
        forward="y = self.linear(x if self.last is None else x + self.last)\nself.last = y.detach()\nreturn y",
    ),
    "Fourier transform": sound("half", forward="return self.linear(torch.fft.irfft(torch.fft.rfft(x)))"),
    "float32 on purpose": sound(
        forward="with torch.autocast('cuda', enabled=False):\n    y = x.float().softmax(1) * torch.ones(4)\n"
        "return self.linear(y.to(x.dtype) * torch.tensor(2.0)).float()"
    ),
    "reentrant checkpointing": sound(
        top="from torch.utils.checkpoint import checkpoint",
        forward="return checkpoint(self.linear, self.linear(x), use_reentrant=True)",
    ),
    "spectral norm": sound(init="nn.utils.parametrizations.spectral_norm(self.linear)"),
    "old weight norm": sound(init="nn.utils.weight_norm(self.linear)"),
    "lambda that holds the model": sound(
        init="self.run = lambda x: self.linear(x)", forward="return self.run(x.mul_(2))"
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_the_other_checks_pass_or_cannot_tell(probe, model_source, name):
    lines, undecided = SOUND[name]
    found = statuses(probe, model_source(**lines), TRAINING_CHECKS)
    assert {check: outcome.status for check, outcome in found.items()} == dict.fromkeys(
        undecided, Status.INCONCLUSIVE
    ), found


@pytest.mark.parametrize("name", WHOLE_FILES)
def test_the_other_checks_fail_no_whole_model(probe, name):
    found = statuses(probe, WHOLE_FILES[name], TRAINING_CHECKS)
    assert [outcome for outcome in found.values() if outcome.status is Status.FAILED] == []


def test_a_layer_that_only_a_helper_for_other_inputs_uses(probe, model_source):
    source = model_source(more="extra=None", forward="return x * 2 if extra is None else self.embed(extra)")
    source = source.replace("def make", "    def embed(self, extra):\n        return self.linear(extra)\n\ndef make")
    assert probe(source, "gradients").status is Status.INCONCLUSIVE
    assert probe(source.replace("self.embed(extra)", "extra"), "gradients").status is Status.FAILED
