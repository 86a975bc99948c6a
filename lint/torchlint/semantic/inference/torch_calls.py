"""The value of a call to torch, to a tensor's method, or to a module."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tensors import Size
from torchlint.semantic.arguments import CallSite
from torchlint.semantic.inference.distributions import SAMPLERS, Distributions
from torchlint.semantic.inference.mappings import key_of, looked_up
from torchlint.semantic.inference.operations import Application, combine, factory_rank
from torchlint.semantic.values import (
    FROM_INPUT,
    NONE,
    NOTHING,
    NUMBER,
    SOME,
    STRING,
    UNKNOWN,
    Device,
    Home,
    Instance,
    Items,
    Operand,
    Plain,
    Proof,
    Tensor,
    Value,
    Values,
    sequence_of,
)
from torchlint.syntax import shapes

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_MOVES = {"cpu": Home.CPU, "cuda": Home.ACCELERATOR, "xpu": Home.ACCELERATOR, "npu": Home.ACCELERATOR}
_EINOPS = {"einops.rearrange", "einops.repeat"}
_PARAMETER = Values.of(Tensor(Home.MODEL, is_parameter=True))
_SUBMODULE = Values.of(Instance(None, is_module=True))
_MODULE_ITEMS = {"parameters": _PARAMETER, "children": _SUBMODULE, "modules": _SUBMODULE}


class TorchCalls:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self.distributions = Distributions(model)

    def function_application(self, call: cst.Call) -> Application | None:
        """`call` as one of torch's known functions."""
        name = self._model.names.qualified(call.func) or ""
        module, _, function = name.rpartition(".")
        if module in tensors.FUNCTION_HOMES:
            return Application.of(function, call, None)
        return Application.of("rearrange", call, None) if name in _EINOPS else None

    def result(self, call: cst.Call, name: str, operand: Operand) -> Values:
        """`name` is the callee's qualified name, or empty."""
        if name.startswith(("torch.", "einops.")) and (values := self._function(call, name, operand)) is not None:
            return values
        if made := self._model.layers.constructed(call, operand):
            return Values.of(self.distributions.with_parameters(made, call, operand))
        if isinstance(call.func, cst.Attribute) and not name:
            method = call.func
            receivers = operand(method.value)
            if receivers.tensor:
                return self._tensor_method(call, method, receivers, operand)
            return receivers.map(lambda receiver: self._method(call, method, receiver, operand))
        return self._called_object(call, operand)

    def module_output(self, call: cst.Call, operand: Operand) -> Values:
        """What a module returns whose `forward` isn't looked into."""
        given = Values.union(operand(argument.value).flattened() for argument in call.args)
        is_on_host = bool(given.tensor and given.tensor.home.is_host)
        return UNKNOWN if is_on_host else Values.of(Tensor(Home.MODEL, proof=Proof.LIKELY))

    def opaque_result(self, call: cst.Call, operand: Operand) -> Values:
        """What an unknown function returns. One that is given the inputs is taken to keep their device."""
        given = Values.union(operand(argument.value).flattened() for argument in call.args).tensor
        return FROM_INPUT if given and given.home is Home.MODEL else UNKNOWN

    def device_home(self, device: cst.BaseExpression, operand: Operand) -> Home | None:
        """Where a `device=` argument, or that of `.to()`, puts a tensor. None if it names no device."""
        if literal := self._model.devices.literal(device):
            return literal.home
        values = operand(device)
        if values.is_just(Plain.DTYPE, Plain.NONE):
            return None
        if values.is_just(Plain.STRING):
            return Home.UNKNOWN
        homes = {each.home for each in values if isinstance(each, Device | Tensor)} - {Home.UNKNOWN}
        if len(homes) > 1:
            return Home.UNKNOWN
        return homes.pop() if homes else Home.UNKNOWN if values.every(Device) or values.tensor else Home.MODEL

    def _function(self, call: cst.Call, name: str, operand: Operand) -> Values | None:
        site = CallSite(call, name)
        first = site.value("input", 0) or site.value("data")
        if (out := site.value("out")) and (target := operand(out).tensor):
            return Values.of(replace(target.with_rank(None), is_followed=False))
        if self._model.devices.creation(call):
            return Values.of(self._made(site, operand))
        if application := self.function_application(call):
            return application.result(operand)
        if name.removeprefix("torch.") in tensors.LIKE_FACTORIES and first:
            source = operand(first).tensor or Tensor(Home.UNKNOWN)
            return Values.of(self._placed(source.with_rank(source.rank), site, operand))
        if name in layers.PARAMETERS or name == "torch.nn.Buffer":
            source = (operand(first).tensor if first else None) or Tensor(Home.UNKNOWN)
            return Values.of(Tensor(Home.MODEL, source.rank, is_parameter=name in layers.PARAMETERS))
        if name.startswith("torch.nn.init.") and "calculate" in name:
            return UNKNOWN if name.endswith("fan_out") else NUMBER
        if name.endswith("shape_as_tensor"):
            return Values.of(Tensor(Home.CPU, 1))
        if first and (name == "torch.autograd.Variable" or name.startswith("torch.nn.init.")):
            return Values.of(replace(operand(first).tensor or Tensor(Home.UNKNOWN), proof=Proof.PROVEN))
        if name == "torch.device":
            return Values.of(Device((self.device_home(first, operand) if first else None) or Home.UNKNOWN))
        if name == "torch.Size":
            return Values.of(Plain.SHAPE)
        if name == "torch.get_default_dtype":
            return Values.of(Plain.DTYPE)
        if name in ("torch.jit.script", "torch.jit.trace") and first and operand(first).is_module:
            return Values.of(*(replace(each, is_scripted=True) for each in operand(first).each(Instance)))
        if name == "torch.jit.load":
            return Values.of(Instance(None, call, is_module=True, is_scripted=True))
        is_class = any(part.lstrip("_")[:1].isupper() for part in name.split("."))
        return None if is_class else self.opaque_result(call, operand)

    def _made(self, site: CallSite, operand: Operand) -> Tensor:
        size = tensors.FACTORIES[site.qualified]
        rank = factory_rank(size, site, operand)
        if site.qualified.startswith("torch.cuda."):
            return Tensor(Home.ACCELERATOR, rank, is_fresh=True)
        is_default = size in (Size.LEGACY, Size.ARRAY) or not self._model.devices.default_may_differ(site.node)
        made = Tensor(Home.DEFAULT if is_default else Home.UNKNOWN, rank, is_fresh=True)
        is_sparse = site.qualified.startswith("torch.sparse.")
        keeps_device = size is Size.DATA or is_sparse or (site.qualified == "torch.Tensor" and len(site.node.args) < 2)
        if keeps_device and (data := site.value("data", 0)):
            values = operand(data)
            if (source := values.tensor) and source.proof > Proof.POSSIBLE:
                made = source.with_rank(source.rank)
            elif (size is Size.DATA or is_sparse) and (source or Plain.UNKNOWN in values or values.every(Instance)):
                made = (
                    made if source is None and self._copies_a_setting(site, data) else replace(made, home=Home.UNKNOWN)
                )
        return self._placed(made, site, operand)

    def _copies_a_setting(self, site: CallSite, data: cst.BaseExpression) -> bool:
        """`torch.tensor(mean)` in an initialiser. torch warns when that is given a tensor, so it is a list."""
        binding = self._model.flow.only_binding(data) if site.qualified == "torch.tensor" else None
        if binding is None or not isinstance(binding.node, cst.Param):
            return False
        method = self._model.classes.method_around(data)
        return method is not None and method.name == "__init__" and not self._model.values.evidence.is_in_doubt(binding)

    def _placed(self, tensor: Tensor, site: CallSite, operand: Operand) -> Tensor:
        device = site.value("device")
        home = Home.UNKNOWN if site.has_star_kwargs else None
        home = (self.device_home(device, operand) if device else None) or home
        tensor = replace(
            tensor, proof=Proof.PROVEN, is_fresh=tensor.is_fresh or site.qualified not in tensors.FACTORIES
        )
        return _moved(tensor, home) if home else tensor

    def _tensor_method(self, call: cst.Call, method: cst.Attribute, receivers: Values, operand: Operand) -> Values:
        tensor = receivers.tensor
        assert tensor is not None
        name, site = method.attr.value, CallSite(call)
        if not receivers.every(Tensor):
            tensor = replace(tensor, proof=min(tensor.proof, Proof.LIKELY))
        if name in tensors.TENSOR_ONLY_ATTRIBUTES:
            tensor = replace(tensor, proof=Proof.PROVEN)
        if name in ("to", "type", "type_as", *_MOVES):
            return self._converted(tensor, name, site, operand)
        if name == "transpose" and len(call.args) != 2 and not site.has_star_args:
            return Values.of(Plain.ARRAY)
        # `text.split()` is no sign of a tensor.
        is_plausible = tensor.proof > Proof.POSSIBLE or name in tensors.ARRAY_ATTRIBUTES or name in tensors.CASTS
        if is_plausible and (application := Application.of(name, call, method.value)):
            return application.result(operand).map(lambda value: (_as_sure_as(value, tensor),))
        if name in tensors.NEW_FACTORIES:
            made = tensor.with_rank(factory_rank(tensors.NEW_FACTORIES[name], site, operand))
            return Values.of(self._placed(replace(made, is_followed=False), site, operand))
        if name in ("copy_", "pin_memory"):
            return Values.of(tensor)
        if name == "unbind":
            return sequence_of(Values.of(tensor.with_rank(None)))
        return _untyped_method(name, call) or (FROM_INPUT if tensor.home is Home.MODEL else UNKNOWN)

    def _converted(self, tensor: Tensor, name: str, site: CallSite, operand: Operand) -> Values:
        home: Home | None = _MOVES.get(name)
        first = site.value("device") or site.value("other", 0) or site.value("tensor")
        if home is Home.ACCELERATOR and first and not self._model.devices.literal(first):
            home = Home.MODEL
        elif name == "type":
            if not site.node.args:
                return STRING
            home = self._home_of_type(site.node.args[0].value, operand)
        elif site.has_star_args or site.has_star_kwargs:
            home = Home.UNKNOWN
        elif home is None and first:
            home = self.device_home(first, operand)
            # An unknown positional argument may be a dtype, which moves nothing.
            is_opaque = not site.value("device") and Plain.UNKNOWN in operand(first) and not self._is_device(first)
            if home is Home.MODEL and is_opaque and name == "to" and tensor.home is not Home.MODEL:
                home = Home.UNKNOWN
        return Values.of(_moved(tensor, home) if home else tensor.with_rank(tensor.rank))

    def _is_device(self, node: cst.BaseExpression) -> bool:
        return isinstance(node, cst.Attribute) and node.attr.value == "device"

    def _home_of_type(self, tensor_type: cst.BaseExpression, operand: Operand) -> Home | None:
        if operand(tensor_type).is_just(Plain.DTYPE):
            return None
        name = self._model.names.qualified(tensor_type) or shapes.string_value(tensor_type) or ""
        if tensors.FACTORIES.get(name) is Size.LEGACY:
            return Home.ACCELERATOR if name.startswith("torch.cuda.") else Home.CPU
        return Home.UNKNOWN

    def _method(self, call: cst.Call, method: cst.Attribute, receiver: Value, operand: Operand) -> Values:
        name = method.attr.value
        if receiver is Plain.NONE:
            return NOTHING
        if isinstance(receiver, Items) and receiver.is_mapping and name in ("get", "pop") and call.args:
            defaults = [operand(each.value) for each in call.args[1:]] or [NONE if name == "get" else NOTHING]
            return Values.union([looked_up(receiver, key_of(call.args[0].value)), *defaults])
        if isinstance(receiver, Items):
            return _container_method(receiver, name)
        if isinstance(receiver, Instance) and receiver.parameters and name in SAMPLERS:
            return self.distributions.sample(receiver, call, operand)
        if isinstance(receiver, Instance) and (receiver.is_module or receiver.is_pretrained):
            if name in layers.MODULE_TRANSFORMS:
                return Values.of(replace(receiver, is_module=True))
            if name == "forward":
                return self.module_output(call, operand)
            if receiver.members and name in ("values", "items"):
                return _container_method(Items((receiver.members,), is_mapping=True), name)
        items = _MODULE_ITEMS.get(name.removeprefix("named_"))
        if items and not call.args and self._model.uses_torch:
            return sequence_of(Values.of(Items((STRING, items), True)) if "named_" in name else items)
        if receiver is Plain.UNKNOWN or (isinstance(receiver, Instance) and not receiver.is_module):
            if name in tensors.TENSOR_ONLY_ATTRIBUTES and name not in ("expand", "gather", "dim", "numel", "detach"):
                return self._tensor_method(call, method, Values.of(Tensor(Home.UNKNOWN)), operand)
            if name in ("to", "cpu") and (moved := self._converted(_MAYBE, name, CallSite(call), operand).tensor):
                return UNKNOWN if moved.home is Home.UNKNOWN else Values.of(moved)
            if untyped := _untyped_method(name, call):
                return untyped
        if receiver is Plain.ARRAY:
            return Values.of(Plain.ARRAY) if name in ("astype", "reshape", "copy", "transpose") else UNKNOWN
        return self._called_object(call, operand) if receiver is not Plain.STRING else UNKNOWN

    def _called_object(self, call: cst.Call, operand: Operand) -> Values:
        callees = operand(call.func)
        given = [operand(argument.value) for argument in call.args[:1]]
        modules = [each for each in callees.each(Instance) if each.is_module]
        if not modules:
            opaque = self.opaque_result(call, operand)
            is_own = (own := self._model.classes.own_attribute(call.func)) and own[0].is_module
            # A module's attribute that is called with the inputs, and is no method, is a layer.
            if opaque.tensor and own and is_own and not own[0].defines(own[1]) and self._model.classes.stores(*own):
                return self.module_output(call, operand)
            return opaque
        if all(each.name in layers.STATELESS_LAYERS for each in modules):
            is_loss = any(each.name in layers.LOSS_LAYERS for each in modules)
            tensor = combine(given) or Tensor(Home.UNKNOWN)
            is_elementwise = all(each.name in layers.ELEMENTWISE_LAYERS for each in modules)
            rank = None if is_loss else tensor.rank if is_elementwise else SOME
            return Values.of(replace(tensor.with_rank(rank), proof=Proof.PROVEN))
        if all(each.name in layers.WEIGHTED_LAYERS for each in modules):
            output = Values.of(Tensor(Home.MODEL, SOME))
            gives_pair = any(each.name in layers.PAIR_LAYERS for each in modules)
            return (
                Values.of(Items((output, Values.of(Tensor(Home.MODEL, SOME, Proof.LIKELY))), True))
                if gives_pair
                else output
            )
        return self.module_output(call, operand)


