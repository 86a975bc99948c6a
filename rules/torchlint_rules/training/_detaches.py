"""Whether a *detach*, which cuts the autograd graph, loses a gradient that the code needs.

    copy = torch.tensor(loss)    # the detach
    (2 * copy).backward()        # needs the gradient
    (loss / copy).backward()     # doesn't: here the copy is meant as a constant

The copy is followed until it meets a backward pass or is the result of a `forward`, but not past a use as a constant.
"""

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge.training import CLASSIFICATION_LOSSES, is_optimizer
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance
from torchlint_rules.training._actions import BACKWARD_METHODS, Actions
from torchlint_rules.training._autograd import Autograd, Provenance, has_field
from torchlint_rules.training._objects import Objects, beside

_ENDS = BACKWARD_METHODS | {"grad"}


class Detaches:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._objects = model.analysis(Objects)
        self._autograd = model.analysis(Autograd)
        self._actions = model.analysis(Actions)

    def needed_at(self, copy: Place, provenance: Provenance) -> Place | None:
        """The loss, or the result of `forward`, that the copy goes into."""
        for place in (search := self._autograd.onward(copy)):
            is_result = provenance > Provenance.CALLABLE and self._is_result_of_forward(place)
            if is_result or self._actions.is_differentiated(place.node):
                return None if any(map(self._is_used_as_leaf, self._model.flow.forward(copy))) else place
            if self._is_meant_as_constant(place, provenance):
                search.prune()
        return None

    def may_be_needed(self, copy: Place) -> bool:
        """A cheap test. Callers are looked for in a function's own file, and a loss in another needs an import."""
        homes = {self._model, self._model.file_of(copy.node)}
        is_near_a_loss = any(home.defines_modules or not home.tree.identifiers.isdisjoint(_ENDS) for home in homes)
        return is_near_a_loss or any(not self._model.tree.has(place.node) for place in self._autograd.onward(copy))

    def is_made_leaf(self, copy: cst.Call) -> bool:
        """Whether its `requires_grad` is assigned, which only a leaf allows."""
        for place in self._model.flow.forward(copy):
            tree = self._model.file_of(place.node).tree
            attribute = None if place.path else tree.parent(place.node)
            if isinstance(attribute, cst.Attribute) and isinstance(tree.parent(attribute), cst.AssignTarget):
                return True
        return False

    def _is_meant_as_constant(self, place: Place, provenance: Provenance) -> bool:
        if provenance is Provenance.CALLABLE:
            return self._meets_other_values(place) and not self._is_prediction(place)
        if provenance is Provenance.LOSS:
            return self._weighs_a_loss(place) or self._is_beside_a_graph(place)
        return self._autograd.is_target(place) or self._is_beside_a_graph(place)

    def _is_used_as_leaf(self, place: Place) -> bool:
        home = self._model.file_of(place.node)
        parent = home.tree.parent(place.node)
        if isinstance(parent, cst.Attribute):
            return parent.attr.value == "grad" and not place.path
        calls = (outer for outer in home.tree.ancestors(place.node) if isinstance(outer, cst.Call))
        names = (home.names.qualified(call.func) or "" for call in calls)
        return any(is_optimizer(name) or name == "torch.autograd.grad" for name in names)

    def _is_result_of_forward(self, place: Place) -> bool:
        home, node = self._model.file_of(place.node), place.node
        function = home.scopes.function_around(node) if isinstance(home.tree.parent(node), cst.Return) else None
        if function is None or has_field(place) or not home.classes.module_method_around(node):
            return False
        return home.calls.is_entry(function) and not (place.path and self._is_beside_a_graph(place))

    def _is_beside_a_graph(self, place: Place) -> bool:
        """Whether it is returned as one of several results, like the metrics in `return loss, metrics`."""
        home = self._model.file_of(place.node)
        if not place.path or place.frame or not isinstance(home.tree.parent(place.node), cst.Return):
            return False
        return self._autograd.has_graph(place)

    def _weighs_a_loss(self, place: Place) -> bool:
        """Losses are balanced by their own sizes, which are then meant to be constants."""
        match self._model.file_of(place.node).tree.parent(place.node):
            case cst.BinaryOperation(operator=cst.Multiply() | cst.Divide(), left=left, right=right):
                other = beside(place, right if place.node is left else left)
                return self._autograd.provenance(other) is Provenance.LOSS
        return False

    def _is_prediction(self, place: Place) -> bool:
        """Whether a classification loss compares it with labels, so that nothing else gives that loss a graph."""
        home = self._model.file_of(place.node)
        call = home.tree.call_given(place.node)
        if call is None or CallSite(call).value("input", 0) is not place.node:
            return False
        classes = {criterion.name for criterion in self._model.value_at(beside(place, call.func)).every(Instance)}
        others = (beside(place, argument.value) for argument in call.args if argument.value is not place.node)
        is_classification = (classes or {home.names.qualified(call.func) or ""}) <= CLASSIFICATION_LOSSES
        return is_classification and not any(map(self._autograd.has_graph, others))

    def _meets_other_values(self, place: Place) -> bool:
        """Whether what is computed from it could have a graph for another reason."""
        home, result = self._model.file_of(place.node), self._autograd.consumer(place)
        parent = home.tree.parent(place.node)
        if place.path and result:
            return True
        # Adding a constant to a loss achieves nothing, so such a term was meant to have a graph.
        is_added = isinstance(getattr(parent, "operator", None), cst.Add | cst.AddAssign)
        if is_added and self._autograd.is_scalar(place):
            return False
        if result:
            others = (operand for operand in self._autograd.operands(result) if operand.node is not place.node)
            return not all(map(self._autograd.is_number, others))
        call = home.tree.call_given(place.node)
        return isinstance(parent, cst.AugAssign) or bool(call and self._autograd.makes_graph(beside(place, call)))
