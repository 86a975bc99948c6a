"""Which values carry an autograd graph, and where that graph goes.

    loss = F.mse_loss(model(x), y)    # a loss, by its *provenance*
    row = (epoch, 2 * loss)           # keeps the graph
    shown = loss.item()               # doesn't

This is value flow with one more kind of step: from an operand to what a differentiable operation makes of it. A
module's result has a graph whatever its `forward` does. Both directions are may analyses.
"""

from collections.abc import Iterator
from enum import IntEnum, auto

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers, training
from torchlint.semantic.dataflow.search import BUDGET, Place, Search
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.index.writes import ANY_ITEM, KeyKind, key_read_by
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import Confidence, Container, Instance, Primitive
from torchlint.semantic.resolve.records import declared_record
from torchlint.syntax import nodes
from torchlint_rules._grad_mode import is_off_at
from torchlint_rules.training._objects import Objects, beside

_INPUTS_BUDGET = 500
_DIFFERENTIABLE_BUILTINS = ("builtins.sum", "builtins.abs")
_DISPLAYS = (cst.List, cst.Tuple, cst.ListComp)


class Provenance(IntEnum):
    """What is known of the graph behind a value."""

    NONE = auto()
    CALLABLE = auto()
    """It comes from a callable that was passed in, which may be a model."""
    OUTPUT = auto()
    LOSS = auto()


