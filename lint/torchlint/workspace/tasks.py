"""The work on one file. It reads, and leaves the writing to its caller."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from torchlint.catalog import OUR_FAULT
from torchlint.config.options import LintOptions
from torchlint.config.selection import NOT_ANALYSED
from torchlint.engine.results import Result, not_analysed
from torchlint.engine.stack import on_deep_stack
from torchlint.plugins import PluginError
from torchlint.source.documents import Place, Skipped, Unreadable
from torchlint.source.encodings import ScriptFile
from torchlint.source.notebooks import NotebookFile
from torchlint.workspace.cache import CachedProject
from torchlint.workspace.matching import Entry, new_findings
from torchlint.workspace.project import DiskProject
from torchlint.workspace.recording import Recorder

# Outputs make a notebook large without making it slow, so `max-file-size` counts its code, and this the rest.
_NOTEBOOK_ALLOWANCE = 100 << 20


class Task(NamedTuple):
    path: str
    options: LintOptions
    src: tuple[Path, ...]
    max_file_size: int
    fix: bool = False
    unsafe_fixes: bool = False
    baseline: Sequence[Entry] = ()
    """Findings that must not be fixed. They stay in the result."""
    data: bytes | None = None
    """Stands in for what is at `path`."""
    cache_dir: Path | None = None


class Change(NamedTuple):
    old: bytes
    new: bytes
    fixed: Sequence[str]
    """The code of each finding that it fixes."""
    result: Result
    """What is left once it is written."""


class Outcome(NamedTuple):
    result: Result
    """For the file as it is."""
    change: Change | None = None


def stored_outcomes(tasks: Sequence[Task]) -> list[Outcome | None]:
    with ExitStack() as stack:
        for project, count in Counter(project_for(task.src, task.cache_dir) for task in tasks).items():
            if isinstance(project, CachedProject):
                stack.enter_context(project.looking_up(count))
        return list(map(stored_outcome, tasks))


def stored_outcome(task: Task) -> Outcome | None:
    """From the cache. Fixes never come from there: a file that has some to apply is linted again."""
    project = project_for(task.src, task.cache_dir)
    if not isinstance(project, CachedProject) or task.data is not None:
        return None
    result = project.stored_result(task.path, task.options, _size_limit(task))
    if result is None or (task.fix and any(each.is_fixable(task.unsafe_fixes) for each in result.diagnostics)):
        return None
    return Outcome(result)


def run_task(task: Task) -> Outcome:
    """Never raises: a fault costs only this file."""
    try:
        return on_deep_stack(lambda: _run(task))
    except Unreadable as error:
        return failure(task, error.cause, error.place, is_broken=not isinstance(error, Skipped))
    except MemoryError:
        return failure(task, "there is not enough memory for this file")
    except PluginError as error:  # In a worker, which has loaded the plugins anew.
        return Outcome(Result(faults=[str(error)]))
    except Exception as error:
        return Outcome(Result(faults=[f"torchlint crashed: {type(error).__name__}: {error}. {OUR_FAULT}"]))


def failure(task: Task, cause: str, place: Place | None = None, *, is_broken: bool = False) -> Outcome:
    diagnostic = not_analysed(cause, place, is_broken=is_broken)
    return Outcome(Result([diagnostic] if NOT_ANALYSED in task.options.codes else [], has_gaps=True))


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


@cache
def project_for(src: tuple[Path, ...], cache_dir: Path | None) -> DiskProject:
    """One for each process, so that its files share what it has read."""
    return CachedProject(src, cache_dir) if cache_dir else DiskProject(src)


def _run(task: Task) -> Outcome:
    from torchlint.syntax.observing import observed
    from torchlint.workspace.footprints import footprints

    data, file = _load(task)
    project = project_for(task.src, task.cache_dir)
    recorder = Recorder(project)
    with observed() as observer:
        outcome = _analyse(task, data, file, recorder)
    if recorder.inputs.has_gaps:
        change = outcome.change and outcome.change._replace(result=outcome.change.result._replace(has_gaps=True))
        outcome = Outcome(outcome.result._replace(has_gaps=True), change)
    if isinstance(project, CachedProject) and task.data is None:
        recorder.inputs.footprints = footprints(observer, recorder.trees)
        project.store_result(task.path, task.options, _size_limit(task), data, outcome.result, recorder.inputs)
    return outcome


def _analyse(task: Task, data: bytes, file: ScriptFile | NotebookFile, project: Recorder) -> Outcome:
    from torchlint.engine.fixing import fix
    from torchlint.engine.linting import lint

    if not task.fix or not file.is_rewritable:
        result = lint(file.document, task.path, task.options, project)
        return Outcome(_without_fixes(result) if result.diagnostics and not file.is_rewritable else result)
    screen = partial(new_findings, accepted=task.baseline)
    fixed = fix(file.document, task.path, task.options, project, unsafe=task.unsafe_fixes, screen=screen)
    if not fixed.fixed:
        return Outcome(fixed.after)
    try:
        return Outcome(fixed.before, Change(data, file.encode(fixed.document), fixed.fixed, fixed.after))
    except UnicodeEncodeError:  # A fix brought in a character that the file's encoding lacks.
        return Outcome(_without_fixes(fixed.before))


def _without_fixes(result: Result) -> Result:
    return result._replace(diagnostics=[diagnostic._replace(fix=None) for diagnostic in result.diagnostics])


def _size_limit(task: Task) -> int:
    return task.max_file_size + _NOTEBOOK_ALLOWANCE * is_notebook(task.path)


def _load(task: Task) -> tuple[bytes, ScriptFile | NotebookFile]:
    limit = _size_limit(task)
    data = _read(task.path, limit) if task.data is None else task.data
    if len(data) <= limit:
        file = NotebookFile(data) if is_notebook(task.path) else ScriptFile(data)
        if sum(len(cell.text) for cell in file.document.cells.values()) <= task.max_file_size:
            return data, file
    raise Skipped(f"the file is larger than `max-file-size` ({task.max_file_size:,} bytes)")


def _read(path: str, limit: int) -> bytes:
    """Stops soon after `limit`."""
    data = bytearray()
    try:
        with open(path, "rb") as file:
            while len(data) <= limit and (chunk := file.read(1 << 20)):
                data += chunk
    except OSError as error:
        raise Skipped(f"cannot be read: {error.strerror}") from None
    return bytes(data)
