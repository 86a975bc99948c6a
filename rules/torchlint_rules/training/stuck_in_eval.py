import libcst as cst

from torchlint.authoring import Severity
from torchlint_rules.training._actions import Act, Action
from torchlint_rules.training._events import Event
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule
from torchlint_rules.training._train_mode import Modes


class StuckInEval(TimelineRule):
    """A training loop that switches its model to `eval()` and never back.

    ## Why it matters

    `eval()` lasts until the next `train()`. A loop that validates after each epoch, and calls `train()` only before the
    loop or not at all, trains in evaluation mode from the second epoch on: dropout is off, and batch normalization uses
    and keeps its old statistics. Mostly nothing is raised. A recurrent layer on a GPU fails:

    ```text
    RuntimeError: cudnn RNN backward can only be called in training mode
    ```

    ## Example

    ```python
    def fit(model, optimizer, batches, held_out):
        model.train()
        for epoch in range(10):
            for x in batches:
                optimizer.zero_grad()
                model(x).sum().backward()
                optimizer.step()
            model.eval()
            print(model(held_out))
    ```

    Use instead:

    ```python
    def fit(model, optimizer, batches, held_out):
        for epoch in range(10):
            model.train()
            for x in batches:
                optimizer.zero_grad()
                model(x).sum().backward()
                optimizer.step()
            model.eval()
            print(model(held_out))
    ```

    The rule looks into the loop's helpers, such as a `train_epoch` and an `evaluate`, in whichever file they stand.

    ## Not reported

    A model that the loop hands to code outside the project, which may switch it back; `eval()` on another model, a copy
    or a part of this one; a model that is put in evaluation mode in order to be trained so; an `eval()` that may
    run only in the last iteration; and one that a helper calls only under a condition.

    ## Fix safety

    There is no fix: `train()` would also wake the parts that are meant to stay frozen.
    """

    code = "TL609"
    help = "Call `model.train()` at the start of each epoch, or after evaluating"
    severity = Severity.WARNING

    def check(self, timeline: Timeline) -> None:
        modes = Modes(timeline)
        for switch in timeline.of(Act.EVAL):
            if found := modes.trained_after(switch):
                backward, loop = found
                self.report_event(
                    _site_of(switch, loop),
                    f"`{modes.name_of(switch, loop)}` stays in evaluation mode, so it trains on with no dropout and "
                    "frozen statistics",
                    None,
                    (backward, "it is trained again here"),
                )


def _site_of(switch: Action, loop: Event) -> Event:
    """The loop's own call. If that is to another object and hands it nothing, it wouldn't show which model is meant."""
    site = switch.seen_from(loop) or switch
    match site.node:
        case cst.Call(func=cst.Attribute(value=cst.Name() as owner), args=[]):
            return site if site.home.classes.class_of_self(owner) or switch.home is not site.home else switch
    return site
