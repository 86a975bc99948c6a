"""Guesses which axis of each input counts the samples, and makes other batches out of the example."""

import ast
import inspect
import itertools
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import nn

from .objects import tensors_in
from .subject import Inputs

_MAX_LAYOUTS = 32
_BATCH_NAME = re.compile(r"b|bs|bsz|n?_?batch(es|_?size)?", re.IGNORECASE)


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    size: int
    axes: dict[torch.Tensor, int]
    """The axis of samples in each input that has one, the main input first. Others, such as a mask, serve all."""

    def take(self, rows: Sequence[int]) -> "Batch":
        def select(tensor: torch.Tensor, axis: int) -> torch.Tensor:
            return tensor.index_select(axis, torch.tensor(rows, device=tensor.device))

        return self._map(select, len(rows))

    def with_other_neighbours(self, row: int) -> "Batch":
        main = next(iter(self.axes))

        def vary(tensor: torch.Tensor, axis: int) -> torch.Tensor:
            varied = _other_values(tensor, is_main=tensor is main)
            varied.select(axis, row).copy_(tensor.select(axis, row))
            return varied

        torch.manual_seed(0)
        return self._map(vary, self.size)

    def _map(self, convert: Callable[[torch.Tensor, int], torch.Tensor], size: int) -> "Batch":
        with torch.no_grad():
            new = {old: convert(old, axis).requires_grad_(old.requires_grad) for old, axis in self.axes.items()}
        inputs = self.inputs.map(lambda tensor: new.get(tensor, tensor))
        return Batch(inputs, size, {new[old]: axis for old, axis in self.axes.items()})


def main_inputs(inputs: Inputs) -> list[torch.Tensor]:
    """Those that may hold the samples: the first of each length among those with several axes, or else with one."""
    tensors = [tensor for tensor in tensors_in(inputs) if tensor.layout is torch.strided and not tensor.is_nested]
    tensors = [tensor for tensor in tensors if tensor.dim() and tensor.numel()]
    by_length: dict[int, torch.Tensor] = {}
    for tensor in [tensor for tensor in tensors if tensor.dim() > 1] or tensors:
        by_length.setdefault(len(tensor), tensor)
    return list(by_length.values())


def layouts(inputs: Inputs, main: torch.Tensor, axis: int) -> Iterator[Batch]:
    """The readings of the inputs in which this axis of the main one counts the samples, the likeliest first."""
    size = main.size(axis)
    others = [tensor for tensor in dict.fromkeys(tensors_in(inputs)) if tensor is not main and not tensor.is_nested]

    def options(tensor: torch.Tensor) -> list[int | None]:
        fitting = [index for index, length in enumerate(tensor.shape) if length == size and not tensor.is_sparse]
        return [*sorted(fitting, key=lambda index: index != axis), None]

    for choice in itertools.islice(itertools.product(*map(options, others)), _MAX_LAYOUTS):
        chosen = {tensor: index for tensor, index in zip(others, choice, strict=True) if index is not None}
        yield Batch(inputs, size, {main: axis, **chosen})


def declared_axis(model: nn.Module, inputs: Inputs, main: torch.Tensor) -> int | None:
    """The axis that `forward` itself calls the batch, as in `steps, batch, width = x.shape`."""
    try:
        arguments = inspect.signature(model.forward).bind(*inputs.args, **inputs.kwargs).arguments
        [function] = ast.parse(textwrap.dedent(inspect.getsource(model.forward))).body
    except (OSError, SyntaxError, TypeError, ValueError):
        return None
    name = next((name for name, value in arguments.items() if value is main), None)
    for statement in getattr(function, "body", ()):
        if isinstance(statement, ast.Assign):
            targets = getattr(statement.targets[0], "elts", statement.targets)
            values = getattr(statement.value, "elts", [statement.value] * len(targets))
            for position, (target, value) in enumerate(zip(targets, values, strict=False)):
                size = re.fullmatch(
                    rf"{name}\.(?:shape|size\(\))(?:\[(\d)\]|\[:\d\])?|{name}\.size\((\d)\)", ast.unparse(value)
                )
                if size and _BATCH_NAME.fullmatch(ast.unparse(target)):
                    return int(size[1] or size[2] or position)
        names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
        if any(node.id == name and isinstance(node.ctx, ast.Store) for node in names):
            break  # it may have been transposed
    return None


def sample_parts(value: torch.Tensor, axis: int, size: int, row: int) -> Iterator[torch.Tensor]:
    """One sample's share of a tensor, for each way in which other axes may have been folded into the batch's."""
    folded = value.size(axis) // size
    for inner in (divisor for divisor in range(folded, 0, -1) if folded % divisor == 0):
        yield value.unflatten(axis, (folded // inner, size, inner)).select(axis + 1, row).flatten(axis, axis + 1)


def growing_axes(shape: torch.Size, size: int, larger: torch.Size | None) -> list[int]:
    """The axes that grew in step with a batch of one more sample. Without such a batch, those that might."""
    possible = [axis for axis, length in enumerate(shape) if length and length % size == 0]
    if larger is None or len(larger) != len(shape):
        return possible
    return [axis for axis in possible if shape[axis] // size * (size + 1) == larger[axis]]


def _other_values(tensor: torch.Tensor, is_main: bool) -> torch.Tensor:
    """Signs are kept, and indices stay within their range. Masks, lengths and labels stay as they are."""
    if tensor.is_floating_point() or tensor.is_complex():
        is_mask = not is_main and len(tensor.real.float().unique()) <= 2
        return tensor.clone() if is_mask else tensor * 3 + torch.rand_like(tensor)
    if not is_main:
        return tensor.clone()
    low = int(tensor.min())
    return torch.randint_like(tensor, low, max(int(tensor.max()), low + (low == 0)) + 1)
