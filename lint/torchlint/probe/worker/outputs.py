"""Compares what two forward passes returned."""

from typing import Any

import torch
from torch import nn

from .objects import Place, walk

Output = dict[str, Any]
"""Copies of the tensors and numbers in a result, by path."""

_TOLERANCE = 1e-4
_HALF_TOLERANCE = 2e-2


def output_places(result: object) -> list[Place]:
    places = walk(Place(result, "output"), enter=lambda value: not isinstance(value, nn.Module))
    return [place for place in places if is_comparable(place.value)]


def output_tensors(result: object) -> list[torch.Tensor]:
    return [place.value for place in output_places(result) if isinstance(place.value, torch.Tensor)]


def snapshot(result: object) -> Output:
    return {place.path: copy_of(place.value) for place in output_places(result)}


def difference(expected: Output, actual: Output) -> str | None:
    """The first thing that differs by more than rounding, in words. Capture may change containers, so order decides."""
    if len(expected) != len(actual):
        return f"the output holds {len(actual)} values instead of {len(expected)}"
    if expected.keys() == actual.keys():
        actual = {path: actual[path] for path in expected}
    for (path, want), got in zip(expected.items(), actual.values(), strict=True):
        if want.shape != got.shape:
            return f"`{path}` has shape {tuple(got.shape)} instead of {tuple(want.shape)}"
        exact = not (want.is_floating_point() or want.is_complex())
        tolerance = 0.0 if exact else _HALF_TOLERANCE if want.element_size() < 4 else _TOLERANCE
        wide = torch.complex128 if want.is_complex() or got.is_complex() else torch.float64
        want, got = want.to(wide), got.to(wide)
        # Rounding errors grow with the largest value, also in the elements that are near zero.
        scale = float(want.abs().nan_to_num(0, 0).max()) if want.numel() else 0.0
        if not torch.allclose(got, want, rtol=0, atol=tolerance * scale, equal_nan=True):
            return f"`{path}` differs by up to {float((got - want).abs().max()):.3g}"
    return None


def is_comparable(value: Any) -> bool:
    if isinstance(value, torch.Tensor | int | float | complex):
        return True
    return hasattr(type(value), "__array_interface__") and value.dtype.kind in "biufc"


def copy_of(value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        return torch.tensor(value.tolist() if hasattr(value, "tolist") else value, dtype=torch.complex128)
    return dense(value.detach()).cpu().clone()


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """An ordinary tensor for a nested, quantized or sparse one."""
    if tensor.is_nested:
        tensor = torch.cat([part.flatten() for part in tensor.unbind()])
    return tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
