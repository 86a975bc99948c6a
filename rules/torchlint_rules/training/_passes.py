"""How often a piece of code runs within a loop."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.semantic.index.loops import Loop

_APPLIERS = ("builtins.filter", "builtins.map")


class Passes:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def may_run_once(self, node: cst.CSTNode, loop: Loop) -> bool:
        """Whether a condition may single out one iteration: `epoch == last`, but not `epoch % 5 == 0`."""
        guards = self._model.guards
        tests = [each.test for each in guards.around(node) if self._tree.is_inside(each.test, loop.body)]
        return any(
            self._model.flow.depends_on(test, lambda part: self._model.loops.is_bound_in(part, loop)) for test in tests
        ) and not any(self._model.flow.depends_on(test, _is_remainder) for test in tests)

    def runs_for_each_item(self, node: cst.CSTNode) -> bool:
        """Whether it is in a comprehension, or in a lambda that `filter` or `map` applies."""
        scope = self._model.scopes.around(node)
        return scope.is_comprehension or bool(self._model.call_to(self._tree.call_given(scope.node), _APPLIERS))


def _is_remainder(node: cst.BaseExpression) -> bool:
    return isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Modulo)
