"""The calls that make a new layer or parameter, in this file or in a helper anywhere."""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import method_of
from torchlint.syntax import nodes
from torchlint_rules.modules._containers import is_out_of_reach, makes_module

SPECIAL_TREATMENT = names("eval train requires_grad_")
"""Whoever sets a new layer's mode or freezes it knows that it is no ordinary layer."""

_HOLDERS = layers.MODULE_CONTAINERS | layers.PARAMETER_CONTAINERS | layers.WRAPPER_LAYERS
_SETS_WEIGHTS = names("requires_grad requires_grad_ load_state_dict from_pretrained pretrained weights copy_ _weight")
_PLAIN_DECORATORS = names("staticmethod classmethod property")


@dataclass(frozen=True)
class Construction:
    call: cst.Call
    """In any file."""
    place: Place
    """The same call, with the helpers that lead to it."""
    name: str
    """The qualified name of the class, if that is known."""
    has_weights: bool
    is_preset: bool = False
    """Whether its weights may be loaded or fixed, rather than random and meant to be learned."""

    @property
    def frames(self) -> list[Frame]:
        """The calls of those helpers, the innermost first."""
        return list(self.place.frame.chain()) if self.place.frame else []

    @property
    def site(self) -> cst.Call:
        """The call as the code that was asked about has it: the constructor, or the outermost helper."""
        return self.frames[-1].call if self.frames else self.call


def constructions_within(model: SemanticModel, start: Place | Binding) -> Iterator[Construction]:
    """The new layers and parameters that a value is, or holds in containers and other new modules."""
    callers = isinstance(start, Binding)
    search = model.flow.backward(start, into_containers=True, wrappers=True, fields=False, callers=callers)
    for place in search:
        call = place.node
        if is_out_of_reach(model, place):
            search.prune()
        if not isinstance(call, cst.Call):
            continue
        yield from () if place.path else constructions_at(model, place)
        if makes_module(model, call):
            search.prune()
            for argument in () if is_in_a_field(place) else call.args:
                search.add(place.then(argument.value, ()))
        elif nodes.last_name(call.func) in SPECIAL_TREATMENT:
            search.prune()


def constructions_at(model: SemanticModel, place: Place) -> Iterator[Construction]:
    """What a call itself makes, apart from what it is given. Nothing, if a helper on the way may cache it."""
    call = cst.ensure_type(place.node, cst.Call)
    if place.frame and any(may_cache(frame.callee.function) for frame in place.frame.chain()):
        return
    home = model.file_of(call)
    weights, name = home.summaries.weights, home.names.qualified(call.func) or ""
    if name in layers.PARAMETERS:
        yield Construction(call, place, name, has_weights=True)
    elif name == "copy.deepcopy":
        if any(map(weights.has_weights, home.values.of(call, place.frame))):
            yield Construction(call, place, "", has_weights=True, is_preset=True)
    elif made := home.values.constructed(call):
        if made.is_module and name not in _HOLDERS and nodes.last_name(call.func) != "from_pretrained":
            yield Construction(call, place, made.name, weights.has_weights(made), _is_preset(home, made.cls, call))
    elif not name and _may_hold_a_class(home, call.func):
        for cls, is_switched in weights.classes_called(call):
            has_weights = not is_switched and weights.has_weights(Instance(cls, call, is_module=True))
            yield Construction(call, place, "", has_weights, _is_preset(home, cls, call))


def is_in_a_field(place: Place) -> bool:
    """Whether a search has followed a value into an object that keeps it."""
    return any(key.kind is KeyKind.FIELD for key in place.path)


def may_cache(function: Function) -> bool:
    """Whether a decorator may keep its result for later calls."""
    decorators = getattr(function, "decorators", ())
    return any(nodes.dotted(applied.decorator) not in _PLAIN_DECORATORS for applied in decorators)


def _may_hold_a_class(model: SemanticModel, callee: cst.BaseExpression) -> bool:
    stored = [binding.assigned for binding in model.bindings(callee)]
    if not isinstance(callee, cst.Subscript) and all(value and makes_module(model, value) for value in stored):
        return False
    return not model.values.of(callee).is_module


def _is_preset(model: SemanticModel, cls: Class | None, call: cst.Call) -> bool:
    if cls is None or CallSite(call).find("_weight"):
        return True
    initialisers = (method_of(model, ancestor, "__init__") for ancestor in cls.mro if "__init__" in ancestor.members)
    return any(_sets_weights(model, initialiser.function) for initialiser in initialisers if initialiser)


def _sets_weights(model: SemanticModel, function: Function) -> bool:
    home = model.file_of(function)
    is_replaced = any(map(home.scopes.binding_at, home.tree.attributes_named("data", function)))
    return is_replaced or any(home.tree.named(word, function.body) for word in _SETS_WEIGHTS)
