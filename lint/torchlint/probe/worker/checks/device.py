"""Does the forward pass run once the model and its inputs have moved to a second device?"""

import ast
import contextlib
from collections.abc import Callable

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ...records import META, Outcome, Problem, Related, Site
from ..blame import code_at, describe, keywords_at, raised_at
from ..objects import Place, tensors_in
from ..strays import explain_stray
from ..subject import Inputs, Subject, lacks_accelerator
from ..watch import DeviceWatch, Made, Mix

_LENGTHS_ERROR = "'lengths' argument should be a 1D CPU int64 tensor"
_NUMPY_ERROR = "device type tensor to numpy"
_ACCELERATORS = ("cuda", "mps", "xpu")


def check_device(subject: Subject) -> Outcome:
    device = subject.second_device
    if any(tensor.device == device for tensor in subject.model.parameters()):
        return Outcome.inconclusive(f"the model is on {device} already")
    weights = {id(weight) for weight in subject.model.parameters()}
    watch = DeviceWatch(device, list(subject.tensors_at_birth.values()))
    error = run_moved(subject.model, subject.inputs, watch, subject.run_in_both_modes)
    # A move to a real device changes a weight in place, so a second reference to it follows. One to meta replaces it.
    mixes = [
        mix for mix in distinct_mixes(watch) if not (isinstance(mix.origin, Place) and id(mix.origin.value) in weights)
    ]
    problems = [_explain_mix(subject, mix) for mix in mixes]
    if error is not None and (rejection := _explain_rejection(subject, error)):
        problems.append(rejection)
    if problems:
        return Outcome.failed(f"the forward pass breaks when the model moves to {device}", *problems)
    return undecided(subject, watch, error) or Outcome.passed(f"the forward pass runs on {device}")


def run_moved(
    model: nn.Module,
    inputs: Inputs,
    watch: DeviceWatch,
    repeat: Callable[[Callable[[], object]], object] = lambda forward: forward(),
) -> Exception | None:
    """Move the model and run it. Return the error that stopped it, if any."""

    def forward(kept: list[torch.Tensor]) -> None:
        def move(tensor: torch.Tensor) -> torch.Tensor:
            target = tensor.device if any(tensor is other for other in kept) else watch.device
            return tensor.detach().to(target, copy=True).requires_grad_(tensor.requires_grad)

        watch.run(lambda: inputs.map(move).feed(model))

    def forward_with_lengths_in_place() -> None:
        """Callers keep packing lengths on the CPU, so an input that serves as such is not the model's fault."""
        try:
            forward([])
        except RuntimeError as error:
            if _LENGTHS_ERROR not in str(error):
                raise
            known = len(watch.mixes)
            for candidate in filter(_could_be_lengths, tensors_in(inputs)):
                del watch.mixes[known:]
                with contextlib.suppress(RuntimeError):
                    return forward([candidate])
            del watch.mixes[known:]
            raise

    try:
        watch.run(lambda: _move(model, watch.device))
        repeat(forward_with_lengths_in_place)
    except Exception as error:
        return error
    return None


def distinct_mixes(watch: DeviceWatch) -> list[Mix]:
    """The first mix for each line that made a tensor, and for each tensor that was left behind."""
    first: dict[object, Mix] = {}
    for mix in watch.mixes:
        moment = mix.origin.moment if isinstance(mix.origin, Made) else mix.moment
        first.setdefault(mix.origin if isinstance(mix.origin, Place) else moment.site or moment.number, mix)
    return list(first.values())


def undecided(subject: Subject, watch: DeviceWatch, error: Exception | None) -> Outcome | None:
    """The outcome of a pass that met no mix, unless it ran to the end."""
    if error is None:
        return None
    problem = Problem(f"on {watch.device} it raised {describe(error)}", subject.site_or_forward(raised_at(error)))
    if watch.device.type != META:
        return Outcome.failed(f"the forward pass breaks on {watch.device}", problem)
    return Outcome.inconclusive("meta cannot run the whole forward pass", problem)


def _move(model: nn.Module, device: torch.device) -> None:
    """`model.to(device)`. For meta that replaces each weight, which fails for scripted and for lazy ones."""
    for module in model.modules():
        for name, tensor in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
            if isinstance(module, torch.jit.ScriptModule):
                setattr(module, name, tensor.detach().to(device))
            elif is_lazy(tensor):
                lazy: Callable[..., torch.Tensor] = type(tensor)
                setattr(module, name, lazy(requires_grad=tensor.requires_grad, device=device, dtype=tensor.dtype))
    model.to(device)


def _could_be_lengths(tensor: torch.Tensor) -> bool:
    return tensor.dim() == 1 and not tensor.is_floating_point()


def _explain_mix(subject: Subject, mix: Mix) -> Problem:
    origin, meeting = mix.origin, mix.moment
    if isinstance(origin, Place):
        return explain_stray(subject, origin, f"`.to()` leaves it on {mix.device}", meeting.site)
    if origin is None:
        message = f"`{meeting.name}` gets a tensor that stayed on {mix.device} when the model moved"
        return Problem(message, subject.site_or_forward(meeting.site))
    site = origin.moment.site
    verb = "takes a tensor to" if origin.taken_off else "makes a tensor on"
    maker = (
        "this line" if origin.moment.name in ("lift_fresh", "empty") or origin.in_layer else f"`{origin.moment.name}`"
    )
    message = f"{maker} {verb} {mix.device}, which then meets the model's device in `{meeting.name}`"
    related = Related("they meet here", meeting.site) if meeting.site and meeting.site != site else None
    return Problem(message, subject.site_or_forward(site), _rule_for(origin), related)


def _rule_for(made: Made) -> str | None:
    if made.in_layer:
        return "TL504"
    if made.taken_off:
        return None
    if not made.device_given:
        return "TL202"
    given = keywords_at(made.moment.site, "device")
    return "TL201" if any(not isinstance(value, ast.Attribute) for value in given) else None


def _explain_rejection(subject: Subject, error: Exception) -> Problem | None:
    """An error that is no limit of meta's: a GPU, or a machine without one, raises it too."""
    site = subject.site_or_forward(raised_at(error))
    if lacks_accelerator(error):
        message = f"this line asks for an accelerator wherever the model is: {describe(error)}"
        return Problem(message, site, "TL201" if _names_accelerator(site) else None)
    if _LENGTHS_ERROR in str(error):
        return Problem("the lengths for packing are on the model's device, and must be on the CPU", site)
    if _NUMPY_ERROR in str(error):
        return Problem("a tensor on the model's device goes to numpy without `.cpu()`", site)
    return None


def _names_accelerator(site: Site | None) -> bool:
    """Written out on the line, rather than read from an attribute that the caller may have set."""
    nodes = code_at(site)
    words = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
    words += [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    constant = any(isinstance(value, ast.Constant | ast.Name) for value in keywords_at(site, "device"))
    return constant or any(word.partition(":")[0] in _ACCELERATORS for word in words)
