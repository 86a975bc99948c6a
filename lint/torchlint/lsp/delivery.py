"""When findings are worked out, and how they reach the editor: the server pushes them, or the client pulls them."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchlint.lsp.checker import Checked, Checker
from torchlint.lsp.diagnostics import diagnostics_in
from torchlint.lsp.documents import Documents

DEBOUNCE_SECONDS = 0.15
_SECONDS_OF_QUIET = 0.5
"""The other documents wait for this long a pause in the typing."""
_SECONDS_BETWEEN_LOOKS = 1.0


class Delivery(ABC):
    def __init__(self, client: LanguageServer, documents: Documents, checker: Checker) -> None:
        self._client = client
        self._documents = documents
        self._checker = checker
        self._last_keystroke = float("-inf")
        self._updates: dict[str, asyncio.Task[None]] = {}
        self._delivered: dict[str, Checked] = {}
        """What the editor shows. The checker may be ahead of it, since code actions use it too."""
        self._should_look = asyncio.Event()
        self._watcher = asyncio.create_task(self._watch())

    def changed(self, uri: str, *, is_typing: bool = False) -> None:
        """The script or notebook was opened, edited, saved or closed."""
        self._last_keystroke = time.monotonic() if is_typing else float("-inf")
        if earlier := self._updates.get(uri):
            earlier.cancel()
        self._updates[uri] = asyncio.create_task(self._update(uri))
        self._updates = {key: task for key, task in self._updates.items() if not task.done()}
        self.look_again()

    def look_again(self) -> None:
        self._should_look.set()

    def stop(self) -> None:
        for task in (self._watcher, *self._updates.values()):
            task.cancel()

    @abstractmethod
    async def _update(self, uri: str) -> None: ...

    @abstractmethod
    async def _renew(self, uris: list[str]) -> None: ...

    async def _pause_of(self, seconds: float) -> None:
        while (left := self._last_keystroke + seconds - time.monotonic()) > 0:
            await asyncio.sleep(left)

    async def _latest(self, uri: str) -> Checked | None:
        """The findings once the typing pauses, or None if `uri` is closed."""
        while True:
            await self._pause_of(DEBOUNCE_SECONDS)
            if (snapshot := self._documents.holding(uri)) is None:
                return None
            if checked := await self._checker.check(snapshot):
                self._delivered[uri] = checked
                return checked

    async def _watch(self) -> None:
        """Many editors don't watch files, and none outside the workspace, so the server looks for itself."""
        while True:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._should_look.wait(), _SECONDS_BETWEEN_LOOKS)
            await self._pause_of(_SECONDS_OF_QUIET)
            self._should_look.clear()
            if outdated := await self._take_outdated():
                await self._renew(outdated)

    async def _take_outdated(self) -> list[str]:
        """Those whose text has changed are left out, since that brings an update of its own."""
        self._delivered = {uri: one for uri, one in self._delivered.items() if self._documents.is_latest(one.snapshot)}
        outdated = [uri for uri, checked in list(self._delivered.items()) if await self._checker.has_aged(checked)]
        for uri in outdated:
            del self._delivered[uri]
        return outdated


class Push(Delivery):
    def __init__(self, client: LanguageServer, documents: Documents, checker: Checker) -> None:
        super().__init__(client, documents, checker)
        self._shown: dict[str, set[str]] = {}
        """The buffers of each document that have been published to."""

    async def _update(self, uri: str) -> None:
        checked = await self._latest(uri)
        buffers = checked.snapshot.buffers if checked else {}
        shown = {buffer.uri for buffer in buffers.values()}
        for gone in self._shown.pop(uri, set()) - shown:
            self._client.text_document_publish_diagnostics(types.PublishDiagnosticsParams(gone, []))
        if checked:
            self._shown[uri] = shown
            for cell, buffer in buffers.items():
                params = types.PublishDiagnosticsParams(buffer.uri, diagnostics_in(checked, cell), buffer.version)
                self._client.text_document_publish_diagnostics(params)

    async def _renew(self, uris: list[str]) -> None:
        for uri in uris:
            await self._pause_of(_SECONDS_OF_QUIET)
            await self._update(uri)


class Pull(Delivery):
    async def report(self, params: types.DocumentDiagnosticParams) -> types.RelatedFullDocumentDiagnosticReport:
        uri = params.text_document.uri
        checked = await self._latest(uri)
        items = diagnostics_in(checked, checked.snapshot.cell_of(uri)) if checked else []
        return types.RelatedFullDocumentDiagnosticReport(items)

    async def _update(self, uri: str) -> None:
        """The client asks again about the buffer that changed, but not about the other cells of its notebook."""
        await self._pause_of(DEBOUNCE_SECONDS)
        if (snapshot := self._documents.snapshots.get(uri)) and None not in snapshot.buffers:
            self._client.workspace_diagnostic_refresh(None)

    async def _renew(self, uris: list[str]) -> None:
        self._client.workspace_diagnostic_refresh(None)
