from functools import cached_property

import libcst as cst

from torchlint.api import Rule, Severity, selectors
from torchlint.semantic.index.loops import Loop
from torchlint.semantic.resolve.functions import named_class
from torchlint.semantic.resolve.names import IN_FILE
from torchlint_rules.training._actions import BACKWARD_METHODS
from torchlint_rules.training._train_mode import TrainingLoop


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

    The rule looks into the loop's helpers, such as a `train_epoch` and an `evaluate`, in whichever file they stand.

    ## Not reported

    A model that the loop hands to code outside the project, which may switch it back; `eval()` on another model, a copy
    or a part of this one; a model that is put in evaluation mode before it is trained; an `eval()` that may run
    only in the last iteration; and one that a helper calls only under a condition.

    ## Fix safety

    There is no fix: `train()` would also wake the parts that are meant to stay frozen.
    """

    code = "TL609"
    help = "Call `model.train()` at the start of each epoch, or after evaluating"
    starts_from = selectors.nodes_of(cst.For, cst.While)
    severity = Severity.WARNING

    def visit_For(self, node: cst.For) -> None:
        self._check(node)

    def visit_While(self, node: cst.While) -> None:
        self._check(node)

    def _check(self, loop: Loop) -> None:
        if not self._may_train_and_evaluate(loop):
            return
        for switch in TrainingLoop(self.model, loop).left_in_eval():
            backward = switch.backward
            self.report(
                switch.evaluation.site,
                f"`{switch.name}` stays in evaluation mode, so it trains on with no dropout and frozen statistics",
                None,
                self.related(
                    backward.call if self.tree.has(backward.call) else backward.site, "it is trained again here"
                ),
            )

    def _may_train_and_evaluate(self, loop: Loop) -> bool:
        """A cheap test: each of the two must be in this file, or behind a call into another."""
        if self._has_backward:
            return True
        imported = (call for call in self.tree.nodes(cst.Call, loop.body) if call.args and self._is_imported(call))
        callees = {self.tree.text(call.func) for call in imported}
        return len(callees) + self.tree.mentions("eval") >= 2 and not self.model.classes.module_method_around(loop)

    def _is_imported(self, call: cst.Call) -> bool:
        path = (self.model.names.qualified(call.func) or "").rpartition(IN_FILE)[0]
        return path not in ("", self.model.path) and named_class(self.model, call.func) is None

    @cached_property
    def _has_backward(self) -> bool:
        return any(map(self.tree.mentions, BACKWARD_METHODS))
