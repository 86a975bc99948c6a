"""What a number or a test is computed from.

    total = epochs * len(loader)
    is_due = (index + 1) % every == 0    # its *ingredients* are the remainder, `index + 1`, `index`, `every` and so on

This is value flow with one more kind of step: from arithmetic, logic and rounding to their operands.
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import BindingKind

_BUDGET = 150
_ARITHMETIC = names("abs bool float int max min round", "builtins.") | names("math.ceil math.floor numpy.ceil")


def ingredients(model: SemanticModel, start: Place) -> list[Place]:
    """`start` and the expressions, in any file, that it is computed from, nearest first."""
    search = model.flow.backward(
        Place(start.node, frame=start.frame),
        through=lambda place: [] if place.path else _operands(model.file_of(place.node), place.node),
        budget=_BUDGET,
    )
    return [place for place in search if not place.path]


def is_remainder(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Modulo)


def _operands(home: SemanticModel, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    match node:
        case cst.BinaryOperation() | cst.BooleanOperation():
            return [node.left, node.right]
        case cst.UnaryOperation():
            return [node.expression]
        case cst.Comparison():
            return [node.left, *(link.comparator for link in node.comparisons)]
        case cst.Call() if home.call_to(node, _ARITHMETIC):
            return [argument.value for argument in node.args]
    updates = (binding for binding in home.bindings(node) if binding.kind is BindingKind.AUGMENTED)
    return [side for update in updates for side in (update.node, update.value) if isinstance(side, cst.BaseExpression)]
