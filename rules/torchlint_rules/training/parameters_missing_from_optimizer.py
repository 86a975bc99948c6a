import libcst as cst

from torchlint.authoring import CallSite
from torchlint.knowledge import layers
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Action
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects, beside
from torchlint_rules.training._optimizers import Optimizers
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule


class ParametersMissingFromOptimizer(TimelineRule):
    """A layer that is put on a model after its optimizer was made.

    ## Why it matters

    An optimizer keeps the list of parameters that it was given. A layer that is added or replaced later, as a new head
    is for fine-tuning, is not in it. That layer keeps its random weights, and nothing is raised: the loss still falls a
    little, as the rest of the model adapts to it.

    ## Example

    ```python
    def tune(model, batches):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        model.head = nn.Linear(4, 2)
        for x in batches:
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
    ```

    Use instead:

    ```python
    def tune(model, batches):
        model.head = nn.Linear(4, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in batches:
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
    ```

    ## Not reported

    A program that calls `add_param_group`, touches `param_groups` beside the new layer, or makes another optimizer
    afterwards; a layer that is frozen; and one that is put on something other than what the optimizer was given.

    ## Fix safety

    There is no fix: the layer may belong before the optimizer, or in a group with a rate of its own.
    """

    code = "TL616"
    help = "Add the layer before making the optimizer, or call `optimizer.add_param_group`"

    def check(self, timeline: Timeline) -> None:
        if any(nodes.last_name(call.func) == "add_param_group" for call in timeline.call_nodes):
            return
        optimizers = self.model.analysis(Optimizers)
        listings = [
            call for call in timeline.calls if nodes.last_name(getattr(call.node, "func", None)) == "parameters"
        ]
        for call in timeline.calls if listings and timeline.steps else ():
            is_between = listings[0].position < call.position < timeline.steps[-1].position
            holder = self._holder_of(call) if is_between else None
            if holder is None or call.is_dead or self._may_be_handled(call):
                continue
            for step in timeline.after(call, timeline.steps):
                made = [Event.at(self.model, at.node, at.frame) for at in optimizers.creations(step.subject)]
                if made and self._is_left_out(timeline, call, holder, step, made) and self._has_weights(call):
                    name = self.model.file_of(holder.node).tree.text(holder.node)
                    message = f"This layer is put on `{name}` after the optimizer was made, so it is never trained"
                    self.report_event(call, message, None, (made[0], "the optimizer takes its parameters here"))
                    break

    def _holder_of(self, call: Event) -> Place | None:
        """`model`, if the call makes a layer or parameter for `model.head = ...` or `model.add_module(...)`."""
        home, node = call.home, cst.ensure_type(call.node, cst.Call)
        cls = home.classes.resolve(node.func) if nodes.dotted(node.func) else None
        if cls is None or not (cls.is_module or home.call_to(node, layers.PARAMETERS)):
            return None
        for place in self.model.flow.forward(call.place(node), wrappers=True, fields=False, callers=False):
            tree = self.model.file_of(place.node).tree
            match None if place.path else tree.parent(place.node), tree.call_given(place.node):
                case cst.Assign(
                    targets=[cst.AssignTarget(cst.Attribute(value=holder) | cst.Subscript(value=holder))]
                ), _:
                    return beside(place, holder)
                case cst.Arg(), cst.Call(func=cst.Attribute(value=holder, attr=cst.Name("add_module" | "append"))):
                    return beside(place, holder)
        return None

    def _has_weights(self, call: Event) -> bool:
        node = cst.ensure_type(call.node, cst.Call)
        made = call.home.values.of(node, call.frame).only(Instance)
        return call.home.summaries.weights.has_weights(made) if made else CallSite(node).omits("requires_grad", 1)

    def _may_be_handled(self, call: Event) -> bool:
        """Whether its function goes on to freeze something, or edits an optimizer's groups."""
        tree, function = call.home.tree, call.home.scopes.function_around(call.node)
        flags = (flag for word in ("requires_grad", "requires_grad_") for flag in tree.named(word, function))
        keys = map(nodes.string_value, tree.nodes(cst.SimpleString, function))
        edits_groups = bool(tree.named("param_groups", function)) and "params" in keys
        return edits_groups or any(tree.precedes(call.node, flag) for flag in flags)

    def _is_left_out(self, timeline: Timeline, call: Event, holder: Place, step: Action, made: list[Event]) -> bool:
        objects, optimizers = self.model.analysis(Objects), self.model.analysis(Optimizers)
        runs = [run for creation in made for run in timeline.events(creation.node)]
        if len(runs) < len(made) or not all(run.leads_to(call) and not run.common_loop(call) for run in runs):
            return False
        # A second optimizer may be the new layer's.
        if not all(objects.may_be_same(other.subject, step.subject) for other in timeline.after(call, timeline.steps)):
            return False
        wholes = objects.with_owners(holder)
        return any(not wholes.isdisjoint(objects.referent(at).identities) for at in optimizers.trained_by(step.subject))
