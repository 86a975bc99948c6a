"""The places where a module gives itself an attribute."""

from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel, selectors
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.resolve.classes import Class

STORES = selectors.attribute_stores() | selectors.calls_to("builtins.setattr")


class Assignment(NamedTuple):
    """`owner.name = value` in any spelling, or `setattr(owner, "name", value)`."""

    node: cst.Attribute | cst.Call
    owner: cst.BaseExpression
    name: str
    value: cst.BaseExpression
    """The whole right side, if that is unpacked."""
    binding: Binding | None

    @property
    def is_unpacked(self) -> bool:
        return bool(self.binding and self.binding.path)


def assignment_at(model: SemanticModel, node: cst.Attribute | cst.Call) -> Assignment | None:
    if isinstance(node, cst.Call):
        site = model.call_to(node, "builtins.setattr")
        if site is None or len(site.positional) != 3:
            return None
        owner, name, value = (argument.value for argument in site.positional)
        text = model.values.of(name).literal
        return Assignment(node, owner, text, value, None) if isinstance(text, str) else None
    binding = model.scopes.binding_at(node)
    if binding is None or binding.value is None or binding.kind is not BindingKind.ASSIGNMENT:
        return None
    return Assignment(node, node.value, node.attr.value, binding.value, binding)


def own_assignment_at(model: SemanticModel, node: cst.Attribute | cst.Call) -> tuple[Class, Assignment] | None:
    """An assignment to an attribute of a module's `self`, with that module's class."""
    assignment = assignment_at(model, node)
    cls = model.classes.class_of_self(assignment.owner) if assignment else None
    return (cls, assignment) if assignment and cls and cls.is_module else None
