"""What the public questions answer, and what the public edits do."""

import textwrap

import libcst as cst
import pytest

from tests.command import REPOSITORY
from torchlint.api import Fix, Rule, Severity, Value, attributes, calls_to, method_calls
from torchlint.testing import Finding, fix, lint

FILES = {
    "acme/__init__.py": "from .io import load",
    "acme/io.py": """
        import torch
        class Base(torch.nn.Module): ...
        def load(path):
            return {"state": torch.load(path)}
        def save(state):
            torch.save(state, "x")
    """,
}


def ask(question, source, **options):
    """The answer about the argument of `here(...)`."""
    answers = []

    class Asking(Rule):
        code = "T1"

        def visit_Call(self, node):
            if self.model.text(node.func) == "here":
                answers.append(question(self.model, node.args[0].value))

    lint(Asking, source, files=FILES, **options)
    (answer,) = answers
    return answer


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from torch.nn.modules.linear import Linear as L\nhere(L)", "torch.nn.Linear"),
        ("here(len)", "builtins.len"),
        ("def f(len): here(len)", None),
        ("from acme import load\nhere(load)", "acme.io.load"),
        ("from . import io\nhere(io)", "acme.io"),
        ("def own(): ...\nhere(own)", "acme.model.own"),
        ("here(1)", None),
    ],
)
def test_qualified_names(source, name):
    assert ask(lambda model, node: model.qualified_name(node), source, path="acme/model.py") == name


@pytest.mark.parametrize("name", ["acme.load", "acme.io.load"])
def test_a_call_to_the_projects_own_function(name):
    source = "from .io import load as read\nhere(read('a', *more, mode=2))"
    call = ask(lambda model, node: model.call_to(node, "json.load", name), source, path="acme/model.py")
    assert (call.name, call.receiver, call.argument("path", 0).value) == (name, None, "'a'")
    assert (call.omits("mode"), call.omits("other"), call.omits("other", 1)) == (False, True, False)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("torch.ones(2).half()", Value(is_tensor=True, may_be_tensor=True, dtype="float16", device="cpu")),
        ("x", Value(is_tensor=True, may_be_tensor=True, device="model")),
        ("extra", Value(may_be_tensor=True, device="model")),
        ("torch.nn.ReLU()", Value(is_module=True, class_name="torch.nn.ReLU")),
        ("Base()", Value(is_module=True, class_name="acme.io.Base")),
        ("{'a': 3}['a']", Value(constant=3)),
        ("None", Value(is_none=True)),
        ("unknown", Value()),
    ],
)
def test_values(expression, value):
    source = (
        f"import torch\nfrom acme.io import Base\nclass A(Base):\n def forward(self, x, extra):\n  here({expression})"
    )
    assert ask(lambda model, node: model.value(node), source) == value


def test_ancestors():
    def question(model, node):
        names = ("acme.io.Base", "torch.nn.Module", "builtins.dict")
        return [model.derives_from(model.enclosing(node, cst.ClassDef), name) for name in names]

    assert ask(question, "from acme.io import Base\nclass A(Base): here(1)") == [True, True, False]


def test_flow_in_both_directions_and_across_files():
    def described(model, flow):
        assert flow.is_complete
        return [(model.text(model.parent(node)), model.is_local(node)) for node in flow]

    source = "import acme\nparts = acme.load('a')\nhere(parts['state'])"
    assert ask(lambda model, node: described(model, model.sources(node)), source) == [
        ('"state": torch.load(path)', False)
    ]
    source = "from acme.io import save\ndef f(state):\n here(1)\n kept = [state]\n save(kept[0])"
    uses = ask(
        lambda model, node: described(model, model.uses(model.enclosing(node, cst.FunctionDef).params.params[0])),
        source,
    )
    assert uses == [("state", True), ("kept[0]", True), ("state", False)]


def test_a_finding_for_another_files_node_stays_in_this_one():
    class Loading(Rule):
        code = "T1"
        starts_from = calls_to("print")

        def visit_Call(self, node):
            (source,) = self.model.sources(node.args[0].value)
            self.report(source, "Far", Fix.safe("Drop", self.edit.replace(source, "None")), severity=Severity.ERROR)

    found = lint(Loading, "import acme\nprint(acme.load('a')['state'])", files=FILES)
    text = "print(acme.load('a')['state'])"
    assert found == [Finding(code="T1", message="Far", severity=Severity.ERROR, line=2, text=text, fix=None)]


def test_selectors_state_and_order():
    class Counting(Rule):
        code = "T1"
        starts_from = calls_to("torch.load") | method_calls("cuda") | attributes("data")

        def __init__(self):
            self.seen = [self.model.path.rpartition(".")[2]]

        def visit_Call(self, node):
            self.seen.append(self.model.text(node))
            self.report(node, " ".join(self.seen))

        visit_Attribute = visit_Call

    source = "import json, torch as t\njson.load(a); t.load(b); cuda(); c.cuda(); d.data; data"
    assert lint(Counting, source)[-1].message == "py t.load(b) c.cuda() d.data"


