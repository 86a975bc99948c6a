"""Which loops repeat a piece of code, and what can happen within one of their iterations."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, TypeVar

import libcst as cst

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_APPLIERS = ("builtins.filter", "builtins.map")

Loop = cst.For | cst.While
N = TypeVar("N", bound=cst.CSTNode)


class Loops:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def loops_around(self, node: cst.CSTNode) -> list[Loop]:
        """Those of its own function, from the innermost outwards."""
        found = []
        for child, parent in self._tree.lineage(node):
            if isinstance(parent, cst.FunctionDef | cst.Lambda | cst.ClassDef):
                break
            if isinstance(parent, Loop) and child is parent.body:
                found.append(parent)
        return found

    def common_loop(self, first: cst.CSTNode, second: cst.CSTNode) -> Loop | None:
        """The innermost loop that repeats both."""
        others = self.loops_around(second)
        return next((loop for loop in self.loops_around(first) if loop in others), None)

    def follows(self, first: cst.CSTNode, second: cst.CSTNode, avoiding: Collection[cst.CSTNode] = ()) -> bool:
        """Whether `second` can run after `first` in the same iteration of every loop around both."""
        loop = self.common_loop(first, second)
        return (
            self._model.cfg.is_written_before(first, second)
            and self._model.cfg.can_reach(first, second, [*avoiding, start_of(loop)] if loop else avoiding)
            and not self._model.guards.exclude_each_other(first, second)
        )

    def can_reach_within_loop(
        self, first: cst.CSTNode, second: cst.CSTNode, avoiding: Collection[cst.CSTNode] = ()
    ) -> bool:
        """Whether `second` can run after `first` without leaving the innermost loop around both."""
        loop = self.common_loop(first, second)
        return loop is not None and self._leads_within(loop, first, second, avoiding)

    def repeats(self, node: cst.CSTNode, loop: Loop, avoiding: Collection[cst.CSTNode]) -> bool:
        """Whether `node` can run again in the next iteration of `loop`, with none of `avoiding` in between."""
        start = start_of(loop)
        is_avoided = any(self._model.cfg.locate(each)[1] is self._model.cfg.locate(start)[1] for each in avoiding)
        legs = ((node, start), (start, node))
        return not is_avoided and all(self._leads_within(loop, first, second, avoiding) for first, second in legs)

    def may_run_once(self, node: cst.CSTNode, loop: Loop) -> bool:
        """Whether a condition may single out one iteration: `epoch == last`, but not `epoch % 5 == 0`."""
        guards = self._model.guards
        tests = [each.test for each in guards.around(node) if self._tree.is_inside(each.test, loop.body)]
        return any(
            self._model.flow.depends_on(test, lambda part: self.is_bound_in(part, loop)) for test in tests
        ) and not any(self._model.flow.depends_on(test, _is_remainder) for test in tests)

    def runs_for_each_item(self, node: cst.CSTNode) -> bool:
        """Whether it is in a comprehension, or in a lambda that `filter` or `map` applies."""
        scope = self._model.scopes.around(node)
        return scope.is_comprehension or bool(
            self._model.call_to(self._model.holders.call_given(scope.node), _APPLIERS)
        )

    def is_bound_in(self, variable: cst.CSTNode, loop: Loop) -> bool:
        bindings = self._model.variables.bindings(variable) if isinstance(variable, cst.Name | cst.Attribute) else ()
        return any(self._tree.is_inside(binding.node, loop) for binding in bindings)

    def written_between(self, first: cst.CSTNode, second: cst.CSTNode, node_type: type[N]) -> list[N]:
        """The nodes of a type in the statements between those of two nodes."""
        flow = self._model.variables
        return [
            node
            for node in self._tree.nodes(node_type, self._model.scopes.function_around(first))
            if self._model.cfg.is_written_before(first, node) and self._model.cfg.is_written_before(node, second)
        ]

    def _leads_within(
        self, loop: Loop, first: cst.CSTNode, second: cst.CSTNode, avoiding: Collection[cst.CSTNode]
    ) -> bool:
        return self._model.cfg.can_reach(first, second, [*avoiding, *map(start_of, self.loops_around(loop))])


def start_of(loop: Loop) -> cst.CSTNode:
    """What runs at the start of each iteration."""
    return loop.target if isinstance(loop, cst.For) else loop


def _is_remainder(node: cst.BaseExpression) -> bool:
    return isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Modulo)
