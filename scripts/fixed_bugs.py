"""Reads and writes the model-labelled list of bugs that maintainers fixed. docs/accuracy.md has the method."""

from pathlib import Path
from typing import NamedTuple

from scripts.verdicts import CORPUS

FIXED_BUGS = CORPUS / "fixed-bugs.tsv"
UNSEEN_BUGS = CORPUS / "unseen-bugs.tsv"
"""With the results of their first measurement. Update it only with bugs that have shaped no rule."""
MISSED = "missed"
REACHES = ("plain", "hard")
_HEADER = """\
# Model-labelled. The lines are those of the fix's parent. Plain: a precise rule looked possible. See docs/accuracy.md.
# repository\tfix\tpath\tlines\tarea\tkind\treach (plain or hard)\tfound by (codes, or missed)
"""


class Bug(NamedTuple):
    repository: str
    """`owner/name`."""
    fix: str
    path: str
    lines: str
    """Separated by commas."""
    area: str
    kind: str
    reach: str
    found_by: str = MISSED
    """The codes that reported it when it was last measured, separated by commas."""

    def __str__(self) -> str:
        return f"{self.kind} ({self.reach}) {self.repository}@{self.fix[:10]}^ {self.path}:{self.lines}"


def read_bugs(file: Path) -> list[Bug]:
    rows = file.read_text(encoding="utf-8").splitlines()
    return [Bug(*row.split("\t")) for row in rows if not row.startswith("#")]


def write_bugs(file: Path, bugs: list[Bug]) -> None:
    file.write_text(_HEADER + "".join("\t".join(bug) + "\n" for bug in sorted(bugs)), encoding="utf-8")
