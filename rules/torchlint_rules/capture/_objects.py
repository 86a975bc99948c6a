"""Follows an object back through constructors and factories, which the inference of values doesn't enter."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import UNKNOWN, AbstractValue, Instance, Primitive
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes


class Objects:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._values: dict[int, AbstractValue] = {}

    def values(self, node: cst.BaseExpression) -> AbstractValue:
        """Like `values.of`, but what a constructor was given is known too."""
        if id(node) not in self._values:
            found = self._values[id(node)] = self._model.values.of(node)
            is_vague = Primitive.UNKNOWN in found or any(each.name == layers.MODULE for each in found.of_kind(Instance))
            is_vague |= isinstance(node, cst.Subscript)
            if (
                is_vague
                and (earlier := AbstractValue.union(map(self.values, self.sources(node))))
                and earlier != UNKNOWN
            ):
                self._values[id(node)] = earlier
        return self._values[id(node)]

    def sources(self, node: cst.BaseExpression) -> list[cst.BaseExpression]:
        """One step back: the expressions in this file that gave `node` the very object that it has."""
        match node:
            case cst.Name():
                return [each for binding in self._model.variables.bindings(node) for each in self._given_to(binding)]
            case cst.Attribute():
                stores = self._model.bindings(node) or [
                    store
                    for owner in self.values(node.value).of_kind(Instance)
                    if owner.cls and not owner.cls.is_outside
                    for store in self._model.classes.stores(owner.cls, node.attr.value)
                ]
                return [store.assigned for store in stores if store.assigned]
            case cst.Subscript():
                return self._member(node)
            case cst.IfExp():
                return [node.body, node.orelse]
            case cst.Call(func=cst.Attribute(value=receiver, attr=name)) if name.value in layers.MODULE_TRANSFORMS:
                return [receiver]
            case cst.Call():
                callee = self._model.calls.local_target(node.func)
                if callee and not self._model.calls.is_entry(callee.function):
                    return list(filter(None, self._model.calls.returns(callee.function)))
        return []

    def arguments(self, binding: Binding) -> list[cst.BaseExpression]:
        """What the calls in this file pass for a parameter."""
        param, function = binding.node, binding.scope.node
        if not isinstance(param, cst.Param) or not isinstance(function, cst.FunctionDef | cst.Lambda) or param.star:
            return []
        calls = [*self._model.calls.callers(function), *self._constructions(function)]
        passed = (callee.argument_for(param, call) for call, callee in calls)
        return list(filter(None, passed if calls else [param.default]))

    def _member(self, node: cst.Subscript) -> list[cst.BaseExpression]:
        """The argument that `layers[1]` picks from `nn.Sequential(...)`."""
        container = self.values(node.value).only(Instance)
        index = nodes.number_value(getattr(node.slice[0].slice, "value", None))
        if container is None or container.creation is None or container.name != "torch.nn.Sequential":
            return []
        given = [each.value for each in container.creation.args if not each.star]
        is_plain = len(given) == len(container.creation.args) and all(self.values(each).is_module for each in given)
        return [given[index]] if is_plain and isinstance(index, int) and -len(given) <= index < len(given) else []

    def _given_to(self, binding: Binding) -> list[cst.BaseExpression]:
        return [binding.assigned] if binding.assigned else self.arguments(binding)

    def _constructions(self, function: cst.FunctionDef | cst.Lambda) -> list[tuple[cst.Call, Callee]]:
        method = self._model.classes.method(function)
        if method is None or method.name != "__init__":
            return []
        return [
            (call, Callee(function, 1))
            for call in self._tree.calls_named(method.owner.short_name)
            if self._model.classes.resolve(call.func) is method.owner
        ]
