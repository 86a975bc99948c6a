"""TL301. Each program is run: the trace must fail just where it is reported, and work once it is fixed."""

import re
import textwrap

import pytest

from tests.linting import IMPORTS, check, failure_of, fix, lint, snippet

PRELUDE = f"""import copy
import functools
{IMPORTS}

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(3, 3)
        self.act = nn.ReLU()
        self.head = nn.Linear(3, 3)

    def forward(self, x, gain=1.0):
        return self.head(self.encode(x)) * gain

    def encode(self, x):
        return self.act(self.body(x))

    @staticmethod
    def double(x):
        return x * 2


model = Net()
x = torch.randn(2, 3)
"""
SAVES = "\nimport io\ntorch.jit.save(traced, io.BytesIO())\n"


def program(code):
    """`TRACE(f)` stands for the trace of `f`."""
    code = textwrap.dedent(code).strip("\n")
    if "TRACE" not in code and "jit.trace" not in code:
        code += "\nTRACE(lambda x: model(x))"
    lines = (
        line.replace("TRACE(", "traced = torch.jit.trace(")[:-1] + ", x)" if "TRACE(" in line else line
        for line in code.split("\n")
    )
    return PRELUDE + "\n".join(lines) + "\n"


def table(**rows):
    return pytest.mark.parametrize("code", rows.values(), ids=rows)


@table(
    no_grad_inside="def f(x):\n    with torch.no_grad():\n        return model(x)\nTRACE(f)",
    no_grad_decorator="@torch.no_grad()\ndef f(x):\n    return model(x)\nTRACE(f)",
    no_grad_outside="with torch.no_grad():\n    TRACE(lambda x: model.eval()(x))",
    flag_on_module="model.requires_grad = False",
    partly_frozen="model.body.requires_grad_(False)",
    partly_frozen_loop="for p in model.body.parameters():\n    p.requires_grad = False",
    frozen_by_name="for name, p in model.named_parameters():\n    if 'bias' in name:\n        p.requires_grad = False",
    frozen_by_index="model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))\nmodel[0].requires_grad_(False)",
    only_weight_frozen="model = nn.Linear(3, 3)\nmodel.weight.requires_grad = False",
    thawed="model.requires_grad_(False)\nmodel.head.requires_grad_(True)",
    frozen_too_late="TRACE(lambda x: model(x))\nmodel.requires_grad_(False)",
    other_frozen="teacher = copy.deepcopy(model).requires_grad_(False)",
    shape="TRACE(lambda x: x * model.body.weight.shape[0])",
    length="w = nn.Parameter(torch.ones(3))\nTRACE(lambda x: x * len(w))",
    functional="TRACE(lambda x: F.linear(x, model.head.weight))",
    submodule="TRACE(lambda x: model.head(x))",
    method="TRACE(lambda x: model.encode(x))",
    forward="TRACE(lambda x: model.forward(x))",
    shared_part="head = model.head\nTRACE(lambda x: head(model(x)))",
    local_alias="def f(x):\n    m = model\n    return m(x)\nTRACE(f)",
    helper_argument="def apply(m, x):\n    return m(x)\nTRACE(lambda x: apply(model, x))",
    named_lambda="f = lambda x: model(x)\nTRACE(f)",
    bound_alias="encode = model.encode\nTRACE(lambda x: encode(x))",
    bound="TRACE(model.encode)",
    bound_by_alias="encode = model.encode\nTRACE(encode)",
    dunder_call="TRACE(model.__call__)",
    bound_frozen="model.requires_grad_(False)\nTRACE(model.encode)",
    partial_module="TRACE(functools.partial(model, gain=2.0))",
    partial_argument="def f(m, x):\n    return m(x)\nTRACE(functools.partial(f, model))",
    partial_keyword="def f(x, m, k=2):\n    return m(x) * k\ng = functools.partial(f, m=model)\nTRACE(g)",
    partial_pure="TRACE(functools.partial(torch.softmax, dim=0))",
    partial_method="TRACE(functools.partial(model.encode))",
    callable_object="class Twice:\n    def __call__(self, x):\n        return x * 2\nTRACE(Twice())",
    callable_holder="""
        class Runner:
            def __init__(self, net):
                self.net = net
            def __call__(self, x):
                return self.net(x)
        runner = Runner(model)
        TRACE(runner)""",
    plain_method="""
        class Runner:
            def __init__(self, net):
                self._net = net
            def step(self, x):
                return self._net(x)
            def predict(self, x):
                return self.step(x)
        runner = Runner(model)
        TRACE(runner.predict)""",
    own_plain_method="""
        class Runner:
            def __init__(self):
                self.net = Net()
            def predict(self, x):
                return self.net(x)
            def export(self):
                return torch.jit.trace(self.predict, x)
        traced = Runner().export()""",
    enclosing="""
        def export(scale):
            net = Net()
            def f(x):
                return net(x) * scale
            return torch.jit.trace(f, x)
        traced = export(2)""",
    parameter="def export(net, k):\n    return torch.jit.trace(lambda x: net(x) * k, x)\ntraced = export(model, 2)",
    unknown_too="""
        def export(last):
            return torch.jit.trace(lambda x: last(model(x)), x)
        traced = list(map(export, [Net()]))[0]""",
    factory="def make(net):\n    def f(x):\n        return net(x)\n    return f\nTRACE(make(model))",
    table="heads = {'a.b': Net(), 'c': Net()}\nTRACE(lambda x: heads['c'](x))",
    enumerated="nets = [Net() for _ in range(2)]\nTRACE(lambda x: sum(n(x) * i for i, n in enumerate(nets)))",
    parameters="ws = [nn.Parameter(torch.ones(3))]\nTRACE(lambda x: x * ws[0])",
    traced_module="inner = torch.jit.trace(nn.ReLU(), x)\nTRACE(lambda x: inner(x))",
    module_with_global="class Outer(nn.Module):\n    def forward(self, x):\n        return model(x)\nTRACE(Outer())",
    module_with_bound_method="""
        class Outer(nn.Module):
            def __init__(self, step):
                super().__init__()
                self.step = step
            def forward(self, x):
                return self.step(x)
        TRACE(Outer(model.encode))""",
    rebound_to_its_trace="def f(x):\n    return model(x)\nmodel = torch.jit.trace(f, x)\ntraced = model",
    by_index="model = nn.Sequential(nn.Linear(3, 3), nn.ReLU())\nTRACE(lambda x: model[0](x))",
    from_getter="def get():\n    return model\nTRACE(lambda x: get()(x))",
    chosen="other = Net()\nTRACE(lambda x: (model if x.dim() > 1 else other)(x))",
    reserved_name="train = Net()\nTRACE(lambda x: train(x))",
    keywords="def f(a, b=2):\n    return model(a) * b\ntraced = torch.jit.trace(f, example_kwarg_inputs={'a': x})",
    computed_default="K = 2\ndef f(a, b=K):\n    return model(a) * b\ntraced = torch.jit.trace(f, tuple([x, x]))",
    star="def f(*xs):\n    return model(xs[0])\nTRACE(f)",
    twice="first = torch.jit.trace(lambda x: model(x), x)\ntraced = torch.jit.trace(lambda a, b: model(a) + b, (x, x))",
    freezable="model.eval()\nTRACE(lambda x: model(x))\ntorch.jit.freeze(traced)",
)
def test_fails_is_reported_and_works_once_fixed(code):
    source = program(code)
    assert lint(source, "TL301")
    assert re.search("as a constant|name of python class|use trace_module|active trace", failure_of(source))
    fixed = fix(source, "TL301", unsafe=False)
    assert not lint(fixed, "TL301"), fixed
    assert failure_of(fixed + SAVES) is None, fixed


