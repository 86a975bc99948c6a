"""Finds a *device source*: a tensor whose `.device` a fix can read where the new tensor is made.

A sure one is on the right device however the model is called or deployed, and makes the fix safe. Failing that, a guess
is right for the code as it stands: an input that may be a number, or a weight that may be offloaded.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.devices import factory_call
from torchlint.semantic.infer.nullness import Nullness
from torchlint.semantic.infer.values import (
    SOME,
    UNKNOWN,
    AbstractValue,
    Confidence,
    DeviceKind,
    Instance,
    Primitive,
    Tensor,
)
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes
from torchlint_rules.devices._contributors import Contributor, Contributors
from torchlint_rules.devices._device_origins import Chooser, DeviceOrigin, DeviceOrigins, Role
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._layers import is_weighted_layer
from torchlint_rules.devices._mismatch import Mismatch
from torchlint_rules.devices._tracking import Tracker, tracked

_WEIGHT_REPLACERS = names("weight_norm spectral_norm quantize_dynamic cpu_offload disk_offload dispatch_model prune")
"""After these, a layer's `weight` is no tensor, or is not where the layer runs."""
_ACT = names("backward register_hook record_stream to cuda")
_MOST_ASSIGNMENTS = 24


@dataclass(frozen=True)
class DeviceSource:
    tensor: str
    """As source text."""
    is_sure: bool
    """Whether it is a tensor on the device of what the new one meets, however the model is called or deployed."""
    is_a_device: bool = False
    """Whether `tensor` is no tensor, but the device that the code already puts the partner on."""

    @property
    def device(self) -> str:
        return self.tensor if self.is_a_device else f"{self.tensor}.device"


