import libcst as cst

from torchlint.api import CallSite, Rule, selectors
from torchlint.knowledge import training
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Training
from torchlint_rules.training._gradients import Gradients
from torchlint_rules.training._reach import Reach
from torchlint_rules.training._samplers import Samplers


class SamplerMissingSetEpoch(Rule):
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

    ## Not reported

    A file that calls `set_epoch` anywhere; a sampler that doesn't shuffle, or is made anew for each pass; a single
    pass; a pass that only evaluates; and a sampler or loader that is returned, stored or handed to code in another
    file, which may set the epoch.

    ## Fix safety

    There is no fix: the right number depends on how the run counts and resumes its epochs.
    """

    code = "TL608"
    help = "Call `sampler.set_epoch(epoch)` before each pass"
    starts_from = selectors.calls_to(training.DISTRIBUTED_SAMPLER)

    def visit_Call(self, node: cst.Call) -> None:
        sampler = self.model.call_to(node, training.DISTRIBUTED_SAMPLER)
        if sampler is None or self.tree.mentions("set_epoch") or not self._shuffles(sampler):
            return
        for iterable, block in self.model.analysis(Samplers).repeated_passes(sampler):
            if not self._only_evaluates(block):
                self.report(
                    node,
                    f"`{sampler.name}` is never told the epoch, so every pass has the same order",
                    None,
                    self.related(iterable, "this pass is repeated"),
                )
                return

    def _shuffles(self, sampler: CallSite) -> bool:
        flag = sampler.value("shuffle", 3)
        if flag is None:
            return sampler.omits("shuffle", 3)
        return all(nodes.literal(origin) is True for origin in self.model.origins(flag))

    def _only_evaluates(self, block: cst.CSTNode) -> bool:
        """The order of an evaluation doesn't matter."""
        model = self.model
        reached = model.analysis(Reach).within(block)
        if model.analysis(Training).among(reached, Act.BACKWARD):
            return False
        is_off = model.analysis(Gradients).is_off_at(block) or any(
            model.analysis(Gradients).is_off_at(each.call) for each in reached
        )
        return is_off or self.tree.mentions("backward")
