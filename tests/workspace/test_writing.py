import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import (
    BUG,
    FIXED,
    read,
    torchlint,
    write,
)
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
