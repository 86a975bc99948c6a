"""Puts a model, and the random number generators, back as they were.

A deep copy would not do: some models have none, and a lambda in the copy would still call the original's layers.
"""

import contextlib
import functools
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from .objects import REGISTRIES, Place, walk

Undo = Callable[[], object]

_CONTAINERS = (dict, list, tuple, set, deque)
_PLAIN_OBJECTS = ("types", "argparse", "functools", "collections")


class Snapshot:
    """The state of everything that an object holds."""

    def __init__(self, root: object, *, with_tensors: bool = True) -> None:
        held = {id(place.value): place.value for place in walk(Place(root, ""), enter=_is_state)}
        values = [value for value in held.values() if with_tensors or not isinstance(value, torch.Tensor)]
        self._steps = [undo for value in values for undo in _undo_steps(value)]

    def restore(self) -> None:
        for undo in self._steps:
            undo()


@contextlib.contextmanager
def preserved(model: nn.Module) -> Iterator[Snapshot]:
    """Within this context the model's weights start without gradients, and nothing done to the model lasts."""
    weights = [place.value for place in walk(Place(model, ""), enter=_is_state) if _has_gradient(place.value)]
    gradients = [weight.grad for weight in weights]
    for weight in weights:
        weight.grad = None
    snapshot = Snapshot(model)
    try:
        yield snapshot
    finally:
        snapshot.restore()
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient


@contextlib.contextmanager
def preserved_random_state() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count()), device_type="cuda"))
        if torch.backends.mps.is_available():
            stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state())
        stack.callback(random.setstate, random.getstate())
        yield


def _has_gradient(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_leaf and value.grad is not None


def _is_state(value: object) -> bool:
    """Loggers, queues and the like lead out of the model, to things that others are using."""
    package = str(type(value).__module__).partition(".")[0]
    if isinstance(value, (nn.Module, *_CONTAINERS)) or package in _PLAIN_OBJECTS:
        return True
    return package not in sys.stdlib_module_names


def _undo_steps(value: Any) -> Iterator[Undo]:
    cls = type(value)
    if isinstance(value, torch.Tensor):
        yield _undo_tensor(value)
    elif isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        yield functools.partial(value.setstate, value.getstate())
    elif isinstance(value, torch.Generator) or (cls.__module__, cls.__name__) == ("numpy.random.mtrand", "RandomState"):
        yield functools.partial(value.set_state, value.get_state())
    elif (cls.__module__, cls.__name__) == ("numpy.random._generator", "Generator"):
        yield functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    elif isinstance(value, torch.jit.ScriptModule):  # its attributes live in C++
        members = [*value.named_parameters(recurse=False), *value.named_buffers(recurse=False)]
        if hasattr(value, "training"):
            yield functools.partial(setattr, value, "training", value.training)
        yield from (functools.partial(setattr, value, name, member) for name, member in members)
    elif _is_state(value):
        yield from map(_undo_contents, _containers_of(value))
        if isinstance(value, nn.Module):  # a lazy layer changes its class
            yield functools.partial(object.__setattr__, value, "__class__", cls)


def _containers_of(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | set | deque):
        yield value
    if type(value).__dictoffset__ and not isinstance(value, type):
        attributes = object.__getattribute__(value, "__dict__")
        yield attributes
        if isinstance(value, nn.Module):
            yield from (attributes[name] for name in REGISTRIES if name in attributes)


def _undo_contents(container: Any) -> Undo:
    def contents() -> list[Any]:
        return [part for item in container.items() for part in item] if isinstance(container, dict) else list(container)

    before = contents()

    def undo() -> None:
        if list(map(id, contents())) == list(map(id, before)):
            return
        container.clear()
        if isinstance(container, dict):
            for key, item in zip(before[::2], before[1::2], strict=True):
                container[key] = item
        elif isinstance(container, set):
            container.update(before)
        else:
            container.extend(before)

    return undo


def _undo_tensor(tensor: torch.Tensor) -> Undo:
    cls, was_leaf, required_grad = type(tensor), tensor.is_leaf, tensor.requires_grad
    gradient = tensor.grad if was_leaf else None
    memory = tensor.data
    is_inference = not is_lazy(tensor) and tensor.is_inference()
    is_dense = memory.layout is torch.strided and not (is_lazy(tensor) or memory.is_meta or memory.is_nested)
    values = memory.clone() if is_dense else None

    def undo() -> None:
        if was_leaf and not tensor.is_leaf and tensor._base is None:
            tensor.detach_()
        if values is not None and not torch.equal(memory, values):
            with torch.inference_mode(is_inference):
                memory.copy_(values)
        if was_leaf and tensor.is_leaf and not is_inference:
            tensor.grad = None
            tensor.data = memory
            tensor.grad = gradient
            tensor.requires_grad = required_grad
        tensor.__class__ = cls

    return undo
