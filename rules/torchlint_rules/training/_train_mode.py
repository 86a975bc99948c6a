"""Which mode a model is in when a loop trains it.

    for epoch in range(epochs):
        train_epoch(model)    # has the backward pass
        evaluate(model)       # has a *switch*: an `eval()` that is still in force at the next backward pass

The loop's effects are searched, so its helpers may stand in any file. That nothing switches back is claimed only if
all of them are known, and the model escapes in none.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.loops import Loop
from torchlint.semantic.summaries.effects import Effect
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Actions, body_around
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._escapes import Escapes
from torchlint_rules.training._objects import Objects, beside, module_called
from torchlint_rules.training._optimizers import Optimizers
from torchlint_rules.training._repetition import may_run_once


class Switch(NamedTuple):
    name: str
    """The model, as the loop calls it."""
    evaluation: Action
    backward: Action


class ModeSwitches:
    """The calls of `eval()` and `train()` that each function makes, itself or through helpers."""

    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._by_body: dict[cst.CSTNode, list[Action]] = {}

    def beside(self, node: cst.CSTNode) -> list[Action]:
        model, body = self._model, body_around(self._model, node)
        if body not in self._by_body:
            calls = model.tree.walk(body, cst.Call, nested=False)
            effects = (effect for call in calls for effect in model.summaries.effects_of([call]).in_order)
            self._by_body[body] = model.analysis(Actions).among(effects, Act.EVAL, Act.TRAIN)
        return self._by_body[body]


class TrainingLoop:
    def __init__(self, model: SemanticModel, loop: Loop) -> None:
        self._model = model
        self._loop = loop
        self._effects, self._is_complete = model.summaries.effects_within(loop.body)
        self._objects = model.analysis(Objects)
        self._actions = model.analysis(Actions)
        self._autograd = model.analysis(Autograd)

    def left_in_eval(self) -> Iterator[Switch]:
        """The calls of `eval()` that follow a backward pass, and are still in force when it runs again."""
        evaluations = self._actions.among(self._effects, Act.EVAL) if self._is_complete else []
        backwards = self._actions.among(self._effects, Act.BACKWARD) if evaluations else []
        for evaluation in evaluations:
            around = [backward for backward in backwards if self._lies_between(evaluation, backward)]
            if (
                not around
                or self._objects.may_change_in(evaluation.subject, self._loop)
                or self._may_switch_back(evaluation.subject)
            ):
                continue
            for backward in around:
                if self._is_trained(evaluation, backward) and not self._is_in_eval_already(evaluation, backward):
                    yield Switch(self._name_of(evaluation.subject), evaluation, backward)
                    break

    def _lies_between(self, evaluation: Action, backward: Action) -> bool:
        loops = self._model.loops
        return (
            loops.common_loop(backward.site, evaluation.site) is self._loop
            and loops.follows(backward.site, evaluation.site)
            and loops.can_reach_within_loop(evaluation.site, backward.site)
            and not self._is_optional(evaluation)
            and not may_run_once(self._model, evaluation.site, self._loop)
            and (self._actions.is_torch or self._model.file_of(backward.call).analysis(Actions).is_torch)
        )

    def _is_optional(self, evaluation: Action) -> bool:
        """Whether a helper does it only under a condition, which its caller's settings may rule out."""
        home = self._model.file_of(evaluation.call)
        return evaluation.subject.frame is not None and bool(home.guards.around(evaluation.call, early_exits=False))

    def _name_of(self, module: Place) -> str:
        aliases = (alias.node for alias in self._objects.referent(module).aliases)
        callees = (module_called(run.call) for run in self._runs_of(module))
        here = (node for node in chain(aliases, callees) if self._model.tree.is_inside(node, self._loop))
        named = next(here, module.node)
        return " ".join(self._model.file_of(named).tree.text(named).split())

    def _may_switch_back(self, module: Place) -> bool:
        wakes = (self._may_wake(action.subject, module) for action in self._actions.among(self._effects, Act.TRAIN))
        return any(wakes) or bool(self._escapes.of(module))

    def _may_wake(self, other: Place, module: Place) -> bool:
        """Any `train()` may, unless it is on another model that is run on its own."""
        objects = self._objects
        if objects.holds(other, module) or objects.holds(module, other):
            return True
        makers = objects.referent(other).sources
        given = (
            beside(maker, arg.value) for maker in makers if isinstance(maker.node, cst.Call) for arg in maker.node.args
        )
        return any(objects.holds(argument, module) for argument in given) or not any(self._runs_of(other))

    def _is_in_eval_already(self, evaluation: Action, backward: Action) -> bool:
        """Whether even the first iteration trains in evaluation mode, as attacks and frozen models do."""
        earlier = [
            action.act
            for action in self._model.analysis(ModeSwitches).beside(self._loop)
            if self._objects.may_be_same(action.subject, evaluation.subject)
            and (action.site is backward.site or self._model.cfg.is_written_before(action.site, backward.site))
        ]
        return earlier[-1:] == [Act.EVAL]

    def _is_trained(self, evaluation: Action, backward: Action) -> bool:
        module, optimizers = evaluation.subject, self._model.analysis(Optimizers)
        trained = [optimizers.trained_by(step.subject) for step in self._actions.among(self._effects, Act.STEP)]
        if any(self._is_same_for_callers(owner, module) for owners in trained for owner in owners):
            return True
        if all(trained) or self._may_be_frozen(module):
            return False
        return any(
            self._reaches_backward(Place(run.call, frame=run.frame))
            for run in self._runs_of(module)
            if not self._autograd.is_off_at(run.call, run.frame)
            and not self._model.cfg.is_written_before(backward.site, run.site)
        )

    def _is_same_for_callers(self, first: Place, second: Place) -> bool:
        """An optimizer is often made by a caller, so the model is followed there too."""
        ours, theirs = (self._objects.referent(place, callers=True) for place in (first, second))
        if ours.picks or theirs.picks:
            return self._objects.are_same(first, second)
        return ours.identities >= theirs.identities

    def _reaches_backward(self, run: Place) -> bool:
        for place in (search := self._autograd.onward(run)):
            if self._actions.is_differentiated(place.node):
                return True
            if self._autograd.is_target(place):
                search.prune()
        return False

    def _may_be_frozen(self, module: Place) -> bool:
        """Whether it is a part of a module, or only other modules are ever put in training mode."""
        objects = self._objects
        parts = (alias for alias in objects.referent(module).aliases if nodes.last_name(alias.node) != "module")
        if any(
            isinstance(part.node, cst.Attribute) and objects.is_used_as_module(beside(part, part.node.value))
            for part in parts
        ):
            return True
        woken = self._actions.beside(self._loop, Act.TRAIN)
        return bool(woken) and not any(objects.may_be_same(action.subject, module) for action in woken)

    def _runs_of(self, module: Place) -> Iterator[Effect]:
        """The calls `model(x)` and `model.forward(x)`."""
        for effect in self._effects:
            callee = module_called(effect.call)
            if effect.is_entered or self._model.file_of(callee).names.qualified(callee):
                continue
            if self._objects.are_same(Place(callee, frame=effect.frame), module):
                yield effect

    @cached_property
    def _escapes(self) -> Escapes:
        return Escapes(self._model, self._effects)
