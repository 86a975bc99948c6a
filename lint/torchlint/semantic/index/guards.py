"""Path conditions: what is known to hold wherever a piece of code runs.

    if mask is None:
        return x
    if self.training and rate:      # here, `mask is None` is false
        x = drop(x)                 # and here `self.training` and `rate` are true as well

This is a must analysis, within one function. Two conditions are the same if they are written alike; nothing is proven
about them. A condition that it doesn't list may still hold.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import libcst as cst

from torchlint.semantic.index.scopes import Scopes
from torchlint.semantic.index.use_def import UseDef
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree

# Of a block's early exits, only this many of the first and of the nearest count. That keeps a long function linear.
_EXITS_AT_EACH_END = 16
_COMPREHENSIONS = (cst.ListComp, cst.SetComp, cst.GeneratorExp, cst.DictComp)
_MAY_GUARD = frozenset({cst.If, cst.IfExp, cst.While, cst.BooleanOperation, cst.IndentedBlock, *_COMPREHENSIONS})
_PRINTER = cst.Module([])


class Condition(NamedTuple):
    test: cst.BaseExpression
    holds: bool

    def parts(self) -> Iterator[Condition]:
        """What follows from it: both sides of a true `and` or a false `or`, with `not` taken off."""
        test = self.test
        if isinstance(test, cst.UnaryOperation) and isinstance(test.operator, cst.Not):
            yield from Condition(test.expression, not self.holds).parts()
        elif isinstance(test, cst.BooleanOperation) and isinstance(test.operator, cst.And) == self.holds:
            yield from Condition(test.left, self.holds).parts()
            yield from Condition(test.right, self.holds).parts()
        else:
            yield self

    def none_test(self) -> tuple[cst.BaseExpression, bool] | None:
        """For `x is None` and its kin: `x`, and whether it is None."""
        match self.test:
            case cst.Comparison(comparisons=[link]) if nodes.is_none(link.comparator):
                assert isinstance(self.test, cst.Comparison)
                return self.test.left, isinstance(link.operator, cst.Is | cst.Equal) == self.holds
        return None

    def equality(self) -> tuple[cst.BaseExpression, object] | None:
        """For a true `x == "literal"`: `x`, and the value."""
        match self.test:
            case cst.Comparison(left=left, comparisons=[link]):
                says_equal = isinstance(link.operator, cst.Equal if self.holds else cst.NotEqual)
                value = nodes.literal(link.comparator)
                return (left, value) if says_equal and value is not ... else None
        return None

    def key(self) -> tuple[str, bool]:
        """Equal for conditions that are written alike, and opposite in its second part for opposite ones."""
        if none_test := self.none_test():
            return f"{_spelling(none_test[0])} is None", none_test[1]
        return _spelling(self.test), self.holds


class Guards:
    def __init__(self, tree: SyntaxTree, scopes: Scopes, variables: UseDef) -> None:
        self._tree = tree
        self._scopes = scopes
        self._variables = variables
        self._around: dict[tuple[int, bool], tuple[Condition, ...]] = {}
        self._early_exits: dict[int, list[tuple[int, Condition]]] = {}
        self._positions: dict[int, int] = {}

    def around(self, node: cst.CSTNode, *, early_exits: bool = True) -> tuple[Condition, ...]:
        """What holds at `node`, innermost first: from the branches around it, and from earlier exits and assertions."""
        found = self._around.get((id(node), early_exits))
        if found is None:
            parent = self._tree.parent(node)
            found = () if parent is None else self.around(parent, early_exits=early_exits)
            if parent is not None and type(parent) in _MAY_GUARD:
                found = (*self._imposed(parent, node, early_exits), *found)
            self._around[id(node), early_exits] = found
        return found

    def exclude_each_other(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        """Whether they stand under opposite conditions whose variables haven't changed in between."""
        earlier = self.around(first, early_exits=False)
        later = self.around(second) if earlier else ()
        # What guards both can't tell them apart, and in a long chain of `elif` that is nearly all of it.
        shared = set(earlier) & set(later)
        own = {condition.key(): condition for condition in later if condition not in shared}
        equalities = [condition for condition in later if condition.equality()]
        for condition in earlier:
            text, holds = condition.key()
            if (opposite := own.get((text, not holds))) and self._reads_the_same(condition.test, opposite.test):
                return True
            if condition.equality() and any(self._differ(condition, other) for other in equalities):
                return True
        return False

    def is_implied(self, first: cst.CSTNode, by: cst.CSTNode) -> bool:
        """Whether `first` stands under conditions, and all of them hold at `by` too."""
        needed = {condition.key() for condition in self.around(first, early_exits=False)}
        return bool(needed) and needed <= {condition.key() for condition in self.around(by)}

    def _imposed(self, parent: cst.CSTNode, child: cst.CSTNode, early_exits: bool) -> Iterator[Condition]:
        match parent:
            case cst.If() | cst.IfExp() if child is not parent.test:
                yield from Condition(parent.test, child is parent.body).parts()
            case cst.While() if child is parent.body:
                yield from Condition(parent.test, True).parts()
            case cst.BooleanOperation() if child is parent.right:
                yield from Condition(parent.left, isinstance(parent.operator, cst.And)).parts()
            case cst.ListComp() | cst.SetComp() | cst.GeneratorExp() | cst.DictComp() if child is not parent.for_in:
                yield from (part for clause in parent.for_in.ifs for part in Condition(clause.test, True).parts())
            case cst.IndentedBlock() if early_exits:
                yield from self._exits_before(child, parent)

    def _differ(self, first: Condition, second: Condition) -> bool:
        """Whether they say that one variable equals two different literals."""
        one, other = first.equality(), second.equality()
        if one is None or other is None or one[1] == other[1] or _spelling(one[0]) != _spelling(other[0]):
            return False
        return self._reads_the_same(one[0], other[0])

    def _reads_the_same(self, first: cst.BaseExpression, second: cst.BaseExpression) -> bool:
        pairs = zip(self._tree.walk(first, cst.Name), self._tree.walk(second, cst.Name), strict=False)
        return all(self._is_same_variable(*pair) for pair in pairs if self._scopes.is_read(pair[0]))

    def _is_same_variable(self, first: cst.Name, second: cst.Name) -> bool:
        """The `self` of two methods counts as one."""
        ours, theirs = self._variables.bindings(first), self._variables.bindings(second)
        return ours == theirs or (bool(ours and theirs) and all(binding.is_receiver for binding in (*ours, *theirs)))

    def _exits_before(self, statement: cst.CSTNode, block: cst.IndentedBlock) -> list[Condition]:
        exits = self._exits_in(block)
        end = bisect_left(exits, self._positions[id(statement)], key=itemgetter(0)) if exits else 0
        first = min(end, _EXITS_AT_EACH_END)
        return [condition for _, condition in exits[:first] + exits[max(first, end - _EXITS_AT_EACH_END) : end]]

    def _exits_in(self, block: cst.IndentedBlock) -> list[tuple[int, Condition]]:
        if id(block) not in self._early_exits:
            self._positions.update({id(statement): index for index, statement in enumerate(block.body)})
            self._early_exits[id(block)] = [
                (index, part)
                for index, statement in enumerate(block.body)
                for condition in _conditions_after(statement)
                for part in condition.parts()
            ]
        return self._early_exits[id(block)]


@lru_cache(maxsize=4096)
def _spelling(node: cst.CSTNode) -> str:
    return nodes.dotted(node) or _PRINTER.code_for_node(node)


def _conditions_after(statement: cst.CSTNode | None) -> Iterator[Condition]:
    if isinstance(statement, cst.SimpleStatementLine):
        yield from (Condition(small.test, True) for small in statement.body if isinstance(small, cst.Assert))
    elif isinstance(statement, cst.If):
        if always_leaves(statement.body):
            yield Condition(statement.test, False)
            yield from _conditions_after(statement.orelse)
        elif isinstance(statement.orelse, cst.Else) and always_leaves(statement.orelse.body):
            yield Condition(statement.test, True)


def always_leaves(node: cst.CSTNode | None) -> bool:
    """Whether a block or statement ends in `return`, `raise`, `break` or `continue` on every path."""
    match node:
        case cst.IndentedBlock() | cst.SimpleStatementSuite():
            return any(map(always_leaves, nodes.statements(node)[-1:]))
        case cst.If():
            return always_leaves(node.body) and always_leaves(node.orelse)
        case cst.Else() | cst.With():
            return always_leaves(node.body)
    return isinstance(node, cst.Return | cst.Raise | cst.Break | cst.Continue)
