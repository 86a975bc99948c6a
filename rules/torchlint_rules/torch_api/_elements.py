"""What is known of a number, or of a tensor's elements, from the way that it was made."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

BYTE_WORDS = names("byte uint8 ByteTensor")

_MOST_STEPS = 12
_KEEPS_ELEMENTS = names(
    "clone contiguous cpu cuda detach expand expand_as flatten permute repeat reshape squeeze t transpose tril triu"
    " unsqueeze view view_as"
)
_KEEPS_WHOLE = _KEEPS_ELEMENTS | names("abs double float item sum to")
_MAKES_WHOLE = names("argmax argmin bincount ceil dim floor int long numel size trunc")
_BYTE_TYPES = names("uint8 ByteTensor cuda.ByteTensor", "torch.")
_WHOLE_OPERATORS = (cst.Add, cst.Subtract, cst.Multiply, cst.Modulo, cst.LeftShift, cst.RightShift)


class Elements:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def are_whole(self, node: cst.BaseExpression, steps: int = _MOST_STEPS) -> bool:
        """Whether it is surely a whole number, or a tensor of them in any dtype."""
        match node:
            case cst.UnaryOperation():
                return self.are_whole(node.expression, steps)
            case cst.BinaryOperation(operator=cst.FloorDivide()):
                return True
            case cst.BinaryOperation() if isinstance(node.operator, _WHOLE_OPERATORS):
                return self.are_whole(node.left, steps // 2) and self.are_whole(node.right, steps // 2)
            case cst.IfExp():
                return self.are_whole(node.body, steps // 2) and self.are_whole(node.orelse, steps // 2)
            case cst.Subscript():
                return nodes.last_name(node.value) == "shape" or self.are_whole(node.value, steps)
            case cst.Call():
                return self._gives_whole(node, steps)
            case cst.Name() | cst.Attribute():
                bindings = self._model.bindings(node) if steps else []
                return bool(bindings) and all(self._binds_whole(each, steps // 2) for each in bindings)
        number = nodes.number_value(node)
        return number is not None and number % 1 == 0

    def are_bytes(self, node: cst.BaseExpression, steps: int = _MOST_STEPS) -> bool:
        """Whether it is surely a tensor of dtype uint8, made in the same function."""
        match node:
            case cst.UnaryOperation(operator=cst.BitInvert()):
                return self.are_bytes(node.expression, steps)
            case cst.BinaryOperation(left=cst.Integer(), operator=cst.Subtract()):
                return self.are_bytes(node.right, steps)
            case cst.Subscript():
                return self.are_bytes(node.value, steps)
            case cst.Call():
                return self._gives_bytes(node, steps)
            case cst.Name() if steps:
                bindings = self._model.variables.bindings(node)
                is_local = all(each.scope is self._model.scopes.around(node) for each in bindings)
                values = [each.assigned for each in bindings] if is_local else []
                return bool(values) and all(each and self.are_bytes(each, steps // 2) for each in values)
        return False

    def _gives_whole(self, call: cst.Call, steps: int) -> bool:
        site, names = CallSite(call), self._model.names
        if names.refers_to(call.func, "builtins.len", "builtins.int"):
            return True
        if names.refers_to(call.func, "torch.arange"):
            bounds = (site.value("start", 0 if len(site.positional) > 1 else None), site.value("step", 2))
            return not site.has_star_args and all(self.are_whole(each, steps) for each in bounds if each)
        if not isinstance(call.func, cst.Attribute) or self._model.classes.class_of_self(call.func.value):
            return False
        method = call.func.attr.value
        return method in _MAKES_WHOLE or (method in _KEEPS_WHOLE and self.are_whole(call.func.value, steps))

    def _binds_whole(self, binding: Binding, steps: int) -> bool:
        if isinstance(binding.node, cst.Param):
            annotation = binding.node.annotation
            return annotation is not None and self._model.names.refers_to(annotation.annotation, "builtins.int")
        if binding.kind is BindingKind.ITERATION:
            return self._model.call_to(binding.value, "builtins.range") is not None
        if binding.path and binding.value:
            is_size = isinstance(binding.value, cst.Call) and nodes.last_name(binding.value.func) == "size"
            return is_size or nodes.last_name(binding.value) == "shape"
        return binding.assigned is not None and self.are_whole(binding.assigned, steps)

    def _gives_bytes(self, call: cst.Call, steps: int) -> bool:
        site, names = CallSite(call), self._model.names
        method = nodes.last_name(call.func)
        dtype = site.value("dtype", 0 if method in ("to", "type") else None)
        if any(each and names.qualified(each) in _BYTE_TYPES for each in (dtype, call.func)):
            return True
        if not isinstance(call.func, cst.Attribute):
            return False
        only_moves = method == "to" and len(call.args) == 1 and nodes.last_name(call.args[0].value) == "device"
        return method == "byte" or (
            (only_moves or method in _KEEPS_ELEMENTS) and self.are_bytes(call.func.value, steps)
        )
