"""A rule is called as libcst calls a visitor, and one that couldn't be is refused when it is loaded."""

import itertools
import textwrap

import libcst as cst
import libcst.matchers as m
import pytest

from tests.linting import model_of, run_rule
from torchlint import registry
from torchlint.authoring import Rule, selectors

CODE = """
    import torch

    @first(a)
    def f(x=second(), *rest: third) -> fourth():
        def inner(): return hidden(1 + 2)
        return g(h(x), key=k()) if test() else -other

    class A(base()):
        def method(self): last()
"""
KINDS = ("Module", "ClassDef", "FunctionDef", "Call", "Name", "Arg", "Add", "Return")
_packages = itertools.count()


def recorder(base, log, prunes, **more):
    def method(name):
        def record(self, node):
            log.append((name, node))
            return False if prunes(node) else None

        return record

    names = [f"{prefix}_{kind}" for prefix in ("visit", "leave") for kind in KINDS]
    return type("Recorder", (base,), {name: method(name) for name in names} | more)


@pytest.mark.parametrize(
    "pruned", [m.Pass(), m.Module(), m.FunctionDef(name=m.Name("inner")), m.Call(), m.ClassDef() | m.Arg()]
)
def test_the_calls_are_those_of_libcsts_walk(pruned):
    model, ours, theirs = model_of(CODE), [], []
    run_rule(recorder(Rule, ours, lambda node: m.matches(node, pruned), code="TL999"), selectors.Search(model))
    model.tree.module.visit(recorder(cst.CSTVisitor, theirs, lambda node: m.matches(node, pruned))())
    assert ours == theirs != []


def test_selected_nodes_are_visited_once_in_order_and_can_prune():
    log = []

    class Selective(Rule):
        code = "TL999"
        starts_from = selectors.calls_named("last", "hidden", "h", "g") | selectors.functions_named("inner", "method")
        starts_from |= selectors.calls_named("g")

        def visit_FunctionDef(self, node):
            assert type(node) is cst.FunctionDef and m.matches(node, m.FunctionDef(body=m.SimpleStatementSuite()))
            log.append(node.name.value)
            return node.name.value != "inner"

        def leave_Call(self, original_node):
            log.append(original_node.func.value)

    run_rule(Selective, selectors.Search(model_of(CODE)))
    assert log == ["inner", "h", "g", "method", "last"]


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(body, before=""):
        package = tmp_path / f"some_rules_{next(_packages)}"
        package.mkdir()
        (package / "__init__.py").touch()
        imports = "import libcst as cst\nimport libcst.matchers as m\nfrom torchlint.authoring import *\n"
        rule = f'class Mine(Rule):\n    """Mine."""\n{textwrap.indent(body, "    ")}\n'
        (package / "my_rule.py").write_text(f"{imports}{before}\n{rule}")
        monkeypatch.syspath_prepend(tmp_path)
        return registry.load(package.name), registry.declaration_in(package / "my_rule.py")

    return load


VISITOR = "def visit_Return(self, node): self.report(node, 'Found')\n"


@pytest.mark.parametrize(
    "body",
    [
        f"code = 'TL999'\n{VISITOR}",
        f'code="""TL999"""\n{VISITOR}',
        f"code: str = (\n'TL999'  # mine\n)\n{VISITOR}",
        f'{VISITOR}code = "TL999"',
    ],
)
def test_a_rule_needs_only_a_code_and_a_visitor(load, body):
    rules, declared = load(body)
    assert declared == ("TL999", "error", False, (), "Mine.")
    findings = run_rule(rules["TL999"], selectors.Search(model_of(CODE)))
    assert [(finding.name, finding.help) for finding in findings] == [("my-rule", "")] * 2


def test_declarations_after_a_method_count(load):
    _, declared = load(f"code = 'TL999'\n{VISITOR}severity = Severity.WARNING\nopt_in = True\naliases = ('X1',)")
    assert declared[:4] == ("TL999", "warning", True, ("X1",))


@pytest.mark.parametrize(
    ("member", "error"),
    [
        ("def visit_Functiondef(self, node): ...", "did you mean `visit_FunctionDef`"),
        ("def leave_Foo(self, node): ...", "libcst has no node `Foo`"),
        ("def visit_BaseExpression(self, node): ...", "abstract"),
        ("def visit_Call_args(self, node): ...", "use `visit_Call`"),
        ("def visit_Comment(self, node): ...", "comments and punctuation"),
        ("def leave_Comma(self, node): ...", "comments and punctuation"),
        ("def on_visit(self, node): ...", "`on_visit` is never called"),
        ("def on_leave_attribute(self, node, name): ...", "`on_leave_attribute` is never called"),
        ("METADATA_DEPENDENCIES = (cst.metadata.PositionProvider,)", "METADATA_DEPENDENCIES"),
        ("@m.call_if_inside(m.ClassDef())\ndef visit_Name(self, node): ...", "matcher decorator"),
        ("@m.call_if_not_inside(m.ClassDef())\ndef visit_Name(self, node): ...", "matcher decorator"),
        ("@m.visit(m.Call())\ndef calls(self, node): ...", "matcher decorator"),
        ("@m.leave(m.Call())\ndef calls(self, node): ...", "matcher decorator"),
        ("starts_from = selectors.calls_to('torch.load')", "`starts_from` selects no `Return`"),
        ("starts_from = ('torch.load',)", "must be a selector"),
        ("severity = LEVEL", "written out"),
        ("code = 'TL' + '999'", "literal"),
        ("code = 'mine'", "literal"),
    ],
)
def test_what_cannot_be_honoured_is_refused(load, member, error):
    with pytest.raises(registry.RegistryError, match=f"my_rule: .*{error}"):
        load(f"code = 'TL999'\n{VISITOR}{member}", before="LEVEL = Severity.WARNING")


@pytest.mark.parametrize(("body", "error"), [(VISITOR, "`Mine` has no `code`"), ("code = 'TL999'", "no `visit_`")])
def test_an_incomplete_rule_is_refused(load, body, error):
    with pytest.raises(registry.RegistryError, match=error):
        load(body)
