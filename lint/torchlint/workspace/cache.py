"""Keeps results and answers between runs, with all that they were derived from."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
from torchlint.workspace.digests import CHANGING, UNREADABLE, Digests
from torchlint.workspace.history import History
from torchlint.workspace.project import DiskProject
from torchlint.workspace.recording import SUMMARISE, Answer, Footprint, Inputs, Question
from torchlint.workspace.roster import Input, Roster
from torchlint.workspace.store import Store, digest

_FILES_WORTH_A_ROSTER = 100


class _Entry(NamedTuple):
    """A value and its `Inputs`, as JSON has them. Each file and each search has its digest."""

    value: Any
    opened: dict[str, str]
    footprints: str
    files: dict[str, str]
    modules: list[tuple[str, str, str | None]]
    installed: list[tuple[str, str, str | None]]
    searches: list[tuple[str, str, str, str]]
    answers: str
    """As text, like the footprints, since a run that finds nothing changed doesn't read them."""
    has_gaps: bool

    def inputs(self, project: DiskProject) -> Inputs:
        searches = ((path, Mention(kind), name) for path, kind, name, _ in self.searches)
        return Inputs(
            set(self.opened),
            {file: Footprint(*footprint) for file, footprint in json.loads(self.footprints).items()},
            {Question(*question): answer for question, answer in json.loads(self.answers)},
            set(self.files),
            {(folder, module): found for folder, module, found in self.modules},
            {(folder, module): found for folder, module, found in self.installed},
            {search: project.search(*search) for search in searches},
            self.has_gaps,
        )

    def for_the_roster(self) -> Iterator[Input]:
        yield from (("file", file) for file in self.opened | self.files)
        yield from (("module", folder, module) for folder, module, _ in self.modules)
        yield from (("installed", folder, module) for folder, module, _ in self.installed)
        yield from (("search", os.path.dirname(path), kind, name) for path, kind, name, _ in self.searches)


