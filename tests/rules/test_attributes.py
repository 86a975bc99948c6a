"""TL510 to TL513: the forms of each bug, and what other files and installed libraries change."""

import textwrap
from pathlib import Path

import pytest

from scripts import layer_members
from tests.command import found, notebook, write
from tests.linting import IMPORTS, check, fix, lint, snippet


def module(init="", forward="return x", more="", header="class Net(nn.Module)", arguments="width"):
    init, forward = (textwrap.indent(code, " " * 8) for code in (f"super().__init__()\n{init}", forward))
    methods = f"    def __init__(self, {arguments}):\n{init}\n    def forward(self, x):\n{forward}\n"
    return f"{IMPORTS}{header}:\n{methods}{more}\n"


READ = "return x * self.scale"
NET = module(forward=READ)
CHECKPOINT = "net.load_state_dict(state)"
UNSET = ["net.py:9 TL510"]


def test_the_table_is_that_of_the_installed_torch():
    assert layer_members.table() == layer_members.TABLE.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "parts",
    [
        {"init": "self.scale, other = width"},
        {"init": "setattr(self, 'scale', 2)"},
        {"init": "for name in width: setattr(self, name, 2)"},
        {"init": "name = 'sc%s' % width\nself.register_buffer(name, None)"},
        {"init": "self.register_parameter(name='scale', param=None)"},
        {"init": "self.__dict__.update(width)"},
        {"init": "vars(self)['scale'] = 2"},
        {"init": "object.__setattr__(self, 'scale', 2)"},
        {"init": "self.keep('scale', 2)", "more": "    def keep(self, name, value): setattr(self, name, value)"},
        {"init": "fill(self, width)", "more": "def fill(net, options):\n    for key in options: setattr(net, key, 2)"},
        {"init": "from absent import fill\nfill(self)"},
        {"init": "from absent import fill\nself.options = fill(self)"},
        {"init": "self.options = fill(self, width)", "more": "def fill(self, name): exec(f'self.{name} = 2')"},
        {"init": "exec(f'self.{width} = 2')"},
        {"more": "    def __setattr__(self, name, value): object.__setattr__(self, 'scale', value)"},
        {"more": "def tune(net): net.register_buffer('scale', None)"},
        {"more": "def tune():\n    net = Net(2)\n    net.scale = 2"},
        {"more": "def tune(net: nn.Module): net.scale = 2"},
        {"more": "class Op(torch.autograd.Function):\n    @staticmethod\n    def forward(ctx, net): net.scale = 2"},
        {"forward": "return x * self.graph", "header": "class Net(torch.jit.ScriptModule)"},
        {"more": "    scale: float"},
        {"more": "    def keep(self, name, value): setattr(self, name, value)"},
        {"more": "    def __getattr__(self, name): return 2"},
        {"more": "    def prepare(self): self.scale = 2"},
        {"more": "    @abstractmethod\n    def head(self): ..."},
        {"more": "def patch(self): self.scale = 2"},
        {"more": "Net.scale = 2"},
        {"more": "def convert(other): other.__class__ = Net"},
        {"more": "def copy(net, keys):\n    for key in keys: setattr(net, key, 2)\ncopy(Net(2), keys=('scale',))"},
        {"forward": "return x", "more": "    def helper(config): return config.scale"},
        {"more": "class Sized: scale = 2\nclass Big(Net, Sized): pass"},
        {"header": "class Net(nn.Sequential)"},
        {"header": "def mix(c): return type('A', (c, B), {})\ndef big(c): return mix(c)\n@big\nclass Net(nn.Module)"},
        {"header": "def scaled(cls):\n    class Big(cls, Scaled): ...\n    return Big\n@scaled\nclass Net(nn.Module)"},
        {"header": "def fill(c): setattr(c, 'scale', 2)\ndef scaled(c): fill(c)\n@scaled\nclass Net(nn.Module)"},
        {"header": "class Meta(type):\n    def __prepare__(name, bases): ...\nclass Net(nn.Module, metaclass=Meta)"},
        {"header": "def scaled(cls): cls.__bases__ += (Scaled,)\n@scaled\nclass Net(nn.Module)"},
        {"header": "from absent import scaled\n@scaled\nclass Net(nn.Module)"},
        {"header": "from absent import Base\nclass Net(Base, nn.Module)"},
        {"forward": f"try: {READ}\nexcept AttributeError: return x"},
        {
            "init": "self.head = nn.ReLU()",
            "forward": "pass",
            "more": "    @property\n    def head(self): return self._head\nNet(2).head",
        },
        {"forward": f"if isinstance(self, Scaled): {READ}"},
        {"forward": "return x * self.weight * self.stride * self.training", "header": "class Net(nn.Conv2d)"},
        {"init": "for step in width:\n    if step: print(self.last)\n    self.last = step", "forward": "pass"},
    ],
)
def test_an_attribute_that_may_be_set(parts):
    check(module(**{"forward": READ, **parts}), "TL510")


