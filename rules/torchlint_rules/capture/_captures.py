"""The calls that capture code as a graph, and the conditions that keep code out of one."""

import re
from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.config.options import CaptureTarget
from torchlint.knowledge import capture
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.infer.values import AbstractValue, Container
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

Targets = frozenset[CaptureTarget]
ALL_TARGETS: Targets = frozenset(CaptureTarget)

# Projects wrap torch's predicates in their own. Their wording only ever buys silence.
_CAPTURE_FLAG = re.compile(r"tracing|compiling|exporting|exportable|onnx|dynamo|torchscript", re.IGNORECASE)


@dataclass(frozen=True)
class Capture:
    site: CallSite
    target: CaptureTarget
    subject: cst.BaseExpression | cst.FunctionDef
    """The module or function that is captured."""

    @property
    def methods(self) -> list[str]:
        """Those of a module that run."""
        inputs = self.site.value("inputs", 1) if self.site.qualified == capture.TRACE_MODULE else None
        if not isinstance(inputs, cst.Dict):
            return ["forward"]
        return list(filter(None, (nodes.string_value(getattr(entry, "key", None)) for entry in inputs.elements)))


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
        site = self._model.call_to(call, capture.SUBJECT_KEYWORDS)
        if self._constant(CallSite(call).value("fullgraph")) is True:
            subject = self._compiled(call, site)
            return Capture(site or CallSite(call), CaptureTarget.COMPILE, subject) if subject else None
        if site is None or site.qualified == capture.COMPILE:
            return None
        subject = site.value(capture.SUBJECT_KEYWORDS[site.qualified], 0)
        return Capture(site, self._target(site), subject) if subject else None

    def example(self, found: Capture) -> list[AbstractValue] | None:
        """The arguments that the example passes, if they are all positional and that is plain to see."""
        is_trace = found.site.qualified == capture.TRACE
        if not is_trace and (found.site.qualified == capture.TRACE_MODULE or found.target is CaptureTarget.COMPILE):
            return None
        example = found.site.value("example_inputs" if is_trace else "args", 1)
        by_keyword = found.site.find("kwargs", 2 if found.site.qualified.startswith("torch.export.") else None)
        if example is None or by_keyword:
            return None
        values = self._model.values.of(example)
        items = values.only(Container)
        if items and items.is_exact and not any(item.is_mapping for item in items.any_item.of_kind(Container)):
            return list(items.items)
        return [values] if values.is_tensor() else None

    def running(self, node: cst.CSTNode, targets: Targets = ALL_TARGETS) -> Targets:
        """Those of `targets` under which the conditions around `node` let it run."""
        for condition in self._model.guards.around(node):
            targets &= self.allowed_by(condition)
        return targets

    def allowed_by(self, condition: Condition) -> Targets:
        test = condition.test
        origins = self._model.origins(test) if isinstance(test, cst.Name) else [test]
        if len(origins) == 1 and (asked := self._model.call_to(origins[0], capture.PREDICATES)):
            true_under = frozenset(map(CaptureTarget, capture.PREDICATES[asked.qualified]))
            return true_under if condition.holds else ALL_TARGETS - true_under
        if nodes.last_name(test) == "training" and condition.holds:
            # Traces and exports are made for inference.
            return frozenset({CaptureTarget.COMPILE})
        return frozenset() if self._model.flow.depends_on(test, _is_capture_flag) else ALL_TARGETS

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
            return CaptureTarget.TRACE if site.qualified.startswith("torch.jit.") else CaptureTarget.EXPORT
        dynamo = self._constant(site.value("dynamo"))
        if not isinstance(dynamo, bool):
            oldest = self._model.options.target_torch
            dynamo = oldest is None or oldest >= capture.ONNX_STOPPED_TRACING
        return CaptureTarget.EXPORT if dynamo else CaptureTarget.TRACE


def _is_capture_flag(node: cst.BaseExpression) -> bool:
    return isinstance(node, cst.Name) and _CAPTURE_FLAG.search(node.value) is not None
