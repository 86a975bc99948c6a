"""The value of one expression, given those of its parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import DTYPES, ELEMENTWISE_UNARY, NUMPY_FACTORIES, TENSOR_VIEWS
from torchlint.semantic.infer.mappings import key_of, looked_up, mapping_of
from torchlint.semantic.infer.operations import combine, indexed
from torchlint.semantic.infer.torch_calls import TorchCalls
from torchlint.semantic.infer.values import (
    BOTTOM,
    FROM_INPUT,
    NUMBER,
    SOME,
    STRING,
    UNKNOWN,
    AbstractValue,
    Confidence,
    Container,
    Device,
    DeviceKind,
    Instance,
    Operand,
    Primitive,
    Tensor,
    Value,
    sequence_of,
)
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_NUMBERS = names("math.pi math.e math.inf math.nan numpy.pi numpy.inf torch.pi torch.inf")
_GIVE_NUMBERS = names("len int float bool round isinstance hasattr ord", "builtins.")
_KEEP_ITEMS = names("list tuple sorted reversed iter", "builtins.")
_TENSOR_ATTRIBUTES = {
    **dict.fromkeys(names("ndim requires_grad is_cuda is_cpu is_meta is_sparse"), NUMBER),
    "dtype": AbstractValue.of(Primitive.DTYPE),
    "shape": AbstractValue.of(Primitive.SHAPE),
}
_OPAQUE_ATTRIBUTES = {
    "dtype": AbstractValue.of(Primitive.DTYPE),
    "shape": AbstractValue.of(Primitive.SHAPE),
    "ndim": NUMBER,
}
# A longer table of literals is judged by its first rows.
_MOST_CONSTANTS = 200
_NO_ARITHMETIC = (cst.Is, cst.IsNot, cst.In, cst.NotIn)


class Expressions:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self.torch = TorchCalls(model)

    def evaluate(self, node: cst.BaseExpression, operand: Operand) -> AbstractValue:
        match node:
            case cst.Call():
                return self._call(node, operand)
            case cst.Attribute():
                owners = operand(node.value)
                if owners == UNKNOWN and (constant := self.constant(node)):
                    return constant
                return owners.map(lambda owner: self._attribute(owner, node.attr.value))
            case cst.Integer() | cst.Float() | cst.Imaginary():
                return NUMBER
            case cst.BinaryOperation():
                return self.arithmetic([operand(node.left), operand(node.right)])
            case cst.Subscript():
                return operand(node.value).map(lambda owner: self._subscript(owner, node, operand))
            case cst.SimpleString() | cst.ConcatenatedString() | cst.FormattedString():
                return STRING
            case cst.Tuple() | cst.List():
                if len(node.elements) > _MOST_CONSTANTS and not self._model.tree.nodes(cst.Name, node):
                    return sequence_of(iterated(_display(node.elements[:_MOST_CONSTANTS], operand)))
                return _display(node.elements, operand)
            case cst.UnaryOperation():
                return NUMBER if isinstance(node.operator, cst.Not) else self.arithmetic([operand(node.expression)])
            case cst.Comparison():
                if any(isinstance(link.operator, _NO_ARITHMETIC) for link in node.comparisons):
                    return NUMBER
                if nodes.is_none(node.left) or nodes.is_none(node.comparisons[0].comparator):
                    return NUMBER
                compared = self.arithmetic([operand(node.left), operand(node.comparisons[0].comparator)])
                return compared if compared.tensor or compared in (UNKNOWN, BOTTOM) else NUMBER
            case cst.IfExp():
                return AbstractValue.union([operand(node.body), operand(node.orelse)])
            case cst.BooleanOperation():
                left = operand(node.left)
                if isinstance(node.operator, cst.Or):
                    left = AbstractValue(value for value in left if value is not Primitive.NONE)
                return AbstractValue.union([left, operand(node.right)])
            case cst.NamedExpr():
                return operand(node.value)
            case cst.ListComp() | cst.GeneratorExp():
                return sequence_of(operand(node.elt))
            case cst.Dict():
                return mapping_of(
                    (key_of(each.key), operand(each.value)) if isinstance(each, cst.DictElement) else (None, UNKNOWN)
                    for each in node.elements
                )
            case cst.DictComp():
                return AbstractValue.of(Container((operand(node.value),), is_mapping=True))
        return UNKNOWN

    def constant(self, node: cst.Name | cst.Attribute) -> AbstractValue | None:
        """The value of a library's constant."""
        name = self._model.names.qualified(node)
        return AbstractValue.of(Primitive.DTYPE) if name in DTYPES else NUMBER if name in _NUMBERS else None

    def arithmetic(self, operands: Sequence[AbstractValue]) -> AbstractValue:
        if not all(operands):
            return BOTTOM
        if any(each.is_mapping for values in operands for each in values.every(Container)):
            return UNKNOWN
        if any(values.every(Container) for values in operands):
            joined = (each.any_item for values in operands for each in values.of_kind(Container))
            others = (
                values for values in operands if not values.every(Container) and not values.is_just(Primitive.NUMBER)
            )
            return sequence_of(AbstractValue.union([*joined, *map(iterated, others)]))
        if tensor := combine(operands):
            return AbstractValue.of(tensor)
        for kind in (Primitive.STRING, Primitive.SHAPE, Primitive.ARRAY):
            if any(values.is_just(kind) for values in operands):
                return AbstractValue.of(kind)
        return NUMBER if all(values.is_just(Primitive.NUMBER, Primitive.NONE) for values in operands) else UNKNOWN

    def _attribute(self, owner: Value, name: str) -> AbstractValue:
        if isinstance(owner, Instance):
            return self._model.values.attributes.of(owner, name)
        if isinstance(owner, Tensor):
            if name == "device":
                return AbstractValue.of(Device(owner.device_kind))
            if name in TENSOR_VIEWS:
                return AbstractValue.of(owner.with_rank(owner.rank))
            return _TENSOR_ATTRIBUTES.get(name) or (FROM_INPUT if _may_be_container(owner) else UNKNOWN)
        if isinstance(owner, Container) and owner.is_exact and name in ("values", "indices"):
            return owner.at(0)
        if isinstance(owner, Device) and name == "type":
            return STRING
        return BOTTOM if owner is Primitive.NONE else _OPAQUE_ATTRIBUTES.get(name, UNKNOWN)

    def _subscript(self, owner: Value, node: cst.Subscript, operand: Operand) -> AbstractValue:
        if isinstance(owner, Tensor):
            return indexed(owner, node, operand)
        index = node.slice[0].slice
        if not isinstance(index, cst.Index):
            if isinstance(owner, Container):
                return sequence_of(owner.any_item)
            return BOTTOM if owner is Primitive.NONE else AbstractValue.of(owner)
        position = nodes.number_value(index.value)
        if isinstance(owner, Container) and owner.is_mapping:
            return looked_up(owner, key_of(node)) or UNKNOWN
        if isinstance(owner, Container):
            return owner.at(position if isinstance(position, int) else None) or UNKNOWN
        return (owner.members or UNKNOWN) if isinstance(owner, Instance) else iterated(AbstractValue.of(owner))

    def _call(self, node: cst.Call, operand: Operand) -> AbstractValue:
        name = self._model.names.qualified(node.func) or ""
        if name in _GIVE_NUMBERS or name.startswith("math."):
            return NUMBER
        if name.startswith("builtins."):
            return self._builtin(name, node, operand)
        if name.startswith("numpy.") and _gives_array(name, CallSite(node), operand):
            return AbstractValue.of(Primitive.ARRAY)
        if name in layers.MODULE_DECORATORS and node.args:
            return operand(node.args[0].value)
        if name == "typing.cast" and len(node.args) == 2:
            return operand(node.args[1].value)
        return self.torch.result(node, name, operand)

    def _builtin(self, name: str, node: cst.Call, operand: Operand) -> AbstractValue:
        if name == "builtins.range":
            return sequence_of(NUMBER)
        if name == "builtins.str":
            return STRING
        if name == "builtins.dict" and node.args and all(each.keyword for each in node.args):
            return mapping_of((repr(each.keyword.value), operand(each.value)) for each in node.args if each.keyword)
        given = [operand(argument.value) for argument in node.args if not argument.keyword and not argument.star]
        if not given or len(given) < sum(argument.keyword is None for argument in node.args):
            return UNKNOWN
        items = [iterated(values) for values in given]
        if name in _KEEP_ITEMS:
            return sequence_of(items[0])
        match name.removeprefix("builtins."):
            case "enumerate":
                return sequence_of(AbstractValue.of(Container((NUMBER, items[0]), True)))
            case "zip":
                return sequence_of(AbstractValue.of(Container(tuple(items), True)))
            case "next":
                return items[0]
            case "abs":
                return given[0]
            case "min" | "max" if len(given) > 1:
                return NUMBER if any(values.is_just(Primitive.NUMBER) for values in given) else UNKNOWN
            case "sum" if items[0].is_tensor(Confidence.LIKELY) or items[0].is_just(Primitive.NUMBER):
                return self.arithmetic(items[:1])
        return UNKNOWN


