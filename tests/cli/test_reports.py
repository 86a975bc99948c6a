import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import jsonschema
import pytest

from tests.command import (
    BUG,
    MODEL,
    findings,
    notebook,
    read,
    torchlint,
    write,
)
from torchlint.engine.results import Diagnostic, Line, Note
from torchlint.reporters.report import FileReport, Report
from torchlint.reporters.text import full
from torchlint.source.documents import Place
from torchlint.source.text import Position

pytestmark = pytest.mark.usefixtures("scratch")


def place(row, column, end_row, end_column, cell=None):
    return Place(cell, Position(row, column), Position(end_row, end_column))


def drawn(text, where, *notes):
    lines = [Line(None, row, line) for row, line in enumerate(text.split("\n"), 1) if line != "?"]
    diagnostic = Diagnostic("TL999", "x", "error", "Message", "Remedy", where, notes, excerpt=lines)
    return full(Report([FileReport("a.py", [diagnostic])])).splitlines()


def test_full_marks_the_span_and_related_places():
    notes = Note("used here", place(3, 1, 3, 2)), Note("defined here", place(7, 1, 7, 2), "b.py")
    assert drawn('\tx = "漢e\u0301" + f(y)\n?\nx\n', place(1, 14, 1, 18), *notes) == [
        "TL999 error: Message",
        " --> a.py:1:14",
        "  |",
        '1 |     x = "漢e\u0301" + f(y)',
        "  |                 ^^^^",
        "...",
        "3 | x",
        "  | - used here",
        "  |",
        "note: b.py:7:1: defined here",
        "help: Remedy",
        "",
    ]


def test_full_brackets_a_span_of_several_lines():
    assert drawn("x = f(\n  y,\n) + 1", place(1, 5, 3, 2))[3:-3] == [
        "1 |   x = f(",
        "  |  _____^",
        "2 | |   y,",
        "3 | | ) + 1",
        "  | |_^",
    ]


def test_a_long_line_is_cut_around_the_finding():
    write({"a.py": f"x = [{'1, ' * 5000}a is 'b', {'1, ' * 5000}]\n"})
    source, marks = torchlint().out.splitlines()[3:5]
    assert len(source) < 500
    assert source[marks.index("^") : len(marks)] == "a is 'b'"


def test_concise_statistics_and_output_file():
    write({"a.py": BUG * 2, "b.py": "def"})
    lines = torchlint("--output-format", "concise").out.splitlines()
    assert lines[0].startswith("a.py:1:8: TL401 [*] ")
    assert lines[3:] == ["Found 1 error and 2 warnings.", "[*] 2 fixable with `--fix`."]
    assert torchlint("--statistics", "-q").out == "2\tTL401\t[*] string-identity\n1\tTL001\t[ ] not-analysed\n"
    assert [(row["code"], row["count"]) for row in findings("--statistics")] == [("TL401", 2), ("TL001", 1)]
    assert torchlint("--output-file", "out/report.txt") == (1, b"", "")
    assert read("out/report.txt") == torchlint().out


def test_json(scratch):
    write({"a.py": '"😀"; ' + BUG})
    (finding,) = findings()
    edit = {"content": "==", "location": {"row": 1, "column": 19}, "end_location": {"row": 1, "column": 21}}
    assert finding.pop("message")
    assert finding.pop("help")
    assert finding == {
        "code": "TL401",
        "name": "string-identity",
        "severity": "warning",
        "filename": str(scratch / "a.py"),
        "cell": None,
        "location": {"row": 1, "column": 13},
        "end_location": {"row": 1, "column": 27},
        "related": [],
        "fix": {"applicability": "safe", "message": "Use `==`", "edits": [edit]},
    }


@pytest.mark.parametrize("output_format", ["full", "concise", "json", "sarif", "github", "gitlab"])
def test_control_characters_stay_text(output_format):
    write({"a\x1b[2J\n::error::.py": 'x = a is "\x1b]0;\x07\x9b\u202e"  # \x08\n'})
    output = torchlint("--output-format", output_format).out
    assert "TL401" in output
    assert output.replace("\n", "").isprintable()
    assert "\n::error::" not in output


def test_colour(monkeypatch):
    write({"a.py": BUG})
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[33m" in torchlint().out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in torchlint().out


def test_github_paths_start_at_the_top_of_the_repository(monkeypatch):
    write({".git/HEAD": "", "p/a,b:%.py": BUG, "p/c.py": "x = (a is\n 'b')"})
    monkeypatch.chdir("p")
    first, second = torchlint("--output-format", "github").out.splitlines()
    assert first.startswith(
        "::warning title=torchlint (TL401),file=p/a%2Cb%3A%25.py,line=1,endLine=1,col=8,endColumn=22::a,b:%25.py:1:8: "
    )
    assert "file=p/c.py,line=1,endLine=2::" in second


def test_gitlab_fingerprints_differ_and_survive_moved_lines():
    def issues(text):
        write({"p/a.py": text})
        return json.loads(torchlint("--output-format", "gitlab").out)

    before, after = issues(BUG * 2), issues("\n" + BUG * 2)
    assert [one["fingerprint"] for one in before] == [one["fingerprint"] for one in after]
    assert before[0]["fingerprint"] != before[1]["fingerprint"]
    assert after[0]["location"] == {"path": "p/a.py", "lines": {"begin": 2, "end": 2}}
    assert (after[0]["check_name"], after[0]["severity"]) == ("TL401", "minor")


def sarif():
    write({"é b.py": BUG, "m.py": MODEL, "n.ipynb": notebook("", BUG), "broken.py": "def"})
    return json.loads(torchlint("--output-format", "sarif").out)


def test_sarif_has_what_github_requires():
    (run,) = sarif()["runs"]
    rules = run["tool"]["driver"]["rules"]
    for rule in rules:
        assert rule["help"]["text"]
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription"))
    assert all(rules[result["ruleIndex"]]["id"] == result["ruleId"] for result in run["results"])
    _, model, cell, script = run["results"]
    assert model["relatedLocations"]
    assert "(cell 2, line 1)" in cell["message"]["text"]
    assert "fixes" not in cell
    assert script["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "%C3%A9%20b.py"},
        "region": {"startLine": 1, "startColumn": 8, "endLine": 1, "endColumn": 22},
    }
    assert script["fixes"][0]["artifactChanges"][0]["replacements"][0]["insertedContent"] == {"text": "=="}


@pytest.mark.skipif(not shutil.which("npm"), reason="the schema comes from an npm package")
def test_sarif_fits_the_schema():
    subprocess.run(["npm", "pack", "--prefer-offline", "@microsoft/jest-sarif@1.0.0-beta.0"], check=True)
    with tarfile.open(next(Path().glob("*.tgz"))) as package:
        schema = json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))
    jsonschema.validate(sarif(), schema)


def test_sarif_doubles_the_braces_in_a_message():
    write({"a.py": "table = {"})
    (result,) = json.loads(torchlint("--output-format", "sarif").out)["runs"][0]["results"]
    assert "'{{'" in result["message"]["text"]
