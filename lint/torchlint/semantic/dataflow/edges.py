"""The value-flow graph's vertices and edges.

An edge says that a value passes, unchanged, from one vertex to another. Its *steps* say how it is packed or unpacked on
the way. A search carries an *access path*: the keys under which the value lies inside what the vertex has.

    pair = (layer, 1)    # layer -> the tuple: put item 0     the path is (item 0,)
    first, _ = pair      # pair -> first: take item 0         the path is () again

A take matches only a put of the same key, so nothing flows from `layer` to `_`.
"""

from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.index.writes import ANY_ENTRY, ANY_ITEM, Key
from torchlint.semantic.resolve.functions import Callee

Path = tuple[Key, ...]
"""The outermost key first. It is empty for the value itself."""


class Contents(NamedTuple):
    """All that is written into the object which a variable holds, at any time."""

    binding: Binding


class Result(NamedTuple):
    """What a function returns or yields."""

    function: Function


Vertex = cst.BaseExpression | Binding | Contents | Result


class Move(Enum):
    PUT = auto()
    TAKE = auto()
    KEEP = auto()
    """A shallow copy: what lies under the key stays there, but the container itself doesn't pass."""


class Step(NamedTuple):
    move: Move
    key: Key | None
    """None for any."""


def put(key: Key) -> Step:
    return Step(Move.PUT, key)


def take(key: Key) -> Step:
    return Step(Move.TAKE, key)


KEEP_ALL = (Step(Move.KEEP, None),)
KEEP_ITEMS = (Step(Move.KEEP, ANY_ITEM),)
KEEP_ENTRIES = (Step(Move.KEEP, ANY_ENTRY),)
SHUFFLE = (take(ANY_ITEM), put(ANY_ITEM))


class Route(Enum):
    PLAIN = auto()
    WRAPPER = auto()
    """The target only stands for the source, as `DDP(model)` and `model.to(device)` do."""
    CLASS_FIELD = auto()
    """From a store of `self.x` to a read in another method, whatever the instance."""
    OWN_FIELD = auto()
    """From `self` to `self.x`, which keeps instances apart."""


class Crossing(NamedTuple):
    call: cst.Call
    callee: Callee
    enters: bool
    """Whether the value goes into the function, or comes out of it."""


class Edge(NamedTuple):
    source: Vertex
    target: Vertex
    steps: tuple[Step, ...] = ()
    route: Route = Route.PLAIN
    crossing: Crossing | None = None

    @property
    def is_wrapper(self) -> bool:
        return self.route is Route.WRAPPER

    @property
    def carries_whole(self) -> bool:
        """Whether the source's value itself passes, and not just something in it."""
        return not self.steps or self.steps[0].move is Move.PUT


class Inflow(NamedTuple):
    """The edges into a vertex."""

    edges: list[Edge]
    is_closed: bool = True
    """Whether they account for all of its value, wrappers apart."""
    is_new: bool = False
    """Whether it makes an object, and the edges say only what is in that."""


OPAQUE = Inflow([], is_closed=False)


def anchor_of(vertex: Vertex) -> cst.CSTNode:
    """A node that stands in the same function."""
    if type(vertex) is Binding:
        return vertex.node
    if type(vertex) is Contents:
        return vertex.binding.node
    return vertex.function.body if type(vertex) is Result else vertex  # type: ignore[return-value]
