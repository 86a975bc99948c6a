"""Code of a class that never runs, or only on the way to an error, so that a mistake in it hurts nobody."""

import operator
from math import inf

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.resolve.classes import Method
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules._disuse import is_a_draft, is_exported, stands_alone
from torchlint_rules.modules._lineage import Lineage, own_init
from torchlint_rules.modules._outsiders import Outsiders, foreign_attributes
from torchlint_rules.modules._usage import BODY

_CONVENTIONS = ("reset_parameters",)
"""Torch's own layers have these methods, so users expect them to work."""
_ORDERS = {
    cst.LessThan: operator.lt,
    cst.LessThanEqual: operator.le,
    cst.GreaterThan: operator.gt,
    cst.GreaterThanEqual: operator.ge,
}


def hurts_nobody(lineage: Lineage, node: cst.CSTNode, strange: list[cst.Attribute]) -> bool:
    """`strange` are the class's reads of attributes that it lacks, and that look like no slip of the pen."""
    model = lineage.model
    if any(_never_holds(model, condition) for condition in model.guards.around(node)):
        return True
    if _words_an_error(model, node) and not stands_alone(model, node):
        return True
    method = model.classes.method_around(node)
    return method is not None and (_is_replaced(model, method) or _is_unused(lineage, method.name, strange, set()))


def _words_an_error(model: SemanticModel, node: cst.CSTNode) -> bool:
    statement = model.tree.statement_of(node)
    if isinstance(statement, cst.Assert):
        return not model.tree.is_inside(node, statement.test)
    return isinstance(statement, cst.Raise)


def _is_replaced(model: SemanticModel, method: Method) -> bool:
    """By a later `def` of its name. A decorator may join the two, as a property's setter does."""
    last = model.classes.function_in(method.owner, method.name)
    return last is not None and last is not method.node and not last.decorators and not model.guards.around(last)


def is_a_sketch(model: SemanticModel, node: cst.ClassDef) -> bool:
    """Whether `...` stands for a part of its constructor, as in documentation."""
    init = own_init(model, node)
    steps = nodes.statements(init.body) if init else ()
    return any(isinstance(step, cst.Expr) and isinstance(step.value, cst.Ellipsis) for step in steps)


def _never_holds(model: SemanticModel, condition: Condition) -> bool:
    """As `self.groups > 1` where that is always set to 1, or `self.parallel` where that is always False."""
    match condition.test:
        case cst.Comparison(left=left, comparisons=[link]) if compare := _ORDERS.get(type(link.operator)):
            first, second = model.flow.literal(left), model.flow.literal(link.comparator)
            return isinstance(first, int) and isinstance(second, int) and compare(first, second) != condition.holds
        case cst.Attribute() if isinstance(flag := model.flow.literal(condition.test), bool):
            name = condition.test.attr.value
            return flag != condition.holds and model.project.search(model.path, Mention.STORE, name) == []
    return False


def _is_unused(lineage: Lineage, name: str, strange: list[cst.Attribute], seen: set[str]) -> bool:
    """Whether only unused methods can call a method, and neither a base nor users are meant to."""
    model, whole = lineage.model, lineage.whole
    if name in ("forward", BODY, *_CONVENTIONS) or name.startswith("__") or whole is None:
        return False
    if whole.may_use_outside_of(whole.cls, name) or (lineage.needs_libraries and whole.inherits(name)):
        return False
    seen.add(name)
    callers = sorted({usage.method for usage in lineage.own_usages if name in usage.reads})
    if not all(caller in seen or _is_unused(lineage, caller, strange, seen) for caller in callers):
        return False
    outsiders, method = Outsiders(model, lineage.node), model.classes.function_in(lineage.cls, name)
    if outsiders.any_subclass(lambda subclass: subclass.may_use_outside_of(lineage.cls, name)):
        return False
    if name[0] != "_" and is_a_draft(model, lineage.node):
        return False
    # A method that lacks several attributes was written for another class, whatever its name suggests.
    lacking = {read.attr.value for read in strange if method and model.tree.is_inside(read, method)}
    return len(lacking) > 1 or not _may_be_called_from_outside(lineage, outsiders, name)


def _may_be_called_from_outside(lineage: Lineage, outsiders: Outsiders, name: str) -> bool:
    """Another class that calls its own method of that name is no caller: dead methods are pasted with their classes."""

    def names_it(file: SemanticModel) -> bool:
        callers = map(file.classes.method_around, foreign_attributes(file, name))
        return any(caller is None or (caller.owner.name, caller.name) != (lineage.cls.name, name) for caller in callers)

    def documents_it(file: SemanticModel) -> bool:
        namesakes = (function for function in file.tree.nodes(cst.FunctionDef) if function.name.value == name)
        return any(nodes.is_docstring(nodes.statements(function.body)[0]) for function in namesakes)

    if outsiders.any_file(Mention.ATTRIBUTE, name, names_it, most_strangers=inf):
        return True
    if outsiders.is_mentioned(name, Mention.STRING):
        return True
    is_public = name[0] != "_" and (bool(lineage.node.decorators) or is_exported(lineage.model, lineage.node))
    return is_public and outsiders.any_file(Mention.CALLED, name, documents_it, most_strangers=inf)
