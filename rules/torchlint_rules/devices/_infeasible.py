"""Steps of the value-flow graph that a tensor on the CPU probably never takes.

    if mask is not None:
        mask = mask.to(x.device)    # the graph lets the old `mask` skip this
    state["h"] = state["h"].cuda()  # and to the graph, this store adds to `state` but removes nothing

The graph is a may analysis. A finding needs a path that is really taken, so in doubt a step is left out.
"""

from collections.abc import Iterator
from functools import cache
from itertools import dropwhile, islice

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.edges import Path
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.index.writes import KeyKind, key_read_by
from torchlint.semantic.infer.containers import key_of
from torchlint.semantic.infer.operations import function_application
from torchlint.semantic.infer.values import AbstractValue, Container, Device, Primitive
from torchlint.syntax import nodes
from torchlint_rules.devices._devices import Devices, only_moves
from torchlint_rules.devices._running_state import builds_on_itself
from torchlint_rules.devices._type_tests import may_be_tensor, ruled_out_as_tensors

_Variable = cst.Name | cst.Attribute


class InfeasibleSteps:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._devices = model.analysis(Devices)
        self._is_cut_off = cache(self._find_cut_off)
        self._changes = cache(self._find_changes)

    def ends_at(self, place: Place) -> bool:
        """Whether the step to a place in this file is one."""
        node, binding, previous = place.node, place.binding, place.previous
        if previous is None:
            return False
        if place.path and place.path[0].kind is KeyKind.FIELD and self._model.values.of(node, place.frame).is_module:
            return True  # A module's attributes are tracked by its class, not by each instance.
        if place.path and place.path[0].kind is KeyKind.ITEM and self._must_be_one_tensor(node):
            return True
        if isinstance(node, cst.IfExp):
            return self._is_moved_in_other_arm(node, previous) or self._lacks_a_device(node, previous)
        if isinstance(node, cst.Call) and previous.frame is None and self._needs_no_conversion(node, previous):
            return True
        if previous.path and previous.path != place.path and self._is_another_entry(place, previous):
            return True
        if place.path and place.path[0].kind is KeyKind.ENTRY and self._may_be_overridden(place, previous):
            return True
        if binding is None or not isinstance(node, _Variable):
            return False
        if not self._tree.has(binding.node):
            home = self._model.file_of(binding.node)
            is_a_field = home.classes.own_attribute(binding.node) is not None
            return is_a_field and home.analysis(InfeasibleSteps)._may_be_placed_later(binding)
        if self._is_cut_off(binding, node) or self._is_of_another_object(place, binding, previous):
            return True
        return bool(place.path) and (self._misses_the_store(place, previous) or self._may_be_replaced(place, binding))

    def _must_be_one_tensor(self, argument: cst.BaseExpression) -> bool:
        """`softmax(scores)` would refuse a tuple, so it runs only where `scores` is none."""
        call = self._tree.call_given(argument)
        application = function_application(self._model, call) if call else None
        if application is None or any("*" in operand for operand in application.operation.operands):
            return False
        return any(slot.node is argument and slot.must_be_tensor for slot in application.slots)

    def _is_moved_in_other_arm(self, choice: cst.IfExp, arm: Place) -> bool:
        """`t.to(device) if torch.is_tensor(t) else t` is trusted to move it when that matters."""
        other, name = choice.orelse if arm.node is choice.body else choice.body, nodes.dotted(arm.node)
        moves = (f"{name}.to", f"{name}.cuda", f"{name}.type_as")
        is_move = isinstance(other, cst.Call) and nodes.dotted(other.func) in moves
        return is_move and not _is_on_host(self._model.values.of(other, arm.frame))

    def _lacks_a_device(self, choice: cst.IfExp, arm: Place) -> bool:
        """`placed(table, device) if device is not None else table` leaves it alone only if no device is asked for."""
        tested = Condition(choice.test, arm.node is choice.body).none_test()
        return tested is not None and tested[1] and bool(self._model.values.of(tested[0]).every(Device))

    def _needs_no_conversion(self, call: cst.Call, result: Place) -> bool:
        """Whether a helper makes the tensor from an argument that is none, and this caller may well pass one."""
        if not isinstance(self._tree.parent(result.node), cst.Return):
            return False
        *_, made = result.trail()
        subjects = ruled_out_as_tensors(self._model, made.node) if self._tree.has(made.node) else ()
        tested = (binding.node for subject in subjects for binding in self._model.bindings(subject))
        arguments = (
            callee.argument_for(param, call)
            for param in tested
            for callee in self._model.calls.callees(call).all
            if isinstance(param, cst.Param) and param in nodes.parameters(callee.function)
        )
        return any(may_be_tensor(self._model.value_at(Place(argument))) for argument in arguments if argument)

    def _find_cut_off(self, binding: Binding, read: _Variable) -> bool:
        model = self._model
        # `x.data = x.data.to(device)` moves it in place.
        if f"{binding.name}.data" in binding.scope.bindings or self._is_only_for_parameters(read):
            return True
        own = model.classes.own_attribute(binding.node)
        if own and model.scopes.function_around(read) is not binding.scope.node:
            return self._may_be_placed_later(binding) or self._is_switched_off(binding, read)
        return (
            any(self._comes_between(other, binding, read) for other in model.variables.bindings(read))
            or model.guards.exclude_each_other(binding.node, read)
            or self._devices.is_unmoved_arm(read, model.variables.uses(binding))
        )

    def _comes_between(self, other: Binding, binding: Binding, read: _Variable) -> bool:
        cfg, is_parameter = self._model.cfg, isinstance(binding.node, cst.Param)
        if other is not binding and self._is_the_first_round(other, binding, read):
            return True
        if other is not binding and not is_parameter and self._is_set_by_every_round(other, binding, read):
            return True
        if other is binding or not cfg.is_written_before(other.node, read):
            return False
        if not (is_parameter or cfg.is_written_before(binding.node, other.node)):
            return self._is_moved_by_the_next_round(other, binding, read)
        may_replace = self._may_move(binding, other) or self._model.guards.is_implied(other.node, by=read)
        return may_replace and (is_parameter or cfg.can_reach(binding.node, other.node))

    def _is_moved_by_the_next_round(self, store: Binding, binding: Binding, read: _Variable) -> bool:
        """What the end of a loop assigns passes a move at its start before it is read."""
        loop = self._model.loops.common_loop(binding.node, read)
        is_later = (
            loop is not None and self._tree.is_inside(store.node, loop) and self._tree.precedes(read, binding.node)
        )
        return is_later and only_moves(self._tree.statement_of(store.node))

    def _is_the_first_round(self, store: Binding, binding: Binding, read: _Variable) -> bool:
        """A loop replaces a placeholder in one arm of a test, and builds on the variable in the other."""
        loop = self._model.loops.common_loop(store.node, read)
        if loop is None or store.kind is not BindingKind.ASSIGNMENT or self._tree.is_inside(binding.node, loop):
            return False
        is_anew = store.value is not None and not self._tree.named(binding.name.rpartition(".")[2], store.value)
        return is_anew and self._model.guards.exclude_each_other(store.node, read)

    def _is_set_by_every_round(self, store: Binding, binding: Binding, read: _Variable) -> bool:
        """A placeholder that is read after a loop over a range gets there only if the loop has no rounds at all."""
        tree, loop = self._tree, self._tree.enclosing(store.node, cst.For)
        if loop is None or store.kind is not BindingKind.ASSIGNMENT or tree.is_inside(read, loop):
            return False
        is_between = tree.precedes(binding.node, loop) and tree.precedes(loop, read)
        if not is_between or not self._model.call_to(loop.iter, "builtins.range"):
            return False
        guards = self._model.guards
        is_unconditional = set(guards.around(store.node)) <= set(guards.around(read))
        return is_unconditional and store.value is not None and not tree.named(binding.name, store.value)

    def _may_move(self, binding: Binding, store: Binding) -> bool:
        """Whether `store` assigns something that is made from the variable, and is not known to be on the CPU."""
        if store.kind is not BindingKind.ASSIGNMENT or store.value is None:
            return False
        word = binding.name.rpartition(".")[2]
        parts = (store.value, *self._model.origins(store.value, through_attributes=False))
        reads_it = any(name.value == word for part in parts for name in self._tree.walk(part, cst.Name))
        return reads_it and not _is_on_host(self._model.values.of_binding(store))

    def _may_be_placed_later(self, field: Binding) -> bool:
        """Methods may run in any order, so the tensor counts only if no other store puts one elsewhere."""
        model, own = self._model, self._model.classes.own_attribute(field.node)
        assert own is not None
        for home, definition in model.class_sources(own[0]):
            for store in home.classes.stores(home.classes.of(definition), own[1]):
                if store is field or (store.scope is field.scope and not model.cfg.can_reach(field.node, store.node)):
                    continue
                if builds_on_itself(home, store):
                    continue
                given = home.values.of_binding(store)
                is_empty = given.every(Container) and given.flattened().tensor is None
                if not (_is_on_host(given.flattened()) or given.is_just(Primitive.NONE) or is_empty):
                    return True
        return False

    def _is_switched_off(self, store: Binding, read: _Variable) -> bool:
        """Whether it is a stand-in for an optional weight, which another method reads only when there is a real one."""
        method = self._model.classes.method_around(store.node)
        is_fixed = method is not None and method.name == "__init__"
        return is_fixed and self._model.guards.exclude_each_other(store.node, read)

    def _is_only_for_parameters(self, read: _Variable) -> bool:
        """Whether it stands under `if read.requires_grad`."""
        test = f"{nodes.dotted(read)}.requires_grad"
        return any(guard.holds and nodes.dotted(guard.test) == test for guard in self._model.guards.around(read))

    def _is_of_another_object(self, place: Place, binding: Binding, previous: Place) -> bool:
        """What a constructor was given belongs to that one object, not to every instance of its class."""
        frames = previous.frame.chain() if previous.frame else ()
        is_being_built = not all(frame.callee.gives_result for frame in frames)
        return is_being_built and place.frame is None and self._model.classes.own_attribute(binding.node) is not None

    def _misses_the_store(self, place: Place, stored: Place) -> bool:
        """Whether the container is read before the tensor goes in, or may be a tensor, which only copies from it."""
        if len(stored.path) >= len(place.path) or not self._tree.has(stored.node):
            return False
        model, target = self._model, self._subscript_given(stored.node)
        if target and not model.values.of(target.value, stored.frame).every(Container):
            return True
        is_local = model.scopes.around(stored.node) is model.scopes.around(place.node)
        return is_local and not model.cfg.can_reach(stored.node, place.node)

    def _is_another_entry(self, place: Place, mapping: Place) -> bool:
        """An unknown key gives the tensor only if every entry would do, or if it is the variable that it went in by."""
        key = mapping.path[0]
        if key.kind not in (KeyKind.ENTRY, KeyKind.SUBSCRIPT) or not self._tree.has(mapping.node):
            return False
        node, model = place.node, self._model
        if isinstance(node, cst.Subscript) and node.value is mapping.node:
            index = node.slice[0]
        elif isinstance(node, cst.Call) and getattr(node.func, "value", None) is mapping.node:
            index = node.args[0] if node.args else None  # type: ignore[assignment]
        else:
            return False
        is_literal = index is not None and not any(self._tree.walk(index, cst.Name))
        found = model.values.of(mapping.node, mapping.frame).every(Container)
        if (is_literal and key.name is not None) or (found and not any(held.is_mapping for held in found)):
            return False
        if found and all(_is_on_host(item) for held in found for item in held.items):
            return False
        stored = next(earlier for earlier in mapping.trail() if not earlier.previous or earlier.path != mapping.path)
        target = self._subscript_given(stored.node) if self._tree.has(stored.node) else None
        return not (target and isinstance(node, cst.Subscript) and self._have_the_same_key(target, node))

    def _may_be_overridden(self, mapping: Place, entry: Place) -> bool:
        """By a later mapping, in `{**first, **second}`, `first | second` or `first |= second`."""
        node = mapping.node
        if isinstance(node, cst.Dict):
            later = dropwhile(lambda element: element.value is not entry.node, node.elements)
            return any(isinstance(element, cst.StarredDictElement) for element in islice(later, 1, None))
        is_updated = mapping.binding is not None and mapping.binding.node is entry.node
        return is_updated or (isinstance(node, cst.BinaryOperation) and node.left is entry.node)

    def _have_the_same_key(self, first: cst.Subscript, second: cst.Subscript) -> bool:
        variables = [
            [self._model.variables.bindings(name) for name in self._tree.walk(access.slice[0], cst.Name)]
            for access in (first, second)
        ]
        return key_of(first) is not None and key_of(first) == key_of(second) and variables[0] == variables[1]

    def _subscript_given(self, value: cst.BaseExpression) -> cst.Subscript | None:
        statement = self._tree.parent(value)
        target = (
            statement.targets[0].target if isinstance(statement, cst.Assign) else getattr(statement, "target", None)
        )
        return target if isinstance(target, cst.Subscript) else None

    def _may_be_replaced(self, place: Place, binding: Binding) -> bool:
        """Whether something other than the tensor's own store may have put another value in its part of a container."""
        model = self._model
        for change in self._changes(binding, place.path):
            is_elsewhere = model.scopes.function_around(change) is not model.scopes.function_around(place.node)
            is_earlier = model.cfg.is_written_before(change, place.node)
            if is_earlier or (
                isinstance(place.node, cst.Attribute) and (is_elsewhere or self._is_kept(binding, place))
            ):
                statement = self._tree.statement_of(change)
                passed = (earlier.node for earlier in place.trail() if self._tree.has(earlier.node))
                if not any(self._tree.is_inside(node, statement) for node in passed):
                    return True
        return False

    def _is_kept(self, binding: Binding, place: Place) -> bool:
        """Whether the container outlives a call of the function that reads it."""
        return self._model.scopes.function_around(place.node) is not binding.scope.node

    def _find_changes(self, binding: Binding, path: Path) -> list[_Variable]:
        return [read for read in self._model.reads(binding) if any(self._writes_through(read, path))]

    def _writes_through(self, read: _Variable, path: Path) -> Iterator[bool]:
        part: cst.CSTNode = read
        for key in path:
            access = self._tree.parent(part)
            user = self._tree.parent(access) if access else None
            if isinstance(user, cst.Call) and key.kind is KeyKind.ENTRY:
                # A function that is given a dict often moves what is in it, in place.
                is_passed = isinstance(access, cst.Arg) and not access.star
                yield is_passed or (user.func is access and isinstance(self._tree.parent(user), cst.Expr))
            if not isinstance(access, cst.Subscript | cst.Attribute) or access.value is not part:
                return
            if (taken := key_read_by(access)) and not taken.may_equal(key):
                return
            if isinstance(user, cst.AssignTarget):
                value = cst.ensure_type(self._tree.parent(user), cst.Assign).value
                yield not _is_on_host(self._model.values.of(value))
            elif isinstance(user, cst.Element) and (targets := self._tree.parent(user)):
                yield isinstance(self._tree.parent(targets), cst.AssignTarget)
            part = access


def _is_on_host(values: AbstractValue) -> bool:
    tensor = values.tensor
    return tensor is not None and tensor.device_kind.is_host
