"""Indexing that copies a tensor's elements instead of giving a view of them.

    t[1:], t[0]                # views
    t[t > 0], t[[0, 2]]        # copies: the index is a mask, or a list or tensor of positions

An index counts as one of those only if it is at all its sources, in any file.
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import dtypes
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Confidence, Container, Primitive, Tensor
from torchlint.syntax import nodes

_GIVE_MASKS = dtypes.GIVE_MASKS | {"bool"}
_VIEWS = names("detach flatten permute reshape squeeze t transpose unsqueeze view")
_DEEPEST_MASK = 4


def copy_behind(model: SemanticModel, node: cst.BaseExpression) -> cst.Subscript | None:
    """The indexing that made the temporary copy which `node` is, or is a view of: `t[mask]` in `t[mask].data`."""
    while True:
        match node:
            case cst.Subscript() if is_copy(model, node):
                return node
            case cst.Subscript() | cst.Attribute(attr=cst.Name("data" | "T")):
                node = node.value
            case cst.Call(func=cst.Attribute(value=owner, attr=method)) if method.value in _VIEWS:
                node = owner
            case _:
                return None


def is_copy(model: SemanticModel, node: cst.Subscript) -> bool:
    indices = (element.slice.value for element in node.slice if isinstance(element.slice, cst.Index))
    selecting = [index for index in indices if nodes.literal(index) is ... and _selects(model, Place(index))]
    if not selecting:
        return False
    owner = model.flow.value_at_sources(node.value)
    is_scalar = model.values.of(selecting[0]).is_just(Primitive.NUMBER)
    if owner.is_tensor(Confidence.PROVEN if is_scalar else Confidence.LIKELY):
        return True
    # A list or a dict takes a bool, and `~i`, but no tensor of many elements and no comparison with itself.
    may_be_tensor = all(isinstance(value, Tensor) or value in (Primitive.UNKNOWN, Primitive.NONE) for value in owner)
    return may_be_tensor and model.uses_torch and any(_needs_array(model, index, node.value) for index in selecting)


def _selects(model: SemanticModel, index: Place, depth: int = 0) -> bool:
    """Whether it is a mask, or a list or tensor of positions."""
    return depth < _DEEPEST_MASK and all(_makes_selection(model, source, depth) for source in model.flow.sources(index))


def _makes_selection(model: SemanticModel, source: Place, depth: int) -> bool:
    node = source.node
    values = model.file_of(node).values.of(node, source.frame)
    match node:
        case cst.Comparison():
            return True
        case cst.UnaryOperation(operator=cst.BitInvert()):
            return not values.is_just(Primitive.NUMBER)
        case cst.BinaryOperation(operator=cst.BitAnd() | cst.BitOr() | cst.BitXor()):
            return any(_selects(model, source.then(side), depth + 1) for side in (node.right, node.left))
        case cst.List():
            # A list with a slice, None or `...` in it is read as a tuple.
            items = (source.then(element.value) for element in node.elements)
            return bool(node.elements) and not any(_may_be_slice(model, item) for item in items)
        case cst.ListComp():
            return all(items.any_item.is_just(Primitive.NUMBER) for items in values.of_kind(Container))
        case cst.Call() if nodes.last_name(node.func) in _GIVE_MASKS and values.tensor:
            return True
    return values.is_tensor() and all(made.has_dimensions or made.dtype == "bool" for made in values.of_kind(Tensor))


def _may_be_slice(model: SemanticModel, item: Place) -> bool:
    return any(
        isinstance(node, cst.Ellipsis) or nodes.is_none(node) or model.file_of(node).call_to(node, "builtins.slice")
        for node in (source.node for source in model.flow.sources(item))
    )


def _needs_array(model: SemanticModel, index: cst.BaseExpression, owner: cst.BaseExpression) -> bool:
    tensor = model.values.of(index).tensor
    if tensor and tensor.has_dimensions:
        return True
    indexed = model.flow.identities(owner)
    return any(
        isinstance(source.node, cst.Comparison) and indexed & model.flow.identities(source.node.left, source.frame)
        for source in model.flow.sources(index)
    )
