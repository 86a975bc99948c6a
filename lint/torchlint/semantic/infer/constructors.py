"""The object that a call constructs, with what it holds."""

from dataclasses import replace

import libcst as cst

from torchlint.knowledge import layers
from torchlint.semantic.infer.containers import iterated
from torchlint.semantic.infer.values import (
    UNKNOWN,
    AbstractValue,
    Container,
    DeviceKind,
    Instance,
    Operand,
    Primitive,
    Tensor,
    without_constant,
)
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.records import declared_record, stored_arguments
from torchlint.syntax import nodes

_SOME_MODULE = Instance(None, is_module=True)
_MODEL_ZOOS = ("torchvision.models.", "timm.create_model", "timm.models.create_model")


def constructed(file: ResolvedFile, call: cst.Call, operand: Operand) -> Instance | None:
    """The object that `call` makes, if it calls a class or a known maker of models."""
    if isinstance(call.func, cst.Attribute) and call.func.attr.value == "from_pretrained":
        cls = file.classes.resolve(call.func.value)
        name = cls.name if cls else ""
        is_module = bool(cls and (cls.is_module or layers.PRETRAINED_MODELS.fullmatch(name)))
        return Instance(cls, call, is_module, is_pretrained=not layers.NOT_PRETRAINED_MODELS.fullmatch(name))
    cls = file.classes.resolve(call.func) if nodes.dotted(call.func) else None
    if cls is None:
        return None
    if cls.is_outside and not cls.is_module and not cls.short_name.lstrip("_")[:1].isupper():
        is_model = cls.name.startswith(_MODEL_ZOOS) and not cls.short_name.startswith(("get_", "list_"))
        return Instance(None, call, is_module=True, has_weights=True) if is_model else None
    made = Instance(cls, call, cls.is_module)
    if cls.name in layers.PARAMETER_CONTAINERS:
        return replace(made, members=AbstractValue.of(Tensor(DeviceKind.MODEL, is_parameter=True)))
    if cls.name in layers.MODULE_CONTAINERS or cls.name in layers.WRAPPER_LAYERS:
        given = call.args[:1] if cls.name in layers.WRAPPER_LAYERS else call.args
        members = AbstractValue.union(_members(operand(argument.value), bool(argument.star)) for argument in given)
        return replace(made, members=members or AbstractValue.of(_SOME_MODULE))
    if not cls.is_module and (record := declared_record(file, call) or stored_arguments(file, call)):
        return replace(made, fields=tuple((name, operand(value)) for name, value in record.fields.items()))
    return made


def named_tuple(file: ResolvedFile, call: cst.Call, operand: Operand) -> Container | None:
    record = declared_record(file, call)
    if record is None or not record.order:
        return None
    items = (operand(record.fields[name]) if name in record.fields else UNKNOWN for name in record.order)
    return Container(tuple(items), True, keys=record.order)


def with_members(container: Instance, added: list[AbstractValue]) -> Instance:
    """A `ModuleList` after these have been appended to it."""
    given = container.creation.args if container.creation else ()
    is_empty = not given or (isinstance(given[0].value, cst.List) and not given[0].value.elements)
    held = [] if is_empty or container.members is None else [container.members]
    return replace(
        container, members=AbstractValue.union([*held, *(_members(values, False) for values in added)]) or None
    )


def _members(given: AbstractValue, is_starred: bool) -> AbstractValue:
    if is_starred:
        given = iterated(given)
    found = (value for value in given.flattened() if without_constant(value) not in (Primitive.STRING, Primitive.NONE))
    return AbstractValue.union(
        [value if isinstance(value, Instance) and value.is_module else _SOME_MODULE] for value in found
    )
