import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import BUG, EXECUTABLE, FIXED, findings, found, notebook, read, torchlint, write
from torchlint import registry
from torchlint.catalog import describe_rules
from torchlint.config.options import LintOptions
from torchlint.workspace import history, store
from torchlint.workspace.project import DiskProject
from torchlint.workspace.tasks import Task, run_task, stored_outcome

pytestmark = pytest.mark.usefixtures("scratch")

MODULE = "from torch import nn\nclass Base(nn.Module): pass\n"
PLAIN = "class Base: pass\n"
HEIR = "import torch\nfrom base import Base\nclass Net(Base):\n    def forward(self, x): return x + torch.ones(3)\n"
REPORTED = ["net.py:4 TL202"]


def listing(folder):
    return sorted(file.name for file in Path(folder).iterdir())


def entries():
    return [file for file in Path(".torchlint_cache").glob("*/*") if len(file.name) == 32]


def test_second_run_analyses_nothing_and_reports_the_same(linted):
    write({"base.py": MODULE, "net.py": HEIR, "a.py": BUG, "broken.py": "def (:"})
    cold = torchlint()
    linted.clear()
    assert torchlint() == cold
    assert findings() == findings("--no-cache")
    assert sorted(linted) == ["a.py", "base.py", "broken.py", "net.py"]


def test_warm_run_imports_no_libcst():
    write({"base.py": MODULE, "net.py": HEIR})
    torchlint()
    command = [sys.executable, "-X", "importtime", "-m", "torchlint"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "TL202" in done.stdout
    assert "libcst" not in done.stderr


def test_content_counts_and_not_the_time():
    write({"a.py": BUG})
    before = Path("a.py").stat()
    assert found() == ["a.py:1 TL401"]
    write({"a.py": FIXED})
    os.utime("a.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found() == []


def test_editing_a_base_class():
    write({"base.py": MODULE, "net.py": HEIR})
    assert found("net.py") == REPORTED
    write({"base.py": PLAIN})
    assert found("net.py") == []


def test_adding_and_deleting_a_base_class():
    write({"net.py": HEIR})
    assert found("net.py") == REPORTED  # An unknown base, with `forward` and torch, counts as a module.
    write({"base.py": PLAIN})
    assert found("net.py") == []
    write({"base/__init__.py": MODULE})
    assert found("net.py") == REPORTED
    Path("base/__init__.py").unlink()
    assert found("net.py") == []
    Path("base.py").unlink()
    assert found("net.py") == REPORTED


def test_editing_the_base_of_a_base(linted):
    write({"root.py": MODULE, "base.py": "import root\nclass Base(root.Base): pass", "net.py": HEIR, "a.py": FIXED})
    assert found() == REPORTED
    write({"root.py": PLAIN})
    linted.clear()
    assert found() == []
    assert "a.py" not in linted


HELPER = "import torch\ndef ramp(x):\n    return torch.arange(3, device=x.device)\n"
CALLER = (
    "import torch\nfrom helper import ramp\nclass Net(torch.nn.Module):\n    def forward(self, x): return x + ramp(x)\n"
)


def test_an_edit_that_changes_no_answer_spares_the_importer(linted):
    write({"helper.py": HELPER, "net.py": CALLER})
    assert found() == []
    write({"helper.py": HELPER.replace("3", "4")})
    linted.clear()
    assert found() == []
    assert linted == ["helper.py"]


def test_an_edit_that_changes_a_fact_lints_the_importer():
    write({"helper.py": HELPER, "net.py": CALLER})
    assert found("net.py") == []
    write({"helper.py": HELPER.replace("3", "4")})
    assert found("net.py") == []
    write({"helper.py": HELPER.replace(", device=x.device", "")})
    assert found("net.py") == REPORTED


def test_a_fact_follows_the_files_behind_it():
    write({"helper.py": "from inner import ramp as made\ndef ramp(x):\n    return made(x)\n", "net.py": CALLER})
    assert found("net.py") == []
    write({"inner.py": HELPER})
    assert found("net.py") == []
    write({"inner.py": HELPER.replace(", device=x.device", "")})
    assert found("net.py") == REPORTED


def test_settings_and_version_count(monkeypatch, linted):
    write(
        {"base.py": PLAIN, "net.py": HEIR.replace("from base", "from acme").replace("torch.ones(3)", "1"), "a.py": BUG}
    )
    assert found("--ignore", "TL401") == []
    assert found() == ["a.py:1 TL401"]
    write({"torchlint.toml": "max-file-size = 10"})
    assert found("a.py") == ["a.py:1 TL001"]
    Path("torchlint.toml").unlink()
    linted.clear()
    monkeypatch.setattr(store, "_installation", lambda: "another")
    assert found("a.py") == ["a.py:1 TL401"]
    assert linted == ["a.py"]


def test_fix_after_a_warm_run():
    write({"a.py": BUG})
    torchlint()
    assert torchlint("--fix").status == 0
    assert read("a.py") == FIXED
    write({"a.py": BUG})
    assert found() == ["a.py:1 TL401"]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"TL202", b"TL201"), bytes.upper]
)
def test_damaged_entries_cost_only_time(damage):
    write({"base.py": MODULE, "net.py": HEIR})
    found()
    assert entries()
    for entry in entries():
        entry.write_bytes(damage(entry.read_bytes()))
    assert found() == REPORTED


