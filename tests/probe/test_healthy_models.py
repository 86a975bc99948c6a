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
        ({"forward": "return x.to_sparse() @ self.linear.weight"}, ["device"]),
        ({"forward": "y = torch.zeros(3)\ny[0] = x[0, 0]\nreturn y.to(x.device)"}, ["device"]),
    ],
)
def test_what_cannot_be_decided_is_not_a_failure(probe, model_source, lines, undecided):
    found = statuses(probe, model_source(**lines))
    assert {check: outcome.status for check, outcome in found.items()} == dict.fromkeys(undecided, Status.INCONCLUSIVE)


def test_a_scripted_model(probe, model_source):
    found = statuses(probe, model_source().replace("return Model()", "return torch.jit.script(nn.Linear(4, 4))"))
    assert {check: outcome.status for check, outcome in found.items()} == {"pickle": Status.INCONCLUSIVE}


def test_lengths_taken_to_the_cpu_are_beyond_meta_but_no_failure(probe):
    outcome = probe(PACKING.replace("LENGTHS", "lengths.cpu()"), "device")
    assert outcome.status is Status.INCONCLUSIVE
    assert "no devices were mixed" in outcome.problems[0].message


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
