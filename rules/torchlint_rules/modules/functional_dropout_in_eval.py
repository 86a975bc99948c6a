import libcst as cst

from torchlint.authoring import Fix, Rule, selectors
from torchlint.knowledge.tables import names
from torchlint_rules.modules._modes import Modes

_DROPOUTS = names("dropout dropout#d", "torch.nn.functional.")


class FunctionalDropoutInEval(Rule):
    """Functional dropout that stays on after `eval()`.

    ## Why it matters

    `nn.Dropout` knows its mode. `F.dropout` doesn't: its `training` argument defaults to `True`. Nothing is raised, but
    predictions are random and validation scores are too low.

    ## Example

    ```python
    def forward(self, x):
        return F.dropout(self.proj(x), 0.1)
    ```

    Use instead:

    ```python
    def forward(self, x):
        return F.dropout(self.proj(x), 0.1, training=self.training)
    ```

    Where dropout is meant to stay on, as in Monte Carlo dropout or Tacotron's prenet, say so with `training=True`.

    ## Not reported

    A call that is reached only under a test of the mode, of a flag that the caller passes, or of one that the module's
    methods switch. A rate that is zero or depends on the mode. `training_step` and its helpers. Functions outside a
    module class, which have no mode to read. A class or method whose docstring speaks of Monte Carlo dropout, or says
    that dropout applies even in evaluation.

    ## Fix safety

    Unsafe: results in evaluation change.
    """

    code = "TL505"
    help = "Pass `training=self.training`, or `training=True` if it is meant to stay on"
    needs_modules = True
    starts_from = selectors.calls_to(_DROPOUTS)

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _DROPOUTS)
        if call is None or not call.omits("training", 2):
            return
        method = self.model.classes.module_method_around(node)
        modes = self.model.analysis(Modes)
        if method is None or method.name == "__init__" or modes.is_chosen_by_mode(node):
            return
        rate = call.value("p", 1)
        if (rate and modes.is_off_in_eval(rate)) or modes.is_documented_as_always_on(node):
            return
        flag = f"{method.self_name}.training"
        fix = Fix.unsafe(f"Pass `training={flag}`", *self.edit.add_keyword(node, "training", flag))
        self.report(node, f"`{call.name}` has no `training` argument, so it stays on after `eval()`", fix)
