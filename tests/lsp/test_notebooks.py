import pytest
from lsprotocol import types

from tests.lsp.editor import MODEL, codes

pytestmark = pytest.mark.asyncio(loop_scope="session")

IMPORTS, CLASS = MODEL.rstrip().split("\n\n\n")
COMPARISON = '%matplotlib inline\r\nface = "😀\f"; same = input() is "y"'


class Notebook:
    def __init__(self, editor, path, *texts):
        self.editor = editor
        self.uri = path.as_uri()
        self.made = 0
        items = [self._item(text) for text in texts]
        self.cells = [item.uri for item in items]
        notebook = types.NotebookDocument(self.uri, "jupyter-notebook", 1, [_cell(item) for item in items])
        editor.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))

    def _item(self, text):
        self.made += 1
        uri = f"{self.uri.replace('file://', 'vscode-notebook-cell:')}#W{self.made}%3D"
        return self.editor.item(uri, text, "markdown" if text.startswith("Prose") else "python")

    def _change(self, **changes):
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**changes))
        identifier = types.VersionedNotebookDocumentIdentifier(2, self.uri)
        self.editor.notebook_document_did_change(types.DidChangeNotebookDocumentParams(identifier, event))

    def replace(self, cell, old, new):
        change = types.TextDocumentContentChangePartial(self.editor.range_of(cell, old), new)
        version = self.editor.item(cell, self.editor.texts[cell].replace(old, new, 1)).version
        document = types.VersionedTextDocumentIdentifier(version, cell)
        self._change(text_content=[types.NotebookDocumentCellContentChanges(document, [change])])

    def splice(self, start, count, *texts):
        items = [self._item(text) for text in texts]
        closed = [types.TextDocumentIdentifier(uri) for uri in self.cells[start : start + count]]
        self.cells[start : start + count] = [item.uri for item in items]
        array = types.NotebookCellArrayChange(start, count, [_cell(item) for item in items])
        self._change(structure=types.NotebookDocumentCellChangeStructure(array, items, closed))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        cells = [types.TextDocumentIdentifier(uri) for uri in self.cells]
        params = types.DidCloseNotebookDocumentParams(types.NotebookDocumentIdentifier(self.uri), cells)
        self.editor.notebook_document_did_close(params)


def _cell(item):
    kind = types.NotebookCellKind.Code if item.language_id == "python" else types.NotebookCellKind.Markup
    return types.NotebookCell(kind, item.uri)


async def test_cells_share_their_imports_and_keep_their_own_positions(editor, project):
    assert editor.server.notebook_document_sync
    with Notebook(editor, project / "a.ipynb", IMPORTS, "Prose is 'x' (", "def broken(:", CLASS) as notebook:
        imports, prose, broken, model = notebook.cells
        (found,) = await editor.shown(model)
        assert editor.text_at(model, found.range) == "torch.ones(3)"
        assert found.related_information[0].location.uri == model
        assert (await editor.shown(imports), codes(await editor.shown(broken))) == ([], ["TL001"])
        assert editor.history(prose) == []
    await editor.comes_to_show(model)
    await editor.comes_to_show(broken)


async def test_partial_edits_and_actions_land_in_the_right_place(editor, project):
    with Notebook(editor, project / "a.ipynb", "x = 1", COMPARISON) as notebook:
        cell = notebook.cells[1]
        notebook.replace(cell, "same", "is_yes")
        notebook.replace(cell, '"y"', '"yes"')
        text = editor.texts[cell]
        fix, ignore = await editor.actions(cell, only=["quickfix"])
        assert editor.after(fix) == {cell: text.replace(" is ", " == ")}
        assert editor.after(ignore) == {cell: text + "  # torchlint: ignore[TL401]"}
        notebook.replace(cell, '"yes"', '"yes"  # noqa: TL401')
        assert await editor.shown(cell) == []
        assert editor.text_at(cell, (await editor.hover(cell, "TL401")).range) == "TL401"


async def test_cells_come_and_go(editor, project):
    with Notebook(editor, project / "a.ipynb", CLASS, COMPARISON) as notebook:
        model, comparison = notebook.cells
        assert (await editor.shown(model), codes(await editor.shown(comparison))) == ([], ["TL401"])
        notebook.splice(0, 0, IMPORTS)
        await editor.comes_to_show(model, "TL202")
        notebook.splice(2, 1)
        await editor.comes_to_show(comparison)


async def test_fix_all_covers_a_cell_or_the_notebook(editor, project):
    with Notebook(editor, project / "a.ipynb", IMPORTS, CLASS, COMPARISON) as notebook:
        imports, model, comparison = notebook.cells
        fixed = {model: CLASS.replace("(3)", "(3, device=x.device)"), comparison: COMPARISON.replace(" is ", " == ")}
        assert await editor.actions(imports, only=["source.fixAll"]) == []
        (for_cell,) = await editor.actions(model, only=["source.fixAll"])
        assert editor.after(for_cell) == {model: fixed[model]}
        (for_notebook,) = await editor.actions(imports, only=["notebook.source.fixAll"])
        assert editor.after(for_notebook) == fixed


async def test_what_concerns_the_whole_notebook_shows_in_its_first_cell(editor, project):
    (project / "torchlint.toml").write_text("max-file-size = 10\n")
    with Notebook(editor, project / "a.ipynb", "Prose", IMPORTS, CLASS) as notebook:
        assert [codes(await editor.shown(cell)) for cell in notebook.cells[1:]] == [["TL001"], []]
        assert await editor.actions(notebook.cells[1]) == []


async def test_a_pulling_client_hears_that_other_cells_changed(puller, project):
    with Notebook(puller, project / "a.ipynb", "pass", CLASS) as notebook:
        first, model = notebook.cells
        assert await puller.pull(model) == []
        before = puller.refreshes
        notebook.replace(first, "pass", IMPORTS)
        await puller.until(lambda: puller.refreshes > before)
        assert codes(await puller.pull(model)) == ["TL202"]
    assert puller.published == []
