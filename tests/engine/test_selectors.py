"""What each selector finds. `tests.linting` checks on every snippet that the rules' selectors lose nothing."""

import libcst as cst
import pytest

from tests.linting import model_of
from torchlint.authoring import selectors


def selected(selector, code, path=None, **options):
    model = model_of(code, path, **options)
    found = model.tree.in_order(set(selector.find(selectors.Search(model))))
    assert all(isinstance(node, selector.node_types) for node in found)
    return list(map(model.tree.text, found))


@pytest.mark.parametrize(
    ("before", "call"),
    [
        ("import torch", "torch.load(p)"),
        ("import torch as t", "(t . load)(p)"),
        ("from torch import load as read", "read(p)"),
        ("from torch import *", "load(p)"),
        ("import torch\nread = torch.load\nagain = read", "again(p)"),
        ("import torch\nread, write = torch.load, torch.save", "read(p)"),
        ("import torch, json\nread = torch.load if x else json.dump", "read(p)"),
    ],
)
@pytest.mark.parametrize("is_local", [False, True])
def test_calls_to_sees_through_aliases(before, call, is_local):
    lines = [*before.split("\n"), call, "pickle.load(p)", "p.load()"]
    code = "import pickle\n" + (
        "\n    ".join(["def f(p):", *lines]) if is_local and "*" not in before else "\n".join(lines)
    )
    assert selected(selectors.calls_to("torch.load"), code) == [call]


def test_calls_by_name():
    code = "from a import step as go\nstep(1)\nx.y().step(2)\ngo(3)\nx.step\nx.steps(4)"
    assert selected(selectors.calls_named("step"), code) == ["step(1)", "x.y().step(2)", "go(3)"]
    assert selected(selectors.method_calls({"step"}, "y"), code) == ["x.y().step(2)", "x.y()"]


def test_attribute_stores():
    code = "a.x = b.x\n[c.x, (*d.x, e.y)] = f.x, g\nh.x += 1\ni.x: int = 1\nj.x.z = 1\nfor k.x in l.x: m[n.x] = 1"
    assert selected(selectors.attribute_stores("x"), code) == ["a.x", "c.x", "d.x", "h.x", "i.x", "k.x"]
    assert selected(selectors.attribute_stores(), "a.b.c = d.e\nwith f.g as h.i: pass") == ["a.b.c", "h.i"]


def test_references_and_imports():
    code = "from torch.cuda import is_available as has, other\nimport os.path\nok = has\nif ok or a.is_available: os"
    found = selected(selectors.references_named("torch.cuda.is_available"), code)
    assert found == ["is_available", "has", "ok", "has", "ok", "a.is_available", "is_available"]
    assert selected(selectors.imported_from("os"), code) == ["os", "path"]


def test_calls_to_other_files(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "helpers.py").write_text("def mask(): ...\n")
    (tmp_path / "stars.py").write_text("def table(): ...\n")
    code = "import helpers, torch\nfrom helpers import mask as m\nfrom stars import *\ndef own(): ...\n"
    code += "helpers.mask(), m(), table(), own(), torch.ones(1), len(m)"
    assert selected(selectors.calls_to_other_files(), code, tmp_path / "a.py") == ["helpers.mask()", "m()", "table()"]


def test_combinators():
    code = "a = f(1)\nb = f(1, 2)\nf(3, 4)"
    pairs = selectors.calls_named("f").where(lambda call: len(call.args) == 2)
    assert selected(pairs.enclosing(cst.Assign), code) == ["b = f(1, 2)"]
    if_asked = pairs.when(lambda model: model.options.target_torch)
    assert selected(if_asked, code) == []
    assert selected(if_asked, code, target_torch=(2, 0)) == ["f(1, 2)", "f(3, 4)"]
