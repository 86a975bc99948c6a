"""Tells a wrapper from the model in it, which the rest of the family takes for one object.

    model = DDP(network)                       # a *wrapping*
    model.config                               # `model` is the wrapper
    bare = model.module if is_ddp else model   # an *unwrapping*

This is a may analysis, but for one thing: a value that is unwrapped on any path counts as unwrapped on all, since the
test that chooses is all but always the right one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import frameworks, layers
from torchlint.knowledge.frameworks import Framework, Wrapper
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.aliases import names_that_spell
from torchlint.semantic.index.writes import Key, KeyKind
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.resolve.functions import named_class
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects, beside, call_path
from torchlint_rules.training._timeline import Timeline, Timelines
from torchlint_rules.training.distributed._drivers import framework_of

_MAKERS = frozenset(frameworks.WRAPPERS)
_PREPARERS = frozenset(method for framework in frameworks.FRAMEWORKS for method in framework.preparing_methods)
_WRAPPING_NAMES = _PREPARERS | {name.rpartition(".")[2] for name in _MAKERS}
_USES_OF_A_MODEL = names("eval module parameters state_dict train")


@dataclass(frozen=True, eq=False)
class Wrapping:
    wrapper: Wrapper
    made: Place
    """The call, in any file, and where its result holds the wrapper."""
    model: Place
    framework: Framework | None = None
    driver: Place | None = None

    @property
    def key(self) -> cst.BaseExpression:
        """The same for every run of it."""
        return self.model.node

    @property
    def site(self) -> cst.BaseExpression:
        """The outermost call on the way to it."""
        return call_path(self.made)[0]


class Stack(NamedTuple):
    """What a model may be wrapped in, at one place."""

    wrappings: list[Wrapping]
    doubtful: list[Wrapping]
    """Others that come here, which may not be made yet, or may have been taken off."""
    is_complete: bool
    """Whether it can have no other wrapper."""

    def has(self, wrapping: Wrapping) -> bool:
        return any(own.key is wrapping.key for own in self.wrappings)


class Wrappings:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._stacks: dict[tuple[cst.BaseExpression, Frame | None], Stack] = {}
        self._frameworks: dict[tuple[cst.BaseExpression, Frame | None], Framework | None] = {}

    @cached_property
    def in_file(self) -> list[Wrapping]:
        """Those that this file makes, or gets from a helper in another."""
        spelled = _WRAPPING_NAMES | {
            nodes.last_name(alias.asname.name) or ""
            for name in _WRAPPING_NAMES & self._tree.identifiers
            for mention in self._tree.named(name)
            if isinstance(alias := self._tree.parent(mention), cst.ImportAlias) and alias.asname
        }
        calls = self._tree.in_order(call for name in spelled for call in self._tree.calls_named(name))
        own = [wrapping for call in calls for wrapping in self._made_by(Place(call))]
        return [*own, *{(found.site, found.key): found for found in self._from_helpers()}.values()]

    def runs(self, wrapping: Wrapping) -> list[tuple[Timeline, Event]]:
        """The programs that make it, each with the event of that."""
        timelines = self._model.file_of(wrapping.site).analysis(Timelines)
        found = dict.fromkeys(timeline for timeline, _ in timelines.events(wrapping.site))
        return [(timeline, event) for timeline in found for event in _runs_of(wrapping.made, timeline)]

    def holders(self, wrapping: Wrapping) -> Iterator[Place]:
        """The expressions that it may get to. `stack_at` says whether it is there by the time that they run."""
        start = Place(wrapping.made.node, wrapping.made.path, wrapping.made.frame)
        search = self._model.flow.forward(start, through=self._same_object, skip=_is_the_models_self)
        return (place for place in search if not place.path)

    def stack_at(self, use: Place) -> Stack:
        if (use.node, use.frame) not in self._stacks:
            self._stacks[use.node, use.frame] = self._find_stack(Place(use.node, frame=use.frame))
        return self._stacks[use.node, use.frame]

    def _find_stack(self, use: Place) -> Stack:
        search = self._model.flow.backward(use, wrappers=True, callers=True)
        places = list(search)
        unwrappings = [(place, inner) for place in places if not place.path and (inner := self._unwraps(place))]
        ends = (source.place.node for source in search.sources)
        is_complete = search.is_complete and all(isinstance(end, cst.Call) or nodes.is_none(end) for end in ends)
        kept: list[Wrapping] = []
        doubtful: list[Wrapping] = []
        for place in places:
            for wrapping in self._made_by(place):
                if not _lies_at(wrapping, place):
                    continue
                if removals := self._removals(wrapping, place, unwrappings):
                    is_there = None if all(_share_an_attribute(at, place) for at in removals) else False
                elif any(map(self._is_tested, place.trail())):
                    is_there = None
                else:
                    is_there = self._is_in_time(wrapping, place, use)
                kept += [wrapping] if is_there else []
                doubtful += [wrapping] if is_there is None else []
        return Stack(kept, doubtful, is_complete and not doubtful)

    def _removals(self, wrapping: Wrapping, found: Place, unwrappings: list[tuple[Place, str]]) -> list[Place]:
        """The unwrappings that lie between it and the use."""
        later = (at for at, inner in unwrappings if inner == wrapping.wrapper.inner and found not in at.trail())
        search = partial(self._model.flow.backward, wrappers=True, callers=True)
        return [at for at in later if any(place.node is found.node for place in search(beside(at, at.node)))]

    def _is_tested(self, step: Place) -> bool:
        """Whether it gets here only if a test of it fails, as at the end of a recursive `unwrap`."""
        home, name = self._model.file_of(step.node), nodes.dotted(step.node)
        failed = (test for test, holds in home.guards.around(step.node) if not holds) if name and not step.path else ()
        return any(nodes.dotted(tested) == name for test in failed for tested in tested_by(test))

    def _made_by(self, place: Place) -> list[Wrapping]:
        call, home = place.node, self._model.file_of(place.node)
        if not isinstance(call, cst.Call) or not call.args:
            return []
        made = Place(call, frame=place.frame)
        if site := home.call_to(call, _MAKERS):
            return [Wrapping(frameworks.WRAPPERS[site.qualified], made, made.then(call.args[0].value))]
        if not isinstance(call.func, cst.Attribute) or call.func.attr.value not in _PREPARERS:
            return []
        driver = made.then(call.func.value)
        if (driver.node, driver.frame) not in self._frameworks:
            self._frameworks[driver.node, driver.frame] = framework_of(home, driver)
        framework = self._frameworks[driver.node, driver.frame]
        if framework is None or framework.wrapper is None or CallSite(call).find("evaluation_mode"):
            return []
        given = CallSite(call).positional
        paths = [(Key(KeyKind.ITEM, index),) for index in range(len(given))] if len(given) > 1 else [()]
        return [
            Wrapping(framework.wrapper, made.then(call, path), made.then(argument.value), framework, driver)
            for argument, path in zip(given, paths, strict=False)
        ]

    def _from_helpers(self) -> Iterator[Wrapping]:
        """It starts from what is used as a model, so that few other files are opened."""
        model = self._model
        for name in sorted(_USES_OF_A_MODEL & self._tree.identifiers):
            owners = (member.value for member in self._tree.attributes_named(name) if nodes.dotted(member.value))
            for owner in owners:
                if any(self._may_wrap(binding.value) for binding in model.bindings(owner)):
                    stack = self.stack_at(Place(owner))
                    yield from (found for found in stack.wrappings if not self._tree.has(found.made.node))

    def _may_wrap(self, call: cst.BaseExpression | None) -> bool:
        model = self._model
        if not isinstance(call, cst.Call):
            return False
        path = (model.names.qualified(call.func) or "").rpartition(IN_FILE)[0]
        is_helper = path not in ("", model.path) and not named_class(model, call.func)
        return is_helper and model.may_be_among(call.func, _wrapping_helpers)

    def _same_object(self, place: Place) -> list[Place]:
        """`wrapper.to(device)`, and `torch.compile(wrapper)`, which has the wrapper's attributes."""
        home = self._model.file_of(place.node)
        method, call = home.tree.method_call_on(place.node), home.tree.call_given(place.node)
        if place.path:
            return []
        if method and method[0] in layers.MODULE_TRANSFORMS:
            return [beside(place, method[1])]
        return [beside(place, call)] if call and home.call_to(call, "torch.compile") else []

    def _unwraps(self, place: Place) -> str | None:
        """The wrapper's attribute that an expression reads, itself or through a framework."""
        home, node = self._model.file_of(place.node), place.node
        name = None
        if isinstance(node, cst.Attribute) and not home.classes.class_of_self(node.value):
            name = node.attr.value
        elif lookup := home.call_to(node, "builtins.getattr"):
            name = nodes.string_value(lookup.value(None, 1))
        elif isinstance(node, cst.Call) and nodes.last_name(node.func) in frameworks.ACCELERATE.unwrapping_methods:
            name = None if home.calls.callees(node).all else frameworks.DDP.inner
        return name if name in frameworks.UNWRAPPED else None

    def _is_in_time(self, wrapping: Wrapping, found: Place, use: Place) -> bool | None:
        """Whether it is made before the use. Value flow doesn't say so for an attribute or an outer variable."""
        if not any(map(self._is_shared, found.trail())):
            return True
        runs = self.runs(wrapping)
        if pairs := [(made, used) for timeline, made in runs for used in _runs_of(use, timeline)]:
            return any(made.leads_to(used) for made, used in pairs)
        outermost = call_path(use)[0]
        home = self._model.file_of(outermost)
        if (function := home.scopes.function_around(outermost)) is None:
            return None
        takers = (home.tree.call_given(reference) for reference in home.calls.references(function))
        if any(taker and nodes.last_name(taker.func) in frameworks.CHECKPOINT_HOOKS for taker in takers):
            return True
        functions = (site.home.scopes.function_around(site.node) for _, made in runs for site in made.path)
        return any(isinstance(outer, cst.FunctionDef) and outer.name.value == "__init__" for outer in functions) or None

    def _is_shared(self, step: Place) -> bool:
        if isinstance(step.node, cst.Attribute | cst.Subscript):
            return True
        if step.binding is None or step.previous is None or isinstance(step.binding.node, cst.Param):
            return False
        read, home = step.previous.node, self._model.file_of(step.node)
        is_variable = isinstance(read, cst.Name) and home.tree.has(read)
        return is_variable and home.scopes.function_around(read) is not home.scopes.function_around(step.binding.node)

    def is_of_a_model(self, wrapping: Wrapping) -> bool:
        """A framework is also given optimizers and loaders."""
        if wrapping.framework is None or self._model.analysis(Objects).is_used_as_module(wrapping.model):
            return True
        uses = [(self._model.file_of(place.node).tree, place.node) for place in self.holders(wrapping)]
        methods = {method[0] for tree, node in uses if (method := tree.method_call_on(node))}
        is_switched = not methods.isdisjoint(("train", "eval", "parameters")) and "step" not in methods
        return is_switched or any(tree.call_of(node) for tree, node in uses)


