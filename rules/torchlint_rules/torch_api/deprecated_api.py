import libcst as cst

from torchlint.api import Rule, Severity, Status, mentions_api


class DeprecatedApi(Rule):
    """A function, tensor method or way of calling one that torch has deprecated, and that warns when it runs.

    ## Why it matters

    The warnings fill logs, fail test suites that treat them as errors, and announce a removal:

    ```text
    FutureWarning: `torch.cuda.amp.autocast(args...)` is deprecated.
    UserWarning: size_average and reduce args will be deprecated, please use reduction='sum' instead.
    UserWarning: This overload of add_ is deprecated
    ```

    ## Example

    ```python
    with torch.cuda.amp.autocast(use_amp):
        steps = torch.range(0, 3)
    ```

    Use instead:

    ```python
    with torch.amp.autocast("cuda", enabled=use_amp, dtype=torch.float16):
        steps = torch.arange(0, 4, dtype=torch.get_default_dtype())
    ```

    ## Not reported

    Anything whose replacement `target-torch` lacks; the fallback arm of a version check, of `hasattr` or of
    `except ImportError`; annotations and `isinstance` tests; a method of something that is not known to be a tensor.
    What is deprecated only in torch's docs is TL707, and a softmax without `dim` is TL406.

    ## Fix safety

    Safe fixes keep the values, the dtype and `out=`. A fix is unsafe where that rests on a guess: that the end of a
    `torch.range` is a whole number, or that `chain_matmul(*matrices)` gets two or more. There is none where the
    replacement behaves differently, as for `weight_norm`, which renames a checkpoint's keys.

    An import whose uses are all gone is removed by an unsafe fix, since another file may take the name from this one.
    """

    code = "TL702"
    help = "Use its replacement"
    severity = Severity.WARNING
    aliases = ("TOR101", "TOR103", "TOR202")
    triggers = staticmethod(mentions_api(Status.WARNS))

    def visit_Name(self, node: cst.Name) -> None:
        if use := self.model.api.ending_in(node, Status.WARNS):
            message = f"{use.subject} is deprecated{use.fact.dating}, and warns when it runs"
            self.report(use.node, message, self.edit.migration.fix(use), help=use.advice)
