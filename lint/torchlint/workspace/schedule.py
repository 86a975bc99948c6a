"""Chooses the order in which files are linted, so that few are parsed twice. No finding depends on it."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise


class Schedule:
    """Each worker has a run of neighbouring files, since those import each other and it keeps their trees."""

    def __init__(self, paths: Sequence[str], workers: int) -> None:
        bounds = [len(paths) * number // workers for number in range(workers + 1)]
        self._shares = [deque(range(start, end)) for start, end in pairwise(bounds)]
        self._at_hand: list[list[int]] = [[] for _ in self._shares]
        self._indices = {path: index for index, path in enumerate(paths)}
        self._taken: set[int] = set()

    def next_for(self, worker: int, parsed: Sequence[str]) -> int | None:
        """The index of a worker's next file. Those that it has just `parsed` for an importer go first."""
        at_hand, share = self._at_hand[worker], self._shares[worker]
        at_hand += (self._indices[path] for path in parsed if path in self._indices)
        while at_hand or any(self._shares):
            index = at_hand.pop() if at_hand else share.popleft() if share else max(self._shares, key=len).pop()
            if index not in self._taken:
                self._taken.add(index)
                return index
        return None
