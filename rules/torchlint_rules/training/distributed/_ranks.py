"""Which values are a process's rank, and which conditions tell the ranks apart.

    def is_main():
        return not dist.is_initialized() or dist.get_rank() == 0
    if is_main():    # holds on the *first* side: on rank 0, and not on rank 1
        ...

The program is taken to run on several processes, so the constants that stand in for one process are passed over.
"""

import operator
from collections.abc import Callable, Collection, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import libcst as cst

from torchlint.api import CallSite, SemanticModel
from torchlint.knowledge import distributed
from torchlint.knowledge.distributed import Rank
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.syntax import nodes
from torchlint_rules.training._events import Event, Guard
from torchlint_rules.training.distributed._mentions import RankMentions, is_named_with, numbers_a_process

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


class RankSource(NamedTuple):
    place: Place
    rank: Rank | None
    """None if it may be either."""


class Ranks:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._sides: dict[object, Side | None] = {}

    def sources(self, start: Place) -> list[RankSource]:
        """Where a rank is read. Empty if the value may be anything but a rank or a constant."""
        found = []
        for end in self._ends(start) if self._may_involve_a_rank(start) else ():
            if source := self._as_source(end):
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
        return _side_with((False, True), holds) if self._as_source(end) else None

    def _outcomes(self, test: Place, comparison: cst.Comparison) -> tuple[bool, bool] | None:
        """On ranks 0 and 1, for a comparison of a rank with literals."""
        link, *others = comparison.comparisons
        rank, given, is_flipped = comparison.left, link.comparator, nodes.literal(comparison.left) is not ...
        if is_flipped:
            rank, given = given, rank
        is_remainder = isinstance(rank, cst.BinaryOperation) and isinstance(rank.operator, cst.Modulo)
        if is_remainder:
            rank = cst.ensure_type(rank, cst.BinaryOperation).left
        listed = (
            [item.value for item in given.elements] if isinstance(given, cst.List | cst.Tuple | cst.Set) else [given]
        )
        numbers = [
            int(text) if (text := nodes.string_value(item) or "").isdecimal() else nodes.number_value(item)
            for item in listed
        ]
        if others or not numbers or None in numbers or not self.sources(test.then(rank)):
            return None
        if isinstance(link.operator, cst.In | cst.NotIn):
            is_in = isinstance(link.operator, cst.In)
            return (0 in numbers) == is_in, (1 in numbers) == is_in
        if (compare := _COMPARISONS.get(type(link.operator))) is None:
            return None
        first, second = (compare(numbers[0], own) if is_flipped else compare(own, numbers[0]) for own in (0, 1))
        return first, second

    def _is_for_one_process(self, test: Place, holds: bool) -> bool:
        """Like `not dist.is_initialized()` and `rank == -1`."""
        if isinstance(test.node, cst.Comparison) and (outcomes := self._outcomes(test, test.node)):
            return holds not in outcomes
        if isinstance(test.node, cst.BooleanOperation):
            verdicts = (self._is_for_one_process(test.then(part), holds) for part in (test.node.left, test.node.right))
            return any(verdicts) if isinstance(test.node.operator, cst.And) == holds else all(verdicts)
        (part, *_) = Condition(test.node, holds).parts()
        is_negative = part.equality() is not None or not part.holds
        return is_negative and self.is_about_the_group(test.then(part.test))

    def is_about_the_group(self, test: Place) -> bool:
        """Whether it seems to ask if there are several processes."""
        return self.has_word(test, distributed.GROUP_WORDS)

    def may_differ(self, value: Place) -> bool:
        """Whether anything hints that it is not the same on all ranks."""
        for part in self.ingredients(value):
            home = self._model.file_of(part.node)
            if self.is_hint(part):
                return True
            tests = (test for test, _ in home.guards.around(part.node))
            if part.binding and any(self._is_spelled_with_rank(part.then(test)) for test in tests):
                return True
        return False

    def is_hint(self, place: Place) -> bool:
        """Whether it is a rank, or is named like something that depends on one."""
        return self._as_source(place) is not None or is_named_with(place.node, distributed.RANK_WORDS)

    def has_word(self, value: Place, words: Collection[str]) -> bool:
        return any(is_named_with(part.node, words) for part in self.ingredients(value))

    def _is_spelled_with_rank(self, test: Place) -> bool:
        tree = self._model.file_of(test.node).tree
        is_hinted = any(is_named_with(name, distributed.RANK_WORDS) for name in tree.walk(test.node, cst.Name))
        return is_hinted or self.side(test) is not None or self.side(test, holds=False) is not None

    def ingredients(self, value: Place) -> Iterator[Place]:
        start = Place(value.node, frame=value.frame)
        return iter(self._model.flow.backward(start, through=self._parts, callers=True, budget=_BUDGET))

    def _parts(self, place: Place) -> list[cst.BaseExpression]:
        """Those of a test, a sum or a text. What torch computes is the same on each rank, or meant to be."""
        home = self._model.file_of(place.node)
        match node := place.node:
            case cst.BinaryOperation() | cst.BooleanOperation():
                return [node.left, node.right]
            case cst.UnaryOperation():
                return [node.expression]
            case cst.Comparison():
                return [node.left, *(link.comparator for link in node.comparisons)]
            case cst.IfExp():
                return [node.test]
            case cst.Tuple() if not place.path:
                return [element.value for element in node.elements]
            case cst.FormattedString() | cst.ConcatenatedString():
                return [part.expression for part in home.tree.walk(node, cst.FormattedStringExpression)]
            case cst.Call() if not place.path and _builds_text_or_number(home, node):
                receivers = [node.func.value] if isinstance(node.func, cst.Attribute) else []
                return [*receivers, *(argument.value for argument in node.args)]
        return []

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

    def _as_source(self, place: Place) -> RankSource | None:
        home, node = self._model.file_of(place.node), place.node
        if (call := home.call_to(node, distributed.RANK_FUNCTIONS.keys())) and is_whole_group(
            home, call.value("group", 0)
        ):
            return RankSource(place, distributed.RANK_FUNCTIONS[call.qualified])
        if rank := distributed.RANK_VARIABLES.get(variable_read(home, node) or ""):
            return RankSource(place, rank)
        if isinstance(node, cst.Attribute) and node.attr.value in (*distributed.RANK_ATTRIBUTES, "rank"):
            return RankSource(place, distributed.RANK_ATTRIBUTES.get(node.attr.value))
        return RankSource(place, None) if numbers_a_process(home, node) else None


