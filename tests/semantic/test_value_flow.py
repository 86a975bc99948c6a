"""`source()` makes a value. `reached(x)` marks where it must get to, and `missed(x)` where it must not."""

import textwrap

import libcst as cst
import pytest

from tests.linting import model_of
from tests.rewrites import HELPERS, PRELUDE, WAYS


def arguments_of(model, name):
    return [call.args[0].value for call in model.tree.nodes(cst.Call) if getattr(call.func, "value", None) == name]


def assert_flows(code, path=None, **options):
    """Both directions must agree."""
    model = model_of(code, path)
    (start,) = [call for call in model.tree.nodes(cst.Call) if getattr(call.func, "value", None) == "source"]
    search = model.flow.forward(start, **options)
    holders = [place.node for place in search if not place.path]
    assert search.is_complete
    assert arguments_of(model, "reached") or arguments_of(model, "missed")
    for marker, expected in (("reached", True), ("missed", False)):
        for node in arguments_of(model, marker):
            sources = [place.node for place in model.flow.sources(node, callers=True, **options)]
            assert (node in holders, start in sources) == (expected, expected), f"{marker}({model.tree.text(node)})"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS)
    return tmp_path / "model.py"


@pytest.mark.parametrize("way", WAYS.values(), ids=list(WAYS))
def test_a_value_survives_each_harmless_way(way, path):
    code = f"{PRELUDE}\ndef f(flag):\n    a = source()\n{textwrap.indent(way, '    ')}\n    reached(b)\n"
    assert_flows(code, path)
    model = model_of(code, path)
    assert [model.tree.text(node) for node in model.origins(*arguments_of(model, "reached"))] == ["source()"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [("far_same(0.5)", 0.5), ("Holder(None).get()", None), ("2 * 4", 8), ("1 if flag else 2", ...), ("rate", ...)],
)
def test_a_literal_is_known_wherever_it_is_written(value, expected, path):
    model = model_of(f"{PRELUDE}\ndef f(flag, rate=0.1):\n    reached({value})", path)
    assert model.flow.literal(*arguments_of(model, "reached")) == expected


@pytest.mark.parametrize(
    "code",
    [
        "a, b = source(), 1\nreached(a)\nmissed(b)",
        "p = (source(), 1)\nmissed(p)\nmissed(p[1])\nreached(p[0])\nreached(p[i])",
        "d = {'k': source(), 'j': 1}\nmissed(d['j'])\nreached(d.get('k'))\nfor key in d: missed(key)",
        "d = {'k': source()}\nfor key, value in d.items():\n    missed(key)\n    reached(value)",
        "for i, (x, y) in enumerate(zip([1], [source()])):\n    missed(i)\n    missed(x)\n    reached(y)",
        "a = source()\nmissed(a[0])\nmissed(a.weight)\nmissed(a + 1)\nmissed(a())\nmissed(unknown(a))",
        "a = source()\na = 1\nmissed(a)",
        "def same(v): return v\nreached(same(source()))\nmissed(same(1))",
        "def second(u, v): return v\nmissed(second(source(), 1))",
        "def add(items, v): items.append(v)\np, q = [], []\nadd(p, source())\nadd(q, 1)\nreached(p[0])\nmissed(q[0])",
        "def make(): return source()\nreached(make())",
        "def use(v): reached(v)\nuse(source())",
        "def walk(v, n): return walk(v, n - 1) if n else v\nreached(walk(source(), 3))",
        "def each():\n    yield source()\nfor v in each(): reached(v)\nmissed(each())",
        "from functools import partial\ndef use(u, v):\n    reached(u)\n    missed(v)\npartial(use, source())(1)",
        "from torch.utils.checkpoint import checkpoint\ndef same(v): return v\nreached(checkpoint(same, source()))",
        "class Box:\n    def __init__(self, v): self.v = v\nreached(Box(source()).v)\nmissed(Box(1).v)",
        "class A:\n    def set(self): self.v = source()\n    def get(self): reached(self.v)\n"
        "class B:\n    def get(self): missed(self.v)",
        "class A:\n    def __init__(self):\n        self.vs = []\n        self.vs.append(source())\n"
        "    @property\n    def first(self): return self.vs[0]\n    def get(self): reached(self.first)",
        "class A:\n    def __init__(self, v): self.v = v\nclass B(A):\n    def __init__(self, v): super().__init__(v)\n"
        "reached(B(source()).v)",
        "t = torch.zeros(2)\nt[0] = source()\nmissed(t[0])",
        "m = source()\nmissed(nn.DataParallel(m))\nmissed(m.to('cuda'))",
    ],
)
def test_only_the_value_itself_flows(code):
    assert_flows(code)


