"""Iterators over a module's parameters, and the places that use them up.

    weights = model.parameters()         # the *maker*
    optimizer = SGD(weights)             # a *use* that takes all the items
    clip_grad_norm_(weights, 1.0)        # a later one, which gets none

A lazy wrapper such as `filter` uses as much of an iterator as is used of the wrapper. Code that can't be seen is taken
to use all of it.
"""

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.knowledge.training import PARAMETER_ITERATORS
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Actions
from torchlint_rules.training._objects import Objects, beside, call_path
from torchlint_rules.training._repetition import may_run_once, runs_for_each_item

LAZY = names("filter map enumerate zip iter", "builtins.") | names(
    "chain chain.from_iterable filterfalse", "itertools."
)
_TAKE_SOME = names("builtins.next builtins.iter") | names("islice takewhile tee", "itertools.")
_LOOK_ONLY = names("isinstance type id print repr str len hasattr callable", "builtins.") | {"torch.is_tensor"}
_SEQUENCES = {"list", "tuple", "set", "dict"}
# Uses are compared in pairs, and the first few settle it.
_MOST_USES = 30


class Consumption(IntEnum):
    NONE = auto()
    SOME = auto()
    """It takes a few items, and may mean to leave the others for later."""
    ALL = auto()


class Reuse(NamedTuple):
    name: str
    """The first variable that holds the iterator."""
    place: Place
    """The use that gets no items."""
    needs_iterator: bool
    """Whether something calls `next` on it, which a list would not allow."""


