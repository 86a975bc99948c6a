"""Follows a sampler into its loader, and to the loops that draw from that.

    loader = DataLoader(data, sampler=DistributedSampler(data))
    for epoch in range(epochs):
        for batch in loader: ...    # a *pass*, which the outer loop repeats

If the sampler or its loader *escapes* to code that can't be seen, that code may set the epoch, and nothing is claimed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.knowledge.training import DISTRIBUTED_SAMPLER, SAMPLER_WRAPPERS
from torchlint.semantic.dataflow.graph import FlowGraph
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules.training._objects import Objects, beside, call_path
from torchlint_rules.training._repetition import runs_for_each_item

_WRAPPERS = SAMPLER_WRAPPERS | names("enumerate zip", "builtins.") | names("itertools.islice rich.progress.track")
_ONLY_LOOK = names("len print isinstance", "builtins.")
_COLLECTIONS = names("list tuple", "builtins.")
_LEAD_TO_EPOCH = names("sampler batch_sampler set_epoch epoch seed")
_TESTS = (cst.Comparison, cst.ComparisonTarget, cst.If, cst.IfExp, cst.UnaryOperation, cst.Assert)


class Pass(NamedTuple):
    iterable: Place
    block: cst.CSTNode
    """The loop, or the call that collects the items."""


class Samplers:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def made_by(self, call: cst.Call) -> Iterator[Place]:
        """The samplers that a helper in another file makes and returns, alone or in a loader."""

        def wrapped(place: Place) -> list[Place]:
            site = self._model.file_of(place.node).call_to(place.node, SAMPLER_WRAPPERS)
            return [beside(place, argument.value) for argument in site.node.args] if site else []

        def is_back_here(place: Place) -> bool:
            return place.node is not call and self._model.tree.has(place.node)

        homes = (self._model.file_of(callee.function) for callee in self._model.calls.callees(call).all)
        if any(home.tree.mentions("DistributedSampler") and not home.tree.mentions("set_epoch") for home in homes):
            for place in self._model.flow.backward(call, through=wrapped, skip=is_back_here, into_containers=True):
                if place.frame and self._model.file_of(place.node).call_to(place.node, DISTRIBUTED_SAMPLER):
                    yield Place(place.node, frame=place.frame)

    def repeated_passes(self, sampler: Place) -> list[Pass]:
        """The passes over it that run more than once. None at all if it escapes."""
        found: list[Pass] = []
        for place in (search := self._model.flow.forward(sampler, through=self._wrappers, fields=False)):
            if block := self._pass_over(place):
                found += [Pass(place, block)] if self._is_repeated(place, sampler) else []
            elif self._escapes(place):
                return []
        return found if search.is_complete else []

    def _wrappers(self, place: Place) -> list[Place]:
        home = self._model.file_of(place.node)
        argument = home.tree.parent(place.node)
        is_unpacked = len(place.path) == 1 and isinstance(argument, cst.Arg) and bool(argument.star)
        call = home.tree.call_given(place.node) if is_unpacked or not place.path else None
        name = (home.names.qualified(call.func) if call else None) or ""
        return [beside(place, call)] if call and (name in _WRAPPERS or name.startswith("tqdm.")) else []

    def _pass_over(self, place: Place) -> cst.CSTNode | None:
        home = self._model.file_of(place.node)
        if place.path:
            return None
        if isinstance(parent := home.tree.parent(place.node), cst.For | cst.CompFor):
            return parent
        collection = home.call_to(home.tree.call_given(place.node), _COLLECTIONS)
        return collection.node if collection else None

    def _escapes(self, place: Place) -> bool:
        home, node = self._model.file_of(place.node), place.node
        parent = home.tree.parent(node)
        if isinstance(parent, cst.Return | cst.Yield):
            function = home.scopes.function_around(node)
            return place.frame is None and not (function and home.calls.callers(function))
        if self._is_stored_outside(place):
            return True
        if (
            isinstance(parent, (*_TESTS, cst.Expr, cst.AssignTarget))
            or home.call_to(home.tree.call_given(node), _ONLY_LOOK)
            or self._wrappers(place)
        ):
            return False
        if not place.path:
            return (
                parent.attr.value in _LEAD_TO_EPOCH
                if isinstance(parent, cst.Attribute)
                else not home.flow.goes_on(node)
            )
        if method := home.tree.method_call_on(node):
            is_on_owner = place.path[0].kind is KeyKind.FIELD
            is_layer = home.values.of(method[1].func).every(Instance)
            return is_on_owner and not is_layer and not self._is_seen(method[1])
        is_argument = home.tree.call_given(node) is not None
        return is_argument and all(edge.is_wrapper for edge in home.analysis(FlowGraph).out_of(node))

    def _is_seen(self, call: cst.Call) -> bool:
        return self._model.file_of(call).calls.callees(call).is_complete

    def _is_stored_outside(self, place: Place) -> bool:
        """Whether it is put into an object that the outermost function was given, or that others share."""
        home = self._model.file_of(place.node)
        match home.tree.parent(place.node), home.tree.call_given(place.node):
            case cst.Assign(targets=targets), _:
                parts: list[cst.BaseExpression] = [target.target for target in targets]
            case cst.AnnAssign(target=target), _:
                parts = [target]
            case _, cst.Call(func=cst.Attribute() as method) as call if not home.names.qualified(method):
                parts = [] if self._is_seen(call) else [method]
            case _:
                parts = [
                    binding.node
                    for binding in home.scopes.bound_from(place.node)
                    if isinstance(binding.node, cst.Attribute)
                ]
        roots = (nodes.root_name(part) for part in parts if isinstance(part, cst.Attribute | cst.Subscript))
        return any(
            source.frame is None and nodes.dotted(source.node) is not None
            for root in roots
            if root
            for source in self._model.flow.sources(beside(place, root))
        )

    def _is_repeated(self, place: Place, sampler: Place) -> bool:
        """Whether a loop runs the pass again without making the sampler anew."""
        makers = [*call_path(sampler), *self._calls_returned_through(place)]
        runners = call_path(place)
        home = self._model.file_of(runners[0])
        function = home.scopes.function_around(runners[0])
        if function and not any(home.tree.is_inside(maker, function) for maker in makers):
            runners += (call for call, _ in home.calls.callers(function))
        for node in runners:
            home = self._model.file_of(node)
            repeaters: list[cst.CSTNode] = [*home.loops.loops_around(node)]
            if runs_for_each_item(home, node):
                repeaters.append(home.scopes.around(node).node)
            for repeater in repeaters:
                if not any(home.tree.is_inside(maker, repeater) for maker in makers) and not self._is_chosen_in(
                    place, repeater
                ):
                    return True
        return False

    def _is_chosen_in(self, place: Place, loop: cst.CSTNode) -> bool:
        """Whether the loop may go through several loaders, and so make one pass over each."""
        tree = self._model.file_of(loop).tree
        objects = self._model.analysis(Objects)
        picks = (pick for step in place.trail() if not step.path for pick in objects.referent(step).picks)
        return any(pick.path[0].name is None and tree.is_inside(pick.node, loop) for pick in picks)

    def _calls_returned_through(self, place: Place) -> Iterator[cst.BaseExpression]:
        """The calls of the function that makes the sampler."""
        for step in place.trail():
            if (earlier := step.previous) and earlier.frame is None and isinstance(step.node, cst.Call):
                parent = self._model.file_of(earlier.node).tree.parent(earlier.node)
                if isinstance(parent, cst.Return | cst.Yield | cst.Lambda):
                    yield step.node
