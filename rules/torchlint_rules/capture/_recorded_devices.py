"""Calls that read a device from a tensor, of which a trace keeps only the result."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import tensors
from torchlint.knowledge.tensors import Size
from torchlint.semantic.infer.values import SOME, Confidence, Device, DeviceKind, Instance, Tensor
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._contents import Contents
from torchlint_rules.capture._objects import Objects
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._onward import Onward
from torchlint_rules.devices._trails import Trails


class RecordedDevice(NamedTuple):
    site: CallSite
    given: cst.BaseExpression
    """The device, or the tensor that stands for it."""


def recorded_device(model: SemanticModel, contents: Contents, call: cst.Call) -> RecordedDevice | None:
    """`call` as one that fails when its trace runs on another device."""
    name = nodes.last_name(call.func)
    receiver = call.func.value if isinstance(call.func, cst.Attribute) else None
    site = model.analysis(Devices).creation(call) or CallSite(call)
    given = site.value("device", 0 if name == "to" else None)
    if name == "to" and receiver and given:
        is_tensor = contents.is_tensor(given) or model.values.of(given).is_tensor(Confidence.LIKELY)
        is_recorded = (is_tensor or _is_read_from_tensor(model, given)) and not model.values.of(receiver).is_module
    elif given:
        is_factory = site.qualified or name in tensors.LIKE_FACTORIES or name in tensors.NEW_FACTORIES
        is_recorded = bool(is_factory) and _is_read_from_tensor(model, given)
    else:
        given = receiver if name in ("new_tensor", "new") else None
        is_recorded = given is not None and (name == "new_tensor" or model.values.of(given).tensor is not None)
    if not is_recorded or given is None:
        return None
    return None if _mixes_with_any_device(model, site) else RecordedDevice(site, given)


def _is_read_from_tensor(model: SemanticModel, device: cst.BaseExpression) -> bool:
    for origin in model.origins(device, through_attributes=False):
        if isinstance(origin, cst.Attribute) and origin.attr.value == "device":
            is_object = any(model.values.of(origin.value).of_kind(Instance))
            if not is_object or model.values.of(origin).every(Device):
                return True
        elif isinstance(origin, cst.Name):
            passed = (
                each
                for binding in model.variables.bindings(origin)
                for each in model.analysis(Objects).arguments(binding)
            )
            if any(nodes.last_name(each) == "device" and model.values.of(each).every(Device) for each in passed):
                return True
    return False


def _mixes_with_any_device(model: SemanticModel, site: CallSite) -> bool:
    """Scalars and indices on the CPU do. What is made from an unknown Python value may be a scalar."""
    made = model.values.of(site.node).tensor or Tensor(DeviceKind.UNKNOWN)
    is_from_data = tensors.FACTORIES.get(site.qualified) is Size.DATA or site.name.endswith("new_tensor")
    data = site.value("data", 0) if is_from_data else None
    if made.rank == 0 or (data and not made.rank and not model.values.of(data).is_tensor(Confidence.LIKELY)):
        return True
    made = made.with_rank(made.rank or SOME)
    uses = Onward(model).from_expression(site.node, replace(made, device_kind=DeviceKind.DEFAULT))
    is_index = any(isinstance(use.node, cst.Subscript) and use.node.value is not use.carrier for use in uses)
    return is_index and not model.analysis(Trails).follow(site.node, made).meetings
