"""The code that a backward pass runs through: a module's `forward`, a loss and a training step."""

import re
from functools import partial

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import training
from torchlint.knowledge.tables import names
from torchlint.semantic.index.guards import Condition
from torchlint.syntax import nodes
from torchlint_rules._grad_mode import is_in_training, may_be_off_at

_FLAGS_OF_TRAINING = names("training is_training is_train train_mode requires_grad is_grad_enabled")
_LOSSES = frozenset(name.rpartition(".")[2] for name in training.LOSS_FUNCTIONS)
# Wording only ever buys silence.
_FOR_INFERENCE = re.compile(r"_?(?:(?:forward|simple|aug)_(?:test|eval|inference)|inference|infer|generate)")


class TrainedCode:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._is_left_out = partial(_is_left_out, model)
        self._computes_output: dict[cst.CSTNode, bool] = {}

    def computes_output(self, function: cst.CSTNode | None) -> bool:
        """Whether it is a `forward`, something in this file that one calls, or a loss."""
        if not isinstance(function, cst.FunctionDef):
            return False
        if function not in self._computes_output:
            is_in_forward = self._model.defines_modules and self._model.calls.runs_in_forward(function)
            self._computes_output[function] = is_in_forward or self._is_loss(function)
        return self._computes_output[function]

    def is_differentiated(self, node: cst.CSTNode) -> bool:
        """Whether it runs in training, with gradients on, on some way to it in this file."""
        model = self._model
        is_trained = self.computes_output(model.scopes.function_around(node)) or self._precedes_backward(node)
        return is_trained and not self.is_never_recorded(node)

    def is_never_recorded(self, node: cst.CSTNode) -> bool:
        """Whether gradients may be off, or the model in evaluation mode, here or in every caller in this file."""
        return self._model.calls.is_only_reached_by(node, self._is_left_out)

    def _precedes_backward(self, node: cst.CSTNode) -> bool:
        model = self._model
        passes = model.tree.calls_named("backward", model.scopes.function_around(node))
        return is_in_training(model, node) and (not passes or any(model.loops.follows(node, call) for call in passes))

    def _is_loss(self, function: cst.FunctionDef) -> bool:
        if not self._model.uses_torch or self._model.tree.calls_named("backward", function):
            return False
        calls = (call for call in self._model.tree.nodes(cst.Call, function) if nodes.last_name(call.func) in _LOSSES)
        return "loss" in function.name.value.lower().split("_") or any(
            self._model.call_to(call, training.LOSS_FUNCTIONS) for call in calls
        )


def _is_left_out(model: SemanticModel, node: cst.CSTNode) -> bool:
    method = model.classes.method_around(node)
    if may_be_off_at(model, node) or (method and method.owner.is_autograd_function):
        return True
    if method and _FOR_INFERENCE.fullmatch(method.name):
        return True
    return any(map(_rules_out_gradients, model.guards.around(node)))


def _rules_out_gradients(condition: Condition) -> bool:
    test = condition.test
    flag = nodes.last_name(test.func if isinstance(test, cst.Call) else test)
    return not condition.holds and flag in _FLAGS_OF_TRAINING