@pytest.mark.parametrize(
    "parts",
    [
        {"init": "self.add_module(f'layer{width}', None)"},
        {"init": "self.keep('shift', 2)", "more": "    def keep(self, name, value): setattr(self, name, value)"},
        {"init": "reset(self)", "more": "def reset(net): net.zero_grad()"},
        {"more": "    def __setstate__(self, state): self.__dict__.update(state)"},
        {"more": "class Other:\n    def __init__(self): self.scale = 2"},
        {"more": "    def spread(self, name, value):\n        for part in self.children(): setattr(part, name, value)"},
        {"more": "class Big(Net): pass"},
        {"init": "from absent import Average\nself.average = Average(self)"},
        {"init": "self.size = count(self)", "more": "def count(net): return len(net.state_dict())"},
        {"more": "class Other(nn.Module):\n    def __init__(self): self.register_buffer('scale', None)"},
        {"more": "class Settings: pass\nsettings = Settings()\nsettings.scale = 2"},
        {"more": "options = parser.parse_args()\noptions.scale = 2"},
        {"more": "class Op(torch.autograd.Function):\n    @staticmethod\n    def forward(ctx, x): ctx.scale = 2"},
        {"header": "class Net(torch.jit.ScriptModule)"},
        {"header": "from absent import *\nclass Net(nn.Module)", "init": "self.kind = type(self)"},
        {"more": "def show(net, keys): print(keys)\nshow(Net(2), keys=('scale',))"},
        {"header": "class Net(nn.Linear)"},
        {"header": "from absent import MODELS\n@MODELS.register_module()\nclass Net(nn.Module)"},
        {"forward": "self.scale += 1  # expect: TL510"},
        {"forward": "raise ValueError(f'{self.scale}')  # expect: TL510"},
    ],
)
def test_an_attribute_that_nothing_sets(parts):
    assert check(module(**{"forward": f"{READ}  # expect: TL510", **parts}), "TL510")


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    ("others", "is_supplied"),
    [
        ([("A", "return self.scale", ""), ("B", "return x + self.scale", "")], True),
        ([("A", "return self.scale", "")], False),
        ([("A", READ, ""), ("B", READ, "")], False),
        ([("A", READ, ""), ("B", READ, ""), ("C", READ, "")], True),
        ([("Net", "return self.scale", ""), ("Net", "return x + self.scale", "")], False),
        ([("A", "return self.scale", ""), ("B", "return x + self.scale", "    scale = 2")], False),
    ],
)
def test_what_several_classes_count_on_is_taken_to_be_added_at_run_time(others, is_supplied):
    write({"pyproject.toml": "", "net.py": NET})
    for number, (name, forward, more) in enumerate(others):
        write({f"other_{number}.py": module(forward=forward, more=more, header=f"class {name}(nn.Module)")})
    assert found("--select", "TL510", "net.py") == ([] if is_supplied else UNSET)


@pytest.mark.parametrize(
    ("init", "step", "forward", "count"),
    [
        ("", "setattr(self, key, value)", "return self.head(x)", 1),
        ("", "setattr(self, key, value)", READ, 0),
        ("", "setattr(self, key, build(value))", "return self.head(x)", 0),
        ("self.restore(width)", "setattr(self, key, value)", "return self.head(x)", 0),
    ],
)
def test_a_method_that_restores_state_makes_no_layer(init, step, forward, count):
    restore = f"    def restore(self, state):\n        for key, value in state.items(): {step}"
    assert len(lint(module(init, forward, restore), "TL510")) == count


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    ("forward", "imports", "value", "findings"),
    [
        ("return self.scale(x)", "", "nn.ReLU()", UNSET),
        ("return self.scale(x)", "from net import Net", "nn.ReLU()", []),
        ("return self.scale(x)", "", "hook", []),
        (READ, "", "2", []),
    ],
)
def test_a_stranger_may_add_a_setting_or_a_hook_but_no_layer(forward, imports, value, findings):
    tune = f"from torch import nn\n{imports}\ndef tune(part, hook): part.scale = {value}"
    write({"pyproject.toml": "", "net.py": module(forward=forward), "tune.py": tune})
    assert found("--select", "TL510", "net.py") == findings


@pytest.mark.parametrize(
    ("base", "name", "count"),
    [("Dataset", "shuffle", 1), ("IterableDataset", "training", 1), ("Subset", "indices", 0), ("Dataset", "rows", 0)],
)
def test_a_dataset_is_checked(base, name, count):
    methods = f"    def __init__(self, rows): self.rows = rows\n    def __len__(self): return len(self.{name})\n"
    assert len(lint(f"{IMPORTS}class Rows(torch.utils.data.{base}):\n{methods}", "TL510")) == count


def test_a_class_that_lacks_many_attributes():
    reads = "return self.a, self.b, self.c, self.d, self.e"
    check(module(forward=f"{reads}  # expect: TL510", more="    def __repr__(self): return self.a"), "TL510")
    check(module(forward=reads, header="def listed(cls): return cls\n@listed\nclass Net(nn.Module)"), "TL510")
    check(module(forward=reads, header="class Base(nn.Module): pass\nclass Net(Base)"), "TL510")


@pytest.mark.parametrize(
    "parts",
    [
        {"init": "self.groups = 1", "forward": f"if self.groups > 1: {READ}"},
        {"init": "self.groups = 2", "forward": f"if self.groups > 1: {READ}  # expect: TL510"},
        {"more": "    def old(self): return self.scale"},
        {"more": "    def _old(self): return self.scale\nclass Other:\n    def _old(self): pass"},
        {"more": "    def head(self): return self.scale\nclass Other:\n    def head(self): self.head()"},
        {"more": "    def head(self): return self.scale  # expect: TL510\nclass Other:\n    def head(self): 'Ours.'"},
        {"more": "    def head(self): return self.scale  # expect: TL510\nclass Big(Net):\n    def f(s): s.head()"},
        {"more": "    def reset_parameters(self): self.scale.zero_()  # expect: TL510"},
        {"init": "...", "forward": READ},
        {"init": "self.parallel = False", "forward": f"if self.parallel: {READ}"},
        {"init": "self.parallel = False", "forward": f"if not self.parallel: {READ}  # expect: TL510"},
        {"init": "self.parallel = width", "forward": f"if self.parallel: {READ}  # expect: TL510"},
        {"more": "    def old(self): return self._part()\n    def _part(self): return self.scale + self.old()"},
        {"more": "    def old(self): self._part()\n    def _part(self): self.scale  # expect: TL510\nNet(2).old()"},
        {"more": "    def decode(self): return self.scale + self.shift\ntext.decode()"},
        {"more": "    def decode(self): return self.scale + self.width  # expect: TL510\ntext.decode()"},
        {"more": "    def old(self): return self.scale  # expect: TL510\nNet(2).old()"},
        {"more": "    def offered(self):\n        'For users.'\n        return self.scale  # expect: TL510"},
        {"more": "    def extra_repr(self): return self.scale  # expect: TL510"},
    ],
)
def test_dead_code_may_read_anything(parts):
    check(f"{module(**parts)}{CHECKPOINT}\n__all__ = ['Net']", "TL510")


def test_a_docstring_offers_nothing_in_a_class_that_is_not_exported():
    check(module(more="    def old(self):\n        'Once for users.'\n        return self.scale") + CHECKPOINT, "TL510")


