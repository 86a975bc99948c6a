import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, selectors
from torchlint.syntax import nodes
from torchlint_rules.modules._modes import Modes

_ATTENTION = "torch.nn.functional.scaled_dot_product_attention"
_RATE = "dropout_p"


class AttentionDropoutInEval(Rule):
    """Attention dropout that stays on after `eval()`.

    ## Why it matters

    `F.scaled_dot_product_attention` has no `training` argument, and drops weights whenever `dropout_p` is above zero.
    Reading the rate from an `nn.Dropout` doesn't bring that layer's mode along. Nothing is raised, but predictions are
    random.

    ## Example

    ```python
    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=self.rate)
    ```

    Use instead:

    ```python
    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=self.rate if self.training else 0.0)
    ```

    ## Not reported

    A rate or a branch that depends on the mode. A rate that the caller passes, or that a property computes. An
    attribute that is assigned outside `__init__`, or is only ever zero.

    ## Fix safety

    Unsafe: results in evaluation change.
    """

    code = "TL506"
    help = "Pass `dropout_p=rate if self.training else 0.0`"
    needs_modules = True
    starts_from = selectors.calls_to(_ATTENTION) | selectors.identifiers(_RATE).enclosing(cst.Call)

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _ATTENTION)
        rate = call.value(_RATE, 4) if call else CallSite(node).value(_RATE)
        method = self.model.classes.module_method_around(node) if rate else None
        if rate is None or method is None or not (call or self._hands_it_on(node)):
            return
        modes = self.model.analysis(Modes)
        if not modes.is_fixed_rate(rate) or modes.is_off_in_eval(rate) or modes.is_chosen_by_mode(node):
            return
        choice = f" if {method.self_name}.training else 0.0"
        needs_parentheses = isinstance(rate, cst.IfExp | cst.NamedExpr) and not rate.lpar
        edits = (
            self.edit.append(rate, choice)
            if needs_parentheses
            else [self.edit.insert(self.tree.outer_span(rate).end, choice)]
        )
        name = f"`{nodes.dotted(rate)}`" if nodes.dotted(rate) else "This rate"
        self.report(
            rate,
            f"{name} doesn't depend on the mode, so attention dropout stays on after `eval()`",
            Fix.unsafe("Make the rate zero in evaluation", *edits),
        )

    def _hands_it_on(self, call: cst.Call) -> bool:
        """Whether it may run a plain function, in any file, that always gives its `dropout_p` to the attention."""
        for callee in self.model.calls.callees(call).all:
            home = self.model.file_of(callee.function)
            inner = (home.call_to(node, _ATTENTION) for node in home.tree.nodes(cst.Call, callee.function))
            rates = (site.value(_RATE, 4) for site in inner if site and not home.guards.around(site.node))
            bindings = (home.variables.only_binding(rate) for rate in rates if nodes.dotted(rate) == _RATE)
            if not callee.receiver and any(binding and isinstance(binding.node, cst.Param) for binding in bindings):
                return True
        return False
