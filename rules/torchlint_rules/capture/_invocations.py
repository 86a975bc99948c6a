"""The project's functions that start to run when something is called, torch's containers and wrappers included.

    self.body = nn.Sequential(Block(), head)
    self.body(x)    # the call graph sees a library's class here, but `Block.forward` runs, and that of `head`

Where the abstract value of the callee is vague, a backward search finds the modules that it may be or hold. This is a
may analysis, and what the search doesn't reach is left out.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.values import AbstractValue, Instance, Primitive, Value
from torchlint.semantic.resolve.functions import Callee, call_method, is_super, method_of, named_class
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._sourced_values import module_made_at

_HOLDERS = layers.MODULE_CONTAINERS | layers.WRAPPER_LAYERS
_TENSOR_METHODS = frozenset({*tensors.OPERATIONS, *tensors.TENSOR_ONLY_ATTRIBUTES, *tensors.NUMBER_METHODS, "size"})
_BUDGET = 400
_ITERATORS = ("children", "named_children")


class Invocation(NamedTuple):
    callee: Callee
    instance: Instance | None = None
    """The object whose method it is, if that is known."""


def invoked_by(model: SemanticModel, called: Place, own: Instance | None = None) -> Iterator[Invocation]:
    """What calling the value of an expression may run. `own` is the `self` of the code around it."""
    home, node = model.file_of(called.node), called.node
    if (name := home.names.qualified(node)) and IN_FILE not in name:
        return
    if not isinstance(node, cst.Attribute):
        yield from methods_of(model, called, "forward", own)
        return
    is_own = is_super(node.value) or home.classes.class_of_self(node.value)
    owners = home.values.of(node.value, called.frame)
    if (owners.tensor or node.attr.value in _TENSOR_METHODS) and not is_own and not any(owners.of_kind(Instance)):
        return
    if not is_own:
        method = "forward" if node.attr.value == "__call__" else node.attr.value
        if methods := list(methods_of(model, called.then(node.value), method, own)):
            yield from methods
            return
    for found in methods_of(model, called, "forward", own):
        yield found._replace(instance=own) if is_own and found.instance is None else found


def methods_of(model: SemanticModel, place: Place, name: str, own: Instance | None = None) -> Iterator[Invocation]:
    """That method of each object that an expression may be. For `forward`, a function counts too."""
    for value in _callables(model, place, own):
        yield from _run_by(model, value, name)


def lacks_arguments(call: cst.Call, callee: Callee) -> bool:
    """Whether the call would fail, so that it must be meant for another member of a container."""
    if not callee.gets_arguments or callee.partial:
        return False
    required = (param for param in nodes.positional_parameters(callee.function)[callee.implicit :] if not param.default)
    is_plain = not getattr(callee.function, "decorators", ())
    return is_plain and any(CallSite(call).omits(param.name.value, callee.position_of(param)) for param in required)


def patched_forwards(model: SemanticModel) -> Iterator[tuple[Function, list[Invocation]]]:
    """For each `net.forward = net.infer` outside the class: the `forward`, and what runs in its place."""
    for target in model.tree.attributes_named("forward"):
        store = model.tree.parent(target)
        statement = model.tree.parent(store) if isinstance(store, cst.AssignTarget) else None
        if isinstance(statement, cst.Assign) and not model.classes.own_attribute(target):
            replacements = list(_method_named_by(model, statement.value))
            yield from ((replaced.callee.function, replacements) for replaced in _method_named_by(model, target))


def _method_named_by(model: SemanticModel, node: cst.BaseExpression) -> Iterator[Invocation]:
    """`net.name`, `net.__class__.name` and `Net.name` all stand for the bound method."""
    if not isinstance(node, cst.Attribute):
        return invoked_by(model, Place(node))
    owner, name = node.value, node.attr.value
    if cls := named_class(model, owner):
        return _run_by(model, Instance(cls), name)
    if isinstance(owner, cst.Attribute) and owner.attr.value == "__class__":
        owner = owner.value
    return methods_of(model, Place(owner), name)


def _run_by(model: SemanticModel, value: Value, name: str) -> Iterator[Invocation]:
    if isinstance(value, Callee) and name == "forward":
        yield Invocation(value)
    elif isinstance(value, Instance):
        cls = value.cls
        if cls and (callee := call_method(model, cls) if name == "forward" else method_of(model, cls, name)):
            yield Invocation(replace(callee, is_scripted=value.is_scripted), value)
        for member in (value.members or ()) if name == "forward" else ():
            for callee, instance in _run_by(model, member, name):
                is_scripted = callee.is_scripted or value.is_scripted
                yield Invocation(replace(callee, gets_arguments=False, is_scripted=is_scripted), instance)


def _callables(model: SemanticModel, start: Place, own: Instance | None) -> list[Value]:
    found: dict[Value, None] = {}
    search = model.flow.backward(start, callers=True, wrappers=True, into_containers=True, budget=_BUDGET)
    for place in search:
        home = model.file_of(place.node)
        if not place.path:
            value = home.values.of(place.node, place.frame).flattened()
            value = (Primitive.UNKNOWN in value and module_made_at(model, place)) or value
            found.update(dict.fromkeys(value))
            if not _is_vague(value):
                search.prune()
                continue
        if given := _constructor_argument(home, place.node, own):
            search.add(Place(given, place.path))
            search.prune()
        elif holder := home.call_to(place.node, _HOLDERS):
            for argument in holder.node.args:
                search.add(place.then(argument.value, ()))
        elif isinstance(place.node, cst.Call):
            method = place.node.func
            if isinstance(method, cst.Attribute) and method.attr.value in _ITERATORS:
                search.add(place.then(method.value, ()))
    return list(found)


def _is_vague(value: AbstractValue) -> bool:
    """Whether it may be, or hold, a module that it doesn't name. A container may have been added to."""
    if value.tensor and not any(value.of_kind(Instance)):
        return False
    modules = (module for module in value.of_kind(Instance) if module.is_module and not module.is_scripted)
    return Primitive.UNKNOWN in value or any(
        module.cls is None or module.name == layers.MODULE or module.members for module in modules
    )


def _constructor_argument(
    model: SemanticModel, node: cst.BaseExpression, instance: Instance | None
) -> cst.BaseExpression | None:
    """For a parameter of the `__init__` that made `instance`: what that very call, in any file, gave it."""
    binding = model.variables.only_binding(node) if isinstance(node, cst.Name) else None
    if not (binding and isinstance(binding.node, cst.Param) and instance and instance.cls and instance.site):
        return None
    initialiser = method_of(model, instance.cls, "__init__")
    if initialiser is None or initialiser.function is not binding.scope.node:
        return None
    return initialiser.argument_for(binding.node, instance.site)
