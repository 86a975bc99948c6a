from functools import cached_property

import libcst as cst

from torchlint.api import CallSite, Rule, selectors
from torchlint.knowledge import training
from torchlint.syntax import nodes
from torchlint_rules.training._criteria import Criteria
from torchlint_rules.training._logit_fixes import LogitFixes


class ActivationBeforeLoss(Rule):
    """Probabilities given to a loss that expects logits or log-probabilities.

    ## Why it matters

    `cross_entropy` and `binary_cross_entropy_with_logits` apply their own softmax or sigmoid, and `nll_loss` and
    `kl_div` expect the logarithm of one. Given probabilities they raise nothing, but compute another function, whose
    gradients are much smaller. The usual symptom is a loss that stops falling: a perfect prediction still scores 1.46
    with ten classes, and 0.50 on balanced binary labels. `nll_loss` and `kl_div` turn negative.

    ## Example

    ```python
    def loss(logits, labels):
        return F.cross_entropy(F.softmax(logits, dim=1), labels)
    ```

    Use instead:

    ```python
    def loss(logits, labels):
        return F.cross_entropy(logits, labels)
    ```

    The rule follows criterion objects too, and looks into a helper or a `forward` whose result is always an activation.

    ## Not reported

    A softmax on the target, `log_softmax` before `cross_entropy` (which changes nothing), a sigmoid before `BCELoss`,
    probabilities that are rescaled or go through `log` first, and an activation on only some paths. `nll_loss` with
    `reduction="none"` is left alone: it is a way to pick each label's probability.

    ## Fix safety

    The fix passes the logits, or uses `log_softmax` for `nll_loss` and `kl_div`. Other readers of the probabilities
    keep them. It is unsafe because the loss changes, and a learning rate that was tuned for the old one may not suit
    it. There is no fix for an activation inside another function, whose other callers may need it.
    """

    code = "TL601"
    help = "Pass the logits; `nll_loss` and `kl_div` want their `log_softmax`"
    starts_from = selectors.calls_to(training.CRITERIA)

    def visit_Call(self, node: cst.Call) -> None:
        loss = self.model.call_to(node, training.CRITERIA)
        if loss is None or self._picks_probabilities(loss):
            return
        activation, expects = training.CRITERIA[loss.qualified]
        for call in self.model.analysis(Criteria).applications(loss):
            prediction = call.value("input", 0)
            found = self.model.analysis(Criteria).probabilities(prediction) if prediction else None
            if found and found.activation is activation:
                # A statement may call one model twice, and the model's softmax is one mistake.
                source = self.tree.text(found.call.func) if found.logits is None else found.call
                if (mistake := (self.tree.statement_of(call.node), source)) in self._reported:
                    continue
                self._reported.add(mistake)
                self.report(
                    call.node,
                    f"`{call.name}` expects {expects.value} but is given a {activation.value}, so the loss is wrong",
                    self.model.analysis(LogitFixes).instead_of(found, expects),
                    self.related(found.call, f"the {activation.value} comes from here"),
                )

    @cached_property
    def _reported(self) -> set[tuple[cst.CSTNode, str | cst.Call]]:
        return set()

    def _picks_probabilities(self, loss: CallSite) -> bool:
        return "nll" in loss.qualified.lower() and nodes.string_value(loss.value("reduction")) == "none"
