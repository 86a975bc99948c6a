"""The layers of torch's that need their inputs on the device of their weights."""

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import Instance


def is_weighted_layer(model: SemanticModel, callee: cst.BaseExpression, frame: Frame | None = None) -> bool:
    """Whether it is a layer of torch's that the module owns, and that uses its weights on all that it is given."""
    if model.calls.local_target(callee):
        return False
    if isinstance(callee, cst.Attribute) and callee.attr.value == "forward":
        callee = callee.value
        if model.call_to(callee, "builtins.super") and (method := model.classes.method_around(callee)):
            is_inherited = method.owner.inherited_owner_of("forward") is None
            return is_inherited and not method.owner.outside_bases.isdisjoint(layers.ALWAYS_WEIGHTED)
    instances = model.values.of(callee, frame).every(Instance)
    return bool(instances) and all(
        _uses_weights(model, layer) and not (layer.site and model.file_of(layer.site).calls.in_forward(layer.site))
        for layer in instances
    )


def is_some_torch_layer(model: SemanticModel, callee: cst.BaseExpression) -> bool:
    """Whether it is built from a class that is chosen as the code runs: `getattr(nn, kind)`, or one of two RNNs."""
    creations = model.origins(callee) if model.classes.own_attribute(callee) else [callee]
    if not all(isinstance(creation, cst.Call) for creation in creations):
        return False
    for cls in (cls for creation in creations for cls in model.origins(cst.ensure_type(creation, cst.Call).func)):
        site = model.call_to(cls, "builtins.getattr")
        name = model.names.qualified(site.positional[0].value if site and site.positional else cls)
        if not (name == "torch.nn" if site else name in layers.WEIGHTED_LAYERS):
            return False
    return True


def _uses_weights(model: SemanticModel, layer: Instance) -> bool:
    if layer.name == "torch.nn.Sequential" and layer.members:
        members = layer.members.every(Instance)
        first = next((member for member in members if member.name not in layers.STATELESS_LAYERS), None)
        return first is not None and _uses_weights(model, first)
    if layer.is_pretrained and layer.is_module and layer.name.startswith("transformers."):
        return layer.site is not None and CallSite(layer.site).omits("device_map")  # Its hooks move the inputs.
    cls = layer.cls
    if cls is None or cls.defines("forward") or cls.outside_bases.isdisjoint(layers.WEIGHTED_LAYERS):
        return False
    return model.summaries.weights.has_weights(layer)
