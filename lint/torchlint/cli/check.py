"""The options of `torchlint check`."""

import os
from pathlib import Path
from typing import Any

import click

from torchlint.cli.plugin_option import plugin_option
from torchlint.cli.run import STDIN, Request, Run
from torchlint.config.settings import SEVERITIES
from torchlint.reporters.formats import FOR_PEOPLE, FORMATS
from torchlint.workspace.settings_lookup import SettingsLookup

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)

# The options that override the setting of the same name.
_LISTS = ("select", "extend_select", "ignore", "exclude", "extend_exclude")
_VALUES = ("target_torch", "unsafe_fixes", "respect_gitignore", "baseline", "fail_on")

_CONFLICTS = (
    ("config", "isolated"),
    ("diff", "statistics"),
    ("exit_zero", "exit_non_zero_on_fix"),
    ("write_baseline", "fix"),
    ("write_baseline", "diff"),
    ("no_baseline", "baseline"),
    ("prune_baseline", "no_baseline"),
    ("prune_baseline", "write_baseline"),
    ("prune_baseline", "diff"),
    ("show_settings", "show_files"),
)


class _Check(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """pre-commit passes a file called `-d.py` without a `--` before it."""
        options = {name for param in self.get_params(ctx) for name in (*param.opts, *param.secondary_opts)}

        def is_file(arg: str) -> bool:
            return arg.startswith("-") and arg not in (STDIN, "--", *options) and os.path.lexists(arg)

        return super().parse_args(ctx, [os.path.join(os.curdir, arg) if is_file(arg) else arg for arg in args])


@click.command(cls=_Check)
@click.argument("paths", nargs=-1)
@click.option("--select", metavar="RULES", multiple=True, help="Run only these: codes, prefixes, names or ALL.")
@click.option("--extend-select", metavar="RULES", multiple=True, help="Run these too.")
@click.option("--ignore", metavar="RULES", multiple=True, help="Don't run these.")
@plugin_option
@click.option("--target-torch", metavar="VERSION", help="The oldest torch that the code must run on.")
@click.option("--fix", is_flag=True, help="Apply the safe fixes, and report what is left.")
@click.option("--unsafe-fixes/--no-unsafe-fixes", default=None, help="Include fixes that may change results.")
@click.option("--diff", is_flag=True, help="Show what --fix would change, and write nothing.")
@click.option("--exit-non-zero-on-fix", is_flag=True, help="Exit with 1 if a file was changed.")
@click.option("--exclude", metavar="PATTERNS", multiple=True, help="Skip these instead of the usual folders.")
@click.option("--extend-exclude", metavar="PATTERNS", multiple=True, help="Skip these too.")
@click.option("--force-exclude", is_flag=True, help="Skip excluded files even when they are named.")
@click.option("--respect-gitignore/--no-respect-gitignore", default=None, help="Skip what git ignores (the default).")
@click.option("--stdin-filename", metavar="PATH", help="Read standard input as if it were this file.")
@click.option("--show-files", is_flag=True, help="List the files that would be linted.")
@click.option("--show-settings", is_flag=True, help="Print the settings and the target torch for a path.")
@click.option("--output-format", type=click.Choice(list(FORMATS)), default="full", help="The default is full.")
@click.option("-o", "--output-file", type=_FILE, help="Write the report here.")
@click.option("--statistics", is_flag=True, help="Count the findings of each rule.")
@click.option("-q", "--quiet", is_flag=True, help="Print findings and errors only.")
@click.option("--fail-on", type=click.Choice(SEVERITIES, case_sensitive=False), help="The default is warning.")
@click.option("--exit-zero", is_flag=True, help="Exit with 0 even if there are findings.")
@click.option("--baseline", metavar="FILE", help="Hide the findings that this file accepts.")
@click.option("--no-baseline", is_flag=True, help="Ignore the baseline that the settings name.")
@click.option("--prune-baseline", is_flag=True, help="Remove the baseline's entries that match nothing.")
@click.option("--write-baseline", type=_FILE, help="Accept the present findings in this file.")
@click.option("--config", type=_FILE, help="Use this settings file for every path.")
@click.option("--isolated", is_flag=True, help="Use no settings file.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
@click.option("-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="The number of processes.")
@click.pass_context
def check(ctx: click.Context, /, **options: Any) -> None:
    """Lint files, folders and notebooks.

    No path means the working directory, and `-` means standard input.
    """
    _reject_conflicts(options)
    overrides = {key: ",".join(values) for key in _LISTS if (values := options.pop(key))}
    overrides |= {key: value for key in _VALUES if (value := options.pop(key)) is not None}
    command_line = {key.replace("_", "-"): value for key, value in overrides.items()}
    lookup = SettingsLookup(command_line, options.pop("config"), isolated=options.pop("isolated"))
    options["paths"] = [path for written in options["paths"] for path in _expanded(written)]
    ctx.exit(Run(Request(**options, names_target="target_torch" in overrides), lookup).execute())


def _expanded(path: str) -> list[str]:
    """Windows' shells leave wildcards to the program."""
    if path == STDIN or os.path.lexists(path):
        return [path]
    import glob

    return sorted(glob.iglob(path, recursive=True)) or [path]


def _reject_conflicts(options: dict[str, Any]) -> None:
    for first, second in _CONFLICTS:
        if options[first] and options[second]:
            raise click.UsageError(f"--{first} cannot be used with --{second}".replace("_", "-"))
    if options["statistics"] and options["output_format"] not in (*FOR_PEOPLE, "json"):
        raise click.UsageError(f"--statistics cannot be used with --output-format {options['output_format']}")
    if STDIN in options["paths"] or options["stdin_filename"]:
        if set(options["paths"]) - {STDIN}:
            raise click.UsageError("standard input cannot be linted together with other paths")
        if options["prune_baseline"]:
            raise click.UsageError("--prune-baseline cannot be used with standard input")
