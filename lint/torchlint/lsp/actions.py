"""Code actions: a finding's fix, its suppression, and all the safe fixes at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lsprotocol import types

from torchlint.lsp import jobs
from torchlint.lsp.checker import Checked, Checker
from torchlint.lsp.diagnostics import diagnostic, findings_in
from torchlint.lsp.documents import Documents, Snapshot
from torchlint.lsp.remedies import Remedy, remedies
from torchlint.source.documents import Replacement

QUICK_FIX = "quickfix"
FIX_ALL = "source.fixAll.torchlint"
FIX_NOTEBOOK = "notebook.source.fixAll.torchlint"


class Actions:
    """With `versioned` edits, the client refuses one that was made for an older text."""

    def __init__(self, documents: Documents, checker: Checker, *, versioned: bool) -> None:
        self._documents = documents
        self._checker = checker
        self._versioned = versioned

    async def offer(self, snapshot: Snapshot, params: types.CodeActionParams) -> list[types.CodeAction]:
        """Nothing, if the text changes in the meantime."""
        if (checked := await self._checker.check(snapshot)) is None:
            return []
        cell, context = snapshot.cell_of(params.text_document.uri), params.context
        actions = await self._quick_fixes(checked, cell, params.range) if _asks_for(QUICK_FIX, context) else []
        # Editors ask unprompted at each move of the cursor, and show only the quick fixes.
        if context.only or context.trigger_kind != types.CodeActionTriggerKind.Automatic:
            # On saving, each cell is asked for its own fixes and gets no others, or they would be applied many times.
            if _asks_for(FIX_ALL, context):
                actions += await self._fix_all(checked, FIX_ALL, cell)
            if cell is not None and _asks_for(FIX_NOTEBOOK, context):
                actions += await self._fix_all(checked, FIX_NOTEBOOK, None)
        return actions if self._documents.is_latest(snapshot) else []

    async def _quick_fixes(self, checked: Checked, cell: int | None, selected: types.Range) -> list[types.CodeAction]:
        """For the findings that touch the selection, or else those on its lines."""
        snapshot = checked.snapshot
        start, end = (snapshot.buffers[cell].position(edge) for edge in (selected.start, selected.end))
        near = [
            one
            for one in findings_in(checked, cell)
            if one.place.start.row <= end.row and start.row <= one.place.end.row
        ]
        findings = [one for one in near if one.place.start <= end and start <= one.place.end] or near
        if not findings:
            return []
        found = await self._checker.run(snapshot, remedies, snapshot.document, cell, findings)
        actions = [action for remedy in found or () for action in self._applying(checked, remedy)]
        return sorted(actions, key=lambda action: not action.is_preferred)

    def _applying(self, checked: Checked, remedy: Remedy) -> Iterator[types.CodeAction]:
        finding, fix, suppression = remedy
        solved = [diagnostic(checked, finding)]
        if fix:
            title = f"{fix.message} ({finding.code}{'' if fix.is_safe else ', unsafe'})"
            edit = self._edit(checked.snapshot, fix.edits)
            yield types.CodeAction(title, QUICK_FIX, solved, is_preferred=fix.is_safe, edit=edit)
        if suppression:
            edit = self._edit(checked.snapshot, [suppression])
            yield types.CodeAction(f"Ignore {finding.code} on this line", QUICK_FIX, solved, False, edit=edit)

    async def _fix_all(self, checked: Checked, kind: str, cell: int | None) -> list[types.CodeAction]:
        snapshot = checked.snapshot
        if not any(finding.is_fixable(unsafe_fixes=False) for finding in checked.analysis.findings):
            return []
        edits = await self._checker.run(snapshot, jobs.fix_all, self._documents.job(snapshot), cell)
        where = "notebook" if kind == FIX_NOTEBOOK else "file" if cell is None else "cell"
        title = f"Apply torchlint's safe fixes to this {where}"
        return [types.CodeAction(title, kind, edit=self._edit(snapshot, edits))] if edits else []

    def _edit(self, snapshot: Snapshot, replacements: Iterable[Replacement]) -> types.WorkspaceEdit:
        edits = defaultdict(list)
        for place, content in replacements:
            buffer = snapshot.buffers[place.cell]
            edits[buffer].append(types.TextEdit(buffer.range(place), content))
        if not self._versioned:
            return types.WorkspaceEdit(changes={buffer.uri: its_edits for buffer, its_edits in edits.items()})
        return types.WorkspaceEdit(
            document_changes=[
                types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(buffer.uri, buffer.version), its)
                for buffer, its in edits.items()
            ]
        )


def _asks_for(kind: str, context: types.CodeActionContext) -> bool:
    """Kinds form a tree: `source` takes in `source.fixAll.torchlint`."""
    asked = (getattr(one, "value", one) for one in context.only or ("",))
    return any(not one or f"{kind}.".startswith(f"{one}.") for one in asked)