class CachedProject(DiskProject):
    def __init__(self, src: Sequence[Path], folder: Path) -> None:
        super().__init__(src)
        self._store = Store(folder)
        self._src = [str(root) for root in src]
        self._digests = Digests(self._store, super()._read_bytes)
        self._held_look_ups: set[Any] = set()
        self._histories: dict[int, History] = {}
        self._search_digests: dict[int, str] = {}
        self._roster: Roster | None = None

    @contextmanager
    def looking_up(self, count: int) -> Iterator[None]:
        """Makes that many calls of `stored_result` quicker, in this run and the next."""
        if count >= _FILES_WORTH_A_ROSTER:
            self._roster = Roster(self._store, f"roster {self._src}", self._state_of)
        yield
        if self._roster and not self._digests.has_seen_a_change:
            self._roster.save()
        self._roster = None
        self._digests.save()

    def stored_result(self, path: str, options: LintOptions, size_limit: int) -> Result | None:
        """The last result for a file, if neither it, anything that it consulted, nor a plugin has changed."""
        stamp = self._digest_up_to(path, size_limit) + plugins.loaded().fingerprint
        slot = self._slot(path, options, size_limit)
        key = digest(slot.encode(errors="surrogatepass"))
        value = self._roster.get(key, stamp) if self._roster else None
        if value is None:
            entry = self._get(slot, stamp)
            self.trees.trim()
            if entry is None:
                return None
            value = entry.value
            if self._roster:
                self._roster.add(key, stamp, value, entry.for_the_roster())
        diagnostics, has_gaps = value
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
            return Answer(ModuleSummary.from_json(value) if is_summary else value, value_digest, entry.inputs(self))
        answer = super()._find_answer(question)
        self._put(slot, "", answer[:2], answer.inputs)
        return answer

    def _get(self, slot: str, stamp: str) -> _Entry | None:
        """An entry whose inputs still hold."""
        if (stored := self._store.get(slot, stamp)) is None:
            return None
        entry = _Entry(*stored)
        edited = [file for file, seen in entry.opened.items() if self._digests.of(file) != seen]
        if not self._look_ups_hold(entry) or (edited and not self._edits_are_unseen(edited, entry.inputs(self))):
            return None
        for path, kind, name, seen in entry.searches:
            if self._digest_of_search(os.path.dirname(path), Mention(kind), name) != seen:
                return None
        if self._are_unchanged(entry.files):
            return self._put(slot, stamp, entry.value, entry.inputs(self)) if edited else entry
        # An edit to a function's body seldom changes an answer.
        inputs = entry.inputs(self)
        for question, old in list(inputs.answers.items()):
            if (answer := self._answer_again(question)) is None or answer.digest != old:
                return None
            inputs.add(question, answer)
        return self._put(slot, stamp, entry.value, inputs)

    def _edits_are_unseen(self, files: list[str], inputs: Inputs) -> bool:
        """Whether they have all changed only in functions that the analysis didn't look into."""
        if not all(file in inputs.footprints for file in files):
            return False
        from torchlint.workspace.footprints import renewed

        def check() -> bool:
            seen = ((inputs.footprints[file], self.tree(file)) for file in files)
            return all(tree and renewed(footprint, tree) == footprint for footprint, tree in seen)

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
        are_known = digests.items() <= self._digests.known.items()
        return are_known or all(self._digests.of(file) == seen for file, seen in digests.items())

    def _look_ups_hold(self, entry: _Entry) -> bool:
        new: set[Any] = set(map(tuple, entry.modules)) - self._held_look_ups
        if any(self.modules.find(folder, module) != found for folder, module, found in new):
            return False
        self._held_look_ups |= new
        return all(self.modules.find_installed(folder, module) == found for folder, module, found in entry.installed)

    def _state_of(self, asked: Input) -> str:
        match asked:
            case "module", folder, module:
                return self.modules.find(folder, module) or ""
            case "installed", folder, module:
                return self.modules.find_installed(folder, module) or ""
            case "search", folder, kind, name:
                return self._digest_of_search(folder, Mention(kind), name)
        return self._digests.of(asked[1])

    def _digest_of_search(self, folder: str, kind: Mention, name: str) -> str:
        found = self._search_around(folder, kind, name)
        if id(found) not in self._search_digests:  # The project keeps each list alive.
            self._search_digests[id(found)] = digest(ascii(found).encode())
        return self._search_digests[id(found)]

    def _search_among(self, files: tuple[str, ...], kind: Mention, name: str) -> list[str]:
        if id(files) not in self._histories:
            self._histories[id(files)] = History(self._store, f"history {files[:1]} {self._src}", files, self._digests)
            self._digests.save()
        history, search = self._histories[id(files)], f"{kind.value} {name}"
        found = history.recall(search, lambda file: name in self.mentions(file, kind))
        if found is None:
            found = super()._search_among(files, kind, name)
            history.record(search, found)
        return found

    def _put(self, slot: str, stamp: str, value: Any, inputs: Inputs) -> _Entry | None:
        """None if a file has changed during this run."""
        entry = _Entry(
            value,
            {file: self._digests.of(file) for file in inputs.opened},
            json.dumps(inputs.footprints),
            {file: self._digests.of(file) for file in inputs.files},
            [(*key, found) for key, found in inputs.modules.items()],
            [(*key, found) for key, found in inputs.installed.items()],
            [
                (path, kind.value, name, self._digest_of_search(os.path.dirname(path), kind, name))
                for path, kind, name in inputs.searches
            ],
            json.dumps([*inputs.answers.items()]),
            inputs.has_gaps,
        )
        is_doubted = entry.searches and self._digests.has_seen_a_change
        if is_doubted or CHANGING in (*entry.opened.values(), *entry.files.values()):
            return None
        self._store.put(slot, stamp, entry)
        return entry

    def _digest_up_to(self, path: str, size_limit: int) -> str:
        """A file that is linted may be larger than any that is read for an import."""
        if (seen := self._digests.of(path)) == UNREADABLE:
            with suppress(OSError):
                if os.path.isfile(path) and os.path.getsize(path) <= size_limit:
                    return digest(Path(path).read_bytes())
        return seen

    def _slot(self, path: str, options: LintOptions, size_limit: int) -> str:
        return f"result {path} {self._src} {size_limit} {_spelled(options)}"

    def _read_bytes(self, path: str) -> bytes | None:
        data = super()._read_bytes(path)
        self._digests.note(path, data)
        return data


@cache
def _spelled(options: LintOptions) -> str:
    """The same in every process, which the `repr` of a set is not."""
    values = (getattr(options, field.name) for field in fields(options))
    return repr([sorted(map(str, value)) if isinstance(value, frozenset) else value for value in values])
