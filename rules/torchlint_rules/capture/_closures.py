"""The modules and weights that a callable uses without being given them, which `torch.jit.trace` can't see."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.config.options import CaptureTarget
from torchlint.knowledge import capture, layers
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.infer.values import UNKNOWN, AbstractValue, Container, Instance, Primitive, Tensor
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes
from torchlint_rules.capture._captures import Captures
from torchlint_rules.capture._freezing import Freezing
from torchlint_rules.capture._objects import Objects

_PASS_ITEMS_ON = ("builtins.enumerate", "builtins.zip", "builtins.reversed", "builtins.list", "builtins.tuple")


@dataclass(eq=False)
class Held:
    """A module or tensor, or a container of them, from outside the callable."""

    node: cst.BaseExpression
    values: AbstractValue
    spelling: str | None
    """How to name it at the call that traces, if it can be named there."""
    needs_owner: bool = False
    """Whether a trace that uses it fails unless it is registered."""
    blames: list[cst.BaseExpression] = field(default_factory=list)
    """The uses that make the trace fail."""

    @property
    def is_scripted(self) -> bool:
        return any(each.is_scripted for each in self.values.flattened().of_kind(Instance))


class Closure:
    """Collects what code holds, for one call of `torch.jit.trace`."""

    def __init__(self, model: SemanticModel, trace: cst.Call) -> None:
        self._model = model
        self._tree = model.tree
        self._trace = trace
        self._held: dict[str, Held] = {}
        self._entered: set[tuple[int, str | None]] = set()
        self._followed: set[tuple[int, Held]] = set()
        self._functions: list[Function] = []
        self.spellings: dict[Binding, str | None] = {}
        """For the parameters that are bound before the trace, such as a method's `self`."""

    @property
    def held(self) -> list[Held]:
        """In order of use, without those that are part of another."""
        modules = [f"{name}." for name, each in self._held.items() if each.values.is_module]
        return [
            each
            for name, each in self._held.items()
            if each.blames or each.values.every(Container) or not name.startswith(tuple(modules))
        ]

    def enter(self, callee: Callee, receiver: str | None = None, call: cst.Call | None = None) -> None:
        """Add what a function holds. `receiver` spells its `self`. Without `call`, only inputs are passed to it."""
        function = callee.function
        if (id(function), receiver) in self._entered or self._is_scripted(function):
            return
        self._entered.add((id(function), receiver))
        self._functions.append(function)
        scopes = self._model.scopes
        for index, param in enumerate(nodes.parameters(function)):
            binding = scopes.binding_at(param)
            if binding and index < callee.implicit:
                self.spellings[binding] = receiver
            elif binding and param.default and (call is None or callee.argument_for(param, call) is param.default):
                self.bind(param.default, binding)
        for name in self._tree.walk(function.body, cst.Name):
            if scopes.is_read(name) and CaptureTarget.TRACE in self._model.analysis(Captures).running(name):
                self._read(name)

    def bind(self, value: cst.BaseExpression, parameter: Binding) -> None:
        """Add what a default, or an argument of `partial`, gives to a parameter."""
        if held := self.hold(value):
            for use in self._model.variables.uses(parameter):
                self._follow(use, held)
        elif self._model.analysis(Objects).values(value).every(Instance):
            self.spellings[parameter] = self.spell(value)

    def hold(self, node: cst.BaseExpression) -> Held | None:
        """Note `node` if it is something that a module could register."""
        values = self._model.analysis(Objects).values(node)
        inside = values.flattened()
        is_weight = inside.tensor and (inside.tensor.is_parameter or self._requires_grad(node))
        if not is_weight and not any(each.is_module for each in inside.of_kind(Instance)):
            return None
        spelling = self.spell(node)
        key = spelling or self._tree.text(node)
        if key not in self._held:
            self._held[key] = Held(node, values, spelling, self._is_trainable_or_scripted(node))
        return self._held[key]

    def hold_or_suspect(self, node: cst.BaseExpression) -> None:
        """Note a variable of which nothing is known too. It may be a module, and to keep anything else is harmless."""
        if (
            self.hold(node)
            or self._model.analysis(Objects).values(node) != UNKNOWN
            or self._model.names.qualified(node)
        ):
            return
        kinds = {each.kind for each in self._model.bindings(node)}
        if kinds & {BindingKind.PARAMETER, BindingKind.ASSIGNMENT} and (spelling := self.spell(node)):
            self._held.setdefault(spelling, Held(node, UNKNOWN, spelling))

    def spell(self, node: cst.BaseExpression) -> str | None:
        """How to write a name or a chain of attributes at the call that traces."""
        root, dotted = nodes.root_name(node), nodes.dotted(node)
        bindings = self._model.variables.bindings(root) if root and dotted else ()
        if root is None or dotted is None or not bindings:
            return None
        if bindings[0] in self.spellings:
            spelling = self.spellings[bindings[0]]
            return spelling and spelling + dotted.removeprefix(root.value)
        visible = self._model.variables.reaching(root.value, self._trace, exact=False).bindings
        return dotted if set(visible) & set(bindings) else None

    def _read(self, name: cst.Name) -> None:
        bindings = self._model.variables.bindings(name)
        if not bindings or (bindings[0] not in self.spellings and self._is_local(bindings[0])):
            return
        node: cst.BaseExpression = name
        while not (held := self.hold(node)):
            parent = self._tree.parent(node)
            if not isinstance(parent, cst.Attribute):
                self._use_of_other(node, parent)
                return
            node = parent
        self._follow(node, held)

    def _is_local(self, binding: Binding) -> bool:
        return any(self._tree.is_inside(binding.scope.node, function) for function in self._functions)

    def _use_of_other(self, node: cst.BaseExpression, parent: cst.CSTNode | None) -> None:
        """A helper, another name for a module's method, or an unknown callable that may be a module."""
        call = parent if isinstance(parent, cst.Call) else None
        if call and self._hold_owners(node):
            return
        if callee := self._model.calls.local_target(node):
            receiver = node.value if isinstance(node, cst.Attribute) and not self._is_object(node) else node
            self.enter(callee, self.spell(receiver), call)
            return
        if call and self._model.analysis(Objects).values(node) == UNKNOWN:
            self.hold_or_suspect(node)

    def _hold_owners(self, callee: cst.BaseExpression) -> bool:
        """Note the modules whose bound methods a variable stands for, and tell whether there are any."""
        owners = [
            each.value for each in self._aliased(callee) if self._model.analysis(Objects).values(each.value).is_module
        ]
        for owner in owners:
            if (held := self.hold(owner)) and self._is_trainable_or_scripted(owner):
                held.blames.append(callee)
        return bool(owners)

    def _is_object(self, node: cst.BaseExpression) -> bool:
        return bool(self._model.analysis(Objects).values(node).every(Instance))

    def _aliased(self, node: cst.BaseExpression) -> Iterator[cst.Attribute]:
        """The attributes that a variable stands for: `model.encode`, after `self.run = model.encode`."""
        seen, pending = {id(node)}, [node]
        while pending:
            for source in self._model.analysis(Objects).sources(pending.pop()):
                if id(source) not in seen:
                    seen.add(id(source))
                    pending.append(source)
                    if isinstance(source, cst.Attribute) and (
                        source.attr.value == "forward" or self._model.calls.local_target(source)
                    ):
                        yield source

    def _follow(self, node: cst.BaseExpression, held: Held) -> None:
        """From an expression that gives `held`, or a part of it, to where its weights are used."""
        if (id(node), held) in self._followed:
            return
        self._followed.add((id(node), held))
        values = self._model.analysis(Objects).values(node)
        parent = self._tree.parent(node)
        if values.every(Container) and node is not held.node and self.spell(node) and "." in (nodes.dotted(node) or ""):
            # A module doesn't register what it keeps in a plain list.
            held = self.hold(node) or held
        if values.every(Tensor):
            if not self._reads_only_metadata(parent) and self._requires_grad(node):
                held.blames.append(node)
        elif isinstance(parent, cst.Call):
            self._called(node, parent, held)
        elif isinstance(parent, cst.Attribute | cst.Subscript | cst.IfExp) and node is not getattr(
            parent, "test", None
        ):
            self._follow(parent, held)
        elif isinstance(parent, cst.Return) and (helper := self._model.scopes.function_around(parent)):
            for call, _ in self._model.calls.callers(helper):
                if any(self._tree.is_inside(call, function) for function in self._functions):
                    self._follow(call, held)
        elif isinstance(parent, cst.Arg):
            self._passed(parent, held)
        elif isinstance(parent, cst.Assign | cst.For | cst.CompFor):
            target = parent.targets[0].target if isinstance(parent, cst.Assign) else parent.target
            for name in self._tree.walk(target, cst.Name):
                self._follow_variable(name, held)

    def _follow_variable(self, target: cst.CSTNode, held: Held) -> None:
        binding = self._model.scopes.binding_at(target)
        for use in self._model.variables.uses(binding) if binding else ():
            self._follow(use, held)

    def _called(self, node: cst.BaseExpression, call: cst.Call, held: Held) -> None:
        name = nodes.last_name(node)
        if self._model.analysis(Objects).values(node).is_module:
            self._blame(node, held)
        elif not isinstance(node, cst.Attribute) or self._hold_owners(node):
            return
        elif name in layers.MODULE_TRANSFORMS or name in ("values", "items", "children", "parameters"):
            self._follow(call, held)
        elif name != "forward" and not held.is_scripted and (callee := self._model.calls.local_target(node)):
            self.enter(callee, self.spell(node.value), call)
        elif (name == "forward" or name not in capture.MODULE_METHODS) and self._takes_data(call):
            owner = node.value
            while (
                isinstance(owner, cst.Attribute | cst.Subscript)
                and self._model.analysis(Objects).values(owner) == UNKNOWN
            ):
                owner = owner.value
            self._blame(owner, held)

    def _passed(self, argument: cst.Arg, held: Held) -> None:
        call = self._tree.parent(argument)
        if not isinstance(call, cst.Call):
            return
        name = self._model.names.qualified(call.func) or ""
        if callee := self._model.calls.local_target(call.func):
            if param := callee.parameter_for(argument, call):
                self._follow_variable(param, held)
        elif name in _PASS_ITEMS_ON:
            self._follow(call, held)
        elif name in capture.CHECKPOINTS or name in ("torch.stack", "torch.cat"):
            self._blame(argument.value, held)

    def _blame(self, node: cst.BaseExpression, held: Held) -> None:
        if self._is_trainable_or_scripted(node):
            held.blames.append(node)

    def _is_trainable_or_scripted(self, node: cst.BaseExpression) -> bool:
        return any(each.is_scripted for each in self._model.analysis(Objects).values(node).of_kind(Instance)) or (
            self._requires_grad(node)
        )

    def _requires_grad(self, node: cst.BaseExpression) -> bool:
        return self._model.analysis(Freezing).requires_grad(node, self._trace)

    def _takes_data(self, call: cst.Call) -> bool:
        settings = (Primitive.STRING, Primitive.NUMBER, Primitive.NONE, Primitive.DTYPE)
        return any(not self._model.values.of(each.value).is_just(*settings) for each in call.args)

    def _reads_only_metadata(self, parent: cst.CSTNode | None) -> bool:
        if isinstance(parent, cst.Attribute):
            return parent.attr.value in capture.METADATA
        if isinstance(parent, cst.Arg) and isinstance(call := self._tree.parent(parent), cst.Call):
            return nodes.last_name(call.func) in ("to", "isinstance", "type")
        if isinstance(parent, cst.Comparison):
            return nodes.is_none(parent.comparisons[0].comparator)
        return False

    def _is_scripted(self, function: Function) -> bool:
        return isinstance(function, cst.FunctionDef) and self._model.classes.has_decorator(function, *capture.SCRIPTERS)