def test_wrappers_stand_for_what_they_wrap():
    assert_flows(
        """
        model, optimizer = accelerator.prepare(torch.compile(source().to(device)), make())
        reached(nn.parallel.DistributedDataParallel(model).module)
        missed(optimizer)
        """,
        wrappers=True,
    )


@pytest.mark.parametrize(
    ("body", "origins"),
    [
        ("v = p", ["p"]),
        ("v = p[0]", ["p[0]"]),
        ("v, _ = p", ["v"]),
        ("v = (1, 2)[0] if p else p.x", ["1", "p.x"]),
        ("v = 1\n    v += 2", ["v"]),
        ("v = [][0] if p else 3", ["3", "[][0]"]),
        ("def g():\n        if p: return 1\n    v = g()", ["1", "g()"]),
    ],
)
def test_what_hides_a_value_is_its_origin(body, origins):
    model = model_of(f"def f(p):\n    {body}\n    reached(v)")
    assert sorted(map(model.tree.text, model.origins(*arguments_of(model, "reached")))) == origins


def test_a_search_says_when_its_budget_ran_out_and_spares_the_next():
    model = model_of("v = source()\n" + "v = v\n" * 50 + "reached(v)")
    (end,) = arguments_of(model, "reached")
    assert not model.flow.backward(end, budget=20).run().is_complete
    assert [place.node for place in model.flow.sources(end, budget=20)] == [end]
    assert [model.tree.text(place.node) for place in model.flow.sources(end)] == ["source()"]


def test_the_target_of_a_store_doesnt_have_the_value():
    model = model_of("v = source()\np = {}\np['k'] = v\nq.f = v")
    holders = [
        model.tree.text(place.node) for place in model.flow.forward(model.tree.nodes(cst.Call)[0]) if not place.path
    ]
    assert holders == ["source()", "v", "v"]


def test_a_client_adds_steps_and_stops():
    model = model_of("a = source()\nb = a + 1\nc = b.stop()\nd = c + 1\nreached(b)\nmissed(d)")

    def computed(place):
        parent = model.tree.parent(place.node)
        return [parent] if isinstance(parent, cst.BinaryOperation) else []

    start = model.tree.nodes(cst.Call)[0]
    search = model.flow.forward(start, through=computed).run()
    assert [store.binding.name for store in search.stores] == ["a", "b"]


def test_objects_are_the_same_by_site_and_not_by_name():
    model = model_of(
        """
        def build(): return nn.Linear(2, 2)
        def run(args):
            net, other = build(), build()
            mark(net), mark(nn.DataParallel(net)), mark(other), mark(args.net), mark(args.net.cuda())
            net = build()
            mark(net)
        """
    )
    net, wrapped, other, given, moved, rebuilt = map(model.flow.identities, arguments_of(model, "mark"))
    assert net == wrapped
    assert given == moved
    assert len({net, other, given, rebuilt}) == 4


def test_a_scripts_attribute_store_is_no_other_methods():
    assert_flows("state = make()\nstate.item = source()\nreached(state.item)", fields=False)


def test_an_object_from_outside_is_the_same_at_each_read():
    model = model_of("from zoo import net\nmark(net)\nmark(net)\nmark(unbound.head)\nmark(unbound.head)\nmark(unbound)")
    imported, again, head, same_head, whole = map(model.flow.identities, arguments_of(model, "mark"))
    assert (imported, head) == (again, same_head)
    assert len({imported, head, whole}) == 3


def test_effects_cross_files_in_order_and_name_the_callers_objects(path):
    path.with_name("steps.py").write_text(
        "def update(opt, clip):\n    if clip:\n        limit(norm())\n    opt.step()\n"
    )
    model = model_of("from steps import update\ndef fit(optimizer):\n    update(optimizer, 1)", path)
    (call,) = model.tree.nodes(cst.Call)
    effects, is_complete = model.summaries.effects_within(call)
    shown = [model.file_of(effect.call).tree.text(effect.call.func) for effect in effects]
    assert is_complete
    assert shown == ["update", "norm", "limit", "opt.step"]
    assert not model.summaries.effects_within(call, budget=3).is_complete
    assert len(model.summaries.effects_within(call, enters=lambda *_: False).in_order) == 1
    step = effects[-1]
    assert step.site is call
    assert effects[0].entered == (step.frame,)
    assert model.flow.identities(step.call.func.value, step.frame) == model.flow.identities(call.args[0].value)


