"""The `.weight` and `.bias` of an object that only the code around it shows to be one of torch's layers."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes

WEIGHTS = ("weight", "bias")
_SIZES = names("in_features out_features in_channels out_channels")


def is_of_unknown_owner(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether it is the `.weight` or `.bias` of something whose class is out of sight."""
    if not isinstance(node, cst.Attribute) or node.attr.value not in WEIGHTS:
        return False
    classes = (owner.cls for owner in model.values.of(node.value).of_kind(Instance))
    return all(cls is None or cls.name == layers.MODULE for cls in classes) and not model.bindings(node)


def is_layer_weight(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether its owner was tested to be a layer with weights, or is asked for what such a layer has."""
    if not isinstance(node, cst.Attribute) or not is_of_unknown_owner(model, node):
        return False
    tree, owner = model.tree, model.tree.text(node.value)
    tests = [test for test, holds in model.guards.around(node) if holds and _names_a_layer(model, test)]
    if any(tree.text(part) == owner for test in tests for part in tree.walk(test, type(node.value))):
        return True
    function = model.scopes.function_around(node)

    def reads(attribute: str) -> list[cst.Attribute]:
        return [read for read in tree.attributes_named(attribute, function) if tree.text(read.value) == owner]

    uses_weight = any(nodes.last_name(tree.parent(read)) in ("data", "shape", "size") for read in reads("weight"))
    return uses_weight or (bool(tests) and any(map(reads, _SIZES)))


def _names_a_layer(model: SemanticModel, test: cst.BaseExpression) -> bool:
    parts = (*model.tree.walk(test, cst.Attribute), *model.tree.walk(test, cst.Name))
    return any(model.names.qualified(part) in layers.WEIGHTED_LAYERS - layers.RECURRENT_LAYERS for part in parts)
