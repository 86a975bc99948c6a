"""Shortcuts through libcst's private parts, which are why its major version is pinned.

Importing this module makes `isinstance`, `==` and `hash` of nodes run in C. Their answers stay the same.
"""

import dataclasses
from abc import ABCMeta
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import libcst as cst

N = TypeVar("N", bound=cst.CSTNode)
P = ParamSpec("P")

_validates = True


class _NodeMeta(ABCMeta):
    """No node class has virtual subclasses, so the slow look-up of those can go."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


def _speed_up(node_type: Any) -> None:
    if type(node_type) is not _NodeMeta:
        node_type.__class__ = _NodeMeta
        node_type.__eq__, node_type.__hash__ = object.__eq__, object.__hash__
        for subclass in node_type.__subclasses__():
            _speed_up(subclass)


def _post_init(node: cst.CSTNode) -> None:
    if _validates:
        node._validate()


_speed_up(cst.CSTNode)
cst.CSTNode.__post_init__ = _post_init  # type: ignore[assignment]


@contextmanager
def without_validation() -> Iterator[None]:
    """libcst checks each node as it parses, which takes a fifth of the time. Code that Python accepts needs none."""
    global _validates
    _validates = False
    try:
        yield
    finally:
        _validates = True


def constructor(node_type: Callable[P, N]) -> Callable[P, N]:
    """Makes nodes as `node_type` does, several times as fast. It checks nothing, and its nodes share their defaults.

    Nodes are frozen, and storing into a frozen object is slow. So it fills in an instance of a writable subclass, and
    then changes the instance's class.
    """
    frozen: Any = node_type
    writable = {"__slots__": (), "__setattr__": object.__setattr__, "__delattr__": object.__delattr__}
    scope = {"frozen": frozen, "writable": type(frozen)("_", (frozen,), writable | {"__init__": object.__init__})}
    parameters, stores = [], []
    for field in dataclasses.fields(frozen):
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        scope[field.name] = default
        parameters.append(field.name if default is dataclasses.MISSING else f"{field.name}={field.name}")
        stores.append(f"node.{field.name} = {field.name}")
    body = "; ".join(["node = writable()", *stores, "node.__class__ = frozen", "return node"])
    exec(f"def make({', '.join(parameters)}): {body}", scope)
    make: Callable[P, N] = scope["make"]
    return make
