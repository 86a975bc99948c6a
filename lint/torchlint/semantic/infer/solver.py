"""Works out the values of expressions on demand, backwards through variables, attributes and helpers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.infer.attributes import Attributes
from torchlint.semantic.infer.call_graph import Callee
from torchlint.semantic.infer.evidence import Evidence, as_input
from torchlint.semantic.infer.expressions import Expressions, iterated, unpacked
from torchlint.semantic.infer.fixpoint import Fixpoint
from torchlint.semantic.infer.layers import with_members
from torchlint.semantic.infer.operations import Application
from torchlint.semantic.infer.values import (
    BOTTOM,
    FROM_INPUT,
    NONE,
    NUMBER,
    UNKNOWN,
    AbstractValue,
    Confidence,
    Container,
    DeviceKind,
    Instance,
    Operand,
    Primitive,
    Tensor,
    sequence_of,
)
from torchlint.syntax import nodes

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_DEEPEST_HELPER = 3
_DEEPEST_FRAME = 12
_MOST_CALLERS = 16
_CONSTANTS = {"None": NONE, "True": NUMBER, "False": NUMBER}


@dataclass(frozen=True, eq=False)
class Frame:
    """One call of a helper, so that its callers' values aren't mixed up. Without a frame, any caller counts."""

    call: cst.Call
    callee: Callee
    caller: Frame | None
    given: Mapping[cst.Param, AbstractValue] | None = None
    """The arguments' values, when the call is in another file."""

    def chain(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller


class Solver:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._fixpoint = Fixpoint()
        self._frames: dict[tuple[int, Frame | None], Frame] = {}
        self.evidence = Evidence(model)
        self.attributes = Attributes(model, self._fixpoint)
        self.expressions = Expressions(model)
        self.distributions = self.expressions.torch.distributions

    def of(self, node: cst.BaseExpression, frame: Frame | None = None) -> AbstractValue:
        return self._fixpoint.solve((id(node), frame), partial(self._evaluate, node, frame))

    def of_binding(self, binding: Binding, frame: Frame | None = None) -> AbstractValue:
        frame = self.frame_of(binding, frame)
        return self._fixpoint.solve((binding, frame), partial(self._evaluate_binding, binding, frame))

    def returned_by(self, function: Function, frame: Frame | None = None) -> AbstractValue:
        if self._model.calls.is_generator(function) or getattr(function, "asynchronous", None):
            return UNKNOWN
        returned = self._model.calls.returns(function)
        return AbstractValue.union(NONE if each is None else self.of(each, frame) for each in returned) or UNKNOWN

    def enter(self, call: cst.Call, callee: Callee, caller: Frame | None) -> Frame | None:
        """The frame for a call, or None where calls nest too deeply or recur."""
        chain = [each.callee.function for each in caller.chain()] if caller else []
        is_entry = self._model.calls.is_entry
        helpers = 0 if is_entry(callee.function) else sum(1 for _ in takewhile(lambda f: not is_entry(f), chain))
        if helpers >= _DEEPEST_HELPER or len(chain) >= _DEEPEST_FRAME or callee.function in chain:
            return None
        return self._frames.setdefault((id(call), caller), Frame(call, callee, caller))

    def frame_of(self, binding: Binding, frame: Frame | None) -> Frame | None:
        """The frame, from `frame` outwards, in which a variable lives."""
        scope = binding.scope
        while scope.is_comprehension and scope.parent:
            scope = scope.parent
        return next((each for each in frame.chain() if each.callee.function is scope.node), None) if frame else None

    def function_application(self, call: cst.Call) -> Application | None:
        return self.expressions.torch.function_application(call)

    def bound_by(self, binding: Binding, operand: Operand) -> AbstractValue:
        """What an assignment or loop gives its target."""
        if binding.value is None:
            return UNKNOWN
        match binding.kind:
            case BindingKind.ASSIGNMENT:
                values = operand(binding.value)
            case BindingKind.ITERATION:
                values = iterated(operand(binding.value))
            case BindingKind.AUGMENTED if isinstance(binding.node, cst.BaseExpression):
                return self.expressions.arithmetic([operand(binding.node), operand(binding.value)])
            case _:
                return UNKNOWN
        for index in binding.path:
            values = unpacked(values, index)
        return values

    def _evaluate(self, node: cst.BaseExpression, frame: Frame | None) -> AbstractValue:
        if isinstance(node, cst.Name):
            if node.value in _CONSTANTS:
                return _CONSTANTS[node.value]
            bindings = self._model.variables.bindings(node)
            if bindings and bindings[0].kind is not BindingKind.IMPORT:
                return AbstractValue.union(self.of_binding(binding, frame) for binding in bindings)
            return self.expressions.constant(node) or UNKNOWN
        operand = partial(self.of, frame=frame)
        if isinstance(node, cst.Attribute) and (name := nodes.dotted(node)) and self._model.variables.bindings(node):
            local = self._model.variables.reaching(name, node)
            earlier = BOTTOM if local.complete else self.expressions.evaluate(node, operand)
            return AbstractValue.union([*(self.of_binding(binding, frame) for binding in local.bindings), earlier])
        if isinstance(node, cst.Call) and (callee := self._model.calls.local_target(node.func)):
            return self._call_result(node, callee, frame)
        return self.expressions.evaluate(node, operand)

    def _call_result(self, call: cst.Call, callee: Callee, frame: Frame | None) -> AbstractValue:
        function = callee.function
        operand = partial(self.of, frame=frame)
        if self._model.calls.is_entry(function):
            return self.expressions.torch.module_output(call, operand)
        inner = self.enter(call, callee, frame)
        returned = self.returned_by(function, inner) if inner else UNKNOWN
        if Primitive.UNKNOWN in returned and isinstance(function, cst.FunctionDef):
            declared = self.evidence.annotated(function.returns.annotation) if function.returns else UNKNOWN
            guess = declared if declared != UNKNOWN else self.expressions.torch.opaque_result(call, operand)
            return returned.map(lambda value: guess if value is Primitive.UNKNOWN else (value,))
        return returned

    def _evaluate_binding(self, binding: Binding, frame: Frame | None) -> AbstractValue:
        if isinstance(binding.node, cst.Param):
            values = self._parameter(binding, binding.node, frame)
        else:
            values = self.bound_by(binding, partial(self.of, frame=frame))
            if isinstance(binding.assigned, cst.List) and (added := self._appended(binding, frame)):
                values = sequence_of(AbstractValue.union([iterated(values), *added]))
            elif (made := values.only(Instance)) and made.name == "torch.nn.ModuleList":
                is_here = made.creation is binding.assigned
                added = self._appended(binding, frame) if is_here else []
                values = AbstractValue.of(with_members(made, added)) if added else values
        return self.evidence.sharpen(binding, values)

    def _appended(self, binding: Binding, frame: Frame | None) -> list[AbstractValue]:
        added = []
        for use in self._model.variables.uses(binding):
            method = self._tree.parent(use)
            call = self._tree.parent(method) if isinstance(method, cst.Attribute) else None
            if isinstance(call, cst.Call) and call.args and (name := nodes.last_name(call.func)):
                if name in ("append", "insert"):
                    added.append(self.of(call.args[-1].value, frame))
                elif name == "extend":
                    added.append(iterated(self.of(call.args[-1].value, frame)))
        return added

    def _parameter(self, binding: Binding, param: cst.Param, frame: Frame | None) -> AbstractValue:
        function = binding.scope.node
        assert isinstance(function, cst.FunctionDef | cst.Lambda)
        method = self._model.classes.method(function)
        if method and method.self_name == binding.name and not method.owner.is_autograd_function:
            return AbstractValue.of(Instance(method.owner, is_module=method.owner.is_module))
        is_entry = self._model.calls.is_entry(function)
        if param.star:
            return AbstractValue.of(Container((FROM_INPUT if is_entry else UNKNOWN,), is_mapping=param.star == "**"))
        declared = self._declared(param)
        if frame and frame.given is not None:
            return self._passed(frame.given.get(param, UNKNOWN), declared)
        if frame and (argument := frame.callee.argument_for(param, frame.call)):
            return self._passed(self.of(argument, frame.caller), declared)
        # The calls of `__init__` that can be seen are only those of subclasses.
        callers = [] if method and method.name == "__init__" else self._model.calls.callers(function)[:_MOST_CALLERS]
        arguments = (callee.argument_for(param, call) for call, callee in callers)
        passed = AbstractValue.union(self.of(argument) if argument else UNKNOWN for argument in arguments)
        if is_entry:
            is_elsewhere = passed.tensor is None or passed.tensor.device_kind.is_host
            if is_elsewhere and Primitive.UNKNOWN not in passed and not passed.is_just(Primitive.NONE) and passed:
                return passed
            return self._input(function, param, declared)
        if callers:
            return self._passed(passed, declared)
        if declared == UNKNOWN and param in function.params.params[-1:] and self._is_applied_to_modules(function):
            return AbstractValue.of(Instance(None, is_module=True))
        # What `forward` hands to `checkpoint` or `map` gets forward's own values.
        return as_input(declared) if self._model.calls.runs_in_forward(function) else declared

    def _is_applied_to_modules(self, function: Function) -> bool:
        """Whether it is handed to a module's `apply`."""
        if not self._tree.mentions("apply"):
            return False
        arguments = (self._tree.parent(each) for each in self._model.calls.references(function))
        calls = (self._tree.parent(each) for each in arguments if isinstance(each, cst.Arg))
        methods = (call.func for call in calls if isinstance(call, cst.Call) and len(call.args) == 1)
        receivers = (each.value for each in methods if isinstance(each, cst.Attribute) and each.attr.value == "apply")
        return any(self.of(each).is_module for each in receivers if not self._model.classes.resolve(each))

    def _declared(self, param: cst.Param) -> AbstractValue:
        annotated = self.evidence.annotated(param.annotation.annotation) if param.annotation else UNKNOWN
        if param.default is None:
            return annotated
        default = self.of(param.default)
        if annotated == UNKNOWN and default.is_just(Primitive.NUMBER, Primitive.STRING, Primitive.DTYPE):
            return default
        return AbstractValue.union([annotated, default])

    def _passed(self, passed: AbstractValue, declared: AbstractValue) -> AbstractValue:
        """The arguments, with the annotation filling in what is unknown of them."""
        given = AbstractValue(value for value in declared if value is not Primitive.NONE)
        if Primitive.UNKNOWN in given:
            return passed
        is_tensor = given.is_tensor()

        def narrow(value: object) -> AbstractValue | None:
            if value is Primitive.UNKNOWN:
                return declared
            if isinstance(value, Tensor) and value.confidence < Confidence.PROVEN:
                return (
                    AbstractValue.of(replace(value, confidence=Confidence.PROVEN)) if is_tensor else as_input(declared)
                )
            return None

        return passed.map(lambda value: narrow(value) or (value,))

    def _input(self, function: Function, param: cst.Param, declared: AbstractValue) -> AbstractValue:
        """An argument of `forward`. The first is nearly always a tensor, and of the others less can be said."""
        method = self._model.classes.method(function)
        skipped = 0 if method and method.owner.defines("setup_context") and method.name == "forward" else 1
        positional = nodes.positional_parameters(function)
        if param in positional[:skipped]:
            return UNKNOWN
        if param in positional[skipped : skipped + 1] and not param.annotation:
            first = Tensor(DeviceKind.MODEL, confidence=Confidence.LIKELY)
            return declared.map(lambda value: (first if value is Primitive.UNKNOWN else value,))
        return as_input(declared)
