"""What the worker process does for the server. libcst is imported late, so that the server's process never loads it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from torchlint import plugins
from torchlint.catalog import catalog
from torchlint.config.keys import SettingsError
from torchlint.config.options import LintOptions
from torchlint.config.selection import NOT_ANALYSED, RuleInfo
from torchlint.engine.results import Diagnostic, not_analysed
from torchlint.lsp.differences import replacements_between
from torchlint.lsp.project import EditorProject
from torchlint.lsp.recovery import carried_over, stand_ins
from torchlint.lsp.stamps import OpenFiles, Stamp, identity, stamp
from torchlint.source.documents import Document, Replacement
from torchlint.source.mentions import Mention
from torchlint.workspace.baseline import Baseline
from torchlint.workspace.discovery import is_excluded
from torchlint.workspace.matching import Entry, new_findings
from torchlint.workspace.recording import Recorder
from torchlint.workspace.settings_lookup import SettingsLookup

if TYPE_CHECKING:
    from torchlint.lsp.silence import Silence

_project: EditorProject | None = None


class Job(NamedTuple):
    document: Document
    path: str
    root: str
    """The result is that of the command line with `--force-exclude`, run in this folder."""
    open_files: OpenFiles
    last_parsed: Mapping[int | None, str] = {}
    """The latest text of each cell that is known to parse."""


class Analysis(NamedTuple):
    findings: Sequence[Diagnostic] = ()
    other_texts: Mapping[str, str] = {}
    """Of the files that related locations point into, by path."""
    inputs: Mapping[str, Stamp] = {}
    """The other modules on which the findings depend."""
    searches: Mapping[tuple[str, Mention, str], list[str] | None] = {}
    searched: dict[str, Stamp] = {}  # noqa: RUF012
    """What the searches of the project looked through. A change there counts only if it changes what they find."""
    settings_files: Mapping[str, Stamp] = {}
    """The same as `inputs`, for settings, the baseline and what declares torch. Open ones count as saved."""
    settings_error: str | None = None
    """A plugin that can't be loaded counts as one."""
    faults: Sequence[str] = ()
    plugin_files: Mapping[str, plugins.State] = {}
    parses: Mapping[int | None, bool] = {}
    """For each cell, if the document was linted."""


class _Setup(NamedTuple):
    options: LintOptions
    src: tuple[Path, ...]
    max_file_size: int
    accepted: Sequence[Entry]


def analyse(job: Job) -> Analysis:
    settings_files: dict[str, Stamp] = {}
    try:
        setup = _setup(job, settings_files)
    except (SettingsError, plugins.PluginError) as error:
        analysis = Analysis(settings_error=str(error))
    else:
        analysis = _analyse(job, setup) if setup else Analysis()
    return analysis._replace(settings_files=settings_files, plugin_files=plugins.loaded().states)


def _analyse(job: Job, setup: _Setup) -> Analysis:
    from torchlint.engine.linting import lint

    if _size(job.document) > setup.max_file_size:
        too_large = not_analysed(f"the file is larger than `max-file-size` ({setup.max_file_size:,} bytes)")
        is_reported = NOT_ANALYSED in setup.options.codes
        return Analysis(new_findings([too_large], setup.accepted) if is_reported else ())
    project = _project_for(job, setup, edited=job.path)
    recorder = Recorder(project)
    options = replace(setup.options, codes=setup.options.codes | {NOT_ANALYSED})
    screen = partial(_silence_in(project).screen, recorder)
    result = lint(job.document, job.path, options, recorder, screen)
    failures = [finding for finding in result.diagnostics if finding.code == NOT_ANALYSED]
    if linted := stand_ins(job.document, [failure.place for failure in failures if _is_typo(failure)], job.last_parsed):
        result = lint(Document([*job.document.cells.values(), *linted]), job.path, options, recorder, screen)
    findings = new_findings([finding for finding in result.diagnostics if finding.code != NOT_ANALYSED], setup.accepted)
    findings = carried_over(findings, linted, job.document)
    if NOT_ANALYSED in setup.options.codes:
        # Nobody wants to be told to exclude the file that they are typing in.
        shown = new_findings(failures, setup.accepted)
        findings += (failure._replace(help="") if _is_typo(failure) else failure for failure in shown)
    others = {note.path for finding in findings for note in finding.related if note.path}
    broken = {failure.place.cell for failure in failures}
    return Analysis(
        sorted(findings, key=lambda finding: (finding.place.cell or 0, finding.place.start)),
        {path: project.read(path) or "" for path in others},
        project.dependencies(job.path, recorder.inputs),
        recorder.inputs.searches,
        project.survey.stamps,
        faults=result.faults,
        parses={number: number not in broken for number in job.document.cells},
    )


@lru_cache(maxsize=1)
def _silence_in(project: EditorProject) -> "Silence":
    from torchlint.lsp.silence import Silence

    return Silence(project)


def _is_typo(failure: Diagnostic) -> bool:
    """The other failures are of valid code that is past a limit."""
    return failure.severity == "error" or failure.place.cell is not None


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

    project = Recorder(_project_for(job, setup))
    fixed = fix(job.document, job.path, setup.options, project, unsafe=False, screen=screen).document
    return [edit for key, old in job.document.cells.items() for edit in replacements_between(old, fixed.cells[key])]


def search_again(job: Job, searches: Mapping[tuple[str, Mention, str], object]) -> dict[str, Stamp] | None:
    """What they look through now. None if one of them finds something else."""
    try:
        setup = _setup(job, {})
    except (SettingsError, plugins.PluginError):
        return None
    project = _project_for(job, setup) if setup else None
    is_same = project and all(project.search(*key) == old for key, old in searches.items())
    return project.survey.stamps if project and is_same else None


def rules_with_codes(codes: Sequence[str]) -> list[RuleInfo]:
    return [rule for code in codes if (rule := catalog().rules.get(code))]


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


def _project_for(job: Job, setup: _Setup, edited: str | None = None) -> EditorProject:
    global _project
    if _project is None or _project.src != setup.src:
        _project = EditorProject(setup.src)
    _project.renew(job.open_files, edited)
    return _project


def tidy() -> None:
    """Call it after each job."""
    if _project:
        _project.trees.trim()
