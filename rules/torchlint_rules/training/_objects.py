"""Which model, optimizer or scaler an expression refers to.

    net = DistributedDataParallel(model)
    evaluate(net.module)    # its parameter, `net` and `model` all refer to one object

Objects are told apart by where they are made or passed in, never by name, and a wrapper stands for what it wraps.
Every question takes a `Place`: an expression of any file, with the calls that lead to it.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import flows, training
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import AbstractValue, Instance
from torchlint.syntax import nodes
from torchlint_rules.training._events import Event

Identities = frozenset[Hashable]
_Key = tuple[cst.BaseExpression, Frame | None]

_ONLY_MODULES_HAVE = (*training.PARAMETER_ITERATORS, "eval", "train")
_CONTENTS_BUDGET = 300
_DEEPEST_PART = 2


@dataclass(frozen=True, eq=False)
class Referent:
    """The objects that an expression may refer to."""

    identities: Identities
    sources: list[Place]
    aliases: list[Place]
    """The expressions that it comes by, nearest first."""
    picks: list[Place]
    """The collections that it is taken from, where several objects share one identity: `nets` in `nets[index]`."""


class Objects:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._referents: dict[tuple[_Key, bool], Referent] = {}
        self._contents: dict[_Key, Identities] = {}
        self._used_as_module: dict[_Key, bool] = {}

    def instances(self, place: Place) -> list[Instance]:
        """What it is an instance of, past any wrapper. Empty if it may be something unknown."""
        flow = self._model.file_of(place.node).flow
        found = flow.value_at_sources(place.node, place.frame).every(Instance)
        if any(instance.name in flows.WRAPPERS for instance in found):
            return AbstractValue.union(map(self._model.value_at, self.referent(place, callers=True).sources)).every(
                Instance
            )
        return found

    def referent(self, place: Place, *, callers: bool = False) -> Referent:
        """With `callers`, a parameter refers to what its file's calls pass. Otherwise it is an object of its own."""
        key = ((place.node, place.frame), callers)
        if key not in self._referents:
            self._referents[key] = self._find_referent(Place(place.node, frame=place.frame), callers=callers)
        return self._referents[key]

    def may_be_same(self, first: Place, second: Place, *, callers: bool = False) -> bool:
        if self._are_one_variable(self._as_passed(first), self._as_passed(second)):
            return True
        ours, theirs = (self.referent(place, callers=callers) for place in (first, second))
        return not ours.identities.isdisjoint(theirs.identities)

    def are_same(self, first: Place, second: Place) -> bool:
        return self._are_one_variable(first, second) or self.key(first) == self.key(second)

    def key(self, place: Place) -> Hashable:
        """Equal for two expressions that surely refer to the same object."""
        referent = self.referent(place)
        return referent.identities, frozenset(map(self._choice_made, referent.picks))

    def with_contents(self, place: Place) -> Identities:
        """The object, and all that is known to be in it."""
        key = (place.node, place.frame)
        if key not in self._contents:
            start = Place(place.node, frame=place.frame)
            search = self._model.flow.backward(start, wrappers=True, into_containers=True, budget=_CONTENTS_BUDGET)
            self._contents[key] = self.referent(place).identities.union(
                source.identity for source in search.run().sources if not nodes.is_none(source.place.node)
            )
        return self._contents[key]

    def with_owners(self, place: Place) -> Identities:
        """The object, and those that it is an attribute or item of."""
        referent = self.referent(place)
        found = set(referent.identities)
        for alias in referent.aliases:
            part = alias.node
            while isinstance(part, cst.Attribute | cst.Subscript):
                part = part.value
                found |= self.referent(alias.then(part)).identities
        return frozenset(found)

    def holds(self, whole: Place, part: Place) -> bool:
        """Whether code that has `whole` may get at `part`."""
        return not self.with_contents(whole).isdisjoint(self.with_owners(part))

    def overlap(self, first: Place, second: Place) -> bool:
        """Whether they may be the same, or one a part of the other. A constructor keeps what it is given."""
        if self.may_be_same(first, second, callers=True):
            return True
        pairs = ((first, second), (second, first))
        return any(self.holds(whole, part) for outer, part in pairs for whole in (outer, *self._given_to(outer)))

    def is_used_as_module(self, place: Place) -> bool:
        """Whether it is known to be a module, or has methods called on it that only a module has."""
        key = (place.node, place.frame)
        if key not in self._used_as_module:
            self._used_as_module[key] = self._model.value_at(place).is_module or any(
                map(self._has_module_methods, self.referent(place).aliases)
            )
        return self._used_as_module[key]

    def may_change_in(self, place: Place, loop: Event) -> bool:
        """Whether the next iteration may have another object: one that the loop makes, or takes from a collection."""
        referent = self.referent(place)
        attributes = (alias for alias in referent.aliases if isinstance(alias.node, cst.Attribute))
        owners = (beside(alias, cst.ensure_type(alias.node, cst.Attribute).value) for alias in attributes)
        picks = (pick for whole in (place, *owners) for pick in self.referent(whole).picks if pick.path[0].name is None)
        makers = (source for source in referent.sources if isinstance(source.node, cst.Call))
        made = (maker for maker in makers if not any(self._is_outside(step, loop) for step in maker.trail()))
        return any(self._may_run_in(origin, loop) for origin in (*made, *picks))

    def _given_to(self, place: Place, depth: int = _DEEPEST_PART) -> list[Place]:
        makers = self.referent(place).sources if depth else []
        given = [beside(at, given.value) for at in makers if isinstance(at.node, cst.Call) for given in at.node.args]
        return [part for argument in given for part in (argument, *self._given_to(argument, depth - 1))]

    def _may_run_in(self, place: Place, loop: Event) -> bool:
        event = Event.at(self._model, place.node, place.frame)
        if event.is_inside(loop):
            return True
        # What is stored in an attribute has lost its frame, so the method that stores it is looked for by name.
        method = event.path[0].home.classes.method_around(event.path[0].node)
        return method is not None and bool(loop.home.tree.calls_named(method.name, loop.node))

    def _as_passed(self, place: Place) -> Place:
        """A parameter as the outermost caller spells it. `self.x` goes out of the calls that are made on `self`."""
        event = Event.at(self._model, place.node, place.frame)
        while passed := event.argument():
            event = passed
        frame = event.frame
        while frame and event.home.classes.own_attribute(event.node):
            receiver = frame.callee.receiver_in(frame.call)
            if receiver is None or not self._model.file_of(receiver).classes.class_of_self(receiver):
                break
            frame = frame.caller
        return Place(event.node, frame=frame) if isinstance(event.node, cst.BaseExpression) else place

    def _are_one_variable(self, first: Place, second: Place) -> bool:
        """The usual case, which needs no search."""
        home, name = self._model.file_of(first.node), nodes.dotted(first.node)
        if name is None or first.frame is not second.frame or name != nodes.dotted(second.node):
            return False
        pairs = zip(_with_prefixes(first.node), _with_prefixes(second.node), strict=True)
        return home.tree.has(second.node) and all(_read_alike(home, ours, theirs) for ours, theirs in pairs)

    def _is_outside(self, place: Place, loop: Event) -> bool:
        """Whether it is in the loop's function, but before or after the loop."""
        tree, function_around = loop.home.tree, loop.home.scopes.function_around
        is_beside = tree.has(place.node) and function_around(place.node) is function_around(loop.node)
        return is_beside and not tree.is_inside(place.node, loop.node)

    def _is_repeated(self, place: Place) -> bool:
        """Whether a loop or comprehension runs the expression, or a call on the way to it."""
        return any(
            (home := self._model.file_of(node)).scopes.around(node).is_comprehension or home.loops.loops_around(node)
            for node in call_path(place)
        )

    def _has_module_methods(self, alias: Place) -> bool:
        home = self._model.file_of(alias.node)
        reads = (read for binding in home.bindings(alias.node) for read in home.reads(binding))
        return any(name in _ONLY_MODULES_HAVE for name, _ in filter(None, map(home.tree.method_call_on, reads)))

    def _find_referent(self, start: Place, *, callers: bool) -> Referent:
        search = self._model.flow.backward(start, wrappers=True, callers=callers)
        places = []
        for place in search:
            places.append(place)
            for binding in [] if place.path else self._globals_at_call(place):
                search.prune()
                search.add_variable(binding)
        found = [source for source in search.sources if not nodes.is_none(source.place.node)]
        identities = {source.identity for source in found}
        if not found or not search.is_complete:
            identities.add((nodes.dotted(start.node) or start.node, start.frame))
        sources = list(dict.fromkeys(source.place for source in found)) or [start]
        picks = [place for place in places if self._is_pick(place, sources)]
        return Referent(frozenset(identities), sources, [place for place in places if not place.path], picks)

    def _globals_at_call(self, read: Place) -> list[Binding]:
        """For a script's variable in a function: what it is when the top level calls, and not what it is made later."""
        home, node, call = self._model.file_of(read.node), read.node, call_path(read)[0]
        if read.frame is None or not isinstance(node, cst.Name) or not home.tree.has(call):
            return []
        top = home.scopes.module
        is_global = home.scopes.around(call) is top and home.scopes.lookup(node.value, home.scopes.around(node)) is top
        if not is_global or len(top.bindings.get(node.value, ())) < 2 or home.scopes.distant_writes(top, node.value):
            return []
        return [binding for binding in home.variables.reaching(node.value, call).bindings if binding.value]

    def _is_pick(self, place: Place, sources: list[Place]) -> bool:
        if not place.path or place.path[0].kind is KeyKind.FIELD or (place.previous and place.previous.path):
            return False
        inside = [source for source in sources if place in source.trail()]
        if any(isinstance(source.node, cst.Call) and self._is_repeated(source) for source in inside):
            return True
        return place.path[0].name is None and len(inside) != 1

    def _choice_made(self, pick: Place) -> Hashable:
        """The key, the index as it is written, or the loop that takes each item in turn."""
        if pick.path[0].name is not None:
            return pick.path[0].name
        tree = self._model.file_of(pick.node).tree
        access = tree.parent(pick.node)
        return tree.text(access.slice[0].slice) if isinstance(access, cst.Subscript) else pick.node


def _read_alike(home: SemanticModel, first: cst.BaseExpression, second: cst.BaseExpression) -> bool:
    """The `self` of two methods of a class counts as one."""
    cls = home.classes.class_of_self(first)
    return cls is home.classes.class_of_self(second) if cls else home.bindings(first) == home.bindings(second)


def _with_prefixes(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """`a.b` and `a`."""
    return [node, *_with_prefixes(node.value)] if isinstance(node, cst.Attribute) else [node]


def call_path(place: Place) -> list[cst.BaseExpression]:
    """The calls that lead to an expression, the outermost first, and then the expression."""
    calls = [frame.call for frame in place.frame.chain()] if place.frame else []
    return [*reversed(calls), place.node]


def beside(place: Place, node: cst.BaseExpression) -> Place:
    """A search's next step: the whole value of another expression in the same function."""
    return Place(node, frame=place.frame, previous=place)


def module_called(call: cst.Call) -> cst.BaseExpression:
    """`model` for both `model(x)` and `model.forward(x)`."""
    return call.func.value if isinstance(call.func, cst.Attribute) and call.func.attr.value == "forward" else call.func
