"""Applies fixes and lints again, until nothing is left to fix."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from torchlint.catalog import blame
from torchlint.config.options import LintOptions
from torchlint.engine.linting import lint
from torchlint.engine.results import Diagnostic, Result
from torchlint.engine.stack import on_deep_stack
from torchlint.semantic.resolve.project import Project
from torchlint.source.documents import Cell, Document, Place, Program, Replacement
from torchlint.source.text import LINE_END, SourceError, SourceText
from torchlint.syntax.parsing import python_error
from torchlint.syntax.tree import SyntaxTree

MAX_PASSES = 50
# Fixes that multiply their findings or their text would take hours to reach the last pass.
_MAX_GROWTH = 5
_SPARE_FINDINGS = 100
_SPARE_CHARACTERS = 100_000

Screen = Callable[[Sequence[Diagnostic]], Sequence[Diagnostic]]


class Fixed(NamedTuple):
    document: Document
    """The one that was passed in, if nothing was fixed."""
    fixed: Sequence[str]
    """The code of each finding that was fixed."""
    before: Result
    after: Result


def fix(
    document: Document,
    path: str,
    options: LintOptions,
    project: Project,
    *,
    unsafe: bool,
    screen: Screen = lambda diagnostics: diagnostics,
) -> Fixed:
    """`screen` picks the findings that may be fixed, as a baseline does. The results hold the others too."""
    return on_deep_stack(lambda: _fix(document, lambda draft: lint(draft, path, options, project), unsafe, screen))


def _fix(original: Document, check: Callable[[Document], Result], unsafe: bool, screen: Screen) -> Fixed:
    document = original
    before = result = check(document)
    fixed: list[str] = []
    faults = dict.fromkeys(result.faults)
    broken: set[tuple[str, str, str]] = set()
    most_findings = _MAX_GROWTH * len(before.diagnostics) + _SPARE_FINDINGS
    most_characters = _MAX_GROWTH * _length(original) + _SPARE_CHARACTERS
    for _ in range(MAX_PASSES):
        candidates = [one for one in screen(result.diagnostics) if one.is_fixable(unsafe) and _key(one) not in broken]
        chosen = _compatible(candidates)
        if not chosen:
            left = [one._replace(fix=None) if _key(one) in broken else one for one in result.diagnostics]
            return Fixed(document, fixed, before, Result(left, list(faults), result.has_gaps))
        if len(candidates) > most_findings or _length(document) > most_characters:
            break
        if isinstance(edited := _applied(document, chosen), str):
            culprits = [(alone, cause) for alone in chosen if isinstance(cause := _applied(document, [alone]), str)]
            for culprit, cause in culprits:
                broken.add(_key(culprit))
                which = f"the fix for {culprit.code} at line {culprit.place.start.row}"
                faults[f"{which} would break the code ({cause}), and was not applied. {blame([culprit.code])}"] = None
            # Fixes that break the code only together may still work one after the other.
            if culprits or isinstance(edited := _applied(document, chosen := chosen[:1]), str):
                continue
        document, result = edited, check(edited)
        fixed += [one.code for one in chosen]
        faults.update(dict.fromkeys(result.faults))
    codes = sorted({diagnostic.code for diagnostic in chosen})
    endless = f"the fixes for {', '.join(codes)} never come to an end, so the file is left as it was. {blame(codes)}"
    left = [found._replace(fix=None) if found.code in codes else found for found in before.diagnostics]
    return Fixed(original, [], before, Result(left, [*faults, endless], before.has_gaps))


def _length(document: Document) -> int:
    return sum(len(cell.text) for cell in document.cells.values())


def _key(diagnostic: Diagnostic) -> tuple[str, str, str]:
    return diagnostic.code, diagnostic.scope, diagnostic.source


def _edits(diagnostics: Iterable[Diagnostic]) -> list[Replacement]:
    """An edit that several fixes share counts once."""
    return list(dict.fromkeys(edit for one in diagnostics if one.fix for edit in one.fix.edits))


def _compatible(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Those whose fixes keep clear of the earlier ones. The others get their turn in a later pass."""
    chosen = []
    edits: set[Replacement] = set()
    places: list[Place] = []
    for diagnostic in diagnostics:
        new = [edit for edit in _edits([diagnostic]) if edit not in edits]
        if not any(_touches_any(edit.place, places) for edit in new):
            chosen.append(diagnostic)
            edits.update(new)
            for edit in new:
                insort(places, edit.place)
    return chosen


def _touches_any(place: Place, places: Sequence[Place]) -> bool:
    """Even two insertions at one point clash: each was written without knowing of the other."""
    index = bisect_left(places, place)
    neighbours = places[max(index - 1, 0) : index + 1]
    return any(
        other.cell == place.cell and other.start <= place.end and place.start <= other.end for other in neighbours
    )


def _applied(document: Document, diagnostics: Sequence[Diagnostic]) -> Document | str:
    """The edited document, or why it would be broken."""
    edits = _edits(diagnostics)
    places = sorted(edit.place for edit in edits)
    if any(first.overlaps(second) for first, second in pairwise(places)):
        return "its edits overlap"
    edited = document.edited(edits)
    changed = {place.cell for place in places}
    return next(filter(None, (_new_error(document.cells[key], edited.cells[key]) for key in changed)), edited)


def _new_error(old: Cell, new: Cell) -> str | None:
    """Why `new` doesn't parse, with the line at fault."""
    code = Program([new]).code
    try:
        SyntaxTree(code)
    except SourceError as error:
        return _with_line(error.cause, code, SourceText(code).position(error.offset).row)
    if (refusal := python_error(code)) and not python_error(Program([old]).code):
        return _with_line(f"syntax error: {refusal.msg}", code, refusal.lineno or 1)
    return None


def _with_line(cause: str, code: str, row: int) -> str:
    line = "".join(LINE_END.split(code)[row - 1 : row])
    return f"{cause}, in `{line.strip()[:120]}`"
