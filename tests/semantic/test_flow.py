"""`x = 1` stands for the binding numbered 1. Each `show(x)` is followed by those that it may see."""

import re

import libcst as cst
import pytest

from tests.linting import model_of
from torchlint.semantic.infer.nullness import Nullness


def marked_calls(code):
    model = model_of(code)
    source = model.tree.source
    for name in model.tree.named("show"):
        line = source.line(source.position(model.tree.span(name).start).row)
        yield model, model.tree.parent(name), re.search(r"# (.*)", line).group(1)


@pytest.mark.parametrize(
    "code",
    [
        "x = 1\nx = 2\nshow(x)  # 2",
        "x = 1\nif a:\n    x = 2\nelif b:\n    x = 3\n    raise E\nshow(x)  # 1 2",
        "x = 1\nfor _ in a:\n    show(x)  # 1 2\n    x = 2\nelse:\n    x = 3\nshow(x)  # 3",
        "x = 1\nwhile a:\n    x = 2\n    if b:\n        break\n    x = 3\nshow(x)  # 1 2 3",
        "x = 1\ntry:\n    x = 2\n    f()\n    x = 3\nexcept E:\n    show(x)  # 1 2\nelse:\n    show(x)  # 3",
        "x = 1\nmatch a:\n    case 0:\n        x = 2\n    case _:\n        x = 3\nshow(x)  # 2 3",
        "x = 1\nif (x := 2):\n    show(x)  # 2",
        "x, y = 1, 2\nshow(y)  # 2",
        "def f():\n    x = 1\n    x = 2\n    def g():\n        show(x)  # 2 3\n    x = 3",
        "x = 1\ndef f():\n    global x\n    x = 2\ndef g():\n    show(x)  # 1 2",
        "def f():\n    x = 1\n    def g():\n        nonlocal x\n        x = 2\n    show(x)  # 1 2",
        "x = 1\nclass A:\n    show(x)  # 1\n    x = 2\n    show(x)  # 2",
        "def f(self):\n    self.x = 1\n    self.x = 2\n    show(self.x)  # 2",
    ],
)
def test_reaching_bindings(code):
    for model, call, expected in marked_calls(code):
        use = call.args[0].value
        bindings = model.variables.bindings(use)
        assert " ".join(sorted(binding.assigned.value for binding in bindings)) == expected
        assert all(use in model.variables.uses(binding) for binding in bindings)


def test_a_read_that_too_many_bindings_reach_is_a_use_of_each():
    model = model_of("".join(f"if flag: x = {number}\n" for number in range(40)) + "show(x)")
    read = model.tree.named("x")[-1]
    assert all(model.variables.uses(binding) == [read] for binding in model.scopes.module.bindings["x"])


def test_whether_a_variable_is_set():
    code = """
        def f(a=None, b=None, c=None, flag=False):
            show(a)  # no
            if a is not None:
                show(a)  # yes
            if b is None:
                b = torch.ones(1)
            show(b)  # yes
            if flag:
                d = torch.ones(1)
            show(d)  # no
            c.shape
            show(c)  # yes
    """
    for model, call, expected in marked_calls(code):
        assert model.analysis(Nullness).is_set_at(call.args[0].value.value, call) is (expected == "yes")


def test_conditions():
    code = """
        def f(a, b, c):
            if not a:
                return
            if b and not c:
                show()  # a b !c
            else:
                c or show()  # a !(b and not c) !c
    """
    for model, call, expected in marked_calls(code):
        spelled = []
        for test, holds in sorted(model.guards.around(call), key=lambda each: model.tree.span(each.test)):
            text = model.tree.text(test)
            spelled.append(("" if holds else "!") + (text if isinstance(test, cst.Name) else f"({text})"))
        assert " ".join(spelled) == expected


@pytest.mark.parametrize(
    ("test", "excluded"),
    [("kind == 'b'", True), ("kind == 'a'", False), ("kind != 'b'", False), ("mode == 'b'", False)],
)
def test_a_variable_cannot_equal_two_literals(test, excluded):
    model = model_of(f"def f(kind, mode):\n    if kind == 'a':\n        first()\n    if {test}:\n        second()")
    assert model.guards.exclude_each_other(*model.tree.named("first"), *model.tree.named("second")) is excluded


def test_a_skipped_part_hides_its_origins_from_a_dependency_search():
    model = model_of("where = x.device\nmask = make(where)\nmask > 0")
    (test,) = model.tree.nodes(cst.Comparison)

    def is_attribute(node):
        return isinstance(node, cst.Attribute)

    assert model.flow.depends_on(test, is_attribute)
    assert not model.flow.depends_on(test, is_attribute, skip=lambda node: model.tree.text(node) == "where")


@pytest.mark.parametrize(
    ("statement", "is_plain"),
    [("x = make()", True), ("x = torch.nn", False), ("import x", False), ("def x(): ...", False), ("global x", False)],
)
def test_a_plain_local_names_nothing(statement, is_plain):
    model = model_of(f"def f():\n    {statement}\n    show(x)")
    assert model.variables.is_plain_local(model.tree.named("x")[-1]) is is_plain


@pytest.mark.parametrize(("other", "holds"), [("2", True), ("[2][0]", True), ("make()", False), ("given[0]", False)])
def test_a_claim_about_all_sources_tests_each_once(other, holds):
    model = model_of(f"def f(flag, given):\n    x = 1 if flag else {other}\n    show(x)")
    tested = []

    def is_number(place):
        tested.append(place.node)
        return isinstance(place.node, cst.Integer)

    assert model.flow.only_comes_from(model.tree.named("x")[-1], is_number) is holds
    assert len(tested) == len(set(tested)) == 2


@pytest.mark.parametrize(("later_writes", "expected"), [(True, {"1", "2"}), (False, {"1"})])
def test_a_search_may_leave_out_later_writes(later_writes, expected):
    model = model_of("items = [1]\nitems.append(2)\nshow(items)")
    search = model.flow.backward(model.tree.named("items")[-1], into_containers=True, later_writes=later_writes)
    assert {place.node.value for place in search if isinstance(place.node, cst.Integer)} == expected
