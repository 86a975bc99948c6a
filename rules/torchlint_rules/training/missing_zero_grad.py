from itertools import takewhile

import libcst as cst

from torchlint.authoring import Fix, Severity
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action
from torchlint_rules.training._events import Event
from torchlint_rules.training._move_fixes import MoveEdits
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._optimizers import Optimizers
from torchlint_rules.training._resets import GradientResets
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule


class MissingZeroGrad(TimelineRule):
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

    Each optimizer and each branch is judged apart. A method that updates its object's own optimizer counts as a loop.
    The finding is a warning if the optimizer is not seen to be one of torch's.

    ## Not reported

    A loop that may write to a `.grad`, or whose file hands a function that clears gradients to other code;
    `step(closure)`; an engine, such as DeepSpeed's, that runs both the backward pass and the step; and a loop in which
    the optimizer or the model is within reach of code outside the project, or that yields to its caller. Nor an
    unknown optimizer, where the function clears gradients through another object.

    ## Fix safety

    The fix calls `zero_grad()` before `backward()`. Where the step is the rarer of the two, the call goes after the
    step, which keeps gradient accumulation as it is. It is unsafe because it changes what the model learns.
    """

    code = "TL606"
    help = "Call `optimizer.zero_grad()` once for each step"

    def check(self, timeline: Timeline) -> None:
        resets, optimizers = GradientResets(timeline), self.model.analysis(Optimizers)
        for step in timeline.steps:
            backward = next((at for at in self._backwards_beside(timeline, step) if not at.excludes(step)), None)
            if backward is None:
                continue
            loop = step.common_loop(backward)
            if resets.is_called(step, loop) or not self._repeats(backward, step, loop) or resets.is_hidden(step, loop):
                continue
            is_known = step.scaler or optimizers.is_known(step.subject)
            if not is_known and self._may_step_something_else(timeline, backward, step):
                continue
            self.report_event(
                step,
                f"`{step.text(step.subject.node)}` never clears its gradients, so each step uses the sum of all so far",
                self._zero_grad(timeline, step),
                (backward, "they add up here"),
                severity=None if optimizers.creations(step.subject) else Severity.WARNING,
            )

    def _may_step_something_else(self, timeline: Timeline, backward: Action, step: Action) -> bool:
        """A scheduler's step comes second. Code that clears the gradients through another object means to sum them."""
        function = step.home.scopes.function_around(step.node)
        cleared = {nodes.dotted(read.value) for read in step.home.tree.attributes_named("zero_grad", function)}
        is_meant = function is not None and bool(cleared) and nodes.dotted(step.subject.node) not in cleared
        return is_meant or bool(timeline.between(backward, step, timeline.steps))

    def _backwards_beside(self, timeline: Timeline, step: Action) -> list[Action]:
        backwards = timeline.of(Act.BACKWARD)
        later = (backward for backward in timeline.after(step, backwards) if step.common_loop(backward))
        return [*timeline.before(step, backwards), *later]

    def _repeats(self, backward: Action, step: Action, loop: Event | None) -> bool:
        """Whether the same optimizer steps again, and is no engine that does the whole update."""
        objects = self.model.analysis(Objects)
        if backward.receiver and backward.is_delegated and objects.may_be_same(backward.receiver, step.subject):
            return False
        if loop is None:
            return self._is_whole_update(backward, step)
        yields = any(loop.home.tree.walk(loop.node, cst.Yield, nested=False))
        return step.comes_round_to(backward, loop) and not yields and not objects.may_change_in(step.subject, loop)

    def _is_whole_update(self, backward: Action, step: Action) -> bool:
        """Whether a method computes a loss and steps its object's optimizer, which leaves nothing to its caller."""
        model, objects = self.model, self.model.analysis(Objects)
        if step.home is not model or model.classes.method_around(step.path[0].node) is None:
            return False
        if not all(isinstance(at.node, cst.Call | cst.BinaryOperation) for at in model.flow.sources(backward.subject)):
            return False
        referent = objects.referent(step.subject)
        is_own = any(model.file_of(at.node).classes.own_attribute(at.node) for at in referent.aliases)
        calls = (at.node for at in model.flow.backward(step.subject) if isinstance(at.node, cst.Call))
        is_lightnings = backward.is_delegated and any(nodes.last_name(call.func) == "optimizers" for call in calls)
        return is_lightnings or (is_own and model.analysis(Optimizers).is_known(step.subject))

    def _zero_grad(self, timeline: Timeline, step: Action) -> Fix | None:
        optimizer = nodes.dotted(step.subject.node)
        if not optimizer or step.home is not self.model or not self.model.analysis(Optimizers).is_known(step.subject):
            return None
        code, last = f"{optimizer}.zero_grad()", self.tree.statement_of(step.node)
        earlier = timeline.before(step, timeline.of(Act.BACKWARD))
        own = [*takewhile(lambda backward: not timeline.between(backward, step, timeline.steps), earlier)] or earlier[
            :1
        ]
        site = own[-1].seen_from(step) if own else None
        first = self.tree.statement_of(site.node) if site else last
        edit = None
        if first is not last and self.model.analysis(MoveEdits).are_siblings(first, last):
            edit = self.edit.statements.insert_before(first, code)
        elif isinstance(last, cst.Expr) and not self.tree.mentions("grad"):
            edit = self.edit.statements.insert_after(last, code)
        return Fix.unsafe(f"Call `{code}`", edit) if edit else None
