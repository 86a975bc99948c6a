"""SARIF 2.1.0, as GitHub code scanning takes it."""

import json
import os
from pathlib import Path
from urllib.parse import quote

from torchlint import __version__
from torchlint.catalog import catalog
from torchlint.config.selection import RuleInfo
from torchlint.engine.results import Diagnostic
from torchlint.reporters.forges import checkout_root, message_with_cell, path_in, place_in_file
from torchlint.reporters.report import Report
from torchlint.source.documents import Place

Json = dict[str, object]


def render(report: Report) -> str:
    root = checkout_root("GITHUB_WORKSPACE")
    codes = sorted({diagnostic.code for _, diagnostic in report.findings()})
    driver = {"name": "torchlint", "version": __version__, "rules": [_rule(catalog().rules[code]) for code in codes]}
    results = [_result(root, file.path, one, codes.index(one.code)) for file, one in report.findings()]
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}],
    }
    return json.dumps(log, indent=2) + "\n"


def _rule(rule: RuleInfo) -> Json:
    summary = rule.summary or rule.name  # A plugin's rule may have no docstring, and GitHub refuses an empty text.
    page = f"{summary}\n\n{rule.page}".strip()
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": f"{rule.name}: {summary}"},
        "help": {"text": page, "markdown": page},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": ["correctness", "pytorch"], "problem.severity": rule.severity},
    }


def _result(root: str, path: str, diagnostic: Diagnostic, rule_index: int) -> Json:
    result: Json = {
        "ruleId": diagnostic.code,
        "ruleIndex": rule_index,
        "level": diagnostic.severity,
        "message": _message(" ".join(f"{part}." for part in (message_with_cell(diagnostic), diagnostic.help) if part)),
        "locations": [_location(root, path, diagnostic.place)],
    }
    if diagnostic.related:
        result["relatedLocations"] = [
            {"id": number, "message": _message(note.message), **_location(root, note.path or path, note.place)}
            for number, note in enumerate(diagnostic.related, 1)
        ]
    if (fix := diagnostic.fix) and diagnostic.place.cell is None:
        edits = [{"deletedRegion": _region(place), "insertedContent": {"text": text}} for place, text in fix.edits]
        result["fixes"] = [
            {
                "description": _message(fix.message if fix.is_safe else f"{fix.message} (unsafe)"),
                "artifactChanges": [{"artifactLocation": _artifact(root, path), "replacements": edits}],
            }
        ]
    return result


def _message(text: str) -> Json:
    """`{0}` would be read as a placeholder, and `layers[0](x)` as a link."""
    text = text.replace("{", "{{").replace("}", "}}")
    return {"text": text.replace("[", r"\[").replace("]", r"\]") if "](" in text else text}


def _location(root: str, path: str, place: Place) -> Json:
    return {"physicalLocation": {"artifactLocation": _artifact(root, path), "region": _region(place_in_file(place))}}


def _artifact(root: str, path: str) -> Json:
    name = path_in(root, path)
    return {"uri": Path(name).as_uri() if Path(name).is_absolute() else quote(os.fsencode(name))}


def _region(place: Place) -> Json:
    _, start, end = place
    return {"startLine": start.row, "startColumn": start.column, "endLine": end.row, "endColumn": end.column}
