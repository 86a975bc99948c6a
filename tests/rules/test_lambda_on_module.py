"""TL103."""

import textwrap

import pytest

from tests.linting import IMPORTS, check, failure_of, fix, lint

WITNESS = "import pickle\npickle.dumps(Model())\n"
KEEPER = "class Apply(nn.Module):\n    def __init__(self, fn):\n        super().__init__()\n        self.fn = fn\n"
CALLER = KEEPER.replace("= fn", "= fn()")


def model(init, above="", below="", base="nn.Module", first="super().__init__()"):
    body = textwrap.indent(f"{first}\n{init}", " " * 8)
    head = f"{IMPORTS}import collections, functools\n{above}"
    return f"{head}\nclass Model({base}):\n    def __init__(self):\n{body}\n    {below}\n"


@pytest.mark.parametrize(
    ("source", "severity"),  # That when the model is deep-copied.
    [
        (model("self.f = lambda x: x + 1"), "warning"),
        (model("self.f: object = None or (lambda x: x + 1)"), "warning"),
        (model("f = lambda x: x + 1\nself.f = f"), "warning"),
        (model("def f(x):\n    return x\nself.f = f"), "warning"),
        (model("self.fs = {'a': lambda x: x}"), "warning"),
        (model("rows = {'a': (lambda x: x, 8), 'b': (F.relu, 4)}\nself.f = rows['a'][0]"), "warning"),
        (model("self.fs = []\nself.fs.append(lambda x: x)"), "warning"),
        (model("self.f = functools.partial(lambda x, y: x, 1)"), "warning"),
        (model("self.seen = collections.defaultdict(lambda: 0)"), "warning"),
        (model("self.shortcut = Apply(lambda x: x[::2])", KEEPER), "warning"),
        (model("self.f = lambda x: self.g(x)"), "error"),
        (model("def f(x):\n    return x * self.w\nself.f = f"), "error"),
    ],
)
def test_kept_function_is_reported(source, severity):
    assert [found.severity for found in lint(source, "TL103")] == ["warning"]
    assert [found.severity for found in lint(source + WITNESS, "TL103")] == ["error"]
    assert [found.severity for found in lint(f"{source}import copy\ncopy.deepcopy(Model())", "TL103")] == [severity]
    assert "local object" in failure_of(source + WITNESS)


@pytest.mark.parametrize(
    "source",
    [
        model("self.f = functools.partial(F.relu, inplace=True)"),
        model("self.n = functools.reduce(lambda a, b: a * b, [1, 2])"),
        model("self.f = lambda x: x\nself.f = F.relu"),
        model("self.n = (lambda: 1)()"),
        model("rows = {'a': (lambda x: x, 8), 'b': (F.relu, 4)}\nself.n = rows['a'][1]"),
        model("rows = {'a': (lambda x: x, 8), 'b': (F.relu, 4)}\nf, self.n = rows['a']"),
        model("rows = {'a': (lambda x: x, 8), 'b': (F.relu, 4)}\nf, n = rows['a']\nself.n = n"),
        model("def make():\n    return nn.ReLU()\nself.a = make()"),
        model("self.child = Apply(lambda: nn.ReLU())", CALLER),
        model("self.f = lambda x: x", below="def __reduce__(self): return Model, ()"),
    ],
)
def test_picklable_module_is_not_reported(source):
    assert not lint(source, "TL103")
    assert failure_of(source + WITNESS) is None


def test_other_classes_are_not_reported():
    assert not lint(model("self.f = lambda x: x", base="object"), "TL103")


@pytest.mark.parametrize(("base", "count"), [("Network", 1), ("Trainer", 0)])
def test_a_trainer_with_a_forward_is_no_module(base, count):
    forward = "def forward(self, x): return torch.relu(x)"
    assert len(lint(model("self.f = lambda x: x", f"from outside import {base}", forward, base), "TL103")) == count


@pytest.mark.parametrize(
    "source",
    [
        model("self.f = lambda x: x"),
        model("if len('a'):\n    self.f = (lambda y: y)\nelse:\n    self.f = F.relu"),
        model("self.f = lambda x: x\nif not len('a'):\n    self.f = nn.ReLU()"),
    ],
)
def test_identity_is_fixed(source):
    repaired = fix(source, "TL103", unsafe=False)
    assert "nn.Identity()" in repaired and failure_of(repaired + WITNESS) is None


