import libcst as cst

from torchlint.authoring import Fix, Severity
from torchlint_rules.training._actions import Act, Action, Actions
from torchlint_rules.training._move_fixes import MoveEdits
from torchlint_rules.training._optimizers import Optimizers
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule
from torchlint_rules.training._updates import Accumulation, Update, Updates


class GradientStepOrder(TimelineRule):
    """A gradient clip or a `zero_grad()` on the wrong side of `backward()` or `step()`.

    ## Why it matters

    The order is `zero_grad()`, `backward()`, clip, `step()`. A clip before `backward()` finds no gradients, and one
    after `step()` changes gradients that have been used: either way the update is not clipped. A `zero_grad()` between
    `backward()` and `step()` throws the gradients away, so the model never learns. Nothing is raised.

    Where the step comes only after every nth batch, both belong under the same condition. A `zero_grad()` for each
    batch throws away all but the last batch's gradients. A clip for each batch shrinks the earlier batches' share
    again and again, which is a warning.

    ## Example

    ```python
    def train_step(model, optimizer, x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    ```

    Use instead:

    ```python
    def train_step(model, optimizer, x):
        optimizer.zero_grad()
        model(x).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    ```

    ## Not reported

    A `zero_grad()` that another backward pass follows; `step(closure)`; another optimizer's `zero_grad()`; one under a
    condition, which skips a bad batch; a rarer step beside a second optimizer, which may be a delayed update; and a
    clip whose result is used or whose limit is infinite, which only measures the norm. A scheduler's `step()` doesn't
    count as a step.

    ## Fix safety

    The fix moves the statement, with its comments and an `if` that holds nothing else. It is unsafe because it changes
    what the model learns: the clip starts to work.
    """

    code = "TL603"
    help = "Call `zero_grad()`, `backward()`, the clip and `step()` in that order"

    def check(self, timeline: Timeline) -> None:
        updates, actions = Updates(timeline), self.model.analysis(Actions)
        zero_grads = [action for action in timeline.of(Act.ZERO_GRAD) if not action.is_exceptional]
        clips = [clip for clip in timeline.of(Act.CLIP) if _is_statement(clip) and not actions.only_measures(clip)]
        for zero_grad in zero_grads:
            if update := updates.starved_by(zero_grad):
                message = f"`{zero_grad.callee}` clears the gradients before the step, so nothing is learned"
                self.report_event(zero_grad, message, self._move_zero_grad(zero_grad, update))
        for clip in clips:
            if update := updates.missed_by(clip):
                when = "before `backward()`" if clip.leads_to(update.step) else "after the step"
                message = f"`{clip.callee}` runs {when}, so the update is not clipped"
                self.report_event(clip, message, self._move_clip(clip, update), (update.step, "the step is here"))
        for accumulation in filter(updates.is_only_optimizer, updates.accumulations()):
            self._check_accumulation(accumulation, zero_grads, clips)

    def _check_accumulation(self, accumulation: Accumulation, zero_grads: list[Action], clips: list[Action]) -> None:
        step, optimizers = accumulation.step, self.model.analysis(Optimizers)
        note = (step, "the step is rarer")
        for zero_grad in filter(accumulation.is_in_every_round, zero_grads):
            if not zero_grad.guards_beyond(accumulation.backward) and optimizers.clears_all_of(zero_grad, step):
                message = f"`{zero_grad.callee}` runs for every batch, so the step misses the batches before it"
                self.report_event(zero_grad, message, self._move_after_step(zero_grad, step), note)
        for clip in filter(accumulation.is_in_every_round, clips):
            if accumulation.backward.leads_to(clip) and clip.leads_to(step):
                message = f"`{clip.callee}` runs for every batch, so it clips unfinished sums of gradients"
                fix = self._move_clip(clip, Update(accumulation.backward, step))
                self.report_event(clip, message, fix, note, severity=Severity.WARNING)

    def _move_clip(self, clip: Action, update: Update) -> Fix | None:
        backward, step = update.backward.seen_from(clip), update.step.seen_from(clip)
        if clip.home is not self.model or backward is None or step is None or step.node is not update.step.node:
            return None
        moves, actions = self.model.analysis(MoveEdits), self.model.analysis(Actions)
        statement = moves.with_own_headers(clip.node)
        is_shared = self._has_twin(update.step)
        anchor = moves.sibling_around(step.node, statement) if is_shared else self.tree.statement_of(step.node)
        is_sound = anchor and self.model.cfg.is_written_before(backward.node, anchor)
        # A scaler's gradients are unscaled once, so that call would have to move too.
        is_unscaled_early = any(self.tree.precedes(at.node, clip.node) for at in actions.near(clip.node, Act.UNSCALE))
        edits = moves.before(statement, anchor) if anchor and is_sound and not is_unscaled_early else None
        return Fix.unsafe("Clip just before the step", *edits) if edits else None

    def _move_zero_grad(self, zero_grad: Action, update: Update) -> Fix | None:
        backward, moves = update.backward.seen_from(zero_grad), self.model.analysis(MoveEdits)
        if zero_grad.home is not self.model or backward is None or update.step.frame is not zero_grad.frame:
            return None
        statement, first, step = map(self.tree.statement_of, (zero_grad.node, backward.node, update.step.node))
        if not moves.are_siblings(statement, step):
            return None
        # Where the step is the rarer, gradients are being accumulated.
        if moves.are_siblings(statement, first) and (edits := moves.before(statement, first)):
            return Fix.unsafe("Clear the gradients before `backward()`", *edits)
        return self._move_after_step(zero_grad, update.step)

    def _move_after_step(self, zero_grad: Action, step: Action) -> Fix | None:
        if zero_grad.home is not self.model or step.frame is not zero_grad.frame or not _is_statement(zero_grad):
            return None
        if self._has_twin(step):
            return None
        edits = self.model.analysis(MoveEdits).after(*map(self.tree.statement_of, (zero_grad.node, step.node)))
        return Fix.unsafe("Clear the gradients after the step", *edits) if edits else None

    def _has_twin(self, step: Action) -> bool:
        """Whether another branch has a step of its own, such as one without the scaler."""
        others = self.model.analysis(Actions).near(step.node, Act.STEP)
        return any(self.model.guards.exclude_each_other(step.node, other.node) for other in others)


def _is_statement(action: Action) -> bool:
    return isinstance(action.home.tree.parent(action.node), cst.Expr)
