"""Escape analysis for a new layer or parameter: who comes to hold it, and what is done to it.

    layer = nn.Linear(4, 4)
    self.layers = [layer]             # stored, but hidden from the module
    self.add_module("first", layer)   # owned

It is a forward search of the value-flow graph, in which a module that holds the layer also stands for it. This is a may
analysis: at the search's limit, anything may have happened.
"""

from enum import Flag, auto

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import flows, layers
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.graph import FlowGraph
from torchlint.semantic.dataflow.search import Place, Store
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.index.writes import ANY_ITEM, Key, KeyKind
from torchlint.semantic.resolve.functions import is_super
from torchlint.syntax import nodes
from torchlint_rules.modules._constructions import SPECIAL_TREATMENT
from torchlint_rules.modules._containers import kind_made_by, kind_of, makes_module
from torchlint_rules.modules._stores import assignment_at, is_self

_REGISTRARS = names("add_module register_module register_parameter setattr __setattr__")
_ADDERS = flows.ADD_ITEM | flows.ADD_ITEMS | names("setdefault update")
_HARMLESS_METHODS = (
    (layers.MODULE_TRANSFORMS - SPECIAL_TREATMENT)
    | _ADDERS
    | _REGISTRARS
    | names("values items copy pop get forward __call__")
)
_RANDOM_FILLS = names(
    "normal_ uniform_ trunc_normal_ xavier_normal_ xavier_uniform_ kaiming_normal_ kaiming_uniform_ orthogonal_"
)
_REPACKERS = names("map sum zip", "builtins.")
_ANY_MEMBER = (Key(KeyKind.SUBSCRIPT),)


class Escape(Flag):
    NONE = 0
    STORED = auto()
    """Something that outlives the function holds it."""
    OWNED = auto()
    """A module has registered it, or may have, or the code trains it by hand."""
    ADJUSTED = auto()
    """Its weights or its mode may be set by hand."""
    COPIED = auto()
    """It is a template, which is copied on its own."""
    REGISTERED = STORED | OWNED


