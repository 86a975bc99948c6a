from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers, training
from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import OPERATIONS
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules._grad_mode import contexts_around
from torchlint_rules.training._actions import Actions
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._events import Event
from torchlint_rules.training._hooks import losses_of_hooks
from torchlint_rules.training._objects import Objects, beside, module_called
from torchlint_rules.training._timeline import Timeline, Timelines
from torchlint_rules.training._timeline_rule import TimelineRule

_MODE = "torch.inference_mode"
_VIEWS = names("view reshape squeeze unsqueeze permute transpose t detach")
_SAVE_INPUT = layers.ALWAYS_WEIGHTED | training.BATCH_NORMS | names("LayerNorm GroupNorm", "torch.nn.")
_SAVE_TARGET = names(
    """functional.binary_cross_entropy functional.binary_cross_entropy_with_logits functional.cross_entropy
    functional.huber_loss functional.mse_loss functional.nll_loss functional.smooth_l1_loss BCELoss BCEWithLogitsLoss
    CrossEntropyLoss HuberLoss MSELoss NLLLoss SmoothL1Loss""",
    "torch.nn.",
)


class InferenceTensorInTraining(TimelineRule):
    """A tensor from `inference_mode` that goes into a layer or a loss which is being trained.

    ## Why it matters

    `inference_mode` is not a faster `no_grad`: its tensors can never be saved for a backward pass. A layer saves its
    input and most losses save their target, so features or labels from a frozen model fail there:

    ```text
    RuntimeError: Inference tensors cannot be saved for backward.
    ```

    ## Example

    ```python
    def train_step(student, teacher, x):
        with torch.inference_mode():
            target = teacher(x)
        F.mse_loss(student(x), target).backward()
    ```

    Use instead:

    ```python
    def train_step(student, teacher, x):
        with torch.no_grad():
            target = teacher(x)
        F.mse_loss(student(x), target).backward()
    ```

    The tensor is followed through variables, containers, helpers and views.

    ## Not reported

    A tensor that is cloned, moved or computed with first, which gives an ordinary one; sums and differences, which save
    nothing; and a layer of the project's own whose first use of its input is not seen.

    ## Fix safety

    There is no fix: `no_grad` costs the other users of a helper its speed, and a `clone()` costs a copy.
    """

    code = "TL618"
    help = "Use `torch.no_grad()` there, or `clone()` the tensor outside the block"

    def timelines_to_check(self) -> list[Timeline]:
        losses = losses_of_hooks(self.model) if self.tree.mentions("inference_mode") else []
        hooks = (timeline for loss in losses for timeline, _ in self.model.analysis(Timelines).events(loss))
        return [*dict.fromkeys([*super().timelines_to_check(), *hooks])]

    def check(self, timeline: Timeline) -> None:
        homes = {self.model, *(self.model.file_of(function) for function in timeline.frames if function)}
        if not any(home.tree.mentions("inference_mode") for home in homes):
            return
        for made in filter(_is_in_inference_mode, timeline.calls):
            start = made.place(cst.ensure_type(made.node, cst.Call))
            for place in self._onward(start) if self._makes_tensor(start) else ():
                use = Event.at(self.model, place.node, place.frame)
                call = None if place.path else use.home.tree.call_given(place.node)
                if call and self._is_saved(place, call) and self._is_trained(beside(place, call)):
                    name, layer = use.text(place.node), use.text(call.func)
                    message = f"`{name}` comes from `inference_mode`, so `{layer}` raises with gradients on"
                    self.report_event(use, message, None, (made, "it is made here"))

    def _makes_tensor(self, call: Place) -> bool:
        """Not one that may hand on a tensor from before, as `x.to(device)` and the project's helpers may."""
        home, node = self.model.file_of(call.node), cst.ensure_type(call.node, cst.Call)
        name = nodes.last_name(node.func)
        if name in training.REARRANGEMENTS - {"clone"} or name in _VIEWS or (name or "").endswith("_"):
            return False
        is_computed = name in OPERATIONS and home.values.of(node, call.frame).tensor is not None
        return is_computed or name in ("argmax", "softmax") or self.model.analysis(Autograd).makes_graph(call)

    def _onward(self, start: Place) -> Iterator[Place]:
        def views(place: Place) -> list[cst.BaseExpression]:
            method = None if place.path else self.model.file_of(place.node).tree.method_call_on(place.node)
            return [method[1]] if method and method[0] in _VIEWS else []

        return iter(self.model.flow.forward(start, through=views))

    def _is_saved(self, place: Place, call: cst.Call) -> bool:
        home, site = self.model.file_of(call), CallSite(call)
        kinds = {home.names.qualified(call.func)} & _SAVE_TARGET or {
            _first_layer(self.model, made)
            for made in self.model.analysis(Objects).instances(beside(place, module_called(call)))
        }
        if not kinds:
            return False
        if kinds <= _SAVE_TARGET:
            return site.value("target", 1) is place.node
        return kinds <= _SAVE_INPUT and site.value("input", 0) is place.node

    def _is_trained(self, result: Place) -> bool:
        """Whether gradients are on, and a backward pass comes through here."""
        autograd, actions = self.model.analysis(Autograd), self.model.analysis(Actions)
        if autograd.is_off_at(result.node, result.frame):
            return False
        search = self.model.flow.forward(result, through=autograd.later)
        return any(actions.is_differentiated(place.node) for place in search)


def _first_layer(model: SemanticModel, made: Instance) -> str | None:
    """Its class, or for a `Sequential` that of its first layer."""
    if made.name != "torch.nn.Sequential" or made.site is None or not made.site.args:
        return made.name
    first = model.value_at(Place(made.site.args[0].value)).only(Instance)
    return _first_layer(model, first) if first else None


def _is_in_inference_mode(event: Event) -> bool:
    return any(_turns_on(site.home, node) for site in event.path for node in contexts_around(site.home, site.node))


def _turns_on(home: SemanticModel, context: cst.BaseExpression) -> bool:
    if call := home.call_to(context, _MODE):
        mode = call.value("mode", 0)
        return mode is None or nodes.literal(mode) is True
    return home.names.refers_to(context, _MODE)
