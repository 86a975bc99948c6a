"""Writing again, pruning and TL003 drop an entry only when its finding is known to be gone."""

import json
import shutil
from pathlib import Path

import pytest

from tests.command import BUG, FIXED, MODEL, findings, found, notebook, read, torchlint, write

pytestmark = pytest.mark.usefixtures("scratch")

SETTINGS = 'baseline = "baseline.json"\nextend-select = ["TL003"]\n'
WRITE = ("--write-baseline", "baseline.json")
FILES = {
    "src/a.py": BUG,
    "src/base.py": "import torch\n\nclass Base(torch.nn.Module):\n    pass\n",
    "src/net.py": MODEL.replace("torch.nn.Module", "Base").replace("\n", "\nfrom base import Base\n", 1),
    "src/tour.ipynb": notebook(BUG, "x = 1"),
}


@pytest.fixture(autouse=True)
def accepted(scratch):
    write(FILES | {"torchlint.toml": SETTINGS})
    torchlint(*WRITE)
    assert entries() == ["src/a.py TL401", "src/net.py TL202", "src/tour.ipynb TL401"]


def entries():
    return [f"{entry['path']} {entry['code']}" for entry in json.loads(read("baseline.json"))["findings"]]


@pytest.mark.parametrize(
    ("args", "changes"),
    [
        ("--select TL202,TL003", {}),
        ("--ignore TL4", {}),
        ("src/base.py", {}),
        ("--extend-exclude a.py", {}),
        ("", {"torchlint.toml": SETTINGS + 'per-file-ignores = {"a.py" = ["TL401"]}'}),
        ("", {"torchlint.toml": SETTINGS + "max-file-size = 10"}),
        ("", {"src/a.py": BUG + "def ("}),
        ("--ignore TL001", {"src/a.py": BUG + "def ("}),
        ("--ignore TL001", {"src/a.py": b"\0"}),
        ("", {"src/tour.ipynb": notebook(BUG + "def (", "x = 1")}),
        ("", {"src/base.py": FILES["src/base.py"] + "def ("}),
    ],
)
def test_an_entry_that_the_run_cannot_test_is_kept(args, changes):
    before = entries()
    write(changes)
    for _ in ("cold", "warm"):
        assert "TL003" not in [finding["code"] for finding in findings(*args.split())]
    torchlint("--prune-baseline", *args.split())
    assert entries() == before
    torchlint(*WRITE, *args.split())
    assert [entry for entry in entries() if "TL001" not in entry] == before


def test_the_entry_of_an_unused_comment_is_kept_while_the_rule_that_it_names_is_off():
    write({"src/a.py": "x = 1  # noqa: TL401\n"})
    torchlint(*WRITE, "--extend-select", "TL002")
    torchlint(*WRITE, "--select", "TL002")
    assert "src/a.py TL002" in entries()


def test_stale_entries_are_reported_at_their_lines_and_pruned():
    write({"src/a.py": FIXED, "src/new.py": BUG})
    Path("src/tour.ipynb").unlink()
    assert found("--ignore", "TL003") == ["src/new.py:1 TL401"]
    assert found("src/a.py") == ["baseline.json:4 TL003"]
    assert found() == ["baseline.json:4 TL003", "baseline.json:6 TL003", "src/new.py:1 TL401"]
    done = torchlint("--prune-baseline")
    assert (done.status, done.err) == (1, "Removed 2 stale entries from baseline.json.\n")
    assert entries() == ["src/net.py TL202"]
    write({"src/a.py": BUG})
    assert found() == ["src/a.py:1 TL401", "src/new.py:1 TL401"]


def test_only_the_spare_copy_of_an_entry_is_stale():
    write({"src/a.py": BUG * 2})
    torchlint(*WRITE)
    write({"src/a.py": BUG})
    assert found() == ["baseline.json:5 TL003"]
    torchlint("--prune-baseline")
    assert found() == []


@pytest.mark.parametrize("output_format", ["full", "concise", "sarif", "github", "gitlab"])
def test_every_format_shows_a_stale_entry(output_format):
    write({"src/a.py": FIXED})
    done = torchlint("--output-format", output_format)
    assert done.status == 1
    assert all(word in done.out for word in ("TL003", "baseline.json", "src/a.py"))


def test_no_baseline():
    write({"baseline.json": "broken"})
    assert len(found("--no-baseline")) == 3


@pytest.mark.parametrize("args", ["--isolated", "--no-baseline", "--diff", "-"])
def test_pruning_needs_a_baseline_and_files(args):
    done = torchlint("--prune-baseline", args)
    assert (done.status, "--prune-baseline" in done.err) == (2, True)


def test_a_linked_folder_shares_the_entries_of_the_real_one():
    Path("alias").symlink_to("src")
    before = read("baseline.json")
    assert found("alias") == []
    torchlint("alias", *WRITE)
    assert read("baseline.json") == before
    write({"baseline.json": before.replace("src/", "alias/")})
    assert found("src") == []


def test_a_link_that_leaves_the_project_keeps_its_name(tmp_path_factory):
    Path("src").rename("old")
    Path("src").symlink_to(shutil.move("old", tmp_path_factory.mktemp("elsewhere")))
    before = read("baseline.json")
    torchlint("src", *WRITE)
    assert read("baseline.json") == before
