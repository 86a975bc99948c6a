"""The steps between a value and what is computed from it, which the value-flow graph leaves to its clients.

rows[:, None] * 2    # the product is the consumer of the subscript, which is one of its operands
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.syntax.tree import SyntaxTree

_NOT_ON_CONTENTS = (cst.Is, cst.IsNot, cst.In, cst.NotIn)
_PUNCTUATION = (cst.Arg, cst.ComparisonTarget, cst.Index, cst.Slice, cst.SubscriptElement)


def operands(node: cst.CSTNode) -> list[cst.BaseExpression]:
    """Those of an operator that works on a tensor's contents."""
    match node:
        case cst.BinaryOperation():
            return [node.left, node.right]
        case cst.UnaryOperation() if not isinstance(node.operator, cst.Not):
            return [node.expression]
        case cst.Comparison() if not any(isinstance(link.operator, _NOT_ON_CONTENTS) for link in node.comparisons):
            return [node.left, *(link.comparator for link in node.comparisons)]
    return []


def consumer_of(tree: SyntaxTree, node: cst.BaseExpression) -> cst.CSTNode:
    """The expression or statement that uses the value of `node`. For the receiver of a method, that is the call."""
    if method := tree.method_call_on(node):
        return method[1]
    return next(outer for outer in tree.ancestors(node) if not isinstance(outer, _PUNCTUATION))


def runs_a_module(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether it is a call of a `forward`. Its output is taken to depend on all the arguments."""
    callees = model.calls.callees(node).all if isinstance(node, cst.Call) else ()
    return any(model.calls.is_entry(callee.function) for callee in callees)


def runs_only_helpers(model: SemanticModel, call: cst.Call) -> bool:
    """Whether value flow shows all that a call does with its arguments."""
    return model.calls.callees(call).is_complete and not runs_a_module(model, call)
