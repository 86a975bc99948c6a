"""The questions that rules ask about value flow.

    act = lambda t: t * 2
    options = {"act": same(act)}
    self.act = options["act"]    # `forward` from the lambda comes here, and `sources` of this is the lambda

Both follow the very object: through variables, containers, objects' fields, helpers and other files, but not into what
is computed from it. A client adds such steps with `through`. `search` says how exact the answers are.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import TYPE_CHECKING, TypedDict

import libcst as cst

from torchlint.knowledge import layers
from torchlint.semantic.dataflow.edges import OPAQUE, anchor_of
from torchlint.semantic.dataflow.graph import FlowGraph
from torchlint.semantic.dataflow.search import Options, Place, Search, Source
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.infer.values import BOTTOM, UNKNOWN, AbstractValue, Instance, Primitive
from torchlint.semantic.resolve.file import ResolvedFile

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MOST_DEPENDENCIES = 40

Start = cst.BaseExpression | Place
_Test = Callable[[cst.BaseExpression], bool]


class _Options(TypedDict, total=False):
    """See `search.Options`."""

    through: Callable[[Place], Iterable[Place | cst.BaseExpression]]
    skip: Callable[[Place], bool]
    wrappers: bool
    callers: bool
    fields: bool
    into_containers: bool
    later_writes: bool
    expects: Callable[[Place], bool]
    budget: int


class ValueFlow:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file
        self._known_sources: dict[tuple[cst.BaseExpression, bool], list[Place]] = {}

    def forward(self, start: Start | Binding, **options: Unpack[_Options]) -> Search:
        """The places that a value, or that of a variable or a `def`, may get to. An expression is the first itself."""
        if isinstance(start, Binding):
            starts = [Place(read, binding=start) for read in self._file.file_of(start.node).reads(start)]
        else:
            starts = [_place(start)]
        return Search(self._file, starts, Options(**options), forwards=True)

    def backward(self, start: Start | Binding, **options: Unpack[_Options]) -> Search:
        """The places that a value may have come by. Unless `callers` is given, the search ends at a parameter."""
        options.setdefault("callers", False)
        search = Search(self._file, [], Options(**options), forwards=False)
        if isinstance(start, Binding):
            search.add_variable(start)
        else:
            search.add(_place(start))
        return search

    def sources(self, start: Start, **options: Unpack[_Options]) -> list[Place]:
        """The expressions, in any file, that make the value or hide where it comes from. There is at least one.

        `x` is its own source if it is a parameter, and so is `x[0]`. An incomplete search adds the start, so that
        a claim about all sources fails.
        """
        if isinstance(start, Place) or options.keys() - {"fields"}:
            return self._places_of_sources(_place(start), options)
        key = (start, options.get("fields", True))
        if key not in self._known_sources:
            self._known_sources[key] = self._places_of_sources(Place(start), options)
        return list(self._known_sources[key])

    def only_comes_from(self, start: Start, accepts: Callable[[Place], bool], **options: Unpack[_Options]) -> bool:
        """Whether all its sources pass a test. It is quicker than `sources`, since it stops at one that doesn't."""
        if self._is_its_own_source(place := _place(start), options):
            return accepts(place)
        accepts = options["expects"] = cache(accepts)  # The search misses sources that show only at its end.
        search = self.backward(place, **options).run()
        sources = [source.place for source in search.sources]
        return search.is_complete and all(map(accepts, sources or [place]))

    def origins(self, node: cst.BaseExpression, *, through_attributes: bool = True) -> list[cst.BaseExpression]:
        """The sources, as far as they lie in this file. For one in another, the expression here that brings it."""
        found = map(self.in_this_file, self.sources(node, fields=through_attributes))
        return list(dict.fromkeys(place.node for place in found))

    def value_at_sources(self, node: cst.BaseExpression, frame: Frame | None = None) -> AbstractValue:
        """Like `values.of`, but where that is vague, what this file's calls and constructions give counts as all."""
        solver = self._file.analysis(Solver)
        value = solver.of(node, frame)
        if Primitive.UNKNOWN not in value and all(
            instance.name != layers.MODULE for instance in value.of_kind(Instance)
        ):
            return value
        sources = self.sources(Place(node, frame=frame), callers=True, wrappers=True)
        found = solver.adopted(AbstractValue.union(solver.beside(at.node).of(at.node, at.frame) for at in sources))
        return value if found in (UNKNOWN, BOTTOM) else found

    def literal(self, start: Start | None, **options: Unpack[_Options]) -> object:
        """Like `nodes.literal`, for a value that is the same constant at all its sources, in any file."""
        if start is None:
            return ...
        solver, found = self._file.analysis(Solver), list[AbstractValue]()

        def is_literal(source: Place) -> bool:
            found.append(solver.beside(source.node).of(source.node, source.frame))
            return not found[-1] or found[-1].literal is not None or found[-1].is_just(Primitive.NONE)

        if not self.only_comes_from(start, is_literal, **options):
            return ...
        value = AbstractValue.union(found)
        return None if value.is_just(Primitive.NONE) else ... if value.literal is None else value.literal

    def identities(self, node: cst.BaseExpression, frame: Frame | None = None) -> frozenset[Hashable]:
        """A token for each object that `node` may be, or be a wrapper of. Aliases share one, whatever their names."""
        sources = self._sources(Place(node, frame=frame), {"wrappers": True})
        return frozenset(source.identity for source in sources if getattr(source.place.node, "value", "") != "None")

    def in_this_file(self, place: Place) -> Place:
        """The place itself, or else the last one on its trail that is in this file and has the value as it has."""
        here = [earlier for earlier in place.trail() if self._file.tree.has(earlier.node)]
        return next((earlier for earlier in here if not earlier.path), here[0])

    def goes_on(self, node: cst.BaseExpression, *, wrappers: bool = False) -> bool:
        """Whether the code around an expression hands its value to a variable, container or function that is seen."""
        edges = self._file.file_of(anchor_of(node)).analysis(FlowGraph).out_of(node)
        return any(edge.carries_whole and (wrappers or not edge.is_wrapper) for edge in edges)

    def depends_on(self, node: cst.BaseExpression, accepts: _Test, skip: _Test | None = None) -> bool:
        """Whether an expression that `accepts` is a part of `node`, or of the origins of its variables.

        The parts that `skip` accepts don't count, and neither do their origins.
        """
        tree, seen, pending = self._file.tree, {id(node)}, [node]
        while pending and len(seen) < _MOST_DEPENDENCIES:
            for part in tree.walk(pending.pop(), cst.BaseExpression):  # type: ignore[type-abstract]
                if accepts(part) and not (skip and skip(part)):
                    return True
                if self._stands_alone(part) and not (skip and skip(part)):
                    fresh = [origin for origin in self.origins(part) if origin is not part and id(origin) not in seen]
                    seen.update(map(id, fresh))
                    pending += fresh
        return False

    def _places_of_sources(self, start: Place, options: _Options) -> list[Place]:
        if self._is_its_own_source(start, options):
            return [start]
        return list(dict.fromkeys(source.place for source in self._sources(start, options)))

    def _is_its_own_source(self, start: Place, options: _Options) -> bool:
        """As a literal or a library's result is, which needs no search."""
        is_plain = not start.path and "through" not in options
        return is_plain and self._file.file_of(start.node).analysis(FlowGraph).into(start.node) is OPAQUE

    def _sources(self, start: Place, options: _Options) -> list[Source]:
        search = self.backward(start, **options).run()
        is_answered = search.is_complete and search.sources
        return search.sources if is_answered else [*search.sources, Source(start, (start.node, start.frame))]

    def _stands_alone(self, node: cst.BaseExpression) -> bool:
        """Whether it is a variable whose own value is read, and not the owner of an attribute or a callee."""
        if not isinstance(node, cst.Name | cst.Attribute):
            return False
        is_owner = isinstance(self._file.tree.parent(node), cst.Attribute | cst.Subscript | cst.Call)
        return not is_owner and self._file.scopes.is_read(node)


def _place(start: Start) -> Place:
    return start if isinstance(start, Place) else Place(start)
