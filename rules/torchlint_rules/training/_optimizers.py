"""Which optimizers a function steps, and which modules and tensors each of them trains.

    groups = [{"params": body.parameters()}, {"params": [temperature]}]
    optimizer = torch.optim.SGD(groups)    # trains `body` and `temperature`

What an optimizer is given through code that can't be seen is left out.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.api import CallSite, SemanticModel
from torchlint.knowledge import training
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Actions, body_around
from torchlint_rules.training._objects import Objects, beside


class Optimizers:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._objects = model.analysis(Objects)
        self._actions = model.analysis(Actions)
        self._updating: dict[cst.CSTNode, set[Action]] = {}

    def updates_weights(self, step: Action) -> bool:
        """Whether a step that a function makes itself is an optimizer's, and no scheduler's or environment's."""
        body = body_around(self._model, step.call)
        if body not in self._updating:
            self._updating[body] = set(self._optimizer_steps(body))
        return step in self._updating[body]

    def creations(self, optimizer: Place) -> list[Place]:
        """The calls, in any file, that make it, if it can only be one of `torch.optim`'s."""
        sources = self._objects.referent(optimizer, callers=True).sources
        return sources if all(map(self._makes_optimizer, sources)) else []

    def trained_by(self, optimizer: Place) -> list[Place]:
        found: list[Place] = []
        for creation in self.creations(optimizer):
            if parameters := CallSite(cst.ensure_type(creation.node, cst.Call)).value("params", 0):
                found += self.owners_of(beside(creation, parameters))
        return found

    def owners_of(self, parameters: Place) -> Iterator[Place]:
        """The modules whose parameters are in a collection or in its groups, and the tensors that are listed there."""
        search = self._model.flow.backward(
            parameters, through=self._drawn_on, skip=_is_option, callers=True, into_containers=True
        )
        for place in search:
            match node := place.node:
                case cst.Call(func=cst.Attribute(value=module, attr=method)):
                    if method.value in training.PARAMETER_ITERATORS:
                        search.prune()
                        yield beside(place, module)
                case cst.Name() | cst.Attribute() if place.within and not place.path and nodes.dotted(node):
                    if isinstance(self._model.file_of(node).tree.parent(node), cst.Element):
                        yield beside(place, node)

    def _drawn_on(self, place: Place) -> list[Place]:
        """The arguments of `chain(*groups)` and the like."""
        call = place.node
        if not isinstance(call, cst.Call):
            return []
        name = self._model.file_of(call).names.qualified(call.func) or ""
        return [beside(place, argument.value) for argument in call.args] if name.startswith("itertools.") else []

    def _makes_optimizer(self, source: Place) -> bool:
        instances = self._objects.value(source).every(Instance)
        return bool(instances) and all(
            instance.site is source.node and training.is_optimizer(instance.name) for instance in instances
        )

    def _optimizer_steps(self, body: cst.CSTNode) -> list[Action]:
        steps = self._actions.inside(body, Act.STEP)
        zeroed = [action.subject for action in self._actions.inside(body, Act.ZERO_GRAD)]
        keys = set(map(self._objects.key, zeroed))
        known = [
            step
            for step in steps
            if step.scaler or self._objects.key(step.subject) in keys or self.creations(step.subject)
        ]
        return known or (steps if all(map(self._objects.is_used_as_module, zeroed)) else [])


def _is_option(place: Place) -> bool:
    """Whether it is a group's learning rate or the like."""
    return any(key.kind is KeyKind.ENTRY and key.name not in ("params", None) for key in place.within)
