"""Does `torch.jit.trace` capture the model, hold for other values, and move to the second device?"""

import ast
import copy
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.jit._fuser import optimized_execution

from ...records import Outcome, Problem, Site, Status
from ..blame import LIBRARIES, code_at, current_site, is_branch, keywords_at, methods_at
from ..calls import Call, Intercept
from ..objects import Place, walk
from ..outputs import difference
from ..subject import Inputs, Subject
from ..watch import DeviceWatch, Made, Mix
from .capture import capture_failed, compare_with_eager
from .device import distinct_mixes, run_moved, undecided

_TOOL = "torch.jit.trace"
_RECORDED_FRAME = re.compile(r"^(.+)\((\d+)\): \S+$", re.MULTILINE)
_MAX_LOCATED_MIXES = 10  # each costs a pass


def check_trace(subject: Subject) -> Outcome:
    repeatable = subject.is_repeatable(seed=1)
    inputs = subject.inputs.copy()
    if untraceable := _untraceable_input(inputs):
        return Outcome.inconclusive(f"a trace takes only tensors, and the example inputs hold {untraceable}")
    try:
        example = {"example_kwarg_inputs": inputs.kwargs} if inputs.kwargs else {"example_inputs": inputs.args}
        traced = torch.jit.trace(subject.model, **example, strict=False, check_trace=False)
        with optimized_execution(False):
            actual = subject.run(traced)
    except Exception as error:
        return capture_failed(subject, _TOOL, error)
    outcome = compare_with_eager(subject, _TOOL, difference(subject.warm_up(), actual), repeatable)
    if outcome.status is Status.FAILED:
        return outcome

    with optimized_execution(False):  # optimizing would fold the operations to be watched into constants
        frozen = _frozen_values(subject, traced) if repeatable else []
        watch, stop = _run_on_second_device(subject, traced)
        stuck = [_explain_mix(subject, traced, mix) for mix in distinct_mixes(watch)[:_MAX_LOCATED_MIXES]]
    if frozen or stuck:
        faults = [("is wrong for other inputs", frozen), (f"does not move to {watch.device}", stuck)]
        return Outcome.failed("the trace " + " and ".join(fault for fault, found in faults if found), *frozen, *stuck)
    if outcome.status is Status.INCONCLUSIVE:
        return outcome
    return undecided(subject, watch, stop) or Outcome.passed(f"{outcome.summary} and moves to {watch.device}")


def _untraceable_input(inputs: Inputs) -> str | None:
    kinds = (type(place.value) for place in walk(Place(inputs, "")))
    return next((kind.__name__ for kind in kinds if not issubclass(kind, torch.Tensor | tuple | list | dict)), None)


def _frozen_values(subject: Subject, traced: nn.Module) -> list[Problem]:
    """A trace always fits its own example, so only other values show a branch or a number that it froze."""
    for inputs in _other_inputs(subject.inputs):
        try:
            expected = subject.run(inputs=inputs)
        except Exception:
            continue  # the model rejects these values
        try:
            gap = difference(expected, subject.run(traced, inputs))
        except Exception:
            gap = "the trace raises an error"
        if gap:
            return [_explain_frozen(subject, inputs, gap)]
    return []


def _other_inputs(inputs: Inputs) -> Iterator[Inputs]:
    """The same shapes with other values. Integers may be indices, so they stay within the range that they had."""

    def vary(floats: Callable[[torch.Tensor], torch.Tensor], others: Callable[[torch.Tensor], torch.Tensor]) -> Inputs:
        return inputs.map(lambda tensor: (floats if tensor.is_floating_point() else others)(tensor.detach()))

    yield vary(torch.neg, lambda tensor: tensor.roll(1))
    yield vary(lambda tensor: tensor * 100 + 1, lambda tensor: tensor)
    yield vary(torch.zeros_like, torch.zeros_like)


def _explain_frozen(subject: Subject, inputs: Inputs, gap: str) -> Problem:
    reads = zip(_value_reads(subject, subject.inputs), _value_reads(subject, inputs), strict=False)
    changed = [one for one, other in reads if one != other]
    if not changed:
        return Problem(f"for other input values {gap}", subject.site_or_forward(None))
    # A value that is only logged is stored or passed to a call that stands alone. Any other is the likelier cause.
    name, site, _ = min(changed, key=lambda read: any(isinstance(node, ast.Expr) for node in code_at(read[1])))
    if is_branch(site):
        return Problem(f"the trace keeps the branch that the example took: for other values {gap}", site, "TL303")
    message = f"the trace keeps the example's value from `{name}`: for other values {gap}"
    return Problem(message, subject.site_or_forward(site), None if name == "bool" else "TL304")


def _value_reads(subject: Subject, inputs: Inputs) -> list[tuple[str, Site | None, str]]:
    """Each value that an eager pass takes out of a tensor."""
    reads = []

    def note(call: Call) -> Any:
        result = call.run()
        if call.takes_a_value_out(result):
            reads.append((call.name, current_site(), repr(result)))
        return result

    inputs = inputs.copy()
    with Intercept(note):
        inputs.feed(subject.model)
    return reads


def _run_on_second_device(
    subject: Subject, traced: nn.Module, trip_at: int | None = None
) -> tuple[DeviceWatch, Exception | None]:
    watch = DeviceWatch(subject.second_device, [], trip_at)
    return watch, run_moved(copy.deepcopy(traced), subject.inputs, watch)


def _explain_mix(subject: Subject, traced: nn.Module, mix: Mix) -> Problem:
    made = mix.origin if isinstance(mix.origin, Made) else None
    # No Python runs in a trace. But when an operation fails, TorchScript's error lists the lines that recorded it.
    _, error = _run_on_second_device(subject, traced, trip_at=(made or mix).moment.number)
    recorded = (Site(filename, int(row)) for filename, row in _RECORDED_FRAME.findall(str(error)))
    site = LIBRARIES.first_user_site(recorded)
    follows_a_tensor = methods_at(site) & {"to", "new", "new_tensor"} or any(
        not isinstance(value, ast.Constant) for value in keywords_at(site, "device")
    )
    if made is None and not follows_a_tensor:
        return Problem(
            f"the trace holds a tensor of this line as a constant on {mix.device}", subject.site_or_forward(site)
        )
    message = f"the trace records the device of this line as {mix.device}, wherever the model moves later"
    return Problem(message, subject.site_or_forward(site), "TL302" if follows_a_tensor else None)
