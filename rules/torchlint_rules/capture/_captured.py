"""The functions, in any of the project's files, that run while something is captured."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.config.options import CaptureTarget
from torchlint.knowledge import capture
from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.infer.values import NONE, AbstractValue
from torchlint.syntax import nodes
from torchlint_rules.capture._callees import Run, method_of, runs_in_file, runs_of
from torchlint_rules.capture._captures import Capture, Captures, Targets


@dataclass(frozen=True, eq=False)
class CapturedFunction:
    model: SemanticModel
    """That of the function's own file."""
    function: Function
    targets: Targets
    capture: Capture | None
    """None if only the settings ask for it."""
    example: dict[Binding, AbstractValue] = field(default_factory=dict)
    """What the example gives to its parameters, where that is known."""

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
        """The targets under which `node` runs."""
        for condition in self.model.guards.around(node) if self.example else ():
            subject, is_none = condition.none_test() or (condition.test, not condition.holds)
            binding = self.model.variables.only_binding(subject)
            if binding and self.example.get(binding) == NONE and not is_none:
                return frozenset()
        return self.model.analysis(Captures).running(node, self.targets)


class Captured:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    @cached_property
    def functions(self) -> list[CapturedFunction]:
        """What this file's calls capture, then what `capture-targets` asks of its modules."""
        found = [each for call in self._model.analysis(Captures).all for each in self._reached(self._roots(call), call)]
        if self._model.options.capture_targets:
            classes = map(self._model.classes.of, self._model.tree.nodes(cst.ClassDef))
            roots = [run for cls in classes if cls.is_module for run in method_of(self._model, cls, "forward")]
            found += (each for each in self._reached(roots, None) if each.model is self._model)
        return found

    def _roots(self, call: Capture) -> list[Run]:
        if not isinstance(call.subject, cst.FunctionDef):
            return [run for name in call.methods for run in runs_of(self._model, call.subject, None, name)]
        method = self._model.classes.method(call.subject)
        return [Run(self._model, call.subject, (self._model, method.owner) if method else None)]

    def _reached(self, roots: list[Run], call: Capture | None) -> Iterator[CapturedFunction]:
        asked = frozenset({call.target}) if call else self._model.options.capture_targets
        # Under the settings every module is a root, so submodules and other files needn't be followed.
        resolve = runs_of if call else runs_in_file
        done: dict[Run, Targets] = {}
        pending = deque((run, asked) for run in roots)
        while pending:
            run, targets = pending.popleft()
            targets -= done.get(run, frozenset()) | _hidden_from(run)
            if not targets:
                continue
            example = self._example(run, call) if call and run not in done and roots == [run] else {}
            done[run] = done.get(run, frozenset()) | targets
            found = CapturedFunction(run.model, run.function, targets, call, example)
            yield found
            for callee in _callees(found):
                if inner := list(resolve(run.model, callee, run.receiver)):
                    running = found.running(callee)
                    pending += ((each, running) for each in inner)

    def _example(self, run: Run, call: Capture) -> dict[Binding, AbstractValue]:
        given = self._model.analysis(Captures).example(call)
        if given is None or not run.gets_inputs:
            return {}
        parameters = nodes.positional_parameters(run.function)[run.receiver is not None :]
        values = [*given, *(NONE if nodes.is_none(each.default) else None for each in parameters[len(given) :])]
        bindings = map(run.model.scopes.binding_at, parameters)
        return {binding: value for binding, value in zip(bindings, values, strict=False) if binding and value}


def _callees(found: CapturedFunction) -> Iterator[cst.BaseExpression]:
    for node in found.nodes():
        if isinstance(node, cst.Lambda):
            yield node
        elif isinstance(node, cst.Call):
            yield node.func
            if node.args and "checkpoint" in (nodes.last_name(node.func) or ""):
                yield node.args[0].value


def _hidden_from(run: Run) -> Targets:
    """The targets that don't record this function's Python."""
    method = run.model.classes.method(run.function)
    is_whole = run.is_scripted or (method is not None and method.owner.is_autograd_function)
    hidden = {CaptureTarget.TRACE} if is_whole else set()
    for decorator in getattr(run.function, "decorators", ()):
        applied = decorator.decorator
        name = run.model.names.qualified(applied.func if isinstance(applied, cst.Call) else applied)
        hidden.update(map(CaptureTarget, capture.OPAQUE_TO.get(name or "", ())))
    return frozenset(hidden)
