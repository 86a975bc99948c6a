"""The results of a large run in one entry, so that the next need not open an entry for each file.

It lists each input once, with the results that rest on it. It only vouches: a result that it drops is looked up in its
own entry, which may still hold.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from torchlint.workspace.store import Store

_WORTH_SAVING = 50
_SEPARATOR = "\0"

Input = tuple[str, ...]
"""The kind of an input, and what was asked."""


class Roster:
    """`state_of` gives today's state of an input."""

    def __init__(self, store: Store, slot: str, state_of: Callable[[Input], str]) -> None:
        self._store = store
        self._slot = slot
        self._state_of = state_of
        stored: Any = store.get(slot, "") or ({}, {})
        self._results: dict[str, Any] = stored[0]
        self._inputs: dict[str, tuple[str, str]] = stored[1]
        """The state of each, and the keys of the results that rest on it."""
        self._wanted: dict[str, Any] = {}
        """The results that this run has asked for. Only those are saved."""
        self._new_inputs: dict[Input, list[str]] = defaultdict(list)
        self._unsaved = 0
        for asked, (state, dependants) in list(self._inputs.items()):
            if state_of(tuple(asked.split(_SEPARATOR))) != state:
                del self._inputs[asked]
                for key in dependants.split():
                    self._results.pop(key, None)

    def get(self, key: str, stamp: str) -> Any:
        stored = self._results.get(key)
        if stored is None or stored[0] != stamp:
            return None
        self._wanted[key] = stored
        return stored[1]

    def add(self, key: str, stamp: str, value: Any, inputs: Iterable[Input]) -> None:
        """For a result that holds today. Its key has no spaces."""
        self._wanted[key] = stamp, value
        self._unsaved += 1
        for asked in inputs:
            self._new_inputs[asked].append(key)

    def save(self) -> None:
        if self._unsaved < _WORTH_SAVING:
            return
        rows = {asked: (state, dependants.split()) for asked, (state, dependants) in self._inputs.items()}
        for asked, keys in self._new_inputs.items():
            rows.setdefault(_SEPARATOR.join(asked), (self._state_of(asked), []))[1].extend(keys)
        kept = ((asked, state, self._wanted.keys() & keys) for asked, (state, keys) in rows.items())
        inputs = {asked: (state, " ".join(keys)) for asked, state, keys in kept if keys}
        self._store.put(self._slot, "", (self._wanted, inputs))
