"""The value of a parameter: from one call, from all the calls in its file, or from its annotation and default."""

from dataclasses import replace

import libcst as cst

from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.infer.call_graph import CallGraph
from torchlint.semantic.infer.evidence import Evidence, as_input
from torchlint.semantic.infer.values import (
    FROM_INPUT,
    UNKNOWN,
    AbstractValue,
    Confidence,
    Container,
    DeviceKind,
    Instance,
    Operand,
    Primitive,
    Tensor,
    Value,
)
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes

_MOST_CALLERS = 16
_SOME_MODULE = AbstractValue.of(Instance(None, is_module=True))


class Parameters:
    def __init__(self, file: ResolvedFile, calls: CallGraph, evidence: Evidence, value_of: Operand) -> None:
        self._file = file
        self._calls = calls
        self._evidence = evidence
        self._value_of = value_of

    def value(self, binding: Binding, given: AbstractValue | None) -> AbstractValue:
        """`given` is what one call passes, if the question is about that call."""
        param, function = binding.node, binding.scope.node
        assert isinstance(param, cst.Param) and isinstance(function, cst.FunctionDef | cst.Lambda)
        method = self._file.classes.method(function)
        if method and method.self_name == binding.name and not method.owner.is_autograd_function:
            return given or AbstractValue.of(Instance(method.owner, is_module=method.owner.is_module))
        is_entry = self._calls.is_entry(function)
        if param.star:
            anything = Container((FROM_INPUT if is_entry else UNKNOWN,), is_mapping=param.star == "**")
            return given or AbstractValue.of(anything)
        declared = self._declared(param)
        if given is not None:
            return _narrowed(given, declared)
        # A class is mostly built in other files, so the calls of `__init__` that can be seen say little.
        callers = [] if method and method.name == "__init__" else self._calls.callers(function)
        if is_entry:
            return self._input(function, param, declared, callers)
        if direct := [(call, callee) for call, callee in callers if callee.gets_arguments]:
            return _narrowed(self._passed(param, direct), declared)
        if callers and declared == UNKNOWN and param in function.params.params[-1:]:
            return _SOME_MODULE
        # What `forward` hands to `map` or to a library gets forward's own values.
        return as_input(declared) if self._calls.runs_in_forward(function) else declared

    def _passed(self, param: cst.Param, callers: list[tuple[cst.Call, Callee]]) -> AbstractValue:
        """Other files may pass other constants."""
        arguments = (callee.argument_for(param, call) for call, callee in callers[:_MOST_CALLERS])
        values = (self._value_of(node) if node and self._file.tree.has(node) else UNKNOWN for node in arguments)
        return AbstractValue.union(values).without_constants()

    def _declared(self, param: cst.Param) -> AbstractValue:
        annotated = self._evidence.annotated(param.annotation.annotation) if param.annotation else UNKNOWN
        if param.default is None:
            return annotated
        default = self._value_of(param.default).without_constants()
        if annotated == UNKNOWN and default.is_just(Primitive.NUMBER, Primitive.STRING, Primitive.DTYPE):
            return default
        return AbstractValue.union([annotated, default])

    def _input(
        self, function: Function, param: cst.Param, declared: AbstractValue, callers: list[tuple[cst.Call, Callee]]
    ) -> AbstractValue:
        """An argument of `forward`. The first is nearly always a tensor, and of the others less can be said."""
        # Only a parent module shows how a layer is always called. A script that tries the model on the CPU doesn't.
        passed = self._passed(param, [pair for pair in callers if isinstance(pair[0].func, cst.Attribute)])
        is_elsewhere = passed.tensor is None or passed.tensor.device_kind.is_host
        if passed and is_elsewhere and Primitive.UNKNOWN not in passed and not passed.is_just(Primitive.NONE):
            return passed
        method = self._file.classes.method(function)
        skipped = 0 if method and method.owner.defines("setup_context") and method.name == "forward" else 1
        positional = nodes.positional_parameters(function)
        if param in positional[:skipped]:
            return UNKNOWN
        if param in positional[skipped : skipped + 1] and not param.annotation:
            first = Tensor(DeviceKind.MODEL, confidence=Confidence.LIKELY)
            return declared.map(lambda value: (first if value is Primitive.UNKNOWN else value,))
        return as_input(declared)


def _narrowed(passed: AbstractValue, declared: AbstractValue) -> AbstractValue:
    """The arguments, with the annotation filling in what is unknown of them."""
    annotated = AbstractValue(value for value in declared if value is not Primitive.NONE)
    if Primitive.UNKNOWN in annotated:
        return passed

    def narrow(value: Value) -> AbstractValue:
        if value is Primitive.UNKNOWN:
            return declared
        if not isinstance(value, Tensor) or value.confidence is Confidence.PROVEN:
            return AbstractValue.of(value)
        is_tensor = annotated.is_tensor()
        return AbstractValue.of(replace(value, confidence=Confidence.PROVEN)) if is_tensor else as_input(declared)

    return passed.map(narrow)
