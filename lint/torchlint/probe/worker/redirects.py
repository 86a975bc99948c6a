"""Sends what a model asks of a device that isn't there to the CPU, which does the work in its place."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

_AUTOCAST_QUERIES = ("is_autocast_enabled", "get_autocast_dtype")


@contextlib.contextmanager
def autocast_on_cpu(device_type: str) -> Iterator[None]:
    """A block that turns autocast on or off for this type of device does so for the CPU."""
    initialise = torch.autocast.__init__

    def initialise_for_cpu(self: torch.autocast, *args: Any, **kwargs: Any) -> None:
        _redirected(lambda *rest, **named: initialise(self, *rest, **named), device_type)(*args, **kwargs)

    queries: dict[str, Any] = {name: _redirected(getattr(torch, name), device_type) for name in _AUTOCAST_QUERIES}
    with mock.patch.object(torch.autocast, "__init__", initialise_for_cpu), mock.patch.multiple(torch, **queries):
        yield


@contextlib.contextmanager
def generators_on_cpu(device_type: str) -> Iterator[None]:
    real = torch.Generator

    class Redirecting(type):
        def __call__(cls, device: Any = "cpu") -> torch.Generator:
            return real("cpu" if torch.device(device).type == device_type else device)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real)

    with mock.patch.object(torch, "Generator", Redirecting("Generator", (), {})):
        yield


def _redirected(function: Callable[..., Any], device_type: str) -> Callable[..., Any]:
    def swap(value: object) -> object:
        return "cpu" if isinstance(value, str) and value == device_type else value

    return lambda *args, **kwargs: function(*map(swap, args), **{name: swap(value) for name, value in kwargs.items()})
