"""Where gradients are still multiplied by a `GradScaler`'s factor.

scaler.scale(loss).backward()    # from here they are scaled,
scaler.unscale_(optimizer)       # until this, or else
scaler.step(optimizer)           # this
"""

import libcst as cst

from torchlint.api import CallSite, SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint_rules.training._actions import Act, Action, Actions
from torchlint_rules.training._escapes import Escapes
from torchlint_rules.training._objects import Objects


class Scaling:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._loops = model.loops
        self._objects = model.analysis(Objects)
        self._actions = model.analysis(Actions)

    def step_after_scaled(self, action: Action) -> Action | None:
        """The scaler's step, if `action` runs between a scaled backward pass and that, with no unscaling before it."""
        follows, call = self._loops.follows, action.call
        backwards, steps, unscales = (self._actions.near(call, act) for act in (Act.BACKWARD, Act.STEP, Act.UNSCALE))
        for step in steps:
            if step.scaler is None or not follows(call, step.call, [backward.call for backward in backwards]):
                continue
            own_steps = [other.call for other in steps if self._objects.may_be_same(other.subject, step.subject)]
            spent = [other.call for other in steps if follows(other.call, call)]
            if any(follows(unscale.call, call, spent) for unscale in unscales) or self._is_disabled(step.scaler):
                return None
            for backward in reversed(backwards):
                is_scaled = backward.scaler and self._objects.are_same(backward.scaler, step.scaler)
                if is_scaled and follows(backward.call, call, own_steps):
                    return None if self._may_unscale(backward.call, call, step.scaler) else step
        return None

    def place_to_unscale(self, clip: Action, step: Action) -> cst.CSTNode | None:
        """The statement before which `unscale_` would run once for a step, and before every clip."""
        follows = self._loops.follows
        steps = self._actions.near(clip.call, Act.STEP)
        if any(other.scaler and not self._objects.are_same(other.subject, step.subject) for other in steps):
            return None
        clips = [other.call for other in self._actions.near(clip.call, Act.CLIP) if follows(other.call, step.call)]
        place: cst.CSTNode = self._tree.statement_of(clips[0])
        for outer in list(self._tree.ancestors(place)):
            if self._tree.is_inside(step.call, outer):
                break
            is_needed = any(follows(place, later) and not self._runs_before(place, later) for later in clips[1:])
            is_inline = isinstance(getattr(outer, "body", None), cst.SimpleStatementSuite)
            if isinstance(outer, cst.For | cst.While) or ((is_needed or is_inline) and isinstance(outer, cst.If)):
                place = outer
        is_for_all = all(self._tree.is_inside(call, place) or self._runs_before(place, call) for call in clips)
        return place if is_for_all and self._always_steps(place, step) else None

    def _is_disabled(self, scaler: Place) -> bool:
        """Whether it is made with `enabled=False`."""
        sources = self._objects.referent(scaler, callers=True).sources
        return all(
            isinstance(source.node, cst.Call)
            and (flag := CallSite(source.node).value("enabled")) is not None
            and self._objects.value(source.then(flag)).literal is False
            for source in sources
        )

    def _runs_before(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        own = self._model.cfg.locate(first)[1]
        return self._model.cfg.is_dominated_by(second, lambda earlier: earlier is own)

    def _always_steps(self, place: cst.CSTNode, step: Action) -> bool:
        loops = self._loops
        needed, given = ({test.key() for test in self._model.guards.around(node)} for node in (step.call, place))
        jumps = (loops.written_between(place, step.call, jump) for jump in (cst.Continue, cst.Break, cst.Return))
        return needed <= given and loops.loops_around(place) == loops.loops_around(step.call) and not any(jumps)

    def _may_unscale(self, first: cst.Call, second: cst.Call, scaler: Place) -> bool:
        """Whether a helper, or a loop over the gradients, may do it between two calls."""
        between = self._loops.written_between
        calls = [call for call in between(first, second, cst.Call) if not self._is_method_of(call, scaler)]
        effects = self._model.summaries.effects_of(call for call in calls if not self._actions.of(call))
        return (
            not effects.is_complete
            or bool(self._actions.among(effects.in_order, Act.UNSCALE))
            or bool(Escapes(self._model, effects.in_order).of(scaler))
            or any(method.attr.value in ("div_", "mul_") for method in between(first, second, cst.Attribute))
        )

    def _is_method_of(self, call: cst.Call, scaler: Place) -> bool:
        return isinstance(call.func, cst.Attribute) and self._objects.are_same(Place(call.func.value), scaler)
