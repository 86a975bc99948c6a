"""One search of the value-flow graph, forwards or backwards.

It keeps two stacks in balance. The access path matches each take with a put, and the call string matches each return
with its call, so two uses of one helper aren't mixed up. Where the call string is empty, any caller in the function's
own file will do.

This is a may analysis: a place that it finds has the value on some path. It takes no notice of conditions. Each search
has a budget of its own, so its answer doesn't depend on other searches. Only a *complete* one can show that something
never happens.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import libcst as cst

from torchlint.semantic.dataflow.edges import Contents, Edge, Move, Path, Result, Route, Step, Vertex, anchor_of
from torchlint.semantic.dataflow.graph import FlowGraph
from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import is_super

BUDGET = 2000
_LONGEST_PATH = 6
_NO_EXPRESSIONS = (Binding, Contents, Result)
_PLAIN = Route.PLAIN  # Looking up a member of an enum is slow.


@dataclass(eq=False, slots=True)
class Place:
    """An expression, in any file, that has the value. It is never changed, but freezing it would cost time."""

    node: cst.BaseExpression
    path: Path = ()
    """Where the value lies in what the expression has. It is empty if the expression has the value itself."""
    frame: Frame | None = None
    label: Hashable = None
    """What the client wants to carry along. Places with different labels are searched apart."""
    previous: Place | None = field(default=None, repr=False)
    binding: Binding | None = None
    """The variable through which the value came from `previous`, if it did."""
    within: Path = ()
    """For a backward search into containers: where this lies in the value that the search started from."""

    def then(self, node: cst.BaseExpression, path: Path | None = None) -> Place:
        """The place for a step of the client's own, to an expression in the same function."""
        return Place(node, self.path if path is None else path, self.frame, self.label, self, None, self.within)

    def labelled(self, label: Hashable) -> Place:
        return replace(self, label=label)

    def trail(self) -> Iterator[Place]:
        """The way that the search came, from here back to its start."""
        place: Place | None = self
        while place:
            yield place
            place = place.previous


class Options(NamedTuple):
    through: Callable[[Place], Iterable[Place | cst.BaseExpression]] | None = None
    """Further steps from a place, such as into what is computed from it."""
    skip: Callable[[Place], bool] | None = None
    """Places to leave out, with all that lies only behind them."""
    wrappers: bool = False
    """Whether `DDP(model)`, `model.to(device)`, `prepare(model)` and `wrapped.module` count as the model."""
    callers: bool = True
    """Whether to go on to a function's callers, where the search didn't come from one."""
    fields: bool = True
    """Whether to go between the stores and reads of `self.x` in different methods."""
    into_containers: bool = False
    """Backwards: whether to go on from a container to all that it holds."""
    later_writes: bool = True
    """With that: whether to look for what is written into the container after it is made, which is costly."""
    expects: Callable[[Place], bool] | None = None
    """Backwards: a test that all sources should pass. The search ends, incomplete, at the first that doesn't."""
    budget: int = BUDGET


class Store(NamedTuple):
    """A variable or attribute that comes to hold the value."""

    binding: Binding
    path: Path
    place: Place
    """The last expression before it."""


class Source(NamedTuple):
    """Where a backward search ends: at what makes the value, or at what hides where it comes from."""

    place: Place
    identity: Hashable
    """Equal for two sources that are the same object: one site in one frame, or one part of one parameter."""


@dataclass(eq=False, slots=True)
class _State:
    vertex: Vertex
    path: Path
    frame: Frame | None
    within: Path
    place: Place
    """The last expression: `vertex`, if that is one."""
    whole: Place
    """Backwards: the last expression that had the value itself, and no container of it."""
    binding: Binding | None


