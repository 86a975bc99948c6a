"""The sizes of input tensors from which a Python number is computed.

    batch, _, height, width = x.shape
    rows = int(height / 2)    # the argument is computed from a *size*: axis 2 of `x`

It is a backward search, through value flow and arithmetic. What the search doesn't reach is no size.
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._captured import Recording
from torchlint_rules.capture._computations import operands, runs_a_module

_BUDGET = 200
_FIXED_AXES = {
    **dict.fromkeys(names("Linear LayerNorm RMSNorm", "torch.nn."), -1),
    **dict.fromkeys(names("Conv#d ConvTranspose#d BatchNorm#d GroupNorm", "torch.nn."), 1),
}
"""The axis of a layer's input and output that its weights decide."""


class Size(NamedTuple):
    tensor: Place
    axis: int | None
    """None if it is unknown, or not just one."""
    rank: int | None = None


def sizes_behind(recording: Recording, number: Place) -> Iterator[Size]:
    search = recording.model.flow.backward(number, through=recording.arguments, fields=False, budget=_BUDGET)
    for place in search:
        home = recording.model.file_of(place.node)
        if size := size_read_at(home, place):
            yield size
            search.prune()
        elif runs_a_module(home, place.node) or (place.frame is None and not recording.has(place.node)):
            search.prune()
        elif not place.path:
            for operand in operands(place.node):
                search.add(place.then(operand))


def size_read_at(model: SemanticModel, place: Place) -> Size | None:
    """For `t.size(0)`, `t.numel()`, and `t.shape` or `t.size()` of which the search wants an item."""
    match place.node:
        case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(value="numel" | "nelement"))):
            return Size(place.then(owner, ()), None)
        case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(value="size")), args=[_]) as call:
            given = CallSite(call).value("dim", 0)
            axis = model.values.of(given, place.frame).literal if given else None
            return Size(place.then(owner, ()), axis if isinstance(axis, int) else None)
        case (
            cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(value="size")), args=[])
            | cst.Attribute(value=owner, attr=cst.Name(value="shape"))
        ) if len(place.path) == 1:
            return _item_of_shape(model, place, place.then(owner, ()))
    return None


def _item_of_shape(model: SemanticModel, shape: Place, tensor: Place) -> Size:
    axis, user = shape.path[0].name, model.tree.parent(shape.node)
    if not isinstance(axis, int) or (isinstance(user, cst.Subscript) and isinstance(user.slice[0].slice, cst.Slice)):
        return Size(tensor, None)
    targets = user.targets[0].target if isinstance(user, cst.Assign) else None
    return Size(tensor, axis, len(targets.elements) if isinstance(targets, cst.Tuple | cst.List) else None)


def is_fixed_by_a_layer(model: SemanticModel, size: Size) -> bool:
    """Whether it is the width of a tensor that a layer with weights takes or gives, and so the same for all inputs."""
    axes = {size.axis, size.axis - size.rank} if size.axis is not None and size.rank else {size.axis}
    for place in model.flow.backward(size.tensor, fields=False, budget=_BUDGET):
        home = model.file_of(place.node)
        uses = (use for binding in home.bindings(place.node) for use in home.reads(binding))
        calls = (call for call in (place.node, *map(home.tree.call_given, uses)) if isinstance(call, cst.Call))
        for call in calls if not place.path else ():
            layers = home.values.of(call.func, place.frame).every(Instance)
            if layers and all(layer.name in _FIXED_AXES and _FIXED_AXES[layer.name] in axes for layer in layers):
                return True
    return False
