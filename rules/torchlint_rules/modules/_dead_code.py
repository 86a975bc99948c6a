"""Code of a class that never runs, so that a mistake in it hurts nobody."""

import operator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.layer_members import layer
from torchlint.knowledge.layers import MODULE
from torchlint.semantic.index.guards import Condition
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes

_WAYS_TO_NAME = (Mention.CALLED, Mention.ATTRIBUTE, Mention.INHERITED, Mention.STRING)
_ORDERS = {
    cst.LessThan: operator.lt,
    cst.LessThanEqual: operator.le,
    cst.GreaterThan: operator.gt,
    cst.GreaterThanEqual: operator.ge,
}


def never_runs(model: SemanticModel, node: cst.CSTNode) -> bool:
    conditions = model.guards.around(node)
    return any(_never_holds(model, condition) for condition in conditions) or _is_in_unknown_method(model, node)


def _never_holds(model: SemanticModel, condition: Condition) -> bool:
    """As `self.groups > 1` where that is always set to 1."""
    match condition.test:
        case cst.Comparison(left=left, comparisons=[link]) if compare := _ORDERS.get(type(link.operator)):
            first, second = model.flow.literal(left), model.flow.literal(link.comparator)
            return isinstance(first, int) and isinstance(second, int) and compare(first, second) != condition.holds
    return False


def _is_in_unknown_method(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether nothing else in the project has the method's name, and neither a base nor users are meant to call it."""
    method = model.classes.method_around(node)
    if method is None or method.name.startswith("__") or len(model.tree.named(method.name)) > 1:
        return False
    if not method.name.startswith("_") and nodes.is_docstring(nodes.statements(method.node.body)[0]):
        return False
    known = layer(MODULE)
    if method.owner.outside_bases != {MODULE} or known is None or method.name in known.attributes:
        return False
    return all(model.project.search(model.path, kind, method.name) == [] for kind in _WAYS_TO_NAME)
