"""TL4 to TL6: what the code must show before a finding is an error, is reported at all, or gets a fix."""

import textwrap

import pytest

from tests.linting import failure_of, fix, lint, snippet


def function(body, parameters="x: torch.Tensor, device"):
    return snippet(f"def f({parameters}):\n{textwrap.indent(body, '    ')}")


def module(init, rest=""):
    head = "class Net(nn.Module):\n    def __init__(self, device, other: nn.Module):\n        super().__init__()\n"
    return snippet(f"{head}{textwrap.indent(init, ' ' * 8)}\n{rest}")


def verdicts(source, code):
    return [(found.severity, found.fix is not None) for found in lint(source, code)]


@pytest.mark.parametrize(
    ("body", "severity", "has_fix"),
    [
        ("x.clamp(0)\nreturn x", "error", True),
        ("device.scale.clamp(0)", "error", False),
        ("x.clamp(0)", "warning", False),
        ("torch.mm(x, x)", "warning", False),
        ("x.detach()\nreturn x", "warning", True),
        ("x.view(-1, 4)\nreturn x", "warning", False),
        ("x.unsqueeze(0).float()\nreturn x", "warning", False),
        ("x.to(device)\nreturn x", "warning", True),
        ("net = nn.Linear(1, 1).to(device)\nx.to(device)\nreturn net(x)", "error", True),
        ("net = nn.Linear(1, 1)\nnet.cuda()\nx.cuda()\nreturn net(x)", "error", True),
        ("net = make()\nx.cuda()\nreturn net(x)", "warning", False),
        ("net = nn.Linear(1, 1)\nx.half()\nreturn net(x)", "warning", False),
        ("x.cuda()\nreturn x.numpy()", "warning", False),
        ("x.cpu()\nreturn x.numpy()", "warning", True),
        ("x.to(device)\nreturn x + torch.ones(2)", "warning", False),
    ],
)
def test_a_discarded_result_is_judged_by_what_follows(body, severity, has_fix):
    assert verdicts(function(body), "TL404") == [(severity, has_fix)]


@pytest.mark.parametrize(
    ("scores", "axis"),
    [
        ("x.transpose(axis, 0).contiguous()", 0),
        ("torch.transpose(x, 1, axis) / 2", 1),
        ("x.movedim(axis, 0)", 0),
        ("x.transpose(axis, -1)", -1),
        ("x @ x.transpose(1, 2)", -1),
        ("nn.Linear(1, 1)(nn.Conv2d(1, 1, 1)(x).flatten(1))", -1),
        ("x.transpose(0, 1)", None),
        ("x.permute(2, 0, 1)", None),
        ("x.view(1, 2, 3, 4)", None),
        ("F.relu(nn.Conv2d(1, 1, 1)(x))", None),
        ("F.interpolate(x, 8)", None),
        ("nn.Sequential(nn.Conv2d(1, 1, 1), nn.ReLU())(x)", None),
    ],
)
def test_softmax_gets_the_axis_that_the_code_prepared(scores, axis):
    source = function(f"scores = {scores}\nreturn F.softmax(scores)", "x: torch.Tensor, axis")
    assert fix(source, "TL406") == (source if axis is None else source.replace("(scores)", f"(scores, dim={axis})"))


def test_softmax_speaks_of_three_dimensions_only_where_it_sees_them():
    flat, cube = lint(function("F.softmax(x.view(2, 2))\nF.softmax(x.view(2, 2, 1))"), "TL406")
    assert "3-D" not in flat.message and "this 3-D input over axis 0" in cube.message


@pytest.mark.parametrize(
    ("code", "body", "severity"),
    [
        ("TL408", "for p in other.parameters():\n    p.require_grad = False", "error"),
        ("TL408", "table = torch.zeros(2)\ntable.require_grad = True", "error"),
        ("TL408", "table = torch.zeros(2)\ntable.require_grad = False", "warning"),
        ("TL501", "self.a = [nn.Linear(1, 1)]", "error"),
        ("TL501", "self.a = [nn.Linear(width, 1) for width in other.widths]", "error"),
        ("TL501", "self.a = [nn.TransformerEncoder(other, 2)]", "warning"),
        ("TL507", "other.requires_grad = False", "error"),
        ("TL507", "other.requires_grad = True", "warning"),
    ],
)
def test_severity(code, body, severity):
    assert [found.severity for found in lint(module(body), code)] == [severity]


@pytest.mark.parametrize(
    ("rest", "severity"),
    [
        ("", "warning"),
        ("nn.ReLU().eval()", "warning"),
        ("Net().eval()", "error"),
        ("nn.Sequential(Net()).eval()", "error"),
    ],
)
def test_a_train_that_takes_no_mode_is_an_error_once_eval_is_called(rest, severity):
    source = snippet(f"class Net(nn.Module):\n    def train(self, data, rate):\n        return data\n{rest}")
    assert [found.severity for found in lint(source, "TL508")] == [severity]


