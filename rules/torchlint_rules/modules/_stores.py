"""Assignments to attributes, however they are spelled."""

from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel, selectors
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint_rules.modules._containers import makes_module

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
    def target(self) -> str:
        return f"{nodes.dotted(self.owner)}.{self.name}"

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
    if binding is None:
        assigned = _assigned_to(model, node)
        return Assignment(node, node.value, node.attr.value, assigned, None) if assigned else None
    if binding.value is None or binding.kind is not BindingKind.ASSIGNMENT:
        return None
    return Assignment(node, node.value, node.attr.value, binding.value, binding)


def _assigned_to(model: SemanticModel, target: cst.Attribute) -> cst.BaseExpression | None:
    """For a target such as `layers[0].name`, which is no variable and so has no binding."""
    parent = model.tree.parent(target)
    if isinstance(parent, cst.AnnAssign):
        return parent.value if parent.target is target else None
    statement = model.tree.parent(parent) if isinstance(parent, cst.AssignTarget) else None
    return statement.value if isinstance(statement, cst.Assign) else None


def own_assignment_at(model: SemanticModel, node: cst.Attribute | cst.Call) -> tuple[Class, Assignment] | None:
    """An assignment to an attribute of a module's `self`, with that module's class."""
    assignment = assignment_at(model, node)
    cls = model.classes.class_of_self(assignment.owner) if assignment else None
    return (cls, assignment) if assignment and cls and cls.is_module else None


def may_be_data(model: SemanticModel, cls: Class, store: Assignment) -> bool:
    """A cheap test that it stores neither a layer, nor a function, nor a literal, as most assignments do."""
    if not store.is_unpacked and (makes_module(model, store.value) or nodes.literal(store.value) is not ...):
        return False
    reads = model.classes.reads(cls, store.name)
    is_a_stray_comma = isinstance(store.value, cst.Tuple)
    return is_a_stray_comma or not reads or not all(map(model.tree.call_of, reads))


def is_self(model: SemanticModel, place: Place) -> bool:
    """Whether a variable in any file is a method's `self`, an alias of that, or a parameter that was given it."""
    steps = model.flow.backward(place) if isinstance(place.node, cst.Name) else ()
    return any(not step.path and model.file_of(step.node).classes.class_of_self(step.node) for step in steps)
