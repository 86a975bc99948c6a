"""Transfer functions: the value of one expression, given those of its parts."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from torchlint.knowledge import flows, layers
from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import DTYPES, ELEMENTWISE_UNARY, NUMPY_FACTORIES, TENSOR_VIEWS
from torchlint.semantic.infer.containers import (
    display,
    entries_of,
    iterated,
    key_of,
    looked_up,
    mapping_of,
    may_be_container,
    merged,
)
from torchlint.semantic.infer.evidence import Evidence
from torchlint.semantic.infer.operations import combine, indexed
from torchlint.semantic.infer.tensor_types import TensorTypes
from torchlint.semantic.infer.torch_calls import TorchCalls
from torchlint.semantic.infer.values import (
    BOTTOM,
    FROM_INPUT,
    NONE,
    NUMBER,
    STRING,
    UNKNOWN,
    AbstractValue,
    Confidence,
    Container,
    Device,
    Instance,
    Operand,
    Primitive,
    Tensor,
    Value,
    sequence_of,
)
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.records import makes_mapping
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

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
_FOLDS: dict[type[cst.CSTNode], Callable[..., Any]] = {
    cst.Add: operator.add,
    cst.Subtract: operator.sub,
    cst.Multiply: operator.mul,
    cst.Divide: operator.truediv,
    cst.FloorDivide: operator.floordiv,
    cst.Power: lambda base, exponent: math.pow(base, exponent) if abs(exponent) > 64 else base**exponent,
    cst.Minus: operator.neg,
    cst.Plus: operator.pos,
}
# A longer table of literals is judged by its first rows.
_ROWS_OF_A_TABLE = 200
_LARGEST_CONSTANT = 1 << 256
_LITERALS = frozenset({cst.Integer, cst.Float, cst.SimpleString})
_KEYWORDS = {"None": NONE, "True": AbstractValue.constant(True), "False": AbstractValue.constant(False)}
_NO_ARITHMETIC = (cst.Is, cst.IsNot, cst.In, cst.NotIn)


class Expressions:
    def __init__(
        self, file: ResolvedFile, evidence: Evidence, attribute_of: Callable[[Instance, str], AbstractValue]
    ) -> None:
        self._file = file
        self._attribute_of = attribute_of
        self.types = TensorTypes(file)
        self.torch = TorchCalls(file, evidence)

    def evaluate(self, node: cst.BaseExpression, operand: Operand) -> AbstractValue:
        return self.types.refined(node, self._untyped(node, operand), operand)

    def _untyped(self, node: cst.BaseExpression, operand: Operand) -> AbstractValue:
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
                left, right = operand(node.left), operand(node.right)
                if isinstance(node.operator, cst.BitOr) and (mapping := merged([left, right])):
                    return mapping
                return _folded(node.operator, left, right) or self.arithmetic([left, right])
            case cst.Subscript():
                return operand(node.value).map(lambda owner: self._subscript(owner, node, operand))
            case cst.SimpleString() | cst.ConcatenatedString() | cst.FormattedString():
                return STRING
            case cst.Tuple() | cst.List():
                is_table = len(node.elements) > _ROWS_OF_A_TABLE and not self._file.tree.nodes(cst.Name, node)
                return display(node.elements[:_ROWS_OF_A_TABLE] if is_table else node.elements, operand)
            case cst.UnaryOperation(operator=cst.Not()):
                return NUMBER
            case cst.UnaryOperation():
                value = operand(node.expression)
                return _folded(node.operator, value) or self.arithmetic([value])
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
                return mapping_of(entry for element in node.elements for entry in entries_of(element, operand))
            case cst.DictComp():
                return AbstractValue.of(Container((operand(node.value),), is_mapping=True))
        return UNKNOWN

    def constant(self, node: cst.Name | cst.Attribute) -> AbstractValue | None:
        """The value of a library's constant."""
        name = self._file.names.qualified(node)
        return AbstractValue.of(Primitive.DTYPE) if name in DTYPES else NUMBER if name in _NUMBERS else None

    def arithmetic(self, operands: Sequence[AbstractValue]) -> AbstractValue:
        if not all(operands):
            return BOTTOM
        if any(container.is_mapping for values in operands for container in values.every(Container)):
            return UNKNOWN
        if any(values.every(Container) for values in operands):
            joined = (container.any_item for values in operands for container in values.of_kind(Container))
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
            return self._attribute_of(owner, name)
        if isinstance(owner, Tensor):
            if name == "device":
                return AbstractValue.of(Device(owner.device_kind))
            if name in TENSOR_VIEWS:
                return AbstractValue.of(owner.with_rank(owner.rank))
            return _TENSOR_ATTRIBUTES.get(name) or (FROM_INPUT if may_be_container(owner) else UNKNOWN)
        if isinstance(owner, Container) and not owner.is_mapping and name in owner.keys:
            return owner.at(owner.keys.index(name))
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
            return BOTTOM if owner is Primitive.NONE else AbstractValue.of(owner).without_constants()
        if isinstance(owner, Container) and owner.is_mapping:
            return looked_up(owner, key_of(node)) or UNKNOWN
        if isinstance(owner, Container):
            position = operand(index.value).literal
            return owner.at(position if isinstance(position, int) else None) or UNKNOWN
        return (owner.members or UNKNOWN) if isinstance(owner, Instance) else iterated(AbstractValue.of(owner))

    def _call(self, node: cst.Call, operand: Operand) -> AbstractValue:
        name = self._file.names.qualified(node.func) or ""
        if name in ("builtins.int", "builtins.float") and len(node.args) == 1:
            return _converted(int if name == "builtins.int" else float, operand(node.args[0].value))
        if name in _GIVE_NUMBERS or name.startswith("math."):
            return NUMBER
        if name and makes_mapping(self._file, node) and (mapping := self._mapping(node, operand)):
            return mapping
        if name.startswith("builtins."):
            return self._builtin(name, node, operand)
        if name.startswith("numpy.") and _gives_array(name, CallSite(node), operand):
            return AbstractValue.of(Primitive.ARRAY)
        if name in layers.MODULE_DECORATORS and node.args:
            return operand(node.args[0].value)
        if name in flows.IDENTITIES and len(node.args) == flows.IDENTITIES[name] + 1:
            return operand(node.args[-1].value)
        if name in flows.PROGRESS_BARS and node.args and not node.args[0].keyword:
            return operand(node.args[0].value) if operand(node.args[0].value).every(Container) else UNKNOWN
        return self.torch.result(node, name, operand)

    def _mapping(self, call: cst.Call, operand: Operand) -> AbstractValue | None:
        """`dict(...)`, given keywords or other mappings."""
        given = [
            mapping_of([(repr(argument.keyword.value), operand(argument.value))])
            if argument.keyword
            else operand(argument.value)
            for argument in call.args
        ]
        return merged(given)

    def _builtin(self, name: str, node: cst.Call, operand: Operand) -> AbstractValue:
        if name == "builtins.range":
            return sequence_of(NUMBER)
        if name == "builtins.str":
            return STRING
        if name == "builtins.getattr" and len(node.args) == 2:
            attribute = operand(node.args[1].value).literal
            owners = operand(node.args[0].value) if isinstance(attribute, str) else UNKNOWN
            return owners.map(lambda owner: self._attribute(owner, str(attribute)))
        given = [operand(argument.value) for argument in node.args if not argument.keyword and not argument.star]
        if not given or len(given) < sum(argument.keyword is None for argument in node.args):
            return UNKNOWN
        items = [iterated(values) for values in given]
        if name in flows.SEQUENCE_COPIES and all(
            container.is_exact for container in given[0].every(Container) or [Container(())]
        ):
            return given[0]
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
                return given[0].without_constants()
            case "min" | "max" if len(given) > 1:
                return NUMBER if any(values.is_just(Primitive.NUMBER) for values in given) else UNKNOWN
            case "sum" if items[0].is_tensor(Confidence.LIKELY) or items[0].is_just(Primitive.NUMBER):
                return self.arithmetic(items[:1])
        return UNKNOWN


