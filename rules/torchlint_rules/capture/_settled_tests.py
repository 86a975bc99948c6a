"""Branches that captured code never takes, since every call gives a parameter the same constant.

    def resample(x, speed=1):
        if speed != 1: ...    # dead, if no captured call passes `speed`

This is a must analysis, of tests that compare a variable with a literal or ask for its truth.
"""

import libcst as cst

from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.scopes import Function
from torchlint.syntax import nodes
from torchlint_rules.capture._captured import Recording


def is_dead(recording: Recording, node: cst.CSTNode) -> bool:
    """Whether it is in such a branch, or in a helper that only such branches call."""
    return recording.capture is not None and _is_dead(recording, node, set())


def _is_dead(recording: Recording, node: cst.CSTNode, seen: set[Function]) -> bool:
    home = recording.model.file_of(node)
    if any(_outcome(recording, condition) is (not condition.holds) for condition in home.guards.around(node)):
        return True
    function = home.scopes.function_around(node)
    if function is None or function in recording.roots or not (calls := recording.callers.get(function)):
        return False
    is_new = function not in seen
    seen.add(function)
    return not is_new or all(_is_dead(recording, call, seen) for call in calls)


def _outcome(recording: Recording, condition: Condition) -> bool | None:
    match condition.test:
        case cst.Name() as flag:
            given = _constant(recording, flag, set())
            return None if given is ... else bool(given)
        case cst.Comparison(left=cst.Name() as left, comparisons=[link]):
            given, other = _constant(recording, left, set()), nodes.literal(link.comparator)
            if given is not ... and other is not ... and isinstance(link.operator, cst.Equal | cst.NotEqual):
                return (given == other) is isinstance(link.operator, cst.Equal)
            if given is not ... and other is None and isinstance(link.operator, cst.Is | cst.IsNot):
                return (given is None) is isinstance(link.operator, cst.Is)
    return None


def _constant(recording: Recording, node: cst.BaseExpression, seen: set[cst.CSTNode]) -> object:
    """`...` if it may have several values."""
    binding = recording.model.file_of(node).variables.only_binding(node)
    if binding is None or not isinstance(binding.node, cst.Param) or binding.node in seen:
        return nodes.literal(node)
    function, param = binding.scope.node, binding.node
    if function in recording.roots or not isinstance(function, cst.FunctionDef):
        literal = recording.example[binding].literal if binding in recording.example else None
        return ... if literal is None else literal
    arguments = (callee.argument_for(param, call) for call, callee in recording.callers.get(function, {}).items())
    given = {_constant(recording, argument, seen | {param}) if argument else ... for argument in arguments}
    return given.pop() if len(given) == 1 else ...
