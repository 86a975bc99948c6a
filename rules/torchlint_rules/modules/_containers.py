"""What is put into plain lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import BindingKind

_SEQUENCE_TYPES = names("list tuple", "builtins.")
_MAPPING_TYPES = names("builtins.dict collections.OrderedDict collections.defaultdict")
_DEEPEST = 8


class Entry(NamedTuple):
    value: cst.BaseExpression
    key: cst.BaseExpression | None = None
    """The key, index or keyword that it is stored under."""
    is_direct: bool = True
    """False for an iterable of entries, and for an entry of an inner container."""


class Containers:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def kind(self, node: cst.BaseExpression, depth: int = 0) -> str | None:
        """`list`, `tuple` or `dict` for an expression that makes a plain container, or a local that holds one."""
        match node:
            case cst.List() | cst.ListComp():
                return "list"
            case cst.Tuple():
                return "tuple"
            case cst.Dict() | cst.DictComp():
                return "dict"
            case cst.Call():
                name = self._model.names.qualified(node.func) or ""
                if name in _SEQUENCE_TYPES:
                    return name.removeprefix("builtins.")
                return "dict" if name in _MAPPING_TYPES else None
            case cst.BinaryOperation(operator=cst.Add() | cst.Multiply()):
                return self.kind(node.left, depth) or self.kind(node.right, depth)
            case cst.Name() if depth < _DEEPEST:
                made = [each for each in self._model.variables.bindings(node) if each.kind is not BindingKind.AUGMENTED]
                kinds = {self.kind(each.assigned, depth + 1) if each.assigned else None for each in made}
                return kinds.pop() if len(kinds) == 1 else None
        return None

    def entries(self, node: cst.BaseExpression, depth: int = 0) -> Iterator[Entry]:
        """What an iterable is made with and, for a local, what is added to it."""
        match node:
            case cst.List() | cst.Tuple() | cst.Dict():
                for element in node.elements:
                    if isinstance(element, cst.StarredElement | cst.StarredDictElement):
                        yield from self.entries(element.value, depth)
                    else:
                        yield Entry(element.value, getattr(element, "key", None))
            case cst.ListComp() | cst.GeneratorExp():
                yield Entry(node.elt)
            case cst.DictComp():
                yield Entry(node.value, node.key)
            case cst.BinaryOperation(operator=cst.Add()):
                yield from self.entries(node.left, depth)
                yield from self.entries(node.right, depth)
            case cst.BinaryOperation(operator=cst.Multiply()):
                yield from self.entries(node.left if self.kind(node.left) else node.right, depth)
            case cst.Call() if self.kind(node):
                yield from self._arguments(node, depth)
            case cst.Name() if depth < _DEEPEST and self.kind(node):
                for binding in self._model.variables.bindings(node):
                    yield from self.entries(binding.value, depth + 1) if binding.value else ()
                    yield from self.added(self._model.variables.uses(binding), depth + 1)
            case _:
                yield Entry(node, is_direct=False)

    def added(self, uses: Iterable[cst.BaseExpression], depth: int = 0) -> Iterator[Entry]:
        """What these uses of a container add to it."""
        for use in uses:
            parent = self._tree.parent(use)
            user = self._tree.parent(parent) if parent else None
            if isinstance(parent, cst.AugAssign) and parent.target is use:
                yield from self.entries(parent.value, depth)
            elif isinstance(parent, cst.Subscript) and parent.value is use:
                statement = self._tree.statement_of(parent)
                if isinstance(user, cst.AssignTarget) and isinstance(statement, cst.Assign):
                    index = parent.slice[0].slice
                    key = index.value if isinstance(index, cst.Index) and len(parent.slice) == 1 else None
                    yield Entry(statement.value, key, is_direct=key is not None)
                else:
                    yield from (entry._replace(is_direct=False) for entry in self.added([parent], depth))
            elif isinstance(parent, cst.Attribute) and isinstance(user, cst.Call) and user.args:
                if parent.attr.value in ("append", "insert", "add_module"):
                    yield Entry(user.args[-1].value)
                elif parent.attr.value == "setdefault":
                    yield Entry(user.args[-1].value, user.args[0].value)
                elif parent.attr.value in ("extend", "update"):
                    yield from self._arguments(user, depth)

    def _arguments(self, call: cst.Call, depth: int) -> Iterator[Entry]:
        for argument in call.args:
            if argument.keyword:
                yield Entry(argument.value, argument.keyword)
            else:
                yield from self.entries(argument.value, depth)
