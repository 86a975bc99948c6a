"""What torch's operations give, from the values of their operands."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import libcst as cst

from torchlint.knowledge.tensors import FUNCTION_HOMES, OPERATIONS, Operation, Result, Size
from torchlint.semantic.infer.values import (
    SOME,
    UNKNOWN,
    AbstractValue,
    Confidence,
    Container,
    DeviceKind,
    Operand,
    Primitive,
    Tensor,
    sequence_of,
)
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite


@dataclass(frozen=True)
class Slot:
    """An operand that must share a device with the others."""

    node: cst.BaseExpression
    must_be_tensor: bool


@dataclass(frozen=True)
class Application:
    """A known operation, called as a function or as a method."""

    name: str
    operation: Operation
    site: CallSite
    receiver: cst.BaseExpression | None

    @classmethod
    def of(cls, name: str, call: cst.Call, receiver: cst.BaseExpression | None) -> "Application | None":
        name = name.removesuffix("_")
        operation = OPERATIONS.get(name)
        return cls(name, operation, CallSite(call), receiver) if operation else None

    def argument(self, keyword: str, position: int) -> cst.BaseExpression | None:
        """`position` counts the receiver."""
        if self.receiver is None:
            return self.site.value(keyword, position)
        return self.site.value(keyword, position - 1) if position else self.receiver

    @property
    def slots(self) -> list[Slot]:
        found = []
        for position, parameter in enumerate(self.operation.operands):
            if parameter[0] == "*":
                rest = [argument.value for argument in self.site.node.args if argument.keyword is None][position:]
                is_variadic = self.name in ("einsum", "meshgrid", "block_diag", "cartesian_prod")
                given = rest if is_variadic else filter(None, [self.argument(parameter[1:], position)])
                found += [Slot(node, True) for sequence in given for node in _unpacked(sequence)]
            elif parameter != "_" and (node := self.argument(parameter.rstrip("?"), position)):
                found.append(Slot(node, parameter[-1] != "?"))
        return found

    def result(self, operand: Operand) -> AbstractValue:
        slots = self.slots
        operands = [slot_value(slot, operand) for slot in slots]
        combined = combine(operands)
        if combined is None:
            is_total = self.operation.result is Result.REDUCED and not self._has_options
            return AbstractValue.of(Tensor(DeviceKind.UNKNOWN, 0 if is_total else None))
        combined = replace(
            combined, confidence=max(combined.confidence, Confidence.LIKELY) if self.receiver else Confidence.PROVEN
        )
        first = operands[0].tensor
        rank = first.rank if first else None
        match self.operation.result:
            case Result.SAME:
                return AbstractValue.of(combined.with_rank(rank if len(slots) == 1 else rank or SOME))
            case Result.BROADCAST:
                return AbstractValue.of(
                    combined.with_rank(combined.rank or (SOME if "cat" in self.name else combined.rank))
                )
            case Result.RESHAPED:
                sizes = self.site.node.args[0 if self.receiver else 1 :]
                return AbstractValue.of(combined.with_rank(rank_of_size(sizes, operand)))
            case Result.ONE_MORE:
                return AbstractValue.of(combined.with_rank(SOME if combined.rank in (None, SOME) else (rank or 0) + 1))
            case Result.REDUCED:
                return self._reduced(combined, operand)
            case Result.SOME:
                return AbstractValue.of(
                    combined.with_rank(1 if self.name == "flatten" and not self._has_options else SOME)
                )
            case Result.ANY:
                keeps_some = self.name == "squeeze" and self._has_options and (rank or 0) > 1
                return AbstractValue.of(combined.with_rank(SOME if keeps_some else None))
            case Result.SEVERAL:
                return sequence_of(AbstractValue.of(combined.with_rank(SOME)))

    @property
    def _has_options(self) -> bool:
        return len(self.site.node.args) > (0 if self.receiver else 1)

    def _reduced(self, tensor: Tensor, operand: Operand) -> AbstractValue:
        dim = self.argument("dim", 1) or self.site.value("axis") or self.site.value("other")
        if dim is None:
            return AbstractValue.of(tensor.with_rank(None if self.site.has_star_kwargs else 0))
        if self.name in ("max", "min") and (other := operand(dim).tensor) and other.confidence > Confidence.POSSIBLE:
            return AbstractValue.of(tensor)
        if nodes.literal(self.argument("keepdim", 2)) is True:
            rank = tensor.rank
        else:
            one_dim = operand(dim).literal is not None
            rank = tensor.rank - 1 if one_dim and tensor.rank and tensor.rank > 0 else None
        result = AbstractValue.of(tensor.with_rank(rank))
        return AbstractValue.of(Container((result, result), True)) if self.name in ("max", "min", "median") else result


def function_application(file: ResolvedFile, call: cst.Call) -> Application | None:
    """`call` as one of torch's known functions."""
    name = file.names.qualified(call.func) or ""
    module, _, function = name.rpartition(".")
    if module in FUNCTION_HOMES:
        return Application.of(function, call, None)
    return Application.of("rearrange", call, None) if name in ("einops.rearrange", "einops.repeat") else None


