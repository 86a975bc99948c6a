"""Traces a variable back to the expressions that were assigned to it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import libcst as cst

from torchlint.semantic.index.scopes import Binding
from torchlint.syntax import nodes

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel


def bindings_of(model: SemanticModel, node: cst.CSTNode) -> list[Binding]:
    """The bindings that a variable, a `self.x` or a `Class.x` may read, from anywhere in this file."""
    if isinstance(node, cst.Name):
        return list(model.variables.bindings(node))
    name = nodes.dotted(node)
    if name is None or not isinstance(node, cst.Attribute):
        return []
    local = model.variables.reaching(name, node)
    if local.complete:
        return list(local.bindings)
    found = list(local.bindings)
    cls = model.classes.class_of_self(node.value)
    if cls:
        found += model.classes.stores(cls, node.attr.value)
    elif (binding := model.variables.only_binding(node.value)) and isinstance(binding.node, cst.ClassDef):
        cls = model.classes.of(binding.node)
    owner = cls.owner_of(node.attr.value) if cls else None
    if owner and owner.node:
        found += model.scopes.inside(owner.node).bindings[node.attr.value]
    return list(dict.fromkeys(found))


def origins_of(model: SemanticModel, node: cst.BaseExpression, through_attributes: bool) -> list[cst.BaseExpression]:
    """The expressions whose value `node` may have, through variables, `self.x` and conditional expressions.

    A variable that isn't plainly assigned everywhere, such as a parameter, is among its own origins.
    """
    found: list[cst.BaseExpression] = []
    seen: set[int] = set()
    pending = [node]
    while pending:
        current = pending.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        if isinstance(current, cst.IfExp):
            pending += (current.orelse, current.body)
        elif isinstance(current, cst.NamedExpr):
            pending.append(current.value)
        elif isinstance(current, cst.Attribute) and not through_attributes:
            found.append(current)
        else:
            assigned = [binding.assigned for binding in bindings_of(model, current)]
            if not assigned or None in assigned:
                found.append(current)
            pending += filter(None, reversed(assigned))
    return found
