"""The functions that a call may run, across files and through submodules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge import capture, layers
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import BindingKind, Function
from torchlint.semantic.infer.values import Instance, Primitive
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint_rules.capture._objects import Objects

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

    Receiver = tuple[SemanticModel, Class]

_ADDERS = names("append extend insert add_module update")
_ITERATORS = names("values items children named_children")
_MOST_STEPS = 200


@dataclass(frozen=True)
class Run:
    model: SemanticModel
    function: Function
    receiver: Receiver | None = None
    """The class of its `self`, which may be a subclass in another file."""
    is_scripted: bool = False
    gets_inputs: bool = field(default=True, compare=False)
    """Whether it gets the call's own arguments, which a member of a `Sequential` doesn't."""


def method_of(model: SemanticModel, cls: Class, name: str, owner: Class | None = None) -> Iterator[Run]:
    """The method that `cls` defines or inherits, or that of its ancestor `owner`."""
    owner = owner or cls.owner_of(name)
    if owner and (definition := model.class_source(owner)):
        other, node = definition
        if function := other.classes.function_in(other.classes.of(node), name):
            yield Run(other, function, (model, cls))


def runs_in_file(model: SemanticModel, callee: cst.BaseExpression, receiver: Receiver | None) -> Iterator[Run]:
    """A method of `self`, wherever it is defined, or a function of this file."""
    if receiver and isinstance(callee, cst.Attribute):
        name = callee.attr.value
        if model.classes.class_of_self(callee.value):
            yield from method_of(*receiver, name)
            return
        if isinstance(callee.value, cst.Call) and nodes.dotted(callee.value.func) == "super":
            around = model.classes.method_around(callee)
            if around and (owner := around.owner.inherited_owner_of(name)):
                yield from (replace(run, receiver=receiver) for run in method_of(model, owner, name))
            return
    if target := model.calls.local_target(callee):
        method = model.classes.method(target.function)
        if method is None:
            is_inner = model.classes.method_around(target.function)
            yield Run(model, target.function, receiver if is_inner else None, target.is_scripted)
        else:
            yield Run(model, target.function, (model, method.owner) if method.self_name else None)


def runs_of(
    model: SemanticModel, callee: cst.BaseExpression, receiver: Receiver | None, method: str = "forward"
) -> Iterator[Run]:
    """All that calling `callee` may run first. Of a module, `method` runs."""
    return _Search(receiver).runs(model, callee, method)


class _Search:
    def __init__(self, receiver: Receiver | None) -> None:
        self._receiver = receiver
        self._seen: set[tuple[int, str]] = set()

    def runs(self, model: SemanticModel, node: cst.BaseExpression, method: str) -> Iterator[Run]:
        """`method` is looked up on the objects that `node` may be. For `forward`, a function counts too."""
        if (id(node), method) in self._seen or len(self._seen) > _MOST_STEPS:
            return
        self._seen.add((id(node), method))
        values = model.analysis(Objects).values(node).flattened()
        instances = list(values.of_kind(Instance))
        if method == "forward" and not instances and (functions := list(self._functions(model, node))):
            yield from functions
            return
        for instance in instances:
            yield from self._of_instance(model, instance, method)
        if instances and all(each.is_scripted for each in instances):
            return
        if Primitive.UNKNOWN in values or any(each.cls is None or each.members for each in instances):
            for other, source in self._earlier(model, node):
                yield from self.runs(other, source, method)
            yield from self._of_subclass(model, node, method)

    def _functions(self, model: SemanticModel, node: cst.BaseExpression) -> Iterator[Run]:
        if site := model.call_to(node, {"functools.partial", *capture.SCRIPTERS}):
            for run in self.runs(model, site.node.args[0].value, "forward") if site.node.args else ():
                yield replace(
                    run, gets_inputs=False, is_scripted=run.is_scripted or site.qualified in capture.SCRIPTERS
                )
        elif definition := _imported_function(model, node):
            yield definition
        elif not isinstance(node, cst.Attribute) or model.classes.class_of_self(node.value):
            yield from runs_in_file(model, node, self._receiver)
        elif node.attr.value == "apply" and (cls := model.classes.resolve(node.value)) and cls.is_autograd_function:
            yield from method_of(model, cls, "forward")
        else:
            name = "forward" if node.attr.value == "__call__" else node.attr.value
            yield from list(self.runs(model, node.value, name)) or runs_in_file(model, node, self._receiver)

    def _of_instance(self, model: SemanticModel, instance: Instance, method: str) -> Iterator[Run]:
        found: list[Run] = []
        if instance.cls:
            found += method_of(model, instance.cls, method if instance.is_module or method != "forward" else "__call__")
        if method == "forward":
            members = instance.members.of_kind(Instance) if instance.members else ()
            inner = [run for each in members for run in self._of_instance(model, each, method)]
            if instance.creation and instance.cls and instance.cls.node is None:
                # Another file's class doesn't know what it was given.
                given = (each.value for each in instance.creation.args)
                modules = (each for each in given if model.analysis(Objects).values(each).flattened().is_module)
                inner += (run for each in modules for run in self.runs(model, each, method))
            found += (replace(run, gets_inputs=False) for run in inner)
        return (replace(run, is_scripted=run.is_scripted or instance.is_scripted) for run in found)

    def _of_subclass(self, model: SemanticModel, node: cst.BaseExpression, method: str) -> Iterator[Run]:
        """A base's `forward` may call a submodule that only the subclass makes."""
        own = model.classes.own_attribute(node)
        if own and self._receiver and self._receiver[0] is not model:
            home, cls = self._receiver
            for instance in home.values.attributes.in_class(cls, own[1]).flattened().of_kind(Instance):
                yield from self._of_instance(home, instance, method)

    def _earlier(
        self, model: SemanticModel, node: cst.BaseExpression
    ) -> Iterator[tuple[SemanticModel, cst.BaseExpression]]:
        """Where the object comes from, or the container that it is in, or what was added to it."""
        if imported := model.imported_constant(node):
            yield imported
        if isinstance(node, cst.Call) and (factory := _imported_function(model, node.func)):
            yield from ((factory.model, each) for each in factory.model.calls.returns(factory.function) if each)
        yield from (
            (model, each)
            for each in (*model.analysis(Objects).sources(node), *_holders(model, node), *_added(model, node))
        )


