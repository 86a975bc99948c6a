"""TL501 to TL509. In a row of a table, `@` stands for the marker of an expected finding."""

import re
import textwrap

import pytest

from tests.linting import check, fix, snippet

HEAD = """\
import copy
from collections import OrderedDict
from functools import partial
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn import Linear as dense, Parameter as P
from torch.nn.functional import dropout as drop

class Block(nn.Module):
    def __init__(self, norm=nn.LayerNorm):
        super().__init__()
        self.norm = norm(4)

class Blur(nn.Module):
    def __init__(self):
        super().__init__()
        self.kernel = nn.Parameter(torch.ones(3), requires_grad=False)

def conv():
    return nn.Conv2d(1, 1, 1)

"""
L = "nn.Linear(4, 4)"
W = "nn.Parameter(torch.ones(4))"


def net(init="pass", forward="return x", rest=""):
    """A module class. A second method can follow `init` or `forward` after a line with `--`."""

    def method(header, body):
        own, _, more = body.partition("\n--\n")
        return textwrap.indent(f"{header}\n{textwrap.indent(own, '    ')}\n{more}\n", "    ")

    first = method("def __init__(self, n, given, flag=False):", f"super().__init__()\n{init}")
    return f"{HEAD}class Net(nn.Module):\n{first}{method('def forward(self, x):', forward)}{rest}"


def checked(code, source, **options):
    return check(re.sub(r" @$", f"  # expect: {code}", source, flags=re.MULTILINE), code, **options)


def assert_fix(code, source, old, new):
    """`new` of None means that there is a finding but no fix."""
    source = snippet(source)
    assert old in source
    if new is None:
        assert [each.fix for each in checked(code, source.replace(old, f"{old} @"))] == [None]
    else:
        assert fix(source, code) == source.replace(old, new)


@pytest.mark.parametrize(
    "init",
    [
        f"self.a = [{L}] @",
        f"self.a: list = [{L} for _ in range(n)] @",
        f"self.a = ({L}, nn.ReLU()) @",
        f"self.a = {L}, @",
        f"self.a = dict(one={L}) @",
        f"self.a = OrderedDict([('one', {L})]) @",
        f"self.a = list({L} for _ in range(n)) @",
        f"self.a = [[{L}] for _ in range(n)] @",
        f"self.a = [nn.ReLU()] + [{L}.to(given)] @",
        f"self.a = None if flag else [{L}] @",
        f"self.a = [nn.Sequential({L})] @",
        f"self.a = [nn.utils.weight_norm({L})] @",
        "self.a = [dense(4, 4), P(given)] @",
        "self.a = [Block()] @",
        "self.a = [conv()] @",
        "from torch_geometric.nn import GCNConv\nself.a = [GCNConv(4, 4)] @",
        f"def zeroed(layer):\n    return layer\nself.a = [zeroed({L})] @",
        f"stage = nn.Module()\nstage.proj = {L}\nself.a = [stage] @",
        f"stage = nn.Module()\nstage.proj = {L}\nself.a = [stage]\nself.b = stage",
        "norm = partial(nn.LayerNorm, eps=0.1)\nself.a = [norm(4)] @",
        "block = Block()\nself.a = [copy.deepcopy(block) for _ in range(n)] @",
        f"self.a = [] @\nself.a.extend([{L}])",
        f"self.a = [] @\nself.a += [{L}]",
        f"self.a = [] @\nlayer = {L}\nnn.init.zeros_(layer.bias)\nself.a.append(layer)",
        f"self.a = [None] * n @\nself.a[0] = {L}",
        f"self.a = [[], []] @\nself.a[0].append({L})",
        f"self.a = {{}} @\nself.a.update(one={W})",
        f"self.a, self.b = [], [] @\nself.b.append({L})",
        f"self.a = [] @\nself.build()\n--\ndef build(self):\n    self.a.append({L})",
        f"self.a = [{L}] @\nprint(len(self.a))\nself.width = self.a[0].out_features",
        f"self.a = [{L}] @\n--\ndef fuse(self, total):\n    total += self.kernel(self.a[0])\ndef kernel(self, a): ...",
        f"self.a = [{L}]\nself.a = nn.ModuleList(self.a)",
        f"self.a = [{L}]\nself.b = nn.Sequential(*self.a[:1], nn.ReLU())",
        f"self.a = {{'one': {L}}}\nself.b = nn.Sequential(OrderedDict(self.a))",
        f"self.a = {{'one': {L}}}\nfor name, layer in self.a.items():\n    setattr(self, name, layer)",
        f"self.a = [{W}]\nself.register_parameter('w', self.a[-1])",
        f"self.a = [{L}]\nself.b = nn.ModuleList()\nself.b.extend(self.a)",
        f"self.a = [{L}]\nself.adopt(self.a)",
        f"self.a = [{L}]\nself.b = given(self.a)",
        f"self.b = {L}\nself.a = [self.b]",
        f"layer = {L}\nself.b = layer\nself.a = [layer]",
        f"self.a = []\nlayer = {L}\nself.add_module('b', layer)\nself.a.append(layer)",
        f"self.a = []\nself.a.append(self.make())\n--\ndef make(self):\n    self.b = {L}\n    return self.b",
        f"self.a = [{W}]\nself.optimizer = torch.optim.SGD(self.a, lr=1)",
        f"self.a = [{L}]\n--\ndef parameters(self):\n    return self.a[0].parameters()",
        "self.a = [nn.ReLU(), nn.Dropout(), nn.LayerNorm(4, elementwise_affine=False)]",
        "norm = partial(nn.GroupNorm, affine=False)\nself.a = [norm(1, 4)]",
        "self.a = [given]",
        "self.a = [Block().eval().requires_grad_(False)]",
        f"self.a = [{L}.out_features]",
        f"self.a = [{L}(given)]",
        f"self.a = [{L}]\nfor k, w in zip('wb', (self.a[0].weight, self.a[0].bias)):\n    setattr(self, k, w)",
        f"self.a = [{L}] @\nself.sizes = (self.a[0].weight.shape, self.a[0].bias.shape)",
    ],
)
def test_unregistered_container(init):
    checked("TL501", net(init))


