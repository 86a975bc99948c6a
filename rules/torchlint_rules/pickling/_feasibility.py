"""Rules out a flow path that the constant arguments of a helper never let a value take.

    def activation(name):
        return (lambda x: x) if name == "linear" else torch.relu
    self.act = activation("relu")    # value flow, which ignores conditions, brings the lambda here

A path is *feasible* unless a condition or a table's key on it is known to fail.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations, pairwise

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.writes import writes_of
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import NONE
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes

_TYPE_TESTS = ("builtins.isinstance", "builtins.callable", "inspect.isfunction")
_NO_FUNCTIONS = ("builtins.str", "torch.nn.Module")


def is_feasible(model: SemanticModel, path: Iterable[cst.CSTNode], functions: Collection[cst.CSTNode] = ()) -> bool:
    """`path` runs against the flow, from a use of the value to what makes it. Its nodes may be in any file.

    `functions` are those of its nodes that have a plain function, and nothing that only holds one.
    """
    frame: Frame | None = None
    wanted_key: object = ...
    for later, earlier in pairwise(path):
        home = model.file_of(earlier)
        if (key := _key_looked_up(home, earlier, later)) is not None:
            # Value flow has matched a literal key already.
            wanted_key = _constant(home, key, frame) if nodes.literal(key) is ... else ...
        elif isinstance(entry := home.tree.parent(earlier), cst.DictElement) and home.tree.parent(entry) is later:
            given_key = nodes.literal(entry.key)
            if ... not in (wanted_key, given_key) and wanted_key != given_key:
                return False
            wanted_key = ...
        elif not nodes.dotted(later) or (
            isinstance(earlier, cst.BaseExpression) and any(writes_of(home.tree, earlier))
        ):
            wanted_key = ...  # The next dict may not be the one that was asked.
        frame = _frame_of(model, earlier, later, frame)
        conditions = home.guards.around(earlier)
        if frame and any(_fails(home, condition, frame) for condition in conditions):
            return False
        if _contradict(home, conditions) or (earlier in functions and _is_no_function(home, earlier, conditions)):
            return False
    return True


def _contradict(home: SemanticModel, conditions: Sequence[Condition]) -> bool:
    """As in the last arm of `if pool: norm = build() if pool else identity`."""
    plain = [condition for condition in conditions if nodes.dotted(condition.test)]
    return any(
        first.holds != second.holds
        and nodes.dotted(first.test) == nodes.dotted(second.test)
        and home.bindings(first.test) == home.bindings(second.test)
        for first, second in combinations(plain, 2)
    )


def _is_no_function(home: SemanticModel, read: cst.CSTNode, conditions: Sequence[Condition]) -> bool:
    """Whether a test of a variable's type keeps functions from this read of it."""
    for test, holds in conditions if isinstance(read, cst.Name) else ():
        site = home.call_to(test, _TYPE_TESTS)
        subject, kind = (site.value(None, 0), site.value(None, 1)) if site else (None, None)
        if not isinstance(subject, cst.Name) or home.bindings(subject) != home.bindings(read):
            continue
        if (holds and home.names.qualified(kind) in _NO_FUNCTIONS) if kind else not holds:
            return True
    return False


def _key_looked_up(home: SemanticModel, table: cst.CSTNode, lookup: cst.CSTNode) -> cst.BaseExpression | None:
    match lookup:
        case cst.Subscript(value=owner, slice=[cst.SubscriptElement(slice=cst.Index(value=key))]) if owner is table:
            return key
        case cst.Call(args=[first, *_]) if home.tree.method_call_on(table) == ("get", lookup):
            return first.value
    return None


def _frame_of(model: SemanticModel, earlier: cst.CSTNode, later: cst.CSTNode, frame: Frame | None) -> Frame | None:
    """That of `earlier`, given that of `later`."""
    function = model.file_of(earlier).scopes.function_around(earlier)
    for callee in model.file_of(later).calls.callees(later).all if isinstance(later, cst.Call) else ():
        if callee.function is function and isinstance(later, cst.Call):
            return model.calls.enter(later, callee, frame)
    while frame and frame.callee.function is not function:
        frame = frame.caller
    return frame


def _fails(home: SemanticModel, condition: Condition, frame: Frame) -> bool:
    test = condition.test
    if isinstance(test, cst.BooleanOperation):  # `parts` has split the others, so one side is enough here.
        sides = (Condition(side, condition.holds) for side in (test.left, test.right))
        return all(any(_fails(home, part, frame) for part in side.parts()) for side in sides)
    if (asked := home.call_to(test, "builtins.callable")) and (subject := asked.value(None, 0)):
        return not condition.holds and bool(home.values.of(subject, frame).every(Callee))
    if (asked := home.call_to(test, "builtins.isinstance")) and (subject := asked.value(None, 0)):
        kind = asked.value(None, 1)
        is_no_function = condition.holds and kind is not None and home.names.qualified(kind) in _NO_FUNCTIONS
        return is_no_function and bool(home.values.of(subject, frame).every(Callee))
    outcome = _compared(home, test, frame) if isinstance(test, cst.Comparison) else _constant(home, test, frame)
    return outcome is not ... and bool(outcome) != condition.holds


def _compared(home: SemanticModel, test: cst.Comparison, frame: Frame) -> object:
    """`...` if the outcome is unknown."""
    operator, right = test.comparisons[0].operator, test.comparisons[0].comparator
    if isinstance(operator, cst.In | cst.NotIn) and isinstance(right, cst.Tuple | cst.List | cst.Set):
        choices = [_constant(home, element.value, frame) for element in right.elements]
    elif isinstance(operator, cst.Equal | cst.NotEqual | cst.Is | cst.IsNot):
        choices = [_constant(home, right, frame)]
    else:
        return ...
    left = _constant(home, test.left, frame)
    if len(test.comparisons) > 1 or ... in (left, *choices):
        return ...
    return (left in choices) == isinstance(operator, cst.In | cst.Equal | cst.Is)


def _constant(home: SemanticModel, node: cst.BaseExpression, frame: Frame | None) -> object:
    """`...` if it is none."""
    match node:
        case cst.Call(func=cst.Attribute(value=text, attr=cst.Name("lower" | "upper" as method)), args=[]):
            original = _constant(home, text, frame)
            return getattr(original, method)() if isinstance(original, str) else ...
    value = home.values.of(node, frame)
    # Outside a call, a parameter's None is only its default.
    if value == NONE and frame:
        return None
    return ... if value.literal is None else value.literal