class DeviceSources:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._contributors = model.analysis(Contributors)
        self._acts = cache(lambda binding: any(map(self._is_told_to_act, model.variables.uses(binding))))

    def at(self, place: cst.BaseExpression, mismatch: Mismatch | None) -> DeviceSource | None:
        """The best tensor that is bound, and not None, at `place`."""
        if mismatch and self._is_too_tangled(mismatch.partner):
            return None
        for source in self._on_the_same_device(place, mismatch) if mismatch else ():
            if self._is_sure(source, place):
                return DeviceSource(self._tree.text(source.node), True)
        guess = self._guess(place, mismatch)
        if guess:
            return DeviceSource(guess, False)
        return self._at_origin(place, mismatch.origin) if mismatch and mismatch.origin else None

    def _is_too_tangled(self, partner: cst.BaseExpression | None) -> bool:
        """Each step back from a variable costs as much as the assignments that reach it."""
        reads = self._tree.nodes(cst.Name, partner) if partner and self._tree.has(partner) else ()
        return any(len(self._model.bindings(read)) > _MOST_ASSIGNMENTS for read in (*reads, partner) if read)

    def _at_origin(self, place: cst.BaseExpression, origin: DeviceOrigin) -> DeviceSource | None:
        """The argument that the partner is made from, or the device that it is sent to."""
        node = origin.node
        if not self._tree.has(node):
            return None
        if origin.chooser is Chooser.CALLER:
            tensor = self._usable(node, place, Confidence.POSSIBLE) if origin.is_whole else None
            return DeviceSource(tensor, False) if tensor else None
        device = CallSite(node).value("device") if isinstance(node, cst.Call) else None
        root = nodes.root_name(device) if device and _is_plain_path(device) else None
        here = self._model.variables.reaching(root.value, place) if root else None
        if device and root and here and here.complete and set(here.bindings) == set(self._model.bindings(root)):
            return DeviceSource(self._tree.text(device), False, is_a_device=True)
        return None

    def _on_the_same_device(self, place: cst.BaseExpression, mismatch: Mismatch) -> Iterator[Contributor]:
        """What is behind the partner, then what the result meets next, then the inputs of the model's layers."""
        contributors = []
        for source in self._behind_partners(place, mismatch):
            contributors.append(source)
            yield source
        if any(source.is_linked and self._is_weighted(source) for source in contributors):
            yield from self._contributors.of_layer_inputs(place)

    def _behind_partners(self, place: cst.BaseExpression, mismatch: Mismatch) -> Iterator[Contributor]:
        yield from self._contributors.of_partner(mismatch)
        operation = mismatch.operation
        if isinstance(operation, cst.BaseExpression) and not self._contributors.may_give_a_scalar(operation):
            result = tracked(operation, Tensor(DeviceKind.DEFAULT, SOME), mismatch.frame)
            for later in self._model.analysis(Tracker).paths_from(result).mismatches:
                if later.partner and self._contributors.runs_with(later.operation, place):
                    yield from self._contributors.of_partner(later)

    def _is_weighted(self, source: Contributor) -> bool:
        values = self._model.values.of(source.node, source.frame)
        is_parameter = any(tensor.is_parameter for tensor in values.of_kind(Tensor))
        return is_parameter or is_weighted_layer(self._model, source.node)

    def _is_sure(self, source: Contributor, place: cst.CSTNode) -> bool:
        node, contributors = source.node, self._contributors
        if not source.is_linked or self._usable(node, place, Confidence.POSSIBLE) != self._tree.text(node):
            return False
        if not isinstance(node, cst.Name):
            return self._is_buffer(node) or (source.is_tied and self._is_item_of_an_input(node))
        flow = self._model.variables
        here = flow.reaching(node.value, place).bindings
        if not all(map(contributors.is_update, set(here) ^ set(flow.bindings(node)))):
            return False
        is_tensor = AbstractValue.union(map(self._model.values.of_binding, here)).is_tensor()
        is_tied = (source.is_tied and contributors.runs_with(node, place)) or contributors.shows_dimensions(node, place)
        return (is_tied or self._shapes_a_cpu_tensor(node, place)) and (
            is_tensor or contributors.feeds_a_layer(node, place)
        )

    def _shapes_a_cpu_tensor(self, variable: cst.Name, place: cst.CSTNode) -> bool:
        """If `std` is a scalar on the CPU, then `torch.randn(std.shape)` is one too, and belongs there."""
        site = self._model.analysis(Devices).creation_without_device(place) if isinstance(place, cst.Call) else None
        size = site.value("size", 0) if site and not site.qualified.startswith("torch.cuda.") else None
        size = size.value if isinstance(size, cst.Subscript) else size
        return size is not None and self._tree.text(size) in (f"{variable.value}.shape", f"{variable.value}.size()")

    def _is_buffer(self, node: cst.BaseExpression) -> bool:
        """One of the module's own. A weight, or a layer's attribute, may be replaced or computed at each read."""
        own = self._model.classes.own_attribute(node)
        registrations = self._model.values.attributes.registrations(*own) if own else []
        kinds = {nodes.last_name(registration.func) for registration in registrations}
        return kinds == {"register_buffer"} and self._model.values.of(node).is_tensor()

    def _is_item_of_an_input(self, node: cst.BaseExpression) -> bool:
        root = nodes.root_name(node)
        is_own = root is None or self._model.classes.class_of_self(root) or self._model.values.of(root).is_module
        return not is_own and self._model.values.of(node).is_tensor()

    def _guess(self, place: cst.BaseExpression, mismatch: Mismatch | None) -> str | None:
        """What is right for the code as it stands, though not for every way of calling or deploying it."""
        partner = mismatch.partner if mismatch else None
        contributors = (
            sorted(self._contributors.of_partner(mismatch), key=lambda source: not source.is_linked) if mismatch else []
        )
        usable = (
            self._usable(source.node, place, Confidence.POSSIBLE if source.node is partner else Confidence.LIKELY)
            for source in contributors
            if not self._is_given_a_scalar(source.node)
        )
        nearest = next(filter(None, usable), None)
        operators = self._arithmetic_on(partner)
        if nearest and not operators:
            return nearest
        layer_inputs = (
            source.node for source in self._contributors.of_layer_inputs(place) if self._is_sure(source, place)
        )
        guess = self._first_proven(self._shape_givers(place), place) or next(map(self._tree.text, layer_inputs), None)
        guess = guess or self._weight(place) or self._first_proven(self._argument_reads(place), place)
        guess = guess or self._buried_weight(place)
        return guess or (None if self._only_scales_the_next(partner, operators) else nearest)

    def _is_given_a_scalar(self, node: cst.BaseExpression) -> bool:
        """Whether it is a parameter for which a call in this file passes a number, or a tensor of zero dimensions."""
        binding = self._model.variables.only_binding(node)
        function = binding.scope.node if binding else None
        if binding is None or not isinstance(binding.node, cst.Param) or not isinstance(function, cst.FunctionDef):
            return False
        arguments = [callee.argument_for(binding.node, call) for call, callee in self._calls_of(function)]
        given = AbstractValue.union(self._model.values.beside(node).of(node) for node in arguments if node)
        return Primitive.NUMBER in given or any(
            tensor.rank == 0 and tensor.device_kind.is_host for tensor in given.of_kind(Tensor)
        )

    def _calls_of(self, function: cst.FunctionDef) -> list[tuple[cst.Call, Callee]]:
        """For a `forward`, also the calls of an instance in the functions that make one."""
        model = self._model
        method = model.classes.method(function) if model.calls.is_entry(function) else None
        cls = model.scopes.binding_at(method.owner.node) if method and method.owner.node else None
        makers = dict.fromkeys(model.scopes.around(use).node for use in model.variables.uses(cls)) if cls else {}
        calls = (call for maker in makers for call in self._tree.walk(maker, cst.Call, nested=False))
        targets = ((call, model.calls.local_target(call.func)) for call in calls)
        on_instances = [(call, callee) for call, callee in targets if callee and callee.function is function]
        return model.calls.callers(function) + on_instances

    def _arithmetic_on(self, partner: cst.BaseExpression | None) -> list[cst.CSTNode]:
        """The operators on a first argument, which is only presumed a tensor, if a number would do in all its uses."""
        binding = self._model.variables.only_binding(partner)
        if binding is None or not isinstance(binding.node, cst.Param) or binding.node.annotation:
            return []
        function = binding.scope.node
        is_first = isinstance(function, cst.FunctionDef) and binding.node in nodes.positional_parameters(function)[1:2]
        users = [self._tree.parent(use) for use in self._model.variables.uses(binding)] if is_first else []
        operators = [user.operator for user in users if isinstance(user, cst.BinaryOperation | cst.AugAssign)]
        is_plain = not any(isinstance(operator, cst.MatrixMultiply) for operator in operators)
        return list(operators) if is_plain and len(operators) == len(users) else []

    def _only_scales_the_next(self, partner: cst.BaseExpression | None, operators: list[cst.CSTNode]) -> bool:
        """As the first argument of `forward(scale, x)` does."""
        function = self._model.scopes.function_around(partner) if partner and operators else None
        required = (
            [param for param in nodes.positional_parameters(function)[1:] if not param.default] if function else []
        )
        return len(required) > 1 and all(isinstance(operator, cst.Multiply | cst.Divide) for operator in operators)

    def _shape_givers(self, place: cst.BaseExpression) -> Iterator[cst.Name]:
        """The variables in `place`, but not those that hold what it moves: they are somewhere else."""
        source = place
        while isinstance(source, cst.Call) and isinstance(source.func, cst.Attribute):
            if self._model.names.qualified(source.func):
                break
            source = source.func.value
        name = nodes.last_name(source.func) if isinstance(source, cst.Call) else None
        holds_data = not isinstance(source, cst.Call) or name == "from_numpy" or name in tensors.LIKE_FACTORIES
        reads = self._tree.walk(place, cst.Name, nested=False)
        return (read for read in reads if not (holds_data and (read is source or self._tree.is_inside(read, source))))

    def _usable(
        self, source: cst.BaseExpression, place: cst.CSTNode, proof: Confidence = Confidence.LIKELY
    ) -> str | None:
        root = nodes.root_name(source)
        if root is None or not self._model.scopes.is_read(root) or not _is_plain_path(source):
            return None
        here = self._model.variables.reaching(root.value, place)
        if not set(here.bindings) & set(self._model.variables.bindings(root)):
            return None
        if not self._model.analysis(Nullness).is_set_at(root.value, place):
            return None
        if source is root:
            if self._is_converted_at(root.value, place) or not self._is_ready(root, here.bindings, place):
                return None
            values = AbstractValue.union(map(self._model.values.of_binding, here.bindings))
            if not values.is_tensor() and any(map(self._model.values.evidence.may_be_container, here.bindings)):
                return None
        else:
            values = self._model.values.of(source)
            is_operand = isinstance(self._tree.parent(source), cst.BinaryOperation)
            is_set = is_operand and self._tree.statement_of(source) is self._tree.statement_of(place)
            if (Primitive.NONE in values and not is_set) or not self._contributors.runs_with(source, place):
                return None
            if isinstance(source, cst.Subscript) and self._model.values.of(source.value).is_tensor():
                return None
        if _has_weight_attribute(values):
            return f"{self._tree.text(source)}.weight" if self._keeps_its_weight(nodes.last_name(source)) else None
        if values.is_tensor(proof) and all(tensor.device_kind is DeviceKind.MODEL for tensor in values.of_kind(Tensor)):
            return self._tree.text(source)
        return self._tree.text(source) if self._is_placed_by_others(source, values, proof) else None

    def _is_converted_at(self, variable: str, place: cst.CSTNode) -> bool:
        """In `x = torch.from_numpy(x).cuda()`, the later uses of `x` say nothing of what it is before."""
        calls = filter(None, map(self._tree.call_given, self._tree.named(variable, place)))
        return any(factory_call(self._model, call) for call in calls)

    def _is_placed_by_others(self, source: cst.BaseExpression, values: AbstractValue, proof: Confidence) -> bool:
        """Outside `forward`, where the values don't say which tensors are with the model."""
        if self._model.calls.in_forward(source) or not (values.every(Tensor) or values == UNKNOWN):
            return False
        # Of an untyped object, only the uses can tell that it has a `device`.
        is_array = any(map(self._model.values.evidence.is_used_as_array, self._model.bindings(source)))
        is_shown = values.is_tensor(proof) or is_array or proof is Confidence.POSSIBLE
        return is_shown and self._model.analysis(DeviceOrigins).of(source, None, Role.TENSOR) is not None

    def _is_ready(self, variable: cst.Name, here: Collection[Binding], place: cst.CSTNode) -> bool:
        """Whether what `variable` is where it stands can be trusted at `place`, where it has the bindings `here`."""
        flow, evidence = self._model.variables, self._model.values.evidence
        if any(map(self._acts, here)):
            return False
        # It is yet to be unpacked or converted, as by `if isinstance(x, list): x = x[0]`.
        doubtful = [use for binding in here if evidence.is_in_doubt(binding) for use in flow.uses(binding)]
        is_converted = any(set(flow.bindings(use)) - set(here) for use in doubtful)
        if is_converted or (doubtful and not self._contributors.runs_with(variable, place)):
            return False
        # An argument that only some branches use may be None on the others.
        untyped = (
            binding for binding in here if isinstance(binding.node, cst.Param) and binding.node.annotation is None
        )
        return all(any(self._contributors.runs_with(use, place) for use in flow.uses(binding)) for binding in untyped)

    def _is_told_to_act(self, use: cst.BaseExpression) -> bool:
        """As in `logger.log(text)`: few of a tensor's methods do anything if their result is dropped."""
        name, call = self._tree.method_call_on(use) or ("", None)
        is_dropped = call is not None and bool(call.args) and isinstance(self._tree.parent(call), cst.Expr)
        return is_dropped and not name.endswith("_") and not self._model.values.of(use).is_module and name not in _ACT

    def _keeps_its_weight(self, layer: str | None) -> bool:
        """Whether this file is not seen to wrap or replace a layer of this name, or to meddle with weights."""
        spelled = self._tree.attributes_named(layer) if layer else []
        outside = (attribute for attribute in spelled if nodes.dotted(attribute.value) != "self")
        is_replaced = any(map(self._model.scopes.binding_at, outside))
        return not is_replaced and not any(map(self._tree.mentions, _WEIGHT_REPLACERS))

    def _weight(self, place: cst.CSTNode) -> str | None:
        method = self._model.classes.module_method_around(place)
        if method and method.name != "__init__" and not method.owner.outside_bases.isdisjoint(layers.ALWAYS_WEIGHTED):
            return f"{method.self_name}.weight"
        for attribute, values in self._own_attributes(place):
            if _has_weight_attribute(values) and self._keeps_its_weight(attribute.partition(".")[2]):
                return f"{attribute}.weight"
            if all(isinstance(value, Tensor) and value.is_parameter for value in values):
                return attribute
        return None

    def _buried_weight(self, place: cst.CSTNode) -> str | None:
        """The last resort, since it reads worse than an input."""
        for attribute, values in self._own_attributes(place):
            if (path := self._path_to_weight(values)) and self._keeps_its_weight(attribute.partition(".")[2]):
                return attribute + path
        return None

    def _path_to_weight(self, values: AbstractValue) -> str | None:
        layer = values.only(Instance)
        if layer is None or Primitive.NONE in values:
            return None
        if _has_weight_attribute(values):
            return ".weight"
        if layer.name in layers.OTHER_WEIGHTS:
            return f".{layers.OTHER_WEIGHTS[layer.name]}"
        arguments = layer.creation.args if layer.creation and layer.name == "torch.nn.Sequential" else ()
        for index, argument in enumerate(takewhile(lambda argument: not argument.star, arguments)):
            if isinstance(argument.value, cst.Call) and (
                path := self._path_to_weight(self._model.values.of(argument.value))
            ):
                return f"[{index}]{path}"
        return None

    def _own_attributes(self, place: cst.CSTNode) -> Iterator[tuple[str, AbstractValue]]:
        """Those that `__init__` always sets on the module that `place` is in a later method of, as written there."""
        method = self._model.classes.module_method_around(place)
        initialiser = self._model.classes.function_in(method.owner.owner_of("__init__"), "__init__") if method else None
        if method is None or initialiser is None or method.node is initialiser:
            return
        scope = self._model.scopes.inside(initialiser)
        for name, bindings in scope.bindings.items():
            own = self._model.classes.own_attribute(bindings[0].node)
            if own and self._model.variables.at_end(scope, name).complete:
                yield f"{method.self_name}.{own[1]}", self._model.values.attributes.in_class(method.owner, own[1])

    def _first_proven(self, reads: Iterable[cst.BaseExpression], place: cst.CSTNode) -> str | None:
        """Having a `.shape` or the like is proof enough. Being the first argument is not."""
        for read in reads:
            text = self._usable(read, place)
            bindings = self._model.bindings(read)
            is_proven = self._model.values.of(read).is_tensor() and not self._is_given_a_scalar(read)
            if text and (is_proven or any(map(self._model.values.evidence.is_used_as_array, bindings))):
                return text
        return None

    def _argument_reads(self, place: cst.CSTNode) -> Iterator[cst.BaseExpression]:
        function = self._model.scopes.function_around(place)
        for param in nodes.parameters(function) if function else ():
            if binding := self._model.scopes.binding_at(param):
                yield from self._model.variables.uses(binding)[:1]


def _has_weight_attribute(values: AbstractValue) -> bool:
    return bool(values) and all(
        isinstance(value, Instance) and value.name in layers.ALWAYS_WEIGHTED for value in values
    )


def _is_plain_path(node: cst.BaseExpression) -> bool:
    """Whether reading it twice is harmless: `a.b["c"]`."""
    if isinstance(node, cst.Subscript):
        index = node.slice[0].slice
        is_key = len(node.slice) == 1 and isinstance(index, cst.Index) and nodes.literal(index.value) not in (..., None)
        return is_key and _is_plain_path(node.value)
    return _is_plain_path(node.value) if isinstance(node, cst.Attribute) else isinstance(node, cst.Name)
