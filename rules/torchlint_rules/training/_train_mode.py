"""Which mode a model is in when it runs.

    for epoch in range(epochs):
        train_epoch(model)    # has a *run* of the model, `model(x)`, and the backward pass
        evaluate(model)       # has a *switch*: an `eval()` that is still in force at the next backward pass

That nothing switches in between is claimed only if the model escapes to no unseen code there.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import libcst as cst

from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Actions
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects, beside, module_called
from torchlint_rules.training._optimizers import Optimizers
from torchlint_rules.training._timeline import LIBRARY_METHODS, Timeline


class Modes:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._model = model = timeline.model
        self._objects = model.analysis(Objects)
        self._autograd = model.analysis(Autograd)

    def trained_after(self, switch: Action) -> tuple[Action, Event] | None:
        """A backward pass that trains the model while an `eval()` is in force, and the loop around both."""
        for loop in switch.loops:
            for backward in self._timeline.of(Act.BACKWARD, inside=loop):
                if backward.common_loop(switch) == loop and self._stays_until(switch, backward, loop):
                    return backward, loop
        return None

    def name_of(self, switch: Action, loop: Event) -> str:
        """The model, as the loop calls it."""
        aliases = (alias.node for alias in self._objects.referent(switch.subject).aliases)
        callees = (callee.node for _, callee in self.runs_of(switch.subject, self._timeline.calls))
        here = (node for node in chain(aliases, callees) if loop.home.tree.is_inside(node, loop.node))
        named = next(here, switch.subject.node)
        return Event.at(self._model, named).text(named)

    def runs_of(self, module: Place, calls: Iterable[Event]) -> Iterator[tuple[Event, Place]]:
        """Among some calls, `model(x)` and `model.forward(x)`, each with its `model`."""
        fields = {"module", *(nodes.last_name(alias.node) for alias in self._objects.referent(module).aliases)}
        for call in calls:
            callee = call.place(module_called(cst.ensure_type(call.node, cst.Call)))
            # Nearly every other `a.b(...)` is a method, and a search for each would be most of the work.
            is_method = isinstance(callee.node, cst.Attribute) and callee.node.attr.value not in fields
            if is_method and not any(binding.value for binding in call.home.bindings(callee.node)):
                continue
            if may_be_module(call, callee.node) and self._objects.are_same(callee, module):
                yield call, callee

    def may_switch(self, switches: list[Action], module: Place) -> bool:
        """Any of them may reach a model, unless it is on another one that is run on its own."""
        objects, subjects = self._objects, [switch.subject for switch in switches]
        return any(objects.may_be_same(subject, module) for subject in subjects) or any(
            objects.overlap(subject, module) or not any(self.runs_of(subject, self._timeline.calls))
            for subject in subjects
        )

    def is_trained(self, module: Place, backward: Action, loop: Event) -> bool:
        optimizers, timeline = self._model.analysis(Optimizers), self._timeline
        # A probe that is trained in a loop of its own has its own steps.
        nearest = next((own for own in backward.loops if any(step.is_inside(own) for step in timeline.steps)), loop)
        trained = [optimizers.trained_by(step.subject) for step in timeline.steps if step.is_inside(nearest)]
        if any(self._is_same_for_callers(owner, module) for owners in trained for owner in owners):
            return True
        if all(trained) or self._may_be_frozen(module):
            return False
        earlier = (call for call in timeline.calls if call.is_inside(loop) and call.position < backward.position)
        return any(
            self._reaches_backward(run)
            for run, _ in self.runs_of(module, earlier)
            if not self._autograd.is_off_at(run.node, run.frame)
        )

    def _stays_until(self, switch: Action, backward: Action, loop: Event) -> bool:
        timeline, module = self._timeline, switch.subject
        if not switch.leads_to(backward) and not switch.comes_round_to(backward, loop):
            return False
        if self.may_switch(timeline.between(switch, backward, timeline.of(Act.TRAIN)), module):
            return False
        if self._may_be_rare(switch, backward, loop) or self._is_meant(module, backward):
            return False
        if not switch.leads_to(backward) and self._objects.may_change_in(module, loop):
            return False
        calls = timeline.between(switch, backward, timeline.calls)
        return self.is_trained(module, backward, loop) and not timeline.escapes(calls).of(module)

    def _may_be_rare(self, switch: Action, backward: Action, loop: Event) -> bool:
        """Whether it may run only in the last round, or only under a setting that a helper tests."""
        guards = [guard for guard in switch.guards_beyond(backward) if guard.branch.is_inside(loop)]
        if any(guard.period_in(loop) for guard in guards):
            return False
        branches = (guard for guard in guards if not guard.is_early_exit)
        return any(guard.branch.frame is not loop.frame or guard.varies_in(loop) for guard in branches)

    def _is_meant(self, module: Place, backward: Action) -> bool:
        """Whether the model is put in evaluation mode in order to be trained so, as attacks and frozen models are."""
        switches = self._timeline.before(backward, self._timeline.of(Act.EVAL, Act.TRAIN))
        own = (at for at in switches if self._objects.may_be_same(at.subject, module))
        last = next((at for at in own if at.act is Act.TRAIN or not self._serves_an_evaluation(at, backward)), None)
        return last is not None and last.act is Act.EVAL

    def _serves_an_evaluation(self, switch: Action, backward: Action) -> bool:
        """Whether it comes only now and then, or in a helper that runs the model with no training."""
        if any(guard.period_in(None) for guard in switch.guards_beyond(backward)):
            return True
        site = switch.parting(backward)[0]
        if site.node is switch.node:
            return False
        calls = [call for call in self._timeline.calls if call.is_inside(site)]
        is_off = any(self._autograd.is_off_at(call.node, call.frame) for call in calls)
        return is_off and any(self.runs_of(switch.subject, calls))

    def _is_same_for_callers(self, first: Place, second: Place) -> bool:
        """An optimizer is often made by a caller, so the model is followed there too."""
        ours, theirs = (self._objects.referent(place, callers=True) for place in (first, second))
        if ours.picks or theirs.picks:
            return self._objects.are_same(first, second)
        return not ours.identities.isdisjoint(theirs.identities)

    def _reaches_backward(self, run: Event) -> bool:
        for place in (search := self._autograd.onward(run.place(cst.ensure_type(run.node, cst.Call)))):
            if self._model.analysis(Actions).is_differentiated(place.node):
                return True
            if self._autograd.is_target(place):
                search.prune()
        return False

    def _may_be_frozen(self, module: Place) -> bool:
        """Whether it is a part of a module, or only other modules are ever put in training mode."""
        objects = self._objects
        parts = (alias for alias in objects.referent(module).aliases if nodes.last_name(alias.node) != "module")
        if any(
            isinstance(part.node, cst.Attribute) and objects.is_used_as_module(beside(part, part.node.value))
            for part in parts
        ):
            return True
        woken = self._timeline.of(Act.TRAIN)
        return bool(woken) and not any(objects.may_be_same(action.subject, module) for action in woken)


def may_be_module(call: Event, callee: cst.BaseExpression) -> bool:
    """A cheap test: a model is a variable or is stored somewhere, which a function or a method is not."""
    home = call.home
    if isinstance(callee, cst.Attribute) and callee.attr.value != "module":
        return not home.names.qualified(callee) and callee.attr.value not in LIBRARY_METHODS
    return not home.names.qualified(callee) or any(binding.value for binding in home.bindings(callee))