def test_a_plain_class_may_keep_layers_in_a_list():
    checked("TL501", f"class Trainer:\n    def __init__(self):\n        self.a = [{L}]")


def test_layers_from_another_file(tmp_path):
    (tmp_path / "parts.py").write_text(HEAD)
    source = "import parts\n" + net("self.a = [parts.Block()] @\nself.b = [parts.conv()] @")
    checked("TL501", source, path=tmp_path / "model.py")


@pytest.mark.parametrize(
    ("old", "new", "rest"),
    [
        ("self.a = []", "self.a = nn.ModuleList()", f"self.a.append({L})"),
        ("self.a = dict()", "self.a = nn.ModuleDict()", f"self.a[f'head{{n}}'] = {L}"),
        (f"self.a = [{W}]", f"self.a = nn.ParameterList([{W}])", ""),
        (f"self.a = ({L}, None)", f"self.a = nn.ModuleList(({L}, None))", ""),
        (f"= [  # why\n            {L},\n        ]", f"= nn.ModuleList([  # why\n            {L},\n        ])", ""),
        (f"self.a = [[{L}]]", None, ""),
        (f"self.a = [{L}, {W}]", None, ""),
        (f"self.a = [{L}, F.relu]", None, ""),
        (f"self.a = {{n: {L}}}", None, ""),
        (f"self.a = {{'a.b': {L}}}", None, ""),
        (f"self.a = {{key: {L} for key in ('train', 'test')}}", None, ""),
        (f"self.a = {{'one': {L}}}", None, "self.a.get('two')"),
        (f"self.a = {{'b': {W}, 'a': {W}}}", None, "print(self.a.values())"),
        (f"self.a = [{L}]", None, "print(self.a + [1])"),
        (f"self.a = [{L}]", None, "pass\n--\ndef clear(self):\n    self.a = []"),
        (f"self.a = [{L}]", None, "super().__init__()"),
        (f"self.a = {L},", None, "self.a(given)"),
    ],
)
def test_container_fix(old, new, rest):
    init = ("self.a " * old.startswith("=") + old).replace("\n        ", "\n")
    assert_fix("TL501", net(f"{init}\n{rest}"), old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"{W}.cuda()", "nn.Parameter(torch.ones(4).cuda())"),
        ("P(given).float().view(2, 2)", "P(given.float().view(2, 2))"),
        ("P(given + 1, requires_grad=flag)[None]", "P((given + 1)[None], requires_grad=flag)"),
        ("P(data=given).T", "P(data=given.T)"),
        ("-P(given)", "P(-given)"),
        ("(P(given) + 1) / n", "P((given + 1) / n)"),
        ("P(given).half().requires_grad_(False)", "P(given.half()).requires_grad_(False)"),
        ("P(given).cuda() if flag else None", "P(given.cuda()) if flag else None"),
        ("P(given).to(torch.long)", None),
        ("P(given).requires_grad_(False).cuda()", None),
        ("P(given) * self.w", None),
    ],
)
def test_parameter_lost_by_op(old, new):
    assert_fix("TL502", net(f"self.w = {W}\nself.a = {old}"), old, new)


