"""Which of a project's files have changed since an earlier run, so that a search is repeated in those alone."""

from collections.abc import Callable, Sequence
from functools import cached_property

from torchlint.workspace.digests import Digests
from torchlint.workspace.store import Store, digest

_MOST_VERSIONS = 1000
_FEW_CHANGES = 10
_GONE = ""
_Log = tuple[list[str], dict[str, tuple[str, int]]]


class History:
    """A *version* is the digest of all the files' names and contents. `files` has today's digest of each."""

    def __init__(self, store: Store, slot: str, files: Sequence[str], digests: Digests) -> None:
        self.files = {file: digests.of(file) for file in files}
        self.version = digest("\0".join([*self.files, *self.files.values()]).encode(errors="surrogatepass"))
        self._digests = digests
        self._store = store
        self._slot = slot
        self._changes: dict[str, list[str]] = {}

    def recall(self, search: str, finds: Callable[[str], bool]) -> list[str] | None:
        """The files that a search finds, if an earlier run has made it. `finds` repeats it in one file."""
        version, found = self._store.get(f"{self._slot} {search}", "") or ("", [])
        if version == self.version:
            return list(found)
        if not version or (changed := self._changed_since(version)) is None:
            return None
        again = filter(finds, self.files.keys() & changed)
        found = sorted({*found}.difference(changed).union(again))
        if len(changed) > _FEW_CHANGES:
            self.record(search, found)
        return found

    def record(self, search: str, found: list[str]) -> None:
        if not self._digests.has_seen_a_change:
            self._store.put(f"{self._slot} {search}", "", (self._log[0][-1], found))

    def _changed_since(self, version: str) -> list[str] | None:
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