def test_what_another_file_makes_starts_at_the_call(path):
    path.with_name("blocks.py").write_text(
        "from torch import nn\ndef build(first):\n    return {'all': [first, nn.Linear(2, 2)]}\n"
    )
    model = model_of("from blocks import build\nmade = build(mine())['all']\nreached(made[1])\nmissed(made[0])", path)
    produced = model.summaries.produced_by(model.tree.nodes(cst.Call)[0])
    (layer,) = [found for found in produced if isinstance(found.source.node, cst.Call)]
    holders = [place.node for place in model.flow.forward(layer.start) if not place.path]
    assert holders == arguments_of(model, "reached")


def test_a_constructors_argument_reaches_self():
    model = model_of(
        """
        class Head(nn.Module):
            def __init__(self, inner): self.inner = inner
            def forward(self, x): mark(self.inner)
        Head(nn.Linear(2, 2).cuda())
        """
    )
    assert [layer.name for layer in model.flow.value_at_sources(*arguments_of(model, "mark"))] == ["torch.nn.Linear"]


@pytest.mark.parametrize(
    "store",
    ["net.a = source()", "net.a.append(source())", "setattr(net, 'a', source())", "net.add_module('a', source())"],
)
def test_a_search_lists_the_objects_that_are_written_into(store):
    model = model_of(f"def f(net, other):\n    {store}")
    search = model.flow.forward(*model.tree.calls_named("source")).run()
    assert [(write.binding.name, write.path[0].name) for write in search.writes] == [("net", "a")]


def test_a_search_back_from_a_store_finds_what_other_methods_add():
    model = model_of("class A:\n    def f(self): self.a = [first]\n    def g(self): self.a.append(second)")
    store = model.scopes.binding_at(model.tree.attributes_named("a")[0])
    search = model.flow.backward(store, into_containers=True)
    assert {model.tree.text(place.node) for place in search if place.within} == {"first", "second"}


def test_a_field_that_only_another_file_stores_is_found(tmp_path):
    (tmp_path / "setup_tools.py").write_text("def fill(config, value):\n    config.width = value\n")
    code = """
        from setup_tools import fill
        def f(config):
            fill(config, source())
            reached(config.width)
            missed(config.depth)
    """
    assert_flows(code, tmp_path / "model.py")


@pytest.mark.parametrize(
    "code",
    [
        """
        class Scale:
            def __init__(self, factor, name):
                self._factor, self._name = factor, name
            @property
            def factor(self):
                return self._factor
            @property
            def name(self):
                return self._name
        scale = Scale(source(), "x")
        reached(scale.factor)
        missed(scale.name)
        """,
        """
        from typing import TypedDict
        class Batch(TypedDict):
            images: object
            labels: object
        batch = Batch(images=source(), labels=1)
        reached(batch["images"])
        missed(batch["labels"])
        """,
        """
        import dataclasses
        def f(batch):
            changed = dataclasses.replace(batch, images=source())
            reached(changed.images)
            missed(changed.labels)
            missed(batch.images)
        """,
        """
        import contextlib
        @contextlib.contextmanager
        def lending(value):
            yield value
        with lending(source()) as lent, contextlib.nullcontext(lent) as same, open(lent) as file:
            reached(lent)
            reached(same)
            missed(file)
        """,
    ],
    ids=["property", "typed dict", "replace", "context manager"],
)
def test_a_value_passes_the_standard_ways_of_holding_one(code):
    assert_flows(code)


@pytest.mark.parametrize(
    ("code", "callers"),
    [
        ("def f():\n    a = source()\n    get = lambda: a\n    reached(get())", False),
        ("def keeping(a):\n    return lambda: a\nreached(keeping(source())())", True),
    ],
)
def test_a_closure_hands_back_what_it_has_captured(code, callers):
    model = model_of(code)
    places = model.flow.forward(*model.tree.calls_named("source"), callers=callers)
    assert arguments_of(model, "reached")[0] in [place.node for place in places if not place.path]
