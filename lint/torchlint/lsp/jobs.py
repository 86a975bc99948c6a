"""What the worker process does for the server. libcst is imported late, so that the server's process never loads it."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from torchlint.config.keys import SettingsError
from torchlint.config.options import LintOptions
from torchlint.config.selection import NOT_ANALYSED
from torchlint.engine.results import Diagnostic, not_analysed
from torchlint.lsp.differences import replacements_between
from torchlint.lsp.project import BufferedProject, EditorProject, OpenFiles, Stamp, identity, stamp
from torchlint.source.documents import Document, Replacement
from torchlint.workspace.baseline import Baseline
from torchlint.workspace.discovery import is_excluded
from torchlint.workspace.matching import Entry, new_findings
from torchlint.workspace.settings_lookup import SettingsLookup

# Not the whole project: its tree of the buffer would outlive the collection that follows each job.
_lasting: BufferedProject | None = None


class Job(NamedTuple):
    document: Document
    path: str
    root: str
    """The result is that of the command line with `--force-exclude`, run in this folder."""
    open_files: OpenFiles


class Analysis(NamedTuple):
    findings: Sequence[Diagnostic] = ()
    other_texts: Mapping[str, str] = {}
    """Of the files that related locations point into, by path."""
    inputs: Mapping[str, Stamp] = {}
    """The other modules on which the findings depend."""
    settings_files: Mapping[str, Stamp] = {}
    """The same for settings, the baseline and what declares torch. They count as saved, even while they are open."""
    settings_error: str | None = None
    faults: Sequence[str] = ()


class _Setup(NamedTuple):
    options: LintOptions
    src: tuple[Path, ...]
    max_file_size: int
    accepted: Sequence[Entry]


def analyse(job: Job) -> Analysis:
    settings_files: dict[str, Stamp] = {}
    try:
        setup = _setup(job, settings_files)
    except SettingsError as error:
        return Analysis(settings_files=settings_files, settings_error=str(error))
    return (_analyse(job, setup) if setup else Analysis())._replace(settings_files=settings_files)


def _analyse(job: Job, setup: _Setup) -> Analysis:
    from torchlint.engine.linting import lint

    if _size(job.document) > setup.max_file_size:
        too_large = not_analysed(f"the file is larger than `max-file-size` ({setup.max_file_size:,} bytes)")
        is_reported = NOT_ANALYSED in setup.options.codes
        return Analysis(new_findings([too_large], setup.accepted) if is_reported else ())
    project = _project_for(job, setup)
    result = lint(job.document, job.path, setup.options, project)
    findings = new_findings(result.diagnostics, setup.accepted)
    others = {note.path for finding in findings for note in finding.related if note.path}
    return Analysis(
        findings, {path: project.read(path) or "" for path in others}, project.dependencies, faults=result.faults
    )


def fix_all(job: Job, only_cell: int | None) -> list[Replacement]:
    """The edits that `--fix` would make without unsafe fixes, or those of them that stay within one cell."""
    from torchlint.engine.fixing import fix

    setup = _setup(job, {})
    if setup is None:
        return []

    def screen(findings: Sequence[Diagnostic]) -> list[Diagnostic]:
        return [
            one
            for one in new_findings(findings, setup.accepted)
            if one.fix and all(only_cell in (None, edit.place.cell) for edit in one.fix.edits)
        ]

    fixed = fix(job.document, job.path, setup.options, _project_for(job, setup), unsafe=False, screen=screen).document
    return [edit for key, old in job.document.cells.items() for edit in replacements_between(old, fixed.cells[key])]


def _setup(job: Job, consulted: dict[str, Stamp]) -> _Setup | None:
    """None for an excluded file. Settings are cheap to read, so they are read each time."""

    def note(path: str) -> None:
        consulted.setdefault(path, stamp(path, {}))

    os.chdir(job.root if Path(job.root).is_dir() else os.sep)
    lookup = SettingsLookup(on_read=note)
    if is_excluded(job.path, lookup):
        return None
    settings = lookup.for_file(job.path)
    accepted: Sequence[Entry] = ()
    if settings.baseline:
        file = identity(str(settings.baseline))
        note(file)
        accepted = _baseline(settings.baseline, consulted[file]).entries_for(job.path)
    return _Setup(settings.options_for(job.path), settings.src, settings.max_file_size, accepted)


@lru_cache(maxsize=4)
def _baseline(path: Path, _stamp: Stamp) -> Baseline:
    return Baseline.read(path)


def _size(document: Document) -> int:
    return sum(len(cell.text.encode(errors="surrogatepass")) for cell in document.cells.values())


def _project_for(job: Job, setup: _Setup) -> EditorProject:
    global _lasting
    project = EditorProject(job.path, setup.src, job.open_files, _lasting)
    _lasting = project.lasting
    return project
