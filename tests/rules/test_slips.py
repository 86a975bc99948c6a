"""TL402 to TL409: each form that is reported, its look-alikes, and the text of the fixes."""

import textwrap

import pytest

from scripts.no_project import NoProject
from tests.linting import check, fix, lint, snippet
from torchlint.config.options import LintOptions
from torchlint.engine import linting
from torchlint.findings import Severity
from torchlint.source.documents import Document

HEADER = "def f(x: torch.Tensor, y, mask, model):\n"


def function(body):
    return snippet(HEADER + textwrap.indent(body, "    ") + "\n    return x\n")


def reported(code, *bodies):
    @pytest.mark.parametrize("body", bodies)
    def test(body):
        assert [each.code for each in lint(function(body), code)] == [code]

    return test


def quiet(code, *bodies):
    @pytest.mark.parametrize("body", bodies)
    def test(body):
        assert not lint(function(body), code)

    return test


def fixed(code, *pairs):
    """An `after` of None means that it is reported with no fix."""

    @pytest.mark.parametrize(("before", "after"), pairs)
    def test(before, after):
        assert lint(function(before), code)
        assert fix(function(before), code) == function(after or before)
        assert fix(function(before), code, unsafe=False) == function(before)

    return test


def cells_reported(code, *cells):
    notebook = Document.notebook(dict(enumerate(cells, 1)))
    result = linting.lint(notebook, "notes.ipynb", LintOptions(frozenset({code})), NoProject())
    return [(each.place.cell, each.place.start.row) for each in result.diagnostics]


@pytest.mark.parametrize(
    ("code", "imports", "line"),
    [
        ("TL402", "from torch.cuda import is_available as has_gpu", "assert has_gpu"),
        ("TL402", "import torch.distributed as dist", "assert dist.is_initialized"),
        ("TL402", "import torch\nGPU = torch.cuda.is_available", "assert GPU"),
        ("TL403", "from torch import no_grad as frozen", "frozen()"),
        ("TL403", "from torch.cuda.amp import autocast", "autocast()"),
        ("TL404", "from torch import clamp as limit", "limit(x, 0)"),
        ("TL404", "from torch.nn.functional import relu", "relu(x)"),
        ("TL405", "from torch.nn import LeakyReLU as Act", "return Act(True)"),
        ("TL406", "from torch.nn.functional import softmax as normalise", "return normalise(x)"),
        ("TL406", "import torch as th", "return th.cross(x, x)"),
        ("TL409", "from torch import device as Place\nWHERE = Place('cpu')", "return WHERE == 'cpu'"),
    ],
)
def test_names_resolve_through_aliases(code, imports, line):
    check(f"{imports}\ndef f(x):\n    {line}  # expect: {code}", code)


@pytest.mark.parametrize(
    ("code", "source"),
    [
        ("TL402", "import os\ndef f(job):\n    job.step"),
        ("TL402", "import torch\nimport scripts.train\nscripts.train"),
        (
            "TL402",
            "try:\n    from torch.compiler import is_compiling\nexcept ImportError:\n    is_compiling = None\n"
            "import torch\nmodern = not is_compiling",
        ),
        ("TL404", "import pygame\ndef f(box, screen):\n    box.clamp(screen)"),
        ("TL404", "import torch\nimport numpy as np\ndef f(a):\n    np.squeeze(a)"),
        ("TL404", "import torch\nclass Deck:\n    def permute(self): ...\ndef f(deck):\n    deck.permute()"),
        ("TL404", "import torch\ndef test_runs():\n    x = torch.ones(2)\n    x.clamp(0)"),
        ("TL404", "import torch\ndef warm_up(a):\n    b = a + 1\n    torch.mm(a, b)"),
        ("TL406", "from scipy.special import softmax\nfrom numpy import cross\ny = softmax(cross(1, 2))"),
        ("TL407", "import torch\nimport numpy as np\na = np.zeros(3)\na[a > 0][0] = 1"),
        ("TL408", "import argparse\ndef f(options):\n    options.require_grad = True"),
    ],
)
def test_other_code_is_left_alone(code, source):
    check(source, code)


