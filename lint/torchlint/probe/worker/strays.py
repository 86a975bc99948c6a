"""Explains a tensor that the model holds or can reach, but has not registered."""

import torch
from torch import nn

from ..records import Problem, Related, Site
from .blame import keywords_at, methods_at
from .objects import Place
from .subject import Subject

_MOVES = frozenset({"to", "cuda", "cpu"})


def explain_stray(subject: Subject, place: Place, consequence: str, use: Site | None) -> Problem:
    """Report at the line that stored it, and point at the line that uses it."""
    holder = _unregistered_holder(place)
    stored = subject.assigned_at(holder)
    if holder is place:
        message = f"`{place.path}` is neither a parameter nor a buffer of the model, so {consequence}"
    elif holder.parent is None:
        message = f"`{holder.path}` is not part of the model, so {consequence}"
    else:
        message = f"`{holder.path}` is a plain {type(holder.value).__name__} that hides its tensors, so {consequence}"
    related = Related("used here", use) if stored and use and use != stored else None
    return Problem(message, subject.site_or_forward(stored or use), _rule(place, holder, stored), related)


def _unregistered_holder(place: Place) -> Place:
    """The first stop on the way to the tensor that `.to()` and `state_dict()` do not enter."""
    way = [place]
    while way[0].parent is not None:
        way.insert(0, way[0].parent)
    if way[0].path != "model":
        return way[0]
    return next(stop for stop in way if not isinstance(stop.value, nn.Module))


def _rule(place: Place, holder: Place, stored: Site | None) -> str | None:
    tensor = place.value
    if stored is None:
        return None
    if holder is not place:
        trainable = isinstance(tensor, nn.Parameter) and tensor.requires_grad
        return "TL501" if trainable and isinstance(holder.value, list | tuple | dict) else None
    if tensor.grad_fn is not None:
        return "TL502" if "Parameter" in methods_at(stored) else None
    placed = keywords_at(stored, "device") or methods_at(stored) & _MOVES
    return "TL203" if tensor.requires_grad or (_is_made_at(stored, tensor) and not placed) else None


def _is_made_at(site: Site, tensor: torch.Tensor) -> bool:
    """TL203 is about a torch factory's result, not about a tensor that was passed in."""
    return tensor.dim() > 0 and any(hasattr(torch, name) for name in methods_at(site))