def _gives_array(name: str, site: CallSite, operand: Operand) -> bool:
    if name.startswith("numpy.random.") and (size := site.value("size")):
        return not nodes.is_none(size)
    if name.removeprefix("numpy.") in ELEMENTWISE_UNARY and (first := site.value(None, 0)):
        return operand(first).is_just(Primitive.ARRAY)
    return name in NUMPY_FACTORIES


def _may_be_container(tensor: Tensor) -> bool:
    return tensor.confidence < Confidence.PROVEN and tensor.device_kind is DeviceKind.MODEL


def _display(elements: Sequence[cst.BaseElement], operand: Operand) -> AbstractValue:
    if any(isinstance(element, cst.StarredElement) for element in elements):
        items = (
            iterated(operand(each.value)) if isinstance(each, cst.StarredElement) else operand(each.value)
            for each in elements
        )
        return sequence_of(AbstractValue.union(items))
    return AbstractValue.of(Container(tuple(operand(element.value) for element in elements), True))


def iterated(values: AbstractValue) -> AbstractValue:
    """The values that a loop over `values` gets."""
    return unpacked(values, 0, any_position=True)


def unpacked(values: AbstractValue, index: int | None, *, any_position: bool = False) -> AbstractValue:
    """The values at one place in an unpacking. An `index` of None is a starred target."""
    if index is None:
        return sequence_of(iterated(values))

    def item(value: Value) -> AbstractValue:
        if isinstance(value, Container):
            return UNKNOWN if value.is_mapping else value.at(None if any_position else index)
        if isinstance(value, Tensor):
            if _may_be_container(value):
                return AbstractValue.of(
                    replace(
                        value, rank=None, confidence=Confidence.POSSIBLE if any_position or index else value.confidence
                    )
                )
            return AbstractValue.of(value.with_rank(value.rank - 1 if value.rank and value.rank != SOME else None))
        if isinstance(value, Instance) and value.members and not value.name.endswith("Dict"):
            return value.members
        return NUMBER if value is Primitive.SHAPE else BOTTOM if value is Primitive.NONE else UNKNOWN

    return values.map(item)
