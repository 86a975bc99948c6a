"""The messages that the server understands."""

import logging
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, BinaryIO

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from torchlint import __version__
from torchlint.lsp.actions import FIX_ALL, FIX_NOTEBOOK, QUICK_FIX, Actions
from torchlint.lsp.checker import Checker
from torchlint.lsp.delivery import Delivery, Pull, Push
from torchlint.lsp.documents import Documents
from torchlint.lsp.hover import hover
from torchlint.lsp.process import Worker
from torchlint.lsp.protocol import Protocol
from torchlint.lsp.stamps import stamp

_PYTHON_NOTEBOOKS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithNotebook("*", [types.NotebookCellLanguage("python")])]
)
_NEW_AND_LOST_MODULES = types.DidChangeWatchedFilesRegistrationOptions(
    [types.FileSystemWatcher("**/*.py", types.WatchKind.Create.value | types.WatchKind.Delete.value)]
)


class Server(LanguageServer):
    def __init__(self, worker: Worker) -> None:
        super().__init__(
            "torchlint", __version__, types.TextDocumentSyncKind.Full, _PYTHON_NOTEBOOKS, protocol_cls=Protocol
        )
        self._worker = worker
        self._status = 1
        self._not_on_disk: set[str] = set()
        self._on(types.INITIALIZE, self._initialize)

    def serve(self, requests: BinaryIO, responses: BinaryIO) -> int:
        """Returns the exit status."""
        logging.getLogger("pygls").setLevel(logging.ERROR)  # It warns of each cancellation that comes too late.
        self.start_io(requests, responses)
        return self._status

    def report_server_error(self, error: Exception, source: object) -> None:
        self._log(f"{type(error).__name__}: {error}")

    def _on(self, method: str, handler: Callable[[Any], object], options: object = None) -> None:
        self.feature(method, options)(partial(handler))  # pygls sets attributes, which a bound method refuses.

    def _capability(self, path: str) -> Any:
        capabilities: object = self.client_capabilities
        return reduce(lambda outer, name: getattr(outer, name, None), path.split("."), capabilities)

    def _can(self, capability: str) -> bool:
        return bool(self._capability(capability))

    def _initialize(self, params: types.InitializeParams) -> None:
        folders = [folder.uri for folder in params.workspace_folders or ()] or filter(None, [self.workspace.root_uri])
        encoding = types.PositionEncodingKind(self.workspace.position_encoding).value
        self._documents = Documents(encoding, folders)
        self._checker = Checker(self._documents, self._worker, self._tell, self._log)
        versioned = self._can("workspace.workspace_edit.document_changes")
        self._actions = Actions(self._documents, self._checker, versioned=versioned)
        self._delivery = self._choose_delivery()
        synchronisation: dict[str, Callable[[Any], None]] = {
            types.TEXT_DOCUMENT_DID_OPEN: self._open_script,
            types.TEXT_DOCUMENT_DID_CHANGE: self._change_script,
            types.TEXT_DOCUMENT_DID_SAVE: self._save_script,
            types.TEXT_DOCUMENT_DID_CLOSE: lambda params: self._close(params.text_document.uri),
            types.NOTEBOOK_DOCUMENT_DID_OPEN: self._open_notebook,
            types.NOTEBOOK_DOCUMENT_DID_CHANGE: self._change_notebook,
            types.NOTEBOOK_DOCUMENT_DID_CLOSE: lambda params: self._close(params.notebook_document.uri),
        }
        for method, handler in synchronisation.items():
            self.protocol.fm.builtin_features.pop(method, None)  # pygls would keep copies of the texts: see `buffers`.
            self._on(method, handler)
        self._on(types.INITIALIZED, self._ask_for_file_events)
        self._on(types.SHUTDOWN, self._shut_down)
        self._on(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._change_files)
        self._on(types.WORKSPACE_DID_CHANGE_CONFIGURATION, lambda _: self._doubt_all())
        self._on(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, self._change_folders)
        self._on(types.TEXT_DOCUMENT_HOVER, self._hover)
        kinds = types.CodeActionOptions([QUICK_FIX, FIX_ALL, FIX_NOTEBOOK])
        self._on(types.TEXT_DOCUMENT_CODE_ACTION, self._code_actions, kinds)

    def _choose_delivery(self) -> Delivery:
        """A client that pulls, but can't be told to pull again, would miss what other files change."""
        if not (self._can("text_document.diagnostic") and self._can("workspace.diagnostics.refresh_support")):
            return Push(self, self._documents, self._checker)
        pull = Pull(self, self._documents, self._checker)
        # With `inter_file_dependencies` the client would ask about every visible file at each keystroke.
        options = types.DiagnosticOptions(False, workspace_diagnostics=False, identifier="torchlint")
        self._on(types.TEXT_DOCUMENT_DIAGNOSTIC, pull.report, options)
        return pull

    def _ask_for_file_events(self, params: types.InitializedParams) -> None:
        if self._can("workspace.did_change_watched_files.dynamic_registration"):
            watch = types.Registration("modules", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, _NEW_AND_LOST_MODULES)
            self.client_register_capability(types.RegistrationParams([watch]))

    def _shut_down(self, params: None) -> None:
        self._status = 0
        self._delivery.stop()

    def _open_script(self, params: types.DidOpenTextDocumentParams) -> None:
        uri = params.text_document.uri
        if (path := to_fs_path(uri)) and not stamp(path, {}):
            self._not_on_disk.add(uri)
        self._documents.open_script(params.text_document)
        self._delivery.changed(uri)

    def _change_script(self, params: types.DidChangeTextDocumentParams) -> None:
        self._documents.change_script(params)
        self._delivery.changed(params.text_document.uri, is_typing=True)

    def _save_script(self, params: types.DidSaveTextDocumentParams) -> None:
        uri = params.text_document.uri
        if uri in self._not_on_disk:
            self._not_on_disk.remove(uri)
            self._checker.doubt_all()
        self._delivery.changed(uri)

    def _open_notebook(self, params: types.DidOpenNotebookDocumentParams) -> None:
        self._documents.open_notebook(params)
        self._delivery.changed(params.notebook_document.uri)

    def _change_notebook(self, params: types.DidChangeNotebookDocumentParams) -> None:
        if self._documents.change_notebook(params):
            self._delivery.changed(params.notebook_document.uri, is_typing=True)

    def _close(self, uri: str) -> None:
        self._not_on_disk.discard(uri)
        self._documents.close(uri)
        self._checker.forget(uri)
        self._delivery.changed(uri)

    def _change_files(self, params: types.DidChangeWatchedFilesParams) -> None:
        if any(change.type != types.FileChangeType.Changed for change in params.changes):
            self._checker.doubt_all()
        self._delivery.look_again()

    def _change_folders(self, params: types.DidChangeWorkspaceFoldersParams) -> None:
        self._documents.folders -= {folder.uri for folder in params.event.removed}
        self._documents.folders |= {folder.uri for folder in params.event.added}
        self._doubt_all()

    def _doubt_all(self) -> None:
        self._checker.doubt_all()
        self._delivery.look_again()

    async def _code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        snapshot = self._documents.holding(params.text_document.uri)
        return await self._actions.offer(snapshot, params) if snapshot else []

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        if (snapshot := self._documents.holding(params.text_document.uri)) is None:
            return None
        return await hover(self._checker, snapshot, params, self._capability("text_document.hover.content_format"))

    def _tell(self, message: str) -> None:
        self.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"torchlint: {message}"))

    def _log(self, message: str) -> None:
        self.window_log_message(types.LogMessageParams(types.MessageType.Error, message))
