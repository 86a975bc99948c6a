"""Each marked call runs the functions that its comment names, and is among their callers."""

import libcst as cst
import pytest

from tests.linting import model_of

BLOCKS = """
from torch import nn
class Base(nn.Module):
    def forward(self, x): return x
    def reset(self): pass
def helper(x): return x
TABLE = {"a": helper}
"""


def name_of(model, callee):
    home = model.file_of(callee.function)
    method = home.classes.method(callee.function)
    return f"{method.owner.short_name}.{method.name}" if method else callee.function.name.value


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("local(x)", "local"),
        ("helper(x)", "helper"),
        ("blocks.TABLE['a'](x)", "helper"),
        ("alias(x)", "local"),
        ("partial(local, x)()", "local"),
        ("self.own(x)", "Net.own"),
        ("self.reset()", "Base.reset"),
        ("super().forward(x)", "Base.forward"),
        ("Base.forward(self, x)", "Base.forward"),
        ("self.inner(x)", "Inner.forward"),
        ("self.inner.forward(x)", "Inner.forward"),
        ("self.far(x)", "Base.forward"),
        ("self.plain(x)", "Plain.__call__"),
        ("checkpoint(self.inner, x)", "Inner.forward"),
        ("self.apply(local)", "local"),
        ("Scale.apply(x)", "Scale.forward"),
        ("Plain(x)", "Plain.__init__"),
        ("(local if x else helper)(x)", "helper local"),
        ("x.view(1)", ""),
        ("torch.relu(x)", ""),
    ],
)
def test_callees_and_callers_agree(call, expected, tmp_path):
    (tmp_path / "blocks.py").write_text(BLOCKS)
    model = model_of(
        f"""
        from functools import partial
        import torch, blocks
        from torch.utils.checkpoint import checkpoint
        from blocks import Base, helper
        def local(x): return x
        alias = local
        class Inner(torch.nn.Module):
            def forward(self, x): return x
        class Plain:
            def __init__(self, x): pass
            def __call__(self, x): return x
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x): return x
        class Net(Base):
            def __init__(self):
                self.inner, self.far, self.plain = Inner().cuda(), Base(), Plain(1)
            def own(self, x): return x
            def forward(self, x):
                return {call}
        """,
        tmp_path / "model.py",
    )
    node = model.tree.nodes(cst.Return)[-1].value
    callees = model.calls.callees(node).all
    assert sorted(name_of(model, callee) for callee in callees) == expected.split()
    for callee in callees:
        assert not model.tree.has(callee.function) or (node, callee) in model.calls.callers(callee.function)


def test_methods_are_resolved_in_pythons_order():
    code = "class A: m = 1\nclass B(A): pass\nclass C(A): m = 2\nclass D: pass\nclass E(B, D, C): pass\n"
    namespace = {}
    exec(code, namespace)
    model = model_of(code)
    cls = model.classes.of(model.tree.nodes(cst.ClassDef)[-1])
    assert [ancestor.short_name for ancestor in cls.mro] == [real.__name__ for real in namespace["E"].__mro__[:-1]]
    assert cls.owner_of("m").short_name == "C"


def test_a_hierarchy_that_python_refuses_still_has_an_order():
    model = model_of("class A: pass\nclass B(A): pass\nclass C(A, B): pass")
    cls = model.classes.of(model.tree.nodes(cst.ClassDef)[-1])
    assert sorted(ancestor.short_name for ancestor in cls.mro) == ["A", "B", "C"]
