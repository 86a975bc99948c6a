"""The conditions under which code runs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from torchlint.semantic.index.cfg import CfgNode
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_MOST_MENTIONS = 40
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
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._early_exits: dict[int, list[tuple[int, Condition]]] = {}
        self._positions: dict[int, int] = {}
        self._optional: dict[Binding, bool] = {}

    def around(self, node: cst.CSTNode, *, early_exits: bool = True) -> list[Condition]:
        """What is known to hold at `node`, from the branches around it and from earlier `return`s and `raise`s."""
        found: list[Condition] = []
        for child, parent in self._tree.lineage(node):
            if type(parent) not in _MAY_GUARD:  # Many times faster than failing each case below.
                continue
            match parent:
                case cst.If() | cst.IfExp() if child is not parent.test:
                    found += Condition(parent.test, child is parent.body).parts()
                case cst.While() if child is parent.body:
                    found += Condition(parent.test, True).parts()
                case cst.BooleanOperation() if child is parent.right:
                    found += Condition(parent.left, isinstance(parent.operator, cst.And)).parts()
                case cst.ListComp() | cst.SetComp() | cst.GeneratorExp() | cst.DictComp() if child is not parent.for_in:
                    found += (part for clause in parent.for_in.ifs for part in Condition(clause.test, True).parts())
                case cst.IndentedBlock() if early_exits:
                    found += self._exits_before(child, parent)
        return found

    def any_around(self, node: cst.CSTNode, accepts: Callable[[Condition], bool]) -> bool:
        """Whether a condition that `accepts` guards `node`, or every use in this file of the helper that holds it."""
        seen: set[int] = set()

        def is_guarded(place: cst.CSTNode) -> bool:
            if any(map(accepts, self.around(place))):
                return True
            function = self._model.scopes.function_around(place)
            if function is None or self._model.calls.is_entry(function):
                return False
            if id(function) in seen:
                return True
            seen.add(id(function))
            references = [
                use for use in self._model.calls.references(function) if not self._tree.is_inside(use, function)
            ]
            return bool(references) and all(map(is_guarded, references))

        return is_guarded(node)

    def mentions(self, node: cst.BaseExpression, accepts: Callable[[cst.BaseExpression], bool]) -> bool:
        """Whether an expression that `accepts` is a part of `node`, or of what its variables were assigned."""
        seen = {id(node)}
        pending = [node]
        while pending and len(seen) < _MOST_MENTIONS:
            for part in self._tree.walk(pending.pop(), cst.BaseExpression):  # type: ignore[type-abstract]
                if accepts(part):
                    return True
                if isinstance(part, cst.Name | cst.Attribute) and self._is_flag_like(part):
                    fresh = [each for each in self._model.origins(part) if each is not part and id(each) not in seen]
                    seen.update(map(id, fresh))
                    pending += fresh
        return False

    def exclude_each_other(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        """Whether they stand under opposite conditions whose variables haven't changed in between."""
        earlier = self.around(first, early_exits=False)
        later = {condition.key(): condition for condition in self.around(second)} if earlier else {}
        for condition in earlier:
            text, holds = condition.key()
            if (opposite := later.get((text, not holds))) and self._reads_the_same(condition.test, opposite.test):
                return True
            if any(self._differ(condition, other) for other in later.values()):
                return True
        return False

    def is_implied(self, first: cst.CSTNode, by: cst.CSTNode) -> bool:
        """Whether `first` stands under conditions, and all of them hold at `by` too."""
        needed = {condition.key() for condition in self.around(first, early_exits=False)}
        return bool(needed) and needed <= {condition.key() for condition in self.around(by)}

    def is_set_at(self, name: str, place: cst.CSTNode) -> bool:
        """Whether the variable or `self.x` called `name` is surely bound, and not None, at `place`."""
        flow = self._model.variables
        reaching = flow.reaching(name, place)
        if "." not in name and not reaching.complete:
            return False
        if any(self._rules_out_none(name, condition) for condition in self.around(place, early_exits=False)):
            return True
        is_optional = {each: self._may_be_none(each) for each in reaching.bindings}
        if "." not in name and not any(is_optional.values()):
            return True
        graph, end = self._model.cfg.locate(place)
        binders = {
            self._model.cfg.locate(each.node)[1]: each for each in is_optional if not isinstance(each.node, cst.Param)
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
            tests = (self._tree.parent(use) for use in self._model.variables.uses(binding))
            is_tested = any(isinstance(test, cst.Comparison) and Condition(test, True).none_test() for test in tests)
            values = self._model.values.of_binding(binding)
            is_made = binding.assigned is not None and values.is_tensor() and isinstance(binding.assigned, cst.Call)
            self._optional[binding] = Primitive.NONE in values or (is_tested and not is_made)
        return self._optional[binding]

    def _rules_out_none(self, name: str, condition: Condition) -> bool:
        if none_test := condition.none_test():
            return nodes.dotted(none_test[0]) == name and not none_test[1]
        type_test = self._model.call_to(condition.test, ("builtins.isinstance", "torch.is_tensor"))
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

    def _is_flag_like(self, variable: cst.Name | cst.Attribute) -> bool:
        """Whether a variable stands for a value of its own, not for the owner of an attribute or for a callee."""
        parent = self._tree.parent(variable)
        return not isinstance(parent, cst.Attribute | cst.Subscript | cst.Call) and self._model.scopes.is_read(variable)

    def _differ(self, first: Condition, second: Condition) -> bool:
        """Whether they say that one variable equals two different literals."""
        one, other = first.equality(), second.equality()
        if one is None or other is None or one[1] == other[1] or _spelling(one[0]) != _spelling(other[0]):
            return False
        return self._reads_the_same(one[0], other[0])

    def _reads_the_same(self, first: cst.BaseExpression, second: cst.BaseExpression) -> bool:
        pairs = zip(self._tree.walk(first, cst.Name), self._tree.walk(second, cst.Name), strict=False)
        bindings, is_self = self._model.variables.bindings, self._model.classes.class_of_self
        return all(
            bindings(one) == bindings(other) or (is_self(one) and is_self(other))
            for one, other in pairs
            if self._model.scopes.is_read(one)
        )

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


@lru_cache(maxsize=256)
def _spelling(node: cst.CSTNode) -> str:
    return nodes.dotted(node) or _PRINTER.code_for_node(node)


def _conditions_after(statement: cst.CSTNode | None) -> Iterator[Condition]:
    if isinstance(statement, cst.SimpleStatementLine):
        yield from (Condition(each.test, True) for each in statement.body if isinstance(each, cst.Assert))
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
