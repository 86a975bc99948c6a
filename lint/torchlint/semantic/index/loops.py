"""Which loops repeat a piece of code, and what can happen within one iteration or in the next.

    for batch in data:
        loss.backward()     # `step` follows it in the same iteration
        optimizer.step()    # `backward` comes after it only by the loop's back edge

These are may analyses over the control flow graph of one function.
"""

from bisect import bisect_left
from collections.abc import Collection
from functools import partial
from typing import TypeVar

import libcst as cst

from torchlint.semantic.index.cfg import ControlFlow
from torchlint.semantic.index.guards import Guards
from torchlint.semantic.index.use_def import UseDef
from torchlint.syntax.tree import SyntaxTree

Loop = cst.For | cst.While
_DEFINITIONS = (cst.FunctionDef, cst.Lambda, cst.ClassDef)
N = TypeVar("N", bound=cst.CSTNode)


class Loops:
    def __init__(self, tree: SyntaxTree, cfg: ControlFlow, variables: UseDef, guards: Guards) -> None:
        self._tree = tree
        self._cfg = cfg
        self._variables = variables
        self._guards = guards

    def loops_around(self, node: cst.CSTNode) -> list[Loop]:
        """Those of its own function, from the innermost outwards."""
        found = []
        for child, parent in self._tree.lineage(node):
            if type(parent) in _DEFINITIONS:
                break
            if (type(parent) is cst.For or type(parent) is cst.While) and child is parent.body:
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
            self._cfg.is_written_before(first, second)
            and self._cfg.can_reach(first, second, [*avoiding, start_of(loop)] if loop else avoiding)
            and not self._guards.exclude_each_other(first, second)
        )

    def can_go_on(self, node: cst.CSTNode, loop: Loop) -> bool:
        """Whether a loop around `node` can start another iteration after it."""
        return self._leads_within(loop, node, start_of(loop), ())

    def repeats(self, node: cst.CSTNode, loop: Loop, avoiding: Collection[cst.CSTNode]) -> bool:
        """Whether `node` can run again in the next iteration of `loop`, with none of `avoiding` in between."""
        start = start_of(loop)
        is_avoided = any(self._cfg.locate(barrier)[1] is self._cfg.locate(start)[1] for barrier in avoiding)
        legs = ((node, start), (start, node))
        return not is_avoided and all(self._leads_within(loop, first, second, avoiding) for first, second in legs)

    def is_bound_in(self, variable: cst.CSTNode, loop: Loop) -> bool:
        bindings = self._variables.bindings(variable) if isinstance(variable, cst.Name | cst.Attribute) else ()
        return any(self._tree.is_inside(binding.node, loop) for binding in bindings)

    def written_between(self, first: cst.CSTNode, second: cst.CSTNode, node_type: type[N]) -> list[N]:
        """The nodes of a type in the statements between those of two nodes."""
        found, precedes = self._tree.nodes(node_type), self._tree.precedes
        start, end = (bisect_left(found, True, key=partial(precedes, bound)) for bound in (first, second))
        is_before = self._cfg.is_written_before
        return [node for node in found[start:end] if is_before(first, node) and is_before(node, second)]

    def _leads_within(
        self, loop: Loop, first: cst.CSTNode, second: cst.CSTNode, avoiding: Collection[cst.CSTNode]
    ) -> bool:
        return self._cfg.can_reach(first, second, [*avoiding, *map(start_of, self.loops_around(loop))])


def start_of(loop: Loop) -> cst.CSTNode:
    """What runs at the start of each iteration."""
    return loop.target if isinstance(loop, cst.For) else loop
