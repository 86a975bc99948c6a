"""Which mode a model is in when a loop trains it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from torchlint.semantic.reach import Reached
from torchlint.semantic.repetition import Loop
from torchlint.semantic.training import Act, Action
from torchlint.syntax import shapes

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_DEEPEST_CALLER = 2


class Switch(NamedTuple):
    action: Action
    reached: Reached


class TrainMode:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def left_in_eval(self, backward: Action) -> Iterator[Switch]:
        """The calls of `eval()` that follow a backward pass in a loop, and are still in force when it runs again."""
        training, repetition = self._model.training, self._model.repetition
        for site in (
            self._sites(backward.call, 0) if self._tree.mentions("eval") or self._tree.mentions("train") else ()
        ):
            for loop in repetition.loops_around(site):
                reached = self._model.reach.within(loop.body)
                for action, each in training.among(reached, Act.EVAL):
                    name = self._model.reach.name(action.subject, each.arguments)
                    is_after = repetition.common_loop(site, each.site) is loop and repetition.follows(site, each.site)
                    if name and is_after and self._lasts(name, each, site, loop) and self._is_trained(name, site, loop):
                        yield Switch(action, each)

    def _sites(self, call: cst.Call, depth: int) -> Iterator[cst.Call]:
        """A call, and the calls of the helpers that make it."""
        yield call
        function = self._model.scopes.function_around(call)
        for caller, _ in self._model.calls.callers(function) if function and depth < _DEEPEST_CALLER else ():
            yield from self._sites(caller, depth + 1)

    def _lasts(self, name: str, switch: Reached, site: cst.Call, loop: Loop) -> bool:
        training, repetition, reach = self._model.training, self._model.repetition, self._model.reach
        scope = self._model.scopes.around(site)
        rebound = [each.node for bound in scope.bindings if _is_part(name, bound) for each in scope.bindings[bound]]
        if not repetition.comes_round(switch.site, site, rebound) or repetition.may_run_once(switch.site, loop):
            return False
        reached = reach.within(loop.body)
        for each in reached:
            action = training.action(each.call)
            if action and action.act is Act.TRAIN and self._may_wake(action, each, name, reached):
                return False
            if action is None and reach.exposes(each, name):
                return False
        return not self._is_in_eval_already(name, site)

    def _may_wake(self, action: Action, place: Reached, name: str, reached: list[Reached]) -> bool:
        """Any `train()` may, unless it is on another model that is run on its own."""
        reach = self._model.reach
        other = reach.name(action.subject, place.arguments)
        if other is None or _is_part(name, other) or _is_part(other, name):
            return True
        wraps_it = self._model.guards.mentions(action.subject, lambda part: reach.name(part, place.arguments) == name)
        return wraps_it or not any(reach.name(each.call.func, each.arguments) == other for each in reached)

    def _is_in_eval_already(self, name: str, site: cst.Call) -> bool:
        """Whether even the first iteration trains in evaluation mode, as attacks and frozen models do."""
        training, reach = self._model.training, self._model.reach
        function = self._model.scopes.function_around(site)
        reached = reach.within(function.body if function else self._tree.module)
        earlier = [
            action.act
            for action, each in training.among(reached, Act.EVAL, Act.TRAIN)
            if reach.name(action.subject, each.arguments) == name
            and (each.site is site or self._model.flow.is_written_before(each.site, site))
        ]
        return earlier[-1:] == [Act.EVAL]

    def _is_trained(self, name: str, site: cst.Call, loop: Loop) -> bool:
        training, gradients, reach = self._model.training, self._model.gradients, self._model.reach
        reached = reach.within(loop.body)
        steps = training.among(reached, Act.STEP)
        trained = [each.rpartition(".")[2] for step, _ in steps for each in training.trained_by(step.subject)]
        runs = [each for each in reached if reach.name(_module_of(each.call), each.arguments) == name]
        own_names = {name.rpartition(".")[2], *(shapes.last_name(_module_of(each.call)) for each in runs)}
        is_whole = bool(set(trained) & {*own_names, *name.split(".")[:-1]})
        if not steps or (trained and not is_whole and all(training.trained_by(step.subject) for step, _ in steps)):
            return False
        return any(
            not gradients.is_off_at(each.call)
            and (each.site is site or not self._model.flow.is_written_before(site, each.site))
            and (is_whole or any(map(gradients.backward_of, gradients.onward(each.call, gradients.is_target))))
            for each in runs
        )


def _is_part(name: str, whole: str) -> bool:
    return f"{name}.".startswith(f"{whole}.")


def _module_of(call: cst.Call) -> cst.BaseExpression:
    """`model` for both `model(x)` and `model.forward(x)`."""
    return call.func.value if isinstance(call.func, cst.Attribute) and call.func.attr.value == "forward" else call.func
