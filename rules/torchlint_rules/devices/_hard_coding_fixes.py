"""Fixes that replace a hard-coded device with the one that the code around it uses, or drop it."""

import libcst as cst

from torchlint.authoring import Fix
from torchlint.semantic.infer.values import Confidence, DeviceKind, Instance
from torchlint.syntax import nodes
from torchlint_rules.devices._device_choices import DeviceChoices
from torchlint_rules.devices._device_sources import DeviceSource
from torchlint_rules.devices._devices import Devices, HardCoding, only_moves
from torchlint_rules.devices._hard_codings import Fault
from torchlint_rules.devices._redirects import Redirects
from torchlint_rules.devices._registration_fixes import RegistrationFixes
from torchlint_rules.devices._stored import StoredTensors
from torchlint_rules.devices._tracking import FlowPaths

_REGISTRARS = ("Parameter", "Buffer", "register_buffer")


class _Option(DeviceSource):
    """A variable or setting that holds the device itself."""

    @property
    def device(self) -> str:
        return self.tensor


class HardCodingFixes(Redirects):
    def for_fault(self, fault: Fault) -> Fix | None:
        cause, call = fault.cause, fault.call
        if not isinstance(cause, HardCoding):
            return self.for_placement(fault.placement, fault.paths)
        if self._converts_a_tensor(cause.site):
            return None
        method = self._model.classes.module_method_around(call)
        if fault.is_module:
            is_a_child = method is not None and method.name == "__init__" and not self._would_stay_behind(call)
            fix = self._use_an_option(cause) or (self._drop(cause) if is_a_child else None)
        elif fault.tested:
            fix = self._follow_the_tested(fault, cause, fault.tested)
        elif cause.is_new and self._model.in_forward(call):
            fix = self._for_new_tensor(cause, fault.paths)
        elif method and self._model.analysis(StoredTensors).initialises(method):
            fix = self._use_an_option(cause) or self._leave_it_to_the_module(cause)
        else:
            fix = self._follow_a_partner(fault, cause) or self._use_an_option(cause) or self._guess(cause)
        return self._without_unused_imports(fix, call)

    def _would_stay_behind(self, move: cst.Call) -> bool:
        """Moving the model moves neither a plain object nor the modules in a plain list."""
        tree = self._model.tree
        holder = tree.enclosing(move, cst.ListComp) or tree.enclosing(move, cst.List)
        if holder and not tree.call_given(holder):
            return True
        moved = self._model.values.of(cst.ensure_type(move.func, cst.Attribute).value)
        return any(moved.of_kind(Instance)) and not moved.is_module

    def move_afterwards(self, call: cst.Call, device: cst.Arg) -> Fix | None:
        """For a constructor that takes no device but the CPU. `to` takes None as well."""
        if self._edit.has_comment(call):
            return None
        target = self._model.tree.text(device.value)
        edits = *self._edit.remove_argument(call, device), *self._edit.append(call, f".to({target})")
        return Fix.safe(f"Move it to `{target}` once it is made", *edits)

    def _for_new_tensor(self, cause: HardCoding, paths: FlowPaths) -> Fix | None:
        is_on_host = cause.device.device_kind.is_host
        source = self._sources.at(cause.site.node, paths.mismatches[0] if paths.mismatches else None)
        fix = None
        if source and not (is_on_host and paths.needs_host):
            fix = self._send_to(DeviceSource(source.tensor, source.is_sure and not paths.may_need_host), cause)
        return self._safest(fix, paths) if is_on_host else fix

    def _follow_the_tested(self, fault: Fault, cause: HardCoding, tested: cst.BaseExpression) -> Fix | None:
        tree = self._model.tree
        if not any(tree.is_inside(tested, guard.test) for guard in self._model.guards.around(fault.call)):
            return None
        partner = self._source_at_mismatch(fault)
        is_sure = partner == DeviceSource(tree.text(tested), True) and not fault.paths.may_need_host
        return self._send_to(DeviceSource(tree.text(tested), is_sure), cause)

    def _follow_a_partner(self, fault: Fault, cause: HardCoding) -> Fix | None:
        source = self._source_at_mismatch(fault)
        if source is None or not self._stays_put(source, cause):
            return None
        # What is only known to have a `cuda` method may have no `to`.
        is_sure = source.is_sure and not fault.paths.may_need_host and self._model.values.of(fault.call).is_tensor()
        return self._send_to(DeviceSource(source.tensor, is_sure), cause)

    def _source_at_mismatch(self, fault: Fault) -> DeviceSource | None:
        return self._sources.at(fault.call, fault.paths.mismatches[0]) if fault.paths.mismatches else None

    def _stays_put(self, source: DeviceSource, cause: HardCoding) -> bool:
        """A tensor that the function sends to the GPU too, or that is being sent, may have come from anywhere."""
        tree, devices = self._model.tree, self._model.analysis(Devices)
        code = self._model.scopes.function_around(cause.site.node) or tree.module
        moves = (move for name in ("cuda", "to") for move in tree.calls_named(name, code) if devices.hard_coding(move))
        roots = (nodes.dotted(_start_of_chain(move)) for move in moves)
        return source.tensor not in roots

    def _use_an_option(self, cause: HardCoding) -> Fix | None:
        tree, call = self._model.tree, cause.site.node
        code = tree.enclosing(call, cst.ClassDef) or self._model.scopes.function_around(call) or tree.module
        options = self._model.analysis(DeviceChoices).options_within(code)
        others = (option for option in options if not self._model.analysis(Devices).literal(option))
        usable = {tree.text(option) for option in others if self._means_the_same_at(option, call)}
        return self._send_to(_Option(usable.pop(), False), cause) if len(usable) == 1 else None

    def _means_the_same_at(self, option: cst.BaseExpression, call: cst.Call) -> bool:
        model, root = self._model, nodes.root_name(option)
        if root is None:
            return False
        here = model.variables.reaching(root.value, call)
        if not model.classes.class_of_self(root):
            return bool(here.bindings) and set(here.bindings) == set(model.variables.bindings(root))
        if not any(binding.is_receiver for binding in here.bindings):
            return False
        # In the method that sets the attribute, that has to come first.
        own = next(filter(None, map(model.classes.own_attribute, model.tree.nodes(cst.Attribute, option))), None)
        stores = model.classes.stores(*own) if own else []
        local = [store for store in stores if store.scope is model.scopes.around(call)]
        return all(model.cfg.is_written_before(store.node, call) for store in local)

    def _guess(self, cause: HardCoding) -> Fix | None:
        """A tensor that came with the model needs no move. An input goes where the weights are."""
        call = cause.site.node
        source = self._sources.at(call, None)
        is_placed = not cause.is_new and self._is_with_the_model(call)
        if source and self._stays_put(source, cause) and not (is_placed and not self._moves_an_input(call)):
            return self._send_to(DeviceSource(source.tensor, False), cause)
        return self._drop(cause) if is_placed else None

    def _is_with_the_model(self, move: cst.Call) -> bool:
        values = self._model.values.of(cst.ensure_type(move.func, cst.Attribute).value)
        return values.is_tensor(Confidence.POSSIBLE) and getattr(values.tensor, "device_kind", None) is DeviceKind.MODEL

    def _moves_an_input(self, move: cst.Call) -> bool:
        binding = self._model.variables.only_binding(_start_of_chain(move))
        function = self._model.scopes.function_around(move)
        is_an_argument = binding is not None and isinstance(binding.node, cst.Param) and not binding.is_receiver
        return is_an_argument and function is not None and self._model.calls.is_entry(function)

    def _leave_it_to_the_module(self, cause: HardCoding) -> Fix | None:
        """`model.to(device)` places whatever is registered."""
        tree, call, registration = self._model.tree, cause.site.node, self._model.analysis(RegistrationFixes)
        removal = self._removal(cause)
        outers = (outer for outer in tree.ancestors(call) if isinstance(outer, cst.Call))
        if removal and any(nodes.last_name(outer.func) in _REGISTRARS for outer in outers):
            return Fix.unsafe("Let it move with the module", *removal)
        bindings = self._model.scopes.bound_from(call)
        stored = self._model.analysis(StoredTensors).at(bindings[0].node) if len(bindings) == 1 else None
        if not (removal and stored and cause.is_new) or registration.may_be_pretrained(stored):
            return None
        attributes = self._model.analysis(StoredTensors)
        return None if attributes.is_registered(stored) else registration.as_buffer(stored, *removal)

    def _drop(self, cause: HardCoding) -> Fix | None:
        statement = self._model.tree.statement_of(cause.site.node)
        is_a_move = isinstance(statement, cst.Expr) or only_moves(statement)
        is_all_of_it = is_a_move and getattr(statement, "value", None) is cause.site.node
        is_plain = is_all_of_it and nodes.dotted(cause.site.node.func) and self._removal(cause)
        deletion = self._statements.delete(statement) if is_plain else None
        edits = (deletion,) if deletion else self._removal(cause)
        return Fix.unsafe("Leave it where it is", *edits) if edits else None


def _start_of_chain(node: cst.BaseExpression) -> cst.BaseExpression:
    """`x`, for `x.float()[0].cuda()`."""
    while True:
        if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute):
            node = node.func.value
        elif isinstance(node, cst.Subscript):
            node = node.value
        else:
            return node