class Search:
    """Iterate over it for each place, nearest first. It does only as much work as the iteration asks for."""

    def __init__(self, file: ResolvedFile, starts: Iterable[Place], options: Options, *, forwards: bool) -> None:
        self.is_complete = True
        """Once the iteration has ended: whether no limit cut the search short."""
        self.stores: list[Store] = []
        self.writes: list[Store] = []
        """The variables into whose object the value is put: `self`, for `self.layers.append(value)`."""
        self.sources: list[Source] = []
        self._file = file
        self._options = options
        self._forwards = forwards
        self._pending: deque[_State] = deque()
        self._seen: set[Hashable] = set()
        self._is_pruned = False
        self._unpacking: dict[Place, bool] = {}
        """The expressions that take the value out of something, and whether it was found there."""
        for start in starts:
            self.add(start)

    def add(self, place: Place) -> None:
        """Search from one more place."""
        whole = (
            place
            if not place.path or place.previous is None
            else next(earlier for earlier in place.trail() if not earlier.path or not earlier.previous)
        )
        self._queue(_State(place.node, place.path, place.frame, place.within, place, whole, None))

    def add_variable(self, binding: Binding) -> None:
        """Search from the target of an assignment: backwards, to its value and to all that is written into that."""
        assert isinstance(binding.node, cst.BaseExpression)
        place = Place(binding.node)
        self._queue(_State(binding, (), None, (), place, place, binding))

    def prune(self) -> None:
        """Go no further from the place that the iteration has just given."""
        self._is_pruned = True

    def run(self) -> Search:
        deque(self, maxlen=0)
        return self

    def __iter__(self) -> Iterator[Place]:
        through = self._options.through
        while self._pending:
            state = self._pending.popleft()
            if state.vertex is state.place.node:
                self._is_pruned = False
                yield state.place
                if self._is_pruned:
                    continue
                for further in through(state.place) if through else ():
                    self.add(further if isinstance(further, Place) else state.place.then(further))
            elif self._forwards and type(state.vertex) is Binding:
                self.stores.append(Store(state.vertex, state.path, state.place))
            elif self._forwards and type(state.vertex) is Contents:
                self.writes.append(Store(state.vertex.binding, state.path, state.place))
            for edge in self._edges_out(state) if self._forwards else self._edges_in(state):
                self._follow(state, edge)
        self.sources += (
            Source(place, (place.node, place.frame)) for place, found in self._unpacking.items() if not found
        )
        self._unpacking.clear()

    def _queue(self, state: _State) -> None:
        asker = state.whole.node if state.path and not self._forwards else None
        key = (state.vertex, state.path, state.frame, state.place.label, state.within, asker)
        skip = self._options.skip
        if key in self._seen or (skip and state.vertex is state.place.node and skip(state.place)):
            return
        if len(self._seen) >= self._options.budget or len(state.path) + len(state.within) > _LONGEST_PATH:
            self.is_complete = False
            return
        self._seen.add(key)
        self._pending.append(state)

    def _edges_out(self, state: _State) -> Iterator[Edge]:
        vertex = state.vertex
        file = self._file.file_of(anchor_of(vertex))
        yield from file.analysis(FlowGraph).out_of(vertex)
        function = vertex.function if type(vertex) is Result else None
        if type(vertex) is Contents and type(vertex.binding.node) is cst.Param:
            function = _function_of(vertex.binding)
        if function:
            # A closure hands what it has captured back to the function around it, which is no caller of the start's.
            is_closure = not self._options.callers and file.scopes.function_around(function) is not None
            captures = is_closure and not all(file.tree.is_inside(at.node, function) for at in state.place.trail())
            edges = self._across_callers(file, function, state.frame, any_caller=captures)
            yield from (edge for edge in edges if edge.source == vertex)

    def _edges_in(self, state: _State) -> list[Edge]:
        vertex, options = state.vertex, self._options
        if type(vertex) is Contents and not (state.path or options.later_writes):
            return []
        file = self._file.file_of(state.place.node if vertex is state.place.node else anchor_of(vertex))
        graph, key = file.analysis(FlowGraph), state.path[-1] if state.path else None
        if type(vertex) is Contents and len(state.path) == 1 and key and key.kind is KeyKind.FIELD and key.name:
            edges, is_closed, is_new = graph.into_field(vertex, str(key.name))
        else:
            edges, is_closed, is_new = graph.into(vertex)
        if type(vertex) is Binding and type(vertex.node) is cst.Param:
            passed = [
                edge for edge in self._across_callers(file, _function_of(vertex), state.frame) if edge.target is vertex
            ]
            edges, is_closed = [*edges, *passed], bool(passed)
        if edges and edges[-1].route is Route.OWN_FIELD:
            is_known = self._knows_receiver(file, state)
            edges = [edge for edge in edges if edge.route is not (Route.CLASS_FIELD if is_known else Route.OWN_FIELD)]
            is_closed |= is_known
        followed = [edge for edge in edges if edge.route is _PLAIN or self._allows(edge)] if edges else edges
        is_source = not is_closed or len(followed) < len(edges) or (is_new and not state.path)
        if is_source and not (state.path and _is_none(vertex)):
            self._unpacking[state.whole] = True
            self.sources.append(Source(state.whole, self._identity(file, state)))
            if options.expects and not options.expects(state.whole):
                self.is_complete = False
                self._pending.clear()
                return []
        return followed if state.path or not is_new or options.into_containers else []

    def _allows(self, edge: Edge) -> bool:
        if edge.route is Route.WRAPPER:
            return self._options.wrappers
        return self._options.fields or edge.route is not Route.CLASS_FIELD

    def _across_callers(
        self, file: ResolvedFile, function: Function, frame: Frame | None, *, any_caller: bool = False
    ) -> Iterator[Edge]:
        if frame and frame.callee.function is function:
            calls = [(frame.call, frame.callee)]
        else:
            calls = file.analysis(Solver).calls.callers(function) if any_caller or self._options.callers else []
        for call, callee in calls:
            yield from file.file_of(call).analysis(FlowGraph).across(call, callee)

    def _follow(self, state: _State, edge: Edge) -> None:
        moved = self._moved(state, edge.steps) if edge.steps else (state.path, state.within)
        if moved is None or (edge.route is not _PLAIN and not self._allows(edge)):
            return
        path, within = moved
        vertex = edge.target if self._forwards else edge.source
        frame = state.frame
        if edge.crossing and edge.crossing.enters == self._forwards:
            frame = self._file.analysis(Solver).calls.enter(edge.crossing.call, edge.crossing.callee, frame)
            if frame is None:
                self.is_complete &= state.frame is not None and any(
                    outer.callee.function is edge.crossing.callee.function for outer in state.frame.chain()
                )
                return
        elif frame:
            returns = edge.crossing is not None and edge.crossing.call is frame.call
            frame = self._unwound(frame.caller if returns else frame, vertex)
        place, whole = state.place, state.whole
        if not self._forwards and bool(path) != bool(state.path):
            self._unpacking[whole] = self._unpacking.get(whole, False) or not path
        if isinstance(vertex, _NO_EXPRESSIONS):
            binding = vertex if type(vertex) is Binding else state.binding
            self._queue(_State(vertex, path, frame, within, place, whole, binding))
        else:
            place = Place(vertex, path, frame, place.label, place, state.binding, within)
            self._queue(_State(vertex, path, frame, within, place, whole if path else place, None))

    def _moved(self, state: _State, steps: tuple[Step, ...]) -> tuple[Path, Path] | None:
        """The access path after an edge's steps. None if they are about another part of the object."""
        path, within = state.path, state.within
        pushes = Move.PUT if self._forwards else Move.TAKE
        for move, key in steps if self._forwards else reversed(steps):
            if move is pushes and key:
                path = (key, *path)
            elif path and (key is None or key.may_equal(path[0])):
                path = path if move is Move.KEEP else path[1:]
            elif not path and self._options.into_containers and not self._forwards:
                within = (*within, key) if move is Move.PUT and key else within
            else:
                return None
        return path, within

    def _unwound(self, frame: Frame | None, vertex: Vertex) -> Frame | None:
        """A variable of an outer scope, or an attribute, takes the value out of the running functions."""
        node = anchor_of(vertex)
        tree = self._file.file_of(node).tree
        while frame and not tree.is_inside(node, frame.callee.function):
            frame = frame.caller
        return frame

    def _knows_receiver(self, file: ResolvedFile, state: _State) -> bool:
        """Whether `self` leads back to a plain object that a caller names. A module's class says more of it."""
        for frame in state.frame.chain() if state.frame else ():
            receiver = frame.callee.receiver_in(frame.call)
            if receiver is None or is_super(receiver) or (frame.callee.receiver and frame.callee.receiver.is_module):
                return False
            if not file.file_of(receiver).classes.class_of_self(receiver):
                return True
        return False

    def _identity(self, file: ResolvedFile, state: _State) -> Hashable:
        if type(state.vertex) not in (cst.Name, cst.Attribute, Binding):
            return state.vertex, state.frame, state.path
        own = file.classes.own_attribute(state.vertex) if isinstance(state.vertex, cst.Attribute) else None
        if own:
            return next(cls.name for cls in reversed(own[0].mro) if not cls.is_outside), own[1], state.path
        if isinstance(state.vertex, Binding) and state.vertex.is_receiver:
            return state.vertex.scope.parent, state.path
        if isinstance(state.vertex, cst.Name | cst.Attribute) and (name := file.names.qualified(state.vertex)):
            return name, state.path
        if isinstance(state.vertex, cst.Name) and not file.bindings(state.vertex):  # As after a star import.
            return file.path, state.vertex.value, state.path
        return state.vertex, state.frame, state.path


def _function_of(parameter: Binding) -> Function:
    function = parameter.scope.node
    assert isinstance(function, cst.FunctionDef | cst.Lambda)
    return function


def _is_none(vertex: Vertex) -> bool:
    return isinstance(vertex, cst.Name) and vertex.value == "None"
