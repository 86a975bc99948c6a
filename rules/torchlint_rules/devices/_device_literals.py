"""The few calls that may hard-code a device, found from the tree's index and cheap tests.

torch.ones(3, device=where)    # a *placer* names the device itself
ramp(3, "cuda")                # a *relay* tells a helper, or leaves it to the helper's default
"""

from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import tensors
from torchlint.semantic.index.scopes import Binding
from torchlint.syntax import nodes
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
    def candidates(self) -> set[cst.Call]:
        given = filter(None, map(self._tree.call_given, self._keyword_values))
        return {*self.placers, *self._relays, *(call for call in given if self._model.call_to(call, CPU_TYPES))}

    @cached_property
    def placers(self) -> set[cst.Call]:
        tree, last_parts = self._tree, self._model.names.last_parts
        given = [*self._keyword_values, *(call.args[0].value for call in tree.calls_named("to") if call.args)]
        calls = [tree.call_given(device) for device in given if self._may_be_literal(device)]
        calls += (*tree.calls_named("cuda"), *tree.calls_named("type"))
        for call in tree.nodes(cst.Call) if tree.mentions("cuda") else ():
            calls += [call] if any(name in tensors.LEGACY_DTYPES for name in last_parts(call.func)) else ()
        return set(filter(None, calls))

    def may_relay(self, call: cst.Call) -> bool:
        is_candidate = call in self._relays and self._model.fact(call.func, takes_a_device) is not False
        callee = self._model.analysis(Helpers).called_by(call) if is_candidate else None
        if callee is None:
            return False
        given = (argument.value for argument in call.args)
        defaults = (param.default for param in nodes.parameters(callee.function))
        return bool(self._strings) or any(map(self._may_be_from_elsewhere, given)) or any(map(_may_name_one, defaults))

    @cached_property
    def _relays(self) -> set[cst.Call]:
        """Outside `forward`, the device has to be spelled out at the call, or in this file's helper."""
        model, tree = self._model, self._tree
        calls: set[cst.Call] = set()
        for string in self._strings:
            wrapper = tree.call_given(string)
            device = wrapper if wrapper and nodes.last_name(wrapper.func) == "device" else string
            if call := tree.call_given(device):
                calls.add(call)
            elif isinstance(tree.parent(device), cst.Param) and (helper := tree.enclosing(device, cst.FunctionDef)):
                calls.update(tree.calls_named(helper.name.value))
        for function in tree.nodes(cst.FunctionDef) if model.defines_modules else ():
            if model.calls.runs_in_forward(function):
                calls.update(filter(model.analysis(Helpers).may_be_own, tree.nodes(cst.Call, function.body)))
        return calls

    @cached_property
    def _strings(self) -> list[cst.SimpleString]:
        return list(filter(_spells_a_device, self._tree.nodes(cst.SimpleString)))

    @cached_property
    def _keyword_values(self) -> list[cst.BaseExpression]:
        arguments = map(self._tree.parent, self._tree.named("device"))
        return [argument.value for argument in arguments if isinstance(argument, cst.Arg) and argument.keyword]

    def _may_be_literal(self, device: cst.BaseExpression) -> bool:
        """Of all the things with a `device`, only a file or a class of settings is taken to hold a constant."""
        if not isinstance(device, cst.Attribute) or device.attr.value not in ("device", "dtype"):
            return True
        root = nodes.root_name(device)
        return root is not None and not any(map(_is_a_variable, self._model.variables.bindings(root)))

    def _may_be_from_elsewhere(self, argument: cst.BaseExpression) -> bool:
        """In a file that spells no device: an imported constant, or a GPU's index."""
        is_an_index = isinstance(argument, cst.Integer) and argument in self._keyword_values
        return is_an_index or (nodes.dotted(argument) is not None and self._model.names.qualified(argument) is not None)


def _may_name_one(default: cst.BaseExpression | None) -> bool:
    if isinstance(default, cst.SimpleString):
        return _spells_a_device(default)
    return isinstance(default, cst.Call | cst.IfExp | cst.Name | cst.Attribute) and nodes.literal(default) is ...


def _spells_a_device(string: cst.SimpleString) -> bool:
    return len(string.value) <= _LONGEST_DEVICE and string.value[1:-1].partition(":")[0] in _DEVICES


def _is_a_variable(binding: Binding) -> bool:
    return not isinstance(binding.node, cst.ClassDef) and not binding.reference
