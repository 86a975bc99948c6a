"""The axis that a softmax or a cross product without `dim` is probably meant to work on.

    F.softmax(scores)                       # the last, as nothing shows otherwise
    F.softmax(scores.transpose(axis, 0))    # 0, where the chosen axis was put
    F.softmax(conv(image))                  # unknown: the channels may be meant

The input is followed back, into any file, through the operations that leave the axes in place.
"""

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes

LAST = -1
_SWAPS = names("transpose swapaxes swapdims")
_REARRANGE = _SWAPS | names("movedim moveaxis")
_KEEP_AXES = (
    tensors.ELEMENTWISE_UNARY | tensors.CASTS | names("contiguous clone detach to cuda cpu dropout masked_fill")
)
_HAVE_CHANNELS = names("conv#d conv_transpose#d interpolate upsample max_pool#d avg_pool#d pixel_shuffle")
_CHANNEL_LAYERS = names(
    "Conv#d ConvTranspose#d BatchNorm2d BatchNorm3d InstanceNorm#d Upsample MaxPool#d AvgPool#d PixelShuffle",
    "torch.nn.",
)
_MOST_OPERATIONS = 100


class MeantAxis:
    """One question. It remembers the operations that it has seen, so a loop or a residual is read once."""

    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._after: dict[object, int | None] = {}

    def of(self, place: Place) -> int | None:
        """The last, unless the value shows otherwise. None if it shows only that another may be meant.

        `place` is the input, or the layer before it in a `Sequential`.
        """
        tensor = self._model.value_at(place).tensor
        sources = self._model.flow.sources(place)
        is_rearranged = any(nodes.last_name(getattr(source.node, "func", None)) in _REARRANGE for source in sources)
        if tensor and tensor.rank in (1, 2) and not is_rearranged:
            return LAST
        for source in sources:
            if (key := (source.node, source.frame)) not in self._after:
                self._after[key] = LAST
                self._after[key] = self._made_by(source) if len(self._after) < _MOST_OPERATIONS else None
        return _only({self._after[source.node, source.frame] for source in sources})

    def _made_by(self, source: Place) -> int | None:
        node, file = source.node, self._model.file_of(source.node)
        if isinstance(node, cst.BinaryOperation) and not isinstance(node.operator, cst.MatrixMultiply):
            return _only({self.of(source.then(side)) for side in (node.left, node.right)} - {LAST} or {LAST})
        if not isinstance(node, cst.Call):
            return LAST
        name, operands = nodes.last_name(node.func), [argument.value for argument in node.args]
        made, called = (file.values.of(part, source.frame) for part in (node, node.func))
        if isinstance(node.func, cst.Attribute) and not file.names.qualified(node.func) and not called.is_module:
            operands.insert(0, node.func.value)
        modules = [*made.of_kind(Instance), *called.of_kind(Instance)]
        if name in _HAVE_CHANNELS or name == "permute" or any(map(self._ends_with_channels, modules)):
            return None
        if name in _REARRANGE:
            return _destination(operands[1:], is_swap=name in _SWAPS)
        keeps_axes = name in _KEEP_AXES or any(module.name in layers.ELEMENTWISE_LAYERS for module in modules)
        return self.of(source.then(operands[0])) if keeps_axes and operands else LAST

    def _ends_with_channels(self, layer: Instance) -> bool:
        if layer.name != "torch.nn.Sequential" or layer.site is None:
            return layer.name in _CHANNEL_LAYERS
        file = self._model.file_of(layer.site)
        last = last_shaping_layer(file, [argument.value for argument in CallSite(layer.site).positional])
        return last is not None and any(made.name in _CHANNEL_LAYERS for made in file.values.of(last).of_kind(Instance))


def last_shaping_layer(file: SemanticModel, stack: list[cst.BaseExpression]) -> cst.BaseExpression | None:
    """The last of a `Sequential`'s layers that decides what the axes are."""
    for layer in reversed(stack):
        if not any(made.name in layers.ELEMENTWISE_LAYERS for made in file.values.of(layer).of_kind(Instance)):
            return layer
    return None


def _destination(axes: list[cst.BaseExpression], *, is_swap: bool) -> int | None:
    """Where an axis that a variable names is put, as in `x.transpose(axis, 0)`."""
    match [nodes.number_value(axis) for axis in axes]:
        case [None, int(position)]:
            return position
        case [int(position), None] if is_swap:
            return position
    return None


def _only(axes: set[int | None]) -> int | None:
    return axes.pop() if len(axes) == 1 else None
