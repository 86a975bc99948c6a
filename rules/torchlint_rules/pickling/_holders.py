"""Where a value that can't be pickled ends up, wherever it was made.

    self.block = Apply(scaled(2))          # in a module's or dataset's method: it is *kept*, in `self.block`
    pool.map(scaled(2), rows)              # it is *sent*
    return Compose([Lambda(scaled(2))])    # a module, dataset or transform is *built* with it, and handed on

Only the first object to keep it counts, and not those that then hold that one.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import pickling
from torchlint.knowledge.pickling import Copy
from torchlint.semantic.dataflow.search import Place, Store
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.resolve.classes import Class, Method
from torchlint.semantic.resolve.functions import is_super, named_class
from torchlint.syntax import nodes
from torchlint_rules.pickling._copiers import Copying, copying_of, has_workers, loader_made_by
from torchlint_rules.pickling._copying import Copies
from torchlint_rules.pickling._datasets import builds_data_pipeline, is_sent_to_workers
from torchlint_rules.pickling._escapes import Start, follow_function, is_in_an_object
from torchlint_rules.pickling._feasibility import is_feasible
from torchlint_rules.pickling._instances import Layout

PICKLING = (Copy.PICKLE, Copy.BY_WORKERS)

_INITIALISERS = ("__init__", "__post_init__")
_PACKAGES = frozenset(
    name.partition(".")[0] for name in (*pickling.COPIERS, *pickling.SPAWNERS, *pickling.POOLS, *pickling.DATA_PACKAGES)
) - {"copy"}


class Kept(NamedTuple):
    method: Method
    attribute: str | None
    """None if its name is computed, or is a library's own."""
    statement: cst.CSTNode
    is_from_the_start: bool
    """Whether `__init__` leaves it there."""

    @property
    def target(self) -> str:
        return ".".join(filter(None, (self.method.self_name, self.attribute)))


def may_have_holders(model: SemanticModel) -> bool:
    """Whether the file may keep, send or build anything."""
    if not _PACKAGES.isdisjoint(model.tree.identifiers):
        return True
    return any(is_holder(model.classes.of(node)) for node in model.tree.nodes(cst.ClassDef))


def is_holder(cls: Class) -> bool:
    """Whether its instances are expected to pickle."""
    return cls.is_module or is_sent_to_workers(cls)


