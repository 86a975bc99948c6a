"""The digest of each file as one run sees it.

As in git, a file whose size, inode and times are those of an earlier run is not read again. Any write changes its
`ctime`, which no program can set back. Windows has no such time, so there every file is read.
"""

import os
import time
from collections.abc import Callable
from functools import cached_property

from torchlint.workspace.store import Store, digest

UNREADABLE = "unreadable"
CHANGING = "changing"

_SLOT = "digests"
_HAS_CTIME = os.name == "posix"
_SETTLING_NANOSECONDS = 3 * 10**9
"""A younger file could be written again within one tick of a coarse clock."""
_WORTH_SAVING = 20


class Digests:
    def __init__(self, store: Store, read: Callable[[str], bytes | None]) -> None:
        self.known: dict[str, str] = {}
        self.has_seen_a_change = False
        """Whether a file has changed during this run."""
        self._store = store
        self._read = read
        self._unsaved = 0

    def of(self, path: str) -> str:
        if path not in self.known:
            state = _state_of(path)  # Before the content, so that a write in between shows in the next run.
            old_state, _, old_digest = self._table.get(path, "").partition("=")
            if state and state == old_state:
                self.known[path] = old_digest
            else:
                self.note(path, self._read(path))
                if state and self.known[path] != UNREADABLE:
                    self._table[path] = f"{state}={self.known[path]}"
                    self._unsaved += 1
        return self.known[path]

    def note(self, path: str, data: bytes | None) -> None:
        """Call it for every read."""
        seen = UNREADABLE if data is None else digest(data)
        if self.known.setdefault(path, seen) != seen:
            self.known[path], self.has_seen_a_change = CHANGING, True

    def save(self) -> None:
        if self._unsaved >= _WORTH_SAVING:
            table = {path: row for path, row in self._table.items() if path in self.known or os.path.exists(path)}
            self._store.put(_SLOT, "", table)
            self._unsaved = 0

    @cached_property
    def _table(self) -> dict[str, str]:
        return self._store.get(_SLOT, "") or {}


def _state_of(path: str) -> str:
    """Empty if it can't vouch for the content."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    is_settled = _HAS_CTIME and time.time_ns() - status.st_ctime_ns > _SETTLING_NANOSECONDS
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if is_settled else ""
