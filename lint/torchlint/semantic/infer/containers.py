"""What lists, tuples and dicts hold, and what taking them apart gives.

A short display keeps its items apart, and a dict its entries under literal keys. What is added later is merged in
regardless of order.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import libcst as cst

from torchlint.semantic.index.writes import KeyKind, Write
from torchlint.semantic.infer.values import (
    BOTTOM,
    NUMBER,
    SOME,
    UNKNOWN,
    AbstractValue,
    Confidence,
    Container,
    DeviceKind,
    Instance,
    Operand,
    Primitive,
    Tensor,
    Value,
    sequence_of,
)
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.syntax import nodes

_LONGEST_EXACT = 64


def key_of(index: cst.CSTNode) -> str | None:
    """A spelling that is equal for equal keys: a string's in quotes, or a variable's name."""
    if isinstance(index, cst.Subscript):
        only = index.slice[0].slice
        return key_of(only.value) if len(index.slice) == 1 and isinstance(only, cst.Index) else None
    text = nodes.string_value(index)
    return nodes.dotted(index) if text is None else repr(text)


def mapping_of(entries: Iterable[tuple[str | None, AbstractValue]]) -> AbstractValue:
    """An entry whose key is None, such as `**other`, may replace those before it."""
    listed = list(entries) or [(None, UNKNOWN)]
    last_unknown = max((index for index, (key, _) in enumerate(listed) if key is None), default=0)
    keys = tuple(key if index >= last_unknown else None for index, (key, _) in enumerate(listed))
    items = tuple(values for _, values in listed)
    return AbstractValue.of(Container(items, is_mapping=True, keys=keys))


def entries_of(element: cst.BaseDictElement, operand: Operand) -> Iterator[tuple[str | None, AbstractValue]]:
    if isinstance(element, cst.DictElement):
        yield key_of(element.key), operand(element.value)
    else:
        yield from _entries(operand(element.value)) or [(None, UNKNOWN)]


def merged(mappings: Sequence[AbstractValue]) -> AbstractValue | None:
    """`a | b`, if all are known to be mappings."""
    parts = list(map(_entries, mappings))
    return mapping_of(entry for part in parts for entry in part) if all(parts) else None


def _entries(values: AbstractValue) -> list[tuple[str | None, AbstractValue]]:
    mapping = values.only(Container)
    if mapping is None or not mapping.is_mapping:
        return []
    return list(zip(mapping.keys, mapping.items, strict=True)) if mapping.keys else [(None, mapping.any_item)]


def is_new(file: ResolvedFile, node: cst.BaseExpression | None) -> bool:
    """Whether it makes a list or dict that no other variable holds yet."""
    return isinstance(node, cst.List | cst.Dict) or bool(file.call_to(node, "builtins.dict"))


def with_writes(container: Container, writes: Sequence[Write], operand: Operand) -> AbstractValue:
    """A container after these have been stored in it, in any order."""
    if not container.is_mapping:
        added = (iterated(operand(write.value)) if write.is_spread else operand(write.value) for write in writes)
        return sequence_of(AbstractValue.union([container.any_item, *added]))
    by_key: dict[str | None, list[AbstractValue]] = {}
    for key, values in _entries(AbstractValue.of(container)):
        by_key.setdefault(key, []).append(values)
    for write in writes:
        if write.key.kind is KeyKind.ENTRY and isinstance(write.key.name, str):
            by_key.setdefault(repr(write.key.name), []).append(operand(write.value))
    entries = sorted(by_key.items(), key=lambda entry: entry[0] is not None)
    return mapping_of((key, AbstractValue.union(alternatives)) for key, alternatives in entries)


def looked_up(mapping: Container, key: str | None) -> AbstractValue:
    if key and key in mapping.keys:
        return mapping.items[-1 - mapping.keys[::-1].index(key)]
    is_added_elsewhere = all(spelling and spelling[0] in "'\"" for spelling in (key, *mapping.keys))
    return UNKNOWN if mapping.keys and is_added_elsewhere else mapping.any_item


def may_be_container(tensor: Tensor) -> bool:
    return tensor.confidence < Confidence.PROVEN and tensor.device_kind is DeviceKind.MODEL


def display(elements: Sequence[cst.BaseElement], operand: Operand) -> AbstractValue:
    if len(elements) > _LONGEST_EXACT:
        return sequence_of(AbstractValue.union({_roughly(element, operand): None for element in elements}))
    if any(isinstance(element, cst.StarredElement) for element in elements):
        parts = [
            operand(element.value).only(Container)
            if isinstance(element, cst.StarredElement)
            else Container((operand(element.value),), True)
            for element in elements
        ]
        if (
            all(part and part.is_exact for part in parts)
            and len(items := [item for part in parts if part for item in part.items]) <= _LONGEST_EXACT
        ):
            return AbstractValue.of(Container(tuple(items), True))
        return sequence_of(AbstractValue.union(_roughly(element, operand) for element in elements))
    return AbstractValue.of(Container(tuple(operand(element.value) for element in elements), True))


def _roughly(element: cst.BaseElement, operand: Operand) -> AbstractValue:
    """An element of a long table, whose numbers aren't worth working out one by one."""
    node = element.value
    if isinstance(element, cst.StarredElement):
        return iterated(operand(node))
    if type(node.expression if type(node) is cst.UnaryOperation else node) in (cst.Integer, cst.Float):
        return NUMBER
    if type(node) is cst.List or type(node) is cst.Tuple:
        return AbstractValue.of(Container(tuple(_roughly(inner, operand) for inner in node.elements), True))
    return operand(node).without_constants()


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
            if may_be_container(value):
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
