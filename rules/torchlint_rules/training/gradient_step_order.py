import libcst as cst

from torchlint.api import Fix, Rule, selectors
from torchlint.knowledge import training
from torchlint_rules.training._actions import Act, Actions
from torchlint_rules.training._move_fixes import MoveEdits
from torchlint_rules.training._updates import Update, Updates


class GradientStepOrder(Rule):
    """A gradient clip or a `zero_grad()` on the wrong side of `backward()` or `step()`.

    ## Why it matters

    The order is `zero_grad()`, `backward()`, clip, `step()`. A clip before `backward()` finds no gradients, and one
    after `step()` changes gradients that have been used: either way the update is not clipped. A `zero_grad()` between
    `backward()` and `step()` throws the gradients away, so the model never learns. Nothing is raised.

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

    Code with a second backward pass, or with a helper that runs one or steps; `step(closure)`; another optimizer's
    `zero_grad()`; a `zero_grad()` under a condition, which skips a bad batch; and a clip whose result is used or whose
    limit is infinite, which only measures the norm. A scheduler's `step()` doesn't count as a step.

    ## Fix safety

    The fix moves the statement, with its comments and an `if` that holds nothing else. It is unsafe because it changes
    what the model learns: the clip starts to work.
    """

    code = "TL603"
    help = "Call `zero_grad()`, `backward()`, the clip and `step()` in that order"
    starts_from = selectors.calls_named(training.CLIPS, "zero_grad")

    def visit_Call(self, node: cst.Call) -> None:
        actions, updates = self.model.analysis(Actions), self.model.analysis(Updates)
        action = actions.of(node)
        if action is None or action.act not in (Act.CLIP, Act.ZERO_GRAD):
            return
        update = updates.around(node) if isinstance(self.tree.parent(node), cst.Expr) else None
        if update is None:
            return
        if action.act is Act.ZERO_GRAD:
            if (step := updates.step_starved_by(update, action)) and updates.is_written_whole(update):
                message = f"`{self.tree.text(node.func)}` clears the gradients before the step, so nothing is learned"
                self.report(node, message, self._move_zero_grad(node, update.backward.call, step.call))
        elif (
            not actions.only_measures(action)
            and updates.is_missed_by(update, action)
            and updates.is_written_whole(update)
        ):
            is_early = self.model.cfg.is_written_before(node, update.step.call)
            when = "before `backward()`" if is_early else "after the step"
            message = f"`{self.tree.text(node.func)}` runs {when}, so the update is not clipped"
            self.report(
                node, message, self._move_clip(node, update), self.related(update.step.call, "the step is here")
            )

    def _move_clip(self, clip: cst.Call, update: Update) -> Fix | None:
        moves = self.model.analysis(MoveEdits)
        statement, step = moves.with_own_headers(clip), self.tree.statement_of(update.step.call)
        is_first = all(self.model.loops.follows(step, later.call) for later in update.steps[1:])
        anchor = step if is_first else moves.sibling_around(step, statement)
        is_sound = anchor and all(
            self.model.cfg.is_written_before(backward.call, anchor) for backward in update.backwards
        )
        edits = moves.before(statement, anchor) if anchor and is_sound else None
        return Fix.unsafe("Clip just before the step", *edits) if edits else None

    def _move_zero_grad(self, *calls: cst.Call) -> Fix | None:
        statement, backward, step = map(self.tree.statement_of, calls)
        moves = self.model.analysis(MoveEdits)
        if not moves.are_siblings(statement, step):
            return None
        # Where the step is the rarer, gradients are being accumulated.
        if moves.are_siblings(statement, backward) and (edits := moves.before(statement, backward)):
            return Fix.unsafe("Clear the gradients before `backward()`", *edits)
        edits = moves.after(statement, step)
        return Fix.unsafe("Clear the gradients after the step", *edits) if edits else None
