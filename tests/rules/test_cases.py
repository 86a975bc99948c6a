"""Runs the programs in `tests/cases/CODE/` under real torch. `tests/case_files.py` describes them."""

import ast
import re
import warnings

from tests.case_files import cases, read, safely_fixed
from tests.linting import EXPECT, failure_of, fix, lint


def statement_row(source, row):
    """The first row of the innermost statement at `row`, counting its decorators."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    starts = ((min(each.lineno for each in [node, *getattr(node, "decorator_list", [])]), node) for node in statements)
    return max(start for start, node in starts if start <= row <= node.end_lineno)


@cases("bad")
def test_bug_is_real_found_and_repaired(case):
    code = case.parent.name
    user, witness, options = read(case)
    marked = {statement_row(user, row) for row, line in enumerate(user.split("\n"), 1) if EXPECT.search(line)}
    assert marked
    assert {statement_row(user, found.place.start.row) for found in lint(user, code, **options)} == marked
    assert failure_of(user + witness)

    repaired = fix(user, code, **options)
    if case.with_suffix(".fixed").exists():
        assert lint(repaired, code, **options), "the automatic fix works, so the .fixed file is not needed"
        repaired = case.with_suffix(".fixed").read_text(encoding="utf-8")
    assert not lint(repaired, code, **options)
    assert failure_of(f"{repaired}\n{witness}") is None, repaired


@cases("ok")
def test_look_alike_works_and_is_not_reported(case):
    user, witness, options = read(case)
    assert not lint(user, case.parent.name, **options)
    assert failure_of(user + witness) is None


@cases("keep")
def test_safe_fixes_keep_working_code_working(case):
    user, witness, options = read(case)
    assert failure_of(user + witness) is None
    rewritten = safely_fixed(user, options)
    assert rewritten == user or failure_of(f"{rewritten}\n{witness}") is None, rewritten
    marker = re.search(r"^# rewritten: (yes|no)$", user, re.MULTILINE)
    assert marker, "add a line `# rewritten: yes` or `# rewritten: no`"
    assert (rewritten != user) == (marker.group(1) == "yes"), rewritten
