"""What must hold for every rule, tried on every case.

`TORCHLINT_REWRITES=100` tries that many rewrites of each case, in place of the usual few.

The files in `invariance_gaps/` list the exceptions. A table is named after a case, or after a code for all its cases.
Its keys are the expressions, ways or helpers for which the test is waived, and its values say why.
"""

import os
import random
from pathlib import Path

import tomli

from tests.case_files import ALL_CODES, cases, read
from tests.linting import lint
from tests.rewrites import HELPERS, rewritten, with_a_helper_moved

REWRITES = int(os.environ.get("TORCHLINT_REWRITES", "4"))
GAPS = {
    name: gaps
    for file in Path(__file__).with_name("invariance_gaps").glob("*.toml")
    for name, gaps in tomli.loads(file.read_text(encoding="utf-8")).items()
}


def gaps_of(case):
    return {*GAPS.get(case.parent.name, ()), *GAPS.get(f"{case.parent.name}/{case.stem}", ())}


def rewrites_of(case, user):
    chance = random.Random(f"{case.parent.name}/{case.name}")
    rewrites = filter(None, (rewritten(user, chance) for _ in range(REWRITES)))
    return [(source, how) for source, how in rewrites if gaps_of(case).isdisjoint(how)]


@cases("bad")
def test_a_finding_survives_harmless_rewrites(case, tmp_path):
    """`lint` also checks that selectors skip nothing in the rewritten code."""
    user, _, options = read(case)
    (tmp_path / "helpers.py").write_text(HELPERS)
    code, path = case.parent.name, tmp_path / "model.py"
    assert [how for source, how in rewrites_of(case, user) if not lint(source, code, path, **options)] == []


@cases("ok")
def test_a_harmless_rewrite_raises_no_false_alarm(case, tmp_path):
    user, _, options = read(case)
    (tmp_path / "helpers.py").write_text(HELPERS)
    code, path = case.parent.name, tmp_path / "model.py"
    assert [how for source, how in rewrites_of(case, user) if lint(source, code, path, **options)] == []


@cases("bad", "ok")
def test_moving_a_helper_to_another_file_changes_no_finding(case, tmp_path):
    user, _, options = read(case)
    code, is_buggy = case.parent.name, case.name.startswith("bad_")
    changed = []
    for name, *sources in with_a_helper_moved(user):
        files = dict(zip((tmp_path / "model.py", tmp_path / "moved.py"), sources, strict=True))
        for path, source in files.items():
            path.write_text(source)
        if any(lint(source, code, path, **options) for path, source in files.items()) != is_buggy:
            changed.append(name)
    assert set(changed) <= gaps_of(case)


@cases("bad", "ok", "keep")
def test_a_rule_alone_finds_what_it_finds_among_the_others(case):
    user, _, options = read(case)
    together = lint(user, ALL_CODES, **options)
    for code in {case.parent.name, *(found.code for found in together)}:
        assert lint(user, code, **options) == [found for found in together if found.code == code]
