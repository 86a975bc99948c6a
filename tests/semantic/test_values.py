"""Each `show(expression)` is followed by what the model must infer for it."""

import re
import textwrap

import libcst as cst
import pytest

from tests.linting import IMPORTS, model_of
from tests.rewrites import HELPERS, PRELUDE, WAYS
from torchlint.semantic.infer.values import (
    SOME,
    AbstractValue,
    Confidence,
    Container,
    Device,
    Instance,
    Primitive,
    Tensor,
    without_constant,
)


def describe(value):
    value = without_constant(value)
    if isinstance(value, Tensor):
        rank = {None: "any", SOME: "some"}.get(value.rank, value.rank)
        doubt = {Confidence.PROVEN: "", Confidence.LIKELY: "?", Confidence.POSSIBLE: "??"}[value.confidence]
        return f"{value.device_kind.name.lower()}[{rank}]{doubt}"
    if isinstance(value, Container):
        return f"({', '.join(map(describe_all, value.items))}{'' if value.is_exact else ', ...'})"
    if isinstance(value, Instance):
        return f"{'module' if value.is_module else 'object'} {value.cls.short_name if value.cls else '?'}"
    return f"device {value.device_kind.name.lower()}" if isinstance(value, Device) else Primitive(value).name.lower()


def describe_all(values):
    return " | ".join(sorted(map(describe, values)))


