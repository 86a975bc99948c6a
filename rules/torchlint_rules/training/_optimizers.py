"""Which steps are an optimizer's, and which modules and tensors each of them trains.

    groups = [{"params": body.parameters()}, {"params": [temperature]}]
    optimizer = torch.optim.SGD(groups)    # trains `body` and `temperature`

What an optimizer is given through code that can't be seen is left out.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import training
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Action
from torchlint_rules.training._objects import Objects, beside


class Optimizers:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._objects = model.analysis(Objects)

    def updating(self, steps: list[Action], zero_grads: list[Action]) -> list[Action]:
        """The steps that update weights, and are no scheduler's or environment's.

        Where nothing says which that is, and no other optimizer is cleared, any of a function's may be.
        """
        objects, found = self._objects, []
        for frame in dict.fromkeys(step.frame for step in steps):
            made = [step for step in steps if step.frame is frame]
            cleared = [clear.subject for clear in zero_grads if clear.frame is frame]
            known = [step for step in made if step.scaler or self._is_optimizer(step.subject, cleared, zero_grads)]
            if not known and all(map(objects.is_used_as_module, cleared)):
                known = [step for step in made if self._is_unknown(step.subject)]
            found += known
        return list(filter(set(found).__contains__, steps))

    def is_known(self, optimizer: Place) -> bool:
        """Whether it is made by torch, or by any call that is given a module's parameters first."""
        sources = self._objects.referent(optimizer, callers=True).sources
        return any(self._makes_optimizer(source) or self._is_given_parameters(source) for source in sources)

    def may_clear(self, zero_grad: Action, step: Action) -> bool:
        """Unless it is seen to be for other weights."""
        objects = self._objects
        if objects.may_be_same(zero_grad.subject, step.subject, callers=True):
            return True
        ours = self.trained_by(step.subject)
        is_module = bool(ours) and objects.is_used_as_module(zero_grad.subject)
        theirs = [zero_grad.subject] if is_module else self.trained_by(zero_grad.subject)
        # An optimizer that a module makes of its own parameters may be that of any instance.
        if any(self._model.file_of(owner.node).classes.class_of_self(owner.node) for owner in (*ours, *theirs)):
            return True
        return not (ours and theirs) or any(objects.overlap(owner, other) for owner in ours for other in theirs)

    def clears_all_of(self, zero_grad: Action, step: Action) -> bool:
        if self._objects.are_same(zero_grad.subject, step.subject):
            return True
        trained = self.trained_by(step.subject)
        return bool(trained) and all(self._objects.are_same(zero_grad.subject, owner) for owner in trained)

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
        instances = self._model.value_at(source).every(Instance)
        return bool(instances) and all(
            instance.site is source.node and training.is_optimizer(instance.name) for instance in instances
        )

    def _is_optimizer(self, subject: Place, cleared_nearby: list[Place], zero_grads: list[Action]) -> bool:
        cleared = (*cleared_nearby, *(zero_grad.subject for zero_grad in zero_grads))
        return any(self._objects.are_same(subject, other) for other in cleared) or self.is_known(subject)

    def _is_given_parameters(self, source: Place) -> bool:
        given = CallSite(source.node).value("params", 0) if isinstance(source.node, cst.Call) else None
        return given is not None and any(self.owners_of(beside(source, given)))

    def _is_unknown(self, subject: Place) -> bool:
        """Whether it is not seen to be an object of another kind, a profiler's `with`, or built on an optimizer."""
        for source in self._objects.referent(subject, callers=True).sources:
            if any(at.kind is BindingKind.CONTEXT for at in self._model.file_of(source.node).bindings(source.node)):
                return False
            if isinstance(source.node, cst.Call):
                given = (beside(source, argument.value) for argument in source.node.args[:1])
                if self._model.value_at(source).every(Instance) or any(map(self.is_known, given)):
                    return False
        return True


def _is_option(place: Place) -> bool:
    """Whether it is a group's learning rate or the like."""
    return any(key.kind is KeyKind.ENTRY and key.name not in ("params", None) for key in place.within)
