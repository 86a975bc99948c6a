"""A client that keeps buffers as an editor does. It shares no position code with the server."""

import asyncio
import re
from collections import defaultdict

import psutil
from lsprotocol import types
from pygls.protocol import default_converter
from pytest_lsp import LanguageClient
from pytest_lsp.client import register_lsp_features

SECONDS_BEFORE_GIVING_UP = 60

STRING_IDENTITY = 'def is_neg(label):\n    return label is "neg"\n'
MODEL = """import torch
from torch import nn


class Net(nn.Module):
    def forward(self, x: torch.Tensor):
        mask = torch.ones(3)
        return x * mask / x.size(0)
"""


class Editor(LanguageClient):
    def __init__(self):
        super().__init__(converter_factory=default_converter)
        self.texts = {}
        self.versions = defaultdict(int)
        self.published = []
        self.registrations = []
        self.refreshes = 0

        def on_diagnostics(params):
            self.published.append(params)

        def on_refresh(params):
            self.refreshes += 1

        register_lsp_features(
            self,
            {
                types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: on_diagnostics,
                types.WORKSPACE_DIAGNOSTIC_REFRESH: on_refresh,
                types.WINDOW_SHOW_MESSAGE: lambda params: self.messages.append(params),
                types.WINDOW_LOG_MESSAGE: lambda params: self.log_messages.append(params),
                types.CLIENT_REGISTER_CAPABILITY: lambda params: self.registrations.extend(params.registrations),
            },
        )

    async def begin(self, capabilities, root):
        result = await self.initialize_session(types.InitializeParams(capabilities, root_uri=root.as_uri()))
        self.server = result.capabilities
        self.process = psutil.Process(self._server.pid)

    def tidy(self):
        for uri in list(self.texts):
            self.close(uri)
        self.messages.clear()
        self.log_messages.clear()

    def item(self, uri, text, language="python"):
        self.texts[uri] = text
        self.versions[uri] += 1
        return types.TextDocumentItem(uri, language, self.versions[uri], text)

    def open(self, path, text, language="python"):
        uri = path if isinstance(path, str) else path.as_uri()
        self.text_document_did_open(types.DidOpenTextDocumentParams(self.item(uri, text, language)))
        return uri

    def type(self, uri, text):
        document = types.VersionedTextDocumentIdentifier(self.item(uri, text).version, uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def save(self, uri):
        self.text_document_did_save(types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(uri)))

    def close(self, uri):
        del self.texts[uri]
        self.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))

    def history(self, uri):
        return [params for params in self.published if params.uri == uri]

    async def until(self, condition):
        for _ in range(SECONDS_BEFORE_GIVING_UP * 100):
            if condition():
                return
            await asyncio.sleep(0.01)
        raise AssertionError(f"it never happened; the last diagnostics were {self.published[-3:]}")

    async def shown(self, uri):
        """The pushed diagnostics for the present text."""
        await self.until(lambda: any(params.version == self.versions[uri] for params in self.history(uri)))
        return list(self.history(uri)[-1].diagnostics)

    async def comes_to_show(self, uri, *expected):
        await self.until(lambda: any(codes(last.diagnostics) == [*expected] for last in self.history(uri)[-1:]))

    async def pull(self, uri):
        params = types.DocumentDiagnosticParams(types.TextDocumentIdentifier(uri))
        return list((await self.text_document_diagnostic_async(params)).items)

    def ask_for_actions(self, uri, at=None, only=None, trigger=None):
        at = at or types.Range(types.Position(0, 0), types.Position(10_000, 0))
        context = types.CodeActionContext([], only, trigger)
        params = types.CodeActionParams(types.TextDocumentIdentifier(uri), at, context)
        return asyncio.wrap_future(self.text_document_code_action(params))

    async def actions(self, uri, at=None, only=None, trigger=None):
        return list(await self.ask_for_actions(uri, at, only, trigger))

    async def hover(self, uri, word):
        position = self.range_of(uri, word).start
        return await self.text_document_hover_async(types.HoverParams(types.TextDocumentIdentifier(uri), position))

    def after(self, action):
        """The texts that `action` changes, once it is applied."""
        changes = dict(action.edit.changes or {})
        for change in action.edit.document_changes or ():
            assert change.text_document.version == self.versions[change.text_document.uri]
            changes[change.text_document.uri] = change.edits
        texts = {uri: self.texts[uri] for uri in changes}
        for uri, edits in changes.items():
            spans = [
                (*self.span(self.texts[uri], edit.range), index, edit.new_text) for index, edit in enumerate(edits)
            ]
            for start, end, _, content in sorted(spans, reverse=True):
                texts[uri] = texts[uri][:start] + content + texts[uri][end:]
        return texts

    def text_at(self, uri, where):
        return self.texts[uri][slice(*self.span(self.texts[uri], where))]

    def range_of(self, uri, word):
        start, positions = self.texts[uri].index(word), self._positions(self.texts[uri])
        return types.Range(types.Position(*positions[start]), types.Position(*positions[start + len(word)]))

    def span(self, text, where):
        positions = self._positions(text)
        return [positions.index((edge.line, edge.character)) for edge in (where.start, where.end)]

    def _positions(self, text):
        """For each offset."""
        codec, width = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}[
            self.server.position_encoding
        ]
        positions = [(0, 0)]
        for offset, character in enumerate(text):
            line, column = positions[-1]
            ends_line = re.match(r"\n|\r(?!\n)", text[offset : offset + 2])
            units = len(character.encode(codec, "surrogatepass")) // width
            positions.append((line + 1, 0) if ends_line else (line, column + units))
        return positions


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]