test_uncalled_function = reported(
    "TL402",
    "if torch.cuda.is_available: pass",
    "while not torch.distributed.is_initialized: pass",
    "assert torch.is_grad_enabled",
    "gpu = y and torch.cuda.is_available",
    "if y or torch.jit.is_scripting: pass",
    "gpu = bool(torch.cuda.is_available)",
    "gpu = torch.cuda.is_available\nname = 'cuda' if gpu else 'cpu'",
    "y = [each for each in y if torch.jit.is_tracing]",
    "if torch.distributed.get_rank == 0: pass",
    "if torch.cuda.is_available == True: pass",
    "if 1 < torch.cuda.device_count: pass",
    "if x.is_contiguous: pass",
    "if (x > 0).any: pass",
    "if x.dim == 2: pass",
    "model.eval",
    "model.train  # again",
    "y.optimizer.zero_grad; y.go()",
    "model(x).sum().backward",
    "torch.cuda.empty_cache",
    "try:\n    y.step\nexcept KeyboardInterrupt:\n    pass",
)
test_uncalled_function_look_alike = quiet(
    "TL402",
    "y(torch.cuda.is_available)",
    "check = y or torch.cuda.is_available",
    "if model.analysis(Training) and x.is_cuda: pass",
    "if x.dtype.is_floating_point or y.all or model.dim == 2: pass",
    "if torch.jit.is_tracing and torch.jit.is_tracing(): pass",
    "if torch.cuda.is_available is None or y == torch.cuda.is_available: pass",
    "try:\n    model.eval\nexcept AttributeError:\n    pass",
    "with y.raises(AttributeError):\n    model.step",
    "step = y.step",
)
test_uncalled_function_fix = fixed(
    "TL402",
    ("if not (torch.cuda.is_available): pass", "if not (torch.cuda.is_available()): pass"),
    ("(model\n    .eval\n)", "(model\n    .eval()\n)"),
    ("if y: model.eval  # why", "if y: model.eval()  # why"),
)

test_context_not_entered = reported(
    "TL403",
    "torch.no_grad()",
    "if y: torch.enable_grad()",
    "torch.inference_mode()",
    "torch.amp.autocast(\n    'cuda',\n)",
    "torch.autograd.no_grad()",
    "torch.cuda.device(0)",
    "with torch.set_grad_enabled(False) and y: pass",
    "frozen = torch.no_grad()\nwith frozen and y: pass",
)
test_context_look_alike = quiet(
    "TL403",
    "torch.set_grad_enabled(False)",
    "with y or torch.no_grad(): pass",
    "with y and torch.no_grad() or mask: pass",
    "with torch.set_grad_enabled(y and mask): pass",
    "frozen = torch.no_grad()",
    "y.enter_context(torch.no_grad())",
    "torch.no_grad().__enter__()",
    "with y.warns(UserWarning):\n    torch.autocast('cuda')",
    "with y.assertRaisesRegex(RuntimeError, 'no'):\n    torch.autocast('none')",
)
test_context_fix = fixed(
    "TL403",
    ("torch.no_grad()", None),
    ("with torch.no_grad() and y() as z: pass", "with torch.no_grad(), y() as z: pass"),
    ("with (torch.no_grad() and y) as z, mask: pass", "with torch.no_grad(), y as z, mask: pass"),
    (
        "with torch.no_grad() and torch.autocast('cpu') and y: pass",
        "with torch.no_grad(), torch.autocast('cpu'), y: pass",
    ),
    ("with torch.no_grad() and \\\n    y: pass", "with torch.no_grad(), \\\n    y: pass"),
    ("with (\n  torch.no_grad()  # why\n  and y\n): pass", "with (\n  torch.no_grad(),  # why\n  y\n): pass"),
    ("with (torch.no_grad()\n  and y) as z: pass", None),
    ("with mask and torch.no_grad() and y: pass", None),
)

