"""The tensors that an operand takes its device from: its *contributors*.

    h = self.proj(x) * scale    # behind `h` are `x`, which must be on its device, and `scale`, which may be a number

A fix reads `.device` from one of them. The search goes back through variables and operations, but not into helpers.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import Result
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.devices import factory_call
from torchlint.semantic.infer.operations import Application, function_application
from torchlint.semantic.infer.values import Instance, Primitive, Tensor
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint.syntax.children import children
from torchlint_rules.devices._layers import is_weighted_layer
from torchlint_rules.devices._mismatch import Mismatch

_BUDGET = 400
_NEED_DIMENSIONS = names("bmm chunk matmul mm narrow permute split transpose unbind unflatten")
_TAKE_A_SCALAR = (Result.BROADCAST, Result.REDUCED)
_ELEMENTWISE_LOSSES = names("mse_loss l1_loss smooth_l1_loss huber_loss kl_div soft_margin_loss")
_MAY_GIVE_A_SCALAR = (Result.REDUCED, Result.ANY)


@dataclass(frozen=True)
class Contributor:
    """A tensor of zero dimensions may stay on the CPU, and a number may stand in for one. Hence the two flags."""

    node: cst.BaseExpression
    frame: Frame | None
    is_linked: bool
    """Whether it shares the operand's device, provided that it has dimensions."""
    is_tied: bool
    """Whether it shares the operand's device in any case."""


