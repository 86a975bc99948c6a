"""Finds the results of a module's weights that its `forward` keeps together with their autograd graph.

    self.gram = self.points @ self.points.t()    # `copy.deepcopy` refuses a tensor that is no leaf

What is computed from an input is left out: such a tensor is mostly kept for its graph, as an auxiliary loss is.
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import pickling
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.syntax import nodes


def keeps_a_graph(model: SemanticModel, store: Binding) -> bool:
    """For an assignment to `self.x`."""
    method = model.classes.module_method_around(store.node)
    own = model.classes.own_attribute(store.node)
    if method is None or own is None or method.name == "__init__" or store.assigned is None:
        return False
    if not model.in_forward(store.node):
        return False
    if own[0].defines(pickling.DEEPCOPY, *pickling.STATE_HOOKS) or _reads_an_input(model, store.assigned):
        return False
    tensor = model.values.of(store.assigned).tensor
    return (
        tensor is not None
        and tensor.requires_grad is True
        and not tensor.is_parameter
        and not any(_runs_without_gradients(model, origin) for origin in model.origins(store.assigned))
        and not any(_is_a_reset(model, other) for other in model.classes.mentions(*own))
    )


def _reads_an_input(model: SemanticModel, value: cst.BaseExpression) -> bool:
    pending = [value]
    for expression in pending:
        parts = model.tree.nodes(cst.BaseExpression, expression)  # type: ignore[type-abstract]
        for variable in (
            part for part in parts if isinstance(part, cst.Name | cst.Attribute) and model.scopes.is_read(part)
        ):
            for binding in model.bindings(variable):
                if (
                    binding.kind is BindingKind.PARAMETER
                    and not binding.is_receiver
                    and not _is_in_init(model, binding.node)
                ):
                    return True
                if binding.value and binding.value not in pending:
                    pending.append(binding.value)
    return False


def _is_a_reset(model: SemanticModel, mention: cst.Attribute) -> bool:
    """Whether it drops the tensor again, after `__init__`."""
    store = model.scopes.binding_at(mention)
    is_deleted = isinstance(model.tree.statement_of(mention), cst.Del)
    return is_deleted or bool(store and nodes.is_none(store.assigned) and not _is_in_init(model, mention))


def _is_in_init(model: SemanticModel, node: cst.CSTNode) -> bool:
    function = model.tree.enclosing(node, cst.FunctionDef)
    return function is not None and function.name.value == "__init__"


def _runs_without_gradients(model: SemanticModel, node: cst.CSTNode) -> bool:
    def is_switched_off(place: cst.CSTNode) -> bool:
        heads: list[cst.CSTNode] = []
        for outer in model.tree.ancestors(place):
            heads += outer.items if isinstance(outer, cst.With) else getattr(outer, "decorators", ())
        return any(model.tree.named(word, head) for head in heads for word in pickling.GRADIENT_SWITCHES)

    return model.calls.is_only_reached_by(node, is_switched_off)
