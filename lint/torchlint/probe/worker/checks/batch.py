"""Is a sample's output free of its neighbours, and does a batch of one work?

Nothing says which axis is the batch. The first is tried, and then the second, where sequence-first models have it.
"""

import torch

from ...records import Outcome, Problem, Status
from ..batch_trial import Kind, Trial, Verdict
from ..nonfinite import seeing_past_nan
from ..outputs import difference
from ..preserving import Snapshot, preserved
from ..samples import declared_axis, layouts, main_inputs
from ..subject import Subject, nudge_weights

_RELATING_CALLS = frozenset(
    {
        "multi_head_attention_forward", "scaled_dot_product_attention", "lstm", "gru", "rnn_tanh", "rnn_relu",
        "matmul", "mm", "bmm", "baddbmm", "einsum", "cdist", "_sparse_mm", "conv1d", "conv2d", "conv3d",
        "index_select", "index_add", "index_add_", "scatter_add", "scatter_add_", "scatter_reduce", "scatter_reduce_",
    }
)  # fmt: skip
"""Their job is to relate the steps of a sequence, or the nodes of a graph."""
_PASSED = "the samples are independent, and a batch of one works"
_FAULTS = {
    Kind.MIXES: "a sample's output depends on its neighbours",
    Kind.SHIFTS: "a sample's output depends on the batch that it is in",
    Kind.BREAKS_ALONE: "a batch of one does not work",
}


def check_batch(subject: Subject) -> Outcome:
    with preserved(subject.model):
        output = subject.warm_up()
    mains = main_inputs(subject.inputs)
    if not mains:
        return Outcome.inconclusive("no input has an axis")
    nudge_weights(subject.model)
    with preserved(subject.model) as start, seeing_past_nan(output):
        outputs = []
        for seed in (0, 0, 1):
            start.restore()
            outputs.append(subject.run(seed=seed))
        if difference(outputs[0], outputs[1]):
            return Outcome.inconclusive("passes with the same seed disagree, so there is nothing to compare with")
        is_random = difference(outputs[0], outputs[2]) is not None
        first, *others = (_Search(subject, main, start, is_random) for main in mains)
        outcome = first.outcome()
        # The first input may be a table that all samples share.
        if outcome.status is not Status.PASSED and any(other.along(0).kind is Kind.INDEPENDENT for other in others):
            return Outcome.passed(f"{_PASSED} (a later input is taken as the batch)")
        return outcome


class _Search:
    def __init__(self, subject: Subject, main: torch.Tensor, start: Snapshot, is_random: bool) -> None:
        self._subject = subject
        self._main = main
        self._start = start
        self._is_random = is_random

    def outcome(self) -> Outcome:
        subject, main = self._subject, self._main
        declared = declared_axis(subject.model, subject.inputs, main)
        if declared is not None and declared < main.dim():
            return self._conclude(self.along(declared), declared)
        first = self.along(0)
        if first.kind is Kind.INDEPENDENT:
            return self._conclude(first, 0)
        if main.dim() == 1:
            return _unsure("the inputs may be one sample rather than a batch", first)
        second = self.along(1)
        if not first.has_samples:
            if second.kind is Kind.INDEPENDENT or (second.has_samples and self._is_sequence_first()):
                return self._conclude(second, 1)
        elif first.kind is Kind.MIXES and self._may_be_sequence(first):
            return self._weigh_sequence(first, second)
        return self._conclude(first, 0)

    def _weigh_sequence(self, first: Verdict, second: Verdict) -> Outcome:
        """The first axis is treated as steps or nodes would be."""
        main = self._main
        if second.kind is Kind.INDEPENDENT and main.size(0) < main.size(1):
            return _unsure("the model is sequence-first, and the example looks batch-first", first)
        if second.kind in (Kind.INDEPENDENT, Kind.BREAKS_ALONE) and second.has_samples:
            return self._conclude(second, 1)
        if main.dim() == 2 and main.is_floating_point():
            if _relates(first):
                return _unsure("the rows of the input may be one sequence or graph rather than a batch", first)
        elif second.kind in _FAULTS and self._is_sequence_first() and main.size(0) > main.size(1):
            return self._conclude(second, 1)
        return self._conclude(first, 0)

    def along(self, axis: int) -> Verdict:
        """An input may fit the batch's size by chance, so one reading in which all is well is enough."""
        fixed, verdicts = None, []
        for batch in layouts(self._subject.inputs, self._main, axis):
            trial = Trial(self._subject, batch, self._start, self._is_random)
            fixed = fixed or trial
            if trial.is_resizable:
                verdicts.append(trial.verdict())
                if verdicts[-1].kind is Kind.INDEPENDENT or batch.size == 1:
                    return verdicts[-1]
        assert fixed is not None
        return verdicts[0] if verdicts else fixed.verdict()

    def _is_sequence_first(self) -> bool:
        return any(getattr(module, "batch_first", None) is False for module in self._subject.model.modules())

    def _may_be_sequence(self, verdict: Verdict) -> bool:
        return verdict.is_one_way or _relates(verdict) or self._is_sequence_first()

    def _conclude(self, verdict: Verdict, axis: int) -> Outcome:
        note = f" (axis {axis} of the input is taken as the batch)" if axis else ""
        if verdict.kind is Kind.INDEPENDENT:
            return Outcome.passed(_PASSED + note)
        if verdict.kind is Kind.NO_SAMPLES:
            return Outcome.inconclusive("a batch of one works, but no output has a part for each sample")
        if verdict.kind is Kind.UNKNOWN or verdict.problem is None:
            return _unsure("no axis of the inputs behaves as a batch", verdict)
        if verdict.kind is not Kind.MIXES and self._counts_samples_outside_tensors(self._main.size(axis)):
            return _unsure(
                "an input that is no tensor may describe the batch, and cannot be cut to one sample", verdict
            )
        return Outcome.failed(_FAULTS[verdict.kind] + note, verdict.problem)

    def _counts_samples_outside_tensors(self, size: int) -> bool:
        values = self._subject.inputs.values
        return any(
            len(value) == size if isinstance(value, list) else type(value) is int and value == size for value in values
        )


def _relates(verdict: Verdict) -> bool:
    entry = verdict.culprit
    return entry is not None and (entry.name in _RELATING_CALLS or (entry.name == "getitem" and len(entry.writers) > 1))


def _unsure(summary: str, verdict: Verdict) -> Outcome:
    problems: list[Problem] = [verdict.problem] if verdict.problem else []
    return Outcome.inconclusive(summary, *problems)
