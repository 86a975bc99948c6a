from functools import cached_property

import libcst as cst

from torchlint.authoring import Rule, Severity, selectors
from torchlint.knowledge import training
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._logit_fixes import LogitFixes
from torchlint_rules.training._losses import Application, Losses
from torchlint_rules.training._objects import call_path

_ACTIVATION_NAMES = frozenset(name.rpartition(".")[2] for name in training.ACTIVATIONS)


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
    Where a helper applies the loss to what it is given, the call that passes probabilities is reported.

    ## Not reported

    A softmax on the target, `log_softmax` before `cross_entropy` (which changes nothing), a sigmoid before `BCELoss`,
    probabilities that are rescaled or go through `log` first, and an activation on only some of a helper's paths. One
    in a branch of the loss's own function is a warning. `nll_loss` with `reduction="none"` is left alone: it is a way
    to pick each label's probability.

    ## Fix safety

    The fix passes the logits, or uses `log_softmax` for `nll_loss` and `kl_div`. Other readers of the probabilities
    keep them. It is unsafe because the loss changes, and a learning rate that was tuned for the old one may not suit
    it. There is no fix for an activation inside another function, whose other callers may need it, or for one whose
    result goes through a container or a helper.
    """

    code = "TL601"
    help = "Pass the logits; `nll_loss` and `kl_div` want their `log_softmax`"
    starts_from = selectors.calls_to(training.CRITERIA) | selectors.calls_named(training.ACTIVATIONS)

    def visit_Call(self, node: cst.Call) -> None:
        if loss := self.model.call_to(node, training.CRITERIA):
            applications = self._losses.applications(loss)
        elif nodes.last_name(node.func) in _ACTIVATION_NAMES or self.model.call_to(node, training.ACTIVATIONS):
            applications = self._losses.applications_given(node)
        else:
            return
        for application in applications:
            self._check(application)

    def _check(self, application: Application) -> None:
        place, loss = application.place, application.loss
        activation, expects = training.CRITERIA[loss.qualified]
        prediction, site = loss.value("input", 0), call_path(place)[0]
        if prediction is None or not self.tree.has(site):
            return
        found = self._losses.probabilities(Place(prediction, frame=place.frame))
        if found is None or found.activation is not activation:
            return
        # A helper that is wrong whoever calls it has a finding of its own.
        if place.frame and self.model.file_of(prediction).analysis(Losses).is_wrong_for_any_caller(application):
            return
        # A statement may call one model twice, and the model's softmax is one mistake.
        source = self.tree.text(found.call.func) if found.logits is None else found.call
        if (mistake := (self.tree.statement_of(site), source)) not in self._reported:
            self._reported.add(mistake)
            self.report(
                site,
                f"`{loss.name}` expects {expects.value} but is given a {activation.value}, so the loss is wrong",
                self.model.analysis(LogitFixes).instead_of(found, expects),
                self.related(found.call, f"the {activation.value} comes from here"),
                severity=None if found.is_on_every_path else Severity.WARNING,
            )

    @cached_property
    def _losses(self) -> Losses:
        return self.model.analysis(Losses)

    @cached_property
    def _reported(self) -> set[tuple[cst.CSTNode, str | cst.Call]]:
        return set()
