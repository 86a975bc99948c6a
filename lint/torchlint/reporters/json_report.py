"""`--output-format json`."""

import json

from torchlint.engine.results import Diagnostic, Repair
from torchlint.reporters.report import Report
from torchlint.source.documents import Place


def render(report: Report) -> str:
    return json.dumps([_finding(file.path, diagnostic) for file, diagnostic in report.findings()], indent=2) + "\n"


def _finding(path: str, diagnostic: Diagnostic) -> dict[str, object]:
    return {
        "code": diagnostic.code,
        "name": diagnostic.name,
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        "help": diagnostic.help,
        "filename": path,
        "cell": None,
        **_place(diagnostic.place),
        "related": [
            {"message": note.message, "filename": note.path or path, **_place(note.place)}
            for note in diagnostic.related
        ],
        "fix": diagnostic.fix and _fix(diagnostic.fix),
    }


def _fix(fix: Repair) -> dict[str, object]:
    return {
        "applicability": "safe" if fix.is_safe else "unsafe",
        "message": fix.message,
        "edits": [{"content": edit.content, **_place(edit.place)} for edit in fix.edits],
    }


def _place(place: Place) -> dict[str, object]:
    cell = {} if place.cell is None else {"cell": place.cell}
    return {**cell, "location": place.start._asdict(), "end_location": place.end._asdict()}
