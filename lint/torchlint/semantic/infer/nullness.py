"""Definite assignment: whether a variable is surely bound, and not None, at some place.

    if mask is None:
        mask = torch.ones(n)
    use(mask)               # it is set here

This is a must analysis within one function. Code that tests a variable for None is taken to expect it.
"""

from __future__ import annotations

import libcst as cst

from torchlint.semantic.index.cfg import CfgNode
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.infer.values import Primitive
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.syntax import nodes


class Nullness:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file
        self._tree = file.tree
        self._optional: dict[Binding, bool] = {}

    def is_set_at(self, name: str, place: cst.CSTNode) -> bool:
        """Whether the variable or `self.x` called `name` is surely bound, and not None, at `place`."""
        reaching = self._file.variables.reaching(name, place)
        if "." not in name and not reaching.complete:
            return False
        if any(
            self._rules_out_none(name, condition) for condition in self._file.guards.around(place, early_exits=False)
        ):
            return True
        is_optional = {binding: self._may_be_none(binding) for binding in reaching.bindings}
        if "." not in name and not any(is_optional.values()):
            return True
        graph, end = self._file.cfg.locate(place)
        binders = {
            self._file.cfg.locate(binding.node)[1]: binding
            for binding in is_optional
            if not isinstance(binding.node, cst.Param)
        }

        def settles(step: CfgNode) -> bool:
            if step.outcome:
                return any(self._rules_out_none(name, part) for part in Condition(*step.outcome).parts())
            return step in binders or self._dereferences(step.node, name)

        return self._dereferences(end.node, name) or not any(
            step is graph.entry or (step in binders and is_optional[binders[step]])
            for step in graph.earlier(end, settles)
        )

    def _may_be_none(self, binding: Binding) -> bool:
        """Code that tests for None expects it."""
        if binding not in self._optional:
            tests = (self._tree.parent(use) for use in self._file.variables.uses(binding))
            is_tested = any(isinstance(test, cst.Comparison) and Condition(test, True).none_test() for test in tests)
            values = self._file.analysis(Solver).of_binding(binding)
            is_made = binding.assigned is not None and values.is_tensor() and isinstance(binding.assigned, cst.Call)
            self._optional[binding] = Primitive.NONE in values or (is_tested and not is_made)
        return self._optional[binding]

    def _rules_out_none(self, name: str, condition: Condition) -> bool:
        if none_test := condition.none_test():
            return nodes.dotted(none_test[0]) == name and not none_test[1]
        type_test = self._file.call_to(condition.test, ("builtins.isinstance", "torch.is_tensor"))
        return condition.holds and type_test is not None and nodes.dotted(type_test.value(None, 0)) == name

    def _dereferences(self, statement: cst.CSTNode | None, name: str) -> bool:
        """Whether a simple statement can't get past `name` being None."""
        if not isinstance(statement, cst.BaseSmallStatement):
            return False
        for use in self._tree.walk(statement, cst.BaseExpression, nested=False):  # type: ignore[type-abstract]
            if nodes.dotted(use) == name:
                parent = self._tree.parent(use)
                needs_value = isinstance(parent, cst.Attribute | cst.Subscript | cst.BinaryOperation)
                is_conditional = any(
                    isinstance(outer, cst.IfExp | cst.BooleanOperation) for outer in self._tree.ancestors(use)
                )
                if needs_value and not is_conditional and getattr(parent, "attr", None) is not use:
                    return True
        return False
