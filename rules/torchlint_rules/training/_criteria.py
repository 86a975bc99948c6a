"""Where a loss is applied, and whether what it is given has been through a softmax or a sigmoid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import training
from torchlint.knowledge.training import Activation
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.training._holders import Holders

_LONGEST_CHAIN = 12


@dataclass(frozen=True)
class Probabilities:
    activation: Activation
    call: cst.Call
    """The activation, or the helper, model or `cat` whose result comes from one."""
    logits: cst.BaseExpression | None
    """What the activation is given. None if that is out of sight."""
    variables: tuple[tuple[cst.BaseExpression, Binding], ...] = ()
    """The reads on the way, with their bindings, from the loss backwards."""


class Criteria:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def applications(self, loss: CallSite) -> Iterator[CallSite]:
        """A call of a loss function is its own application. Those of a criterion are the calls of that object."""
        if loss.qualified in training.LOSS_FUNCTIONS:
            yield loss
            return
        for holder in self._model.analysis(Holders).of_module(loss.node):
            if call := self._tree.call_of(holder):
                instances = self._model.values.of(holder).every(Instance)
                if instances and all(each.name == loss.qualified for each in instances):
                    yield CallSite(call, loss.qualified)

    def probabilities(self, node: cst.BaseExpression, depth: int = 0) -> Probabilities | None:
        """The activation whose result `node` always is, rearranged at most."""
        if depth > _LONGEST_CHAIN:
            return None
        if isinstance(node, cst.Subscript):
            return self.probabilities(node.value, depth + 1)
        if isinstance(node, cst.Call):
            return self._of_call(node, depth + 1)
        name = nodes.dotted(node)
        reaching = self._model.variables.reaching(name, node) if name else None
        if reaching is None or len(reaching.bindings) != 1 or not reaching.complete:
            return None
        binding = reaching.bindings[0]
        found = self.probabilities(binding.assigned, depth + 1) if binding.assigned else None
        if found is None or any(map(self._is_changed, self._model.variables.uses(binding))):
            return None
        return replace(found, variables=((node, binding), *found.variables))

    def _is_changed(self, use: cst.BaseExpression) -> bool:
        if method := self._tree.method_call_on(use):
            return method[0].endswith("_")
        parent = self._tree.parent(use)
        is_item = isinstance(parent, cst.Subscript) and parent.value is use
        return is_item and parent is not None and isinstance(self._tree.parent(parent), cst.AssignTarget)

    def _of_call(self, call: cst.Call, depth: int) -> Probabilities | None:
        name = self._model.names.qualified(call.func) or ""
        first = CallSite(call).value("input", 0)
        if name in training.ACTIVATIONS:
            return Probabilities(training.ACTIVATIONS[name], call, first)
        if name in training.JOINS and isinstance(first, cst.List | cst.Tuple):
            return _all_alike(call, [self.probabilities(each.value, depth) for each in first.elements])
        if callee := self._model.calls.local_target(call.func):
            return self._returned(call, self._model, callee.function, depth)
        if name.removeprefix("torch.") in training.REARRANGEMENTS and first:
            return self.probabilities(first, depth)
        if isinstance(call.func, cst.Attribute) and not name and self._is_rearrangement(call.func):
            return self.probabilities(call.func.value, depth)
        if instances := self._model.values.of(call.func).every(Instance):
            return self._of_module(call, instances, depth)
        if isinstance(call.func, cst.Attribute) and not name:
            method, receiver = call.func.attr.value, call.func.value
            if method in training.ACTIVATION_METHODS and not self._model.values.of(receiver).every(Instance):
                return Probabilities(training.ACTIVATION_METHODS[method], call, receiver)
        return None

    def _is_rearrangement(self, method: cst.Attribute) -> bool:
        return method.attr.value in training.REARRANGEMENTS and not self._model.classes.own_attribute(method)

    def _of_module(self, call: cst.Call, instances: list[Instance], depth: int) -> Probabilities | None:
        module = instances[0]
        if any(each.name != module.name for each in instances):
            return None
        if module.name in training.ACTIVATIONS:
            return Probabilities(training.ACTIVATIONS[module.name], call, CallSite(call).value("input", 0))
        if len(instances) > 1:
            return None
        if module.name == "torch.nn.Sequential" and module.creation and module.creation.args:
            last = self._model.values.of(module.creation.args[-1].value).only(Instance)
            is_known = last and last.name in training.ACTIVATIONS and not self._may_grow(module.creation)
            return Probabilities(training.ACTIVATIONS[last.name], call, None) if last and is_known else None
        owner = module.cls.owner_of("forward") if module.cls and module.is_module else None
        if owner and (definition := self._model.class_source(owner)):
            other, node = definition
            forward = other.classes.function_in(other.classes.of(node), "forward")
            return self._returned(call, other, forward, depth) if forward else None
        return None

    def _may_grow(self, sequence: cst.Call) -> bool:
        for holder in self._model.analysis(Holders).of(sequence):
            method = self._tree.method_call_on(holder)
            if isinstance(self._tree.parent(holder), cst.Subscript) or (
                method and method[0] not in training.MODULE_METHODS
            ):
                return True
        return False

    def _returned(
        self, call: cst.Call, model: SemanticModel, function: cst.FunctionDef | cst.Lambda, depth: int
    ) -> Probabilities | None:
        returns = model.calls.returns(function)
        return _all_alike(
            call, [model.analysis(Criteria).probabilities(each, depth) if each else None for each in returns]
        )


def _all_alike(call: cst.Call, sources: list[Probabilities | None]) -> Probabilities | None:
    activations = {each.activation if each else None for each in sources}
    activation = activations.pop() if len(activations) == 1 else None
    return Probabilities(activation, call, None) if activation else None
