"""The functions that a call may run, where `Calls.target` can't name one in this file."""

from __future__ import annotations

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes

_MOST_CLASSES = 4


def receivers_of(model: SemanticModel, call: cst.Call) -> list[tuple[SemanticModel, Callee]]:
    """A function in another file, or the `forward` of each class that a layer may have. Empty unless all are known."""
    if model.calls.local_target(call.func):
        return []
    callees = model.calls.callees(call)
    is_known = callees.is_complete and len(callees.all) <= _MOST_CLASSES
    usable = (callee for callee in callees.all if is_known and callee.gives_result and _accepts(callee, call))
    return [(model.file_of(callee.function), callee) for callee in usable]


def may_reach_any(model: SemanticModel, call: cst.Call) -> bool:
    """Whether nothing at the call, such as an index or a test, picks among the classes that its layer may have."""
    if not all(each.none_test() for each in model.guards.around(call)):
        return False
    binding = model.variables.only_binding(call.func)
    if binding and binding.kind is BindingKind.ITERATION:
        source = binding.value
        if site := model.call_to(source, "builtins.enumerate"):
            return len(binding.path) == 1 and nodes.dotted(site.value("iterable", 0)) is not None
        return not binding.path and nodes.dotted(source) is not None
    return all(isinstance(each, cst.Call) or nodes.is_none(each) for each in model.origins(call.func))


def is_some_torch_layer(model: SemanticModel, callee: cst.BaseExpression) -> bool:
    """Whether it is built from a class that is chosen as the code runs: `getattr(nn, kind)`, or one of two RNNs."""
    creations = model.origins(callee) if model.classes.own_attribute(callee) else [callee]
    if not all(isinstance(each, cst.Call) for each in creations):
        return False
    for cls in (cls for each in creations for cls in model.origins(cst.ensure_type(each, cst.Call).func)):
        site = model.call_to(cls, "builtins.getattr")
        name = model.names.qualified(site.positional[0].value if site and site.positional else cls)
        if not (name == "torch.nn" if site else name in layers.WEIGHTED_LAYERS):
            return False
    return bool(creations)


def _accepts(callee: Callee, call: cst.Call) -> bool:
    is_variadic = any(param.star for param in nodes.parameters(callee.function))
    return is_variadic or all(argument.star or callee.parameter_for(argument, call) for argument in call.args)
