"""Shares tasks among processes.

`concurrent.futures` can't say which task killed a worker, and fails all the others with it.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchlint import plugins, registry
from torchlint.catalog import worker_death
from torchlint.engine.stack import on_deep_stack
from torchlint.workspace.schedule import Schedule
from torchlint.workspace.tasks import Outcome, Task, failure, project_for, run_task, stored_outcomes

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# Forking spares each worker the import of libcst and the rules, but is safe only on Linux.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_BYTES_WORTH_A_WORKER = {"fork": 100_000, "spawn": 500_000}
_ALLOCATIONS_BETWEEN_COLLECTIONS = 3_000_000
_NODES_WORTH_A_FULL_COLLECTION = 4_000_000


def run_tasks(tasks: Sequence[Task], jobs: int | None, on_done: Callable[[], None] = lambda: None) -> list[Outcome]:
    """The outcomes, in the order of `tasks`. Without `jobs`, as many workers start as pay for themselves."""
    stored = stored_outcomes(tasks)
    left = [task for task, outcome in zip(tasks, stored, strict=True) if outcome is None]
    for _ in range(len(tasks) - len(left)):
        on_done()
    fresh = iter(_run_all(left, jobs, on_done) if left else ())
    return [outcome or next(fresh) for outcome in stored]


def _run_all(tasks: Sequence[Task], jobs: int | None, on_done: Callable[[], None]) -> list[Outcome]:
    size = sum(map(_size, tasks))
    workers = min(jobs or min(usable_cpus(), size // _BYTES_WORTH_A_WORKER[START_METHOD]), len(tasks))
    _load_engine()
    outcomes = {}

    def collect(finished: Iterable[tuple[int, Outcome]]) -> None:
        for index, outcome in finished:
            outcomes[index] = outcome
            on_done()

    if workers > 1:
        collect(_in_workers(tasks, workers))
    else:
        on_deep_stack(lambda: collect(_in_this_process(tasks)))
    gc.freeze()  # Or Python would search the last results for garbage as it exits.
    return [outcomes[index] for index in range(len(tasks))]


def _in_this_process(tasks: Sequence[Task]) -> Iterator[tuple[int, Outcome]]:
    schedule = Schedule([task.path for task in tasks], 1)
    parsed: list[str] = []
    while (index := schedule.next_for(0, parsed)) is not None:
        outcome, parsed = _run_and_tidy(tasks[index])
        yield index, outcome


def _run_and_tidy(task: Task) -> tuple[Outcome, list[str]]:
    """With the files that were parsed for it."""
    trees = project_for(task.src, task.cache_dir).trees
    outcome, parsed = run_task(task), trees.trim()
    # Counting references frees nearly all of a tree and its model, so the collector seldom needs to look at them.
    if trees.dropped_nodes >= _NODES_WORTH_A_FULL_COLLECTION:
        gc.unfreeze()
        gc.collect()
        trees.dropped_nodes = 0
    gc.freeze()
    return outcome, parsed


def _load_engine() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, 1, 0)  # Only a huge file gets that far.
    registry.rules()
    gc.freeze()


def usable_cpus() -> int:
    """A container's quota counts too."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cpus = min(cpus, -(-quota // period))
    return min(cpus, 60)  # Windows can wait on no more.


def _size(task: Task) -> int:
    try:
        return os.path.getsize(task.path)
    except OSError:
        return 0


def _in_workers(tasks: Sequence[Task], count: int) -> Iterator[tuple[int, Outcome]]:
    from multiprocessing.connection import wait

    schedule = Schedule([task.path for task in tasks], count)
    workers: dict[int, _Worker] = {}
    busy: dict[Any, tuple[int, int]] = {}

    def keep_busy(number: int, parsed: Sequence[str] = ()) -> None:
        if (index := schedule.next_for(number, parsed)) is not None:
            worker = workers[number] = workers.get(number) or _Worker()
            busy[worker.connection] = number, index
            with suppress(OSError):  # A dead worker shows when it is read from.
                worker.connection.send(tasks[index])

    try:
        for number in range(count):
            keep_busy(number)
        while busy:
            for connection in wait(list(busy)):
                number, index = busy.pop(connection)
                try:
                    outcome, parsed = workers[number].connection.recv()
                except (EOFError, OSError):
                    ending = workers.pop(number).stop()
                    outcome, parsed = failure(tasks[index], worker_death(ending)), ()
                keep_busy(number, parsed)
                yield index, outcome
    finally:
        for worker in workers.values():
            worker.stop()


class _Worker:
    def __init__(self) -> None:
        import multiprocessing

        context: Any = multiprocessing.get_context(START_METHOD)
        self.connection, theirs = context.Pipe()
        folder = os.getcwd()
        arguments = theirs, self.connection, folder, plugins.paths(), plugins.loaded().fingerprint
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        # A spawned Python imports from its working directory first, and would run the project's `signal.py`.
        os.chdir(os.path.dirname(os.__file__))
        try:
            self._process.start()
        finally:
            os.chdir(folder)
        theirs.close()

    def stop(self) -> str:
        """Says how it ended."""
        self._process.kill()
        self._process.join()
        self.connection.close()
        status = self._process.exitcode
        return f"signal {-status}" if status < 0 else f"status {status}"


def _serve(
    connection: "Connection", parents_end: "Connection", folder: str, plugin_paths: Sequence[str], fingerprint: str
) -> None:
    def serve() -> None:
        with suppress(EOFError, OSError):  # The parent has gone.
            while True:
                connection.send(_run_and_tidy(connection.recv()))

    parents_end.close()
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    plugins.follow(plugin_paths, fingerprint)
    with suppress(plugins.PluginError):  # Each task reports it.
        _load_engine()
    on_deep_stack(serve)
