"""Downloads pinned wheels for the corpus check and the benchmarks. Nothing in them is installed or run."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

STORE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "torchlint-corpus"


def unpacked(requirement: str) -> Path:
    """The folder with the Python files of `name==version`."""
    folder = STORE / requirement.replace("==", "-")
    if not folder.is_dir():
        STORE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=STORE) as scratch:
            options = ["--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--dest", scratch]
            subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
            (wheel,) = Path(scratch).glob("*.whl")
            sources = Path(scratch, "sources")
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(sources, (name for name in archive.namelist() if name.endswith(".py")))
            sources.rename(folder)
    return folder.resolve()