def test_the_public_methods_of_a_draft_are_for_users():
    check(module(more="    def new(self): return self.scale  # expect: TL510\n    def _old(self): self.shift"), "TL510")


def test_a_near_miss_is_suggested_but_not_applied():
    source = module("self.scales = 2", f"{READ}  # expect: TL510")
    assert check(source, "TL510")[0].message.endswith("did you mean `scales`?")
    assert fix(source, "TL510") == source


def test_an_argument_is_stored_once_for_all_its_reads():
    repaired = fix(snippet(module(forward=f"{READ} + self.scale", arguments="scale")), "TL510")
    assert repaired.count("self.scale = scale") == 1


@pytest.mark.parametrize(
    ("init", "more"),
    [
        ("if width: self.head = nn.Sequential(nn.Linear(width, 2))  # expect: TL511", "Net(2)(torch.ones(2))"),
        ("self.head = nn.Linear(width, 2)", ""),
        ("if width: self.head, self.tail = nn.Linear(2, 2), nn.Linear(2, 2)", ""),
        ("self.head = nn.Linear(2, 2) if width else nn.Conv1d(2, 2, 1)", ""),
        ("self.head = nn.Linear(2, 2) if width else nn.Identity()  # expect: TL511", ""),
        ("self.loss = Loss(width)", "class Loss(nn.Module):\n    def __init__(self, rate): self.rate = rate"),
        ("self.bias = nn.Parameter(torch.zeros(width)) if width else None  # expect: TL511", ""),
        ("self.pool = nn.AvgPool1d(width)  # expect: TL511", ""),
        ("self.pool = nn.AvgPool1d(2)\nself.act = nn.ReLU()\nself.layer = width", ""),
        ("self.drop = nn.Dropout(0.5)", ""),
        ("self.a_fc = nn.Linear(2, 2)  # expect: TL511", "    def run(self, x): self.a_mix(self.a_mix(x))"),
        ("self.a_fc = nn.Linear(2, 2)", "    def run(self, x): print(self.a_size * self.a_size)"),
        ("self.drop = nn.Dropout(width)\nself.inner = build(width)", ""),
        ("self.drop = nn.Dropout(width.rate)  # expect: TL511\nself.inner = build(width.size)", ""),
        ("self.drop = nn.Dropout(width.rate)", "def build(config): return nn.Dropout(config.rate)"),
        ("self.size = width\nif width: self.head = nn.Linear(2, 2)", ""),
        ("self.drop = nn.Dropout(width['rate'])", ""),
        ("self.drop = nn.Dropout(width.backbone.rate)", ""),
        ("if width: self.act = act(2)", "def act(kind): return nn.PReLU() if kind.learns else nn.ReLU()"),
        ("if width.task: self.drop = nn.Dropout(width.rate)", ""),
        ("if width.rate: self.drop = nn.Dropout(width.rate)  # expect: TL511", ""),
        ("self.p = width\nself.drop = nn.Dropout(width)", "    def run(self, x): return F.dropout(x, self.p)"),
        ("self.p = width\nself.drop = nn.Dropout(self.p)  # expect: TL511", "def other(self): return float(self.p)"),
        ("self.anchor = nn.Parameter(torch.empty(0))", ""),
        ("if width: self.head = nn.Linear(width, 2)", "        # return self.head(x)"),
        ("if width: self.head = nn.Linear(width, 2)", "    def run(self, name, x): return getattr(self, name)(x)"),
        ("if width: self.head = nn.Linear(width, 2)", "class Big(Net):\n    def forward(self, x): return self.head(x)"),
    ],
)
def test_unused_layers(init, more):
    check(module(init, "return x.relu()", f"{more}\n{CHECKPOINT}"), "TL511")


@pytest.mark.parametrize(
    ("forward", "is_skipped"),
    [
        ("return self.fc1(self.fc1(x))", True),
        ("x = self.fc1(x)\nreturn self.fc1(x)", True),
        ("return self.fc3(self.fc1(x))", True),
        ("return self.fc3(x)", False),
        ("return self.fc1(x) if self.training else self.fc1(-x)", False),
        ("if self.training: return self.fc1(x)\nreturn self.fc1(-x)", False),
        ("return self.fc1(self.fc1(self.fc1(self.fc1(x))))", False),
    ],
)
def test_what_the_neighbours_of_an_unused_layer_show(forward, is_skipped):
    init = "self.fc1 = self.fc3 = nn.Linear(2, 2)\nself.fc2 = nn.Linear(2, 2)"
    assert len(lint(module(init, forward, CHECKPOINT), "TL511")) == is_skipped


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("layer", ["nn.Linear(width, 2)", "nn.Dropout(0.5)"])
@pytest.mark.parametrize("other", ["from net import Net", "model.load_state_dict(state)"])
def test_an_unused_layer_needs_no_other_sign_in_a_draft(layer, other):
    write({"pyproject.toml": "", "net.py": module(f"self.head = {layer}", "return x.relu()"), "train.py": ""})
    assert found("--select", "TL511", "net.py") == ["net.py:7 TL511"]
    write({"train.py": other})
    assert found("--select", "TL511", "net.py") == []


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    ("code", "init"),
    [("TL511", "self.drop = nn.Dropout(dropout)"), ("TL513", "self.mix = nn.MultiheadAttention(2, 2)")],
)
@pytest.mark.parametrize(
    ("more", "user", "is_set"),
    [
        ("", "", True),
        ("", "Net()", False),
        ("", "Net(dropout=0)", False),
        ("", "Net()\nNet(0.5)", True),
        ("", "Net(**options)", True),
        ("", "import pytest\nNet()", True),
        ("", "Net()\nclass Big(Net): pass", True),
        ("def build(block=Net): return block()", "", False),
        ("def build(rate, block=Net): return block(rate)", "Net()", True),
        ("if __name__ == '__main__': Net()", "", True),
    ],
)
def test_an_option_that_nobody_sets_hurts_nobody(code, init, more, user, is_set):
    net = module(init, "return x.relu()", f"{more}\n__all__ = ['Net']", arguments="dropout=0.0")
    write({"pyproject.toml": "", "net.py": net, "train.py": f"from net import Net\n{user}\n"})
    assert len(found("--select", code, "net.py")) == is_set


