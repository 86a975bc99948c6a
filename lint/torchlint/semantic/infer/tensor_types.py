"""A tensor's dtype, and whether it requires a gradient.

    torch.zeros(3, dtype=torch.uint8)[1:]    # uint8, and needs no gradient
    self.scale * 2                           # needs one if `scale` is a parameter

Both are must facts, and None where unsure. Autocast and `no_grad` are not considered, and the dtype of a parameter or
buffer is never known, since `module.half()` changes it.
"""

from dataclasses import replace
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import dtypes, layers, tensors
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.devices import factory_call
from torchlint.semantic.infer.operations import Application, function_application
from torchlint.semantic.infer.values import AbstractValue, Confidence, Device, Operand, Primitive, Tensor
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite


class _Type(NamedTuple):
    dtype: str | None = None
    requires_grad: bool | None = None


_ANY = _Type()
_MASK = _Type("bool", False)


class TensorTypes:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file

    def refined(self, node: cst.BaseExpression, values: AbstractValue, operand: Operand) -> AbstractValue:
        """The value of an operation, with these two filled in."""
        if len(values) != 1 or not isinstance(tensor := values[0], Tensor):
            return values
        found = self._of(node, operand)
        if found is None or found == (tensor.dtype, tensor.requires_grad):
            return values
        return AbstractValue.of(replace(tensor, dtype=found.dtype, requires_grad=found.requires_grad))

    def held_by(self, binding: Binding, values: AbstractValue) -> AbstractValue:
        """The value of a variable whose `requires_grad` a later statement may switch."""
        tensor = values.tensor
        if tensor is None or tensor.requires_grad is None:
            return values
        tree, scopes = self._file.tree, self._file.scopes
        stores = filter(scopes.binding_at, tree.attributes_named("requires_grad", binding.scope.node))
        switches = (*stores, *tree.attributes_named("requires_grad_", binding.scope.node))
        if not any(nodes.dotted(switch.value) == binding.name for switch in switches):
            return values
        return values.map(lambda value: (replace(value, requires_grad=None) if isinstance(value, Tensor) else value,))

    def dtype_named_by(self, node: cst.BaseExpression | None, operand: Operand) -> str | None:
        """For `torch.half`, `torch.cuda.ByteTensor`, `"torch.ByteTensor"` or `x.dtype`."""
        if node is None:
            return None
        if name := self._file.names.qualified(node) or nodes.string_value(node):
            last = name.rpartition(".")[2]
            return (dtypes.ALIASES.get(last, last) if name in tensors.DTYPES else None) or tensors.LEGACY_DTYPES.get(
                last
            )
        return (
            _type_of(operand(node.value)).dtype
            if isinstance(node, cst.Attribute) and node.attr.value == "dtype"
            else None
        )

    def _of(self, node: cst.BaseExpression, operand: Operand) -> _Type | None:
        """None for an expression that only hands a tensor on."""
        match node:
            case cst.Call():
                return self._of_call(node, operand)
            case cst.Comparison():
                return _MASK
            case cst.BinaryOperation() if self._file.tree.nodes(cst.Imaginary, node):
                return _ANY
            case cst.BinaryOperation():
                return _of_arithmetic(node.operator, [operand(node.left), operand(node.right)])
            case cst.UnaryOperation():
                return _type_of(operand(node.expression))
            case cst.Subscript() if operand(node.value).tensor:
                return _type_of(operand(node.value))
            case cst.Attribute(attr=cst.Name(value=name)) if (
                name in tensors.TENSOR_VIEWS and operand(node.value).tensor
            ):
                source = _type_of(operand(node.value))
                return _Type(source.dtype, False) if name == "data" else source if name in ("T", "mT") else _ANY
        return None

    def _of_call(self, call: cst.Call, operand: Operand) -> _Type | None:
        site, name = CallSite(call), nodes.last_name(call.func) or ""
        qualified = self._file.names.qualified(call.func)
        if (qualified or "").startswith("torch.") and (site.find("out") or site.find("out_int32")):
            return _ANY
        if qualified in layers.PARAMETERS:
            return _Type(None, _flag(site, 1, operand, default=True))
        if qualified == "torch.autograd.Variable" and (data := site.value("data", 0)):
            return _Type(_type_of(operand(data)).dtype, _flag(site, 1, operand, default=False))
        if factory := factory_call(self._file, call):
            usual = tensors.LEGACY_DTYPES.get(factory.qualified.rpartition(".")[2]) or dtypes.OF_FACTORIES.get(
                factory.qualified
            )
            if factory.qualified == "torch.Tensor" and call.args and operand(call.args[0].value).tensor:
                return _ANY
            shares = factory.qualified in dtypes.SHARING_FACTORIES
            return _Type(
                self._asked(site, usual, operand), None if shares else _flag(site, None, operand, default=False)
            )
        receiver = call.func.value if isinstance(call.func, cst.Attribute) and not qualified else None
        source = receiver or site.value("input", 0)
        if source is None or not (receiver or (qualified or "").startswith("torch.")):
            return None
        given = _type_of(operand(source).flattened() if name in dtypes.JOINS else operand(source))
        if name in tensors.LIKE_FACTORIES or name in tensors.NEW_FACTORIES:
            return _Type(self._asked(site, given.dtype, operand), _flag(site, None, operand, default=False))
        if receiver and not operand(receiver).tensor and name not in tensors.TENSOR_ONLY_ATTRIBUTES:
            return None
        if name == "requires_grad_":
            return _Type(given.dtype, _flag(site, 0, operand, default=True))
        if name in ("detach", "detach_"):
            return _Type(given.dtype, False)
        if receiver and (name in tensors.CASTS or name in ("to", "type", "type_as")):
            return _cast(
                given, dtypes.ALIASES.get(name, name) if name in tensors.CASTS else self._target(site, given, operand)
            )
        if name in dtypes.GIVE_MASKS or name in dtypes.GIVE_INDICES:
            return _MASK if name in dtypes.GIVE_MASKS else _Type("int64", False)
        application = Application.of(name, call, receiver) if receiver else function_application(self._file, call)
        if name == "view" and any(operand(argument.value).is_just(Primitive.DTYPE) for argument in call.args):
            return _ANY
        keeps_dtype = name in dtypes.KEEP_DTYPE or (name in dtypes.KEEP_FLOATING and given.dtype in dtypes.FLOATING)
        if application is None:
            return given if keeps_dtype else _ANY
        flags = [_type_of(operand(slot.node).flattened()).requires_grad for slot in application.slots]
        requires_grad = (
            False
            if flags and all(flag is False for flag in flags)
            else (name in dtypes.DIFFERENTIABLE and any(flags)) or None
        )
        return _Type(self._asked(site, given.dtype if keeps_dtype else None, operand), requires_grad)

    def _asked(self, site: CallSite, usual: str | None, operand: Operand) -> str | None:
        return usual if site.omits("dtype") else self.dtype_named_by(site.value("dtype"), operand)

    def _target(self, site: CallSite, given: _Type, operand: Operand) -> str | None:
        """The dtype after `to`, `type` or `type_as`."""
        dtype = given.dtype
        for argument in site.node.args:
            values = operand(argument.value)
            is_device = values.every(Device) or (values.is_just(Primitive.STRING) and site.name.endswith("to"))
            keyword = argument.keyword.value if argument.keyword else None
            if not (
                is_device
                or keyword in ("device", "non_blocking", "copy")
                or nodes.last_name(argument.value) == "device"
            ):
                dtype = self.dtype_named_by(argument.value, operand) or _type_of(values).dtype
        return dtype


