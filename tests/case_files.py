"""Reads the programs in `tests/cases/CODE/`.

Above `# --- witness ---` stands a user's code, which is linted and fixed. Below it stands a check that is appended and
run, with `meta` as the second device.

- `bad_*.py`: `# expect: CODE` marks the statement to report. The witness fails until the fix is applied. Where there is
  no automatic fix, a `.fixed` file holds a repair.
- `ok_*.py`: a look-alike that the rule must not report.
- `keep_*.py`: working code whose witness still passes after the safe fixes of every rule. A line `# rewritten: yes` or
  `# rewritten: no` says whether they change it, so that making a fix unsafe is no way to pass.

A line such as `# options: target_torch=(2, 4)` sets fields of `LintOptions`. The target is otherwise the pinned torch.
"""

import ast
import re
from pathlib import Path

import pytest

from tests.linting import fix
from torchlint import registry
from torchlint.config.options import CaptureTarget
from torchlint.knowledge.torch_api import PINNED_TORCH

CASES = Path(__file__).parent / "cases"
ALL_CODES = ",".join(registry.rules())


def case_files(*kinds):
    return sorted(case for kind in kinds for case in CASES.glob(f"*/{kind}_*.py"))


def cases(*kinds):
    found = case_files(*kinds)
    return pytest.mark.parametrize("case", found, ids=[f"{case.parent.name}/{case.stem}" for case in found])


def read(case):
    user, witness = case.read_text(encoding="utf-8").split("# --- witness ---\n")
    given = re.search(r"^# options: (.*)", user, re.MULTILINE)
    options = ast.parse(f"f({given.group(1) if given else ''})", mode="eval").body.keywords
    options = {option.arg: ast.literal_eval(option.value) for option in options}
    options["capture_targets"] = frozenset(map(CaptureTarget, options.get("capture_targets", ())))
    options.setdefault("target_torch", PINNED_TORCH)
    return user, witness, options


def safely_fixed(user, options):
    return fix(user, ALL_CODES, unsafe=False, **options)
