import libcst as cst

from torchlint.api import Fix, Rule, Section, SemanticModel, Severity, names_member

_HAS_WEIGHTS_ONLY = (1, 13)
_SAFE_BY_DEFAULT = (2, 6)


def _may_fire(section: Section) -> bool:
    return names_member(section, "load", "torch", "serialization")


class UnsafeLoad(Rule):
    """`torch.load` without `weights_only`, in a project that supports a torch older than 2.6.

    ## Why it matters

    Before 2.6, `torch.load` unpickles whatever the file holds, so a checkpoint can run any code. From 2.6 the same call
    accepts only tensors and plain data, and a checkpoint that holds other objects stops loading:

    ```text
    _pickle.UnpicklingError: Weights only load failed.
    ```

    Saying which is meant makes the call do the same on every version.

    ## Example

    ```python
    state = torch.load(path, map_location="cpu")
    ```

    Use instead:

    ```python
    state = torch.load(path, map_location="cpu", weights_only=True)
    ```

    ## Not reported

    Anything when `target-torch` is 2.6 or newer, which it is unless it is set or the project declares an older torch.
    Calls that pass `weights_only`, `pickle_module` or `**kwargs`, and the fallback arm of a version check.

    ## Fix safety

    Unsafe: a checkpoint that holds a whole model or other objects no longer loads. Pass `weights_only=False` for such
    a file if you trust it. There is no fix for a target older than 1.13, which lacks the argument.
    """

    code = "TL105"
    help = "Pass `weights_only=True`, or `weights_only=False` for a file that you trust"
    severity = Severity.WARNING
    aliases = ("TOR102",)
    triggers = staticmethod(_may_fire)

    @classmethod
    def applies_to(cls, model: SemanticModel) -> bool:
        return (model.options.target_torch or _SAFE_BY_DEFAULT) < _SAFE_BY_DEFAULT

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, ("torch.load", "torch.serialization.load"))
        if call is None or not call.omits("weights_only") or call.find("pickle_module", 2):
            return
        target = self.model.compatibility.target_at(node)
        if target >= _SAFE_BY_DEFAULT or self.model.compatibility.is_fallback(node, "weights_only"):
            return
        message = f"`{call.name}` without `weights_only` lets the file run any code before torch 2.6"
        if target < _HAS_WEIGHTS_ONLY:
            self.report(node, message, help="Load only files that you trust: `weights_only` needs torch 1.13")
        else:
            edits = () if call.has_star_args else self.edit.add_keyword(node, "weights_only", "True")
            self.report(node, message, Fix.unsafe("Pass `weights_only=True`", *edits) if edits else None)