test_discarded_result = reported(
    "TL404",
    *(f"y.{name}(0)" for name in ("masked_fill", "clamp", "unsqueeze", "squeeze", "permute", "type_as", "index_fill")),
    *(f"x.{name}()" for name in ("to", "cuda", "cpu", "half", "float", "detach", "view", "reshape", "add")),
    "y[0].weight.data.clamp(min=0)",
    "(x + 1).contiguous()",
    "torch.cat([x, y])",
    "F.relu(x, inplace=False)",
    "F.dropout(x, 0.5, True)",
    "for _ in range(3):\n    x.clamp(0)\n    y = model(x)",
    "for each in model.parameters():\n    each.data.clamp(0, 1)",
    "with torch.no_grad():\n    x.clamp(0)",
    "def clip(layer):\n    layer.weight.clamp(0)\nmodel.apply(clip)",
    "try:\n    y = 1\n    y = 2\n    x.clamp(0)\n    y = model(x)\nexcept OSError:\n    pass",
)
test_discarded_result_look_alike = quiet(
    "TL404",
    "model.to('cuda')",
    "model.half()",
    "y.detach(model)",
    "y.view()",
    "y.add(x)",
    "nn.Linear(2, 2).cuda()",
    "model.softmax(x)\nmodel.to('cuda')\nmodel.eval()",
    "y.size(0)\ny.to('cuda')\nmodel(y.edge_index)",
    "x.clamp_(0)",
    "x.backward()",
    "torch.add(x, 1, out=x)",
    "torch.add(x, 1, **y)",
    "F.relu(x, True)",
    "F.dropout(x, inplace=y)",
    "torch.manual_seed(0)",
    "torch.zeros(1).cuda()",
    "with y.raises(RuntimeError):\n    y = x\n    x.view(7)",
    "try:\n    x.view(-1)\nexcept RuntimeError:\n    pass",
    "try:\n    a = x + 1\n    b = a + 1\n    torch.mm(a, b)\n    return True\nexcept RuntimeError:\n    pass",
    "from time import monotonic as clock\nwhile clock() < y:\n    torch.mm(x, x)\n    mask += 1",
    "for _ in range(10):\n    torch.mm(x, x)",
    "start = y.perf_counter()\ntorch.mm(x, x)\ntook = y.perf_counter() - start",
    "for size in y:\n    torch.mm(x, size)\ntorch.cuda.synchronize()",
    "with torch.profiler.profile():\n    torch.mm(x, x)",
    "def work():\n    torch.mm(x, x)\ny.timeit(work)",
)
test_discarded_result_fix = fixed(
    "TL404",
    ("x.float().to(y)", "x = x.float().to(y)"),
    ("if y: x.abs(); pass", "if y: x = x.abs(); pass"),
    ("(x\n  .clamp(0)  # why\n)", "x = (x\n  .clamp(0)  # why\n)"),
    ("F.relu(x.float())", "x = F.relu(x.float())"),
    ("x[0].clamp(0)", None),
    ("x.sum().clamp(0)", None),
    ("torch.mm(x, y)", None),
    ("y.clamp(0)", None),
    ("for each in y:\n    each.clamp(0)", None),
    ("def inner():\n    x.clamp(0)\n    return x", None),
    ("w = torch.ones(2, requires_grad=True)\nw.to(y)\nmodel(w)", None),
)


def test_notebook_shows_the_last_line_of_a_cell():
    start = "import torch\nx = torch.ones(2)"
    assert cells_reported("TL404", start, "x.half()\nx.half()  # look\n", "for k in x:\n    x.clamp(k)") == [
        (2, 1),
        (3, 2),
    ]
    assert cells_reported("TL402", start, "x.backward\nx.backward") == [(2, 1)]


