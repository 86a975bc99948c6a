"""Follows a NaN or an infinity in the output back to where it began, and tells it from a deliberate mask."""

import contextlib
import math
from typing import Any

import torch

from ..records import Problem, Related
from .blame import inside_user_code
from .calls import Call, Intercept
from .objects import Place, tensors_in
from .outputs import Output, dense, output_places
from .subject import Subject
from .tape import Entry, Tape, origins, upstream


def is_finite(tensor: torch.Tensor | None) -> bool:
    return tensor is None or bool(dense(tensor).isfinite().all())


def has_nan(tensor: torch.Tensor) -> bool:
    return bool(dense(tensor).isnan().any())


def inputs_hold_nan(subject: Subject) -> bool:
    return any(map(has_nan, tensors_in(subject.inputs)))


def seeing_past_nan(output: Output) -> contextlib.AbstractContextManager[object]:
    """NaN equals NaN whatever went into it, so a comparison of passes would miss every other fault.

    For a model with such an output, each call within this context hands on its operand where it has no finite result.
    """
    return Intercept(_keep_finite) if any(map(has_nan, output.values())) else contextlib.nullcontext()


def _keep_finite(call: Call) -> Any:
    result = call.run()
    is_plain = type(result) is torch.Tensor and result.layout is torch.strided and not result.is_nested
    if not is_plain or is_finite(result) or not inside_user_code():
        return result
    operand = next((tensor for tensor in call.tensors if tensor.shape == result.shape), torch.zeros_like(result))
    return torch.where(result.isfinite(), result, operand.to(result.dtype).nan_to_num(0, 0, 0))


def explain_outputs(subject: Subject, tape: Tape, setting: str = "") -> list[Problem]:
    """Empty if the outputs are finite but for masks. `setting` begins each message."""
    accidents = _accidents(tape)
    problems: dict[object, Problem] = {}
    for output in output_places(tape.result):
        value = output.value if isinstance(output.value, torch.Tensor) else torch.tensor(output.value)
        if is_finite(value):
            continue
        writers = tape.behind(output.value)
        starts = origins(writers, accidents.__contains__)
        # What `empty` leaves in memory is as a rule overwritten.
        for entry in [entry for entry in starts if "empty" not in entry.name] or starts:
            problem = _explain_start(subject, entry, output, setting)
            problems.setdefault(problem.site, problem)
        # A tensor that is one infinity is a loss, not a mask.
        if not starts and (has_nan(value) or (value is output.value and value.dim() == 0)):
            site = subject.site_or_forward(writers[-1].site if writers else None)
            problems.setdefault(site, Problem(f"{setting}`{output.path}` is {_kind([value])}", site))
    return list(problems.values())


def _accidents(tape: Tape) -> set[Entry]:
    """The entries with a NaN, or with an infinity that nobody wrote down."""
    found: set[Entry] = set()
    for entry in tape.entries:
        if all(map(is_finite, entry.values)):
            continue
        if any(map(has_nan, entry.values)) or not found.isdisjoint(entry.sources) or not _passes_on_a_mask(entry):
            found.add(entry)
    return found


def _passes_on_a_mask(entry: Entry) -> bool:
    given = [*entry.call.args, *entry.call.kwargs.values()]
    if not entry.writers or any(isinstance(value, float) and math.isinf(value) for value in given):
        return True
    if entry.name in ("log", "log_"):  # the logarithm of zeros and ones is an additive mask
        return not entry.keeps_graph and bool((entry.values[0].eq(0) | entry.values[0].isneginf()).all())
    return not all(is_finite(value) for tensor in entry.writers for value in _values_read(entry, tensor))


def _values_read(entry: Entry, tensor: torch.Tensor) -> list[torch.Tensor]:
    writers = entry.writers[tensor]
    return [value for writer in writers for value in writer.values] if writers else [tensor]


def _explain_start(subject: Subject, entry: Entry, output: Place, setting: str) -> Problem:
    for tensor, writers in entry.writers.items():
        if not writers and has_nan(tensor) and (place := subject.place_of(tensor)):
            message = f"{setting}`{place.path}` holds NaN, which reaches `{output.path}`"
            return subject.problem_with(place, message, entry.site)
    masks = upstream(entry.sources, lambda source: not all(map(is_finite, source.values)))
    mask = next((mask.site for mask in masks if mask.site != entry.site), None)
    message = f"{setting}`{entry.name}` is the first to give {_kind(entry.values)}, and `{output.path}` is not finite"
    related = mask and Related("it gets an infinity from here", mask)
    return subject.problem_in(entry.site, entry.layer, message, related)


def _kind(values: list[torch.Tensor]) -> str:
    return "NaN" if any(map(has_nan, values)) else "an infinity"
