"""What a user can do about some findings. This runs in the worker."""

from collections.abc import Sequence
from typing import NamedTuple

from torchlint.engine.results import Diagnostic, Repair
from torchlint.lsp.comments import Comments
from torchlint.source.documents import Document, Program, Replacement


class Remedy(NamedTuple):
    finding: Diagnostic
    fix: Repair | None
    suppression: Replacement | None


def remedies(document: Document, cell: int | None, findings: Sequence[Diagnostic]) -> list[Remedy]:
    comments = Comments(document.cells[cell])
    return [
        Remedy(one, one.fix if one.fix and _keeps_valid(document, one.fix) else None, comments.ignoring(one))
        for one in findings
    ]


def _keeps_valid(document: Document, fix: Repair) -> bool:
    from torchlint.syntax.parsing import python_error

    def is_valid(draft: Document, cell: int | None) -> bool:
        return python_error(Program([draft.cells[cell]]).code) is None

    fixed = document.edited(fix.edits)
    return all(is_valid(fixed, cell) or not is_valid(document, cell) for cell in {one.place.cell for one in fix.edits})
