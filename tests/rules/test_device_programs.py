"""Whole programs for TL201 to TL203, each run on two devices to show that it is what it is said to be."""

import textwrap

import pytest

from tests.linting import check, failure_of, fix, snippet

CODES = "TL201,TL202,TL203"


def block(code, depth):
    return textwrap.indent(textwrap.dedent(code).strip("\n"), "    " * depth)


def program(forward, init="", methods="", top=""):
    return f"""\
import numpy as np
import torch
import torch.utils.checkpoint
from torch import nn
{block(top, 0)}
class Net(nn.Module):
    def __init__(self, option):
        super().__init__()
        self.option = option
        self.fc = nn.Linear(3, 3)
{block(init, 2)}
{block(methods, 1)}
    def forward(self, x, **kwargs):
{block(forward, 2)}
for device in ("cpu", "meta"):
    Net([1.0, 2.0, 3.0]).to(device)(torch.ones(3, 3, device=device))
"""


BUGS = {
    "dict": program("""
        state = {"mask": torch.ones(3), "n": 2}  # expect: TL202
        return x * state["mask"] + self.fc(x)
        """),
    "dict-store": program("""
        state = {}
        state["mask"] = torch.ones(3)  # expect: TL202
        return self.fc(x) * state["mask"]
        """),
    "dict-call": program("""
        state = dict(mask=torch.ones(3), n=2)  # expect: TL202
        return self.fc(x) * state["mask"]
        """),
    "cache": program(
        """
        n = x.size(-1)
        if n not in self.cache:
            self.cache[n] = torch.ones(n, n).tril()  # expect: TL202
        return self.fc(x) * self.cache[n]
        """,
        init="self.cache = {}",
    ),
    "dict-total": program("""
        d = {"loss": torch.zeros(1)}  # expect: TL202
        d["loss"] = d["loss"] + self.fc(x)
        return d
        """),
    "dict-from-helper": program(
        """
        s = self.state()
        return self.fc(x) + s["h"]
        """,
        methods="""
        def state(self):
            return {"h": torch.zeros(3), "step": 0}  # expect: TL202
        """,
    ),
    "default-of-get": program("""
        mask = kwargs.get("mask", torch.ones(3))  # expect: TL202
        return self.fc(x) * mask
        """),
    "insert": program("""
        rows = list(x)
        rows.insert(0, torch.zeros(3))  # expect: TL202
        return torch.stack(rows)
        """),
    "literal-to-helper": program(
        'return self.fc(x) * self.mask(3, "cuda")  # expect: TL201',
        methods="""
        def mask(self, n, device):
            return torch.ones(n, device=device)
        """,
    ),
    "default-cuda": program(
        "return self.fc(x) * ramp(3)  # expect: TL201",
        top="""
        def ramp(n, device="cuda"):
            return torch.arange(n, device=device)
        """,
    ),
    "default-cpu": program(
        "return self.fc(x) * ramp(3)  # expect: TL201",
        top="""
        def ramp(n, device="cpu"):
            return torch.arange(n).to(device)
        """,
    ),
    "default-none": program(
        """
        y = x + ramp(3, x.device)
        return y * ramp(3)  # expect: TL202
        """,
        top="""
        def ramp(n, device=None):
            return torch.arange(n, device=device) * torch.ones(n, device=device)
        """,
    ),
    "met-in-helper": program(
        "return shift(self.fc(x))  # expect: TL201",
        top="""
        def shift(t, device="cpu"):
            return t + torch.arange(3, device=device)
        """,
    ),
    "constant-to-helper": program(
        "return x + ramp(3, device=DEV)  # expect: TL201",
        top="""
        DEV = torch.device("cuda")
        def ramp(n, *, device):
            return torch.arange(n).to(device)
        """,
    ),
    "sample": program("""
        eps = torch.distributions.Normal(0, 1).sample(x.shape)  # expect: TL202
        return self.fc(x) + eps
        """),
    "stored-distribution": program(
        "return self.fc(x) + self.noise.sample(x.shape)  # expect: TL202",
        init="self.noise = torch.distributions.Normal(0.0, 1.0)",
    ),
    "distribution-of-tensors": program("""
        prior = torch.distributions.Normal(torch.zeros(3), torch.ones(3))  # expect: TL202
        return self.fc(x) + prior.rsample()
        """),
    "log-prob": program(
        """
        prior = D.Normal(torch.zeros(3), 1., validate_args=False)  # expect: TL202
        return prior.log_prob(self.fc(x))
        """,
        top="import torch.distributions as D",
    ),
    "kl-divergence": program(
        """
        q = Normal(self.fc(x), x.exp(), validate_args=False)
        return kl_divergence(q, Normal(torch.zeros(3), torch.ones(3), validate_args=False))  # expect: TL202
        """,
        top="from torch.distributions import Normal, kl_divergence",
    ),
    "stored-distribution-of-tensors": program(
        "return x * self.u.sample()  # expect: TL202",
        init="self.u = Uniform(torch.zeros(3), torch.ones(3))",
        top="from torch.distributions.uniform import Uniform",
    ),
    "block-diag": program("return x + torch.block_diag(torch.ones(1, 1), torch.ones(2, 2))  # expect: TL202"),
    "fft": program("""
        spectrum = torch.fft.fft(x)
        return spectrum * torch.fft.fftfreq(3)  # expect: TL202
        """),
    "numpy-random": program(
        "return x + torch.tensor(np.random.normal(size=(3, 3)), dtype=torch.float32)  # expect: TL202"
    ),
    "numpy-elementwise": program("return x + torch.tensor(np.sin(np.arange(3)))  # expect: TL202"),
    "checkpoint": program(
        "return torch.utils.checkpoint.checkpoint(self.block, x, torch.ones(3), use_reentrant=False)  # expect: TL202",
        methods="""
        def block(self, x, mask):
            return self.fc(x) * mask
        """,
    ),
    "appended-blocks": program(
        """
        mask = torch.eye(3).bool()  # expect: TL202
        for block in self.blocks:
            x = block(x, mask)
        return x
        """,
        init="""
        self.blocks = nn.ModuleList()
        for _ in range(2):
            self.blocks.append(Block())
        """,
        top="""
        class Block(nn.Module):
            def forward(self, x, mask):
                return x.masked_fill(mask, 0)
        """,
    ),
    "layer-by-name": program(
        "return self.rnn(x, torch.zeros(1, 3))  # expect: TL202", init='self.rnn = getattr(nn, "GRU")(3, 3)'
    ),
    "layer-by-class": program(
        "return self.rnn(x, torch.zeros(1, 3))  # expect: TL202",
        init="""
        kind = nn.GRU if option else nn.RNN
        self.rnn = kind(3, 3)
        """,
    ),
    "stored-argument": program(
        "return x - self.mean", init="self.mean = torch.tensor(option).view(1, 3)  # expect: TL203"
    ),
    "layer-of-two-classes": program(
        "return self.block(x, torch.ones(3))  # expect: TL202",
        init="self.block = Scale() if option else Skip()",
        top="""
        class Scale(nn.Module):
            def forward(self, x, mask):
                return x.float() * mask
        class Skip(nn.Module):
            def forward(self, x, mask):
                return x
        """,
    ),
    "test-of-a-placed-tensor": program("""
        bias = torch.ones(3, device=x.device) if self.option else None
        if bias is not None:
            return x + bias + torch.ones(3)  # expect: TL202
        """),
    "move-in-other-branch": program("""
        if self.option:
            bias = torch.ones(3)  # expect: TL202
        else:
            bias = x[0]
            bias = bias.clamp(0, 1)
        return x + bias
        """),
}