@table(
    tensor="w = torch.ones(3, requires_grad=True)\nTRACE(lambda x: x * w)",
    switched_tensor="w = torch.ones(3).requires_grad_()\nTRACE(lambda x: x * w)",
    out_of_reach="def make():\n    net = Net()\n    return lambda x: net(x)\nTRACE(make())",
)
def test_fails_and_has_no_fix(code):
    source = program(code)
    (found,) = lint(source, "TL301")
    assert found.fix is None
    assert "requires grad as a constant" in failure_of(source)


@table(
    module="TRACE(model)",
    static="TRACE(model.double)",
    example_input="y = torch.ones(2, requires_grad=True)\ntorch.jit.trace(lambda _: y + 1, (y,), check_trace=False)",
    submodule="TRACE(model.head)",
    pure="TRACE(lambda x: x.relu())",
    frozen="model.eval().requires_grad_(False)",
    frozen_chain="model = Net().requires_grad_(False).eval()",
    frozen_loop="for _, p in model.named_parameters():\n    p.requires_grad_(False)",
    frozen_comprehension="[p.requires_grad_(False) for p in model.parameters()]",
    frozen_in_helper="def stop(m):\n    for p in m.parameters():\n        p.requires_grad = False\nstop(model)",
    frozen_in_factory="def load():\n    m = Net()\n    m.requires_grad_(False)\n    return m\nmodel = load()",
    frozen_in_parts="for part in (model.body, model.head):\n    part.requires_grad_(False)",
    frozen_part_used="model.body.requires_grad_(False)\nTRACE(lambda x: model.encode(x))",
    frozen_then_copied="model.requires_grad_(False)\nmodel = copy.deepcopy(model)",
    frozen_list="nets = [Net(), Net()]\nfor n in nets:\n    n.requires_grad_(False)\nTRACE(lambda x: nets[0](x))",
    frozen_by_itself="""
        class Fixed(Net):
            def __init__(self):
                super().__init__()
                for p in self.parameters():
                    p.requires_grad = False
        model = Fixed()""",
    replaced_afterwards="model.requires_grad_(False)\nTRACE(lambda x: model(x))\nmodel = Net()",
    weightless_index="model = nn.Sequential(nn.Linear(3, 3), nn.ReLU())\nTRACE(lambda x: model[1](x))",
    frozen_index="model = nn.Sequential(Net(), Net())\nmodel[0].requires_grad_(False)\nTRACE(lambda x: model[0](x))",
    frozen_parameter="w = nn.Parameter(torch.ones(3), requires_grad=False)\nTRACE(lambda x: x * w)",
    frozen_embedding="table = nn.Embedding.from_pretrained(torch.ones(3, 3))\nTRACE(lambda x: table(x.argmax(1)))",
    weightless="model = nn.Sequential(nn.ReLU(), nn.LayerNorm(3, elementwise_affine=False))",
    weightless_part="TRACE(lambda x: model.act(x))",
    data="TRACE(lambda x: x @ model.head.weight.data)",
    detached_before="w = model.head.weight.detach()\nTRACE(lambda x: x @ w)",
    cast="TRACE(lambda x: x.to(model.head.weight).to(next(model.parameters()).device))",
    built_inside="TRACE(lambda x: nn.Linear(3, 3)(x))",
    shadowed="def f(model):\n    return model * 2\nTRACE(f)",
    passed_as_input="traced = torch.jit.trace(lambda x, w: x @ w, (x, model.head.weight))",
    guarded="TRACE(lambda x: x if torch.jit.is_tracing() else model(x))",
    global_is_registered="""
        class Outer(nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = model
            def forward(self, x):
                return model(x)
        TRACE(Outer())""",
)
def test_works_and_is_not_reported(code):
    source = program(code)
    assert not lint(source, "TL301")
    assert failure_of(source) is None


