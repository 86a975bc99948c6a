"""GitHub's annotations and GitLab's code quality report."""

import hashlib
import json
import os
from collections import Counter
from pathlib import Path

from torchlint.engine.results import START_OF_FILE, Diagnostic
from torchlint.reporters.report import Report, location, relative
from torchlint.reporters.terminal import printable
from torchlint.source.documents import Place
from torchlint.workspace.gitignore import repository_root

_GITHUB_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_GITHUB_PROPERTY = _GITHUB_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def github(report: Report) -> str:
    root, lines = checkout_root("GITHUB_WORKSPACE"), []
    for file, diagnostic in report.findings():
        _, start, end = place_in_file(diagnostic.place)
        columns = {"col": start.column, "endColumn": end.column} if start.row == end.row else {}
        properties = {
            "title": f"torchlint ({diagnostic.code})",
            "file": "\n".join(map(printable, path_in(root, file.path).split("\n"))),
            "line": start.row,
            "endLine": end.row,
            **columns,
        }
        listed = ",".join(f"{key}={str(value).translate(_GITHUB_PROPERTY)}" for key, value in properties.items())
        # Only the first few annotations are shown in place; the log shows the message alone.
        headline = printable(f"{location(file.path, diagnostic.place)}: {diagnostic.code} {diagnostic.message}")
        message = f"{headline}\nhelp: {printable(diagnostic.help)}" if diagnostic.help else headline
        lines.append(f"::{diagnostic.severity} {listed}::{message.translate(_GITHUB_MESSAGE)}\n")
    return "".join(lines)


def gitlab(report: Report) -> str:
    root, issues = checkout_root("CI_PROJECT_DIR"), []
    seen: Counter[tuple[str, ...]] = Counter()
    for file, diagnostic in report.findings():
        path, place = path_in(root, file.path), place_in_file(diagnostic.place)
        identity = path, diagnostic.code, diagnostic.scope, diagnostic.source  # No line number: code moves.
        seen[identity] += 1
        issues.append(
            {
                "check_name": diagnostic.code,
                "description": f"{diagnostic.code}: {message_with_cell(diagnostic)}",
                "severity": "major" if diagnostic.severity == "error" else "minor",
                "fingerprint": hashlib.sha256(json.dumps([identity, seen[identity]]).encode()).hexdigest()[:32],
                "location": {"path": path, "lines": {"begin": place.start.row, "end": place.end.row}},
            }
        )
    return json.dumps(issues, indent=2) + "\n"


def checkout_root(variable: str) -> str:
    """Forges want paths from the top of the repository, wherever the job runs."""
    return os.path.realpath(repository_root(str(Path.cwd())) or os.environ.get(variable) or Path.cwd())


def path_in(root: str, path: str) -> str:
    return relative(os.path.realpath(path), root).replace(os.sep, "/")


def place_in_file(place: Place) -> Place:
    """Forges know nothing of cells, and a row of a cell is not a row of the file."""
    return place if place.cell is None else START_OF_FILE


def message_with_cell(diagnostic: Diagnostic) -> str:
    cell, start, _ = diagnostic.place
    return diagnostic.message + ("" if cell is None else f" (cell {cell}, line {start.row})")
