"""Runs the checks in the caller's own process, and leaves that process as it was."""

import contextlib
import inspect
import warnings
from collections.abc import Collection, Iterator

import torch
from torch import nn

from ..records import Check, Outcome
from .blame import defined_at
from .objects import tensors_in
from .preserving import Snapshot, preserved_random_state
from .running import require_device, run_checks
from .subject import Subject, as_inputs


def probe_here(model: object, inputs: object, checks: Collection[Check], device: str) -> dict[Check, Outcome]:
    """`model` is a module, or a function that builds one."""
    if not callable(model):
        raise TypeError(
            f"the model must be a torch.nn.Module or a function that builds one, not {type(model).__name__}"
        )
    as_inputs(inputs, "the inputs", TypeError)

    def model_and_inputs() -> tuple[object, object]:
        return model if isinstance(model, nn.Module) else model(), inputs

    with preserved_random_state(), warnings.catch_warnings(), torch.inference_mode(False), torch.enable_grad():
        warnings.simplefilter("ignore")
        subject = Subject(model_and_inputs, require_device(device), lambda step: None)
        outcomes: dict[Check, Outcome] = {}
        # As in a process of its own, the device check must find global caches empty, and so it goes first.
        batches: list[list[Check]] = [[Check.DEVICE], [check for check in checks if check is not Check.DEVICE]]
        for batch in batches:
            if set(batch).issubset(checks):
                with _clearing_meta_from_globals(subject.model):
                    outcomes.update(run_checks(subject, batch))
    return {check: outcomes[check] for check in Check if check in checks}


@contextlib.contextmanager
def _clearing_meta_from_globals(model: nn.Module) -> Iterator[None]:
    """Resets each global and class attribute in which the model has cached a meta tensor."""
    watched = []
    classes = [cls for cls in {type(module) for module in model.modules()} if defined_at(cls)]
    for owner in {*classes, *filter(None, map(inspect.getmodule, classes))}:
        for name, value in list(vars(owner).items()):
            if not name.startswith("__") and (value is None or isinstance(value, torch.Tensor | dict | list)):
                watched.append((owner, name, value, Snapshot(value, with_tensors=False)))
    try:
        yield
    finally:
        for owner, name, value, snapshot in watched:
            if any(tensor.is_meta for tensor in tensors_in(vars(owner).get(name))):
                snapshot.restore()
                setattr(owner, name, value)
