"""What a function in another file makes and hands back.

A rule starts at the rare thing, such as a lambda or a layer's construction, and searches forwards. If that stands in an
imported helper, the rule starts at the call instead, and reports there: a file's findings never lie in another file.

    make_blocks(depth)    # returns `[nn.Linear(4, 4) for _ in range(depth)]`: the `nn.Linear`, under the path (item,)
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import libcst as cst

from torchlint.semantic.dataflow.flow import ValueFlow
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.infer.values import AbstractValue, Instance
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import Callee
from torchlint.semantic.resolve.names import IN_FILE

F = TypeVar("F", bound=ResolvedFile)


class Produced(NamedTuple):
    source: Place
    """The expression that makes it, in another file."""
    start: Place
    """The call, with the path at which its result holds it: where a forward search starts."""


def produced_by(file: ResolvedFile, call: cst.Call) -> list[Produced]:
    """Empty for a call of this file's own function, whose body the rule sees anyway, and for a class."""
    callees = file.analysis(Solver).calls.callees(call).all
    if not any(callee.gives_result and not file.tree.has(callee.function) for callee in callees):
        return []

    def is_back_here(place: Place) -> bool:
        return place.previous is not None and file.tree.has(place.node)

    sources = file.analysis(ValueFlow).sources(call, into_containers=True, skip=is_back_here)
    return [Produced(source, Place(call, source.within)) for source in sources if not file.tree.has(source.node)]


def holds_for_a_callee(file: F, name: str, test: Callable[[F, Function], bool]) -> bool | None:
    """For a fact: whether a function that calling `name` may run passes a test. None if it may be an object."""
    values = values_named(file, name)
    if not values or any(isinstance(value, Instance) for value in values):
        return None
    return any(test(file.file_of(callee.function), callee.function) for callee in values.of_kind(Callee))


def values_named(file: ResolvedFile, name: str) -> AbstractValue:
    """For a fact: the value of a module-level name, or of an attribute of a class or an object there."""
    solver, (owner, _, member) = file.analysis(Solver), name.rpartition(".")
    if not owner:
        return AbstractValue.union(map(solver.of_binding, file.definitions(name)))
    if cls := file.classes.named(f"{file.path}{IN_FILE}{owner}"):
        return solver.attributes.in_class(cls, member)
    return AbstractValue.union(solver.attributes.of(made, member) for made in values_named(file, owner).every(Instance))
