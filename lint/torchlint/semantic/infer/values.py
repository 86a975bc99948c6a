"""Abstract values: what is known, without running the code, about what an expression evaluates to.

An *abstract value* is a set of alternatives. Each is a tensor, a device, an object, a container, one of the project's
functions, a constant, or a primitive of which only the type is known.

    torch.zeros(2, 3)           # a tensor on the default device, of rank 2 and dtype float32
    None if off else nn.ReLU()  # None, or an instance of `torch.nn.ReLU`

The set is a may analysis: the real value is one of them. The empty set is the *bottom*, for code that yields no value,
and `Primitive.UNKNOWN` is the *top*. Past twelve alternatives the set is *widened*: details go first, and then the rest
becomes unknown.

No value is ever changed. The commonest are not frozen only because that makes them three times as slow to build.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from typing import TypeVar

import libcst as cst

from torchlint.semantic.infer.fixpoint import Lattice
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import Callee

T = TypeVar("T")

_MOST_CONTAINERS = 100
_MOST_ALTERNATIVES = 12
_MOST_CONSTANTS = 3

SOME = -1
"""The rank of a tensor that has at least one dimension. None means that it may have any."""


class DeviceKind(Enum):
    """Where a tensor lives."""

    MODEL = auto()
    """With the inputs and weights, wherever those are."""
    DEFAULT = auto()
    """On the CPU, because nobody said otherwise."""
    CPU = auto()
    ACCELERATOR = auto()
    """On a device that the code names."""
    UNKNOWN = auto()

    __hash__ = object.__hash__

    @property
    def is_host(self) -> bool:
        return self in (DeviceKind.DEFAULT, DeviceKind.CPU)


class Confidence(IntEnum):
    """How sure it is that something is a tensor."""

    POSSIBLE = auto()
    """It comes from the inputs, but may be a number or a container."""
    LIKELY = auto()
    PROVEN = auto()


class Primitive(Enum):
    UNKNOWN = auto()
    NONE = auto()
    NUMBER = auto()
    """Bools too."""
    STRING = auto()
    DTYPE = auto()
    SHAPE = auto()
    ARRAY = auto()
    """NumPy's."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and values are hashed all the time.


@dataclass(frozen=True, slots=True)
class Constant:
    """A number, bool or string whose value is known."""

    value: int | float | str
    type: type
    """It tells `1`, `1.0` and `True` apart."""

    @property
    def kind(self) -> Primitive:
        return Primitive.STRING if self.type is str else Primitive.NUMBER


@dataclass(unsafe_hash=True, slots=True)
class Tensor:
    device_kind: DeviceKind
    rank: int | None = None
    confidence: Confidence = Confidence.PROVEN
    is_fresh: bool = False
    """Whether factories alone made it, with no input."""
    is_parameter: bool = False
    is_tracked: bool = False
    """A taint for a client that evaluates an operation with an operand of its own. The solver never sets it.

    It passes to what is computed from the tensor and stays on its device.
    """
    dtype: str | None = None
    """As torch names it: `float16`, `int64`."""
    requires_grad: bool | None = None
    """Where gradients are enabled."""

    @property
    def has_dimensions(self) -> bool:
        return bool(self.rank)

    def with_rank(self, rank: int | None) -> Tensor:
        """A tensor that is computed from this one, on its device."""
        return Tensor(self.device_kind, rank, self.confidence, self.is_fresh, False, self.is_tracked)


@dataclass(frozen=True, slots=True)
class Device:
    device_kind: DeviceKind


@dataclass(unsafe_hash=True, slots=True)
class Instance:
    """An object that is no tensor: a module, an optimizer, or whatever an outside function returned."""

    cls: Class | None
    creation: cst.Call | None = None
    """The call that made it, if that is in this file."""
    is_module: bool = False
    is_scripted: bool = False
    is_pretrained: bool = False
    has_weights: bool = False
    """Known when it was made. `Weights.has_weights` has the whole answer."""
    members: AbstractValue | None = None
    """What a `Sequential`, `ModuleList` or other container of torch's holds."""
    parameters: Tensor | None = None
    """A distribution's, as one."""
    fields: tuple[tuple[str, AbstractValue], ...] = ()
    """Those that its constructor was given, and that nothing else sets."""
    creation_elsewhere: cst.Call | None = None

    @property
    def site(self) -> cst.Call | None:
        """The call that made it, in any file. Two objects are the same only if their sites are."""
        return self.creation or self.creation_elsewhere

    @property
    def name(self) -> str:
        return self.cls.name if self.cls else ""


