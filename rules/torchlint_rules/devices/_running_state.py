"""Stores that build on what an attribute already holds, and so can't be what first moves it.

self.mean = 0.9 * self.mean + x.mean(0)    # fails unless `self.mean` is with `x` already
self.mean = self.mean.to(x.device)         # a move
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.operations import function_application
from torchlint_rules.devices._layers import is_weighted_layer

_AROUND_AN_ARGUMENT = (cst.Arg, cst.Element, cst.List, cst.Tuple)


def builds_on_itself(model: SemanticModel, store: Binding) -> bool:
    own = model.classes.own_attribute(store.node)
    if own is None or store.value is None:
        return False
    if store.kind is BindingKind.AUGMENTED:
        return True
    if any(model.tree.calls_named(move, store.value) for move in ("to", "cuda", "type", "type_as")):
        return False
    reads = [read for read in model.tree.attributes_named(own[1], store.value) if model.classes.own_attribute(read)]
    return bool(reads) and all(_is_an_operand(model, read) for read in reads)


def _is_an_operand(model: SemanticModel, read: cst.Attribute) -> bool:
    user = next(outer for outer in model.tree.ancestors(read) if not isinstance(outer, _AROUND_AN_ARGUMENT))
    if isinstance(user, cst.Call):
        return function_application(model, user) is not None or is_weighted_layer(model, user.func)
    return isinstance(user, cst.BinaryOperation)
