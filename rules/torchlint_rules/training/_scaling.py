"""Where gradients are still multiplied by a `GradScaler`'s factor."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint_rules.training._actions import Act, Action, Training
from torchlint_rules.training._reach import Reach


class Scaling:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def step_after_scaled(self, action: Action) -> Action | None:
        """The scaler's step, if `action` runs between a scaled backward pass and that, with no unscaling before it."""
        training, follows = self._model.analysis(Training), self._model.loops.follows
        backwards, steps = training.beside(action.call, Act.BACKWARD), training.beside(action.call, Act.STEP)
        for step in steps:
            if step.scaler is None or not follows(action.call, step.call, [each.call for each in backwards]):
                continue
            own_steps = [each.call for each in steps if training.are_same(each.subject, step.subject)]
            unscales = training.beside(action.call, Act.UNSCALE)
            spent = [each.call for each in steps if follows(each.call, action.call)]
            if any(follows(each.call, action.call, spent) for each in unscales) or training.is_disabled(step.scaler):
                return None
            for backward in backwards:
                is_scaled = training.are_same(backward.scaler, step.scaler)
                if is_scaled and follows(backward.call, action.call, own_steps):
                    return None if self._may_unscale(backward.call, action.call, step.scaler) else step
        return None

    def place_to_unscale(self, clip: Action, step: Action) -> cst.CSTNode | None:
        """The statement before which `unscale_` would run once for a step, and before every clip."""
        training, repetition = self._model.analysis(Training), self._model.loops
        steps = training.beside(clip.call, Act.STEP)
        if any(each.scaler and not training.are_same(each.subject, step.subject) for each in steps):
            return None
        clips = [each.call for each in training.beside(clip.call, Act.CLIP) if repetition.follows(each.call, step.call)]
        place: cst.CSTNode = self._tree.statement_of(clips[0])
        for outer in list(self._tree.ancestors(place)):
            if self._tree.is_inside(step.call, outer):
                break
            is_needed = any(
                repetition.follows(place, each) and not self._runs_before(place, each) for each in clips[1:]
            )
            is_inline = isinstance(getattr(outer, "body", None), cst.SimpleStatementSuite)
            if isinstance(outer, cst.For | cst.While) or ((is_needed or is_inline) and isinstance(outer, cst.If)):
                place = outer
        is_for_all = all(self._tree.is_inside(each, place) or self._runs_before(place, each) for each in clips)
        return place if is_for_all and self._always_steps(place, step) else None

    def _runs_before(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        step = self._model.cfg.locate(first)[1]
        return self._model.cfg.is_dominated_by(second, lambda each: each is step)

    def _always_steps(self, place: cst.CSTNode, step: Action) -> bool:
        guards, repetition = self._model.guards, self._model.loops
        jumps = (repetition.written_between(place, step.call, jump) for jump in (cst.Continue, cst.Break, cst.Return))
        return (
            {each.key() for each in guards.around(step.call)} <= {each.key() for each in guards.around(place)}
            and repetition.loops_around(place) == repetition.loops_around(step.call)
            and not any(jumps)
        )

    def _may_unscale(self, first: cst.Call, second: cst.Call, scaler: cst.BaseExpression) -> bool:
        """Whether a helper, or a loop over the gradients, may do it between two calls."""
        reach, between = self._model.analysis(Reach), self._model.loops.written_between
        name = reach.name(scaler) or ""
        calls = (each for each in between(first, second, cst.Call) if not self._is_on(each, name))
        reached = reach.through(each for each in calls if not self._model.analysis(Training).action(each))
        return (
            bool(self._model.analysis(Training).among(reached, Act.UNSCALE))
            or any(reach.exposes(each, name) for each in reached)
            or any(each.attr.value in ("div_", "mul_") for each in between(first, second, cst.Attribute))
        )

    def _is_on(self, call: cst.Call, name: str) -> bool:
        return isinstance(call.func, cst.Attribute) and self._model.analysis(Reach).name(call.func.value) == name
