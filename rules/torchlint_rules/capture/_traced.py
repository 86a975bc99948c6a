"""What kind of callable `torch.jit.trace` is given, and whether it can take it."""

from dataclasses import dataclass, field
from enum import Enum, auto

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import capture
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.functions import Callee, method_of
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._captures import Capture, Captures
from torchlint_rules.capture._closures import Closure, Held
from torchlint_rules.capture._referents import Referents

_LONGEST_CHAIN = 8
_GRAD_MODES = ("torch.no_grad", "torch.inference_mode", "torch.enable_grad")


class TracedForm(Enum):
    FUNCTION = auto()
    """A function, a lambda or a plain object's method."""
    MODULE = auto()
    MODULE_METHOD = auto()
    """Bound, and not `forward`. The tracer refuses this form and the next two outright."""
    PARTIAL = auto()
    CALLABLE_OBJECT = auto()


@dataclass
class Traced:
    """A callable that can't be traced."""

    referents: Referents
    capture: Capture
    subject: cst.BaseExpression
    form: TracedForm
    held: list[Held]
    callee: Callee | None
    """The function that gets the inputs, if it is in this file."""
    partial: CallSite | None = None
    blamed: Held | None = field(init=False)

    def __post_init__(self) -> None:
        self.blamed = next((held for held in self.held if held.blames), None)


def untraceable(model: SemanticModel, call: cst.Call) -> Traced | None:
    """What `call` traces, if it is a `torch.jit.trace` that fails because weights aren't registered."""
    found = model.analysis(Captures).at(call) if model.call_to(call, capture.TRACE) else None
    if found is None or not isinstance(found.subject, cst.BaseExpression):
        return None
    referents = Referents(model.at(call), call)
    reader = _Reader(referents)
    form = reader.read(Place(found.subject))
    if form is None:
        return None
    unowned = reader.closure.held
    if form is TracedForm.MODULE:
        unowned = [held for held in unowned if not _may_be_registered(referents, held, found.subject)]
    callee = reader.callee if reader.callee and model.tree.has(reader.callee.function) else None
    traced = Traced(referents, found, found.subject, form, unowned, callee, reader.partial)
    return traced if traced.blamed or form not in (TracedForm.FUNCTION, TracedForm.MODULE) else None


