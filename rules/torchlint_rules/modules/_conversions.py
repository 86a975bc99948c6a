"""Whether a move or a cast has nothing to do, because its tensor is on that device or of that dtype already.

    nn.Parameter(torch.ones(2, device=device)).to(device)    # returns the parameter itself

This is a must analysis: every way back from the tensor has to end at an expression that asks for the same.
"""

from collections.abc import Hashable
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import effects, layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes

_DTYPES = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}
_FLOAT_FACTORIES = names("zeros ones empty rand randn eye linspace Tensor FloatTensor", "torch.")
_KEEP_DTYPE = effects.RESHAPES | tensors.LIKE_FACTORIES | tensors.ELEMENTWISE_UNARY | names("clone detach contiguous")


class _Target(NamedTuple):
    """A device or a dtype. Two ways to write the same one are equal."""

    is_dtype: bool
    identity: Hashable


def is_redundant(model: SemanticModel, conversion: Place) -> bool:
    call, wanted = conversion.node, _targets(model, conversion)
    if not wanted or not isinstance(call, cst.Call) or not isinstance(call.func, cst.Attribute):
        return False
    tensor = Place(call.func.value, frame=conversion.frame)
    return CallSite(call).omits("copy") and all(_has(model, tensor, target) for target in wanted)


def _has(model: SemanticModel, tensor: Place, target: _Target) -> bool:
    search = model.flow.backward(tensor, fields=False)
    is_settled = False
    for place in search:
        operands = None if place.path else _inherits_from(model, place, target)
        if operands is not None:
            is_settled |= not operands
            search.prune()
            for operand in operands:
                search.add(place.then(operand))
    return search.is_complete and is_settled and not search.sources


def _inherits_from(model: SemanticModel, place: Place, target: _Target) -> list[cst.BaseExpression] | None:
    """The operands that must have `target` for an operation's result to. None if that isn't enough."""
    home, node = model.file_of(place.node), place.node
    if isinstance(node, cst.BinaryOperation):
        sides = (node.left, node.right)
        return [side for side in sides if not home.values.of(side, place.frame).is_just(Primitive.NUMBER)] or None
    if isinstance(node, cst.Subscript):
        return [node.value] if home.values.of(node.value, place.frame).tensor else None
    if not isinstance(node, cst.Call):
        return None
    site, qualified, name = CallSite(node), home.names.qualified(node.func) or "", nodes.last_name(node.func) or ""
    option = site.value("dtype" if target.is_dtype else "device")
    if qualified in layers.PARAMETERS:
        source = site.value("data", 0)
    elif target in (given := _targets(model, place)) or option:
        return [] if target in given or (option and target == _target(model, place.then(option))) else None
    elif qualified in _FLOAT_FACTORIES:
        return [] if target == _Target(True, "float32") and site.omits("dtype") else None
    elif not _keeps(name, given, target):
        return None
    elif qualified.startswith("torch."):
        source = site.value("input", 0)
    else:
        source = node.func.value if isinstance(node.func, cst.Attribute) else None
    return [source] if source else None


def _keeps(operation: str, given: list[_Target], target: _Target) -> bool:
    """Whether the result of an operation, which converts to `given`, has `target` if its operand has."""
    if not target.is_dtype:
        is_cast = operation in tensors.CASTS or (bool(given) and all(other.is_dtype for other in given))
        return is_cast or operation in _KEEP_DTYPE or operation in tensors.OPERATIONS or operation.endswith("_")
    return operation in _KEEP_DTYPE or operation in ("cuda", "xpu") or operation.endswith("_")


def _targets(model: SemanticModel, place: Place) -> list[_Target]:
    """The device and dtype that a conversion asks for."""
    call = place.node
    if not isinstance(call, cst.Call) or (name := nodes.last_name(call.func)) not in effects.CONVERSIONS:
        return []
    if name in _DTYPES:
        return [_Target(True, _DTYPES[name])]
    options = (argument.value for argument in call.args if nodes.dotted(argument.keyword) != "non_blocking")
    given = [_target(model, place.then(option)) for option in options]
    if name in ("to", "type", "type_as"):
        return given
    return [_Target(False, (name, *given) if given else name)]


def _target(model: SemanticModel, option: Place) -> _Target:
    source, *others = model.flow.sources(Place(option.node, frame=option.frame), fields=False)
    home, node = model.file_of(source.node), source.node
    if not others:
        if (device := home.call_to(node, "torch.device")) and len(device.node.args) == 1:
            return _target(model, source.then(device.node.args[0].value))
        if isinstance(node, cst.Call) and not node.args and (getter := home.names.qualified(node.func)):
            return _Target(getter.endswith("dtype"), getter)
        if (qualified := home.names.qualified(node) or "").startswith("torch."):
            name = qualified.removeprefix("torch.")
            return _Target(True, _DTYPES.get(name, name))
        if isinstance(literal := nodes.literal(node), str | int):
            return _Target(False, literal)
    is_dtype = (nodes.last_name(node) or "").endswith("dtype")
    return _Target(is_dtype, model.file_of(option.node).flow.identities(option.node, option.frame))