def tested_by(test: cst.BaseExpression) -> list[cst.BaseExpression]:
    """`model` in `hasattr(model, "module")`, `is_parallel(model)`, `type(model) is DDP` and their joins."""
    match test:
        case cst.Call():
            return [argument.value for argument in test.args[:1]]
        case cst.Comparison():
            return tested_by(test.left)
        case cst.UnaryOperation():
            return tested_by(test.expression)
        case cst.BooleanOperation():
            return [*tested_by(test.left), *tested_by(test.right)]
    return []


def _share_an_attribute(first: Place, second: Place) -> bool:
    """Whether both are stored under one name. Value flow doesn't say which store a read sees."""
    ours, theirs = (place.binding.name if place.binding else "" for place in (first, second))
    return ours == theirs and "." in ours


def _is_the_models_self(place: Place) -> bool:
    """Calling a wrapper runs `forward` on the model in it."""
    return not place.path and place.binding is not None and place.binding.is_receiver


def _lies_at(wrapping: Wrapping, place: Place) -> bool:
    """Whether it is the one of a call's results that a search is after."""
    ours, theirs = wrapping.made.path, place.path
    return len(ours) == len(theirs) and all(map(Key.may_equal, ours, theirs))


def _runs_of(place: Place, timeline: Timeline) -> list[Event]:
    """Those that come by the same calls."""
    calls = call_path(place)
    events = timeline.events(place.node)
    return [event for event in events if [site.node for site in event.path[-len(calls) :]] == calls]


def _wrapping_helpers(tree: SyntaxTree) -> list[str]:
    return names_that_spell(tree, _WRAPPING_NAMES)
