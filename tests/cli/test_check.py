import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import (
    BUG,
    FIXED,
    MODEL,
    UNSAFE_BUG,
    call,
    findings,
    found,
    notebook,
    read,
    torchlint,
    write,
)
from torchlint import __version__, registry
from torchlint.authoring import Edit, Fix
from torchlint.catalog import catalog

pytestmark = pytest.mark.usefixtures("scratch")


def test_exit_status():
    write({"bad.py": BUG, "good.py": FIXED})
    assert torchlint("good.py") == (0, b"All checks passed!\n", "")
    assert torchlint().status == torchlint("check", "bad.py").status == 1
    assert torchlint("bad.py", "--exit-zero").status == 0
    assert torchlint("good.py", "--quiet") == (0, b"", "")
    assert torchlint("bad.py", "--fix", "--exit-non-zero-on-fix").status == 1
    assert torchlint("bad.py", "--fix", "--exit-non-zero-on-fix").status == 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("missing.py --exit-zero", "missing.py: no such file"),
        ("--select TL490", "--select: unknown rule `TL490`; did you mean"),
        ("--ignore string-identiy", "did you mean `string-identity`?"),
        ("--target-torch new", "expected a version"),
        ("--fxi", "--fix"),
        ("--jobs 0", "--jobs"),
        ("--config missing.toml", "missing.toml: No such file"),
        ("--config a.py --isolated", "cannot be used with"),
        ("--statistics --output-format sarif", "cannot be used with"),
        ("- a.py", "standard input"),
        ("--output-file a.py", "would overwrite a.py"),
        ("--write-baseline a.py", "not a baseline"),
        ("rule TL99", "unknown rule"),
    ],
)
def test_a_wrong_call_is_explained(args, message):
    write({"a.py": BUG})
    done = torchlint(*args.split())
    assert (done.status, done.out, read("a.py")) == (2, "", BUG)
    assert message in done.err
    assert "Traceback" not in done.err


def test_version_and_module():
    done = subprocess.run([sys.executable, "-m", "torchlint", "--version"], capture_output=True, text=True, check=True)
    assert done.stdout == torchlint("--version").out == f"torchlint {__version__}\n"


def test_the_front_end_imports_nothing_heavy():
    heavy = "{'libcst', 'torchlint_rules', 'pathspec', 'multiprocessing', 'tomli', 'difflib', 'torch'}"
    code = f"import sys, torchlint.cli.check, torchlint.reporters.sarif; print(sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_rule_lists_and_explains():
    assert [line.split()[0] for line in torchlint("rule").out.splitlines()] == list(catalog().rules)
    assert torchlint("rule", "tl401") == torchlint("rule", "string-identity")
    assert torchlint("rule", "TL001").out.startswith("# not-analysed (TL001)\n")


@pytest.mark.parametrize(
    ("args", "codes"),
    [
        ("", "TL401 TL001"),
        ("--select ALL", "TL401 TL002 TL001"),
        ("--select TL2", "TL001"),
        ("--select TOR203,TOR9", "TL001"),
        ("--ignore TOR3,TOR4,TOR9", "TL401 TL001"),
        ("--select tl2,string-identity", "TL401 TL001"),
        ("--extend-select TL0", "TL401 TL002 TL001"),
        ("--ignore TL4 --ignore TL001", ""),
        ("--select TL401 --ignore TL4", "TL401 TL001"),
        ("--select TL401 --ignore TL401", "TL001"),
    ],
)
def test_selection(args, codes):
    write({"a.py": BUG + UNSAFE_BUG, "b.py": "def"})
    assert [one["code"] for one in findings(*args.split())] == codes.split()


def test_unsafe_fixes_must_be_asked_for():
    write({"a.py": BUG + UNSAFE_BUG})
    done = torchlint("--select", "ALL", "a.py", "--fix")
    assert (done.status, read("a.py")) == (1, FIXED + UNSAFE_BUG)
    assert done.out.endswith(
        "Found 2 problems (1 fixed, 1 remaining: 1 warning).\n1 fixable with `--fix --unsafe-fixes`.\n"
    )
    assert torchlint("--select", "ALL", "--fix", "--unsafe-fixes").status == 0
    assert read("a.py") == FIXED + "x = 1\n"


@pytest.mark.parametrize("text", [BUG, BUG.rstrip(), f"\ufeff# é\n\f\n{BUG}".replace("\n", "\r\n")])
def test_diff_is_a_patch_and_writes_nothing(text):
    write({"my models/a.py": text})
    done = torchlint("--diff")
    assert (done.status, done.err, read("my models/a.py")) == (1, "Would fix 1 problem.\n", text)
    subprocess.run(["git", "apply", "-p0"], input=done.stdout, check=True, capture_output=True)
    assert read("my models/a.py") == text.replace(" is ", " == ")
    assert torchlint("--diff")[:2] == (0, b"")


def test_diff_reports_a_file_that_it_could_not_read():
    write({"a.py": "def"})
    done = torchlint("--diff")
    assert (done.status, done.out) == (1, "")
    assert "a.py:1:4: TL001" in done.err


def test_standard_input():
    write({"pkg/torchlint.toml": 'ignore = ["TL401"]', "a.py": FIXED})
    assert found("-", stdin=BUG.encode()) == ["-:1 TL401"]
    assert found("--stdin-filename", "a.py", stdin=BUG.encode()) == ["a.py:1 TL401"]
    assert found("-", "--stdin-filename", "pkg/new.py", stdin=BUG.encode()) == []
    assert found("-", "--stdin-filename", "n.ipynb", stdin=notebook(BUG).encode()) == ["n.ipynb:1 TL401"]


@pytest.mark.parametrize(
    ("name", "code", "result"),
    [("a.py", BUG, FIXED), ("a.py", FIXED, FIXED), ("a.py", "def", "def"), ("a.py", "", ""), ("venv/a.py", BUG, BUG)],
)
def test_fixing_standard_input_always_gives_the_code_back(name, code, result):
    assert torchlint("--fix", "--force-exclude", "--stdin-filename", name, stdin=code.encode()).out == result
    assert not Path(name).exists()


def replace_visitor(monkeypatch, visitor):
    monkeypatch.setattr(registry.rules()["TL401"], "visit_Comparison", visitor)


def test_a_rule_that_crashes_is_named_and_the_others_still_report(monkeypatch):
    replace_visitor(monkeypatch, lambda self, node: 1 / 0)
    write({"a.py": MODEL + BUG})
    done = call("--exit-zero")
    assert done.status == 2
    assert "a.py: rule TL401 (string-identity) crashed: ZeroDivisionError" in done.err
    assert "TL202" in done.out


@pytest.mark.parametrize(("suffix", "message"), [(" (", "would break the code"), (" ", "never come to an end")])
def test_a_faulty_fix_is_not_written(monkeypatch, suffix, message):
    def visit(self, node):
        self.report(node, "bad", Fix.safe("Break it", Edit(self.tree.span(node), self.tree.text(node) + suffix)))

    replace_visitor(monkeypatch, visit)
    write({"a.py": BUG})
    done = call("--fix")
    assert (done.status, read("a.py")) == (2, BUG)
    assert message in done.err
