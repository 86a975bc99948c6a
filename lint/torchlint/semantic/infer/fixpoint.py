"""Memoises questions that can depend on themselves, as the value of a variable does in a loop.

    total = 0
    for x in batch:
        total = total + x       # the value of `total` needs the value of `total`

A question that is asked again while it is being answered gets a guess: at first the *bottom* of its lattice, then its
answer from the round before. The questions of one cycle are worked out in rounds until no guess changes, and none is
remembered before then. If they don't settle, the guesses become the *top*: anything.

Where the rounds start can matter, since not every transfer function is monotone. So a cycle is always worked out from
its member of the lowest *rank*, and not from the one that happened to be asked first.
"""

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_MOST_ROUNDS = 8
_ROUNDS_LEFT = tuple(range(_MOST_ROUNDS, -1, -1))
# A longer chain of questions is answered from its far end, so that Python's stack holds it.
_DEEPEST = 1500
_NO_CYCLE = sys.maxsize
_MISSING: Any = object()


class Lattice(NamedTuple):
    bottom: Any
    top: Any
    is_same: Callable[[Any, Any], bool] = lambda first, second: bool(first == second)


@dataclass(eq=False, slots=True)
class _Question:
    key: Hashable
    compute: Callable[[], Any]
    lattice: Lattice
    rank: Callable[[], Any] | None


class _Provisional(NamedTuple):
    question: _Question
    answer: Any
    waits_for: int
    """The number of the earliest question whose guess it rests on."""


class _TooDeep(Exception):
    def __init__(self, question: _Question) -> None:
        self.question = question


class Fixpoint:
    def __init__(self) -> None:
        self.settled: dict[Hashable, Any] = {}
        """The final answers. Looking here first spares making a question."""
        self._open: dict[Hashable, int] = {}
        """The questions that are being answered, numbered in the order of asking, as in Tarjan's algorithm."""
        self._numbers = count()
        self._provisional: dict[Hashable, _Provisional] = {}
        self._guesses: dict[Hashable, Any] = {}
        self._earliest_guess = _NO_CYCLE
        self._postponed: dict[Hashable, _Question] = {}

    def solve(
        self, key: Hashable, compute: Callable[[], T], lattice: Lattice, rank: Callable[[], Any] | None = None
    ) -> T:
        answer: T = self.settled.get(key, _MISSING)
        if answer is _MISSING:
            question = _Question(key, compute, lattice, rank)
            answer = self._ask(question) if self._open else self._ask_from_the_top(question)
        return answer

    def _ask(self, question: _Question, *, may_restart: bool = True) -> Any:
        key = question.key
        if key in self._provisional:
            _, answer, number = self._provisional[key]
        elif key in self._open:
            answer, number = self._guesses.setdefault(key, question.lattice.bottom), self._open[key]
        elif key in self._postponed and key != next(
            reversed(self._postponed)
        ):  # A cycle that is longer than the stack.
            return question.lattice.top
        elif len(self._open) < _DEEPEST:
            return self._answer(question, may_restart)
        else:
            raise _TooDeep(question)
        self._earliest_guess = min(self._earliest_guess, number)
        return answer

    def _ask_from_the_top(self, question: _Question) -> Any:
        self._postponed[question.key] = question
        try:
            while self._postponed:
                current = next(reversed(self._postponed.values()))
                try:
                    if current.key not in self.settled:
                        self._answer(current, may_restart=True)
                    del self._postponed[current.key]
                except _TooDeep as deeper:
                    self._postponed[deeper.question.key] = deeper.question
                    self._forget_open_questions()
        finally:
            self._postponed.clear()
            self._forget_open_questions()
        return self.settled[question.key]

    def _forget_open_questions(self) -> None:
        self._open.clear()
        self._provisional.clear()
        self._guesses.clear()
        self._earliest_guess = _NO_CYCLE

    def _answer(self, question: _Question, may_restart: bool) -> Any:
        key = question.key
        number = self._open[key] = next(self._numbers)
        outer_guess, first_provisional = self._earliest_guess, len(self._provisional)
        start = question
        for rounds_left in _ROUNDS_LEFT:
            self._earliest_guess = _NO_CYCLE
            answer = question.compute()
            if self._earliest_guess == _NO_CYCLE:
                self.settled[key] = answer
                break
            if self._earliest_guess < number:
                self._provisional[key] = _Provisional(question, answer, self._earliest_guess)
                break
            self._earliest_guess = _NO_CYCLE
            cycle = [_Provisional(question, answer, number)]
            cycle += [self._provisional.popitem()[1] for _ in range(len(self._provisional) - first_provisional)]
            if may_restart and rounds_left == _MOST_ROUNDS:
                start = _lowest_ranked(cycle) or question
            if start is not question or not rounds_left or not self._revise_guesses(cycle, gives_up=rounds_left == 1):
                self._close(cycle, is_settled=start is question)
                break
        del self._open[key]
        if outer_guess < self._earliest_guess:
            self._earliest_guess = outer_guess
        if start is question:
            return answer
        self._ask(start, may_restart=False)
        return self.settled[key] if key in self.settled else self._ask(question, may_restart=False)

    def _revise_guesses(self, cycle: list[_Provisional], *, gives_up: bool) -> bool:
        """Whether any guess was wrong."""
        guessed = [(question, answer) for question, answer, _ in cycle if question.key in self._guesses]
        if all(question.lattice.is_same(self._guesses[question.key], answer) for question, answer in guessed):
            return False
        self._guesses.update(
            {question.key: question.lattice.top if gives_up else answer for question, answer in guessed}
        )
        return True

    def _close(self, cycle: list[_Provisional], *, is_settled: bool) -> None:
        for question, answer, _ in cycle:
            self._guesses.pop(question.key, None)
            if is_settled:
                self.settled[question.key] = answer


def _lowest_ranked(cycle: list[_Provisional]) -> _Question | None:
    ranked = [(question.rank(), question) for question, _, _ in cycle if question.rank]
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None
