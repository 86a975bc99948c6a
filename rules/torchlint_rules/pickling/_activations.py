"""Recognises an *activation*: a non-linear function that works on each element of its one tensor.

    def swish(x, inplace: bool = False):
        return x * torch.sigmoid(x)

A function with any operation that isn't known to be element-wise is none.
"""

from collections.abc import Iterator, Sequence

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import pickling, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.values import Container, Primitive
from torchlint.syntax import nodes
from torchlint_rules.pickling._holders import Holders

_NONLINEAR = tensors.ELEMENTWISE_UNARY | names("pow clamp clip clamp_min clamp_max where maximum minimum prelu")
_ELEMENTWISE = (
    _NONLINEAR
    | tensors.ELEMENTWISE_BINARY
    | tensors.CASTS
    | tensors.LIKE_FACTORIES
    | names("to type type_as clone detach contiguous tensor masked_fill")
)


def is_activation(model: SemanticModel, function: cst.FunctionDef, bodies: Sequence[cst.FunctionDef]) -> bool:
    """`bodies` are the function and all the helpers that it runs."""
    home = model.file_of(function)
    inputs = list(_tensor_parameters(home, function))
    if len(inputs) != 1 or inputs != nodes.parameters(function)[:1]:
        return False
    results = home.values.returned_by(function)
    if results.is_just(Primitive.NONE) or any(results.of_kind(Container)):
        return False
    if not all(_is_elementwise(model.file_of(body), body) for body in bodies):
        return False
    is_reused = len(home.tree.named(inputs[0].name.value, function.body)) > 1
    return is_reused or any(
        isinstance(getattr(part, "operator", None), cst.Power)
        or (isinstance(part, cst.Call) and _operation(part) in _NONLINEAR)
        for body in bodies
        for part in model.file_of(body).tree.walk(body.body, cst.BaseExpression)  # type: ignore[type-abstract]
    )


def _tensor_parameters(model: SemanticModel, function: cst.FunctionDef) -> Iterator[cst.Param]:
    for param in nodes.parameters(function):
        is_scalar = param.annotation and model.names.qualified(param.annotation.annotation) in pickling.SCALARS
        if not is_scalar and param.default is None:
            yield param


def _is_elementwise(model: SemanticModel, function: cst.FunctionDef) -> bool:
    for node in model.tree.walk(function.body, cst.BaseExpression):  # type: ignore[type-abstract]
        if isinstance(node, cst.Subscript) and not model.values.of(node.value).every(Container):
            return False
        if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.MatrixMultiply):
            return False
        if isinstance(node, cst.Attribute) and node.attr.value in ("T", "mT", "shape"):
            return False
        if isinstance(node, cst.Call) and _operation(node) not in _ELEMENTWISE and not _is_plain_python(model, node):
            return False
    return True


def _is_plain_python(model: SemanticModel, call: cst.Call) -> bool:
    """Whether it works on numbers, runs a helper, or only packs or unpacks values."""
    if (model.names.qualified(call.func) or "").startswith("math.") or model.calls.callees(call).all:
        return True
    return model.origins(call) != [call] or any(model.flow.goes_on(argument.value) for argument in call.args)


def _operation(call: cst.Call) -> str:
    name = (nodes.last_name(call.func) or "").removesuffix("_")
    is_of_two_tensors = len(call.args) == 2 and not call.args[1].keyword and nodes.literal(call.args[1].value) is ...
    return "maximum" if name in ("max", "min") and is_of_two_tensors else name


def is_offered_lambda(model: SemanticModel, function: Function) -> bool:
    """Whether it is a lambda that stands among activations, and that its file leaves to others to store."""
    if not isinstance(function, cst.Lambda) or not _stands_among_activations(model, function):
        return False
    holders = Holders(model, function)
    here = [place for place in holders.places if model.tree.has(place.node)]
    is_called = any(model.tree.call_of(place.node) for place in here if not place.path)
    is_global = any(model.scopes.function_around(place.node) is None for place in here)
    return (is_global or holders.is_returned) and not (is_called or holders.is_stored or holders.sent)


def _stands_among_activations(model: SemanticModel, function: cst.Lambda) -> bool:
    """Whether a table or a function that looks up activations by name has this lambda as one of its answers."""
    if len(nodes.parameters(function)) != 1 or model.values.of(function.body).is_module:
        return False
    parent, around = model.tree.parent(function), model.scopes.function_around(function)
    table = model.tree.parent(parent) if isinstance(parent, cst.DictElement) else None
    if isinstance(table, cst.Dict):
        alternatives: Sequence[cst.BaseExpression | None] = [element.value for element in table.elements]
    else:
        alternatives = model.calls.returns(around) if isinstance(parent, cst.Return) and around else []
    return any(_is_torchs_activation(model, alternative) for alternative in alternatives if alternative)


def _is_torchs_activation(model: SemanticModel, node: cst.BaseExpression) -> bool:
    qualified = model.names.qualified(node.func if isinstance(node, cst.Call) else node) or ""
    name = qualified.rpartition(".")[2]
    is_ready_to_call = name[:1].isupper() == isinstance(node, cst.Call)
    return qualified.startswith("torch.") and is_ready_to_call and name.lower() in pickling.ACTIVATIONS
