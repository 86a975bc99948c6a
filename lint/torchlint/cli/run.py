"""One run of `torchlint check`: find, lint, write, report."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from torchlint.cli import console
from torchlint.config.keys import SettingsError
from torchlint.config.selection import NOT_ANALYSED
from torchlint.engine.results import Result
from torchlint.reporters import formats, text
from torchlint.reporters.report import FileReport, Report, relative
from torchlint.reporters.terminal import count, printable
from torchlint.workspace.baseline import Baseline, new_findings
from torchlint.workspace.discovery import absolute, find_files, is_excluded
from torchlint.workspace.pool import run_tasks
from torchlint.workspace.settings_lookup import SettingsLookup
from torchlint.workspace.tasks import Outcome, Task
from torchlint.workspace.writing import WriteError, write_file

STDIN = "-"

Done = Sequence[tuple[Task, Outcome]]


class Request(NamedTuple):
    """The options that are not settings."""

    paths: Sequence[str]
    fix: bool
    diff: bool
    exit_non_zero_on_fix: bool
    force_exclude: bool
    stdin_filename: str | None
    show_files: bool
    output_format: str
    output_file: Path | None
    statistics: bool
    quiet: bool
    exit_zero: bool
    write_baseline: Path | None
    jobs: int | None
    no_cache: bool


class Run:
    def __init__(self, request: Request, lookup: SettingsLookup) -> None:
        self._request = request
        self._lookup = lookup
        self._read_baseline = cache(Baseline.read)
        self._has_failed = False
        reads_stdin = STDIN in request.paths or request.stdin_filename
        self._stdin = sys.stdin.buffer.read() if reads_stdin else None
        # With `--fix`, standard output carries the code that came in on standard input.
        self._is_filter = self._stdin is not None and request.fix and not request.diff
        self._stream = sys.stderr if self._is_filter else sys.stdout
        self._colour = request.output_file is None and console.wants_colour(self._stream)

    def execute(self) -> int:
        """Returns the exit status."""
        request = self._request
        files = self._files()
        if request.show_files:
            self._publish("".join(f"{printable(file)}\n" for file in files))
            return 0
        baseline = _baseline_to_update(request.write_baseline) if request.write_baseline else None
        tasks = [self._task(file) for file in files]
        with console.progress(len(tasks), quiet=request.quiet) as advance:
            done = list(zip(tasks, run_tasks(tasks, request.jobs, advance), strict=True))
        if baseline:
            self._accept(done, baseline)
        has_findings = not baseline and (self._show_diff(done) if request.diff else self._fix_and_report(done))
        return 2 if self._has_failed else int(has_findings and not request.exit_zero)

    def _files(self) -> list[str]:
        request = self._request
        if self._stdin is not None:
            path = absolute(request.stdin_filename or STDIN)
            return [] if request.force_exclude and is_excluded(path, self._lookup) else [path]
        for path in request.paths:
            if not os.path.exists(path):
                raise SettingsError(f"{path}: no such file or directory")
        files = find_files(request.paths or [os.curdir], self._lookup, force_exclude=request.force_exclude)
        if request.output_file and absolute(str(request.output_file)) in files:
            raise SettingsError(f"--output-file: the report would overwrite {request.output_file}, which is linted")
        if not files and not request.quiet and not request.force_exclude:
            console.warning("no Python files found under the given paths")
        return files

    def _task(self, path: str) -> Task:
        request, settings = self._request, self._lookup.for_file(path)
        baseline = None if request.write_baseline else settings.baseline
        return Task(
            path,
            settings.options_for(path),
            settings.src,
            settings.max_file_size,
            request.fix or request.diff,
            settings.unsafe_fixes,
            self._read_baseline(baseline).entries_for(path) if baseline else (),
            self._stdin,
            None if request.no_cache else settings.cache_folder,
        )

    def _fix_and_report(self, done: Done) -> bool:
        request = self._request
        files, fixed, baselined = [], 0, 0
        for task, (result, change) in done:
            if change and (self._is_filter or self._save(task.path, change.old, change.new)):
                result = change.result
                fixed += len(change.fixed)
            files.append(self._file_report(task, result))
            baselined += len(result.diagnostics) - len(files[-1].diagnostics)
        if self._is_filter:
            console.write(sys.stdout, next((one.change.new for _, one in done if one.change), self._stdin or b""))
        report = Report(files, self._colour)
        if request.statistics:
            output = text.statistics(report, as_json=request.output_format == "json")
        else:
            output = formats.render(report, request.output_format)
        has_findings = any(file.diagnostics for file in files)
        if request.output_format in formats.FOR_PEOPLE and not request.quiet and (has_findings or not self._has_failed):
            output += text.summary(report, fixed, baselined)
        self._publish(output)
        return has_findings or bool(fixed and request.exit_non_zero_on_fix)

    def _show_diff(self, done: Done) -> bool:
        from torchlint.reporters import diff

        changes = [(task.path, outcome.change) for task, outcome in done if outcome.change]
        patch = b"".join(diff.patch(path, change) for path, change in changes)
        is_terminal = self._request.output_file is None and self._stream.isatty()
        self._publish(diff.for_terminal(patch, self._colour) if is_terminal else patch)
        files = [self._file_report(task, change.result if change else result) for task, (result, change) in done]
        unread = [FileReport(path, [one for one in found if one.code == NOT_ANALYSED]) for path, found, _ in files]
        console.write(sys.stderr, text.concise(Report(unread)))
        hidden = sum(diagnostic.fix is not None for _, diagnostic in Report(files).findings())
        more = f" ({hidden} more with `--unsafe-fixes`)" if hidden else ""
        self._say(f"Would fix {count(sum(len(change.fixed) for _, change in changes), 'problem')}{more}.")
        return bool(changes) or any(file.diagnostics for file in unread)

    def _accept(self, done: Done, baseline: Baseline) -> None:
        files = [self._file_report(task, outcome.result) for task, outcome in done]
        for file in files:
            baseline.accept(file.path, file.diagnostics)
        if not self._has_failed:
            baseline.write()
            accepted = sum(len(file.diagnostics) for file in files)
            self._say(f"Accepted {count(accepted, 'problem')} in {self._request.write_baseline}.")

    def _file_report(self, task: Task, result: Result) -> FileReport:
        for fault in result.faults:
            self._fail(f"{relative(task.path)}: {fault}. This is a fault in torchlint; please report it")
        return FileReport(task.path, new_findings(result.diagnostics, task.baseline), task.unsafe_fixes)

    def _save(self, path: str, old: bytes, new: bytes) -> bool:
        try:
            write_file(relative(path), new, expected=old)
        except WriteError as error:
            self._fail(str(error))
            return False
        return True

    def _publish(self, output: str | bytes) -> None:
        if self._request.output_file:
            write_file(self._request.output_file, output.encode() if isinstance(output, str) else output)
        else:
            console.write(self._stream, output)

    def _say(self, message: str) -> None:
        if not self._request.quiet:
            console.write(sys.stderr, f"{printable(message)}\n")

    def _fail(self, message: str) -> None:
        self._has_failed = True
        console.error(message)


def _baseline_to_update(path: Path) -> Baseline:
    """Files outside this run keep their entries, and a file that is no baseline is not overwritten."""
    if not path.is_file() or not path.stat().st_size:
        return Baseline(path)
    try:
        return Baseline.read(path)
    except SettingsError as error:
        raise SettingsError(f"{error}. Delete it, or write to another file") from None
