"""Whether code may fill a parameter with values, as opposed to computing with it."""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import BindingKind
from torchlint.syntax import nodes

WALKS = names("parameters named_parameters")
_DESCRIPTIONS = names("device dim dtype grad ndim numel requires_grad requires_grad_ shape size")
_GIVE_PARTS = WALKS | names("data items values")
_ITERATORS = names("chain enumerate list reversed zip")
_KEEPERS = names("print register_parameter setattr")


def may_fill(file: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether an expression, or a view of it, is written to, or goes somewhere that is not looked at."""
    user = file.tree.parent(node)
    if isinstance(user, cst.Attribute | cst.Subscript) and user.value is node:
        name = nodes.last_name(user) or ""
        is_written = name.endswith("_") or isinstance(file.tree.parent(user), cst.AssignTarget | cst.AugAssign)
        return name not in _DESCRIPTIONS and (is_written or may_fill(file, file.tree.call_of(user) or user))
    if call := file.tree.call_given(node):
        name = nodes.last_name(call.func) or ""
        if CallSite(call).value("out") is node:
            return True
        is_for_effect = name.endswith("_") or isinstance(file.tree.parent(call), cst.Expr)
        is_computation = (file.names.qualified(call.func) or "").startswith(("torch.", "builtins."))
        return name not in _KEEPERS and (is_for_effect or not (is_computation or file.in_forward(node)))
    return isinstance(user, cst.AugAssign) and user.target is node


def may_be_filled_later(file: SemanticModel, node: cst.BaseExpression) -> bool:
    """The same for a read of an attribute, which may go through variables and lists first."""
    search = file.flow.forward(node, fields=False, callers=False, through=lambda place: _parts_of(file, place.node))
    if any(may_fill(file.file_of(place.node), place.node) for place in search):
        return True
    return not search.is_complete and not file.in_forward(node)


def may_fill_by_name(file: SemanticModel, name: str) -> bool:
    """Whether it asks some object for an attribute, by `getattr` or `hasattr`, and then fills it. Any class will do."""
    for ask in (*file.tree.calls_named("getattr"), *file.tree.calls_named("hasattr")):
        owner, key = CallSite(ask).value("object", 0), CallSite(ask).value("name", 1)
        if owner is None or nodes.string_value(key) != name or file.classes.class_of_self(owner):
            continue
        spelled = file.tree.attributes_named(name, file.scopes.function_around(ask))
        reads = (ask, *(read for read in spelled if file.tree.text(read.value) == file.tree.text(owner)))
        if any(may_be_filled_later(file, read) for read in reads):
            return True
    return False


def walks_that_fill(file: SemanticModel, within: cst.CSTNode | None = None) -> Iterator[cst.Call]:
    """The calls of `parameters()` and its kin whose loop may fill what it gets."""
    for call in (call for name in WALKS for call in file.tree.calls_named(name, within)):
        bindings = file.scopes.bound_from(file.tree.call_given(call) or call)  # Through `enumerate` or `zip`.
        loops = (binding for binding in bindings if binding.kind is BindingKind.ITERATION)
        uses = (use for binding in loops for use in file.variables.uses(binding))
        if any(may_fill(file, use) and _initialises(file, file.tree.statement_of(use)) for use in uses):
            yield call


def _initialises(file: SemanticModel, statement: cst.CSTNode) -> bool:
    """Most loops over all parameters only cast, compare, collect or average them."""
    if isinstance(statement, cst.Expr) and isinstance(getattr(statement.value, "func", None), cst.Name):
        return True
    callees = [call.func for call in file.tree.nodes(cst.Call, statement)]
    spelled = (nodes.dotted(callee) or nodes.last_name(callee) or "" for callee in callees)
    return any(name.endswith("_") or "rand" in name or "init" in name.replace("uninit", "") for name in spelled)


def _parts_of(model: SemanticModel, node: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    """What shares a parameter's memory, or comes out of a container of parameters."""
    file = model.file_of(node)
    user, taker = file.tree.parent(node), file.tree.call_given(node)
    if isinstance(user, cst.Attribute) and user.attr.value in _GIVE_PARTS:
        yield file.tree.call_of(user) or user
    elif isinstance(user, cst.Subscript) and user.value is node:
        yield user
    elif taker and nodes.last_name(taker.func) in _ITERATORS:
        yield taker
    loops = (binding for binding in file.scopes.bound_from(node) if binding.kind is BindingKind.ITERATION)
    yield from (use for binding in loops for use in file.reads(binding))
