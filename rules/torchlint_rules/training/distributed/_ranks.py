"""Which values are a process's rank, and which conditions tell the ranks apart.

    def is_main():
        return not dist.is_initialized() or dist.get_rank() == 0
    if is_main():    # holds on the *first* side: on rank 0, and not on rank 1
        ...

The program is taken to run on several processes, so the constants that stand in for one process are passed over.
"""

import operator
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import distributed
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.syntax import nodes
from torchlint_rules.training._events import Event, Guard
from torchlint_rules.training._formulas import is_remainder
from torchlint_rules.training.distributed._hints import Hints
from torchlint_rules.training.distributed._mentions import RankMentions
from torchlint_rules.training.distributed._rank_sources import RankSource, rank_source

_BUDGET = 200
_CONVERSIONS = names("int str bool", "builtins.")
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    cst.Equal: operator.eq,
    cst.NotEqual: operator.ne,
    cst.LessThan: operator.lt,
    cst.LessThanEqual: operator.le,
    cst.GreaterThan: operator.gt,
    cst.GreaterThanEqual: operator.ge,
}


class Side(Enum):
    FIRST = auto()
    OTHERS = auto()

    @property
    def opposite(self) -> "Side":
        return Side.OTHERS if self is Side.FIRST else Side.FIRST


