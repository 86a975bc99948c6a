"""Whether a cut in the autograd graph loses a gradient that the code needs."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.training import CLASSIFICATION_LOSSES, is_optimizer
from torchlint.semantic.infer.values import Instance, Primitive
from torchlint.syntax.call_site import CallSite
from torchlint_rules.training._gradients import Gradients, Provenance
from torchlint_rules.training._holders import Holders


class Cuts:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def needed_at(self, cut: cst.Call, source: Provenance) -> cst.BaseExpression | None:
        """The loss, or the result of `forward`, that the copy goes into."""
        gradients = self._model.analysis(Gradients)
        if any(map(self._is_used_as_leaf, self._model.analysis(Holders).of(cut))):
            return None

        def is_deliberate(node: cst.BaseExpression) -> bool:
            if source is Provenance.CALLABLE:
                return self._meets_other_values(node) and not self._is_prediction(node)
            if source is Provenance.LOSS and self._weighs_a_loss(node):
                return True
            return self._is_beside_a_graph(node) or (source is Provenance.OUTPUT and gradients.is_target(node))

        for node in gradients.onward(cut, is_deliberate):
            if gradients.backward_of(node) or (source > Provenance.CALLABLE and self._is_result_of_forward(node)):
                return node
        return None

    def is_made_leaf(self, cut: cst.Call) -> bool:
        """Whether its `requires_grad` is assigned, which only a leaf allows."""
        attributes = map(self._tree.parent, self._model.analysis(Holders).of(cut))
        return any(
            isinstance(each, cst.Attribute) and isinstance(self._tree.parent(each), cst.AssignTarget)
            for each in attributes
        )

    def _is_used_as_leaf(self, node: cst.BaseExpression) -> bool:
        parent = self._tree.parent(node)
        if isinstance(parent, cst.Attribute):
            return parent.attr.value == "grad"
        calls = (outer for outer in self._tree.ancestors(node) if isinstance(outer, cst.Call))
        names = (self._model.names.qualified(call.func) or "" for call in calls)
        return any(is_optimizer(name) or name == "torch.autograd.grad" for name in names)

    def _is_result_of_forward(self, node: cst.BaseExpression) -> bool:
        function = self._model.scopes.function_around(node) if isinstance(self._tree.parent(node), cst.Return) else None
        method = self._model.classes.module_method_around(node)
        return function is not None and method is not None and self._model.calls.is_entry(function)

    def _is_beside_a_graph(self, node: cst.BaseExpression) -> bool:
        """Whether it is one of several results, like the metrics in `return loss, metrics`."""
        gradients = self._model.analysis(Gradients)
        outer = gradients.consumer(node)
        if not isinstance(outer, cst.Tuple | cst.Dict) or not isinstance(self._tree.parent(outer), cst.Return):
            return False
        return any(gradients.source(each) > Provenance.NONE for each in gradients.operands(outer) if each is not node)

    def _weighs_a_loss(self, node: cst.BaseExpression) -> bool:
        """Losses are balanced by their own sizes, which are then meant to be constants."""
        match self._tree.parent(node):
            case cst.BinaryOperation(operator=cst.Multiply() | cst.Divide(), left=left, right=right):
                return self._model.analysis(Gradients).source(right if node is left else left) is Provenance.LOSS
        return False

    def _is_prediction(self, node: cst.BaseExpression) -> bool:
        """Whether a classification loss compares it with labels, so that nothing else gives that loss a graph."""
        call = self._tree.call_given(node)
        if call is None or CallSite(call).value("input", 0) is not node:
            return False
        callees = [each.name for each in self._model.values.of(call.func).every(Instance)]
        losses = set(callees or [self._model.names.qualified(call.func) or ""])
        others = (each.value for each in call.args if each.value is not node)
        return losses <= CLASSIFICATION_LOSSES and all(
            self._model.analysis(Gradients).source(each) is Provenance.NONE for each in others
        )

    def _meets_other_values(self, node: cst.BaseExpression) -> bool:
        """Whether what is computed from it could have a graph for another reason."""
        gradients = self._model.analysis(Gradients)
        outer = gradients.consumer(node)
        # Adding a constant to a loss achieves nothing, so such a term was meant to have a graph.
        operator = getattr(self._tree.parent(node), "operator", None)
        if isinstance(operator, cst.Add | cst.AddAssign) and gradients.is_scalar(node):
            return False
        if outer is None:
            return self._tree.call_given(node) is not None or isinstance(self._tree.parent(node), cst.AugAssign)
        others = (each for each in gradients.operands(outer) if each is not node)
        return not all(self._model.values.of(each).is_just(Primitive.NUMBER) for each in others)
