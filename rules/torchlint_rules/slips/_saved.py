"""Which operation has saved the tensor that a write changes, to compute a gradient from it.

hidden = x.relu()       # saves its result
out = linear(hidden)    # saves its input
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.autograd import Effect, having
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.infer.nullness import Nullness
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules._disuse import stands_alone
from torchlint_rules._grad_mode import is_off_at, may_freeze
from torchlint_rules.slips._graphs import gets_gradient, has_graph
from torchlint_rules.slips._in_place import Write, layers_run_by, name_in_table, operation_in, shares_memory, viewed_by

_BUDGET = 200
_SWITCHES = ("True", "False", "None")


class Saved(NamedTuple):
    node: cst.Call
    by: str
    is_sure: bool


def saved_as_result(model: SemanticModel, write: Write) -> Saved | None:
    def earlier(place: Place) -> Iterator[Place]:
        yield from viewed_by(model, place)
        if isinstance(call := place.node, cst.Call) and not place.path and not operation_in(model, call):
            for layer in layers_run_by(model, place.then(call.func), -1):
                yield from _handed_on_by(model, layer, place, call)

    search = model.flow.backward(write.tensor, through=earlier, fields=False, budget=_BUDGET)
    for place in search:
        if not isinstance(call := place.node, cst.Call) or call is write.node:
            continue
        run = _names_run_by(model, place.then(call, ()), -1)
        savers = [name for name in run if name in having(Effect.SPLITS if place.path else Effect.SAVES_RESULT)]
        if not savers or not shares_memory(model, place) or not has_graph(model, place.then(call, ())):
            continue
        if place.path and place.label:
            continue  # A part is seldom contiguous, so `contiguous` or `reshape` has copied it.
        is_only_way = savers == run and all(_is_only_way(model, step) for step in place.trail())
        if not is_only_way and any(_may_be_told_apart(model, step, write) for step in place.trail()):
            continue
        if (savers != run and _is_one_of_a_list(model, call)) or _may_skip_last_round(model, place):
            continue
        if not gets_gradient(model, place):
            continue
        if not any(_is_ruled_out(model, step, write) for step in place.trail()) and (
            is_only_way or not any(_has_switches(model, step) for step in place.trail() if step is not place)
        ):
            is_trained = has_graph(model, place.then(call, ()), surely=True)
            # Filling items of what comes from no weight is how features and masks are prepared.
            if is_trained or not isinstance(write.node, cst.Subscript) or stands_alone(model, write.node):
                return Saved(call, savers[0].removesuffix("_"), is_only_way and is_trained)
    return None


def saved_as_input(model: SemanticModel, write: Write) -> Saved | None:
    variable = write.tensor
    for binding in model.variables.bindings(variable) if isinstance(variable, cst.Name) else ():
        for read in model.variables.uses(binding):
            if read is not variable and _runs_before(model, read, write) and (saved := _saver_of(model, read)):
                return saved
    return None


def _runs_before(model: SemanticModel, read: cst.BaseExpression, write: Write) -> bool:
    statement = model.tree.statement_of(write.node)
    if model.tree.is_inside(read, statement):
        return not isinstance(write.node, cst.Call) or model.tree.is_inside(read, write.node)
    assert isinstance(write.tensor, cst.Name)
    rebindings = [binding.node for binding in model.scopes.around(read).bindings.get(write.tensor.value, ())]
    is_rebound = any(model.tree.statement_of(node) is model.tree.statement_of(read) for node in rebindings)
    if is_rebound or any(_comes_between(model, read, node, write) for node in rebindings):
        return False
    return model.loops.follows(read, write.node, rebindings)


def _comes_between(model: SemanticModel, read: cst.BaseExpression, rebinding: cst.CSTNode, write: Write) -> bool:
    """With no test of its own. It may be in a loop, but a loop over layers is not empty."""
    conditions = set(model.guards.around(rebinding, early_exits=False))
    is_between = model.loops.follows(read, rebinding) and model.loops.follows(rebinding, write.node)
    is_apart = model.tree.statement_of(rebinding) is not model.tree.statement_of(write.node)
    return is_between and is_apart and conditions <= set(model.guards.around(write.node))


def _saver_of(model: SemanticModel, read: cst.BaseExpression) -> Saved | None:
    for place in model.flow.forward(read, callers=False, fields=False, budget=_BUDGET):
        file = model.file_of(place.node)
        method = file.tree.method_call_on(place.node)
        call = method[1] if method else file.tree.call_given(place.node)
        if place.path or call is None or not (method or call.args[0].value is place.node) or is_off_at(file, call):
            continue
        run = _names_run_by(model, place.then(call), 0)
        if not run or not having(Effect.SAVES_INPUT).issuperset(run):
            continue
        if place.frame and any(file.guards.around(call)):
            continue  # The helper's options may rule it out.
        is_weighted = all(f"torch.nn.{name}" in layers.WEIGHTED_LAYERS for name in run) and not may_freeze(file)
        if (is_weighted or has_graph(model, read, surely=True)) and gets_gradient(model, place.then(call)):
            return Saved(call, str(run[0]), place.frame is None)
    return None


def _names_run_by(model: SemanticModel, place: Place, end: int) -> list[str | None]:
    assert isinstance(place.node, cst.Call)
    if operation := operation_in(model, place.node):
        is_own_method = model.file_of(place.node).calls.callees(place.node).all
        return [] if is_own_method else [operation.name]
    return [name_in_table(layer) for layer in layers_run_by(model, place.then(place.node.func), end)]


def _handed_on_by(model: SemanticModel, layer: Instance, place: Place, call: cst.Call) -> Iterator[Place]:
    """Where a layer's result comes from: its input, or the `forward` of a module that ends a `Sequential`."""
    if name_in_table(layer) in having(Effect.SHARES_MEMORY) and call.args:
        yield place.then(call.args[0].value)
    elif layer.site and not model.file_of(call).calls.callees(call).all:
        for callee in model.file_of(layer.site).calls.targets(layer.site).all:
            results = model.file_of(callee.function).calls.returns(callee.function)
            yield from (Place(result, previous=place, label=place.label) for result in results if result)


