"""One update of the weights: a backward pass, and the optimizer steps that use its gradients."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.training import RECORDERS
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Training
from torchlint_rules.training._reach import Reach


@dataclass(frozen=True)
class Update:
    backwards: list[Action]
    """Several only as alternatives, such as with and without a scaler."""
    steps: list[Action]
    block: cst.CSTNode

    @property
    def backward(self) -> Action:
        return self.backwards[0]

    @property
    def step(self) -> Action:
        return self.steps[0]


class Updates:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._by_block: dict[int, Update | None] = {}

    def around(self, node: cst.CSTNode) -> Update | None:
        """The only update of the nearest loop, or else function or script, around `node` that has a backward pass."""
        backwards = self._model.analysis(Training).beside(node, Act.BACKWARD)
        if not backwards:
            return None
        loops = self._model.loops.loops_around(node)
        block: cst.CSTNode | None = next((each for each in loops if self._inside(backwards, each)), None)
        if block is None:
            function = self._model.scopes.function_around(node)
            block = function.body if function else self._tree.module
        if id(block) not in self._by_block:
            self._by_block[id(block)] = self._in(block, self._inside(backwards, block))
        return self._by_block[id(block)]

    def step_starved_by(self, update: Update, zero_grad: Action) -> Action | None:
        """The step whose gradients are always cleared before it."""
        training, follows = self._model.analysis(Training), self._model.loops.follows
        backward, call = update.backward.call, zero_grad.call
        # After a first step, the others may be meant to see none, as a proximal step is.
        if not follows(backward, call) or follows(update.step.call, call):
            return None
        for step in update.steps:
            trained = training.trained_by(step.subject)
            if any(
                training.are_same(zero_grad.subject, each)
                for each in (step.subject, *(trained if len(trained) == 1 else ()))
            ):
                is_between = follows(call, step.call) and not follows(backward, step.call, avoiding=[call])
                return step if is_between and not self._may_set_gradients(call, step.call) else None
        return None

    def is_missed_by(self, update: Update, clip: Action) -> bool:
        """Whether a clip never runs between the backward pass and the step."""
        training, follows = self._model.analysis(Training), self._model.loops.follows
        clips = self._inside(training.beside(clip.call, Act.CLIP), update.block)
        if any(training.are_same(each.subject, clip.subject) and self._is_within(update, each) for each in clips):
            return False
        step_loops = self._model.loops.loops_around(update.step.call)
        if step_loops and not self._tree.is_inside(clip.call, step_loops[0]):
            return False
        zeroed = [each.subject for each in self._inside(training.beside(clip.call, Act.ZERO_GRAD), update.block)]
        if any(follows(step.call, clip.call) for step in update.steps):
            # Another optimizer may step elsewhere, on what is clipped here.
            return all(
                training.is_used_as_module(each) or any(training.are_same(each, step.subject) for step in update.steps)
                for each in zeroed
            )
        return bool(zeroed) and follows(clip.call, update.backward.call)

    def _is_within(self, update: Update, action: Action) -> bool:
        follows = self._model.loops.follows
        return any(follows(each.call, action.call) for each in update.backwards) and any(
            follows(action.call, each.call) for each in update.steps
        )

    def _in(self, block: cst.CSTNode, backwards: list[Action]) -> Update | None:
        training, follows = self._model.analysis(Training), self._model.loops.follows
        steps = self._inside(training.optimizer_steps(backwards[0].call), block)
        if not steps or not follows(backwards[0].call, steps[0].call):
            return None
        if any(follows(first.call, second.call) for first, second in pairwise(backwards)):
            return None
        reached = training.among(self._model.analysis(Reach).within(block), Act.BACKWARD, Act.STEP)
        return None if any(each.call is not each.site for _, each in reached) else Update(backwards, steps, block)

    def _may_set_gradients(self, first: cst.Call, second: cst.Call) -> bool:
        between = self._model.loops.written_between
        return any(each.attr.value == "grad" for each in between(first, second, cst.Attribute)) or any(
            isinstance(self._tree.parent(call), cst.Expr)
            and not self._model.analysis(Training).action(call)
            and not self._model.call_to(call, "builtins.print")
            and nodes.last_name(call.func) not in RECORDERS
            for call in between(first, second, cst.Call)
        )

    def _inside(self, actions: list[Action], block: cst.CSTNode) -> list[Action]:
        return [each for each in actions if self._tree.is_inside(each.call, block)]