def edited(make, source, **options):
    """`source` after the edits that `make` gives for each call of `old`."""

    class Editing(Rule):
        code = "T1"

        def visit_Call(self, node):
            if self.model.text(node.func).endswith("old") and "new" not in self.model.text(
                self.model.enclosing(node, cst.Module)
            ):
                edits = make(self.edit, node)
                self.report(node, "Old", Fix.safe("Renew", *(edits if isinstance(edits, list) else [edits])))

    return fix(Editing, source, files=FILES, **options)


def wrapped_in(name, **options):
    def make(edit, node):
        text, importing = edit.spell(node, name, **options)
        return [edit.wrap(node, f"{text}(", ").new"), importing]

    return make


@pytest.mark.parametrize(
    ("make", "before", "after"),
    [
        (lambda edit, node: edit.replace(node, "new"), "x = (old())", "x = (new)"),
        (lambda edit, node: edit.replace(node, "new"), "old(  # why\n)", None),
        (lambda edit, node: edit.append(node.args[0].value, ".new()"), "old(a + b)", "old((a + b).new())"),
        (lambda edit, node: edit.set_keyword(node, "k", "new"), "old(a, k=1)", "old(a, k=new)"),
        (lambda edit, node: edit.set_keyword(node, "k", "new"), "old(\n  a,\n)", "old(\n  a,\n  k=new,\n)"),
        (lambda edit, node: edit.set_keyword(node, "k", "new", 1), "old(a, 1, 2)", "old(a, new, 2)"),
        (lambda edit, node: edit.set_keyword(node, "k", "new", 1), "old(a)", "old(a, k=new)"),
        (lambda edit, node: edit.set_keyword(node, "k", "new", 1), "old(*a)", None),
        (lambda edit, node: edit.set_keyword(node, "k", "new"), "old(**a)", None),
        (
            lambda edit, node: [edit.remove_argument(node.args[0].value), edit.replace(node.func, "new")],
            "old(a, b)",
            "new(b)",
        ),
        (lambda edit, node: edit.insert_before(node, "new()"), "if a:\n  b = old()", "if a:\n  new()\n  b = old()"),
        (lambda edit, node: edit.insert_after(node, "new()"), "old()  # why\n", "old()  # why\nnew()\n"),
        (lambda edit, node: edit.insert_after(node, "new()"), "if a: old()", None),
        (lambda edit, node: edit.delete(node), "if a:\n  (old())\n", "if a:\n  pass\n"),
        (lambda edit, node: edit.delete(node), "b = old()", None),
        (lambda edit, node: edit.delete(node), "old().backward()", None),
        (lambda edit, node: edit.delete(cst.Name("made")), "old()", None),
        (
            lambda edit, node: edit.replace_name(node.func, "acme.io.new"),
            "from lib import old\nold()\n",
            "import acme.io\nacme.io.new()\n",
        ),
        (wrapped_in("acme.io.load"), "from acme import io\nold()\n", "from acme import io\nio.load(old()).new\n"),
        (wrapped_in("acme.io.load"), "import acme.io\nold()\n", "import acme.io\nacme.io.load(old()).new\n"),
        (
            wrapped_in("torch.nn.Parameter"),
            "from torch import nn\nold()",
            "from torch import nn\nnn.Parameter(old()).new",
        ),
        (wrapped_in("torch.relu"), "torch = 1\nold()", None),
    ],
)
def test_edits(make, before, after):
    assert edited(make, before) == (after or before)


@pytest.mark.parametrize(
    ("name", "import_from", "imports", "added", "written"),
    [
        ("acme.io.save", None, "", "import acme.io\n", "acme.io.save"),
        ("acme.io.save", "acme", "", "from acme import io\n", "io.save"),
        ("acme.io.save", "acme", "import acme\n", "from acme import io\n", "io.save"),
        ("acme.io.save", "acme.io", "", "from acme.io import save\n", "save"),
        ("acme.io.Base.make", "acme.io", "", "from acme.io import Base\n", "Base.make"),
        (
            "torch.utils.checkpoint.checkpoint",
            "torch.utils",
            "import torch\n",
            "from torch.utils import checkpoint\n",
            "checkpoint.checkpoint",
        ),
        ("acme.io.save", "acme.io", "from acme import io\n", "", "io.save"),
        ("acme.io.save", None, "from .io import save\n", "", "save"),
        ("acme.io.save", "acme", "from . import io as files\n", "", "files.save"),
        ("acme.io.load", None, "from acme import load\n", "", "load"),
        ("acme.load", None, "from .io import load\n", "", "load"),
    ],
)
def test_spelling_a_name(name, import_from, imports, added, written):
    spelled = edited(wrapped_in(name, import_from=import_from), f"{imports}old()\n", path="acme/model.py")
    assert spelled == f"{imports}{added}{written}(old()).new\n"
    renamed = edited(
        lambda edit, node: edit.replace_name(node.func, name, import_from=import_from),
        f"{imports}old()\n",
        path="acme/model.py",
    )
    assert renamed == f"{imports}{added}{written}()\n"


