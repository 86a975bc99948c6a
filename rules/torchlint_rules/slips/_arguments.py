"""Whether the old value of an argument that `forward` changes in place may still be needed.

    residual = x
    x = self.block(x) + residual    # it is, if `block` changes `x`

With no caller in sight the write is mostly to the last layer's result or to a batch, which nothing else reads.
"""

from collections.abc import Iterator
from functools import partial

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.resolve.functions import Callee, call_method
from torchlint.syntax import nodes
from torchlint_rules._disuse import is_a_draft
from torchlint_rules.slips._in_place import Write, viewed_by
from torchlint_rules.slips._saved import saved_as_result

_BUDGET = 200
_MOST_CALLERS = 3
_DESCRIPTIONS = names("device dim dtype ndim shape size")


def is_still_needed(model: SemanticModel, parameter: Binding, write: Write) -> bool:
    aliases = (alias for alias in _names_of(model, write.tensor) if alias is not parameter)
    if any(model.loops.follows(write.node, read) for alias in aliases for read in _reads(model, alias)):
        return True
    # `x += y` is easily taken for `x = x + y`, but whoever spells `x.add_(y)` means it.
    return _callers_need(model, parameter, isinstance(write.node, cst.AugAssign), _MOST_CALLERS)


def _callers_need(model: SemanticModel, parameter: Binding, is_a_slip: bool, depth: int) -> bool:
    passings = _passings(model, parameter)
    if not passings:
        owner = model.tree.enclosing(parameter.node, cst.ClassDef)
        return is_a_slip and owner is not None and is_a_draft(model, owner)
    for passing in passings:
        variables = _names_of(model, passing.tensor)
        reads = (read for variable in variables for read in _reads(model, variable))
        if any(_may_come_after(model, passing, read) for read in reads) or saved_as_result(model, passing):
            return True
        if any(map(model.classes.own_attribute, model.origins(passing.tensor, through_attributes=False))):
            return True
        handed_on = (variable for variable in variables if depth and isinstance(variable.node, cst.Param))
        if any(_callers_need(model, variable, is_a_slip, depth - 1) for variable in handed_on):
            return True
    return False


def _passings(model: SemanticModel, parameter: Binding) -> list[Write]:
    """The calls in the file that give it a value. To the caller, each is a write."""
    function, param = parameter.scope.node, parameter.node
    assert isinstance(param, cst.Param) and isinstance(function, cst.FunctionDef | cst.Lambda)
    callers = dict([*model.calls.callers(function), *_calls_of_instances(model, function)])
    given = ((call, callee.argument_for(param, call)) for call, callee in callers.items())
    return [Write(call, argument) for call, argument in given if argument and argument is not param.default]


def _calls_of_instances(model: SemanticModel, forward: Function) -> Iterator[tuple[cst.Call, Callee]]:
    """The call graph misses them where the class is taken from a table, or the layer from a container."""
    method = model.classes.method(forward)
    definition = model.scopes.binding_at(method.owner.node) if method and method.owner.node else None
    callee = call_method(model, method.owner) if method else None
    if definition and callee and callee.function is forward:
        for construction in _calls_of(model, definition):
            yield from ((call, callee) for call in _calls_of(model, construction))


def _calls_of(model: SemanticModel, value: Binding | cst.Call) -> Iterator[cst.Call]:
    places = (place.node for place in model.flow.forward(value, budget=_BUDGET) if not place.path)
    return filter(None, (model.tree.call_of(node) for node in places if model.tree.has(node)))


def _names_of(model: SemanticModel, tensor: cst.BaseExpression) -> set[Binding]:
    """The variables of its function that have the same memory before it is read here."""
    function = model.scopes.function_around(tensor)
    search = model.flow.backward(tensor, through=partial(viewed_by, model), fields=False, budget=_BUDGET)
    here = (place.node for place in search if not place.path and model.tree.has(place.node))
    found = {binding for node in here if isinstance(node, cst.Name) for binding in model.bindings(node)}
    earlier = (read for binding in found for read in model.reads(binding) if model.tree.precedes(read, tensor))
    found |= {alias for read in earlier for alias in model.scopes.bound_from(read) if alias.assigned}
    return {binding for binding in found if binding.scope.node is function and not binding.is_receiver}


def _reads(model: SemanticModel, variable: Binding) -> list[cst.BaseExpression]:
    return [read for read in model.reads(variable) if nodes.last_name(model.tree.parent(read)) not in _DESCRIPTIONS]


def _may_come_after(model: SemanticModel, passing: Write, read: cst.BaseExpression) -> bool:
    """Further down in the same round of a loop, or as the same argument in the next."""
    tree, loops = model.tree, model.loops.loops_around(passing.node)
    if tree.is_inside(read, passing.node):
        return bool(loops) and not model.loops.is_bound_in(read, loops[0])
    is_later = tree.precedes(passing.node, read) and all(tree.is_inside(read, loop) for loop in loops)
    return is_later and not model.guards.exclude_each_other(passing.node, read)
