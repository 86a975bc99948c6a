"""`torchlint probe`."""

import difflib
import math
import sys
from pathlib import Path

import click

from torchlint.cli import console
from torchlint.probe import report
from torchlint.probe.plan import DEFAULT_CHECKS, find_python, run_probe
from torchlint.probe.process import Job
from torchlint.probe.records import META, Check, ProbeError, Target
from torchlint.reporters.terminal import printable
from torchlint.workspace.settings_lookup import SettingsLookup

_CHECK_NAMES = [check.value for check in Check]
_LONGEST_TIMEOUT = 1_000_000


def _parse_checks(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> set[Check]:
    names = [name.strip() for value in values for name in value.split(",") if name.strip()]
    if values and not names:
        raise click.BadParameter(f"name at least one of {', '.join(_CHECK_NAMES)}")
    for name in names:
        if name not in _CHECK_NAMES:
            close = difflib.get_close_matches(name, _CHECK_NAMES, n=1)
            hint = f"did you mean `{close[0]}`?" if close else f"choose among {', '.join(_CHECK_NAMES)}"
            raise click.BadParameter(f"there is no check `{name}`; {hint}")
    return set(map(Check, names))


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
@click.argument("target")
@click.option(
    "--checks",
    multiple=True,
    metavar="NAMES",
    callback=_parse_checks,
    help=f"Comma-separated, among {', '.join(_CHECK_NAMES)}. "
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
def probe(target: str, checks: set[Check], python: str | None, device: str, timeout: float, output_format: str) -> None:
    """Run a model to see whether it pickles, moves and can be captured.

    TARGET is FILE.py:FUNCTION or package.module:FUNCTION. The function returns (model, example_inputs), the inputs a
    tuple or a dict of keywords. This command runs that code, with your permissions.
    """
    try:
        outcomes = run_probe(Job(target, find_python(python), device, timeout), checks or _default_checks(target))
    except ProbeError as error:
        console.error(str(error))
        sys.exit(2)
    if output_format == "json":
        console.write(sys.stdout, report.as_json(outcomes))
    else:
        console.write(sys.stdout, "".join(f"{printable(line)}\n" for line in report.table_lines(outcomes)))
    sys.exit(report.exit_status(outcomes))