class Escapes:
    """What becomes of the layer that is made at `start`. With `callers`, also once its function has returned.

    `layer.to(device)` is the same layer, but with `is_tensor` such a result is another object.
    """

    def __init__(self, model: SemanticModel, start: Place, *, callers: bool = False, is_tensor: bool = False) -> None:
        self.anywhere = Escape.NONE
        self.in_helper = Escape.NONE
        """What happens before the helpers that lead to `start` have returned."""
        self.places: list[Place] = []
        """The expressions that are the layer, or a module that holds it."""
        self.hidden_in: set[str] = set()
        """The attributes of a module's `self` that hold it inside plain containers."""
        self._model = model
        self._frames = set(start.frame.chain()) if start.frame else set()
        self._search = model.flow.forward(Place(start.node, frame=start.frame), wrappers=not is_tensor, callers=callers)
        for place in self._search:
            self._note(place, self._at(place))
        for store in self._search.stores:
            self._note(store.place, self._by_store(store))
        if not self._search.is_complete:
            self.anywhere |= Escape.REGISTERED | Escape.ADJUSTED

    def is_in_helper(self, place: Place) -> bool:
        return place.frame is not None and not self._frames.isdisjoint(place.frame.chain())

    def _note(self, place: Place, escape: Escape) -> None:
        self.anywhere |= escape
        if self.is_in_helper(place):
            self.in_helper |= escape

    def _at(self, place: Place) -> Escape:
        home, node = self._model.file_of(place.node), place.node
        if not place.path:
            self.places.append(place)
        elif home.values.of(node, place.frame).is_module:
            if len(place.path) == 1:
                self._search.add(place.then(node, ()))
            elif place.path[0].kind is KeyKind.FIELD:
                self._search.prune()
        if any(key.kind is KeyKind.FIELD for key in place.path):
            return Escape.NONE
        parent = home.tree.parent(node)
        if isinstance(parent, cst.Attribute) and not place.path:
            return self._by_member(place, parent)
        if call := home.tree.call_given(node):
            return self._by_call(place, call)
        if isinstance(parent, cst.Assign) and node is parent.value:
            targets = (assigned.target for assigned in parent.targets)
            parts = (target for target in targets if isinstance(target, cst.Subscript | cst.Attribute))
            if any(not nodes.dotted(part) and not self._is_new_container(place, part) for part in parts):
                return Escape.REGISTERED
        if isinstance(parent, cst.AugAssign) and node is parent.value and place.path:
            return Escape.NONE if self._is_new(place, parent.target) else Escape.REGISTERED
        return Escape.NONE

    def _by_store(self, store: Store) -> Escape:
        binding = store.binding
        if isinstance(binding.node, cst.Attribute):
            return self._by_attribute(store.place, binding.node.value, binding.node.attr.value, store.path)
        is_local = isinstance(binding.scope.node, cst.FunctionDef | cst.Lambda) or binding.scope.is_comprehension
        return Escape.NONE if is_local and binding.name not in binding.scope.declared else Escape.STORED

    def _by_attribute(self, place: Place, owner: cst.BaseExpression, name: str, path: tuple[Key, ...]) -> Escape:
        cls = self._model.file_of(owner).classes.class_of_self(owner)
        if cls is None:
            return Escape.NONE if self._is_new(place, owner) else Escape.REGISTERED
        if path and cls.is_module and all(key.kind is not KeyKind.FIELD for key in path):
            self.hidden_in.add(name)
        receiver = place.frame.callee.receiver if place.frame else None
        # A class that is no module may still be a mixin of one, unless its instance is seen.
        is_plain_object = receiver is not None and not receiver.is_module and not cls.is_module
        return Escape.STORED if path or is_plain_object else Escape.REGISTERED

    def _is_new_container(self, place: Place, target: cst.Subscript | cst.Attribute) -> bool:
        return isinstance(target, cst.Subscript) and self._is_new(place, target.value)

    def _is_new(self, place: Place, holder: cst.BaseExpression) -> bool:
        """Whether it is a plain container, or an object that is made here, so that the search sees all its uses."""
        is_beside = self._model.file_of(holder) is self._model.file_of(place.node)
        sources = self._model.flow.sources(Place(holder, frame=place.frame if is_beside else None), callers=True)
        return all(map(self._is_new_source, sources))

    def _is_new_source(self, source: Place) -> bool:
        home, node = self._model.file_of(source.node), source.node
        if kind_made_by(home, node) or nodes.is_none(node) or isinstance(node, cst.BinaryOperation):
            return True
        if isinstance(node, cst.Call) and home.values.constructed(node):
            return not any(isinstance(step.node, cst.Attribute) and not step.path for step in source.trail())
        # As after `+=`, or for the entry that a `defaultdict` makes.
        whole = node.value if isinstance(node, cst.Subscript) else node
        return any(map(self._is_plain, home.bindings(whole)))

    def _is_plain(self, binding: Binding) -> bool:
        if binding.kind is not BindingKind.AUGMENTED:
            return binding.assigned is not None and kind_made_by(self._model, binding.assigned) is not None
        earlier = self._model.file_of(binding.node).bindings(binding.node)
        first = (other.assigned for other in earlier if other.assigned)
        return any(kind_made_by(self._model, value) for value in first) or bool(kind_of(self._model, binding))

    def _by_member(self, place: Place, member: cst.Attribute) -> Escape:
        home, name = self._model.file_of(member), member.attr.value
        if home.tree.call_of(member):
            return Escape.NONE if name in _HARMLESS_METHODS else Escape.ADJUSTED
        # A module that lists a layer's parameters may register those, and not the layer.
        if name.startswith(("weight", "bias")) and isinstance(home.tree.parent(member), cst.Element):
            self._search.add(place.then(member))
        if name not in ("weight", "training") and not assignment_at(home, member):
            return Escape.NONE
        call = home.tree.enclosing(member, cst.Call)
        return Escape.NONE if call and nodes.last_name(call.func) in _RANDOM_FILLS else Escape.ADJUSTED

    def _by_call(self, place: Place, call: cst.Call) -> Escape:
        home = self._model.file_of(call)
        method, name = nodes.last_name(call.func), home.names.qualified(call.func) or ""
        if (assignment := assignment_at(home, call)) and assignment.value is place.node:
            cls = home.classes.class_of_self(assignment.owner)
            for read in home.classes.reads(cls, assignment.name) if cls else ():
                self._search.add(Place(read, place.path, previous=place))
            return self._by_attribute(place, assignment.owner, assignment.name, place.path)
        if method in _REGISTRARS:
            return Escape.REGISTERED
        if name == "torch.autograd.grad" or name.startswith("torch.optim."):
            return Escape.OWNED | Escape.ADJUSTED
        if name == "copy.deepcopy":
            return Escape.NONE if place.path else Escape.COPIED
        if name == "builtins.map" and home.names.refers_to(call.args[0].value, "copy.deepcopy"):
            return Escape.COPIED if len(place.path) == 1 else Escape.NONE
        if makes_module(home, call):
            self._search.prune()
            self._search.add(place.then(call, _ANY_MEMBER))
        elif isinstance(call.func, cst.Attribute) and method in _ADDERS and not home.calls.callees(call).all:
            return Escape.NONE if self._is_new(place, call.func.value) else Escape.REGISTERED
        elif not home.analysis(FlowGraph).out_of(place.node):
            is_known = name.startswith(("builtins.", "torch.")) and name not in _REPACKERS
            return Escape.NONE if is_known else self._by_unknown_function(place, call)
        return Escape.NONE

    def _by_unknown_function(self, place: Place, call: cst.Call) -> Escape:
        """It may set the layer's weights, register it, or return a module or a list that holds it."""
        home = self._model.file_of(call)
        if home.calls.in_forward(call):
            return Escape.ADJUSTED
        if home.values.of(call).tensor is None:
            self._search.add(place.then(call, ()))
            self._search.add(place.then(call, (ANY_ITEM,)))
        given = (
            call.func.value if isinstance(call.func, cst.Attribute) else call,
            *(argument.value for argument in call.args),
        )
        has_owner = any(is_super(part) or is_self(self._model, Place(part, frame=place.frame)) for part in given)
        return Escape.ADJUSTED | Escape.REGISTERED if has_owner else Escape.ADJUSTED
