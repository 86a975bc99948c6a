"""The rules' pages, for a finding or for a word in a suppression comment, in a format that the editor can show."""

import re
from collections.abc import Sequence

from lsprotocol import types

from torchlint.config.selection import RuleInfo
from torchlint.lsp.checker import Checker
from torchlint.lsp.comments import rules_named_at
from torchlint.lsp.diagnostics import findings_in
from torchlint.lsp.documents import Snapshot
from torchlint.lsp.jobs import rules_with_codes
from torchlint.reporters.manual import page
from torchlint.source.documents import Place
from torchlint.source.text import Position

_CODE_BLOCK = re.compile(r"^```\w*\n(.*?)^```\n?", re.MULTILINE | re.DOTALL)
_MARKUP = re.compile(r"^#+ |(`[^`]*`)|\*\*", re.MULTILINE)


async def hover(
    checker: Checker, snapshot: Snapshot, params: types.HoverParams, formats: Sequence[types.MarkupKind] | None
) -> types.Hover | None:
    """`formats` are the client's, with its favourite first."""
    number = snapshot.cell_of(params.text_document.uri)
    buffer = snapshot.buffers[number]
    where = checker, snapshot, number, buffer.position(params.position)
    if (found := await _in_comment(*where) or await _on_findings(*where)) is None:
        return None
    place, text = found
    if formats and formats[0] == types.MarkupKind.PlainText:
        return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, _without_markup(text)), buffer.range(place))
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text), buffer.range(place))


async def _in_comment(
    checker: Checker, snapshot: Snapshot, number: int | None, position: Position
) -> tuple[Place, str] | None:
    cell = snapshot.document.cells[number]
    if position.row > len(cell.line_starts) or "#" not in cell.line(position.row)[: position.column]:
        return None
    named = await checker.run(snapshot, rules_named_at, cell, position)
    return named and (named[0], _page_or_list(named[1]))


async def _on_findings(
    checker: Checker, snapshot: Snapshot, number: int | None, position: Position
) -> tuple[Place, str] | None:
    """The pages of those under the cursor, the innermost first."""
    checked = checker.known(snapshot)
    findings = [
        finding
        for finding in (findings_in(checked, number) if checked else ())
        if finding.place.start <= position < finding.place.end
    ]
    if not findings:
        return None
    findings.sort(key=lambda finding: finding.place.end)
    findings.sort(key=lambda finding: finding.place.start, reverse=True)
    codes = list(dict.fromkeys(finding.code for finding in findings))
    rules = await checker.run(snapshot, rules_with_codes, codes)
    return (findings[0].place, "\n".join(map(page, rules))) if rules else None


def _page_or_list(rules: Sequence[RuleInfo]) -> str:
    return page(rules[0]) if len(rules) == 1 else "".join(f"- **{rule.code}** {rule.summary}\n" for rule in rules)


def _without_markup(markdown: str) -> str:
    """Backticks stay, as they do in messages."""
    parts = _CODE_BLOCK.split(markdown)
    parts[::2] = [_MARKUP.sub(r"\1", prose) for prose in parts[::2]]
    parts[1::2] = [re.sub(r"(?m)^(?=.)", "    ", code) for code in parts[1::2]]
    return "".join(parts)