def _is_only_way(model: SemanticModel, step: Place) -> bool:
    if step.frame and len(model.file_of(helper := step.frame.callee.function).calls.returns(helper)) > 1:
        return False
    if isinstance(step.node, cst.Call) and not operation_in(model, step.node):
        return len([*layers_run_by(model, step.then(step.node.func), -1)]) <= 1
    return len(model.file_of(step.node).bindings(step.node)) <= 1


def _is_ruled_out(model: SemanticModel, step: Place, write: Write) -> bool:
    """Whether it is on another branch than the write, or a later assignment replaces it whenever the write runs."""
    if not model.tree.has(step.node):
        return False
    read = step.previous.node if step.previous and step.binding else None
    for other in model.bindings(read) if read and model.tree.has(read) else ():
        if model.cfg.is_written_before(step.node, other.node):
            conditions = set(model.guards.around(other.node, early_exits=False)) - set(model.guards.around(step.node))
            if conditions and all(_holds_at(model, condition, write) for condition in conditions):
                return True
    return model.guards.exclude_each_other(step.node, write.node)


def _may_be_told_apart(model: SemanticModel, step: Place, write: Write) -> bool:
    """Whether it calls one of several of the project's modules, and a test before the write may ask which one ran."""
    if not isinstance(step.node, cst.Call) or not any(model.guards.around(write.node, early_exits=False)):
        return False
    return len({callee.function for callee in model.file_of(step.node).calls.callees(step.node).all}) > 1


def _is_one_of_a_list(model: SemanticModel, call: cst.Call) -> bool:
    """Of mixed layers in a container, the author knows which kind stands where."""
    return any(place.path for place in model.file_of(call).flow.backward(call.func, fields=False, budget=_BUDGET))


def _may_skip_last_round(model: SemanticModel, place: Place) -> bool:
    """Whether it runs under a test that changes from round to round of a loop, and its result is taken after that."""
    file = model.file_of(place.node)
    tests = (condition.test for condition in file.guards.around(place.node))
    variables = [name for test in tests for name in file.tree.walk(test, cst.Name)]
    return any(
        not file.tree.is_inside(step.node, loop)
        for loop in file.loops.loops_around(place.node)
        if any(file.loops.is_bound_in(variable, loop) for variable in variables)
        for step in place.trail()
        if file.tree.has(step.node)
    )


def _holds_at(model: SemanticModel, condition: Condition, write: Write) -> bool:
    if (none_test := condition.none_test()) and not none_test[1] and (name := nodes.dotted(none_test[0])):
        return model.analysis(Nullness).is_set_at(name, write.node)
    if condition.holds and nodes.last_name(condition.test) == "training":
        return True
    return condition.key() in {other.key() for other in model.guards.around(write.node)}


def _has_switches(model: SemanticModel, step: Place) -> bool:
    """Whether it calls a module that was built with an option such as `act=None` or `gate=True`, which pick a way."""
    called = layers_run_by(model, step.then(step.node.func), -1) if isinstance(step.node, cst.Call) else ()
    options = (option for layer in called if layer.site for option in layer.site.args)
    values = (option.value for option in options if nodes.last_name(option.keyword) != "bias")
    return any(isinstance(value, cst.Comparison) or nodes.dotted(value) in _SWITCHES for value in values)
