"""Code of a class that never runs, so that a mistake in it hurts nobody."""

import operator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.guards import Condition
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules.modules._lineage import Lineage

_WAYS_TO_NAME = (Mention.ATTRIBUTE, Mention.INHERITED, Mention.STRING)
_ORDERS = {
    cst.LessThan: operator.lt,
    cst.LessThanEqual: operator.le,
    cst.GreaterThan: operator.gt,
    cst.GreaterThanEqual: operator.ge,
}


def never_runs(model: SemanticModel, node: cst.CSTNode) -> bool:
    conditions = model.guards.around(node)
    return any(_never_holds(model, condition) for condition in conditions) or _is_in_unused_method(model, node)


def _never_holds(model: SemanticModel, condition: Condition) -> bool:
    """As `self.groups > 1` where that is always set to 1."""
    match condition.test:
        case cst.Comparison(left=left, comparisons=[link]) if compare := _ORDERS.get(type(link.operator)):
            first, second = model.flow.literal(left), model.flow.literal(link.comparator)
            return isinstance(first, int) and isinstance(second, int) and compare(first, second) != condition.holds
    return False


def _is_in_unused_method(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether nothing in the project names the method, and neither a base nor users are meant to call it."""
    method = model.classes.method_around(node)
    if method is None or method.name.startswith("__") or method.owner.node is None:
        return False
    name, lineage = method.name, Lineage(model, method.owner.node)
    if lineage.needs_libraries or lineage.may_use(name) or model.tree.attributes_named(name):
        return False
    if not name.startswith("_"):
        # A docstring offers it to users, and so does a name that other classes define too.
        is_shared = len(model.tree.named(name)) > 1 or model.project.search(model.path, Mention.CALLED, name) != []
        if is_shared or nodes.is_docstring(nodes.statements(method.node.body)[0]):
            return False
    return all(model.project.search(model.path, kind, name) == [] for kind in _WAYS_TO_NAME)