def _type_of(values: AbstractValue) -> _Type:
    tensor = values.tensor
    if tensor is None or not values.is_tensor(Confidence.LIKELY):
        return _ANY
    return _Type(tensor.dtype, tensor.requires_grad)


def _flag(site: CallSite, position: int | None, operand: Operand, *, default: bool) -> bool | None:
    if site.omits("requires_grad", position):
        return default
    given = site.value("requires_grad", position)
    value = operand(given).literal if given else None
    return value if isinstance(value, bool) else None


def _cast(source: _Type, dtype: str | None) -> _Type:
    if dtype is None:
        return _Type(None, source.requires_grad and None)
    return _Type(dtype, False if dtype in dtypes.WHOLE else source.requires_grad)


def _of_arithmetic(operator: cst.BaseBinaryOp, operands: list[AbstractValue]) -> _Type:
    """Only operands of one dtype, or a floating tensor with a number, are worked out: promotion depends on rank."""
    types = [_type_of(values) for values in operands if not values.is_just(Primitive.NUMBER)]
    flags = [found.requires_grad for found in types]
    requires_grad = False if all(flag is False for flag in flags) else any(flags) or None
    dtype = types[0].dtype if len({found.dtype for found in types}) == 1 else None
    numbers = [values.literal for values in operands if values.is_just(Primitive.NUMBER)]
    is_whole = not isinstance(operator, cst.Divide) and all(
        type(number) is int and dtype != "bool" for number in numbers
    )
    return _Type(
        dtype if dtype in dtypes.FLOATING or is_whole else None,
        None if isinstance(operator, cst.FloorDivide) else requires_grad,
    )
