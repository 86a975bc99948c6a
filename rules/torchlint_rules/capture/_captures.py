"""The calls that capture code as a graph."""

from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.config.options import CaptureTarget
from torchlint.knowledge import capture
from torchlint.semantic.infer.values import AbstractValue, Container, Instance
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite


@dataclass(frozen=True)
class Capture:
    site: CallSite
    target: CaptureTarget
    subject: cst.BaseExpression | cst.FunctionDef
    """The module or function that is captured."""
    methods: tuple[str, ...] = ("forward",)
    """Those of a module that run. Empty if they are unknown."""

    @property
    def is_run_by_torch(self) -> bool:
        """Whether the graph computes anything later. TensorBoard only draws it, and Neuron compiles it in its way."""
        return self.site.qualified != capture.ADD_GRAPH and self.site.qualified not in capture.NEURON_TRACERS


class Captures:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    @cached_property
    def all(self) -> list[Capture]:
        """Those in this file, in order."""
        calls = () if capture.WORDS.isdisjoint(self._tree.identifiers) else self._tree.nodes(cst.Call)
        return list(filter(None, map(self.at, calls)))

    def at(self, call: cst.Call) -> Capture | None:
        site = self._model.call_to(call, capture.CAPTURERS) or self._drawing(call)
        if self._constant(CallSite(call).value("fullgraph")) is True:
            subject = self._compiled(call, site)
            return Capture(site or CallSite(call), CaptureTarget.COMPILE, subject) if subject else None
        if site is None or site.qualified == capture.COMPILE:
            return None
        subject = site.value(capture.CAPTURERS[site.qualified].subject, 0)
        return Capture(site, self._target(site), subject, self._methods(site)) if subject else None

    def example(self, found: Capture) -> list[AbstractValue] | None:
        """The arguments that the example passes, if they are all positional and that is plain to see."""
        capturer = capture.CAPTURERS.get(found.site.qualified)
        example = found.site.value(capturer.example, 1) if capturer and capturer.example else None
        by_keyword = found.site.find("kwargs", 2 if found.site.qualified in capture.EXPORTERS else None)
        if example is None or by_keyword:
            return None
        values = self._model.values.of(example)
        items = values.only(Container)
        if items and items.is_exact and not any(item.is_mapping for item in items.any_item.of_kind(Container)):
            return list(items.items)
        return [values] if values.is_tensor() else None

    def _drawing(self, call: cst.Call) -> CallSite | None:
        """TensorBoard's `add_graph`. A writer of which nothing is known counts if it is given a module and an input."""
        if not isinstance(call.func, cst.Attribute) or call.func.attr.value != "add_graph":
            return None
        site, drawer = CallSite(call, capture.ADD_GRAPH), capture.CAPTURERS[capture.ADD_GRAPH]
        subject = site.value(drawer.subject, 0)
        if subject is None or site.find(drawer.example, 1) is None:
            return None
        writers = [made.cls for made in self._model.values.of(call.func.value).of_kind(Instance) if made.cls]
        if not writers:
            return site if self._model.flow.value_at_sources(subject).is_module else None
        is_tensorboard = all(cls.is_outside and cls.short_name == "SummaryWriter" for cls in writers)
        return site if is_tensorboard else None

    def _methods(self, site: CallSite) -> tuple[str, ...]:
        if site.qualified != capture.TRACE_MODULE:
            return ("forward",)
        inputs = site.value("inputs", 1)
        found: list[str | None] = []
        for table in self._model.origins(inputs) if inputs else ():
            if isinstance(table, cst.Dict):
                found += (nodes.string_value(getattr(entry, "key", None)) for entry in table.elements)
            elif made := self._model.call_to(table, "builtins.dict"):
                found += (nodes.last_name(argument.keyword) for argument in made.node.args)
        return tuple(dict.fromkeys(filter(None, found)))

    def _constant(self, argument: cst.BaseExpression | None) -> object:
        return self._model.values.of(argument).literal if argument else None

    def _compiled(self, call: cst.Call, site: CallSite | None) -> cst.BaseExpression | cst.FunctionDef | None:
        if site is None and isinstance(call.func, cst.Attribute) and call.func.attr.value == "compile":
            return call.func.value if self._model.values.of(call.func.value).is_module else None
        as_partial = self._model.call_to(call, "functools.partial")
        callee = as_partial.value(None, 0) if as_partial else call.func
        if callee is None or not self._model.names.refers_to(callee, capture.COMPILE):
            return None
        if self._constant(CallSite(call).value("disable")) is True:
            return None
        user = self._tree.parent(call)
        if isinstance(user, cst.Decorator):
            decorated = self._tree.parent(user)
            return decorated if isinstance(decorated, cst.FunctionDef) else None
        if isinstance(user, cst.Call) and user.func is call and user.args:
            return user.args[0].value
        return site.value("model", 0) if site else None

    def _target(self, site: CallSite) -> CaptureTarget:
        if site.qualified != capture.ONNX_EXPORT:
            return CaptureTarget.EXPORT if site.qualified in capture.EXPORTERS else CaptureTarget.TRACE
        dynamo = self._constant(site.value("dynamo"))
        if not isinstance(dynamo, bool):
            oldest = self._model.options.target_torch
            dynamo = oldest is None or oldest >= capture.ONNX_STOPPED_TRACING
        return CaptureTarget.EXPORT if dynamo else CaptureTarget.TRACE
