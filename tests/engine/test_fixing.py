import pytest

from scripts.no_project import NoProject
from torchlint import registry
from torchlint.authoring import Edit, Fix, Span
from torchlint.config.options import LintOptions
from torchlint.engine.fixing import fix
from torchlint.source.documents import Document

BUG = "x = a is 'b'"


@pytest.fixture
def fix_with(monkeypatch):
    """Fixes a document with a rule that wraps each `is` comparison's replacement in a call, and adds `extra`."""

    def run(document, extra=lambda rule, node: []):
        def visit(rule, node):
            text = f"eq({rule.tree.text(node.left)}, {rule.tree.text(node.comparisons[0].comparator)})"
            rule.report(node, "bad", Fix.safe("Call", Edit(rule.tree.span(node), text), *extra(rule, node)))

        monkeypatch.setattr(registry.rules()["TL401"], "visit_Comparison", visit)
        return fix(document, "a.py", LintOptions(frozenset({"TL401"})), NoProject(), unsafe=False)

    return run


def add_import(rule, node):
    return [Edit(Span(0, 0), "import eq\n")]


def test_a_shared_edit_is_applied_once(fix_with):
    outcome = fix_with(Document.script(f"{BUG}\n{BUG}\n"), add_import)
    assert outcome.document.text == "import eq\n" + "x = eq(a, 'b')\n" * 2
    assert outcome.fixed == ["TL401", "TL401"]


def test_overlapping_fixes_take_turns(fix_with):
    assert fix_with(Document.script("f(g(a is b) is c) is d")).document.text == "eq(f(eq(g(eq(a, b)), c)), d)"


def test_a_broken_fix_costs_only_itself(fix_with):
    def break_first(rule, node):
        return [Edit(Span(0, 1), "1")] if node.left.value == "a" else []

    outcome = fix_with(Document.script(f"{BUG}\ny = c is d"), break_first)
    assert outcome.document.text == f"{BUG}\ny = eq(c, d)"
    assert len(outcome.after.faults) == 1
    assert [diagnostic.fix for diagnostic in outcome.after.diagnostics] == [None]


def test_a_fix_may_not_bring_in_syntax_that_this_python_lacks(fix_with):
    outcome = fix_with(Document.script(BUG), lambda rule, node: [Edit(Span(0, 0), "def f(a, a): pass\n")])
    assert (outcome.document.text, len(outcome.after.faults)) == (BUG, 1)


def texts(outcome):
    return [cell.text for cell in outcome.document.cells.values()]


def test_edits_stay_in_their_cells(fix_with):
    def after_first_cell(rule, node):
        return [Edit(Span(5, 5), "import eq\n")]

    outcome = fix_with(Document.notebook({1: "pass", 3: BUG}), after_first_cell)
    assert texts(outcome) == ["pass\nimport eq", "x = eq(a, 'b')"]


def test_nothing_is_put_before_a_cell_magic(fix_with):
    assert texts(fix_with(Document.notebook({1: f"%%time\n{BUG}"}), add_import)) == [f"%%time\n{BUG}"]
