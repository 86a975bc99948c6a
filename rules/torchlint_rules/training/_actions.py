"""The calls that training is made of: backward passes, optimizer steps, clips and switches of mode."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import training
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.training._holders import Holders
from torchlint_rules.training._reach import Reached

# Actions are compared in pairs, so a generated function with more than this is left alone.
_MOST_ACTIONS = 200
_METHODS = names("backward manual_backward step zero_grad unscale_ eval train")
_FUNCTIONS = training.CLIPS | names("backward grad", "torch.autograd.")
_INFINITIES = ("math.inf", "numpy.inf", "torch.inf")


class Act(Enum):
    """What an action does. The comment names its subject."""

    BACKWARD = auto()  # The loss.
    DIFFERENTIATE = auto()  # The output, whose gradients are returned and not stored.
    STEP = auto()  # An optimizer, or something that may be one.
    ZERO_GRAD = auto()  # An optimizer or a module.
    CLIP = auto()  # The parameters.
    UNSCALE = auto()  # The optimizer.
    TRAIN = auto()  # The module.
    EVAL = auto()  # The module.


@dataclass(frozen=True, eq=False)
class Action:
    act: Act
    call: cst.Call
    subject: cst.BaseExpression
    scaler: cst.BaseExpression | None = None
    is_delegated: bool = False
    """Whether a framework does it, as in `accelerator.backward(loss)`, and may do more."""


class Training:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._by_function: dict[int, dict[int, Action]] = {}

    @cached_property
    def is_torch(self) -> bool:
        """Whether the file is PyTorch code. A trainer may get all its objects from elsewhere."""
        return self._tree.mentions("zero_grad") or self._model.uses_torch

    def action(self, call: cst.Call) -> Action | None:
        is_candidate = nodes.last_name(call.func) in _METHODS or self._model.call_to(call, _FUNCTIONS)
        return self._actions_beside(call).get(id(call)) if is_candidate else None

    def backward_pass(self, call: cst.Call) -> Action | None:
        """`call` as one, in PyTorch code: other libraries have a `backward` too."""
        action = self.action(call)
        return action if action and action.act is Act.BACKWARD and self.is_torch else None

    def beside(self, node: cst.CSTNode, act: Act) -> list[Action]:
        """The actions of a kind in the function that holds `node`, or at the top level, in written order."""
        return [each for each in self._actions_beside(node).values() if each.act is act]

    def among(self, reached: Iterable[Reached], *acts: Act) -> list[tuple[Action, Reached]]:
        """The actions of these kinds among the calls that some code reaches."""
        return [(action, each) for each in reached if (action := self.action(each.call)) and action.act in acts]

    def are_same(self, first: cst.CSTNode | None, second: cst.CSTNode | None) -> bool:
        """Whether two expressions of one function name the same object."""
        name = self._model.analysis(_reach.Reach).name(first)
        if name or first is None or second is None:
            return name is not None and name == self._model.analysis(_reach.Reach).name(second)
        return self._tree.text(first) == self._tree.text(second)

    def optimizer_steps(self, node: cst.CSTNode) -> list[Action]:
        """The steps beside `node` that update weights, as a scheduler's or an environment's don't."""
        steps, zeroed = self.beside(node, Act.STEP), [each.subject for each in self.beside(node, Act.ZERO_GRAD)]
        known = [
            step
            for step in steps
            if step.scaler
            or self.optimizer_creations(step.subject)
            or any(self.are_same(step.subject, each) for each in zeroed)
        ]
        return known or (steps if all(map(self.is_used_as_module, zeroed)) else [])

    def optimizer_creations(self, node: cst.BaseExpression) -> list[cst.Call]:
        """The calls in this file that make it, if it can only be one of `torch.optim`'s."""
        instances = self._model.values.of(node).every(Instance)
        found = [each.creation for each in instances if each.creation and training.is_optimizer(each.name)]
        return found if len(found) == len(instances) else []

    def trained_by(self, optimizer: cst.BaseExpression) -> list[cst.BaseExpression]:
        """The modules and tensors that an optimizer of this file was given."""
        found: list[cst.BaseExpression] = []

        def note(part: cst.BaseExpression) -> bool:
            method = self._tree.method_call_on(part)
            is_listed = isinstance(self._tree.parent(part), cst.Element)
            if nodes.dotted(part) and (is_listed or (method and method[0] in training.PARAMETER_ITERATORS)):
                found.append(part)
            return False

        for creation in self.optimizer_creations(optimizer):
            if parameters := CallSite(creation).value("params", 0):
                self._model.flow.depends_on(parameters, note)
        return found

    def names_trained_by(self, optimizer: cst.BaseExpression) -> set[str]:
        """What those are called, also as the attributes that they are stored in."""
        holders = self._model.analysis(Holders)
        given = self.trained_by(optimizer)
        reads = (read for each in given for binding in self._model.bindings(each) for read in holders.reads(binding))
        stored = (each for read in reads for each in holders.of_module(read) if isinstance(each, cst.Attribute))
        return set(filter(None, map(self._model.analysis(_reach.Reach).name, (*given, *stored))))

    def is_used_as_module(self, node: cst.BaseExpression) -> bool:
        """Whether it is known to be a module, or its function calls methods on it that only a module has."""
        if self._model.values.of(node).is_module:
            return True
        reads = (
            read for binding in self._model.bindings(node) for read in self._model.analysis(Holders).reads(binding)
        )
        methods = filter(None, map(self._tree.method_call_on, reads))
        return any(name in (*training.PARAMETER_ITERATORS, "eval", "train") for name, _ in methods)

    def only_measures(self, clip: Action) -> bool:
        """Whether a clip has no limit, which is a way to read the norm."""
        limit = self.limit_of(clip)
        return limit is not None and any(map(self._is_infinite, self._model.origins(limit)))

    def limit_of(self, clip: Action) -> cst.BaseExpression | None:
        site = CallSite(clip.call)
        return site.value("max_norm", 1) or site.value("clip_value")

    def is_disabled(self, scaler: cst.BaseExpression) -> bool:
        """Whether a gradient scaler is made with `enabled=False`."""
        creations = [each.creation for each in self._model.values.of(scaler).every(Instance)]
        flags = [CallSite(each).value("enabled") if each else None for each in creations]
        return bool(flags) and all(
            flag and all(nodes.literal(origin) is False for origin in self._model.origins(flag)) for flag in flags
        )

    @cached_property
    def resets_gradients(self) -> bool:
        """Whether anything in the file calls `zero_grad`, or may write to a `.grad`."""
        return self._tree.mentions("zero_grad") or any(map(self._may_be_written, self._tree.attributes_named("grad")))

    def _actions_beside(self, node: cst.CSTNode) -> dict[int, Action]:
        function = self._model.scopes.function_around(node)
        if id(function) not in self._by_function:
            calls = self._tree.walk(function.body if function else self._tree.module, cst.Call, nested=False)
            found = {id(action.call): action for action in map(self._read, calls) if action}
            self._by_function[id(function)] = found if len(found) <= _MOST_ACTIONS else {}
        return self._by_function[id(function)]

    def _may_be_written(self, gradient: cst.BaseExpression) -> bool:
        if self._model.names.qualified(gradient):
            return False
        for child, parent in self._tree.lineage(gradient):
            if isinstance(parent, cst.Attribute) and parent.attr.value.endswith("_"):
                return True
            if not isinstance(parent, cst.Attribute | cst.Subscript):
                is_read = isinstance(parent, cst.Call | cst.Comparison | cst.BinaryOperation | cst.If)
                call = self._tree.call_given(child)
                return not is_read and not (call and self._model.call_to(call, "builtins.print"))
        return False

    def _is_infinite(self, node: cst.BaseExpression) -> bool:
        if conversion := self._model.call_to(node, "builtins.float"):
            return (nodes.string_value(conversion.value(None, 0)) or "").lower().lstrip("+").startswith("inf")
        return nodes.number_value(node) == math.inf or self._model.names.refers_to(node, *_INFINITIES)

    def _read(self, call: cst.Call) -> Action | None:
        site = CallSite(call)
        name = self._model.names.qualified(call.func)
        if name in training.CLIPS:
            parameters = site.value("parameters", 0)
            return Action(Act.CLIP, call, parameters) if parameters else None
        if name == "torch.autograd.backward":
            loss = site.value("tensors", 0)
            return Action(Act.BACKWARD, call, loss) if loss else None
        if name == "torch.autograd.grad":
            output = site.value("outputs", 0)
            return Action(Act.DIFFERENTIATE, call, output) if output else None
        if not isinstance(call.func, cst.Attribute):
            return None
        receiver, first = call.func.value, site.value("optimizer", 0)
        match call.func.attr.value:
            case "backward" | "manual_backward":
                return self._backward(call, receiver, first)
            case "step" if not call.args and not self._is_other_stepper(receiver):
                return Action(Act.STEP, call, receiver)
            case "step" if first and self._is_scaler(receiver):
                return Action(Act.STEP, call, first, receiver)
            case "zero_grad":
                return Action(Act.ZERO_GRAD, call, receiver)
            case "unscale_" if first:
                return Action(Act.UNSCALE, call, first, receiver)
            case "eval" if not call.args:
                return Action(Act.EVAL, call, receiver)
            case "train" if len(call.args) < 2 and not self._model.calls.local_target(call.func):
                is_off = nodes.literal(site.value("mode", 0)) is False
                return Action(Act.EVAL if is_off else Act.TRAIN, call, receiver)
        return None

    def _backward(
        self, call: cst.Call, receiver: cst.BaseExpression, first: cst.BaseExpression | None
    ) -> Action | None:
        if first and nodes.dotted(receiver) and not self._model.analysis(_gradients.Gradients).may_have_graph(receiver):
            # A hand-written layer's `backward` returns something.
            is_for_effect = isinstance(self._tree.parent(call), cst.Expr)
            return Action(Act.BACKWARD, call, first, is_delegated=True) if is_for_effect else None
        binding = self._model.variables.only_binding(receiver)
        match (binding and binding.assigned) or receiver:
            case cst.Call(func=cst.Attribute(value=scaler, attr=cst.Name(value="scale")), args=[loss]):
                return Action(Act.BACKWARD, call, loss.value, scaler)
        return Action(Act.BACKWARD, call, receiver)

    def _is_other_stepper(self, node: cst.BaseExpression) -> bool:
        classes = [each.name for each in self._model.values.of(node).every(Instance)]
        return bool(classes) and all(name.startswith("torch.") and not training.is_optimizer(name) for name in classes)

    def _is_scaler(self, node: cst.BaseExpression) -> bool:
        if any(each.name in training.SCALERS for each in self._model.values.of(node).of_kind(Instance)):
            return True
        scalings = self._tree.attributes_named("scale")
        return any(self._tree.call_of(each) and self.are_same(each.value, node) for each in scalings)


from torchlint_rules.training import _gradients, _reach  # noqa: E402  CYCLE
