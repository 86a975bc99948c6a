"""Measure how many of the bugs in `corpus/fixed-bugs.tsv` torchlint finds in the commit before their fix.

AREAS are those of that file, and by default all. Run it from the repository's root: `python -m scripts.recall`.
"""

import ast
import os
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click

from scripts import figures
from scripts.clones import export_python_files, history_with
from scripts.fixed_bugs import FIXED_BUGS, MISSED, UNSEEN_BUGS, Bug, read_bugs, write_bugs
from scripts.linting import report
from scripts.wheels import STORE


def measured(bug: Bug, history: Path) -> Bug:
    """A default rule finds it if it reports its statement, and has fewer findings in the file once it is fixed."""
    source, before = _linted(history, f"{bug.fix}^", bug.path)
    if source is None:
        raise click.ClickException(f"{bug}: that commit has no such file")
    rows = _statement_rows(source, [int(line) for line in bug.lines.split(",")])
    codes = {finding["code"] for finding in before if not rows.isdisjoint(_rows_of(finding))}
    if codes:
        repaired = Counter(finding["code"] for finding in before)
        repaired -= Counter(finding["code"] for finding in _linted(history, bug.fix, bug.path)[1])
        codes.intersection_update(repaired)
    return bug._replace(found_by=",".join(sorted(codes)) or MISSED)


def _linted(history: Path, commit: str, path: str) -> tuple[bytes | None, list[dict[str, Any]]]:
    """A file's text and findings, with the rest of the project around it."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        export_python_files(history, commit, root)
        if not (root / path).is_file():
            return None, []
        return (root / path).read_bytes(), report("torchlint", root, "--isolated", "--", path)


def _rows_of(finding: dict[str, Any]) -> set[int]:
    """Where it starts, and where its related places in the same file do."""
    places = (finding, *finding["related"])
    return {place["location"]["row"] for place in places if place["filename"] == finding["filename"]}


def _statement_rows(source: bytes, lines: list[int]) -> set[int]:
    """The rows that belong to the same innermost statement as one of these lines. A block is not its header's."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except SyntaxError:
        return set(lines)
    owners: dict[int, ast.stmt] = {}
    for node in ast.walk(tree):  # Outer statements come first, and inner ones take their rows over.
        if isinstance(node, ast.stmt):
            start = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            owners.update(dict.fromkeys(range(start, (node.end_lineno or start) + 1), node))
    wanted = {owners.get(line) for line in lines}
    return {*lines, *(row for row, statement in owners.items() if statement in wanted)}


@click.command(help=__doc__)
@click.argument("areas", nargs=-1, type=click.Choice(list(figures.AREAS)), metavar="[AREAS]...")
@click.option(
    "--clones",
    type=click.Path(file_okay=False, path_type=Path),
    default=STORE / "histories",
    help="A folder of clones named owner+name, with their history. Those that it lacks are fetched into it.",
)
@click.option("--unseen", is_flag=True, help="Measure corpus/unseen-bugs.tsv instead.")
@click.option("--update", is_flag=True, help="Store what was found in corpus/, and write the figures into the docs.")
def main(areas: tuple[str, ...], clones: Path, unseen: bool, update: bool) -> None:
    file = UNSEEN_BUGS if unseen else FIXED_BUGS
    listed = read_bugs(file)
    chosen = [bug for bug in listed if not areas or bug.area in areas]
    histories = {
        repository: history_with(repository, [bug.fix for bug in listed if bug.repository == repository], clones)
        for repository in sorted({bug.repository for bug in chosen})
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        today = dict(zip(chosen, pool.map(lambda bug: measured(bug, histories[bug.repository]), chosen), strict=True))
    changes = [f"{old}: {old.found_by} -> {new.found_by}" for old, new in today.items() if old != new]
    click.echo(f"{figures.recall_table(list(today.values()))}\n")
    click.echo("\n".join(changes) or "The same bugs are found.")
    if update:
        write_bugs(file, [today.get(bug, bug) for bug in listed])
        figures.write_pages()


if __name__ == "__main__":
    main()
