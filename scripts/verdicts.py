"""The model-labelled verdicts on findings in released packages, and the table that docs/accuracy.md makes of them."""

import csv
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from torchlint.catalog import catalog

CORPUS = Path(__file__).parent.parent / "corpus"
VERDICTS = CORPUS / "verdicts.tsv"
READ = ("real", "harmless", "false")
UNREAD = ("unread", "")
_HEADER = "# Model-labelled. A verdict is `real`, `harmless`, `false` or `unread`. docs/accuracy.md has the method.\n"


class Pointer(NamedTuple):
    requirement: str
    path: str
    line: int
    code: str


Verdicts = dict[Pointer, tuple[str, str]]
"""Each with its reason."""


def read_verdicts(file: Path = VERDICTS) -> Verdicts:
    lines = (line for line in file.read_text(encoding="utf-8").splitlines() if not line.startswith("#"))
    rows = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    return {Pointer(name, path, int(line), code): (verdict, why) for name, path, line, code, verdict, why in rows}


def write_verdicts(verdicts: Verdicts) -> None:
    rows = ("\t".join(map(str, (*pointer, *verdicts[pointer]))) + "\n" for pointer in sorted(verdicts))
    VERDICTS.write_text(_HEADER + "".join(rows), encoding="utf-8")


def accuracy_table(verdicts: Verdicts) -> str:
    """Rules without findings are left out."""
    rows = ["| Rule | Findings | Read | Real | Harmless | False | Correct | Share real |", "|---" + "|--:" * 7 + "|"]
    by_default: Counter[str] = Counter()
    for code, rule in catalog().rules.items():
        if counts := Counter(verdict for pointer, (verdict, _) in verdicts.items() if pointer.code == code):
            rows.append(_row(f"[{code}](rules/{rule.name}.md){' (opt-in)' * rule.opt_in}", counts))
            by_default += Counter() if rule.opt_in else counts
    return "\n".join([*rows, _row("**All default rules**", by_default)])


def _row(title: str, counts: Counter[str]) -> str:
    real, harmless, false = (counts[verdict] for verdict in READ)
    read = real + harmless + false
    shares = (f"{part / read:.0%}" if read else "-" for part in (real + harmless, real))
    return f"| {' | '.join(map(str, (title, counts.total(), read, real, harmless, false, *shares)))} |"
