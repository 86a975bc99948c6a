"""The functions, in any of the project's files, that run while something is captured.

    torch.jit.trace(Net(), x)    # `Net.forward`, the helpers that it calls, and the `forward` of its submodules

The `capture-targets` setting makes a root of every module's `forward`. This is a may analysis: each call is followed
under the targets that the conditions around it allow.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.config.options import CaptureTarget
from torchlint.knowledge import capture
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.index.writes import ANY_ITEM
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.expressions import literal_value
from torchlint.semantic.infer.values import NONE, AbstractValue, Instance
from torchlint.semantic.resolve.functions import Callee, call_method
from torchlint.syntax import nodes
from torchlint_rules.capture._capture_guards import CaptureGuards, Targets
from torchlint_rules.capture._captures import Capture, Captures
from torchlint_rules.capture._frames import is_in_call_of
from torchlint_rules.capture._invocations import Invocation, invoked_by, lacks_arguments, methods_of, patched_forwards


@dataclass(eq=False)
class Recording:
    """All the code that one capturing call, or the settings, take in."""

    model: SemanticModel
    capture: Capture | None
    """None if only the settings ask for it."""
    roots: set[Function]
    example: dict[Binding, AbstractValue]
    """What the example gives to the root's parameters, where that is known."""
    functions: dict[Function, "CapturedFunction"] = field(default_factory=dict)
    callers: dict[Function, dict[cst.Call, Callee]] = field(default_factory=dict)
    """Unlike those of the call graph, these are in any file, and only in captured code."""

    def has(self, node: cst.CSTNode) -> bool:
        return self.model.file_of(node).scopes.function_around(node) in self.functions

    def is_input(self, binding: Binding) -> bool:
        """Whether it is a parameter that gets the model's inputs, or what is computed from them."""
        function = binding.scope.node
        if not isinstance(binding.node, cst.Param) or not isinstance(function, cst.FunctionDef | cst.Lambda):
            return False
        method = self.model.file_of(function).classes.method(function)
        if function not in self.functions or (method and method.self_name == binding.name):
            return False
        return self.is_boundary(function)

    def is_boundary(self, function: Function) -> bool:
        """Whether its arguments count as inputs and its result as an output, since its callers aren't looked into."""
        return function in self.roots or function not in self.callers or self.model.calls.is_entry(function)

    def arguments(self, place: Place) -> Iterator[Place]:
        """For a read of a parameter: what captured code passes for it, unless the search came by one call."""
        home = self.model.file_of(place.node)
        for binding in home.variables.bindings(place.node) if isinstance(place.node, cst.Name) else ():
            function, param = binding.scope.node, binding.node
            if not isinstance(param, cst.Param) or is_in_call_of(place, binding):
                continue
            assert isinstance(function, cst.FunctionDef | cst.Lambda)
            for call, callee in self.callers.get(function, {}).items():
                if argument := callee.argument_for(param, call):
                    yield Place(argument, place.path)

    def left_by(self, place: Place) -> Function | None:
        """The function that returns the value, unless the search came into it by a call, and goes back by itself."""
        home = self.model.file_of(place.node)
        is_returned = isinstance(home.tree.parent(place.node), cst.Return | cst.Yield | cst.Lambda)
        function = home.scopes.function_around(place.node) if is_returned else None
        return None if place.frame and place.frame.callee.function is function else function

    def results(self, place: Place) -> Iterator[Place]:
        """For what a function returns or yields: its calls in captured code."""
        function = self.left_by(place)
        is_yielded = isinstance(self.model.file_of(place.node).tree.parent(place.node), cst.Yield)
        for call in self.callers.get(function, ()) if function else ():
            yield Place(call, (ANY_ITEM, *place.path) if is_yielded else place.path, previous=place)