def assert_shown(code, path=None):
    model = model_of(code, path)
    source = model.tree.source
    calls = [model.tree.parent(name) for name in model.tree.named("show")]
    assert calls
    for call in calls:
        assert isinstance(call, cst.Call)
        line = source.line(source.position(model.tree.span(call).start).row)
        assert describe_all(model.values.of(call.args[0].value)) == re.search(r"# (.*)", line).group(1), line


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("torch.zeros(2, 3)", "default[2]"),
        ("torch.zeros((2, 3, 4), dtype=x.dtype)", "default[3]"),
        ("torch.zeros(())", "default[0]"),
        ("torch.zeros(x.shape)", "default[some]"),
        ("torch.zeros(*x.shape)", "default[some]"),
        ("torch.zeros(x.size(0), device=x.device)", "model[1]"),
        ("torch.zeros(3, device='cuda:1')", "accelerator[1]"),
        ("torch.zeros(3, device=torch.device('cpu'))", "cpu[1]"),
        ("torch.zeros(3, device=None)", "default[1]"),
        ("torch.zeros(3, **options)", "unknown[1]"),
        ("torch.arange(4, out=x)", "model[any]"),
        ("torch.tensor(2.0)", "default[0]"),
        ("torch.tensor([2.0])", "default[1]"),
        ("torch.tensor(x)", "model[any]"),
        ("torch.tensor(mystery)", "unknown[any]"),
        ("torch.LongTensor(3)", "default[1]"),
        ("torch.FloatTensor([[1], [2]])", "default[some]"),
        ("torch.cuda.FloatTensor(2, 3)", "accelerator[2]"),
        ("torch.randint(0, 5, (1,))", "default[1]"),
        ("torch.normal(0, 1, size=(2, 2))", "default[2]"),
        ("torch.normal(x, 1)", "model[any]"),
        ("torch.eye(3)[0]", "default[1]"),
        ("torch.eye(3)[0, 1]", "default[0]"),
        ("torch.eye(3)[:, None]", "default[3]"),
        ("torch.arange(3)[mystery]", "default[any]"),
        ("torch.eye(3).sum()", "default[0]"),
        ("torch.eye(3).sum(-1)", "default[1]"),
        ("torch.eye(3).max(1)", "(default[1], default[1])"),
        ("torch.tensor(1.0).view(1, 1)", "default[2]"),
        ("torch.ones(3).to(x)", "model[1]"),
        ("torch.ones(3).to(x.dtype)", "default[1]"),
        ("torch.ones(3).to(mystery)", "unknown[1]"),
        ("torch.ones(3).type(torch.float16)", "default[1]"),
        ("torch.ones(3).type(x.type())", "unknown[1]"),
        ("torch.ones(3).type_as(x)", "model[1]"),
        ("torch.tensor(2.0) * x", "model[any]"),
        ("torch.tensor(2.0) * mystery", "unknown[any]"),
        ("-torch.ones(3) * 2 > 0", "default[1]"),
        ("torch.stack([torch.ones(3), torch.ones(3)])", "default[2]"),
        ("x.cpu()", "cpu[any]"),
        ("x.new_zeros(2, 3)", "model[2]"),
        ("torch.ones_like(x)", "model[any]"),
        ("x.size(0) * 2", "number"),
        ("x.shape[1:]", "shape"),
        ("x.device", "device model"),
        ("x is None", "number"),
        ("torch.ones(1).item()", "number"),
        ("[x] * 2", "(model[any], ...)"),
        ("self.proj(x)", "model[some]"),
        ("self.proj.weight", "model[some]"),
        ("self.proj", "module Linear"),
        ("self.table", "model[1]"),
        ("self.plain", "default[1]"),
        ("mystery(x)", "model[any]??"),
        ("mystery()", "unknown"),
    ],
)
def test_expression(expression, expected):
    assert_shown(f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.proj = nn.Linear(2, 2)
                self.plain = torch.ones(2)
                self.register_buffer("table", torch.ones(2))

            def forward(self, x: torch.Tensor):
                show({expression})  # {expected}
    """)


def test_a_layer_whose_absence_is_registered():
    assert_shown("""
        class Net(nn.Module):
            def __init__(self, wide):
                super().__init__()
                if wide:
                    self.skip = nn.Linear(2, 2)
                else:
                    self.register_buffer("skip", None)

            def forward(self, x):
                show(self.skip)  # model[any] | module Linear | none
    """)


def test_branches_and_loops():
    assert_shown("""
        def f(flag, steps):
            a = None
            if flag:
                a = torch.ones(2)
            show(a)  # default[1] | none
            b = 0
            for _ in range(steps):
                show(b)  # default[some] | number
                b = b + torch.ones(2)
            while True:
                c = "text"
                break
            show(c)  # string
            for row in torch.eye(2):
                show(row)  # default[1]
    """)


def test_each_call_of_a_helper_has_its_own_values():
    assert_shown("""
        def double(value):
            return value * 2, value

        def f():
            first, _ = double(torch.ones(2))
            show(first)  # default[1]
            show(double(3)[0])  # number
    """)


def test_recursion_ends():
    assert_shown("""
        def again(value, count):
            return again(value, count - 1) if count else value

        show(again(3, 2))  # number | unknown
    """)


def test_arguments_of_forward_are_judged_by_annotation_and_use():
    assert_shown("""
        class Net(nn.Module):
            def forward(self, first, second, used, size, quoted: "torch.Tensor | None", count: int, scale=1.0):
                used.unsqueeze(0), torch.arange(size)
                show(first)  # model[any]?
                show(second)  # model[any]??
                show(used)  # model[any]
                show(size)  # number
                show(quoted)  # model[any] | none
                show(count)  # number
                show(scale)  # number
    """)


def test_context_of_an_autograd_function_is_no_input():
    assert_shown("""
        class Step(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                show(ctx)  # unknown
                show(x)  # model[any]?
    """)


def test_containers():
    assert_shown("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = nn.ModuleList([nn.Linear(2, 2) for _ in range(3)])

            def forward(self, x):
                parts = []
                for index, layer in enumerate(self.layers):
                    show(index)  # number
                    show(layer)  # module Linear
                    parts.append(layer(x))
                show(torch.cat(parts))  # model[some]
    """)


def test_attribute_that_setattr_sets():
    code = """
        class Net(nn.Module):
            def __init__(self):
                setattr(self, "proj", nn.Linear(1, 1))

            def forward(self, x):
                show(self.proj)  # module Linear
    """
    assert_shown(code)


def test_attribute_that_a_base_in_another_file_sets(tmp_path):
    (tmp_path / "base.py").write_text(
        "from torch import nn\nclass Base(nn.Module):\n    def __init__(self):\n        self.proj = nn.Linear(1, 1)\n"
    )
    code = """
        from base import Base

        class Net(Base):
            def forward(self, x):
                show(self.proj)  # module Linear
    """
    assert_shown(code, tmp_path / "net.py")


@pytest.mark.parametrize("way", WAYS.values(), ids=list(WAYS))
@pytest.mark.parametrize("value", ["torch.zeros(2, dtype=torch.half)", "-1e9", "'cuda'", "nn.Linear(2, 2)"])
def test_a_value_is_the_same_after_each_harmless_way(way, value, tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS)
    body = textwrap.indent(f"a = {value}\n{way}\nshow(a, b)", "    ")
    model = model_of(f"{IMPORTS}{PRELUDE}def f(flag):\n{body}", tmp_path / "model.py")
    before, after = (model.values.of(argument.value) for argument in model.tree.nodes(cst.Call)[-1].args)
    assert before == AbstractValue(value for value in after if value is not Primitive.NONE)


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "torch.zeros(2)",
            "torch.ones(2, dtype=torch.half)[None].t()",
            "torch.ByteTensor([1, 0])",
            "~mask",
            "1 - bytes",
        ),
        *(
            "torch.randperm(3)",
            "torch.zeros_like(bytes)",
            "bytes.new_zeros(2)",
            "bytes.to(torch.double)",
            "bytes.long()",
        ),
        *("bytes.to('cpu')", "bytes.type(torch.HalfTensor)", "bytes.type_as(leaf)", "bytes.to(leaf)", "leaf > 0"),
        *("leaf * 2.5", "leaf + leaf", "-leaf", "leaf.detach()", "leaf.data", "leaf.argmax()", "leaf.half()"),
        *("torch.cat([bytes, bytes])", "leaf.half().exp()", "leaf.to(torch.cfloat)", "leaf.type('torch.ByteTensor')"),
        *("leaf.view(-1).clone()", "leaf.int()", "torch.ones(2).requires_grad_()", "torch.ones(2, dtype=bytes.dtype)"),
    ],
)
def test_dtype_and_gradient_are_as_in_torch(expression):
    given = "leaf = torch.ones(2, requires_grad=True)\nbytes = leaf.byte()\nmask = leaf.bool()"
    code = f"{IMPORTS}{given}\nshown = {expression}"
    namespace = {}
    exec(code, namespace)
    model = model_of(code)
    tensor = model.values.of(model.tree.nodes(cst.Assign)[-1].value).tensor
    assert f"torch.{tensor.dtype}" == str(namespace["shown"].dtype)
    assert tensor.requires_grad in (namespace["shown"].requires_grad, None)
    assert tensor.requires_grad is not None or "to(" in expression or "Tensor" in expression


