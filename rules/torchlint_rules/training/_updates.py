"""An *update* of the weights: backward passes, and the optimizer step that uses their gradients.

    loss.backward()
    optimizer.zero_grad()    # *starves* the step
    optimizer.step()
    clip_grad_norm_(...)     # *misses* the update

An update *accumulates* if its step has a period, as in `if index % 4 == 0`, that its backward pass doesn't have.
"""

from collections.abc import Iterable
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge.training import RECORDERS
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Actions
from torchlint_rules.training._events import Event, Guard
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._optimizers import Optimizers
from torchlint_rules.training._timeline import Timeline


class Update(NamedTuple):
    backward: Action
    step: Action


class Accumulation(NamedTuple):
    backward: Action
    step: Action
    loop: Event | None
    """None if each call of the entry point is a round."""
    guard: Guard
    period: Place

    def is_in_every_round(self, event: Event) -> bool:
        is_inside = self.loop is None or event.loops[:1] == (self.loop,)
        ours, theirs = event.parting(self.backward)
        if not is_inside or ours.frame is not theirs.frame:  # Of two functions that one call may run, only one does.
            return False
        return not any(guard.varies_in(self.loop) for guard in event.guards_beyond(self.backward))


class Updates:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._objects = timeline.model.analysis(Objects)
        self._optimizers = timeline.model.analysis(Optimizers)
        self._backwards = timeline.of(Act.BACKWARD)

    def starved_by(self, zero_grad: Action) -> Update | None:
        """The update whose gradients are always cleared before its step."""
        timeline = self._timeline
        backward = next(iter(timeline.before(zero_grad, self._backwards)), None)
        # After a first step, the others may be meant to see none, as a proximal step is.
        if backward is None or timeline.between(backward, zero_grad, timeline.steps):
            return None
        for step in timeline.after(zero_grad, timeline.steps):
            if timeline.between(zero_grad, step, self._backwards):
                return None
            if self._optimizers.clears_all_of(zero_grad, step):
                is_certain = not zero_grad.guards_beyond(backward, step) and _share_loops(zero_grad, backward, step)
                return Update(backward, step) if is_certain and not self._may_set_gradients(zero_grad, step) else None
        return None

    def missed_by(self, clip: Action) -> Update | None:
        """The update next to a clip that never runs between a backward pass and a step."""
        if self._is_timely(clip) or (update := self._update_beside(clip)) is None:
            return None
        clips = (other for other in self._timeline.of(Act.CLIP) if other.loops[:1] == clip.loops[:1])
        if any(self._is_timely(other) and self._may_clip_the_same(other.subject, clip.subject) for other in clips):
            return None
        cleared = [action.subject for action in self._timeline.of(Act.ZERO_GRAD)]
        if clip.leads_to(update.backward):
            return update if cleared else None
        # Another optimizer may step elsewhere, on what is clipped here.
        return update if all(map(self._is_stepped_or_module, cleared)) else None

    def accumulations(self) -> Iterable[Accumulation]:
        timeline = self._timeline
        for step in timeline.steps:
            backwards = timeline.before(step, self._backwards)
            loop = step.loops[0] if step.loops else None
            if not backwards or backwards[0].loops[:1] != step.loops[:1]:
                continue
            for guard in step.guards_beyond(backwards[0]):
                if period := guard.period_in(loop):
                    yield Accumulation(backwards[0], step, loop, guard, period)
                    break

    def is_only_optimizer(self, accumulation: Accumulation) -> bool:
        """With a second one, the rarer step may be a delayed update, as a GAN's or an actor's is."""
        step, loop = accumulation.step, accumulation.loop
        others = (other for other in self._timeline.steps if loop is None or other.is_inside(loop))
        return all(self._objects.are_same(other.subject, step.subject) for other in others)

    def _is_timely(self, clip: Action) -> bool:
        timeline = self._timeline
        backwards, steps = timeline.before(clip, self._backwards), timeline.after(clip, timeline.steps)
        return any(not timeline.between(backward, clip, timeline.steps) for backward in backwards[:2]) or any(
            not timeline.between(clip, step, self._backwards) for step in steps[:2]
        )

    def _update_beside(self, clip: Action) -> Update | None:
        """In the clip's own loop: the one that it comes after, or else before."""
        timeline = self._timeline
        steps = [step for step in timeline.steps if not step.loops or clip.is_inside(step.loops[0])]
        for step in (*timeline.before(clip, steps), *timeline.after(clip, steps)):
            backwards = timeline.before(step, self._backwards)
            if backwards and (not clip.loops or step.is_inside(clip.loops[0])):
                is_late = step.leads_to(clip)
                siblings = (other for other in steps if is_late and other.leads_to(step))
                first = next((other for other in siblings if backwards[0].leads_to(other)), step)
                return Update(backwards[0], first)
        return None

    def _is_stepped_or_module(self, subject: Place) -> bool:
        objects = self._objects
        is_stepped = any(objects.are_same(subject, step.subject) for step in self._timeline.steps)
        return is_stepped or objects.is_used_as_module(subject)

    def _may_clip_the_same(self, first: Place, second: Place) -> bool:
        model = self._timeline.model
        if len({model.file_of(place.node).tree.text(place.node) for place in (first, second)}) == 1:
            return True
        ours, theirs = ([place, *self._optimizers.owners_of(place)] for place in (first, second))
        return any(self._objects.may_be_same(owner, other) for owner in ours for other in theirs)

    def _may_set_gradients(self, first: Event, second: Event) -> bool:
        start, end = first.parting(second)
        home, actions = start.home, start.home.analysis(Actions)
        attributes = home.loops.written_between(start.node, end.node, cst.Attribute)
        return any(attribute.attr.value == "grad" for attribute in attributes) or any(
            isinstance(home.tree.parent(call), cst.Expr)
            and not actions.of(call)
            and not home.call_to(call, "builtins.print")
            and nodes.last_name(call.func) not in RECORDERS
            for call in home.loops.written_between(start.node, end.node, cst.Call)
        )


def _share_loops(zero_grad: Event, backward: Event, step: Event) -> bool:
    """Whether no loop, which may have no round at all, stands around the `zero_grad` alone."""
    return all(loop in step.loops or loop in backward.loops for loop in zero_grad.loops)
