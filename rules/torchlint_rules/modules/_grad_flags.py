"""When setting `requires_grad` on a module is no mistake."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.semantic.infer.values import Instance

_FLAG = "requires_grad"


class GradFlags:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._settings: dict[int, set[tuple[str, str]]] = {}

    def has_own_flag(self, instance: Instance) -> bool:
        """Whether its class gives `requires_grad` a meaning."""
        cls = instance.cls
        if cls is None or cls.is_outside:
            return False
        return cls.defines(_FLAG, "__setattr__") or any(
            other.classes.reads(other.classes.of(node), _FLAG) for other, node in self._model.class_sources(cls)
        )

    def is_set_properly(self, node: cst.Assign, module: cst.BaseExpression) -> bool:
        """Whether the same function gives the same flag to the parameters of the module, or of what holds it."""
        sources = (binding.value for binding in self._model.bindings(module) if isinstance(module, cst.Name))
        paths = [self._tree.text(each).replace("[", ".[") for each in (module, *sources) if each]
        owners = {".".join(path.split(".")[:length]) for path in paths for length in range(1, path.count(".") + 2)}
        scope = self._model.scopes.around(node).node
        if id(scope) not in self._settings:
            self._settings[id(scope)] = set(self._proper_settings(scope))
        return any((owner, self._tree.text(node.value)) in self._settings[id(scope)] for owner in owners)

    def _proper_settings(self, scope: cst.CSTNode) -> Iterator[tuple[str, str]]:
        """The text of each module whose parameters really get a flag, with that of the flag."""
        for member in self._tree.walk(scope, cst.Attribute, nested=False):
            call = self._tree.parent(member)
            if member.attr.value == "requires_grad_" and isinstance(call, cst.Call):
                yield self._owner(member.value), self._tree.text(call.args[0].value) if call.args else "True"
            store = self._model.scopes.binding_at(member) if member.attr.value == _FLAG else None
            if store and store.value and not self._model.values.of(member.value).is_module:
                yield self._owner(member.value), self._tree.text(store.value)

    def _owner(self, receiver: cst.BaseExpression) -> str:
        """The text of `m`, for `m`, `m.weight` and a loop's variable over `m.parameters()`."""
        binding = self._model.variables.only_binding(receiver)
        member = binding.value.func if binding and isinstance(binding.value, cst.Call) else receiver
        is_member = isinstance(member, cst.Attribute) and member.attr.value in (
            "weight",
            "parameters",
            "named_parameters",
        )
        return self._tree.text(member.value if is_member and isinstance(member, cst.Attribute) else receiver).replace(
            "[", ".["
        )