@pytest.mark.parametrize(
    "statements",
    [
        *("y = x * 1j", "y = x.to(torch.cfloat).abs()", "y = torch.Tensor(x.long())", "y = torch.eq(x, x, out=x)"),
        *("y = torch.bucketize(x, x, out_int32=True)", "y = x.requires_grad_().view(torch.int8)"),
        *("x.requires_grad = True\ny = x * 2", "x.requires_grad_()\ny = x * 2", "y = torch.cat([x.long(), x])"),
    ],
)
def test_no_wrong_dtype_or_gradient_is_claimed(statements):
    code, namespace = f"{IMPORTS}x = torch.ones(2)\n{statements}", {}
    exec(code, namespace)
    model = model_of(code)
    tensor = model.values.of(model.tree.nodes(cst.Assign)[-1].value).tensor
    assert tensor.dtype in (None, str(namespace["y"].dtype).removeprefix("torch."))
    assert tensor.requires_grad in (None, namespace["y"].requires_grad)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 - 2**32", 1 - 2**32),
        ("float('-1e20')", -1e20),
        ("HALF / 2", 0.25),
        ("1 / 0", None),
        ("rate", None),
        ("9**9**9", None),
    ],
)
def test_constants_are_folded(expression, expected):
    model = model_of(f"HALF = 0.5\ndef f(rate=0.1):\n    return {expression}")
    assert model.values.of(model.tree.nodes(cst.Return)[0].value).literal == expected


def test_containers_do_not_nest_without_end():
    value = AbstractValue.of(Primitive.NUMBER)
    for _ in range(40):
        value = AbstractValue.of(Container((value, value), True))
    assert value.only(Container).size <= 100
    assert value.flattened() == AbstractValue.of(Primitive.UNKNOWN)