class Holders:
    def __init__(self, model: SemanticModel, start: Start, came_by: Sequence[cst.CSTNode] = ()) -> None:
        """`came_by` is the flow path from `start` back to what makes the value."""
        self._model = model
        self._came_by = came_by
        search = follow_function(model, start, fields=False, skip=self._ends_the_search)
        self.places, self._bound, self._writes = list(search), search.stores, search.writes

    @property
    def is_stored(self) -> bool:
        """Whether any object may come to hold it, feasibly or not."""
        return any(map(is_in_an_object, self.places)) or any(write.binding.is_receiver for write in self._writes)

    @property
    def is_returned(self) -> bool:
        """Whether a function of this file returns it."""
        return any(
            isinstance(self._model.tree.parent(place.node), cst.Return) and not place.frame for place in self.places
        )

    @cached_property
    def kept(self) -> list[Kept]:
        """One for each of this file's methods."""
        found: dict[Method, Kept] = {}
        places: set[Place] = set()
        for method, attribute, place in (*self._stores(), *self._library_stores()):
            here = self._last_in_this_file(place)
            if here is None or not places.isdisjoint(place.trail()) or not self._is_feasible(place):
                continue
            kept = Kept(method, attribute, self._model.tree.statement_of(here), self._is_from_the_start(method, place))
            if self._matters_to(method.owner, kept):
                places.add(place)
                if not Layout(self._model, method.owner).may_drop(attribute):
                    found.setdefault(method, kept)
        return list(found.values())

    @cached_property
    def sent(self) -> tuple[Copying, cst.BaseExpression] | None:
        """The call, in any file, that is surest to pickle it, and the expression here that leads to that."""
        found = [
            (copying, here)
            for place in self.places
            if (copying := copying_of(self._model, place)) and copying.kind in PICKLING
            if not (place.frame and copying.kind is Copy.PICKLE and _is_up_to_an_argument(self._model, copying.call))
            if (here := self._last_in_this_file(place)) and self._is_feasible(place) and not self._is_renamed(place)
        ]
        return min(found, key=lambda sending: sending[0].kind is not Copy.PICKLE, default=None)

    @cached_property
    def built(self) -> cst.Call | None:
        """The last call to wrap it before it is handed on."""
        if any(map(self._is_loaded_without_workers, self.places)):
            return None
        for place in filter(self._is_handed_on, self.places):
            if (builder := next(filter(self._builds_a_holder, place.trail()), None)) and self._is_feasible(place):
                return cst.ensure_type(builder.node, cst.Call)
        return None

    @cached_property
    def patched(self) -> cst.Attribute | None:
        """`module.forward`, where a function gives it to a module that it then returns."""
        model = self._model
        for store in self._bound:
            target, function = store.binding.node, store.binding.scope.node
            if store.path or store.place.frame or not model.tree.has(target) or not isinstance(target, cst.Attribute):
                continue
            if (
                target.attr.value == "forward"
                and isinstance(function, cst.FunctionDef)
                and not _is_undone(model, store.binding)
                and not _patches_a_class(store)
            ):
                owners = set(model.variables.bindings(target.value)) if isinstance(target.value, cst.Name) else set()
                results = (result for result in model.calls.returns(function) if isinstance(result, cst.Name))
                if any(owners.intersection(model.variables.bindings(result)) for result in results):
                    return target
        return None

    def _stores(self) -> Iterator[tuple[Method, str | None, Place]]:
        for write in self._writes:
            if (method := self._method_written_by(write)) and not self._is_overwritten(write):
                name = write.path[0].name
                yield method, name if isinstance(name, str) else None, write.place

    def _library_stores(self) -> Iterator[tuple[Method, None, Place]]:
        """A hook that is never removed, and what the `__init__` of a library's dataset is given."""
        model, tree = self._model, self._model.tree
        for place in self.places:
            call = tree.call_given(place.node) if place.frame is None else None
            method = model.classes.method_around(call) if call else None
            if call is None or method is None or not isinstance(call.func, cst.Attribute):
                continue
            if call.func.attr.value in pickling.HOOK_REGISTRARS and isinstance(tree.parent(call), cst.Expr):
                root = nodes.root_name(call)
                yield from [(method, None, place)] if root and model.classes.class_of_self(root) else ()
            elif is_super(call.func.value) and method.name == "__init__" and not model.calls.callees(call).all:
                yield from [(method, None, place)] if is_sent_to_workers(method.owner) else ()

    def _method_written_by(self, write: Store) -> Method | None:
        """The method whose `self` is written into, unless its caller passed the value in."""
        function, frame = write.binding.scope.node, write.place.frame
        if not write.binding.is_receiver or not self._model.tree.has(function):
            return None
        method = self._model.classes.method(cst.ensure_type(function, cst.FunctionDef))
        is_passed_in = frame is not None and any(outer.callee.function is function for outer in frame.chain())
        is_attribute = method is not None and method.self_name and write.path[0].kind is KeyKind.FIELD
        return method if is_attribute and not is_passed_in else None

    def _is_from_the_start(self, method: Method, place: Place) -> bool:
        here = self._last_in_this_file(place)
        if here and getattr(self._model.classes.method_around(here), "name", None) == "__getitem__":
            return False  # It only fills a container that `__init__` made.
        writers = (self._method_written_by(write) for write in self._writes if write.place is place)
        return any(writer and writer.name in _INITIALISERS for writer in (method, *writers))

    def _matters_to(self, cls: Class, kept: Kept) -> bool:
        """What a dataset sets up later, it sets up in the worker."""
        if cls.is_module or not kept.is_from_the_start:
            return cls.is_module
        return is_holder(cls) or self._model.analysis(Copies).call_copying(cls, PICKLING) is not None

    def _is_overwritten(self, write: Store) -> bool:
        return any(
            _is_undone(self._model.file_of(binding.node), binding)
            for binding in (store.binding for store in self._bound if store.place is write.place)
            if isinstance(binding.node, cst.Attribute) and binding.value is write.place.node
        )

    def _ends_the_search(self, place: Place) -> bool:
        """At a new object that says how it is pickled, whose own class has the finding, or that uses it at once."""
        home = self._model.file_of(place.node)
        if nodes.last_name(getattr(home.tree.parent(place.node), "keyword", None)) in pickling.CALLED_AT_ONCE:
            return True
        if _goes_to_a_setter(home, place.node):
            return True
        if place.path and isinstance(place.node, cst.Name) and named_class(home, place.node):
            return True  # A class is pickled by its name, whatever it holds.
        cls = named_class(home, place.node.func) if place.path and isinstance(place.node, cst.Call) else None
        if cls is None:
            return False
        earlier = (step.node for step in place.trail() if step is not place)
        was_given = any(home.tree.is_inside(node, place.node) for node in earlier)
        return cls.defines(*pickling.STATE_HOOKS) or (is_holder(cls) and not was_given)

    def _last_in_this_file(self, place: Place) -> cst.BaseExpression | None:
        return next(
            (step.node for step in place.trail() if step.frame is None and self._model.tree.has(step.node)), None
        )

    def _is_feasible(self, place: Place) -> bool:
        path = [*(step.node for step in place.trail()), *self._came_by]
        is_a_function = isinstance(path[-1], cst.Lambda | cst.FunctionDef)
        return is_feasible(self._model, path, [step.node for step in place.trail() if is_a_function and not step.path])

    def _is_renamed(self, place: Place) -> bool:
        """After `f = decorate(f)` at the top of a file, pickle finds a wrapper that has taken the name of `f`."""
        variables = (step.binding for step in place.trail() if step.binding and not step.path)
        return any(
            variable.scope.parent is None
            and isinstance(variable.assigned, cst.Call)
            and variable.name in (nodes.dotted(argument.value) for argument in variable.assigned.args)
            for variable in variables
        )

    def _builds_a_holder(self, place: Place) -> bool:
        model, call = self._model, place.node
        if not isinstance(call, cst.Call) or place.frame or not model.tree.has(call) or not is_in_an_object(place):
            return False
        cls = named_class(model, call.func) or model.classes.resolve(call.func)
        return (cls is not None and is_holder(cls)) or builds_data_pipeline(model, call)

    def _is_handed_on(self, place: Place) -> bool:
        """Whether it is returned, or is a dataset or transform that goes on `self` for a later loader."""
        match self._model.tree.parent(place.node) if place.frame is None and is_in_an_object(place) else None:
            case cst.Return():
                return True
            case cst.Assign(targets=[cst.AssignTarget(target=target)]) | cst.AnnAssign(target=target):
                own = self._model.classes.own_attribute(target)
                return own is not None and not is_holder(own[0]) and not self._model.values.of(place.node).is_module
        return False

    def _is_loaded_without_workers(self, place: Place) -> bool:
        home = self._model.file_of(place.node)
        loader = loader_made_by(home, home.tree.call_given(place.node))
        return loader is not None and not loader.has_star_kwargs and not has_workers(home, loader)


