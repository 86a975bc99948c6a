"""Findings in the protocol's terms."""

from lsprotocol import types
from pygls.uris import from_fs_path

from torchlint.engine.results import Diagnostic, Note
from torchlint.lsp.buffers import Buffer
from torchlint.lsp.checker import Checked

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


def findings_in(checked: Checked, cell: int | None) -> list[Diagnostic]:
    """What is said of a whole notebook shows in its first cell."""
    first = next(iter(checked.snapshot.buffers), None)
    return [
        finding._replace(place=finding.place._replace(cell=cell))
        for finding in checked.analysis.findings
        if (finding.place.cell or first) == cell
    ]


def diagnostics_in(checked: Checked, cell: int | None) -> list[types.Diagnostic]:
    return [diagnostic(checked, finding) for finding in findings_in(checked, cell)]


def diagnostic(checked: Checked, finding: Diagnostic) -> types.Diagnostic:
    buffer = checked.snapshot.buffers[finding.place.cell]
    return types.Diagnostic(
        range=buffer.range(finding.place),
        message=f"{finding.message}\nhelp: {finding.help}" if finding.help else finding.message,
        severity=_SEVERITIES[finding.severity],
        code=finding.code,
        source="torchlint",
        related_information=[_related(checked, note, buffer.encoding) for note in finding.related] or None,
    )


def _related(checked: Checked, note: Note, encoding: str) -> types.DiagnosticRelatedInformation:
    if note.path is None:
        buffer = checked.snapshot.buffers[note.place.cell]
    else:
        buffer = Buffer(from_fs_path(note.path), checked.analysis.other_texts[note.path], encoding)
    return types.DiagnosticRelatedInformation(types.Location(buffer.uri, buffer.range(note.place)), note.message)
