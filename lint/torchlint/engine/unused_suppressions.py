"""TL002. It is no `Rule`, because it needs the findings of all the others."""

from collections.abc import Iterator, Sequence

from torchlint.config.selection import STALE_ENTRY, UNUSED_SUPPRESSION, Catalog, interchangeable
from torchlint.engine.suppression import Directive, Entry, Form, Suppressions
from torchlint.findings import Edit, Finding, Fix, Severity
from torchlint.source.outline import Outline
from torchlint.source.text import LINE_END, Span

_REMEDY = "Remove it, so that it cannot hide a later bug"
_SPELLING = "Write `# torchlint: ignore[CODE]` or `# torchlint: file-ignore[CODE]`"


def unused_suppressions(suppressions: Suppressions, checked: frozenset[str], catalog: Catalog) -> Iterator[Finding]:
    """`checked` are the rules that ran. Call it after the others' findings have been filtered."""
    name = catalog.rules[UNUSED_SUPPRESSION].name
    if any(one.form.is_file_wide and one.covers(UNUSED_SUPPRESSION) for one in suppressions.directives):
        return
    for directive in suppressions.directives:
        for span, message, remedy, fix in _complaints(suppressions, directive, checked, catalog):
            yield Finding(UNUSED_SUPPRESSION, name, Severity.WARNING, message, remedy, span, fix=fix)


def _complaints(
    suppressions: Suppressions, directive: Directive, checked: frozenset[str], catalog: Catalog
) -> Iterator[tuple[Span, str, str, Fix | None]]:
    silenced = suppressions.silenced.get(directive, set())
    if directive.form is Form.MALFORMED or (directive.entries == () and not directive.form.is_shared):
        yield Span(directive.span.start, directive.comment.end), "This comment suppresses nothing", _SPELLING, None
    elif directive.entries is None:
        if not directive.form.is_shared and not silenced and checked >= catalog.rules.keys() - {STALE_ENTRY}:
            yield directive.span, "Unused suppression", _REMEDY, _removal(suppressions.outline, directive)
    elif not directive.covers(UNUSED_SUPPRESSION):
        # In a `noqa`, a TorchFix code may still be there for TorchFix.
        ours = [
            entry
            for entry in directive.entries
            if not directive.form.is_shared or (catalog.has_letters_of(entry.word) and entry.word.upper()[:3] != "TOR")
        ]
        for entry in ours:
            if entry.codes is None and not catalog.may_lack(entry.word):
                unknown = catalog.unknown(entry.word)
                yield entry.span, f"Suppression of an {unknown}", "`torchlint rule` lists the rules", None
        unused = [entry for entry in ours if entry.codes and _is_unused(entry.codes, checked, silenced)]
        if unused:
            words = ", ".join(f"`{entry.word}`" for entry in unused)
            fix = _pruning(suppressions.outline, directive, unused)
            yield directive.span, f"Unused suppression of {words}", _REMEDY, fix


def _is_unused(codes: frozenset[str], checked: frozenset[str], silenced: set[str]) -> bool:
    return codes.isdisjoint(silenced) and all(interchangeable(code) <= checked for code in codes)


def _pruning(outline: Outline, directive: Directive, unused: Sequence[Entry]) -> Fix | None:
    entries = directive.entries or ()
    if kept := ", ".join(entry.word for entry in entries if entry not in unused):
        return Fix.safe("Remove the unused codes", Edit(Span(entries[0].span.start, entries[-1].span.end), kept))
    return _removal(outline, directive)


def _removal(outline: Outline, directive: Directive) -> Fix | None:
    """Removes the directive with its reason, up to the next `#`."""
    text, start = outline.text, directive.span.start
    if outline.code[:start].rstrip().endswith("\\"):  # The comment's line is what ends the continued one.
        return None
    end = text.find("#", directive.span.end, directive.comment.end)
    reason = text[directive.span.end : end if end >= 0 else directive.comment.end]
    if end < 0:
        end, line_start = directive.comment.end, outline.line_starts[outline.position(start).row - 1]
        start = line_start + len(text[line_start:start].rstrip(" \t"))
        if start == line_start and (line_end := LINE_END.match(text, end)):
            end = line_end.end()
    return (Fix.unsafe if reason.strip() else Fix.safe)("Remove the comment", Edit(Span(start, end), ""))
