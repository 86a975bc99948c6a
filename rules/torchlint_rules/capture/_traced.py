"""What kind of callable `torch.jit.trace` is given, and whether it can take it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import capture
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._captures import Capture, Captures
from torchlint_rules.capture._closures import Closure, Held
from torchlint_rules.capture._objects import Objects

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

    capture: Capture
    subject: cst.BaseExpression
    form: TracedForm
    held: list[Held]
    callee: Callee | None
    """The function that gets the inputs, if it is in this file."""
    partial: CallSite | None = None
    blamed: Held | None = field(init=False)

    def __post_init__(self) -> None:
        self.blamed = next((each for each in self.held if each.blames), None)


def untraceable(model: SemanticModel, call: cst.Call) -> Traced | None:
    """What `call` traces, if it is a `torch.jit.trace` that fails because weights aren't registered."""
    found = model.analysis(Captures).at(call) if model.call_to(call, capture.TRACE) else None
    if found is None or not isinstance(found.subject, cst.BaseExpression):
        return None
    reader = _Reader(model.at(call), call)
    form = reader.read(found.subject)
    if form is None:
        return None
    held = reader.closure.held
    if form is TracedForm.MODULE:
        held = [each for each in held if not reader.may_be_registered(each, found.subject)]
    traced = Traced(found, found.subject, form, held, reader.callee, reader.partial)
    return traced if traced.blamed or form not in (TracedForm.FUNCTION, TracedForm.MODULE) else None


class _Reader:
    def __init__(self, model: SemanticModel, trace: cst.Call) -> None:
        self._model = model
        self._tree = model.tree
        self.closure = Closure(model, trace)
        self.callee: Callee | None = None
        self.partial: CallSite | None = None

    def read(self, node: cst.BaseExpression, depth: int = 0) -> TracedForm | None:
        values = self._model.analysis(Objects).values(node)
        if values.is_module:
            return self._module(node, "forward", TracedForm.MODULE)
        if isinstance(node, cst.Attribute) and (form := self._bound_method(node)):
            return form
        if (site := self._model.call_to(node, "functools.partial")) and site.node.args:
            return self._partial(site, depth)
        if (instance := values.only(Instance)) and instance.cls and instance.cls.defines("__call__"):
            self._enter(node, "__call__")
            return None if instance.cls.has_unknown_base else TracedForm.CALLABLE_OBJECT
        if not self._sources(node) and (callee := self._model.calls.local_target(node)):
            self.callee = callee
            self.closure.enter(callee, self.closure.spell(node.value) if isinstance(node, cst.Attribute) else None)
            return TracedForm.FUNCTION if self._is_plain(callee) else None
        sources = self._sources(node)
        return self.read(sources[0], depth + 1) if len(sources) == 1 and depth < _LONGEST_CHAIN else None

    def may_be_registered(self, held: Held, module: cst.BaseExpression) -> bool:
        """Whether a traced module may own what its `forward` reads from outside: it is put somewhere, or is a part."""
        bindings = self._model.variables.bindings(held.node) if isinstance(held.node, cst.Name) else ()
        if not bindings or any(each.assigned is None for each in bindings) or held.spelling == nodes.dotted(module):
            return True
        parts = (part for each in bindings if each.assigned for part in self._tree.walk(each.assigned, cst.Name))
        if any(self._model.values.of(part).flattened().every(Instance) for part in parts):
            return True
        uses = (use for binding in bindings for use in self._model.variables.uses(binding))
        return any(self._escapes(use, held) for use in uses)

    def _escapes(self, node: cst.BaseExpression, held: Held) -> bool:
        parent = self._tree.parent(node)
        if isinstance(parent, cst.Call) and self._model.analysis(Objects).values(node).is_module:
            return False
        if isinstance(parent, cst.Attribute | cst.Subscript | cst.Call):
            return self._escapes(parent, held)
        inside = self._model.analysis(Objects).values(node).flattened()
        is_part = any(inside.of_kind(Instance)) or (inside.tensor is not None and inside.tensor.is_parameter)
        is_part |= isinstance(node, cst.Attribute) and not inside.tensor and not self._model.calls.local_target(node)
        is_kept = isinstance(parent, cst.Arg | cst.Assign | cst.AnnAssign | cst.Return | cst.BaseElement | cst.Param)
        return is_part and (is_kept or isinstance(parent, cst.BaseDictElement)) and node not in held.blames

    def _sources(self, node: cst.BaseExpression) -> list[cst.BaseExpression]:
        if not isinstance(node, cst.Call):
            return self._model.analysis(Objects).sources(node)
        if self._model.call_to(node.func, _GRAD_MODES):
            return [each.value for each in node.args]
        factory = self._model.calls.local_target(node.func)
        for param in nodes.parameters(factory.function) if factory else ():
            argument = factory.argument_for(param, node) if factory else None
            if argument and (binding := self._model.scopes.binding_at(param)):
                self.closure.spellings[binding] = self.closure.spell(argument)
        return self._model.analysis(Objects).sources(node)

    def _module(self, node: cst.BaseExpression, method: str, form: TracedForm) -> TracedForm | None:
        if form is TracedForm.MODULE and any(
            each.is_scripted for each in self._model.analysis(Objects).values(node).of_kind(Instance)
        ):
            return None
        self.closure.hold(node)
        self._enter(node, method)
        return form

    def _enter(self, node: cst.BaseExpression, method: str) -> None:
        instance = self._model.analysis(Objects).values(node).only(Instance)
        if instance and instance.cls and (function := self._model.classes.find_method(instance.cls, method)):
            self.callee = Callee(function, 1)
            self.closure.enter(self.callee, self.closure.spell(node))

    def _bound_method(self, node: cst.Attribute) -> TracedForm | None:
        owners, name = self._model.analysis(Objects).values(node.value), node.attr.value
        if not owners.is_module:
            return None
        if name in ("forward", "__call__"):
            return self._module(
                node.value, "forward", TracedForm.MODULE if name == "forward" else TracedForm.MODULE_METHOD
            )
        if all(self._has_instance_method(each, name) for each in owners.of_kind(Instance)):
            return self._module(node.value, name, TracedForm.MODULE_METHOD)
        return None

    def _has_instance_method(self, module: Instance, name: str) -> bool:
        owner = module.cls.owner_of(name) if module.cls else None
        definition = self._model.class_source(owner) if owner else None
        if definition is None:
            return False
        classes = definition[0].classes
        method = classes.method(classes.function_in(classes.of(definition[1]), name))
        return method is not None and method.self_name is not None and not classes.is_property(method.node)

    def _partial(self, site: CallSite, depth: int) -> TracedForm:
        self.partial = site
        inner = site.value(None, 0)
        callee = self._model.calls.local_target(inner) if inner else None
        rest = cst.Call(site.node.func, site.node.args[1:])
        for argument in rest.args:
            param = callee.parameter_for(argument, rest) if callee else None
            if param and (binding := self._model.scopes.binding_at(param)):
                self.closure.bind(argument.value, binding)
            self.closure.hold_or_suspect(argument.value)
        if inner and depth < _LONGEST_CHAIN and self.read(inner, depth + 1) in (None, TracedForm.PARTIAL):
            self.callee = None
            self.closure.hold_or_suspect(inner)
        return TracedForm.PARTIAL

    def _is_plain(self, callee: Callee) -> bool:
        """Whether no decorator may have made something else of it."""
        decorators = (each.decorator for each in getattr(callee.function, "decorators", ()))
        named = (self._model.names.qualified(each.func if isinstance(each, cst.Call) else each) for each in decorators)
        return all(name and name.startswith(("torch.", "builtins.")) for name in named)
