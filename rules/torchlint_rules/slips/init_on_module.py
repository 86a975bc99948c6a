import libcst as cst

from torchlint.authoring import Fix, Rule, selectors
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes

_SCHEMES = (
    "constant dirac eye kaiming_normal kaiming_uniform normal orthogonal sparse uniform xavier_normal xavier_uniform"
)
_INITIALISERS = names(f"{_SCHEMES} {_SCHEMES.replace(' ', '_ ')}_ ones_ trunc_normal_ zeros_", "torch.nn.init.")


class InitOnModule(Rule):
    """A function of `nn.init` that is given a layer, where it needs the layer's weight or bias.

    ## Why it matters

    The initialisers fill a tensor. A layer has none of a tensor's methods, so the call raises, often in a method for
    resetting weights that only some runs call:

    ```text
    AttributeError: 'Linear' object has no attribute 'zero_'
    ```

    ## Example

    ```python
    self.head = nn.Linear(width, classes)
    nn.init.xavier_uniform_(self.head)
    ```

    Use instead:

    ```python
    self.head = nn.Linear(width, classes)
    nn.init.xavier_uniform_(self.head.weight)
    ```

    ## Not reported

    A value that is a tensor on some path.

    ## Fix safety

    The fix adds `.weight`. It is unsafe, because the bias may be what was meant. There is none for a layer that has no
    `weight`, or if the function already speaks of that weight.
    """

    code = "TL416"
    help = "Give it the layer's `weight` or `bias`"
    starts_from = selectors.calls_to(_INITIALISERS)

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _INITIALISERS)
        layer = call.value("tensor", 0) if call else None
        if call is None or layer is None or nodes.last_name(layer) in ("weight", "bias", "data"):
            return
        if classes := self._module_classes(layer):
            message = f"`{self.tree.text(layer)}` is a module and not a tensor, so `{call.name}` raises"
            self.report(layer, message, self._fix(layer, classes))

    def _module_classes(self, layer: cst.BaseExpression) -> list[str]:
        """The classes that it may have, if they are all modules."""
        for test, holds in self.model.guards.around(layer):
            check = self.model.call_to(test, "builtins.isinstance") if holds else None
            subject, kinds = (check.value(None, 0), check.value(None, 1)) if check else (None, None)
            if subject and kinds and self.model.bindings(subject) == self.model.bindings(layer) != []:
                listed = [item.value for item in kinds.elements] if isinstance(kinds, cst.Tuple) else [kinds]
                classes = [self.model.classes.resolve(kind) for kind in listed]
                modules = [cls.name for cls in classes if cls and cls.is_module]
                return modules if len(modules) == len(classes) else []
        values = self.model.values.of(layer)
        return [instance.name for instance in values.of_kind(Instance)] if values.is_module else []

    def _fix(self, layer: cst.BaseExpression, classes: list[str]) -> Fix | None:
        code = self.model.scopes.around(layer).node
        owners = (self.tree.text(weight.value) for weight in self.tree.attributes_named("weight", code))
        if not layers.ALWAYS_WEIGHTED.issuperset(classes) or self.tree.text(layer) in owners:
            return None
        return Fix.unsafe("Add `.weight`", *self.edit.append(layer, ".weight"))