LOOK_ALIKES = {
    "other-key": program("""
        state = {"index": torch.arange(2), "h": self.fc(x)}
        return (x + state["h"])[state["index"]]
        """),
    "entry-moved": program("""
        state = {"mask": torch.ones(3)}
        state["mask"] = state["mask"].to(x.device)
        return self.fc(x) * state["mask"]
        """),
    "entries-moved": program("""
        state = {"mask": torch.ones(3)}
        for key in state:
            state[key] = state[key].to(x.device)
        return self.fc(x) * state["mask"]
        """),
    "items-moved": program("""
        state = [torch.ones(3), torch.ones(3)]
        for i in range(2):
            state[i] = state[i].to(x.device)
        return self.fc(x) * state[0]
        """),
    "update": program("""
        d = {"m": torch.ones(3)}
        d.update({k: v.to(x.device) for k, v in d.items()})
        return self.fc(x) * d["m"]
        """),
    "moved-in-place-by-helper": program(
        """
        d = {"m": torch.ones(3)}
        n = send(d, x.device)
        return self.fc(x) * d["m"] * n
        """,
        top="""
        def send(d, device):
            for k in d:
                d[k] = d[k].to(device)
            return len(d)
        """,
    ),
    "moved-if-tensor": program("""
        d = {"m": torch.ones(3)}
        d = {k: v.to(x.device) if torch.is_tensor(v) else v for k, v in d.items()}
        return self.fc(x) * d["m"]
        """),
    "inner-entry-moved": program("""
        d = {"inner": {"m": torch.ones(3)}}
        d["inner"]["m"] = d["inner"]["m"].to(x.device)
        return self.fc(x) * d["inner"]["m"]
        """),
    "overridden-by-star": program("""
        d = {"m": torch.ones(3), **{"m": x}}
        return self.fc(x) * d["m"]
        """),
    "overridden-by-union": program("""
        d = {"m": torch.ones(3)}
        d |= {"m": x}
        return self.fc(x) * d["m"]
        """),
    "key-rebound": program("""
        d = {"b": x}
        for k in ["a"]:
            d[k] = torch.arange(3)
        for k in ["b"]:
            x = self.fc(x) * d[k]
        return x
        """),
    "moved-by-other-method": program(
        """
        self.fill()
        self.d["m"] = self.d["m"].to(x.device)
        return self.fc(x) * self.d["m"]
        """,
        methods="""
        def fill(self):
            self.d = {"m": torch.ones(3)}
        """,
    ),
    "distribution-moved-by-hand": program(
        """
        self.N.loc = self.N.loc.to(x.device)
        self.N.scale = self.N.scale.to(x.device)
        return x + self.N.rsample(x.shape)
        """,
        init="self.N = Normal(0, 1)",
        top="from torch.distributions import Normal",
    ),
    "distribution-of-input": program(
        """
        q = D.Normal(self.fc(x), 1.0, validate_args=False)
        return x + q.rsample()
        """,
        top="import torch.distributions as D",
    ),
    "log-prob-of-numbers": program(
        "return D.Normal(0., 1., validate_args=False).log_prob(x)", top="import torch.distributions as D"
    ),
    "scalar-sample": program("return self.fc(x) * torch.distributions.Beta(1.0, 1.0).sample()"),
    "scalar-category": program("return x * torch.distributions.Categorical(torch.ones(3)).sample()"),
    "empty-size": program("return x * torch.distributions.Beta(1., 1.).sample(torch.Size())"),
    "empty-shape": program(
        "return x * self.draw()",
        methods="""
        def draw(self, shape=()):
            return torch.distributions.Beta(1., 1.).sample(shape)
        """,
    ),
    "number-only-by-default": program(
        "return x * self.noise(x)",
        methods="""
        def noise(self, mean=0.0):
            return torch.distributions.Normal(mean, 1., validate_args=False).rsample((1,))
        """,
    ),
    "default-overridden": program(
        "return self.fc(x) * ramp(3, x.device)",
        top="""
        def ramp(n, device="cuda"):
            return torch.arange(n, device=device)
        """,
    ),
    "helper-result-moved": program(
        "return x * ramp(3).to(x.device)",
        top="""
        def ramp(n, device="cpu"):
            return torch.arange(n, device=device) * torch.ones(n, device=device)
        """,
    ),
    "helper-chooses": program(
        "return ramp(x)",
        top="""
        def ramp(x, device=None):
            device = device or x.device
            return x + torch.arange(3, device=device)
        """,
    ),
    "guarded-call": program(
        'return x + (ramp(3, "cuda") if x.is_cuda else ramp(3, x.device))',
        top="""
        def ramp(n, device):
            return torch.arange(n, device=device)
        """,
    ),
    "layer-picked": program(
        """
        for block in self.blocks:
            if isinstance(block, B):
                x = block(x, torch.arange(3))
        return self.blocks[1](x, torch.arange(3))
        """,
        init="self.blocks = nn.ModuleList([A(), B()])",
        top="""
        class A(nn.Module):
            def forward(self, x, m):
                return x.float() * m
        class B(nn.Module):
            def forward(self, x, m):
                return x[m]
        """,
    ),
    "layer-unpacked": program(
        """
        a, b = self.blocks
        return b(x, torch.arange(3))
        """,
        init="self.blocks = nn.ModuleList([A(), B()])",
        top="""
        class A(nn.Module):
            def forward(self, x, m):
                return x.float() * m
        class B(nn.Module):
            def forward(self, x, m):
                return x[m]
        """,
    ),
    "device-given-to-test": program(
        """
        if fast(device=x.device):
            return x + torch.ones(3)
        return x
        """,
        top='def fast(device): return device.type == "cpu"',
    ),
    "device-of-new-tensor": program("""
        if torch.empty(0, device=x.device).is_cpu:
            return x + torch.ones(3)
        return x
        """),
}


@pytest.mark.parametrize("name", BUGS)
def test_bug_is_found_and_repaired(name):
    check(BUGS[name], CODES)
    assert failure_of(BUGS[name])
    assert failure_of(fix(BUGS[name], CODES)) is None


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alike(name):
    check(LOOK_ALIKES[name], CODES)
    assert failure_of(LOOK_ALIKES[name]) is None


def test_tensors_stored_together_have_no_fix():
    source = program("return (x - self.mean) / self.std", "self.mean, self.std = torch.zeros(3), 2  # expect: TL203")
    check(source, CODES)
    assert fix(source, CODES) == source


def test_forward_of_a_base_in_another_file(tmp_path):
    base = """
        class Base(nn.Module):
            def forward(self, x, mask):
                return x.masked_fill(mask, 0)
    """
    (tmp_path / "base.py").write_text(snippet(base))
    code = """
        import torch
        from base import Base
        class Causal(Base):
            def forward(self, x):
                return super().forward(x, torch.eye(3).bool())  # expect: TL202
    """
    check(code, CODES, tmp_path / "causal.py")
