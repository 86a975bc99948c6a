"""Which rules a code, a prefix or a name stands for."""

import re
from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import NamedTuple

NOT_ANALYSED = "TL001"
UNUSED_SUPPRESSION = "TL002"
STALE_ENTRY = "TL003"

REMOVED_OR_DEPRECATED = frozenset({"TL701", "TL702"})
"""One use of an API moves between these as torch releases appear, and as the project's torch changes."""

_ALIASES_WITHOUT_RULE = ("TOR203", "TOR3", "TOR901")
_EXACT = 100
_OUR_LETTERS = ("TL", "TOR")
_CODE = re.compile(r"[A-Z][A-Z0-9]*[0-9]")
_PLUGIN_HINT = "If it is a plugin's, install that beside torchlint or pass `--plugin`"


class RuleInfo(NamedTuple):
    """What is known about a rule without running it."""

    code: str
    name: str
    summary: str
    page: str
    """Its manual page in Markdown, without the summary."""
    severity: str
    opt_in: bool
    aliases: Sequence[str]
    plugin: str = ""
    """The name of the plugin that it comes from, if it does."""


class Selector(NamedTuple):
    precision: int
    """Where selecting and ignoring disagree, the more precise one wins."""
    codes: frozenset[str]


class Selection(NamedTuple):
    """The choices of one settings file, or of the command line."""

    select: Sequence[Selector] | None = None
    extend_select: Sequence[Selector] = ()
    ignore: Sequence[Selector] = ()

    def applied_to(self, codes: frozenset[str]) -> frozenset[str]:
        if self.select is not None:
            codes = frozenset({NOT_ANALYSED})
        steps = [(selector, False) for selector in (*(self.select or ()), *self.extend_select)]
        steps += [(selector, True) for selector in self.ignore]
        for selector, is_ignored in sorted(steps, key=lambda step: (step[0].precision, step[1])):
            codes = codes - selector.codes if is_ignored else codes | selector.codes
        return codes


class Catalog:
    """One that `is_partial` lacks the plugins' rules, so it passes over the words that may name them."""

    def __init__(self, rules: Iterable[RuleInfo], *, is_partial: bool = False) -> None:
        self._is_partial = is_partial
        self.rules = {rule.code: rule for rule in rules}
        self.default_codes = frozenset(code for code, rule in self.rules.items() if not rule.opt_in)
        self._names = {rule.name: code for code, rule in self.rules.items()}
        self._known_letters = {*_OUR_LETTERS, *map(_letters, self.rules)}

    def selector(self, word: str) -> Selector | None:
        """`ALL`, a name, or the start of a code or of an alias, in any case."""
        if code := self._names.get(word.lower().replace("_", "-")):
            return Selector(_EXACT, frozenset({code}))
        prefix = word.upper()
        if prefix == "ALL":
            return Selector(0, frozenset(self.rules))
        if (letters := _letters(prefix)) not in self._known_letters:
            return None
        codes = frozenset(
            code
            for code, rule in self.rules.items()
            if any(own.startswith(prefix) and _letters(own) == letters for own in (code, *rule.aliases))
        )
        if codes or any(alias.startswith(prefix) for alias in _ALIASES_WITHOUT_RULE):
            return Selector(_EXACT if prefix in self.rules else 1 + len(prefix) - len(letters), codes)
        return None

    def selectors(self, words: Iterable[str]) -> list[Selector]:
        """Each of `words` may be several, separated by commas or spaces. Raises `ValueError`."""
        found = []
        for word in " ".join(words).replace(",", " ").split():
            if selector := self.selector(word):
                found.append(selector)
            elif not self._is_partial or self.has_letters_of(word):
                raise ValueError(self.unknown(word))
        return found

    def has_letters_of(self, word: str) -> bool:
        """Whether a code starts as some of these rules' do, and so is no other tool's."""
        return _letters(word.upper()) in self._known_letters

    def may_lack(self, word: str) -> bool:
        """Whether `word` reads as the code of a plugin that is not loaded, and not as a misspelling."""
        code = word.upper()
        return (
            is_plugin_code(code) and not self.has_letters_of(code) and not closest_match(code, self.rules, cutoff=0.8)
        )

    def unknown(self, word: str) -> str:
        message = f"unknown rule `{word}`"
        guess = "" if self.may_lack(word) else closest_match(word, [*self.rules, *self._names, "ALL"])
        return message + guess if self.has_letters_of(word) else f"{message}{guess or '.'} {_PLUGIN_HINT}"


def is_plugin_code(code: str) -> bool:
    return bool(_CODE.fullmatch(code)) and not code.startswith(_OUR_LETTERS)


def _letters(code: str) -> str:
    """`ACME` for `ACME001`."""
    return code[: len(code) - len(code.lstrip(ascii_uppercase))]


def interchangeable(code: str) -> frozenset[str]:
    """The codes under which a finding of `code` may appear for another target torch."""
    return REMOVED_OR_DEPRECATED if code in REMOVED_OR_DEPRECATED else frozenset({code})


def closest_match(word: str, known: Iterable[str], cutoff: float = 0.5) -> str:
    """The end of a message about a word that is not among `known`."""
    import difflib

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return f"; did you mean `{by_lower_case[matches[0]]}`?" if matches else ""