@pytest.mark.parametrize(
    ("init", "is_lost"),
    [
        ("self.a = nn.Parameter(torch.ones(2, device=device)).to(device)", False),
        ("data = torch.ones(2).to(device) * 2\nself.a = nn.Parameter(data.view(1, 2)).to(device=device)", False),
        ("self.a = nn.Parameter(torch.log(torch.ones(2).to(device))[0].to(torch.half)).to(device)", False),
        ("self.a = nn.Parameter(torch.ones(2, dtype=torch.float64)).double()", False),
        ("self.a = nn.Parameter(torch.ones(2).to(device).half()).to(device, torch.half)", False),
        ("self.a = nn.Parameter(torch.ones(2).to('meta')).to(torch.device('meta'))", False),
        ("self.a = nn.Parameter(torch.ones(2).to(device)).to(device, torch.half)", True),
        ("self.a = nn.Parameter(torch.ones(2).half().to(device)).float()", True),
        ("data = torch.ones(2).to(device)\ndevice = 'meta'\nself.a = nn.Parameter(data).to(device)", True),
    ],
)
def test_a_conversion_with_nothing_to_do_keeps_the_parameter(init, is_lost):
    source = module(init)
    assert bool(lint(source, "TL502")) is is_lost
    assert (
        bool(failure_of(f"{source}\nassert Net('cpu', None).state_dict() and Net('meta', None).state_dict()"))
        is is_lost
    )


def test_layers_that_are_converted_from_anothers_may_only_be_run():
    converted = "class Fused(nn.Module):\n    def __init__(self, layer):\n        self.fc = nn.Linear(1, 1)"
    source = module("self.a = [Fused(layer) for layer in device.layers]", converted)
    assert [found.severity for found in lint(source, "TL501")] == ["warning"]


def test_a_frozen_parameter_is_not_said_to_miss_its_training():
    (found,) = lint(module("self.a = nn.Parameter(torch.ones(2), requires_grad=False).to(device)"), "TL502")
    assert found.message.endswith("is never saved or moved")


@pytest.mark.parametrize(
    ("init", "forward", "rest", "expected"),
    [
        ("pass", "pass", "", []),
        ("'Makes the layers.'", "raise NotImplementedError", "", []),
        ("...\n        self.fc = nn.Linear(1, 1)", "return self.fc(x)", "", []),
        ("pass", "return x", "", [("error", True)]),
        ("self.n = 1", "return x", "class Both(Net, nn.Linear): pass", [("error", False)]),
    ],
)
def test_an_outline_needs_no_initialiser(init, forward, rest, expected):
    source = f"class Net(nn.Module):\n    def __init__(self):\n        {init}\n"
    source += f"    def forward(self, x):\n        {forward}\n"
    assert verdicts(snippet(source + rest), "TL509") == expected


def test_one_models_softmax_is_reported_once_in_a_statement():
    net = "net = nn.Sequential(nn.Linear(1, 1), nn.Softmax(1))\n"
    twice = "F.cross_entropy({}, y) + F.cross_entropy({}, y)"
    assert len(lint(function(net + twice.format("net(a)", "net(b)"), "a, b, y"), "TL601")) == 1
    assert len(lint(function(twice.format("a.softmax(1)", "b.softmax(1)"), "a, b, y"), "TL601")) == 2


def test_a_fix_removes_the_import_that_it_leaves_unused():
    template = "from torch.nn.functional import cross_entropy{}\ndef f(x, y):\n    return cross_entropy({}, y)\n"
    assert fix(template.format(", softmax", "softmax(x, 1)"), "TL601") == template.format("", "x")


@pytest.mark.parametrize(
    ("keeping", "expected"),
    [
        ("total += extra.item() if phase else extra", []),
        ("if phase:\n    total += float(extra)\nelse:\n    total += extra", []),
        ("if not warm:\n    total += extra", []),
        ("total += extra", [("warning", False)]),
        ("total += loss", [("warning", True)]),
    ],
)
def test_a_term_that_may_be_a_number_is_never_detached(keeping, expected):
    step = "extra = 0.0\nif warm:\n    extra = F.l1_loss(net(x), x)\n"
    step += "loss = F.mse_loss(net(x), x) + extra\nloss.backward()\n"
    body = f"total = 0.0\nfor x in data:\n{textwrap.indent(step + keeping, '    ')}\nreturn total"
    assert verdicts(function(body, "net, data, warm, phase"), "TL602") == expected


def test_a_loss_of_unknown_make_is_not_safely_detached():
    source = "import torch\nfrom lessons import weight\nkept = []\nwhile True:\n    loss = weight * weight\n"
    (found,) = lint(f"{source}    loss.backward()\n    kept.append(loss)\n", "TL602")
    assert not found.fix.is_safe


@pytest.mark.parametrize(
    ("scoring", "is_reported"),
    [
        ("net.eval()", True),
        ("net = net.to('cpu')\nnet.eval()", True),
        ("switch(net)", True),
        ("net = copy.deepcopy(net)\nnet.eval()", False),
        ("net = nn.Dropout().to('cpu')\nnet.eval()", False),
        ("net = nn.Dropout()\nswitch(net)", False),
        ("for net in [nn.Dropout(), nn.ReLU()]:\n    net.eval()", False),
    ],
)
def test_eval_of_a_helpers_own_model_leaves_the_trained_one_alone(scoring, is_reported):
    source = f"""
import copy, torch
from torch import nn
def switch(module):
    module.eval()
def score(net):
{textwrap.indent(scoring, "    ")}
def fit(batches):
    net = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for batch in batches:
        net(batch).sum().backward()
        optimizer.step()
        score(net)
    return net
"""
    assert bool(lint(source, "TL609")) is is_reported
    assert bool(failure_of(f"{source}assert fit([torch.ones(2)]).training")) is is_reported
