"""TL201 to TL204 find a bug however its tensor, device or fill travels, and whichever file a helper stands in."""

import pytest

from tests.linting import check, fix, lint
from tests.rules.test_device_safety import stores
from tests.rules.test_devices import module

CODES = "TL201,TL202,TL203,TL204"
TOOLS = """\
import torch
def ramp(n): return torch.arange(n).float()[None]
def ramps(n): return {"up": ramp(n)}
def shifted(x): return x + torch.ones(3)
def unit(n): return torch.ones(n).cuda()
def placed(n, device=None): return torch.ones(n, device=device)
def forwarded(n, device="cuda"): return placed(n, device)
def like(x): return torch.ones(3).to(x.device)
def chosen(x): return torch.ones(3).cuda() if x.is_cuda else torch.ones(3)
def masked(x): return x.masked_fill(x > 0, -1e9)
def learned(n): return torch.zeros(n, requires_grad=True)
def through(layer, n): return layer(torch.ones(n))
def angles(at):
    if isinstance(at, int):
        at = torch.arange(at)
    return at * 2
"""
IMPORT = "from tools import *"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    return tmp_path / "net.py"


@pytest.mark.parametrize(
    "body",
    [
        "return x + ramp(3)  # expect: TL202",
        "return x + ramps(3)['up']  # expect: TL202",
        "return shifted(x)  # expect: TL202",
        "return x + placed(3)  # expect: TL202",
        "return x + unit(3)",
        "return x + placed(3, 'cuda')  # expect: TL201",
        "return x + forwarded(3)  # expect: TL201",
        "return masked(x)  # expect: TL204",
        "return x + ramp(3).to(x.device)",
        "return x[ramp(3).long()]",
        "return x + forwarded(3, x.device) + like(x) + chosen(x)",
        "return masked(x.float())",
        "return through(self.proj, 3)  # expect: TL202",
        "return x + angles(3)  # expect: TL202",
        "return x + angles(x.reshape(-1))",
    ],
)
def test_a_helper_in_another_file_is_reported_at_the_call(body, path):
    check(module(body, top=IMPORT), CODES, path)


def test_a_hard_coded_device_is_reported_once_in_the_helpers_own_file(path):
    assert [found.place.start.row for found in lint(TOOLS, "TL201", path.with_name("tools.py"))] == [5, 9]


def test_the_finding_points_into_the_other_file(path):
    (found,) = lint(module("return x + ramp(3)", top=IMPORT), CODES, path)
    made = found.related[-1]
    assert (made.path.endswith("tools.py"), made.place.start.row) == (True, 2)


@pytest.mark.parametrize(
    ("before", "after"), [("ramp(3)", "ramp(3).to(x.device)"), ("placed(3)", "placed(3, device=x.device)")]
)
def test_the_fix_stays_in_this_file(before, after, path):
    assert fix(module(f"return x @ {before}", top=IMPORT), CODES, path) == module(f"return x @ {after}", top=IMPORT)


def test_what_the_other_file_reports_is_not_reported_again(path):
    user = "class Own(torch.nn.Module):\n    def forward(self, x): return x + ramp(3) + unit(3)\n"
    path.with_name("tools.py").write_text(TOOLS + user)
    check(module("return x + ramp(3) + unit(3)", top=IMPORT), CODES, path)


@pytest.mark.parametrize("value", ["ramp(3)", "learned(3)"])
def test_an_attribute_from_a_helper_in_another_file(value, path):
    check(stores(IMPORT, value=f"{value}  # expect: TL203"), CODES, path)


@pytest.mark.parametrize(
    "body",
    [
        "loss: nn.Module = nn.CrossEntropyLoss(weight=torch.ones(3))  # expect: TL202\nreturn loss(x, x)",
        "nowhere = None\nreturn x + torch.ones(3, device=nowhere)  # expect: TL202",
        "where, _ = 'cuda', 1\nreturn x + torch.ones(3, device=where)  # expect: TL201",
        "best = torch.ones(3, 3).max(0).values  # expect: TL202\nreturn x + best[None]",
        "axis = 0\nreturn x + torch.ones(3, 3).sum(axis)  # expect: TL202",
        "first, second = torch.ones(2, 3)  # expect: TL202\nreturn x + second",
        "options = {'fill': -1e9}\nreturn x.masked_fill(x > 0, options['fill'])  # expect: TL204",
    ],
)
def test_other_spellings(body):
    check(module(body), CODES)


def test_one_object_does_not_lend_its_tensor_to_another():
    top = "class Box:\n    def __init__(self, item): self.item = item\n    def get(self): return self.item"
    check(module("index = Box(torch.arange(3))\nreturn (x + Box(x).get())[index.get()]", top=top), CODES)
