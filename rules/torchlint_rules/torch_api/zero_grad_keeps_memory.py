import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity, selectors
from torchlint.syntax import nodes


class ZeroGradKeepsMemory(Rule):
    """`zero_grad(set_to_none=False)`.

    ## Why it matters

    It writes zeros into every gradient instead of freeing it. That holds a copy of the model's size in memory through
    the next forward pass, and costs a write and an extra addition for each parameter. Some code needs the zeros, as
    CUDA graphs do, which is why this rule is opt-in.

    ## Example

    ```python
    optimizer.zero_grad(set_to_none=False)
    ```

    Use instead:

    ```python
    optimizer.zero_grad(set_to_none=True)
    ```

    ## Not reported

    A value that is no constant, and `zero_grad()`, which frees the gradients from torch 2.0.

    ## Fix safety

    Unsafe: an optimizer skips a parameter whose gradient is None, but still applies momentum and weight decay to one
    whose gradient is zero. Code that reads `.grad` may meet None. There is no fix where a variable brings the value.
    """

    code = "TL709"
    help = "Pass `set_to_none=True`"
    severity = Severity.WARNING
    opt_in = True
    aliases = ("TOR402",)
    starts_from = selectors.method_calls("zero_grad")

    def visit_Call(self, node: cst.Call) -> None:
        if not isinstance(node.func, cst.Attribute) or node.func.attr.value != "zero_grad":
            return
        value = CallSite(node).value("set_to_none", 0)
        if value is not None and self.model.flow.literal(value) is False:
            is_written_out = nodes.literal(value) is False
            fix = Fix.unsafe("Free the gradients", self.edit.replace(value, "True")) if is_written_out else None
            self.report(node, "`zero_grad` with `set_to_none=False` keeps every gradient in memory", fix)
