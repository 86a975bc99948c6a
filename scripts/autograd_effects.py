"""Write the table of what torch's operations and layers keep for the backward pass, by running each of them.

An operation is tried as a function and as a method, with several kinds of argument. It gets an effect only if every
call that runs shows it, so `pow`, which saves its result for some exponents, doesn't.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import nn

from torchlint.knowledge import layers, tensors
from torchlint.knowledge.autograd import Effect

TABLE = Path(__file__).parent.parent / "lint/torchlint/knowledge/autograd_effects.tsv"
Operation = Callable[[torch.Tensor], object]

_WIDTH = 4
_SHAPES = [(_WIDTH,) * rank for rank in range(2, 6)]
_HOMES = (torch, torch.nn.functional, torch.Tensor)
_LAYER_ARGUMENTS = [(), (_WIDTH,), (_WIDTH, _WIDTH), (_WIDTH, _WIDTH, 1)]


def _arguments(tensor: torch.Tensor) -> list[tuple[object, ...]]:
    """What may follow the first operand: nothing, numbers, axes, a shape, or a tensor that is or isn't trained."""
    fixed, trained = torch.rand_like(tensor), torch.rand_like(tensor).requires_grad_()
    numbers = [(), (1,), (2,), (-1,), (0.5,), (1, 0), (1, 0, 1), (1, (2, 2))]
    return [*numbers, tuple(reversed(range(tensor.dim()))), tensor.shape, (fixed,), (trained,)]


def _operations(name: str) -> Iterator[Operation]:
    def call(function: Callable[..., object], choice: int, tensor: torch.Tensor) -> object:
        return function(tensor, *_arguments(tensor)[choice])

    # `linalg.norm` of a matrix is another operation than `norm`, so a submodule only counts for names of its own.
    homes = [home for home in _HOMES if hasattr(home, name)] or [torch.linalg, torch.special]
    for function in filter(callable, (getattr(home, name, None) for home in homes)):
        yield from (functools.partial(call, function, choice) for choice in range(len(_arguments(torch.ones(1)))))


def _layers(name: str, **options: bool) -> Iterator[Operation]:
    def call(arguments: tuple[int, ...], tensor: torch.Tensor) -> object:
        return getattr(nn, name)(*arguments, **options)(tensor)

    for arguments in _LAYER_ARGUMENTS:
        try:
            getattr(nn, name)(*arguments, **options)
        except Exception:  # These arguments don't fit it.
            continue
        yield functools.partial(call, arguments)
        return


def _run(operation: Operation, shape: tuple[int, ...]) -> tuple[torch.Tensor, torch.Tensor]:
    """The input, and the first result."""
    given = torch.rand(shape, requires_grad=True) * 0.5
    result = operation(given)
    return given, result[0] if isinstance(result, tuple | list) else result  # type: ignore[return-value]


def _breaks(operation: Operation, shape: tuple[int, ...], written: int) -> bool:
    """Whether autograd refuses a write to the input (0) or the result (1)."""
    pair = _run(operation, shape)
    try:
        pair[written].add_(1)
        pair[1].sum().backward()
    except RuntimeError as error:
        return "inplace" in str(error)
    return False


def _observed(operation: Operation, *, is_in_place: bool) -> Effect | None:
    """None if it runs on no input, or has no gradient."""
    for shape in _SHAPES:
        try:
            given, result = _run(operation, shape)
            result.sum().backward()
            shares_memory = result.untyped_storage().data_ptr() == given.untyped_storage().data_ptr()
        except Exception:  # These arguments don't fit it.
            continue
        is_guarded = _breaks(operation, shape, 1)
        if shares_memory and result is not given:
            return Effect.SPLITS if is_guarded else Effect.SHARES_MEMORY
        effect = Effect.SAVES_RESULT if is_guarded else Effect(0)
        if shares_memory:
            return effect if is_in_place or is_guarded else Effect.SHARES_MEMORY
        return effect | Effect.SAVES_INPUT if _breaks(operation, shape, 0) else effect
    return None


def _candidates() -> Iterator[tuple[str, Iterator[Operation]]]:
    for name in {*tensors.OPERATIONS, "softmin", "unbind"} - {"resize"}:
        yield name, _operations(name)
        yield f"{name}_", _operations(f"{name}_")
    for layer in (layers.WEIGHTED_LAYERS | layers.STATELESS_LAYERS) - layers.LOSS_LAYERS:
        name = layer.rpartition(".")[2]
        if "Transformer" not in name:  # They are large, and take other inputs.
            yield name, _layers(name)
            yield f"{name}_", _layers(name, inplace=True)


def table() -> str:
    rows = []
    with warnings.catch_warnings(), torch.random.fork_rng():
        warnings.simplefilter("ignore")
        for name, operations in sorted(_candidates(), key=lambda candidate: candidate[0]):
            torch.manual_seed(0)
            trials = (_observed(operation, is_in_place=name.endswith("_")) for operation in operations)
            seen = [effect for effect in trials if effect is not None]
            effects = [str(effect.name) for effect in Effect if seen and all(effect in found for found in seen)]
            rows += [f"{name}\t{' '.join(effects)}\n"] if effects else []
    return "".join(rows)


if __name__ == "__main__":
    TABLE.write_text(table(), encoding="utf-8")
