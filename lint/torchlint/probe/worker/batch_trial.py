"""Tries one reading of the inputs as a batch: changes a sample's neighbours, and then takes them away."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import torch

from ..records import Problem, Related
from .blame import describe, raised_at
from .objects import tensors_in
from .outputs import Output, difference, output_places
from .preserving import Snapshot
from .samples import Batch, growing_axes, sample_parts
from .subject import Subject
from .tape import Entry, Tape, downstream, origins, upstream

_SIZE_FROM_ONE = 3
_TAKE_SIZES = frozenset({"view", "reshape", "expand", "repeat", "unflatten"})


class Kind(Enum):
    INDEPENDENT = auto()
    MIXES = auto()
    """A sample's output changes with the values of its neighbours."""
    SHIFTS = auto()
    """It changes with the size of the batch, or with the sample's place in it."""
    BREAKS_ALONE = auto()
    NO_SAMPLES = auto()
    """No output has a part for each sample."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    problem: Problem | None = None
    culprit: Entry | None = None
    has_samples: bool = False
    """Some output has a part for each sample."""
    is_one_way: bool = False
    """The first sample affects the last but not the reverse, or the other way round, as steps in time do."""


class Trial:
    """`start` is restored before each pass, since a model may keep state of the batch's size."""

    def __init__(self, subject: Subject, example: Batch, start: Snapshot, is_random: bool) -> None:
        self._subject = subject
        self._start = start
        self._is_random = is_random
        self._batch = batch = example if example.size > 1 else example.take([0] * _SIZE_FROM_ONE)
        self._rows = (0, batch.size - 1)
        self._larger = batch.take([0, *range(batch.size)])  # in order, since lengths may have to be sorted
        self._output = self._run(batch) or {}
        larger = self._run(self._larger)
        self.is_resizable = bool(self._output) and larger is not None
        self._axes: dict[str, int] = {}
        """The axis of samples in each output that has just one. A table of all pairs has two."""
        for path, value in self._output.items():
            if larger is None:
                axes = [axis for axis, length in enumerate(value.shape) if length == batch.size][:1]
            else:
                axes = growing_axes(value.shape, batch.size, larger[path].shape) if path in larger else []
            if len(axes) == 1:
                self._axes[path] = axes[0]

    def verdict(self) -> Verdict:
        return replace(self._find_fault(), has_samples=bool(self._axes))

    def _find_fault(self) -> Verdict:
        if not self._output:
            return Verdict(Kind.UNKNOWN)
        if mixing := self._try_other_neighbours():
            return mixing
        for row in self._rows:
            if verdict := self._try_alone(row):
                return verdict
        if not self._axes:
            return Verdict(Kind.NO_SAMPLES)
        return Verdict(Kind.INDEPENDENT if self.is_resizable else Kind.UNKNOWN)

    def _run(self, batch: Batch) -> Output | None:
        self._start.restore()
        try:
            return self._subject.run(inputs=batch.inputs)
        except Exception:
            return None

    def _record(self, batch: Batch) -> Tape:
        self._start.restore()
        return Tape(self._subject.model, batch.inputs)

    def _try_other_neighbours(self) -> Verdict | None:
        batch, changes = self._batch, {}
        for row in self._rows:
            for other in (batch.take([row] * batch.size), batch.with_other_neighbours(row)):
                if path := self._changed_output(self._run(other) or {}, row, batch.size):
                    changes[row] = (other, path)
        if not changes:
            return None
        row, (other, path) = next(iter(changes.items()))
        culprit = self._first_change(other, row, path)
        if not self.is_resizable or (culprit and culprit.is_random):
            return Verdict(Kind.UNKNOWN)
        message = f"{_name(culprit)} mixes the samples: `{path}` changes for a sample when only its neighbours do"
        return Verdict(Kind.MIXES, self._problem(culprit, message), culprit, is_one_way=len(changes) == 1)

    def _try_alone(self, row: int) -> Verdict | None:
        alone = self._batch.take([row])
        output = self._run(alone)
        if output is None:
            return self._explain_error(self._record(alone))
        if not self.is_resizable:
            return None
        for path, axis in self._axes.items():
            if path in output and output[path].dim() != self._output[path].dim():
                tape = self._record(alone)
                culprit = self._lost_axis(tape, _writers_of_output(tape, path))
                expected = next(sample_parts(self._output[path], axis, self._batch.size, row)).shape
                shapes = f"`{path}` has shape {tuple(output[path].shape)} instead of {tuple(expected)}"
                message = f"{_name(culprit)} changes the number of axes for a batch of one: {shapes}"
                return Verdict(Kind.BREAKS_ALONE, self._problem(culprit, message))
        if not self._is_random and (changed := self._changed_output(output, row, 1)):
            culprit = self._first_change(alone, row, changed)
            message = (
                f"{_name(culprit)} depends on the batch's size or order: `{changed}` changes for a sample on its own"
            )
            return Verdict(Kind.SHIFTS, self._problem(culprit, message), culprit)
        return None

    def _changed_output(self, other: Output, row: int, other_size: int) -> str | None:
        for path, axis in self._axes.items():
            if path in other and self._agrees(self._output[path], other[path], [axis], row, other_size) is False:
                return path
        return None

    def _agrees(
        self, value: torch.Tensor, other: torch.Tensor, axes: list[int], row: int, other_size: int
    ) -> bool | None:
        """Whether a sample has the same part in both tensors. None if the shapes don't match, as after padding."""
        size = self._batch.size
        pairs = [] if axes else [(value, other)]
        for axis in axes:
            parts = list(sample_parts(value, axis, size, row))
            if other_size == 1:
                pairs += [(part, other) for part in parts]
            elif other.shape == value.shape:
                pairs += zip(parts, sample_parts(other, axis, size, row), strict=True)
        gaps = [difference({"": part}, {"": twin}) for part, twin in pairs if part.shape == twin.shape]
        return not all(gaps) if gaps else None

    def _first_change(self, other: Batch, row: int, path: str) -> Entry | None:
        """The first call on the way to the output at which the sample's own part differs."""
        tape = self._record(self._batch)
        twins, larger = tape.paired_with(self._record(other)), tape.paired_with(self._record(self._larger))
        from_inputs = downstream(tape, tensors_in(tape.inputs))

        def differs(entry: Entry) -> bool:
            if entry not in twins or entry not in from_inputs:
                return entry in from_inputs
            grown = [value.shape for value in larger[entry].values] if entry in larger else []
            for index, (value, twin) in enumerate(zip(entry.values, twins[entry].values, strict=False)):
                axes = growing_axes(value.shape, self._batch.size, grown[index] if index < len(grown) else None)
                if not self._agrees(value, twin, axes, row, other.size):
                    return True
            return False

        return next(iter(origins(_writers_of_output(tape, path), differs)), None)

    def _lost_axis(self, alone: Tape, ends: list[Entry]) -> Entry | None:
        """The call from which on a batch of one has another number of axes than a larger one."""
        twins = alone.paired_with(self._record(self._batch))

        def differs_in_rank(entry: Entry) -> bool:
            pairs = zip(entry.values, twins[entry].values, strict=False) if entry in twins else ()
            return any(value.dim() != twin.dim() for value, twin in pairs)

        return next(reversed(origins(ends, differs_in_rank)), None)

    def _explain_error(self, tape: Tape) -> Verdict:
        if tape.error is None:
            return Verdict(Kind.UNKNOWN)
        site, stop = raised_at(tape.error), tape.stopped_at
        raised = f"a batch of one raises {describe(tape.error)}"
        ends = stop.sources if stop else tape.entries
        if culprit := self._lost_axis(tape, ends):
            message = f"{_name(culprit)} changes the number of axes, and {raised}"
        elif culprit := self._fixed_size([stop] if stop else tape.entries):
            message = f"{_name(culprit)} takes the batch size to be {self._batch.size}, and {raised}"
        else:
            problem = self._subject.problem_in(site, stop.layer if stop else None, raised)
            return Verdict(Kind.BREAKS_ALONE if self.is_resizable and self._axes else Kind.UNKNOWN, problem)
        related = Related("raised here", site) if site and site != culprit.site else None
        return Verdict(Kind.BREAKS_ALONE, self._problem(culprit, message, related))

    def _fixed_size(self, ends: list[Entry]) -> Entry | None:
        """A call that asks for the example's batch size even in a batch of one."""
        if self.is_resizable or not self._axes:
            return None
        for entry in upstream(ends):
            sizes = [
                size for value in entry.call.args for size in (value if isinstance(value, tuple | list) else [value])
            ]
            takes_sizes = entry.name in _TAKE_SIZES or not entry.writers
            if takes_sizes and self._batch.size in [size for size in sizes if type(size) is int][:2]:
                return entry
        return None

    def _problem(self, culprit: Entry | None, message: str, related: Related | None = None) -> Problem:
        site, layer = (culprit.site, culprit.layer) if culprit else (None, None)
        return self._subject.problem_in(site, layer, message, related)


def _name(entry: Entry | None) -> str:
    return f"`{entry.name}`" if entry else "the forward pass"


def _writers_of_output(tape: Tape, path: str) -> list[Entry]:
    return [entry for place in output_places(tape.result) if place.path == path for entry in tape.behind(place.value)]
