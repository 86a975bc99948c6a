"""The process that lints.

A thread would not do: libcst's parser holds the interpreter lock, and a crash in it would end the server. Nor would
`multiprocessing`, whose children start by importing from the working directory, which is the user's project.
"""

import asyncio
import gc
import itertools
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from torchlint import plugins, registry
from torchlint.engine.stack import on_deep_stack
from torchlint.lsp import jobs

T = TypeVar("T")

_START = (
    "import sys; end = sys.argv.index('--'); sys.path[:] = sys.argv[1:end];"
    "from torchlint.lsp.process import serve; serve(sys.argv[end + 1 :])"
)
_SECONDS_OF_PATIENCE = 10
_CALLS_PER_FULL_COLLECTION = 20


class WorkerDied(Exception):
    """The next call starts a new one."""


class JobFailed(Exception):
    """A fault in torchlint. The message is its traceback."""


class _Outdated:
    """The answer of a process whose plugins have changed on disk, in place of the call's."""


class Worker:
    """Runs one call at a time, in order."""

    def __init__(self) -> None:
        self._process = _start()
        self._thread = ThreadPoolExecutor(1)
        self._is_closed = False

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_closed = True
        self._process.kill()
        self._thread.shutdown(cancel_futures=True)
        _stop(self._process)

    async def call(self, is_wanted: Callable[[], bool], function: Callable[..., T], *arguments: object) -> T:
        """A long call that is no longer wanted costs the process its life, so that others need not wait for it."""
        future = self._thread.submit(self._exchange, function, arguments)
        answer = asyncio.wrap_future(future)
        while not answer.done():
            was_running = future.running()
            await asyncio.wait([answer], timeout=_SECONDS_OF_PATIENCE)
            if was_running and future.running() and not is_wanted():
                self._process.kill()
        result: T = answer.result()
        return result

    def _exchange(self, function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
        if isinstance(answer := self._ask(function, arguments, may_be_outdated=True), _Outdated):
            _stop(self._process)
            answer = self._ask(function, arguments, may_be_outdated=False)
        if isinstance(answer, JobFailed):
            raise answer
        return answer

    def _ask(self, function: Callable[..., Any], arguments: tuple[object, ...], *, may_be_outdated: bool) -> object:
        if self._process.poll() is not None and not self._is_closed:
            _stop(self._process)
            self._process = _start()
        process = self._process
        assert process.stdin and process.stdout
        try:
            pickle.dump((function, arguments, may_be_outdated), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise WorkerDied(_stop(process)) from None


def _start() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-c", _START, *map(os.path.abspath, sys.path), "--", *plugins.paths()]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _stop(process: subprocess.Popen[bytes]) -> str:
    """Says how it ended."""
    process.kill()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()
    status = process.wait()
    return f"signal {-status}" if status < 0 else f"status {status}"


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Standard input and output, for the caller alone: from now on a stray `print` goes to standard error."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return streams


def serve(plugin_paths: list[str]) -> None:
    """The worker's side. It ends when the server's end of the pipe closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    calls, answers = take_standard_streams()

    def answer_calls() -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            for number in itertools.count(1):
                function, arguments, may_be_outdated = pickle.load(calls)
                is_outdated = may_be_outdated and plugins.have_changed(plugins.loaded().states)
                pickle.dump(_Outdated() if is_outdated else _answer(function, arguments), answers)
                answers.flush()
                jobs.tidy()
                gc.collect(0 if number % _CALLS_PER_FULL_COLLECTION else 2)

    plugins.use(plugin_paths)
    gc.disable()  # Collecting takes a tenth of a lint, so it waits until the answer is out.
    _answer(registry.rules, ())  # What fails here fails again in the first job, which reports it.
    gc.freeze()
    on_deep_stack(answer_calls)


def _answer(function: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        return function(*arguments)
    except Exception:
        return JobFailed(traceback.format_exc())
