"""What kind of callable a tracer is given, and whether it can take it."""

from dataclasses import dataclass
from enum import Enum, auto

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.config.options import CaptureTarget
from torchlint.knowledge import capture
from torchlint.knowledge.capture import Takes
from torchlint.semantic.dataflow.search import Place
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
    FORWARD = auto()
    """A module's, bound."""
    MODULE_METHOD = auto()
    """Any other of a module's."""
    PARTIAL = auto()
    CALLABLE_OBJECT = auto()


_ACCEPTED = {
    Takes.MODULES: {TracedForm.MODULE},
    Takes.FUNCTIONS: {TracedForm.MODULE, TracedForm.FORWARD, TracedForm.FUNCTION},
    Takes.CALLABLES: set(TracedForm),
}


@dataclass
class Traced:
    """A callable that is given to a tracer."""

    referents: Referents
    capture: Capture
    subject: cst.BaseExpression
    form: TracedForm
    held: list[Held]
    callee: Callee | None
    """The function that gets the inputs, if it is in this file."""
    partial: CallSite | None = None

    @property
    def blamed(self) -> Held | None:
        return next((held for held in self.held if held.blames and not self._is_an_input(held)), None)

    def _is_an_input(self, held: Held) -> bool:
        """The tracer knows an example input, however the function gets at it."""
        model = self.referents.model
        given = (argument.value for argument in self.capture.site.node.args if argument.value is not self.subject)
        inputs = [item for value in given for item in [value, *(part.value for part in getattr(value, "elements", ()))]]
        binding = model.variables.only_binding(held.node) if held.values.tensor and model.tree.has(held.node) else None
        return binding is not None and binding in map(model.variables.only_binding, inputs)

    @property
    def is_refused(self) -> bool:
        """Whether the tracer takes nothing of this form, whatever its weights are."""
        return self.form not in _ACCEPTED[capture.CAPTURERS[self.capture.site.qualified].takes]


def untraceable(model: SemanticModel, call: cst.Call) -> Traced | None:
    """What `call` traces, if it is a trace that fails because weights aren't registered."""
    found = model.analysis(Captures).at(call)
    if found is None or found.target is not CaptureTarget.TRACE or not isinstance(found.subject, cst.BaseExpression):
        return None
    referents = Referents(model.at(call), call)
    reader = _Reader(referents, found)
    form = reader.read(Place(found.subject))
    if form is None:
        return None
    callee = reader.callee if reader.callee and model.tree.has(reader.callee.function) else None
    traced = Traced(referents, found, found.subject, form, reader.closure.held, callee, reader.partial)
    return traced if traced.blamed or traced.is_refused else None


class _Reader:
    """Finds the form of a callable, and fills the closure with what it holds."""

    def __init__(self, referents: Referents, call: Capture) -> None:
        self._call = call
        self._model = referents.model
        self._referents = referents
        self.closure = Closure(referents)
        self.callee: Callee | None = None
        self.partial: CallSite | None = None

    def read(self, place: Place, depth: int = 0) -> TracedForm | None:
        values = self._referents.value(place)
        if values.is_module:
            return self._module(place, TracedForm.MODULE)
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
        if self.callee is None or self.callee.partial or self.callee.is_scripted:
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

    def _module(self, place: Place, form: TracedForm) -> TracedForm | None:
        if any(module.is_scripted for module in self._referents.value(place).of_kind(Instance)):
            return None
        if place.node is self._call.subject:
            self._referents.module = place.node
        else:
            self.closure.hold(place)
        self.callee = self._method(place, "forward")
        if self.partial:
            self._enter(place, "forward")
        else:
            self.closure.enter_module(place, self._call)
        return form

    def _method(self, place: Place, name: str) -> Callee | None:
        instance = self._referents.value(place).only(Instance)
        return method_of(self._model, instance.cls, name) if instance and instance.cls else None

    def _enter(self, place: Place, method: str) -> None:
        if callee := self._method(place, method):
            self.callee = callee
            self.closure.enter(callee, place)

    def _bound_method(self, owner: Place, name: str) -> TracedForm | None:
        owners = self._referents.value(owner)
        if not owners.is_module:
            return None
        if name == "forward":
            return self._module(owner, TracedForm.FORWARD)
        methods = (module.cls and method_of(self._model, module.cls, name) for module in owners.of_kind(Instance))
        if name != "__call__" and not all(method and method.receiver for method in methods):
            return None
        self.closure.hold(owner)
        self._enter(owner, "forward" if name == "__call__" else name)
        return TracedForm.MODULE_METHOD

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
        return all(
            name and name.startswith(("torch.", "builtins.")) and name not in capture.SCRIPTERS for name in named
        )
