"""The roster and the table of digests, which a run believes in place of the entries and the files."""

import os
import time
from pathlib import Path

import pytest

from tests.cli.test_cache import HEIR, MODULE, PLAIN, SETTER, UNSET
from tests.command import BUG, FIXED, findings, found, write
from torchlint.workspace import cache, digests, roster
from torchlint.workspace.project import DiskProject

pytestmark = pytest.mark.usefixtures("scratch")

PROJECT = {"base.py": MODULE, "net.py": HEIR, "unset.py": UNSET, "a.py": BUG, "other.py": "x = 1\n"}
ALL = ["a.py:1 TL401", "net.py:4 TL202", "unset.py:3 TL510"]


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(cache, "_FILES_WORTH_A_ROSTER", 1)
    monkeypatch.setattr(roster, "_WORTH_SAVING", 1)
    monkeypatch.setattr(digests, "_WORTH_SAVING", 1)


def spy_on(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda self, *given: calls.append(given[0]) or method(self, *given))
    return calls


def settle():
    write(PROJECT)
    assert found() == found() == ALL


def test_the_roster_answers_for_all_that_an_edit_has_left_alone(monkeypatch):
    settle()
    opened = spy_on(monkeypatch, cache.CachedProject, "_get")
    assert (found(), opened) == (ALL, [])
    write({"a.py": FIXED})
    assert found() == ALL[1:]
    assert [Path(slot.split()[1]).name for slot in opened] == ["a.py"]


@pytest.mark.parametrize(
    "change",
    [
        lambda: write({"base.py": PLAIN}),
        lambda: write({"base/__init__.py": PLAIN}),
        lambda: write({"other.py": SETTER.replace("net", "unset")}),
        lambda: write({"new.py": SETTER.replace("net", "unset")}),
        lambda: write({"torchlint.toml": 'ignore = ["TL202"]\n'}),
    ],
    ids=["edited import", "shadowed import", "edited outsider", "new outsider", "settings"],
)
def test_the_roster_follows_each_kind_of_input(change):
    settle()
    change()
    assert found() != ALL
    for _ in range(2):  # The first run has saved a new roster.
        assert findings() == findings("--no-cache")


def test_the_roster_follows_a_change_and_its_reversal():
    settle()
    for text, count in ((PLAIN, 2), (MODULE, 3)):
        write({"base.py": text})
        assert [len(found()) for _ in range(3)] == [count] * 3


@pytest.mark.skipif(os.name != "posix", reason="Windows has no ctime")
def test_a_settled_file_is_read_again_only_once_it_is_written(monkeypatch):
    monkeypatch.setattr(digests, "_SETTLING_NANOSECONDS", -(10**9))
    settle()
    read = spy_on(monkeypatch, DiskProject, "_read_bytes")
    assert (found(), read) == (ALL, [])
    before = Path("a.py").stat()
    while Path("a.py").stat().st_ctime_ns == before.st_ctime_ns:
        time.sleep(0.01)
        write({"a.py": FIXED})
    os.utime("a.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path("a.py").stat().st_size == before.st_size
    assert found() == ALL[1:]


def test_a_young_file_is_always_read(monkeypatch):
    monkeypatch.setattr(digests, "_SETTLING_NANOSECONDS", 10**15)
    settle()
    read = spy_on(monkeypatch, DiskProject, "_read_bytes")
    assert found() == ALL
    assert {Path(path).name for path in read} == set(PROJECT)
