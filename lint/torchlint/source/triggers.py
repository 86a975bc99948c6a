"""Builders of rules' triggers, for words that are common but seldom stand in the shape that a rule looks for."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from torchlint.source.patterns import BALANCED
from torchlint.source.sections import Section

BRACKETED = rf"[(\[{{]{BALANCED}[)\]}}]"
STATEMENT_START = r"(?:\A|[\n\r;:](?<![,(\[{][\n\r])(?<![,(\[{]\r\n))[ \t\f]*(?=\S)"
"""Where a statement may start. A line after a comma or an opening bracket is taken to continue one."""
STATEMENT_OWNER = rf"{STATEMENT_START}\(*(?:\w*(?:\.|{BRACKETED}))*"
"""The start of an expression statement, up to any name in its chain: `a.b(c).` in `a.b(c).d()`."""

ARGUMENT = rf"[^][(){{}},]*(?:{BRACKETED}[^][(){{}},]*)*"


class SectionTest(Protocol):
    def __call__(self, section: Section, /) -> bool: ...


def one_of(names: Collection[str]) -> str:
    """Matches the last part of any of these names."""
    return rf"(?:{'|'.join(sorted(_last_parts(names)))})\b"


def given_by_position(positions: Mapping[str, int], start: str = r"[^\s)*]") -> Iterator[str]:
    """Patterns for calls to these names that have a positional argument, which begins with `start`, at the position."""
    for position in sorted(set(positions.values())):
        callee = one_of([name for name, each in positions.items() if each == position])
        yield rf"{callee}\s*\((?:{ARGUMENT},){{{position}}}\s*(?!\w+\s*=[^=]){start}"


def shaped(names: Collection[str], *patterns: str) -> SectionTest:
    """A trigger for code that has one of `names` and matches one of `patterns`, or that has an alias of a name."""
    words, compiled = _last_parts(names), [re.compile(pattern) for pattern in patterns]

    def test(section: Section) -> bool:
        if words.isdisjoint(section.words):
            return False
        is_whole_file = not section.name
        if is_whole_file or section.has_alias_of(words):
            return True
        code = section.code
        return any(pattern.search(code) for pattern in compiled)

    return staticmethod(test)


def any_of(*patterns: str, in_files_with: str) -> SectionTest:
    """A trigger for code that matches one of `patterns`. Apart they are faster, if each starts with a fixed letter."""
    compiled = [re.compile(pattern) for pattern in patterns]

    def test(section: Section) -> bool:
        code = section.code
        return any(pattern.search(code) for pattern in compiled) if section.name else in_files_with in code

    return staticmethod(test)


def _last_parts(names: Collection[str]) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in names)
