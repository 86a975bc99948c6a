from bisect import bisect_left
from collections.abc import Sequence

import libcst as cst

from torchlint.authoring import Rule, Severity, selectors
from torchlint.knowledge import effects, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.values import Confidence, Instance
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes
from torchlint_rules._comments import comment_on
from torchlint_rules.slips._in_place import operation_in, viewed_by
from torchlint_rules.slips._leftovers import is_a_leftover, is_superseded
from torchlint_rules.slips._rounds import unchained_results
from torchlint_rules.slips._trained_code import TrainedCode

_PLACEHOLDERS = tensors.LIKE_FACTORIES | set(tensors.NEW_FACTORIES) | names("clone deepcopy detach")
_KEEP_VALUES = effects.RESHAPES | effects.CONVERSIONS | names("cat concat contiguous index_select pad rearrange stack")


class DeadTensorValue(Rule):
    """A variable's new value that is never read, in `forward` or a loss.

    ## Why it matters

    A tensor is masked, normalised or sent through a layer, and the code then goes on with another variable. Nothing is
    raised and the shapes fit, so the model trains, only without that step. A checker of unused variables sees nothing,
    because the name is read elsewhere.

    A loop that gives each layer the same input is reported too, if only the last result is kept:
    `for layer in self.layers: out = layer(x)`.

    ## Example

    ```python
    class Block(nn.Module):
        def forward(self, x):
            out = F.relu(x)
            out = F.dropout(x, 0.1, self.training)
            return out
    ```

    Use instead:

    ```python
    class Block(nn.Module):
        def forward(self, x):
            out = F.relu(x)
            out = F.dropout(out, 0.1, self.training)
            return out
    ```

    ## Not reported

    A name that is never read at all, which is ruff's F841; a placeholder, such as zeros or a clone; a value that the
    next iteration reads; a call that may be made for its effect; a part of an unpacked or chained assignment; and `+=`
    on a tensor that has another name. Code in a test or a Triton kernel, or with a TODO.

    A value that is switched off, with `= None` or another literal, or whose code the next value repeats. One that is
    computed anew further down, unless a layer made it or it was an update of the variable.

    A last value that changes only shape, dtype or device, whose use is commented out, or that gets the same step as the
    variable on the line beside it. A variable that is read only to update itself, unless a layer runs for it. A
    first value whose name is read only in another branch. A last value that takes neither a layer nor an argument to
    compute, as the rest of a longer formula, unless its code
    [stands alone](undefined-module-attribute.md#not-reported).

    ## Fix safety

    There is no fix: only the author knows where the value belongs.
    """

    code = "TL410"
    help = "Use the new value, or remove the statement"
    severity = Severity.WARNING
    starts_from = selectors.nodes_of(cst.FunctionDef).when(lambda model: model.uses_torch)

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        if not self.model.analysis(TrainedCode).computes_output(node) or self.tree.named("locals", node):
            return
        if any(self.tree.named("triton", applied) for applied in node.decorators):
            return  # A kernel's values are pointers and blocks, not tensors.
        for result in () if self.model.is_a_test else unchained_results(self.model, node):
            message = f"Each round overwrites `{result.name}` unread, so only the last layer has any effect"
            self.report(self.tree.statement_of(result.node), message)
        scope, variables = self.model.scopes.inside(node), self.model.variables
        for name, bindings in scope.bindings.items():
            if len(bindings) == 1 or "." in name or name in scope.declared:
                continue
            mentions = self.tree.named(name, node)
            for dead in (binding for binding in bindings if not self._is_read_next(binding, mentions)):
                # A name that is never read is for ruff to report.
                if self._computes(dead) and variables.is_unused(dead) and any(map(variables.uses, bindings)):
                    self._check(dead, bindings)

    def _check(self, dead: Binding, bindings: list[Binding]) -> None:
        tensor = self.model.values.of_binding(dead).tensor
        if tensor is None or tensor.is_fresh or self.model.is_a_test:
            return
        if "todo" in comment_on(self.model, dead.node):
            return
        overwrite = next((other for other in bindings if self.model.loops.follows(dead.node, other.node)), None)
        if is_superseded(self.model, dead, overwrite) if overwrite else is_a_leftover(self.model, dead):
            return
        if self._matters(dead.assigned, overwrite) if dead.assigned else self._has_no_other_name(dead):
            related = [self.related(overwrite.node, "It is overwritten here")] if overwrite else []
            message = f"This value of `{dead.name}` is never read, so what it computes has no effect"
            self.report(self.tree.statement_of(dead.node), message, None, *related)

    def _computes(self, binding: Binding) -> bool:
        statement = self.tree.statement_of(binding.node)
        if self.tree.nodes(cst.NamedExpr, statement):
            return False  # Use-def chains see one binding of a name in each statement.
        if not isinstance(statement, cst.Assign | cst.AnnAssign) or statement.value is not binding.assigned:
            return binding.kind is BindingKind.AUGMENTED
        is_only_target = len(self.model.scopes.bound_from(binding.value or statement)) == 1
        return is_only_target and isinstance(statement.value, cst.Call | cst.BinaryOperation)

    def _is_read_next(self, binding: Binding, mentions: Sequence[cst.Name]) -> bool:
        """Whether the next statement to mention the name reads it, and is no other branch. That spares the chains."""
        tree, parent = self.tree, self.tree.parent(binding.node)
        if not isinstance(parent, cst.AssignTarget) or (statement := tree.parent(parent)) is None:
            return False
        start = bisect_left(mentions, tree.numbers_inside(statement).stop, key=tree.number)
        later = mentions[start : start + 2]
        if later and isinstance(target := tree.parent(later[0]), cst.AssignTarget):
            later = [word for word in later[1:] if tree.is_inside(word, tree.parent(target) or target)]
        if not later or not self.model.scopes.is_read(later[0]):
            return False
        branch = tree.enclosing(statement, cst.IndentedBlock)
        return branch is not None and tree.is_inside(later[0], branch)

    def _matters(self, value: cst.BaseExpression, overwrite: Binding | None) -> bool:
        """A placeholder loses nothing. Nor does a change of layout, unless another tensor then takes its place."""
        new = overwrite.value if overwrite else None
        if new and (
            nodes.literal(new) is not ... or nodes.is_none(new) or self.tree.text(value) in self.tree.text(new)
        ):
            return False
        if not isinstance(value, cst.Call):
            return True
        if _is_a_placeholder(value):
            return False
        name = nodes.last_name(value.func) or ""
        return self._is_only_for_its_result(value) and (name not in _KEEP_VALUES or overwrite is not None)

    def _is_only_for_its_result(self, call: cst.Call) -> bool:
        """What may give no tensor may be called for its effect. So may a layer of unknown class: an observer."""
        if operation_in(self.model, call):
            return True
        helpers = (callee.function for callee in self.model.values.of(call.func).of_kind(Callee))
        steps = (step for helper in helpers for step in self.model.file_of(helper).tree.nodes(cst.Expr, helper))
        if any(isinstance(step.value, cst.Call) for step in steps):
            return False
        is_known = all(layer.name for layer in self.model.values.of(call.func).of_kind(Instance))
        return is_known and self.model.values.of(call).is_tensor(Confidence.LIKELY)

    def _has_no_other_name(self, augmented: Binding) -> bool:
        """`+=` changes the tensor itself, which the caller, a container or another view may go on to read."""
        for earlier in self.model.bindings(augmented.node):
            made = earlier.assigned
            if not isinstance(made, cst.Call | cst.BinaryOperation) or any(viewed_by(self.model, Place(made))):
                return False
            reads = (read for read in self.model.variables.uses(earlier) if read is not augmented.node)
            if any(map(self.model.flow.goes_on, reads)):
                return False
        return True


def _is_a_placeholder(call: cst.Call) -> bool:
    """As `torch.zeros(3)` is, also when it is then shifted, moved or reshaped."""
    name, owner = nodes.last_name(call.func) or "", getattr(call.func, "value", None)
    if isinstance(owner, cst.BinaryOperation) and nodes.literal(owner.right) is not ...:
        owner = owner.left
    if name in _KEEP_VALUES and isinstance(owner, cst.Call):
        return _is_a_placeholder(owner)
    return name in _PLACEHOLDERS or f"torch.{name}" in tensors.FACTORIES
