from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import Fix
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._events import Event
from torchlint_rules.training._hooks import losses_of_hooks
from torchlint_rules.training._objects import Objects, beside
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule

_BUDGET = 300
_ADDED = "added"
"""The label of what is reached through a sum."""
_SUMS = (cst.Add, cst.Subtract, cst.AddAssign, cst.SubtractAssign)


class LossTermDetached(TimelineRule):
    """A term of the loss that has been turned into a Python number.

    ## Why it matters

    `.item()` and `float()` give a number with no graph. Added to the loss, it is a constant: the logged loss includes
    it, but it has no gradient, so the regulariser or second objective does nothing. Nothing is raised.

    ## Example

    ```python
    def train_step(model, x, y):
        output = model(x)
        loss = F.mse_loss(output, y) + 0.1 * output.abs().mean().item()
        loss.backward()
    ```

    Use instead:

    ```python
    def train_step(model, x, y):
        output = model(x)
        loss = F.mse_loss(output, y) + 0.1 * output.abs().mean()
        loss.backward()
    ```

    ## Not reported

    A number that multiplies or divides a term, as a weight or a normaliser does; one inside a term, such as a baseline;
    one that is taken from a tensor with no graph, or from a tensor that is in the loss too; and a total that is only
    logged.

    ## Fix safety

    The fix removes the conversion, where it stands in the sum itself. It is unsafe because the term starts to act.
    """

    code = "TL617"
    help = "Add the tensor itself, and call `.item()` only for logging"

    def visit_Module(self, node: cst.Module) -> None:
        super().visit_Module(node)
        for loss in losses_of_hooks(self.model):
            self._check_loss(Place(loss))

    def check(self, timeline: Timeline) -> None:
        for backward in {action.node: action for action in timeline.of(Act.BACKWARD)}.values():
            self._check_loss(backward.subject)

    def _check_loss(self, loss: Place) -> None:
        autograd, terms = self.model.analysis(Autograd), list(self._terms(loss))
        for term in terms:
            tensor, event = self._converted(term), Event.at(self.model, term.node, term.frame)
            if tensor is None or term.label != _ADDED:
                continue
            if autograd.is_off_at(term.node, term.frame) or not autograd.has_graph(tensor):
                continue
            if self._is_weighted_by_constants(term) and not self._is_among(tensor, terms):
                message = f"`{event.text(term.node)}` is a plain number, so this term of the loss trains nothing"
                note = (Event.at(self.model, loss.node), "the loss is backpropagated here")
                self.report_event(event, message, self._keep_tensor(term, tensor), note)

    def _terms(self, loss: Place) -> Iterator[Place]:
        """The loss and what is added, subtracted, scaled or averaged to give it."""
        search = self.model.flow.backward(
            loss, through=self._operands, skip=self._is_in_a_model, fields=False, budget=_BUDGET
        )
        return (place for place in search if not place.path)

    def _operands(self, place: Place) -> list[Place]:
        node, label = place.node, place.label
        parts: list[cst.BaseExpression] = []
        match node:
            case _ if place.path:
                pass
            case cst.BinaryOperation(operator=cst.Add() | cst.Subtract()):
                parts, label = [node.left, node.right], _ADDED
            case cst.BinaryOperation(operator=cst.Multiply()):
                parts = [node.left, node.right]
            case cst.BinaryOperation(operator=cst.Divide()):
                parts = [node.left]
            case cst.UnaryOperation(operator=cst.Minus()):
                parts = [node.expression]
            case cst.Call(func=cst.Attribute(value=losses, attr=cst.Name("mean" | "sum")), args=[]):
                parts = [losses]
            case cst.Name() | cst.Attribute():
                return [self._side_of_update(side) for side in self.model.analysis(Autograd).added_in_place(place)]
        return [place.then(part).labelled(label) for part in parts]

    def _side_of_update(self, side: Place) -> Place:
        update = self.model.file_of(side.node).tree.parent(side.node)
        is_sum = isinstance(update, cst.AugAssign) and isinstance(update.operator, _SUMS)
        return side.labelled(_ADDED if is_sum else None)

    def _converted(self, term: Place) -> Place | None:
        """`tensor`, for `tensor.item()` and `float(tensor)`."""
        match term.node:
            case cst.Call(func=cst.Attribute(value=tensor, attr=cst.Name("item")), args=[]):
                return beside(term, tensor)
            case cst.Call(args=[argument]) if self.model.file_of(term.node).call_to(term.node, "builtins.float"):
                return beside(term, argument.value)
        return None

    def _is_weighted_by_constants(self, term: Place) -> bool:
        """Whether no factor on its way into the loss may be what has the graph, which would make it a weight."""
        for place in term.trail():
            parent = self.model.file_of(place.node).tree.parent(place.node)
            if (
                isinstance(parent, cst.AugAssign)
                and not isinstance(parent.operator, _SUMS)
                and parent.value is place.node
            ):
                return False
            if isinstance(parent, cst.BinaryOperation) and isinstance(parent.operator, cst.Multiply):
                factor = beside(place, parent.right if place.node is parent.left else parent.left)
                if not self._is_setting(factor):
                    return False
        return True

    def _is_setting(self, factor: Place) -> bool:
        """A number, or a variable that is passed in or read from a configuration."""
        autograd = self.model.analysis(Autograd)
        if autograd.is_number(factor):
            return True
        sources = self.model.flow.sources(factor, fields=False)
        return all(nodes.dotted(source.node) for source in sources) and not autograd.may_have_graph(factor)

    def _is_among(self, tensor: Place, terms: list[Place]) -> bool:
        """As in `loss - loss.item()`, which keeps the gradient and changes only the value."""
        same = self.model.analysis(Objects).may_be_same
        return any(nodes.dotted(term.node) and same(term, tensor) for term in terms)

    def _keep_tensor(self, term: Place, tensor: Place) -> Fix | None:
        is_in_sum = isinstance(self.tree.parent(term.node), cst.BinaryOperation | cst.AugAssign)
        if not is_in_sum or self.edit.has_comment(term.node):
            return None
        return Fix.unsafe("Keep the tensor", self.edit.replace(term.node, self.edit.atom_text(tensor.node)))

    def _is_in_a_model(self, place: Place) -> bool:
        """A criterion's `forward` is searched, but not the layers that it calls."""
        return (
            isinstance(place.node, cst.Call)
            and self.model.analysis(Autograd).is_in_entered_module(place)
            and not self._converted(place)
        )
