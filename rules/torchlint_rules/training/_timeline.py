"""The *timeline* of a training program: all that one of its entry points does, in order, with helpers written out.

    def train_epoch(net, opt):              # in any file, or a method of a trainer
        for x in loader:
            net(x).backward()
            opt.step()
    def main():                             # an *entry point*: nothing in this file calls it
        for epoch in range(10):
            train_epoch(DDP(model), optimizer)
            model.eval()

A rule asks three kinds of question, and each has its module.

| Question | Ask | Example |
|---|---|---|
| What happens? | `Timeline` | `timeline.of(Act.EVAL)`, `timeline.steps`, `timeline.calls` |
| When? | `Event` | `backward.leads_to(step)`, `step.loops`, `step.guards`, `timeline.between(first, second, ...)` |
| To what? | `Objects`, `Optimizers` | `objects.may_be_same(switch.subject, run.place(callee))`, `trained_by` |

So "the model is left in evaluation mode" reads: an EVAL comes round to a BACKWARD, with no TRAIN of the same object
between them, and `Escapes` says that no unseen code was given it.

    timelines = model.analysis(Timelines)
    timelines.training       # those with a backward pass or a step
    timelines.events(node)   # each run of a rare piece of this file's code, with its timeline

A helper that is called twice gives two events for each of its calls, so a rule must report a node only once:
`event.node_in(model)` is that node. A module's `forward` and constructor are not written out, nor is a method
of an object that may have many classes. Code that a literal argument rules out is left out. Other files' helpers are
followed three deep, or one deep where that would make over 4,000 calls. An entry point that still has more has no
timeline: its helpers have their own.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import TypeVar

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import tensors, training
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.resolve.functions import named_class
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.semantic.summaries.effects import Effect
from torchlint.syntax import nodes
from torchlint_rules.training._actions import BACKWARD_METHODS, Act, Action, Actions
from torchlint_rules.training._escapes import Escapes
from torchlint_rules.training._events import Event
from torchlint_rules.training._optimizers import Optimizers

E = TypeVar("E", bound=Event)

_MOST_CALLS = 4000
_DEPTHS_ELSEWHERE = (3, 1)
_MOST_CALLEES = 2
_NEAREST = 12
_UPDATING = BACKWARD_METHODS | names("step zero_grad")
_SETTING_UP = names("optim parameters DataLoader DistributedSampler train eval")
_TAKING_PART = _UPDATING | names("eval train parameters state_dict load_state_dict set_epoch save")
LIBRARY_METHODS = (
    tensors.OPERATIONS.keys()
    | training.RECORDERS
    | {name for builtin in (str, list, set) for name in dir(builtin)}
    | names("items keys values get parameters named_parameters tolist astype item")
) - {"update"}


class Timeline:
    def __init__(self, model: SemanticModel, entry: Function | None, effects: list[Effect]) -> None:
        self.model = model
        self.entry = entry
        """None for the file's top level."""
        self._effects = effects

    @cached_property
    def calls(self) -> list[Event]:
        """Every call, a helper's after the one that runs it. `is_dead` has not been asked of these."""
        return [Event.at(self.model, effect.call, effect.frame) for effect in self._effects]

    @cached_property
    def call_nodes(self) -> list[cst.Call]:
        """The same calls as they are written, each once."""
        return list(dict.fromkeys(effect.call for effect in self._effects))

    @cached_property
    def frames(self) -> dict[Function | None, list[Frame | None]]:
        """The runs of each function."""
        found: dict[Function | None, list[Frame | None]] = defaultdict(list, {self.entry: [None]})
        for effect in self._effects:
            for frame in effect.entered:
                found[frame.callee.function].append(frame)
        return dict(found)

    def events(self, node: cst.CSTNode) -> list[Event]:
        """The runs of a piece of code, of any file."""
        home = self.model.file_of(node)
        runs = (Event(home, node, frame) for frame in self.frames.get(home.scopes.function_around(node), ()))
        return [event for event in runs if not event.is_dead]

    def of(self, *acts: Act, inside: Event | None = None) -> list[Action]:
        """The actions of these kinds, in order."""
        found = self._by_act[acts[0]] if len(acts) == 1 else [at for at in self._actions if at.act in acts]
        return [action for action in found if action.is_inside(inside)] if inside else found

    @cached_property
    def steps(self) -> list[Action]:
        """The steps of optimizers, and not of schedulers or environments."""
        return self.model.analysis(Optimizers).updating(self.of(Act.STEP), self.of(Act.ZERO_GRAD))

    def before(self, event: Event, events: Sequence[E]) -> list[E]:
        """Of events in order, those that lead to this one, nearest first. Only the nearest dozen are looked at."""
        end = bisect_left(events, event.position, key=attrgetter("position"))
        return [other for other in events[max(end - _NEAREST, 0) : end][::-1] if other.leads_to(event)]

    def after(self, event: Event, events: Sequence[E]) -> list[E]:
        """Likewise, those that it leads to."""
        start = bisect_left(events, event.position, key=attrgetter("position"))
        return [other for other in events[start : start + _NEAREST] if event.leads_to(other)]

    def between(self, first: Event, second: Event, events: Iterable[E]) -> list[E]:
        """Those that may run after `first` and before the next `second`: in the same round if it can, else the next."""
        if first.leads_to(second):
            written = (event for event in events if first.position < event.position < second.position)
            return [event for event in written if first.leads_to(event) and event.leads_to(second)]
        loop = first.common_loop(second)
        inside = (event for event in events if loop and event.is_inside(loop))
        return [
            event
            for event in inside
            if (first.leads_to(event) or event.leads_to(second))
            and not (event.excludes(first, loop) or event.excludes(second, loop))
        ]

    def escapes(self, calls: Iterable[Event]) -> Escapes:
        """What some of its calls hand to code that can't be seen."""
        wanted = set(calls)
        pairs = zip(self.calls, self._effects, strict=True)
        return Escapes(self.model, [effect for call, effect in pairs if call in wanted and not call.is_dead])

    @cached_property
    def _actions(self) -> list[Action]:
        actions = self.model.analysis(Actions)
        found = ((actions.of(effect.call), effect.frame) for effect in self._effects if not effect.is_entered)
        runs = (action.run_in(frame) for action, frame in found if action)
        return [action for action in runs if not action.is_dead]

    @cached_property
    def _by_act(self) -> dict[Act, list[Action]]:
        return {act: [action for action in self._actions if action.act is act] for act in Act}


