"""Walks what a model, its inputs or its output hold, and names each thing as the user would write it."""

import copy
import functools
import types
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_map_only

T = TypeVar("T")

_OPAQUE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, torch.Tensor, str, bytes, int, float)
REGISTRIES = ("_modules", "_parameters", "_buffers")


@dataclass(frozen=True, eq=False)
class Place:
    """A value and the way to it."""

    value: Any
    path: str
    parent: "Place | None" = None
    key: object = None

    def members(self) -> Iterator["Place"]:
        value = self.value
        if isinstance(value, _OPAQUE):
            return
        if isinstance(value, dict):
            yield from (self._item(key, item) for key, item in dict.items(value))
        elif isinstance(value, list | tuple | deque | set | frozenset):
            yield from (self._item(index, item) for index, item in enumerate(value))
        for name, member in _attributes(value).items():
            if isinstance(value, dict) and name in value and dict.get(value, name) is member:
                continue  # an item that doubles as an attribute
            yield (
                self._item(int(name), member) if name.isdecimal() else Place(member, f"{self.path}.{name}", self, name)
            )

    def module_attribute(self) -> "Place | None":
        """The last stop on the way here that is an attribute of a module."""
        if self.parent is None:
            return None
        return self if isinstance(self.parent.value, nn.Module) else self.parent.module_attribute()

    def _item(self, key: object, item: object) -> "Place":
        return Place(item, f"{self.path}[{key!r}]", self, key)


def walk(*roots: Place, enter: Callable[[object], bool] = lambda value: True) -> Iterator[Place]:
    """Everything that the roots hold, by its shortest path. A value held twice comes twice, its members once."""
    queue = deque(roots)
    entered: dict[int, object] = {}
    while queue:
        place = queue.popleft()
        yield place
        if id(place.value) not in entered and enter(place.value):
            entered[id(place.value)] = place.value
            queue.extend(place.members())


def tensors_in(value: object) -> list[torch.Tensor]:
    return [place.value for place in walk(Place(value, "")) if isinstance(place.value, torch.Tensor)]


def operands(value: object) -> list[torch.Tensor]:
    """The tensors among an operation's arguments or results, which nest only in plain containers."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    return [tensor for item in value for tensor in operands(item)] if isinstance(value, list | tuple) else []


def map_tensors(value: T, convert: Callable[[torch.Tensor], torch.Tensor]) -> T:
    """A deep copy with each tensor converted. What cannot be copied is shared."""
    places = list(walk(Place(value, "")))
    memo: dict[int, Any] = {
        id(place.value): convert(place.value) for place in places if isinstance(place.value, torch.Tensor)
    }
    for place in places:
        if isinstance(place.value, PackedSequence):
            memo[id(place.value.batch_sizes)] = place.value.batch_sizes  # always stays on the CPU
    for place in reversed(places):  # the innermost first, so that no more is shared than has to be
        try:
            copy.deepcopy(place.value, memo)
        except Exception:
            memo[id(place.value)] = place.value
    return copy.deepcopy(value, memo)


def recast(value: Any, old: torch.dtype, new: torch.dtype) -> Any:
    """An operation's arguments or results, with the tensors of one dtype in another."""
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(new) if tensor.dtype == old else tensor, value)


def storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    """What a tensor shares with its views. Sparse, lazy and wrapped tensors have none."""
    try:
        return tensor.untyped_storage()
    except (RuntimeError, ValueError):
        return None


def _attributes(value: object) -> dict[str, object]:
    """Read without `__getattr__`, which may be the very thing that is broken."""
    found: dict[str, object] = {}
    if isinstance(value, functools.partial):
        found.update(func=value.func, args=value.args, keywords=value.keywords)
    if isinstance(value, types.MethodType):
        return {"__self__": value.__self__}
    for name in ("__dict__", *(slot for cls in type(value).__mro__ for slot in _slots(cls))):
        try:
            member = object.__getattribute__(value, name)
        except AttributeError:
            continue
        if name != "__dict__":
            found[name] = member
        elif member is not value:
            found.update((key, item) for key, item in dict.items(member) if isinstance(key, str))
    if isinstance(value, nn.Module):
        for registry in REGISTRIES:
            entries: Any = found.pop(registry, {})
            found.update(entries.items())
    return found


def _slots(cls: type) -> list[str]:
    if "__slots__" not in vars(cls):
        return []
    return [name for name, member in vars(cls).items() if isinstance(member, types.MemberDescriptorType)]
