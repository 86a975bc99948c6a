import libcst as cst

from torchlint.authoring import Rule, Severity
from torchlint.knowledge.torch_api import Status
from torchlint_rules.torch_api._migration_fixes import MigrationFixes
from torchlint_rules.torch_api._table import table_words
from torchlint_rules.torch_api._uses import ApiUses


class RemovedApi(Rule):
    """A function, tensor method, module or argument that torch or torchvision has removed.

    ## Why it matters

    The code fails on a current release, often deep into a run:

    ```text
    RuntimeError: This function was deprecated since version 1.9 and is now removed.
    ModuleNotFoundError: No module named 'torch._six'
    TypeError: ReduceLROnPlateau.__init__() got an unexpected keyword argument 'verbose'
    RuntimeError: masked_fill_ only supports boolean masks, but got mask with dtype unsigned char
    ```

    It is an error if the oldest torch that the project declares lacks the API. It is a warning if only later releases
    lack it, or if the project declares no torch. An imported name is reported once, at its import.

    ## Example

    ```python
    values, vectors = torch.symeig(covariance, eigenvectors=True)
    ```

    Use instead:

    ```python
    values, vectors = torch.linalg.eigh(covariance, UPLO="U")
    ```

    ## Not reported

    A removal that comes after the project's pin or upper bound on torch; the fallback arm of a version check, of
    `hasattr` or of `except ImportError`; an attempt that has such a fallback; a function that the file patches back in;
    a method of something that is not known to be a tensor.

    ## Fix safety

    Safe where the replacement computes what the old API did. Unsafe for `solve`, whose replacement reads some shapes
    differently, for `symeig` without eigenvectors, which gets slower, and for dropping a `verbose` whose log the
    project's torch may still print. A replacement that is newer than the old API is unsafe if the project declares no
    torch. There is no fix where the result has another form, or the target lacks the replacement.
    """

    code = "TL701"
    help = "Use its replacement"
    aliases = ("TOR001", "TOR004")
    starts_from = table_words(Status.REMOVED)

    def visit_Name(self, node: cst.Name) -> None:
        if use := self.model.analysis(ApiUses).ending_in(node, Status.REMOVED):
            self.report(
                use.node,
                f"{use.subject} has been removed, so this fails on {use.fact.failing_releases}",
                self.model.analysis(MigrationFixes).fix(use),
                severity=Severity.ERROR if use.is_gone else Severity.WARNING,
                help=use.advice,
                other_code="TL702" if use.fact.status == Status.WARNS.value else None,
            )