def _unpacked(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    return [element.value for element in node.elements] if isinstance(node, cst.List | cst.Tuple) else [node]


def slot_value(slot: Slot, operand: Operand) -> AbstractValue:
    """The operand, with containers opened. What must be a tensor here is one."""
    values = operand(slot.node).flattened()
    if not slot.must_be_tensor:
        return values
    return values.map(
        lambda value: (
            (replace(value, confidence=Confidence.LIKELY),)
            if type(value) is Tensor and value.confidence < Confidence.LIKELY
            else (value,)
        )
    )


def combine(operands: Sequence[AbstractValue]) -> Tensor | None:
    """The result of broadcasting, if any operand is a tensor. The operands are taken to be compatible."""
    tensors = [tensor for values in operands if (tensor := values.tensor)]
    if not tensors:
        return None
    all_known = all(values.every(Tensor) or values.is_just(Primitive.NUMBER, Primitive.NONE) for values in operands)
    leader = max(tensors, key=_say_in_device)
    kind = leader.device_kind
    if kind.is_host and not leader.has_dimensions and not all_known:
        kind = DeviceKind.UNKNOWN
    ranks = [tensor.rank for tensor in tensors]
    exact = [rank for rank in ranks if rank is not None and rank != SOME]
    rank = max(exact) if all_known and len(exact) == len(ranks) else SOME if any(ranks) else None
    return Tensor(
        kind,
        rank,
        max(tensor.confidence for tensor in tensors),
        is_fresh=all(tensor.is_fresh or tensor.confidence is Confidence.POSSIBLE for tensor in tensors)
        and leader.is_fresh,
        is_tracked=kind.is_host
        and any(tensor.is_tracked and (tensor.has_dimensions or not any(ranks)) for tensor in tensors),
    )


def _say_in_device(tensor: Tensor) -> int:
    """A scalar on the CPU mixes with any device, so it has the least."""
    if tensor.device_kind.is_host:
        return 3 if tensor.has_dimensions else 0
    if tensor.confidence is Confidence.POSSIBLE:
        return 1
    return {DeviceKind.MODEL: 5, DeviceKind.ACCELERATOR: 4}.get(tensor.device_kind, 2)


def rank_of_size(sizes: Iterable[cst.Arg], operand: Operand) -> int | None:
    """The rank that arguments such as `2, 3`, `(2, 3)` or `x.shape` ask for."""
    given = [
        argument
        for argument in sizes
        if argument.star != "**" and (argument.keyword is None or argument.keyword.value == "size")
    ]
    if len(given) != 1 or given[0].star:
        return SOME if any(argument.star for argument in given) else len(given) or None
    return _rank_of_shape(given[0].value, operand)


def _rank_of_shape(shape: cst.BaseExpression, operand: Operand) -> int:
    if isinstance(shape, cst.Call) and nodes.last_name(shape.func) == "Size" and shape.args:
        shape = shape.args[0].value
    if isinstance(shape, cst.Tuple | cst.List):
        return (
            SOME if any(isinstance(element, cst.StarredElement) for element in shape.elements) else len(shape.elements)
        )
    match shape:
        case cst.Attribute(owner, cst.Name("shape")) | cst.Call(cst.Attribute(owner, cst.Name("size")), ()):
            if (tensor := operand(owner).tensor) and tensor.rank == 0:
                return 0
    return 1 if operand(shape).is_just(Primitive.NUMBER) else SOME


def factory_rank(size: Size, site: CallSite, operand: Operand) -> int | None:
    positional = site.positional
    match size:
        case Size.VARIADIC:
            return rank_of_size(site.node.args, operand)
        case Size.FIRST | Size.LAST:
            shape = site.value("size", 0 if size is Size.FIRST else max(len(positional) - 1, 0))
            return None if shape is None else _rank_of_shape(shape, operand)
        case Size.VECTOR:
            return 1
        case Size.MATRIX:
            return 2
        case Size.DATA:
            data = site.value("data", 0)
            return None if data is None else _rank_of_data(operand(data))
        case Size.LEGACY if len(positional) == 1 and not operand(positional[0].value).is_just(Primitive.NUMBER):
            return _rank_of_data(operand(positional[0].value)) or SOME
        case Size.LEGACY:
            return len(positional) or SOME
        case Size.ARRAY:
            return SOME


def _rank_of_data(data: AbstractValue) -> int | None:
    if data.is_just(Primitive.NUMBER):
        return 0
    if data.is_just(Primitive.SHAPE):
        return 1
    if lists := data.every(Container):
        return 1 if all(rows.any_item.is_just(Primitive.NUMBER) for rows in lists) else SOME
    if data.is_just(Primitive.ARRAY):
        return SOME
    return data.tensor.rank if data.tensor and data.is_tensor() else None


def indexed(tensor: Tensor, node: cst.Subscript, operand: Operand) -> AbstractValue:
    added = removed = 0
    is_exact, keeps_some = True, False
    for element in node.slice:
        if not isinstance(element.slice, cst.Index):
            keeps_some = True
            continue
        index = element.slice.value
        if isinstance(index, cst.Ellipsis):
            continue
        values = operand(index)
        if values.is_just(Primitive.STRING):
            return AbstractValue.of(tensor.with_rank(None)) if tensor.confidence < Confidence.PROVEN else UNKNOWN
        if values.is_just(Primitive.NONE):
            added += 1
        else:
            removed += 1
            is_exact &= values.is_just(Primitive.NUMBER)
            keeps_some |= bool(values.every(Container) or (values.is_tensor() and values.tensor and values.tensor.rank))
    if len(node.slice) > 1 or added:
        tensor = replace(tensor, confidence=max(tensor.confidence, Confidence.LIKELY))
    if tensor.rank is not None and tensor.rank != SOME:
        left = tensor.rank + added - removed
        if is_exact or left > 0:
            return AbstractValue.of(tensor.with_rank(max(left, 0) if is_exact else SOME))
    has_some = keeps_some or added or (tensor.rank and not removed)
    return AbstractValue.of(tensor.with_rank(SOME if has_some else None))
