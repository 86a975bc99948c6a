import libcst as cst

from torchlint.authoring import Fix, Severity
from torchlint.knowledge import training
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._move_fixes import MoveEdits
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._optimizers import Optimizers
from torchlint_rules.training._scaling import Scaling
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule


class ScalerProtocol(TimelineRule):
    """A `GradScaler` that is left out of one part of the update.

    ## Why it matters

    The three calls belong together: `scale(loss).backward()`, `step(optimizer)` and `update()`. A plain
    `optimizer.step()` after a scaled backward pass uses gradients that are 65,536 times too large. The scaler's step
    after a plain backward pass divides the true gradients by that much, or raises if nothing was ever scaled. Without
    `update()`, the second step raises:

    ```text
    RuntimeError: step() has already been called since the last update().
    ```

    A disabled scaler hides all three, so they show only when mixed precision is turned on. Adam cancels a constant
    scale, so its plain step only fails to skip an overflow, and is a warning.

    ## Example

    ```python
    def train(model, optimizer, scaler, batches):
        for x in batches:
            optimizer.zero_grad()
            scaler.scale(model(x).sum()).backward()
            scaler.step(optimizer)
    ```

    Use instead:

    ```python
    def train(model, optimizer, scaler, batches):
        for x in batches:
            optimizer.zero_grad()
            scaler.scale(model(x).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
    ```

    ## Not reported

    A scaler made with `enabled=False`; a plain step after `unscale_`, or on another branch than the scaler's; a
    backward pass that a framework runs; and a scaler that is handed to code outside the project.

    ## Fix safety

    The fixes add the missing call. They are unsafe because they change what the model learns. There is one only where
    the backward pass and the step stand in one block, and the scaler steps one optimizer.
    """

    code = "TL614"
    help = "Call `scaler.scale(loss).backward()`, `scaler.step(optimizer)` and `scaler.update()`"

    def check(self, timeline: Timeline) -> None:
        if any(action.scaler for action in timeline.of(Act.BACKWARD, Act.STEP)):
            for step in timeline.steps:
                earlier = timeline.before(step, timeline.of(Act.BACKWARD))
                if step.scaler:
                    self._check_scaled_step(timeline, step, earlier)
                elif earlier:
                    self._check_plain_step(timeline, step, earlier)

    def _check_scaled_step(self, timeline: Timeline, step: Action, earlier: list[Action]) -> None:
        assert step.scaler is not None
        name, is_single = step.text(step.scaler.node), self._is_only_step(timeline, step)
        is_unscaled = bool(earlier) and not any(self._may_be_scaled(backward) for backward in earlier)
        lacks_update = bool(step.loops) and not self._may_update(timeline, step)
        if not (is_unscaled or lacks_update) or Scaling(timeline).is_disabled(step.scaler):
            return
        if is_unscaled:
            message = f"`{name}` unscales gradients that were never scaled, so the step raises or all but vanishes"
            fix = self._scale(earlier[0], step, name) if is_single and len(earlier) == 1 else None
            self.report_event(step, message, fix, (earlier[0], "this loss is not scaled"))
        else:
            edit = (
                self.edit.statements.insert_after(self.tree.statement_of(step.node), f"{name}.update()")
                if is_single
                else None
            )
            message = f"`{name}` is never updated, so its second step raises"
            self.report_event(step, message, Fix.unsafe(f"Call `{name}.update()`", edit) if edit else None)

    def _check_plain_step(self, timeline: Timeline, step: Action, earlier: list[Action]) -> None:
        backward, scaling = earlier[0], Scaling(timeline)
        # Where branches choose the backward pass and the step apart, their conditions may be tied in unseen ways.
        if backward.scaler is None or backward.guards_beyond(step) or scaling.is_disabled(backward.scaler):
            return
        unscaling = (at for at in timeline.of(Act.UNSCALE, Act.STEP) if at.scaler)
        same = self.model.analysis(Objects).may_be_same
        if any(same(at.subject, step.subject) for at in timeline.between(backward, step, unscaling)):
            return
        has_twin = any(at.scaler and same(at.subject, step.subject) for at in timeline.steps)
        if (has_twin and step.guards_beyond(backward)) or scaling.may_unscale(backward, step, backward.scaler):
            return
        if self._are_torchs(timeline, backward, step):
            optimizers = self.model.analysis(Objects).instances(step.subject)
            is_adam = bool(optimizers) and all("Adam" in optimizer.name for optimizer in optimizers)
            harm = "a step whose gradients overflow is not skipped" if is_adam else "the update is far too large"
            self.report_event(
                step,
                f"`{step.callee}` uses gradients that are still scaled, so {harm}",
                self._step_with_scaler(timeline, backward, step),
                (backward, "they are scaled here"),
                severity=Severity.WARNING if is_adam else None,
            )

    def _are_torchs(self, timeline: Timeline, backward: Action, step: Action) -> bool:
        """Another library's scaler has other methods that unscale, and its optimizer may do that in `step`."""
        assert backward.scaler is not None
        objects = self.model.analysis(Objects)
        if any(scaler.name not in training.SCALERS for scaler in objects.instances(backward.scaler)):
            return False
        name = backward.text(backward.scaler.node)
        callees = (getattr(call.node, "func", None) for call in timeline.between(backward, step, timeline.calls))
        if any(nodes.dotted(getattr(callee, "value", None)) == name for callee in callees):
            return False
        is_made = any(isinstance(at.node, cst.Call) for at in objects.referent(step.subject, callers=True).sources)
        is_only_stepper = not is_made and not any(other.scaler for other in timeline.steps)
        return is_only_stepper or self.model.analysis(Optimizers).is_known(step.subject)

    def _may_be_scaled(self, backward: Action) -> bool:
        """Unless its loss is seen to be computed, and not by a scaler."""
        if backward.scaler or backward.is_delegated:
            return True
        inputs = [place for place in self.model.analysis(Autograd).inputs(backward.subject) if not place.path]
        calls = [place.node for place in inputs if isinstance(place.node, cst.Call)]
        return not calls or any("scale" in (nodes.last_name(call.func) or "") for call in calls)

    def _may_update(self, timeline: Timeline, step: Action) -> bool:
        assert step.scaler is not None
        calls = [call for call in timeline.calls if call.is_inside(step.loops[-1])]
        for call in calls:
            match call.node:
                case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name("update")), args=arguments):
                    is_ours = not arguments or self.model.analysis(Objects).may_be_same(call.place(owner), step.scaler)
                    if is_ours and not call.excludes(step, step.loops[0]):
                        return True
        if self.model.analysis(Objects).may_change_in(step.subject, step.loops[0]) and len(step.loops) == 1:
            return True
        others = (call for call in calls if nodes.last_name(cst.ensure_type(call.node, cst.Call).func) != "get_scale")
        return bool(timeline.escapes(others).of(step.scaler))

    def _is_only_step(self, timeline: Timeline, step: Action) -> bool:
        is_statement = isinstance(step.home.tree.parent(step.node), cst.Expr)
        others = (other for other in timeline.steps if other.node is not step.node)
        return step.home is self.model and is_statement and all(other.excludes(step) for other in others)

    def _scale(self, backward: Action, step: Action, scaler: str) -> Fix | None:
        loss = backward.subject.node
        is_method = backward.receiver is not None and backward.receiver.node is loss
        if not is_method or not self._share_a_block(backward, step):
            return None
        return Fix.unsafe("Scale the loss", *self.edit.wrap(loss, f"{scaler}.scale(", ")"))

    def _step_with_scaler(self, timeline: Timeline, backward: Action, step: Action) -> Fix | None:
        scaler = nodes.dotted(backward.scaler.node) if backward.scaler else None
        if not scaler or not self._is_only_step(timeline, step) or not self._share_a_block(backward, step):
            return None
        edits = [self.edit.replace(step.node, f"{scaler}.step({step.text(step.subject.node)})")]
        if not any(nodes.dotted(call.func) == f"{scaler}.update" for call in self.tree.calls_named("update")):
            update = self.edit.statements.insert_after(self.tree.statement_of(step.node), f"{scaler}.update()")
            if update is None:
                return None
            edits.append(update)
        return Fix.unsafe("Let the scaler step", *edits)

    def _share_a_block(self, backward: Action, step: Action) -> bool:
        if backward.frame is not step.frame:
            return False
        return self.model.analysis(MoveEdits).are_siblings(*map(self.tree.statement_of, (backward.node, step.node)))
