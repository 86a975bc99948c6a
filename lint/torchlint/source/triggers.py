"""Builders of rules' triggers, for words that are common but seldom stand in the shape that a rule looks for."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, Protocol

from torchlint.source.patterns import BALANCED
from torchlint.source.sections import Section

BRACKETED = rf"[(\[{{]{BALANCED}[)\]}}]"
STATEMENT_START = r"[\n\r;:](?<![,(\[{][\n\r])(?<![,(\[{]\r\n)[ \t\f]*(?=\S)"
"""Where a statement in a function may start. A line after a comma or an opening bracket is taken to continue one."""
STATEMENT_OWNER = rf"{STATEMENT_START}\(*(?:\w*(?:\.|{BRACKETED}))*"
"""The start of an expression statement, up to any name in its chain: `a.b(c).` in `a.b(c).d()`."""

ARGUMENT = rf"[^][(){{}},]*(?:{BRACKETED}[^][(){{}},]*)*"

_BRACKET = re.compile(r"[][(){}]")
_OWNER_BACKWARDS = re.compile(r"\s*\.\s*(\w*)")
_LONGEST_CONTEXT = 1000


class SectionTest(Protocol):
    def __call__(self, section: Section, /) -> bool: ...


class Call(NamedTuple):
    """A call in masked code."""

    owner: str | None
    """The word before its dot."""
    name: str
    arguments: str
    """Without what inner brackets hold."""
    before: str
    """The rest of its logical line, on either side."""
    after: str


def calls(section: Section, names: frozenset[str]) -> Iterator[Call]:
    code = section.outline.code
    for name in names & section.words:
        for opening in re.compile(rf"{name}(?<!\w{name})\s*\(").finditer(code, *section.span):
            line = section.outline.lines[section.outline.index_at(opening.start())]
            arguments, end = _arguments(code, opening.end(), min(line.end, opening.end() + _LONGEST_CONTEXT))
            before = code[max(line.start, opening.start() - _LONGEST_CONTEXT) : opening.start()]
            owner = dotted.group(1)[::-1] if (dotted := _OWNER_BACKWARDS.match(before[::-1])) else None
            if owner not in section.file.other_libraries:
                yield Call(owner, name, arguments, before, code[end : min(line.end, end + _LONGEST_CONTEXT)])


def _arguments(code: str, start: int, limit: int) -> tuple[str, int]:
    pieces, depth = [], 0
    for bracket in _BRACKET.finditer(code, start, limit):
        if depth == 0:
            pieces.append(code[start : bracket.start()])
        depth += 1 if bracket.group() in "([{" else -1
        start = bracket.end()
        if depth < 0:
            return "()".join(pieces), start
    return "", limit


def one_of(names: Collection[str]) -> str:
    """Matches the last part of any of these names."""
    return rf"(?:{'|'.join(sorted(last_parts(names)))})\b"


def given_by_position(positions: Mapping[str, int], start: str = r"[^\s)*]") -> Iterator[str]:
    """Patterns for calls to these names that have a positional argument, which begins with `start`, at the position."""
    for position in sorted(set(positions.values())):
        callee = one_of([name for name, each in positions.items() if each == position])
        yield rf"{callee}\s*\((?:{ARGUMENT},){{{position}}}\s*(?!\w+\s*=[^=]){start}"


def shaped(names: Collection[str], *patterns: str) -> SectionTest:
    """A trigger for code that has one of `names` and matches one of `patterns`, or that has an alias of a name."""
    words = last_parts(names)

    def test(section: Section) -> bool:
        if words.isdisjoint(section.words):
            return False
        is_whole_file = not section.name
        if is_whole_file or section.has_alias_of(words):
            return True
        code = section.code
        return any(re.search(pattern, code) for pattern in patterns)

    return staticmethod(test)


def any_of(*patterns: str, in_files_with: str) -> SectionTest:
    """A trigger for code that matches one of `patterns`. Apart they are faster, if each starts with a fixed letter."""
    compiled = [re.compile(pattern) for pattern in patterns]

    def test(section: Section) -> bool:
        code = section.code
        return any(pattern.search(code) for pattern in compiled) if section.name else in_files_with in code

    return staticmethod(test)


def last_parts(names: Collection[str]) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in names)
