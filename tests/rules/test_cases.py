"""Runs the programs in `tests/cases/CODE/` under real torch.

Above `# --- witness ---` stands a user's code, which is linted and fixed. Below it stands a check that is appended and
run, with `meta` as the second device.

- `bad_*.py`: `# expect: CODE` marks the statement to report. The witness fails until the fix is applied. Where there is
  no automatic fix, a `.fixed` file holds a repair.
- `ok_*.py`: a look-alike that the rule must not report.
- `keep_*.py`: working code whose witness still passes after the safe fixes of every rule.

A line such as `# options: target_torch=(2, 4)` sets fields of `LintOptions`.
"""

import ast
import re
import warnings
from pathlib import Path

import pytest

from tests.linting import EXPECT, failure_of, fix, lint
from torchlint import registry
from torchlint.config.options import CaptureTarget

CASES = Path(__file__).parent.parent / "cases"


def cases(kind):
    found = sorted(CASES.glob(f"*/{kind}_*.py"))
    return pytest.mark.parametrize("case", found, ids=[f"{case.parent.name}/{case.stem}" for case in found])


def read(case):
    user, witness = case.read_text(encoding="utf-8").split("# --- witness ---\n")
    given = re.search(r"^# options: (.*)", user, re.MULTILINE)
    options = ast.parse(f"f({given.group(1) if given else ''})", mode="eval").body.keywords
    options = {option.arg: ast.literal_eval(option.value) for option in options}
    options["capture_targets"] = frozenset(map(CaptureTarget, options.get("capture_targets", ())))
    return user, witness, options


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
    rewritten = fix(user, ",".join(registry.rules()), unsafe=False, **options)
    assert rewritten == user or failure_of(f"{rewritten}\n{witness}") is None, rewritten
