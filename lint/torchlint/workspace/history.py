"""Which of a project's files have changed since an earlier run, so that a search is repeated in those alone."""

from collections.abc import Mapping
from functools import cached_property

from torchlint.workspace.store import Store, digest

_MOST_VERSIONS = 1000
_GONE = ""
_Log = tuple[list[str], dict[str, tuple[str, int]]]


class History:
    """A *version* is the digest of all the files' names and contents. `files` has today's digest of each."""

    def __init__(self, store: Store, slot: str, files: Mapping[str, str]) -> None:
        self.files = files
        self.version = digest(ascii([*files.items()]).encode())
        self._store = store
        self._slot = slot
        self._changes: dict[str, list[str]] = {}

    def record(self) -> str:
        """Today's version, which a later run can then ask about."""
        return self._log[0][-1]

    def changed_since(self, version: str) -> list[str] | None:
        """The files that may have been edited, added or removed. None for a version that isn't known."""
        if version not in self._changes:
            versions, states = self._log
            if version not in versions:
                return None
            number = versions.index(version)
            self._changes[version] = [file for file, (_, since) in states.items() if since > number]
        return self._changes[version]

    @cached_property
    def _log(self) -> _Log:
        """The versions up to today's, and each file's digest with the number of the version that brought it."""
        log: _Log = self._store.get(self._slot, "") or ([], {})
        versions, states = log
        if versions[-1:] != [self.version]:
            if len(versions) >= _MOST_VERSIONS:
                versions, states = [], {}
            for file in states.keys() | self.files.keys():
                if file not in states or states[file][0] != self.files.get(file, _GONE):
                    states[file] = self.files.get(file, _GONE), len(versions)
            versions.append(self.version)
            self._store.put(self._slot, "", (versions, states))
        return versions, states
