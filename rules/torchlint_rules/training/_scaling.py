"""Where gradients are still multiplied by a `GradScaler`'s factor.

scaler.scale(loss).backward()    # from here they are scaled,
scaler.unscale_(optimizer)       # until this, or else
scaler.step(optimizer)           # this
"""

import libcst as cst

from torchlint.authoring import CallSite
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Actions
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._timeline import Timeline


class Scaling:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._model = model = timeline.model
        self._tree = model.tree
        self._loops = model.loops
        self._objects = model.analysis(Objects)
        self._actions = model.analysis(Actions)

    def step_after_scaled(self, action: Action) -> Action | None:
        """The scaler's step, if `action` runs between a scaled backward pass and that, with no unscaling before it."""
        timeline, backwards = self._timeline, self._timeline.of(Act.BACKWARD)
        steps = [step for step in timeline.of(Act.STEP) if step.scaler]
        step = next(iter(timeline.after(action, steps)), None)
        if step is None or step.scaler is None or timeline.between(action, step, backwards):
            return None
        earlier = timeline.before(action, backwards)
        scaled = next((backward for backward in earlier if backward.scaler and not backward.excludes(step)), None)
        if scaled is None:
            # The backward pass may stand in a method that only other files call.
            is_elsewhere = not earlier and not action.home.tree.mentions("unscale_")
            return step if is_elsewhere and not self.is_disabled(step.scaler) else None
        spent = (other.subject for other in timeline.between(scaled, action, steps))
        if any(self._objects.may_be_same(optimizer, step.subject) for optimizer in spent):
            return None
        is_unscaled = timeline.between(scaled, action, timeline.of(Act.UNSCALE)) or self.is_disabled(step.scaler)
        return None if is_unscaled or self.may_unscale(scaled, action, step.scaler) else step

    def place_to_unscale(self, clip: Action, step: Action) -> cst.CSTNode | None:
        """The statement before which `unscale_` would run once for a step, and before every clip."""
        follows = self._loops.follows
        steps = self._actions.near(clip.node, Act.STEP)
        if any(other.scaler and not self._objects.are_same(other.subject, step.subject) for other in steps):
            return None
        clips = [other.node for other in self._actions.near(clip.node, Act.CLIP) if follows(other.node, step.node)]
        place: cst.CSTNode = self._tree.statement_of(clips[0])
        for outer in list(self._tree.ancestors(place)):
            if self._tree.is_inside(step.node, outer):
                break
            is_needed = any(follows(place, later) and not self._runs_before(place, later) for later in clips[1:])
            is_inline = isinstance(getattr(outer, "body", None), cst.SimpleStatementSuite)
            if isinstance(outer, cst.For | cst.While) or ((is_needed or is_inline) and isinstance(outer, cst.If)):
                place = outer
        is_for_all = all(self._tree.is_inside(call, place) or self._runs_before(place, call) for call in clips)
        return place if is_for_all and self._always_steps(place, step) else None

    def is_disabled(self, scaler: Place) -> bool:
        """Whether it is made with `enabled=False`."""
        sources = self._objects.referent(scaler, callers=True).sources
        return all(
            isinstance(source.node, cst.Call)
            and (flag := CallSite(source.node).value("enabled")) is not None
            and self._model.value_at(source.then(flag)).literal is False
            for source in sources
        )

    def _runs_before(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        own = self._model.cfg.locate(first)[1]
        return self._model.cfg.is_dominated_by(second, lambda earlier: earlier is own)

    def _always_steps(self, place: cst.CSTNode, step: Action) -> bool:
        loops = self._loops
        needed, given = ({test.key() for test in self._model.guards.around(node)} for node in (step.node, place))
        jumps = (loops.written_between(place, step.node, jump) for jump in (cst.Continue, cst.Break, cst.Return))
        return needed <= given and loops.loops_around(place) == loops.loops_around(step.node) and not any(jumps)

    def may_unscale(self, first: Event, second: Event, scaler: Place) -> bool:
        """Whether unseen code, or a loop over the gradients, may do it between two events."""
        calls = [
            call
            for call in self._timeline.between(first, second, self._timeline.calls)
            if isinstance(call.node, cst.Call) and not self._is_method_of(call, call.node, scaler)
        ]
        divides = (isinstance(at.node, cst.Call) and nodes.last_name(at.node.func) in ("div_", "mul_") for at in calls)
        return any(divides) or bool(self._timeline.escapes(calls).of(scaler))

    def _is_method_of(self, event: Event, call: cst.Call, scaler: Place) -> bool:
        return isinstance(call.func, cst.Attribute) and self._objects.are_same(event.place(call.func.value), scaler)
