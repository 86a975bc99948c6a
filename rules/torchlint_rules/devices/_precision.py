"""Whether a tensor can be float16, and the constants that are written into it.

    torch.softmax(scores.float() + bias, -1)    # never float16, whatever `scores` and `bias` are

That is a weaker claim than a dtype, so it can be made where `Tensor.dtype` is unknown.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import dtypes, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.devices import factory_call
from torchlint.semantic.infer.values import Device
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_MOST_STEPS = 20
_HALF = names("half float16 HalfTensor cuda.HalfTensor", "torch.")
_KEEP_DTYPE = dtypes.KEEP_DTYPE | tensors.LIKE_FACTORIES | {"detach"}


class Precision:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def constant(self, node: cst.BaseExpression, frame: Frame | None) -> float | None:
        """The value of a number such as `-1e9`, `1 - 2**32` or `float("-1e20")`, however it gets to `node`."""
        value = self._model.flow.literal(Place(node, frame=frame))
        if value is ... and isinstance(node, cst.UnaryOperation) and isinstance(node.operator, cst.Minus):
            # The solver takes no attribute for a constant, as in `-self.large`.
            value = self._model.flow.literal(Place(node.expression, frame=frame))
            return -value if isinstance(value, int | float) else None
        return value if isinstance(value, int | float) else None

    def is_never_half(self, node: cst.BaseExpression, frame: Frame | None) -> bool:
        """Whether the code gives a tensor some dtype other than float16, whatever the inputs and weights have."""
        return self._is_fixed(Place(node, frame=frame), iter(range(_MOST_STEPS)))

    def _is_fixed(self, place: Place, steps: Iterator[int], *, as_operand: bool = False) -> bool:
        """A mask is never float16, but as an operand it doesn't keep the result from being so."""
        return next(steps, None) is not None and all(
            not as_operand
            if isinstance(source.node, cst.Comparison)
            else self._model.file_of(source.node).analysis(Precision)._is_made_so(source, steps)
            for source in self._model.flow.sources(Place(place.node, frame=place.frame))
        )

    def _is_made_so(self, source: Place, steps: Iterator[int]) -> bool:
        node, tensor = source.node, self._model.values.of(source.node, source.frame).tensor
        if tensor and tensor.dtype:
            return tensor.dtype != "float16"
        match node:
            case cst.BinaryOperation(operator=cst.MatrixMultiply()):
                return all(self._is_fixed(source.then(side), steps) for side in (node.left, node.right))
            case cst.BinaryOperation():
                return any(
                    self._is_fixed(source.then(side), steps, as_operand=True) for side in (node.left, node.right)
                )
            case cst.UnaryOperation():
                return self._is_fixed(source.then(node.expression), steps)
            case cst.Subscript():
                return self._is_fixed(source.then(node.value), steps)
            case cst.Call() if self._model.call_to(node, "torch.where"):
                return any(self._is_fixed(source.then(arm.value), steps, as_operand=True) for arm in node.args[1:])
            case cst.Call():
                verdict = self._dtype_of_call(node)
                return verdict if isinstance(verdict, bool) else self._is_fixed(source.then(verdict), steps)
        return False

    def is_other_than_half(self, dtype: cst.BaseExpression) -> bool:
        """Whether it names a dtype or a tensor type outright, and not float16."""
        sources = (source.node for source in self._model.flow.sources(dtype, fields=False))
        spelled = (self._model.file_of(source).names.qualified(source) for source in sources)
        return all((name in tensors.DTYPES or name in tensors.FACTORIES) and name not in _HALF for name in spelled)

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
        if factory_call(self._model, call):
            return self._model.names.qualified(call.func) not in _HALF
        if not is_function and name in tensors.CASTS:
            return name != "half"
        if name in ("to", "type") and any(self.is_other_than_half(argument.value) for argument in call.args):
            return True
        if name == "to" and call.args and not self._is_device(call.args[0].value):
            return False
        if name in _KEEP_DTYPE or name in tensors.NEW_FACTORIES or name == "to" or name in tensors.OPERATIONS:
            receiver = call.func.value if isinstance(call.func, cst.Attribute) else None
            return (site.value("input", 0) if is_function else receiver) or False
        return False

    def _is_device(self, node: cst.BaseExpression) -> bool:
        return bool(self._model.values.of(node).every(Device)) or nodes.last_name(node) == "device"
