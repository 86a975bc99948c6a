"""Whether anything may clear the gradients that a loop's optimizer uses.

    optimizer.step()
    weight.grad = None      # does
    library.finish(model)   # may, since the model escapes

This is a may analysis. Anything in the loop's own file counts, wherever it stands.
"""

from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.loops import Loop
from torchlint.semantic.summaries.effects import Effect
from torchlint_rules.training._actions import Action, body_around
from torchlint_rules.training._escapes import Escapes
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._optimizers import Optimizers

_ONLY_LIMIT = ("clamp_", "clip_", "nan_to_num_")


class _Body(NamedTuple):
    escapes: Escapes
    resets: list[cst.Call]
    """The calls of helpers that may clear gradients, or that do too much to tell."""
    in_files_that_reset: list[Effect]
    """The calls of helpers whose file has other code that clears them, such as a hook."""


class GradientResets:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._bodies: dict[cst.CSTNode, _Body] = {}

    def may_happen(self, step: Action, loop: Loop) -> bool:
        """Whether some call in the loop, or before it, may clear them or arrange for that."""
        model = self._model
        if self.is_in_file:
            return True
        escapes, resets, helpers = self._body(body_around(model, loop))
        exposed = [step.subject, *model.analysis(Optimizers).trained_by(step.subject)]
        sites = [*resets, *(effect.site for place in exposed for effect in escapes.of(place))]
        sites += (effect.site for effect in helpers if self._is_given(effect, step.subject))
        return any(model.tree.is_inside(site, loop) or model.cfg.can_reach(site, step.call) for site in sites)

    @cached_property
    def is_in_file(self) -> bool:
        return self.is_written_in(self._model.tree.module)

    def is_written_in(self, code: cst.CSTNode) -> bool:
        """Whether code of this file names `zero_grad`, or may write to a `.grad`."""
        tree = self._model.tree
        return bool(tree.named("zero_grad", code)) or any(
            map(self._may_be_written, tree.attributes_named("grad", code))
        )

    def _body(self, body: cst.CSTNode) -> _Body:
        """Each call has a budget of its own, so a long script is judged as a short one is."""
        if body not in self._bodies:
            model, effects, resets, helpers = self._model, [], [], []
            for call in model.tree.walk(body, cst.Call, nested=False):
                made, is_complete = model.summaries.effects_of([call])
                effects += made
                resets += [] if is_complete else [call]
            for effect in effects:
                for function in (frame.callee.function for frame in effect.entered):
                    there = model.file_of(function).analysis(GradientResets)
                    if there.is_in_file:
                        helpers.append(effect)
                        resets += [effect.site] if there.is_written_in(function) else []
            self._bodies[body] = _Body(Escapes(model, effects), resets, helpers)
        return self._bodies[body]

    def _is_given(self, effect: Effect, optimizer: Place) -> bool:
        given = (Place(argument.value, frame=effect.frame) for argument in effect.call.args)
        return any(self._model.analysis(Objects).holds(argument, optimizer) for argument in given)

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
            return not home.flow.goes_on(node) and not home.call_to(call, "builtins.print")
        if isinstance(parent, cst.Attribute):
            return parent.attr.value.endswith("_") and parent.attr.value not in _ONLY_LIMIT
        is_target = getattr(parent, "target", None) is node or home.scopes.binding_at(node) is not None
        return not place.path and is_target
