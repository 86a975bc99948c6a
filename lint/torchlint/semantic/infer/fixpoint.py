"""Memoises a recursive computation that can meet itself, as values do in loops."""

from collections.abc import Callable, Hashable

from torchlint.semantic.infer.values import BOTTOM, UNKNOWN, AbstractValue

_MOST_ROUNDS = 3
_DEEPEST = 3000


class Fixpoint:
    """A question that is already being answered gets last round's answer, and rounds repeat until none changes."""

    def __init__(self) -> None:
        self._settled: dict[Hashable, AbstractValue] = {}
        self._this_round: dict[Hashable, AbstractValue] = {}
        self._last_round: dict[Hashable, AbstractValue] = {}
        self._open: set[Hashable] = set()
        self._guessed: set[Hashable] = set()

    def solve(self, key: Hashable, compute: Callable[[], AbstractValue]) -> AbstractValue:
        known = self._settled.get(key)
        if known is None:
            known = self._this_round.get(key)
        if known is not None:
            return known
        if key in self._open:
            self._guessed.add(key)
            return self._last_round.get(key, BOTTOM)
        if self._open:
            return self._compute(key, compute) if len(self._open) < _DEEPEST else UNKNOWN
        for _ in range(_MOST_ROUNDS):
            self._last_round, self._this_round, self._guessed = self._this_round, {}, set()
            result = self._compute(key, compute)
            if all(self._last_round.get(each) == self._this_round[each] for each in self._guessed):
                break
        self._settled.update(self._this_round)
        self._this_round = {}
        return result

    def _compute(self, key: Hashable, compute: Callable[[], AbstractValue]) -> AbstractValue:
        self._open.add(key)
        try:
            result = compute()
        finally:
            self._open.remove(key)
        # Until something has been guessed, nothing needs another round.
        (self._this_round if self._guessed else self._settled)[key] = result
        return result
