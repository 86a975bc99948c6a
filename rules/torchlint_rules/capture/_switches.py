"""The code that turns `requires_grad` off or on, and the objects that it does that to.

    for weight in model.body.parameters():
        weight.requires_grad = False    # a *switch*, whose subject has the *address* `model`, then `body`

An object has an address for each variable and construction that a backward search finds it in. An item that a loop gets
counts as all of what is looped over. Both make this a may analysis.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.edges import Path
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import BindingKind, Function
from torchlint.semantic.index.writes import ANY_ITEM, Key, KeyKind
from torchlint.semantic.infer.call_graph import Frame
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._frames import is_in_call_of

_ITERATORS = names("parameters named_parameters children named_children modules named_modules")
_FLAG = "requires_grad"


class Address(NamedTuple):
    root: Hashable
    """A variable, the expression that made an object, or the name of a class for its `self`."""
    steps: tuple[str, ...] = ()
    """Keys and attributes."""

    def down(self, step: str) -> "Address":
        return Address(self.root, (*self.steps, step))

    def holds(self, other: "Address") -> bool:
        return self.root == other.root and other.steps[: len(self.steps)] == self.steps


class Switch(NamedTuple):
    node: cst.CSTNode
    """For one in another file, the call in this file that leads to it."""
    addresses: set[Address]
    freezes: bool
    is_selective: bool
    """Whether it picks some of the parameters, as a loop does that tests their names."""


class _Written(NamedTuple):
    node: cst.CSTNode
    subject: cst.BaseExpression
    flags: list[cst.BaseExpression] | None
    """It thaws if they are all true. None if it always freezes."""


def sounds_like_freezing(name: str) -> bool:
    """A helper that can't be read is taken at its word. That only ever buys silence."""
    name = name.lower()
    return _FLAG in name or "freez" in name.replace("unfreez", "")


def places_holding(model: SemanticModel, start: Place, through: Callable[[Place], Iterable[Place]]) -> list[Place]:
    """The expressions that are the object, or that hold it under their path."""

    def steps(place: Place) -> Iterator[Place]:
        yield from through(place)
        yield from _owners(model.file_of(place.node), place)

    return list(model.flow.backward(start, through=steps, callers=True, wrappers=True))


def addresses_of(model: SemanticModel, place: Place) -> Iterator[Address]:
    home, node = model.file_of(place.node), place.node
    steps = tuple(str(key.name) for key in place.path if key.name is not None and not str(key.name).startswith("-"))
    if cls := home.classes.class_of_self(node):
        yield Address(cls.name, steps)
    elif isinstance(node, cst.Name):
        # A helper's variables hold other objects in its other calls.
        bindings = (it for it in home.variables.bindings(node) if not is_in_call_of(place, it))
        yield from (Address(binding, steps) for binding in bindings)
    elif isinstance(node, cst.Call) and not any(callee.gives_result for callee in home.calls.callees(node).all):
        yield Address(node, steps)


def _owners(model: SemanticModel, place: Place) -> Iterator[Place]:
    """The steps from a part of a module to the module, which value flow doesn't take."""
    node = place.node
    if isinstance(node, cst.Attribute) and model.classes.own_attribute(node):
        yield place.then(node.value, (Key(KeyKind.FIELD, node.attr.value), *place.path))
    elif isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) and node.func.attr.value in _ITERATORS:
        yield place.then(node.func.value, _within_item(place.path))
    elif isinstance(node, cst.Name):
        for binding in model.variables.bindings(node):
            function = binding.scope.node
            if isinstance(binding.node, cst.Param) and isinstance(function, cst.FunctionDef | cst.Lambda):
                applied = (call.func for call, callee in model.calls.callers(function) if not callee.gets_arguments)
                yield from (Place(method.value, place.path) for method in applied if isinstance(method, cst.Attribute))


def _within_item(path: Path) -> Path:
    """Without the keys of an item, and of its place in a pair."""
    while path and path[0].may_equal(ANY_ITEM):
        path = path[1:]
    return path


