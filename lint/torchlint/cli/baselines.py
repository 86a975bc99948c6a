"""What a run does to its baselines: writes one, prunes them, or reports their stale entries."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchlint.catalog import catalog
from torchlint.config.keys import SettingsError
from torchlint.config.selection import STALE_ENTRY
from torchlint.engine.results import Diagnostic, Result
from torchlint.reporters.report import FileReport
from torchlint.source.documents import Place
from torchlint.source.text import Position
from torchlint.workspace.baseline import Baseline, Record
from torchlint.workspace.matching import Entry, unmatched
from torchlint.workspace.settings_lookup import SettingsLookup
from torchlint.workspace.tasks import Task

Linted = Sequence[tuple[Task, Result]]

_LONGEST_QUOTE = 60


class Baselines:
    """Those that the settings name for the files of a run, and for the `folders` that it was given."""

    def __init__(self, lookup: SettingsLookup, files: Sequence[str], folders: Sequence[str], *, ignore: bool) -> None:
        self._lookup = lookup
        self._folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
        settings = () if ignore else (*map(lookup.for_file, files), *map(lookup.for_folder, folders))
        paths = dict.fromkeys(chosen.baseline for chosen in settings)
        self.by_path = {path: Baseline.read(path) for path in paths if path}

    def entries_for(self, file: str) -> Sequence[Entry]:
        baseline = self._of(file)
        return baseline.entries_for(file) if baseline else ()

    def prune(self, linted: Linted) -> Iterator[tuple[Path, int]]:
        """Gives each baseline's path, and how many entries it lost. Raises `WriteError`."""
        for path, baseline in self.by_path.items():
            if stale := self._stale(baseline, linted) + self._of_missing_files(baseline):
                baseline.remove(stale)
                baseline.write()
            yield path, len(stale)

    def stale_reports(self, linted: Linted) -> Iterator[FileReport]:
        """TL003. It is no `Rule`, because it is about the baseline and not about a source file."""
        linted = [(task, result) for task, result in linted if STALE_ENTRY in task.options.codes]
        for path, baseline in self.by_path.items():
            missing = [
                record for record in self._of_missing_files(baseline) if self._is_on(baseline.file_named(record.name))
            ]
            if stale := sorted(self._stale(baseline, linted) + missing, key=lambda record: record.row):
                yield FileReport(str(path), [_diagnostic(record) for record in stale])

    def _of(self, file: str) -> Baseline | None:
        path = self._lookup.for_file(file).baseline
        return self.by_path.get(path) if path else None

    def _stale(self, baseline: Baseline, linted: Linted) -> list[Record]:
        stale = []
        for task, result in linted:
            if task.baseline and self._of(task.path) is baseline:
                records = baseline.records_for(task.path)
                stale += [records[index] for index in unmatched(task.baseline, result, task.options.codes).stale]
        return stale

    def _of_missing_files(self, baseline: Baseline) -> list[Record]:
        """Only those that this run would have linted."""
        records = baseline.of_missing_files() if self._folders else []
        return [record for record in records if baseline.file_named(record.name).startswith(self._folders)]

    def _is_on(self, file: str) -> bool:
        return STALE_ENTRY in self._lookup.for_folder(os.path.dirname(file)).options_for(file).codes


def _diagnostic(record: Record) -> Diagnostic:
    rule, (code, scope, source) = catalog().rules[STALE_ENTRY], record.entry
    quote = source if len(source) <= _LONGEST_QUOTE else f"{source[:_LONGEST_QUOTE]}..."
    subject = f"{code} for `{quote}`" if quote else code
    where = f"`{scope}` of {record.name}" if scope else record.name
    start = Position(record.row, 1)
    return Diagnostic(
        rule.code,
        rule.name,
        rule.severity,
        f"The baseline accepts {subject} in {where}, which has no such finding",
        "Remove the entry with `--prune-baseline`, so that the bug cannot come back unseen",
        Place(None, start, start),
        scope=f"{record.name} {scope}",
        source=f"{code} {source}",
    )


def baseline_to_update(path: Path) -> Baseline:
    """A file that is no baseline is not overwritten."""
    if not path.is_file() or not path.stat().st_size:
        return Baseline(path)
    try:
        return Baseline.read(path)
    except SettingsError as error:
        raise SettingsError(f"{error}. Delete it, or write to another file") from None


def accept(baseline: Baseline, linted: Linted) -> None:
    """An old entry goes only if this run shows that its finding is gone. Raises `WriteError`."""
    for task, result in linted:
        old = baseline.entries_for(task.path)
        kept = [old[index] for index in unmatched(old, result, task.options.codes).untested]
        baseline.replace(task.path, [*map(Entry.of, result.diagnostics), *kept])
    baseline.remove(baseline.of_missing_files())
    baseline.write()
