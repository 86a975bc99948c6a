import json
from pathlib import Path

import pytest

from tests.command import (
    BUG,
    found,
    read,
    torchlint,
    write,
)

pytestmark = pytest.mark.usefixtures("scratch")

OLD = 'def f(a):\n    return a is "x"\n'


@pytest.fixture(autouse=True)
def accepted(scratch):
    write({"src/a.py": OLD, "src/b.py": BUG, "torchlint.toml": 'baseline = "ci/baseline.json"'})
    assert torchlint("--write-baseline", "ci/baseline.json") == (0, b"", "Accepted 2 problems in ci/baseline.json.\n")


def test_the_file_is_readable_and_stable():
    before = read("ci/baseline.json")
    assert before.splitlines()[1:4] == [
        '  "version": 1,',
        '  "findings": [',
        '    {"path": "../src/a.py", "code": "TL401", "scope": "f", "source": "a is \\"x\\""},',
    ]
    write({"src/a.py": f"\n\n{OLD}"})
    torchlint("src/a.py", "--write-baseline", "ci/baseline.json")
    assert read("ci/baseline.json") == before
    Path("src/b.py").unlink()
    torchlint("--write-baseline", "ci/baseline.json")
    assert len(json.loads(read("ci/baseline.json"))["findings"]) == 1


@pytest.mark.parametrize(
    "edited",
    [
        f"import os\n\n{OLD}",
        OLD.replace("\n", "\r\n"),
        "class A:\n  def renamed(a):\n    return (\n      a  # why\n      is 'x'\n    )\n",
    ],
)
def test_entries_survive_edits(edited, monkeypatch):
    write({"src/a.py": edited})
    monkeypatch.chdir("src")
    assert torchlint("--fix")[:2] == (0, b"All checks passed! The baseline hides 2.\n")
    assert torchlint("--isolated", "--baseline", "../ci/baseline.json").status == 0
    assert read("a.py") == edited


def test_only_new_findings_are_reported_and_fixed():
    write({"src/a.py": 'def g(a):\n    return a is "x"\n' + OLD.replace('"x"', '"x" or a is "y"')})
    assert found() == ["src/a.py:2 TL401", "src/a.py:4 TL401"]
    assert found("--fix") == []
    assert read("src/a.py") == 'def g(a):\n    return a == "x"\n' + OLD.replace('"x"', '"x" or a == "y"')


def test_a_copy_of_an_accepted_finding_is_reported_but_neither_is_fixed():
    write({"src/b.py": BUG * 2})
    assert found("--fix") == ["src/b.py:2 TL401"]
    assert read("src/b.py") == BUG * 2


@pytest.mark.parametrize(
    "content", [None, "<<<<<<< HEAD", "[]", '{"version": 2, "findings": []}', '{"version": 1, "findings": [{}, 1]}']
)
def test_a_bad_baseline_stops_the_run(content):
    if content:
        write({"other.json": content})
    done = torchlint("--fix", "--baseline", "other.json")
    assert (done.status, read("src/b.py")) == (2, BUG)
    assert "other.json: " in done.err
