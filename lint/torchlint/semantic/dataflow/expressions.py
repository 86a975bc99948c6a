"""The edges into expressions that choose, pack or unpack a value, and into the calls that libraries answer."""

from collections.abc import Iterator

import libcst as cst

from torchlint.knowledge import flows, frameworks, layers
from torchlint.semantic.dataflow.edges import (
    KEEP_ALL,
    KEEP_ENTRIES,
    KEEP_ITEMS,
    OPAQUE,
    SHUFFLE,
    Edge,
    Inflow,
    Route,
    Step,
    put,
    take,
)
from torchlint.semantic.index.writes import ANY_ENTRY, ANY_ITEM, Key, KeyKind, key_from, key_read_by
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.records import Record, declared_record, makes_mapping
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_SEQUENCES = (cst.List, cst.Tuple, cst.ListComp)
_SECOND = Key(KeyKind.ITEM, 1)
_PAIRS_TO_ENTRIES = (take(ANY_ITEM), take(_SECOND), put(ANY_ENTRY))

_Sources = Iterator[tuple[cst.BaseExpression, tuple[Step, ...]]]


def into_expression(node: cst.BaseExpression) -> Inflow:
    """For anything but a variable, an attribute or a call."""
    match node:
        case cst.IfExp():
            return Inflow([Edge(node.body, node), Edge(node.orelse, node)])
        case cst.BooleanOperation():
            return Inflow([Edge(node.left, node), Edge(node.right, node)])
        case cst.NamedExpr():
            return Inflow([Edge(node.value, node)])
        case cst.Await():
            return Inflow([Edge(node.expression, node)])
        case cst.Subscript():
            key = key_read_by(node)
            return Inflow([Edge(node.value, node, (take(key),))]) if key else _new(node, iter([(node.value, SHUFFLE)]))
        case cst.Tuple() | cst.List() | cst.Set():
            return _new(node, _elements(node))
        case cst.Dict():
            return _new(node, _entries(node))
        case cst.ListComp() | cst.SetComp() | cst.GeneratorExp():
            return _new(node, iter([(node.elt, (put(ANY_ITEM),))]))
        case cst.DictComp():
            return _new(node, iter([(node.value, (put(ANY_ENTRY),))]))
        case cst.BinaryOperation(operator=cst.Add() | cst.Multiply() | cst.BitOr()):
            return _new(node, _joined(node))
    return OPAQUE


def into_library_call(file: ResolvedFile, call: cst.Call) -> Inflow:
    """For a call that runs none of the project's functions."""
    name = file.names.qualified(call.func) or ""
    given = [argument.value for argument in CallSite(call).positional]
    if record := declared_record(file, call):
        return _new(call, _fields(record))
    if name in flows.IDENTITIES and len(given) > flows.IDENTITIES[name]:
        return Inflow([Edge(given[flows.IDENTITIES[name]], call)])
    if name in flows.WRAPPERS and call.args:
        return Inflow([Edge(call.args[0].value, call, route=Route.WRAPPER)])
    if name and makes_mapping(file, call):
        return _new(call, _mapping_arguments(call))
    if name == "functools.partial":
        return _new(call, ((argument.value, (put(Key(KeyKind.FIELD)),)) for argument in call.args))
    if name and len(given) == sum(argument.keyword is None for argument in call.args):
        return _into_function(name, call, given)
    if not name and isinstance(call.func, cst.Attribute):
        return _into_method(call.func.attr.value, call, call.func.value, given)
    return OPAQUE


def _into_function(name: str, call: cst.Call, given: list[cst.BaseExpression]) -> Inflow:
    if name in flows.SEQUENCE_COPIES or name in flows.PROGRESS_BARS:
        return _new(call, ((source, KEEP_ITEMS) for source in given[:1]))
    if name in flows.SEQUENCE_SHUFFLES or name == "builtins.filter":
        sources = given if name == "itertools.chain" else given[1:] if name == "builtins.filter" else given[:1]
        return _new(call, ((source, SHUFFLE) for source in sources))
    match name, given:
        case _, [source] if name == "copy.copy" or name in flows.FIELD_REPLACERS:
            changed = Record({argument.keyword.value: argument.value for argument in call.args if argument.keyword})
            return _new(call, iter([(source, KEEP_ALL), *_fields(changed)]))
        case _, [source] if name in flows.PLAIN_CONTEXTS:
            return _new(call, iter([(source, (put(ANY_ITEM),))]))
        case "builtins.enumerate", [source, *_]:
            return _new(call, iter([(source, (take(ANY_ITEM), put(_SECOND), put(ANY_ITEM)))]))
        case "builtins.zip", _:
            packed = ((take(ANY_ITEM), put(Key(KeyKind.ITEM, index)), put(ANY_ITEM)) for index in range(len(given)))
            return _new(call, zip(given, packed, strict=True))
        case "builtins.next", [source, *defaults]:
            return _looked_up(call, source, ANY_ITEM, defaults)
        case "builtins.getattr", [source, attribute, *defaults] if nodes.string_value(attribute):
            return _looked_up(call, source, key_from(KeyKind.FIELD, attribute), defaults)
    return OPAQUE


