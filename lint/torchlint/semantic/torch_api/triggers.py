"""Tells from a section's text whether it may use something in the table of torch's API."""

import re
from collections.abc import Callable

from torchlint.knowledge.torch_api import Fact, Status, facts_by_word
from torchlint.semantic.inference.elements import BYTE_WORDS
from torchlint.source.mentions import Mention, mentions_of
from torchlint.source.sections import Section

_DISPLAY_OR_NUMBER = re.compile(r"\s*(?:\[.*\]|-?[\d.]+)\s*", re.DOTALL)


def mentions_api(status: Status) -> Callable[[Section], bool]:
    """A rule's trigger. Many of the words are common, so it looks at what stands before and after each."""

    def is_triggered_by(section: Section) -> bool:
        by_word = facts_by_word(status)
        return any(_may_use(section, word, by_word[word]) for word in by_word.keys() & section.words)

    return is_triggered_by


def _may_use(section: Section, word: str, facts: list[Fact]) -> bool:
    functions = [fact for fact in facts if not fact.is_method]
    owners = {path.split(".")[-2] for fact in functions for path in fact.paths}
    for mention in mentions_of(section, word):
        is_method = mention.is_called and mention.owner not in (None, "self")
        is_function = mention.may_be_imported(section, word, owners)
        if any((is_method if fact.is_method else is_function) and _may_fit(fact, mention, section) for fact in facts):
            return True
    return bool(functions) and section.has_alias_of((word,))


def _may_fit(fact: Fact, mention: Mention, section: Section) -> bool:
    def is_given(parameter: str) -> bool:
        position = fact.position(parameter)
        return parameter in mention.keywords or (position is not None and position < mention.positional)

    match fact.when.split():
        case _ if not mention.is_called:
            # It may be called under another name.
            return True
        case ["given" | "true", *parameters]:
            return any(map(is_given, parameters))
        case ["without", parameter]:
            return not is_given(parameter)
        case [count, "positional"]:
            return mention.positional == int(count)
        case ["tensor", _]:
            return not _DISPLAY_OR_NUMBER.fullmatch(mention.first)
        case ["uint8", _]:
            return not BYTE_WORDS.isdisjoint(section.words)
    return True
