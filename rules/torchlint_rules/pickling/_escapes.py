"""Escape analysis for a function as a value: which objects and tables come to hold it, and who calls it.

    ACTIVATIONS = {"swish": swish}    # a *table*: a container that outlives any call
    self.act = ACTIVATIONS[name]      # a *store*: an object holds it, and takes it along when it is pickled
    nn.TransformerEncoderLayer(8, 2, activation=swish)    # a *handover*: a library's object is taken to store it

This is a may analysis, across files. A claim that something never happens to the function needs `is_complete`.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import flows, pickling
from torchlint.knowledge.pickling import Copy
from torchlint.semantic.dataflow.search import Options, Place, Search
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.index.writes import Key, KeyKind, writes_of
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import named_class
from torchlint.syntax import nodes
from torchlint_rules.pickling._copiers import Copying, copying_of
from torchlint_rules.pickling._datasets import builds_data_pipeline
from torchlint_rules.pickling._instances import is_within

Start = cst.BaseExpression | cst.FunctionDef | Place

INSIDE_A_LIBRARY_OBJECT = (Key(KeyKind.FIELD, "<private>"),)
_IN_A_PARTIAL = (Key(KeyKind.FIELD),)


def follow_function(
    model: SemanticModel, *starts: Start, fields: bool = True, skip: Callable[[Place], bool] | None = None
) -> Search:
    """A forward search that also enters the libraries' objects that keep what they are given."""

    def is_left_out(place: Place) -> bool:
        # In `self.norm(x)` it may be the function or a module, but only the module becomes a method's `self`.
        is_receiver = not place.path and model.file_of(place.node).classes.class_of_self(place.node) is not None
        return is_receiver or (skip is not None and skip(place))

    options = Options(through=partial(_into_library_call, model), skip=is_left_out, wrappers=True, fields=fields)
    return Search(model, (place for start in starts for place in _places_of(model, start)), options, forwards=True)


def _places_of(model: SemanticModel, start: Start) -> list[Place]:
    if not isinstance(start, cst.FunctionDef):
        return [start if isinstance(start, Place) else Place(start)]
    binding = model.scopes.binding_at(start)
    return [Place(read, binding=binding) for read in model.reads(binding)] if binding else []


def _into_library_call(model: SemanticModel, place: Place) -> Iterator[Place]:
    home = model.file_of(place.node)
    call = home.tree.call_given(place.node)
    if call is None:
        method = home.tree.method_call_on(place.node) if place.path == INSIDE_A_LIBRARY_OBJECT else None
        yield from [place.then(method[1])] if method and builds_data_pipeline(home, method[1]) else ()
    elif home.call_to(call, "copy.deepcopy"):  # It shares functions.
        yield place.then(call)
    elif field := home.call_to(call, pickling.FIELD_SPECIFIERS):
        yield from [place.then(call)] if field.value("default") is place.node else ()
    elif home.call_to(call, "collections.defaultdict"):
        yield from [place.then(call, INSIDE_A_LIBRARY_OBJECT)] if call.args[0].value is place.node else ()
    elif (
        builds_data_pipeline(home, call)
        or home.call_to(call, pickling.KEEPING_LAYERS)
        or (is_in_an_object(place) and not home.calls.callees(call).all and home.values.of(call).is_module)
    ):
        yield place.then(call, INSIDE_A_LIBRARY_OBJECT)


def is_in_an_object(place: Place) -> bool:
    """Whether an attribute lies on the way from the expression to the function, and not only items and entries."""
    return any(key.kind is KeyKind.FIELD for key in place.path)


class AttributeStore(NamedTuple):
    """`owner.name = value`, `setattr(owner, name, value)` or `owner.name.append(value)`."""

    place: Place
    owner: cst.BaseExpression
    name: str | None
    is_direct: bool
    """Whether the attribute is the function itself, and no container of it."""