@dataclass(frozen=True, slots=True)
class Container:
    """A list, tuple or other sequence, or the values of a dict."""

    items: tuple[AbstractValue, ...]
    is_exact: bool = False
    """Whether there is one entry for each item, in order."""
    is_mapping: bool = False
    keys: tuple[str | None, ...] = ()
    """Of a dict whose entries are told apart, as `mappings.key_of` spells them. Of a named tuple, its fields."""
    size: int = field(init=False, compare=False, repr=False)
    """How many containers it consists of."""

    def __post_init__(self) -> None:
        """A recursive function can nest lists without end, so past a size the inner ones are unknown."""
        size = 1 + sum(value.size for item in self.items for value in item if type(value) is Container)
        if size > _MOST_CONTAINERS:
            size, items = 1, tuple(item.map(_unless_container) for item in self.items)
            object.__setattr__(self, "items", items)
        object.__setattr__(self, "size", size)

    @property
    def any_item(self) -> AbstractValue:
        return AbstractValue.union(self.items)

    def at(self, index: int | None) -> AbstractValue:
        if self.is_exact and index is not None and -len(self.items) <= index < len(self.items):
            return self.items[index]
        return self.any_item


Value = Primitive | Constant | Tensor | Device | Instance | Container | Callee
V = TypeVar("V", Constant, Tensor, Device, Instance, Container, Callee)


def _unless_container(value: Value) -> tuple[Value]:
    return (Primitive.UNKNOWN if type(value) is Container else value,)


def without_constant(value: Value) -> Value:
    return value.kind if type(value) is Constant else value