def test_cache_that_cannot_be_written():
    write({"a.py": BUG, ".torchlint_cache": "a file, not a folder"})
    assert found() == found() == ["a.py:1 TL401"]


def test_runs_at_the_same_time():
    write({f"a{number}.py": BUG for number in range(20)})
    runs = [subprocess.Popen([EXECUTABLE], stdout=subprocess.PIPE) for _ in range(2)]
    assert {run.communicate()[0] for run in runs} == {torchlint().stdout, torchlint("--no-cache").stdout}


def test_no_cache_writes_nothing():
    write({"base.py": MODULE, "net.py": HEIR})
    found("--no-cache")
    assert listing(".") == ["base.py", "net.py"]


def test_cache_keeps_itself_out_of_git():
    write({"a.py": BUG})
    subprocess.run(["git", "init", "--quiet"], check=True)
    found()
    assert entries()
    assert subprocess.check_output(["git", "status", "--porcelain"], text=True) == "?? a.py\n"


def test_clean_removes_nested_caches_and_nothing_else():
    write({"a.py": BUG, "sub/b.py": BUG, "sub/torchlint.toml": 'cache-dir = "data"', "sub/data/keep.txt": "mine"})
    found()
    assert len(listing("sub/data")) == 2
    assert torchlint("clean").status == 0
    assert listing("sub/data") == ["keep.txt"]
    assert not Path(".torchlint_cache").exists()


def test_catalog_agrees_with_the_rules_themselves():
    described = [(each.code, each.name, each.severity, each.opt_in, each.aliases) for each in describe_rules()[3:]]
    rules = registry.rules().values()
    assert described == [
        (each.code, each.rule_name(), each.severity.value, each.opt_in, each.aliases) for each in rules
    ]


def test_a_large_notebook_is_cached_until_it_changes():
    def store(code):
        write({"large.ipynb": notebook(code, picture="x" * 5_000_000)})
        return Task(
            str(Path("large.ipynb").absolute()), LintOptions(frozenset({"TL401"})), (), 4 << 20, cache_dir=Path("c")
        )

    task = store(BUG)
    outcome = run_task(task)
    assert stored_outcome(task).result.diagnostics == outcome.result.diagnostics != []
    assert stored_outcome(store(BUG.replace("is", "=="))) is None


UNSET = """from torch import nn
class Net(nn.Module):
    def forward(self, x): return self.fc(x) * self.scale
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(2, 2)
"""
SETTER = "from net import Net\nmodel = Net()\nmodel.scale = 2\n"


def test_a_search_follows_files_that_come_change_and_go():
    write({"net.py": UNSET, "other.py": "x = 1\n"})
    assert found("net.py") == ["net.py:3 TL510"]
    for name in ("other.py", "new.py"):
        write({name: SETTER})
        assert found("net.py") == []
        Path(name).unlink()
        assert found("net.py") == ["net.py:3 TL510"]


def test_a_search_sees_a_change_that_an_earlier_run_has_recorded():
    write({"net.py": UNSET, "twin.py": UNSET.replace("scale", "shift").replace("Net", "Twin"), "other.py": "x = 1\n"})
    assert found() == ["net.py:3 TL510", "twin.py:3 TL510"]
    write({"other.py": SETTER})
    assert found("twin.py") == ["twin.py:3 TL510"]
    write({"later.py": "y = 1\n"})
    assert found("twin.py") == ["twin.py:3 TL510"]
    assert found("net.py") == []


@pytest.mark.parametrize(("versions_kept", "searches_again"), [(1000, False), (1, True)])
def test_an_edit_elsewhere_repeats_a_search_once_at_most(versions_kept, searches_again, monkeypatch, linted):
    monkeypatch.setattr(history, "_MOST_VERSIONS", versions_kept)
    write({"net.py": UNSET, "other.py": "x = 1\n"})
    found()
    write({"other.py": "x = 2\n"})
    searches, search = [], DiskProject._search_among
    monkeypatch.setattr(DiskProject, "_search_among", lambda *given: searches.append(given) or search(*given))
    linted.clear()
    assert found() == ["net.py:3 TL510"]
    assert (linted, bool(searches)) == (["other.py"], searches_again)
    searches.clear()
    assert (found(), searches) == (["net.py:3 TL510"], [])