class Ranks:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._sides: dict[object, Side | None] = {}

    def sources(self, start: Place) -> list[RankSource]:
        """Where a rank is read. Empty if the value may be anything but a rank or a constant."""
        found = []
        for end in self._ends(start) if self._may_involve_a_rank(start) else ():
            if source := rank_source(self._model, end):
                found.append(source)
            elif nodes.literal(end.node) is ...:
                return []
        return found

    def side_of(self, guard: Guard) -> Side | None:
        """The ranks for which a condition can hold, if that isn't all."""
        return self.side(Place(guard.condition.test, frame=guard.test.frame), holds=guard.condition.holds)

    def sides_of(self, event: Event) -> set[Side]:
        return set(filter(None, map(self.side_of, event.guards)))

    def side(self, test: Place, *, holds: bool = True) -> Side | None:
        key = (test.node, test.frame, holds)
        if key not in self._sides:
            self._sides[key] = None  # For a flag that is computed from itself.
            if self._may_involve_a_rank(test):
                self._sides[key] = self._find_side(test, holds)
        return self._sides[key]

    def _may_involve_a_rank(self, value: Place) -> bool:
        return self._model.file_of(value.node).analysis(RankMentions).are_in(value.node)

    def _find_side(self, test: Place, holds: bool) -> Side | None:
        match node := test.node:
            case cst.UnaryOperation(operator=cst.Not()):
                return self.side(test.then(node.expression), holds=not holds)
            case cst.BooleanOperation():
                operands = [test.then(node.left), test.then(node.right)]
                if isinstance(node.operator, cst.And) == holds:
                    return next(filter(None, (self.side(operand, holds=holds) for operand in operands)), None)
                if not any(self.side(operand, holds=holds) for operand in operands):
                    return None
                possible = [operand for operand in operands if not self._is_for_one_process(operand, holds)]
                return _agreed([self.side(operand, holds=holds) for operand in possible])
            case cst.Comparison():
                outcomes = self._outcomes(test, node)
                return _side_with(outcomes, holds) if outcomes else None
        ends = [end for end in self._ends(test) if nodes.literal(end.node) is ...]
        return _agreed([self._side_at_source(end, holds) for end in ends])

    def _side_at_source(self, end: Place, holds: bool) -> Side | None:
        if isinstance(end.node, cst.Comparison | cst.BooleanOperation | cst.UnaryOperation):
            return self.side(end, holds=holds)
        if _is_first_rank_flag(end.node):
            return _side_with((True, False), holds)
        return _side_with((False, True), holds) if rank_source(self._model, end) else None

    def _outcomes(self, test: Place, comparison: cst.Comparison) -> tuple[bool, bool] | None:
        """On ranks 0 and 1, for a comparison of a rank with literals."""
        link, *others = comparison.comparisons
        is_flipped = nodes.literal(comparison.left) is not ...
        rank, given = (link.comparator, comparison.left) if is_flipped else (comparison.left, link.comparator)
        if isinstance(rank, cst.BinaryOperation) and is_remainder(rank):
            rank = rank.left
        numbers = _numbers_in(given)
        if others or not numbers or None in numbers or not self._is_rank(test.then(rank)):
            return None
        if isinstance(link.operator, cst.In | cst.NotIn):
            is_in = isinstance(link.operator, cst.In)
            return (0 in numbers) == is_in, (1 in numbers) == is_in
        if (compare := _COMPARISONS.get(type(link.operator))) is None:
            return None
        first, second = (compare(numbers[0], own) if is_flipped else compare(own, numbers[0]) for own in (0, 1))
        return first, second

    def _is_rank(self, value: Place) -> bool:
        """`args.rank` is one, however it was computed."""
        return rank_source(self._model, value) is not None or bool(self.sources(value))

    def _is_for_one_process(self, test: Place, holds: bool) -> bool:
        """Like `not dist.is_initialized()` and `rank == -1`."""
        if isinstance(test.node, cst.Comparison) and (outcomes := self._outcomes(test, test.node)):
            return holds not in outcomes
        if isinstance(test.node, cst.BooleanOperation):
            verdicts = (self._is_for_one_process(test.then(part), holds) for part in (test.node.left, test.node.right))
            return any(verdicts) if isinstance(test.node.operator, cst.And) == holds else all(verdicts)
        (part, *_) = Condition(test.node, holds).parts()
        is_negative = part.equality() is not None or not part.holds
        return is_negative and self._model.analysis(Hints).is_about_the_group(test.then(part.test))

    def _ends(self, start: Place) -> list[Place]:
        """Its sources, past conversions. A test is one, though `or` hands on an operand."""
        ends: list[Place] = []
        search = self._model.flow.backward(Place(start.node, frame=start.frame), callers=True, budget=_BUDGET)
        for place in search:
            if not place.path and isinstance(place.node, cst.BooleanOperation):
                ends.append(place)
                search.prune()
            elif conversion := self._converted(place):
                search.add(place.then(conversion))
        ends += (source.place for source in search.sources if not self._converted(source.place))
        stored = {step.node for end in ends for step in end.trail() if step is not end}
        # `args.rank` is also the parser's, whatever is stored in it later.
        ends = [end for end in ends if not (isinstance(end.node, cst.Attribute) and end.node in stored)]
        return ends if search.is_complete else [start]

    def _converted(self, place: Place) -> cst.BaseExpression | None:
        conversion = None if place.path else self._model.file_of(place.node).call_to(place.node, _CONVERSIONS)
        return conversion.value(None, 0) if conversion else None


def _is_first_rank_flag(node: cst.BaseExpression) -> bool:
    member = node.func if isinstance(node, cst.Call) else node
    return isinstance(member, cst.Attribute) and member.attr.value in distributed.FIRST_RANK_FLAGS


def _numbers_in(node: cst.BaseExpression) -> list[float | None]:
    """A literal, or each in a list. The environment gives its numbers as text."""
    if isinstance(node, cst.List | cst.Tuple | cst.Set):
        return [number for element in node.elements for number in _numbers_in(element.value)]
    text = nodes.string_value(node) or ""
    return [int(text) if text.isdecimal() else nodes.number_value(node)]


def _side_with(outcomes: tuple[bool, bool], holds: bool) -> Side | None:
    return None if outcomes[0] == outcomes[1] else Side.FIRST if outcomes[0] == holds else Side.OTHERS


def _agreed(sides: list[Side | None]) -> Side | None:
    return sides[0] if len(set(sides)) == 1 else None