class Escapes:
    """The places that it gives may be in any file."""

    def __init__(self, model: SemanticModel, search: Search) -> None:
        self._model = model
        self._search = search
        self.places = list(search)
        """The expressions that are the function, or hold it."""
        self.aliases = [place for place in self.places if not place.path]
        """Those that are the function."""
        self.is_complete = search.is_complete

    @cached_property
    def keeper(self) -> Place | None:
        """A place that stores it. A table doesn't count if its entries are only looked up and called."""
        kept = [*self.stores, *self.handovers]
        if not kept and (not self.calls or any(map(self._is_returned_to_outsiders, self.places))):
            kept = self._tables()
        return next(iter(kept), None)

    @cached_property
    def copying(self) -> Copying | None:
        """A call that pickles or deep-copies the function, or a container of it."""
        loose = (place for place in self.places if not is_in_an_object(place) or place.path == _IN_A_PARTIAL)
        copyings = (copying_of(self._model, place) for place in loose)
        return next((found for found in copyings if found and found.kind in (Copy.PICKLE, Copy.DEEP)), None)

    @cached_property
    def calls(self) -> list[cst.Call]:
        """The calls of the function, or of a `functools.partial` of it."""
        callables = (place.node for place in self.places if place.path in ((), _IN_A_PARTIAL))
        return [call for node in callables if (call := self._model.file_of(node).tree.call_of(node))]

    @cached_property
    def stores(self) -> list[Place]:
        """The values that are put on an object, and the new objects that hold it."""
        assigned = (store.place for store in self.attribute_stores if self._is_on_a_lasting_object(store))
        defaults = (store.place for store in self._search.stores if self._is_dataclass_field(store.binding))
        return [*assigned, *filter(self._is_a_lasting_new_object, self.places), *defaults]

    @cached_property
    def handovers(self) -> list[Place]:
        """The arguments of constructors whose code can't be read."""
        return list(filter(self._is_handed_over, self.places))

    @cached_property
    def attribute_stores(self) -> list[AttributeStore]:
        unpacked = [
            AttributeStore(store.place, target.value, target.attr.value, not store.path)
            for store in self._search.stores
            if isinstance(target := store.binding.node, cst.Attribute) and store.binding.path
        ]
        return [*(store for place in self.places for store in self._attribute_stores_of(place)), *unpacked]

    @property
    def variables(self) -> list[Binding]:
        """Those that are assigned the function itself."""
        return [store.binding for store in self._search.stores if not store.path and store.binding.value]

    @property
    def becomes_a_class_attribute(self) -> bool:
        return any(store.is_direct and self._is_class(store.owner) for store in self.attribute_stores) or any(
            isinstance(variable.scope.node, cst.ClassDef) and not self._is_dataclass_field(variable)
            for variable in self.variables
        )

    def holder_classes(self) -> Iterator[Class]:
        """The classes whose instances are seen to hold it."""
        for place in (*self.stores, *self.handovers):
            home = self._model.file_of(place.node)
            around = home.tree.enclosing(place.node, cst.ClassDef)
            built = named_class(home, place.node.func) if isinstance(place.node, cst.Call) else None
            yield from filter(None, (built, home.classes.of(around) if around else None))

    def _attribute_stores_of(self, place: Place) -> Iterator[AttributeStore]:
        tree = self._model.file_of(place.node).tree
        match tree.parent(place.node):
            case cst.Assign(targets=assigned):
                targets = [target.target for target in assigned]
            case cst.AnnAssign(target=target) | cst.AugAssign(target=target) if target is not place.node:
                targets = [target]
            case _:
                targets = []
        for target in targets:
            if isinstance(target, cst.Attribute):
                yield AttributeStore(place, target.value, target.attr.value, not place.path)
        for container, write in writes_of(tree, place.node):
            while isinstance(container, cst.Subscript):
                container = container.value
            if write.key.kind is KeyKind.FIELD:
                yield AttributeStore(place, container, str(write.key.name or "") or None, not place.path)
            elif isinstance(container, cst.Attribute):
                yield AttributeStore(place, container.value, container.attr.value, is_direct=False)

    def _is_on_a_lasting_object(self, store: AttributeStore) -> bool:
        home, frame = self._model.file_of(store.owner), store.place.frame
        if self._is_namespace(store.owner) or self._is_class(store.owner):
            return False
        if home.classes.class_of_self(store.owner):
            # What a constructor stores is judged where the object is made.
            return frame is None or all(outer.callee.gives_result for outer in frame.chain())
        binding = home.variables.only_binding(store.owner)
        return not (binding and home.call_to(binding.assigned, flows.NAMESPACES) and self._is_in_transit(store.place))

    def _is_a_lasting_new_object(self, place: Place) -> bool:
        if not isinstance(place.node, cst.Call) or not place.path or place.path[0].kind is not KeyKind.FIELD:
            return False
        cls = named_class(self._model.file_of(place.node), place.node.func)
        return cls is not None and (cls.is_module or not self._is_in_transit(place))

    def _is_in_transit(self, packed: Place) -> bool:
        """Whether the code that packs the function into a plain object takes it out again, and drops the object."""
        home = self._model.file_of(packed.node)
        function = home.scopes.function_around(packed.node)
        later = [
            place
            for place in self.places
            if place is not packed
            and home.tree.has(place.node)
            and home.scopes.function_around(place.node) is function
            and packed in place.trail()
        ]
        holders = (place.node for place in (packed, *later) if place.path)
        leaves = any(isinstance(home.tree.parent(holder), cst.Arg | cst.Return) for holder in holders)
        return not leaves and any(not place.path for place in later)

    def _is_handed_over(self, place: Place) -> bool:
        home = self._model.file_of(place.node)
        call = home.tree.call_given(place.node)
        if call is None or home.calls.callees(call).all or self._model.flow.goes_on(place.node):
            return False
        if nodes.last_name(call.func) == "__init__":
            return True
        cls = home.classes.resolve(call.func)
        return cls is not None and (cls.is_module or not cls.is_outside or is_within(cls.name, pickling.DATA_PACKAGES))

    def _tables(self) -> list[Place]:
        variables = (
            store.place
            for store in self._search.stores
            if store.path
            and store.binding.kind in (BindingKind.ASSIGNMENT, BindingKind.AUGMENTED)
            and isinstance(store.binding.scope.node, cst.Module | cst.ClassDef)
        )
        return [*variables, *filter(self._enters_an_unseen_table, self.places)]

    def _enters_an_unseen_table(self, place: Place) -> bool:
        """As in `library.TABLE["a"] = function`, or `library.register({"a": function})` outside any function."""
        home = self._model.file_of(place.node)
        if any(
            self._is_namespace(table)
            for table, write in writes_of(home.tree, place.node)
            if write.key.kind is not KeyKind.FIELD
        ):
            return True
        is_global = home.scopes.function_around(place.node) is None
        is_given = bool(place.path) and home.tree.call_given(place.node) is not None
        return is_global and is_given and not self._model.flow.goes_on(place.node)

    def _is_returned_to_outsiders(self, place: Place) -> bool:
        home = self._model.file_of(place.node)
        function = home.scopes.function_around(place.node)
        is_returned = isinstance(home.tree.parent(place.node), cst.Return) and place.frame is None
        return is_returned and function is not None and not home.calls.callers(function)

    def _is_namespace(self, owner: cst.BaseExpression) -> bool:
        """Whether it belongs to a class, a function or an import, whose attributes are not pickled."""
        binding = self._model.file_of(owner).variables.only_binding(nodes.root_name(owner))
        return binding is not None and binding.kind in (BindingKind.IMPORT, BindingKind.DEFINITION)

    def _is_class(self, owner: cst.BaseExpression) -> bool:
        home = self._model.file_of(owner)
        if named_class(home, owner) or home.call_to(owner, "builtins.type") or nodes.last_name(owner) == "__class__":
            return True
        # Of a library's name, only the spelling tells.
        outside = home.classes.resolve(owner)
        return outside is not None and outside.short_name[:1].isupper()

    def _is_dataclass_field(self, binding: Binding) -> bool:
        """Each instance stores the field's default."""
        home, holder = self._model.file_of(binding.node), binding.scope.node
        statement = home.tree.parent(binding.node)
        if not isinstance(statement, cst.AnnAssign) or not isinstance(holder, cst.ClassDef):
            return False
        is_shared = bool(home.tree.named("ClassVar", statement.annotation))
        return not is_shared and home.classes.has_decorator(holder, *flows.RECORD_DECORATORS)
