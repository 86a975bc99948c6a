"""Write the accuracy figures of docs/accuracy.md and README.md from the labels in `corpus/`, without linting.

Run it from the repository's root: `python -m scripts.figures`.
"""

import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

from scripts.fixed_bugs import FIXED_BUGS, MISSED, REACHES, UNSEEN_BUGS, Bug, read_bugs
from scripts.verdicts import CORPUS, GONE, HELD_OUT, PINNED, REPOSITORIES, UNREAD, UNSEEN, Verdicts, read_verdicts
from torchlint.catalog import catalog

PAGES = (CORPUS.parent / "README.md", CORPUS.parent / "docs/accuracy.md")
_FIGURE = re.compile(r"(<!-- figure: ([\w-]+) -->).*?(<!-- end -->)", re.DOTALL)
_READ = ("real", "harmless", "false")
AREAS = {
    "devices": "Devices",
    "pickling": "Pickling",
    "tracing": "Tracing",
    "training": "Training loops",
    "distributed": "Distributed training",
    "models": "Modules and tensors",
    "api": "Torch's API",
    "logic": "Formulas, dtypes and logic",
}
_CORE_AREAS = ("devices", "pickling", "tracing")
_GROUPS = {
    "Devices, pickling and tracing": ("TL101", "TL102", "TL103", "TL107", "TL2", "TL3"),
    "Training": ("TL104", "TL108", "TL6", "TL8"),
    "Model code": ("TL41", "TL42", "TL51", "TL710"),
}


def with_severity(verdicts: Verdicts, severity: str) -> Verdicts:
    return {pointer: label for pointer, label in verdicts.items() if label.severity == severity}


def of_default_rules(verdicts: Verdicts) -> Verdicts:
    return {pointer: label for pointer, label in verdicts.items() if not catalog().rules[pointer.code].opt_in}


def _of_rules(verdicts: Verdicts, prefixes: tuple[str, ...]) -> Verdicts:
    return {pointer: label for pointer, label in verdicts.items() if pointer.code.startswith(prefixes)}


def share(verdicts: Verdicts, verdict: str = "real") -> str:
    """Of the findings that were read."""
    read = [label.verdict == verdict for label in verdicts.values() if label.verdict != UNREAD]
    return f"{mean(read):.0%}" if read else "-"


def share_real_by_rule(verdicts: Verdicts) -> str:
    """Each rule counts once for a source, so that one mistake pasted fifty times doesn't decide the figure."""
    groups = defaultdict(list)
    for pointer, label in verdicts.items():
        if label.verdict != UNREAD:
            groups[pointer.source, pointer.code].append(label.verdict == "real")
    return f"{mean(map(mean, groups.values())):.0%}" if groups else "-"


def rule_table(verdicts: Verdicts) -> str:
    """A row for each rule and severity that has findings."""
    rows = []
    for code, rule in catalog().rules.items():
        of_rule = {pointer: label for pointer, label in verdicts.items() if pointer.code == code}
        for severity in ("error", "warning", GONE):
            if findings := with_severity(of_rule, severity):
                title = f"[{code}](rules/{rule.name}.md){' (opt-in)' * rule.opt_in}"
                rows.append([title, severity, *_counts(findings)])
    return _table(["Rule", "Severity", "Findings", "Real", "Harmless", "False", "Share real"], rows)


def summary_table(sets: dict[str, Verdicts]) -> str:
    """The errors and the warnings of the default rules in each set."""
    rows = []
    for title, verdicts in sets.items():
        for severity in ("error", "warning"):
            findings = with_severity(of_default_rules(verdicts), severity)
            rows.append([title, severity, *_counts(findings), share_real_by_rule(findings)])
    return _table(["Set", "Severity", "Findings", "Real", "Harmless", "False", "Share real", "Each rule once"], rows)


def recall_table(bugs: list[Bug]) -> str:
    """A row for each area that has bugs, and one for all."""
    areas = {title: [bug for bug in bugs if bug.area == area] for area, title in AREAS.items()} | {"**All**": bugs}
    rows = [[title, *_found(group), share_found(group)] for title, group in areas.items() if group]
    return _table(["Area", "Plain bugs found", "Hard bugs found", "Share of all"], rows, labels=1)


def share_found(bugs: list[Bug]) -> str:
    return f"{mean(bug.found_by != MISSED for bug in bugs):.0%}"


def _found(bugs: list[Bug]) -> list[str]:
    """For each reach."""
    outcomes = ([bug.found_by != MISSED for bug in bugs if bug.reach == reach] for reach in REACHES)
    return [f"{sum(found)} of {len(found)}" if found else "-" for found in outcomes]


def _counts(verdicts: Verdicts) -> list[str]:
    counts = Counter(label.verdict for label in verdicts.values())
    return [str(len(verdicts)), *(str(counts[verdict]) for verdict in _READ), share(verdicts)]


def _table(headings: list[str], rows: list[list[str]], labels: int = 2) -> str:
    """The columns after the first `labels` hold numbers."""
    heading, *body = (f"| {' | '.join(row)} |" for row in (headings, *rows))
    return "\n".join([heading, "|---" * labels + "|--:" * (len(headings) - labels) + "|", *body])


def _real_shares(verdicts: Verdicts) -> str:
    errors, warnings = (with_severity(of_default_rules(verdicts), severity) for severity in ("error", "warning"))
    return f"{share(errors)} of {len(errors)} errors and {share(warnings)} of {len(warnings)} warnings"


def figures() -> dict[str, str]:
    pinned, held_out, repositories, unseen = map(read_verdicts, (PINNED, HELD_OUT, REPOSITORIES, UNSEEN))
    bugs, unseen_bugs = read_bugs(FIXED_BUGS), read_bugs(UNSEEN_BUGS)
    tables = {
        "summary": summary_table({"Held-out packages": held_out, "Repositories": repositories, "Corpus": pinned}),
        "held-out": rule_table(held_out),
        "repositories": rule_table(repositories),
        "corpus": rule_table(pinned),
        "unseen": summary_table({title: _of_rules(unseen, codes) for title, codes in _GROUPS.items()}),
        "unseen-by-rule": rule_table(unseen),
        "recall": recall_table(bugs),
        "unseen-recall": recall_table(unseen_bugs),
    }
    core = [bug for bug in bugs if bug.area in _CORE_AREAS]
    return {name: f"\n\n{table}\n\n" for name, table in tables.items()} | {
        "fixed-bugs": f"{len(bugs)} bugs in {len({bug.repository for bug in bugs})} repositories",
        "recall-all": "{} plain bugs and {} hard ones".format(*_found(bugs)),
        "recall-core": "{} plain bugs and {} hard ones".format(*_found(core)),
        "recall-unseen": f"{_found(unseen_bugs)[0]} plain bugs",
        "held-out-now": _real_shares(held_out),
        "unseen-as-read": f"{_real_shares(unseen)} were real, and {share(unseen, 'false')} of all were false",
        "held-out-as-read": (
            f"{share(held_out)} of {len(held_out)} findings were real, {share(held_out, 'harmless')} were true but "
            f"harmless, and {share(held_out, 'false')} were false"
        ),
    }


def pages() -> dict[Path, str]:
    """Each page, with the current figure between each `<!-- figure: NAME -->` and `<!-- end -->`."""
    current = figures()
    return {
        page: _FIGURE.sub(lambda match: match[1] + current[match[2]] + match[3], page.read_text(encoding="utf-8"))
        for page in PAGES
    }


def write_pages() -> None:
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_pages()
