"""Does the forward pass use weights or tensors that the model does not own?"""

from typing import Any

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from ...records import Outcome, Problem, Site
from ..blame import building_layer, current_site
from ..calls import Call, Intercept
from ..objects import Place, operands, tensors_in
from ..strays import explain_stray
from ..subject import Subject

_DEVICE_READS = frozenset({"device", "is_cuda", "is_cpu", "get_device"})
_DEVICE_SAFE = frozenset({"copy_", "setitem", "expand_as", "view_as", "reshape_as", "_pack_padded_sequence"})
_UNTRAINED = "optimizers and checkpoints miss it"


def check_registration(subject: Subject) -> Outcome:
    subject.warm_up()
    uses = _Uses(subject)
    subject.run_in_both_modes(uses.watch_a_pass)
    if problems := uses.problems():
        return Outcome.failed("the forward pass uses tensors that the model does not own", *problems)
    return Outcome.passed("the model owns the weights and tensors that it uses")


class _Uses:
    """A weight counts whenever it is used. A constant counts when it meets the model's data without being moved."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._weights: dict[int, tuple[torch.Tensor, Site | None, bool]] = {}
        self._constants: dict[Place, Site | None] = {}
        self._looked_after: set[Place] = set()
        self._data = WeakIdKeyDictionary()
        self._derived_from = WeakIdKeyDictionary()
        self._registered = self._registered_now()
        for key, place in subject.tensors_at_birth.items():
            if key not in self._registered and not _moved_by_override(place):
                self._derived_from[place.value] = place

    def watch_a_pass(self) -> None:
        inputs = self._subject.inputs.copy()
        given = tensors_in(inputs)
        self._registered.update((id(tensor), tensor) for tensor in given)
        for tensor in self._registered.values():
            self._data[tensor] = True
        with Intercept(self._call):
            inputs.feed(self._subject.model)

    def problems(self) -> list[Problem]:
        subject = self._subject
        registered = self._registered_now()
        found = []
        for key, (_, site, built_here) in self._weights.items():
            if place := subject.tensors_at_birth.get(key):
                found.append(explain_stray(subject, place, _UNTRAINED, site))
            elif built_here:
                message = "this line builds a layer with new weights on every pass, so they never learn"
                found.append(Problem(message, subject.site_or_forward(site), "TL504"))
            elif key not in registered:
                found.append(Problem(f"this line uses a weight that is not part of the model, so {_UNTRAINED}", site))
        for place, site in self._constants.items():
            if place not in self._looked_after and id(place.value) not in self._weights:
                found.append(explain_stray(subject, place, "`.to()` and `.half()` pass it by", site))
        return found

    def _registered_now(self) -> dict[int, torch.Tensor]:
        model = self._subject.model
        return {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())}

    def _call(self, call: Call) -> Any:
        result = call.run()
        tensors, results = call.tensors, operands(result)
        strays = [tensor for tensor in tensors if tensor in self._derived_from]
        if call.name in _DEVICE_READS:
            self._looked_after.update(self._derived_from[tensor] for tensor in strays)
        if not results:
            return result
        for tensor in tensors:
            if id(tensor) not in self._registered and self._is_weight(tensor):
                self._weights.setdefault(id(tensor), (tensor, current_site(), building_layer()))
        if _moves(call):
            if results[0] in self._derived_from:  # on the CPU the move returned the tensor itself
                result = results[0].view_as(results[0])
            self._data[result] = True
        elif any(tensor in self._data for tensor in tensors):
            for tensor in _must_share_device(call, strays):
                self._constants.setdefault(self._derived_from[tensor], current_site())
            self._data.update((tensor, True) for tensor in results if tensor not in self._derived_from)
        elif strays:
            self._derived_from.update((tensor, self._derived_from[strays[0]]) for tensor in results)
        return result

    def _is_weight(self, tensor: torch.Tensor) -> bool:
        held = id(tensor) in self._subject.tensors_at_birth
        return isinstance(tensor, nn.Parameter) or (held and tensor.requires_grad and not self._views_a_weight(tensor))

    def _views_a_weight(self, tensor: torch.Tensor) -> bool:
        return id(tensor._base) in self._registered


def _moves(call: Call) -> bool:
    given = (*call.args[1:], *call.kwargs.values())
    if call.name in ("to", "type"):
        return any(isinstance(value, torch.Tensor | torch.device | str | int) for value in given)
    made_elsewhere = call.name in ("tensor", "as_tensor") and call.kwargs.get("device") is not None
    return made_elsewhere or call.name in ("type_as", "cuda", "new_tensor")


def _must_share_device(call: Call, strays: list[torch.Tensor]) -> list[torch.Tensor]:
    if call.name == "getitem":
        strays = [tensor for tensor in strays if tensor is call.args[0]]  # CPU indices work on every device
    return [] if call.name in _DEVICE_SAFE else [tensor for tensor in strays if tensor.dim()]


def _moved_by_override(place: Place) -> bool:
    """A module above it overrides `to` or `_apply`, presumably to move it. The device check puts that to the test."""
    while place.parent is not None:
        place = place.parent
        cls = type(place.value)
        if issubclass(cls, nn.Module) and (cls.to is not nn.Module.to or cls._apply is not nn.Module._apply):
            return True
    return False
