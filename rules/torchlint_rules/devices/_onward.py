"""Follows a tensor forwards, through expressions, variables, helpers and `self` attributes."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.containers import iterated, key_of, mapping_of
from torchlint.semantic.infer.values import (
    BOTTOM,
    UNKNOWN,
    AbstractValue,
    Container,
    DeviceKind,
    Operand,
    Tensor,
    sequence_of,
)
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._entries import may_change, reads_after_store, until_changed

_MOST_PLACES = 400
# Hundreds of tensors that flow into one long chain would each follow all of it.
_PLACES_IN_A_FILE, _MOST_PLACES_AFTER_THAT = 10_000, 20
_WRAPPERS = (cst.Arg, cst.BaseElement, cst.ComparisonTarget, cst.DictElement, cst.Index, cst.SubscriptElement)


@dataclass
class Use:
    """An expression or statement that consumes the followed tensor, or something derived from it."""

    node: cst.CSTNode
    carrier: cst.BaseExpression
    """The part of it that holds the tensor."""
    frame: Frame | None
    operand: Operand
    """The values of its parts, on the path that was followed."""
    is_last: bool = False
    """Set it to follow no further from here."""
    result: AbstractValue | None = None
    """Set it to say what a call gives."""


class Onward:
    """Iterate over it for each use, nearest first."""

    def __init__(self, model: SemanticModel, dead_ends: Collection[Function] = ()) -> None:
        """What the helpers in `dead_ends` return is not followed."""
        self._dead_ends = dead_ends
        self.returned = BOTTOM
        """What goes back to a caller in another file."""
        self._model = model
        self._tree = model.tree
        self._pending: deque[tuple[cst.BaseExpression, Frame | None, AbstractValue]] = deque()
        self._seen: set[tuple[int, Frame | None]] = set()
        self._most = (
            _MOST_PLACES
            if model.analysis(_trails.Trails).places_followed < _PLACES_IN_A_FILE
            else _MOST_PLACES_AFTER_THAT
        )

    def from_expression(self, start: cst.BaseExpression, tensor: Tensor, frame: Frame | None = None) -> Onward:
        self._visit(start, frame, AbstractValue.of(replace(tensor, is_followed=True)))
        return self

    def from_foreign_call(self, frame: Frame) -> Onward:
        for param, values in (frame.given or {}).items():
            if binding := self._model.scopes.binding_at(param):
                self._bind(binding, frame, values)
        return self

    def __iter__(self) -> Iterator[Use]:
        while self._pending:
            yield from self._climb(*self._pending.popleft())

    def _visit(self, node: cst.BaseExpression, frame: Frame | None, values: AbstractValue) -> None:
        if (id(node), frame) not in self._seen and len(self._seen) < self._most and values.is_followed:
            self._model.analysis(_trails.Trails).places_followed += 1
            self._seen.add((id(node), frame))
            self._pending.append((node, frame, values))

    def _climb(self, node: cst.BaseExpression, frame: Frame | None, values: AbstractValue) -> Iterator[Use]:
        """Up one statement's expressions, for as long as their values derive from the tensor."""
        on_path: dict[int, AbstractValue] = {}

        def operand(part: cst.BaseExpression) -> AbstractValue:
            return on_path.get(id(part)) or self._model.values.of(part, frame)

        while True:
            # On this path a variable holds the tensor, whatever else it might hold.
            on_path[id(node)] = values = AbstractValue(value for value in values if AbstractValue.of(value).is_followed)
            if not values:
                return
            use = Use(self._consumer(node), node, frame, operand)
            yield use
            if use.is_last or self._hands_on(use, values) or not isinstance(use.node, cst.BaseExpression):
                return
            node = use.node
            values = use.result or self._model.values.expressions.evaluate(node, operand)

    def _consumer(self, node: cst.BaseExpression) -> cst.CSTNode:
        for parent in self._tree.ancestors(node):
            if isinstance(parent, cst.Attribute):
                call = self._tree.parent(parent)
                return call if isinstance(call, cst.Call) and call.func is parent else parent
            if not isinstance(parent, _WRAPPERS):
                return parent
        return node

    def _hands_on(self, use: Use, values: AbstractValue) -> bool:
        """Queue the places to which a statement, or a call into this file, takes the tensor."""
        node = use.node
        match node:
            case cst.Assign():
                self._bind_targets([each.target for each in node.targets], use)
            case cst.AnnAssign() | cst.AugAssign() | cst.For() | cst.CompFor():
                self._bind_targets([node.target], use)
            case cst.NamedExpr():
                self._bind_targets([node.target], use)
                return False
            case cst.Return() | cst.Lambda():
                if function := self._model.scopes.function_around(use.carrier):
                    self._return(function, use.frame, values)
            case cst.IfExp():
                return self._is_moved_in_other_arm(node, use)
            case cst.Call():
                return self._pass(node, use, values)
            case _:
                return False
        return True

    def _is_moved_in_other_arm(self, choice: cst.IfExp, use: Use) -> bool:
        """`t.to(device) if torch.is_tensor(t) else t` is trusted to move it when that matters."""
        other = choice.orelse if use.carrier is choice.body else choice.body
        name = nodes.dotted(use.carrier)
        if not (
            name
            and isinstance(other, cst.Call)
            and nodes.dotted(other.func) in (f"{name}.to", f"{name}.cuda", f"{name}.type_as")
        ):
            return False
        tensor = self._model.values.of(other, use.frame).tensor
        return tensor is None or not tensor.device_kind.is_host

    def _bind_targets(self, targets: list[cst.BaseExpression], use: Use) -> None:
        for target in targets:
            if isinstance(target, cst.Tuple | cst.List):
                self._bind_targets([element.value for element in target.elements], use)
            elif isinstance(target, cst.Subscript):
                self._store_entry(target, use)
            elif binding := self._model.scopes.binding_at(target):
                self._bind(binding, use.frame, self._model.values.bound_by(binding, use.operand))

    def _store_entry(self, target: cst.Subscript, use: Use) -> None:
        is_whole = isinstance(use.node, cst.Assign) and isinstance(self._tree.parent(target), cst.AssignTarget)
        if (
            is_whole
            and (key := key_of(target))
            and any(each.is_mapping for each in use.operand(target.value).every(Container))
        ):
            held = mapping_of([(None, UNKNOWN), (key, use.operand(use.carrier))])
            for read in until_changed(self._model, list(reads_after_store(self._model, target)), held):
                self._visit(read, use.frame, held)

    def _bind(
        self, binding: Binding, frame: Frame | None, values: AbstractValue, after: cst.CSTNode | None = None
    ) -> None:
        # `x.data = x.data.to(device)` moves it in place.
        if not values.is_followed or f"{binding.name}.data" in binding.scope.bindings:
            return
        flow = self._model.variables
        for use in until_changed(self._model, flow.uses(binding), values):
            if (after is None or self._model.cfg.can_reach(after, use)) and not self._is_cut_off(binding, use):
                self._visit(use, frame, values)
        own = self._model.classes.own_attribute(binding.node)
        stores = self._model.classes.stores(*own) if own else ()
        later = (
            each
            for each in stores
            if each is not binding and not self._model.cfg.is_written_before(each.node, binding.node)
        )
        if own and not any(self._may_move(binding, store) for store in later):
            reads = self._model.classes.reads(*own)
            for read in () if any(may_change(self._model, each, values) for each in reads) else reads:
                is_elsewhere = self._model.scopes.around(read) is not binding.scope
                is_live = is_elsewhere and not flow.reaching(nodes.dotted(read) or "", read).complete
                if is_live and not self._is_ruled_out(binding, read):
                    self._visit(read, None, values)

    def _may_move(self, binding: Binding, store: Binding) -> bool:
        values = self._model.values.of_binding(store)
        stays = values.tensor is not None and values.tensor.device_kind.is_host
        reads = self._tree.walk(store.value, cst.Name) if store.value else ()
        word = binding.name.rpartition(".")[2]
        return not stays and store.kind is BindingKind.ASSIGNMENT and any(name.value == word for name in reads)

    def _is_cut_off(self, binding: Binding, use: cst.Name | cst.Attribute) -> bool:
        """Whether the path from `binding` to `use` is probably never taken with the tensor still where it was.

        The flow graph allows it to skip `if mask is not None: mask = mask.to(device)`.
        """
        guards, flow = self._model.guards, self._model.variables
        for other in flow.bindings(use):
            if other is not binding and self._model.cfg.is_written_before(other.node, use):
                is_param = isinstance(binding.node, cst.Param)
                is_later = is_param or self._model.cfg.is_written_before(binding.node, other.node)
                may_replace = is_later and (self._may_move(binding, other) or guards.is_implied(other.node, by=use))
                if may_replace and (is_param or self._model.cfg.can_reach(binding.node, other.node)):
                    return True
        return (
            guards.exclude_each_other(binding.node, use)
            or self._is_only_for_parameters(use)
            or self._model.analysis(Devices).is_unmoved_arm(use, flow.uses(binding))
        )

    def _is_ruled_out(self, store: Binding, read: cst.Attribute) -> bool:
        """Whether it is a stand-in for an optional weight, which another method reads only when there is a real one."""
        method = self._model.classes.method_around(store.node)
        is_fixed = method is not None and method.name == "__init__"
        is_switched_off = is_fixed and self._model.guards.exclude_each_other(store.node, read)
        return is_switched_off or self._is_only_for_parameters(read)

    def _is_only_for_parameters(self, use: cst.Name | cst.Attribute) -> bool:
        """Whether it stands under `if use.requires_grad`."""
        test = f"{nodes.dotted(use)}.requires_grad"
        return any(each.holds and nodes.dotted(each.test) == test for each in self._model.guards.around(use))

    def _return(self, function: Function, frame: Frame | None, values: AbstractValue) -> None:
        if function in self._dead_ends:
            return
        if frame and frame.given is not None and frame.callee.function is function:
            self.returned = AbstractValue.union([self.returned, values])
        elif frame and frame.callee.function is function:
            self._visit(frame.call, frame.caller, values)
        elif isinstance(function, cst.FunctionDef) and self._model.classes.is_property(function):
            for read in self._model.calls.references(function):
                self._visit(read, None, values)
        else:
            for call, _ in self._model.calls.callers(function):
                self._visit(call, None, values)

    def _pass(self, call: cst.Call, use: Use, values: AbstractValue) -> bool:
        argument = self._tree.parent(use.carrier)
        if not isinstance(argument, cst.Arg):
            return False
        if isinstance(call.func, cst.Attribute) and call.func.attr.value in ("append", "insert", "extend"):
            for binding in (
                self._model.variables.bindings(call.func.value) if isinstance(call.func.value, cst.Name) else ()
            ):
                held = iterated(self._model.values.of_binding(binding, use.frame)).of_kind(Tensor)
                added = iterated(values) if call.func.attr.value == "extend" else values
                items = AbstractValue.union([added, (each for each in held if each.device_kind is DeviceKind.MODEL)])
                self._bind(binding, use.frame, sequence_of(items), after=call)
            return True
        callee = self._model.calls.local_target(call.func) or self._checkpointed(call)
        if callee is None:
            return False
        param = callee.parameter_for(argument, call)
        receiver = self._model.scopes.binding_at(param) if param else None
        if receiver and (frame := self._model.calls.enter(call, callee, use.frame)):
            self._bind(receiver, frame, values)
        return True

    def _checkpointed(self, call: cst.Call) -> Callee | None:
        """The method or module in `checkpoint(self.block, x)`, which stands where its `self` would."""
        site = self._model.call_to(call, "torch.utils.checkpoint.checkpoint")
        callee = self._model.calls.local_target(site.positional[0].value) if site and site.positional else None
        return Callee(callee.function) if callee and callee.implicit else None


from torchlint_rules.devices import _trails  # noqa: E402  CYCLE
