"""Keeps results and summaries between runs, with all that they were derived from."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchlint import plugins
from torchlint.config.options import LintOptions
from torchlint.engine.results import Diagnostic, Result
from torchlint.source.mentions import Mention
from torchlint.summaries import ClassSummary, ModuleSummary
from torchlint.workspace.project import DiskProject
from torchlint.workspace.store import Store, digest

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree

_UNREADABLE = "unreadable"
_CHANGING = "changing"


class CachedProject(DiskProject):
    """Knows the digest of each file as this run saw it."""

    def __init__(self, src: Sequence[Path], folder: Path) -> None:
        super().__init__(src)
        self._store = Store(folder)
        self._src = [str(root) for root in src]
        self._digests: dict[str, str] = {}
        self._has_seen_a_change = False
        self._project_digests: dict[tuple[str, ...] | None, str] = {}

    def stored_result(self, path: str, options: LintOptions, size_limit: int) -> Result | None:
        """The last result for a file, if neither it, anything that it consulted, nor a plugin has changed."""
        stamp = self._digest_up_to(path, size_limit) + plugins.loaded().fingerprint
        entry = self._store.get(self._slot(path, options, size_limit), stamp)
        if entry is None:
            return None
        modules, installed, files, (project_digest, searches), diagnostics, has_gaps = entry
        if any(self.modules.find(folder, module) != found for folder, module, found in modules):
            return None
        if any(self.modules.find_installed(folder, module) != found for folder, module, found in installed):
            return None
        if any(self.digest_of(file) != seen for file, seen in files.items()):
            return None
        # While no file of the project changes, neither can an answer, and the index need not be built.
        is_doubtful = searches and self._project_digest(path) != project_digest
        if is_doubtful and any(self.search(path, Mention(kind), name) != found for kind, name, found in searches):
            return None
        return Result([Diagnostic.from_json(stored) for stored in diagnostics], has_gaps=has_gaps)

    def store_result(
        self, path: str, options: LintOptions, size_limit: int, data: bytes, result: Result, consulted: Recorder
    ) -> None:
        files = {file: self.digest_of(file) for file in consulted.files}
        project_digest = self._project_digest(path) if consulted.searches else ""
        if not result.faults and _CHANGING not in (*files.values(), project_digest):
            modules = [(*lookup, found) for lookup, found in consulted.modules.items()]
            installed = [(*lookup, found) for lookup, found in consulted.installed.items()]
            searches = [(kind.value, name, found) for (_, kind, name), found in consulted.searches.items()]
            entry = modules, installed, files, (project_digest, searches), result.diagnostics, result.has_gaps
            self._store.put(self._slot(path, options, size_limit), digest(data) + plugins.loaded().fingerprint, entry)

    def digest_of(self, path: str) -> str:
        if path not in self._digests:
            self._read_bytes(path)
        return self._digests[path]

    def _project_digest(self, path: str) -> str:
        """Of the names and contents of all the files in the project around `path`."""
        files = self.roots.files_around(os.path.dirname(path))
        if files not in self._project_digests:
            self._project_digests[files] = digest(
                ascii(files and [(file, self.digest_of(file)) for file in files]).encode()
            )
        return _CHANGING if self._has_seen_a_change else self._project_digests[files]

    def _digest_up_to(self, path: str, size_limit: int) -> str:
        """A file that is linted may be larger than any that is read for an import."""
        if (seen := self.digest_of(path)) == _UNREADABLE:
            with suppress(OSError):
                if os.path.isfile(path) and os.path.getsize(path) <= size_limit:
                    return digest(Path(path).read_bytes())
        return seen

    def _slot(self, path: str, options: LintOptions, size_limit: int) -> str:
        return f"result {path} {self._src} {size_limit} {_spelled(options)}"

    def _read_bytes(self, path: str) -> bytes | None:
        data = super()._read_bytes(path)
        seen = _UNREADABLE if data is None else digest(data)
        if self._digests.setdefault(path, seen) != seen:
            self._digests[path], self._has_seen_a_change = _CHANGING, True
        return data

    def _summarise(self, path: str) -> ModuleSummary | None:
        if (entry := self._store.get(f"summary {path}", self.digest_of(path))) is not None:
            names, stars, classes, mentions = entry
            return ModuleSummary(names, stars, {name: ClassSummary(*cls) for name, cls in classes.items()}, mentions)
        summary = super()._summarise(path)
        if summary and self.digest_of(path) != _CHANGING:
            self._store.put(f"summary {path}", self.digest_of(path), summary)
        return summary

    def _extract(self, path: str, extractor: Callable[[SyntaxTree], Any]) -> Any:
        slot = f"{extractor.__module__}.{extractor.__qualname__} {path}"
        if (found := self._store.get(slot, self.digest_of(path))) is None:
            found = super()._extract(path, extractor)
            if found is not None and self.digest_of(path) != _CHANGING:
                self._store.put(slot, self.digest_of(path), found)
        return found


class Recorder:
    """A project that notes what one file's analysis asks of it, look-ups that find nothing too."""

    def __init__(self, project: DiskProject) -> None:
        self._project = project
        self.modules: dict[tuple[str, str], str | None] = {}
        self.installed: dict[tuple[str, str], str | None] = {}
        self.searches: dict[tuple[str, Mention, str], list[str] | None] = {}
        self.files: set[str] = set()
        self.has_gaps = False
        """Whether one of `files` could not be read or parsed."""

    def find_module(self, importer: str, module: str) -> str | None:
        found = self.modules[os.path.dirname(importer), module] = self._project.find_module(importer, module)
        return found

    def find_installed(self, importer: str, module: str) -> str | None:
        found = self.installed[os.path.dirname(importer), module] = self._project.find_installed(importer, module)
        return found

    def search(self, path: str, kind: Mention, name: str) -> list[str] | None:
        if (path, kind, name) not in self.searches:
            self.searches[path, kind, name] = self._project.search(path, kind, name)
        return self.searches[path, kind, name]

    def extract(self, path: str, extractor: Callable[[SyntaxTree], Any]) -> Any:
        self.files.add(path)
        return self._project.extract(path, extractor)

    def summary(self, path: str) -> ModuleSummary | None:
        self.files.add(path)
        summary = self._project.summary(path)
        self.has_gaps |= summary is None
        return summary

    def tree(self, path: str) -> SyntaxTree | None:
        self.files.add(path)
        tree = self._project.tree(path)
        self.has_gaps |= tree is None
        return tree

    def parse(self, path: str, text: str) -> SyntaxTree:
        return self._project.parse(path, text)


@cache
def _spelled(options: LintOptions) -> str:
    """The same in every process, which the `repr` of a set is not."""
    values = (getattr(options, field.name) for field in fields(options))
    return repr([sorted(map(str, value)) if isinstance(value, frozenset) else value for value in values])