@pytest.mark.parametrize(("docstring", "count"), [("Mixes.", 0), ("bias (bool): whether to add one.", 1)])
def test_an_option_with_no_call_in_sight_must_be_offered(docstring, count):
    source = module("self.proj = nn.Linear(2, 2)", more=f"class Other: pass\n{CHECKPOINT}", arguments="bias=True")
    assert len(lint(source.replace("(nn.Module):", f"(nn.Module):\n    '{docstring}'"), "TL513")) == count


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    ("header", "files", "is_abandoned"),
    [
        ("", {}, True),
        ("", {"pkg/other.py": "class Net: pass\nNet()"}, True),
        ("", {"pkg/other.py": "# Net"}, True),
        ("class Old:\n    def build(self): return Net()\n", {}, True),
        ("def new(): return Net()\n", {}, False),
        ("__all__ = ['Net']\n", {}, False),
        ("@torch.compile\n", {}, False),
        ("", {"train.py": ""}, False),
        ("", {"pkg/__init__.py": "from .parts import Net"}, False),
        ("", {"pkg/__init__.py": "from .parts import *"}, False),
        ("", {"pkg/other.py": "models[name].Net()"}, False),
        ("", {"pkg/other.py": "getattr(models, 'Net')"}, False),
        ("", {"pkg/other.py": "load('pkg.parts.Net')"}, False),
        ("class Old:\n    def build(self): return Net()\n", {"pkg/other.py": "from .parts import Old"}, False),
        ("", {"demo.ipynb": notebook("Net()")}, False),
    ],
)
def test_an_abandoned_class(header, files, is_abandoned):
    init, header = "self.drop = nn.Dropout(rate)\nself.proj = nn.Linear(2, 2)", f"{header}class Net(nn.Module)"
    net = module(init, f"{READ} + self.proj(x)", "def build(): pass", header, "rate, bias=True")
    write({"pyproject.toml": "", "pkg/parts.py": net, "pkg/__init__.py": ""})
    write({"train.py": "from pkg.parts import build\nbuild()", **files})
    assert any("TL510" in line for line in found("--select", "TL51", "pkg/parts.py")) != is_abandoned
    assert bool(found("--select", "TL511,TL513", "pkg/parts.py")) != is_abandoned


@pytest.mark.parametrize("forward", ["return x", "raise NotImplementedError('Use the weights')"])
def test_a_stub_needs_no_use_for_its_layers(forward):
    check(module("if width: self.head = nn.Linear(width, 2)", forward), "TL511")


@pytest.mark.parametrize(
    "init",
    [
        "self.token = nn.Parameter(torch.Tensor(width, width))  # expect: TL512",
        "self.register_parameter('token', nn.Parameter(torch.empty(width)))  # expect: TL512",
        "self.token = nn.Parameter(torch.empty(width))  # expect: TL512\ntorch.full(self.token.size(), 1.0)",
        "self.token = nn.Parameter(torch.Tensor(width))  # expect: TL512\nother = torch.Tensor(2, width)",
        "self.token = nn.Parameter(torch.Tensor(width))",
        "self.token = nn.Parameter(torch.empty(width))  # expect: TL512\na = [is_uninit(p) for p in self.parameters()]",
        "self.token = nn.Parameter(torch.empty(0))",
        "self.token = nn.Parameter(torch.empty(width))\ntorch.arange(width, out=self.token).mul_(2)",
        "self.token = nn.Parameter(torch.empty(width))\nfor at, weight in enumerate(self.parameters()): glorot(weight)",
        "self.token = nn.Parameter(torch.empty(width))  # expect: TL512\nevery = self.parameters()\nclip_(every)",
        "self.token = nn.Parameter(torch.empty(width, device='meta'))",
        "self.token = nn.Parameter(torch.empty(width).normal_())",
        "self.token = nn.Parameter(nn.init.normal_(torch.empty(width)))",
        "self.token = nn.Parameter(torch.empty(width))\nself.token.data[:] = 1",
        "self.token = nn.Parameter(torch.empty(width))\nfor weight in [self.token]: nn.init.ones_(weight)",
        "self.token = nn.Parameter(torch.empty(width))\nglorot(self.token)",
    ],
)
def test_uninitialised_parameters(init):
    check(module(init, "return x + self.token"), "TL512")


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    ("filler", "is_filled"),
    [
        ("token = getattr(layer, 'token', None)\nnn.init.ones_(token)", True),
        ("if hasattr(layer, 'token'): layer.token.data.zero_()", True),
        ("if hasattr(layer, 'token'): print(layer.token.shape)", False),
        ("import pytest\nNet(2).token.data.zero_()", False),
        (
            "class Big(library.Model):\n    def __init__(self):\n        self.net = Net(2)\n        self.post_init()",
            True,
        ),
    ],
)
def test_initialisers_in_other_files(filler, is_filled):
    net = module("self.token = nn.Parameter(torch.empty(width))", "return x + self.token")
    write({"pyproject.toml": "", "net.py": net, "init.py": IMPORTS + filler})
    write({f"other_{number}.py": "print(config.token)" for number in range(6)})
    assert found("--select", "TL512", "net.py") == ([] if is_filled else ["net.py:7 TL512"])


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(("part", "is_filled"), [("Net(2)", True), ("nn.Linear(2, 2)", False)])
def test_a_parent_in_another_file_that_fills_all_its_parameters(part, is_filled):
    net = module("self.token = nn.Parameter(torch.empty(width))", "return x + self.token")
    parent = module(f"self.part = {part}\nfor weight in self.parameters(): weight.data.uniform_()")
    write({"pyproject.toml": "", "net.py": net, "parent.py": parent.replace("class Net", "class Parent")})
    assert found("--select", "TL512", "net.py") == ([] if is_filled else ["net.py:7 TL512"])


