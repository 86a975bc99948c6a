import pytest

from torchlint.semantic.resolve.exports import summarise
from torchlint.summaries import CLOSURE
from torchlint.syntax.tree import SyntaxTree


@pytest.mark.parametrize(
    ("source", "mentioned"),
    [
        ("def x():\n    return lambda: 1", CLOSURE),
        ("def x():\n    def inner(): ...\n    return inner", CLOSURE),
        ("def y(): ...\ndef x():\n    return y()", ":y"),
        ("import torch as t\n@t.jit.script\ndef x(): ...", "torch:jit.script"),
        ("def x():\n    from .parts import make\n    return make()", ".parts:make"),
        ("from parts import *\nx = make()", "*:make"),
        ("x = {}\ndef fill():\n    x['a'].append(lambda: 1)", CLOSURE),
        ("x = {}\ndef fill(table): ...\nfill(x)", ":fill"),
        ("x = None\ndef set_up():\n    global x\n    x = lambda: 1", CLOSURE),
    ],
)
def test_a_name_mentions_what_may_make_its_value(source, mentioned):
    assert mentioned in summarise(SyntaxTree(source + "\n")).mentions["x"]


@pytest.mark.parametrize(
    "source",
    [
        "class x:\n    def method(self): ...",
        "def x(): ...\ndef y():\n    return lambda: x()",
        "x = {}\ndef y():\n    return lambda: x['a']",
        "x = (1, 2)\ny = sorted(x, key=lambda item: -item)",
    ],
)
def test_code_that_only_reads_a_name_adds_nothing_to_it(source):
    assert CLOSURE not in summarise(SyntaxTree(source + "\n")).mentions["x"]