_MAYBE = Tensor(Home.UNKNOWN, proof=Proof.POSSIBLE)


def _moved(tensor: Tensor, home: Home) -> Tensor:
    return Tensor(home, tensor.rank, tensor.proof, tensor.is_fresh and home is not Home.MODEL)


def _as_sure_as(value: Value, receiver: Tensor) -> Value:
    return replace(value, proof=max(receiver.proof, Proof.LIKELY)) if isinstance(value, Tensor) else value


def _untyped_method(name: str, call: cst.Call) -> Values | None:
    """What a method gives whatever it is called on."""
    if name == "size":
        return NUMBER if call.args else Values.of(Plain.SHAPE)
    if name == "numpy":
        return Values.of(Plain.ARRAY)
    if name == "tolist":
        return sequence_of(UNKNOWN)
    return NUMBER if name in tensors.NUMBER_METHODS else None


def _container_method(container: Items, name: str) -> Values:
    items = looked_up(container, None) if container.is_mapping else container.any_item
    if name in ("pop", "get"):
        return Values.union([items, [Plain.NONE] if name == "get" else []])
    if name in ("values", "items") and container.is_mapping:
        return sequence_of(items if name == "values" else Values.of(Items((UNKNOWN, items), True)))
    return Values.of(container) if name == "copy" else UNKNOWN
