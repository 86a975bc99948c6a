"""`torchlint probe`."""

import math
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from torchlint.cli import console
from torchlint.config.keys import SettingsError
from torchlint.probe import report
from torchlint.probe.plan import DEFAULT_CHECKS, find_python, named_checks, run_probe
from torchlint.probe.process import Job
from torchlint.probe.records import META, Check, ProbeError, Target
from torchlint.reporters.terminal import printable
from torchlint.workspace.settings_lookup import SettingsLookup

_CHECK_NAMES = [check.value for check in Check]
_LONGEST_TIMEOUT = 1_000_000


def _parse_checks(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> set[Check]:
    try:
        return named_checks(values) if values else set()
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _parse_timeout(_context: click.Context, _parameter: click.Parameter, seconds: float) -> float:
    if math.isnan(seconds) or seconds <= 0:
        raise click.BadParameter("give a positive number of seconds")
    return min(max(seconds, 0.001), _LONGEST_TIMEOUT)


def _default_checks(text: str) -> set[Check]:
    target = Target.parse(text)
    folder = Path(target.source).parent if target.is_file else Path()
    settings = SettingsLookup(runs_rules=False).for_folder(str(folder.resolve()))
    return {*DEFAULT_CHECKS, *(Check(capture.value) for capture in settings.capture_targets)}


@click.command()
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True)
@click.option(
    "--checks",
    multiple=True,
    metavar="NAMES",
    callback=_parse_checks,
    help=f"Comma-separated, among {', '.join(_CHECK_NAMES)}, or `all`. "
    "By default the first four, and those that `capture-targets` names.",
)
@click.option("--python", metavar="PATH", help="An interpreter or environment that has torch. By default torchlint's.")
@click.option("--device", default=META, show_default=True, help="The second device. Pass `cuda` to use a real GPU.")
@click.option(
    "--timeout",
    default=120.0,
    show_default=True,
    metavar="SECONDS",
    callback=_parse_timeout,
    help="The time limit for the import, the factory and each check.",
)
@click.option("--output-format", type=click.Choice(["full", "json"]), default="full", show_default=True)
def probe(
    targets: tuple[str, ...], checks: set[Check], python: str | None, device: str, timeout: float, output_format: str
) -> None:
    """Run models to see whether they pickle, move, train and can be captured.

    Each TARGET is FILE.py:FUNCTION or package.module:FUNCTION. The function returns (model, example_inputs), the
    inputs a tuple or a dict of keywords. This command runs that code, with your permissions.
    """
    try:
        interpreter = find_python(python)
    except ProbeError as error:
        console.error(str(error))
        sys.exit(2)
    several = len(targets) > 1
    results: dict[str, report.Outcomes] = {}
    for target in dict.fromkeys(targets):
        try:
            outcomes = run_probe(Job(target, interpreter, device, timeout), checks or _default_checks(target))
        except (ProbeError, SettingsError) as error:
            console.error(f"{target}: {error}" if several else str(error))
            continue
        results[target] = outcomes
        if output_format == "full":
            table = report.table_lines(outcomes)
            _write_lines([target, *(line and f"  {line}" for line in table), ""] if several else table)
    not_run = len(set(targets)) - len(results)
    if output_format == "json" and (results or several):
        console.write(sys.stdout, report.as_json(results, names_targets=several))
    elif several:
        _write_lines([report.total(results, not_run)])
    sys.exit(2 if not_run else max(map(report.exit_status, results.values())))


def _write_lines(lines: Iterable[str]) -> None:
    console.write(sys.stdout, "".join(f"{printable(line)}\n" for line in lines))
