"""The variables that hold the loss of a backward pass, or a term of it.

penalty = weights.abs().sum()
loss = error + 0.1 * penalty    # `loss`, `error` and `penalty`
loss.backward()
"""

from collections.abc import Iterator
from functools import cache

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint_rules.training._actions import Action
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._hooks import returned_losses
from torchlint_rules.training._objects import beside


class LossVariables:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._autograd = model.analysis(Autograd)
        self._search = cache(self._find)

    def of(self, backward: Action) -> list[Binding]:
        """The variables of its function that may hold the loss of a backward pass, or a term of it."""
        return self._search(backward.subject.node, is_guessing=True, by_name_only=False)

    def loosely(self, backward: Action) -> list[Binding]:
        """Those of `of`, and the terms that have no graph, which spares working out which do."""
        return self._search(backward.subject.node, is_guessing=None, by_name_only=False)

    def returned_by(self, hook: cst.FunctionDef) -> list[Binding]:
        """Likewise for a hook whose result a framework backpropagates."""
        found = (
            self._search(loss, is_guessing=True, by_name_only=False) for loss in returned_losses(self._model, hook)
        )
        return list(dict.fromkeys(binding for bindings in found for binding in bindings))

    def beside_loss(self, losses: list[Binding]) -> Iterator[Place]:
        """For `loss, metrics = step(x)`: the call, with each other path at which its result has the loss's graph."""
        model, autograd = self._model, self._autograd
        for loss in losses:
            call = loss.value
            if not loss.path or not isinstance(call, cst.Call):
                continue
            inside = (
                at for at in model.flow.backward(loss, skip=autograd.is_in_entered_module, fields=False) if at.frame
            )
            for origin in (at for at in inside if at.binding and at.binding.value is at.node and not at.path):
                for place in (search := autograd.onward(Place(origin.node, frame=origin.frame))):
                    if autograd.is_off_at(place.node) or (place.node is call and place.frame is None):
                        search.prune()
                    if place.node is call and place.path and place.path[0].name != loss.path[0]:
                        yield Place(call, place.path)

    def named_by(self, backward: Action, *, is_guessing: bool = True) -> list[Binding]:
        """Those that reach it by assignment and arithmetic alone.

        Without guessing, a term counts only if nothing else can have given the loss its graph.
        """
        return self._search(backward.subject.node, is_guessing=is_guessing, by_name_only=True)

    def _find(self, loss: cst.BaseExpression, *, is_guessing: bool | None, by_name_only: bool) -> list[Binding]:
        model, autograd = self._model, self._autograd
        function = model.scopes.function_around(loss)
        found: dict[Binding, None] = {}
        search = model.flow.backward(loss, skip=autograd.is_in_entered_module, fields=False)
        for place in search:
            node = place.node
            is_variable = isinstance(node, cst.Name | cst.Attribute)
            if not place.path:
                terms = [beside(place, term) for term in _terms(node)] or autograd.added_in_place(place)
                for term in terms if is_guessing is None else self._with_graph(terms, is_guessing=is_guessing):
                    search.add(term)
            if by_name_only and (place.path or not is_variable):
                search.prune()
            elif (
                isinstance(node, cst.Name | cst.Attribute) and not (place.path or place.frame) and model.tree.has(node)
            ):
                bindings = model.variables.bindings(node)
                found.update(dict.fromkeys(bindings if model.scopes.function_around(node) is function else ()))
        return list(found)

    def _with_graph(self, operands: list[Place], *, is_guessing: bool) -> list[Place]:
        """Of the operands of something that has a graph, those that have one too."""
        candidates = [operand for operand in operands if not self._autograd.is_number(operand)]
        if len(candidates) < 2:
            return candidates
        return [operand for operand in candidates if is_guessing and self._autograd.has_graph(operand)]


def _terms(loss: cst.BaseExpression) -> list[cst.BaseExpression]:
    match loss:
        case cst.BinaryOperation(operator=cst.Divide()):
            return [loss.left]
        case cst.BinaryOperation():
            return [loss.left, loss.right]
        case cst.UnaryOperation():
            return [loss.expression]
        case cst.Call(func=cst.Attribute(value=losses, attr=cst.Name(value="mean" | "sum")), args=[]):
            return [losses]
    return []
