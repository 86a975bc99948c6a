"""Keeps a CPU copy of the values that meta tensors lack, so that a pass can go on past `.item()` or `.cpu()`."""

import contextlib
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_map

from .objects import operands, storage_of


class NoValue(Exception):
    pass


class Shadow:
    def __init__(self) -> None:
        self._twins: WeakKeyDictionary[torch.UntypedStorage, torch.UntypedStorage] = WeakKeyDictionary()

    def follow(self, op: OpOverload, args: Any, kwargs: dict[str, Any], result: object) -> None:
        """Repeat on the CPU an operation that meta has run."""
        results = [tensor for tensor in operands(result) if tensor.is_meta]
        written = written_operands(op, args, kwargs)
        if op.is_view or not (results or written):
            return
        try:
            real = [] if torch.Tag.inplace_view in op.tags else operands(self.compute(op, args, kwargs))
            for tensor, value in zip(operands(result), real, strict=False):
                if tensor.is_meta and not written:
                    self.remember(tensor, value)
        except Exception:
            for storage in filter(None, map(storage_of, written)):
                self._twins.pop(storage, None)

    def stand_in(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> object:
        """The result of an operation that meta cannot run, on the device where a GPU would leave it."""
        real = self.compute(op, args, kwargs)
        if written := written_operands(op, args, kwargs):
            return written[0]
        asked = kwargs.get("device")
        return real if asked is not None and asked.type != "meta" else tree_map(self._to_meta, real)

    def compute(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> object:
        return op(*tree_map(self._to_cpu, args), **tree_map(self._to_cpu, kwargs))

    def remember(self, tensor: torch.Tensor, value: torch.Tensor) -> None:
        storage = tensor.untyped_storage()
        if storage not in self._twins:
            twin = torch.UntypedStorage(storage.nbytes())
            _view(twin, tensor).copy_(value.detach())
            self._twins[storage] = twin

    def _to_meta(self, value: object) -> object:
        if not isinstance(value, torch.Tensor):
            return value
        tensor = value.to("meta")
        with contextlib.suppress(RuntimeError):
            self.remember(tensor, value)
        return tensor

    def _to_cpu(self, value: object) -> object:
        if isinstance(value, torch.device) and value.type == "meta":
            return torch.device("cpu")
        if not (isinstance(value, torch.Tensor) and value.is_meta):
            return value
        twin = self._twins.get(value.untyped_storage())
        if twin is None:
            raise NoValue
        return _view(twin, value)


def written_operands(op: OpOverload, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    parameters = op._schema.arguments
    given = {**{parameter.name: value for parameter, value in zip(parameters, args, strict=False)}, **kwargs}
    return operands([given.get(p.name) for p in parameters if p.alias_info is not None and p.alias_info.is_write])


def _view(storage: torch.UntypedStorage, like: torch.Tensor) -> torch.Tensor:
    empty = torch.empty(0, dtype=like.dtype, device="cpu")
    return empty.set_(storage, like.storage_offset(), like.shape, like.stride())
