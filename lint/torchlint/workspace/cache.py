"""Keeps results and answers between runs, with all that they were derived from."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from torchlint import plugins
from torchlint.config.options import LintOptions
from torchlint.engine.results import Diagnostic, Result
from torchlint.engine.stack import on_deep_stack
from torchlint.source.mentions import Mention
from torchlint.summaries import ModuleSummary
from torchlint.workspace.history import History
from torchlint.workspace.project import DiskProject
from torchlint.workspace.recording import SUMMARISE, Answer, Footprint, Inputs, Question
from torchlint.workspace.store import Store, digest

_UNREADABLE = "unreadable"
_CHANGING = "changing"


class _Entry(NamedTuple):
    """A value and its `Inputs`, as JSON has them. Each file has its digest."""

    value: Any
    opened: dict[str, str]
    footprints: str
    files: dict[str, str]
    modules: list[tuple[str, str, str | None]]
    installed: list[tuple[str, str, str | None]]
    searches: list[tuple[str, str, str, str, list[str] | None]]
    """Each with the version of the project: see `History`."""
    answers: str
    """As text, like the footprints, since a run that finds nothing changed doesn't read them."""
    has_gaps: bool

    def inputs(self) -> Inputs:
        return Inputs(
            set(self.opened),
            {file: Footprint(*footprint) for file, footprint in json.loads(self.footprints).items()},
            {Question(*question): answer for question, answer in json.loads(self.answers)},
            set(self.files),
            {(folder, module): found for folder, module, found in self.modules},
            {(folder, module): found for folder, module, found in self.installed},
            {(path, Mention(kind), name): found for path, kind, name, _, found in self.searches},
            self.has_gaps,
        )


