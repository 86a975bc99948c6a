import libcst as cst

from torchlint.api import CallSite, Rule, SemanticModel, selectors
from torchlint.knowledge import training
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.resolve.functions import named_class
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Actions
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._samplers import Pass, Samplers


def _has_loops(model: SemanticModel) -> bool:
    return bool(model.tree.nodes(cst.For) or model.tree.nodes(cst.While))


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
    pass; a pass that only evaluates; and a sampler or loader that is returned to another file, stored in an object
    that was passed in, or handed to code outside the project, which may set the epoch.

    ## Fix safety

    There is no fix: the right number depends on how the run counts and resumes its epochs.
    """

    code = "TL608"
    help = "Call `sampler.set_epoch(epoch)` before each pass"
    starts_from = selectors.calls_to(training.DISTRIBUTED_SAMPLER) | selectors.calls_to_other_files().when(_has_loops)

    @classmethod
    def applies_to(cls, model: SemanticModel) -> bool:
        return not model.tree.mentions("set_epoch") and model.analysis(Actions).is_torch

    def visit_Call(self, node: cst.Call) -> None:
        if sampler := self.model.call_to(node, training.DISTRIBUTED_SAMPLER):
            self._check(node, Place(node), f"`{sampler.name}`")
        elif self._is_helper_before_a_loop(node):
            for made in self.model.analysis(Samplers).made_by(node):
                # Where its own file repeats a pass, the finding is there.
                if not self._training_passes(Place(made.node)):
                    self._check(node, made, f"The `DistributedSampler` from `{CallSite(node).name}`")

    def _check(self, call: cst.Call, sampler: Place, name: str) -> None:
        if self._shuffles(sampler) and (passes := self._training_passes(sampler)):
            self.report(
                call,
                f"{name} is never told the epoch, so every pass has the same order",
                None,
                self.related(self.model.flow.in_this_file(passes[0].iterable).node, "this pass is repeated"),
            )

    def _is_helper_before_a_loop(self, call: cst.Call) -> bool:
        """A cheap test that comes before another file is opened."""
        model = self.model
        if not _has_loops(model) or not model.scopes.bound_from(call) or model.classes.module_method_around(call):
            return False
        path = (model.names.qualified(call.func) or "").rpartition(IN_FILE)[0]
        function = model.scopes.function_around(call)
        loops = (*self.tree.nodes(cst.For, function)[-1:], *self.tree.nodes(cst.While, function)[-1:])
        is_before_loop = any(self.tree.precedes(call, loop) for loop in loops)
        return is_before_loop and path not in ("", model.path) and named_class(model, call.func) is None

    def _shuffles(self, sampler: Place) -> bool:
        site = CallSite(cst.ensure_type(sampler.node, cst.Call))
        flag = site.value("shuffle", 3)
        if flag is None:
            return site.omits("shuffle", 3)
        return all(nodes.literal(source.node) is True for source in self.model.flow.sources(sampler.then(flag)))

    def _training_passes(self, sampler: Place) -> list[Pass]:
        passes = self.model.analysis(Samplers).repeated_passes(sampler)
        return [found for found in passes if not self._only_evaluates(found)]

    def _only_evaluates(self, found: Pass) -> bool:
        """The order of an evaluation doesn't matter."""
        home, autograd = self.model.file_of(found.block), self.model.analysis(Autograd)
        effects = home.summaries.effects_within(found.block).in_order
        if home.analysis(Actions).among(effects, Act.BACKWARD):
            return False
        if autograd.is_off_at(found.block, found.iterable.frame):
            return True
        trains_elsewhere = self.tree.mentions("backward") or home.tree.mentions("backward")
        return trains_elsewhere or any(autograd.is_off_at(effect.call) for effect in effects)
