"""Memoises questions that can depend on themselves, as the value of a variable does in a loop.

    total = 0
    for x in batch:
        total = total + x       # the value of `total` needs the value of `total`

A question that is asked again while it is being answered gets a guess: at first the *bottom* of its lattice, then its
answer from the round before. The questions of one cycle are worked out in rounds until no guess changes, and none is
remembered before then. If they don't settle, the guesses become the *top*: anything. So an answer is the same whichever
question was asked first.
"""

import sys
from collections.abc import Callable, Hashable
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar, cast

T = TypeVar("T")

_MOST_ROUNDS = 8
# A longer chain of questions is answered from its far end, so that Python's stack holds it.
_DEEPEST = 1500
_NO_CYCLE = sys.maxsize
_MISSING: Any = object()


class Lattice(NamedTuple):
    bottom: Any
    top: Any
    is_same: Callable[[Any, Any], bool] = lambda first, second: bool(first == second)


class _Question(Generic[T]):
    __slots__ = ("compute", "key", "lattice")

    def __init__(self, key: Hashable, compute: Callable[[], T], lattice: Lattice) -> None:
        self.key, self.compute, self.lattice = key, compute, lattice


class _TooDeep(Exception):
    def __init__(self, question: _Question[Any]) -> None:
        self.question = question


class Fixpoint:
    def __init__(self) -> None:
        self._settled: dict[Hashable, Any] = {}
        self._open: dict[Hashable, int] = {}
        """The questions that are being answered, numbered in the order of asking, as in Tarjan's algorithm."""
        self._numbers = count()
        self._provisional: dict[Hashable, tuple[Any, int]] = {}
        """The answers that rest on a guess, with the number of the earliest question that was guessed."""
        self._guesses: dict[Hashable, tuple[Any, Lattice]] = {}
        self._earliest_guess = _NO_CYCLE
        self._postponed: dict[Hashable, _Question[Any]] = {}

    def solve(self, key: Hashable, compute: Callable[[], T], lattice: Lattice) -> T:
        answer = self._settled.get(key, _MISSING)
        if answer is not _MISSING:
            return cast("T", answer)
        if not self._open:
            return self._solve_from_the_top(_Question(key, compute, lattice))
        if key in self._provisional:
            answer, number = self._provisional[key]
        elif key in self._open:
            answer, number = self._guesses.setdefault(key, (lattice.bottom, lattice))[0], self._open[key]
        elif key in self._postponed:  # A cycle that is longer than the stack.
            return cast("T", lattice.top)
        elif len(self._open) < _DEEPEST:
            return self._answer(key, compute)
        else:
            raise _TooDeep(_Question(key, compute, lattice))
        self._earliest_guess = min(self._earliest_guess, number)
        return cast("T", answer)

    def _solve_from_the_top(self, question: _Question[T]) -> T:
        self._postponed[question.key] = question
        try:
            while self._postponed:
                current = next(reversed(self._postponed.values()))
                try:
                    self._answer(current.key, current.compute)
                    del self._postponed[current.key]
                except _TooDeep as deeper:
                    self._postponed[deeper.question.key] = deeper.question
                    self._forget_open_questions()
        finally:
            self._postponed.clear()
            self._forget_open_questions()
        return cast("T", self._settled[question.key])

    def _forget_open_questions(self) -> None:
        self._open.clear()
        self._provisional.clear()
        self._guesses.clear()
        self._earliest_guess = _NO_CYCLE

    def _answer(self, key: Hashable, compute: Callable[[], T]) -> T:
        number = self._open[key] = next(self._numbers)
        outer_guess, first_provisional = self._earliest_guess, len(self._provisional)
        for rounds_left in range(_MOST_ROUNDS, -1, -1):
            self._earliest_guess = _NO_CYCLE
            answer = compute()
            if self._earliest_guess < number:
                self._provisional[key] = answer, self._earliest_guess
                break
            if self._earliest_guess == _NO_CYCLE and len(self._provisional) == first_provisional:
                self._settled[key] = answer
                break
            cycle = {key: answer}
            while len(self._provisional) > first_provisional:
                member, (provisional, _) = self._provisional.popitem()
                cycle[member] = provisional
            if not rounds_left or not self._revise_guesses(cycle, gives_up=rounds_left == 1):
                self._settled.update(cycle)
                for member in cycle:
                    self._guesses.pop(member, None)
                self._earliest_guess = _NO_CYCLE
                break
        del self._open[key]
        self._earliest_guess = min(self._earliest_guess, outer_guess)
        return answer

    def _revise_guesses(self, cycle: dict[Hashable, Any], *, gives_up: bool) -> bool:
        """Whether any guess was wrong."""
        guessed = [(key, *self._guesses[key]) for key in cycle if key in self._guesses]
        if all(lattice.is_same(guess, cycle[key]) for key, guess, lattice in guessed):
            return False
        self._guesses.update({key: (lattice.top if gives_up else cycle[key], lattice) for key, _, lattice in guessed})
        return True
