"""Watches every operation of a pass on the second device, and remembers where each tensor elsewhere came from."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from ..records import META, Site
from .blame import building_layer, current_site
from .calls import Call, Intercept
from .meta import meta_as_accelerator, run_call, run_operation
from .mixing import CALLS_THAT_MOVE_OPERANDS, left_behind, op_name
from .objects import Place, operands, storage_of

_MIX_ERROR = re.compile(r"same device|expected device|but (got|found).* device|should be the same", re.IGNORECASE)


@dataclass(frozen=True)
class Moment:
    """One operation of the pass."""

    name: str
    site: Site | None
    number: int


@dataclass(frozen=True)
class Made:
    """A tensor that the pass made away from the second device, or took off it."""

    moment: Moment
    device_given: bool
    taken_off: bool
    in_layer: bool
    """It is a weight of a layer that the pass itself built."""


Origin = Made | Place | None


@dataclass(frozen=True)
class Mix:
    moment: Moment
    device: torch.device
    origin: Origin


class Tripped(Exception):
    pass


class DeviceWatch:
    """A mix is recorded and then mended, so that one pass finds them all."""

    def __init__(self, device: torch.device, held: list[Place], trip_at: int | None = None) -> None:
        self.device = device
        self.mixes: list[Mix] = []
        self._trip_at = trip_at
        self._is_simulated = device.type == META
        self._origins: WeakKeyDictionary[torch.UntypedStorage, Origin] = WeakKeyDictionary()
        self._count = 0
        self._current: Call | None = None
        for place in held:
            self._set_origin(place.value, place)

    def run(self, action: Callable[[], object]) -> None:
        """A real device has the last word on what it accepts, and is watched only to explain a refusal."""
        if self._is_simulated:
            with meta_as_accelerator():
                self._watch(action)
            return
        try:
            action()
        except Exception:
            known = len(self.mixes)
            try:
                self._watch(action)
            except Exception:
                if self._trip_at is not None:
                    raise
            if len(self.mixes) == known:
                raise

    def _watch(self, action: Callable[[], object]) -> None:
        with Intercept(self._call), _Operations(self._operation):
            action()

    def _call(self, call: Call) -> Any:
        """A call as the user wrote it, which may be many operations."""
        self._current = call
        try:
            return run_call(call) if self._is_simulated else call.run()
        except RuntimeError as error:
            # Recurrent layers and attention compare devices before any operation starts.
            strays = [t for t in call.tensors if t.device != self.device and t.dim() and t.is_floating_point()]
            if not strays or not _MIX_ERROR.search(str(error)):
                raise
            self._record(strays, self._now(call.name))
            return Call(call.function, *_replace(strays, lambda stray: stray.to(self.device), call[1:])).run()
        finally:
            self._current = None

    def _operation(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        self._count += 1
        if self._count == self._trip_at:
            raise Tripped
        if strays := left_behind(op, args, kwargs, self.device):
            self._record(strays, self._now(op_name(op)))
            args, kwargs = _replace(strays, self._copy_to_device, (args, kwargs))
        result = self._execute(op, args, kwargs)
        self._trace_origins(op, operands((args, kwargs)), operands(result))
        return result

    def _execute(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        return run_operation(op, args, kwargs) if self._is_simulated else op(*args, **kwargs)

    def _copy_to_device(self, tensor: torch.Tensor) -> Any:
        return self._execute(torch.ops.aten._to_copy.default, (tensor,), {"device": self.device})

    def _record(self, strays: list[torch.Tensor], moment: Moment) -> None:
        if moment.name not in CALLS_THAT_MOVE_OPERANDS:
            self.mixes += [Mix(moment, tensor.device, self._origin(tensor)) for tensor in strays]

    def _trace_origins(self, op: OpOverload, sources: list[torch.Tensor], results: list[torch.Tensor]) -> None:
        results = [tensor for tensor in results if tensor.device != self.device and self._origin(tensor) is None]
        if not results:
            return
        taken_off = any(tensor.device == self.device for tensor in sources)
        if taken_off or not sources or op_name(op) == "lift_fresh":
            device_given = self._current is not None and self._current.kwargs.get("device") is not None
            origin: Origin = Made(self._now(op_name(op)), device_given, taken_off, building_layer())
        else:
            origin = self._origin(max(sources, key=torch.Tensor.dim))
        for tensor in results:
            self._set_origin(tensor, origin)

    def _now(self, name: str) -> Moment:
        return Moment(self._current.name if self._current else name, current_site(), self._count)

    def _origin(self, tensor: torch.Tensor) -> Origin:
        storage = storage_of(tensor)
        return None if storage is None else self._origins.get(storage)

    def _set_origin(self, tensor: torch.Tensor, origin: Origin) -> None:
        if (storage := storage_of(tensor)) is not None:
            self._origins[storage] = origin


def _replace(strays: list[torch.Tensor], move: Callable[[torch.Tensor], object], arguments: Any) -> Any:
    return tree_map(lambda value: move(value) if any(value is stray for stray in strays) else value, arguments)


class _Operations(TorchDispatchMode):
    def __init__(self, handle: Callable[[OpOverload, Any, dict[str, Any]], Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._handle = handle

    def __torch_dispatch__(self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.is_inference_mode_enabled():  # Without autograd, composite operations such as `to` arrive whole.
            with self:
                if (result := func.decompose(*args, **kwargs or {})) is not NotImplemented:
                    return result
        with torch._C.DisableTorchFunction():
            return self._handle(func, args, kwargs or {})