class Contributors:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._has_one_origin = cache(self._find_one_origin)
        self._telling_uses = cache(self._find_telling_uses)
        self._layer_inputs = cache(self._find_layer_inputs)
        self._conditions = cache(self._find_conditions)
        self._key = cache(Condition.key)
        self.is_update = cache(self._is_update)
        self.moves_a_tensor = cache(self._moves_a_tensor)

    def of_partner(self, mismatch: Mismatch) -> Iterator[Contributor]:
        """The partner and what is behind it. For a layer, its first input too: `x` in `self.rnn(x, state)`."""
        operation, partner = mismatch.operation, mismatch.partner
        if isinstance(operation, cst.Call) and partner is operation.func:
            given = CallSite(operation).value(None, 0)
            if given and not self._tree.is_inside(mismatch.own, given):
                yield from self.of(given, mismatch.frame, is_tied=True)
        if partner:
            yield from self.of(partner, mismatch.frame, is_tied=self._refuses_a_scalar(operation, partner))

    def of_layer_inputs(self, place: cst.CSTNode) -> Iterator[Contributor]:
        """What the function around `place` always gives to the model's layers, unless it also moves tensors."""
        function = self._model.scopes.function_around(place)
        for given in self._layer_inputs(function) if function else ():
            if self.runs_with(given, place):
                yield from self.of(given, None, is_tied=True)

    def _find_layer_inputs(self, function: Function) -> list[cst.BaseExpression]:
        calls = () if self.moves_a_tensor(function) else self._tree.walk(function.body, cst.Call, nested=False)
        return [given for call in calls if (given := CallSite(call).value(None, 0)) and self._layer_fed_by(given)]

    def of(self, operand: cst.BaseExpression, frame: Frame | None, *, is_tied: bool) -> Iterator[Contributor]:
        """The variables, attributes and items behind an operand, nearest first."""
        start = Place(operand, frame=frame)
        search = self._model.flow.backward(start, fields=False, budget=_BUDGET)
        found = {start: Contributor(operand, frame, True, is_tied)}
        for place in search:
            is_here = self._tree.has(place.node)
            if not (is_here and isinstance(place.node, cst.Name) and not place.path):
                search.prune()
            if not is_here:
                continue
            contributor = found.get(place) or self._assigned(place, found)
            if contributor.is_linked and not contributor.is_tied and self._has_dimensions(contributor):
                contributor = replace(contributor, is_tied=True)
            found[place] = contributor
            if isinstance(contributor.node, cst.Name | cst.Attribute | cst.Subscript):
                yield contributor
            for further in (
                self._updates_of(contributor) if isinstance(place.node, cst.Name) else self._operands_of(contributor)
            ):
                following = place.then(further.node, ())
                found[following] = further
                search.add(following)
            if place.path and isinstance(place.node, cst.Name):
                whole = place.then(place.node, ())
                found[whole] = contributor
                search.add(whole)

    def shows_dimensions(self, variable: cst.Name, place: cst.CSTNode) -> bool:
        """Whether code that runs with `place` uses it as no number or scalar can be used, as in `x.size(1)`."""
        return any(self._uses_with(variable, place))

    def feeds_a_layer(self, variable: cst.Name, place: cst.CSTNode) -> bool:
        """Whether code that runs with `place` gives it to a layer that takes nothing but a tensor."""
        # A recurrent layer also takes a `PackedSequence`, which has neither a `device` nor a `shape`.
        is_array = any(map(self._model.values.evidence.is_used_as_array, self._model.variables.bindings(variable)))
        layers_fed = filter(None, map(self._layer_fed_by, self._uses_with(variable, place)))
        return any(is_array or not self._is_recurrent(layer) for layer in layers_fed)

    def runs_with(self, node: cst.CSTNode, place: cst.CSTNode) -> bool:
        """Whether `node` is evaluated under no condition that `place` lacks."""
        return self._conditions(node) <= self._conditions(place)

    def _find_conditions(self, node: cst.CSTNode) -> frozenset[tuple[str, bool]]:
        return frozenset(map(self._key, self._model.guards.around(node)))

    def _is_update(self, binding: Binding) -> bool:
        """Whether it gives a variable a new value on the device of the old one: `x = block(x)`, or `x += y`."""
        value = binding.value
        if value is None or isinstance(binding.node, cst.Param) or self.moves_a_tensor(value):
            return False
        reads_itself = any(name.value == binding.name for name in self._tree.walk(value, cst.Name))
        return reads_itself or isinstance(self._tree.parent(binding.node), cst.AugAssign)

    def _moves_a_tensor(self, code: cst.CSTNode) -> bool:
        """Whether it sends anything but a newly made tensor to another device."""
        for call in self._tree.walk(code, cst.Call):
            if isinstance(call.func, cst.Attribute) and self._is_move(call):
                moved = self._model.values.of(call.func.value).tensor
                if moved is None or not moved.is_fresh:
                    return True
        return False

    def _is_move(self, call: cst.Call) -> bool:
        name = nodes.last_name(call.func)
        if name not in ("to", "type_as"):
            return name in ("cuda", "cpu")
        return not all(self._model.values.of(argument.value).is_just(Primitive.DTYPE) for argument in call.args)

    def _assigned(self, place: Place, found: dict[Place, Contributor]) -> Contributor:
        """For the value that the search came to from a variable."""
        assert place.previous is not None
        variable = self._if_unambiguous(found[place.previous])
        # An item of it may be a scalar, and the parts of a tuple may be anywhere.
        is_mixed = bool(place.binding and place.binding.path) and not isinstance(place.node, cst.Call)
        is_linked = variable.is_linked and (variable.is_tied or not place.path) and not is_mixed
        return Contributor(place.node, place.frame, is_linked, variable.is_tied and is_linked)

    def _updates_of(self, variable: Contributor) -> Iterator[Contributor]:
        """`y` in `x += y`, which is an operand like any other."""
        for binding in self._model.bindings(variable.node):
            if binding.kind is BindingKind.AUGMENTED and binding.value:
                yield replace(self._if_unambiguous(variable), node=binding.value)

    def _if_unambiguous(self, variable: Contributor) -> Contributor:
        """A variable with several origins shares its device with none of them for sure."""
        return variable if self._has_one_origin(variable.node) else replace(variable, is_linked=False, is_tied=False)

    def _find_one_origin(self, variable: cst.BaseExpression) -> bool:
        bindings = self._model.bindings(variable)
        return len(bindings) == 1 or sum(not self.is_update(binding) for binding in bindings) == 1

    def _operands_of(self, result: Contributor) -> Iterator[Contributor]:
        node = result.node
        givers, linked = self._device_givers(node)
        keeps_link = result.is_tied or (result.is_linked and not self.may_give_a_scalar(node))
        for giver in givers:
            is_linked = keeps_link and giver in linked
            is_tied = is_linked and (self._refuses_a_scalar(node, giver) or (result.is_tied and len(linked) == 1))
            yield Contributor(giver, result.frame, is_linked, is_tied)

    def _device_givers(self, node: cst.BaseExpression) -> tuple[list[cst.BaseExpression], list[cst.BaseExpression]]:
        """The parts that the device of `node` may come from, and those of them that it does come from."""
        if isinstance(node, cst.Attribute) and node.attr.value in ("shape", "dtype", "ndim"):
            return [], []
        if isinstance(node, cst.Attribute | cst.Subscript):
            return [node.value], [node.value]
        if isinstance(node, cst.IfExp):
            return [node.body, node.orelse], []
        if isinstance(node, cst.Call):
            return self._givers_in_call(node)
        parts = list(_expressions_in(node))
        is_operator = isinstance(node, cst.BinaryOperation | cst.UnaryOperation | cst.Comparison)
        return parts, [part for part in parts if is_operator and nodes.number_value(part) is None]

    def _givers_in_call(self, call: cst.Call) -> tuple[list[cst.BaseExpression], list[cst.BaseExpression]]:
        name, arguments = nodes.last_name(call.func), [argument.value for argument in call.args]
        if device := CallSite(call).value("device"):
            return [device], [device]
        if name in ("cuda", "cpu", "size", "len") or name in tensors.NUMBER_METHODS:
            return [], []
        if self._is_move(call):
            return arguments[:1], arguments[:1]
        if application := self._application(call):
            operands = [slot.node for slot in application.slots]
            return operands, [operand for operand in operands if nodes.number_value(operand) is None]
        if isinstance(call.func, cst.Attribute) and self._model.values.of(call.func.value).tensor:
            return [call.func.value], [] if name == "type" else [call.func.value]
        # The other arguments, such as the lengths of sequences, may be on the CPU.
        return [*arguments, call.func], arguments[:1] if self._keeps_device(call) else []

    def _keeps_device(self, call: cst.Call) -> bool:
        """Whether the callee is torch's, or can be read and moves nothing."""
        model = self._model
        if callee := model.calls.local_target(call.func):
            return not self.moves_a_tensor(callee.function)
        if instances := model.values.of(call.func).every(Instance):
            if all(instance.name.startswith("torch.nn.") for instance in instances):
                return True
        elif (model.names.qualified(call.func) or "").startswith(("torch.", "einops.")):
            return factory_call(model, call) is None
        callees = model.calls.callees(call)
        functions = [callee.function for callee in callees.all if callee.gives_result]
        moves = (model.file_of(function).analysis(Contributors).moves_a_tensor(function) for function in functions)
        return callees.is_complete and bool(functions) and not any(moves)

    def _application(self, call: cst.Call) -> Application | None:
        application = function_application(self._model, call)
        if application is None and isinstance(call.func, cst.Attribute):
            receiver = call.func.value
            return Application.of(call.func.attr.value, call, receiver) if self._is_tensor(receiver) else None
        return application

    def _is_tensor(self, node: cst.BaseExpression) -> bool:
        return self._model.values.of(node).tensor is not None

    def _refuses_a_scalar(self, operation: cst.CSTNode, operand: cst.BaseExpression) -> bool:
        """Whether `operand` must be a tensor on the device of the others, as in a matrix product."""
        if not isinstance(operation, cst.Call):
            return isinstance(getattr(operation, "operator", None), cst.MatrixMultiply | cst.MatrixMultiplyAssign)
        if application := self._application(operation):
            joins = application.operation.operands[0] == "*tensors"
            broadcasts = application.operation.result in _TAKE_A_SCALAR or application.name in _ELEMENTWISE_LOSSES
            is_required = any(slot.node is operand and slot.must_be_tensor for slot in application.slots)
            return joins or (len(application.slots) > 1 and is_required and not broadcasts)
        return is_weighted_layer(self._model, operation.func)

    def may_give_a_scalar(self, node: cst.BaseExpression) -> bool:
        if not isinstance(node, cst.Call):
            return isinstance(node, cst.Subscript)
        if application := self._application(node):
            return application.operation.result in _MAY_GIVE_A_SCALAR
        callee = self._model.values.of(node.func)
        return not callee.is_module or any(layer.name in layers.LOSS_LAYERS for layer in callee.of_kind(Instance))

    def _has_dimensions(self, contributor: Contributor) -> bool:
        found = self._model.values.of(contributor.node, contributor.frame).every(Tensor)
        if found and all(tensor.has_dimensions for tensor in found):
            return True
        return isinstance(contributor.node, cst.Name) and self.shows_dimensions(contributor.node, contributor.node)

    def _uses_with(self, variable: cst.Name, place: cst.CSTNode) -> Iterator[cst.BaseExpression]:
        """The reads that need its value at `place` to have dimensions, run whenever `place` does, and may raise."""
        variables = self._model.variables
        bindings = variables.reaching(variable.value, place).bindings
        for use in (use for binding in bindings for use in self._telling_uses(binding) if self.runs_with(use, place)):
            others = set(variables.bindings(use)) ^ set(bindings)
            is_same = not others or (self._model.cfg.is_written_before(use, place) and all(map(self.is_update, others)))
            blocks = filter(None, (self._tree.enclosing(use, cst.Try), self._model.scopes.around(use).node))
            if is_same and all(self._tree.is_inside(place, block) for block in blocks):
                yield use

    def _find_telling_uses(self, binding: Binding) -> list[cst.Name | cst.Attribute]:
        return list(filter(self._needs_dimensions, self._model.variables.uses(binding)))

    def _needs_dimensions(self, use: cst.BaseExpression) -> bool:
        parent = self._tree.parent(use)
        user = self._tree.parent(parent) if parent else None
        if isinstance(parent, cst.Subscript):
            indices = (element.slice for element in parent.slice)
            return not all(isinstance(index, cst.Index) and _adds_no_index(index.value) for index in indices)
        if isinstance(parent, cst.Attribute) and parent.attr.value == "size" and isinstance(user, cst.Call):
            return bool(user.args) or self._reads_sizes(user)
        if isinstance(parent, cst.Attribute):
            return self._reads_sizes(parent) if parent.attr.value == "shape" else parent.attr.value in _NEED_DIMENSIONS
        if isinstance(parent, cst.BinaryOperation):
            return self._refuses_a_scalar(parent, use)
        return bool(self._model.call_to(user, "builtins.len") or self._layer_fed_by(use))

    def _reads_sizes(self, shape: cst.BaseExpression) -> bool:
        parent = self._tree.parent(shape)
        is_unpacked = isinstance(parent, cst.Assign) and isinstance(parent.targets[0].target, cst.Tuple | cst.List)
        return is_unpacked or (isinstance(parent, cst.Subscript) and isinstance(parent.slice[0].slice, cst.Index))

    def _layer_fed_by(self, node: cst.BaseExpression) -> cst.BaseExpression | None:
        """The layer with weights whose first input is `node`."""
        argument = self._tree.parent(node)
        call = self._tree.parent(argument) if isinstance(argument, cst.Arg) else None
        if not isinstance(call, cst.Call) or CallSite(call).value(None, 0) is not node:
            return None
        return call.func if is_weighted_layer(self._model, call.func) else None

    def _is_recurrent(self, layer: cst.BaseExpression) -> bool:
        instances = self._model.values.of(layer).of_kind(Instance)
        return any(instance.cls and instance.cls.outside_bases & layers.PAIR_LAYERS for instance in instances)


def _expressions_in(node: cst.CSTNode) -> Iterator[cst.BaseExpression]:
    for child in children(node):
        yield from [child] if isinstance(child, cst.BaseExpression) else _expressions_in(child)


def _adds_no_index(index: cst.BaseExpression) -> bool:
    return isinstance(index, cst.Ellipsis) or nodes.is_none(index)
