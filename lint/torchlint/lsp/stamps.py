"""Tells whether a file, an open buffer or a folder has changed, without reading it."""

import os
import zlib
from collections.abc import Mapping
from stat import S_ISDIR
from typing import NamedTuple

from torchlint.workspace.declared_torch import may_declare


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
        status = os.stat(file)
        if S_ISDIR(status.st_mode) and not file.endswith(os.sep):
            # Not its times, which each file that is saved in it would change.
            names = sorted(filter(may_declare, os.listdir(file)))
            return (zlib.crc32(os.fsencode("/".join(names))),)
    except (OSError, ValueError):
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def any_changed(stamps: Mapping[str, Stamp], open_files: OpenFiles) -> bool:
    return any(stamp(file, open_files) != old for file, old in stamps.items())
