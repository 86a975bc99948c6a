"""Intercepts the torch calls that a model makes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from .objects import operands

_VALUE_READS = frozenset({"bool", "item", "tolist", "numpy", "array", "int", "float", "index", "equal", "allclose"})
_LIKE_OTHERS = frozenset({"to", "type_as", "view_as", "expand_as", "reshape_as"})


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        """`add` for `x + y`, and `device` for reading `x.device`."""
        name = getattr(self.function, "__name__", "")
        if name == "__get__":
            name = getattr(getattr(self.function, "__self__", None), "__name__", name)
        return name.strip("_") if name.startswith("__") else name

    @property
    def tensors(self) -> list[torch.Tensor]:
        return operands((self.args, self.kwargs))

    @property
    def tensors_read(self) -> list[torch.Tensor]:
        """Without those that lend only their shape, dtype or device."""
        if self.name.endswith("_like") or self.name.startswith("new_"):
            return self.tensors[1:]
        return self.tensors[:1] if self.name in _LIKE_OTHERS else self.tensors

    def takes_a_value_out(self, result: object) -> bool:
        return self.name in _VALUE_READS and not isinstance(result, torch.Tensor)

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)


class Intercept(TorchFunctionMode):
    """Within this context, `handle` stands in for each call. The calls that it makes itself are left alone."""

    def __init__(self, handle: Callable[[Call], Any]) -> None:
        super().__init__()
        self._handle = handle

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handle(Call(func, args, kwargs or {}))