class _Reader:
    """Finds the form of a callable, and fills the closure with what it holds."""

    def __init__(self, referents: Referents) -> None:
        self._model = referents.model
        self._referents = referents
        self.closure = Closure(referents)
        self.callee: Callee | None = None
        self.partial: CallSite | None = None

    def read(self, place: Place, depth: int = 0) -> TracedForm | None:
        values = self._referents.value(place)
        if values.is_module:
            return self._module(place, "forward", TracedForm.MODULE)
        if (instance := values.only(Instance)) and instance.cls and instance.cls.defines("__call__"):
            self._enter(place, "__call__")
            return None if instance.cls.has_unknown_base else TracedForm.CALLABLE_OBJECT
        sources = {source.node: source for source in self._model.flow.sources(place, callers=True)}
        if len(sources) != 1 or depth > _LONGEST_CHAIN:
            return None
        (source,) = sources.values()
        self._bind_factories(source)
        return self._definition(Place(source.node, frame=source.frame), depth)

    def _definition(self, place: Place, depth: int) -> TracedForm | None:
        """For the expression that makes the callable, or names a `def`."""
        node, home = place.node, self._model.file_of(place.node)
        if isinstance(node, cst.Call):
            if node.args and (site := home.call_to(node, "functools.partial")):
                return self._partial(place, site, depth)
            is_decorated = node.args and home.call_to(node.func, _GRAD_MODES)
            return self.read(place.then(node.args[0].value), depth + 1) if is_decorated else None
        owner = place.then(node.value) if isinstance(node, cst.Attribute) else None
        if owner and (form := self._bound_method(owner, nodes.last_name(node) or "")):
            return form
        self.callee = self._referents.value(place).only(Callee)
        if self.callee is None or self.callee.partial:
            return None
        self.closure.enter(self.callee, owner)
        return TracedForm.FUNCTION if self._is_plain(self.callee) else None

    def _bind_factories(self, source: Place) -> None:
        """A function that a factory makes may close over the factory's parameters."""
        for frame in reversed(list(source.frame.chain())) if source.frame else ():
            scopes = self._model.file_of(frame.callee.function).scopes
            for param in nodes.parameters(frame.callee.function):
                argument, binding = frame.callee.argument_for(param, frame.call), scopes.binding_at(param)
                if argument and binding:
                    self._referents.bind(binding, Place(argument, frame=frame.caller))

    def _module(self, place: Place, method: str, form: TracedForm) -> TracedForm | None:
        modules = self._referents.value(place).of_kind(Instance)
        if form is TracedForm.MODULE and any(module.is_scripted for module in modules):
            return None
        self.closure.hold(place)
        self._enter(place, method)
        return form

    def _enter(self, place: Place, method: str) -> None:
        instance = self._referents.value(place).only(Instance)
        if instance and instance.cls and (callee := method_of(self._model, instance.cls, method)):
            self.callee = callee
            self.closure.enter(callee, place)

    def _bound_method(self, owner: Place, name: str) -> TracedForm | None:
        owners = self._referents.value(owner)
        if not owners.is_module:
            return None
        if name in ("forward", "__call__"):
            return self._module(owner, "forward", TracedForm.MODULE if name == "forward" else TracedForm.MODULE_METHOD)
        methods = (module.cls and method_of(self._model, module.cls, name) for module in owners.of_kind(Instance))
        if all(method and method.receiver for method in methods):
            return self._module(owner, name, TracedForm.MODULE_METHOD)
        return None

    def _partial(self, place: Place, site: CallSite, depth: int) -> TracedForm:
        self.partial = site
        inner = place.then(site.node.args[0].value)
        callee = self._model.file_of(inner.node).calls.targets(inner.node).only
        rest = cst.Call(site.node.func, site.node.args[1:])
        for argument in rest.args:
            param = callee.parameter_for(argument, rest) if callee else None
            if param and (binding := self._model.file_of(param).scopes.binding_at(param)):
                self.closure.bind(place.then(argument.value), binding)
            self.closure.hold_or_suspect(place.then(argument.value))
        if self.read(inner, depth + 1) in (None, TracedForm.PARTIAL):
            self.callee = None
            self.closure.hold_or_suspect(inner)
        return TracedForm.PARTIAL

    def _is_plain(self, callee: Callee) -> bool:
        """Whether no decorator may have made something else of it."""
        names = self._model.file_of(callee.function).names
        decorators = (line.decorator for line in getattr(callee.function, "decorators", ()))
        named = (names.qualified(it.func if isinstance(it, cst.Call) else it) for it in decorators)
        return all(name and name.startswith(("torch.", "builtins.")) for name in named)


def _may_be_registered(referents: Referents, held: Held, module: cst.BaseExpression) -> bool:
    """Whether a traced module may own what its `forward` reads from outside: it is put somewhere, or is a part."""
    model = referents.model
    is_ours = isinstance(held.node, cst.Name) and model.tree.has(held.node)
    bindings = model.bindings(held.node) if is_ours else []
    made = [binding.assigned for binding in bindings if binding.assigned]
    if not made or len(made) < len(bindings) or held.spelling == nodes.dotted(module):
        return True
    ingredients = (name for value in made for name in model.tree.walk(value, cst.Name))
    if any(model.values.of(name).flattened().every(Instance) for name in ingredients):
        return True
    return any(_escapes(referents, binding, held) for binding in bindings)


def _escapes(referents: Referents, variable: Binding, held: Held) -> bool:
    """Whether a module, or a part of it, may be stored on an object or given to code that isn't seen."""
    model = referents.model
    search = model.flow.forward(variable, wrappers=True)
    for place in search:
        home, node = model.file_of(place.node), place.node
        parent = home.tree.parent(node)
        if not place.path:
            value = referents.value(place).flattened()
            is_part = any(value.of_kind(Instance)) or (value.tensor is not None and value.tensor.is_parameter)
            is_part |= isinstance(node, cst.Attribute) and not value.tensor and not value.every(Callee)
            is_called = isinstance(parent, cst.Call) and value.is_module
            if isinstance(parent, cst.Attribute | cst.Subscript | cst.Call) and not is_called:
                search.add(place.then(parent))
            if not is_part or node in held.blames or isinstance(parent, cst.Attribute | cst.Call):
                search.prune()
                continue
        if isinstance(parent, cst.Arg) and not home.flow.goes_on(node):
            return True
    return not search.is_complete or any(
        isinstance(store.binding.node, cst.Attribute) or store.binding.is_receiver for store in search.stores
    )
