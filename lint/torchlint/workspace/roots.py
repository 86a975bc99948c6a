"""Lists all the code of the project that a file belongs to, whichever files are being linted.

The project starts at the nearest folder with a `.git`, a `pyproject.toml` or the like. If there is none, it takes in
the folders above the file for as long as they hold Python code. Of a folder that many projects share, such as the home
folder, only the files count. Left out are environments, hidden folders, links to folders, data and what git ignores.
"""

import os
import tempfile
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path

from torchlint.config.settings import DEFAULT_EXCLUDE
from torchlint.workspace.discovery import ENVIRONMENT_MARKERS
from torchlint.workspace.gitignore import GitIgnores
from torchlint.workspace.modules import PROJECT_MARKERS

_SUFFIXES = (".py", ".ipynb")
_MOST_FILES = 20_000
_MOST_ENTRIES = 400_000
_COST_OF_A_FOLDER = 20
_ENTRIES_OF_DATA = 600
"""A folder with this many entries in a row, none of them code, holds data."""


class ProjectRoots:
    """Lists each root once, so it serves one run. `src` are further roots."""

    def __init__(self, src: Sequence[Path] = ()) -> None:
        self._src = tuple(map(str, src))
        self._shared = {os.path.expanduser("~"), tempfile.gettempdir()}
        self._around: dict[str, tuple[str, ...] | None] = {}
        self._under: dict[str, tuple[str, ...] | None] = {}
        self._is_package = cache(_is_package)
        self._is_marked = cache(self._has_a_marker)
        self._has_scripts = cache(self._lists_a_script)
        self.consulted: set[str] = set()
        """The folders that were listed, and their ignore files. A folder ends in a separator."""

    def files_around(self, folder: str) -> tuple[str, ...] | None:
        """The scripts and notebooks of the project that `folder` is in. None if there are too many to read."""
        if folder not in self._around:
            self._around[folder] = self._gather(folder)
        return self._around[folder]

    def _gather(self, folder: str) -> tuple[str, ...] | None:
        files = self._files_under(self._top(folder))
        # These add something only if they lie outside the top, or in a part of it that is left out.
        for root in (*self._src, self._outermost_package(folder)):
            if files is not None and not _has_one_inside(files, root):
                more = self._files_under(root)
                files = None if more is None else tuple(sorted({*files, *more}))
        return files

    def _top(self, folder: str) -> str:
        above = [folder]
        while not self._is_shared(above[-1]):
            if self._is_marked(above[-1]):
                return above[-1]
            above.append(os.path.dirname(above[-1]))
        top = folder
        for parent in above[1:-1]:
            if not self._is_package(top) and not self._has_scripts(parent):
                break
            top = parent
        return top

    def _has_a_marker(self, folder: str) -> bool:
        # Code that was copied into a package often still has its `setup.py`.
        markers = (".git",) if self._is_package(os.path.dirname(folder)) else PROJECT_MARKERS
        return any(os.path.exists(os.path.join(folder, marker)) for marker in markers)

    def _lists_a_script(self, folder: str) -> bool:
        return any(entry.name.endswith(".py") for entry in self._entries(folder))

    def _outermost_package(self, folder: str) -> str:
        while self._is_package(parent := os.path.dirname(folder)) and not self._is_shared(parent):
            folder = parent
        return folder

    def _is_shared(self, folder: str) -> bool:
        parent, name = os.path.split(folder)
        return parent == folder or folder in self._shared or name in ("site-packages", "dist-packages")

    def _files_under(self, root: str) -> tuple[str, ...] | None:
        if root not in self._under:
            self._under[root] = self._walk(root)
        return self._under[root]

    def _walk(self, root: str) -> tuple[str, ...] | None:
        files: list[str] = []
        pending, seen = [(root, GitIgnores.above(root))], 0
        while pending:
            folder, ignores = pending.pop()
            entries = self._entries(folder)
            names = [entry.name for entry in entries]
            seen += len(entries) + _COST_OF_A_FOLDER
            if seen > _MOST_ENTRIES or len(files) > _MOST_FILES:
                return None
            if folder != root and any(marker in names for marker in ENVIRONMENT_MARKERS):
                continue
            ignores = ignores.inside(folder, names)
            self.consulted.update(entry.path for entry in entries if entry.name == ".gitignore")
            for entry in entries:
                if entry.name.startswith(".") or entry.name in DEFAULT_EXCLUDE:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    if not self._is_shared(folder) and not ignores.ignore(entry.path, is_folder=True):
                        pending.append((entry.path, ignores))
                elif entry.name.endswith(_SUFFIXES) and not ignores.ignore(entry.path, is_folder=False):
                    files.append(entry.path)
        return tuple(sorted(files))

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        """Empty for a folder of data, which may hold millions."""
        self.consulted.add(os.path.join(folder, ""))
        try:
            with os.scandir(folder) as listing:
                entries = list(islice(listing, _ENTRIES_OF_DATA))
                has_code = any(entry.name.endswith(_SUFFIXES) for entry in entries)
                is_data = len(entries) == _ENTRIES_OF_DATA and not has_code and not _is_package(folder)
                return [] if is_data else entries + list(islice(listing, _MOST_ENTRIES))
        except (OSError, ValueError):
            return []


def _has_one_inside(files: tuple[str, ...], folder: str) -> bool:
    inside = os.path.join(folder, "")
    first = bisect_left(files, inside)
    return first < len(files) and files[first].startswith(inside)


def _is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))
