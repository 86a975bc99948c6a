"""What a reporter is given."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchlint.engine.results import Diagnostic


@dataclass(frozen=True)
class Report:
    files: Sequence[tuple[str, Sequence[Diagnostic]]]
    """Absolute paths in order, each with its findings."""
    unsafe_fixes: bool = False
    colour: bool = False

    def __iter__(self) -> Iterator[tuple[str, Diagnostic]]:
        return ((path, diagnostic) for path, diagnostics in self.files for diagnostic in diagnostics)


def relative(path: str, root: str | None = None) -> str:
    """`path` from `root` or the working directory, if it is below that."""
    return path.removeprefix(f"{root or Path.cwd()}".rstrip(os.sep) + os.sep)
