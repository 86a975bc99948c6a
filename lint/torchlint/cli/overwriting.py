"""Keeps a report from replacing a file that someone wrote, as in `torchlint -o *.py`."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from torchlint.config.keys import SettingsError

_SOURCE_NAME = re.compile(
    r".*\.(?:py[iwx]?|ipynb|toml|cfg|ini)|(?:requirements|constraints).*\.(?:txt|in)|environment\.ya?ml", re.IGNORECASE
)
_SCRIPT_OR_BASELINE = re.compile(rb'#!|\{\s*"version":\s*\d+,\s*"findings"')
_HEAD_BYTES = 100


def refuse_source(option: str, path: Path) -> None:
    """Raises `SettingsError` if the file is named like code or settings."""
    if path.is_file() and any(_SOURCE_NAME.fullmatch(name) for name in (path.name, path.resolve().name)):
        raise _refusal(option, path, "which holds code or settings")


def refuse_input(option: str, path: Path, inputs: Iterable[str | Path]) -> None:
    """Raises `SettingsError` if the file is one of `inputs` by any name, or could be an input of another run."""
    refuse_source(option, path)
    if not path.is_file():
        return
    status = path.stat()
    for other in inputs:
        with suppress(OSError):
            if os.path.samestat(status, os.stat(other)):
                raise _refusal(option, path, "which this run reads")
    with suppress(OSError), path.open("rb") as file:
        if _SCRIPT_OR_BASELINE.match(file.read(_HEAD_BYTES)):
            raise _refusal(option, path, "which is a script or a baseline")


def _refusal(option: str, path: Path, reason: str) -> SettingsError:
    return SettingsError(f"{option} would overwrite {path}, {reason}")