def is_whole_group(model: SemanticModel, group: cst.BaseExpression | None) -> bool:
    return group is None or nodes.is_none(group) or model.names.refers_to(group, distributed.WORLD)


def variable_read(model: SemanticModel, node: cst.CSTNode) -> str | None:
    """The name of the environment variable, for `os.environ["NAME"]` and its kin."""
    match node:
        case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=key))]) if nodes.string_value(key):
            return nodes.string_value(key) if model.names.refers_to(node.value, distributed.ENVIRONMENT) else None
    call = model.call_to(node, distributed.ENVIRONMENT_READERS)
    return nodes.string_value(call.value("key", 0)) if call else None


def _is_first_rank_flag(node: cst.BaseExpression) -> bool:
    member = node.func if isinstance(node, cst.Call) else node
    return isinstance(member, cst.Attribute) and member.attr.value in distributed.FIRST_RANK_FLAGS


def _builds_text_or_number(model: SemanticModel, call: cst.Call) -> bool:
    name = model.names.qualified(call.func) or ""
    is_method = not name and CallSite(call).name.rpartition(".")[2] in ("format", "join", "joinpath", "replace", "get")
    return is_method or name.startswith(("builtins.", "os.", "pathlib.", "posixpath."))


def _side_with(outcomes: tuple[bool, bool], holds: bool) -> Side | None:
    return None if outcomes[0] == outcomes[1] else Side.FIRST if outcomes[0] == holds else Side.OTHERS


def _agreed(sides: list[Side | None]) -> Side | None:
    return sides[0] if len(set(sides)) == 1 else None
