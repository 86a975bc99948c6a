"""Comments that silence findings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from torchlint.config.selection import Catalog
from torchlint.findings import Finding, Fix
from torchlint.source.outline import Outline
from torchlint.source.text import LINE_END, Span

_DIRECTIVE = re.compile(
    r"""\#\s*(?:
        torchlint\s*:\s*(?:(?P<verb>(?:file[-_])?ignore)(?:\s*\[(?P<rules>[^]\[\#]*)\]|(?=\s*(?:\#|\Z))))?
      | (?:(?P<tool>flake8|ruff)\s*[:=]\s*)?(?P<noqa>noqa)(?![\w-])
        (?P<list>\s*:\s*(?P<codes>[a-z][a-z\d]*\d(?:[\s,]+[a-z][a-z\d]*\d\b)*)?)?
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_WORD = re.compile(r"[^\s,\"']+")


class Form(Enum):
    IGNORE = "ignore"
    FILE_IGNORE = "file-ignore"
    NOQA = "noqa"
    FILE_NOQA = "file-noqa"
    MALFORMED = "malformed"

    @property
    def is_file_wide(self) -> bool:
        return self in (Form.FILE_IGNORE, Form.FILE_NOQA)

    @property
    def is_shared(self) -> bool:
        """Whether other tools read it too."""
        return self in (Form.NOQA, Form.FILE_NOQA)


class Entry(NamedTuple):
    """One word in a directive's list of rules."""

    word: str
    span: Span
    codes: frozenset[str] | None
    """None for a word that names no rule."""


@dataclass(frozen=True, eq=False)
class Directive:
    form: Form
    span: Span
    comment: Span
    entries: tuple[Entry, ...] | None
    """None silences every rule."""
    statement: int | None
    """The index of the first logical line of the statement that it covers."""

    def covers(self, *codes: str) -> bool:
        return self.entries is None or any(entry.codes and entry.codes.intersection(codes) for entry in self.entries)


class Suppressions:
    """`cells` are the spans of a notebook's cells: a comment doesn't reach into the next one."""

    def __init__(self, outline: Outline, catalog: Catalog, cells: Sequence[Span] = ()) -> None:
        self.outline = outline
        self._catalog = catalog
        self._cells = cells
        self.directives = [directive for comment in outline.comments for directive in self._read(comment)]
        self.silenced: dict[Directive, set[str]] = defaultdict(set)
        """The codes of the findings that each directive has silenced."""
        self._file_wide = [directive for directive in self.directives if directive.form.is_file_wide]
        self._by_statement: dict[int | None, list[Directive]] = defaultdict(list)
        for directive in self.directives:
            if directive.form in (Form.IGNORE, Form.NOQA):
                self._by_statement[directive.statement].append(directive)

    def filter(self, findings: Iterable[Finding]) -> list[Finding]:
        kept = []
        for finding in findings:
            nearby = self._by_statement.get(self.statement_at(finding.span.start), ())
            codes = finding.code, finding.other_code or finding.code
            silencing = [directive for directive in (*self._file_wide, *nearby) if directive.covers(*codes)]
            for directive in silencing:
                self.silenced[directive].update(codes)
            if not silencing:
                kept.append(finding)
        return [replace(one, fix=None) if one.fix and self._detaches_a_comment(one.fix) else one for one in kept]

    def statement_at(self, offset: int) -> int:
        """Decorators and the header under them are one statement."""
        index = self.outline.index_at(offset)
        while index > 0 and self.outline.code[self.outline.lines[index - 1].start] == "@":
            index -= 1
        return index

    def _detaches_a_comment(self, fix: Fix) -> bool:
        """A new line between a directive and its statement would free the next pass to fix what was suppressed."""
        return any(
            directive.statement is not None
            and directive.comment.end <= edit.span.start
            and edit.span.end <= self.outline.lines[directive.statement].start
            for edit in fix.edits
            if LINE_END.search(edit.content)
            for directive in self.silenced
        )

    def _read(self, comment: Span) -> Iterator[Directive]:
        for match in _DIRECTIVE.finditer(self.outline.text, *comment):
            verb = (match["verb"] or match["noqa"] or "malformed").lower().replace("_", "-")
            form, listed = Form(verb), "codes" if match["noqa"] else "rules"
            if match["tool"]:
                if not self._stands_alone(match.start()):  # flake8 and ruff pass over it too.
                    continue
                form = Form.FILE_NOQA
            entries: tuple[Entry, ...] | None = None
            if match[listed] is not None:
                entries = tuple(self._entry(word) for word in _WORD.finditer(match.string, *match.span(listed)))
            elif match["list"] or (match["tool"] or "").lower() == "ruff":  # It is meant for another tool.
                entries = ()
            yield Directive(form, Span(*match.span()), comment, entries, self._covered_statement(comment, form))

    def _stands_alone(self, offset: int) -> bool:
        line_start = self.outline.line_starts[self.outline.position(offset).row - 1]
        return not self.outline.text[line_start:offset].strip()

    def _entry(self, word: re.Match[str]) -> Entry:
        selector = self._catalog.selector(word.group())
        return Entry(word.group(), Span(*word.span()), selector.codes if selector else None)

    def _covered_statement(self, comment: Span, form: Form) -> int | None:
        lines, index = self.outline.lines, self.outline.index_at(comment.start)
        if index >= 0 and not LINE_END.search(self.outline.text, lines[index].end, comment.start):
            return self.statement_at(comment.start)
        if form is not Form.IGNORE or index + 1 == len(lines):
            return None
        following = lines[index + 1].start
        if any(cell.contains(comment) and cell.end < following for cell in self._cells):
            return None
        return self.statement_at(following)