def _imported_function(model: SemanticModel, node: cst.BaseExpression) -> Run | None:
    home, binding = model.definition(node) or (model, None)
    return (
        Run(home, binding.node) if home is not model and binding and isinstance(binding.node, cst.FunctionDef) else None
    )


def _holders(model: SemanticModel, node: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    match node:
        case cst.Name():
            yield from (
                it.value for it in model.variables.bindings(node) if it.kind is BindingKind.ITERATION and it.value
            )
        case cst.Subscript():
            yield node.value
        case cst.Call(func=cst.Attribute(value=container, attr=name)) if name.value in _ITERATORS:
            yield container
        case cst.Call() if model.call_to(node, {"builtins.enumerate", "builtins.zip", *layers.MODULE_CONTAINERS}):
            yield from (each.value for each in node.args)


def _added(model: SemanticModel, container: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    own = model.classes.own_attribute(container)
    bindings = model.variables.bindings(container) if isinstance(container, cst.Name) else ()
    for use in model.classes.reads(*own) if own else [use for each in bindings for use in model.variables.uses(each)]:
        user = model.tree.parent(use)
        outer = model.tree.parent(user) if user else None
        if nodes.last_name(user) in _ADDERS and isinstance(outer, cst.Call) and outer.args:
            yield outer.args[-1].value
        elif isinstance(outer, cst.AssignTarget) and isinstance(assignment := model.tree.parent(outer), cst.Assign):
            yield assignment.value
