"""Runs the rules over a notebook so that each cell sees only the names that it has when it runs."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from torchlint.findings import Finding
from torchlint.source.documents import Program
from torchlint.source.magics import Namespace
from torchlint.source.text import Span

_WORD = re.compile(r"\w+")

RunRules = Callable[[str, Sequence[Span]], list[Finding]]
"""Takes code and the spans of its cells."""


def findings_in(program: Program, run_rules: RunRules) -> list[Finding]:
    kernel, local, processes = map(program.cells_in, (Namespace.KERNEL, Namespace.LOCAL, Namespace.PROCESS))
    if not local and not processes:
        return run_rules(program.code, kernel)

    def with_only(cells: Sequence[Span]) -> list[Finding]:
        found = run_rules(program.code_of(cells), cells) if cells else []
        return [finding if _edits_only(finding, cells) else replace(finding, fix=None) for finding in found]

    findings = with_only(kernel)
    if local:
        with_local = with_only(sorted(kernel + local))
        local_code = program.code_of(local)
        # A fix that was made without these cells in view may take away a name that they use.
        names, confirmed = set(_WORD.findall(local_code)), {finding.fix for finding in with_local}
        findings = [
            finding
            if finding.fix in confirmed or names.isdisjoint(_replaced_words(finding, program.code))
            else replace(finding, fix=None)
            for finding in findings
        ]
        # One such cell must not come to rely on what another imports.
        have_imports = "import" in names
        findings += [
            replace(finding, fix=None) if have_imports else finding
            for finding in with_local
            if _is_within(finding.span, local)
        ]
    for cell in processes:
        findings += with_only([cell])
    return sorted(findings, key=lambda finding: finding.span)


def _replaced_words(finding: Finding, code: str) -> Iterator[str]:
    for edit in finding.fix.edits if finding.fix else ():
        yield from _WORD.findall(code, *edit.span)


def _edits_only(finding: Finding, cells: Sequence[Span]) -> bool:
    return finding.fix is None or all(_is_within(edit.span, cells) for edit in finding.fix.edits)


def _is_within(span: Span, cells: Sequence[Span]) -> bool:
    """A cell's last line end is outside its span."""
    return any(cell.start <= span.start <= cell.end + 1 for cell in cells)
