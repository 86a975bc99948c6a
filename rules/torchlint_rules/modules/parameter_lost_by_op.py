import libcst as cst

from torchlint.api import Rule, Severity, selectors
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.devices import device_kind
from torchlint.semantic.infer.values import DeviceKind
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint_rules.modules._conversions import is_redundant
from torchlint_rules.modules._parameter_fixes import ParameterFixes

_MAY_DO_NOTHING = names("to cuda xpu type type_as float")
_MAKE_A_TENSOR = _MAY_DO_NOTHING | names(
    """half double bfloat16 view view_as reshape squeeze unsqueeze repeat expand expand_as t T transpose permute clone
    mul div add sub neg abs exp log sqrt pow clamp sigmoid softmax"""
)


class ParameterLostByOp(Rule):
    """An operation on a new `nn.Parameter`, whose result is stored in its place.

    ## Why it matters

    An operation on a parameter returns a plain tensor, which a module doesn't register. The attribute is then missing
    from `parameters()` and `state_dict()`: it is never trained or saved, and `to()` leaves it behind. The only sign may
    be:

    ```text
    UserWarning: The .grad attribute of a Tensor that is not a leaf Tensor is being accessed.
    ```

    A move or a cast is a warning. It returns the parameter itself when it has nothing to do, so tests on the CPU pass
    and the parameter is lost on a GPU.

    ## Example

    ```python
    self.offset = nn.Parameter(torch.zeros(width)).to(device)
    ```

    Use instead:

    ```python
    self.offset = nn.Parameter(torch.zeros(width).to(device))
    ```

    ## Not reported

    Operations inside the parentheses, methods that work in place, `.cpu()`, a move or a cast to what the data has
    already, and `.to()` on a layer, which returns the layer.

    ## Fix safety

    Unsafe: the model gains a `state_dict` key, and the value starts to train. There is no fix when the expression has
    other weights in it, or when the class goes on to replace or overwrite the attribute.
    """

    code = "TL502"
    help = "Do the operation first, and wrap its result in `nn.Parameter`"
    needs_modules = True
    starts_from = selectors.calls_to(layers.PARAMETERS)

    def visit_Call(self, node: cst.Call) -> None:
        if not isinstance(
            self.tree.parent(node), cst.Attribute | cst.Subscript | cst.BinaryOperation | cst.UnaryOperation
        ):
            return
        site = self.model.call_to(node, layers.PARAMETERS)
        steps = self._operations(node) if site else []
        losses = [(step, name) for step, name in steps if self._loses_it(step, name)]
        target = self._target(steps[-1][0]) if losses else None
        own = self.model.classes.own_attribute(target) if target else None
        if site is None or target is None or own is None or not own[0].is_module:
            return
        if self._is_wrapped_again(*own):
            return
        is_sure = any(name not in _MAY_DO_NOTHING for _, name in losses)
        is_frozen = nodes.literal(site.value("requires_grad", 1)) is False
        what = f"`.{losses[0][1]}`" if losses[0][1] else "This operation"
        self.report(
            steps[-1][0],
            f"{what} {'turns' if is_sure else 'can turn'} the parameter into a plain tensor, "
            f"so `{nodes.dotted(target)}` is never {'saved or moved' if is_frozen else 'trained or saved'}",
            self.model.analysis(ParameterFixes).wrap_last(site, losses[-1][0], own),
            severity=None if is_sure else Severity.WARNING,
        )

    def _operations(self, node: cst.BaseExpression) -> list[tuple[cst.BaseExpression, str]]:
        """What is applied to `node`, from the inside out, with the name of each method."""
        parent = self.tree.parent(node)
        name = parent.attr.value if isinstance(parent, cst.Attribute) else ""
        if parent and (name in _MAKE_A_TENSOR or name in ("cpu", "contiguous") or name.endswith("_")):
            parent = parent if name == "T" else self.tree.parent(parent)
        elif not isinstance(parent, cst.Subscript | cst.BinaryOperation | cst.UnaryOperation):
            return []
        return [(parent, name), *self._operations(parent)] if isinstance(parent, cst.BaseExpression) else []

    def _loses_it(self, step: cst.BaseExpression, name: str) -> bool:
        if is_redundant(self.model, step):
            return False
        if name == "to" and isinstance(step, cst.Call) and len(step.args) == 1:
            return device_kind(self.model.values.of(step.args[0].value)) is not DeviceKind.CPU
        return not name or name in _MAKE_A_TENSOR

    def _target(self, value: cst.BaseExpression) -> cst.BaseExpression | None:
        parent = self.tree.parent(value)
        if isinstance(parent, cst.IfExp):
            return self._target(parent)
        if isinstance(parent, cst.Assign):
            return parent.targets[0].target
        return parent.target if isinstance(parent, cst.AnnAssign) else None

    def _is_wrapped_again(self, cls: Class, name: str) -> bool:
        """As in `self.x = nn.Parameter(self.x)`."""
        wrapping = (self.tree.enclosing(read, cst.Call) for read in self.model.classes.reads(cls, name))
        targets = (self._target(call) for call in wrapping if call and self.model.call_to(call, layers.PARAMETERS))
        return any(nodes.last_name(target) == name for target in targets)
