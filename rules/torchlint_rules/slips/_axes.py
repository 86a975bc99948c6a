"""The axis that a softmax or a cross product without `dim` is probably meant to work on."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_LAST = -1
_SWAPS = names("transpose swapaxes swapdims")
_MOVES = names("movedim moveaxis")
_KEEP_AXES = (
    tensors.ELEMENTWISE_UNARY | tensors.CASTS | names("contiguous clone detach to cuda cpu dropout masked_fill")
)
_HAVE_CHANNELS = names("conv#d conv_transpose#d interpolate upsample max_pool#d avg_pool#d pixel_shuffle")
_CHANNEL_LAYERS = names(
    "Conv#d ConvTranspose#d BatchNorm2d BatchNorm3d InstanceNorm#d Upsample MaxPool#d AvgPool#d PixelShuffle",
    "torch.nn.",
)
_LONGEST_CHAIN = 8


def meant_axis(model: SemanticModel, source: cst.BaseExpression | None, depth: int = 0) -> int | None:
    """The last, unless `source` shows otherwise. None if it shows only that another may be meant.

    `source` is the input, or the layer before it in a `Sequential`.
    """
    if source is None or depth > _LONGEST_CHAIN:
        return _LAST
    tensor = model.values.of(source).tensor
    if tensor and tensor.rank in (1, 2) and not _is_rearranged(model, source):
        return _LAST
    axes = {_axis_after(model, origin, depth + 1) for origin in model.origins(source)}
    return axes.pop() if len(axes) == 1 else None


def _is_rearranged(model: SemanticModel, source: cst.BaseExpression) -> bool:
    calls = (origin for origin in model.origins(source) if isinstance(origin, cst.Call))
    return any(nodes.last_name(call.func) in _SWAPS | _MOVES for call in calls)


def _axis_after(model: SemanticModel, node: cst.BaseExpression, depth: int) -> int | None:
    if isinstance(node, cst.BinaryOperation) and not isinstance(node.operator, cst.MatrixMultiply):
        axes = {meant_axis(model, side, depth) for side in (node.left, node.right)} - {_LAST}
        return _LAST if not axes else axes.pop() if len(axes) == 1 else None
    if not isinstance(node, cst.Call):
        return _LAST
    name, arguments = nodes.last_name(node.func), [argument.value for argument in node.args]
    if isinstance(node.func, cst.Attribute) and not model.names.qualified(node.func):
        is_layer = model.values.of(node.func).is_module
        arguments = arguments if is_layer else [node.func.value, *arguments]
    instances = [layer for part in (node, node.func) for layer in model.values.of(part).of_kind(Instance)]
    if name in _HAVE_CHANNELS or any(_ends_with_channels(model, layer) for layer in instances):
        return None
    if name in _SWAPS | _MOVES:
        return _destination(arguments[1:], is_swap=name in _SWAPS)
    if name == "permute":
        return None
    if name in _KEEP_AXES or any(layer.name in layers.ELEMENTWISE_LAYERS for layer in instances):
        return meant_axis(model, arguments[0] if arguments else None, depth)
    return _LAST


def _destination(axes: list[cst.BaseExpression], *, is_swap: bool) -> int | None:
    """Where an axis that a variable names is put, as in `x.transpose(axis, 0)`."""
    numbers = [nodes.number_value(axis) for axis in axes]
    match numbers:
        case [None, int(place)]:
            return place
        case [int(place), None] if is_swap:
            return place
    return None


def _ends_with_channels(model: SemanticModel, layer: Instance) -> bool:
    if layer.name != "torch.nn.Sequential" or layer.creation is None:
        return layer.name in _CHANNEL_LAYERS
    members = (argument.value for argument in reversed(CallSite(layer.creation).positional))
    last = next((member for member in members if not is_elementwise_layer(model, member)), None)
    return last is not None and any(found.name in _CHANNEL_LAYERS for found in model.values.of(last).of_kind(Instance))


def is_elementwise_layer(model: SemanticModel, node: cst.BaseExpression) -> bool:
    return any(layer.name in layers.ELEMENTWISE_LAYERS for layer in model.values.of(node).of_kind(Instance))
