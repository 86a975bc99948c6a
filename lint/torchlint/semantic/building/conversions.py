"""Moves and casts that have nothing to do, and so return the very tensor that they are given."""

from __future__ import annotations

from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge import effects, layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.arguments import CallSite
from torchlint.semantic.values import Plain
from torchlint.syntax import shapes

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_DTYPES = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}
_FLOAT_FACTORIES = names("zeros ones empty rand randn eye linspace Tensor FloatTensor", "torch.")
_KEEP_DEVICE_AND_DTYPE = names("clone detach contiguous view reshape squeeze unsqueeze repeat t transpose permute")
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
        operands = [side for side in (node.left, node.right) if not model.values.of(side).is_just(Plain.NUMBER)]
        return bool(operands) and all(_has(model, operand, target, depth) for operand in operands)
    if not isinstance(node, cst.Call):
        return False
    site, qualified = CallSite(node), model.names.qualified(node.func) or ""
    if qualified in layers.PARAMETERS:
        data = site.value("data", 0)
        return data is not None and _has(model, data, target, depth)
    if qualified.startswith("torch."):
        is_default = target == "torch.float32" and qualified in _FLOAT_FACTORIES and site.omits("dtype")
        return is_default or target in (_spelling(model, site.value(keyword)) for keyword in ("device", "dtype"))
    if not isinstance(node.func, cst.Attribute):
        return False
    name, given = node.func.attr.value, _targets(model, node)
    if target in given:
        return True
    is_dtype = target.startswith("torch.") or target.endswith("dtype")
    is_unrelated = name in ("cuda", "xpu") if is_dtype else name in tensors.CASTS
    is_kept = is_unrelated or name in _KEEP_DEVICE_AND_DTYPE or name.endswith("_")
    return is_kept and _has(model, node.func.value, target, depth)


def _targets(model: SemanticModel, node: cst.BaseExpression) -> list[str]:
    """The device and dtype that a conversion asks for."""
    if not isinstance(node, cst.Call) or (name := shapes.last_name(node.func)) not in effects.CONVERSIONS:
        return []
    if name in _DTYPES:
        return [f"torch.{_DTYPES[name]}"]
    options = (argument for argument in node.args if shapes.dotted(argument.keyword) != "non_blocking")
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
    bindings = model.flow.bindings(node) if isinstance(node, cst.Name | cst.Attribute) else ()
    places = "".join(f"{model.tree.span(binding.node).start}@" for binding in bindings)
    return shapes.string_value(node) or places + model.tree.text(node)
