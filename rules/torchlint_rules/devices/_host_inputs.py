"""Arguments that the code itself takes to be on another device than the rest, as the lengths of sequences often are.

mask = make_mask(lengths.to(x.device))    # so `lengths` is not with `x`
shift = torch.arange(n) + lengths         # and this may well work
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Confidence
from torchlint.syntax import nodes
from torchlint_rules.devices._device_choices import device_argument
from torchlint_rules.devices._mismatch import Mismatch

_BUDGET = 60
_RESHAPES = ("unsqueeze", "view", "reshape", "long", "float")


def meets_a_host_input(model: SemanticModel, mismatch: Mismatch) -> bool:
    """Whether the partner is an argument, as it was given, of which some function on its way moves a copy."""
    if mismatch.partner is None:
        return False
    if _has_its_result_moved(model, mismatch):
        return True
    start = Place(mismatch.partner, frame=mismatch.frame)
    search = model.flow.backward(start, through=_viewed, callers=True, fields=False, budget=_BUDGET)
    return any(_is_moved_for_another_use(model.file_of(place.node), place.node) for place in search if not place.path)


def _has_its_result_moved(model: SemanticModel, mismatch: Mismatch) -> bool:
    """Whoever writes `(torch.arange(n) * step).cuda()` has a number in `step`, unless that is surely a tensor."""
    result, partner = mismatch.operation, mismatch.partner
    if not isinstance(result, cst.BinaryOperation) or partner is None or not model.tree.has(result):
        return False
    method = model.tree.method_call_on(result)
    while method and method[0] in _RESHAPES:
        method = model.tree.method_call_on(method[1])
    is_moved = method is not None and (method[0] == "cuda" or (method[0] == "to" and _names_a_device(method[1])))
    return is_moved and not model.values.of(partner, mismatch.frame).is_tensor(Confidence.PROVEN)


def _viewed(place: Place) -> list[cst.BaseExpression]:
    match place.node:
        case cst.Subscript(value=whole):
            return [whole]
        case cst.Call(func=cst.Attribute(value=whole, attr=method)) if method.value in _RESHAPES:
            return [whole]
    return []


def _is_moved_for_another_use(model: SemanticModel, read: cst.BaseExpression) -> bool:
    binding = model.variables.only_binding(read)
    if binding is None or not isinstance(binding.node, cst.Param) or binding.is_receiver:
        return False
    return binding in model.analysis(_moved_variables)


def _moved_variables(model: SemanticModel) -> set[Binding]:
    moves = (*model.tree.calls_named("cuda"), *filter(_names_a_device, model.tree.calls_named("to")))
    moved = (move.func.value for move in moves if isinstance(move.func, cst.Attribute))
    return {binding for read in moved if isinstance(read, cst.Name) for binding in model.variables.bindings(read)}


def _names_a_device(move: cst.Call) -> bool:
    return "device" in (nodes.last_name(device_argument(move)) or "")
