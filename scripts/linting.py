"""Runs a linter's command on other people's code."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from scripts.verdicts import Pointer


def report(tool: str, root: Path, *arguments: str) -> list[dict[str, Any]]:
    # Not `python -m`, which would put `root` on the import path, and so could run the code there.
    executable = str(Path(sys.executable).with_name(tool))
    command = [executable, "check", "--no-cache", "--output-format", "json", *arguments]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    if done.returncode > 1 or not done.stdout:
        raise click.ClickException(f"{tool} failed in {root}:\n{done.stderr}")
    findings: list[dict[str, Any]] = json.loads(done.stdout)
    return findings


def severities(source: str, root: Path, *arguments: str) -> dict[Pointer, str]:
    """What torchlint finds in `root`. A line with both an error and a warning of one rule counts as an error."""
    found: dict[Pointer, str] = {}
    for finding in report("torchlint", root, *arguments):
        path = Path(finding["filename"]).relative_to(root).as_posix()
        pointer = Pointer(source, path, finding.get("cell") or 0, finding["location"]["row"], finding["code"])
        if found.get(pointer) != "error":
            found[pointer] = finding["severity"]
    return found