def literal_value(node: cst.BaseExpression) -> AbstractValue | None:
    if type(node) is cst.Name:
        return _KEYWORDS.get(node.value)
    if type(node) not in _LITERALS:
        return None
    value = nodes.literal(node)
    return AbstractValue.constant(value) if isinstance(value, int | float | str) else None


def _folded(operation: cst.CSTNode, *operands: AbstractValue) -> AbstractValue | None:
    """Arithmetic on constant numbers."""
    numbers = [value.literal for value in operands]
    if type(operation) not in _FOLDS or not all(isinstance(number, int | float) for number in numbers):
        return None
    try:
        result = _FOLDS[type(operation)](*numbers)
    except (ArithmeticError, ValueError):
        return None
    is_usable = isinstance(result, float) or (isinstance(result, int) and abs(result) < _LARGEST_CONSTANT)
    return AbstractValue.constant(result) if is_usable and not math.isnan(result) else None


def _converted(kind: type[int | float], value: AbstractValue) -> AbstractValue:
    try:
        result = math.nan if value.literal is None else kind(value.literal)
    except (ArithmeticError, ValueError):
        return NUMBER
    return NUMBER if isinstance(result, float) and math.isnan(result) else AbstractValue.constant(result)


def _gives_array(name: str, site: CallSite, operand: Operand) -> bool:
    if name.startswith("numpy.random.") and (size := site.value("size")):
        return not nodes.is_none(size)
    if name.removeprefix("numpy.") in ELEMENTWISE_UNARY and (first := site.value(None, 0)):
        return operand(first).is_just(Primitive.ARRAY)
    return name in NUMPY_FACTORIES
