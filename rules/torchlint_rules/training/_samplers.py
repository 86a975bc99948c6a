"""Follows a loop's data back to the sampler that orders it.

    loader = DataLoader(data, sampler=DistributedSampler(data))
    for epoch in range(epochs):
        for batch in tqdm(loader): ...    # a *pass*, which the outer loop repeats

If the sampler or its loader escapes to code that can't be seen, that code may set the epoch, and nothing is claimed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge.tables import names
from torchlint.knowledge.training import DISTRIBUTED_SAMPLER, SAMPLER_WRAPPERS
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import ANY_ENTRY
from torchlint.semantic.resolve.functions import is_super, named_class
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects, beside
from torchlint_rules.training._repetition import runs_for_each_item
from torchlint_rules.training._timeline import Timeline

SET_EPOCH = "set_epoch"
_WRAPPERS = SAMPLER_WRAPPERS | names("enumerate zip iter", "builtins.") | names("itertools.islice rich.progress.track")
_COLLECTIONS = names("list tuple", "builtins.")


class Pass(NamedTuple):
    event: Event
    """The loop, or the call that collects the items."""
    iterable: Place


def wrapped_data(model: SemanticModel, place: Place) -> list[Place]:
    """A backward search's step from a loader, a progress bar or the project's own iterable to what it is given."""
    call, home = place.node, model.file_of(place.node)
    if not isinstance(call, cst.Call) or place.path:
        return []
    name, cls = home.names.qualified(call.func) or "", named_class(home, call.func)
    is_own = cls is not None and (cls.defines("__iter__") or not cls.outside_bases.isdisjoint(SAMPLER_WRAPPERS))
    if not (is_own or name in _WRAPPERS or name.startswith("tqdm.")):
        return []
    return [
        Place(argument.value, (ANY_ENTRY,) if argument.star == "**" else (), place.frame, previous=place)
        for argument in call.args
    ]


def needs_epoch(home: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether it makes a `DistributedSampler`, or a sampler of the project's that is told the epoch likewise."""
    if not isinstance(node, cst.Call):
        return False
    if (cls := named_class(home, node.func)) is None:
        return home.call_to(node, DISTRIBUTED_SAMPLER) is not None
    if not any(base.startswith("torch.utils.data.") and base.endswith("Sampler") for base in cls.outside_bases):
        return False
    if not cls.defines("__iter__"):
        return DISTRIBUTED_SAMPLER in cls.outside_bases
    families = [(file.classes, file.classes.of(source)) for file, source in home.class_sources(cls)]
    setters = (classes.method_around(store.node) for classes, own in families for store in classes.stores(own, "epoch"))
    counts_by_itself = any(method and method.name not in ("__init__", SET_EPOCH) for method in setters)
    is_told = cls.defines(SET_EPOCH) or DISTRIBUTED_SAMPLER in cls.outside_bases
    return is_told and not counts_by_itself and any(classes.reads(own, "epoch") for classes, own in families)


class Samplers:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._model = timeline.model
        self._objects = timeline.model.analysis(Objects)

    def never_told(self) -> Iterator[tuple[Place, Pass]]:
        """The shuffling samplers whose epoch stays as it is, each with a training pass that is repeated."""
        for found in filter(self._may_train, self._passes()):
            search = self._model.flow.backward(
                found.iterable, through=lambda place: wrapped_data(self._model, place), callers=True
            )
            for place in search:
                if not place.path and needs_epoch(self._model.file_of(place.node), place.node):
                    search.prune()
                    if self._shuffles(place) and self._is_repeated(found, place) and not self._may_be_told(place):
                        yield place, found

    def _passes(self) -> Iterator[Pass]:
        for function in self._timeline.frames:
            home = self._model.file_of(function) if function else self._model
            body = function.body if function else home.tree.module
            kinds = (cst.For, cst.CompFor, cst.Call)
            for node in home.tree.in_order(at for kind in kinds for at in home.tree.walk(body, kind, nested=False)):
                if iterable := _iterable_of(home, node):
                    yield from (Pass(event, event.place(iterable)) for event in self._timeline.events(node))

    def _may_train(self, found: Pass) -> bool:
        """The order of an evaluation doesn't matter."""
        block, timeline, autograd = found.event, self._timeline, self._model.analysis(Autograd)
        if not block.loops and not runs_for_each_item(block.home, block.node):
            return False
        if any(block.home.tree.walk(block.node, cst.Yield, nested=False)) and len(block.path) > 1:
            caller = block.path[-2]
            consumer = caller.home.tree.statement_of(caller.node)
            if not isinstance(consumer, cst.For):
                return not autograd.is_off_at(block.node, block.frame)
            block = caller.beside(consumer)
        if timeline.of(Act.BACKWARD, inside=block):
            return True
        if timeline.of(Act.BACKWARD) or block.home.tree.mentions("backward"):
            return False
        calls = (call for call in timeline.calls if call.is_inside(block))
        return not any(autograd.is_off_at(event.node, event.frame) for event in (block, *calls))

    def _shuffles(self, sampler: Place) -> bool:
        site = CallSite(cst.ensure_type(sampler.node, cst.Call))
        position = 3 if self._model.file_of(site.node).call_to(site.node, DISTRIBUTED_SAMPLER) else None
        if (flag := site.value("shuffle", position)) is None:
            return site.omits("shuffle", position)
        given = [nodes.literal(source.node) for source in self._model.flow.sources(beside(sampler, flag), callers=True)]
        return True in given and ... not in given

    def _is_repeated(self, found: Pass, sampler: Place) -> bool:
        """Whether a loop runs the pass again, and neither makes the sampler anew nor takes the next of several."""
        event = found.event
        repeaters = [*event.loops]
        if runs_for_each_item(event.home, event.node) and not isinstance(event.node, cst.CompFor):
            repeaters.append(event.beside(event.home.scopes.around(event.node).node))
        picks = [pick for step in sampler.trail() if not step.path for pick in self._objects.referent(step).picks]
        choices = [Event.at(self._model, pick.node, pick.frame) for pick in picks if pick.path[0].name is None]
        return any(
            not self._objects.may_change_in(sampler, loop)
            and not any(choice.is_inside(loop) and loop not in choice.loops[1:] for choice in choices)
            for loop in repeaters
        )

    def _may_be_told(self, sampler: Place) -> bool:
        way = [place for place in sampler.trail() if not place.path]
        homes = {self._model.file_of(place.node) for place in way}
        if any(map(may_set_epoch, homes)):
            return True
        wrappers = {place.node for place in way}
        escapes = self._timeline.escapes(call for call in self._timeline.calls if call.node not in wrappers)
        return any(map(escapes.given, way))


def may_set_epoch(home: SemanticModel) -> bool:
    """Whether a file calls `set_epoch`, or assigns a sampler's `epoch`."""
    tree = home.tree
    stores = (field for field in tree.attributes_named("epoch") if home.scopes.binding_at(field))
    return any(not is_super(method.value) for method in tree.attributes_named(SET_EPOCH)) or any(
        needs_epoch(home.file_of(source.node), source.node) or nodes.last_name(source.node) == "sampler"
        for store in stores
        if not home.classes.own_attribute(store)
        for source in home.flow.sources(store.value)
    )


def _iterable_of(home: SemanticModel, node: cst.CSTNode) -> cst.BaseExpression | None:
    if isinstance(node, cst.For | cst.CompFor):
        return node.iter
    collection = home.call_to(node, _COLLECTIONS)
    return collection.value(None, 0) if collection else None
