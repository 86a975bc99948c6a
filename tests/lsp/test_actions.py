import re

import pytest
from lsprotocol import types

from tests.lsp.editor import MODEL, STRING_IDENTITY, codes

pytestmark = pytest.mark.asyncio(loop_scope="session")

FIX_ALL = "source.fixAll.torchlint"
# It meets no tensor, so the device in its fix is a guess.
# Beside torch, a caller may pass an array.
WITH_TYPE_GUARD = STRING_IDENTITY.replace("label is ", "isinstance(label, str) and label == ")
GUESSED = """import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = torch.nn.Linear(3, 3)

    def forward(self, count: int):
        return torch.ones(count).cuda()
"""


async def test_a_safe_fix_is_preferred_and_ends_the_finding(editor, project):
    uri = editor.open(project / "a.py", STRING_IDENTITY)
    (found,) = await editor.shown(uri)
    fix, ignore = await editor.actions(uri, found.range, only=["quickfix"])
    assert (fix.is_preferred, ignore.is_preferred, [*fix.diagnostics]) == (True, False, [found])
    assert ignore.title == "Ignore TL401 on this line"
    assert editor.after(fix) == {uri: STRING_IDENTITY.replace(" is ", " == ")}
    editor.type(uri, editor.after(fix)[uri])
    assert await editor.shown(uri) == []


@pytest.mark.parametrize("setting", ["", "unsafe-fixes = true"])
async def test_an_unsafe_fix_is_labelled_never_preferred_and_not_in_fix_all(editor, project, setting):
    with (project / "pyproject.toml").open("a") as file:
        file.write(setting)
    uri = editor.open(project / "a.py", GUESSED + STRING_IDENTITY)
    fix, _, fix_all = await editor.actions(uri, editor.range_of(uri, "torch.ones"))
    assert fix.title.endswith("(TL201, unsafe)")
    assert not fix.is_preferred
    assert editor.after(fix_all) == {uri: GUESSED + WITH_TYPE_GUARD}


@pytest.mark.parametrize(
    ("only", "trigger", "kinds"),
    [
        (None, None, ["quickfix", "quickfix", FIX_ALL]),
        (None, types.CodeActionTriggerKind.Automatic, ["quickfix", "quickfix"]),
        (["quickfix"], None, ["quickfix", "quickfix"]),
        (["source"], None, [FIX_ALL]),
        (["source.fixAll"], types.CodeActionTriggerKind.Automatic, [FIX_ALL]),
        ([FIX_ALL], None, [FIX_ALL]),
        (["source.fixAll.ruff", "source.fix", "source.organizeImports", "refactor"], None, []),
    ],
)
async def test_only_the_kinds_asked_for_are_offered(editor, project, only, trigger, kinds):
    uri = editor.open(project / "a.py", STRING_IDENTITY)
    assert [action.kind for action in await editor.actions(uri, only=only, trigger=trigger)] == kinds


async def test_the_cursor_chooses_the_finding(editor, project):
    uri = editor.open(project / "a.py", 'a = input()\nb = [a is "x", a is "y"]\n')
    assert await editor.actions(uri, editor.range_of(uri, "input"), only=["quickfix"]) == []
    fix, _ = await editor.actions(uri, editor.range_of(uri, 'is "y"'), only=["quickfix"])
    assert editor.after(fix)[uri].endswith('[a is "x", a == "y"]\n')
    assert len(await editor.actions(uri, editor.range_of(uri, "b"), only=["quickfix"])) == 4


async def test_fix_all_touches_only_the_lines_that_it_fixes(editor, project):
    silenced = 'kept = input() is "y"  # noqa: TL401\n'
    uri = editor.open(project / "a.py", MODEL + silenced + STRING_IDENTITY.rstrip())
    (fix_all,) = await editor.actions(uri, only=[FIX_ALL])
    fixed = MODEL.replace("(3)", "(3, device=x.device)") + silenced + WITH_TYPE_GUARD.rstrip()
    assert editor.after(fix_all) == {uri: fixed}
    assert [edit.range.start.line for edit in fix_all.edit.document_changes[0].edits] == [6, 10]


async def test_an_unfixable_rule_can_only_be_ignored(editor, tmp_path):
    (tmp_path / "torchlint.toml").write_text('unfixable = ["TL401"]\n')
    uri = editor.open(tmp_path / "a.py", STRING_IDENTITY)
    assert [action.title for action in await editor.actions(uri)] == ["Ignore TL401 on this line"]


@pytest.mark.parametrize(
    "layout",
    [
        'b = a is "x"§',
        'b = a is "x"  # type: ignore§\n',
        'b = a is "x"  # noqa: E501§\n',
        'b = a is "x"  # torchlint: ignore[TL201, TL401] why\n',
        '# torchlint: ignore[TL201, TL401]\nb = a is "x"\n',
        'b = [\n    1,\n    a is "x",§\n]\n',
        'b = a is "x" or \\\n    a§\n',
        'b = a is "x", """one\ntwo"""§\n',
        'b = a is "x", "one\\\ntwo"§\n',
        "b = a is 'x', f'''{(\n1)}'''§\n",
        'if a is "x": pass§\n',
        'b = "#", a is "x"§\n',
    ],
)
async def test_ignoring_writes_a_comment_that_works(puller, project, layout):
    uri = puller.open(project / "a.py", "a = input()\n" + layout.replace("§", "").replace(", TL401", ""))
    (ignore,) = [action for action in await puller.actions(uri, only=["quickfix"]) if "Ignore" in action.title]
    assert puller.after(ignore) == {uri: "a = input()\n" + layout.replace("§", "  # torchlint: ignore[TL401]")}
    assert await puller.pull(puller.open(project / "b.py", puller.after(ignore)[uri])) == []


async def test_a_syntax_error_offers_nothing(editor, project):
    uri = editor.open(project / "a.py", "def f(:\n")
    assert codes(await editor.shown(uri)) == ["TL001"]
    assert await editor.actions(uri) == []


async def test_hover_explains_the_rules_in_a_suppression(any_editor, project):
    text = 's = "😀 # noqa: TL201"  # torchlint: ignore[TL401, missing-device, TL20, TL999] why\n'
    text += "t = 1  # noqa: E501,TL202\n"
    uri = any_editor.open(project / "a.py", text)
    hover = await any_editor.hover(uri, "401")
    assert hover.contents.value.startswith("# string-identity (TL401)")
    assert any_editor.text_at(uri, hover.range) == "TL401"
    for word in ("missing-device", "TL202\n"):
        assert "## Why it matters" in (await any_editor.hover(uri, word)).contents.value
    assert "- **TL202** A tensor" in (await any_editor.hover(uri, "TL20,")).contents.value
    for word in ("s = ", "TL201", "TL999", "why", "E501"):
        assert await any_editor.hover(uri, word) is None


async def test_hover_explains_the_findings_under_the_cursor(editor, project):
    uri = editor.open(project / "a.py", MODEL.replace("ones(3)", "ones(3 + (input() is '😀'))"))
    await editor.shown(uri)
    hover = await editor.hover(uri, "ones")
    assert hover.contents.value.startswith("# missing-device (TL202)")
    assert "## Why it matters" in hover.contents.value
    nested = await editor.hover(uri, "input")
    assert re.findall(r"^# .* \((TL\d+)\)$", nested.contents.value, re.MULTILINE) == ["TL401", "TL202"]
    assert editor.text_at(uri, nested.range) == "input() is '😀'"
    assert await editor.hover(uri, "forward") is None
