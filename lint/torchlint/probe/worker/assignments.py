"""Finds the line that put a value on a module."""

import ast
import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

from torch import nn
from torch.nn.modules import module as hooks

from ..records import Site
from .blame import current_site, defined_at, nodes_of
from .objects import Place

_REGISTERING = frozenset({"register_buffer", "register_parameter", "register_module", "add_module"})


class Assignments:
    def __init__(self) -> None:
        self._seen: dict[tuple[int, str], Site | None] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        original = nn.Module.__setattr__

        def record(module: nn.Module, name: str, value: Any) -> None:
            self._seen[id(module), name] = current_site()

        def record_and_set(module: nn.Module, name: str, value: Any) -> None:
            record(module, name, value)
            original(module, name, value)

        with (
            mock.patch.object(nn.Module, "__setattr__", record_and_set),
            hooks.register_module_buffer_registration_hook(record),
            hooks.register_module_parameter_registration_hook(record),
            hooks.register_module_module_registration_hook(record),
        ):
            yield

    def site_of(self, place: Place) -> Site | None:
        """The line that put this value, or what holds it, on a module."""
        attribute = place.module_attribute()
        if attribute is None or attribute.parent is None:
            return None
        module, name = attribute.parent.value, str(attribute.key)
        return self._seen.get((id(module), name)) or _written_at(type(module), name) or self.site_of(attribute.parent)


def _written_at(cls: type, name: str) -> Site | None:
    """For a model that was built before the probe began, the source of its class has to tell."""
    for start in filter(None, map(defined_at, cls.__mro__)):
        classes = (node for node in nodes_of(start.filename) if isinstance(node, ast.ClassDef))
        definition = min((node for node in classes if node.lineno >= start.row), key=lambda node: node.lineno)
        rows = [node.lineno for node in ast.walk(definition) if isinstance(node, ast.expr) and _stores(node, name)]
        if rows:
            return Site(start.filename, min(rows))
    return None


def _stores(node: ast.expr, name: str) -> bool:
    match node:
        case ast.Attribute(value=ast.Name(), attr=attribute, ctx=ast.Store()):
            return attribute == name
        case ast.Call(func=ast.Attribute(attr=method), args=[ast.Constant(value=first), *_]):
            return method in _REGISTERING and first == name
    return False