class Iterators:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._objects = model.analysis(Objects)

    def is_over_parameters(self, node: cst.BaseExpression) -> bool:
        """Whether an expression of any file may be `module.parameters()`, or an iterator that draws on one."""
        home = self._model.file_of(node)
        if not isinstance(node, cst.GeneratorExp) and not home.call_to(node, LAZY):
            return self._lists_parameters(node)
        if not any(map(home.tree.calls_named, PARAMETER_ITERATORS)):
            return False
        clauses = home.tree.nodes(cst.CompFor, node) if isinstance(node, cst.GeneratorExp) else ()
        drawn_on = [clause.iter for clause in clauses] or [node]
        return any(home.flow.depends_on(iterable, self._lists_parameters) for iterable in drawn_on)

    def helper_calls_behind(self, parameters: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
        """The calls of helpers, in any file, that make and return an iterator which gets to an expression."""
        sources = self._model.flow.sources(parameters)
        for call in dict.fromkeys(call_path(source)[0] for source in sources if source.frame):
            made = [source for source in self._model.flow.sources(call) if not nodes.is_none(source.node)]
            is_own = made and self._model.tree.has(call) and all(source.frame for source in made)
            if is_own and all(self.is_over_parameters(source.node) for source in made):
                yield call

    def reuse(self, maker: cst.BaseExpression) -> Reuse | None:
        """The first use that comes after another has taken all the items."""
        search = self._model.flow.forward(maker, callers=False)
        uses: dict[Place, Consumption] = {}
        for place in search:
            if not place.path and (taken := self._consumption(place)) is not Consumption.NONE:
                search.prune()
                if self._has_only(place, maker) and not self._is_for_a_sequence(place):
                    uses[place] = taken
        stepped = [use for use in uses if self._name_of_call_given(use) == "builtins.next"]
        drains = [use for use, taken in uses.items() if taken is Consumption.ALL and not self._is_deferred(use)][
            :_MOST_USES
        ]
        later = [use for use in uses if use not in stepped and _variables_on(use)][:_MOST_USES]
        aliases = {store.binding for store in search.stores}
        for first in drains:
            for second in later:
                if self._follows(first, second, maker, aliases):
                    return Reuse(_variables_on(second)[-1].name, second, bool(stepped))
        return None

    def _is_for_a_sequence(self, use: Place) -> bool:
        """Whether it runs only under a test such as `isinstance(params, list)`, which an iterator fails."""
        home, name = self._model.file_of(use.node), nodes.dotted(use.node)
        tests = (home.call_to(test, "builtins.isinstance") for test, holds in home.guards.around(use.node) if holds)
        own = (test for test in tests if test and name and nodes.dotted(test.value(None, 0)) == name)
        kinds = ({word.value for word in home.tree.nodes(cst.Name, test.node.args[-1])} for test in own)
        return any(kind <= _SEQUENCES for kind in kinds)

    def _is_deferred(self, use: Place) -> bool:
        """Whether it is in a lambda that may never be called, such as one in a table of optimizers."""
        home = self._model.file_of(use.node)
        function = home.scopes.function_around(use.node)
        is_called = use.frame is not None and use.frame.callee.function is function
        return isinstance(function, cst.Lambda) and not is_called and not runs_for_each_item(home, use.node)

    def _has_only(self, use: Place, maker: cst.BaseExpression) -> bool:
        """What comes out of a collection, or out of another method's attribute, may be another iterator each time."""
        trail = list(use.trail())
        if not any(place.path for place in trail):
            return True
        if runs_for_each_item(self._model, maker):
            return False
        outermost = call_path(use)[0]
        if not all(self._model.tree.is_inside(outermost, loop) for loop in self._model.loops.loops_around(maker)):
            return False
        ours = {source.node for source in self._model.flow.sources(maker)}
        return {source.node for source in self._model.flow.sources(beside(use, use.node))} <= ours

    def _follows(self, first: Place, second: Place, maker: cst.BaseExpression, aliases: set[Binding]) -> bool:
        rebindings = [
            other.node
            for variable in (*_variables_on(first)[:1], *_variables_on(first)[-1:])
            for other in variable.scope.bindings.get(variable.name, ())
            if other not in aliases or other.value is maker
        ]
        if first is second:
            return any(self._is_repeated(node, maker, rebindings) for node in call_path(first))
        parting = zip(call_path(first), call_path(second), strict=False)
        earlier, later = next(((ours, theirs) for ours, theirs in parting if ours is not theirs), (None, None))
        if earlier is None or later is None:
            return False
        home = self._model.file_of(earlier)
        graph, step = home.cfg.locate(earlier)
        if any(home.cfg.locate(node)[1] is step for node in self._beside(earlier, rebindings)):
            return False
        if not self._beside(earlier, [later]):
            # What is used up where it is made is empty in every other function.
            is_only_value = len(self._model.file_of(later).bindings(later)) == 1
            return is_only_value and bool(self._beside(earlier, [maker]))
        if home.guards.exclude_each_other(earlier, later):
            return False
        if home.cfg.locate(later) == (graph, step):
            return home.tree.precedes(earlier, later)
        return home.loops.follows(earlier, later, self._beside(earlier, [maker, *rebindings]))

    def _is_repeated(self, node: cst.BaseExpression, maker: cst.BaseExpression, rebindings: list[cst.CSTNode]) -> bool:
        home, barriers = self._model.file_of(node), self._beside(node, [maker, *rebindings])
        if any(home.cfg.locate(barrier)[1] is home.cfg.locate(node)[1] for barrier in barriers):
            return False
        if runs_for_each_item(home, node):
            return True
        loops = home.loops.loops_around(node)
        return bool(loops) and home.cfg.can_reach(node, node, barriers) and not may_run_once(home, node, loops[0])

    def _beside(self, node: cst.CSTNode, others: list[cst.CSTNode]) -> list[cst.CSTNode]:
        """Those of `others` that are in the same control flow graph."""
        home = self._model.file_of(node)
        graph = home.cfg.locate(node)[0]
        return [other for other in others if home.tree.has(other) and home.cfg.locate(other)[0] is graph]

    def _consumption(self, use: Place) -> Consumption:
        """How much of an iterator the code around an expression takes."""
        if (wrapper := self._wrapper(use)) is None:
            return self._taken_at_once(use)

        def wrappers(place: Place) -> list[Place]:
            return [] if place.path else list(filter(None, [self._wrapper(place)]))

        places = (place for place in self._model.flow.forward(wrapper, through=wrappers) if not place.path)
        taken = (self._taken_at_once(place) for place in places if self._wrapper(place) is None)
        return max(taken, default=Consumption.NONE)

    def _wrapper(self, use: Place) -> Place | None:
        """The lazy iterator that is made over it."""
        home = self._model.file_of(use.node)
        parent, call = home.tree.parent(use.node), home.tree.call_given(use.node)
        if isinstance(parent, cst.CompFor) and isinstance(outer := home.tree.parent(parent), cst.GeneratorExp):
            return beside(use, outer)
        name = self._name_of_call_given(use)
        if call is None or name not in LAZY or name in _TAKE_SOME:
            return None
        if name == "builtins.zip" and use.node is not call.args[0].value:
            leaders = self._model.flow.sources(beside(use, call.args[0].value))
            return beside(use, call) if any(self.is_over_parameters(leader.node) for leader in leaders) else None
        return beside(use, call)

    def _taken_at_once(self, use: Place) -> Consumption:
        home = self._model.file_of(use.node)
        match parent := home.tree.parent(use.node):
            case cst.For():
                breaks = home.tree.walk(parent.body, cst.Break, nested=False)
                stops_early = any(home.loops.loops_around(jump)[0] is parent for jump in breaks)
                returns = any(home.tree.walk(parent.body, cst.Return, nested=False))
                return Consumption.SOME if stops_early or returns else Consumption.ALL
            case cst.CompFor() | cst.StarredElement() | cst.From() | cst.Arg(star="*"):
                return Consumption.ALL
            case cst.ComparisonTarget(operator=cst.In() | cst.NotIn()):
                return Consumption.ALL
            case cst.DictElement() if nodes.string_value(parent.key) == "params":
                return Consumption.ALL
            case cst.Arg() if call := home.tree.call_given(use.node):
                name = self._name_of_call_given(use)
                if name in _TAKE_SOME or name == "builtins.zip":
                    return Consumption.SOME
                is_group = name == "builtins.dict" and nodes.last_name(parent.keyword) == "params"
                is_passed_on = home.flow.goes_on(use.node) and not is_group
                if not (is_passed_on or name in _LOOK_ONLY or nodes.last_name(call.func) in ("append", "format")):
                    return Consumption.ALL
        return Consumption.NONE

    def _name_of_call_given(self, use: Place) -> str | None:
        home = self._model.file_of(use.node)
        call = home.tree.call_given(use.node)
        return home.names.qualified(call.func) if call else None

    def _lists_parameters(self, node: cst.BaseExpression) -> bool:
        if not isinstance(node, cst.Call) or not isinstance(node.func, cst.Attribute):
            return False
        method, home = node.func.attr.value, self._model.file_of(node)
        if method not in PARAMETER_ITERATORS or not self._model.analysis(Actions).is_torch:
            return False
        return not any(
            owner.cls and (owner.cls.defines(method) or not (owner.is_module or owner.cls.has_unknown_base))
            for owner in home.values.of(node.func.value).of_kind(Instance)
        )


def _variables_on(use: Place) -> list[Binding]:
    """The variables that the iterator came through, the last first."""
    return [place.binding for place in use.trail() if place.binding]
