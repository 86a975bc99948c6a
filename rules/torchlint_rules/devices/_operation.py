"""The expression or statement that consumes a tracked tensor, and the values of its operands.

The operation is evaluated with the tracked tensor, the label of the search's place, put in for one operand: the
*carrier*.
"""

from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.writes import KeyKind, writes_into
from torchlint.semantic.infer.distributions import is_distribution, parameter_arguments
from torchlint.semantic.infer.operations import Application, Slot, function_application
from torchlint.semantic.infer.values import (
    UNKNOWN,
    AbstractValue,
    Container,
    DeviceKind,
    Instance,
    Primitive,
    Tensor,
    sequence_of,
)
from torchlint.syntax import nodes
from torchlint_rules.devices._layers import is_some_torch_layer

_SCATTERS = ("torch_scatter.scatter", "torch_geometric.utils.scatter")
"""They take a source and an index on one device."""
_IDENTITY_TESTS = (cst.Is, cst.IsNot, cst.In, cst.NotIn)
_PUNCTUATION = (cst.Arg, cst.BaseElement, cst.ComparisonTarget, cst.DictElement, cst.Index, cst.SubscriptElement)


class Operation:
    def __init__(self, model: SemanticModel, place: Place, inner: Place) -> None:
        self._model = model
        self.place = place
        self.inner = inner
        self.carrier = place.node
        self.node = self._consumer()
        self.is_argument = isinstance(model.tree.parent(place.node), cst.Arg)

    def _consumer(self) -> cst.CSTNode:
        tree = self._model.tree
        parent = next(outer for outer in tree.ancestors(self.carrier) if not isinstance(outer, _PUNCTUATION))
        call = tree.parent(parent) if isinstance(parent, cst.Attribute) else None
        return call if isinstance(call, cst.Call) and call.func is parent else parent

    def operand(self, part: cst.BaseExpression) -> AbstractValue:
        """On the path that was searched the carrier has the tensor, whatever else it might have."""
        inner, values = self.inner, self._model.values
        if part is inner.node:
            assert isinstance(inner.label, Tensor | Instance)
            tracked = AbstractValue.of(inner.label)
            return sequence_of(AbstractValue.union([tracked, self._companions()])) if inner.path else tracked
        if isinstance(part, cst.Tuple | cst.List) and self._model.tree.is_inside(inner.node, part):
            return values.expressions.evaluate(part, self.operand)
        return values.of(part, self.place.frame)

    @property
    def may_hold_others(self) -> bool:
        """Whether the carrier is a container with room for other tensors."""
        item = self._only_item(self.inner.node) if self.inner.path else None
        return bool(self.inner.path) and (item is None or isinstance(item, cst.IfExp))

    def _only_item(self, container: cst.BaseExpression) -> cst.BaseExpression | None:
        """The one expression that gives all the items of a comprehension, or of a list that a loop appends it to."""
        if isinstance(container, cst.ListComp | cst.GeneratorExp):
            return container.elt
        model = self._model
        binding = model.variables.only_binding(container)
        if binding is None or not isinstance(binding.assigned, cst.List) or binding.assigned.elements:
            return None
        writes = [write for use in model.reads(binding) for write in writes_into(model.tree, use)]
        passed = {place.node for place in self.inner.trail()}
        if own := next((write for write in writes if write.value in passed), None):
            writes = [write for write in writes if not self._is_for_other_runs(write.value, own.value)]
        if len(writes) != 1 or writes[0].is_spread or len(model.bindings(writes[0].value)) > 1:
            return None
        return writes[0].value

    def _is_for_other_runs(self, other: cst.CSTNode, own: cst.CSTNode) -> bool:
        """Whether they are in two arms of a test of arguments, which goes the same way in each round of a loop."""
        model = self._model
        opposites = {Condition(guard.test, not guard.holds).key() for guard in model.guards.around(other)}
        tests = (guard.test for guard in model.guards.around(own) if guard.key() in opposites)
        reads = ([name for name in model.tree.nodes(cst.Name, test) if model.scopes.is_read(name)] for test in tests)
        return any(all(map(self._is_an_argument, names)) for names in reads)

    def _is_an_argument(self, read: cst.Name) -> bool:
        binding = self._model.variables.only_binding(read)
        return binding is not None and isinstance(binding.node, cst.Param)

    def _companions(self) -> Iterator[Tensor]:
        """The model's tensors that are in the same container. An item that may be the tracked one is none of them."""
        if not self.may_hold_others:
            return
        found = list(self._model.values.of(self.inner.node, self.inner.frame).of_kind(Container))
        for container in [holder for holder in found if _may_be_on_host(holder.any_item)] or found:
            for item in container.items:
                if not (container.is_exact and _may_be_on_host(item)):
                    tensors = item.flattened().of_kind(Tensor)
                    yield from (tensor for tensor in tensors if tensor.device_kind is DeviceKind.MODEL)

    @cached_property
    def slots(self) -> list[Slot]:
        """The operands that must share a device."""
        if any(key.kind is KeyKind.FIELD for key in self.place.path):
            return []
        node = self.node
        sides: tuple[cst.BaseExpression, ...] = ()
        match node:
            case cst.BinaryOperation():
                sides = (node.left, node.right)
            case cst.AugAssign():
                sides = (node.target, node.value)
            case cst.Comparison(comparisons=[link]) if not isinstance(link.operator, _IDENTITY_TESTS):
                sides = (node.left, link.comparator)
            case cst.Call():
                return self._slots_of_call(node)
        if any(any(self.operand(side).of_kind(Container)) for side in sides):
            return []
        is_product = isinstance(getattr(node, "operator", None), cst.MatrixMultiply | cst.MatrixMultiplyAssign)
        return [Slot(side, is_product) for side in sides]

    @cached_property
    def qualified_application(self) -> Application | None:
        """A call of an operation that the model's values don't follow, such as another library's."""
        call = self.node
        if not isinstance(call, cst.Call):
            return None
        name = self._model.names.qualified(call.func) or ""
        return Application.of(name, call, None) if "." in name else None

    def needs_dimensions(self, slot: Slot) -> bool:
        """Whether the operation would refuse a scalar there, so that a tensor of unknown shape is none."""
        call = self.node
        if not isinstance(call, cst.Call):
            return slot.must_be_tensor  # Of the operators, only `@` takes no number.
        name = nodes.last_name(call.func)
        if name in ("cross_entropy", "nll_loss"):
            return slot.node is CallSite(call).value("weight", 2)
        return name in tensors.NEED_DIMENSIONS and slot in self.slots[:2]

    def _slots_of_call(self, call: cst.Call) -> list[Slot]:
        application = function_application(self._model, call) or self.qualified_application
        if application is None and isinstance(call.func, cst.Attribute) and self._is_tensor_method(call.func):
            application = Application.of(call.func.attr.value, call, call.func.value)
        if application:
            return application.slots
        name = self._model.names.qualified(call.func) or ""
        if name.startswith(_SCATTERS):
            return [Slot(argument.value, True) for argument in call.args[:2] if not argument.star]
        losses = self.operand(call.func).every(Instance)
        is_loss = bool(losses) and all(loss.name in layers.LOSS_LAYERS - {"torch.nn.CTCLoss"} for loss in losses)
        if is_loss or (len(call.args) == 2 and is_some_torch_layer(self._model, call.func)):
            return [Slot(argument.value, True) for argument in call.args if not argument.star]
        return self._slots_of_distribution(call)

    def _slots_of_distribution(self, call: cst.Call) -> list[Slot]:
        """The operands that must share a device, if `call` makes a distribution or measures something with one."""
        name = self._model.names.qualified(call.func) or ""
        if is_distribution(name) or (name.startswith("torch.distributions.") and name.endswith(".kl_divergence")):
            return [Slot(node, False) for node in parameter_arguments(call)]
        if isinstance(call.func, cst.Attribute) and call.func.attr.value in ("log_prob", "cdf", "icdf"):
            owners = self.operand(call.func.value).every(Instance)
            if owners and all(owner.parameters for owner in owners):
                return [Slot(call.func.value, False), *(Slot(node, True) for node in parameter_arguments(call))]
        return []

    def _is_tensor_method(self, method: cst.Attribute) -> bool:
        """What is given a tensor by a method that tensors have is taken for one, unless more is known of it."""
        receiver = self.operand(method.value)
        is_unknown = receiver == UNKNOWN and not self._model.names.qualified(method)
        # A tensor's `add` is called for its result, and a meter's for its effect.
        tree, name = self._model.tree, method.attr.value
        is_a_command = isinstance(tree.parent(tree.parent(method) or method), cst.Expr) and not name.endswith("_")
        return not is_a_command and (bool(receiver.tensor) or (is_unknown and name in tensors.tensor_attributes()))


def is_tracked_array(values: AbstractValue) -> bool:
    """Whether the tracked tensor is among them, and is not a scalar: those mix with any device."""
    return any(tensor.is_tracked and tensor.has_dimensions for tensor in values.of_kind(Tensor))


def is_unplaced(values: AbstractValue) -> bool:
    kinds = (tensor.device_kind for tensor in values.of_kind(Tensor))
    return Primitive.UNKNOWN in values or DeviceKind.UNKNOWN in kinds


def _may_be_on_host(values: AbstractValue) -> bool:
    return any(tensor.device_kind.is_host for tensor in values.flattened().of_kind(Tensor))


def is_only_handed_on(model: SemanticModel, place: Place) -> bool:
    """Whether the code around a place does nothing with the value but pass it on, or drop it."""
    is_dropped = isinstance(model.file_of(place.node).tree.parent(place.node), cst.Expr)
    return bool(place.path) or is_dropped or model.flow.goes_on(place.node)