@pytest.mark.parametrize(
    ("name", "source"), [("acme.io.save", "import io\nold()"), ("acme.open.save", "open('a')\nold()")]
)
def test_an_import_takes_no_name_that_is_in_use(name, source):
    assert edited(wrapped_in(name, import_from="acme"), source) == source


@pytest.mark.parametrize("import_from", ["acme", "other", "acme.a.b.f", ""])
def test_an_import_that_may_not_reach_the_name_is_refused(import_from):
    with pytest.raises(AssertionError, match=r"`import_from` must be 'acme\.a\.b' or 'acme\.a'"):
        edited(wrapped_in("acme.a.b.f", import_from=import_from), "old()")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("class A: old()", "from acme import new\n@new\nclass A: old()"),
        (
            "import a\nif a:\n  # why\n  @other\n  class A: old()",
            "import a\nfrom acme import new\nif a:\n  # why\n  @new\n  @other\n  class A: old()",
        ),
    ],
)
def test_a_decorator_goes_below_its_import_and_the_comments(before, after):
    class Decorating(Rule):
        code = "T1"

        def visit_ClassDef(self, node):
            if "new" not in (self.model.text(above.decorator) for above in node.decorators):
                name, importing = self.edit.spell(node, "acme.new", import_from="acme")
                self.report(node.name, "Bare", Fix.safe("Add", self.edit.insert_before(node, f"@{name}"), importing))

    assert fix(Decorating, before) == after


@pytest.mark.parametrize(
    "source",
    [
        "import dataclasses\n@dataclasses.dataclass\nclass C:\n n: int = 9\nhere(C().n)",
        "def f(n=9): here(n)",
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('--n', default=9)\nhere(p.parse_args().n)",
    ],
)
def test_the_defaults_that_the_reference_says_are_not_reached(source):
    assert "9" not in ask(lambda model, node: list(map(model.text, model.sources(node))), source)


def test_every_question_and_edit_takes_every_node():
    """Of this file and of the others, and punctuation too."""
    examples = REPOSITORY / "examples/training"
    files = {path.name: path.read_text() for path in examples.glob("*.py")}
    is_local = set()

    def descendants(node):
        yield node
        for child in node.children:
            yield from descendants(child)

    class Curious(Rule):
        code = "T1"

        def visit_Module(self, module):
            model, edit = self.model, self.edit
            near = list(descendants(module))
            found = {other for node in near for other in (*model.sources(node), *model.uses(node))}
            statements = {model.enclosing(node, cst.FunctionDef) for node in found if not model.is_local(node)}
            far = [node for statement in statements if statement for node in descendants(statement)]
            for node in (*near, *far, None):
                is_local.add(model.is_local(node))
                for question in (model.qualified_name, model.in_forward, model.value, model.sources, model.uses):
                    question(node)
                model.call_to(node, "torch.save"), model.derives_from(node, "a.B"), model.parent(node), model.text(node)
                edit.replace(node, "x"), edit.delete(node), edit.remove_argument(node), edit.spell(node, "a.b")
                edit.insert_before(node, "x"), edit.insert_after(node, "x")
                self.report(node, "Seen", related={node: "here"})

    assert lint(Curious, files["train_ddp.py"], files=files)
    assert is_local == {True, False}


@pytest.mark.parametrize(
    ("body", "source", "failure"),
    [
        ("1 / 0", "f()", "crashed: ZeroDivisionError"),
        ("self.model.method_call(node, 'Tensor.cuda')", "f()", "expected a name such as 'cuda'"),
        ("self.model.call_to(node, 'torch.Tensor.item')", "f()", r"use `method_calls\('item'\)`"),
        ("self.model.call_to(node, 'load')", "f()", "'load' is no builtin: put its module first"),
        ("self.model.derives_from(node.func, 'Module')", "f()", "'Module' is no builtin"),
        ("self.edit.set_keyword(self.model.call_to(node, 'print'), 'k', '1')", "print()", r"use its `\.node`"),
        ("return node", "f()", r"the Call that `visit_Call` returns changes nothing: .*`self\.edit`"),
        ("pass", "f(", "line 1 of the source: Syntax error"),
        (
            "self.report(node, '', Fix.safe('', self.edit.replace(node, '(')))",
            "f()",
            r"break the code \(syntax error: .*, in `\(`\)",
        ),
        ("self.report(node, '', Fix.safe(self.edit.delete(node)))", "f()", "a fix takes a message"),
    ],
)
def test_the_test_helpers_fail_loudly(body, source, failure):
    scope = {"Rule": Rule, "Fix": Fix}
    exec(f"class Faulty(Rule):\n code = 'T1'\n def visit_Call(self, node):\n{textwrap.indent(body, '  ')}", scope)
    with pytest.raises(AssertionError, match=failure):
        fix(scope["Faulty"], source)