@dataclass(eq=False)
class CapturedFunction:
    recording: Recording
    model: SemanticModel
    """That of the function's own file."""
    function: Function
    site: cst.Call | None
    """For a function in another file: the call in the linted file at which its hazards are reported."""
    targets: Targets = frozenset()

    @property
    def capture(self) -> Capture | None:
        return self.recording.capture

    @property
    def name(self) -> str | None:
        if method := self.model.classes.method(self.function):
            return f"{method.owner.short_name}.{method.name}"
        return self.function.name.value if isinstance(self.function, cst.FunctionDef) else None

    def nodes(self) -> Iterator[cst.CSTNode]:
        """Its own, without those of inner functions."""
        body = self.function.body
        return self.model.tree.walk(body, cst.CSTNode, nested=False)  # type: ignore[type-abstract]

    def running(self, node: cst.CSTNode) -> Targets:
        """The targets under which `node`, here or in a helper, runs."""
        home, example = self.model.file_of(node), self.recording.example
        for condition in home.guards.around(node) if example else ():
            subject, is_none = condition.none_test() or (condition.test, not condition.holds)
            binding = home.variables.only_binding(subject)
            if binding and example.get(binding) == NONE and not is_none:
                return frozenset()
        return home.analysis(CaptureGuards).running(node, self.targets)


class _Visit(NamedTuple):
    invocation: Invocation
    frame: Frame | None
    targets: Targets
    site: cst.Call | None