@pytest.mark.usefixtures("scratch")
def test_a_distant_parent_that_inherits_a_method_which_fills_all_its_parameters():
    net = module("self.token = nn.Parameter(torch.empty(width))", "return x + self.token")
    base = module("for weight in self.parameters(): weight.data.uniform_()", header="class Base(nn.Module)")
    top = module("self.part = build()", header="from base import Base\nfrom parts import build\nclass Top(Base)")
    write({"pyproject.toml": "", "net.py": net, "base.py": base, "top.py": top, "parts.py": "def build(): pass"})
    assert found("--select", "TL512", "net.py") == ["net.py:7 TL512"]
    write({"parts.py": "from net import Net\ndef build(): return Net(2)"})
    assert found("--select", "TL512", "net.py") == []


@pytest.mark.usefixtures("scratch")
def test_a_sibling_that_fills_all_its_parameters_is_no_parent():
    header, filler = "from base import Base\nclass {}(Base)", "for weight in self.parameters(): weight.data.uniform_()"
    net = module("self.token = nn.Parameter(torch.empty(width))", "return x + self.token", header=header.format("Net"))
    write({"pyproject.toml": "", "net.py": net, "base.py": f"{IMPORTS}class Base(nn.Module): pass"})
    write({"other.py": module(filler, header=header.format("Other"))})
    assert found("--select", "TL512", "net.py") == ["net.py:8 TL512"]


def test_a_parameter_that_its_builder_loads():
    builder = "def build(state):\n    net = Net(2)\n    net.load_state_dict(state)"
    check(module("self.token = nn.Parameter(torch.empty(width))", "return x + self.token", builder), "TL512")


def test_a_parameter_in_a_test_may_hold_anything():
    check(module("self.token = nn.Parameter(torch.empty(width))", "return x + self.token", "import pytest"), "TL512")


def test_a_parameter_that_is_never_read_may_hold_anything():
    check(module("self.dummy = nn.Parameter(torch.empty(1))"), "TL512")


@pytest.mark.parametrize(
    ("init", "is_ignored"),
    [
        ("self.bias = bias\nself.proj = nn.Linear(width, width)", True),
        ("self.proj = nn.Linear(width, width, bias=False)", False),
        ("self.proj = nn.Linear(width, width, **width)", False),
        ("del bias\nself.proj = nn.Linear(width, width)", False),
        ("self.options = locals()\nself.proj = nn.Linear(width, width)", False),
    ],
)
def test_ignored_options(init, is_ignored):
    source = module(init, arguments="width, bias=True")
    check(source.replace("True):", "True):  # expect: TL513") if is_ignored else source, "TL513")


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    "user", ["def total(loss: Net): return loss.weight", "class Big(Net):\n    def scale(self): return self.weight"]
)
def test_a_stored_option_that_other_code_reads(user):
    write(
        {"pyproject.toml": "", "net.py": module("self.weight = weight\nself.loss = nn.BCELoss()", arguments="weight")}
    )
    assert found("--select", "TL513", "net.py") == ["net.py:5 TL513"]
    write({"train.py": f"from net import Net\n{user}"})
    assert found("--select", "TL513", "net.py") == []


@pytest.mark.parametrize(
    ("init", "is_ignored"),
    [
        ("self.scale = shift\nself.shift = shift", True),
        ("self.scale = 0.5\nself.shift = shift", True),
        ("self.scale = 1\nself.shift = shift", False),
        ("self.scale = shift", False),
        ("self.scale = shift\nself.shift = shift * scale", False),
    ],
)
def test_an_option_whose_attribute_gets_something_else(init, is_ignored):
    source = module(init, READ, arguments="shift=0, scale=0.5")
    assert len(lint(source, "TL513")) == is_ignored
    assert ("self.scale = scale" in fix(source, "TL513")) == is_ignored


@pytest.mark.parametrize(("given", "count"), [("2, 2", 1), ("2, 2, False", 0)])
def test_a_base_that_is_called_by_name(given, count):
    source = module(header="class Net(nn.Linear)", arguments="bias=True")
    assert len(lint(source.replace("super().__init__()", f"nn.Linear.__init__(self, {given})"), "TL513")) == count


@pytest.mark.parametrize(("right", "count"), [("nn.Linear(width, 2)", 1), ("nn.Linear(width, 3)", 0)])
def test_a_layer_that_is_built_like_one_that_is_called_twice(right, count):
    init = f"self.left = self.right = None\nself.left = nn.Linear(width, 2)\nself.right = {right}"
    assert len(lint(module(init, "return self.left(x) * self.left(-x)", CHECKPOINT), "TL511")) == count


@pytest.mark.parametrize(
    "init",
    [
        "self.rows = nn.ParameterList([nn.Parameter(torch.empty(2)) for _ in range(width)])",
        "self.rows = nn.ParameterDict({'first': nn.Parameter(torch.empty(2))})",
        "self.rows = nn.ParameterList()\nself.rows.append(nn.Parameter(torch.empty(2)))",
    ],
)
@pytest.mark.parametrize(
    ("reset", "count"),
    [
        ("for row in self.rows: print(row.shape)", 1),
        ("for row in self.rows: nn.init.normal_(row)", 0),
        ("for at, row in enumerate(self.rows): row.data.fill_(at)", 0),
        ("for row in self.rows.values(): nn.init.normal_(row)", 0),
        ("row = self.rows[0]; nn.init.normal_(row)", 0),
        ("for row in self.parameters(): nn.init.normal_(row)", 0),
    ],
)
def test_uninitialised_parameters_in_a_container(init, reset, count):
    source = module(f"{init}\nself.reset()", "return x * self.rows[0]", f"    def reset(self):\n        {reset}")
    assert len(lint(source, "TL512")) == count


def test_a_list_of_placeholders_that_is_only_counted():
    init = "self.rows = [nn.Parameter(torch.empty(2)) for _ in width]\nself.count = len(self.rows)"
    check(module(init, "return x * self.count", "class Big(Net): pass"), "TL512")


def test_a_constructor_that_swallows_what_a_factory_gives_it():
    source = module("self.proj = nn.Linear(2, 2)", arguments="bias=True, **rest")
    check(source, "TL513")
    assert lint(source.replace("__init__()", "__init__(**rest)"), "TL513")


