"""Branches on what an object was told when it was built, and which stays the same for all its calls.

def __init__(self, mode): self.mode = mode
def forward(self, x):
    if self.mode == "noisy": ...    # nothing need ever choose this
    else: ...                       # and no one object runs both
"""

from collections.abc import Callable

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.guards import Condition


def needs_a_setting(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether it runs only in such branches, of its own method or of all that call it."""
    return model.calls.is_only_reached_by(node, model.analysis(_test_for_a_setting))


def _test_for_a_setting(model: SemanticModel) -> Callable[[cst.CSTNode], bool]:
    """One for the file, since the call graph remembers its answers by the test."""
    return lambda use: bool(_settings_around(model, use))


def are_for_other_settings(model: SemanticModel, first: cst.CSTNode, second: cst.CSTNode) -> bool:
    """Whether two places in one class stand under opposite tests of a setting."""
    tree = model.tree
    if not tree.has(second) or tree.enclosing(first, cst.ClassDef) is not tree.enclosing(second, cst.ClassDef):
        return False
    opposites = {Condition(test, not holds).key() for test, holds in _settings_around(model, first)}
    return any(condition.key() in opposites for condition in model.guards.around(second))


def _settings_around(model: SemanticModel, node: cst.CSTNode) -> list[Condition]:
    return [guard for guard in model.guards.around(node, early_exits=False) if _tests_a_setting(model, guard.test)]


def _tests_a_setting(model: SemanticModel, test: cst.BaseExpression) -> bool:
    """A flag, or a comparison with a constant, of what only `__init__` stores."""
    classes = model.classes
    subject = test.left if isinstance(test, cst.Comparison) else test
    own = classes.own_attribute(subject)
    if own is None and isinstance(subject, cst.Attribute) and not model.values.of(subject.value).tensor:
        own = classes.own_attribute(subject.value)  # As in `self.config.is_noisy`.
    stores = classes.stores(*own) if own else []
    variables = (binding for name in model.tree.nodes(cst.Name, test) for binding in model.bindings(name))
    if not stores or any(binding.scope.parent and not binding.is_receiver for binding in variables):
        return False
    return all(getattr(classes.method_around(store.node), "name", None) == "__init__" for store in stores)
