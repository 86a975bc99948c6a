"""Gives the `meta` device real values, so that it can stand in for a GPU.

A meta tensor is only a handle: its storage is paired with one on the CPU, where every operation is computed.
"""

import contextlib
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map
from torch.utils.weak import WeakIdKeyDictionary

from ..records import META
from .calls import Call
from .objects import operands, recast, storage_of
from .redirects import autocast_on_cpu, generators_on_cpu

_FROM_DATA = frozenset({"tensor", "as_tensor", "asarray", "new_tensor", "new"})

# These outlive a pass, as a handle does that the model keeps in a global cache.
_STORAGES: WeakKeyDictionary[torch.UntypedStorage, torch.UntypedStorage] = WeakKeyDictionary()
_SPARSE_VALUES = WeakIdKeyDictionary()


class NoValue(Exception):
    def __init__(self) -> None:
        super().__init__("a meta tensor was made in a way that leaves it without values")


@contextlib.contextmanager
def meta_as_accelerator() -> Iterator[None]:
    """What torch has for each real device, and lacks for meta."""
    with autocast_on_cpu(META), generators_on_cpu(META):
        yield


def run_operation(op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
    """Compute on the CPU, and return the result where a GPU would leave it."""
    given, asked = operands((args, kwargs)), kwargs.get("device")
    if not (_is_meta(asked) or any(map(_is_meta, given))):
        return op(*args, **kwargs)
    is_packing = op is torch.ops.aten._pack_padded_sequence.default
    if is_packing and _is_meta(args[1]):
        return op(*args, **kwargs)  # torch refuses these lengths on any device but the CPU
    real_args, real_kwargs = tree_map(_on_cpu, (args, kwargs))
    pairs = list(zip(given, operands((real_args, real_kwargs)), strict=True))
    result = _compute(op, real_args, real_kwargs)
    if is_packing:
        return _handle_for(result[0], pairs), result[1]  # the batch sizes stay on the CPU
    if asked is not None and not _is_meta(asked):
        return result
    return tree_map(lambda value: _handle_for(value, pairs) if isinstance(value, torch.Tensor) else value, result)


def run_call(call: Call) -> Any:
    """Some calls take a short cut for meta before any operation starts. These take the long way here."""
    first = call.args[0] if call.args else None
    if call.name in _FROM_DATA:
        return _from_data(call)
    if call.name == "type" and len(call.args) == 2 and f".{META}." in str(call.args[1]):
        return call.args[0].type(call.args[1].replace(f".{META}.", ".")).to(META)
    if not _is_meta(first):
        return call.run()
    if call.name == "is_meta":
        return False  # code that asks is about to skip its real work
    if call.name in ("format", "repr"):
        return call._replace(args=(call.args[0].cpu(), *call.args[1:])).run()
    if call.name in ("getitem", "setitem"):
        return call._replace(args=(first, _index_with_tensors(call.args[1]), *call.args[2:])).run()
    return call.run()


def _compute(op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
    """Code for accelerators may use a dtype that the CPU's kernel lacks, such as integers in `histc`."""
    try:
        return op(*args, **kwargs)
    except RuntimeError as error:
        if "not implemented for '" not in str(error) or op._schema.is_mutable or not operands(args):
            raise
    dtype = operands(args)[0].dtype
    return recast(op(*recast(args, dtype, torch.float64), **kwargs), torch.float64, dtype)


def _from_data(call: Call) -> Any:
    """torch makes a meta tensor from Python's numbers without reading them."""
    args = tuple(
        tree_map(_on_cpu, arg) if isinstance(arg, list | tuple) and operands(arg) else arg for arg in call.args
    )
    result = call._replace(args=args).run()
    if _is_meta(result) and result.untyped_storage() not in _STORAGES:
        with _disable_current_modes():
            on_cpu = tuple(map(_on_cpu, args))
            value = Call(call.function, on_cpu, {**call.kwargs, "device": "cpu"}).run()
            _STORAGES[result.untyped_storage()] = value.contiguous().clone().untyped_storage()
    return result


def _index_with_tensors(index: Any) -> Any:
    """The lists and arrays of an index as CPU tensors, since torch would make them on meta, without their numbers."""
    if isinstance(index, list) and any(isinstance(part, list | tuple | slice | torch.Tensor) for part in index):
        index = tuple(index)
    parts = index if isinstance(index, tuple) else (index,)
    return tuple(map(_as_index_tensor, parts))


def _as_index_tensor(part: Any) -> Any:
    if isinstance(part, torch.Tensor) or not hasattr(part, "__len__"):
        return part
    return torch.tensor(tree_map(_on_cpu, part), dtype=None if len(part) else torch.long, device="cpu")


def _is_meta(value: object) -> bool:
    device = value.device if isinstance(value, torch.Tensor) else value
    return isinstance(device, torch.device) and device.type == META


def _on_cpu(value: Any) -> Any:
    if not _is_meta(value):
        return value
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if value in _SPARSE_VALUES:
        return _SPARSE_VALUES[value]
    storage = storage_of(value)
    if storage is None or storage not in _STORAGES:
        raise NoValue
    with _disable_current_modes():
        return _view(_STORAGES[storage], value)


def _handle_for(value: torch.Tensor, pairs: list[tuple[torch.Tensor, torch.Tensor]]) -> torch.Tensor:
    """`pairs` has each operand with its value, since a result may be an operand or a view of one."""
    operand = next((given for given, real in pairs if real is value), None)
    if operand is not None and not _is_meta(operand):
        return operand
    storage = storage_of(value)
    if storage is None:
        handle = value.to(META) if operand is None else operand
        _SPARSE_VALUES[handle] = value
        return handle
    shared = (given.untyped_storage() for given, real in pairs if _is_meta(given) and storage_of(real) is storage)
    handle_storage = next(shared, None)
    if handle_storage is None:
        handle_storage = torch.UntypedStorage(storage.nbytes(), device=META)
        _STORAGES[handle_storage] = storage
    if operand is None:
        return _view(handle_storage, value)
    if operand.untyped_storage() is not handle_storage or _geometry(operand) != _geometry(value):
        operand.set_(handle_storage, *_geometry(value))
    return operand


def _view(storage: torch.UntypedStorage, like: torch.Tensor) -> torch.Tensor:
    view = torch.empty(0, dtype=like.dtype, device=storage.device).set_(storage, *_geometry(like))
    torch._C._set_conj(view, like.is_conj())
    torch._C._set_neg(view, like.is_neg())
    return view


def _geometry(tensor: torch.Tensor) -> tuple[Any, torch.Size, tuple[int, ...]]:
    return tensor.storage_offset(), tensor.size(), tensor.stride()
