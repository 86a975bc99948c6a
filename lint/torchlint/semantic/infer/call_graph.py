"""Who calls whom within a file, and what `forward` reaches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge.tensors import ARRAY_ATTRIBUTES, CASTS, TENSOR_ONLY_ATTRIBUTES
from torchlint.semantic.definitions import global_named_by
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.classes import Class, Method
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_TENSOR_METHODS = (
    TENSOR_ONLY_ATTRIBUTES - {"sigmoid", "softmax", "log_softmax"} | ARRAY_ATTRIBUTES | CASTS | {"size", "to"}
)


@dataclass(frozen=True)
class Callee:
    function: Function
    implicit: int = 0
    """How many leading parameters, such as `self`, the caller doesn't pass."""

    def argument_for(self, param: cst.Param, call: cst.Call) -> cst.BaseExpression | None:
        """The argument, else the default. None if it may come from `*args` or `**kwargs`."""
        positional = nodes.positional_parameters(self.function)[self.implicit :]
        position = next((index for index, each in enumerate(positional) if each is param), None)
        site = CallSite(call)
        return param.default if site.omits(param.name.value, position) else site.value(param.name.value, position)

    def parameter_for(self, argument: cst.Arg, call: cst.Call) -> cst.Param | None:
        named = (param for param in nodes.parameters(self.function) if not param.star)
        return next((param for param in named if self.argument_for(param, call) is argument.value), None)


