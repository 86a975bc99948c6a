"""Code of a class that never runs, so that a mistake in it hurts nobody."""

import operator
from math import inf

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.guards import Condition
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules.modules._lineage import Lineage, own_init
from torchlint_rules.modules._outsiders import Outsiders, foreign_attributes

_CONVENTIONS = ("reset_parameters",)
"""Torch's own layers have these methods, so users expect them to work."""
_ORDERS = {
    cst.LessThan: operator.lt,
    cst.LessThanEqual: operator.le,
    cst.GreaterThan: operator.gt,
    cst.GreaterThanEqual: operator.ge,
}


def never_runs(model: SemanticModel, node: cst.CSTNode) -> bool:
    conditions = model.guards.around(node)
    return any(_never_holds(model, condition) for condition in conditions) or _is_in_unused_method(model, node)


def is_a_sketch(model: SemanticModel, node: cst.ClassDef) -> bool:
    """Whether `...` stands for a part of its constructor, as in documentation."""
    init = own_init(model, node)
    steps = nodes.statements(init.body) if init else ()
    return any(isinstance(step, cst.Expr) and isinstance(step.value, cst.Ellipsis) for step in steps)


def _never_holds(model: SemanticModel, condition: Condition) -> bool:
    """As `self.groups > 1` where that is always set to 1."""
    match condition.test:
        case cst.Comparison(left=left, comparisons=[link]) if compare := _ORDERS.get(type(link.operator)):
            first, second = model.flow.literal(left), model.flow.literal(link.comparator)
            return isinstance(first, int) and isinstance(second, int) and compare(first, second) != condition.holds
    return False


def _is_in_unused_method(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether nothing in the project can call the method, and neither a base nor users are meant to.

    Another class that calls its own method of that name is no caller: dead methods are pasted with their classes.
    """
    method = model.classes.method_around(node)
    if method is None or method.name.startswith("__") or method.name in _CONVENTIONS or method.owner.node is None:
        return False
    name, lineage, outsiders = method.name, Lineage(model, method.owner.node), Outsiders(model, method.owner.node)
    if lineage.needs_libraries or lineage.may_use(name) or model.calls.is_entry(method.node):
        return False

    def documents_it(file: SemanticModel) -> bool:
        namesakes = (function for function in file.tree.nodes(cst.FunctionDef) if function.name.value == name)
        return any(nodes.is_docstring(nodes.statements(function.body)[0]) for function in namesakes)

    return not (
        outsiders.any_file(
            Mention.ATTRIBUTE, name, lambda file: any(foreign_attributes(file, name)), most_strangers=inf
        )
        or outsiders.is_mentioned(name, Mention.STRING)
        or outsiders.any_subclass(lambda subclass: subclass.may_use(name))
        or (name[0] != "_" and outsiders.any_file(Mention.CALLED, name, documents_it, most_strangers=inf))
    )