class Captured:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._captures = model.analysis(Captures)
        self._by_call: dict[cst.Call, Recording] = {}

    @cached_property
    def recordings(self) -> list[Recording]:
        """What this file's calls capture, then what `capture-targets` asks of its modules."""
        model = self._model
        found = [self.by(call) for call in self._captures.all if call.is_run_by_torch]
        if model.options.capture_targets:
            modules = (cls for cls in map(model.classes.of, model.tree.nodes(cst.ClassDef)) if cls.is_module)
            forwards = filter(None, (call_method(model, cls) for cls in modules))
            found.append(self._record(list(map(Invocation, forwards)), None))
        return found

    def by(self, call: Capture) -> Recording:
        if call.site.node not in self._by_call:
            self._by_call[call.site.node] = self._record(self._roots(call), call)
        return self._by_call[call.site.node]

    def _roots(self, call: Capture) -> list[Invocation]:
        if isinstance(call.subject, cst.FunctionDef):
            method = self._model.classes.method(call.subject)
            is_bound = method is not None and method.self_name is not None
            return [Invocation(Callee(call.subject, int(is_bound), receiver=method.owner if method else None))]
        subject = Place(call.subject)
        found = (
            invoked_by(self._model, subject) if name == "forward" else methods_of(self._model, subject, name)
            for name in call.methods or ("forward",)
        )
        return list({root.callee: root for roots in found for root in self._as_patched(roots)}.values())

    def _as_patched(self, invocations: Iterable[Invocation]) -> Iterator[Invocation]:
        for invocation in invocations:
            yield from self._patches.get(invocation.callee.function, [invocation])

    @cached_property
    def _patches(self) -> dict[Function, list[Invocation]]:
        return dict(patched_forwards(self._model)) if self._captures.all else {}

    def _record(self, roots: list[Invocation], call: Capture | None) -> Recording:
        example = self._example(roots[0].callee, call) if call and len(roots) == 1 else {}
        recording = Recording(self._model, call, {root.callee.function for root in roots}, example)
        asked = frozenset({call.target}) if call else self._model.options.capture_targets
        site = call.site.node if call else None
        pending = deque(_Visit(root, self._root_frame(root.callee), asked, site) for root in roots)
        done: dict[Hashable, Targets] = {}
        while pending:
            visit = pending.popleft()
            function, key = visit.invocation.callee.function, self._context(visit)
            home = self._model.file_of(function)
            targets = visit.targets - done.get(key, frozenset()) - _hidden_from(home, visit.invocation.callee)
            if targets:
                done[key] = done.get(key, frozenset()) | targets
                code = recording.functions.setdefault(function, CapturedFunction(recording, home, function, visit.site))
                code.targets |= targets
                pending += self._onward(code, visit._replace(targets=targets))
        return recording

    def _root_frame(self, root: Callee) -> Frame | None:
        """It tells an inherited method the class of its `self`. No call stands behind it, so any will do."""
        calls = self._model.tree.nodes(cst.Call)
        outside = replace(root, gets_arguments=False, gives_result=False)
        return self._model.calls.enter(calls[0], outside, None) if root.receiver and calls else None

    def _context(self, visit: _Visit) -> Hashable:
        """All that decides what a function goes on to call: its object, and the objects and functions that it gets."""
        (callee, instance), frame = visit.invocation, visit.frame
        home = self._model.file_of(callee.function)
        parameters = filter(None, map(home.scopes.binding_at, nodes.parameters(callee.function)))
        given = (value for binding in parameters for value in home.values.of_binding(binding, frame).flattened())
        callables = frozenset(value for value in given if isinstance(value, Instance | Callee))
        return callee.function, callee.receiver, instance and instance.site, callables

    def _onward(self, code: CapturedFunction, visit: _Visit) -> Iterator[_Visit]:
        calls, recording = self._model.calls, code.recording
        for node in code.nodes():
            if isinstance(node, cst.Lambda):
                inner = visit.invocation._replace(callee=Callee(node))
                yield _Visit(inner, visit.frame, visit.targets & code.running(node), visit.site)
            elif isinstance(node, cst.Call):
                site = node if recording.capture is None and code.model is self._model else visit.site
                for found in self._as_patched(self._invoked(code, node, visit)):
                    callee = found.callee
                    if lacks_arguments(node, callee):
                        continue
                    targets = visit.targets & code.running(node)
                    if targets and callee.gets_arguments:
                        recording.callers.setdefault(callee.function, {})[node] = callee
                    frame = calls.enter(node, callee, visit.frame) or calls.enter(node, callee, None)
                    yield _Visit(found, frame, targets, site)

    def _invoked(self, code: CapturedFunction, call: cst.Call, visit: _Visit) -> Iterator[Invocation]:
        model, frame = code.model, visit.frame
        if code.capture is None:
            # Every module is a root in its own file, so only helpers need to be followed.
            callees = model.calls.callees(call, lambda node: model.values.of(node, frame)).all
            is_own = nodes.last_name(call.func) in ("forward", "apply")
            helpers = (callee for callee in callees if is_own or not model.calls.is_entry(callee.function))
            yield from (Invocation(callee) for callee in helpers if callee.gives_result)
            return
        own = visit.invocation.instance
        yield from invoked_by(model, Place(call.func, frame=frame), own)
        # Projects wrap torch's `checkpoint` in their own, or keep it in an attribute.
        if call.args and "checkpoint" in (nodes.last_name(call.func) or ""):
            for callee, instance in invoked_by(model, Place(call.args[0].value, frame=frame), own):
                yield Invocation(replace(callee, skipped=1), instance)

    def _example(self, root: Callee, call: Capture) -> dict[Binding, AbstractValue]:
        given = self._captures.example(call)
        if given is None or not root.gets_arguments or root.partial:
            return {}
        parameters = nodes.positional_parameters(root.function)[root.implicit :]
        left_out = parameters[len(given) :]
        values = [*given, *(literal_value(param.default) if param.default else None for param in left_out)]
        bindings = map(self._model.file_of(root.function).scopes.binding_at, parameters)
        return {binding: value for binding, value in zip(bindings, values, strict=False) if binding and value}


def _hidden_from(model: SemanticModel, callee: Callee) -> Targets:
    """The targets that don't record this function's Python."""
    method = model.classes.method(callee.function)
    is_whole = callee.is_scripted or (method is not None and method.owner.is_autograd_function)
    hidden = {CaptureTarget.TRACE} if is_whole else set()
    for decorator in getattr(callee.function, "decorators", ()):
        applied = decorator.decorator
        name = model.names.qualified(applied.func if isinstance(applied, cst.Call) else applied)
        hidden.update(map(CaptureTarget, capture.OPAQUE_TO.get(name or "", ())))
    return frozenset(hidden)