def test_an_option_that_a_comment_calls_unused():
    source = module("self.proj = nn.Linear(2, 2)", arguments="bias=True")
    check(source.replace("True):", "True):  # Unused, but old settings have it."), "TL513")


def test_an_option_that_the_layer_only_stores():
    part = "class Part(nn.Module):\n    def __init__(self, size=2, depth=1): self.size = size"
    assert not lint(module("self.part = Part()", more=part, arguments="size"), "TL513")
    assert lint(module("self.part = Part()", "return x * self.part.size", part, arguments="size"), "TL513")


def test_a_table_of_positions_has_no_padding_token():
    check(module("self.position_table = nn.Embedding(9, 2)", arguments="padding_idx=None"), "TL513")


def test_an_option_that_is_stored_on_a_layer_is_passed_on():
    check(module("self.proj = nn.Linear(2, 2)\nself.proj.bias = bias", arguments="bias"), "TL513")


@pytest.mark.parametrize(
    "parts",
    [
        {"arguments": "dilation=1", "init": "self.conv = nn.Conv1d(2, 2, 3, padding=1)"},
        {"arguments": "stride=(1, 2)", "init": "for _ in range(2): self.append(nn.Conv1d(2, 2, 3))"},
        {
            "arguments": "size_average=True",
            "init": "self.size_average = size_average",
            "header": "class Net(nn.L1Loss)",
        },
    ],
)
def test_an_option_that_may_need_more_than_passing_on_has_no_fix(parts):
    assert [finding.fix for finding in lint(module(**parts), "TL513")] == [None]


@pytest.mark.parametrize(
    ("decorator", "count"), [("deprecated_arg('rate')", 1), ("deprecated_arg('bias')", 0), ("register_to_config", 0)]
)
def test_a_decorator_of_the_constructor(decorator, count):
    source = module("self.proj = nn.Linear(2, 2)", arguments="bias=True")
    assert len(lint(source.replace("    def __init__", f"    @{decorator}\n    def __init__"), "TL513")) == count


def test_a_base_that_is_skipped_takes_no_option():
    base = "class Base(nn.Module):\n    def __init__(self, width=2): print(width)\nclass Net(Base)"
    source = module(header=base)
    check(source.replace("width):", "width):  # expect: TL513"), "TL513")
    check(source.replace("super()", "super(Base, self)"), "TL513")


@pytest.mark.parametrize(
    ("arguments", "use", "is_a_slip"),
    [
        ("pre_size, post_size", "build(pre_size)", True),
        ("pre_size, post_size", "build(pre_count=pre_size)", False),
        ("pre_size: int, post_size: list", "build(pre_size)", False),
        ("pre_size, pre_names", "build(pre_size)", False),
    ],
)
def test_a_neighbour_that_is_read_twice(arguments, use, is_a_slip):
    source = module(f"{use}\n{use}", arguments=arguments)
    check(source.replace(f"{arguments}):", f"{arguments}):  # expect: TL513") if is_a_slip else source, "TL513")


def test_an_option_whose_job_the_class_does_itself():
    check(module("self.conv = nn.Conv1d(2, 2, 3)", "return self.conv(F.pad(x, (2, 0)))", arguments="padding"), "TL513")
    table = module(header="class Net(nn.Embedding)", arguments="padding_idx=None").replace(
        "__init__()", "__init__(2, 2)"
    )
    check(table, "TL513")
    check(table.replace("def forward", "def run").replace("None):", "None):  # expect: TL513"), "TL513")


@pytest.mark.usefixtures("scratch")
def test_a_template_is_left_to_the_file_that_is_generated_from_it():
    source = module("self.proj = nn.Linear(width, width)", READ, arguments="width, bias=True")
    write({"pyproject.toml": "", "net.py": source, "whole.py": "# Generated from other.py\nclass Net: pass\n"})
    assert len(found("--select", "TL510,TL513", "net.py")) == 2
    write({"whole.py": "# Generated from net.py\nclass Net: pass\n"})
    assert found("--select", "TL510,TL513", "net.py") == []


def test_a_stride_is_not_meant_for_a_pointwise_convolution():
    source = module("self.conv = nn.Conv2d(width, width, 1)", arguments="width, stride")
    check(source, "TL513")
    check(source.replace("1)", "3)").replace("stride):", "stride):  # expect: TL513"), "TL513")


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    "files",
    [
        {"tools/train.py": "model = build()\nmodel.scale = 2\n"},
        {"tools/train.py": "model.register_buffer('scale', None)\n"},
        {"demo.ipynb": notebook("model.scale = 2")},
        {"big.py": "from net import Net as Base\nclass Big(Base): scale = 2\n"},
        {"a.py": "import net\nclass A(net.Net): pass\n", "b.py": "from a import A\nclass B(A): scale = 2\n"},
    ],
)
def test_the_cache_follows_the_rest_of_the_project(files):
    def findings():
        return found("--select", "TL510", "net.py")

    write({"pyproject.toml": "", "net.py": NET, "other.py": "class Net: pass\nclass Big(Net): scale = 2\n"})
    assert findings() == UNSET
    write(files)
    assert findings() == []
    write({name: text.replace("scale", "shift") for name, text in files.items()})
    assert findings() == UNSET
    write(files)
    assert findings() == []
    for name in files:
        Path(name).unlink()
    assert findings() == UNSET


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("patch", ["nn.Module = Own", "setattr(nn, 'Module', Own)", "swap(torch.nn, 'Module', Own)"])
def test_a_project_that_replaces_the_base_of_all_modules(patch):
    own = f"{IMPORTS}class Own(nn.Module): scale = 2\n"
    write({"pyproject.toml": "", "net.py": NET, "patch.py": f"{own}print(getattr(nn, 'Module'))\n"})
    assert found("--select", "TL510", "net.py") == UNSET
    write({"patch.py": own + patch})
    assert found("--select", "TL510", "net.py") == []


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(("known", "is_filled"), [("Holder", True), ("Base", True), ("Stranger", False)])
def test_a_common_name_counts_in_files_that_can_reach_the_class(known, is_filled):
    init = "self.head = nn.Parameter(torch.empty(width))"
    holder = "class Holder(nn.Module):\n    def __init__(self): self.net = Net(2)"
    net = module(init, "return x * self.head", holder, header="class Base(nn.Module): pass\nclass Net(Base)")
    filler = "for weight in model.parameters(): weight.zero_()\n"
    write({"pyproject.toml": "", "net.py": net, "train.py": f"model = {known}()\n{filler}"})
    write({f"other_{number}.py": filler for number in range(6)})
    assert found("--select", "TL512", "net.py") == ([] if is_filled else ["net.py:8 TL512"])


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    ("code", "init", "user"),
    [
        ("TL511", "if width: self.head = nn.Sequential(nn.Dropout(), nn.Linear(width, 2))", "model.head(x)"),
        ("TL511", "if width: self.head = nn.Sequential(nn.Linear(width, 2))", "print(model.head.weight)"),
        ("TL512", "self.head = nn.Parameter(torch.empty(width))", "model.head.data.zero_()"),
        ("TL512", "self.head = nn.Parameter(torch.empty(width))", "for weight in model.parameters(): weight.zero_()"),
    ],
)
def test_another_file_accounts_for_a_layer_or_parameter(code, init, user):
    write({"pyproject.toml": "", "net.py": module(init, "return x.relu()"), "train.py": "print(model.head is None)\n"})
    assert found("--select", code, "net.py") == [f"net.py:7 {code}"]
    write({"train.py": user})
    assert found("--select", code, "net.py") == []