class Timelines:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._from: dict[Function | None, Timeline | None] = {}

    @cached_property
    def training(self) -> list[Timeline]:
        """Those that run a backward pass or a step, in this file or through a loop of this file."""
        if self._tree.identifiers.isdisjoint(_UPDATING | _SETTING_UP) or not self._model.analysis(Actions).is_torch:
            return []
        functions = dict.fromkeys(map(self._model.scopes.function_around, self._signs_of_training()))
        found = dict.fromkeys(timeline for function in functions for timeline in self._running(function))
        return [timeline for timeline in found if timeline.of(Act.BACKWARD, Act.STEP)]

    def events(self, node: cst.CSTNode) -> Iterator[tuple[Timeline, Event]]:
        """The runs of a piece of this file's code."""
        for timeline in self._running(self._model.scopes.function_around(node)):
            yield from ((timeline, event) for event in timeline.events(node))

    def _running(self, function: Function | None) -> list[Timeline]:
        """From its outermost callers, or else from the function itself."""
        found = filter(None, map(self._starting_at, self._entry_points(function)))
        reaching = [timeline for timeline in found if function in timeline.frames]
        return reaching or list(filter(None, [self._starting_at(function)]))

    def _entry_points(self, function: Function | None) -> Iterator[Function | None]:
        model = self._model
        for callee in (pending := [function]):
            calls = model.calls.callers(callee) if callee and not model.calls.is_entry(callee) else []
            callers = dict.fromkeys(model.scopes.function_around(call) for call, _ in calls)
            pending += (caller for caller in callers if caller not in pending)
            if not callers:
                yield callee

    def _starting_at(self, entry: Function | None) -> Timeline | None:
        if entry not in self._from:
            body = entry.body if entry else self._tree.module
            tests = (partial(self._is_worth_entering, depth) for depth in _DEPTHS_ELSEWHERE)
            tries = (self._model.summaries.effects_within(body, enters=test, budget=_MOST_CALLS) for test in tests)
            whole = (Timeline(self._model, entry, effects.in_order) for effects in tries if effects.is_complete)
            self._from[entry] = next(whole, None)
        return self._from[entry]

    def _is_worth_entering(self, depth: int, call: cst.Call, frame: Frame | None) -> bool:
        if frame and sum(not self._tree.has(outer.callee.function) for outer in frame.chain()) >= depth:
            return False
        home, name = self._model.file_of(call), nodes.last_name(call.func)
        if frame and frame.caller and home is not self._model and not home.analysis(_takes_part):
            # An object's own method is near at hand, and would otherwise count as unseen code that has the object.
            own = home.classes.own_attribute(call.func)
            return own is not None and own[0].defines(own[1])
        if (qualified := home.names.qualified(call.func)) and IN_FILE not in qualified:
            return False
        if cls := named_class(home, call.func):
            return not cls.is_module and not any(base.startswith("torch.") for base in cls.outside_bases)
        if isinstance(call.func, cst.Attribute) and not qualified and name in LIBRARY_METHODS:
            return home.classes.class_of_self(call.func.value) is not None
        actions = home.analysis(Actions)
        if actions.is_named_like_one(call):
            return actions.is_own_routine(call, frame)
        if not isinstance(call.func, cst.Attribute) or home.classes.class_of_self(call.func.value):
            return nodes.dotted(call.func) not in home.analysis(_module_spellings)
        callees = home.calls.callees(call, lambda node: home.values.of(node, frame))
        return len(callees.all) <= _MOST_CALLEES

    def _signs_of_training(self) -> Iterator[cst.Call]:
        tree, model = self._tree, self._model
        for name in sorted(_UPDATING):
            yield from (call for call in tree.calls_named(name) if isinstance(call.func, cst.Attribute))
        if tree.identifiers.isdisjoint(_SETTING_UP):
            return
        for loop in (*tree.nodes(cst.For), *tree.nodes(cst.While)):
            if not model.classes.module_method_around(loop):
                yield from filter(self._may_train_elsewhere, tree.nodes(cst.Call, loop.body))

    def _may_train_elsewhere(self, call: cst.Call) -> bool:
        """Whether it calls a function of another file, which names a part of an update."""
        model = self._model
        path = (model.names.qualified(call.func) or "").rpartition(IN_FILE)[0]
        if own := model.classes.own_attribute(call.func):
            owner = own[0].owner_of(own[1])
            path = (owner.path or "") if owner else ""
        other = model.of_file(path) if path and path != model.path and not named_class(model, call.func) else None
        return other is not None and not other.tree.identifiers.isdisjoint(_UPDATING)


def _takes_part(home: SemanticModel) -> bool:
    """Whether a file has a hand in training. One that only prepares data is not followed far."""
    return any(map(home.tree.calls_named, _TAKING_PART)) or home.tree.mentions("distributed")


def _module_spellings(home: SemanticModel) -> set[str | None]:
    """The variables whose `parameters()` a file reads. Calling one runs a `forward`, which is not written out."""
    owners = (method.value for method in home.tree.attributes_named("parameters") if home.tree.call_of(method))
    return set(map(nodes.dotted, owners)) - {None}