def _is_up_to_an_argument(model: SemanticModel, call: cst.Call) -> bool:
    """Whether a helper asks its arguments if it is to pickle, as one does that goes by a path's suffix."""
    home = model.file_of(call)
    tests = (guard.test for guard in home.guards.around(call, early_exits=False))
    read = {binding for test in tests for name in home.tree.nodes(cst.Name, test) for binding in home.bindings(name)}
    return any(isinstance(binding.node, cst.Param) and not binding.is_receiver for binding in read)


def _goes_to_a_setter(model: SemanticModel, value: cst.BaseExpression) -> bool:
    """Whether it is assigned to a property of `self`, which may keep something else in its place."""
    match model.tree.parent(value):
        case cst.Assign(targets=[cst.AssignTarget(target=target)]) if own := model.classes.own_attribute(target):
            home, member = Layout(model, own[0]).member(*own) or (model, None)
            return bool(member and isinstance(member.node, cst.FunctionDef) and home.classes.is_property(member.node))
    return False


def _patches_a_class(store: Store) -> bool:
    """Whether its owner is also given an `__init__`. A function on a class is no part of any instance."""
    owner = store.binding.name.rpartition(".")[0]
    return f"{owner}.__init__" in store.binding.scope.bindings


def _is_undone(model: SemanticModel, attribute: Binding) -> bool:
    """Whether the function that assigns the attribute goes on to replace or delete it."""
    if attribute not in model.variables.at_end(attribute.scope, attribute.name).bindings:
        return True
    deletions = model.tree.nodes(cst.Del, attribute.scope.node)
    return any(
        nodes.dotted(target) == attribute.name and model.tree.precedes(attribute.node, target)
        for deletion in deletions
        for target in model.tree.nodes(cst.Attribute, deletion)
        if isinstance(model.tree.parent(target), cst.Del | cst.Element)
    )
