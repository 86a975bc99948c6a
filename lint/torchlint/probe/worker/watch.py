"""Watches every operation of a pass on the second device, and remembers where each tensor elsewhere came from."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map

from ..records import Site
from .blame import building_layer, current_site, inside_torch_nn
from .calls import Call, Intercept
from .mixing import CALLS_THAT_MOVE_OPERANDS, left_behind, op_name
from .objects import Place, operands, storage_of
from .shadow import Shadow

_MIX_ERROR = re.compile(r"same device|expected device|but (got|found).* device|should be the same", re.IGNORECASE)
_FROM_DATA = frozenset({"tensor", "as_tensor", "asarray", "new_tensor"})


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
        self.beyond_meta: Moment | None = None
        """The first operation of the user's that meta could not run."""
        self._trip_at = trip_at
        self._shadow = Shadow() if device.type == "meta" else None
        self._origins: WeakKeyDictionary[torch.UntypedStorage, Origin] = WeakKeyDictionary()
        self._count = 0
        self._current: Call | None = None
        for place in held:
            self._set_origin(place.value, place)

    def run(self, action: Callable[[], object]) -> None:
        """A real device has the last word on what it accepts, and is watched only to explain a refusal."""
        if self._shadow:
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
            result = call.run()
        except RuntimeError as error:
            # Recurrent layers and attention compare devices before any operation starts.
            strays = [t for t in call.tensors if t.device != self.device and t.dim() and t.is_floating_point()]
            if not strays or not _MIX_ERROR.search(str(error)):
                raise
            result = Call(call.function, *self._mend(strays, self._now(call.name), (call.args, call.kwargs))).run()
        finally:
            self._current = None
        if self._shadow and call.name in _FROM_DATA and result.is_meta:
            # For meta these skip the data, and leave no operation to follow.
            with _disable_current_modes(), contextlib.suppress(Exception):
                self._shadow.remember(result, call._replace(kwargs={**call.kwargs, "device": "cpu"}).run())
        return result

    def _operation(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        self._count += 1
        if self._count == self._trip_at:
            raise Tripped
        if strays := left_behind(op, args, kwargs, self.device):
            args, kwargs = self._mend(strays, self._now(op_name(op)), (args, kwargs))
        result = self._execute(op, args, kwargs)
        self._trace_origins(op, operands((args, kwargs)), operands(result))
        return result

    def _execute(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        if self._shadow is None:
            return op(*args, **kwargs)
        try:
            result = op(*args, **kwargs)
        except Exception as error:
            if op_name(op) == "_pack_padded_sequence" or not any(t.is_meta for t in operands((args, kwargs))):
                raise
            if not (self.beyond_meta or inside_torch_nn() or _MIX_ERROR.search(str(error))):
                self.beyond_meta = self._now(op_name(op))
            try:
                return self._shadow.stand_in(op, args, kwargs)
            except Exception:
                raise error from None
        self._shadow.follow(op, args, kwargs, result)
        return result

    def _mend(self, strays: list[torch.Tensor], moment: Moment, arguments: Any) -> Any:
        if moment.name not in CALLS_THAT_MOVE_OPERANDS:
            self.mixes += [Mix(moment, tensor.device, self._origin(tensor)) for tensor in strays]

        def move(value: Any) -> Any:
            if not any(value is stray for stray in strays):
                return value
            moved = value.to(self.device)
            if self._shadow:
                with _disable_current_modes(), contextlib.suppress(RuntimeError):
                    self._shadow.remember(moved, value)
            return moved

        return tree_map(move, arguments)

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


class _Operations(TorchDispatchMode):
    def __init__(self, handle: Callable[[OpOverload, Any, dict[str, Any]], Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._handle = handle

    def __torch_dispatch__(self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handle(func, args, kwargs or {})
