"""While a line doesn't parse, the other findings stay."""

import pytest

from tests.lsp.editor import MODEL, STRING_IDENTITY, codes
from tests.lsp.test_notebooks import CLASS, IMPORTS, Notebook

pytestmark = pytest.mark.asyncio(loop_scope="session")

TEXT = f"{MODEL}\n\n{STRING_IDENTITY}"


def underlined(editor, uri, diagnostics):
    return [editor.text_at(uri, found.range) for found in diagnostics if found.code != "TL001"]


@pytest.mark.parametrize("was_whole", [True, False])
@pytest.mark.parametrize("line", ["y = x.", "y = torch.cat([x,", "if x", "y = 'abc", "for a in b:", "def "])
async def test_the_findings_move_with_their_lines(puller, project, line, was_whole):
    broken = TEXT.replace("        return x", f"        {line}\n        return x")
    uri = puller.open(project / "a.py", TEXT if was_whole else broken)
    await puller.pull(uri)
    puller.type(uri, f"\n{broken}")
    shown = await puller.pull(uri)
    assert underlined(puller, uri, shown) == ["torch.ones(3)", 'label is "neg"']
    assert puller.text_at(uri, shown[0].related_information[0].location.range) == "x * mask"
    (failure,) = [found for found in shown if found.code == "TL001"]
    assert "extend-exclude" not in failure.message


async def test_a_finding_goes_with_its_line_and_its_fix_waits(editor, project):
    uri = editor.open(project / "a.py", TEXT)
    await editor.shown(uri)
    editor.type(uri, TEXT.replace("ones(3)", "ones(3, device="))
    assert underlined(editor, uri, await editor.shown(uri)) == ['label is "neg"']
    assert [action.title for action in await editor.actions(uri)] == ["Ignore TL401 on this line"]
    editor.type(uri, TEXT.replace("ones(3)", "ones(3, device=x.device)"))
    assert codes(await editor.shown(uri)) == ["TL401"]
    assert (await editor.actions(uri))[0].is_preferred


async def test_a_half_typed_cell_still_gives_its_imports(editor, project):
    with Notebook(editor, project / "a.ipynb", IMPORTS, CLASS) as notebook:
        imports, model = notebook.cells
        await editor.comes_to_show(model, "TL202")
        notebook.replace(imports, "import nn", "import nn\nimport ")
        await editor.comes_to_show(imports, "TL001")
        assert codes(await editor.shown(model)) == ["TL202"]


async def test_importers_keep_their_findings(puller, project):
    base = "import torch\nclass Base(torch.nn.Module): ...\ndef mask():\n    return torch.ones(3)\n"
    (project / "base.py").write_text(base)
    net = "from base import *\nclass Net(Base):\n    def forward(self, x):\n        return x.relu() * mask()\n"
    base_uri, net_uri = puller.open(project / "base.py", base), puller.open(project / "net.py", net)
    await puller.pull(base_uri)
    puller.type(base_uri, f"{base}def ")
    assert "TL001" in codes(await puller.pull(base_uri))
    assert codes(await puller.pull(net_uri)) == ["TL202"]
