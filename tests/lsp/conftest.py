"""Starting a server takes seconds, so the tests share one for each kind of client."""

import sys

import pytest
import pytest_lsp
from lsprotocol import types

from tests.lsp.editor import Editor

SERVER = pytest_lsp.ClientServerConfig([sys.executable, "-m", "torchlint", "server"], client_factory=Editor)

NOTEBOOKS = types.NotebookDocumentClientCapabilities(types.NotebookDocumentSyncClientCapabilities())
VERSIONED_EDITS = types.WorkspaceEditClientCapabilities(document_changes=True)


def _session(capabilities):
    @pytest_lsp.fixture(config=SERVER, scope="session")
    async def session(client: Editor, tmp_path_factory):
        await client.begin(capabilities, tmp_path_factory.getbasetemp())
        yield
        await client.shutdown_session()
        assert client._server.returncode == 0

    return session


pushed_utf16 = _session(
    types.ClientCapabilities(
        workspace=types.WorkspaceClientCapabilities(
            workspace_edit=VERSIONED_EDITS,
            did_change_watched_files=types.DidChangeWatchedFilesClientCapabilities(dynamic_registration=True),
        ),
        notebook_document=NOTEBOOKS,
    )
)
# It can pull, but can't be told to pull again. Its edits have no versions.
pushed_utf8 = _session(pytest_lsp.client_capabilities("neovim@v0.11"))
pulling_utf32 = _session(
    types.ClientCapabilities(
        workspace=types.WorkspaceClientCapabilities(
            workspace_edit=VERSIONED_EDITS,
            diagnostics=types.DiagnosticWorkspaceClientCapabilities(refresh_support=True),
        ),
        text_document=types.TextDocumentClientCapabilities(diagnostic=types.DiagnosticClientCapabilities()),
        notebook_document=NOTEBOOKS,
        general=types.GeneralClientCapabilities(position_encodings=["utf-32"]),
    )
)


def _borrowed(client):
    yield client
    unread = [*client.messages, *client.log_messages]
    client.tidy()
    assert unread == []


@pytest.fixture
def editor(pushed_utf16):
    yield from _borrowed(pushed_utf16)


@pytest.fixture
def puller(pulling_utf32):
    yield from _borrowed(pulling_utf32)


@pytest.fixture(params=["utf-8", "utf-16", "utf-32"])
def any_editor(request, pushed_utf8, pushed_utf16, pulling_utf32):
    clients = {client.server.position_encoding: client for client in (pushed_utf8, pushed_utf16, pulling_utf32)}
    yield from _borrowed(clients[request.param])


@pytest.fixture
def project(tmp_path):
    """Only these rules are on, so that a new rule doesn't change what the tests see."""
    (tmp_path / "pyproject.toml").write_text('[tool.torchlint]\nselect = ["TL201", "TL202", "TL401", "TL505"]\n')
    return tmp_path
