"""Moves and casts that have nothing to do, and so return the very tensor that they are given."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import effects, layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_DTYPES = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}
_FLOAT_FACTORIES = names("zeros ones empty rand randn eye linspace Tensor FloatTensor", "torch.")
_KEEP_DTYPE = effects.RESHAPES | tensors.LIKE_FACTORIES | tensors.ELEMENTWISE_UNARY | names("clone detach contiguous")
_LONGEST_CHAIN = 8


def is_redundant(model: SemanticModel, conversion: cst.BaseExpression) -> bool:
    """Whether it is a move or a cast to what its tensor is seen to have already."""
    wanted = _targets(model, conversion)
    if not wanted or not isinstance(conversion, cst.Call) or not isinstance(conversion.func, cst.Attribute):
        return False
    return CallSite(conversion).omits("copy") and all(_has(model, conversion.func.value, target) for target in wanted)


def _has(model: SemanticModel, tensor: cst.BaseExpression, target: str, depth: int = 0) -> bool:
    origins = model.origins(tensor, through_attributes=False)
    return depth < _LONGEST_CHAIN and all(_gives(model, origin, target, depth + 1) for origin in origins)


def _gives(model: SemanticModel, node: cst.BaseExpression, target: str, depth: int) -> bool:
    if isinstance(node, cst.BinaryOperation):
        operands = [side for side in (node.left, node.right) if not model.values.of(side).is_just(Primitive.NUMBER)]
        return bool(operands) and all(_has(model, operand, target, depth) for operand in operands)
    if isinstance(node, cst.Subscript):
        return _has(model, node.value, target, depth)
    if not isinstance(node, cst.Call):
        return False
    site, qualified, name = CallSite(node), model.names.qualified(node.func) or "", nodes.last_name(node.func) or ""
    option = site.value("dtype" if _is_dtype(target) else "device")
    if qualified in layers.PARAMETERS:
        source = site.value("data", 0)
    elif target in (given := _targets(model, node)) or option:
        return target in (*given, _spelling(model, option))
    elif qualified in _FLOAT_FACTORIES:
        return target == "torch.float32" and site.omits("dtype")
    elif not _keeps(name, given, target):
        return False
    elif qualified.startswith("torch."):
        source = site.value("input", 0)
    else:
        source = node.func.value if isinstance(node.func, cst.Attribute) else None
    return source is not None and _has(model, source, target, depth)


def _keeps(operation: str, given: list[str], target: str) -> bool:
    """Whether the result of an operation, which converts to `given`, has `target` if its operand has."""
    if not _is_dtype(target):
        is_cast = operation in tensors.CASTS or (bool(given) and all(map(_is_dtype, given)))
        return is_cast or operation in _KEEP_DTYPE or operation in tensors.OPERATIONS or operation.endswith("_")
    return operation in _KEEP_DTYPE or operation in ("cuda", "xpu") or operation.endswith("_")


def _is_dtype(spelling: str) -> bool:
    return spelling.startswith("torch.") or spelling.endswith("dtype")


def _targets(model: SemanticModel, node: cst.BaseExpression) -> list[str]:
    """The device and dtype that a conversion asks for."""
    if not isinstance(node, cst.Call) or (name := nodes.last_name(node.func)) not in effects.CONVERSIONS:
        return []
    if name in _DTYPES:
        return [f"torch.{_DTYPES[name]}"]
    options = (argument for argument in node.args if nodes.dotted(argument.keyword) != "non_blocking")
    given = [_spelling(model, argument.value) for argument in options]
    return given if name in ("to", "type", "type_as") else [":".join([str(name), *given])]


def _spelling(model: SemanticModel, node: cst.BaseExpression | None) -> str:
    """Equal for two ways to write one device or dtype, and not for a variable that is assigned in between."""
    if node is None:
        return ""
    if (device := model.call_to(node, "torch.device")) and len(device.node.args) == 1:
        return _spelling(model, device.node.args[0].value)
    qualified = model.names.qualified(node) or ""
    if qualified.startswith("torch."):
        name = qualified.removeprefix("torch.")
        return f"torch.{_DTYPES.get(name, name)}"
    bindings = model.variables.bindings(node) if isinstance(node, cst.Name | cst.Attribute) else ()
    places = "".join(f"{model.tree.span(binding.node).start}@" for binding in bindings)
    return nodes.string_value(node) or places + model.tree.text(node)