@pytest.mark.parametrize(
    ("made", "use", "is_reported"),
    [
        ("model = Zoo.from_pretrained('a').eval().cuda()", "model(**x)[0]", True),
        ("model = Zoo.from_pretrained('a')\nmodel.to('cuda')", "model.bert.encoder(x)", True),
        ("model = transformers.AutoModel.from_pretrained('a')", "model.generate(x)", True),
        ("model = transformers.BertForMaskedLM.from_pretrained('a')", "model(x)", True),
        ("model = torchvision.models.resnet18()", "model(x)", True),
        ("model = Zoo.from_pretrained('a')", "model(x)", False),
        ("model = transformers.AutoTokenizer.from_pretrained('a')", "model(x)", False),
        ("model = Zoo.from_pretrained('a').eval()", "x * model.config.get('scale')", False),
        ("model = Zoo.from_pretrained('a').eval()\nmodel.freeze()", "model(x)", False),
        ("model = Zoo.from_pretrained('a').eval()\nzoo.set_requires_grad(model, False)", "model(x)", False),
        ("model = zoo.load()", "model(x)", False),
    ],
)
def test_models_from_outside(made, use, is_reported):
    imports = "import torchvision, transformers, zoo\nfrom zoo import Zoo\nfrom torch.jit import trace as record"
    check(f"{imports}\n{made}\nrecord(lambda x: {use}, example){'  # expect: TL301' * is_reported}", "TL301")


def test_class_in_another_file(tmp_path):
    (tmp_path / "nets.py").write_text(PRELUDE)
    code = """
        import torch
        from nets import Net
        net = Net()
        torch.jit.trace(net.encode, x)  # expect: TL301
        torch.jit.trace(lambda x: net.encode(x), x)  # expect: TL301
        torch.jit.trace(net.head, x)
        torch.jit.trace(net.double, x)
    """
    check(code, "TL301", tmp_path / "export.py")


def test_frozen_by_another_file(tmp_path):
    (tmp_path / "tools.py").write_text("def lock(m):\n    m.requires_grad_(False)\n\ndef show(m):\n    print(m)\n")
    code = """
        import torch, tools
        locked, shown = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
        tools.lock(locked)
        tools.show(shown)
        torch.jit.trace(lambda x: locked(x), x)
        torch.jit.trace(lambda x: shown(x), x)  # expect: TL301
    """
    check(code, "TL301", tmp_path / "export.py")


def test_wrapper_reads_like_written_code():
    source = """
        model = nn.Linear(3, 3)
        # Ship it.
        traced = torch.jit.trace(lambda x: model(x).relu(), example)
    """
    expected = '''
        model = nn.Linear(3, 3)


        class TraceableFunction(nn.Module):
            """Owns the weights that a function uses, so that it can be traced."""

            def __init__(self, model):
                super().__init__()
                self.model = model
                self.training = model.training

            def forward(self, x):
                return self.model(x).relu()


        # Ship it.
        traced = torch.jit.trace(TraceableFunction(model), example)
    '''
    assert fix(snippet(source), "TL301") == snippet(expected)


def test_wrapper_keeps_comments_tabs_and_a_lazy_import():
    source = (
        "def export(example):\r\n\timport torch\r\n\tnet = torch.nn.Linear(3, 3)\r\n"
        "\treturn torch.jit.trace(\r\n\t\tlambda x: net(  # why\r\n\t\t\tx\r\n\t\t),\r\n\t\texample,\r\n\t)\r\n"
    )
    fixed = fix(source, "TL301")
    assert fixed.startswith("def export") and "# why" in fixed and "    " not in fixed
    assert fixed.count("\n") == fixed.count("\r\n")
    assert failure_of(f"{fixed}import torch\nexport(torch.ones(3))\n") is None
