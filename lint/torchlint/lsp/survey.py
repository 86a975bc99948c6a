"""The files that a search of the project looks through, as they were at one moment."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from torchlint.lsp.stamps import OpenFiles, Stamp, identity, stamp
from torchlint.workspace.roots import ProjectRoots

_MOST_STAMPS_AT_EACH_EDIT = 200


class Survey:
    """Nothing is looked at before the first search. `edited` is the file that is being typed in, if any."""

    def __init__(self, src: Sequence[Path], open_files: OpenFiles, edited: str | None = None) -> None:
        self._roots = ProjectRoots(src)
        self._open_files = open_files
        self._occasion = _occasion(open_files, edited)
        self._beside: dict[str, dict[str, Stamp] | None] = {}
        self.stamps: dict[str, Stamp] = {}
        """Of all the files and folders that it rests on."""

    def may_serve(self, open_files: OpenFiles, edited: str | None) -> bool:
        """A large one is kept while one file is typed in. The server checks its `stamps` at the next pause."""
        is_large = len(self.stamps) > _MOST_STAMPS_AT_EACH_EDIT
        return is_large and edited is not None and self._occasion == _occasion(open_files, edited)

    def files_beside(self, path: str) -> dict[str, Stamp] | None:
        """The other files of its project. None if there are too many."""
        if path not in self._beside:
            files = self._roots.files_around(os.path.dirname(path))
            self.stamps |= {entry: stamp(entry, {}) for entry in self._roots.consulted - self.stamps.keys()}
            self._beside[path] = None if files is None else self._stamp_all(files, but=identity(path))
        return self._beside[path]

    def _stamp_all(self, files: Sequence[str], but: str) -> dict[str, Stamp]:
        stamps, real_folder = {}, cache(identity)
        for file in files:
            folder, name = os.path.split(file)
            real = identity(file) if os.path.islink(file) else os.path.join(real_folder(folder), os.path.normcase(name))
            if real != but:
                stamps[file] = self.stamps.setdefault(real, stamp(real, self._open_files))
        return stamps


def _occasion(open_files: OpenFiles, edited: str | None) -> object:
    own = edited and identity(edited)
    return edited, {file: buffer.revision for file, buffer in open_files.items() if file != own}
