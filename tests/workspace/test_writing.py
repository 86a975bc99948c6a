import errno
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.command import (
    BUG,
    EXECUTABLE,
    FIXED,
    read,
    spawn,
    torchlint,
    write,
)
from torchlint.workspace import writing
from torchlint.workspace.writing import WriteError, write_file

pytestmark = pytest.mark.usefixtures("scratch")


def test_mode_and_links_are_kept():
    write({"real/a.txt": BUG, "hard.py": "x = a is not 'b'\n"})
    Path("real/a.txt").chmod(0o751)
    Path("soft.py").symlink_to("real/a.txt")
    os.link("hard.py", "twin.py")
    assert torchlint("--fix").status == 0
    assert Path("soft.py").is_symlink()
    assert (read("real/a.txt"), Path("real/a.txt").stat().st_mode & 0o777) == (FIXED, 0o751)
    assert Path("hard.py").samefile("twin.py")
    assert read("twin.py") == "x = a != 'b'\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept():
    write({"a.py": BUG})
    os.chown("a.py", 1234, 5678)
    torchlint("--fix")
    assert (read("a.py"), Path("a.py").stat().st_uid, Path("a.py").stat().st_gid) == (FIXED, 1234, 5678)


def test_a_read_only_file_is_left_and_still_reported():
    write({"a.py": BUG, "b.py": BUG})
    Path("a.py").chmod(0o444)
    done = torchlint("--fix")
    assert (done.status, done.err) == (2, "error: cannot write a.py: it is read-only\n")
    assert "(1 fixed, 1 remaining: 1 warning)" in done.out
    assert (read("a.py"), read("b.py")) == (BUG, FIXED)


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_file_that_changed_is_not_overwritten(is_linked):
    write({"a.py": "theirs"})
    if is_linked:
        os.link("a.py", "twin.py")
    with pytest.raises(WriteError, match="changed since it was read"):
        write_file("a.py", b"new", expected=b"old")
    assert read("a.py") == "theirs"


def test_a_kill_while_writing_leaves_the_old_file():
    write({"a.py": "old"})
    code = (
        "import os; from torchlint.workspace.writing import write_file;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9); write_file('a.py', b'new', expected=b'old')"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert read("a.py") == "old"


@pytest.mark.parametrize("can_undo", [True, False])
def test_a_write_in_place_that_stops_half_way_loses_nothing(can_undo, monkeypatch, tmp_path_factory):
    backups = tmp_path_factory.mktemp("backups")
    monkeypatch.setattr(tempfile, "tempdir", str(backups))
    write({"a.py": "old content"})
    os.link("a.py", "twin.py")
    write_in_place = writing._write_in_place

    def fill_the_disk(file, data, old_size):
        if can_undo and data == b"old content":
            return write_in_place(file, data, old_size)
        file.write(b"new")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writing, "_write_in_place", fill_the_disk)
    with pytest.raises(WriteError, match="No space") as failure:
        write_file("a.py", b"new and longer content", expected=b"old content")
    assert read("twin.py" if can_undo else str(failure.value).partition("restore it from ")[2]) == "old content"
    assert len(list(backups.iterdir())) == (not can_undo)


def test_a_size_limit_leaves_a_linked_file_whole():
    old = "x = a is not 'b'\n" + "".join(f"v{number} = {number}\n" for number in range(1000))
    write({"a.py": old})
    os.link("a.py", "a.bak")
    done = spawn("--fix", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert (done.status, read("a.py")) == (2, old)


@pytest.mark.parametrize("device", ["/dev/stdout", "/dev/fd/1"])
@pytest.mark.parametrize("mode", ["w", "a"])
def test_a_report_to_standard_output_joins_a_redirected_log(device, mode):
    write({"a.py": BUG})
    with Path("job.log").open(mode, buffering=1) as log:
        log.write("before\n")
        subprocess.run([EXECUTABLE, "--output-file", device], stdout=log, check=False)
        log.write("after\n")
    assert read("job.log") == f"before\n{torchlint().out}after\n"


@pytest.mark.parametrize(
    "name",
    ["other.py", "n.ipynb", "pyproject.toml", "requirements.txt", "train", "old.json", "own.conf", "soft", "hard"],
)
def test_a_report_never_replaces_a_source(name):
    write({"a.py": BUG, "other.py": "", "n.ipynb": "{}", "pyproject.toml": "", "requirements.txt": "", "own.conf": ""})
    write({"train": "#!/usr/bin/env python\n", "old.json": '{\n  "version": 1,\n  "findings": []\n}\n'})
    Path("soft").symlink_to("other.py")
    os.link("a.py", "hard")
    before = read(name)
    done = torchlint("--config", "own.conf", "--fix", "-o", name, "a.py")
    assert (done.status, read(name), read("a.py")) == (2, before, BUG)
    assert f"would overwrite {name}" in done.err


def test_a_report_replaces_the_last_one_and_a_baseline_spares_an_empty_source():
    write({"a.py": BUG, "__init__.py": "", "report.json": "[]"})
    assert torchlint("-o", "report.json").status == torchlint("-o", os.devnull).status == 1
    assert "TL401" in read("report.json")
    assert (torchlint("--write-baseline", "__init__.py").status, read("__init__.py")) == (2, "")
