"""What happens outside a buffer reaches its findings."""

import json

import pytest
from lsprotocol import types

from tests.lsp.editor import MODEL, STRING_IDENTITY, codes

pytestmark = pytest.mark.asyncio(loop_scope="session")

# A bug only in a module: nothing else has an evaluation mode.
DERIVED = """import torch
from base import Base


class Net(Base):
    def forward(self, x):
        return torch.nn.functional.dropout(x, 0.5)
"""
MODULE_BASE = "from torch import nn\n\n\nclass Base(nn.Module):\n    pass\n"
PLAIN_BASE = "class Base:\n    pass\n"


def write(editor, path, text, event=types.FileChangeType.Changed):
    path.write_text(text)
    editor.workspace_did_change_watched_files(
        types.DidChangeWatchedFilesParams([types.FileEvent(path.as_uri(), event)])
    )


async def test_new_settings_apply_even_if_the_editor_does_not_tell(editor, project):
    uri = editor.open(project / "a.py", MODEL + STRING_IDENTITY)
    await editor.comes_to_show(uri, "TL202", "TL401")
    write(editor, project / "pyproject.toml", '[tool.torchlint]\nselect = ["TL401"]\n')
    await editor.comes_to_show(uri, "TL401")
    (project / "torchlint.toml").write_text('select = ["TL202"]\n')
    await editor.comes_to_show(uri, "TL202")


async def test_every_file_that_declares_torch_is_watched(editor, project):
    (project / "torchlint.toml").write_text('select = ["TL105"]\n')
    (project / "requirements.txt").write_text("-r base.txt\n")
    (project / "base.txt").write_text("torch>=2.1\n")
    uri = editor.open(project / "a.py", "import torch\nstate = torch.load(path)\n")
    await editor.comes_to_show(uri, "TL105")
    (project / "base.txt").write_text("torch>=2.7\n")
    await editor.comes_to_show(uri)
    (project / "environment.yml").write_text("dependencies: [pytorch=2.1]\n")
    await editor.comes_to_show(uri, "TL105")


async def test_a_change_that_a_code_action_met_first_is_still_shown(editor, project):
    uri = editor.open(project / "a.py", STRING_IDENTITY)
    await editor.comes_to_show(uri, "TL401")
    (project / "torchlint.toml").write_text('select = ["TL202"]\n')
    assert await editor.actions(uri) == []
    await editor.comes_to_show(uri)


async def test_a_new_baseline_applies(editor, project):
    (project / "torchlint.toml").write_text('baseline = "accepted.json"\n')
    (project / "accepted.json").write_text('{"version": 1, "findings": []}')
    uri = editor.open(project / "a.py", STRING_IDENTITY)
    (found,) = await editor.shown(uri)
    entry = {"path": "a.py", "code": "TL401", "scope": "is_neg", "source": editor.text_at(uri, found.range)}
    write(editor, project / "accepted.json", json.dumps({"version": 1, "findings": [entry]}))
    await editor.comes_to_show(uri)


async def test_bad_settings_are_shown_once_with_their_cause(editor, project):
    settings = project / "torchlint.toml"
    for _ in range(2):  # The same mistake made again is news again.
        settings.write_text('selct = ["TL401"]\n')
        uris = [editor.open(project / name, STRING_IDENTITY) for name in ("a.py", "b.py")]
        editor.type(uris[0], STRING_IDENTITY * 2)
        assert [await editor.shown(uri) for uri in uris] == [[], []]
        assert await editor.actions(uris[0]) == []
        (message,) = editor.messages
        assert message.type == types.MessageType.Error
        assert all(part in message.message for part in (str(settings), "selct", "select"))
        editor.messages.clear()
        write(editor, settings, 'select = ["TL401"]\n')
        await editor.comes_to_show(uris[0], "TL401", "TL401")
        await editor.comes_to_show(uris[1], "TL401")


async def test_a_base_class_is_read_from_its_unsaved_buffer(editor, project):
    (project / "base.py").write_text(PLAIN_BASE)
    uri = editor.open(project / "net.py", DERIVED)
    assert await editor.shown(uri) == []
    base = editor.open(project / "base.py", PLAIN_BASE)
    editor.type(base, MODULE_BASE)
    await editor.comes_to_show(uri, "TL505")
    editor.close(base)
    await editor.comes_to_show(uri)


async def test_a_buffer_stands_in_under_any_name_of_its_file(puller, project):
    (project / "real.py").write_text(PLAIN_BASE)
    (project / "base.py").symlink_to("real.py")
    puller.open(project / "real.py", MODULE_BASE)
    assert codes(await puller.pull(puller.open(project / "net.py", DERIVED))) == ["TL505"]


