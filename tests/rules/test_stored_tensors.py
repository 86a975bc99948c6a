"""TL203: tensors that a module keeps in plain attributes."""

import textwrap

import pytest

from tests.linting import fix, lint, snippet


def module(init, forward="x + self.t", more="", base="nn.Module"):
    return snippet(
        f"class Net({base}):\n    def __init__(self, n, device):\n        super().__init__()\n"
        f"{textwrap.indent(init, ' ' * 8)}\n    def forward(self, x):\n        return {forward}\n{more}"
    )


@pytest.mark.parametrize(
    "source",
    [
        module("self.t = torch.ones(n)"),
        module("self.t = torch.ones(n, device=device)"),
        module("self.t = torch.ones(n).to(device)"),
        module("self.t = torch.arange(n).float().view(1, -1) / n", "x * self.t[:, :2]"),
        module("self.t = torch.eye(n)", "torch.matmul(x, self.t)"),
        module(
            "self.t = torch.tensor([1.0, 2.0])", "self.shift(x)", "    def shift(self, x):\n        return x - self.t"
        ),
        module("table = torch.zeros(n, 2)\ntable[0] = 1\nself.t = table.unsqueeze(0)"),
        module("self.t = table(n)", more="def table(n):\n    return torch.ones(n) * torch.arange(n)"),
        module("self.build(n)", more="    def build(self, n):\n        self.t = torch.ones(n)"),
        module("self.t = torch.ones(n)\nself.t = self.t * 2"),
        module("t = device\nself.t = t\nif self.t is None:\n    self.t = torch.eye(n)"),
        module("self.t = torch.ones(n, requires_grad=True).to(device)"),
        module("self.t = torch.tensor(1.0, requires_grad=True)"),
        module("self.t = torch.autograd.Variable(torch.ones(n), requires_grad=True)"),
        module("self.t = torch.ones(n, device=device).requires_grad_()"),
        module("self.t = torch.ones(n, device=device)\nself.t.requires_grad = True"),
    ],
)
def test_reported(source):
    assert len(lint(source, "TL203")) == 1


@pytest.mark.parametrize(
    "source",
    [
        module("self.t = torch.ones(n)", "x + self.t.to(x.device)"),
        module("self.t = torch.ones(n)", "x + self.t.type_as(x)"),
        module("self.t = torch.tensor(2.0)"),
        module("self.t = torch.arange(n)", "x[self.t]"),
        module("self.t = torch.ones(1)", "x * self.t.item()"),
        module("self.t = torch.ones(n)\nself.t = self.t.to(device)"),
        module("self.t = torch.ones(n)\nself.t = nn.Parameter(self.t)"),
        module("self.t = nn.Parameter(torch.ones(n, requires_grad=True))"),
        module("self.t = nn.Buffer(torch.ones(n))"),
        module("self.register_buffer('t', None)\nself.t = torch.ones(n)"),
        module("self.t = torch.ones(n)", more="    def place(self, x):\n        self.t = x"),
        module("self.t = torch.ones(n)", more="def place(net):\n    net.t = net.t.cuda()"),
        module("self.t = torch.ones(n)", more="    def _apply(self, fn): ..."),
        module("self.t = torch.ones(n)", base="object"),
        module("self.t = torch.ones(n, device=device, requires_grad=True)\nself.opt = torch.optim.SGD([self.t])"),
        module("self.t = torch.ones(1, requires_grad=True)", "torch.utils.checkpoint.checkpoint(self.f, x, self.t)"),
    ],
)
def test_look_alike(source):
    assert not lint(source, "TL203")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("self.t = torch.ones(n)  # why", 'self.register_buffer("t", torch.ones(n), persistent=False)  # why'),
        (
            "self.t: torch.Tensor = (\n  torch.ones(n)  # why\n)",
            'self.register_buffer("t", (\n  torch.ones(n)  # why\n), persistent=False)',
        ),
        (
            "if n: self.t = torch.ones(n)\nelse: self.t = None",
            'if n: self.register_buffer("t", torch.ones(n), persistent=False)\nelse: self.t = None',
        ),
        ("self.t = None\nif n: self.t = torch.ones(n)", None),
        ("self.t = torch.ones(n, requires_grad=True).to(device)", "self.t = nn.Parameter(torch.ones(n).to(device))"),
        ("self.t = torch.ones(n, requires_grad=True)\nself.t = self.t.to(device)", None),
    ],
)
def test_fix(before, after):
    assert lint(module(before), "TL203")
    assert fix(module(before), "TL203") == module(after or before)