@pytest.mark.usefixtures("scratch")
def test_an_installed_base_is_read_and_never_run(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", "env")
    site = "env/lib/python3.12/site-packages/library"
    base = "import torch\nopen('ran', 'w')\nclass Base(torch.nn.Module):\n    {} = 2\n"
    unused = "    def restore(self, state):\n        for key in state: setattr(self, key, 0)\n"
    net = NET.replace("class Net(nn.Module)", "import library\nclass Net(library.Base, nn.Module)")
    write({"pyproject.toml": "", "net.py": net, "env/pyvenv.cfg": "", f"{site}.txt": ""})
    assert found("--select", "TL510") == []
    write({f"{site}/__init__.py": "from .core import Base\n", f"{site}/core.py": base.format("shift") + unused})
    assert found("--select", "TL510") == ["net.py:10 TL510"]
    write({f"{site}/core.py": base.format("scale")})
    assert found("--select", "TL510") == []
    assert not Path("ran").exists()


@pytest.mark.usefixtures("scratch")
def test_a_base_is_found_among_hundreds_of_star_imports(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", "env")
    site = "env/lib/python3.12/site-packages/zoo"
    stars = "".join(f"from .{name} import *\n" for name in ("big_cat", *(f"other{number}" for number in range(200))))
    write({f"{site}/__init__.py": stars, f"{site}/big_cat.py": f"{IMPORTS}class BigCatModel(nn.Module): pass\n"})
    write({"net.py": NET.replace("class Net(nn.Module)", "import zoo\nclass Net(zoo.BigCatModel, nn.Module)")})
    assert found("--select", "TL510", "net.py") == ["net.py:10 TL510"]


def test_a_lightning_module_is_checked(tmp_path, monkeypatch):
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(variable, raising=False)
    forward = "self.log('rate', self.hparams.rate, self.device, self.trainer)\nreturn self.rate  # expect: TL510"
    source = module(
        "self.save_hyperparameters()", forward, header="import lightning\nclass Net(lightning.LightningModule)"
    )
    assert check(source, "TL510", tmp_path / "net.py")


@pytest.mark.parametrize(
    ("called", "more", "is_reported"),
    [
        ("_project_input", "", True),
        ("_projector", "", False),
        ("_project_input", "    def __getattr__(self, name): return getattr(self.inner, name)", False),
        ("_project_input", "HOOKS = ['_project_input']", False),
    ],
)
def test_computed_names_do_not_excuse_a_misspelt_method(called, more, is_reported):
    method = f"    def _project_inputs(self, x): return x\n{more}"
    source = module("for name in width: setattr(self, name, 2)", f"return self.{called}(x)", method)
    assert bool(lint(source, "TL510")) is is_reported


@pytest.mark.parametrize(
    ("more", "is_reported"), [("", True), ("    @abc.abstractmethod\n    def f(self): ...", False)]
)
def test_a_model_is_not_abstract_for_deriving_from_abc(more, is_reported):
    source = module(forward=READ, more=more, header="import abc\nclass Net(nn.Module, abc.ABC)")
    assert bool(lint(source, "TL510")) is is_reported


@pytest.mark.parametrize(
    ("arguments", "init", "ignored"),
    [
        ("width, bias=True, **rest", "self.fc = nn.Linear(width, 2, **rest)", 1),
        ("width, bias=True, **rest", "rest.update(width)\nself.fc = nn.Linear(2, 2, **rest)", 0),
        ("width, bias=True", "self.fc = nn.Linear(2, 2, **width)", 0),
        ("a, b, c, bias=True", "self.fc = nn.Linear(2, 2, bias=True)", 1),
        ("a, b, c, bias=True", "self.fc = nn.Linear(2, 2)", 0),
    ],
)
def test_an_option_is_lost_beside_keywords_that_are_passed_on_or_pasted(arguments, init, ignored):
    assert len(lint(module(init, "return self.fc(x)", arguments=arguments), "TL513")) == ignored


def test_an_unset_attribute_is_reported_once_for_a_method():
    more = "    def extra_repr(self): return self.scale"
    findings = lint(module(forward="x = x * self.scale\nreturn x + self.scale", more=more), "TL510")
    assert [len(finding.related) for finding in findings] == [1, 0]


def test_the_unset_attributes_of_a_method_are_one_finding_unless_they_have_fixes():
    findings = lint(module(forward="return self.scale, self.width, self.shift, self.width"), "TL510")
    assert [(len(finding.related), finding.fix is not None) for finding in findings] == [(1, False), (0, True)]


@pytest.mark.parametrize(("decorator", "is_reported"), [("", False), ("    @forward.register\n", True)])
def test_a_method_that_a_later_one_replaces_never_runs(decorator, is_reported):
    source = module(forward=READ, more=f"{decorator}    def forward(self, x): return x")
    assert bool(lint(source, "TL510")) is is_reported


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    ("parts", "matters_anyway"),
    [
        ({"forward": "raise ValueError(self.scale)"}, False),
        ({"forward": "assert x.ndim, self.scale"}, False),
        ({"forward": "assert self.scale, x"}, True),
        ({"forward": "return self.scale + self.shift"}, False),
        ({"forward": "return self.scale + self.width"}, True),
        ({"forward": "return self.scale + self.shift", "more": "__all__ = ['Net']"}, True),
        ({"forward": READ, "more": "import pytest"}, False),
        ({"forward": READ}, True),
    ],
)
def test_some_unset_attributes_matter_only_in_a_class_that_stands_alone(parts, matters_anyway):
    write({"pyproject.toml": "", "net.py": module(**parts) + CHECKPOINT})
    assert found("--select", "TL510", "net.py")
    write({"train.py": "from net import Net"})
    assert bool(found("--select", "TL510", "net.py")) is matters_anyway


@pytest.mark.parametrize(("caller", "count"), [("", 0), ("def size(net): return net.limit()", 1)])
def test_a_method_is_not_used_by_calling_its_namesake(caller, count):
    more = f"    def limit(self): return self.most + self.part.limit()\n{caller}\n{CHECKPOINT}"
    assert len(lint(module("self.part = build()", more=more), "TL510")) == count


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(("method", "count"), [("keep", 0), ("log", 1)])
def test_another_file_may_call_a_setter_of_the_class(method, count):
    setter = "    def keep(self, name, value): setattr(self, name, value)"
    write({"pyproject.toml": "", "net.py": module("self.keep('size', width)", READ, setter)})
    write({"attach.py": f"def attach(net): net.{method}('scale', 2)"})
    assert len(found("--select", "TL510", "net.py")) == count


@pytest.mark.parametrize(
    ("init", "builder", "count"),
    [
        ("self.drop = nn.Dropout(rate)", "Net(config.rate), Head(config.rate)", 0),
        ("self.drop = nn.Dropout(rate)", "Net(config.rate), Net(config.rate), Head(config.size)", 1),
        ("self.drop = nn.Dropout(rate)\nself.rnn = build(rate if deep else 0)", "Net(0.5)", 0),
        ("self.drop = nn.Dropout(rate.p)\nself.part = Part(rate)", "Net(config)", 0),
        ("self.drop = nn.Dropout(rate.p)\nself.part = Part(rate.size)", "Net(config)", 1),
        ("self.table = nn.Parameter(torch.ones(rate))", "Net(2)", 0),
    ],
)
def test_an_unused_layer_whose_option_is_not_lost(init, builder, count):
    more = f"def make(config): return {builder}\n{CHECKPOINT}"
    assert len(lint(module(init, "return x.relu()", more, arguments="rate"), "TL511")) == count


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    ("other", "count"),
    [
        ("self.bias = nn.Parameter(torch.empty(2))", 0),
        ("self.bias = nn.Parameter(torch.zeros(2))", 1),
        ("self.proj = nn.Linear(2, 2)", 1),
    ],
)
def test_a_file_that_starts_no_weight_is_for_checkpoints(other, count):
    net = module(f"self.token = nn.Parameter(torch.empty(width))\n{other}", "return x + self.token")
    write({"pyproject.toml": "", "net.py": net, "serve.py": CHECKPOINT})
    assert len(found("--select", "TL512", "net.py")) == count


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(
    ("given", "more", "count"), [("config.bias", "", 0), ("False", "", 1), ("config.bias", "__all__ = ['Net']", 1)]
)
def test_an_option_that_another_file_only_hands_down(given, more, count):
    net = module("self.proj = nn.Linear(2, 2)", more=more, arguments="bias=True")
    write({"pyproject.toml": "", "net.py": net, "train.py": f"from net import Net\nNet({given})"})
    assert len(found("--select", "TL513", "net.py")) == count


