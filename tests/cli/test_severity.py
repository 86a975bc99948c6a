"""How findings are ranked, and what the command says about its settings."""

import json
import re

import pytest
import tomli

from tests.command import BUG, MODEL, findings, notebook, torchlint, write

pytestmark = pytest.mark.usefixtures("scratch")

ERROR = "def"
WARNING = "import torch\ntorch.cuda.amp.GradScaler()\n"


def test_full_folds_warnings_and_ends_with_the_errors():
    write({"a.py": ERROR, "b.py": WARNING, "c.py": ERROR, "d.py": WARNING + BUG + WARNING})
    output = torchlint("--target-torch", "2.4").out
    headlines = re.findall(r"^(TL\d+) (?:\[\*\] )?(\w+):", output, re.MULTILINE)
    assert headlines == [("TL702", "warning"), ("TL401", "warning"), ("TL001", "error"), ("TL001", "error")]
    assert "also in 2 more places:\n  d.py:2:1 [*]\n  d.py:5:1 [*]\n\n" in output
    assert "\nFound 2 errors and 4 warnings.\n" in output
    concise = torchlint("--output-format", "concise", "--quiet").out
    assert re.findall(r"[]\d] (error|warning): ", concise) == [finding["severity"] for finding in findings()]
    assert len(concise.splitlines()) == 6


def test_fail_on():
    write({"warning.py": WARNING, "error.py": ERROR})
    assert torchlint("warning.py").status == 1
    done = torchlint("warning.py", "--fail-on", "error")
    assert (done.status, "TL702" in done.out) == (0, True)
    assert torchlint("--fail-on", "error").status == 1
    write({"torchlint.toml": 'fail-on = "error"\nexclude = ["error.py"]'})
    assert (torchlint().status, torchlint("--fail-on", "warning").status) == (0, 1)
    write({"strict/torchlint.toml": "", "strict/a.py": WARNING})
    assert torchlint().status == 1
    write({"torchlint.toml": 'fail-on = "errors"'})
    assert 'expected "error" or "warning"' in torchlint().err


@pytest.mark.parametrize(
    ("name", "content", "severity"),
    [
        ("a.py", ERROR, "error"),
        ("a.py", b"x = '\xff'", "error"),
        ("a.ipynb", "{", "error"),
        ("a.ipynb", notebook("answer = ", "x = 1"), "warning"),
        ("a.ipynb", '{"worksheets": []}', "warning"),
        ("a.py", "x = " + "(" * 3000 + ")" * 3000, "warning"),
        ("a.py", "#" * 20_000, "warning"),
    ],
    ids=["syntax", "encoding", "json", "cell", "format-3", "deep", "large"],
)
def test_only_a_broken_file_is_an_error(name, content, severity):
    write({name: content, "torchlint.toml": "max-file-size = 10000"})
    assert [(finding["code"], finding["severity"]) for finding in findings()] == [("TL001", severity)]


def test_an_assumed_torch_is_noted_once_and_only_where_it_matters():
    write({"a.py": WARNING, "b.py": WARNING, "other.py": MODEL})
    done = torchlint("--output-format", "json")
    assert len(json.loads(done.out)) == 3
    assert re.fullmatch(r"note: torch 2\.\d+ is assumed; .*\n", done.err)
    assert [torchlint(*args).err for args in (["other.py"], ["-q"], ["--target-torch", "2.4"])] == [""] * 3


def target_line(*args):
    return next(line for line in torchlint("--show-settings", *args).out.splitlines() if "target-torch" in line)


def test_show_settings_says_where_the_target_came_from():
    write({".git/HEAD": "", "p/a.py": ""})
    assert target_line().endswith("  # assumed")
    write({"requirements.txt": "torch>=2.1"})
    assert target_line("p") == target_line("p/a.py") == 'target-torch = "2.1"  # from requirements.txt'
    write({"p/torchlint.toml": 'target-torch = "2.3"'})
    assert target_line("p") == 'target-torch = "2.3"  # from p/torchlint.toml'
    assert target_line("p", "--target-torch", "2.5") == 'target-torch = "2.5"  # from --target-torch'


def test_show_settings_prints_every_key_as_toml():
    write({"a.py": ERROR, "torchlint.toml": "qqq = 1"})
    keys = set(torchlint().err.partition("the keys are ")[2].strip().split(", "))
    write({"torchlint.toml": 'select = ["TL20"]\nbaseline = "b.json"\nper-file-ignores = {"a.py" = ["TL201"]}'})
    done = torchlint("--show-settings", "a.py", "--ignore", "TL204", "--fail-on", "error")
    shown = tomli.loads(done.out)
    assert (done.status, shown["select"], shown["fail-on"]) == (
        0,
        ["TL001", "TL202", "TL203", "TL205", "TL206"],
        "error",
    )
    assert shown.keys() == keys - {"extend-select", "ignore"}
