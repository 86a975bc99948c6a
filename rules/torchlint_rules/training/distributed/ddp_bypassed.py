from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import Fix
from torchlint.knowledge import frameworks
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects, beside, module_called
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training.distributed._passes import Passes, may_run_a_model
from torchlint_rules.training.distributed._wrapping_rule import WrappingRule
from torchlint_rules.training.distributed._wrappings import Wrapping

_SHARE_BY_HAND = ("all_reduce", "reduce", "all_reduce_coalesced")


class DdpBypassed(WrappingRule):
    """A training pass that calls the model inside a DDP wrapper.

    ## Why it matters

    DDP averages the gradients of a backward pass only if the forward pass went through the wrapper. If training calls
    `model.module`, one of its methods, or the variable that was wrapped, nothing is raised and the loss falls. But each
    rank trains a model of its own on its part of the data, and the one that is saved has seen only that part.

    ## Example

    ```python
    def train(network, batches):
        model = torch.nn.parallel.DistributedDataParallel(network)
        for batch in batches:
            model.module(batch).mean().backward()
    ```

    Use instead:

    ```python
    def train(network, batches):
        model = torch.nn.parallel.DistributedDataParallel(network)
        for batch in batches:
            model(batch).mean().backward()
    ```

    ## Not reported

    Evaluation. A loop that also trains through the wrapper, or that averages gradients by hand. A model that is
    only ever put in evaluation mode, such as a teacher.

    ## Fix safety

    The fix calls the wrapper in place of its `.module`. It is unsafe, since all ranks must then make the same passes.
    There is none for another method than `forward`.
    """

    code = "TL807"
    help = "Call the wrapper, and have the model's `forward` do what the method did"

    def concerns(self, wrapping: Wrapping) -> bool:
        return wrapping.wrapper is frameworks.DDP and self.wrappings.is_of_a_model(wrapping)

    def check(self, timeline: Timeline) -> None:
        for backward in timeline.of(Act.BACKWARD):
            for wrapping, made in self.wrapped_before(backward, timeline):
                self._check_pass(backward, timeline, wrapping, made.place(wrapping.model.node))

    def _check_pass(self, backward: Action, timeline: Timeline, wrapping: Wrapping, inner: Place) -> None:
        calls = self.model.analysis(Passes).calls_behind(backward)
        bypass = next((call for call in calls if self._runs_bare(call, wrapping, inner)), None)
        if bypass is None or self._is_frozen_or_idle(timeline, backward, inner):
            return
        loop = backward.loops[0] if backward.loops else None
        nearby = [event for event in timeline.calls if loop is None or event.is_inside(loop)]
        if any(map(_shares_gradients, nearby)):
            return
        around = (event.place(cst.ensure_type(event.node, cst.Call)) for event in nearby)
        if any(self._runs_wrapper(call, wrapping) for call in around):
            return
        if not any(self._is_given_wrapper(call, wrapping) for call in calls):
            self._report(Event.at(self.model, bypass.node, bypass.frame), wrapping)

    def _runs_bare(self, place: Place, wrapping: Wrapping, inner: Place) -> bool:
        """Whether it calls the model, a method of it or one of its layers, and not by way of the wrapper."""
        call = cst.ensure_type(place.node, cst.Call)
        if not call.args or not may_run_a_model(self.model, call):
            return False
        for owner in _with_owners(beside(place, module_called(call))):
            if self.model.analysis(Objects).may_be_same(owner, inner, callers=True):
                stack = self.wrappings.stack_at(owner)
                return not any(found.wrapper.shares_gradients for found in (*stack.wrappings, *stack.doubtful))
        return False

    def _runs_wrapper(self, place: Place, wrapping: Wrapping) -> bool:
        call = cst.ensure_type(place.node, cst.Call)
        if not may_run_a_model(self.model, call) or self.model.analysis(Autograd).is_off_at(call, place.frame):
            return False
        return self.wrappings.stack_at(beside(place, module_called(call))).has(wrapping)

    def _is_given_wrapper(self, place: Place, wrapping: Wrapping) -> bool:
        """A loss module may call it, in a `forward` that the timeline leaves out."""
        call = cst.ensure_type(place.node, cst.Call)
        callees = self.model.file_of(call).calls.callees(call)
        is_seen = callees.is_complete and not any(self.model.calls.is_entry(found.function) for found in callees.all)
        if is_seen or nodes.last_name(call.func) in frameworks.STAND_IN_METHODS or call is wrapping.made.node:
            return False
        return any(self.wrappings.stack_at(beside(place, argument.value)).has(wrapping) for argument in call.args)

    def _is_frozen_or_idle(self, timeline: Timeline, backward: Action, inner: Place) -> bool:
        """Whether no step follows, or the model is only ever put in evaluation mode."""
        objects = self.model.analysis(Objects)
        modes = {
            switch.act for switch in timeline.of(Act.TRAIN, Act.EVAL) if objects.may_be_same(switch.subject, inner)
        }
        return modes == {Act.EVAL} or not any(backward.leads_to(step) for step in timeline.of(Act.STEP))

    def _report(self, bypass: Event, wrapping: Wrapping) -> None:
        call = cst.ensure_type(bypass.node, cst.Call)
        self.report_event(
            bypass,
            f"`{bypass.text(call.func)}` runs the model without its DDP wrapper, so the ranks share no gradients",
            self._fix(bypass, call, wrapping) if bypass.home is self.model else None,
            (Event.at(self.model, wrapping.made.node), "it is wrapped here"),
        )

    def _fix(self, bypass: Event, call: cst.Call, wrapping: Wrapping) -> Fix | None:
        callee = module_called(call)
        if not isinstance(callee, cst.Attribute) or callee.attr.value != wrapping.wrapper.inner:
            return None
        if self.edit.has_comment(callee) or not self.wrappings.stack_at(bypass.place(callee.value)).has(wrapping):
            return None
        return Fix.unsafe("Call the wrapper", self.edit.replace(callee, self.tree.outer_text(callee.value)))


def _with_owners(place: Place) -> Iterator[Place]:
    """`a.b.c`, `a.b` and `a`."""
    node = place.node
    yield place
    while isinstance(node, cst.Attribute):
        node = node.value
        yield beside(place, node)


def _shares_gradients(event: Event) -> bool:
    """Whether it is a reduction in a function that handles gradients."""
    if nodes.last_name(cst.ensure_type(event.node, cst.Call).func) not in _SHARE_BY_HAND:
        return False
    return any(
        site.home.tree.attributes_named("grad", site.home.scopes.function_around(site.node)) for site in event.path
    )
