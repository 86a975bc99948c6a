"""Pairs the entries of a baseline with the findings that they accept."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from torchlint.catalog import catalog
from torchlint.config.selection import NOT_ANALYSED, UNUSED_SUPPRESSION, interchangeable
from torchlint.engine.results import Diagnostic, Result
from torchlint.source.documents import Place
from torchlint.workspace.spelling import unformatted

_LONG_SOURCE = 200
_KEPT_OF_LONG_SOURCE = 80

_Key = tuple[str, str, str]


class Entry(NamedTuple):
    """One accepted finding. It has no line number, so it survives edits around it."""

    code: str
    scope: str
    source: str

    @classmethod
    def of(cls, diagnostic: Diagnostic) -> "Entry":
        return cls(diagnostic.code, diagnostic.scope, diagnostic.source)

    def match_keys(self) -> tuple[_Key, ...]:
        """What is compared, from the strictest to the loosest."""
        code, source = min(interchangeable(self.code)), unformatted(self.source)
        # Very long code is cut off, at a point that depends on its layout.
        start = source[:_KEPT_OF_LONG_SOURCE] if len(self.source) > _LONG_SOURCE else source
        # A function may have been renamed, or the code may have moved to another.
        return (code, self.scope, source), (code, "", source), (code, "", start)


def new_findings(diagnostics: Sequence[Diagnostic], accepted: Sequence[Entry]) -> Sequence[Diagnostic]:
    """Those that `accepted` doesn't cover, without the fixes that might touch one that it does."""
    if not accepted:
        return diagnostics
    keys = [Entry.of(diagnostic).match_keys() for diagnostic in diagnostics]
    old = _pairs(keys, accepted)
    old_keys = {keys[index][0] for index in old}
    old_places = _Places([diagnostics[index].place for index in old])

    def guarded(index: int, diagnostic: Diagnostic) -> Diagnostic:
        edits = diagnostic.fix.edits if diagnostic.fix else ()
        may_touch_old = keys[index][0] in old_keys or any(old_places.overlap(edit.place) for edit in edits)
        return diagnostic._replace(fix=None) if may_touch_old else diagnostic

    return [guarded(index, diagnostic) for index, diagnostic in enumerate(diagnostics) if index not in old]


class Unmatched(NamedTuple):
    """Indices of entries that match no finding."""

    stale: list[int]
    untested: list[int]
    """This run could not have found theirs."""


def unmatched(accepted: Sequence[Entry], result: Result, codes: frozenset[str]) -> Unmatched:
    """`codes` are the rules that ran."""
    found = Unmatched([], [])
    if accepted:
        matched = set(
            _pairs([Entry.of(diagnostic).match_keys() for diagnostic in result.diagnostics], accepted).values()
        )
        for index, entry in enumerate(accepted):
            if index not in matched:
                (found.stale if _was_tested(entry, result, codes) else found.untested).append(index)
    return found


def _was_tested(entry: Entry, result: Result, codes: frozenset[str]) -> bool:
    if result.faults or (result.has_gaps and entry.code != NOT_ANALYSED):
        return False
    needed = {entry.code}
    if entry.code == UNUSED_SUPPRESSION:  # A comment is called unused only if the rules that it names ran.
        selectors = [selector for word in re.findall(r"[\w-]+", entry.source) if (selector := catalog().selector(word))]
        needed.update(*(selector.codes for selector in selectors))
    return all(interchangeable(code) <= codes for code in needed)


def _pairs(findings: Sequence[Sequence[_Key]], accepted: Sequence[Entry]) -> dict[int, int]:
    """The index of its entry, by the index of each finding that has one. `findings` are their keys."""
    pairs: dict[int, int] = {}
    entries = [entry.match_keys() for entry in accepted]
    for looseness in range(len(entries[0])):
        taken = set(pairs.values())
        spare: dict[_Key, deque[int]] = defaultdict(deque)
        for index, keys in enumerate(entries):
            if index not in taken:
                spare[keys[looseness]].append(index)
        for index, finding in enumerate(findings):
            if index not in pairs and (candidates := spare.get(finding[looseness])):
                pairs[index] = candidates.popleft()
    return pairs


class _Places:
    """Tells in logarithmic time whether a place overlaps any of many."""

    def __init__(self, places: Sequence[Place]) -> None:
        places = sorted(places)
        self._starts = [(place.cell or 0, place.start) for place in places]
        self._furthest_ends = list(accumulate(((place.cell or 0, place.end) for place in places), max))

    def overlap(self, place: Place) -> bool:
        earlier = bisect_left(self._starts, (place.cell or 0, place.end))
        return earlier > 0 and self._furthest_ends[earlier - 1] > (place.cell or 0, place.start)
