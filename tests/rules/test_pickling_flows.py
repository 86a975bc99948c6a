"""TL101 to TL105 when the value travels. A helper gives the same result in the linted file and in another."""

import textwrap

import pytest

from tests.linting import IMPORTS, failure_of, fix, lint
from tests.rewrites import HELPERS, PRELUDE, WAYS

HEAD = f"{IMPORTS}import copy, functools, pickle\n"
APPLY = "class Apply(nn.Module):\n    def __init__(self, fn):\n        super().__init__()\n        self.fn = fn\n"
CENTRE = "def centre(x):\n    return x - x.mean()\n"
SCRIPTED = f"@torch.jit.script\n{CENTRE}"
PICKLED = "pickle.dumps(Net())\n"


@pytest.fixture(params=["same file", "other file"])
def findings(request, tmp_path):
    def run(code, helpers, user, **options):
        (tmp_path / "parts.py").write_text(HEAD + helpers)
        defined = [
            line.split()[line.startswith(("def ", "class "))] for line in helpers.splitlines() if line[:1].isalpha()
        ]
        imports = f"from parts import {', '.join(name.split('(')[0].strip(':') for name in defined)}"
        source = f"{HEAD}{helpers if request.param == 'same file' else imports}\n{user}"
        return lint(source, code, tmp_path / "model.py", **options)

    return run


def net(init, below="", base="nn.Module"):
    body = textwrap.indent(init, " " * 8)
    return f"class Net({base}):\n    def __init__(self):\n        super().__init__()\n{body}\n{below}\n"


def safety(found):
    return [finding.fix and ("safe" if finding.fix.is_safe else "unsafe") for finding in found]


PICK = """\
def pick(name, plain=False):
    if name.lower() in ('a', 'b') or plain:
        return abs
    return lambda x: x
"""
TABLE = "TABLE = {'a': abs, 'b': lambda x: x}\n"
LOOK_UP = f"{TABLE}def look_up(name):\n    return TABLE[name]\n"


@pytest.mark.parametrize(
    ("helpers", "init", "is_kept"),
    [
        ("def make():\n    return lambda x: x\n", "self.f = make()", True),
        ("def make():\n    def f(x):\n        return x\n    return f\n", "self.f = make()", True),
        ("def make():\n    return 1, lambda x: x\n", "n, self.f = make()", True),
        ("def make():\n    return 1, lambda x: x\n", "self.n, f = make()", False),
        ("def make():\n    return lambda x: x\n", "self.n = make()(1)", False),
        (f"{APPLY}def make():\n    return Apply(lambda x: x)\n", "self.f = make()", True),
        (f"{APPLY}def make():\n    return nn.Sequential(Apply(lambda x: x))\n", "self.f = make()", True),
        (
            f"{APPLY}    def __getstate__(self): return {{}}\ndef make():\n    return Apply(lambda x: x)\n",
            "self.f = make()",
            False,
        ),
        (APPLY, "layers = [Apply(lambda x: x)]\nself.f = nn.Sequential(*layers).to('cpu')", True),
        (APPLY, "self.add_module('f', Apply(fn=lambda x: x))", True),
        (APPLY, "self.fs = nn.ModuleList()\nself.fs += [Apply(lambda x: x)]", True),
        ("def attach(owner, f):\n    owner.f = f\n", "attach(self, lambda x: x)", True),
        ("def attach(owner, f):\n    setattr(owner, 'n', f(1))\n", "attach(self, lambda x: x)", False),
        (PICK, "self.f = pick('c')", True),
        (PICK, "self.f = pick('A')", False),
        (PICK, "self.f = pick('c', plain=True)", False),
        (TABLE, "self.f = TABLE['b']", True),
        (TABLE, "self.f = TABLE['a']", False),
        (LOOK_UP, "self.f = look_up('b')", True),
        (LOOK_UP, "self.f = look_up('a')", False),
    ],
)
def test_a_closure_is_followed_through_helpers(findings, helpers, init, is_kept):
    assert len(findings("TL103", helpers, net(init))) == is_kept
    assert (failure_of(HEAD + helpers + net(init) + PICKLED) is not None) == is_kept


@pytest.mark.parametrize(
    "source",
    [
        net("setattr(self, 'f', lambda x: x)"),
        net("self.n, self.f = 1, lambda x: x"),
        net("f = self.f = lambda x: x"),
        net("self.fs = [F.relu] + [lambda x: x]"),
        net("self.fs = {}\nself.fs.update(a=lambda x: x)"),
        net("self.build()", "    def build(self):\n        self.f = lambda x: x"),
        net("self.f = self.make()", "    def make(self):\n        return lambda x: x"),
        APPLY + net("pass", base="Apply").replace("super().__init__()", "super().__init__(lambda x: x)"),
        net("self.f = lambda x: x").replace("Net", "Block") + net("self.block = Block()"),
    ],
)
def test_a_closure_is_reported_once_however_it_is_stored(source):
    assert len(lint(HEAD + source, "TL103")) == 1
    assert "local object" in failure_of(HEAD + source + PICKLED)


