"""How often a piece of code runs within a loop."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.loops import Loop
from torchlint_rules.training._formulas import is_remainder

_APPLIERS = ("builtins.filter", "builtins.map")


def may_run_once(model: SemanticModel, node: cst.CSTNode, loop: Loop) -> bool:
    """Whether a condition may single out one iteration: `epoch == last`, but not `epoch % 5 == 0`."""

    def varies(expression: cst.BaseExpression) -> bool:
        return model.flow.depends_on(expression, lambda part: model.loops.is_bound_in(part, loop))

    def recurs(test: cst.BaseExpression) -> bool:
        return model.flow.depends_on(test, lambda part: is_remainder(part) and varies(part))

    tests = [test for test, _ in model.guards.around(node) if model.tree.is_inside(test, loop.body)]
    return any(map(varies, tests)) and not any(map(recurs, tests))


def runs_for_each_item(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether it is in a comprehension, or in a lambda that `filter` or `map` applies."""
    scope = model.scopes.around(node)
    return scope.is_comprehension or bool(model.call_to(model.tree.call_given(scope.node), _APPLIERS))
