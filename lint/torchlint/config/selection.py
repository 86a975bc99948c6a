"""Which rules a code, a prefix or a name stands for."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

NOT_ANALYSED = "TL001"
UNUSED_SUPPRESSION = "TL002"
STALE_ENTRY = "TL003"

REMOVED_OR_DEPRECATED = frozenset({"TL701", "TL702"})
"""One use of an API moves between these as torch releases appear, and as the project's torch changes."""

_ALIASES_WITHOUT_RULE = ("TOR203", "TOR3", "TOR901")
_EXACT = 100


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
    def __init__(self, rules: Iterable[RuleInfo]) -> None:
        self.rules = {rule.code: rule for rule in rules}
        self.default_codes = frozenset(code for code, rule in self.rules.items() if not rule.opt_in)
        self._names = {rule.name: code for code, rule in self.rules.items()}

    def selector(self, word: str) -> Selector | None:
        """`ALL`, a name, or the start of a code or of an alias, in any case."""
        if code := self._names.get(word.lower().replace("_", "-")):
            return Selector(_EXACT, frozenset({code}))
        prefix = word.upper()
        if prefix == "ALL":
            return Selector(0, frozenset(self.rules))
        digits = len(prefix) - len(prefix.rstrip("0123456789"))
        if prefix[: len(prefix) - digits] not in ("TL", "TOR"):
            return None
        codes = frozenset(
            code for code, rule in self.rules.items() if any(own.startswith(prefix) for own in (code, *rule.aliases))
        )
        if codes or any(alias.startswith(prefix) for alias in _ALIASES_WITHOUT_RULE):
            return Selector(_EXACT if prefix in self.rules else 1 + digits, codes)
        return None

    def selectors(self, words: Iterable[str]) -> list[Selector]:
        """Each of `words` may be several, separated by commas or spaces. Raises `ValueError`."""
        found = []
        for word in " ".join(words).replace(",", " ").split():
            if (selector := self.selector(word)) is None:
                raise ValueError(self.unknown(word))
            found.append(selector)
        return found

    def unknown(self, word: str) -> str:
        return f"unknown rule `{word}`{closest_match(word, [*self.rules, *self._names, 'ALL'])}"


def interchangeable(code: str) -> frozenset[str]:
    """The codes under which a finding of `code` may appear for another target torch."""
    return REMOVED_OR_DEPRECATED if code in REMOVED_OR_DEPRECATED else frozenset({code})


def closest_match(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not among `known`."""
    import difflib

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.5)
    return f"; did you mean `{by_lower_case[matches[0]]}`?" if matches else ""