def test_a_helper_that_pickles_makes_it_an_error(findings):
    found = findings(
        "TL103", "def send(model):\n    return pickle.dumps([model])\n", net("self.f = lambda x: x", "send(Net())")
    )
    assert [finding.severity for finding in found] == ["error"]


@pytest.mark.parametrize(
    ("helpers", "below", "expected"),
    [
        ("def use(f):\n    return f(1)\n", "    def run(self): use(self.f)", "safe"),
        ("def use(f):\n    return f(x=1)\n", "    def run(self): use(self.f)", None),
        ("def use(f):\n    return f.__name__\n", "    def run(self): use(self.f)", "unsafe"),
        ("def use(model):\n    model.f = F.relu\n", "use(Net())", None),
        ("def use(model):\n    return list(model.children())\n", "use(Net())", "unsafe"),
        (APPLY, "    def run(self): self.g = Apply(self.f)", "unsafe"),
        (APPLY, "    def run(self): unknown(self.f)", "unsafe"),
        (APPLY, "    def run(self, options): self.f(**options)", None),
    ],
)
def test_identity_is_safe_only_if_no_helper_can_tell(findings, helpers, below, expected):
    (found,) = findings("TL103", helpers, net("self.f = lambda x: x", below))
    assert (safety([found])[0] if "Identity" in found.fix.message else None) == expected


@pytest.mark.parametrize(
    ("helpers", "init", "is_kept"),
    [
        (SCRIPTED, "self.f = centre", True),
        (SCRIPTED, "self.n = centre(torch.ones(1))", False),
        (f"{SCRIPTED}def make():\n    return centre\n", "self.f = make()", True),
        (f"{CENTRE}def make():\n    return torch.jit.script(centre)\n", "self.f = make()", True),
        (f"{CENTRE}def fuse(f):\n    return torch.jit.script(f)\n", "self.f = fuse(centre)", True),
        (f"{CENTRE}fast = torch.jit.script(centre)\n", "self.fs = [fast]", True),
        (f"{SCRIPTED}{APPLY}", "self.child = Apply(centre)", True),
        (f"{SCRIPTED}{APPLY.replace('= fn', '= fn(torch.ones(1))')}", "self.child = Apply(centre)", False),
    ],
)
def test_a_scripted_function_is_followed_through_helpers(findings, helpers, init, is_kept):
    assert [finding.severity for finding in findings("TL101", helpers, net(init) + PICKLED)] == ["error"] * is_kept
    assert (failure_of(HEAD + helpers + net(init) + PICKLED) is not None) == is_kept


def test_a_scripted_function_that_its_own_file_stores_is_not_reported_again(tmp_path):
    (tmp_path / "parts.py").write_text(f"{HEAD}{SCRIPTED}TABLE = [centre]\n")
    source = f"{HEAD}from parts import TABLE\n{net('self.f = TABLE[0]')}"
    assert not lint(source, "TL101", tmp_path / "model.py")


@pytest.mark.parametrize(
    ("helpers", "below", "expected"),
    [
        ("def use(f):\n    return f(torch.ones(1))\n", "use(Net().f)", "safe"),
        ("def use(model):\n    return model.f.graph\n", "use(Net())", None),
        ("def use(f):\n    torch.jit.save(f, 'f.pt')\n", "use(centre)", None),
        ("def use(f):\n    return getattr(f, 'code')\n", "use(centre)", None),
        ("def use(f):\n    setattr(nn.Linear, 'act', f)\n", "use(centre)", None),
        (APPLY, "def show(model): print(model.blocks[0].f.code)", None),
    ],
)
def test_scripting_stays_if_a_helper_needs_it(findings, helpers, below, expected):
    assert safety(findings("TL101", helpers, SCRIPTED + net("self.f = centre", below))) == [expected]


def test_a_call_that_also_scripts_a_module_is_not_removed():
    source = HEAD + CENTRE + "TABLE = [torch.jit.script(part) for part in (centre, nn.ReLU())]\n"
    assert safety(lint(source, "TL101")) == [None]


@pytest.mark.parametrize(("catcher", "expected"), [("KeyError", "unsafe"), ("ValueError", "safe")])
def test_a_helper_may_wait_for_a_proxys_key_error(findings, catcher, expected):
    helpers = f"def rate(options):\n    try:\n        return options.rate\n    except {catcher}:\n        return 1\n"
    proxy = "class Options(dict):\n    __getattr__ = dict.__getitem__\nrate(Options())\n"
    assert safety(findings("TL102", helpers, proxy)) == [expected]


def training(kept, before="pass", after="return best"):
    return (
        f"def fit(model, holder):\n    best = {{}}\n    for epoch in range(9):\n        {before}\n"
        f"        if run(model) < lowest:\n{textwrap.indent(kept, ' ' * 12)}\n    {after}\n"
    )


TAKE = "def take(net):\n    return net.state_dict()\n"
CLONE = """\
def clone(value):
    if torch.is_tensor(value):
        return value.clone()
    if isinstance(value, dict):
        return {key: clone(item) for key, item in value.items()}
    return value
"""
OPTIONAL = (
    "def take(net, deep=True):\n    state = net.state_dict()\n    return copy.deepcopy(state) if deep else state\n"
)
REFILL = "def refill(state):\n    for key in state:\n        state[key] = state[key].clone()\n    return state\n"
KEEP = "def keep(holder, net):\n    holder.best = net.state_dict()\n"


