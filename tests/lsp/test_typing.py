"""Typing never waits for the linter, and nothing that is typed brings the server down."""

import asyncio
import subprocess
import sys
import time

import pytest
from lsprotocol import types

from tests.lsp.editor import MODEL, STRING_IDENTITY, codes
from torchlint.lsp import process

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def worker_of(editor, project):
    await editor.shown(editor.open(project / "warm_up.py", ""))
    return editor.process.children(recursive=True)[-1]


async def test_a_burst_of_keystrokes_is_linted_once(editor, project):
    worker = await worker_of(editor, project)
    uri = editor.open(project / "a.py", "")
    await editor.shown(uri)
    worker.suspend()  # However slowly the keystrokes arrive, none can be answered before the last.
    for length in range(len(MODEL) + 1):
        editor.type(uri, MODEL[:length])
    assert await editor.hover(uri, "import") is None
    worker.resume()
    assert codes(await editor.shown(uri)) == ["TL202"]
    assert [params.version for params in editor.history(uri)] == [1, editor.versions[uri]]


async def test_what_was_worked_out_for_an_older_text_is_dropped(editor, project):
    worker = await worker_of(editor, project)
    worker.suspend()
    uri = editor.open(project / "a.py", STRING_IDENTITY)
    stale_actions = editor.ask_for_actions(uri)
    assert await editor.hover(uri, "label") is None  # The server answers while the linter is stuck.
    editor.type(uri, MODEL)
    assert await editor.hover(uri, "import") is None
    worker.resume()
    assert not await stale_actions
    await editor.shown(uri)
    assert [(params.version, codes(params.diagnostics)) for params in editor.history(uri)] == [(2, ["TL202"])]


async def test_an_action_is_made_for_the_text_just_typed(editor, project):
    uri = editor.open(project / "a.py", STRING_IDENTITY)
    await editor.shown(uri)
    editor.type(uri, "\n\n" + STRING_IDENTITY)
    fix, *_ = await editor.actions(uri)
    assert fix.edit.document_changes[0].text_document.version == 2
    assert editor.after(fix) == {uri: "\n\n" + STRING_IDENTITY.replace(" is ", " == ")}


async def test_half_typed_code_gives_no_pop_up(editor, project):
    text = MODEL + 's = f"{x!r:>{3}}" """doc"""  # torchlint: ignore[TL401]\n'
    uri = editor.open(project / "a.py", "")
    seen = set()
    for length in range(0, len(text), 5):
        editor.type(uri, text[:length])
        await editor.actions(uri)
        editor.save(uri)
        seen.update(codes(await editor.shown(uri)))
    assert seen == {"TL001", "TL202"}
    assert editor.messages == []


@pytest.mark.parametrize(
    "text",
    ["x = " + "[" * 50_000 + "]" * 50_000, "x = a" + " + a" * 200_000, "x = a" + ".f()" * 50_000, "x = \0"],
    ids=["lists", "terms", "calls", "null"],
)
async def test_input_that_would_crash_libcst_is_reported(editor, project, text):
    uri = editor.open(project / "a.py", text)
    assert codes(await editor.shown(uri)) == ["TL001"]
    editor.type(uri, STRING_IDENTITY)
    assert codes(await editor.shown(uri)) == ["TL401"]


async def test_the_server_outlives_its_worker(editor, project):
    worker = await worker_of(editor, project)
    worker.suspend()
    uri = editor.open(project / "a.py", STRING_IDENTITY)
    for _ in range(20):  # Time for the job to reach the worker.
        await editor.hover(uri, "label")
    worker.kill()
    (found,) = await editor.shown(uri)
    assert (found.code, "died" in found.message) == ("TL001", True)
    editor.type(uri, MODEL)
    assert codes(await editor.shown(uri)) == ["TL202"]


async def test_a_long_job_that_nobody_waits_for_is_stopped(monkeypatch):
    monkeypatch.setattr(process, "_SECONDS_OF_PATIENCE", 0.01)
    with process.Worker() as worker:
        with pytest.raises(process.WorkerDied):
            await worker.call(lambda: False, time.sleep, 600)
        assert await worker.call(lambda: True, print, "not in the pipe") is None
        with pytest.raises(process.JobFailed, match="ValueError"):
            await worker.call(lambda: True, int, "x")


async def test_messages_about_what_is_not_open_are_harmless(editor, project):
    uri = (project / "never_opened.py").as_uri()
    editor.type(uri, STRING_IDENTITY)
    editor.save(uri)
    assert await editor.actions(uri) == []
    assert await editor.hover(uri, "label") is None
    editor.open(uri, STRING_IDENTITY)
    far_away = types.HoverParams(types.TextDocumentIdentifier(uri), types.Position(99, 99))
    assert await editor.text_document_hover_async(far_away) is None


async def test_a_malformed_message_goes_to_the_log(editor):
    body = b'{"jsonrpc": "2.0", "method": "textDocument/didOpen", "params": {}}'
    editor._server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    await editor.until(lambda: editor.log_messages)
    editor.log_messages.clear()


async def test_the_worker_imports_nothing_from_the_project(project, monkeypatch):
    for name in ("pickle", "signal", "libcst", "torchlint"):
        (project / f"{name}.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(project)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])
    with process.Worker() as worker:
        assert await worker.call(lambda: True, abs, -1) == 1


async def test_the_server_ends_with_its_editor():
    """The worker shares standard error, so this returns only when both have gone."""
    command = [sys.executable, "-m", "torchlint", "server"]
    ended = await asyncio.to_thread(subprocess.run, command, input=b"", capture_output=True, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr) == (1, b"", b"")
