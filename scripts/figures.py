"""Write the accuracy figures of docs/accuracy.md and README.md from the verdicts in `corpus/`, without linting.

Run it from the repository's root: `python -m scripts.figures`.
"""

import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

from scripts.verdicts import CORPUS, GONE, HELD_OUT, PINNED, REPOSITORIES, UNREAD, Verdicts, read_verdicts
from torchlint.catalog import catalog

PAGES = (CORPUS.parent / "README.md", CORPUS.parent / "docs/accuracy.md")
_FIGURE = re.compile(r"(<!-- figure: ([\w-]+) -->).*?(<!-- end -->)", re.DOTALL)
_READ = ("real", "harmless", "false")


def with_severity(verdicts: Verdicts, severity: str) -> Verdicts:
    return {pointer: label for pointer, label in verdicts.items() if label.severity == severity}


def of_default_rules(verdicts: Verdicts) -> Verdicts:
    return {pointer: label for pointer, label in verdicts.items() if not catalog().rules[pointer.code].opt_in}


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


def _counts(verdicts: Verdicts) -> list[str]:
    counts = Counter(label.verdict for label in verdicts.values())
    return [str(len(verdicts)), *(str(counts[verdict]) for verdict in _READ), share(verdicts)]


def _table(headings: list[str], rows: list[list[str]]) -> str:
    heading, *body = (f"| {' | '.join(row)} |" for row in (headings, *rows))
    return "\n".join([heading, "|---|---" + "|--:" * (len(headings) - 2) + "|", *body])


def figures() -> dict[str, str]:
    pinned, held_out, repositories = map(read_verdicts, (PINNED, HELD_OUT, REPOSITORIES))
    tables = {
        "summary": summary_table({"Held-out packages": held_out, "Repositories": repositories, "Corpus": pinned}),
        "held-out": rule_table(held_out),
        "repositories": rule_table(repositories),
        "corpus": rule_table(pinned),
    }
    errors, warnings = (with_severity(of_default_rules(held_out), severity) for severity in ("error", "warning"))
    return {name: f"\n\n{table}\n\n" for name, table in tables.items()} | {
        "held-out-now": f"{share(errors)} of {len(errors)} errors and {share(warnings)} of {len(warnings)} warnings",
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