class CachedProject(DiskProject):
    """Knows the digest of each file as this run saw it."""

    def __init__(self, src: Sequence[Path], folder: Path) -> None:
        super().__init__(src)
        self._store = Store(folder)
        self._src = [str(root) for root in src]
        self._digests: dict[str, str] = {}
        self._held_look_ups: set[Any] = set()
        self._has_seen_a_change = False
        self._histories: dict[tuple[str, ...], History] = {}
        self._history_around = cache(self._find_history)

    def stored_result(self, path: str, options: LintOptions, size_limit: int) -> Result | None:
        """The last result for a file, if neither it, anything that it consulted, nor a plugin has changed."""
        stamp = self._digest_up_to(path, size_limit) + plugins.loaded().fingerprint
        entry = self._get(self._slot(path, options, size_limit), stamp)
        self.trees.trim()
        if entry is None:
            return None
        diagnostics, has_gaps = entry.value
        return Result([Diagnostic.from_json(stored) for stored in diagnostics], has_gaps=has_gaps)

    def store_result(
        self, path: str, options: LintOptions, size_limit: int, data: bytes, result: Result, inputs: Inputs
    ) -> None:
        if not result.faults:
            stamp = digest(data) + plugins.loaded().fingerprint
            self._put(self._slot(path, options, size_limit), stamp, (result.diagnostics, result.has_gaps), inputs)

    def _find_answer(self, question: Question) -> Answer:
        slot = f"answer {question} {self._src}"
        if entry := self._get(slot, ""):
            value, value_digest = entry.value
            is_summary = value and question.asker == SUMMARISE
            return Answer(ModuleSummary.from_json(value) if is_summary else value, value_digest, entry.inputs())
        answer = super()._find_answer(question)
        self._put(slot, "", answer[:2], answer.inputs)
        return answer

    def _get(self, slot: str, stamp: str) -> _Entry | None:
        """An entry whose inputs still hold."""
        if (stored := self._store.get(slot, stamp)) is None:
            return None
        entry = _Entry(*stored)
        edited = [file for file, seen in entry.opened.items() if self.digest_of(file) != seen]
        if not self._look_ups_hold(entry) or (edited and not self._edits_are_unseen(edited, entry.inputs())):
            return None
        doubted = [search for search in entry.searches if not self._is_untouched(*search)]
        if any(self.search(path, Mention(kind), name) != found for path, kind, name, _, found in doubted):
            return None
        if self._are_unchanged(entry.files):
            return self._put(slot, stamp, entry.value, entry.inputs()) if doubted or edited else entry
        # An edit to a function's body seldom changes an answer.
        inputs = entry.inputs()
        for question, old in list(inputs.answers.items()):
            if (answer := self._answer_again(question)) is None or answer.digest != old:
                return None
            inputs.add(question, answer)
        return self._put(slot, stamp, entry.value, inputs)

    def _edits_are_unseen(self, files: list[str], inputs: Inputs) -> bool:
        """Whether they have all changed only in functions that the analysis didn't look into."""
        if not all(file in inputs.footprints for file in files):
            return False
        from torchlint.workspace.footprints import holds_in

        def check() -> bool:
            return all((tree := self.tree(file)) and holds_in(inputs.footprints[file], tree) for file in files)

        try:
            return on_deep_stack(check)
        except Exception:  # Linting the file meets the same fault, and reports it.
            return False

    def _answer_again(self, question: Question) -> Answer | None:
        try:
            return self.answer(question)
        except Exception:  # Linting the file meets the same fault, and reports it.
            return None

    def _are_unchanged(self, digests: dict[str, str]) -> bool:
        are_known = digests.items() <= self._digests.items()
        return are_known or all(self.digest_of(file) == seen for file, seen in digests.items())

    def _look_ups_hold(self, entry: _Entry) -> bool:
        new: set[Any] = set(map(tuple, entry.modules)) - self._held_look_ups
        if any(self.modules.find(folder, module) != found for folder, module, found in new):
            return False
        self._held_look_ups |= new
        return all(self.modules.find_installed(folder, module) == found for folder, module, found in entry.installed)

    def _is_untouched(self, path: str, kind: str, name: str, version: str, found: list[str] | None) -> bool:
        """Whether a search would find the same in the files that have changed since."""
        history = self._history_around(os.path.dirname(path))
        if history is None or found is None or self._has_seen_a_change:
            return history is None and found is None
        changed = () if version == history.version else history.changed_since(version)
        return changed is not None and all(
            (file in found) == (file in history.files and name in self.mentions(file, Mention(kind)))
            for file in changed
            if file != path
        )

    def _put(self, slot: str, stamp: str, value: Any, inputs: Inputs) -> _Entry | None:
        """None if a file has changed during this run."""
        searches = inputs.searches.items()
        entry = _Entry(
            value,
            {file: self.digest_of(file) for file in inputs.opened},
            json.dumps(inputs.footprints),
            {file: self.digest_of(file) for file in inputs.files},
            [(*key, found) for key, found in inputs.modules.items()],
            [(*key, found) for key, found in inputs.installed.items()],
            [(path, kind.value, name, self._version(path), found) for (path, kind, name), found in searches],
            json.dumps([*inputs.answers.items()]),
            inputs.has_gaps,
        )
        if _CHANGING in (*entry.opened.values(), *entry.files.values(), *(search[3] for search in entry.searches)):
            return None
        self._store.put(slot, stamp, entry)
        return entry

    def digest_of(self, path: str) -> str:
        if path not in self._digests:
            self._read_bytes(path)
        return self._digests[path]

    def _version(self, path: str) -> str:
        history = self._history_around(os.path.dirname(path))
        return _CHANGING if self._has_seen_a_change else history.record() if history else ""

    def _find_history(self, folder: str) -> History | None:
        """None for a project that is too large to search."""
        if (files := self.roots.files_around(folder)) is None:
            return None
        if files not in self._histories:
            slot = f"history {files[:1]} {self._src}"
            self._histories[files] = History(self._store, slot, {file: self.digest_of(file) for file in files})
        return self._histories[files]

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


@cache
def _spelled(options: LintOptions) -> str:
    """The same in every process, which the `repr` of a set is not."""
    values = (getattr(options, field.name) for field in fields(options))
    return repr([sorted(map(str, value)) if isinstance(value, frozenset) else value for value in values])
