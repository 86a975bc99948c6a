import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint_rules.training._events import Event
from torchlint_rules.training._samplers import SET_EPOCH, Samplers, may_set_epoch
from torchlint_rules.training._timeline import Timeline, Timelines
from torchlint_rules.training._timeline_rule import TimelineRule


class SamplerMissingSetEpoch(TimelineRule):
    """A `DistributedSampler` that shuffles the same way in every epoch.

    ## Why it matters

    The sampler seeds its shuffle with its epoch, so that all processes agree on it. That epoch stays 0 until
    `set_epoch` is called. Nothing is raised, but each process sees the same batches in the same order in every pass.

    ## Example

    ```python
    def train(dataset, step, epochs):
        sampler = torch.utils.data.DistributedSampler(dataset)
        loader = torch.utils.data.DataLoader(dataset, sampler=sampler)
        for epoch in range(epochs):
            for batch in loader:
                step(batch)
    ```

    Use instead:

    ```python
    def train(dataset, step, epochs):
        sampler = torch.utils.data.DistributedSampler(dataset)
        loader = torch.utils.data.DataLoader(dataset, sampler=sampler)
        for epoch in range(epochs):
            sampler.set_epoch(epoch)
            for batch in loader:
                step(batch)
    ```

    The project's own samplers count too, if they shuffle by an epoch that only `set_epoch` changes.

    ## Not reported

    A file or a helper that calls `set_epoch` anywhere; a sampler that doesn't shuffle, or is made anew for each pass; a
    single pass; a pass that only evaluates; a loader that Accelerate or Fabric has prepared; and a sampler or loader
    that is handed to code outside the project, which may set the epoch.

    ## Fix safety

    There is no fix: the right number depends on how the run counts and resumes its epochs.
    """

    code = "TL608"
    help = "Call `sampler.set_epoch(epoch)` before each pass"

    def timelines_to_check(self) -> list[Timeline]:
        """A file that makes a sampler may leave the backward pass to a callback."""
        timelines = self.model.analysis(Timelines)
        if may_set_epoch(self.model):
            return []
        loops = (*self.tree.nodes(cst.For), *self.tree.nodes(cst.CompFor)) if _names_a_sampler(self.model) else ()
        return [
            *dict.fromkeys([*timelines.training, *(found for loop in loops for found, _ in timelines.events(loop))])
        ]

    def check(self, timeline: Timeline) -> None:
        if any(nodes.last_name(call.func) == SET_EPOCH for call in timeline.call_nodes):
            return
        if not self._may_have_sampler(timeline):
            return
        for sampler, repeated in Samplers(timeline).never_told():
            made = Event.at(self.model, sampler.node, sampler.frame)
            name = f"`{CallSite(cst.ensure_type(sampler.node, cst.Call)).name}`"
            if not made.passes_through(self.model):
                continue
            if made.home is not self.model:
                name = f"The {name} from `{CallSite(cst.ensure_type(made.node_in(self.model), cst.Call)).name}`"
            message = f"{name} is never told the epoch, so every pass has the same order"
            self.report_event(
                made, message, None, (repeated.event.beside(repeated.iterable.node), "this pass is repeated")
            )

    def _may_have_sampler(self, timeline: Timeline) -> bool:
        """A cheap test. A trainer's constructor may make it through a helper of another file."""
        method = self.model.classes.method(timeline.entry)
        constructor = method and self.model.classes.function_in(method.owner, "__init__")
        calls = [*timeline.call_nodes, *(self.tree.nodes(cst.Call, constructor) if constructor else ())]
        paths = {self.model.file_of(call).names.qualified(call.func) or "" for call in calls}
        files = (self.model.of_file(path) for path in sorted({name.rpartition(IN_FILE)[0] for name in paths} - {""}))
        return any(map(_names_a_sampler, filter(None, (self.model, *files))))


def _names_a_sampler(home: SemanticModel) -> bool:
    return home.tree.mentions("DistributedSampler") or home.tree.mentions(SET_EPOCH)