@pytest.mark.parametrize(
    ("helpers", "user", "is_stale"),
    [
        (TAKE, training("best = take(model)"), True),
        (TAKE, training("best = copy.deepcopy(take(model))"), False),
        (TAKE, training("best = take(model)", before="model = build()"), False),
        (
            TAKE.replace("net.state_dict()", "{k: v.data for k, v in net.state_dict().items()}"),
            training("best = take(model)"),
            True,
        ),
        (CLONE, training("best = clone(model.state_dict())"), False),
        (REFILL, training("best = refill(model.state_dict())"), False),
        (REFILL, training("best = model.state_dict()\nrefill(best)"), False),
        (OPTIONAL, training("best = take(model)"), False),
        (OPTIONAL, training("best = take(model, deep=False)"), True),
        (KEEP, training("keep(holder, model)"), True),
        (KEEP, training("keep(holder, model)", before="model = build()"), False),
        ("def keep(holder, state):\n    holder.best = state\n", training("keep(holder, model.state_dict())"), True),
    ],
)
def test_live_state_is_followed_through_helpers(findings, helpers, user, is_stale):
    assert len(findings("TL104", helpers, user)) == is_stale


@pytest.mark.parametrize(
    "source",
    [
        training("best = {**model.state_dict()}"),
        training("best.update(model.state_dict())"),
        training("holder.append(model.state_dict())", after="return holder"),
        training("setattr(holder, 'best', model.state_dict())"),
        training("for key, value in model.state_dict().items():\n    best[key] = value"),
        training("state = best = model.state_dict()"),
        training("print(best := model.state_dict())"),
        training("take = model.state_dict\nbest = take()"),
        training("best = net.state_dict()", before="net = model.module if parallel else model"),
        training("best = model.state_dict()\nholder.best = best"),
    ],
)
def test_live_state_is_reported_once_however_it_is_kept(source):
    assert len(lint(HEAD + source, "TL104")) == 1
    assert not lint(fix(HEAD + source, "TL104"), "TL104")


@pytest.mark.parametrize(
    "source",
    [
        training("best = {k: v.clone() if torch.is_tensor(v) else v for k, v in model.state_dict().items()}"),
        training("state = model.state_dict()\nif deep:\n    state = copy.deepcopy(state)\nbest = state"),
        training("best = model.state_dict()\nbest.update({k: v.clone() for k, v in best.items()})"),
        training("best = {'step': model.state_dict()['step']}"),
        training("best = list(model.state_dict())"),
        training("for key, value in model.state_dict().items():\n    best[key].copy_(value)"),
        training("best = net.state_dict()", before="net = holder[epoch]"),
    ],
)
def test_state_that_may_be_a_copy_is_not_reported(source):
    assert not lint(HEAD + source, "TL104")


@pytest.mark.parametrize("way", WAYS.values(), ids=list(WAYS))
def test_each_harmless_way_gives_one_finding(way, tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS)
    bugs = {
        "TL101": SCRIPTED + net(f"a = centre\n{way}\nself.f = b"),
        "TL103": net(f"a = lambda x: x\n{way}\nself.f = b"),
        "TL104": training(f"a = model.state_dict()\n{way}\nbest = b"),
    }
    for code, bug in bugs.items():
        assert [found.code for found in lint(HEAD + PRELUDE + bug, code, tmp_path / "model.py")] == [code]


@pytest.mark.parametrize(("use", "expected"), [("saved['args'].rate", None), ("saved['epoch'] + 1", "unsafe")])
def test_a_load_has_no_fix_if_a_helper_needs_an_object(findings, use, expected):
    found = findings("TL105", f"def read(saved):\n    return {use}\n", "read(torch.load('a'))\n", target_torch=(2, 0))
    assert safety(found) == [expected]


@pytest.mark.parametrize(("calls", "count"), [("", 1), ("Apply()\nApply(F.relu)", 1), ("Apply(F.relu)", 0)])
def test_a_default_counts_unless_every_call_replaces_it(calls, count):
    assert len(lint(HEAD + APPLY.replace("self, fn", "self, fn=lambda x: x") + calls, "TL103")) == count


def test_identity_is_safe_beside_a_module_of_the_project():
    block = f"{APPLY}    def forward(self, x):\n        return self.fn(x)\n"
    user = net("self.f = Apply(F.relu) if wide else lambda x: x", "    def forward(self, x): return self.f(x)")
    assert safety(lint(HEAD + block + user, "TL103")) == ["safe"]


def test_a_model_from_a_factory_is_followed_into_it(findings):
    helpers = "def build():\n    model = nn.Linear(1, 1)\n    return model\n"
    user = (
        "def fit(scores):\n    model, top = build(), 0.0\n    for score in scores:\n"
        "        if score > top:\n            top, best = score, model.state_dict()\n    return best\n"
    )
    assert len(findings("TL104", helpers, user)) == 1
