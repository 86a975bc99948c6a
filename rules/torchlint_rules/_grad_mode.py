"""Whether autograd records what a piece of code does.

with torch.no_grad():                   # gradients are off in here
with torch.set_grad_enabled(training):  # they may be off, as in any function with a decorator
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import frameworks, training
from torchlint.knowledge.tables import names

_SWITCHES = names("no_grad inference_mode set_grad_enabled")
_FREEZERS = names("requires_grad_ freeze set_grad_enabled")
_PLAIN_DECORATORS = names("staticmethod classmethod property", "builtins.")


def contexts_around(model: SemanticModel, node: cst.CSTNode) -> Iterator[cst.BaseExpression]:
    """The items of the `with` statements around a node, and the decorators of its function."""
    for outer in model.tree.ancestors(node):
        if type(outer) is cst.With:
            yield from (item.item for item in outer.items)
        elif type(outer) is cst.FunctionDef:
            yield from (applied.decorator for applied in outer.decorators)
            return


def is_off_at(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether it stands under `no_grad` or its kin, in its own function."""
    return any(_turns_off(model, context) for context in contexts_around(model, node))


def may_be_off_at(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether a `with` statement or a decorator around it may switch gradients off."""
    for outer in model.tree.ancestors(node):
        if type(outer) is cst.FunctionDef:
            if any(model.names.qualified(applied.decorator) not in _PLAIN_DECORATORS for applied in outer.decorators):
                return True
        elif type(outer) is cst.With and any(_may_turn_off(model, item.item) for item in outer.items):
            return True
    return False


def is_in_training(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether the function or script around it runs a backward pass, or has a framework run one."""
    function, method = model.scopes.function_around(node), model.classes.module_method_around(node)
    hook = frameworks.LIGHTNING.hooks.get(method.name) if method else None
    passes = model.tree.calls_named("backward", function)
    return bool(hook and hook.has_gradients) or any(model.scopes.function_around(call) is function for call in passes)


def may_freeze(model: SemanticModel, within: cst.CSTNode | None = None) -> bool:
    """Whether the file, or a part of it, may stop some weights from being trained."""
    stores = filter(model.scopes.binding_at, model.tree.attributes_named("requires_grad", within))
    return any(stores) or any(model.tree.named(word, within) for word in _FREEZERS)


def _turns_off(model: SemanticModel, context: cst.BaseExpression) -> bool:
    if switch := model.call_to(context, "torch.set_grad_enabled"):
        mode = switch.value("mode", 0)
        return mode is not None and model.values.of(mode).literal is False
    return model.names.refers_to(context.func if isinstance(context, cst.Call) else context, *training.NO_GRAD)


def _may_turn_off(model: SemanticModel, context: cst.BaseExpression) -> bool:
    def is_switch(part: cst.BaseExpression) -> bool:
        return not _SWITCHES.isdisjoint(model.names.last_parts(part))

    return model.flow.depends_on(context.func if isinstance(context, cst.Call) else context, is_switch)
