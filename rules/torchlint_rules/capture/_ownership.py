"""Whether a traced module may have registered some weights, itself or through a submodule.

    self.body = nn.Sequential(backbone)    # `backbone` is registered: its *holders* are the `Sequential`, then `self`
    self.spare = [backbone]                # a plain list or object registers nothing

It climbs from holder to holder, looking for the traced module. This is a may analysis: whatever isn't known to be plain
counts as a holder, and at its limit the answer is yes.
"""

from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.edges import Path
from torchlint.semantic.dataflow.search import Place, Search
from torchlint.semantic.index.writes import ANY_ITEM, KeyKind
from torchlint.semantic.infer.values import Confidence, Instance, Primitive, Tensor, Value
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import is_super, method_of
from torchlint.syntax import nodes
from torchlint_rules.capture._captured import Recording
from torchlint_rules.capture._referents import Referents
from torchlint_rules.capture._sourced_values import library_holder
from torchlint_rules.capture._switches import places_holding

_MOST_PLACES = 500
_REGISTRIES = ("_modules", "_parameters")


class Ownership:
    """For one traced module."""

    def __init__(self, referents: Referents, module: Place, recording: Recording) -> None:
        self._referents = referents
        self._model = referents.model
        self._module = module
        self._recording = recording
        self._is_plain: dict[cst.BaseExpression, bool] = {}
        self._classes = [made.cls for made in referents.value(module).of_kind(Instance) if made.cls]

    def may_cover(self, weights: Place) -> bool:
        """Whether the tracer may know them: some are registered, or the traced code makes them itself."""
        start = Place(weights.node, frame=weights.frame)
        if any(self._is_made_while_tracing(source) for source in self._model.flow.sources(start)):
            return True
        tensor = self._referents.value(start).flattened().tensor
        if tensor and not tensor.is_parameter and not isinstance(start.node, cst.Name):
            return False
        climbed, seen, budget = [start], set(), _MOST_PLACES
        for holder in climbed:
            if holder.node in seen:
                continue
            search = self._occurrences(holder)
            for place in search:
                budget -= 1
                if budget < 0:
                    return True
                if not place.path:
                    if place.node is self._module.node:
                        return True
                    seen.add(place.node)
                    for part in self._parts_of(place) if holder is start else ():
                        search.add(part)
                climbed += self._holders(place)
            for write in search.writes:
                if write.binding.is_receiver and len(_beside_registries(write.path)) == 1:
                    climbed += filter(self._may_be_module, self._receivers(write.binding.node))
            if not search.is_complete:
                return True
        return False

    def _is_made_while_tracing(self, source: Place) -> bool:
        call = source.node
        if not isinstance(call, cst.Call) or not self._recording.has(call):
            return False
        # A method may hand out what its object had before.
        return not isinstance(call.func, cst.Attribute) or self._home(source).names.qualified(call.func) is not None

    def _occurrences(self, start: Place) -> Search:
        """Every expression that may be the object, or hold it under its path."""
        search = self._model.flow.forward(start, wrappers=True)
        for place in places_holding(self._model, start, self._earlier):
            search.add(Place(place.node, place.path, place.frame))
        return search

    def _earlier(self, place: Place) -> Iterator[Place]:
        yield from self._referents.arguments(place)
        if self._home(place).classes.class_of_self(place.node):
            yield from (Place(made.node, place.path) for made in self._receivers(place.node))

    def _receivers(self, inside: cst.CSTNode) -> list[Place]:
        """What the `self` of the method around a node may be."""
        method = self._model.file_of(inside).classes.method_around(inside)
        if method is None:
            return []
        made = [*self._constructions, *((self._module.node, cls) for cls in self._classes)]
        return [Place(node) for node, cls in made if any(base.name == method.owner.name for base in cls.mro)]

    @cached_property
    def _constructions(self) -> list[tuple[cst.BaseExpression, Class]]:
        """The calls of the project's classes, in the files that the trace runs."""
        files = dict.fromkeys([self._model, *(code.model for code in self._recording.functions.values())])
        calls = ((call, file) for file in files for call in file.tree.nodes(cst.Call) if nodes.dotted(call.func))
        return [(call, cls) for call, file in calls if (cls := file.classes.resolve(call.func)) and not cls.is_outside]

    def _parts_of(self, place: Place) -> list[Place]:
        """To register one layer of a model may be all that the trace needs."""
        tree = self._home(place).tree
        parent = tree.parent(place.node)
        if not isinstance(parent, cst.Attribute | cst.Subscript) or parent.value is not place.node:
            return []
        part = place.then(tree.call_of(parent) or parent)
        is_call = part.node is not parent
        value = self._home(part).values.of(part.node, part.frame) if is_call else self._referents.value(part)
        may_be_weights = any(map(self._may_register, value.flattened()))
        return [part, part.then(part.node, (ANY_ITEM,))] if may_be_weights else []

    def _holders(self, place: Place) -> Iterator[Place]:
        """What the code around an expression may register the object with."""
        home, node, path = self._home(place), place.node, _beside_registries(place.path)
        candidates = [node] if len(path) == 1 else []
        if not path:
            stores = (binding.node for binding in home.scopes.bound_from(node))
            candidates += (store.value for store in stores if isinstance(store, cst.Attribute))
            candidates += [node.value] if isinstance(node, cst.Attribute | cst.Subscript) else []
        call = home.tree.call_given(node)
        if call and all(key.kind is not KeyKind.FIELD for key in path):
            candidates += _given_with(home, call, node)
        for candidate in candidates:
            holders = self._receivers(candidate) if is_super(candidate) else [Place(candidate, frame=place.frame)]
            yield from filter(self._may_be_module, holders)

    def _may_be_module(self, place: Place) -> bool:
        home = self._home(place)
        if not isinstance(place.node, cst.Call) and home.names.qualified(place.node) and not home.bindings(place.node):
            return False
        if not any(map(self._may_register, home.values.of(place.node, place.frame))):
            return False
        if place.node not in self._is_plain:
            may_register = any(map(self._may_register, self._referents.value(place)))
            self._is_plain[place.node] = not may_register or bool(library_holder(self._model, place))
        return not self._is_plain[place.node]

    def _may_register(self, value: Value) -> bool:
        """Whether it may be a module or a parameter."""
        if isinstance(value, Instance):
            return value.is_module or value.cls is None or _may_derive_from_module(self._model, value.cls)
        if isinstance(value, Tensor):
            return value.is_parameter or value.confidence is Confidence.POSSIBLE
        return value is Primitive.UNKNOWN

    def _home(self, place: Place) -> SemanticModel:
        return self._model.file_of(place.node)


def _given_with(model: SemanticModel, call: cst.Call, argument: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    """A call that can't be read may put its argument into its result, its receiver or another argument."""
    if model.calls.callees(call).is_complete or model.call_to(call, "copy.deepcopy"):
        return
    if not model.flow.goes_on(argument):
        yield call
        yield from (other.value for other in call.args if model.values.of(other.value).is_module)
    if isinstance(call.func, cst.Attribute):
        yield call.func.value


def _beside_registries(path: Path) -> Path:
    """`module._modules[name]` is `module.name`."""
    return tuple(key for key in path if key.kind is not KeyKind.FIELD or key.name not in _REGISTRIES)


def _may_derive_from_module(model: SemanticModel, cls: Class) -> bool:
    """A module can take no submodule until the initialiser of its base has run."""
    if not cls.has_unknown_base:
        return False
    initialiser = method_of(model, cls, "__init__")
    function = initialiser.function if initialiser else None
    return function is None or bool(model.file_of(function).tree.calls_named("__init__", function))
