import libcst as cst

from torchlint.authoring import Fix, Severity
from torchlint_rules.training._actions import Action
from torchlint_rules.training._move_fixes import MoveEdits
from torchlint_rules.training._schedulers import Schedulers, SchedulerStep
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule


class SchedulerBeforeOptimizer(TimelineRule):
    """A learning rate scheduler that steps before its optimizer first does.

    ## Why it matters

    A scheduler sets the first rate when it is made, and each `step()` sets the next. One that steps first skips the
    first rate, and the whole schedule runs a step early: with a step for each epoch, that is an epoch of warm-up or of
    the highest rate. torch only warns:

    ```text
    UserWarning: Detected call of `lr_scheduler.step()` before `optimizer.step()`.
    ```

    ## Example

    ```python
    def train(model, optimizer, batches):
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        for x in batches:
            scheduler.step()
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
    ```

    Use instead:

    ```python
    def train(model, optimizer, batches):
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        for x in batches:
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
            scheduler.step()
    ```

    ## Not reported

    Steps outside the training loop, which fast-forward a resumed run; `step(epoch)`, which names its place in the
    schedule; a step under a condition, such as `epoch > 0`; and an object that is not seen to be one of torch's or
    Transformers' schedulers, such as a diffusion model's sampler.

    ## Fix safety

    The fix moves the step below the statement that has the optimizer's. It is unsafe because every rate comes one step
    later.
    """

    code = "TL612"
    help = "Call `scheduler.step()` after `optimizer.step()`"
    severity = Severity.WARNING

    def check(self, timeline: Timeline) -> None:
        schedulers = Schedulers(timeline)
        for step in schedulers.possible_steps():
            event = step.event
            if step.call.args or event.is_exceptional or not timeline.after(event, timeline.steps):
                continue
            creations = schedulers.creations(step.subject)
            updates = schedulers.updates_of(creations) if creations else []
            if updates and event.leads_to(updates[0]) and self._comes_first_each_round(step, updates[0]):
                message = f"`{step.name}` steps before its optimizer does, so the first learning rate is skipped"
                self.report_event(event, message, self._move(step, updates), (updates[0], "the optimizer steps here"))

    def _comes_first_each_round(self, step: SchedulerStep, update: Action) -> bool:
        event = step.event
        loop = event.loops[0] if event.loops else None
        is_repeated = update.is_inside(loop) if loop else not update.loops
        return is_repeated and not any(guard.varies_in(loop) for guard in event.guards_beyond(update))

    def _move(self, step: SchedulerStep, updates: list[Action]) -> Fix | None:
        sites = [site for update in updates if (site := update.seen_from(step.event))]
        if step.event.home is not self.model or len(sites) < len(updates):
            return None
        moves = self.model.analysis(MoveEdits)
        statement = moves.with_own_headers(step.call)
        anchor = moves.sibling_around(sites[-1].node, statement)
        is_alone = isinstance(self.tree.parent(step.call), cst.Expr) and not isinstance(statement, cst.For)
        edits = moves.after(statement, anchor) if anchor and is_alone else None
        return Fix.unsafe("Step the scheduler after the optimizer", *edits) if edits else None
