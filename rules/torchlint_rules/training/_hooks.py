"""The losses that a framework backpropagates for the user: those that a *hook*, such as `training_step`, returns."""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import frameworks
from torchlint.syntax import nodes

LOSS_HOOKS = frozenset(
    name for framework in frameworks.FRAMEWORKS for name, hook in framework.hooks.items() if hook.returns_loss
)


def returned_losses(model: SemanticModel, function: cst.CSTNode | None) -> list[cst.BaseExpression]:
    """Each result, or its entry "loss". Empty unless the function is such a hook."""
    if not isinstance(function, cst.FunctionDef) or function.name.value not in LOSS_HOOKS:
        return []
    method = model.classes.method(function)
    owners = filter(None, map(frameworks.hooked_by, method.owner.outside_bases if method else ()))
    if not any((hook := owner.hooks.get(function.name.value)) and hook.returns_loss for owner in owners):
        return []
    return [loss for result in model.calls.returns(function) if result for loss in _losses_in(result)]


def losses_of_hooks(model: SemanticModel) -> list[cst.BaseExpression]:
    """Those of the whole file."""
    definitions = (model.tree.parent(name) for hook in sorted(LOSS_HOOKS) for name in model.tree.named(hook))
    return [loss for function in definitions for loss in returned_losses(model, function)]


def _losses_in(result: cst.BaseExpression) -> list[cst.BaseExpression]:
    if not isinstance(result, cst.Dict):
        return [result]
    entries = (entry for entry in result.elements if isinstance(entry, cst.DictElement))
    return [entry.value for entry in entries if nodes.string_value(entry.key) == "loss"]
