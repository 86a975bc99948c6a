import libcst as cst

from torchlint.api import Rule, Severity, selectors
from torchlint_rules.training._actions import Training
from torchlint_rules.training._train_mode import TrainMode


class StuckInEval(Rule):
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

    The rule looks into the helpers of the same file, such as a `train_epoch` and an `evaluate`.

    ## Not reported

    A model that the loop hands to code in another file, which may switch it back; `eval()` on another model, a copy
    or a part of this one; a model that is put in evaluation mode before it is trained; and an `eval()` that may run
    only in the last iteration.

    ## Fix safety

    There is no fix: `train()` would also wake the parts that are meant to stay frozen.
    """

    code = "TL609"
    help = "Call `model.train()` at the start of each epoch, or after evaluating"
    starts_from = selectors.calls_named("backward", "manual_backward")
    severity = Severity.WARNING

    def visit_Call(self, node: cst.Call) -> None:
        backward = self.model.analysis(Training).backward_pass(node)
        if backward is None:
            return
        for switch in self.model.analysis(TrainMode).left_in_eval(backward):
            self.report(
                switch.site,
                f"`{switch.name}` stays in evaluation mode, so it trains on with no dropout and frozen statistics",
                None,
                self.related(node, "it is trained again here"),
            )
