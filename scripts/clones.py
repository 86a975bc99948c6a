"""Clones labelled repositories at their labelled commits. Nothing in them is installed or run."""

import subprocess
import tempfile
from pathlib import Path

import click


def checked_out(source: str, clones: Path, host: str = "https://github.com") -> Path:
    """The folder `clones/owner+name` for `owner/name@commit`. One that exists is never changed."""
    repository, commit = source.split("@")
    folder = clones / repository.replace("/", "+")
    if not folder.is_dir():
        clones.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=clones) as scratch:
            clone = Path(scratch, "clone")
            clone.mkdir()
            for step in (["init"], ["fetch", "--depth=1", f"{host}/{repository}", commit], ["checkout", commit]):
                if (done := _git(clone, *step)).returncode:
                    raise click.ClickException(f"Could not clone {source}:\n{done.stderr}")
            clone.rename(folder)
    # A folder of exported files has no HEAD, and is taken on trust.
    head = _git(folder, "--git-dir=.git", "rev-parse", "--verify", "HEAD").stdout.strip()
    if head and head != commit:
        raise click.ClickException(f"{folder} is at {head}, but its verdicts are for {commit}")
    return folder.resolve()


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, check=False)
