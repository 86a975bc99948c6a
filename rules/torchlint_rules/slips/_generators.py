"""Which parameters hold a `torch.Generator`, and which calls would draw from one if they were given it."""

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import draws
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes

KEYWORD = "generator"
CLASS = "torch.Generator"
_DEEPEST_HELPER = 4


def is_generator(file: SemanticModel, parameter: Binding) -> bool:
    """By its annotation. Without one, it is called so, and is used only as torch's generators are."""
    node = parameter.node
    assert isinstance(node, cst.Param)
    if node.annotation:
        parts = file.tree.nodes(cst.BaseExpression, node.annotation)  # type: ignore[type-abstract]
        return any(CLASS in (nodes.string_value(part) or "") or file.names.refers_to(part, CLASS) for part in parts)
    if parameter.name != KEYWORD:
        return False
    uses = file.variables.uses(parameter)
    if any((call := file.tree.call_given(use)) and is_draw(file, call) for use in uses):
        return True
    return nodes.is_none(node.default) and all(
        isinstance(user, cst.Comparison) or (isinstance(user, cst.Arg) and nodes.last_name(user.keyword) == KEYWORD)
        for user in map(file.tree.parent, uses)
    )


def is_draw(file: SemanticModel, call: cst.Call) -> bool:
    """Whether it is one of torch's own."""
    method = call.func
    if file.call_to(call, draws.FUNCTIONS):
        return True
    if not isinstance(method, cst.Attribute) or method.attr.value not in draws.METHODS or file.names.qualified(method):
        return False
    return method.attr.value.endswith("_") or file.values.of(method.value).tensor is not None


def omitted_keyword(file: SemanticModel, call: cst.Call) -> str | None:
    """For a call that draws without a generator: the parameter by which it could be given one."""
    site = CallSite(call)
    if not site.omits(KEYWORD, draws.POSITIONS.get(nodes.last_name(call.func) or "")):
        return None
    if is_draw(file, call) or (_samples_latents(call) and not call.args):
        return KEYWORD
    helper = file.calls.callees(call).only
    if helper is None:
        return None
    home = file.file_of(helper.function)
    for param in nodes.parameters(helper.function):
        is_omitted = nodes.is_none(param.default) and helper.argument_for(param, call) is param.default
        binding = home.scopes.binding_at(param) if is_omitted else None
        if binding and is_generator(home, binding) and _draws_from(file, call, helper, param, _DEEPEST_HELPER):
            return param.name.value
    return None


def _samples_latents(call: cst.Call) -> bool:
    method = call.func
    return (
        isinstance(method, cst.Attribute) and (nodes.last_name(method.value), method.attr.value) == draws.LATENT_SAMPLE
    )


def _draws_from(file: SemanticModel, call: cst.Call, helper: Callee, param: cst.Param, depth: int) -> bool:
    """Whether `helper`, as it is called here, gives its parameter to a draw."""
    home = file.file_of(helper.function)
    binding = home.scopes.binding_at(param)
    for use in home.variables.uses(binding) if binding and depth else ():
        inner, argument = home.tree.call_given(use), home.tree.parent(use)
        if inner is None or not isinstance(argument, cst.Arg) or not _may_reach(file, call, helper, inner):
            continue
        if is_draw(home, inner) or _samples_latents(inner):
            return True
        deeper = home.calls.callees(inner).only
        receiving = deeper.parameter_for(argument, inner) if deeper else None
        if deeper and receiving and _draws_from(home, inner, deeper, receiving, depth - 1):
            return True
    return False


def _may_reach(file: SemanticModel, call: cst.Call, helper: Callee, place: cst.CSTNode) -> bool:
    """Whether no argument of the call switches off the branch of `helper` that `place` is in."""
    home = file.file_of(place)
    for condition in home.guards.around(place):
        subject, wanted = condition.equality() or (condition.test, ...)
        switch = home.variables.only_binding(subject)
        if switch is None or not isinstance(switch.node, cst.Param) or switch.name == KEYWORD:
            continue
        given = file.flow.literal(helper.argument_for(switch.node, call))
        is_taken = given == wanted if wanted is not ... else given is ... or bool(given) == condition.holds
        if not is_taken:
            return False
    return True
