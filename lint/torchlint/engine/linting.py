"""Lints one document."""

from collections.abc import Sequence
from dataclasses import replace

from torchlint.catalog import blame, catalog
from torchlint.config.options import LintOptions
from torchlint.config.selection import NOT_ANALYSED, UNUSED_SUPPRESSION, is_plugin_code
from torchlint.engine.dispatch import RuleCrash, Screen, run_rules
from torchlint.engine.namespaces import findings_in
from torchlint.engine.resolving import Resolver, excerpt
from torchlint.engine.results import Diagnostic, Result, not_analysed
from torchlint.engine.stack import on_deep_stack
from torchlint.engine.suppression import Suppressions
from torchlint.engine.unused_suppressions import unused_suppressions
from torchlint.findings import Finding
from torchlint.plugins import PluginCrash
from torchlint.semantic.resolve.project import Project
from torchlint.source.documents import Cell, Document, Program
from torchlint.source.outline import Outline
from torchlint.source.text import SourceError, Span, TooDeep
from torchlint.syntax.tree import SyntaxTree

_FOR_STUBS = ("TL0", "TL4", "TL7")
"""The other families reason from what functions do and fail to do, which a stub leaves out."""


def lint(document: Document, path: str, options: LintOptions, project: Project, screen: Screen | None = None) -> Result:
    """The findings that no comment suppresses. `path` is where the document is, or would be, on disk."""
    return on_deep_stack(lambda: _lint(document, path, options, project, screen))


def _lint(document: Document, path: str, options: LintOptions, project: Project, screen: Screen | None) -> Result:
    cells, failures = [], []
    for cell in document.cells.values():
        if cell.number is not None and (failure := _failure_alone(document, cell)):
            failures.append(failure)
        else:
            cells.append(cell)
    program = Program(cells)
    try:
        diagnostics, faults = _analyse(document, program, path, options, project, screen, is_whole=not failures)
    except SourceError as error:
        diagnostics, faults = [], []
        failures.append(_failure(document, program, error))
    if NOT_ANALYSED in options.codes:
        diagnostics += failures
    return Result(sorted(diagnostics, key=lambda one: (one.place, one.code, one.message)), faults, bool(failures))


def _analyse(
    document: Document,
    program: Program,
    path: str,
    options: LintOptions,
    project: Project,
    screen: Screen | None,
    *,
    is_whole: bool,
) -> tuple[list[Diagnostic], list[str]]:
    if path.endswith(".pyi"):
        codes = frozenset(code for code in options.codes if code.startswith(_FOR_STUBS) or is_plugin_code(code))
        options = replace(options, codes=codes)
    trees: dict[str, SyntaxTree] = {}

    def run(code: str, cells: Sequence[Span]) -> list[Finding]:
        trees[code] = project.parse(path, code)
        return run_rules(trees[code], path, options, project, cells, screen=screen)

    faults = []
    findings: list[Finding] | None = None
    while findings is None:
        try:
            findings = findings_in(program, run)
        except RuleCrash as crash:
            faults.append(_fault(crash))
            options = replace(options, codes=options.codes - {crash.code})
    outline = trees[program.code].source if program.code in trees else Outline(program.code)
    checks_comments = UNUSED_SUPPRESSION in options.codes and is_whole
    if findings or checks_comments:
        suppressions = Suppressions(outline, catalog(), program.cell_spans)
        findings = suppressions.filter(findings)
        if checks_comments:
            findings += unused_suppressions(suppressions, options.codes, catalog())
    resolver = Resolver(document, program, outline)
    findings = [replace(one, fix=None) if one.code in options.unfixable else one for one in findings]
    return [resolver.diagnostic(finding) for finding in findings], faults


def _fault(crash: RuleCrash) -> str:
    cause = crash.__cause__ if isinstance(crash.__cause__, PluginCrash) else crash.cause
    return f"rule {crash.code} ({catalog().rules[crash.code].name}) crashed: {cause}. {blame([crash.code])}"


def _failure_alone(document: Document, cell: Cell) -> Diagnostic | None:
    program = Program([cell])
    try:
        SyntaxTree(program.code)
    except SourceError as error:
        return _failure(document, program, error)
    return None


def _failure(document: Document, program: Program, error: SourceError) -> Diagnostic:
    place = program.place(Span(error.offset, error.offset))
    failure = not_analysed(error.cause, place, is_broken=not isinstance(error, TooDeep))
    return failure._replace(excerpt=excerpt(document, place))