class CallGraph:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._classes = model.classes
        self._reached: dict[int, bool] = {}
        self._references: dict[int, list[cst.BaseExpression]] = {}
        self._on_others: dict[str, dict[int, list[cst.Attribute]]] = {}
        self._callers: dict[int, list[tuple[cst.Call, Callee]]] = {}
        self._returns: dict[int, list[cst.BaseExpression | None]] = {}

    def target(self, expression: cst.CSTNode) -> Callee | None:
        """The function in this file that calling `expression` runs. For a module, that is its `forward`."""
        if isinstance(expression, cst.Lambda):
            return Callee(expression)
        if binding := self._model.variables.only_binding(expression):
            if isinstance(binding.node, cst.FunctionDef):
                return Callee(binding.node)
            if isinstance(binding.assigned, cst.Lambda):
                return Callee(binding.assigned)
        if isinstance(expression, cst.Attribute) and (method := self._method_target(expression)):
            return method
        cls = None if self._is_tensor_method(expression) else self._class_of_instance(expression)
        function = self._classes.find_method(cls, "forward" if cls.is_module else "__call__") if cls else None
        return Callee(function, 1) if function else None

    def foreign_target(self, expression: cst.BaseExpression) -> tuple[SemanticModel, Callee] | None:
        """Like `target`, for a function in another of the project's files, with that file's model."""
        if (found := global_named_by(self._model, expression)) and found[0] is not self._model:
            other, binding = found
            return (other, Callee(binding.node)) if isinstance(binding.node, cst.FunctionDef) else None
        cls, name = self._class_of_instance(expression), "forward"
        if cls is None and isinstance(expression, cst.Attribute):
            cls, name = self._class_of_instance(expression.value), expression.attr.value
        owner = cls.owner_of(name) if cls else None
        return self.method_of(owner, name) if owner and owner.path else None

    def method_of(self, owner: Class | None, name: str) -> tuple[SemanticModel, Callee] | None:
        """An instance method that `owner` itself defines, with the model of its file."""
        definition = self._model.class_source(owner) if owner else None
        if definition is None:
            return None
        other, node = definition
        method = other.classes.method(other.classes.function_in(other.classes.of(node), name))
        return (other, Callee(method.node, 1)) if method and method.self_name else None

    def callers(self, function: Function) -> list[tuple[cst.Call, Callee]]:
        """The calls in this file that run `function`."""
        if id(function) not in self._callers:
            self._callers[id(function)] = []
            self._callers[id(function)] = [
                (call, callee)
                for expression in (*self.references(function), *self._module_references(function))
                if isinstance(call := self._tree.parent(expression), cst.Call) and call.func is expression
                if (callee := self.target(expression)) and callee.function is function
            ]
        return self._callers[id(function)]

    def references(self, function: Function) -> list[cst.BaseExpression]:
        """The expressions in this file that may name `function`, whether they call it or not."""
        if id(function) not in self._references:
            self._references[id(function)] = []
            self._references[id(function)] = list(self._find_references(function))
        return self._references[id(function)]

    def returns(self, function: Function) -> list[cst.BaseExpression | None]:
        """What it returns. None is a bare `return`, or the end of its body."""
        if isinstance(function, cst.Lambda):
            return [function.body]
        if id(function) not in self._returns:
            graph = self._model.cfg.graph(self._model.scopes.inside(function))
            found = [step.node.value for step in graph.exit.before if isinstance(step.node, cst.Return)]
            self._returns[id(function)] = [*found, None] if graph.falls_off_end else found
        return self._returns[id(function)]

    def is_generator(self, function: Function) -> bool:
        yields = self._tree.nodes(cst.Yield, function)
        return any(self._model.scopes.function_around(node) is function for node in yields)

    def is_entry(self, function: Function) -> bool:
        """Whether it is a module's `forward`, or an `autograd.Function`'s `forward` or `backward`."""
        if not isinstance(function, cst.FunctionDef) or function.name.value not in ("forward", "backward"):
            return False
        method = self._classes.method(function)
        if method is None:
            return False
        return method.owner.is_autograd_function or (method.name == "forward" and self._serves_a_module(method))

    def in_forward(self, node: cst.CSTNode) -> bool:
        """Whether `node` is in a `forward`, or in something in this file that one calls or hands on."""
        function = self._model.scopes.function_around(node)
        return function is not None and self.is_reached(function)

    def is_reached(self, function: Function) -> bool:
        seen = {id(function)}
        pending = [function]
        while pending:
            current = pending.pop()
            known = self._reached.get(id(current))
            if known or (known is None and (self.is_entry(current) or self._is_reached_from_base(current))):
                self._reached[id(function)] = True
                return True
            for user in self._users(current) if known is None else ():
                if id(user) not in seen:
                    seen.add(id(user))
                    pending.append(user)
        self._reached.update(dict.fromkeys(seen, False))
        return False

    def _users(self, function: Function) -> Iterator[Function]:
        if isinstance(function, cst.FunctionDef) and function.name.value == "__init__":
            return
        places = [function] if isinstance(function, cst.Lambda) else self.references(function)
        yield from filter(None, map(self._model.scopes.function_around, places))

    def _serves_a_module(self, method: Method) -> bool:
        """A mixin's method does, when a module in this file inherits it."""
        if method.owner.is_module:
            return True
        heirs = self._classes.subclasses(method.owner)
        return any(heir.is_module and heir.owner_of(method.name) is method.owner for heir in heirs)

    def _is_reached_from_base(self, function: Function) -> bool:
        """Whether it overrides a method that the `forward` of a base in another file calls."""
        method = self._classes.method(function)
        if method is None or not method.owner.is_module or method.name.startswith("__"):
            return False
        inherited = method.owner.owner_of("forward")
        if inherited is None or inherited.node or (definition := self._model.class_source(inherited)) is None:
            return False
        other, base = definition
        return any(map(other.calls.in_forward, other.classes.reads(other.classes.of(base), method.name)))

    def _find_references(self, function: Function) -> Iterator[cst.BaseExpression]:
        if method := self._classes.method(function):
            yield from self._named_on_self(method)
            yield from self._named_on_others(method.name).get(id(function), ())
            return
        holder: cst.CSTNode | None = function
        if isinstance(function, cst.Lambda):
            yield function
            assignment = self._tree.parent(function)
            holder = assignment.targets[0].target if isinstance(assignment, cst.Assign) else None
        if holder and (binding := self._model.scopes.binding_at(holder)):
            yield from self._model.variables.uses(binding)

    def _named_on_self(self, method: Method) -> Iterator[cst.Attribute]:
        """In an ancestor, `self.name` may mean this override. In a subclass that overrides it, it doesn't."""
        for attribute in self._classes.reads(method.owner, method.name):
            user = self._classes.class_of_self(attribute.value)
            if user and (user.owner_of(method.name) is method.owner or method.owner.derives_from(user)):
                yield attribute

    def _named_on_others(self, name: str) -> dict[int, list[cst.Attribute]]:
        """By the `id` of the method that they name."""
        if name not in self._on_others:
            by_method = self._on_others[name] = {}
            for attribute in self._tree.attributes_named(name):
                if not self._classes.class_of_self(attribute.value) and (callee := self._method_target(attribute)):
                    by_method.setdefault(id(callee.function), []).append(attribute)
        return self._on_others[name]

    def _module_references(self, function: Function) -> Iterator[cst.BaseExpression]:
        """The reads of `self.layer`, where that is an instance of the class whose `forward` this is."""
        method = self._classes.method(function)
        if method is None or method.name != "forward" or method.owner.node is None:
            return
        binding = self._model.scopes.binding_at(method.owner.node)
        for use in self._model.variables.uses(binding) if binding else ():
            statement = self._tree.statement_of(use)
            if isinstance(statement, cst.Assign) and (own := self._classes.own_attribute(statement.targets[0].target)):
                yield from self._classes.reads(*own)

    def _method_target(self, attribute: cst.Attribute) -> Callee | None:
        receiver, name = attribute.value, attribute.attr.value
        owner: Class | None
        on_instance = True
        if isinstance(receiver, cst.Call) and nodes.dotted(receiver.func) == "super":
            around = self._classes.method_around(receiver)
            owner = around.owner.inherited_owner_of(name) if around else None
        elif cls := self._local_class(receiver):
            on_instance = False
            if name == "apply" and cls.is_autograd_function:
                forward = self._classes.find_method(cls, "forward")
                return Callee(forward, 0 if cls.defines("setup_context") else 1) if forward else None
            owner = cls.owner_of(name)
        else:
            cls = self._class_of_instance(receiver) if name in self._function_names else None
            owner = cls.owner_of(name) if cls else None
        function = self._classes.function_in(owner, name)
        if function is None:
            return None
        if self._classes.has_decorator(function, "builtins.staticmethod"):
            return Callee(function)
        return Callee(function, int(on_instance or self._classes.has_decorator(function, "builtins.classmethod")))

    @cached_property
    def _function_names(self) -> frozenset[str]:
        return frozenset(function.name.value for function in self._tree.nodes(cst.FunctionDef))

    def _is_tensor_method(self, expression: cst.CSTNode) -> bool:
        """`x.view` is no layer, whatever `x` is. That spares working out `x`."""
        is_named_so = isinstance(expression, cst.Attribute) and expression.attr.value in _TENSOR_METHODS
        return is_named_so and self._classes.own_attribute(expression) is None

    def _local_class(self, expression: cst.CSTNode) -> Class | None:
        binding = self._model.variables.only_binding(expression) if isinstance(expression, cst.Name) else None
        if binding and isinstance(binding.node, cst.ClassDef):
            return self._classes.of(binding.node)
        function = binding.scope.node if binding else None
        if binding and isinstance(function, cst.FunctionDef) and binding.node in function.params.params[:1]:
            method = self._classes.method(function)
            if method and self._classes.has_decorator(function, "builtins.classmethod"):
                return method.owner
        return None

    def _class_of_instance(self, expression: cst.CSTNode) -> Class | None:
        if not isinstance(expression, cst.BaseExpression):
            return None
        if own := self._classes.class_of_self(expression):
            return own
        instance = self._model.values.of(expression).only(Instance)
        return instance.cls if instance else None
