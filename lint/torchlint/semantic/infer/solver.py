"""Works out the abstract value of an expression on demand, backwards through variables, attributes and calls.

    def forward(self, x):
        mask = causal_mask(x.size(1))    # the helper, in any file, is evaluated with a number for its argument
        return x + mask                  # `x` is an input, so it is presumed to be a tensor on the model's device

The analysis is *context-sensitive*: see `contexts`. Without a context a parameter has what the calls in its own file
pass, or else what its annotation says. What a module's `forward` returns is not looked into. Past five nested helpers
a result is unknown, which bounds the work on one question.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import libcst as cst

from torchlint.knowledge import flows
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.index.writes import writes_into
from torchlint.semantic.infer import constructors, containers
from torchlint.semantic.infer.attributes import Attributes
from torchlint.semantic.infer.call_graph import Callees, CallGraph, Frame
from torchlint.semantic.infer.contexts import Context, Contexts, passed_value
from torchlint.semantic.infer.evidence import Evidence
from torchlint.semantic.infer.expressions import Expressions, literal_value
from torchlint.semantic.infer.fixpoint import Fixpoint
from torchlint.semantic.infer.parameters import Parameters
from torchlint.semantic.infer.values import (
    BOTTOM,
    NONE,
    UNKNOWN,
    VALUES,
    AbstractValue,
    Container,
    Device,
    Instance,
    Operand,
    Primitive,
    Value,
)
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import Callee, is_super, named_class, named_function
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes

_DEEPEST_HELPER = 5
_MOST_CALLEES = 4


class Solver:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file
        self._fixpoint = file.shared(Fixpoint)
        self._contexts: dict[Frame, Context] = {}
        self.calls = CallGraph(file, self.of, lambda other: other.analysis(Solver).calls)
        self.evidence = Evidence(file)
        self.attributes = Attributes(file, self, _primitives_of)
        self.expressions = Expressions(file, self.evidence, self.attributes.of)
        self.torch = self.expressions.torch
        self._parameters = Parameters(file, self.calls, self.evidence, self.of)

    def of(self, node: cst.BaseExpression, frame: Frame | None = None) -> AbstractValue:
        """The value of an expression of this file: when it runs in `frame`, or for any caller."""
        return self._value(node, self._context_of(frame) if frame else None)

    def of_binding(self, binding: Binding, frame: Frame | None = None) -> AbstractValue:
        return self._bound(binding, self._context_of(frame))

    def returned_by(self, function: Function) -> AbstractValue:
        return self._returned(function, None)

    def constructed(self, call: cst.Call) -> Instance | None:
        """The object that `call` makes, if it calls a class or a known maker of models."""
        return constructors.constructed(self._file, call, self.of)

    def beside(self, node: cst.CSTNode) -> Solver:
        """The solver of the file that has `node`."""
        return self if self._file.tree.has(node) else self._file.file_of(node).analysis(Solver)

    def adopted(self, values: AbstractValue) -> AbstractValue:
        """A value from another file's solver, with its classes and sites as this file sees them."""
        return values.map(lambda value: (self._adopt(value),))

    def _assigned(self, binding: Binding, operand: Operand) -> AbstractValue:
        """What an assignment or loop gives its target."""
        if binding.value is None:
            return UNKNOWN
        match binding.kind:
            case BindingKind.ASSIGNMENT:
                values = operand(binding.value)
            case BindingKind.ITERATION:
                values = containers.iterated(operand(binding.value))
            case BindingKind.AUGMENTED if isinstance(binding.node, cst.BaseExpression):
                return self.expressions.arithmetic([operand(binding.node), operand(binding.value)])
            case _:
                return UNKNOWN
        for index in binding.path:
            values = containers.unpacked(values, index)
        return values

    def _value(self, node: cst.BaseExpression, context: Context | None) -> AbstractValue:
        if type(node) is cst.Name:
            bindings = self._file.variables.bindings(node)
            if len(bindings) == 1 and bindings[0].reference is None:
                return self._bound(bindings[0], context)
        key = (node, context)
        known: AbstractValue | None = self._fixpoint.settled.get(key)
        if known is None:
            known = literal_value(node) or self._fixpoint.solve(key, partial(self._evaluate, node, context), VALUES)
        return known

    def _bound(self, binding: Binding, context: Context | None) -> AbstractValue:
        context = context and context.of_scope(binding.scope)
        known: AbstractValue | None = self._fixpoint.settled.get((binding, context))
        if known is not None:
            return known
        compute = partial(self._evaluate_binding, binding, context)
        return self._fixpoint.solve((binding, context), compute, VALUES, partial(self._rank, binding, context))

    def _rank(self, binding: Binding, context: Context | None) -> tuple[int, str, int]:
        return context.depth + 1 if context else 0, self._file.path, self._file.tree.number(binding.node)

    def _returned(self, function: Function, context: Context | None) -> AbstractValue:
        if self.calls.is_generator(function) or getattr(function, "asynchronous", None):
            return UNKNOWN
        results = self.calls.returns(function)
        return AbstractValue.union(self._value(result, context) if result else NONE for result in results) or UNKNOWN

    def _evaluate(self, node: cst.BaseExpression, context: Context | None) -> AbstractValue:
        if type(node) is cst.Name:
            bindings = self._file.variables.bindings(node)
            if not bindings or bindings[0].kind is BindingKind.IMPORT:
                return self._imported(node) or UNKNOWN
            return AbstractValue.union([self._bound(binding, context) for binding in bindings])
        operand = partial(self._value, context=context)
        if type(node) is cst.Attribute:
            local = self._file.variables.reaching(nodes.dotted(node) or "", node)
            if not local.bindings:
                return self._attribute(node, context, operand)
            earlier = BOTTOM if local.complete else self._attribute(node, context, operand)
            return AbstractValue.union([*(self._bound(binding, context) for binding in local.bindings), earlier])
        if type(node) is cst.Call:
            return self._call(node, context, operand)
        if type(node) is cst.Lambda:
            return AbstractValue.of(Callee(node))
        return self.expressions.evaluate(node, operand)

    def _imported(self, node: cst.Name | cst.Attribute) -> AbstractValue | None:
        """The value of a library's constant, or of a variable or function in another of the project's files."""
        if constant := self.expressions.constant(node):
            return constant
        found = None if named_class(self._file, node) else self._file.imported_binding(node)
        return self.adopted(found[0].analysis(Solver).of_binding(found[1])) if found else None

    def _attribute(self, node: cst.Attribute, context: Context | None, operand: Operand) -> AbstractValue:
        if type(node.value) is cst.Name and self._file.classes.class_of_self(node.value):
            return self.expressions.evaluate(node, operand)
        receiver = self._class_of_self(node, context) if is_super(node.value) else None
        if callee := named_function(self._file, node, receiver):
            return AbstractValue.of(callee)
        if cls := named_class(self._file, node.value):
            return self.attributes.of_class(cls, node.attr.value)
        return self._imported(node) or self.expressions.evaluate(node, operand)

    def _class_of_self(self, node: cst.CSTNode, context: Context | None) -> Class | None:
        """In a base's method it may be a subclass, whose resolution order `super()` then follows."""
        method = self._file.classes.method_around(node)
        if context is None or method is None or context.function is not method.node or not method.self_name:
            return None
        given = (context.argument(nodes.positional_parameters(method.node)[0]) or UNKNOWN).only(Instance)
        return given.cls if given else None

    def _call(self, call: cst.Call, context: Context | None, operand: Operand) -> AbstractValue:
        if call.args and (site := self._file.call_to(call, _TAKE_FUNCTIONS)):
            functions = self.calls.targets(call.args[0].value, operand)
            if site.qualified == "functools.partial":
                is_plain = functions.is_complete and all(
                    callee.gives_result and not callee.partial for callee in functions.all
                )
                return AbstractValue(replace(callee, partial=call) for callee in functions.all) if is_plain else UNKNOWN
            if wrapped := operand(call.args[0].value).every(Callee):
                is_scripted = site.qualified.startswith("torch.jit.")
                return AbstractValue(
                    replace(callee, is_scripted=is_scripted or callee.is_scripted) for callee in wrapped
                )
        if named_class(self._file, call.func):
            return self.expressions.evaluate(call, operand)
        callees = self.calls.callees(call, operand)
        if not _gives_known_result(callees):
            return self.expressions.evaluate(call, operand)
        return AbstractValue.union(self._result(call, callee, context, operand) for callee in callees.all)

    def _result(self, call: cst.Call, callee: Callee, caller: Context | None, operand: Operand) -> AbstractValue:
        function, home = callee.function, self.beside(callee.function)
        if self.calls.is_entry(function):
            return self.torch.module_output(call, operand)
        depth = caller.depth + 1 if caller else 1
        returned = UNKNOWN
        if depth <= _DEEPEST_HELPER:
            context = self._file.shared(Contexts).like(self._enter(call, callee, caller, depth))
            returned = home._returned(function, context)
        if Primitive.UNKNOWN in returned and isinstance(function, cst.FunctionDef):
            declared = home.evidence.annotated(function.returns.annotation) if function.returns else UNKNOWN
            guess = declared if declared != UNKNOWN else self.torch.opaque_result(call, operand)
            returned = returned.map(lambda value: guess if value is Primitive.UNKNOWN else (value,))
        return returned if home is self else self.adopted(returned)

    def _enter(self, call: cst.Call, callee: Callee, caller: Context | None, depth: int) -> Context:
        def operand(argument: cst.BaseExpression) -> AbstractValue:
            """A default, or what `partial` was given, stands somewhere else."""
            is_here = self._file.tree.has(argument) and self._file.tree.is_inside(argument, call)
            return self._value(argument, caller) if is_here else self.beside(argument).of(argument)

        around = self._file.file_of(callee.function).scopes.around(callee.function)
        outer = caller and caller.of_scope(around)
        return Context(callee.function, partial(passed_value, call, callee, operand), outer, depth)

    def _context_of(self, frame: Frame | None) -> Context | None:
        if frame is None:
            return None
        if frame not in self._contexts:
            there = self.beside(frame.call)
            self._contexts[frame] = there._enter(frame.call, frame.callee, there._context_of(frame.caller), 0)
        return self._contexts[frame]

    def _evaluate_binding(self, binding: Binding, context: Context | None) -> AbstractValue:
        if type(binding.node) is cst.FunctionDef:
            return AbstractValue.of(Callee(binding.node))
        if type(binding.node) is cst.Param:
            values = self._parameters.value(binding, context.argument(binding.node) if context else None)
        else:
            operand = partial(self._value, context=context)
            values = self._filled(binding, self._assigned(binding, operand), operand)
        return self.evidence.sharpen(binding, self.expressions.types.held_by(binding, values))

    def _filled(self, binding: Binding, values: AbstractValue, operand: Operand) -> AbstractValue:
        """A new list, dict or `ModuleList`, with all that is put into it through this variable."""
        if len(values) == 1 and type(values[0]) is not Instance and type(values[0]) is not Container:
            return values
        made, container = values.only(Instance), values.only(Container)
        is_module_list = made and made.name == "torch.nn.ModuleList" and made.creation is binding.assigned
        if not is_module_list and not (container and containers.is_new(self._file, binding.assigned)):
            return values
        uses = self._file.variables.uses(binding)
        writes = [write for use in uses for write in writes_into(self._file.tree, use)]
        if not writes:
            return values
        if container:
            return containers.with_writes(container, writes, operand)
        assert made is not None
        return AbstractValue.of(constructors.with_members(made, [operand(write.value) for write in writes]))

    def _adopt(self, value: Value) -> Value:
        if isinstance(value, Container):
            return replace(value, items=tuple(map(self.adopted, value.items)))
        if not isinstance(value, Instance):
            return value
        tree, cls, site = self._file.tree, value.cls, value.site
        is_ours = site is not None and tree.has(site)
        return replace(
            value,
            cls=cls if cls and cls.node and tree.has(cls.node) else self._file.classes.named(value.name or None),
            creation=site if is_ours else None,
            creation_elsewhere=None if is_ours else site,
            members=value.members and self.adopted(value.members),
            fields=tuple((name, self.adopted(field)) for name, field in value.fields),
        )


_TAKE_FUNCTIONS = frozenset({"functools.partial", *flows.FUNCTION_WRAPPERS})


def _primitives_of(file: ResolvedFile, name: str) -> list[str] | None:
    """A fact: what `Class.attribute` may be, if only types are known. Empty if the file never names the attribute."""
    owner, _, attribute = name.rpartition(".")
    cls = file.classes.named(f"{file.path}{IN_FILE}{owner}")
    if cls is None or not file.tree.mentions(attribute):
        return []
    values = file.analysis(Solver).attributes.in_class(cls, attribute)
    is_plain = values and all(isinstance(value, Primitive | Device) for value in values)
    return list(map(repr, values)) if is_plain else None


def _gives_known_result(callees: Callees) -> bool:
    return (
        callees.is_complete and len(callees.all) <= _MOST_CALLEES and all(callee.gives_result for callee in callees.all)
    )
