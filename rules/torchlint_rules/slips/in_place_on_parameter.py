from functools import partial

import libcst as cst

from torchlint.authoring import Fix, Severity
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules._grad_mode import may_be_off_at
from torchlint_rules.slips._callers import UnseenCallers
from torchlint_rules.slips._in_place import Write, WriteRule, shares_memory, viewed_by, writes
from torchlint_rules.slips._leaves import LeafMentions, is_trained_leaf

_SWITCHES = ("requires_grad", "requires_grad_")


class InPlaceOnParameter(WriteRule):
    """An in-place write to a parameter, or to a view of one, while gradients are on.

    ## Why it matters

    Autograd refuses to change a tensor that it collects gradients for. Old releases of torch missed many such writes,
    so they survive in initialisers and hand-written updates:

    ```text
    RuntimeError: a leaf Variable that requires grad is being used in an in-place operation.
    ```

    It is a warning in a function that nothing in its file calls, since its callers may switch gradients off.

    ## Example

    ```python
    for weight in model.parameters():
        weight -= 0.1 * weight.grad
    ```

    Use instead:

    ```python
    for weight in model.parameters():
        with torch.no_grad():
            weight -= 0.1 * weight.grad
    ```

    ## Not reported

    A write under `no_grad`, there or in every caller in the file; in a function with a decorator; in one that only a
    base class or other files call, if any of them may do so under `no_grad`; through `.data`, `detach()` or `nn.init`;
    and to weights that may be frozen, such as those of a moving average.

    ## Fix safety

    The fix puts the statement under `torch.no_grad()`. It is unsafe: the author may have meant to change a copy. That
    is likely in `forward`, so there is no fix there.
    """

    code = "TL411"
    help = "Write under `torch.no_grad()`, or compute a new tensor"
    starts_from = writes

    def check(self, write: Write) -> None:
        node, mentions = write.node, self.model.analysis(LeafMentions)
        is_passed_in = mentions.are_in_callers(node)
        if not (is_passed_in or mentions.are_around(node)) or may_be_off_at(self.model, node):
            return
        leaf = self._leaf_behind(write, from_callers=is_passed_in)
        callers = self.model.analysis(UnseenCallers)
        if leaf is None or callers.may_turn_gradients_off(node):
            return
        name = self.model.file_of(leaf).tree.text(leaf)
        message = f"`{name}` requires gradients, so changing it in place raises RuntimeError"
        severity = Severity.WARNING if callers.are_the_only_ones(node) else None
        self.report(node, message, self._fix(node), severity=severity)

    def _leaf_behind(self, write: Write, *, from_callers: bool) -> cst.BaseExpression | None:
        """The nearest name of the trained tensor that a write changes."""
        if self._is_frozen_here(write):
            return None
        if self._steps_by_own_gradient(write):
            return write.tensor
        search = self.model.flow.backward(
            write.tensor, through=partial(viewed_by, self.model), skip=_is_outside_autograd, callers=from_callers
        )
        for place in search:
            if is_trained_leaf(self.model, place, write) and shares_memory(self.model, place):
                named = (step.node for step in place.trail() if nodes.dotted(step.node) and not step.path)
                return next(named, write.tensor)
        return None

    def _is_frozen_here(self, write: Write) -> bool:
        return any(self.tree.text(owner) == self.tree.text(write.tensor) for owner in self._frozen_near(write))

    def _steps_by_own_gradient(self, write: Write) -> bool:
        """Only a leaf has a `.grad`, which it keeps when it is frozen."""
        owners = (nodes.dotted(read.value) for read in self.tree.attributes_named("grad", write.node))
        return (nodes.dotted(write.tensor) or "") in owners and not self._frozen_near(write)

    def _frozen_near(self, write: Write) -> list[cst.BaseExpression]:
        """The tensors whose gradients its function switches off."""
        function = self.model.scopes.function_around(write.node)
        switches = (word for name in _SWITCHES for word in self.tree.attributes_named(name, function))
        return [switch.value for switch in switches if self.tree.named("False", self.tree.statement_of(switch))]

    def _fix(self, node: cst.CSTNode) -> Fix | None:
        statement, statements = self.tree.statement_of(node), self.edit.statements
        is_plain = isinstance(statement, cst.Expr | cst.AugAssign) or isinstance(node, cst.Subscript)
        no_grad = self.edit.imports.spell("torch.no_grad", node)
        if not is_plain or no_grad is None or self.model.in_forward(node):
            return None
        edits = statements.put_under(statement, f"with {no_grad.text}():")
        return Fix.unsafe("Put it under `torch.no_grad()`", *edits, *no_grad.edits) if edits else None


def _is_outside_autograd(place: Place) -> bool:
    return isinstance(place.node, cst.Attribute) and place.node.attr.value in ("data", "grad")
