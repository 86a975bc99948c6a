"""TL101. Where a model is built, it is pickled for real."""

import textwrap

import pytest

from tests.linting import IMPORTS, check, failure_of, fix, lint, snippet

# No activation, so only storing it is reported.
CENTRE = "@torch.jit.script\ndef centre(x):\n    return x - x.mean()\n"
WITNESS = "import copy, pickle\npickle.loads(pickle.dumps(copy.deepcopy(Model())))\n"
HOLDER = "class Holder(nn.Module):\n    def __init__(self, fn):\n        super().__init__()\n        self.fn = fn"


def model(init="pass", above="", forward="return x", body="", parameters="", function=CENTRE):
    return (
        f"{IMPORTS}import dataclasses, functools\n{function}{above}\nclass Model(nn.Module):\n    {body}\n"
        f"    def __init__(self{parameters}):\n        super().__init__()\n        {init}\n"
        f"    def forward(self, x):\n        {forward}\n"
    )


PLAIN = CENTRE.partition("\n")[2]
STORED = {
    "attribute": model("self.f = centre"),
    "annotated": model("self.f: object = centre"),
    "choice": model("f = None or centre; self.f = f if f else None"),
    "from a table": model('self.f = TABLE["a"]', 'TABLE = {"a": centre}'),
    "whole table": model("self.f = TABLE", "TABLE = dict(a=centre)"),
    "added to a table": model('self.f = TABLE.get("a")', 'TABLE = {}\nTABLE["a"] = centre'),
    "getter": model("self.f = pick()", "def pick():\n    return centre"),
    "partial": model("self.f = functools.partial(centre)"),
    "list": model("self.fs = []; self.fs.append(centre)"),
    "setattr": model('setattr(self, "f", centre)'),
    "default": model("self.f = f", parameters=", f=centre"),
    "constructor": model("self.child = Holder(centre)", HOLDER),
    "torch's constructor": model("self.child = nn.TransformerEncoderLayer(2, 1, 2, activation=centre)"),
    "dataclass": model("self.c = Config()", "@dataclasses.dataclass\nclass Config:\n    f: object = centre"),
    "table on the class": model('self.f = self.TABLE["a"]', body='TABLE = {"a": centre}'),
    "scripted in the table": model("self.f = TABLE[0]", "TABLE = [torch.jit.script(centre)]", function=PLAIN),
    "scripted in a loop": model(
        "self.f = TABLE[0]", "TABLE = {k: torch.jit.script(f) for k, f in {0: centre}.items()}", function=PLAIN
    ),
    "scripted under an alias": model("self.f = f", "chosen = centre\nf = torch.jit.script(chosen)", function=PLAIN),
    "scripted in init": model("self.f = torch.jit.script(centre)", function=PLAIN),
    "unpacked": model("self.f = f", "f, g = torch.jit.script(centre), None", function=PLAIN),
    "traced": model("self.f = f", "f = torch.jit.trace(centre, torch.ones(1))", function=PLAIN),
    "registered": model(
        "self.f = TABLE[0]",
        function=f"TABLE = []\ndef register(f):\n    TABLE.append(f)\n    return f\n@register\n{CENTRE}",
    ),
}
NOT_STORED = {
    "called": model(forward="return centre(x)"),
    "looked up by key": model('self.key = "a"', 'TABLE = {"a": centre}', "return TABLE[self.key](x)"),
    "class attribute": model(body="f = centre", forward="return self.f(x)"),
    "plain wrapper": model("self.f = wrapper", "def wrapper(x):\n    return centre(x)"),
    "result": model("self.offset = centre(torch.ones(2))"),
    "default that is called": model("f(torch.ones(1))", parameters=", f=centre"),
    "constructor that calls it": model("self.c = Holder(centre)", HOLDER.replace("= fn", "= fn(torch.ones(1))")),
    "local": model(forward="f = torch.jit.script(centre); return f(x)", function=PLAIN),
    "stored before": model("self.f = centre", "fast = torch.jit.script(centre)", function=PLAIN),
    "if tracing": model("self.f = centre", "centre = torch.jit.script_if_tracing(centre)", function=PLAIN),
}


def table(rows):
    return pytest.mark.parametrize("source", rows.values(), ids=rows)


@table(STORED)
def test_stored_function_is_an_error_once_its_holder_is_copied(source):
    (found,) = lint(source, "TL101")
    assert found.severity == "warning" and found.related
    assert [found.severity for found in lint(source + WITNESS, "TL101")] == ["error"]
    assert "ScriptFunction cannot be pickled" in failure_of(source + WITNESS)
    assert failure_of(fix(source, "TL101") + WITNESS) is None


@table(NOT_STORED)
def test_function_that_is_not_stored_is_not_reported(source):
    assert not lint(source, "TL101")
    assert failure_of(source + WITNESS) is None


@pytest.mark.parametrize(
    ("imports", "decorator", "left"),
    [
        ("import torch as th", "th.jit.script", "import torch as th\n"),
        ("from torch import jit, nn", "jit.script", "from torch import nn\n"),
        ("from torch.jit import script as fuse", "fuse", ""),
        ("import torch\nfuse = torch.jit.script", "fuse", "import torch\nfuse = torch.jit.script\n"),
    ],
)
def test_aliases_and_the_imports_that_are_left(imports, decorator, left):
    rest = "def f(x):\n    return x.sum()\nTABLE = [f]\n"
    assert fix(f"{imports}\n@{decorator}\n{rest}", "TL101", unsafe=False) == left + rest


