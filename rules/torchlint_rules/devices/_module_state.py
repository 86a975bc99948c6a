"""Whether a module fails on inputs that are not where it is."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import DeviceKind, Instance, Tensor, Value
from torchlint.semantic.resolve.classes import Class

_MINDS_DEVICES = names("to cuda cpu type type_as device new_tensor")
_DEEPEST_CHILD = 4


def needs_moving(model: SemanticModel, value: Value, depth: int = _DEEPEST_CHILD) -> bool:
    """Whether it is, or computes with, a parameter or buffer. A scalar mixes with any device."""
    if isinstance(value, Tensor):
        return value.device_kind is DeviceKind.MODEL and value.rank != 0
    if not isinstance(value, Instance) or not value.is_module or not depth:
        return False
    if value.members:
        return any(needs_moving(model, member, depth - 1) for member in value.members)
    if value.name.startswith("torchaudio."):
        return value.name.rpartition(".")[2] in layers.BUFFERED_TRANSFORMS
    if value.cls is None or value.cls.is_outside:
        return model.summaries.weights.has_weights(value)
    sources = list(model.class_sources(value.cls))
    # It may move itself, its inputs, or each tensor as it is needed.
    if any(home.tree.named(word, node) for home, node in sources for word in _MINDS_DEVICES):
        return False
    if not value.cls.defines("forward"):
        return model.summaries.weights.has_weights(value)
    return any(_forward_uses_state(home, home.classes.of(node), node, depth) for home, node in sources)


def _forward_uses_state(model: SemanticModel, cls: Class, definition: cst.ClassDef, depth: int) -> bool:
    for read in model.tree.nodes(cst.Attribute, definition):
        own = model.classes.own_attribute(read)
        if own is None or not model.calls.in_forward(read) or model.guards.around(read):
            continue
        values = model.values.of(read)
        is_registered = values.is_module or model.values.attributes.registrations(cls, own[1])
        is_state = is_registered or any(tensor.is_parameter for tensor in values.of_kind(Tensor))
        if is_state and all(needs_moving(model, value, depth - 1) for value in values):
            return True
    return False
