"""Reads and writes the model-labelled verdicts in `corpus/`. docs/accuracy.md has the method."""

from pathlib import Path
from typing import NamedTuple

CORPUS = Path(__file__).parent.parent / "corpus"
PINNED = CORPUS / "verdicts.tsv"
HELD_OUT = CORPUS / "held-out.tsv"
REPOSITORIES = CORPUS / "repositories.tsv"
UNSEEN = CORPUS / "unseen.tsv"
"""Its findings stay as they were first reported."""

UNREAD = "unread"
GONE = "gone"
_HEADER = """\
# Model-labelled. Real: a maintainer would merge the fix. A warning from torch alone is harmless. See docs/accuracy.md.
# source\tpath\tline\tcode\tseverity (error, warning or gone)\tverdict (real, harmless, false or unread)\treason
"""


class Pointer(NamedTuple):
    """Stands for all findings of one rule on one line."""

    source: str
    """`name==version` for a wheel, `owner/name@commit` for a repository."""
    path: str
    cell: int
    """0 outside a notebook."""
    line: int
    code: str

    @property
    def position(self) -> str:
        return f"cell {self.cell}:{self.line}" if self.cell else str(self.line)

    def __str__(self) -> str:
        return f"{self.code} {self.source.partition('@')[0]} {self.path}:{self.position}"


class Label(NamedTuple):
    severity: str
    """As it was last measured, or GONE if the finding wasn't reported."""
    verdict: str = UNREAD
    reason: str = ""


Verdicts = dict[Pointer, Label]


def read_verdicts(file: Path) -> Verdicts:
    verdicts = {}
    for row in file.read_text(encoding="utf-8").splitlines():
        if not row.startswith("#"):
            source, path, position, code, *label = row.split("\t")
            cell, _, line = position.removeprefix("cell ").rpartition(":")
            verdicts[Pointer(source, path, int(cell or 0), int(line), code)] = Label(*label)
    return verdicts


def write_verdicts(file: Path, verdicts: Verdicts) -> None:
    rows = (
        "\t".join((pointer.source, pointer.path, pointer.position, pointer.code, *label)) + "\n"
        for pointer, label in sorted(verdicts.items())
    )
    file.write_text(_HEADER + "".join(rows), encoding="utf-8")