test_misplaced_argument = reported(
    "TL405",
    "nn.ELU(True)",
    "nn.CELU(False)",
    "nn.Dropout2d(True)",
    "nn.BatchNorm2d(y, 0.8)",
    "nn.InstanceNorm1d(y, True)",
    "nn.LayerNorm(y.width(1, 2), y.width(1, 2))",
    "nn.GroupNorm(2, y, y)",
    "nn.LazyBatchNorm2d(64)",
    "nn.L1Loss(size_average='sum')",
    "def block(fast=True):\n    return nn.LeakyReLU(fast)",
    "def loss(how='sum'):\n    return F.mse_loss(x, y, how)",
)
test_misplaced_argument_look_alike = quiet(
    "TL405",
    "nn.ReLU(True)",
    "nn.LeakyReLU(0.2, True)",
    "nn.LeakyReLU(y)",
    "nn.Dropout(False)",
    "nn.BatchNorm2d(y, 1e-3)",
    "nn.BatchNorm2d(y, mask)",
    "nn.BatchNorm2d(y, eps=0.8)",
    "nn.GroupNorm(y, y)",
    "nn.LayerNorm(*y, 1)",
    "nn.MSELoss(reduce=False)",
    "x.scatter_reduce(0, y, x, reduce='sum')",
)
test_misplaced_argument_fix = fixed(
    "TL405",
    ("nn.LeakyReLU(\n  (True),  # why\n)", "nn.LeakyReLU(\n  inplace=(True),  # why\n)"),
    ("F.leaky_relu(x, True)", "F.leaky_relu(x, inplace=True)"),
    ("F.dropout(x, True)", "F.dropout(x, training=True)"),
    ("nn.LeakyReLU(True, True)", None),
    ("nn.BatchNorm1d(y, 0.8)", None),
    ("nn.MSELoss('sum')", "nn.MSELoss(reduction='sum')"),
    ("nn.BCELoss(reduce = 'none')", "nn.BCELoss(reduction = 'none')"),
    ("nn.BCELoss(reduce='none', reduction='sum')", None),
    ("nn.BCELoss(reduce='none', size_average=False)", None),
    ("nn.BCELoss(reduce='False')", None),
)


def test_training_flag_as_a_rate():
    source = "class Net(nn.Module):\n    def forward(self, x):\n        return F.dropout(x, self.training)"
    assert "F.dropout(x, training=self.training)" in fix(snippet(source), "TL405")


@pytest.mark.parametrize(
    ("code", "body", "severity"),
    [
        ("TL405", "nn.LeakyReLU(True)", Severity.ERROR),
        ("TL405", "nn.ELU(True)", Severity.WARNING),
        ("TL405", "nn.MSELoss(reduce='mean')", Severity.WARNING),
        ("TL406", "F.softmax(x.view(2, 3, 4))", Severity.ERROR),
        ("TL406", "F.softmax(x)", Severity.WARNING),
    ],
)
def test_a_slip_that_may_be_harmless_is_a_warning(code, body, severity):
    assert [each.severity for each in lint(function(body), code)] == [severity.value]


test_implicit_dim = reported(
    "TL406", "F.log_softmax(x[0, 1])", "F.softmin(input=x)", "nn.Softmax()", "nn.Softmin(None)", "x.cross(y)"
)
test_implicit_dim_look_alike = quiet(
    "TL406",
    "F.softmax(x, y)",
    "F.softmax(x, dim=y)",
    "F.softmax(*y)",
    "nn.Softmax(**y)",
    "nn.Softmax(1)",
    "nn.Softmax2d()",
    "torch.cross(x, y, 1)",
    "torch.linalg.cross(x, y)",
    "model.softmax(x)",
    "model.cross(x)",
)
test_implicit_dim_fix = fixed(
    "TL406",
    ("nn.LogSoftmax()", "nn.LogSoftmax(dim=-1)"),
    ("F.softmax(x, None)", "F.softmax(x, -1)"),
    ("F.softmax(x, dim=None, dtype=y)", "F.softmax(x, dim=-1, dtype=y)"),
    ("torch.cross(\n  x,\n  y,  # why\n)", "torch.cross(\n  x,\n  y,  # why\n  dim=-1,\n)"),
    ("nn.Sequential(nn.Conv2d(1, 2, 1), nn.Softmax())", None),
    ("head = nn.Conv2d(1, 2, 1)\nF.softmax(head(x))", None),
)

