"""An *evaluation*: a loop that runs a model on each batch of some data, and has no backward pass.

    for x, y in held_out:
        hits += (model(x).argmax(1) == y).sum()    # the *run*

A loop over a `range` is none, since a rollout or a sampling loop looks the same.
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers, training
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.summaries.parts import instances_within
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import module_called
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._train_mode import may_be_module

_COUNTERS = ("builtins.range", "itertools.count", "tqdm.trange")
_ZOO = "torchvision.models."
_ZOO_WITH_MODES = ("alexnet", "densenet", "efficientnet", "mobilenet", "regnet", "resne", "vgg", "wide_resnet")


class Evaluation(NamedTuple):
    run: Event
    module: Place
    loop: Event

    @property
    def is_over_data(self) -> bool:
        """Whether the model is given what the loop takes from a collection, and its result is used."""
        home, loop, site = self.loop.home, self.loop.node, self.run.seen_from(self.loop)
        if not isinstance(loop, cst.For) or site is None or not isinstance(site.node, cst.Call):
            return False
        if any(home.call_to(call, _COUNTERS) for call in home.tree.nodes(cst.Call, loop.iter)):
            return False
        names = (name for argument in site.node.args for name in home.tree.nodes(cst.Name, argument))
        is_used = not isinstance(self.run.home.tree.parent(self.run.node), cst.Expr)
        return is_used and any(home.scopes.is_read(name) and home.loops.is_bound_in(name, loop) for name in names)


def possible_evaluations(timeline: Timeline) -> Iterator[Evaluation]:
    """A cheap first step: the calls of what may be a model, in loops that differentiate nothing."""
    gradients = timeline.of(Act.BACKWARD, Act.DIFFERENTIATE)
    training_loops = {loop for action in gradients for loop in action.loops}
    for call in timeline.calls:
        node = cst.ensure_type(call.node, cst.Call)
        callee = module_called(node)
        if node.args and may_be_module(call, callee) and call.loops and call.loops[0] not in training_loops:
            yield Evaluation(call, call.place(callee), call.loops[0])


def effect_of_training_mode(model: SemanticModel, module: Place) -> str | None:
    """What goes wrong without `eval()`, in words. None unless the model is seen to have dropout or batch norm."""
    found = None
    for made in instances_within(model, module):
        if made.name in training.BATCH_NORMS:
            return "batch normalization uses and keeps this data's statistics"
        if _is_from_zoo(model, made):
            return "its dropout or batch normalization acts as in training"
        if _drops(model, made):
            found = "dropout makes the results worse and random"
    return found


def _is_from_zoo(model: SemanticModel, made: Instance) -> bool:
    name = (model.file_of(made.site).names.qualified(made.site.func) if made.site else None) or ""
    return name.startswith(_ZOO) and name.rpartition(".")[2].startswith(_ZOO_WITH_MODES)


def _drops(model: SemanticModel, made: Instance) -> bool:
    if made.name in layers.DROPOUT_LAYERS and made.site:
        rate = CallSite(made.site).value("p", 0)
        return rate is None or not _may_be_zero(model, rate)
    sources = model.class_sources(made.cls) if made.cls and made.is_module else ()
    calls = ((home, call) for home, source in sources for call in home.tree.calls_named("dropout", source))
    return any(home.tree.attributes_named("training", call) for home, call in calls)


def _may_be_zero(model: SemanticModel, rate: cst.BaseExpression) -> bool:
    """Whether it is 0, or a parameter whose default is: many models have dropout that is never turned on."""
    home = model.file_of(rate)
    parameters = (binding.node for binding in home.bindings(rate) if isinstance(binding.node, cst.Param))
    return any(nodes.literal(value) == 0 for value in (rate, *(parameter.default for parameter in parameters)))
