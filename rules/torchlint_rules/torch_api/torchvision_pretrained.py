import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity, selectors
from torchlint.knowledge import vision
from torchlint.syntax import nodes
from torchlint_rules._versions.compatibility import Availability, Compatibility

_LOOKED_UP = selectors.nodes_of(cst.Call).where(lambda call: type(call.func) in (cst.Call, cst.Subscript))


class TorchvisionPretrained(Rule):
    """A torchvision model that is asked for with `pretrained` rather than `weights`.

    ## Why it matters

    Since torchvision 0.13 a model can have several sets of weights. `pretrained=True` always means the oldest, and
    warns:

    ```text
    UserWarning: The parameter 'pretrained' is deprecated since 0.13 and may be removed in the future
    ```

    ## Example

    ```python
    backbone = models.resnet50(pretrained=True)
    ```

    Use instead:

    ```python
    backbone = models.resnet50(weights="IMAGENET1K_V1")
    ```

    ## Not reported

    Other libraries' builders, a `target-torch` older than 1.12, and the fallback arm of a version check.

    ## Fix safety

    Safe if the project declares torch 1.12 or later: it names the weights that the old argument loads, not `DEFAULT`,
    which are often others. There is no fix where other arguments decide, as for quantized models, or where the builder
    is looked up by name. The names come from torchvision's source; torchlint's tests don't run torchvision.
    """

    code = "TL705"
    help = "Pass `weights` with the name of the weights, or None"
    severity = Severity.WARNING
    aliases = ("TOR201",)
    starts_from = (
        selectors.identifiers(vision.KEYWORDS).enclosing(cst.Call)
        | selectors.calls_named(vision.builders())
        | _LOOKED_UP
    )

    def visit_Call(self, node: cst.Call) -> None:
        if not node.args:
            return
        call = CallSite(node)
        name = self.model.names.qualified(node.func)
        legacy = {"pretrained": ""} if self._is_looked_up(node.func) else vision.legacy_weights(name)
        for old, weights in legacy.items():
            new = vision.KEYWORDS[old]
            argument = call.find(old, 0 if old == "pretrained" else None)
            if argument is None or not (argument.keyword or isinstance(self.model.flow.literal(argument.value), bool)):
                continue
            compatibility = self.model.analysis(Compatibility)
            availability = compatibility.availability(vision.TORCH_WITH_WEIGHTS, node, package="torchvision")
            if availability is not Availability.MISSING and not compatibility.is_fallback(node, new, "torchvision"):
                message = f"`{old}` is deprecated since torchvision 0.13, and warns when it runs"
                self.report(argument, message, self._fix(call, argument, new, weights, availability))

    def _is_looked_up(self, builder: cst.BaseExpression) -> bool:
        if isinstance(builder, cst.Subscript):
            return self.model.names.refers_to(builder.value, "torchvision.models.__dict__")
        lookup = self.model.call_to(builder, "builtins.getattr")
        owner = lookup.value(None, 0) if lookup else None
        return owner is not None and self.model.names.refers_to(owner, "torchvision.models")

    def _fix(
        self, call: CallSite, argument: cst.Arg, keyword: str, weights: str, availability: Availability
    ) -> Fix | None:
        wanted = nodes.literal(argument.value)
        if call.find(keyword) or (wanted and not weights) or self.edit.has_comment(argument):
            return None
        if not argument.keyword and (len(call.positional) > 1 or call.has_star_args):
            return None
        name = self.edit.arguments.quoted(f'"{weights}"', argument)
        either = f"{name} if {self.edit.atom_text(argument.value)} else None"
        text = f"{keyword}={either if wanted is ... else name if wanted else None}"
        # `**kwargs` may hold the new keyword already, and a variable in this position may be given weights elsewhere.
        is_plain = not call.has_star_kwargs and (argument.keyword or wanted is not ...)
        make = Fix.safe if availability is Availability.SURE and is_plain else Fix.unsafe
        return make(f"Pass `{keyword}`", *self.edit.arguments.change(call.node, {argument: text}))
