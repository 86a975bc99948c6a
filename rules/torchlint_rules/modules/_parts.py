"""The classes of an object and of the objects that it holds."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.classes import Class
from torchlint_rules.capture._objects import Objects

_MOST_PARTS = 200


def classes_of(model: SemanticModel, node: cst.BaseExpression) -> list[Class]:
    if own := model.classes.class_of_self(node):
        return [own]
    return [instance.cls for instance in model.analysis(Objects).values(node).of_kind(Instance) if instance.cls]


def holds_instance(model: SemanticModel, node: cst.BaseExpression, cls: Class) -> bool:
    """Whether it is an instance of `cls`, or has one among its attributes or its constructor's arguments."""
    return any(found is cls or found.derives_from(cls) for found in _classes_within(model, node))


def _classes_within(model: SemanticModel, start: cst.BaseExpression) -> Iterator[Class]:
    parts = [start]
    for part in parts:
        instances = list(model.analysis(Objects).values(part).flattened().of_kind(Instance))
        classes = dict.fromkeys([*classes_of(model, part), *(held.cls for held in instances if held.cls)])
        yield from classes
        inside = [argument.value for held in instances if held.creation for argument in held.creation.args]
        for cls in classes:
            initialiser = model.classes.find_method(cls, "__init__")
            bindings = model.scopes.inside(initialiser).bindings.values() if initialiser else ()
            stores = (store for same_name in bindings for store in same_name if "." in store.name)
            inside += (store.assigned for store in stores if store.assigned)
        if len(parts) < _MOST_PARTS:
            parts += (node for node in inside if node not in parts)
