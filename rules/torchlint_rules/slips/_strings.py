"""Which expressions are strings."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers
from torchlint.semantic.infer.values import UNKNOWN, Device, Instance, Primitive
from torchlint.syntax import nodes


class Strings:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def is_string(self, node: cst.BaseExpression) -> bool:
        """Whether it is a literal, a variable that only ever holds one, or a parameter annotated `str`."""
        return self.is_constant(node) or self._is_annotated(node)

    def is_constant(self, node: cst.BaseExpression) -> bool:
        if any(self._is_enum_member(binding.scope.node) for binding in self._model.bindings(node)):
            return False
        # Anyone may set an instance's attribute to something else.
        if (own := self._model.classes.own_attribute(node)) and self._model.classes.stores(*own):
            return False
        return all(_is_literal(origin) or self._is_imported_literal(origin) for origin in self._model.origins(node))

    def is_compared_by_value(self, string: cst.BaseExpression, other: cst.BaseExpression) -> bool:
        """Whether an identity test against a variable that holds a string must have been meant as equality."""
        if nodes.literal(other) is not ... or isinstance(other, cst.Ellipsis):
            return False
        if not self.is_constant(string):
            return self.is_string(other) or not self._may_be_sentinel(other)
        # After `value = table.get(key, MISSING)` the string is a sentinel, and the very same object.
        name = nodes.dotted(string)
        for binding in self._model.variables.bindings(other) if isinstance(other, cst.Name) else ():
            lookup = binding.assigned
            if isinstance(lookup, cst.Call) and any(nodes.dotted(each.value) == name for each in lookup.args):
                return False
        return True

    def is_literal(self, node: cst.BaseExpression) -> bool:
        return _is_literal(node)

    def is_device(self, node: cst.BaseExpression) -> bool:
        """Whether it is surely a `torch.device`, which equals no string."""
        values = self._model.values
        if not values.of(node).every(Device):
            return False
        return all(map(self._is_torchs_own, self._model.origins(node)))

    def may_be_device(self, node: cst.BaseExpression) -> bool:
        """Also true for the `.device` of an unknown object, which is often a string."""
        is_attribute = isinstance(node, cst.Attribute) and node.attr.value == "device"
        return self.is_device(node) or (is_attribute and not self._model.values.of(node).is_just(Primitive.STRING))

    def _is_torchs_own(self, device: cst.BaseExpression) -> bool:
        """`nn.Module` has no `.device`, so one that is set out of sight may be anything."""
        if not isinstance(device, cst.Attribute) or device.attr.value != "device":
            return True
        for owner in self._model.values.of(device.value).of_kind(Instance):
            cls = owner.cls
            if cls is None or not (cls.defines("device") or any(map(layers.is_outside_module, cls.outside_bases))):
                return cls is not None and self._model.values.attributes.in_class(cls, "device") != UNKNOWN
        return True

    def _may_be_sentinel(self, node: cst.BaseExpression) -> bool:
        """Whether it may be a fixed object, such as `UNSET` or `Mode.FAST`, and not something passed in or computed."""
        root = nodes.root_name(node)
        bindings = self._model.variables.bindings(root) if root else ()
        is_local = bool(bindings) and all(isinstance(each.scope.node, cst.FunctionDef) for each in bindings)
        origins = self._model.origins(node)
        return not is_local or any(self._model.call_to(origin, "builtins.object") for origin in origins)

    def _is_annotated(self, node: cst.BaseExpression) -> bool:
        binding = self._model.variables.only_binding(node) if isinstance(node, cst.Name) else None
        if binding is None or not isinstance(binding.node, cst.Param) or binding.node.star:
            return False
        annotation, default = binding.node.annotation, binding.node.default
        declared = self._model.values.evidence.annotated(annotation.annotation) if annotation else None
        is_str = (
            declared is not None and Primitive.STRING in declared and declared.is_just(Primitive.STRING, Primitive.NONE)
        )
        return is_str and (default is None or nodes.is_none(default) or self.is_constant(default))

    def _is_enum_member(self, holder: cst.CSTNode) -> bool:
        if not isinstance(holder, cst.ClassDef):
            return False
        cls = self._model.classes.of(holder)
        return cls.has_unknown_base and not cls.is_module

    def _is_imported_literal(self, node: cst.BaseExpression) -> bool:
        imported = self._model.imported_constant(node)
        return imported is not None and _is_literal(imported[1])


def _is_literal(node: cst.CSTNode | None) -> bool:
    if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Add | cst.Modulo):
        return _is_literal(node.left)
    return isinstance(node, cst.SimpleString | cst.ConcatenatedString | cst.FormattedString)