class Switches:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    @cached_property
    def own(self) -> list[Switch]:
        """Those that are written in this file, for any of their callers here."""
        return [self._switch(written, written.node, None) for written in self._written]

    @cached_property
    def all(self) -> list[Switch]:
        """With those of other files' helpers. Functions' come first: scripts build a model before they adjust it."""
        found = [*self.own, *(switch for call in self._tree.nodes(cst.Call) for switch in self._called_by(call))]
        scopes = self._model.scopes
        return sorted(found, key=lambda it: (scopes.around(it.node) is scopes.module, self._tree.span(it.node).end))

    def freezes_within(self, function: Function) -> bool:
        """Whether one of this file's functions has a switch, or makes something with `requires_grad` given."""
        is_given = bool(self._tree.named(_FLAG, function))
        return is_given or any(self._tree.is_inside(written.node, function) for written in self._written)

    def _called_by(self, call: cst.Call) -> Iterator[Switch]:
        calls = self._model.calls
        if all(self._tree.has(callee.function) for callee in calls.callees(call).all):
            return
        for effect in self._model.summaries.effects_of([call]).in_order:
            there = self._model.file_of(effect.call)
            for callee in there.calls.callees(effect.call).all:
                frame = calls.enter(effect.call, callee, effect.frame)
                home = self._model.file_of(callee.function).analysis(Switches)
                for written in home._written if frame and home is not self else ():
                    if home._tree.is_inside(written.node, callee.function):
                        yield home._switch(written, call, frame)

    def _switch(self, written: _Written, site: cst.CSTNode, frame: Frame | None) -> Switch:
        model = self._model
        places = places_holding(model, Place(written.subject, frame=frame), _applied)
        addresses = {address for place in places for address in addresses_of(model, place)}
        flags = written.flags
        thaws = flags is not None and all(model.values.of(flag, frame).literal is True for flag in flags)
        return Switch(site, addresses, not thaws, self._is_selective(written))

    @cached_property
    def _written(self) -> list[_Written]:
        return [*self._assignments(), *self._calls()]

    def _assignments(self) -> Iterator[_Written]:
        # On a module this sets an attribute that nothing reads.
        for written in self._flag_stores():
            if not self._model.flow.value_at_sources(written.subject).is_module:
                yield written

    def _flag_stores(self) -> Iterator[_Written]:
        for flag in self._tree.attributes_named(_FLAG):
            statement = self._tree.statement_of(flag)
            if binding := self._model.scopes.binding_at(flag):
                yield _Written(flag, flag.value, [binding.assigned] if binding.assigned else None)
            elif isinstance(statement, cst.Assign) and any(target.target is flag for target in statement.targets):
                yield _Written(flag, flag.value, [statement.value])
        for call in self._tree.calls_named("setattr"):
            given = [argument.value for argument in CallSite(call).positional]
            if len(given) == 3 and self._model.values.of(given[1]).literal == _FLAG:
                yield _Written(call, given[0], given[2:])

    def _calls(self) -> Iterator[_Written]:
        for call in self._tree.nodes(cst.Call):
            name = nodes.last_name(call.func) or ""
            if (name == "detach_" or sounds_like_freezing(name)) and not self._model.calls.callees(call).is_complete:
                receivers = [call.func.value] if isinstance(call.func, cst.Attribute) else []
                given = [argument.value for argument in call.args]
                if name == "requires_grad_":
                    yield from (_Written(call, receiver, given) for receiver in receivers)
                else:
                    yield from (_Written(call, subject, None) for subject in (*receivers, *given))

    def _is_selective(self, written: _Written) -> bool:
        binding = self._model.variables.only_binding(written.subject)
        is_item = binding is not None and binding.kind is BindingKind.ITERATION
        loop = self._tree.enclosing(binding.node, cst.For) if binding and is_item else None
        if loop is None:
            return False
        tests = (condition.test for condition in self._model.guards.around(written.node))
        return any(nodes.last_name(test) != _FLAG for test in tests if self._tree.is_inside(test, loop))


def _applied(place: Place) -> Iterator[Place]:
    """For a search that came into a function by `module.apply(function)`: that module."""
    frame = place.frame
    if frame and not frame.callee.gets_arguments and isinstance(frame.call.func, cst.Attribute):
        parameters = nodes.parameters(frame.callee.function)
        if nodes.dotted(place.node) in [param.name.value for param in parameters[frame.callee.implicit :]]:
            yield Place(frame.call.func.value, place.path, frame.caller)
