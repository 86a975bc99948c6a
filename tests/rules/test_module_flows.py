"""TL501 to TL509 in other spellings, and with their helpers in this file or another."""

import pytest

from tests.rules.test_modules import HEAD, L, W, assert_fix, attend, checked, initialiser, net

HELPERS = f"""
import functools

def stack(n):
    return [{L} for _ in range(n)]

def two_stacks():
    return [{L}], [nn.ReLU()]

def backbone(name):
    if name == 'split':
        return {L}, {L}
    return Block()

def fill(layers):
    layers.append({L})

def keep(owner, layers):
    for index, layer in enumerate(layers):
        owner.add_module(str(index), layer)

def chain(layers):
    return nn.Sequential(*layers)

def run(layer, x):
    return layer(x)

def project(x):
    return {L}(x)

def blur(x):
    layer = {L}
    layer.weight.data.fill_(0.25)
    return layer(x)

@functools.cache
def cached():
    return {L}

_made = {{}}

def remembered(n):
    if n in _made:
        return _made[n]
    _made[n] = {L}
    return _made[n]

def scale():
    return {W}

def rate_of(module):
    return 0.1 if module.training else 0.0

def start(module):
    begin(module)

def begin(module):
    nn.Module.__init__(module)

def describe(module):
    print(module)

RATE = 0.1
"""


@pytest.fixture(params=["same file", "another file"])
def check(request, tmp_path):
    (tmp_path / "parts.py").write_text(HEAD + HELPERS)
    helpers = HELPERS if request.param == "same file" else "from parts import *\n"
    return lambda code, source: checked(code, HEAD + helpers + source.removeprefix(HEAD), path=tmp_path / "model.py")


@pytest.mark.parametrize(
    "init",
    [
        "self.a = stack(n) @",
        "self.a = stack(n) + stack(2) @",
        "self.a = stack(n)[:2] @",
        "self.a = [*stack(n)] @",
        "self.a, b = two_stacks() @",
        "b, self.a = two_stacks()",
        "self.a = backbone(given)",
        "self.a = stack(n).copy() @",
        "self.a = [] @\nfill(self.a)",
        "self.a = [conv()] @\nself.b = conv()",
        f"setattr(self, 'a', [{L}]) @",
        f"setattr(self, 'a', [{L}])\nself.b = nn.ModuleList(self.a)",
        f"self.a = (layers := [{L}]) @",
        f"self.a = dict(zip('ab', [{L}, {L}])) @",
        f"self.a = [nn.ModuleList()] @\nself.a[0].append({L})",
        f"self.a = [] @\nself.add({L})\n--\ndef add(self, layer):\n    self.a.append(layer)",
        f"self.hold([{L}])\n--\ndef hold(self, layers):\n    self.a = layers @",
        f"self.a = [] @\nfor _ in range(n):\n    self.a += [{L}]",
        f"self.a = [{L}] @\nself.b = self.a",
        f"from collections import defaultdict\nself.a = defaultdict(list) @\nself.a['k'].append({L})",
        "self.a = stack(n)\nkeep(self, self.a)",
        "self.a = stack(n)\nself.b = chain(self.a)",
        "self.a = chain(stack(n))",
        f"self.a = [{L}]\ngiven.blocks[0].proj = self.a[0]",
        f"self.a = [{L}]\nsuper().__init__(*self.a)",
        f"self.a = [[{L}]]\nself.b = nn.ModuleList(sum(self.a, []))",
        f"self.a = [{L}]\nself.b = nn.ModuleList()\nself.b += self.a",
        f"self.a = [{L}]\nself.b = nn.ModuleDict()\nself.b['k'] = self.a[0]",
        f"self.a = [{L}]\nb = nn.ModuleList()\nb.append(self.a[0])\nself.b = b",
        f"self.b = nn.ModuleList()\nself.a = [self.b]\nself.a[0].append({L})",
    ],
)
def test_unregistered_container(check, init):
    check("TL501", net(init))


def test_a_layer_that_is_lent_to_a_constructor_may_be_hidden():
    checked("TL501", net("self.a = [given]", rest=f"Net(1, {L})"))


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (f"a = [{L}]\nb = a", "self.a = b", "self.a = nn.ModuleList(b)", ""),
        (f"a = [{L}]", "self.a = a + a", "self.a = nn.ModuleList(a + a)", ""),
        (f"a = [{L}]\nb = a", "self.a = b", None, f"a.append({L})"),
        (f"a = [{L}]", "self.a = a + given", None, ""),
        (f"a = None if flag else [{L}]", "self.a = a", None, ""),
        ("pass", f"self.a = [{L}]", None, "self.a.extend(given)"),
        ("pass", f"self.a, b = [[{L}], 1][:]", None, ""),
    ],
)
def test_a_container_is_fixed_only_if_all_its_entries_are_seen(before, old, new, after):
    assert_fix("TL501", net(f"{before}\n{old}\n{after}"), old, new)


