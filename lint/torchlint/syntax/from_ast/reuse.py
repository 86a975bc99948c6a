"""Finds the top-level statements that an edit has left alone, so that only those between them are parsed again."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import libcst as cst

from torchlint.syntax.spans import Landmarks


class Earlier(NamedTuple):
    """A text and its tree."""

    text: str
    module: cst.Module
    landmarks: Landmarks


class Reuse:
    """`start` and `end` enclose the part of the new text that has to be parsed. Each is at the start of a line."""

    def __init__(self, earlier: Earlier, text: str) -> None:
        old, body = earlier.text, earlier.module.body
        self._landmarks = earlier.landmarks
        self._shift = len(text) - len(old)
        room = min(len(old), len(text))
        same_start = _longest(room, lambda size: old[:size] == text[:size])
        same_end = _longest(room - same_start, lambda size: old[len(old) - size :] == text[len(text) - size :])
        # Only a definition is known to start its line. One that the edit touches on either side is not kept.
        starts = [
            (index, at) for index, line in enumerate(body) if (at := self._landmarks.starts.get(line)) is not None
        ]
        starts = [(index, at) for index, at in starts if old[max(at - 2, 0) : at] in ("\n\n", "\r\n")]
        offsets = [at for _, at in starts]
        first, self.start = [(0, 0), *starts][bisect_left(offsets, same_start)]
        last, self._old_end = [*starts, (len(body), len(old))][bisect_right(offsets, len(old) - same_end)]
        self.end = self._old_end + self._shift
        self.before, self.after = body[:first], body[last:]

    def add_landmarks(self, new: Landmarks) -> None:
        """Those of the statements that are kept."""
        old, shift = self._landmarks, self._shift
        tables: list[tuple[Any, Any]] = [(old.inner, new.inner), (old.outer, new.outer), (old.bodies, new.bodies)]
        for theirs, ours in tables:
            for node, span in theirs.items():
                if span[0] < self.start:
                    ours[node] = span
                elif span[0] >= self._old_end:
                    ours[node] = span[0] + shift, span[1] + shift
        for node, at in old.starts.items():
            if type(node) is not cst.Module and not self.start <= at < self._old_end:
                new.starts[node] = at if at < self.start else at + shift


def _longest(most: int, holds: Callable[[int], bool]) -> int:
    return bisect_left(range(1, most + 1), True, key=lambda size: not holds(size))
