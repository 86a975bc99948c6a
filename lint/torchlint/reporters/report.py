"""What a reporter is given."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlint.engine.results import Diagnostic
from torchlint.source.documents import Place


class FileReport(NamedTuple):
    path: str
    """Absolute."""
    diagnostics: Sequence[Diagnostic]
    unsafe_fixes: bool = False
    """Whether `--fix` would apply unsafe fixes to this file."""


class Report(NamedTuple):
    files: Sequence[FileReport]
    """In order."""
    colour: bool = False

    def findings(self) -> Iterator[tuple[FileReport, Diagnostic]]:
        return ((file, diagnostic) for file in self.files for diagnostic in file.diagnostics)


def relative(path: str, root: str | None = None) -> str:
    """`path` from `root` or the working directory, if it is below that."""
    return path.removeprefix((root or os.getcwd()).rstrip(os.sep) + os.sep)


def location(path: str, place: Place) -> str:
    cell = "" if place.cell is None else f"cell {place.cell}:"
    return f"{relative(path)}:{cell}{place.start.row}:{place.start.column}"
