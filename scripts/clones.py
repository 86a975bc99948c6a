"""Clones labelled repositories at their labelled commits. Nothing in them is installed or run."""

import os
import subprocess
import tempfile
from pathlib import Path

import click

GITHUB = "https://github.com"


def checked_out(source: str, clones: Path, host: str = GITHUB) -> Path:
    """The folder `clones/owner+name` for `owner/name@commit`. One that exists is never changed."""
    repository, commit = source.split("@")
    steps = (["init"], ["fetch", "--depth=1", f"{host}/{repository}", commit], ["checkout", commit])
    folder = _cloned(repository, clones, *steps)
    # A folder of exported files has no HEAD, and is taken on trust.
    head = _git(folder, "--git-dir=.git", "rev-parse", "--verify", "HEAD").stdout.strip()
    if head and head != commit:
        raise click.ClickException(f"{folder} is at {head}, but its verdicts are for {commit}")
    return folder


def history_with(repository: str, commits: list[str], clones: Path, host: str = GITHUB) -> Path:
    """A git directory in `clones/owner+name` with these commits and their parents. One that exists is never changed."""
    folder = _cloned(repository, clones, ["init", "--bare"], ["fetch", "--depth=2", f"{host}/{repository}", *commits])
    candidates = (folder, *sorted(folder.iterdir()))
    history = next((path for path in candidates if (path / "HEAD").is_file() and (path / "objects").is_dir()), None)
    if history is None:
        raise click.ClickException(f"{folder} has no git history")
    for commit in commits:
        if _git(history, "--git-dir=.", "cat-file", "-e", f"{commit}^").returncode:
            raise click.ClickException(f"{folder} lacks {commit} or its parent. Fetch it, or move the folder away")
    return history


def export_python_files(history: Path, commit: str, root: Path) -> None:
    """Write a commit's Python files into an empty folder, which is marked as a project's top."""
    (root / ".git").mkdir()
    setting = ("-c", "core.symlinks=false", f"--git-dir={history}", f"--work-tree={root}")
    # With an index of its own, git leaves the clone as it is.
    done = _git(root, *setting, "restore", f"--source={commit}", "--", "*.py", GIT_INDEX_FILE=str(root / ".git/index"))
    if done.returncode:
        raise click.ClickException(f"Could not read {commit} from {history}:\n{done.stderr}")


def _cloned(repository: str, clones: Path, *steps: list[str]) -> Path:
    """If the folder is missing, these git commands make it, or nothing is left."""
    folder = clones.resolve() / repository.replace("/", "+")
    if not folder.is_dir():
        clones.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=clones) as scratch:
            clone = Path(scratch, "clone")
            clone.mkdir()
            for step in steps:
                if (done := _git(clone, *step)).returncode:
                    raise click.ClickException(f"Could not clone {repository}:\n{done.stderr}")
            clone.rename(folder)
    return folder


def _git(folder: Path, *arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
    command = ["git", *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, check=False
    )
