"""*Pure* calls: those of torch's that give a new tensor and change nothing, so that only their result matters.

x.clamp(0), torch.relu(x), x.clone().relu_()     # pure
x.clamp_(0), F.relu(x, True), model.to(device)   # not
"""

from dataclasses import dataclass

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import effects, layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Confidence, Instance, Primitive, Tensor
from torchlint.syntax import nodes

_SHORT_LOOK = 100
_OF_A_LEAF = names("grad requires_grad requires_grad_")


@dataclass(frozen=True)
class PureCall:
    name: str
    subject: cst.BaseExpression | None
    """The tensor of which it gives a changed version, if it does: `x` in `torch.relu(x.float())`."""


def pure_call(model: SemanticModel, node: cst.BaseExpression) -> PureCall | None:
    """`node` as a call to one of torch's functions or tensor methods that has no effect but its result."""
    if not isinstance(node, cst.Call):
        return None
    site, name = CallSite(node), nodes.last_name(node.func) or ""
    if qualified := model.names.qualified(node.func):
        home, _, function = qualified.rpartition(".")
        if home in tensors.FUNCTION_HOMES and function in effects.PURE_FUNCTIONS:
            return None if _may_write(model, site, function) else _with_subject(model, function, site.value("input", 0))
    if isinstance(node.func, cst.Attribute) and name in effects.PURE_METHODS and _is_tensor_method(model, node.func):
        # No tensor method takes `inplace`, so that is a look-alike's.
        return None if site.find("inplace") else _with_subject(model, name, node.func.value)
    match node.func:
        case cst.Attribute(value=cst.Call(func=cst.Attribute(attr=cst.Name("clone")) as copy)) if name.endswith("_"):
            is_change = name.removesuffix("_") in effects.TRANSFORMS and model.uses_torch
            return PureCall(name, _with_subject(model, "clone", copy.value).subject) if is_change else None
    return None


def can_take_result(model: SemanticModel, subject: cst.BaseExpression, statement: cst.Expr) -> bool:
    """Whether assigning to `subject` in place of `statement` would reach the code that is meant to see it."""
    if not isinstance(subject, cst.Name) or not reads_after(model, subject, statement):
        return False
    return subject.value in model.scopes.around(statement).bindings and not _is_trained(model, subject)


def reads_after(model: SemanticModel, subject: cst.BaseExpression, statement: cst.Expr) -> list[cst.BaseExpression]:
    """The reads of a variable that would see what `statement` assigned to it."""
    bindings = model.variables.bindings(subject) if isinstance(subject, cst.Name) else ()
    rebindings = [binding.node for binding in bindings if not isinstance(binding.node, cst.Param)]
    here = model.scopes.function_around(statement)
    return [
        use
        for binding in bindings
        for use in model.variables.uses(binding)
        if not model.tree.is_inside(use, statement)
        if model.scopes.function_around(use) is not here or model.cfg.can_reach(statement, use, rebindings)
    ]


def _with_subject(model: SemanticModel, name: str, operand: cst.BaseExpression | None) -> PureCall:
    if name not in effects.TRANSFORMS or operand is None:
        return PureCall(name, None)
    if not isinstance(operand, cst.Call):
        return PureCall(name, operand)
    if isinstance(operand.func, cst.Attribute) and not model.names.qualified(operand.func):
        return PureCall(name, _with_subject(model, operand.func.attr.value, operand.func.value).subject)
    inner = pure_call(model, operand)
    return PureCall(name, inner.subject if inner else None)


def _is_tensor_method(model: SemanticModel, method: cst.Attribute) -> bool:
    name, receiver = method.attr.value, model.values.of(method.value)
    if receiver.is_tensor(Confidence.LIKELY if name in effects.PURE_ON_ANY_ARRAY else Confidence.PROVEN):
        return True
    if not all(isinstance(value, Tensor) or value in (Primitive.UNKNOWN, Primitive.NONE) for value in receiver):
        return False
    is_defined = any(isinstance(model.tree.parent(word), cst.FunctionDef) for word in model.tree.named(name))
    if is_defined or not model.uses_torch or model.names.qualified(method):
        return False
    call = model.tree.call_of(method)
    if name in effects.PURE_ON_ANY_RECEIVER or (name == "detach" and call and not call.args):
        return True
    is_tensor_on_some_path = receiver.tensor is not None and receiver.tensor.confidence is Confidence.PROVEN
    return is_tensor_on_some_path or _is_used_as_tensor(model, method.value)


def _is_used_as_tensor(model: SemanticModel, receiver: cst.BaseExpression) -> bool:
    """Whether a variable goes on to be the input of torch's own layer or function, as no module or batch object can."""
    binding = model.variables.only_binding(receiver) if isinstance(receiver, cst.Name) else None
    for place in model.flow.forward(binding, callers=False, fields=False, budget=_SHORT_LOOK) if binding else ():
        home = model.file_of(place.node)
        call = None if place.path else home.tree.call_given(place.node)
        if call and call.args[0].value is place.node:
            called = [layer.name for layer in home.values.of(call.func, place.frame).every(Instance)]
            is_layer = bool(called) and layers.ALWAYS_WEIGHTED.issuperset(called)
            if is_layer or (home.names.qualified(call.func) or "").startswith("torch.nn.functional."):
                return True
    return False


def _is_trained(model: SemanticModel, variable: cst.Name) -> bool:
    """A leaf that is being trained must stay the same object."""
    for binding in model.variables.bindings(variable):
        aliases = (place.node for place in model.flow.forward(binding, callers=False) if not place.path)
        if any(nodes.last_name(model.file_of(alias).tree.parent(alias)) in _OF_A_LEAF for alias in aliases):
            return True
    for source in model.flow.sources(variable):
        tensor = model.value_at(source).tensor
        is_made = isinstance(source.node, cst.Call)
        if tensor and (tensor.is_parameter or (tensor.requires_grad and (is_made or tensor.is_fresh))):
            return True
    return False


def _may_write(model: SemanticModel, site: CallSite, function: str) -> bool:
    inplace = site.value("inplace", effects.INPLACE_POSITIONS.get(function))
    if inplace is not None and model.flow.literal(inplace) is not False:
        return True
    return not site.omits("out") or (site.has_star_args and function in effects.INPLACE_POSITIONS)