class AbstractValue(tuple[Value, ...]):
    """The alternatives, in a stable order. It is empty only for code that never yields a value."""

    __slots__ = ()

    @classmethod
    def of(cls, *values: Value) -> AbstractValue:
        return cls(values)

    @classmethod
    def constant(cls, value: int | float | str) -> AbstractValue:
        return cls((Constant(value, type(value)),))

    @classmethod
    def union(cls, parts: Iterable[Iterable[Value]]) -> AbstractValue:
        values: list[Value] = []
        for part in parts:
            values += part
        if len(values) < 2:
            return cls(values)
        merged = dict.fromkeys(values)
        constants = [value for value in merged if type(value) is Constant]
        if len(constants) > _MOST_CONSTANTS or any(constant.kind in merged for constant in constants):
            merged = dict.fromkeys(map(without_constant, merged))
        return cls(merged) if len(merged) <= _MOST_ALTERNATIVES else cls._widened(list(merged))

    @classmethod
    def _widened(cls, values: list[Value]) -> AbstractValue:
        kept = dict.fromkeys(
            value.with_rank(None) if isinstance(value, Tensor) else without_constant(value) for value in values
        )
        if len(kept) > _MOST_ALTERNATIVES:
            kept = dict.fromkeys([*list(kept)[: _MOST_ALTERNATIVES - 1], Primitive.UNKNOWN])
        return cls(kept)

    def __contains__(self, wanted: object) -> bool:
        """A constant counts as its primitive."""
        if wanted is Primitive.NUMBER or wanted is Primitive.STRING:
            return any(without_constant(value) is wanted for value in self)
        return super().__contains__(wanted)

    def of_kind(self, kind: type[V]) -> Iterator[V]:
        return (value for value in self if isinstance(value, kind))

    def every(self, kind: type[V]) -> list[V]:
        """All alternatives other than None if they are all of this kind, else nothing."""
        found = []
        for value in self:
            if isinstance(value, kind):
                found.append(value)
            elif value is not Primitive.NONE:
                return []
        return found

    def only(self, kind: type[V]) -> V | None:
        found = self.every(kind)
        return found[0] if len(found) == 1 else None

    def is_just(self, *kinds: Primitive) -> bool:
        if len(self) == 1:
            return type(self[0]) in (Primitive, Constant) and without_constant(self[0]) in kinds
        return bool(self) and all(without_constant(value) in kinds for value in self)

    @property
    def literal(self) -> int | float | str | None:
        """Its value, if it is always the same constant."""
        return self[0].value if len(self) == 1 and type(self[0]) is Constant else None

    def without_constants(self) -> AbstractValue:
        """For a place that code out of sight may give other values."""
        return AbstractValue.union([map(without_constant, self)]) if Constant in map(type, self) else self

    def map(self, transform: Callable[[Value], Iterable[Value]]) -> AbstractValue:
        if len(self) == 1:
            found = transform(self[0])
            return found if type(found) is AbstractValue else AbstractValue.union([found])
        return AbstractValue.union(map(transform, self))

    @property
    def tensor(self) -> Tensor | None:
        """The alternatives that are tensors, as one. Its confidence is that of the surest, so see `is_tensor` too."""
        if len(self) == 1:
            return self[0] if type(self[0]) is Tensor else None
        tensors = list(self.of_kind(Tensor))
        if len(tensors) < 2:
            return tensors[0] if tensors else None
        if tracked := [tensor for tensor in tensors if tensor.is_tracked]:
            tensors = tracked
        kinds = {tensor.device_kind for tensor in tensors}
        if kinds == {DeviceKind.MODEL, DeviceKind.UNKNOWN}:
            tensors, kinds = (
                [tensor for tensor in tensors if tensor.device_kind is DeviceKind.MODEL],
                {DeviceKind.MODEL},
            )
        ranks = {tensor.rank for tensor in tensors}
        return replace(
            tensors[0],
            device_kind=tensors[0].device_kind
            if len(kinds) == 1
            else DeviceKind.CPU
            if all(kind.is_host for kind in kinds)
            else DeviceKind.UNKNOWN,
            rank=tensors[0].rank if len(ranks) == 1 else SOME if all(ranks) else None,
            confidence=max(tensor.confidence for tensor in tensors),
            is_fresh=all(tensor.is_fresh for tensor in tensors),
            is_parameter=all(tensor.is_parameter for tensor in tensors),
            dtype=_common(tensor.dtype for tensor in tensors),
            requires_grad=_common(tensor.requires_grad for tensor in tensors),
        )

    def is_tensor(self, confidence: Confidence = Confidence.PROVEN) -> bool:
        """Whether every alternative but None is a tensor."""
        tensors = self.every(Tensor)
        return bool(tensors) and all(tensor.confidence >= confidence for tensor in tensors)

    @property
    def is_module(self) -> bool:
        """Whether every alternative but None is a module."""
        instances = self.every(Instance)
        return bool(instances) and all(instance.is_module for instance in instances)

    def flattened(self) -> AbstractValue:
        """With each container replaced by what is in it, and each distribution by its parameters."""

        def opened(value: Value) -> Iterable[Value]:
            if isinstance(value, Container):
                return value.any_item.flattened()
            return (value.parameters if isinstance(value, Instance) and value.parameters else value,)

        return self if len(self) == 1 and not isinstance(self[0], (Container, Instance)) else self.map(opened)


def _common(values: Iterable[T]) -> T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


BOTTOM = AbstractValue()
UNKNOWN = AbstractValue.of(Primitive.UNKNOWN)
NONE = AbstractValue.of(Primitive.NONE)
NUMBER = AbstractValue.of(Primitive.NUMBER)
STRING = AbstractValue.of(Primitive.STRING)
FROM_INPUT = AbstractValue.of(Tensor(DeviceKind.MODEL, confidence=Confidence.POSSIBLE))
PLAIN_VALUES: dict[str, Value] = {repr(value): value for value in (*Primitive, *map(Device, DeviceKind))}
"""Those that mean the same in every file, by a name that the cache can keep."""
VALUES = Lattice(BOTTOM, UNKNOWN, lambda first, second: set(first) == set(second))

Operand = Callable[[cst.BaseExpression], AbstractValue]
"""Gives the values of an expression's parts."""


def sequence_of(values: AbstractValue) -> AbstractValue:
    return AbstractValue.of(Container((values,)))
