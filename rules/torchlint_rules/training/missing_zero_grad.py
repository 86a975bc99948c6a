import libcst as cst

from torchlint.api import Fix, Rule, selectors
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Actions
from torchlint_rules.training._move_fixes import MoveEdits
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._optimizers import Optimizers
from torchlint_rules.training._resets import GradientResets


class MissingZeroGrad(Rule):
    """A training loop that never clears its gradients.

    ## Why it matters

    `backward()` adds to the gradients that are already there. Without `zero_grad()`, each step follows the sum of all
    gradients so far: three steps of size one move a weight by six. Nothing is raised, but the loss oscillates or
    diverges.

    ## Example

    ```python
    def train(model, batches):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in batches:
            model(x).sum().backward()
            optimizer.step()
    ```

    Use instead:

    ```python
    def train(model, batches):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in batches:
            model(x).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    ```

    ## Not reported

    A file, or a helper of the loop's, that calls `zero_grad` or may write to a `.grad`; an optimizer that is not seen
    to be one of `torch.optim`'s; `step(closure)`; a backward pass that a framework runs; and a loop in which the
    optimizer or the model is within reach of code outside the project, or that yields to its caller.

    ## Fix safety

    The fix calls `zero_grad()` after the step, which keeps gradient accumulation as it is. It is unsafe because it
    changes what the model learns. Where the file reads a `.grad`, the call goes before `backward()` instead.
    """

    code = "TL606"
    help = "Call `optimizer.zero_grad()` once for each step"
    starts_from = selectors.calls_named("step")

    def visit_Call(self, node: cst.Call) -> None:
        actions = self.model.analysis(Actions)
        loops = [] if self.tree.mentions("zero_grad") else self.model.loops.loops_around(node)
        backwards = actions.inside(loops[-1], Act.BACKWARD) if loops else []
        step = actions.of(node) if backwards else None
        if step is None or step.act is not Act.STEP or not self.model.analysis(Optimizers).creations(step.subject):
            return
        for backward in backwards:
            if not backward.is_delegated and self._accumulates(backward, step):
                optimizer = self.tree.text(step.subject.node)
                message = f"`{optimizer}` never clears its gradients, so each step uses the sum of all so far"
                self.report(
                    node, message, self._zero_grad(backward, step), self.related(backward.call, "they add up here")
                )
                return

    def _accumulates(self, backward: Action, step: Action) -> bool:
        loop = self.model.loops.common_loop(backward.call, step.call)
        if loop is None or not self.model.loops.can_reach_within_loop(step.call, backward.call):
            return False
        if self.model.analysis(Objects).may_change_in(step.subject, loop):
            return False
        yields = any(self.tree.walk(loop, cst.Yield, nested=False))
        return not yields and not self.model.analysis(GradientResets).may_happen(step, loop)

    def _zero_grad(self, backward: Action, step: Action) -> Fix | None:
        optimizer = nodes.dotted(step.subject.node)
        code = f"{optimizer}.zero_grad()"
        first, last = self.tree.statement_of(backward.call), self.tree.statement_of(step.call)
        edit = None
        if not self.tree.mentions("grad"):
            edit = self.edit.statements.insert_after(last, code) if isinstance(last, cst.BaseSmallStatement) else None
        elif self.model.analysis(MoveEdits).are_siblings(first, last):
            edit = self.edit.statements.insert_before(first, code)
        return Fix.unsafe(f"Call `{code}`", edit) if edit and optimizer else None
