"""Follows a model's *live state*, the tensors that `state_dict()` shares with it, to where it is put aside.

    state = model.state_dict()
    best = {key: value.detach() for key, value in state.items()}    # a new dict, of the same storage

The value that is searched for is a tensor of the model, which starts as an entry of the call's result. So any shallow
copy passes it on, and `clone`, `deepcopy` or `cpu`, which copies on a GPU, ends the search. This is a may analysis.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import takewhile
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.index.writes import ANY_ENTRY, KeyKind, key_read_by, writes_into, writes_of
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.functions import named_function
from torchlint.semantic.summaries.results import holds_for_a_callee
from torchlint.syntax import nodes
from torchlint_rules.pickling._feasibility import is_feasible
from torchlint_rules.pickling._imported import ImportedValues
from torchlint_rules.pickling._rankings import may_be_an_ordering, may_rank, rankings_around

_STATE_DICT = "state_dict"
_SHALLOW_COPIES = names("builtins.dict collections.OrderedDict copy.copy")
_TYPE_TESTS = names("isinstance is_tensor hasattr type")


class StateStore(NamedTuple):
    """An assignment of live state, or a call such as `append`. It may be in any file."""

    target: cst.BaseExpression
    attribute: str | None
    """The one that `setattr` sets on the target."""
    value: Place
    owner: cst.BaseExpression
    """The object whose `state_dict()` it is."""

    def stays_live(self, model: SemanticModel) -> bool:
        """Whether the state can get here, and nothing is then seen to replace its tensors by copies."""
        binding = model.file_of(self.target).scopes.binding_at(self.target)
        aliases = model.flow.forward(binding, callers=False, fields=False) if binding else ()
        if any(_is_refilled(model.file_of(alias.node), alias.node) for alias in aliases if not alias.path):
            return False
        return is_feasible(model, [place.node for place in self.value.trail() if place.path or place.previous])

    def view_in(self, model: SemanticModel) -> "LiveView":
        """In the last statement of this file's own code that the state passes."""
        trail = list(self.value.trail())
        last = next(place for place in trail if place.frame is None and model.tree.has(place.node))
        statement = model.tree.statement_of(last.node)
        inside = [place for place in trail[::-1] if place.frame is None and model.tree.is_inside(place.node, statement)]
        return _view(model, inside)


class LiveView(NamedTuple):
    expression: cst.BaseExpression
    """The part of a statement that has the live state, with any shallow copying."""
    core: cst.BaseExpression | None
    """The same without the copying. None for a call that takes the state and stores it out of sight."""


def stores_of_live_state(model: SemanticModel) -> Iterator[StateStore]:
    for start, owner in _state_dicts(model):
        stores = _stores_from(model, start, owner)
        if stores and _shares_storage(model.file_of(owner), owner, start.frame):
            yield from stores


def _state_dicts(model: SemanticModel) -> Iterator[tuple[Place, cst.BaseExpression]]:
    """With their receivers: the calls in this file, and those in the imported helpers of code that compares scores."""
    tree = model.tree
    for method in filter(model.scopes.is_read, tree.attributes_named(_STATE_DICT)):
        aliases = [method] if tree.call_of(method) else (at.node for at in model.flow.forward(method) if not at.path)
        calls = filter(None, map(tree.call_of, aliases))
        yield from ((Place(call, (ANY_ENTRY,)), method.value) for call in calls)
    for call in _imported_calls_for_the_best(model):
        for effect in model.summaries.effects_of([call]).in_order:
            called = effect.call.func
            if effect.frame and isinstance(called, cst.Attribute) and called.attr.value == _STATE_DICT:
                yield Place(effect.call, (ANY_ENTRY,), effect.frame, previous=Place(call)), called.value


def _imported_calls_for_the_best(model: SemanticModel) -> Iterator[cst.Call]:
    """Those that run only in a better round, or whose result is assigned there."""
    tree, scopes = model.tree, model.scopes
    if not model.uses_torch and not any(map(tree.attributes_named, ("train", "eval", "load_state_dict"))):
        return
    branches = [at for at in tree.nodes(cst.If) if may_be_an_ordering(model, at) and _is_in_a_round(model, at)]
    ranks = cache(partial(may_rank, model))
    for call in model.analysis(ImportedValues).calls_in({scopes.function_around(at) or tree.module for at in branches}):
        reads = (read for binding in scopes.bound_from(call) for read in model.variables.uses(binding))
        kept = (read for read in reads if isinstance(tree.statement_of(read), cst.Assign | cst.AnnAssign))
        inside = [node for node in (call, *kept) if any(tree.is_inside(node, at) and ranks(at) for at in branches)]
        may_matter = inside and model.fact(call.func, _may_take_a_state) is not False
        if may_matter and any(rankings_around(model, node) for node in inside):
            yield call


def _may_take_a_state(home: SemanticModel, name: str) -> bool | None:
    return holds_for_a_callee(home, name, _speaks_of_a_state)


def _speaks_of_a_state(home: SemanticModel, function: Function) -> bool:
    """Itself, or in a helper that it calls by name."""

    def is_named_outright(call: cst.Call, _: Frame | None) -> bool:
        file = home.file_of(call)
        own = file.classes.own_attribute(call.func)
        return own[0].defines(own[1]) if own else named_function(file, call.func) is not None

    effects = home.summaries.effects_within(function.body, enters=is_named_outright)
    return not effects.is_complete or any(nodes.last_name(at.call.func) == _STATE_DICT for at in effects.in_order)


