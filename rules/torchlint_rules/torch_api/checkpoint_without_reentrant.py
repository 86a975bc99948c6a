import libcst as cst

from torchlint.api import Fix, Rule, Section, Severity, names_member

# The first torch in which each takes `use_reentrant`, and where it may stand as a positional argument.
_CHECKPOINTS = {
    "torch.utils.checkpoint.checkpoint": ((1, 11), None),
    "torch.utils.checkpoint.checkpoint_sequential": ((2, 0), 3),
}


def _may_fire(section: Section) -> bool:
    return "checkpoint_sequential" in section.words or names_member(section, "checkpoint", "checkpoint")


class CheckpointWithoutReentrant(Rule):
    """Activation checkpointing that doesn't say which of its two implementations it wants.

    ## Why it matters

    The default is the older, reentrant one. It gives a block's weights no gradient when no input requires one, and
    doesn't work with `torch.autograd.grad`. torch means to make the choice compulsory:

    ```text
    UserWarning: torch.utils.checkpoint: the use_reentrant parameter should be passed explicitly.
    ```

    ## Example

    ```python
    x = checkpoint(block, x)
    ```

    Use instead:

    ```python
    x = checkpoint(block, x, use_reentrant=False)
    ```

    ## Not reported

    Calls with `**kwargs`, a `target-torch` that lacks the argument, and the fallback arm of a version check.

    ## Fix safety

    Safe: it passes `use_reentrant=True`, which is what the call does now. Try `False` afterwards. A call that passes
    keywords on to its function works only with `False`, and gets that.
    """

    code = "TL703"
    help = "Pass `use_reentrant=False`, or `True` to keep what it does now"
    severity = Severity.WARNING
    aliases = ("TOR003",)
    triggers = staticmethod(_may_fire)

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _CHECKPOINTS)
        if call is None:
            return
        since, position = _CHECKPOINTS[call.qualified]
        compatibility = self.model.compatibility
        if not call.omits("use_reentrant", position) or compatibility.target_at(node) < since:
            return
        if compatibility.is_fallback(node, "use_reentrant"):
            return
        keywords = {argument.keyword.value for argument in node.args if argument.keyword}
        value = position is not None or keywords <= {
            "function",
            "preserve_rng_state",
            "determinism_check",
            "early_stop",
        }
        # Those two are harmless while they have their default values.
        make = Fix.unsafe if not keywords.isdisjoint({"debug", "context_fn"}) else Fix.safe
        fix = make(f"Pass `use_reentrant={value}`", *self.edit.add_keyword(node, "use_reentrant", str(value)))
        self.report(node, f"`{call.name}` without `use_reentrant` warns, and is to become an error", fix)