@pytest.mark.parametrize(
    "source",
    [
        model("self.f = lambda x, *rest: x"),
        model("self.f = lambda x=1: x"),
        model("self.f = [lambda x: x]"),
        model("super().__init__()", first="self.f = lambda x: x"),
        model("self.f = lambda x: x\nif len('a'):\n    self.f = F.relu"),
        model("self.f = lambda x: x", below="def use(self): self.f = F.relu"),
        model("self.f = lambda x: x", below="def forward(self, x): return self.f(x=x)"),
        model("self.f = lambda x: x", below="f = None"),
        model("self.f = lambda x: x", base="nn.Sequential"),
    ],
)
def test_a_function_is_used_where_a_module_would_not_do(source):
    assert [found.fix.message for found in lint(source, "TL103")] == ["Define `_f` at the top of the file"]


def test_fix_is_unsafe_where_children_are_counted():
    source = model("self.f = lambda x: x", below="def last(self): return list(self.children())[-1]")
    assert not lint(source, "TL103")[0].fix.is_safe


def test_a_table_is_reported_once_for_each_consequence():
    table = "self.ops = [lambda x: x + 1, lambda x: x + 2, lambda x: self.a(x), lambda x: self.b(x)]"
    assert ["uses `self`" in found.message for found in lint(model(table), "TL103")] == [False, True]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(lambda x: x) if n else None", "nn.Identity() if n else None"),
        ("None or(lambda x: x)", "None or(nn.Identity())"),
    ],
)
def test_the_lambdas_parentheses_go_with_it(old, new):
    assert fix(model(f"self.f = {old}"), "TL103") == model(f"self.f = {new}")


def test_an_activation_that_another_file_returns_is_reported_where_it_is_stored(tmp_path):
    chooser = "def get_activation(name):\n    if name is None:\n        return lambda x: x\n    return nn.ReLU()\n"
    (tmp_path / "activations.py").write_text(f"from torch import nn\n{chooser}")
    code = """
        from torch import nn
        from activations import get_activation
        class Net(nn.Module):
            def __init__(self, name):
                super().__init__()
                self.act = get_activation(name)  # expect: TL103
    """
    check(code, "TL103", tmp_path / "net.py")


def test_a_function_that_is_stored_on_a_class_is_a_method():
    code = """
        from torch import nn
        class Layer(nn.Module):
            def __init_subclass__(cls):
                cls.forward = lambda self, x: x
        def patch(kind):
            def start(self): ...
            def forward(self, x): ...
            kind.__init__ = start
            kind.forward = forward
            return kind
    """
    check(code, "TL103")


@pytest.mark.parametrize(("result", "mark"), [("d() if callable(d) else d", ""), ("d", "# expect: TL103")])
def test_a_helper_that_calls_what_is_callable_returns_no_function(result, mark):
    code = f"""
        from torch import nn
        def default(value, d):
            if value is not None:
                return value
            return {result}
        class Net(nn.Module):
            def __init__(self, width=None):
                super().__init__()
                self.width = default(width, lambda: 8)  {mark}
    """
    check(code, "TL103")


@pytest.mark.parametrize(
    ("importer", "is_a_module"),
    [
        ("net = Model()", True),
        ("net = Model()\nnet.f = abs", False),
        ("net = Model()\nsetattr(net, 'f', abs)", False),
        ("class Wide(Model):\n    def __init__(self):\n        super().__init__()\n        self.f = abs", False),
    ],
)
def test_another_file_may_put_a_function_in_its_place(tmp_path, importer, is_a_module):
    (tmp_path / "train.py").write_text(f"from net import Model\n{importer}\n")
    fixed = fix(model("self.f = lambda x: x"), "TL103", tmp_path / "net.py", unsafe=False)
    assert ("self.f = nn.Identity()" if is_a_module else "self.f = _f") in fixed


@pytest.mark.parametrize(("keyword", "mark"), [("is_valid_file", ""), ("loader", "# expect: TL103")])
def test_a_librarys_dataset_keeps_no_filter_of_files(keyword, mark):
    code = f"""
        from torchvision.datasets import ImageFolder
        class Photos(ImageFolder):
            def __init__(self, root):
                super().__init__(root, {keyword}=lambda path: path)  {mark}
    """
    check(code, "TL103")


@pytest.mark.parametrize(("count", "is_fixed"), [(12, True), (13, False)])
def test_a_long_table_is_not_moved_to_the_top(count, is_fixed):
    source = model(f"self.f = [{', '.join(f'lambda x: x + {step}' for step in range(count))}]")
    assert (fix(source, "TL103") != source) == is_fixed


@pytest.mark.parametrize(("branch", "severity"), [("", "error"), ("if torch.is_grad_enabled(): ", "warning")])
def test_an_error_needs_every_instance_to_have_it(branch, severity):
    assert [found.severity for found in lint(model(f"{branch}self.f = lambda x: -x") + WITNESS, "TL103")] == [severity]