def test_no_buffer_for_a_mangled_name_or_a_tensor_that_numpy_reads():
    for source in (
        module("self.__t = torch.ones(n)", "x + self.__t"),
        module("self.t = torch.ones(n)", "x + self.t, self.t.numpy()"),
    ):
        assert [each.fix for each in lint(source, "TL203")] == [None]


OPTIONAL_WEIGHT = (
    "self.on = on = n > 1\nif self.on:\n    self.t = nn.Parameter(torch.ones(3))\nelse:\n    self.t = torch.zeros(3)"
)


@pytest.mark.parametrize(
    ("forward", "count"),
    [
        ("x + self.t", 1),
        ("x if self.on else x + self.t", 1),
        ("x + self.t if self.on else x", 0),
        ("x + self.t if self.t.requires_grad else x", 0),
        ("shift(x, self.t)", 0),
    ],
)
def test_a_stand_in_for_an_optional_weight_counts_only_where_it_is_used(forward, count):
    helper = "def shift(x, bias):\n    if bias.requires_grad:\n        return x + bias\n    return x"
    assert len(lint(module(OPTIONAL_WEIGHT, forward, helper), "TL203")) == count


@pytest.mark.parametrize(
    ("init", "forward", "count"),
    [
        ("self.t = torch.cdist(n, n)", "x + self.t", 1),
        ("self.register_buffer('b', torch.ones(3))\nself.t = self.b * 2", "x + self.t", 1),
        ("self.t = [torch.ones(3) for _ in range(n)]", "x + self.t[0]", 1),
        ("self.t = n", "x + self.t", 0),
        ("self.device = device\nself.t = torch.ones(n, device=device)", "x + self.t", 0),
        ("self.t = torch.ones(n, device=DEVICE)", "x + self.t", 0),
        ("self.f = nn.Linear(n, n).to(device)\nself.t = torch.ones(n, device=device)", "x + self.t", 0),
        ("self.add_state('t', 0)\nself.t = torch.ones(n)", "x + self.t", 0),
    ],
)
def test_what_a_constructor_derives_or_places(init, forward, count):
    assert len(lint(module(init, forward), "TL203")) == count


def cache(test, more=""):
    filling = f"    def get(self, x):\n        if {test}:\n            self.size = x.size(0)\n"
    filling += "            self.t = torch.ones(x.size(0), device=x.device)\n        return self.t\n"
    return module("self.t = None\nself.size = 0", "x + self.get(x)", filling + more)


@pytest.mark.parametrize(
    ("source", "count"),
    [
        (cache("self.t is None"), 1),
        (cache("self.size != x.size(0)"), 1),
        (cache("not hasattr(self, 't')"), 1),
        (cache("self.t is None or self.t.device != x.device"), 0),
        (cache("self.training"), 0),
        (cache("self.t is None", "    def reset(self):\n        self.t = None"), 0),
        (cache("self.t is None").replace("return self.t", "return self.t.to(x.device)"), 0),
    ],
)
def test_a_cache_that_does_not_check_its_device(source, count):
    assert len(lint(source, "TL203")) == count


@pytest.mark.parametrize(("flag", "count"), [("False", 1), ("n.is_learned", 0)])
def test_a_copy_of_unknown_data_is_no_weight_if_it_takes_no_gradient(flag, count):
    source = module(
        f"self.proj = nn.Linear(2, 2)\nself.t = torch.tensor(n.points, requires_grad={flag})", "x + self.t[0:2]"
    )
    assert len(lint(source, "TL203")) == count