async def test_a_base_class_on_disk_may_appear_and_change(editor, project):
    await editor.until(lambda: editor.registrations)
    assert editor.registrations[0].method == types.WORKSPACE_DID_CHANGE_WATCHED_FILES
    uri = editor.open(project / "net.py", DERIVED)
    await editor.comes_to_show(uri, "TL505")  # With a `forward`, an unknown base counts as a module.
    write(editor, project / "base.py", PLAIN_BASE, types.FileChangeType.Created)
    await editor.comes_to_show(uri)
    (project / "base.py").write_text(MODULE_BASE)
    await editor.comes_to_show(uri, "TL505")


async def test_the_first_save_of_a_module_makes_it_importable(editor, project):
    base = editor.open(project / "base.py", PLAIN_BASE)
    uri = editor.open(project / "net.py", DERIVED)
    await editor.comes_to_show(uri, "TL505")
    (project / "base.py").write_text(PLAIN_BASE)
    editor.save(base)
    await editor.comes_to_show(uri)


async def test_an_import_that_leads_back_to_the_buffer_sees_its_new_text(puller, project):
    (project / "base.py").write_text("from net import Root\n\n\nclass Base(Root):\n    pass\n")
    (project / "net.py").touch()
    uri = puller.open(project / "net.py", PLAIN_BASE.replace("Base", "Root") + DERIVED)
    assert await puller.pull(uri) == []
    puller.type(uri, MODULE_BASE.replace("Base", "Root") + DERIVED)
    assert codes(await puller.pull(uri)) == ["TL505"]


async def test_a_pulling_client_is_told_to_pull_again(puller, project):
    (project / "base.py").write_text(PLAIN_BASE)
    uri = puller.open(project / "net.py", DERIVED)
    assert await puller.pull(uri) == []
    before = puller.refreshes
    puller.open(project / "base.py", MODULE_BASE)
    await puller.until(lambda: puller.refreshes > before)
    assert codes(await puller.pull(uri)) == ["TL505"]


async def test_a_change_leaves_unrelated_buffers_alone(editor, project):
    (project / "base.py").write_text(PLAIN_BASE)
    # Any file may set the default device, so this finding rests on a search of the project.
    net = "import torch\nclass Other(torch.nn.Module):\n    def forward(self, x): return x + torch.ones(3)\n"
    unrelated = editor.open(project / "other.py", net)
    await editor.comes_to_show(unrelated, "TL202")
    uri = editor.open(project / "net.py", DERIVED)
    await editor.shown(uri)
    editor.open(project / "base.py", MODULE_BASE)
    await editor.comes_to_show(uri, "TL505")
    assert len(editor.history(unrelated)) == 1


async def test_an_edit_to_a_helper_reaches_its_caller(editor, project):
    helper = "import torch\ndef ramp(x):\n    return torch.arange(3, device=x.device)\n"
    (project / "helper.py").write_text(helper)
    net = "import torch\nfrom helper import ramp\nclass Net(torch.nn.Module):\n"
    uri = editor.open(project / "net.py", net + "    def forward(self, x): return x + ramp(x)\n")
    await editor.comes_to_show(uri)
    editor.open(project / "helper.py", helper.replace(", device=x.device", ""))
    await editor.comes_to_show(uri, "TL202")


async def test_a_store_in_any_file_of_the_project_is_noticed(editor, project):
    (project / "torchlint.toml").write_text('select = ["TL510"]\n')
    net = "import torch\nclass Net(torch.nn.Module):\n    def __init__(self): print(self.scale)\n"
    uri = editor.open(project / "net.py", net)
    await editor.comes_to_show(uri, "TL510")
    (project / "train.py").write_text("from net import Net\nNet.scale = 2\n")
    await editor.comes_to_show(uri)
    editor.open(project / "train.py", "from net import Net\n")
    await editor.comes_to_show(uri, "TL510")


async def test_a_store_in_a_large_project_is_noticed_after_the_typing(editor, project):
    (project / "torchlint.toml").write_text('select = ["TL510"]\n')
    for number in range(300):
        (project / f"part_{number}.py").write_text("")
    net = "import torch\nclass Net(torch.nn.Module):\n    def __init__(self): print(self.scale)\n"
    uri = editor.open(project / "net.py", net)
    await editor.comes_to_show(uri, "TL510")
    (project / "part_7.py").write_text("from net import Net\nNet.scale = 2\n")
    editor.type(uri, f"{net}\n")
    await editor.comes_to_show(uri)
