"""The few calls that may hard-code a device, found from the tree's index and cheap tests.

torch.ones(3, device=where)    # a *placer* names the device itself
ramp(3, "cuda")                # a *relay* tells a helper, or leaves it to the helper's default
"""

from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import tensors
from torchlint.selectors import calls_spelled
from torchlint.semantic.index.scopes import Binding
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.devices._device_arguments import takes_a_device
from torchlint_rules.devices._helpers import Helpers

CPU_TYPES = frozenset(f"torch.{name}" for name in ("Tensor", *tensors.LEGACY_DTYPES))
_DEVICES = tensors.ACCELERATORS | {"cpu"}
_LONGEST_DEVICE = len("'cuda:100'")


class DeviceLiterals:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    @property
    def candidates(self) -> Iterator[cst.Call]:
        """But for the calls of helpers in `forward`."""
        yield from (*self.placers, *self._told)
        yield from (call for call in self._calls_with_a_device() if self._model.call_to(call, CPU_TYPES))

    @cached_property
    def placers(self) -> set[cst.Call]:
        tree = self._tree
        moves = (call for name in ("to", "cuda", "type") for call in tree.calls_named(name))
        calls = {*self._calls_with_a_device(), *moves}
        if tree.mentions("cuda"):
            calls.update(calls_spelled(tree, tensors.LEGACY_DTYPES))
        return set(filter(self.is_a_placer, calls))

    def is_a_placer(self, call: cst.Call) -> bool:
        name = nodes.last_name(call.func)
        if name in ("cuda", "type") or (name == "to" and call.args and self._may_be_literal(call.args[0].value)):
            return True
        if (device := CallSite(call).value("device")) and self._may_be_literal(device):
            return True
        last_parts = self._model.names.last_parts
        return self._tree.mentions("cuda") and any(part in tensors.LEGACY_DTYPES for part in last_parts(call.func))

    def may_relay(self, call: cst.Call) -> bool:
        is_in_reach = call in self._told or self._is_run_by_forward(call)
        is_candidate = is_in_reach and self._model.fact(call.func, takes_a_device) is not False
        callee = self._model.analysis(Helpers).called_by(call) if is_candidate else None
        if callee is None:
            return False
        given = (argument.value for argument in call.args)
        defaults = (param.default for param in nodes.parameters(callee.function))
        return bool(self._strings) or any(map(self._may_be_from_elsewhere, given)) or any(map(_may_name_one, defaults))

    @cached_property
    def _told(self) -> set[cst.Call]:
        """Outside `forward`, the device has to be spelled out at the call, or in this file's helper."""
        tree = self._tree
        calls: set[cst.Call] = set()
        for string in self._strings:
            wrapper = tree.call_given(string)
            device = wrapper if wrapper and nodes.last_name(wrapper.func) == "device" else string
            if call := tree.call_given(device):
                calls.add(call)
            elif isinstance(tree.parent(device), cst.Param) and (helper := tree.enclosing(device, cst.FunctionDef)):
                calls.update(tree.calls_named(helper.name.value))
        return calls

    def _is_run_by_forward(self, call: cst.Call) -> bool:
        model = self._model
        function = model.scopes.function_around(call) if model.defines_modules else None
        while function and not (type(function) is cst.FunctionDef and model.calls.runs_in_forward(function)):
            function = model.scopes.function_around(function)
        return function is not None and model.analysis(Helpers).may_be_own(call)

    @cached_property
    def _strings(self) -> list[cst.SimpleString]:
        return [text for device in _DEVICES for text in self._tree.strings_named(device) if _spells_a_device(text)]

    def _calls_with_a_device(self) -> Iterator[cst.Call]:
        return filter(None, map(self._tree.call_given, self._tree.named("device")))

    def _may_be_literal(self, device: cst.BaseExpression) -> bool:
        """Of all the things with a `device`, only a file or a class of settings is taken to hold a constant."""
        if not isinstance(device, cst.Attribute) or device.attr.value not in ("device", "dtype"):
            return True
        root = nodes.root_name(device)
        return root is not None and not any(map(_is_a_variable, self._model.variables.bindings(root)))

    def _may_be_from_elsewhere(self, argument: cst.BaseExpression) -> bool:
        """In a file that spells no device: an imported constant, or a GPU's index."""
        keyword = getattr(self._tree.parent(argument), "keyword", None)
        is_an_index = isinstance(argument, cst.Integer) and nodes.last_name(keyword) == "device"
        return is_an_index or (nodes.dotted(argument) is not None and self._model.names.qualified(argument) is not None)


def _may_name_one(default: cst.BaseExpression | None) -> bool:
    if isinstance(default, cst.SimpleString):
        return _spells_a_device(default)
    return isinstance(default, cst.Call | cst.IfExp | cst.Name | cst.Attribute) and nodes.literal(default) is ...


def _spells_a_device(string: cst.SimpleString) -> bool:
    return len(string.value) <= _LONGEST_DEVICE and string.value[1:-1].partition(":")[0] in _DEVICES


def _is_a_variable(binding: Binding) -> bool:
    return not isinstance(binding.node, cst.ClassDef) and not binding.reference
