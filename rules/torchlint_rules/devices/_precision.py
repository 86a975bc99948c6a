"""The dtype of a tensor, as far as half precision is concerned, and the constants that are written into it."""

from __future__ import annotations

import operator
from collections.abc import Callable

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import tensors
from torchlint.knowledge.tables import names
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.devices._devices import Devices
from torchlint_rules.slips._strings import Strings

_MOST_STEPS = 20
_HALF = names("half float16 HalfTensor cuda.HalfTensor", "torch.")
_KEEP_DTYPE = names(
    """clone contiguous cpu cuda detach expand expand_as flatten masked_fill masked_fill_ permute repeat reshape squeeze
    t transpose tril triu unsqueeze view zeros_like ones_like empty_like full_like"""
)
_ARITHMETIC: dict[type[cst.CSTNode], Callable[[float, float], float]] = {
    cst.Add: operator.add,
    cst.Subtract: operator.sub,
    cst.Multiply: operator.mul,
    cst.Divide: operator.truediv,
    cst.Power: operator.pow,
}


class Precision:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def constant(self, node: cst.BaseExpression) -> float | None:
        """The value of a number such as `-1e9`, `1 - 2**32` or `float("-1e20")`, or of a variable that holds one."""
        try:
            return self._fold(node, _MOST_STEPS // 4)
        except (ArithmeticError, ValueError, TypeError):
            return None

    def is_never_half(self, node: cst.BaseExpression) -> bool:
        """Whether the code gives a tensor some dtype other than float16, whatever the inputs and weights have."""
        steps = iter(range(_MOST_STEPS))

        def is_fixed(tensor: cst.BaseExpression) -> bool:
            return next(steps, None) is not None and all(map(is_made_so, self._model.origins(tensor)))

        def is_made_so(origin: cst.BaseExpression) -> bool:
            match origin:
                case cst.BinaryOperation(operator=cst.MatrixMultiply()):
                    return is_fixed(origin.left) and is_fixed(origin.right)
                case cst.BinaryOperation():
                    return any(promotes(side) for side in (origin.left, origin.right))
                case cst.UnaryOperation():
                    return is_fixed(origin.expression)
                case cst.Subscript():
                    return is_fixed(origin.value)
                case cst.Call() if callee := self._model.calls.local_target(origin.func):
                    results = self._model.calls.returns(callee.function)
                    return bool(results) and all(each is not None and is_fixed(each) for each in results)
                case cst.Call() if self._model.call_to(origin, "torch.where"):
                    return any(promotes(each.value) for each in origin.args[1:])
                case cst.Call():
                    verdict = self._dtype_of_call(origin)
                    return verdict if isinstance(verdict, bool) else is_fixed(verdict)
            return isinstance(origin, cst.Comparison)

        def promotes(side: cst.BaseExpression) -> bool:
            return not any(isinstance(each, cst.Comparison) for each in self._model.origins(side)) and is_fixed(side)

        return is_fixed(node)

    def is_other_than_half(self, dtype: cst.BaseExpression) -> bool:
        """Whether it names a dtype or a tensor type outright, and not float16."""
        name = self._model.names.qualified(dtype)
        return (name in tensors.DTYPES or name in tensors.FACTORIES) and name not in _HALF

    def same_dtype_variable(self, node: cst.BaseExpression) -> cst.BaseExpression | None:
        """A variable that has the dtype of `node`: `scores` for `scores.view(-1)[1:]`."""
        while not nodes.dotted(node):
            match node:
                case cst.Subscript() if self._model.values.of(node.value).is_tensor():
                    node = node.value
                case cst.Subscript() if not any(self._model.tree.walk(node, cst.Call)):
                    return node
                case cst.Call(func=cst.Attribute(value=owner, attr=method)) if method.value in _KEEP_DTYPE:
                    first = CallSite(node).value("input", 0) if self._model.names.qualified(node.func) else owner
                    if first is None or not CallSite(node).omits("dtype"):
                        return None
                    node = first
                case _:
                    return None
        return node

    def _dtype_of_call(self, call: cst.Call) -> bool | cst.BaseExpression:
        """Whether its result is never float16, or else the operand whose dtype it has."""
        site, name = CallSite(call), nodes.last_name(call.func) or ""
        is_function = self._model.names.qualified(call.func) is not None
        if dtype := site.value("dtype"):
            return self.is_other_than_half(dtype)
        if self._model.analysis(Devices).creation(call):
            return self._model.names.qualified(call.func) not in _HALF
        if not is_function and name in tensors.CASTS:
            return name != "half"
        if name in ("to", "type") and any(self.is_other_than_half(each.value) for each in call.args):
            return True
        if name == "to" and not all(
            map(self._model.analysis(Strings).may_be_device, (each.value for each in call.args[:1]))
        ):
            return False
        if name in _KEEP_DTYPE or name in tensors.NEW_FACTORIES or name == "to" or name in tensors.OPERATIONS:
            receiver = call.func.value if isinstance(call.func, cst.Attribute) else None
            return (site.value("input", 0) if is_function else receiver) or False
        return False

    def _fold(self, node: cst.BaseExpression, depth: int) -> float | None:
        if (number := nodes.number_value(node)) is not None or not depth:
            return None if number is None else float(number)
        match node:
            case cst.UnaryOperation(operator=cst.Minus()):
                value = self._fold(node.expression, depth - 1)
                return None if value is None else -value
            case cst.BinaryOperation() if apply := _ARITHMETIC.get(type(node.operator)):
                left, right = self._fold(node.left, depth - 1), self._fold(node.right, depth - 1)
                return None if left is None or right is None else float(apply(left, right))
            case cst.Call(args=[argument]) if self._model.call_to(node, "builtins.float"):
                text = nodes.string_value(argument.value)
                return float(text) if text else self._fold(argument.value, depth - 1)
        origins = self._model.origins(node)
        return self._fold(origins[0], depth - 1) if len(origins) == 1 and origins[0] is not node else None
