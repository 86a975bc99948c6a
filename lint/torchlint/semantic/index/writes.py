"""Stores into an object, as the syntax shows them, and the *keys* that say where in an object a value lies.

history["loss"].append(value)    # puts `value` into `history`, under the keys  entry "loss", then any item
state.best = value               # puts it into `state`, under the key  field `best`
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import flows
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree


class KeyKind(Enum):
    ITEM = auto()
    """Of a list, tuple, set or iterator."""
    ENTRY = auto()
    """The value of a dict's entry."""
    SUBSCRIPT = auto()
    """Either of those, for `x[k]`."""
    FIELD = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python.


class Key(NamedTuple):
    kind: KeyKind
    name: int | str | None = None
    """The position, key or attribute. None if it may be any."""
    from_end: int | None = None
    """The same position as a negative number, in a tuple whose length is known."""

    def may_equal(self, other: "Key") -> bool:
        if self.kind is not other.kind:
            kinds = (self.kind, other.kind)
            if KeyKind.SUBSCRIPT not in kinds or KeyKind.FIELD in kinds:
                return False
        ours, theirs = self.name, other.name
        if isinstance(ours, int) and isinstance(theirs, int) and (ours < 0) != (theirs < 0):
            return (self.from_end or other.from_end) in (min(ours, theirs), None)
        return ours is None or theirs is None or ours == theirs


ANY_ITEM = Key(KeyKind.ITEM)
ANY_ENTRY = Key(KeyKind.ENTRY)


def key_from(kind: KeyKind, index: cst.CSTNode | None) -> Key:
    name = nodes.literal(index)
    if isinstance(name, str):
        return Key(KeyKind.ENTRY if kind is KeyKind.SUBSCRIPT else kind, name)
    return Key(kind, name if isinstance(name, int) and kind is not KeyKind.FIELD else None)


def key_read_by(access: cst.Attribute | cst.Subscript) -> Key | None:
    """None for a slice."""
    if isinstance(access, cst.Attribute):
        return Key(KeyKind.FIELD, access.attr.value)
    index = access.slice[0].slice
    if len(access.slice) > 1:
        return ANY_ENTRY
    return key_from(KeyKind.SUBSCRIPT, index.value) if type(index) is cst.Index else None


class Write(NamedTuple):
    value: cst.BaseExpression
    key: Key
    is_spread: bool = False
    """Whether it is what `value` holds that goes in, as with `extend` and `update`."""


def writes_into(tree: SyntaxTree, container: cst.BaseExpression) -> Iterator[Write]:
    """What the code around an expression stores into its value, apart from assignments to attributes."""
    parent = tree.parent(container)
    user = tree.parent(parent) if parent else None
    if type(parent) is cst.Subscript and parent.value is container:
        statement = tree.parent(user) if type(user) is cst.AssignTarget else user
        is_target = statement is not user or (type(user) is cst.AnnAssign and user.target is parent)
        if is_target and isinstance(statement, cst.Assign | cst.AnnAssign) and statement.value:
            key = key_read_by(parent)
            yield Write(statement.value, key or ANY_ITEM, is_spread=key is None)
    elif type(parent) is cst.Attribute and type(user) is cst.Call and user.func is parent and user.args:
        yield from _written_by_method(parent.attr.value, user)
    elif (
        type(user) is cst.Call
        and len(user.args) == 3
        and user.args[0] is parent
        and nodes.dotted(user.func) == "setattr"
    ):
        yield Write(user.args[2].value, key_from(KeyKind.FIELD, user.args[1].value))


def writes_of(tree: SyntaxTree, value: cst.BaseExpression) -> Iterator[tuple[cst.BaseExpression, Write]]:
    """The reverse of `writes_into`: the containers that the code around `value` stores it into."""
    parent = tree.parent(value)
    containers = []
    if isinstance(parent, cst.Assign | cst.AnnAssign):
        targets = (
            [assigned.target for assigned in parent.targets] if isinstance(parent, cst.Assign) else [parent.target]
        )
        containers = [target.value for target in targets if isinstance(target, cst.Subscript)]
    elif call := tree.call_given(value):
        containers = [call.func.value if isinstance(call.func, cst.Attribute) else call.args[0].value]
    for container in containers:
        yield from ((container, write) for write in writes_into(tree, container) if write.value is value)


def _written_by_method(method: str, call: cst.Call) -> Iterator[Write]:
    last = call.args[-1].value
    if method in flows.ADD_ITEM or method in flows.ADD_ITEMS:
        yield Write(last, ANY_ITEM, is_spread=method in flows.ADD_ITEMS)
    elif method == "setdefault" and len(call.args) == 2:
        yield Write(last, key_from(KeyKind.ENTRY, call.args[0].value))
    elif method in ("add_module", "register_module") and len(call.args) == 2:
        yield Write(last, key_from(KeyKind.FIELD, call.args[0].value))
    elif method == "update":
        for argument in call.args:
            name = argument.keyword.value if argument.keyword else None
            yield Write(argument.value, Key(KeyKind.ENTRY, name), is_spread=name is None)
