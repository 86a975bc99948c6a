import libcst as cst

from torchlint.authoring import Rule, Severity
from torchlint.knowledge.torch_api import Status
from torchlint_rules.torch_api._migration_fixes import MigrationFixes
from torchlint_rules.torch_api._table import table_words
from torchlint_rules.torch_api._uses import ApiUses


class PrivateApi(Rule):
    """A private path to something that torch also offers under a public name.

    ## Why it matters

    A path with a leading underscore in it can move or vanish in any release, with no warning first. That is how
    `torch._six` broke so many projects:

    ```text
    ModuleNotFoundError: No module named 'torch._six'
    ```

    ## Example

    ```python
    from torch.utils.data._utils.collate import default_collate
    ```

    Use instead:

    ```python
    from torch.utils.data import default_collate
    ```

    ## Not reported

    Private names that have no public home in `target-torch`, and the fallback arm of a version check, of `hasattr` or
    of `except ImportError`.

    ## Fix safety

    Safe where both names do the same and the project's declared torch has the public one. Unsafe for `_LRScheduler`, a
    subclass of `LRScheduler` that other code may test for, and for `torch._dynamo.disable`, which takes an argument
    that the public function doesn't.
    """

    code = "TL704"
    help = "Use the public name"
    severity = Severity.WARNING
    aliases = ("TOR104", "TOR105")
    starts_from = table_words(Status.PRIVATE)

    def visit_Name(self, node: cst.Name) -> None:
        if use := self.model.analysis(ApiUses).ending_in(node, Status.PRIVATE):
            message = f"{use.subject} is private, so any release may move it"
            self.report(use.node, message, self.model.analysis(MigrationFixes).fix(use), help=use.advice)
