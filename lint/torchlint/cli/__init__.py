"""The commands, and their exit status."""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from torchlint import __version__

# Each command is a click command of the same name in its module, which is imported only when it is called.
_COMMANDS = {
    "check": "torchlint.cli.check",
    "clean": "torchlint.cli.clean",
    "rule": "torchlint.cli.rule",
    "server": "torchlint.cli.server",
    "probe": "torchlint.cli.probe",
}

_INTERRUPTED = 130


class _Commands(click.Group):
    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> Any:
        """On Windows click would expand wildcards in every argument, patterns too. `check` expands its paths itself."""
        if args is None and os.name == "nt":
            args = [os.path.expandvars(os.path.expanduser(arg)) for arg in sys.argv[1:]]
        options["windows_expand_args"] = False
        return super().main(args, *more, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(_COMMANDS[cmd_name]), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or args[0] not in (*_COMMANDS, "--help", "-h", "--version", "-V"):
            args = ["check", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            os._exit(_INTERRUPTED)  # A thread may still be in the parser, which a normal exit could crash.
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:  # Python's own status for it would be 1, which means findings.
            _explain(error)
            ctx.exit(2)


def _explain(error: Exception) -> None:
    import traceback

    from torchlint.cli import console
    from torchlint.config.keys import SettingsError
    from torchlint.plugins import PluginError
    from torchlint.registry import RegistryError
    from torchlint.workspace.writing import WriteError

    if isinstance(error, SettingsError | PluginError | RegistryError | WriteError | OSError):
        console.error(str(error))
    else:
        traceback.print_exception(error)
        console.error("this is a fault in torchlint; please report it")


@click.group("torchlint", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="torchlint %(version)s")
def main() -> None:
    """Find and repair bugs in PyTorch model code.

    `torchlint PATHS` is short for `torchlint check PATHS`, and `torchlint check --help` lists its options.

    \b
      torchlint src/          report the bugs
      torchlint src/ --fix    repair those that have a safe fix
      torchlint rule TL401    explain a rule
    """
