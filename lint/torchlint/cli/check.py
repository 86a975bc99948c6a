"""`torchlint check`."""

import sys
from pathlib import Path

import click

from torchlint.catalog import catalog
from torchlint.config.options import LintOptions
from torchlint.config.selection import Selection
from torchlint.engine import fixing, linting
from torchlint.engine.results import Result, not_analysed
from torchlint.reporters import json_report
from torchlint.reporters.report import Report
from torchlint.semantic.project import NoProject
from torchlint.source.documents import Unreadable
from torchlint.source.encodings import ScriptFile


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--select", multiple=True)
@click.option("--fix", is_flag=True)
@click.option("--unsafe-fixes", is_flag=True)
@click.option("--isolated", is_flag=True, expose_value=False)
@click.option("--jobs", type=int, expose_value=False)
@click.option("--output-format", type=click.Choice(["json"]), expose_value=False)
def check(paths: tuple[Path, ...], select: tuple[str, ...], fix: bool, unsafe_fixes: bool) -> None:
    """Lint files and folders."""
    try:
        selection = Selection(catalog().selectors(select) if select else None)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    options = LintOptions(selection.applied_to(catalog().default_codes))
    files = {
        file.absolute() for path in paths or [Path()] for file in (path.rglob("*.py") if path.is_dir() else [path])
    }
    results = {str(file): _check(file, options, fix, unsafe_fixes) for file in sorted(files)}
    click.echo(json_report.render(Report([(path, one.diagnostics) for path, one in results.items()])), nl=False)
    faults = [f"error: {path}: {fault}" for path, result in results.items() for fault in result.faults]
    for fault in faults:
        click.echo(fault, err=True)
    sys.exit(2 if faults else any(result.diagnostics for result in results.values()) + 0)


def _check(path: Path, options: LintOptions, fix: bool, unsafe: bool) -> Result:
    try:
        file = ScriptFile(path.read_bytes())
    except Unreadable as error:
        return Result([not_analysed(error.cause, error.place)])
    if not fix:
        return linting.lint(file.document, str(path), options, NoProject())
    outcome = fixing.fix(file.document, str(path), options, NoProject(), unsafe=unsafe)
    if outcome.fixed:
        path.write_bytes(file.encode(outcome.document))
    return outcome.after
