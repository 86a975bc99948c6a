"""The value of a call to torch, to a tensor's method, or to a module."""

from dataclasses import replace
from itertools import chain

import libcst as cst

from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tensors import Size
from torchlint.semantic.infer.constructors import constructed, named_tuple
from torchlint.semantic.infer.containers import key_of, looked_up
from torchlint.semantic.infer.devices import default_device_may_differ, device_kind, factory_call
from torchlint.semantic.infer.distributions import SAMPLERS, Distributions
from torchlint.semantic.infer.evidence import Evidence
from torchlint.semantic.infer.operations import Application, combine, factory_rank, function_application
from torchlint.semantic.infer.values import (
    BOTTOM,
    FROM_INPUT,
    NONE,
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
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_MOVES = {
    "cpu": DeviceKind.CPU,
    "cuda": DeviceKind.ACCELERATOR,
    "xpu": DeviceKind.ACCELERATOR,
    "npu": DeviceKind.ACCELERATOR,
}
_NAMED = (DeviceKind.ACCELERATOR, DeviceKind.CPU)
_PARAMETER = AbstractValue.of(Tensor(DeviceKind.MODEL, is_parameter=True))
_OUTPUT = AbstractValue.of(Tensor(DeviceKind.MODEL, confidence=Confidence.LIKELY))
_SUBMODULE = AbstractValue.of(Instance(None, is_module=True))
_MODULE_ITEMS = {"parameters": _PARAMETER, "children": _SUBMODULE, "modules": _SUBMODULE}


class TorchCalls:
    def __init__(self, file: ResolvedFile, evidence: Evidence) -> None:
        self._file = file
        self._distributions = Distributions(file)
        self._evidence = evidence

    def result(self, call: cst.Call, name: str, operand: Operand) -> AbstractValue:
        """`name` is the callee's qualified name, or empty."""
        if name.startswith(("torch.", "einops.")) and (values := self._function(call, name, operand)) is not None:
            return values
        if fields := named_tuple(self._file, call, operand):
            return AbstractValue.of(fields)
        if made := constructed(self._file, call, operand):
            return AbstractValue.of(self._distributions.with_parameters(made, call, operand))
        if isinstance(call.func, cst.Attribute) and not name:
            method = call.func
            receivers = operand(method.value)
            if receivers.tensor:
                return self._tensor_method(call, method, receivers, operand)
            return receivers.map(lambda receiver: self._method(call, method, receiver, operand))
        return self._called_object(call, operand)

    def module_output(self, call: cst.Call, operand: Operand) -> AbstractValue:
        """What a module returns whose `forward` isn't looked into."""
        given = filter(None, (operand(argument.value).flattened().tensor for argument in call.args))
        first = next(given, None)
        is_on_host = first and all(tensor.device_kind.is_host for tensor in chain([first], given))
        return UNKNOWN if is_on_host else _OUTPUT

    def opaque_result(self, call: cst.Call, operand: Operand) -> AbstractValue:
        """What an unknown function returns. One that is given the inputs is taken to keep their device."""
        given = AbstractValue.union(operand(argument.value).flattened() for argument in call.args).tensor
        return FROM_INPUT if given and given.device_kind is DeviceKind.MODEL else UNKNOWN

    def _function(self, call: cst.Call, name: str, operand: Operand) -> AbstractValue | None:
        site = CallSite(call, name)
        first = site.value("input", 0) or site.value("data")
        if (out := site.value("out")) and (target := operand(out).tensor):
            return AbstractValue.of(replace(target.with_rank(None), is_tracked=False))
        if factory_call(self._file, call):
            return AbstractValue.of(self._made(site, operand))
        if application := function_application(self._file, call):
            return application.result(operand)
        if name.removeprefix("torch.") in tensors.LIKE_FACTORIES and first:
            source = operand(first).tensor or Tensor(DeviceKind.UNKNOWN)
            return AbstractValue.of(self._placed(source.with_rank(source.rank), site, operand))
        if name in layers.PARAMETERS or name == "torch.nn.Buffer":
            source = (operand(first).tensor if first else None) or Tensor(DeviceKind.UNKNOWN)
            return AbstractValue.of(Tensor(DeviceKind.MODEL, source.rank, is_parameter=name in layers.PARAMETERS))
        if name.startswith("torch.nn.init.") and "calculate" in name:
            return UNKNOWN if name.endswith("fan_out") else NUMBER
        if name.endswith("shape_as_tensor"):
            return AbstractValue.of(Tensor(DeviceKind.CPU, 1))
        if first and (name == "torch.autograd.Variable" or name.startswith("torch.nn.init.")):
            return AbstractValue.of(
                replace(operand(first).tensor or Tensor(DeviceKind.UNKNOWN), confidence=Confidence.PROVEN)
            )
        if name == "torch.device":
            return AbstractValue.of(Device((device_kind(operand(first)) if first else None) or DeviceKind.UNKNOWN))
        if name == "torch.Size":
            return AbstractValue.of(Primitive.SHAPE)
        if name == "torch.get_default_dtype":
            return AbstractValue.of(Primitive.DTYPE)
        if name in ("torch.jit.script", "torch.jit.trace") and first and operand(first).is_module:
            return AbstractValue.of(*(replace(module, is_scripted=True) for module in operand(first).of_kind(Instance)))
        if name == "torch.jit.load":
            return AbstractValue.of(Instance(None, call, is_module=True, is_scripted=True))
        is_class = any(part.lstrip("_")[:1].isupper() for part in name.split("."))
        return None if is_class else self.opaque_result(call, operand)

    def _made(self, site: CallSite, operand: Operand) -> Tensor:
        size = tensors.FACTORIES[site.qualified]
        rank = factory_rank(size, site, operand)
        if site.qualified.startswith("torch.cuda."):
            return Tensor(DeviceKind.ACCELERATOR, rank, is_fresh=True)
        is_default = size in (Size.LEGACY, Size.ARRAY) or not default_device_may_differ(self._file, site.node)
        made = Tensor(DeviceKind.DEFAULT if is_default else DeviceKind.UNKNOWN, rank, is_fresh=True)
        is_sparse = site.qualified.startswith("torch.sparse.")
        keeps_device = size is Size.DATA or is_sparse or (site.qualified == "torch.Tensor" and len(site.node.args) < 2)
        if keeps_device and (data := site.value("data", 0)):
            values = operand(data)
            if (source := values.tensor) and source.confidence > Confidence.POSSIBLE:
                made = source.with_rank(source.rank)
            elif (size is Size.DATA or is_sparse) and (source or Primitive.UNKNOWN in values or values.every(Instance)):
                made = (
                    made
                    if source is None and self._copies_a_setting(site, data)
                    else replace(made, device_kind=DeviceKind.UNKNOWN)
                )
        return self._placed(made, site, operand)

    def _copies_a_setting(self, site: CallSite, data: cst.BaseExpression) -> bool:
        """`torch.tensor(mean)` in an initialiser. torch warns when that is given a tensor, so it is a list."""
        binding = self._file.variables.only_binding(data) if site.qualified == "torch.tensor" else None
        if binding is None or not isinstance(binding.node, cst.Param):
            return False
        method = self._file.classes.method_around(data)
        return method is not None and method.name == "__init__" and not self._evidence.is_in_doubt(binding)

    def _placed(self, tensor: Tensor, site: CallSite, operand: Operand) -> Tensor:
        device = site.value("device")
        kind = DeviceKind.UNKNOWN if site.has_star_kwargs else None
        kind = (device_kind(operand(device)) if device else None) or kind
        tensor = replace(
            tensor, confidence=Confidence.PROVEN, is_fresh=tensor.is_fresh or site.qualified not in tensors.FACTORIES
        )
        return _moved(tensor, kind) if kind else tensor

    def _tensor_method(
        self, call: cst.Call, method: cst.Attribute, receivers: AbstractValue, operand: Operand
    ) -> AbstractValue:
        tensor = receivers.tensor
        assert tensor is not None
        name, site = method.attr.value, CallSite(call)
        if not receivers.every(Tensor):
            tensor = replace(tensor, confidence=min(tensor.confidence, Confidence.LIKELY))
        if name in tensors.TENSOR_ONLY_ATTRIBUTES:
            tensor = replace(tensor, confidence=Confidence.PROVEN)
        if name in ("to", "type", "type_as", *_MOVES):
            return self._converted(tensor, name, site, operand)
        if name == "transpose" and len(call.args) != 2 and not site.has_star_args:
            return AbstractValue.of(Primitive.ARRAY)
        # `text.split()` is no sign of a tensor.
        is_plausible = (
            tensor.confidence > Confidence.POSSIBLE or name in tensors.ARRAY_ATTRIBUTES or name in tensors.CASTS
        )
        if is_plausible and (application := Application.of(name, call, method.value)):
            return application.result(operand).map(lambda value: (_as_sure_as(value, tensor),))
        if name in tensors.NEW_FACTORIES:
            made = tensor.with_rank(factory_rank(tensors.NEW_FACTORIES[name], site, operand))
            return AbstractValue.of(self._placed(replace(made, is_tracked=False), site, operand))
        if name in ("copy_", "pin_memory"):
            return AbstractValue.of(tensor)
        if name == "unbind":
            return sequence_of(AbstractValue.of(tensor.with_rank(None)))
        return _untyped_method(name, call) or (FROM_INPUT if tensor.device_kind is DeviceKind.MODEL else UNKNOWN)

    def _converted(self, tensor: Tensor, name: str, site: CallSite, operand: Operand) -> AbstractValue:
        kind: DeviceKind | None = _MOVES.get(name)
        first = site.value("device") or site.value("other", 0) or site.value("tensor")
        if kind is DeviceKind.ACCELERATOR and first and device_kind(operand(first)) not in _NAMED:
            kind = DeviceKind.MODEL
        elif name == "type":
            if not site.node.args:
                return STRING
            kind = self._device_of_type(site.node.args[0].value, operand)
        elif site.has_star_args or site.has_star_kwargs:
            kind = DeviceKind.UNKNOWN
        elif kind is None and first:
            kind = device_kind(operand(first))
            # An unknown positional argument may be a dtype, which moves nothing.
            is_opaque = not site.value("device") and Primitive.UNKNOWN in operand(first) and not self._is_device(first)
            if kind is DeviceKind.MODEL and is_opaque and name == "to" and tensor.device_kind is not DeviceKind.MODEL:
                kind = DeviceKind.UNKNOWN
        return AbstractValue.of(_moved(tensor, kind) if kind else tensor.with_rank(tensor.rank))

    def _is_device(self, node: cst.BaseExpression) -> bool:
        return isinstance(node, cst.Attribute) and node.attr.value == "device"

    def _device_of_type(self, tensor_type: cst.BaseExpression, operand: Operand) -> DeviceKind | None:
        if operand(tensor_type).is_just(Primitive.DTYPE):
            return None
        name = self._file.names.qualified(tensor_type) or nodes.string_value(tensor_type) or ""
        if tensors.FACTORIES.get(name) is Size.LEGACY:
            return DeviceKind.ACCELERATOR if name.startswith("torch.cuda.") else DeviceKind.CPU
        return DeviceKind.UNKNOWN

    def _method(self, call: cst.Call, method: cst.Attribute, receiver: Value, operand: Operand) -> AbstractValue:
        name = method.attr.value
        if receiver is Primitive.NONE:
            return BOTTOM
        if isinstance(receiver, Container) and receiver.is_mapping and name in ("get", "pop") and call.args:
            defaults = [operand(argument.value) for argument in call.args[1:]] or [NONE if name == "get" else BOTTOM]
            return AbstractValue.union([looked_up(receiver, key_of(call.args[0].value)), *defaults])
        if isinstance(receiver, Container):
            return _container_method(receiver, name)
        if isinstance(receiver, Instance) and receiver.parameters and name in SAMPLERS:
            return self._distributions.sample(receiver, call, operand)
        if isinstance(receiver, Instance) and (receiver.is_module or receiver.is_pretrained):
            if name in layers.MODULE_TRANSFORMS:
                return AbstractValue.of(replace(receiver, is_module=True))
            if name == "forward":
                return self.module_output(call, operand)
            if receiver.members and name in ("values", "items"):
                return _container_method(Container((receiver.members,), is_mapping=True), name)
        items = _MODULE_ITEMS.get(name.removeprefix("named_"))
        if items and not call.args and self._file.uses_torch:
            return sequence_of(AbstractValue.of(Container((STRING, items), True)) if "named_" in name else items)
        if receiver is Primitive.UNKNOWN or (isinstance(receiver, Instance) and not receiver.is_module):
            if name in tensors.TENSOR_ONLY_ATTRIBUTES and name not in ("expand", "gather", "dim", "numel", "detach"):
                return self._tensor_method(call, method, AbstractValue.of(Tensor(DeviceKind.UNKNOWN)), operand)
            if name in ("to", "cpu") and (moved := self._converted(_MAYBE, name, CallSite(call), operand).tensor):
                return UNKNOWN if moved.device_kind is DeviceKind.UNKNOWN else AbstractValue.of(moved)
            if untyped := _untyped_method(name, call):
                return untyped
        if receiver is Primitive.ARRAY:
            return AbstractValue.of(Primitive.ARRAY) if name in ("astype", "reshape", "copy", "transpose") else UNKNOWN
        return (
            self._called_object(call, operand) if not AbstractValue.of(receiver).is_just(Primitive.STRING) else UNKNOWN
        )

    def _called_object(self, call: cst.Call, operand: Operand) -> AbstractValue:
        callees = operand(call.func)
        modules = [callee for callee in callees.of_kind(Instance) if callee.is_module]
        if not modules:
            opaque = self.opaque_result(call, operand)
            is_own = (own := self._file.classes.own_attribute(call.func)) and own[0].is_module
            # A module's attribute that is called with the inputs, and is no method, is a layer.
            if opaque.tensor and own and is_own and not own[0].defines(own[1]) and self._file.classes.stores(*own):
                return self.module_output(call, operand)
            return opaque
        if all(module.name in layers.STATELESS_LAYERS for module in modules):
            is_loss = any(module.name in layers.LOSS_LAYERS for module in modules)
            tensor = combine([operand(argument.value) for argument in call.args[:1]]) or Tensor(DeviceKind.UNKNOWN)
            is_elementwise = all(module.name in layers.ELEMENTWISE_LAYERS for module in modules)
            rank = None if is_loss else tensor.rank if is_elementwise else SOME
            return AbstractValue.of(replace(tensor.with_rank(rank), confidence=Confidence.PROVEN))
        if all(module.name in layers.WEIGHTED_LAYERS for module in modules):
            output = AbstractValue.of(Tensor(DeviceKind.MODEL, SOME))
            gives_pair = any(module.name in layers.PAIR_LAYERS for module in modules)
            return (
                AbstractValue.of(
                    Container((output, AbstractValue.of(Tensor(DeviceKind.MODEL, SOME, Confidence.LIKELY))), True)
                )
                if gives_pair
                else output
            )
        return self.module_output(call, operand)


_MAYBE = Tensor(DeviceKind.UNKNOWN, confidence=Confidence.POSSIBLE)


def _moved(tensor: Tensor, kind: DeviceKind) -> Tensor:
    return Tensor(kind, tensor.rank, tensor.confidence, tensor.is_fresh and kind is not DeviceKind.MODEL)


def _as_sure_as(value: Value, receiver: Tensor) -> Value:
    return (
        replace(value, confidence=max(receiver.confidence, Confidence.LIKELY)) if isinstance(value, Tensor) else value
    )


def _untyped_method(name: str, call: cst.Call) -> AbstractValue | None:
    """What a method gives whatever it is called on."""
    if name == "size":
        return NUMBER if call.args else AbstractValue.of(Primitive.SHAPE)
    if name == "numpy":
        return AbstractValue.of(Primitive.ARRAY)
    if name == "tolist":
        return sequence_of(UNKNOWN)
    return NUMBER if name in tensors.NUMBER_METHODS else None


def _container_method(container: Container, name: str) -> AbstractValue:
    items = looked_up(container, None) if container.is_mapping else container.any_item
    if name in ("pop", "get"):
        return AbstractValue.union([items, [Primitive.NONE] if name == "get" else []])
    if name in ("values", "items") and container.is_mapping:
        return sequence_of(items if name == "values" else AbstractValue.of(Container((UNKNOWN, items), True)))
    return AbstractValue.of(container) if name == "copy" else UNKNOWN
