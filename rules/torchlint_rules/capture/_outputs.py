"""Whether a value goes into what captured code returns.

    peak = x.max().item()
    print(f"{peak}")    # this doesn't count, nor does an assertion, the test of a branch or a mere store
    return x / peak     # this does

It is a forward search, through value flow and through computations. At its limit the answer is no.
"""

from collections.abc import Hashable, Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint_rules.capture._captured import Recording
from torchlint_rules.capture._computations import consumer_of, runs_a_module, runs_only_helpers


class Outputs:
    """For the code of one recording. It remembers what each search shows about the places on its way."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._known: dict[Hashable, bool] = {}

    def are_fed_by(self, start: cst.BaseExpression) -> bool:
        recording, model = self._recording, self._recording.model
        search = model.flow.forward(start, through=recording.results, callers=False, fields=False)
        visited = []
        for place in search:
            function, known = recording.left_by(place), self._known.get(_key(place))
            if known or (function and recording.is_boundary(function)):
                self._known.update(dict.fromkeys(map(_key, place.trail()), True))
                return True
            visited.append(place)
            if known is False:
                search.prune()
            else:
                for result in _computed_from(model.file_of(place.node), place):
                    search.add(result)
        if search.is_complete:
            self._known.update(dict.fromkeys(map(_key, visited), False))
        return False


def _key(place: Place) -> Hashable:
    return place.node, place.path, place.frame


def _computed_from(model: SemanticModel, place: Place) -> Iterator[Place]:
    node, user = place.node, consumer_of(model.tree, place.node)
    results: list[cst.BaseExpression] = []
    match user:
        case cst.Call():
            if isinstance(user.func, cst.Attribute) and user.func.attr.value.endswith("_"):
                results += _reads_of(model, user.func.value)
            if runs_a_module(model, user) or not (runs_only_helpers(model, user) or model.flow.goes_on(node)):
                results.append(user)
        case cst.Subscript() | cst.Attribute() if user.value is node and place.path:
            pass
        case cst.Subscript() if getattr(model.tree.parent(user), "target", None) is user:
            results += _reads_of(model, user)
        case cst.Subscript() | cst.Attribute() | cst.BinaryOperation() | cst.UnaryOperation() | cst.Comparison():
            results.append(user)
        case cst.StarredElement() if not place.path and isinstance(
            outer := model.tree.parent(user), cst.BaseExpression
        ):
            results.append(outer)
        case cst.For() | cst.CompFor() if model.call_to(node, "builtins.range"):
            results += _repeated(model, user)
        case cst.For() | cst.CompFor() if not place.path:
            results += _reads_of(model, user.target)
        case cst.AugAssign():
            results += _reads_of(model, user.target)
        case cst.Assign() if not model.flow.goes_on(node) and not (place.path and _is_unpacked(user)):
            # A tensor is written into, or a list that `tolist` made is unpacked.
            results += (read for target in user.targets for read in _reads_of(model, target.target))
    return (place.then(result, ()) for result in results)


def _is_unpacked(assignment: cst.Assign) -> bool:
    return isinstance(assignment.targets[0].target, cst.Tuple | cst.List)


def _repeated(model: SemanticModel, loop: cst.For | cst.CompFor) -> Iterator[cst.BaseExpression]:
    """What a loop computes, since the value decides how often it runs."""
    if isinstance(loop, cst.CompFor):
        yield next(outer for outer in model.tree.ancestors(loop) if isinstance(outer, cst.BaseComp))
        return
    for statement in model.tree.walk(loop.body, cst.BaseSmallStatement, nested=False):  # type: ignore[type-abstract]
        if isinstance(statement, cst.Assign | cst.AugAssign):
            yield statement.value
        elif isinstance(statement, cst.Expr) and isinstance(statement.value, cst.Call):
            yield from (argument.value for argument in statement.value.args)


def _reads_of(model: SemanticModel, target: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    """The reads of the variables that writing to `target` sets or changes."""
    if isinstance(target, cst.Tuple | cst.List):
        yield from (read for element in target.elements for read in _reads_of(model, element.value))
    elif isinstance(target, cst.Subscript):
        yield from _reads_of(model, target.value)
    elif isinstance(target, cst.Name | cst.Attribute):
        own = model.scopes.binding_at(target)
        for binding in [own] if own else model.variables.bindings(target):
            yield from model.variables.uses(binding)
