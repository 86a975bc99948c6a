import json
import subprocess
import sys

import pytest
from lsprotocol import types

from tests.lsp.editor import MODEL, STRING_IDENTITY, codes

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def findings(client, uri):
    return await (client.pull(uri) if client.server.diagnostic_provider else client.shown(uri))


async def test_follow_an_unsaved_buffer_from_open_to_close(editor, project):
    (project / "a.py").write_text("x = 1\n")
    uri = editor.open(project / "a.py", STRING_IDENTITY)
    assert codes(await editor.shown(uri)) == ["TL401"]
    editor.type(uri, MODEL)
    assert codes(await editor.shown(uri)) == ["TL202"]
    editor.save(uri)
    await editor.until(lambda: len(editor.history(uri)) == 3)
    editor.close(uri)
    await editor.comes_to_show(uri)
    assert (project / "a.py").read_text() == "x = 1\n"


async def test_a_diagnostic_is_complete(editor, project):
    uri = editor.open(project / "naïve model.py", f"{MODEL}torch.cuda.init()\n")
    (found,) = await editor.shown(uri)
    assert (found.code, found.source, found.severity) == ("TL202", "torchlint", types.DiagnosticSeverity.Error)
    assert "makes a tensor on the CPU" in found.message
    assert "\nhelp: Make it on the device" in found.message
    (related,) = found.related_information
    assert (related.location.uri, editor.text_at(uri, related.location.range)) == (uri, "x * mask")


async def test_warnings_keep_their_severity(editor, tmp_path):
    (tmp_path / "torchlint.toml").write_text('select = ["TL002", "TL401"]\n')
    (found,) = await editor.shown(editor.open(tmp_path / "a.py", "x = 1  # torchlint: ignore[TL401]\n"))
    assert (found.code, found.severity) == ("TL002", types.DiagnosticSeverity.Warning)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
async def test_positions_survive_emoji_form_feeds_and_line_ends(any_editor, project, line_end):
    text = "\f\n# \u2028 \x85 😀\n" + MODEL.replace("mask = ", 'note = "😀é\f\u2028"; mask = ')
    text = text.replace("x * mask", '"🐍", x * mask').replace("\n", line_end)
    uri = any_editor.open(project / "a.py", text)
    (found,) = await findings(any_editor, uri)
    assert any_editor.text_at(uri, found.range) == "torch.ones(3)"
    assert any_editor.text_at(uri, found.related_information[0].location.range) == "x * mask"
    fix, ignore, fix_all = await any_editor.actions(uri, found.range)
    assert any_editor.after(fix) == any_editor.after(fix_all) == {uri: text.replace("(3)", "(3, device=x.device)")}
    assert any_editor.after(ignore) == {uri: text.replace("(3)", "(3)  # torchlint: ignore[TL202]")}


@pytest.mark.parametrize("start", ["\ufeff", 's = "\ud83d"; '])
async def test_positions_survive_a_bom_and_half_an_emoji(any_editor, project, start):
    if start != "\ufeff" and any_editor.server.position_encoding == "utf-8":
        start = 's = "\ufffd"; '  # Such a client can't hold the other.
    uri = any_editor.open(project / "a.py", f'{start}same = input() is "y"')
    (fix, *_) = await any_editor.actions(uri)
    assert any_editor.after(fix) == {uri: f'{start}same = input() == "y"'}


async def test_a_related_location_may_be_in_another_file(any_editor, tmp_path):
    helper = '\f\r\ndef flip(x):\r\n    return "😀" if x.sum() > 0 else -x\r\n'
    (tmp_path / "helper.py").write_bytes(helper.encode())
    text = "import torch\nfrom helper import flip\n"
    text += "@torch.compile(fullgraph=True)\ndef f(x: torch.Tensor): return flip(x)"
    (found,) = await findings(any_editor, any_editor.open(tmp_path / "a.py", text))
    there = found.related_information[0].location
    assert there.uri == (tmp_path / "helper.py").as_uri()
    assert helper[slice(*any_editor.span(helper, there.range))] == "x.sum() > 0"


async def test_a_client_gets_push_or_pull_and_never_both(puller, pushed_utf8, project):
    uri = puller.open(project / "a.py", STRING_IDENTITY)
    assert codes(await puller.pull(uri)) == ["TL401"]
    puller.type(uri, MODEL)
    assert codes(await puller.pull(uri)) == ["TL202"]
    puller.close(uri)
    assert await puller.pull(uri) == []
    assert puller.published == []
    assert pushed_utf8.server.diagnostic_provider is None


async def test_a_buffer_without_a_file_is_linted(editor):
    assert "TL401" in codes(await editor.shown(editor.open("untitled:Untitled-1", STRING_IDENTITY)))


async def test_other_languages_are_left_alone(puller, project):
    assert await puller.pull(puller.open(project / "notes.md", "# Not Python (", "markdown")) == []


async def test_findings_are_those_of_the_command_line(puller, tmp_path):
    (tmp_path / "torchlint.toml").write_text(
        'extend-exclude = ["vendor"]\nmax-file-size = 500\nbaseline = "accepted.json"\n'
        'per-file-ignores = {"loose.py" = ["TL401"]}\n'
    )
    files = {
        "old.py": STRING_IDENTITY,
        "loose.py": MODEL + STRING_IDENTITY,
        "vendor/deep/copied.py": MODEL,
        "large.py": MODEL * 9,
        "broken.py": "def f(:\n",
        "silenced.py": "# torchlint: file-ignore[TL2]\n" + MODEL + STRING_IDENTITY,
    }
    (tmp_path / "vendor/deep").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-m", "torchlint"]
    subprocess.run([*command, "old.py", "--write-baseline", "accepted.json"], cwd=tmp_path, check=True)
    files["old.py"] += 'new = input() is "y"\n'
    (tmp_path / "old.py").write_text(files["old.py"])
    report = subprocess.run([*command, "--output-format", "json"], cwd=tmp_path, capture_output=True).stdout
    expected = [
        (one["filename"], one["code"], one["location"]["row"], one["location"]["column"], one["message"])
        for one in json.loads(report)
    ]
    served = [
        (str(path), one.code, one.range.start.line + 1, one.range.start.character + 1, one.message.split("\n")[0])
        for path in sorted(tmp_path / name for name in files)
        for one in await puller.pull(puller.open(path, path.read_text()))
    ]
    assert served == expected
    assert {"TL001", "TL202", "TL401"} <= {code for _, code, *_ in served}
    old = (tmp_path / "old.py").as_uri()
    (fix_all,) = await puller.actions(old, only=["source.fixAll"])
    assert puller.after(fix_all) == {old: STRING_IDENTITY + 'new = input() == "y"\n'}


async def test_an_installed_package_outside_the_workspace_is_left_alone(puller, tmp_path_factory):
    outside = tmp_path_factory.getbasetemp().parent / "not-created"
    assert await puller.pull(puller.open(outside / "site-packages/acme/a.py", STRING_IDENTITY)) == []
    assert "TL401" in codes(await puller.pull(puller.open(outside / "a.py", STRING_IDENTITY)))
