"""What only a real process shows: pipes, signals, terminals and limits."""

import os
import pty
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import (
    BUG,
    EXECUTABLE,
    FIXED,
    MODEL,
    call,
    read,
    spawn,
    write,
)
from torchlint.cli import console
from torchlint.workspace import pool

pytestmark = pytest.mark.usefixtures("scratch")


def test_a_closed_pipe_is_no_error():
    write({"a.py": BUG})
    with subprocess.Popen([EXECUTABLE], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_ctrl_c_ends_the_workers_quietly_and_writes_nothing():
    write({"a.py": BUG})
    os.mkfifo("slow.py")
    command = [EXECUTABLE, "a.py", "slow.py", "--fix", "--jobs", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        subprocess.Popen(
            command, **pipes, start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        ) as process,
        Path("slow.py").open("wb"),  # Opens once a worker is reading it.
    ):
        os.killpg(process.pid, signal.SIGINT)
        assert (*process.communicate(timeout=60), process.returncode) == (b"", b"", 130)
    assert read("a.py") == BUG


def test_a_narrow_encoding_does_not_crash_the_report():
    write({"é.py": 'x = a is "漢"\n'})
    done = spawn(env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.status, done.err) == (1, "")
    assert r"\u6f22" in done.out


def test_a_terminal_gets_colour_and_a_progress_bar_that_is_erased(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(console, "_SECONDS_BEFORE_PROGRESS", 0)
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stream, os.fdopen(screen, "rb", buffering=0) as shown:
        monkeypatch.setattr(sys, "stderr", stream)
        assert console.wants_colour(stream)
        with console.progress(2, quiet=False) as advance:
            advance()
            assert shown.read(100) == b"\r[" + b"#" * 15 + b"-" * 15 + b"] 1/2 files"
        assert shown.read(100).isspace()


def test_a_full_disk_leaves_each_file_whole():
    large = BUG + "# padding\n" * 1000
    growing = MODEL
    write({"large.py": large, "small.py": BUG, "linked.py": growing})
    os.link("linked.py", "link.txt")
    limit = len(growing) + 2
    done = spawn("--fix", "--unsafe-fixes", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2))
    assert done.status == 2
    assert "cannot write large.py: File too large" in done.err
    assert "large.py:1:8" in done.out
    assert (read("large.py"), read("small.py"), read("linked.py")) == (large, FIXED, growing)
    assert not list(Path().glob("*.tmp"))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_give_the_same_report(monkeypatch, method):
    monkeypatch.setattr(pool, "START_METHOD", method)
    write({f"{number}.py": BUG * number for number in range(6)} | {"m.py": MODEL, "x.py": "def"})
    assert call("--jobs", "2") == call("--jobs", "1")


@pytest.mark.skipif(pool.START_METHOD != "fork", reason="the workers must inherit the patch")
def test_a_worker_that_dies_costs_only_its_file(monkeypatch):
    run_task = pool.run_task
    monkeypatch.setattr(
        pool, "run_task", lambda task: signal.raise_signal(signal.SIGKILL) if "fatal" in task.path else run_task(task)
    )
    names = ["a.py", "fatal1.py", "fatal2.py", "fatal3.py", "z.py"]
    write(dict.fromkeys(names, BUG))
    done = call("--fix", "--jobs", "2", "--output-format", "concise")
    assert done.status == 1
    assert done.out.count("TL001 warning: The process that analysed this file died (signal 9)") == 3
    assert [read(name) for name in names] == [FIXED, BUG, BUG, BUG, FIXED]


SHADOWS = dict.fromkeys(("signal.py", "click.py", "pickle.py", "json.py"), "open(__file__ + '.ran', 'w').close()\n")


def test_spawned_workers_import_nothing_from_the_project(monkeypatch):
    monkeypatch.setattr(pool, "START_METHOD", "spawn")
    write(SHADOWS | {"types.py": SHADOWS["signal.py"]})
    assert (call("--jobs", "2").status, list(Path().glob("*.ran"))) == (0, [])


def test_the_module_imports_nothing_from_the_project():
    write(SHADOWS)
    subprocess.run([sys.executable, "-m", "torchlint", "--jobs", "2"], check=True, capture_output=True)
    assert not list(Path().glob("*.ran"))