def _into_method(method: str, call: cst.Call, receiver: cst.BaseExpression, given: list[cst.BaseExpression]) -> Inflow:
    match method, given:
        case "get" | "setdefault", [key, *defaults]:
            return _looked_up(call, receiver, key_from(KeyKind.ENTRY, key), defaults)
        case "pop", [key, *defaults]:
            return _looked_up(call, receiver, key_from(KeyKind.SUBSCRIPT, key), defaults)
        case "pop" | "popleft", []:
            return _looked_up(call, receiver, ANY_ITEM, [])
        case "values", []:
            return _new(call, iter([(receiver, (take(ANY_ENTRY), put(ANY_ITEM)))]))
        case "items", []:
            return _new(call, iter([(receiver, (take(ANY_ENTRY), put(_SECOND), put(ANY_ITEM)))]))
        case "copy", []:
            return _new(call, iter([(receiver, KEEP_ALL)]))
    if method in layers.MODULE_TRANSFORMS:
        return Inflow([Edge(receiver, call, route=Route.WRAPPER)])
    if method in frameworks.STAND_IN_METHODS and given:
        steps = [()] if len(given) == 1 else [(put(Key(KeyKind.ITEM, index)),) for index in range(len(given))]
        edges = [Edge(source, call, packed, Route.WRAPPER) for source, packed in zip(given, steps, strict=True)]
        return Inflow(edges, is_new=len(given) > 1)
    return OPAQUE


def _new(node: cst.BaseExpression, sources: _Sources) -> Inflow:
    return Inflow([Edge(source, node, steps) for source, steps in sources], is_new=True)


def _looked_up(call: cst.Call, container: cst.BaseExpression, key: Key, defaults: list[cst.BaseExpression]) -> Inflow:
    return Inflow([Edge(container, call, (take(key),)), *(Edge(default, call) for default in defaults)])


def _elements(node: cst.Tuple | cst.List | cst.Set) -> _Sources:
    is_in_place = not isinstance(node, cst.Set)
    is_fixed = isinstance(node, cst.Tuple) and not any(
        isinstance(element, cst.StarredElement) for element in node.elements
    )
    for index, element in enumerate(node.elements):
        if isinstance(element, cst.StarredElement):
            yield element.value, KEEP_ITEMS if is_in_place and index == 0 else SHUFFLE
            is_in_place = False
        else:
            from_end = index - len(node.elements) if is_fixed else None
            yield element.value, (put(Key(KeyKind.ITEM, index if is_in_place else None, from_end)),)


def _entries(node: cst.Dict) -> _Sources:
    for element in node.elements:
        if isinstance(element, cst.DictElement):
            yield element.value, (put(key_from(KeyKind.ENTRY, element.key)),)
        else:
            yield element.value, KEEP_ENTRIES


def _joined(node: cst.BinaryOperation) -> _Sources:
    if isinstance(node.operator, cst.BitOr):
        yield from ((node.left, KEEP_ALL), (node.right, KEEP_ALL))
    elif isinstance(node.operator, cst.Add):
        yield from ((node.left, KEEP_ITEMS), (node.right, SHUFFLE))
    else:
        sides = (node.left, node.right)
        sequences = [side for side in sides if isinstance(side, _SEQUENCES)]
        yield from ((side, SHUFFLE) for side in sequences or sides if nodes.number_value(side) is None)


def _mapping_arguments(call: cst.Call) -> _Sources:
    for argument in call.args:
        if argument.keyword:
            yield argument.value, (put(Key(KeyKind.ENTRY, argument.keyword.value)),)
        else:
            yield argument.value, KEEP_ENTRIES
            if not argument.star and not isinstance(argument.value, cst.Dict | cst.DictComp):
                yield argument.value, _PAIRS_TO_ENTRIES


def _fields(record: Record) -> _Sources:
    for name, value in record.fields.items():
        yield value, (put(Key(KeyKind.FIELD, name)),)
        if name in record.order:
            yield value, (put(Key(KeyKind.ITEM, record.order.index(name))),)
