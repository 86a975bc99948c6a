"""Whether gradients flow through an operation of model code, whose main input may have a graph of its own.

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
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Instance, Primitive
from torchlint.syntax import nodes
from torchlint_rules._grad_mode import is_off_at
from torchlint_rules.slips._in_place import operation_in

_BUDGET = 200
_CUT_THE_GRAPH = (
    dtypes.GIVE_MASKS
    | dtypes.GIVE_INDICES
    | names("data detach item tolist numpy shape size dtype device long int bool len print")
)
_OPERATIONS = (cst.Attribute, cst.BinaryOperation, cst.Call, cst.Subscript, cst.UnaryOperation)


def has_graph(model: SemanticModel, node: cst.BaseExpression | Place, *, surely: bool = False) -> bool:
    """Whether it is computed from a weight, from a module's result or, unless `surely`, from a first argument.

    The other arguments are mostly masks, lengths and targets.
    """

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
        values = file.values.of(found, place.frame).flattened()
        tensor, is_argument = values.tensor, place.frame is None and any(map(is_main_input, file.bindings(found)))
        if (tensor and tensor.requires_grad is False) or (tensor is None and Primitive.UNKNOWN not in values):
            search.prune()
        elif (is_argument and not surely) or (tensor and tensor.requires_grad) or _uses_weights(file, place):
            return True
    return False


def is_main_input(binding: Binding) -> bool:
    """Whether it is a function's first parameter, not counting `self`."""
    parameters = (group[0] for group in binding.scope.bindings.values() if isinstance(group[0].node, cst.Param))
    return binding is next((parameter for parameter in parameters if not parameter.is_receiver), None)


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


def _is_backward(user: cst.CSTNode | None, taker: cst.Call | None) -> bool:
    """`loss.backward()`, or `accelerator.backward(loss)`."""
    return nodes.last_name(taker.func if taker else user) == "backward"


def gets_gradient(model: SemanticModel, result: Place) -> bool:
    """Whether something that is computed from it, with its graph, is returned, kept or backpropagated."""

    def computed(place: Place) -> Iterator[Place]:
        tree = model.file_of(place.node).tree
        user = tree.call_given(place.node) or tree.parent(place.node)
        if isinstance(user, _OPERATIONS) and not _cuts_graph(user):
            yield place.then(user, ())
        file = model.file_of(place.node)
        is_result = isinstance(place.node, cst.Call) and isinstance(user, cst.Assign) and not place.path
        parts = [part for part in file.scopes.bound_from(place.node) if part.assigned is None] if is_result else []
        # Which of the unpacked results come from it is a guess, so its graph must be certain.
        if parts and has_graph(model, result, surely=True):
            yield from (place.then(read, ()) for part in parts for read in file.reads(part))

    search = model.flow.forward(result, through=computed, callers=False, fields=False, budget=_BUDGET)
    for place in search:
        file = model.file_of(place.node)
        user = file.tree.parent(place.node)
        is_kept = any(not isinstance(target.node, cst.Name) for target in file.scopes.bound_from(place.node))
        if is_kept or isinstance(user, cst.Yield) or _is_backward(user, file.tree.call_given(place.node)):
            return True
        if isinstance(user, cst.Return) and place.frame is None:
            return True
        if isinstance(user, cst.AugAssign) and (binding := file.scopes.binding_at(user.target)):
            for read in file.reads(binding):
                search.add(place.then(read, ()))
    return not search.is_complete or any(store.binding.is_receiver for store in search.writes)
