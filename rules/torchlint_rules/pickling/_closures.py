"""The attributes in which a module's `__init__` leaves a lambda or a nested function, wherever that was made.

    def scaled(factor):
        return lambda x: x * factor
    class Net(nn.Module):
        def __init__(self):
            self.block = Apply(scaled(2))    # `Net` keeps it, in `self.block`

Only the first module to keep it counts, and not the modules that then hold that one.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import pickling
from torchlint.semantic.dataflow.search import Place, Search, Store
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.resolve.classes import Method
from torchlint.semantic.resolve.functions import named_class
from torchlint_rules.pickling._escapes import Start, follow_function
from torchlint_rules.pickling._feasibility import is_feasible

_COPY_HOOKS = (pickling.GETSTATE, *pickling.REDUCERS)


class KeptClosure(NamedTuple):
    initialiser: Method
    attribute: str | None
    """None if its name is computed."""
    statement: cst.CSTNode


def modules_keeping(model: SemanticModel, start: Start, came_by: Sequence[cst.CSTNode]) -> Iterator[KeptClosure]:
    """One for each of this file's classes. `came_by` is the flow path from `start` back to the function."""
    search = follow_function(model, start, fields=False, skip=lambda place: _ends_the_search(model, place)).run()
    kept: set[Place] = set()
    initialisers: set[Method] = set()
    for write in search.writes:
        initialiser = _initialiser_of(model, write)
        trail = list(write.place.trail())
        if initialiser is None or not kept.isdisjoint(trail) or _is_overwritten(model, write, search):
            continue
        here = next((place for place in trail if place.frame is None and model.tree.has(place.node)), None)
        if here is None or not is_feasible(model, [*(place.node for place in trail), *came_by]):
            continue
        kept.add(write.place)
        if initialiser not in initialisers and not initialiser.owner.defines(*_COPY_HOOKS):
            initialisers.add(initialiser)
            name = write.path[0].name
            yield KeptClosure(initialiser, name if isinstance(name, str) else None, model.tree.statement_of(here.node))


def _ends_the_search(model: SemanticModel, place: Place) -> bool:
    """At a new object that made the function itself, or that says how it is pickled."""
    home = model.file_of(place.node)
    cls = named_class(home, place.node.func) if place.path and isinstance(place.node, cst.Call) else None
    if cls is None:
        return False
    was_given = any(home.tree.is_inside(earlier.node, place.node) for earlier in place.trail() if earlier is not place)
    return not was_given or cls.defines(*_COPY_HOOKS)


def _initialiser_of(model: SemanticModel, write: Store) -> Method | None:
    """The module's `__init__` whose `self` is written into, unless its caller passed the function in."""
    function = write.binding.scope.node
    if not write.binding.is_receiver or not isinstance(function, cst.FunctionDef) or not model.tree.has(function):
        return None
    method, frame = model.classes.method(function), write.place.frame
    if method is None or method.name != "__init__" or not method.owner.is_module:
        return None
    is_passed_in = frame is not None and any(outer.callee.function is function for outer in frame.chain())
    return None if is_passed_in or write.path[0].kind is not KeyKind.FIELD else method


def _is_overwritten(model: SemanticModel, write: Store, search: Search) -> bool:
    variables = model.file_of(write.place.node).variables
    return any(
        not variables.uses(binding) and binding not in variables.at_end(binding.scope, binding.name).bindings
        for binding in (store.binding for store in search.stores if store.place is write.place)
        if isinstance(binding.node, cst.Attribute) and binding.value is write.place.node
    )