def _is_in_a_round(model: SemanticModel, branch: cst.If) -> bool:
    """Whether a loop repeats it, or it keeps something for the next call of its method."""
    if model.loops.loops_around(branch):
        return True
    function = model.scopes.function_around(branch)
    is_method = isinstance(function, cst.FunctionDef) and function.name.value != "__init__"
    return is_method and any(
        isinstance(at.target, cst.Attribute) for at in model.tree.nodes(cst.AssignTarget, branch.body)
    )


def _shares_storage(home: SemanticModel, owner: cst.BaseExpression, frame: Frame | None) -> bool:
    """A module's and an optimizer's state does. A scheduler's is numbers, and a class's own method may copy."""
    instance = home.values.of(owner, frame).only(Instance)
    if instance is None or instance.cls is None:
        return True
    is_optimizer = instance.name.startswith("torch.optim.") and "lr_scheduler" not in instance.name
    is_stateless = instance.name.startswith("torch.") and not (instance.is_module or is_optimizer)
    return not is_stateless and not instance.cls.defines(_STATE_DICT)


def _stores_from(model: SemanticModel, start: Place, owner: cst.BaseExpression) -> list[StateStore]:
    search = model.flow.forward(
        start, through=lambda place: _same_storage(model, place), skip=lambda place: _may_be_copied(model, place)
    )
    found = []
    for place in search:
        tree = model.file_of(place.node).tree
        for container, write in writes_of(tree, place.node):
            item = tree.parent(container)
            attribute = str(write.key.name) if write.key.kind is KeyKind.FIELD else None
            found.append(StateStore(item if isinstance(item, cst.Subscript) else container, attribute, place, owner))
    found += (
        StateStore(target, None, place, owner)
        for binding, path, place in search.stores
        if path and binding.kind is BindingKind.ASSIGNMENT and binding.value is place.node
        if isinstance(target := binding.node, cst.BaseExpression)
    )
    return found


def _same_storage(model: SemanticModel, place: Place) -> Iterator[cst.BaseExpression]:
    tree = model.file_of(place.node).tree
    member = tree.parent(place.node)
    if place.path or not isinstance(member, cst.Attribute):
        return
    if member.attr.value == "data":
        yield member
    elif member.attr.value == "detach" and (call := tree.call_of(member)):
        yield call


def _may_be_copied(model: SemanticModel, place: Place) -> bool:
    """Whether what gets here is likely to be a copy, or an entry that is no tensor."""
    home, node = model.file_of(place.node), place.node
    if not place.path:
        key = key_read_by(node) if isinstance(node, cst.Subscript) else None
        if (key and key.name is not None) or isinstance(node, cst.IfExp):
            return True
    if not isinstance(node, cst.Name | cst.Attribute) or place.binding is None:
        return False
    others = (binding for binding in home.variables.bindings(node) if binding is not place.binding)
    return (
        model.file_of(place.binding.node).analysis(_Refills).has(place.binding)
        or any(binding.value and _mentions(home, binding.value, node) for binding in others)
        or any(
            _tests_the_type(home, condition.test, node) for condition in home.guards.around(node) if not condition.holds
        )
    )


def _mentions(home: SemanticModel, code: cst.CSTNode, variable: cst.BaseExpression) -> bool:
    return nodes.dotted(variable) in map(nodes.dotted, home.tree.walk(code, type(variable)))


def _tests_the_type(home: SemanticModel, test: cst.BaseExpression, variable: cst.BaseExpression) -> bool:
    """As in a helper that clones tensors and dicts, and returns anything else as it is."""
    calls = home.tree.walk(test, cst.Call)
    return any(nodes.last_name(call.func) in _TYPE_TESTS and _mentions(home, call, variable) for call in calls)


class _Refills:
    def __init__(self, home: SemanticModel) -> None:
        self._home = home
        self._answers: dict[Binding, bool] = {}

    def has(self, binding: Binding) -> bool:
        if binding not in self._answers:
            self._answers[binding] = any(_is_refilled(self._home, use) for use in self._home.variables.uses(binding))
        return self._answers[binding]


def _is_refilled(home: SemanticModel, state: cst.BaseExpression) -> bool:
    """Whether the code around it replaces its entries, as in `state[key] = state[key].clone()`."""
    entries = (write for write in writes_into(home.tree, state) if write.key.kind is not KeyKind.ITEM)
    return any(write.key.name is None and _is_computed(home, write.value) for write in entries)


def _is_computed(home: SemanticModel, value: cst.BaseExpression) -> bool:
    """Whether it is anything but a state dict or one of its tensors, handed on."""
    made = (origin.value if isinstance(origin, cst.DictComp) else origin for origin in home.origins(value))
    return any(
        isinstance(origin, cst.Call) and nodes.last_name(origin.func) not in (_STATE_DICT, "detach", "items")
        for origin in made
    )


def _view(model: SemanticModel, places: list[Place]) -> LiveView:
    """`places` are those of one statement, in the order of the flow."""
    holders = [place for place in places if place.path]
    if not holders and isinstance(places[0].node, cst.Call) and places[0].previous is None:
        return LiveView(places[0].node, None)
    rebuilt = [place for place in holders if isinstance(place.node, cst.DictComp)]
    core = min(rebuilt or holders or places, key=lambda place: len(place.path))
    copies = takewhile(lambda place: _is_shallow_copy(model, place.node), places[places.index(core) + 1 :])
    outermost = [core, *(place for place in copies if len(place.path) == len(core.path))][-1]
    return LiveView(outermost.node, core.node)


def _is_shallow_copy(model: SemanticModel, node: cst.BaseExpression) -> bool:
    match node:
        case cst.Call(func=cst.Attribute(attr=cst.Name("copy" | "items")), args=[]):
            return True
        case cst.Call(args=[cst.Arg(keyword=None)]):
            return model.call_to(node, _SHALLOW_COPIES) is not None
    return False
