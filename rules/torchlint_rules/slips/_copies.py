"""Indexing that copies a tensor's elements instead of giving a view of them."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Confidence, Container, Primitive, Tensor
from torchlint.syntax import nodes

_GIVE_MASKS = names(
    "bool eq ne lt le gt ge isclose isfinite isinf isnan logical_and logical_not logical_or logical_xor"
)
_VIEWS = names("detach flatten permute reshape squeeze t transpose unsqueeze view")


class Copies:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def behind(self, node: cst.BaseExpression) -> cst.Subscript | None:
        """The indexing that made the temporary copy which `node` is, or is a view of: `t[mask]` in `t[mask].data`."""
        while True:
            match node:
                case cst.Subscript() if self._copies(node):
                    return node
                case cst.Subscript() | cst.Attribute(attr=cst.Name("data" | "T")):
                    node = node.value
                case cst.Call(func=cst.Attribute(value=owner, attr=method)) if method.value in _VIEWS:
                    node = owner
                case _:
                    return None

    def _copies(self, node: cst.Subscript) -> bool:
        indices = [each.slice.value for each in node.slice if isinstance(each.slice, cst.Index)]
        selectors = [index for index in indices if all(map(self._selects, self._model.origins(index)))]
        if not selectors:
            return False
        owner = self._model.values.of(node.value)
        is_scalar = self._model.values.of(selectors[0]).is_just(Primitive.NUMBER)
        if owner.is_tensor(Confidence.PROVEN if is_scalar else Confidence.LIKELY):
            return True
        # A list or a dict takes a bool, and `~i`, but no tensor of many elements and no comparison with itself.
        may_be_tensor = all(isinstance(each, Tensor) or each in (Primitive.UNKNOWN, Primitive.NONE) for each in owner)
        return may_be_tensor and self._model.uses_torch and any(self._needs_array(each, node) for each in selectors)

    def _selects(self, index: cst.BaseExpression) -> bool:
        """Whether it is a mask, or a list or tensor of positions."""
        values = self._model.values.of(index)
        match index:
            case cst.Comparison():
                return True
            case cst.UnaryOperation(operator=cst.BitInvert()):
                return not values.is_just(Primitive.NUMBER)
            case cst.BinaryOperation(operator=cst.BitAnd() | cst.BitOr() | cst.BitXor()):
                sides = (self._model.origins(side) for side in (index.left, index.right))
                return any(all(map(self._selects, origins)) for origins in sides)
            case cst.List():
                # A list with a slice, None or `...` in it is read as a tuple.
                return bool(index.elements) and not any(self._may_be_slice(each.value) for each in index.elements)
            case cst.ListComp():
                return all(each.any_item.is_just(Primitive.NUMBER) for each in values.of_kind(Container))
            case cst.Call() if nodes.last_name(index.func) in _GIVE_MASKS and values.tensor:
                return True
        return values.is_tensor() and all(each.has_dimensions for each in values.of_kind(Tensor))

    def _may_be_slice(self, element: cst.BaseExpression) -> bool:
        return any(
            isinstance(each, cst.Ellipsis) or nodes.is_none(each) or self._model.call_to(each, "builtins.slice")
            for each in self._model.origins(element)
        )

    def _needs_array(self, index: cst.BaseExpression, node: cst.Subscript) -> bool:
        tensor, name = self._model.values.of(index).tensor, nodes.dotted(node.value)
        if tensor and tensor.has_dimensions:
            return True
        return name is not None and any(
            isinstance(each, cst.Comparison) and nodes.dotted(each.left) == name for each in self._model.origins(index)
        )
