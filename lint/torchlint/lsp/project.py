"""The project as the editor sees it: an open buffer stands in for its file."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING, Any, NamedTuple

from torchlint.source.mentions import Mention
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
    """`file` is an identity, or a folder with a separator at its end, of which any entry counts."""
    if file in open_files:
        return (open_files[file].revision,)
    try:
        status = Path(file).stat()
        if S_ISDIR(status.st_mode) and not file.endswith(os.sep):
            # Not its times, which each file that is saved in it would change.
            names = sorted(filter(may_declare, os.listdir(file)))  # noqa: PTH208
            return (zlib.crc32(os.fsencode("/".join(names))),)
    except (OSError, ValueError):
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def any_changed(stamps: Mapping[str, Stamp], open_files: OpenFiles) -> bool:
    return any(stamp(file, open_files) != old for file, old in stamps.items())


_mentions: dict[tuple[str, Mention], tuple[Stamp, frozenset[str]]] = {}
"""The project's index, which outlives a change to any one file."""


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
        self._identity = cache(identity)
        self.dependencies: dict[str, Stamp] = {}
        """The other files and the folders that imports and searches have led to."""

    def find_module(self, importer: str, module: str) -> str | None:
        return self._fresh.find_module(importer, module)

    def find_installed(self, importer: str, module: str) -> str | None:
        for folder in self._fresh.modules.libraries(str(Path(importer).parent)):
            self._depend_on(folder + os.sep)
        return self._fresh.find_installed(importer, module)

    def search(self, path: str, kind: Mention, name: str) -> list[str] | None:
        files = self._fresh.roots.files_around(str(Path(path).parent))
        for consulted in self._fresh.roots.consulted:
            self._depend_on(consulted)
        if files is None:
            return None
        return [file for file in files if self._identity(file) != self._file and name in self._mentions(file, kind)]

    def extract(self, path: str, extractor: Callable[[SyntaxTree], Any]) -> Any:
        return self._reader_of(path).extract(path, extractor)

    def summary(self, path: str) -> ModuleSummary | None:
        return self._reader_of(path).summary(path)

    def tree(self, path: str) -> SyntaxTree | None:
        return self._reader_of(path).tree(path)

    def parse(self, path: str, text: str) -> SyntaxTree:
        return self._fresh.parse(path, text)

    def read(self, path: str) -> str | None:
        return self._fresh.read(path)

    def _mentions(self, path: str, kind: Mention) -> frozenset[str]:
        now = self._depend_on(self._identity(path))
        if (path, kind) not in _mentions or _mentions[path, kind][0] != now:
            _mentions[path, kind] = now, self._fresh.mentions(path, kind)
        return _mentions[path, kind][1]

    def _depend_on(self, file: str) -> Stamp:
        if file not in self.dependencies:
            self.dependencies[file] = stamp(file, self._fresh.open_files)
        return self.dependencies[file]

    def _reader_of(self, path: str) -> DiskProject:
        if (file := identity(path)) == self._file:
            return self._fresh
        if file not in self.dependencies:
            self.dependencies[file] = self.lasting.was_read.get(file) or stamp(file, self.lasting.open_files)
        return self.lasting
