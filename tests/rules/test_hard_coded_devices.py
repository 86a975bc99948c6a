"""TL201 outside the tensors that `forward` makes: moves, constructors, functions and programs."""

import pytest

from tests.linting import check, fix, lint, snippet
from tests.rules.test_devices import module

LAYER = """
class Net(nn.Module):
    def __init__(self{parameters}):
        super().__init__()
        {line}

    def forward(self, x):
        return x * self.ramp
"""


def layer(line, parameters=""):
    return snippet(LAYER.format(line=line, parameters=parameters))


def severities(code):
    return [found.severity for found in lint(snippet(code), "TL201")]


@pytest.mark.parametrize(
    ("code", "severity"),
    [
        ("def shift(x):\n    return x.view(-1) + torch.ones(3).cuda()", "warning"),
        ("def ramp(n):\n    return torch.arange(n, device='cuda') / n", "warning"),
        ("def shift(x):\n    return x.view(-1) + torch.ones(3).cuda() + torch.ones(3, device=x.device)", "error"),
        ("def run(model, x, device):\n    model.to(device)\n    return model(x.cuda())", "error"),
        ("def load(device):\n    model = nn.Linear(3, 3).cuda()\n    return model(torch.ones(3).to(device))", "error"),
        (
            "class Trainer:\n    def fit(self):\n        self.model.to(self.device)\n"
            "    def step(self, batch):\n        return self.model(batch.cuda())",
            "error",
        ),
        (
            "def extract(x, use_cuda):\n    return x.cuda() if use_cuda else x\n"
            "def vote(labels):\n    return torch.zeros(3).cuda() + labels.view(-1)\n"
            "if __name__ == '__main__':\n    vote(load())",
            "warning",
        ),
        (
            "def one_hot(x, device='cuda'):\n    return torch.zeros(3, device=device).scatter_(0, x.view(-1), 1)\n"
            "class Mix:\n    def __call__(self, target):\n        return one_hot(target)",
            "warning",
        ),
        (
            "class Tagger(nn.Module):\n    def predict(self, x, mask):\n        if torch.cuda.is_available():\n"
            "            mask = mask.cuda()\n        return x * mask",
            "warning",
        ),
        ("def levels(y):\n    return torch.Tensor([0.1, 0.9], device=y.device)", "error"),
    ],
)
def test_evidence_decides_the_severity(code, severity):
    assert severities(code) == [severity]


@pytest.mark.parametrize(
    "code",
    [
        "def train(model, loader):\n    for x in loader:\n        model(x.cuda()).backward()",
        "def train(loader):\n    model = nn.Linear(3, 3).cuda()\n    return model(torch.ones(3).cuda())",
        LAYER.format(line="self.ramp = nn.LogSoftmax(1).cuda()", parameters=""),
        "def shift(x):\n    assert torch.cuda.is_available()\n    return x.view(-1) + torch.ones(3).cuda()",
        "def to_gpu(x):\n    return x.float().cuda()",
        "def total(n):\n    t = torch.tensor([n]).cuda()\n    torch.distributed.all_reduce(t)\n    return t",
        "def time(x):\n    y = x.view(-1) + torch.ones(3).cuda()\n    torch.cuda.synchronize()\n    return y",
        "import pytest, torch\ndef make(n):\n    return torch.ones(n).cuda()",
        "def pick(x):\n    try:\n        return x.view(-1) + torch.ones(3).cuda()\n    except Exception:\n        pass",
        "device = 'cuda' if torch.cuda.is_available() else 'cpu'\ndef ramp(x):\n    return x.view(-1).to(device)",
        "def run(model, x, rank):\n    model.to(f'cuda:{rank}')\n    return model(x.cuda())",
        "def scale(layers, x, device):\n    x = x.to(device)\n    for layer in layers:\n"
        "        layer.cuda()\n        layer.cpu()",
        "def levels(y):\n    return torch.Tensor([0.1], device='cpu'), torch.Tensor([0.1], device=None)",
        "class Batch:\n    def cuda(self):\n        self.x = self.x.cuda()\n"
        "    def to(self, device):\n        self.x = self.x.to(device)",
    ],
)
def test_code_that_chooses_the_gpu_itself(code):
    check(code, "TL201")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("self.ramp = torch.ones(3).cuda()", 'self.register_buffer("ramp", torch.ones(3), persistent=False)'),
        ("self.ramp = torch.ones(3, device='cuda')", 'self.register_buffer("ramp", torch.ones(3), persistent=False)'),
        ("self.ramp = nn.Parameter(torch.ones(3).cuda())", "self.ramp = nn.Parameter(torch.ones(3))"),
        ("self.ramp = nn.Linear(3, 3).cuda()", "self.ramp = nn.Linear(3, 3)"),
    ],
)
def test_a_constructor_leaves_the_device_to_the_module(before, after):
    assert fix(layer(before), "TL201", unsafe=False) == layer(before)
    assert fix(layer(before), "TL201") == layer(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("return self.proj(x.cuda())", "return self.proj(x.to(self.proj.weight.device))"),
        ("return self.proj(x).cuda()", "return self.proj(x)"),
        ("h = self.proj(x)\nh = h.cuda()\nreturn h", "h = self.proj(x)\nreturn h"),
        (
            "m = torch.ones(x.size(0))\nif x.is_cuda:\n    m = m.cuda()\nreturn x + m",
            "m = torch.ones(x.size(0))\nm = m.to(x.device)\nreturn x + m",
        ),
        (
            "m = torch.ones(x.size(0))\nreturn x + (m.cuda() if x.device.type == 'cuda' else m)",
            "m = torch.ones(x.size(0))\nreturn x + (m.to(x.device))",
        ),
    ],
)
def test_a_move_in_forward_follows_the_model(before, after):
    assert fix(module(before), "TL201") == module(after)


def test_two_moved_inputs_do_not_follow_each_other():
    fixed = fix(module("x = x.cuda()\ny = y.cuda()\nreturn self.proj(x + y)", "x, y"), "TL201")
    assert "cuda" not in fixed
    assert "y.device" not in fixed


def test_a_program_gets_the_device_that_it_chose():
    source = snippet("def run(model, x, device):\n    model.to(device)\n    return model(x.cuda())")
    assert fix(source, "TL201") == source.replace("x.cuda()", "x.to(device)")