test_write_to_copy = reported(
    "TL407",
    "x[x > 0][0] = 1",
    "x[~mask][:, 1] += 1",
    "x[[0, 2]][0] = 1",
    "x[:, [0, 2]][0] = 1",
    "x[0][y == 1][2][3] = 1",
    "x[(y > 0) & mask][0] = 1",
    "keep = x.isnan()\nx[keep][0] = 1",
    "x[torch.arange(2)][0] = 1",
    "y, x[x > 0][0] = 1, 2",
    "x[x < 0].zero_()",
    "x.data[x < 0].view(-1).clamp_(0)",
    "x[x < 0].data = y",
    "nn.init.zeros_(x[x < 0])",
    "y[y > 0][0] = 1",
)
test_write_to_copy_look_alike = quiet(
    "TL407",
    "x[x > 0] = 1",
    "x[0][x[0] > 0] = 1",
    "x[1:][0] = 1",
    "x[y][0] = 1",
    "x[mask].zero_()",
    "x[[0, slice(None)]][0] = 1",
    "x[x.argmax()][0] = 1",
    "for i in range(2):\n    x[~i][0] = 1",
    "y[len(mask) > 0][0] = 1",
    "y[~mask][0] = 1",
    "rows = [[0], [1]]\nrows[x.sum() > 0][0] = 1",
    "y = x[x > 0].add_(1)",
    "y = x[x > 0][0]",
)

test_require_grad = reported(
    "TL408",
    "x.require_grad = True",
    "for each in model.parameters(): each.required_grad = False",
    "model.layers[0].weight.require_grad = False",
    "y, x.require_grad = 1, True",
    "class Weight(nn.Parameter):\n    def freeze(self):\n        self.require_grad = False",
)
test_require_grad_look_alike = quiet(
    "TL408",
    "x.requires_grad = True",
    "print(y.require_grad)",
    "class Net(nn.Module):\n    def __init__(self):\n        self.require_grad = True\ny.require_grad = False",
    "class Options:\n    require_grad = True\nOptions().require_grad = False",
)
test_require_grad_fix = fixed(
    "TL408",
    ("x.require_grad = y.flag = False", "x.requires_grad = y.flag = False"),
    ("y = nn.Linear(1, 1)\ny.require_grad = False  # why", "y = nn.Linear(1, 1)\ny.requires_grad_(False)  # why"),
    ("x.data.require_grad = False", None),
)

test_device_and_string = reported(
    "TL409",
    "y = 'cpu' != x.device",
    "y = next(model.parameters()).device == 'cuda'",
    "place = torch.device(y)\ny = place == 'cuda'",
    "def on(place: torch.device):\n    return place not in ['cpu', 'mps']",
    "def on(name: str):\n    return x.device == name",
)
test_device_and_string_look_alike = quiet(
    "TL409",
    "y = x.device.type == 'cpu'",
    "y = str(x.device) == 'cpu'",
    "y = x.device == torch.device('cpu')",
    "y = x.device == mask",
    "y = model.device == 'cpu'",
    "y = x.device in ('cpu', torch.device('cpu'))",
    "y = x.device == 'cpu' or x.device == torch.device('cpu')",
    "def on(place: torch.device):\n    return isinstance(place, str) and place == 'cpu'",
    "def on(place: torch.device | str):\n    return place == 'cpu'",
    "def on(net: nn.Module):\n    return net.device == 'cpu'",
    "class Net(nn.Module):\n    def forward(self):\n        return self.device == 'cpu'",
)
test_device_and_string_fix = fixed(
    "TL409",
    ("y = x.device == 'cpu'", "y = x.device.type == 'cpu'"),
    ("y = (x.device) in ('cuda', 'mps')", "y = (x.device).type in ('cuda', 'mps')"),
    ("y = x.device != 'cuda:0'", "y = str(x.device) != 'cuda:0'"),
    ("y = x.device in ('cuda', 'cuda:0')", None),
)


def test_device_of_a_framework_or_of_the_class_itself():
    check(
        """
        import lightning
        import torch
        class Task(lightning.LightningModule):
            def on_gpu(self):
                return self.device == "cuda"  # expect: TL409
        class Trainer:
            def __init__(self, name):
                self.device = torch.device(name)
            def on_gpu(self):
                return self.device == "cuda"  # expect: TL409
        class Attack:
            def __init__(self, device):
                self.device = device
            def on_gpu(self):
                return self.device == "cuda"
        """,
        "TL409",
    )


def test_identity_fix_suits_a_device_that_may_be_a_string():
    assert "str(y.device).partition(\":\")[0] == 'cuda'" in fix(function("y = y.device is 'cuda'"), "TL401")


def test_a_method_that_takes_inplace_is_no_tensors():
    check("def clip(boxes):\n    boxes.clamp(0, 1, inplace=True)\n    return boxes", "TL404")
