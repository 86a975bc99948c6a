"""The scripts and notebooks that are open in the editor."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path, urlparse

from torchlint.lsp.buffers import Buffer
from torchlint.lsp.jobs import Job
from torchlint.lsp.stamps import OpenFile, OpenFiles, identity
from torchlint.source.documents import Cell, Document


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A script or a notebook at one moment. Each edit makes a new one."""

    uri: str
    buffers: Mapping[int | None, Buffer]
    """By the number of their cell. A script's is None."""
    file: str | None
    """The identity of a script that has a place on disk."""

    @cached_property
    def document(self) -> Document:
        return Document(Cell(number, buffer.code) for number, buffer in self.buffers.items())

    def cell_of(self, uri: str) -> int | None:
        return next((number for number, buffer in self.buffers.items() if buffer.uri == uri), None)


class Documents:
    def __init__(self, encoding: str, folders: Iterable[str]) -> None:
        self.encoding = encoding
        self.folders = set(folders)
        self.snapshots: dict[str, Snapshot] = {}
        """By the URI of the script or notebook."""
        self._cell_order: dict[str, list[str]] = {}
        self._cells: dict[str, Buffer] = {}
        self._last_parsed: dict[str, Buffer] = {}
        """By the URI of the script or cell."""
        self._half_typed: set[str] = set()
        """The buffers that didn't parse when they were last linted."""

    def holding(self, uri: str) -> Snapshot | None:
        """The script, or the notebook that has this cell."""
        if uri in self._cells:
            return next((one for one in self.snapshots.values() if one.cell_of(uri) is not None), None)
        return self.snapshots.get(uri)

    def is_latest(self, snapshot: Snapshot) -> bool:
        return self.snapshots.get(snapshot.uri) is snapshot

    def open_script(self, item: types.TextDocumentItem) -> None:
        if _is_python(item) or item.uri.endswith((".py", ".pyi")):
            path = to_fs_path(item.uri)
            self.snapshots[item.uri] = Snapshot(item.uri, {None: self._buffer(item)}, identity(path) if path else None)

    def change_script(self, params: types.DidChangeTextDocumentParams) -> None:
        if snapshot := self.snapshots.get(params.text_document.uri):
            buffer = _changed(snapshot.buffers[None], params.content_changes, params.text_document.version)
            self.snapshots[snapshot.uri] = replace(snapshot, buffers={None: buffer})

    def open_notebook(self, params: types.DidOpenNotebookDocumentParams) -> None:
        notebook = params.notebook_document
        self._cell_order[notebook.uri] = [cell.document for cell in notebook.cells]
        self._open_cells(params.cell_text_documents)
        self._take_snapshot(notebook.uri)

    def change_notebook(self, params: types.DidChangeNotebookDocumentParams) -> bool:
        """Whether the code changed. Running a cell changes only its metadata."""
        uri, changes = params.notebook_document.uri, params.change.cells
        if uri not in self._cell_order or changes is None or not (changes.structure or changes.text_content):
            return False
        if structure := changes.structure:
            start, cells = structure.array.start, structure.array.cells or ()
            self._cell_order[uri][start : start + structure.array.delete_count] = [cell.document for cell in cells]
            for closed in structure.did_close or ():
                self._forget(closed.uri)
            self._open_cells(structure.did_open or ())
        for content in changes.text_content or ():
            if buffer := self._cells.get(content.document.uri):
                self._cells[buffer.uri] = _changed(buffer, content.changes, content.document.version)
        self._take_snapshot(uri)
        return True

    def close(self, uri: str) -> None:
        self.snapshots.pop(uri, None)
        for closed in (uri, *self._cell_order.pop(uri, ())):
            self._forget(closed)

    def note_parsing(self, snapshot: Snapshot, parses: Mapping[int | None, bool]) -> None:
        for number, does_parse in parses.items() if snapshot.uri in self.snapshots else ():
            buffer = snapshot.buffers[number]
            if does_parse:
                self._last_parsed[buffer.uri] = buffer
                self._half_typed.discard(buffer.uri)
            else:
                self._half_typed.add(buffer.uri)

    def open_files(self) -> OpenFiles:
        """A half-typed script counts in its last form that parsed, so that its importers keep their findings too."""
        files = {}
        for uri, snapshot in self.snapshots.items():
            if snapshot.file:
                buffer = (self._last_parsed.get(uri) if uri in self._half_typed else None) or snapshot.buffers[None]
                files[snapshot.file] = OpenFile(buffer.code, buffer.revision)
        return files

    def job(self, snapshot: Snapshot) -> Job:
        """What has never been saved counts as a file at the top of the workspace."""
        folders = sorted(filter(None, map(to_fs_path, self.folders)), key=len)
        name = Path(urlparse(snapshot.uri)[2]).name or "untitled"
        path = Path(to_fs_path(snapshot.uri) or Path(next(iter(folders), ""), name)).absolute()
        root = next((folder for folder in reversed(folders) if path.is_relative_to(folder)), path.anchor)
        earlier = ((number, self._last_parsed.get(buffer.uri)) for number, buffer in snapshot.buffers.items())
        last_parsed = {number: buffer.code for number, buffer in earlier if buffer}
        return Job(snapshot.document, str(path), root, self.open_files(), last_parsed)

    def _forget(self, uri: str) -> None:
        self._cells.pop(uri, None)
        self._last_parsed.pop(uri, None)
        self._half_typed.discard(uri)

    def _buffer(self, item: types.TextDocumentItem) -> Buffer:
        return Buffer(item.uri, item.text, self.encoding, item.version)

    def _open_cells(self, items: Iterable[types.TextDocumentItem]) -> None:
        self._cells.update({item.uri: self._buffer(item) for item in items if _is_python(item)})

    def _take_snapshot(self, uri: str) -> None:
        cells = enumerate(self._cell_order[uri], 1)
        self.snapshots[uri] = Snapshot(uri, {n: self._cells[cell] for n, cell in cells if cell in self._cells}, None)


def _is_python(item: types.TextDocumentItem) -> bool:
    return "python" in item.language_id.lower()


def _changed(buffer: Buffer, changes: Sequence[types.TextDocumentContentChangeEvent], version: int) -> Buffer:
    for change in changes:
        buffer = buffer.changed(change, version)
    return buffer
