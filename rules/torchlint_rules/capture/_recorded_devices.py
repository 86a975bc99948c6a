"""Calls that read a device from a tensor, of which a trace keeps only the result."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import tensors
from torchlint.knowledge.tensors import Size
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.devices import factory_call
from torchlint.semantic.infer.operations import Application, function_application
from torchlint.semantic.infer.values import Confidence, Device, DeviceKind, Instance, Tensor
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._captured import CapturedFunction, Recording
from torchlint_rules.capture._computations import consumer_of, operands
from torchlint_rules.capture._contents import Contents

_BUDGET = 150
"""An index is used near where it is made."""


class RecordedDevice(NamedTuple):
    site: CallSite
    given: cst.BaseExpression
    """The device, or the tensor that stands for it."""


def recorded_device(code: CapturedFunction, contents: Contents, call: cst.Call) -> RecordedDevice | None:
    """`call` as one that fails when its trace runs on another device."""
    model, name = code.model, nodes.last_name(call.func)
    receiver = call.func.value if isinstance(call.func, cst.Attribute) else None
    site = factory_call(model, call) or CallSite(call)
    given = site.value("device", 0 if name == "to" else None)
    if name == "to" and receiver and given:
        is_tensor = contents.is_tensor(Place(given)) or model.values.of(given).is_tensor(Confidence.LIKELY)
        is_recorded = (is_tensor or _is_read_from_tensor(code.recording, given)) and not model.values.of(
            receiver
        ).is_module
    elif given:
        is_factory = site.qualified or name in tensors.LIKE_FACTORIES or name in tensors.NEW_FACTORIES
        is_recorded = bool(is_factory) and _is_read_from_tensor(code.recording, given)
    else:
        given = receiver if name in ("new_tensor", "new") else None
        is_recorded = given is not None and (name == "new_tensor" or model.values.of(given).tensor is not None)
    if not is_recorded or given is None:
        return None
    return None if _mixes_with_any_device(code, site) else RecordedDevice(site, given)


def _is_read_from_tensor(recording: Recording, device: cst.BaseExpression) -> bool:
    for place in recording.model.flow.backward(device, through=recording.arguments, fields=False):
        node = place.node
        if isinstance(node, cst.Attribute) and node.attr.value == "device" and not place.path:
            values = recording.model.file_of(node).values
            is_object = any(values.of(node.value, place.frame).of_kind(Instance))
            if not is_object or values.of(node, place.frame).every(Device):
                return True
    return False


def _mixes_with_any_device(code: CapturedFunction, site: CallSite) -> bool:
    """Scalars and indices on the CPU do. What is made from an unknown Python value may be a scalar."""
    model = code.model
    made = model.values.of(site.node).tensor or Tensor(DeviceKind.UNKNOWN)
    is_from_data = tensors.FACTORIES.get(site.qualified) is Size.DATA or site.name.endswith("new_tensor")
    data = site.value("data", 0) if is_from_data else None
    if made.rank == 0 or (data and not made.rank and not model.values.of(data).is_tensor(Confidence.LIKELY)):
        return True
    return _is_only_an_index(code.recording, site.node)


def _is_only_an_index(recording: Recording, made: cst.Call) -> bool:
    """Whether the tensor, or one computed from it, is an index, and meets no tensor that follows the model."""
    model, is_index = recording.model, False
    partners: list[Place] = []
    derived: set[cst.BaseExpression] = set()
    search = model.flow.forward(made, through=recording.results, callers=False, budget=_BUDGET)
    for place in search:
        home, node = model.file_of(place.node), place.node
        derived.add(node)
        user = consumer_of(home.tree, node)
        if isinstance(user, cst.Subscript) and user.value is not node:
            is_index = True
        elif isinstance(user, cst.BaseExpression) and (not place.path or _application(home, user)):
            partners += (place.then(operand) for operand in _sharing_a_device(home, user))
            if not home.flow.goes_on(node) and home.values.of(user, place.frame).tensor:
                search.add(place.then(user, ()))
        elif isinstance(user, cst.AugAssign) and not place.path:
            partners += (place.then(user.target), place.then(user.value))
    return is_index and not any(_follows_the_model(model, place) for place in partners if place.node not in derived)


def _application(model: SemanticModel, node: cst.BaseExpression) -> Application | None:
    if not isinstance(node, cst.Call):
        return None
    if isinstance(node.func, cst.Attribute) and not model.names.qualified(node.func):
        return Application.of(node.func.attr.value, node, node.func.value)
    return function_application(model, node)


def _sharing_a_device(model: SemanticModel, user: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    """The operands of an operator or of one of torch's functions. For a layer, the layer."""
    if application := _application(model, user):
        yield from (slot.node for slot in application.slots)
    elif isinstance(user, cst.Call):
        yield user.func
    else:
        yield from operands(user)


def _follows_the_model(model: SemanticModel, place: Place) -> bool:
    value = model.value_at(place).flattened()
    if tensor := value.tensor:
        return tensor.device_kind is DeviceKind.MODEL and tensor.confidence >= Confidence.LIKELY
    return any(map(model.summaries.weights.has_weights, value))
