"""Times a command."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Measure(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    """The peak of its largest process."""


def measure(
    command: Sequence[str | Path], cwd: Path, runs: int, before: Callable[[], object] = lambda: None
) -> Measure:
    """The quickest of some runs."""
    measures = []
    for _ in range(runs):
        before()
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            raise subprocess.CalledProcessError(process.returncode, command)
        measures.append(Measure(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * _MAXRSS_UNIT / 2**20))
    return min(measures)
