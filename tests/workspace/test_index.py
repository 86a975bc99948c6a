"""The index of a project's files, and the search of its environment."""

import os
import sys
from pathlib import Path

import pytest

from tests.command import notebook, write
from torchlint.source.mentions import Mention, mentions_in
from torchlint.workspace import roots, spellings
from torchlint.workspace.project import DiskProject

pytestmark = pytest.mark.usefixtures("scratch")

STORE = "model.scale = 2\n"


def setters(path, src=()):
    found = DiskProject(src).search(str(Path(path).resolve()), Mention.STORE, "scale")
    return found and sorted(map(os.path.relpath, found))


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        (Mention.BASE, "class Child(Other, blocks.Name): pass"),
        (Mention.BASE, "class Child[T: int](\n    Name[T],\n): pass"),
        (Mention.BASE, "from blocks import Name as Base"),
        (Mention.BASE, "from blocks import (\n    Other,\n    Name as Base,\n)"),
        (Mention.BASE, "import blocks\nBase = blocks.Name\n"),
        (Mention.CAPITALISED, "blocks.Name()"),
        (Mention.ATTRIBUTE, "self.encoder.Name(x)"),
        (Mention.ATTRIBUTE, "myself.Name"),
        (Mention.INHERITED, "self.Name == 1"),
        (Mention.STORE, "model.Name=1"),
        (Mention.STORE, "model.Name: int = 1"),
        (Mention.STORE, "(model.Name, other[0]) = pair"),
        (Mention.STORE, "model.Name,model.other=pair"),
        (Mention.STORE, "first = models[0].Name = (\n1)"),
        (Mention.STRING, "setattr(model, 'Name', 1)"),
        (Mention.STRING, 'state[f"layers.{index}.Name.weight"]'),
    ],
)
def test_mentions(kind, code):
    assert "Name" in mentions_in(code, kind)


@pytest.mark.parametrize("code", ["self.scale = 1", "model.scale == 1", "run(model.scale, rate=1)", "scale = 1"])
def test_what_is_no_store_from_outside(code):
    assert "scale" not in mentions_in(code, Mention.STORE)


@pytest.mark.parametrize("code", ["self.scale = self.scale * 2", "def scale(self): self.scale()", "model.scale"])
def test_what_is_not_inherited(code):
    assert "scale" not in mentions_in(code, Mention.INHERITED)


def test_a_project_is_all_the_code_below_its_top():
    inside = {"app/train.py": STORE, "app/tools/deep/tune.py": STORE, "app/demo.ipynb": notebook(STORE)}
    left_out = ["beside.py", "app/.hidden/a.py", "app/env/lib/a.py", "app/runs/a.py", "app/node_modules/a.py"]
    write({**inside, **dict.fromkeys(left_out, STORE), "app/models/net.py": STORE, "app/broken.ipynb": "{"})
    write({"app/.git/HEAD": "", "app/.gitignore": "runs/\n", "app/env/pyvenv.cfg": "", "app/binary.py": b"\0\xff"})
    Path("app/loop").symlink_to("..")
    os.mkfifo("app/pipe.py")
    assert setters("app/models/net.py") == sorted(inside)


def test_an_ignored_file_still_sees_its_neighbours():
    write({".git/HEAD": "", ".gitignore": "runs/\n", "train.py": STORE, "runs/net.py": "", "runs/tune.py": STORE})
    assert setters("runs/net.py") == ["runs/tune.py", "train.py"]


def test_src_adds_roots(scratch):
    write({"app/setup.py": "", "app/net.py": "", "shared/tune.py": STORE})
    assert setters("app/net.py") == []
    assert setters("app/net.py", [scratch / "shared"]) == ["shared/tune.py"]


def test_a_project_that_was_copied_into_a_package_is_a_part_of_the_outer_one():
    write({"setup.py": "", "train.py": STORE, "app/__init__.py": "", "app/vae/setup.py": "", "app/vae/net.py": ""})
    assert setters("app/vae/net.py") == ["train.py"]


def test_an_unmarked_project_ends_where_the_code_does():
    write({"one/train.py": STORE, "one/models/net.py": "", "two/train.py": STORE})
    assert setters("one/models/net.py") == ["one/train.py"]


def test_the_home_folder_is_no_project(scratch, monkeypatch):
    monkeypatch.setenv("HOME", str(scratch))
    write({".git/HEAD": "", "net.py": "", "train.py": STORE, "one/__init__.py": "", "one/a.py": STORE})
    assert setters("net.py") == ["train.py"]
    assert setters("one/__init__.py") == ["one/a.py"]


def test_a_folder_of_data_is_not_entered(monkeypatch):
    monkeypatch.setattr(roots, "_ENTRIES_OF_DATA", 4)
    write({"setup.py": "", "train.py": STORE, **{f"images/{number}/a.py": STORE for number in range(5)}})
    assert setters("net.py") == ["train.py"]


def test_a_project_that_is_too_large_to_keep_is_searched_by_its_words(monkeypatch):
    monkeypatch.setattr(spellings, "_MOST_KEPT_BYTES", 0)
    write({"setup.py": "", "train.py": STORE, "other.py": "model.shift = scale\n"})
    project, path = DiskProject(), str(Path("net.py").resolve())
    for _ in range(5):
        assert list(map(os.path.relpath, project.search(path, Mention.STORE, "scale"))) == ["train.py"]


def test_a_project_that_is_too_large_has_no_answer(monkeypatch):
    monkeypatch.setattr(roots, "_MOST_ENTRIES", 100)
    write({"setup.py": "", **{f"runs/{number}/log": "" for number in range(10)}})
    assert setters("net.py") is None


def test_environments_are_tried_in_order(scratch, monkeypatch):
    def chosen():
        return os.path.relpath(DiskProject().modules.find_installed(str(scratch / "app/models"), "library")).split(
            "/lib"
        )[0]

    for prefix in ("active", "conda", "app/.venv", "own"):
        write({f"{prefix}/pyvenv.cfg": "", f"{prefix}/lib/python3.12/site-packages/library.py": ""})
    monkeypatch.setattr(sys, "prefix", str(scratch / "own"))
    for variable, value in {"VIRTUAL_ENV": "active", "CONDA_PREFIX": "conda", "CONDA_DEFAULT_ENV": "ml"}.items():
        monkeypatch.setenv(variable, value)
    assert chosen() == "active"
    monkeypatch.setenv("VIRTUAL_ENV", "deleted")
    assert chosen() == "conda"
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert chosen() == "app/.venv"
    Path("app/.venv/pyvenv.cfg").unlink()
    assert chosen() == "conda"
    monkeypatch.delenv("CONDA_PREFIX")
    assert chosen() == "own"


def test_editable_and_system_packages_are_found(scratch, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", "env")
    write({"env/pyvenv.cfg": f"home = {scratch}/python/bin\ninclude-system-site-packages = true\n"})
    write({"env/lib/python3.12/site-packages/edited.pth": f"import sys; sys.exit()\n{scratch}/checkout\n"})
    write({"checkout/edited.py": "", "python/lib/python3.12/site-packages/system.py": ""})
    found = [DiskProject().modules.find_installed(str(scratch), module) for module in ("edited", "system", "absent")]
    assert found == [f"{scratch}/checkout/edited.py", f"{scratch}/python/lib/python3.12/site-packages/system.py", None]
