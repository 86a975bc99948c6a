"""Keeps the findings of each open document up to date."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from torchlint.catalog import OUR_FAULT, worker_death
from torchlint.engine.results import not_analysed
from torchlint.lsp import jobs
from torchlint.lsp.documents import Documents, Snapshot
from torchlint.lsp.jobs import Analysis
from torchlint.lsp.process import JobFailed, Worker, WorkerDied
from torchlint.lsp.stamps import any_changed
from torchlint.plugins import have_changed

T = TypeVar("T")


class Checked(NamedTuple):
    snapshot: Snapshot
    analysis: Analysis


class Checker:
    """`tell` hears of each bad setting once while it lasts, and `log` of each fault."""

    def __init__(
        self, documents: Documents, worker: Worker, tell: Callable[[str], None], log: Callable[[str], None]
    ) -> None:
        self._documents = documents
        self._worker = worker
        self._tell = tell
        self._log = log
        self._checked: dict[str, Checked] = {}
        self._doubted: set[str] = set()
        self._told: set[str] = set()
        self._one_at_a_time = asyncio.Lock()

    async def check(self, snapshot: Snapshot) -> Checked | None:
        """None if the document has changed or closed in the meantime."""
        checked = await asyncio.shield(self._check(snapshot))  # The next request can use what a cancelled one began.
        return checked if self._documents.is_latest(snapshot) else None

    def known(self, snapshot: Snapshot) -> Checked | None:
        """Its findings, if they need no waiting for."""
        checked = self._checked.get(snapshot.uri)
        return checked if checked and checked.snapshot is snapshot else None

    async def run(self, snapshot: Snapshot, function: Callable[..., T], *arguments: object) -> T | None:
        """Call `function` in the worker, on behalf of `snapshot`. None if that fails."""
        try:
            return await asyncio.shield(self._call(snapshot, function, *arguments))
        except (WorkerDied, JobFailed) as error:
            self._log(f"{snapshot.uri}: {type(error).__name__}: {error}")
            return None

    def doubt_all(self) -> None:
        """For a change that the inputs of an analysis don't show, such as a new module."""
        self._doubted.update(self._documents.snapshots)

    def forget(self, uri: str) -> None:
        self._checked.pop(uri, None)
        self._doubted.discard(uri)

    async def has_aged(self, checked: Checked) -> bool:
        """Whether something besides its own text has changed."""
        if checked is not self._checked.get(checked.snapshot.uri) or checked.snapshot.uri in self._doubted:
            return True
        analysis, open_files = checked.analysis, self._documents.open_files()
        has_changed = await asyncio.to_thread(
            lambda: (
                any_changed(analysis.inputs, open_files)
                or any_changed(analysis.settings_files, {})
                or have_changed(analysis.plugin_files)
            )
        )
        return has_changed or await self._finds_something_else(checked)

    async def _finds_something_else(self, checked: Checked) -> bool:
        """Whether one of its searches of the project now does."""
        snapshot, searched = checked.snapshot, checked.analysis.searched
        if not await asyncio.to_thread(any_changed, dict(searched), self._documents.open_files()):
            return False
        renewed = await self.run(snapshot, jobs.search_again, self._documents.job(snapshot), checked.analysis.searches)
        if renewed is not None:
            searched.clear()
            searched.update(renewed)
        return renewed is None

    async def _check(self, snapshot: Snapshot) -> Checked | None:
        async with self._one_at_a_time:
            previous = self._checked.get(snapshot.uri)
            if previous and previous.snapshot is snapshot and not await self.has_aged(previous):
                return previous
            if not self._documents.is_latest(snapshot):
                return None
            self._doubted.discard(snapshot.uri)
            checked = Checked(snapshot, await self._analyse(snapshot))
            self._documents.note_parsing(snapshot, checked.analysis.parses)
            if self._documents.is_latest(snapshot):
                self._checked[snapshot.uri] = checked
                self._report_trouble(checked, previous.analysis if previous else Analysis())
            return checked

    async def _analyse(self, snapshot: Snapshot) -> Analysis:
        try:
            return await self._call(snapshot, jobs.analyse, self._documents.job(snapshot))
        except WorkerDied as death:
            cause, faults = worker_death(death), []
        except JobFailed as failure:
            cause, faults = "torchlint crashed; the editor's log for it has the cause", [f"{failure}{OUR_FAULT}"]
        return Analysis([not_analysed(cause)], faults=faults)

    async def _call(self, snapshot: Snapshot, function: Callable[..., T], *arguments: object) -> T:
        return await self._worker.call(partial(self._documents.is_latest, snapshot), function, *arguments)

    def _report_trouble(self, checked: Checked, before: Analysis) -> None:
        for fault in checked.analysis.faults:
            if fault not in before.faults:
                self._log(f"{checked.snapshot.uri}: {fault}")
        error = checked.analysis.settings_error
        if before.settings_error and before.settings_error != error:
            self._told.discard(before.settings_error)
        if error and error not in self._told:
            self._told.add(error)
            self._tell(error)