@pytest.mark.parametrize(
    ("forward", "more", "count"),
    [
        ("if hasattr(self, 'cached'):\n    return self.cached\nreturn x * self.gain", "", 1),
        ("if hasattr(self, 'cached'):\n    return self.cached * self.gain", "", 0),
        ("return x * self.gain", "    def restore(self):\n        unread.load(self)", 1),
        ("return x * self.gain", "    def prepare(self):\n        unread.load(self)", 0),
    ],
)
def test_what_may_promise_an_unset_attribute(forward, more, count):
    net = module("self.prepare()" * ("prepare" in more), forward, more)
    assert len(lint(f"import unread\n{net}", "TL510")) == count


def test_self_is_not_an_argument_to_store():
    (slip,) = lint(snippet(module("self.gain = 2", "return x * self.self.gain")), "TL510")
    assert (slip.fix, slip.message) == (None, "Nothing sets `self.self`, so `Net` raises AttributeError here")


@pytest.mark.parametrize(("given", "count"), [("None", 1), ("'normal'", 0)])
def test_an_unread_base_takes_what_it_is_given_by_name(given, count):
    source = f"""
        import torch, unread
        class Net(unread.Base, torch.nn.Module):
            def __init__(self, start=None):
                super().__init__(start={given})
    """
    assert len(lint(snippet(source), "TL513")) == count


@pytest.mark.parametrize(("other", "count"), [("nn.Linear(4, width)", 1), ("nn.Linear(4, 4)", 0)])
def test_the_width_of_a_layer_is_a_size(other, count):
    init = f"self.proj = {other}\nself.gain = nn.Parameter(torch.FloatTensor(width))"
    assert len(lint(snippet(module(init, "return self.proj(x) * self.gain")), "TL512")) == count


def test_an_unset_attribute_is_an_error_only_where_every_user_runs_it():
    net = module("", "return x * self.gain", "    def describe(self):\n        return self.title")
    assert [slip.severity for slip in lint(snippet(net), "TL510")] == ["error", "warning"]
