"""Lint the pinned packages in `corpus/packages.txt`, and compare the findings with `corpus/verdicts.tsv`.

Run it from the repository's root: `python -m scripts.corpus`.
"""

import shutil
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path

import click

from scripts.figures import write_pages
from scripts.linting import report, severities
from scripts.verdicts import CORPUS, GONE, PINNED, Label, Verdicts, read_verdicts, write_verdicts
from scripts.wheels import unpacked
from torchlint import registry
from torchlint.config.options import LintOptions
from torchlint.engine.dispatch import run_rules
from torchlint.engine.stack import on_deep_stack
from torchlint.source.text import SourceError
from torchlint.syntax.tree import SyntaxTree
from torchlint.workspace.project import DiskProject
from torchlint.workspace.recording import Recorder

# TL105 reports nothing for the newest torch.
SELECTIONS = (("--isolated", "--select", "ALL"), ("--isolated", "--select", "TL105", "--target-torch", "2.4"))


def pinned() -> list[str]:
    return (CORPUS / "packages.txt").read_text(encoding="utf-8").split()


def measured(verdicts: Verdicts, requirements: list[str]) -> Verdicts:
    """The verdicts with today's severities in these packages, and their new findings as unread."""
    current = {
        pointer: label._replace(severity=GONE) if pointer.source in requirements else label
        for pointer, label in verdicts.items()
    }
    for requirement, selection in product(requirements, SELECTIONS):
        found = severities(requirement, unpacked(requirement), "--no-respect-gitignore", *selection)
        for pointer, severity in found.items():
            current[pointer] = verdicts.get(pointer, Label(severity))._replace(severity=severity)
    return current


def without_gone(verdicts: Verdicts) -> Verdicts:
    return {pointer: label for pointer, label in verdicts.items() if label.severity != GONE}


def damage_by_fixes(requirement: str) -> Iterator[str]:
    """Fix a copy. It must compile, gain no undefined name, and not change on a second run."""
    original = unpacked(requirement)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(original, Path(scratch).resolve() / "copy"))
        for selection in SELECTIONS:
            report("torchlint", copy, *selection, "--fix", "--unsafe-fixes")
        names = [file.relative_to(copy) for file in copy.rglob("*.py")]
        fixed = {name: data for name in names if (data := (copy / name).read_bytes()) != (original / name).read_bytes()}
        click.echo(f"{requirement}: {len(fixed)} files fixed", err=True)
        if not fixed:
            return
        for name, data in fixed.items():
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    compile(data, name, "exec")
            except SyntaxError as error:
                yield f"{name} no longer compiles: {error}"
        files = list(map(str, fixed))
        before, after = (
            Counter(found["message"] for found in report("ruff", root, "--isolated", "--select", "F821", *files))
            for root in (original, copy)
        )
        yield from (f"{requirement}: {message}" for message in after - before)
        for selection in SELECTIONS:
            report("torchlint", copy, *selection, "--fix", "--unsafe-fixes")
        expected = {name: fixed.get(name) or (original / name).read_bytes() for name in names}
        yield from (f"{name} changed on a second run" for name in names if (copy / name).read_bytes() != expected[name])


@cache
def _project() -> DiskProject:
    return DiskProject()


def skipping_matters(path: str) -> bool:
    """Whether the findings differ when libcst parses the file, every rule sees every node, and no fact is known."""
    text = _project().read(path) or ""
    options, without_facts = LintOptions(frozenset(registry.rules())), Recorder(_project())
    without_facts.fact = lambda *_: None
    try:
        return on_deep_stack(
            lambda: (
                run_rules(SyntaxTree(text), path, options, Recorder(_project()))
                != run_rules(SyntaxTree(text, by_libcst=True), path, options, without_facts, use_selectors=False)
            )
        )
    except SourceError:
        return False
    finally:
        _project().trees.trim()


def changes_by_skipping(requirement: str) -> Iterator[str]:
    paths = sorted(map(str, unpacked(requirement).rglob("*.py")))
    with ProcessPoolExecutor() as pool:
        outcomes = pool.map(skipping_matters, paths, chunksize=16)
        yield from (
            f"skipping changes the findings in {path}" for path, bad in zip(paths, outcomes, strict=True) if bad
        )


def changed_findings(requirements: list[str], update: bool) -> Iterator[str]:
    recorded = read_verdicts(PINNED)
    current = measured(recorded, requirements)
    for pointer, label in sorted(current.items()):
        before = recorded[pointer].severity if pointer in recorded else "new"
        if before != label.severity:
            yield f"{pointer}: {before} -> {label.severity} ({label.verdict})"
    if update:
        write_verdicts(PINNED, without_gone(current))
        write_pages()


@click.command(help=__doc__)
@click.argument("packages", nargs=-1)
@click.option("--update", is_flag=True, help="Store the changes, with new findings as unread, and update the docs.")
@click.option("--fixes", is_flag=True, help="Instead, check what --fix --unsafe-fixes does to copies.")
@click.option("--skipping", is_flag=True, help="Instead, check that selectors and the fast parser change no finding.")
def main(packages: tuple[str, ...], update: bool, fixes: bool, skipping: bool) -> None:
    names = {pin: {pin, pin.partition("==")[0]} for pin in pinned()}
    if unknown := set(packages).difference(*names.values()):
        raise click.UsageError(f"`{min(unknown)}` is not in corpus/packages.txt")
    requirements = [pin for pin in names if not packages or names[pin].intersection(packages)]
    if fixes or skipping:
        checks = [damage_by_fixes] * fixes + [changes_by_skipping] * skipping
        problems = [problem for check in checks for requirement in requirements for problem in check(requirement)]
    else:
        problems = list(changed_findings(requirements, update))
    click.echo("\n".join(problems) or f"No differences in {len(requirements)} packages.")
    sys.exit(bool(problems) and not update)


if __name__ == "__main__":
    main()
