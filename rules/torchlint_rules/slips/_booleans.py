"""Which expressions are bools, and which are used as one."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.syntax import nodes


class Booleans:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def is_flag(self, node: cst.BaseExpression) -> bool:
        """Whether it is a bool: a literal, a module's `.training`, or a parameter that is declared to be one."""
        return all(map(self._is_flag, self._model.origins(node, through_attributes=False)))

    def is_tested(self, node: cst.BaseExpression) -> bool:
        """Whether only its truth matters, or it is compared with a literal number or bool."""
        parent = self._model.tree.parent(node)
        match parent:
            case cst.If() | cst.While() | cst.IfExp() | cst.Assert() | cst.CompIf():
                return parent.test is node
            case cst.MatchCase():
                return parent.guard is node
            case cst.UnaryOperation(operator=cst.Not()) | cst.BooleanOperation(operator=cst.And()):
                return True
            case cst.BooleanOperation():
                return parent.left is node or self.is_tested(parent)
            case cst.Comparison(comparisons=[link]):
                return isinstance(nodes.literal(link.comparator), int)
            case cst.ComparisonTarget() if isinstance(whole := self._model.tree.parent(parent), cst.Comparison):
                return isinstance(nodes.literal(whole.left), int)
            case cst.Arg():
                return self._model.call_to(self._model.tree.parent(parent), "builtins.bool") is not None
        return False

    def _is_flag(self, node: cst.BaseExpression) -> bool:
        if isinstance(node, cst.Attribute):
            return node.attr.value == "training" and self._model.values.of(node.value).is_module
        binding = self._model.variables.only_binding(node)
        if binding is None or not isinstance(binding.node, cst.Param):
            return isinstance(nodes.literal(node), bool)
        if annotation := binding.node.annotation:
            return nodes.dotted(annotation.annotation) == "bool"
        # A default of False often stands for a rate of zero.
        return nodes.literal(binding.node.default) is True