@pytest.mark.parametrize("later", ["self.a = self.a * 2", "self.a += 1", "self.a.zero_()", "self.a[0] = 1"])
def test_no_fix_for_an_attribute_that_a_parameter_could_not_be(later):
    assert_fix("TL502", net("self.a = P(given).cuda()", later), "P(given).cuda()", None)


@pytest.mark.parametrize(
    "init",
    [
        "self.a = P(given.cuda() * 2)",
        "self.a = P(given).cpu().to('cpu')",
        "self.a = P(given).share_memory_()",
        "self.a = P(P(given) * 2)",
        "self.a = P(given) * 2\nself.a = P(self.a)",
        "self.a = P(given).shape[0]",
        f"self.a = {L}.to(given)",
        "a = P(given).cuda()",
    ],
)
def test_parameter_that_is_not_lost(init):
    checked("TL502", net(init))


def test_a_move_is_a_warning():
    found = checked("TL502", net("self.a = P(given).to(n) @\nself.b = P(given).to(n) * 2 @"))
    assert [each.severity for each in found] == ["warning", "error"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"[{L}] * (n - 1)", f"[{L} for _ in range(n - 1)]"),
        ("2 * n * [Block(),]", "[Block() for _ in range(2 * n)]"),
        ("[P(given[0])] * n", "[P(given[0]) for _ in range(n)]"),
        ("[dense(_, _)] * n", "[dense(_, _) for __ in range(n)]"),
        (f"([nn.Sequential({L})]) * n", f"([nn.Sequential({L}) for _ in range(n)])"),
        ("[conv(), layer] * n", "[layer_ for _ in range(n) for layer_ in [conv(), layer]]"),
        (f"[{L}] * n * 2", f"[layer for __ in range(2) for layer in [{L} for _ in range(n)]]"),
        (f"[{L}] * (yield)", None),
        ("nn.Sequential(*([conv()] * n))", "nn.Sequential(*[conv() for _ in range(n)])"),
        (f"[Block(a := {L})] * n", None),
    ],
)
def test_repeated_layer_alias(old, new):
    assert_fix("TL503", net(f"self.a = {old}"), old, new)


@pytest.mark.parametrize(
    "init",
    [
        f"self.a = [{L}] * 1",
        f"self.a = [{L}] * flag",
        f"self.a = [{L}] * int(n > 1)",
        f"shared = {L}\nself.a = [shared] * n",
        f"shared = {L}\nself.a = [nn.Sequential(shared, nn.ReLU())] * n",
        "self.a = [given()] * n",
        f"same = [{L}] * n\nself.a = [copy.deepcopy(same[i]) for i in range(n)]",
        f"self.a = list(map(copy.deepcopy, [{L}] * n))",
        f"self.a = copy.deepcopy([{L}] * n) @",
    ],
)
def test_repetition_that_shares_nothing_by_accident(init):
    checked("TL503", net(init))


