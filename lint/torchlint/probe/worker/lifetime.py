"""Makes sure that neither the worker nor a process that the user's code starts outlives the probe."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

_PR_SET_CHILD_SUBREAPER = 36


def end_with_parent() -> None:
    """Standard input closes when the parent dies, however it dies. The user's code gets an empty one instead.

    On Linux this forks, and returns in the child alone. The first process stays behind to adopt every orphan.
    """
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if sys.platform != "linux":
        _when_closed(lifeline, _kill_group)
        return
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    if worker := os.fork():
        _when_closed(lifeline, _kill_children)
        _outlast(worker)
    os.close(lifeline)


def _when_closed(lifeline: int, action: Callable[[], object]) -> None:
    def watch() -> None:
        os.read(lifeline, 1)
        action()

    threading.Thread(target=watch, daemon=True).start()


def _kill_group() -> None:
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _outlast(worker: int) -> NoReturn:
    """Waits for the worker, ends what it left, and then ends the way that it did."""
    import resource

    while (ended := os.wait())[0] != worker:
        pass
    while _kill_children():  # Each death hands over the next generation.
        os.wait()
    if (status := os.waitstatus_to_exitcode(ended[1])) < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def _kill_children() -> bool:
    """Whether there were any. The user's environment need not have psutil."""
    were_any = False
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
            if parent == os.getpid():
                os.kill(int(process.name), signal.SIGKILL)
                were_any = True
    return were_any
