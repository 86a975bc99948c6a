"""Does the forward pass run in bfloat16, both after a cast and under autocast?"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ...records import Outcome, Problem, Related, Site
from ..blame import current_site, describe, raised_at
from ..calls import Call
from ..nonfinite import explain_outputs
from ..objects import operands, recast, tensors_in
from ..preserving import preserved
from ..redirects import autocast_on_cpu
from ..strays import explain_stray
from ..subject import Inputs, Subject, set_training
from ..tape import Entry, Tape

_HALF = torch.bfloat16
_CAST, _AUTOCAST = "after a cast to bfloat16", "under autocast"
_TO_NUMPY = frozenset({"numpy", "array"})
_RECURRENT = frozenset({"lstm", "gru", "rnn_tanh", "rnn_relu"})


def check_half(subject: Subject) -> Outcome:
    with preserved(subject.model):
        subject.warm_up()
    failures: dict[str, list[Problem]] = {_CAST: [], _AUTOCAST: []}
    gaps: list[Problem] = []
    for training in subject.modes:
        set_training(subject.model, training)
        with preserved(subject.model):
            full = Tape(subject.model, subject.inputs)
            if full.error:  # training may need targets, or a larger batch, that the example lacks
                continue
            was_finite = not explain_outputs(subject, full)
        for way, problems in failures.items():
            with preserved(subject.model):
                attempt = _Attempt(subject, way)
                problems += attempt.problems(was_finite)
                gaps += attempt.gaps
    by_site = {problem.site: problem for problems in reversed(failures.values()) for problem in reversed(problems)}
    if by_site:
        ways = " and ".join(way for way, problems in failures.items() if problems)
        return Outcome.failed(f"the forward pass breaks {ways}", *reversed(by_site.values()))
    if gaps:
        return Outcome.inconclusive("torch cannot do all of the forward pass in bfloat16 here", gaps[0])
    return Outcome.passed("the forward pass runs in bfloat16, cast and under autocast")


class _Attempt:
    """One pass in bfloat16. What torch lacks for it is done in float32 where possible, so that the pass goes on."""

    def __init__(self, subject: Subject, way: str) -> None:
        self.gaps: list[Problem] = []
        self._subject = subject
        self._way = way
        self._gap_errors: list[Exception] = []
        # What oneDNN can do in bfloat16 depends on the processor.
        with torch.backends.mkldnn.flags(False), _cast(subject) if way == _CAST else _autocast(subject) as inputs:
            self._tape = Tape(subject.model, inputs, run=self._run)

    def problems(self, was_finite: bool) -> list[Problem]:
        error = self._tape.error
        if error is None:
            return explain_outputs(self._subject, self._tape, f"{self._way}, ") if was_finite else []
        return [] if error in self._gap_errors else [self._explain(error)]

    def _run(self, call: Call) -> Any:
        try:
            return call.run()
        except Exception as error:
            if not self._is_gap(call, error):
                raise
            site = self._subject.site_or_forward(current_site())
            self.gaps.append(Problem(f"{self._way}, `{call.name}` raised {describe(error)}", site))
            self._gap_errors.append(error)
            with contextlib.suppress(Exception), torch.autocast("cpu", enabled=False):
                result = Call(call.function, *recast(call[1:], _HALF, torch.float32)).run()
                # A complex result has no bfloat16 form, and would spread float32 through the rest of the pass.
                if not (call.name.endswith("_") or any(tensor.is_complex() for tensor in operands(result))):
                    return recast(result, torch.float32, _HALF)
            raise

    def _is_gap(self, call: Call, error: Exception) -> bool:
        if self._way == _AUTOCAST and _only_cuda_autocasts(call):
            return True
        if call.name in _TO_NUMPY or "overflow" in str(error):
            return False
        dtypes = {tensor.dtype for tensor in call.tensors if tensor.is_floating_point()}
        return dtypes == {_HALF} or "not implemented for 'BFloat16'" in str(error)

    def _explain(self, error: Exception) -> Problem:
        subject, meeting = self._subject, self._tape.stopped_at
        site = raised_at(error)
        plain = f"{self._way}, {f'`{meeting.name}`' if meeting else 'this line'} raised {describe(error)}"
        if meeting is None or not any(tensor.dtype == _HALF for tensor in meeting.writers):
            return Problem(plain, subject.site_or_forward(site))
        maker, tensor = _wide_origin(meeting)
        if tensor is None:
            return subject.problem_in(site, meeting.layer, plain)
        dtype = str(tensor.dtype).removeprefix("torch.")
        if maker is not None:
            message = f"{self._way}, `{maker.name}` gives {dtype}, which then meets bfloat16 in `{meeting.name}`"
            return Problem(message, subject.site_or_forward(maker.site), related=_meeting(site, maker.site))
        place = subject.tensors_at_birth.get(id(tensor))
        if self._way == _CAST and place is not None:
            return explain_stray(subject, place, f"a cast to bfloat16 leaves it in {dtype}", site)
        return subject.problem_in(site, meeting.layer, plain)


@contextlib.contextmanager
def _cast(subject: Subject) -> Iterator[Inputs]:
    model = subject.model
    if any(tensor.is_complex() for tensor in (*model.parameters(), *model.buffers())):
        model.bfloat16()  # `to` would drop the imaginary parts
    else:
        model.to(_HALF)
    yield subject.inputs.map(lambda tensor: tensor.to(_HALF) if tensor.is_floating_point() else tensor)


@contextlib.contextmanager
def _autocast(subject: Subject) -> Iterator[Inputs]:
    tensors = (*subject.model.parameters(), *tensors_in(subject.inputs))
    device_type = tensors[0].device.type if tensors else "cpu"
    with (
        torch.autocast(device_type, _HALF),
        autocast_on_cpu("cuda") if device_type == "cpu" else contextlib.nullcontext(),
    ):
        yield subject.inputs


def _only_cuda_autocasts(call: Call) -> bool:
    """On a GPU, autocast would have made these operands agree."""
    if not all(tensor.is_cpu for tensor in call.tensors):
        return False
    if call.name in _RECURRENT:
        return True
    has_rule = torch._C._dispatch_has_kernel_for_dispatch_key
    name = f"aten::{call.name}"
    return torch._C._dispatch_has_kernel(name) and has_rule(name, "AutocastCUDA") and not has_rule(name, "AutocastCPU")


def _wide_origin(meeting: Entry) -> tuple[Entry | None, torch.Tensor | None]:
    """The first tensor on the way here that is wider than bfloat16, and the call that made it, if the pass did."""
    maker, tensor = None, None
    entry: Entry | None = meeting
    while entry is not None:
        # A 0-dim tensor does not widen one with axes.
        matters = [read for read in entry.writers if read.dim()] or list(entry.writers)
        wide = next((read for read in matters if read.is_floating_point() and read.element_size() > 2), None)
        if wide is None:
            break
        tensor, maker = wide, next(iter(entry.writers[wide]), None)
        entry = maker
    return maker, tensor


def _meeting(site: Site | None, start: Site | None) -> Related | None:
    return Related("they meet here", site) if site and site != start else None