@pytest.mark.parametrize(
    "forward",
    [
        f"return {L}(x) @",
        f"return {L}.to(x.device).forward(x) @",
        "layer = dense(4, 4).cuda() @\nnn.init.xavier_uniform_(layer.weight)\nreturn layer(x)",
        f"self.a = {L} @\nreturn self.a(x)",
        f"if x is None:\n    raise ValueError\nself.a = {L} @\nreturn self.a(x)",
        f"if self.flag:\n    x = {L}(x) @",
        f"return nn.Sequential({L}, nn.ReLU())(x) @",
        f"layers = [{L} for _ in range(2)] @\nfor layer in layers:\n    x = layer(x)",
        "return Block()(x) @",
        "return conv()(x) @",
        "return nn.BatchNorm1d(4, affine=False)(x) @",
        f"return self.head(x)\n--\ndef head(self, x):\n    return {L}(x) @",
        f"return x\n--\ndef probe(self, x):\n    return {L}(x)",
        "return nn.MSELoss()(nn.ZeroPad2d(1)(nn.MaxPool2d(2)(nn.ReLU()(x))), x)",
        "return nn.LayerNorm(4, elementwise_affine=False)(nn.InstanceNorm1d(4)(x))",
        "return nn.BatchNorm1d(4, affine=False, track_running_stats=False)(x)",
        "return nn.Sequential(self.a, nn.ReLU())(x)",
        "return nn.Embedding.from_pretrained(self.table)(x)",
        "return Blur()(x)",
        f"if not hasattr(self, 'a'):\n    self.a = {L}\nreturn self.a(x)",
        f"if self.a is None:\n    layer = {L}\n    self.cache[0] = layer\n    return layer(x)",
        f"if self.a:\n    return self.a(x)\nself.a = {L}\nreturn self.a(x)",
        f"layer = {L}\nlayer.load_state_dict(self.saved)\nreturn layer(x)",
        f"layer = {L}\nlayer.weight.data.copy_(self.saved)\nreturn layer(x)",
        f"layer = {L}\nnn.init.eye_(layer.weight)\nreturn layer(x)",
        "if self.training:\n    x = nn.Dropout()(x)",
        "return nn.Dropout(0.5 if self.training else 0)(x)",
        "layer = nn.Dropout()\nlayer.train(self.training)\nreturn layer(x)",
    ],
)
def test_layer_built_in_forward(forward):
    checked("TL504", net(forward=forward))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("nn.Dropout()(x)", "drop(x, training=self.training)"),
        ("nn.Dropout2d(p=0.1, inplace=True)(x + 1)", "F.dropout2d(x + 1, 0.1, training=self.training, inplace=True)"),
        ("nn.Sequential(nn.Dropout())(x)", "nn.Sequential(nn.Dropout().train(self.training))(x)"),
        ("nn.Dropout()(y for y in x)", "nn.Dropout().train(self.training)(y for y in x)"),
        (f"{L}(x)", None),
    ],
)
def test_fresh_dropout_fix(old, new):
    assert_fix("TL504", net(forward=f"return {old}"), old, new)


@pytest.mark.parametrize(
    "forward",
    [
        "return torch.nn.functional.dropout3d(x) @",
        "return drop(x, p=self.rate) @",
        "apply = F.dropout\nreturn apply(x) @",
        "return F.dropout(self.a(x, training=True)) @",
        "if self.rate > 0:\n    x = F.dropout(x, self.rate) @",
        "if self.training and self.skip:\n    return x\nreturn F.dropout(x) @",
        "def inner(y):\n    return F.dropout(y) @",
        "return F.dropout(x, training=True) + F.dropout(x, 0.1, self.on) + F.dropout(*x) + F.dropout(x, **self.a)",
        "return F.dropout(x, 0) + F.dropout(x, 0.1 * self.training)",
        "return F.dropout(x) if self.training else x",
        "if not self.training:\n    return x\nreturn F.dropout(x)",
        "if self.training or self.sampling:\n    return F.dropout(x)",
        "is_on = self.training and self.rate\nif is_on:\n    return F.dropout(x)",
        "if self.phase == 'train':\n    return F.dropout(x)",
        "if self.training:\n    self.noise(x)\n--\ndef noise(self, x):\n    return F.dropout(x)",
        "self.noise(x, 0.1 if self.training else 0)\n--\ndef noise(self, x, p):\n    return F.dropout(x, p)",
        "pass\n--\ndef noise(self, x, on):\n    if on:\n        return F.dropout(x)",
        "x, on = x\nif self.rate > 0 and on:\n    return F.dropout(x)",
        "x, on = self.settings\nif on:\n    return F.dropout(x) @",
        "if self.noisy is True:\n    return F.dropout(x)\n--\ndef calm(self):\n    self.noisy = False",
        "pass\n--\ndef training_step(self, x):\n    self.noise(x)\ndef noise(self, x):\n    return F.dropout(x)",
        "pass\n--\n@staticmethod\ndef noise(x):\n    return F.dropout(x)",
        "'''Applies dropout even at inference.'''\nreturn F.dropout(x)",
    ],
)
def test_functional_dropout_in_eval(forward):
    checked("TL505", net(forward=forward, rest="def free(x):\n    return F.dropout(x)"))


