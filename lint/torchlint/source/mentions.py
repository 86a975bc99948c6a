"""How a section writes a word, as far as its text shows. Triggers use it to keep common words from causing a parse."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from torchlint.source.sections import Section
from torchlint.source.triggers import ARGUMENT

_OWNER = re.compile(r"(\w*)[\s)\\]*\.[\s\\]*\Z")
_NEVER_ALIASES = ("torch", "self")
_LONGEST_OWNER = 120
_OPENING = re.compile(r"\s*\(")
_KEYWORD = re.compile(r"\s*(\w+)\s*=(?!=)")


class Mention(NamedTuple):
    owner: str | None
    """The last word before its dot. None if there is no dot."""
    is_called: bool = False
    positional: int = 0
    keywords: frozenset[str] = frozenset()
    first: str = ""
    """The code of its first argument."""

    def may_be_imported(self, section: Section, word: str, owners: Collection[str]) -> bool:
        """Whether it may be the `word` of a module whose name ends in one of `owners`."""
        if self.owner in owners or self.owner in _NEVER_ALIASES:
            return self.owner in owners
        if self.owner in section.file.other_libraries:
            return False
        return not section.file.imported.isdisjoint(("*", word if self.owner is None else self.owner))


def mentions_of(section: Section, word: str) -> Iterator[Mention]:
    code, (start, end) = section.outline.code, section.span
    for found in _whole_word(word).finditer(code, start, end):
        before = code[max(start, found.start() - _LONGEST_OWNER) : found.start()]
        dotted = _OWNER.search(before) if before.rstrip(" \t\r\n\\").endswith(".") else None
        owner = dotted.group(1) if dotted else None
        if opening := _OPENING.match(code, found.end()):
            arguments = list(_arguments(code, opening.end()))
            keywords = [each.group(1) for each in map(_KEYWORD.match, arguments) if each]
            yield Mention(owner, True, len(arguments) - len(keywords), frozenset(keywords), "".join(arguments[:1]))
        else:
            yield Mention(owner)


def names_member(section: Section, word: str, *owners: str) -> bool:
    """Whether the section may name the `word` of a module whose name ends in one of `owners`."""
    return word in section.words and (
        section.has_alias_of((word,))
        or any(each.may_be_imported(section, word, owners) for each in mentions_of(section, word))
    )


def _arguments(code: str, position: int) -> Iterator[str]:
    while (argument := _argument().match(code, position)) and argument.group(1).strip():
        yield argument.group(1)
        if argument.group(2) != ",":
            return
        position = argument.end()


@cache
def _argument() -> re.Pattern[str]:
    return re.compile(f"({ARGUMENT})(,?)")


@cache
def _whole_word(word: str) -> re.Pattern[str]:
    # A pattern that starts with a literal is searched for much faster.
    return re.compile(rf"{word}\b(?<!\w{word})")