@pytest.mark.parametrize(
    ("signature", "result", "is_activation"),
    [
        ("f(x)", "x * torch.sigmoid(x)", True),
        ("f(x, inplace: bool = False)", "(x + 3).clamp(min=0, max=6).div(6.0)", True),
        ("f(x: torch.Tensor, beta: float)", "F.softplus(beta * x.float()).type_as(x)", True),
        ("f(x)", "torch.max(x, torch.zeros_like(x)) ** 2", True),
        ("_f(x)", "x * torch.sigmoid(x)", False),
        ("f(x)", "x * 2 + 1", False),
        ("f(x)", "x / x.max()", False),
        ("f(x)", "x.softmax(1)", False),
        ("f(x)", "x[0].tanh()", False),
        ("f(x, bias)", "torch.tanh(x + bias)", False),
    ],
)
def test_activation_that_is_not_seen_stored_is_a_warning(signature, result, is_activation):
    found = lint(f"{IMPORTS}@torch.jit.script\ndef {signature}:\n    return {result}\n", "TL101")
    assert [(each.severity, each.fix.is_safe) for each in found] == [("warning", False)] * is_activation


def test_activation_is_offered_by_a_module_but_not_by_a_function():
    check(
        """
        @torch.jit.script  # expect: TL101
        def swish(x):
            return x * x.sigmoid()

        class Swish(nn.Module):
            def forward(self, x):
                return swish(x)

        @torch.jit.script
        def swish_kernel(x):
            return x * x.sigmoid()

        class SwishFunction(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return swish_kernel(x)
        """,
        "TL101",
    )


def stored(body, signature="x", below=""):
    return f"{IMPORTS}@torch.jit.script\ndef f({signature}):\n{textwrap.indent(body, '    ')}\nTABLE = [f]\n{below}\n"


@table(
    {
        "graph": stored("return x", below="print(f.graph)"),
        "code, from the table": stored("return x", below="print(TABLE[0].code)"),
        "saved": stored("return x", below='torch.jit.save(f, "f.pt")'),
        "class attribute": stored("return x", below="class Model(nn.Module):\n    act = f"),
        "patched onto a class": stored("return x", below="class Model:\n    pass\nModel.act = f"),
        "is_scripting": stored("return x + 1 if torch.jit.is_scripting() else x"),
        "list changed": stored("sizes.append(1)\nreturn x", "x, sizes: list[int]"),
    }
)
def test_no_fix_where_the_scripted_object_is_needed(source):
    (found,) = lint(source, "TL101")
    assert found.fix is None


@pytest.mark.parametrize(
    ("source", "is_kept_for_tracing", "is_safe"),
    [
        (stored("return x * math.sqrt(2.0)", below="import math"), False, True),
        (stored("return x.relu_() if inplace else x.relu()", "x, inplace: bool"), False, True),
        (stored("return x * scale", "x, scale: float = 2"), False, False),
        (stored("return x if x.sum() > 0 else -x"), True, True),
        (stored("return x / float(x.size(0))"), True, True),
        (stored("return x + torch.ones(1, device=x.device)"), True, True),
        (stored("return g(x)", below="def g(x):\n    return x * x.max().item()"), True, True),
    ],
)
def test_choice_of_fix(source, is_kept_for_tracing, is_safe):
    assert lint(source, "TL101", target_torch=(2, 0))[0].fix.is_safe == is_safe
    assert ("script_if_tracing" in fix(source, "TL101")) == is_kept_for_tracing


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f = torch.jit.script(f)  # Fused.\n", "# Fused.\n"),
        ("try:\n    f = torch.jit.script(f)\nexcept RuntimeError:\n    pass\n", ""),
        ("if FAST:\n    f = torch.jit.script(f)\n", ""),
        ("if OLD:\n    g = 1\nelse:\n    f = torch.jit.script(f)\n", "if OLD:\n    g = 1\n"),
        ("if FAST:\n    f = torch.jit.script(f)\nelse:\n    g = 1\n", "if FAST:\n    pass\nelse:\n    g = 1\n"),
        ("if FAST: f = torch.jit.script(f)\n", "if FAST: f = f\n"),
        ("f = torch.jit.script(  # Fused.\n    obj=f,\n)\n", "f = (  # Fused.\n    f\n)\n"),
    ],
)
def test_layout_of_the_removal(before, after):
    head, tail = snippet("def f(x):\n    return x.sum()"), "TABLE = [f]\n"
    assert fix(head + before + tail, "TL101") == head + after + tail


def test_function_from_another_file(tmp_path):
    (tmp_path / "plain.py").write_text("def swish(x):\n    return x * x.sigmoid()\n")
    source = "import torch\nimport plain\nswish = torch.jit.script(plain.swish)\n"
    assert fix(source, "TL101", tmp_path / "fast.py").endswith("\nswish = plain.swish\n")


@pytest.mark.parametrize(
    "body",
    [
        "return x.view(x.size() + [1])",
        "size = x.size()\n    size.append(1)\n    return x.view(size)",
        "size = x.shape\n    size[0] = -1\n    return x.view(size)",
        "return x * (x.shape == [2])",
    ],
)
def test_no_fix_where_a_shape_is_used_as_a_list(body):
    source = model("self.f = centre", function=f"@torch.jit.script\ndef centre(x):\n    {body}\n")
    assert [found.fix for found in lint(source, "TL101")] == [None]


def test_no_fix_where_pickle_could_not_find_the_plain_function():
    source = model("self.f = fast", "fast = torch.jit.script(centre)\ndel centre", function=PLAIN)
    assert [found.fix for found in lint(source, "TL101")] == [None]
