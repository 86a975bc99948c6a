import libcst as cst

from torchlint.authoring import Fix, Rule, Severity, selectors
from torchlint.knowledge.tables import names
from torchlint_rules._versions.compatibility import Availability, Compatibility

# The first torch in which each takes `use_reentrant`, and where it may stand as a positional argument.
_CHECKPOINTS = {
    "torch.utils.checkpoint.checkpoint": ((1, 11), None),
    "torch.utils.checkpoint.checkpoint_sequential": ((2, 0), 3),
}
_WARNS_SINCE = (2, 1)
_OWN_KEYWORDS = names("function preserve_rng_state determinism_check early_stop debug context_fn")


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

    Calls with `**kwargs`, a `target-torch` that lacks the argument, a project that stays below torch 2.1, where the
    warning began, and the fallback arm of a version check.

    ## Fix safety

    Safe if the project declares a torch that has the argument: it passes `use_reentrant=True`, which is what the call
    does now. Try `False` afterwards. A call that passes keywords on to its function raises ValueError, and works only
    with `False`. That fix is unsafe if the function can't be read, and there is none if the function refuses the
    keywords too.
    """

    code = "TL703"
    help = "Pass `use_reentrant=False`, or `True` to keep what it does now"
    severity = Severity.WARNING
    aliases = ("TOR003",)
    starts_from = selectors.calls_to(_CHECKPOINTS)

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _CHECKPOINTS)
        if call is None:
            return
        since, position = _CHECKPOINTS[call.qualified]
        compatibility = self.model.analysis(Compatibility)
        availability = compatibility.availability(since, node)
        if not call.omits("use_reentrant", position) or availability is Availability.MISSING:
            return
        if compatibility.is_fallback(node, "use_reentrant"):
            return
        keywords = {argument.keyword.value for argument in node.args if argument.keyword}
        passed_on = keywords - _OWN_KEYWORDS if position is None else set()
        subject, is_sure = f"`{call.name}` without `use_reentrant`", availability is Availability.SURE
        if passed_on:
            accepts = self._accepts(call.value("function", 0), passed_on)
            message = f"{subject} raises ValueError for the keyword `{min(passed_on)}`"
            fix = None if accepts is False else self._fix(node, False, is_safe=is_sure and bool(accepts))
            self.report(node, message, fix, help="Pass `use_reentrant=False`, to a function that takes the keyword")
        elif compatibility.allows(_WARNS_SINCE):
            # Those two are harmless while they have their default values, and otherwise need `False`.
            value = position is not None or keywords.isdisjoint({"debug", "context_fn"})
            fix = self._fix(node, value, is_safe=is_sure and value)
            self.report(node, f"{subject} warns, and is to become an error", fix)

    def _fix(self, call: cst.Call, value: bool, *, is_safe: bool) -> Fix:
        make = Fix.safe if is_safe else Fix.unsafe
        return make(f"Pass `use_reentrant={value}`", *self.edit.add_keyword(call, "use_reentrant", str(value)))

    def _accepts(self, function: cst.BaseExpression | None, keywords: set[str]) -> bool | None:
        """Whether the checkpointed function takes these keywords. None if it can't be read."""
        callee = self.model.calls.targets(function).only if function else None
        if callee is None or getattr(callee.function, "decorators", None):
            return None
        parameters = callee.function.params
        named = {param.name.value for param in (*parameters.params, *parameters.kwonly_params)}
        return parameters.star_kwarg is not None or keywords <= named
