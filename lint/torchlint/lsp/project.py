"""The project as the editor sees it: an open buffer stands in for its file."""

from __future__ import annotations

import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING, NamedTuple

from torchlint.summaries import ModuleSummary
from torchlint.workspace.declared_torch import may_declare
from torchlint.workspace.project import DiskProject

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree


class OpenFile(NamedTuple):
    text: str
    revision: int
    """No two texts of one session share it."""


OpenFiles = Mapping[str, OpenFile]
"""By `identity`."""

Stamp = tuple[int, ...]
"""Changes when a file does, or when a folder gains or loses a file that may declare torch."""


def identity(path: str) -> str:
    """The same for all the names of one file."""
    return os.path.normcase(os.path.realpath(path))


def stamp(file: str, open_files: OpenFiles) -> Stamp:
    """`file` is an identity."""
    if file in open_files:
        return (open_files[file].revision,)
    try:
        status = Path(file).stat()
        if S_ISDIR(status.st_mode):  # Not its times, which each file that is saved in it would change.
            names = sorted(filter(may_declare, os.listdir(file)))  # noqa: PTH208
            return (zlib.crc32(os.fsencode("/".join(names))),)
    except (OSError, ValueError):
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def any_changed(stamps: Mapping[str, Stamp], open_files: OpenFiles) -> bool:
    return any(stamp(file, open_files) != old for file, old in stamps.items())


class BufferedProject(DiskProject):
    def __init__(self, src: Sequence[Path], open_files: OpenFiles) -> None:
        super().__init__(src)
        self.src = src
        self.open_files = open_files
        self.was_read: dict[str, Stamp] = {}

    def read(self, path: str) -> str | None:
        file = identity(path)
        self.was_read.setdefault(file, stamp(file, self.open_files))
        return self.open_files[file].text if file in self.open_files else super().read(path)


class EditorProject:
    """Serves one lint. `previous` is the last one's `lasting`, and is kept unless a file in it has changed."""

    def __init__(self, path: str, src: Sequence[Path], open_files: OpenFiles, previous: BufferedProject | None) -> None:
        self._file = identity(path)
        # For the file itself, which changes with each keystroke, and for the search, since files come and go.
        self._fresh = BufferedProject(src, open_files)
        self.lasting = BufferedProject(src, open_files)
        if previous and previous.src == src:
            others = {file: old for file, old in previous.was_read.items() if file != self._file}
            if not any_changed(others, open_files):
                self.lasting = previous
                self.lasting.open_files = open_files
        self.dependencies: dict[str, Stamp] = {}
        """The other files that imports have led to."""

    def find_module(self, importer: str, module: str) -> str | None:
        return self._fresh.find_module(importer, module)

    def summary(self, path: str) -> ModuleSummary | None:
        return self._reader_of(path).summary(path)

    def tree(self, path: str) -> SyntaxTree | None:
        return self._reader_of(path).tree(path)

    def parse(self, path: str, text: str) -> SyntaxTree:
        return self._fresh.parse(path, text)

    def read(self, path: str) -> str | None:
        return self._fresh.read(path)

    def _reader_of(self, path: str) -> DiskProject:
        if (file := identity(path)) == self._file:
            return self._fresh
        if file not in self.dependencies:
            self.dependencies[file] = self.lasting.was_read.get(file) or stamp(file, self.lasting.open_files)
        return self.lasting