def test_dropout_fix_keeps_the_layout():
    source = "class A(nn.Module):\n  def f(me, x):\n    return F.dropout(\n      x,  # why\n    )"
    assert_fix("TL505", source, "# why\n", "# why\n      training=me.training,\n")


def attend(rate):
    return f"F.scaled_dot_product_attention(x, x, x, dropout_p={rate})"


@pytest.mark.parametrize(
    ("init", "forward"),
    [
        ("pass", f"{attend(0.1)} @"),
        ("self.config = given", f"{attend('self.config.rate')} @"),
        ("self.rate = n", f"rate = self.rate\n{attend('rate')} @"),
        ("self.rate = n if self.training else 0", f"{attend('self.rate')} @"),
        ("pass", attend(0.0)),
        ("self.rate = 0.0", attend("self.rate")),
        ("self.a = nn.Dropout(0.0)", attend("self.a.p")),
        ("self.rate = n", attend("self.rate if self.training else 0")),
        ("self.rate = n", f"if self.training:\n    {attend('self.rate')}"),
        ("self.rate = n", f"rate = 0\nif self.training:\n    rate = self.rate\n{attend('rate')}"),
        ("self.rate = n", f"self.rate = x\n{attend('self.rate')}"),
        ("pass\n--\n@property\ndef rate(self):\n    return 0.1", attend("self.rate")),
        ("pass", f"pass\n--\ndef attend(self, x, rate=0.1):\n    {attend('rate')}"),
    ],
)
def test_attention_dropout_in_eval(init, forward):
    checked("TL506", net(init, forward))


def test_a_conditional_rate_gets_parentheses():
    old = "0.1 if self.wide else 0.2"
    assert_fix("TL506", net(forward=attend(old)), old, f"({old}) if self.training else 0.0")


@pytest.mark.parametrize(
    "init",
    [
        f"self.a = nn.ModuleList([{L}])\nself.a[0].requires_grad = False @",
        "for name, each in given.named_modules():\n    each.requires_grad = flag @",
        "def freeze(each):\n    each.requires_grad = False @\nself.apply(freeze)",
        "for each in given.parameters():\n    each.data.requires_grad = flag @",
        f"self.a = {L}\nself.a.requires_grad = False @\nself.a.requires_grad_(True)",
        f"self.a = {W}\nself.a.requires_grad = False",
        f"self.a = {L}\nself.a.weight.requires_grad = False",
        f"self.a = {L}\nself.a.requires_grad = False\nself.a.weight.requires_grad = False",
        f"self.a = {L}\nself.a.requires_grad = flag\nfor each in self.parameters():\n    each.requires_grad_(flag)",
        "for each in self.children():\n    each.requires_grad = False\n    each.requires_grad_(False)",
        "given.requires_grad = False",
        "given.data.requires_grad = True",
        "self.data.requires_grad = False",
        "self.requires_grad = flag",
        "self.a = Net()\nself.a.requires_grad = False\n--\ndef frozen(self):\n    return not self.requires_grad",
    ],
)
def test_requires_grad_on_module(init):
    checked("TL507", net(init))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("self.a.requires_grad = not flag", "self.a.requires_grad_(not flag)"),
        ("self.a.requires_grad=(flag)", "self.a.requires_grad_((flag))"),
        ("given.weight.data.requires_grad = True", "given.weight.requires_grad = True"),
        ("self.a.weight.data[:2].requires_grad = False", None),
        ("(given * 2).detach().requires_grad = True", None),
        ("self.a.requires_grad = flag = False", None),
    ],
)
def test_requires_grad_fix(old, new):
    assert_fix("TL507", net(f"self.a = {L}\n{old}"), old, new)


