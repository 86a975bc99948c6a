"""A loop over layers that forgets to chain them, so that only the last one counts.

for layer in self.layers:
    out = layer(x)    # each gets `x`, and its result is overwritten by the next
"""

from collections.abc import Iterator
from itertools import islice

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.scopes import Binding
from torchlint.syntax import nodes


def unchained_results(model: SemanticModel, function: cst.FunctionDef) -> Iterator[Binding]:
    """For each loop that only assigns a layer's result, the variable that code after it reads."""
    tree = model.tree
    if function.decorators or tree.mentions("register_forward_hook"):
        return  # Hooks may collect each layer's result, and a decorator may set them.
    for loop in tree.walk(function.body, cst.For, nested=False):
        step, *others = nodes.statements(loop.body)
        if others or not isinstance(step, cst.Assign) or not isinstance(step.value, cst.Call):
            continue
        results = model.scopes.bound_from(step.value)
        if any(not isinstance(result.node, cst.Name) or tree.named(result.name, step.value) for result in results):
            continue
        is_only_target = len(step.targets) == 1 and not tree.nodes(cst.Subscript, step.targets[0])
        calls = tree.nodes(cst.Call, step.value) if is_only_target else ()
        if any(_is_layer_of_the_round(model, call.func, loop) for call in calls):
            yield from islice(filter(model.variables.uses, results), 1)


def _is_layer_of_the_round(model: SemanticModel, callee: cst.BaseExpression, loop: cst.For) -> bool:
    """`layer` in a loop over layers, or `self.layers[index]` in one over their numbers."""
    if not isinstance(callee, cst.Name | cst.Subscript):
        return False
    chooser = callee.slice[0] if isinstance(callee, cst.Subscript) else callee
    is_chosen = any(model.loops.is_bound_in(word, loop) for word in model.tree.walk(chooser, cst.Name))
    return is_chosen and model.values.of(callee).is_module
