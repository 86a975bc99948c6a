"""torch's factories, and the device that they or a move put a tensor on."""

import re

import libcst as cst

from torchlint.knowledge import tensors
from torchlint.semantic.infer.values import AbstractValue, Constant, Device, DeviceKind, Primitive, Tensor
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_DEVICE_STRING = re.compile(r"([a-z]+)(?::\d+)?")
_FACTORIES = frozenset(tensors.FACTORIES)


def factory_call(file: ResolvedFile, call: cst.Call) -> CallSite | None:
    """`call` as a call to one of torch's factories."""
    site = file.call_to(call, _FACTORIES)
    # `torch.normal` is a factory only when it is given a size.
    return site if site and (site.qualified != "torch.normal" or site.find("size", 2)) else None


def default_device_may_differ(file: ResolvedFile, node: cst.CSTNode) -> bool:
    """Whether a factory with no device may use something other than the CPU here."""
    blocks = (outer for outer in file.tree.ancestors(node) if type(outer) is cst.With)
    is_set = any(map(file.tree.mentions, tensors.DEFAULT_DEVICE_SETTERS))
    return is_set or any(_is_device(file, item.item) for block in blocks for item in block.items)


def kind_named_by(name: object) -> DeviceKind | None:
    """For a string such as `"cuda:1"`, or a GPU's index."""
    if type(name) is int and name >= 0:
        return DeviceKind.ACCELERATOR
    if not isinstance(name, str) or not (spelled := _DEVICE_STRING.fullmatch(name)):
        return None
    if spelled.group(1) in tensors.ACCELERATORS:
        return DeviceKind.ACCELERATOR
    return DeviceKind.CPU if spelled.group(1) == "cpu" else DeviceKind.UNKNOWN


def device_kind(device: AbstractValue) -> DeviceKind | None:
    """Where a `device=` argument, or that of `.to()`, puts a tensor. None if it names no device."""
    if device.is_just(Primitive.DTYPE, Primitive.NONE):
        return None
    named = {kind_named_by(constant.value) for constant in device.of_kind(Constant)}
    placed = {value.device_kind for value in device if isinstance(value, Device | Tensor)}
    is_literal = all(isinstance(value, Constant | Device) for value in device)
    # `"cuda" if use_gpu else "cpu"` is an accelerator wherever devices matter.
    if is_literal and named | placed == {DeviceKind.ACCELERATOR, DeviceKind.CPU}:
        return DeviceKind.ACCELERATOR
    kinds = (named | placed if is_literal else placed) - {DeviceKind.UNKNOWN, None}
    if len(kinds) == 1:
        return kinds.pop()
    is_unplaced = kinds or device.is_just(Primitive.STRING) or device.every(Device) or device.tensor
    return DeviceKind.UNKNOWN if is_unplaced else DeviceKind.MODEL


def _is_device(file: ResolvedFile, node: cst.BaseExpression) -> bool:
    assigned = (binding.assigned for binding in file.bindings(node))
    return any(
        nodes.last_name(source) == "device" or file.call_to(source, "torch.device") for source in (node, *assigned)
    )
