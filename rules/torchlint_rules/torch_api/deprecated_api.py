import libcst as cst

from torchlint.authoring import Rule, Severity
from torchlint.knowledge.torch_api import Status
from torchlint_rules.torch_api._migration_fixes import MigrationFixes
from torchlint_rules.torch_api._table import table_words
from torchlint_rules.torch_api._uses import ApiUses


class DeprecatedApi(Rule):
    """A function, tensor method or way of calling one that torch has deprecated, and that warns when it runs.

    ## Why it matters

    The warnings fill logs, fail test suites that treat them as errors, and announce a removal:

    ```text
    FutureWarning: `torch.cuda.amp.autocast(args...)` is deprecated.
    UserWarning: size_average and reduce args will be deprecated, please use reduction='sum' instead.
    UserWarning: This overload of add_ is deprecated
    ```

    An imported name is reported once, at its import. The fix there rewrites its uses, and a comment there silences
    them.

    ## Example

    ```python
    with torch.cuda.amp.autocast(use_amp):
        steps = torch.range(0, 3)
    ```

    Use instead:

    ```python
    with torch.amp.autocast("cuda", enabled=use_amp, dtype=torch.float16):
        steps = torch.arange(0.0, 4)
    ```

    ## Not reported

    Anything whose replacement `target-torch` lacks, or that no torch which the project allows has deprecated; the
    fallback arm of a version check, of `hasattr` or of `except ImportError`; annotations and `isinstance` tests; a
    method of something that is not known to be a tensor. What `target-torch` has removed is TL701. What is deprecated
    only in torch's docs is TL707, and a softmax without `dim` is TL406.

    ## Fix safety

    Safe fixes keep the values, the dtype and `out=`. A fix is unsafe where that rests on a guess: that the end of a
    `torch.range` is a whole number, or that `chain_matmul(*matrices)` gets two or more. There is none where the
    replacement behaves differently, as for `weight_norm`, which renames a checkpoint's keys.

    A fix is also unsafe if it needs a newer torch than the old code did and the project declares none, or if
    TorchScript can't compile it, as for `torch.is_autocast_enabled("cpu")`.

    A fix removes the import that it leaves unused. Removing one that was already unused is unsafe, since it may be
    there for another file.
    """

    code = "TL702"
    help = "Use its replacement"
    severity = Severity.WARNING
    aliases = ("TOR101", "TOR103", "TOR202")
    starts_from = table_words(Status.WARNS)

    def visit_Name(self, node: cst.Name) -> None:
        if use := self.model.analysis(ApiUses).ending_in(node, Status.WARNS):
            message = f"{use.subject} is deprecated{use.fact.dating}, and {use.consequence}"
            other_code = "TL701" if use.fact.removed else None
            self.report(
                use.node, message, self.model.analysis(MigrationFixes).fix(use), help=use.advice, other_code=other_code
            )
