"""The fix that turns an in-place write into the computation of a new tensor."""

import libcst as cst

from torchlint.authoring import Fix, SemanticModel
from torchlint.edits.expressions import ExpressionEdits, is_atom
from torchlint.knowledge.tensors import tensor_attributes
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.slips._in_place import Write, viewed_by

_TITLE = "Compute a new tensor"
_PRODUCTS = (cst.Multiply, cst.Divide, cst.MatrixMultiply, cst.Power)


def out_of_place(model: SemanticModel, edit: ExpressionEdits, write: Write) -> Fix | None:
    """None where the write may be meant for another name of the same memory."""
    node, tensor = write.node, write.tensor
    if _is_view(model, tensor):
        return None
    if isinstance(node, cst.AugAssign) and isinstance(node.target, cst.Name):
        operator = model.tree.text(node.operator).removesuffix("=")
        brackets = () if _binds_tighter(node.value, operator) else edit.wrap(node.value, "(", ")")
        return Fix.unsafe(_TITLE, edit.replace(node.operator, f"= {node.target.value} {operator}"), *brackets)
    if not isinstance(node, cst.Call) or not isinstance(method := node.func, cst.Attribute):
        return None
    pure = method.attr.value.removesuffix("_")
    if method.value is not tensor or pure not in tensor_attributes():
        return None
    rename = edit.replace(method.attr, pure)
    if not isinstance(statement := model.tree.statement_of(node), cst.Expr):
        return None if _is_read_later(model, tensor) else Fix.unsafe(_TITLE, rename)
    if isinstance(tensor, cst.Name) and statement.value is node:
        return Fix.unsafe(_TITLE, edit.insert(model.tree.outer_span(node).start, f"{tensor.value} = "), rename)
    return None


def _is_view(model: SemanticModel, tensor: cst.BaseExpression) -> bool:
    """Whether it is a view of a variable that is read again."""
    viewed = (place.node for origin in model.origins(tensor) for place in viewed_by(model, Place(origin)))
    return any(_is_read_later(model, node) for node in viewed)


def _is_read_later(model: SemanticModel, tensor: cst.BaseExpression) -> bool:
    if not isinstance(tensor, cst.Name):
        return not isinstance(tensor, cst.Call)
    reads = (read for binding in model.bindings(tensor) for read in model.variables.uses(binding))
    return any(model.cfg.can_reach(tensor, read) for read in reads)


def _binds_tighter(operand: cst.BaseExpression, operator: str) -> bool:
    is_product = isinstance(operand, cst.BinaryOperation) and isinstance(operand.operator, _PRODUCTS)
    return is_atom(operand) or nodes.literal(operand) is not ... or (is_product and operator in ("+", "-"))
