"""Whether anything may clear the gradients that a loop's optimizer uses.

    optimizer.zero_grad()   # is *called*
    weight.grad = None      # is *hidden*
    library.finish(model)   # so is this, since the model escapes

This is a may analysis. Where there is no loop, each call of the entry point is a round.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tensors import OPERATIONS
from torchlint.knowledge.training import RECORDERS
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Function
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._optimizers import Optimizers
from torchlint_rules.training._timeline import Timeline

_MAY_ZERO = ("zero_", "fill_", "copy_", "mul_", "set_")
_ONLY_READ = ("builtins.", "torch.", "numpy.")


class GradientResets:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._model = timeline.model
        self._optimizers = timeline.model.analysis(Optimizers)

    def is_called(self, step: Action, loop: Event | None) -> bool:
        """Whether a `zero_grad()` may run between one step and the next."""
        timeline = self._timeline
        if loop is None:
            return self._model.tree.mentions("zero_grad") or bool(timeline.of(Act.ZERO_GRAD))
        # A step that waits for a condition may run only once in the loop, so an earlier call is enough for it.
        may_be_single = any(not guard.is_early_exit and guard.varies_in(loop) for guard in step.guards)
        outer = loop.loops[:1] if may_be_single else (loop,)
        found = timeline.of(Act.ZERO_GRAD, inside=outer[0] if outer else None)
        return any(not clear.excludes(step, loop) and self._optimizers.may_clear(clear, step) for clear in found)

    def is_hidden(self, step: Action, loop: Event | None) -> bool:
        """Whether it may be done by hand, by a hook, or by code that can't be seen."""
        timeline = self._timeline
        calls = [call for call in timeline.calls if loop is None or call.is_inside(loop)]
        own = loop.node if loop else timeline.entry or self._model.tree.module
        if any(self._model.file_of(part).analysis(_Writes).are_in(part) for part in (own, *self._entered(loop))):
            return True
        if any(self._has_hook(home) for home in {self._model, step.home}):
            return True
        if loop is None and (method := self._model.classes.method_around(step.path[0].node)):
            family = (home for home, _ in self._model.class_sources(method.owner))
            if any(home.tree.mentions("zero_grad") for home in family):
                return True
        # What runs more rarely than the step, such as saving, can't be what clears its gradients.
        frequent = (call for call in calls if not any(at.period_in(loop) for at in call.guards_beyond(step)))
        escapes = timeline.escapes(frequent)
        if any(map(escapes.of, (step.subject, *self._optimizers.trained_by(step.subject)))):
            return True
        earlier = (call for call in timeline.calls if call.position < step.position and self._is_handed(call, step))
        return bool(timeline.escapes(earlier).given(step.subject))

    def _is_handed(self, call: Event, step: Action) -> bool:
        """Whether a call is made for its effect on the optimizer, such as to register a hook."""
        arguments = cst.ensure_type(call.node, cst.Call).args
        given = (call.place(argument.value) for argument in arguments if nodes.dotted(argument.value))
        is_statement = isinstance(call.home.tree.parent(call.node), cst.Expr)
        return is_statement and any(self._model.analysis(Objects).may_be_same(place, step.subject) for place in given)

    def _entered(self, loop: Event | None) -> Iterator[Function]:
        for function, frames in self._timeline.frames.items():
            runs = (Event.at(self._model, frame.call, frame.caller) for frame in frames if frame)
            if function and any(loop is None or run.is_inside(loop) for run in runs):
                yield function

    def _has_hook(self, home: SemanticModel) -> bool:
        """Whether code that clears gradients may run by a way that the timeline doesn't show."""
        names = (name for name in home.tree.attributes_named("zero_grad") if not home.tree.call_of(name))
        clearers = (*home.tree.calls_named("zero_grad"), *home.analysis(_Writes).within(home.tree.module))
        functions = filter(None, map(home.scopes.function_around, clearers))
        return any(names) or any(
            isinstance(function, cst.Lambda)
            or home.classes.method(function)
            or not all(map(home.tree.call_of, home.calls.references(function)))
            for function in functions
            if function not in self._timeline.frames
        )


class _Writes:
    """A file's uses of `.grad` that may clear it."""

    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def within(self, code: cst.CSTNode) -> Iterator[cst.Attribute]:
        return filter(self._may_be_written, self._model.tree.attributes_named("grad", code))

    def are_in(self, code: cst.CSTNode) -> bool:
        return any(self.within(code))

    def _may_be_written(self, gradient: cst.BaseExpression) -> bool:
        if self._model.names.qualified(gradient):
            return False
        return any(self._is_changed(place) for place in self._model.flow.forward(gradient, through=self._views))

    def _views(self, place: Place) -> list[Place]:
        """`grad.data` and `grad[0]` share its memory."""
        parent = self._model.file_of(place.node).tree.parent(place.node)
        is_view = isinstance(parent, cst.Subscript) or (
            isinstance(parent, cst.Attribute) and parent.attr.value == "data"
        )
        return [place.then(parent)] if is_view and isinstance(parent, cst.BaseExpression) and not place.path else []

    def _is_changed(self, place: Place) -> bool:
        home, node = self._model.file_of(place.node), place.node
        parent, call = home.tree.parent(node), home.tree.call_given(node)
        if call:
            name = home.names.qualified(call.func) or ""
            is_reader = name.startswith(_ONLY_READ) and not name.endswith("_")
            is_reader |= not name and (nodes.last_name(call.func) or "").removesuffix("_") in OPERATIONS
            return not is_reader and not home.flow.goes_on(node) and nodes.last_name(call.func) not in RECORDERS
        if isinstance(parent, cst.Attribute):
            return parent.attr.value in _MAY_ZERO
        is_target = getattr(parent, "target", None) is node or home.scopes.binding_at(node) is not None
        return not place.path and is_target
