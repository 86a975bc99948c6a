"""The *actions* that training is made of: backward passes, optimizer steps, clips and switches of mode.

    def finish(opt):
        opt.step()       # a STEP, whose subject is `opt`
    finish(optimizer)    # the same STEP, with a frame in which `opt` is `optimizer`

An action is recognised by its method's name and the shape of the call, since a trainer often gets all its objects from
elsewhere. `beside`, `near` and `inside` give those that a function makes itself, and a `Timeline` those of a program.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import training
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._events import Event
from torchlint_rules.training._hooks import returned_losses
from torchlint_rules.training._objects import Identities, Objects

BACKWARD_METHODS = names("backward manual_backward")
_METHODS = BACKWARD_METHODS | names("step zero_grad unscale_ eval train")
_FUNCTIONS = training.CLIPS | names("backward grad", "torch.autograd.")
_INFINITIES = ("math.inf", "numpy.inf", "torch.inf")
_NEAREST = 12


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


@dataclass(frozen=True, kw_only=True)
class Action(Event):
    node: cst.Call
    act: Act
    subject: Place = field(compare=False)
    scaler: Place | None = field(default=None, compare=False)
    is_delegated: bool = False
    """Whether a framework does it, as in `accelerator.backward(loss)`, and may do more."""

    @property
    def receiver(self) -> Place | None:
        """The object whose method it is."""
        return self.place(self.node.func.value) if isinstance(self.node.func, cst.Attribute) else None

    @property
    def callee(self) -> str:
        """As it is written."""
        return self.text(self.node.func)

    def run_in(self, frame: Frame | None) -> "Action":
        scaler = self.scaler and Place(self.scaler.node, frame=frame)
        return replace(self, frame=frame, subject=Place(self.subject.node, frame=frame), scaler=scaler)


class Actions:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._objects = model.analysis(Objects)
        self._by_call: dict[cst.Call, Action | None] = {}
        self._by_block: dict[tuple[cst.CSTNode, Act], list[Action]] = {}
        self._subjects: dict[Function | None, set[cst.BaseExpression]] = {}

    @cached_property
    def is_torch(self) -> bool:
        """Whether the file is PyTorch code. A trainer may get all its objects from elsewhere."""
        mentions = self._tree.mentions
        return mentions("zero_grad") or (mentions("backward") and mentions("step")) or self._model.uses_torch

    def of(self, call: cst.Call) -> Action | None:
        """A call of any file as an action."""
        if not self._tree.has(call):
            return self._model.file_of(call).analysis(Actions).of(call)
        if call not in self._by_call:
            is_candidate = nodes.last_name(call.func) in _METHODS or self._model.call_to(call, _FUNCTIONS)
            self._by_call[call] = self._read(call) if is_candidate else None
        return self._by_call[call]

    def is_named_like_one(self, call: cst.Call) -> bool:
        return isinstance(call.func, cst.Attribute) and call.func.attr.value in _METHODS

    def is_own_routine(self, call: cst.Call, frame: Frame | None) -> bool:
        """Whether it runs the project's code, such as a trainer's `train`, that overrides no method of torch's."""
        callees = self._model.calls.callees(call, lambda node: self._model.values.of(node, frame))
        name = nodes.last_name(call.func)
        return callees.is_complete and all(self._is_routine(callee, name) for callee in callees.all)

    def backward_pass(self, call: cst.Call) -> Action | None:
        """`call` as one, in PyTorch code: other libraries have a `backward` too."""
        action = self.of(call) if self.is_torch else None
        return action if action and action.act is Act.BACKWARD else None

    def inside(self, block: cst.CSTNode, act: Act) -> list[Action]:
        """The actions of a kind that are written in a block, in order. Those of inner functions are left out."""
        if (block, act) not in self._by_block:
            found = map(self.of, self._tree.walk(block, cst.Call, nested=False))
            self._by_block[block, act] = [action for action in found if action and action.act is act]
        return self._by_block[block, act]

    def beside(self, node: cst.CSTNode, act: Act) -> list[Action]:
        """Those of the function that holds `node`, or of the top level."""
        return self.inside(body_around(self._model, node), act)

    def near(self, node: cst.CSTNode, act: Act) -> list[Action]:
        """The dozen of them on either side of `node`, which keeps comparisons in pairs linear."""
        actions = self.beside(node, act)
        middle = bisect_left(actions, True, key=lambda action: not self._tree.precedes(action.node, node))
        return actions[max(middle - _NEAREST, 0) : middle + _NEAREST]

    def is_differentiated(self, node: cst.BaseExpression) -> bool:
        """Whether a backward pass, a framework's too, or `autograd.grad` starts from an expression of any file."""
        if not self._tree.has(node):
            return self._model.file_of(node).analysis(Actions).is_differentiated(node)
        function = self._model.scopes.function_around(node)
        if function not in self._subjects:
            actions = (*self.beside(node, Act.BACKWARD), *self.beside(node, Act.DIFFERENTIATE))
            self._subjects[function] = {action.subject.node for action in actions}
            self._subjects[function].update(returned_losses(self._model, function))
        return node in self._subjects[function]

    def only_measures(self, clip: Action) -> bool:
        """Whether a clip has no limit, which is a way to read the norm."""
        limit = limit_of(clip)
        return limit is not None and any(map(self._is_infinite, self._model.flow.sources(limit)))

    def _is_infinite(self, place: Place) -> bool:
        home, node = self._model.file_of(place.node), place.node
        if conversion := home.call_to(node, "builtins.float"):
            return (nodes.string_value(conversion.value(None, 0)) or "").lower().lstrip("+").startswith("inf")
        return nodes.number_value(node) == math.inf or home.names.refers_to(node, *_INFINITIES)

    def _read(self, call: cst.Call) -> Action | None:
        site = CallSite(call)
        name = self._model.names.qualified(call.func)
        if name in training.CLIPS:
            return self._action(Act.CLIP, call, site.value("parameters", 0))
        if name == "torch.autograd.backward":
            return self._action(Act.BACKWARD, call, site.value("tensors", 0))
        if name == "torch.autograd.grad":
            return self._action(Act.DIFFERENTIATE, call, site.value("outputs", 0))
        if not isinstance(call.func, cst.Attribute):
            return None
        receiver, first = call.func.value, site.value("optimizer", 0)
        match call.func.attr.value:
            case "backward" | "manual_backward":
                return self._backward(call, receiver, site.value("loss", 0))
            case "step" if not call.args and not self._is_other_stepper(receiver):
                return self._action(Act.STEP, call, receiver)
            case "step" if first and self._is_scaler(receiver):
                return self._action(Act.STEP, call, first, receiver)
            case "zero_grad":
                return self._action(Act.ZERO_GRAD, call, receiver)
            case "unscale_":
                return self._action(Act.UNSCALE, call, first, receiver)
            case "eval" if not call.args:
                return self._action(Act.EVAL, call, receiver)
            case "train" if len(call.args) < 2 and not self.is_own_routine(call, None):
                mode = site.value("mode", 0)
                is_off = mode is not None and self._model.values.of(mode).literal is False
                return self._action(Act.EVAL if is_off else Act.TRAIN, call, receiver)
        return None

    def _backward(
        self, call: cst.Call, receiver: cst.BaseExpression, first: cst.BaseExpression | None
    ) -> Action | None:
        if first and nodes.dotted(receiver) and not self._model.analysis(Autograd).may_have_graph(Place(receiver)):
            # A hand-written layer's `backward` returns something.
            is_for_effect = isinstance(self._tree.parent(call), cst.Expr)
            delegated = Action(self._model, node=call, act=Act.BACKWARD, subject=Place(first), is_delegated=True)
            return delegated if is_for_effect else None
        sources = self._model.flow.sources(receiver, fields=False) if self._tree.mentions("scale") else []
        match [source.node for source in sources if source.frame is None and self._tree.has(source.node)]:
            case [cst.Call(func=cst.Attribute(value=scaler, attr=cst.Name(value="scale")), args=[loss])]:
                if len(sources) == 1:
                    return self._action(Act.BACKWARD, call, loss.value, scaler)
        return self._action(Act.BACKWARD, call, receiver)

    def _action(
        self, act: Act, call: cst.Call, subject: cst.BaseExpression | None, scaler: cst.BaseExpression | None = None
    ) -> Action | None:
        if subject is None:
            return None
        return Action(self._model, node=call, act=act, subject=Place(subject), scaler=Place(scaler) if scaler else None)

    def _is_routine(self, callee: Callee, name: str | None) -> bool:
        cls = callee.receiver
        if cls is None or not cls.is_module:
            return cls is None or not any(base.startswith("torch.optim.") for base in cls.outside_bases)
        tree = self._model.file_of(callee.function).tree
        updates = any(tree.calls_named(method, callee.function) for method in (*BACKWARD_METHODS, "step"))
        return updates or name not in ("train", "eval", "zero_grad")

    def _is_other_stepper(self, node: cst.BaseExpression) -> bool:
        if any(self._model.call_to(made.value, "torch.profiler.profile") for made in self._model.bindings(node)):
            return True
        classes = [instance.name for instance in self._model.values.of(node).every(Instance)]
        return bool(classes) and all(name.startswith("torch.") and not training.is_optimizer(name) for name in classes)

    def _is_scaler(self, node: cst.BaseExpression) -> bool:
        if any(instance.name in training.SCALERS for instance in self._model.values.of(node).of_kind(Instance)):
            return True
        scalers = self._scalers
        return bool(scalers) and not scalers.isdisjoint(self._objects.referent(Place(node), callers=True).identities)

    @cached_property
    def _scalers(self) -> Identities:
        """The objects whose `scale` or `unscale_` is called, or `update` with no argument."""
        updates = (call for call in self._tree.calls_named("update") if not call.args)
        calls = (*self._tree.calls_named("scale"), *self._tree.calls_named("unscale_"), *updates)
        owners = (Place(call.func.value) for call in calls if isinstance(call.func, cst.Attribute))
        return frozenset().union(*(self._objects.referent(owner, callers=True).identities for owner in owners))


def body_around(model: SemanticModel, node: cst.CSTNode) -> cst.CSTNode:
    """The body of the function that holds `node`, or the whole file."""
    function = model.scopes.function_around(node)
    return function.body if function else model.tree.module


def limit_of(clip: Action) -> cst.BaseExpression | None:
    site = CallSite(clip.node)
    return site.value("max_norm", 1) or site.value("clip_value")
