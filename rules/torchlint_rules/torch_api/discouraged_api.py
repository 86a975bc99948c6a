import libcst as cst

from torchlint.authoring import Rule, Severity
from torchlint.knowledge.torch_api import Status
from torchlint_rules.torch_api._migration_fixes import MigrationFixes
from torchlint_rules.torch_api._table import table_words
from torchlint_rules.torch_api._uses import ApiUses


class DiscouragedApi(Rule):
    """A function that torch's docs call deprecated though it doesn't warn, or a use of TorchScript.

    ## Why it matters

    `torch.norm`, `torch.svd` and `torch.ger` work, but are no longer maintained and may be removed. TorchScript is
    deprecated as a whole, and says so where such warnings are shown:

    ```text
    DeprecationWarning: `torch.jit.script` is deprecated. Please switch to `torch.compile` or `torch.export`.
    ```

    torch 2.16 has no `torch.jit.script`, `trace` or `load`, so with that `target-torch` they are TL701.

    Turn this rule on to plan a move, or to keep new uses out.

    ## Example

    ```python
    table = torch.ger(positions, frequencies)
    ```

    Use instead:

    ```python
    table = torch.outer(positions, frequencies)
    ```

    ## Not reported

    Anything whose replacement `target-torch` lacks; the fallback arm of a version check, of `hasattr` or of
    `except ImportError`; a method of something that is not known to be a tensor.

    ## Fix safety

    Safe for the upsampling layers, and for `ger` if the project declares torch 1.7 or later. There is no fix for
    `norm`, whose replacement depends on the rank and the order, for `svd`, whose replacement returns another factor, or
    for TorchScript.
    """

    code = "TL707"
    help = "Use its replacement"
    severity = Severity.WARNING
    opt_in = True
    aliases = ("TOR101", "TOR103")
    starts_from = table_words(Status.DISCOURAGED)

    def visit_Name(self, node: cst.Name) -> None:
        if use := self.model.analysis(ApiUses).ending_in(node, Status.DISCOURAGED):
            message = f"{use.subject} is deprecated{use.fact.dating}, and {use.consequence}"
            self.report(use.node, message, self.model.analysis(MigrationFixes).fix(use), help=use.advice)