@pytest.mark.parametrize(
    "method",
    [
        "def train(self): @\n    return self",
        "def train(self, *, mode=True): @\n    return self",
        "def train(self, mode, *, epochs): @\n    return self",
        "def train(self, **options): @\n    return self",
        "def train(self, mode=True): @\n    return None",
        "def train(self, on, deep=True):\n    return super().train(on)",
        "def train(self, *args):\n    return self",
        "def train(self):\n    raise NotImplementedError",
        "@property\ndef train(self):\n    return self.training",
    ],
)
def test_train_override_contract(method):
    checked("TL508", f"class A(nn.Module):\n{textwrap.indent(method, '    ')}")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(self, mode): pass", "(self, mode): return self"),
        (
            "(me, mode) -> None:\n    if mode:\n      me.a()  # why",
            '(me, mode) -> "A":\n    if mode:\n      me.a()  # why\n    return me',
        ),
        ("(self, mode): self.a()", None),
    ],
)
def test_train_fix(old, new):
    assert_fix("TL508", f"class A(nn.Module):\n  def train{old}", old, new)


def test_a_training_routine_has_no_fix():
    (found,) = checked("TL508", "class A(nn.Module):\n  def train(self, x): @\n    self(x).backward()")
    assert found.fix is None and "fit" in found.help


def initialiser(body, header="class A(nn.Module):", mark=""):
    return (
        f"{header}\n  def forward(self): return 1\n  def __init__(self, n=f(1)):{mark}\n{textwrap.indent(body, '    ')}"
    )


@pytest.mark.parametrize(
    "source",
    [
        initialiser("self.n = n", mark=" @"),
        initialiser("super().__init__", mark=" @"),
        initialiser("self.a()\nprint(self)", "class A(nn.Linear):", " @"),
        initialiser(f"self.a = {W} @\nsuper(A, self).__init__()"),
        initialiser("self.register_buffer('a', n) @\nsuper().__init__()"),
        initialiser(f"self.n = n\nlayer = {L}\nsuper().__init__()\nself.a = layer"),
        initialiser("start(self)"),
        initialiser("self.__dict__ = n.__dict__"),
        initialiser("raise NotImplementedError"),
        initialiser("self.n = n", "class A(Unknown):"),
        initialiser("self.n = n", "class A(nn.Module, metaclass=Meta):"),
        initialiser("self.n = n", "class Base(nn.Module, metaclass=Meta): pass\nclass A(Base):"),
        initialiser("self.n = n", "class Base(nn.Module, metaclass=abc.ABCMeta): pass\nclass A(Base):", " @"),
        initialiser("self.n = n", "@initialised\nclass A(nn.Module):"),
        initialiser("self.n = n", "from fastai.torch_core import Module\nclass A(Module):"),
        initialiser("self.n = n") + "\nclass B(A):\n  def __init__(s):\n    nn.Module.__init__(s)\n    A.__init__(s)",
        "class A(nn.Module):\n  def __init__(self):\n    self.n = 1",
    ],
)
def test_missing_super_init(source):
    checked("TL509", source)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pass", "super().__init__()"),
        ("# why\nself.n = n", "super().__init__()\n# why\nself.n = n"),
        (f"self.a = {L}\nnn.Module.__init__(self)", f"nn.Module.__init__(self)\nself.a = {L}"),
    ],
)
def test_super_fix(old, new):
    assert fix(snippet(initialiser(old)), "TL509", unsafe=False) == snippet(initialiser(new))


@pytest.mark.parametrize(
    "source",
    [
        initialiser("pass", "class A(nn.Linear):", " @"),
        initialiser(f"self.a = {L} @\nif n:\n  super().__init__()"),
    ],
)
def test_no_super_fix(source):
    assert [each.fix for each in checked("TL509", source)] == [None]


def test_an_unbound_super_initialises_nothing():
    assert [each.fix for each in checked("TL509", initialiser("super(A).__init__()", mark=" @"))] == [None]


def test_a_list_of_layers_whose_class_is_imported_by_name():
    forward = "for layer in [Linear(4, 4) for _ in range(2)]: @\n    x = layer(x)"
    checked("TL504", "from torch.nn import Linear\n" + net(forward=forward))
