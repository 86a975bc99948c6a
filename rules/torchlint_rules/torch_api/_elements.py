"""What is known of a number, or of a tensor's elements, from the way that it was made.

    (x.size(0) + 1) * 2            # whole
    torch.tril(m.byte())[None]     # bytes

Both are must analyses. A value is followed back, into any file, through the operations that keep the property, and has
it only if every source does.
"""

from collections.abc import Callable, Iterator, Sequence

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import dtypes
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.tensor_types import TensorTypes
from torchlint.semantic.infer.values import Confidence
from torchlint.syntax import nodes

_MOST_OPERATIONS = 60
_KEEP_ELEMENTS = dtypes.KEEP_ELEMENTS | {"detach"}
_KEEP_WHOLE = _KEEP_ELEMENTS | names("abs double float item sum to")
_MAKE_WHOLE = names("argmax argmin bincount ceil dim floor int long numel size trunc")
_WHOLE_OPERATORS = (cst.Add, cst.Subtract, cst.Multiply, cst.Modulo, cst.LeftShift, cst.RightShift)

_Operands = Sequence[cst.BaseExpression] | None
"""Those that must have the property for a result to have it. None if it may lack it whatever they are."""


def are_whole(model: SemanticModel, start: Place) -> bool:
    """Whether it is a whole number, or a tensor of them in any dtype."""
    return _holds(model, start, _whole_if)


def are_bytes(model: SemanticModel, start: Place) -> bool:
    """Whether it is a tensor of dtype uint8."""
    return _holds(model, start, _bytes_if)


def may_be_computed_with(model: SemanticModel, start: cst.BaseExpression, kinds: tuple[type[cst.CSTNode], ...]) -> bool:
    """Whether a literal or an operator of one of these kinds is seen to take part in making the value."""

    def operands(place: Place) -> Iterator[Place]:
        match place.node:
            case cst.BinaryOperation(left=left, right=right):
                yield from (place.then(left, ()), place.then(right, ()))
            case cst.UnaryOperation(expression=inner) | cst.Subscript(value=inner):
                yield place.then(inner, ())
            case cst.Call(func=func, args=arguments):
                yield from (place.then(argument.value, ()) for argument in arguments)
                yield from [place.then(func.value, ())] if isinstance(func, cst.Attribute) else ()

    search = model.flow.backward(start, through=operands, callers=True)
    return any(isinstance(getattr(place.node, "operator", place.node), kinds) for place in search)


def _holds(model: SemanticModel, start: Place, condition: Callable[[SemanticModel, Place], _Operands]) -> bool:
    seen: set[object] = set()
    pending = [start]
    while pending:
        search = model.flow.backward(pending.pop()).run()
        if not search.is_complete or not search.sources or len(seen) > _MOST_OPERATIONS:
            return False
        for source, _ in search.sources:
            if (source.node, source.frame) not in seen:
                seen.add((source.node, source.frame))
                if (operands := condition(model.file_of(source.node), source)) is None:
                    return False
                pending += map(source.then, operands)
    return True


def _dtype(file: SemanticModel, source: Place) -> str | None:
    values = file.values.of(source.node, source.frame)
    return values.tensor.dtype if values.tensor and values.is_tensor(Confidence.LIKELY) else None


def _whole_if(file: SemanticModel, source: Place) -> _Operands:
    node = source.node
    if isinstance(number := file.values.of(node, source.frame).literal, int | float):
        return () if number % 1 == 0 else None
    if _dtype(file, source) in dtypes.WHOLE:
        return ()
    match node:
        case cst.UnaryOperation():
            return [node.expression]
        case cst.BinaryOperation(operator=cst.FloorDivide()) | cst.Subscript(cst.Attribute(attr=cst.Name("shape"))):
            return ()
        case cst.BinaryOperation() if isinstance(node.operator, _WHOLE_OPERATORS):
            return node.left, node.right
        case cst.Subscript():
            return [node.value]
        case cst.Call():
            return _call_is_whole_if(file, CallSite(node))
    # The search has followed the plain assignments, and ends at a variable because of its other bindings.
    others = [binding for binding in file.bindings(node) if binding.assigned is None]
    return () if others and all(_binds_whole(file, binding) for binding in others) else None


def _call_is_whole_if(file: SemanticModel, call: CallSite) -> _Operands:
    func = call.node.func
    if file.names.refers_to(func, "builtins.len", "builtins.int"):
        return ()
    if file.names.refers_to(func, "torch.arange"):
        bounds = (call.value("start", 0 if len(call.positional) > 1 else None), call.value("step", 2))
        return None if call.has_star_args else list(filter(None, bounds))
    if not isinstance(func, cst.Attribute) or file.classes.class_of_self(func.value):
        return None
    return () if func.attr.value in _MAKE_WHOLE else _first_operand(file, call, _KEEP_WHOLE)


def _binds_whole(file: SemanticModel, binding: Binding) -> bool:
    if isinstance(binding.node, cst.Param):
        annotation = binding.node.annotation
        return annotation is not None and file.names.refers_to(annotation.annotation, "builtins.int")
    if binding.kind is BindingKind.ITERATION:
        return file.call_to(binding.value, "builtins.range") is not None
    is_size = isinstance(binding.value, cst.Call) and nodes.last_name(binding.value.func) == "size"
    return bool(binding.path) and (is_size or nodes.last_name(binding.value) == "shape")


def _bytes_if(file: SemanticModel, source: Place) -> _Operands:
    """A dtype is inferred only for what is known to be a tensor. A cast to uint8 shows that of anything."""
    if dtype := _dtype(file, source):
        return () if dtype == "uint8" else None
    match source.node:
        case (
            cst.UnaryOperation(operator=cst.BitInvert(), expression=inner)
            | cst.BinaryOperation(left=cst.Integer(), operator=cst.Subtract(), right=inner)
            | cst.Subscript(value=inner)
        ):
            return [inner]
        case cst.Call(func=func, args=arguments) as node:
            call, name = CallSite(node), nodes.last_name(func)
            asked = call.value("dtype", 0 if name in ("to", "type") else None)
            if name == "byte" or file.analysis(TensorTypes).dtype_named_by(asked, file.values.of) == "uint8":
                return ()
            only_moves = len(arguments) == 1 and nodes.last_name(arguments[0].value) == "device"
            return _first_operand(file, call, _KEEP_ELEMENTS | {"to"} if only_moves else _KEEP_ELEMENTS)
    return None


def _first_operand(file: SemanticModel, call: CallSite, operations: frozenset[str]) -> _Operands:
    """`x` in `x.operation(...)` and in `torch.operation(x, ...)`."""
    func = call.node.func
    if not isinstance(func, cst.Attribute) or func.attr.value not in operations:
        return None
    operand = call.value("input", 0) if file.names.refers_to(func.value, "torch") else func.value
    return [operand] if operand else None
