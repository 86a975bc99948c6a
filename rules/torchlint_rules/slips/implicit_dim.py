from itertools import pairwise

import libcst as cst

from torchlint.api import CallSite, Fix, Instance, Rule, Severity, names, shapes, signatures, triggers

_POSITIONS = signatures.IMPLICIT_DIM_POSITIONS
_CONVOLUTIONS = names("Conv#d ConvTranspose#d", "torch.nn.")


class ImplicitDim(Rule):
    """A softmax or a cross product with no `dim`.

    ## Why it matters

    Without `dim`, softmax runs over axis 0 of a 3-D tensor and axis 1 of a 4-D one, so attention weights are normalised
    over the batch or the heads. Only 1-D and 2-D inputs get the last axis. `torch.cross` takes the first axis of size
    3, which is the batch whenever that has three rows. torch only warns:

    ```text
    UserWarning: Implicit dimension choice for softmax has been deprecated.
    UserWarning: Using torch.cross without specifying the dim arg is deprecated.
    ```

    It is an error where the input is known to be 3-D, and a warning elsewhere.

    ## Example

    ```python
    weights = F.softmax(queries @ keys.transpose(1, 2))
    ```

    Use instead:

    ```python
    weights = F.softmax(queries @ keys.transpose(1, 2), dim=-1)
    ```

    ## Not reported

    A `dim` that is given by position or may be in `*args` or `**kwargs`, `torch.linalg.cross`, `nn.Softmax2d`, and
    other libraries' functions.

    ## Fix safety

    The fix passes `dim=-1`. It is unsafe: for more than two dimensions the axis changes. There is none straight after a
    convolution, where the channels, axis 1, are probably meant.
    """

    code = "TL406"
    help = "Say which axis is meant, as in `dim=-1`"
    severity = Severity.WARNING
    triggers = triggers.shaped(
        _POSITIONS,
        rf"{triggers.one_of(_POSITIONS)}\s*\((?!(?:{triggers.ARGUMENT},)*\s*(?:dim\s*=\s*)?-?\d+\s*[,)])",
    )

    def visit_Call(self, node: cst.Call) -> None:
        if call := self.model.call_to(node, _POSITIONS):
            position = _POSITIONS[call.qualified]
            self._check(call, position, call.value("input", 0) if position else self._layer_before(node))
            return
        match node.func:
            case cst.Attribute(value=owner, attr=cst.Name("cross")) if self.model.values.of(owner).is_tensor():
                self._check(CallSite(node, "torch.cross"), 1, owner)

    def _check(self, call: CallSite, position: int, source: cst.BaseExpression | None) -> None:
        dim = call.value("dim", position)
        if not call.omits("dim", position) and not shapes.is_none(dim):
            return
        edits = (self.edit.replace(dim, "-1"),) if dim else self.edit.add_keyword(call.node, "dim", "-1")
        fix = None if source and self._is_convolved(source) else Fix.unsafe("Pass `dim=-1`", *edits)
        tensor = self.model.values.of(source).tensor if source else None
        is_wrong = tensor is not None and tensor.rank == 3 and call.qualified != "torch.cross"
        if call.qualified == "torch.cross":
            consequence = "takes the first axis of size 3, which may be the batch"
        else:
            consequence = f"normalises {'this' if is_wrong else 'any'} 3-D input over its first axis"
        self.report(
            call.node,
            f"`{call.name}` has no `dim`, so it {consequence}",
            fix,
            severity=Severity.ERROR if is_wrong else None,
        )

    def _layer_before(self, layer: cst.Call) -> cst.BaseExpression | None:
        stack = self.model.call_to(self.tree.enclosing(layer, cst.Call), "torch.nn.Sequential")
        layers = [each.value for each in stack.positional] if stack else []
        return next((before for before, each in pairwise(layers) if each is layer), None)

    def _is_convolved(self, source: cst.BaseExpression) -> bool:
        """Whether it is a convolution layer, or what one returned."""
        calls = [each for each in self.model.origins(source) if isinstance(each, cst.Call)]
        values = (self.model.values.of(part) for call in calls for part in (call, call.func))
        return any(layer.name in _CONVOLUTIONS for each in values for layer in each.each(Instance))
