"""Which mode a model is in when a loop trains it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.layers import MODULE_TRANSFORMS
from torchlint.semantic.index.loops import Loop
from torchlint_rules.capture._objects import Objects
from torchlint_rules.training._actions import Act, Action, Training
from torchlint_rules.training._gradients import Gradients
from torchlint_rules.training._passes import Passes
from torchlint_rules.training._reach import Reach, Reached

_DEEPEST_CALLER = 2


class Switch(NamedTuple):
    name: str
    """The model, as the loop calls it."""
    action: Action
    site: cst.Call
    """The `eval()`, or the loop's call of the helper that has it."""


class TrainMode:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def left_in_eval(self, backward: Action) -> Iterator[Switch]:
        """The calls of `eval()` that follow a backward pass in a loop, and are still in force when it runs again."""
        if self._tree.mentions("eval") or self._tree.mentions("train"):
            for site in self._sites(backward.call, 0):
                for loop in self._model.loops.loops_around(site):
                    yield from self._left_by(site, loop)

    def _left_by(self, site: cst.Call, loop: Loop) -> Iterator[Switch]:
        reach, repetition = self._model.analysis(Reach), self._model.loops
        for action, each in self._model.analysis(Training).among(reach.within(loop.body), Act.EVAL):
            name = reach.name(action.subject, each.arguments)
            if name and repetition.common_loop(site, each.site) is loop and repetition.follows(site, each.site):
                switch = Switch(name, action, each.site)
                if (
                    not self._is_helpers_own(action.subject, each.site, loop)
                    and self._lasts(switch, site, loop)
                    and self._is_trained(switch, site, loop)
                ):
                    yield switch

    def _is_helpers_own(self, subject: cst.BaseExpression, site: cst.Call, loop: Loop) -> bool:
        """Whether the helper that `site` calls makes the model itself, whatever it calls it."""
        model = self._model
        calls = [reached.call for reached in model.analysis(Reach).within(loop.body) if reached.site is site]
        pending, seen = [subject], set()
        while pending:
            node = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            if isinstance(node, cst.Attribute):
                pending.append(node.value)
            elif isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) and self._is_transform(node.func):
                pending.append(node.func.value)
            elif isinstance(node, cst.Call):
                if node is site or node not in calls:
                    return False
                if not model.call_to(node, "copy.deepcopy"):
                    pending += (
                        given.value for given in node.args if model.analysis(Training).is_used_as_module(given.value)
                    )
            elif isinstance(node, cst.List | cst.Tuple):
                pending += (element.value for element in node.elements)
            else:
                bindings = (binding for binding in model.bindings(node) if not isinstance(binding.node, cst.Param))
                sources = model.analysis(Objects).sources(node) or [
                    binding.value for binding in bindings if binding.value
                ]
                # Of a parameter's arguments, only those that are passed on the way from `site` count.
                on_the_way = [source for source in sources if model.tree.call_given(source) in (None, *calls)]
                if not on_the_way:
                    return False
                pending += on_the_way
        return True

    def _is_transform(self, method: cst.Attribute) -> bool:
        return method.attr.value in MODULE_TRANSFORMS and not self._model.names.qualified(method)

    def _sites(self, call: cst.Call, depth: int) -> Iterator[cst.Call]:
        """A call, and the calls of the helpers that make it."""
        yield call
        function = self._model.scopes.function_around(call)
        for caller, _ in self._model.calls.callers(function) if function and depth < _DEEPEST_CALLER else ():
            yield from self._sites(caller, depth + 1)

    def _lasts(self, switch: Switch, site: cst.Call, loop: Loop) -> bool:
        name = switch.name
        training, repetition, reach = self._model.analysis(Training), self._model.loops, self._model.analysis(Reach)
        scope = self._model.scopes.around(site)
        rebound = [each.node for bound in scope.bindings if _is_part(name, bound) for each in scope.bindings[bound]]
        if not repetition.can_reach_within_loop(switch.site, site, rebound) or self._model.analysis(
            Passes
        ).may_run_once(switch.site, loop):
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
        reach = self._model.analysis(Reach)
        other = reach.name(action.subject, place.arguments)
        if other is None or _is_part(name, other) or _is_part(other, name):
            return True
        wraps_it = any(
            self._model.flow.depends_on(origin, lambda part: reach.name(part, place.arguments) == name)
            for origin in self._model.origins(action.subject)
        )
        return wraps_it or not any(reach.name(each.call.func, each.arguments) == other for each in reached)

    def _is_in_eval_already(self, name: str, site: cst.Call) -> bool:
        """Whether even the first iteration trains in evaluation mode, as attacks and frozen models do."""
        training, reach = self._model.analysis(Training), self._model.analysis(Reach)
        function = self._model.scopes.function_around(site)
        reached = reach.within(function.body if function else self._tree.module)
        earlier = [
            action.act
            for action, each in training.among(reached, Act.EVAL, Act.TRAIN)
            if reach.name(action.subject, each.arguments) == name
            and (each.site is site or self._model.cfg.is_written_before(each.site, site))
        ]
        return earlier[-1:] == [Act.EVAL]

    def _is_trained(self, switch: Switch, site: cst.Call, loop: Loop) -> bool:
        name = switch.name
        training, gradients, reach = (
            self._model.analysis(Training),
            self._model.analysis(Gradients),
            self._model.analysis(Reach),
        )
        reached = reach.within(loop.body)
        optimized = [training.names_trained_by(step.subject) for step, _ in training.among(reached, Act.STEP)]
        runs = [
            each
            for each in reached
            if reach.name(_module_of(each.call), each.arguments) == name
            and not gradients.is_off_at(each.call)
            and not self._model.cfg.is_written_before(site, each.site)
        ]
        # An optimizer is often made in another function, where the model has another name.
        spellings = {name, *(reach.name(_module_of(each.call)) for each in runs)}
        if any(not spellings.isdisjoint(each) for each in optimized):
            return True
        if all(optimized) or self._may_be_frozen(switch, site):
            return False
        return any(any(map(gradients.backward_of, gradients.onward(each.call, gradients.is_target))) for each in runs)

    def _may_be_frozen(self, switch: Switch, site: cst.Call) -> bool:
        """Whether it is a part of a module, or only other modules are ever put in training mode."""
        training, subject = self._model.analysis(Training), switch.action.subject
        if isinstance(subject, cst.Attribute) and training.is_used_as_module(subject.value):
            return True
        woken = {self._model.analysis(Reach).name(each.subject) for each in training.beside(site, Act.TRAIN)}
        return bool(woken) and switch.name not in woken


def _is_part(name: str, whole: str) -> bool:
    return f"{name}.".startswith(f"{whole}.")


def _module_of(call: cst.Call) -> cst.BaseExpression:
    """`model` for both `model(x)` and `model.forward(x)`."""
    return call.func.value if isinstance(call.func, cst.Attribute) and call.func.attr.value == "forward" else call.func
