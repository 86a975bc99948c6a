"""`torchlint clean`."""

import os
import sys
from pathlib import Path

import click

from torchlint.cli import console
from torchlint.reporters.report import relative
from torchlint.reporters.terminal import printable
from torchlint.workspace.discovery import absolute, find_files
from torchlint.workspace.settings_lookup import SettingsLookup
from torchlint.workspace.store import Store


@click.command()
@click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="Use this settings file.")
def clean(config: Path | None) -> None:
    """Remove the cache.

    That of the working directory's project, and those of the projects below it.
    """
    lookup, here = SettingsLookup(config=config, runs_rules=False), absolute(os.curdir)
    projects = [lookup.for_folder(here), SettingsLookup(isolated=True, runs_rules=False).for_folder(here)]
    projects += map(lookup.for_file, find_files([here], lookup))
    for folder in dict.fromkeys(settings.cache_folder for settings in projects):
        if Store(folder).remove():
            console.write(sys.stderr, f"Removed the cache in {printable(relative(str(folder)))}\n")
