from functools import cached_property

import libcst as cst

from torchlint.authoring import CallSite, Severity
from torchlint.knowledge import distributed, frameworks
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import beside
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training.distributed._hints import Hints
from torchlint_rules.training.distributed._passes import Passes
from torchlint_rules.training.distributed._wrapping_rule import WrappingRule
from torchlint_rules.training.distributed._wrappings import Wrapping

_LOADER = "torch.utils.data.DataLoader"
_INDEXED_DATASETS = ("torch.utils.data.TensorDataset", "torchvision.datasets.")
_SIGNS_OF_A_PART = names("environ get_rank local_rank rank shard split_dataset_by_node world_size")
_BUDGET = 200


class DdpWithoutSampler(WrappingRule):
    """A DDP model that is trained on a loader which gives every rank all the data.

    ## Why it matters

    DDP averages gradients, but doesn't divide the data. With a plain loader each rank goes through the whole dataset,
    so an epoch takes as long as on one GPU. If the ranks also have the same order, they compute the same gradients,
    and all GPUs but one are wasted. Nothing is raised.

    ## Example

    ```python
    def train(network, dataset):
        model = torch.nn.parallel.DistributedDataParallel(network)
        for batch in torch.utils.data.DataLoader(dataset, batch_size=32):
            model(batch).mean().backward()
    ```

    Use instead:

    ```python
    def train(network, dataset):
        model = torch.nn.parallel.DistributedDataParallel(network)
        sampler = torch.utils.data.DistributedSampler(dataset)
        for batch in torch.utils.data.DataLoader(dataset, batch_size=32, sampler=sampler):
            model(batch).mean().backward()
    ```

    ## Not reported

    A loader that may get a sampler of its own, or that a framework prepares. A dataset that may be iterable, or may
    depend on the rank. A loader that shuffles, where the seed depends on the rank.

    It is a warning if the loader shuffles and no seed is seen, since the ranks then differ in their order.

    ## Fix safety

    There is no fix: the sampler also needs `set_epoch`, and changes the number of steps in an epoch.
    """

    code = "TL806"
    help = "Give the loader a `DistributedSampler`, and call its `set_epoch` before each pass"

    def concerns(self, wrapping: Wrapping) -> bool:
        return wrapping.wrapper.shares_gradients and wrapping.framework is None

    def starting_points(self) -> list[cst.CSTNode]:
        """A script that joins a group may hand its loader to a trainer in another file, which wraps the model."""
        loaders = self.tree.calls_named("DataLoader") if self.tree.mentions("init_process_group") else ()
        return [*super().starting_points(), *loaders]

    @cached_property
    def _hints(self) -> Hints:
        return self.model.analysis(Hints)

    def check(self, timeline: Timeline) -> None:
        if not any(event.home.call_to(event.node, _LOADER) for other in self.timelines for event in other.calls):
            return
        for backward in timeline.of(Act.BACKWARD):
            for forward, wrapping in self.model.analysis(Passes).through_wrappers(backward):
                if self.concerns(wrapping):
                    self._check_pass(forward, Event.at(self.model, wrapping.made.node, wrapping.made.frame))

    def _check_pass(self, forward: Place, made: Event) -> None:
        loaders = self._loaders_behind(forward)
        if not loaders or not all(self._gives_everything(loader, made) for loader in loaders):
            return
        shuffles = any(map(self._shuffles, loaders))
        loader = Event.at(self.model, loaders[0].node, loaders[0].frame)
        if (shuffles and any(map(self._hints.may_differ, self._seeds))) or loader.path[0].home is not self.model:
            return
        is_alike = not shuffles or bool(self._seeds)
        effect = (
            "the same batches, so all compute the same gradients"
            if is_alike
            else "the whole dataset, so an epoch repeats it for each rank"
        )
        self.report_event(
            loader,
            f"This loader gives every rank {effect}",
            None,
            (Event.at(self.model, forward.node), "the DDP model is trained on it here"),
            severity=None if is_alike else Severity.WARNING,
        )

    @cached_property
    def _seeds(self) -> list[Place]:
        return [
            event.place(argument.value)
            for timeline in self.timelines
            for event in timeline.calls
            if isinstance(event.node, cst.Call) and nodes.last_name(event.node.func) in distributed.SEEDS
            for argument in event.node.args
        ]

    def _loaders_behind(self, forward: Place) -> list[Place]:
        """The `DataLoader` calls that its arguments come from. None, if a framework has had a hand in them."""
        given = [beside(forward, argument.value) for argument in _site(forward).node.args]
        if not given:
            return []
        operands = self.model.analysis(Autograd).operands
        search = self.model.flow.backward(given[0], through=operands, wrappers=True, callers=True, into_containers=True)
        for argument in given[1:]:
            search.add(argument)
        loaders = []
        for place in search:
            if isinstance(place.node, cst.Call) and nodes.last_name(place.node.func) in frameworks.STAND_IN_METHODS:
                return []
            if self.model.file_of(place.node).call_to(place.node, _LOADER):
                loaders.append(Place(place.node, frame=place.frame))
        return loaders if search.is_complete else []

    def _gives_everything(self, loader: Place, made: Event) -> bool:
        site, event = _site(loader), Event.at(self.model, loader.node, loader.frame)
        if not site.omits("batch_sampler", 4) or not site.omits("generator"):
            return False
        if any(
            self._hints.is_about_the_group(guard.test.place(guard.condition.test))
            for guard in event.guards_beyond(made)
        ):
            return False
        samplers = self._samplers_of(loader)
        is_plain = all(self.model.file_of(at.node).call_to(at.node, distributed.UNSHARDED_SAMPLERS) for at in samplers)
        dataset = site.value("dataset", 0)
        return is_plain and dataset is not None and self._is_whole(loader.then(dataset), self._shuffles(loader))

    def _samplers_of(self, loader: Place) -> list[Place]:
        sampler = _site(loader).value("sampler", 3)
        sources = self.model.flow.sources(loader.then(sampler), callers=True) if sampler else []
        return [source for source in sources if not nodes.is_none(source.node)]

    def _shuffles(self, loader: Place) -> bool:
        flag = _site(loader).value("shuffle", 2)
        if flag and self.model.flow.literal(loader.then(flag)) not in (False, None):
            return True
        return any(nodes.last_name(_site(at).node.func) == "RandomSampler" for at in self._samplers_of(loader))

    def _is_whole(self, dataset: Place, shuffles: bool) -> bool:
        """A loader refuses to shuffle an iterable dataset, which is the kind that divides itself."""
        sources = self.model.flow.sources(dataset, callers=True)
        return all((shuffles or self._is_indexed(source)) and not self._may_be_a_part(source) for source in sources)

    def _classes_of(self, dataset: Place) -> list[Class]:
        instances = self.model.value_at(dataset).every(Instance)
        return [instance.cls for instance in instances if instance.cls]

    def _is_indexed(self, source: Place) -> bool:
        home, node, classes = self.model.file_of(source.node), source.node, self._classes_of(source)
        if isinstance(node, cst.Call) and (home.names.qualified(node.func) or "").startswith(_INDEXED_DATASETS):
            return True
        is_map = bool(classes) and all(cls.defines("__getitem__") and not cls.defines("__iter__") for cls in classes)
        return is_map or isinstance(node, cst.List | cst.ListComp)

    def _may_be_a_part(self, source: Place) -> bool:
        """Whether its class asks for the rank, or what it is made from depends on that."""
        bodies = (body for cls in self._classes_of(source) for body in self.model.class_sources(cls))
        if any(home.tree.named(name, body) for home, body in bodies for name in _SIGNS_OF_A_PART):
            return True
        search = self.model.flow.backward(
            beside(source, source.node), through=self._read_by, callers=True, budget=_BUDGET
        )
        return any(
            self._hints.is_like_a_rank(part) or nodes.last_name(part.node) in _SIGNS_OF_A_PART for part in search
        )

    def _read_by(self, place: Place) -> list[cst.BaseExpression]:
        home = self.model.file_of(place.node)
        if place.path or not isinstance(place.node, cst.Call | cst.Subscript | cst.ListComp):
            return []
        variables = filter(home.scopes.is_read, home.tree.walk(place.node, cst.Name))
        return [*variables, *home.tree.walk(place.node, cst.Attribute)]


def _site(call: Place) -> CallSite:
    return CallSite(cst.ensure_type(call.node, cst.Call))
