"""An *update* of the weights: a backward pass, and the optimizer steps that use its gradients.

    loss.backward()
    optimizer.zero_grad()    # *starves* the step
    optimizer.step()
    clip_grad_norm_(...)     # *misses* the update

Only a block with one update, all of it written there, is judged: a second one may use what looks wasted.
"""

from dataclasses import dataclass
from itertools import pairwise

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.training import RECORDERS
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Actions, body_around
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._optimizers import Optimizers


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
        self._follows = model.loops.follows
        self._objects = model.analysis(Objects)
        self._actions = model.analysis(Actions)
        self._optimizers = model.analysis(Optimizers)
        self._by_block: dict[cst.CSTNode, Update | None] = {}

    def around(self, node: cst.CSTNode) -> Update | None:
        """The only update of the nearest loop, or else function or script, around `node` that has a backward pass."""
        for block in (*self._model.loops.loops_around(node), body_around(self._model, node)):
            if backwards := self._actions.inside(block, Act.BACKWARD):
                if block not in self._by_block:
                    self._by_block[block] = self._update_in(block, backwards)
                return self._by_block[block]
        return None

    def step_starved_by(self, update: Update, zero_grad: Action) -> Action | None:
        """The step whose gradients are always cleared before it."""
        follows, backward, call = self._follows, update.backward.call, zero_grad.call
        # After a first step, the others may be meant to see none, as a proximal step is.
        if not follows(backward, call) or follows(update.step.call, call):
            return None
        for step in update.steps:
            if self._clears_all_of(zero_grad, step):
                is_between = follows(call, step.call) and not follows(backward, step.call, avoiding=[call])
                return step if is_between and not self._may_set_gradients(call, step.call) else None
        return None

    def is_missed_by(self, update: Update, clip: Action) -> bool:
        """Whether a clip never runs between the backward pass and the step."""
        objects = self._objects
        timely = (other for other in self._actions.inside(update.block, Act.CLIP) if self._is_within(update, other))
        if any(self._may_clip_the_same(other.subject, clip.subject) for other in timely):
            return False
        step_loops = self._model.loops.loops_around(update.step.call)
        if step_loops and not self._tree.is_inside(clip.call, step_loops[0]):
            return False
        zeroed = [action.subject for action in self._actions.inside(update.block, Act.ZERO_GRAD)]
        if any(self._follows(step.call, clip.call) for step in update.steps):
            # Another optimizer may step elsewhere, on what is clipped here.
            stepped = {objects.key(step.subject) for step in update.steps}
            return all(objects.key(subject) in stepped or objects.is_used_as_module(subject) for subject in zeroed)
        return bool(zeroed) and self._follows(clip.call, update.backward.call)

    def _clears_all_of(self, zero_grad: Action, step: Action) -> bool:
        if self._objects.are_same(zero_grad.subject, step.subject):
            return True
        trained = self._optimizers.trained_by(step.subject)
        return bool(trained) and all(self._objects.are_same(zero_grad.subject, owner) for owner in trained)

    def _may_clip_the_same(self, first: Place, second: Place) -> bool:
        if self._tree.text(first.node) == self._tree.text(second.node):
            return True
        ours, theirs = ([place, *self._optimizers.owners_of(place)] for place in (first, second))
        return any(self._objects.may_be_same(owner, other) for owner in ours for other in theirs)

    def _is_within(self, update: Update, action: Action) -> bool:
        is_after_backward = any(self._follows(backward.call, action.call) for backward in update.backwards)
        return is_after_backward and any(self._follows(action.call, step.call) for step in update.steps)

    def _update_in(self, block: cst.CSTNode, backwards: list[Action]) -> Update | None:
        steps = list(filter(self._optimizers.updates_weights, self._actions.inside(block, Act.STEP)))
        if not steps or not self._follows(backwards[0].call, steps[0].call):
            return None
        if any(self._follows(first.call, second.call) for first, second in pairwise(backwards)):
            return None
        return Update(backwards, steps, block)

    def is_written_whole(self, update: Update) -> bool:
        """Whether no helper that its block calls runs a backward pass or a step too. This may open other files."""
        effects = self._model.summaries.effects_within(update.block)
        in_helpers = (effect for effect in effects.in_order if effect.frame and not self._actions.of(effect.site))
        return effects.is_complete and not self._actions.among(in_helpers, Act.BACKWARD, Act.STEP)

    def _may_set_gradients(self, first: cst.Call, second: cst.Call) -> bool:
        between = self._model.loops.written_between
        return any(attribute.attr.value == "grad" for attribute in between(first, second, cst.Attribute)) or any(
            isinstance(self._tree.parent(call), cst.Expr)
            and not self._actions.of(call)
            and not self._model.call_to(call, "builtins.print")
            and nodes.last_name(call.func) not in RECORDERS
            for call in between(first, second, cst.Call)
        )
