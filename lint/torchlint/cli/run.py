"""One run of `torchlint check`: find, lint, write, report."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torchlint.cli import console
from torchlint.cli.baselines import Baselines, Linted, accept, baseline_to_update
from torchlint.cli.overwriting import refuse_input, refuse_source
from torchlint.config.keys import SettingsError
from torchlint.config.selection import NOT_ANALYSED
from torchlint.engine.results import Result
from torchlint.reporters import formats, text
from torchlint.reporters.report import FileReport, Report, relative
from torchlint.reporters.terminal import count, printable
from torchlint.workspace.baseline import Baseline
from torchlint.workspace.discovery import absolute, find_files, is_excluded
from torchlint.workspace.matching import new_findings
from torchlint.workspace.pool import run_tasks
from torchlint.workspace.settings_lookup import SettingsLookup
from torchlint.workspace.tasks import Outcome, Task
from torchlint.workspace.writing import WriteError, write_file

STDIN = "-"

# The rules whose findings, or their fixes, depend on the target torch.
_VERSIONED = frozenset({"TL105", "TL701", "TL702", "TL703", "TL704", "TL705", "TL707"})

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
    show_settings: bool
    output_format: str
    output_file: Path | None
    statistics: bool
    quiet: bool
    exit_zero: bool
    no_baseline: bool
    prune_baseline: bool
    write_baseline: Path | None
    jobs: int | None
    no_cache: bool
    names_target: bool
    """Whether `--target-torch` was given."""


class Run:
    def __init__(self, request: Request, lookup: SettingsLookup) -> None:
        self._request = request
        self._lookup = lookup
        self._has_failed = False
        reads_stdin = STDIN in request.paths or request.stdin_filename
        self._stdin = sys.stdin.buffer.read() if reads_stdin and not request.show_settings else None
        # With `--fix`, standard output carries the code that came in on standard input.
        self._is_filter = self._stdin is not None and request.fix and not request.diff
        self._stream = sys.stderr if self._is_filter else sys.stdout
        self._colour = request.output_file is None and console.wants_colour(self._stream)

    def execute(self) -> int:
        """Returns the exit status."""
        request = self._request
        paths = self._paths()
        files = [] if request.show_settings else self._files(paths)
        if request.output_file:
            refuse_input("--output-file", request.output_file, self._inputs([*paths, *files]))
        if request.show_settings:
            self._publish("\n".join(map(self._settings_for, paths)))
            return 0
        if request.show_files:
            self._publish("".join(f"{printable(file)}\n" for file in files))
            return 0
        if request.write_baseline:
            baseline = baseline_to_update(request.write_baseline)
            refuse_source("--write-baseline", request.write_baseline)
            self._accept(self._lint(files, Baselines(self._lookup, (), (), ignore=True)), baseline)
            return 2 if self._has_failed else 0
        baselines = Baselines(self._lookup, files, list(filter(os.path.isdir, paths)), ignore=request.no_baseline)
        if request.prune_baseline and files and not baselines.by_path:
            raise SettingsError("--prune-baseline: there is no baseline; name one with --baseline or in the settings")
        done = self._lint(files, baselines)
        fails = self._show_diff(done) if request.diff else self._fix_and_report(done, baselines)
        return 2 if self._has_failed else int(fails and not request.exit_zero)

    def _paths(self) -> list[str]:
        request = self._request
        if STDIN in request.paths or request.stdin_filename:
            return [absolute(request.stdin_filename or STDIN)]
        for path in request.paths:
            if not os.path.exists(path):
                raise SettingsError(f"{path}: no such file or directory")
        return [absolute(path) for path in request.paths or [os.curdir]]

    def _files(self, paths: list[str]) -> list[str]:
        request = self._request
        if self._stdin is not None:
            return [path for path in paths if not (request.force_exclude and is_excluded(path, self._lookup))]
        files = find_files(paths, self._lookup, force_exclude=request.force_exclude)
        if not files and not request.quiet and not request.force_exclude:
            console.warning("no Python files found under the given paths")
        return files

    def _inputs(self, paths: Iterable[str]) -> Iterator[str | Path]:
        for path in paths:
            settings = self._lookup.for_file(_file_in(path))
            yield from filter(None, (path, settings.file, settings.baseline, settings.torch_source))

    def _settings_for(self, path: str) -> str:
        from torchlint.reporters.settings import show

        settings = self._lookup.for_file(_file_in(path))
        codes = settings.codes if os.path.isdir(path) else settings.options_for(path).codes
        settings = replace(settings, baseline=None) if self._request.no_baseline else settings
        return show(path, settings, codes, is_target_an_option=self._request.names_target)

    def _lint(self, files: Sequence[str], baselines: Baselines) -> Done:
        tasks = [self._task(file, baselines) for file in files]
        with console.progress(len(tasks), quiet=self._request.quiet) as advance:
            return list(zip(tasks, run_tasks(tasks, self._request.jobs, advance), strict=True))

    def _task(self, path: str, baselines: Baselines) -> Task:
        request, settings = self._request, self._lookup.for_file(path)
        return Task(
            path,
            settings.options_for(path),
            settings.src,
            settings.max_file_size,
            request.fix or request.diff,
            settings.unsafe_fixes,
            baselines.entries_for(path),
            self._stdin,
            None if request.no_cache else settings.cache_folder,
        )

    def _fix_and_report(self, done: Done, baselines: Baselines) -> bool:
        """Returns whether the run fails."""
        request = self._request
        files, linted, fixed, baselined = [], [], 0, 0
        for task, (result, change) in done:
            if change and (self._is_filter or self._save(task.path, change.old, change.new)):
                result = change.result
                fixed += len(change.fixed)
            linted.append((task, result))
            files.append(self._file_report(task, result))
            baselined += len(result.diagnostics) - len(files[-1].diagnostics)
        if self._is_filter:
            console.write(sys.stdout, next((one.change.new for _, one in done if one.change), self._stdin or b""))
        if request.prune_baseline:
            self._prune(baselines, linted)
            stale = []
        else:
            stale = list(baselines.stale_reports(linted))
        report = Report(sorted(files + stale, key=lambda file: file.path), self._colour)
        if request.statistics:
            output = text.statistics(report, as_json=request.output_format == "json")
        else:
            output = formats.render(report, request.output_format)
        has_findings = any(file.diagnostics for file in report.files)
        if request.output_format in formats.FOR_PEOPLE and not request.quiet and (has_findings or not self._has_failed):
            output += text.summary(report, fixed, baselined)
        self._publish(output)
        self._note_assumed_torch(done, files)
        return self._reach_fail_on(report.files) or bool(fixed and request.exit_non_zero_on_fix)

    def _show_diff(self, done: Done) -> bool:
        from torchlint.reporters import diff

        changes = [(task.path, outcome.change) for task, outcome in done if outcome.change]
        patch = b"".join(diff.patch(path, change) for path, change in changes)
        is_terminal = self._request.output_file is None and self._stream.isatty()
        self._publish(diff.for_terminal(patch, self._colour) if is_terminal else patch)
        files = [self._file_report(task, change.result if change else result) for task, (result, change) in done]
        unread = [FileReport(path, [one for one in found if one.code == NOT_ANALYSED]) for path, found, _ in files]
        console.write(sys.stderr, text.concise(Report(unread)))
        findings = Report(files).findings()
        hidden = sum(found.fix is not None and not found.is_fixable(file.unsafe_fixes) for file, found in findings)
        more = f" ({hidden} more with `--unsafe-fixes`)" if hidden else ""
        self._say(f"Would fix {count(sum(len(change.fixed) for _, change in changes), 'problem')}{more}.")
        self._note_assumed_torch(done, unread)
        return bool(changes) or self._reach_fail_on(unread)

    def _reach_fail_on(self, files: Sequence[FileReport]) -> bool:
        findings = Report(files).findings()
        return any(self._lookup.for_file(file.path).fails_on(diagnostic.severity) for file, diagnostic in findings)

    def _note_assumed_torch(self, done: Done, shown: Sequence[FileReport]) -> None:
        """Once, and only if it bears on what was shown or fixed. `shown` has a report for each of `done`."""
        for (task, outcome), file in zip(done, shown, strict=True):
            codes = [*(found.code for found in file.diagnostics), *(outcome.change.fixed if outcome.change else ())]
            if task.options.target_torch is None and not _VERSIONED.isdisjoint(codes):
                from torchlint.reporters.settings import assumption

                self._say(f"note: {assumption(self._lookup.for_file(task.path))}")
                return

    def _prune(self, baselines: Baselines, linted: Linted) -> None:
        for path, removed in baselines.prune(linted):
            self._say(f"Removed {count(removed, 'stale entry')} from {relative(str(path))}.")

    def _accept(self, done: Done, baseline: Baseline) -> None:
        files = [self._file_report(task, outcome.result) for task, outcome in done]
        if not self._has_failed:
            accept(baseline, [(task, outcome.result) for task, outcome in done])
            accepted = sum(len(file.diagnostics) for file in files)
            self._say(f"Accepted {count(accepted, 'problem')} in {self._request.write_baseline}.")

    def _file_report(self, task: Task, result: Result) -> FileReport:
        for fault in result.faults:
            self._fail(f"{relative(task.path)}: {fault}")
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


def _file_in(path: str) -> str:
    """A folder has the settings of a file in it."""
    return os.path.join(path, "__init__.py") if os.path.isdir(path) else path