class Autograd:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._objects = model.analysis(Objects)
        self._provenances: dict[tuple[cst.BaseExpression, Frame | None], Provenance] = {}

    def operands(self, place: Place) -> list[Place]:
        """The parts of a computation whose graph its result keeps."""
        parts: list[cst.BaseExpression] = []
        match node := place.node:
            case cst.BinaryOperation():
                parts = [node.left, node.right]
            case cst.UnaryOperation(operator=cst.Minus() | cst.Plus()):
                parts = [node.expression]
            case cst.Subscript() if self.indexes_tensor(place):
                parts = [node.value]
            case cst.Call():
                parts = self._call_operands(node)
        return [beside(place, part) for part in parts]

    def indexes_tensor(self, place: Place) -> bool:
        """Whether it is a subscript of something that is not known to be a list, tuple or dict."""
        if not isinstance(place.node, cst.Subscript):
            return False
        return not any(self._model.value_at(beside(place, place.node.value)).of_kind(Container))

    def consumer(self, place: Place) -> Place | None:
        """The computation of which it is an operand."""
        tree = self._model.file_of(place.node).tree
        method = tree.method_call_on(place.node)
        outer = method[1] if method else tree.call_given(place.node) or tree.parent(place.node)
        if not isinstance(outer, cst.BaseExpression):
            return None
        # Of a list of tensors only a function that is given the list, such as `torch.stack`, computes anything.
        if place.path and (has_field(place) or not tree.call_given(place.node)):
            return None
        result = beside(place, outer)
        return result if any(operand.node is place.node for operand in self.operands(result)) else None

    def inputs(self, start: Place) -> Search:
        """`start`, and what it is computed from or holds."""
        return self._model.flow.backward(
            beside(start, start.node),
            through=self._earlier,
            skip=self._is_out_of_graph,
            fields=False,
            into_containers=True,
            budget=_INPUTS_BUDGET,
        )

    def onward(self, start: Place | Binding, budget: int = BUDGET) -> Search:
        """`start`, or the reads of a variable, and the expressions that keep its graph."""
        return self._model.flow.forward(start, through=self.later, skip=self.is_in_entered_module, budget=budget)

    def provenance(self, start: Place) -> Provenance:
        """The surest sign, in what it is computed from, that it has a graph."""
        key = (start.node, start.frame)
        if key not in self._provenances:
            best = Provenance.NONE
            for place in (search := self.inputs(start)):
                own = Provenance.NONE if place.path else self._own_provenance(place)
                best = max(best, own)
                if best is Provenance.LOSS:
                    break
                if own is not Provenance.NONE or self._model.value_at(place).is_just(Primitive.ARRAY):
                    search.prune()
            self._provenances[key] = best
        return self._provenances[key]

    def has_graph(self, place: Place) -> bool:
        return self.provenance(place) > Provenance.NONE

    def makes_graph(self, place: Place) -> bool:
        """Whether it is itself a weight, or a call of a loss or of what may be a model."""
        return self._own_provenance(place) is not Provenance.NONE

    def may_have_graph(self, place: Place) -> bool:
        return self._model.value_at(place).is_tensor(Confidence.LIKELY) or self.has_graph(place)

    def is_number(self, place: Place) -> bool:
        return self._model.value_at(place).is_just(Primitive.NUMBER)

    def type_tests_around(self, place: Place) -> list[bool]:
        """For each test of the value's type that guards it, whether it says that this is a tensor."""
        home, found = self._model.file_of(place.node), []
        for test, holds in home.guards.around(place.node):
            site = home.call_to(test, ("builtins.isinstance", "torch.is_tensor"))
            tested = site.value(None, 0) if site else None
            if site and tested and self._objects.are_same(beside(place, tested), place):
                types = site.value(None, 1)
                words = {name.value for name in home.tree.walk(types, cst.Name)} if types else {"Tensor"}
                if "Tensor" in words or holds:
                    found.append(holds and "Tensor" in words)
        return found

    def is_scalar(self, place: Place) -> bool:
        """Whether it is surely of zero dimensions, as a reduced loss is."""
        return all(map(self._is_reduced, self._model.flow.sources(beside(place, place.node), fields=False)))

    def items(self, place: Place) -> list[Place] | None:
        """What a list or tuple is filled with. None if it may be something else."""
        flow = self._model.flow
        sources = flow.sources(beside(place, place.node), fields=False)
        is_sequence = all(isinstance(source.node, _DISPLAYS) for source in sources)
        containers = self._model.value_at(place).every(Container)
        if not is_sequence and (not containers or any(container.is_mapping for container in containers)):
            return None
        return flow.sources(Place(place.node, (ANY_ITEM,), place.frame), fields=False)

    def is_target(self, place: Place) -> bool:
        """Whether a prediction is compared with it, which needs no gradient."""
        node, tree = place.node, self._model.file_of(place.node).tree
        parent, call = tree.parent(node), tree.call_given(node)
        if isinstance(parent, cst.BinaryOperation) and isinstance(parent.operator, cst.Subtract):
            return self.has_graph(beside(place, parent.right if node is parent.left else parent.left))
        if call is None or node is CallSite(call).value("input", 0):
            return False
        return self._own_provenance(beside(place, call)) in (Provenance.LOSS, Provenance.CALLABLE)

    def is_off_at(self, node: cst.CSTNode, frame: Frame | None = None) -> bool:
        """Whether `node`, or a call on the way to it, stands under `no_grad` or its kin."""
        if frame and self.is_off_at(frame.call, frame.caller):
            return True
        return is_off_at(self._model.file_of(node), node)

    def is_in_entered_module(self, place: Place) -> bool:
        return place.frame is not None and self._model.calls.is_entry(place.frame.callee.function)

    def added_in_place(self, place: Place) -> list[Place]:
        """For a read of a variable: the two sides of each `+=` or the like that it may see."""
        if not isinstance(place.node, cst.Name | cst.Attribute):
            return []
        return [
            beside(place, side)
            for binding in self._model.file_of(place.node).variables.bindings(place.node)
            if binding.kind is BindingKind.AUGMENTED
            for side in (binding.node, binding.value)
            if isinstance(side, cst.BaseExpression)
        ]

    def _is_out_of_graph(self, place: Place) -> bool:
        return any(key.kind is KeyKind.FIELD for key in place.within) or self.is_off_at(place.node)

    def _earlier(self, place: Place) -> list[Place]:
        return [] if place.path else [*self.operands(place), *self.added_in_place(place)]

    def later(self, place: Place) -> Iterator[Place]:
        """A forward search's step to what is computed from a place."""
        if has_field(place):
            return
        home, node = self._model.file_of(place.node), place.node
        parent, call = home.tree.parent(node), home.tree.call_given(node)
        if result := self.consumer(place):
            yield result
        elif call and self.makes_graph(beside(place, call)):
            yield beside(place, call)
        elif isinstance(parent, cst.AugAssign) and not place.path:
            yield from self._reads_after(parent.target, place)
        elif not place.path:
            rows = (binding for binding in home.scopes.bound_from(node) if binding.path)
            yield from (beside(place, read) for binding in rows for read in home.reads(binding))

    def _reads_after(self, target: cst.BaseExpression, place: Place) -> Iterator[Place]:
        """The reads that see what `+=` leaves in a variable, or in an item of one."""
        home = self._model.file_of(target)
        if binding := home.scopes.binding_at(target):
            yield from (beside(place, read) for read in home.reads(binding))
        elif isinstance(target, cst.Subscript):
            path = () if self.indexes_tensor(beside(place, target)) else (key_read_by(target) or ANY_ITEM,)
            reads = (read for holder in home.bindings(target.value) for read in home.reads(holder))
            yield from (place.then(read, path) for read in reads)

    def _call_operands(self, call: cst.Call) -> list[cst.BaseExpression]:
        name = self._model.file_of(call).names.qualified(call.func) or ""
        given = [argument.value for argument in call.args]
        if name in _DIFFERENTIABLE_BUILTINS or name in training.LOSS_FUNCTIONS:
            return given
        if name.startswith("torch."):
            return given if name.rpartition(".")[2] in training.DIFFERENTIABLE else []
        if isinstance(call.func, cst.Attribute) and not name and call.func.attr.value in training.DIFFERENTIABLE:
            is_rearranged = call.func.attr.value in training.REARRANGEMENTS or call.func.attr.value.endswith("_as")
            return [call.func.value] if is_rearranged else [call.func.value, *given]
        return []

    def _own_provenance(self, place: Place) -> Provenance:
        if isinstance(place.node, cst.Call):
            return self._provenance_of_call(place, place.node)
        binding = self._model.file_of(place.node).variables.only_binding(place.node)
        weight = self._model.value_at(place).tensor if binding and binding.kind is BindingKind.ITERATION else None
        return Provenance.OUTPUT if weight and weight.is_parameter else Provenance.NONE

    def _provenance_of_call(self, place: Place, call: cst.Call) -> Provenance:
        home, callee = self._model.file_of(call), beside(place, call.func)
        name = home.names.qualified(call.func)
        if name in training.LOSS_FUNCTIONS:
            return Provenance.LOSS
        if (modules := self._model.value_at(callee)).is_module:
            is_loss = all(module.name in layers.LOSS_LAYERS for module in modules.of_kind(Instance))
            return Provenance.LOSS if is_loss else Provenance.OUTPUT
        if name or not home.bindings(call.func) or home.calls.callees(call).is_complete:
            return Provenance.NONE
        if declared_record(home, call):
            return Provenance.NONE
        # A layer takes a tensor. What is called with numbers alone is a table or the like.
        if call.args and all(self.is_number(beside(place, argument.value)) for argument in call.args):
            return Provenance.NONE
        own = home.classes.own_attribute(call.func)
        is_layer = (own and own[0].is_module) or self._objects.is_used_as_module(callee)
        return Provenance.OUTPUT if is_layer else Provenance.CALLABLE

    def _is_reduced(self, place: Place) -> bool:
        node = place.node
        if isinstance(node, cst.BinaryOperation | cst.UnaryOperation):
            tensors = (operand for operand in self.operands(place) if not self.is_number(operand))
            return all(isinstance(operand.node, cst.Call) and self._is_reduced(operand) for operand in tensors)
        if not isinstance(node, cst.Call):
            return False
        if self._own_provenance(place) is Provenance.LOSS:
            criteria = self._model.value_at(beside(place, node.func)).of_kind(Instance)
            makers = [criterion.site for criterion in criteria] or [node]
            return all(maker and CallSite(maker).omits("reduction") for maker in makers)
        return nodes.last_name(node.func) in training.REDUCTIONS and len(self.operands(place)) == 1


def has_field(place: Place) -> bool:
    """Whether the value lies in an attribute of what the expression has."""
    return any(key.kind is KeyKind.FIELD for key in place.path)
