"""Whether gradients flow through an operation of model code, whose arguments may have a graph of their own.

self.proj(x).exp()             # they surely do
x.exp()                        # they may
self.proj(x).detach().exp()    # they don't
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import dtypes, layers
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance, Primitive
from torchlint.syntax import nodes
from torchlint_rules._grad_mode import is_off_at
from torchlint_rules.slips._in_place import operation_in

_BUDGET = 200
_CUT_THE_GRAPH = (
    dtypes.GIVE_MASKS
    | dtypes.GIVE_INDICES
    | names("data detach item tolist numpy shape size dtype device long int bool")
)


def has_graph(model: SemanticModel, node: cst.BaseExpression, *, surely: bool = False) -> bool:
    """Whether it is computed from a weight, from a module's result or, unless `surely`, from an argument."""

    def operands(place: Place) -> Iterator[cst.BaseExpression]:
        match node := place.node:
            case _ if place.path:
                pass
            case cst.BinaryOperation():
                yield from (node.left, node.right)
            case cst.UnaryOperation():
                yield node.expression
            case cst.Subscript():
                yield node.value
            case cst.Call() if not _cuts_graph(node):
                yield from (argument.value for argument in node.args)
                if operation := operation_in(model, node):
                    yield operation.operand

    def is_off(place: Place) -> bool:
        return is_off_at(model.file_of(place.node), place.node)

    search = model.flow.backward(node, through=operands, skip=is_off, fields=False, budget=_BUDGET)
    for place in search:
        file, found = model.file_of(place.node), place.node
        values, binding = file.values.of(found, place.frame).flattened(), file.variables.only_binding(found)
        tensor, is_argument = values.tensor, binding is not None and isinstance(binding.node, cst.Param)
        if (tensor and tensor.requires_grad is False) or (tensor is None and Primitive.UNKNOWN not in values):
            search.prune()
        elif (is_argument and not surely) or (tensor and tensor.requires_grad) or _uses_weights(file, place):
            return True
    return False


def _uses_weights(file: SemanticModel, place: Place) -> bool:
    if isinstance(place.node, cst.Call):
        called = file.values.of(place.node.func, place.frame).every(Instance)
        return any(layer.is_module and layer.name not in layers.STATELESS_LAYERS for layer in called)
    tensor = file.values.of(place.node, place.frame).tensor
    return tensor is not None and tensor.is_parameter


def _cuts_graph(node: cst.CSTNode | None) -> bool:
    name = nodes.last_name(node.func if isinstance(node, cst.Call) else node) or ""
    return (
        isinstance(node, cst.Comparison) or name in _CUT_THE_GRAPH or name.endswith("_like") or name.startswith("new_")
    )


def is_cut_off(file: SemanticModel, call: cst.Call) -> bool:
    """Whether the statement around it drops the graph of its result."""
    statement = file.tree.statement_of(call)
    outers = (outer for outer in file.tree.ancestors(call) if file.tree.is_inside(outer, statement))
    return not isinstance(statement, cst.Assign | cst.AugAssign | cst.AnnAssign | cst.Return) or any(
        map(_cuts_graph, outers)
    )
