from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import CallSite, Severity
from torchlint.knowledge import frameworks
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action
from torchlint_rules.training._autograd import Autograd, Provenance
from torchlint_rules.training._objects import Objects, beside
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule
from torchlint_rules.training._updates import Updates

_RESCALERS = ("div", "div_", "mul", "mul_", "sum")


class AccumulatedLossNotDivided(TimelineRule):
    """Gradients that add up over several batches, of a mean loss that is not divided by their number.

    ## Why it matters

    Accumulating over n batches is meant to act as one batch of n times the size. The sum of n mean losses has n times
    that batch's gradient, so SGD takes steps that are n times as long, and a clip bites n times sooner. Adam hardly
    notices, and some recipes are tuned for the sum, which is why this rule is opt-in.

    ## Example

    ```python
    def train(model, optimizer, batches, every):
        for index, (x, y) in enumerate(batches):
            F.mse_loss(model(x), y).backward()
            if (index + 1) % every == 0:
                optimizer.step()
                optimizer.zero_grad()
    ```

    Use instead:

    ```python
    def train(model, optimizer, batches, every):
        for index, (x, y) in enumerate(batches):
            (F.mse_loss(model(x), y) / every).backward()
            if (index + 1) % every == 0:
                optimizer.step()
                optimizer.zero_grad()
    ```

    ## Not reported

    A loss that is summed, or that is multiplied or divided by anything after its mean is taken; a function that touches
    `.grad`; and a backward pass that Accelerate runs, which divides by itself.

    ## Fix safety

    There is no fix: the learning rate may have to change with it.
    """

    code = "TL615"
    help = "Divide the loss by the number of accumulated batches"
    severity = Severity.WARNING
    opt_in = True

    def check(self, timeline: Timeline) -> None:
        for backward, step, count in self._accumulated(timeline):
            home = step.home
            if home.tree.attributes_named("grad", home.scopes.function_around(step.node)):
                continue
            if self.model.flow.literal(count) != 1 and not self._may_divide(backward) and self._is_plain_mean(backward):
                number = self.model.file_of(count.node).tree.text(count.node)
                message = (
                    f"The mean losses of `{number}` batches are added up, so the gradient is that many times too large"
                )
                self.report_event(backward, message, None, (step, "the step uses their sum"))

    def _accumulated(self, timeline: Timeline) -> Iterator[tuple[Action, Action, Place]]:
        """Each backward pass with its rarer step, and how many of the one there are to each of the other."""
        yield from ((found.backward, found.step, found.period) for found in Updates(timeline).accumulations())
        for step in timeline.steps:
            for backward in timeline.before(step, timeline.of(Act.BACKWARD))[:1]:
                inner = backward.loops[0] if backward.loops and backward.loops[1:] == step.loops else None
                iterable = inner.node.iter if inner and isinstance(inner.node, cst.For) else None
                counter = inner.home.call_to(iterable, "builtins.range") if inner else None
                if inner and counter and len(counter.node.args) == 1:
                    yield backward, step, inner.place(counter.node.args[0].value)

    def _may_divide(self, backward: Action) -> bool:
        """Whether a framework runs it that does so, or may be one."""
        if not backward.is_delegated or backward.receiver is None:
            return False
        drivers = self.model.analysis(Objects).instances(backward.receiver)
        found = [frameworks.driven_by(driver.name) for driver in drivers]
        return not found or any(at is None or frameworks.Duty.DIVIDE_LOSS in at.duties for at in found)

    def _is_plain_mean(self, backward: Action) -> bool:
        autograd, is_found = self.model.analysis(Autograd), False
        for place in (search := autograd.inputs(backward.subject)):
            node = place.node
            if self._rescales(place):
                return False
            if isinstance(node, cst.Call) and (nodes.last_name(node.func) == "mean" or autograd.makes_graph(place)):
                if not self._takes_mean(place, node):
                    return False
                is_found = True
                search.prune()
        return is_found

    def _rescales(self, place: Place) -> bool:
        node, home = place.node, self.model.file_of(place.node)
        parent = home.tree.parent(node)
        operation = parent if isinstance(parent, cst.AugAssign) else node
        if isinstance(operation, cst.AugAssign | cst.BinaryOperation):
            return not isinstance(operation.operator, cst.Add | cst.AddAssign | cst.Subtract | cst.SubtractAssign)
        return isinstance(node, cst.Call) and nodes.last_name(node.func) in _RESCALERS

    def _takes_mean(self, place: Place, call: cst.Call) -> bool:
        if nodes.last_name(call.func) == "mean":
            return True
        if self.model.analysis(Autograd).provenance(place) is not Provenance.LOSS:
            return False
        criteria = self.model.value_at(beside(place, call.func)).of_kind(Instance)
        makers = [criterion.site for criterion in criteria if criterion.is_module] or [call]
        reductions = (CallSite(maker).value("reduction") if maker else call for maker in makers)
        return all(reduction is None or nodes.string_value(reduction) == "mean" for reduction in reductions)
