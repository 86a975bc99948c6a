import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity, selectors
from torchlint.knowledge import signatures
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.slips._axes import LAST, MeantAxis, last_shaping_layer

_POSITIONS = signatures.IMPLICIT_DIM_POSITIONS
_PRODUCTS = ("matmul", "einsum")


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

    The fix passes `dim=-1`. It is unsafe: for more than two dimensions the axis changes. Where the code has just
    put a chosen axis in a fixed place, as `x.transpose(axis, 0)` does, the fix names that place. There is none after
    any other change of the axes' order, or for an image or a convolution's output, where the channels may be meant.
    Nor is there one where a variable brings `dim=None`.
    """

    code = "TL406"
    help = "Say which axis is meant, as in `dim=-1`"
    severity = Severity.WARNING
    starts_from = selectors.calls_to(_POSITIONS) | selectors.method_calls("cross")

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
        if not call.omits("dim", position) and self.model.flow.literal(dim) is not None:
            return
        axis, fix = MeantAxis(self.model).of(Place(source)) if source else LAST, None
        tensor = self.model.values.of(source).tensor if source else None
        rank = tensor.rank if tensor else None
        # For images, torch's guess is the channels, which may be what is meant.
        is_image = rank is not None and rank > 3 and axis == LAST and not self._is_product(source)
        if axis is not None and not is_image and (dim is None or nodes.is_none(dim)):
            edits = (self.edit.replace(dim, str(axis)),) if dim else self.edit.add_keyword(call.node, "dim", str(axis))
            fix = Fix.unsafe(f"Pass `dim={axis}`", *edits)
        is_cross = call.qualified == "torch.cross"
        if is_cross:
            consequence = "it takes the first axis of size 3, which may be the batch"
        elif rank is not None and rank > 2:
            consequence = f"it normalises this {rank}-D input over axis {0 if rank == 3 else 1}"
        else:
            consequence = "torch warns, and guesses the axis from the number of dimensions"
        self.report(
            call.node,
            f"`{call.name}` has no `dim`, so {consequence}",
            fix,
            severity=Severity.ERROR if rank == 3 and axis != 0 and not is_cross else None,
        )

    def _layer_before(self, layer: cst.Call) -> cst.BaseExpression | None:
        """The nearest one in a `Sequential` that decides what the axes are."""
        stack = self.model.call_to(self.tree.enclosing(layer, cst.Call), "torch.nn.Sequential")
        layers = [argument.value for argument in stack.positional] if stack else []
        return last_shaping_layer(self.model, layers[: layers.index(layer)]) if layer in layers else None

    def _is_product(self, source: cst.BaseExpression | None) -> bool:
        """Whether it comes from a matrix product, as attention scores do."""
        for made in self.model.flow.sources(source) if source else ():
            tree = self.model.file_of(made.node).tree
            if tree.nodes(cst.MatrixMultiply, made.node) or any(tree.named(name, made.node) for name in _PRODUCTS):
                return True
        return False