@pytest.mark.parametrize(
    "init",
    [
        f"w = {W}\nself.a = w.to(given) @",
        f"w = {W}\nw = w * 2 @\nself.a = w",
        f"self.a, self.b = {W}.cuda(), 1 @",
        f"setattr(self, 'a', {W} / 2) @",
        "self.a = scale().cuda() @",
        f"w = {W}\nself.a = w * 2\nself.w = w",
        f"w = {W}\nself.register_parameter('w', w)\nself.a = w.clone()",
        f"self.w = {W}\nself.a = self.w * 2",
        f"both = [{W}]\nself.a = both[0]",
        "self.a = scale()",
        "d = given\nself.a = P(torch.ones(2, device=given)).to(d)",
    ],
)
def test_parameter_lost_by_op(check, init):
    check("TL502", net(init))


def test_a_parameter_that_an_imported_helper_loses_is_reported_at_the_call(tmp_path):
    (tmp_path / "parts.py").write_text(f"{HEAD}def offset():\n    return {W} * 2")
    (found,) = checked("TL502", "import parts\n" + net("self.a = parts.offset() @"), path=tmp_path / "model.py")
    assert "in a helper" in found.message and found.fix is None


@pytest.mark.parametrize(
    "init",
    [
        f"layers = [{L}]\nself.a = nn.ModuleList(layers * n) @",
        f"layers = [{L}]\nlayers *= n @",
        f"layers = []\nlayers.append({L})\nself.a = n * layers @",
        "self.a = stack(1) * n @",
        f"self.a = ([{L}] + [nn.ReLU()]) * n @",
        f"shared = {L}\nlayers = [shared]\nself.a = layers * n",
        "self.a = [cached()] * n",
        f"self.a = {W} * n",
    ],
)
def test_repeated_layer_alias(check, init):
    check("TL503", net(init))


@pytest.mark.parametrize(
    "forward",
    [
        f"return run({L}, x) @",
        "return chain(stack(2))(x) @",
        "for layer in stack(2): @\n    x = layer(x)",
        f"return torch.utils.checkpoint.checkpoint({L}, x) @",
        "kind = nn.Linear if self.flag else nn.Bilinear\nreturn kind(4, 4)(x) @",
        f"self.build()\nreturn self.a(x)\n--\ndef build(self):\n    self.a = {L} @",
        f"if x:\n    self.build()\nreturn self.a(x)\n--\ndef build(self):\n    self.a = {L}",
        f"return self.a(x)\n--\n@functools.cached_property\ndef a(self):\n    return {L}",
        "return blur(x)",
        "return cached()(x)",
        "return remembered(4)(x)",
    ],
)
def test_layer_built_in_forward(check, forward):
    check("TL504", net(forward=forward))


def test_a_layer_that_an_imported_helper_builds_and_runs_is_reported_at_the_call(tmp_path):
    (tmp_path / "parts.py").write_text(HEAD + HELPERS)
    checked("TL504", "import parts\n" + net(forward="return parts.project(x) @"), path=tmp_path / "model.py")


@pytest.mark.parametrize(
    ("code", "forward"),
    [
        ("TL505", "return F.dropout(x, rate_of(self))"),
        ("TL505", "rate = 0.1\nrate *= self.training\nreturn F.dropout(x, rate)"),
        ("TL505", "return F.dropout(x, RATE) @"),
        ("TL506", attend("rate_of(self)")),
        ("TL506", f"{attend('RATE')} @"),
    ],
)
def test_dropout_rates(check, code, forward):
    check(code, net(forward=forward))


@pytest.mark.parametrize(
    "rest",
    [
        "self.a.requires_grad: bool = False @",
        "self.a.requires_grad, n = False, 1 @",
        "setattr(self.a, 'requires_grad', False) @",
        "conv().requires_grad = False @",
        "w = self.a.weight.data\nw.requires_grad = False @",
        "w = self.a.weight.data\nw.requires_grad = True",
        "b = self.a\nb.requires_grad = False\nself.a.requires_grad_(False)",
        "off = False\nself.a.requires_grad = off\nfor p in self.parameters():\n    p.requires_grad = False",
        f"b = {L}\nb.requires_grad = False @\nb = {L}\nb.requires_grad_(False)",
    ],
)
def test_requires_grad_on_module(check, rest):
    check("TL507", net(f"self.a = {L}\n{rest}"))


@pytest.mark.parametrize(
    "source",
    [
        initialiser("start(self)"),
        initialiser("me = self\nstart(me)"),
        initialiser("init = super().__init__\ninit()"),
        initialiser("describe(self)", mark=" @"),
        initialiser("self.build()", mark=" @") + "\n  def build(self):\n    self.a = Block()",
        initialiser("self.a, n = conv(), 1 @\nsuper().__init__()"),
    ],
)
def test_missing_super_init(check, source):
    check("TL509", source)
