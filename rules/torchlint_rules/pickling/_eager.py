"""What TorchScript accepts that plain Python refuses, or computes differently."""

import re
from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import pickling, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Container, Primitive
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_LIST_MUTATORS = names("append extend insert pop remove clear sort reverse update setdefault")
_INFER_A_DTYPE = names("tensor as_tensor full arange", "torch.")
_TAKE_NUMBERS = names("tensor as_tensor scalar_tensor Size device manual_seed broadcast_shapes fftfreq rfftfreq")
_FROZEN_BY_TRACE = names("item tolist device")
_TYPE_COMMENT_WITH_NUMBER = re.compile(r"#\s*type:.*\b(?:int|float)\b")


def differs_in_eager_mode(model: SemanticModel, function: cst.FunctionDef) -> bool:
    """Whether the function is seen to fail, or to compute something else, unless it is scripted."""
    nodes = model.tree.walk(function.body, cst.BaseExpression)  # type: ignore[type-abstract]
    if any(result and Primitive.SHAPE in model.values.of(result) for result in model.calls.returns(function)):
        return True
    return _mutates_a_list(model, function) or any(
        _takes_a_shape_for_a_list(model, node)
        or _takes_a_dtype_for_a_number(model, node)
        or (isinstance(node, cst.Call) and _needs_torchscript(model, node))
        for node in nodes
    )


def may_differ_in_eager_mode(model: SemanticModel, function: cst.FunctionDef) -> bool:
    """Whether that depends on what can't be seen, such as the types that callers pass or the errors that they catch."""
    if _types_a_tensor_by_a_float(model, function) or _catches_script_errors(model):
        return True
    calls = list(model.tree.walk(function.body, cst.Call))
    if _TYPE_COMMENT_WITH_NUMBER.search(model.tree.text(function)) and calls:
        return True
    # TorchScript looks a helper up once, and Python at each call.
    helpers = (model.scopes.module.bindings.get(nodes.dotted(call.func) or "", []) for call in calls)
    return any(_operands_may_be_numbers(model, call) for call in calls) or any(
        isinstance(binding.node, cst.FunctionDef) and model.tree.precedes(function, binding.node)
        for bindings in helpers
        for binding in bindings[1:]
    )


def is_frozen_by_trace(model: SemanticModel, function: cst.FunctionDef) -> bool:
    """Whether a trace of the plain function may hold only for the example's values, shapes or device."""
    return any(_is_frozen(model, node) for node in model.tree.walk(function.body, cst.CSTNode))  # type: ignore[type-abstract]


def _types_a_tensor_by_a_float(model: SemanticModel, function: cst.FunctionDef) -> bool:
    """TorchScript converts an int that is given for a `float` parameter, so `torch.tensor(it)` is always a float."""
    annotated = (param for param in nodes.parameters(function) if param.annotation)
    floats = (param for param in annotated if nodes.dotted(getattr(param.annotation, "annotation", None)) == "float")
    uses = (
        use for binding in filter(None, map(model.scopes.binding_at, floats)) for use in model.variables.uses(binding)
    )
    makers = (model.call_to(model.tree.call_given(use), _INFER_A_DTYPE) for use in uses)
    return any(maker and maker.omits("dtype") for maker in makers)


def _catches_script_errors(model: SemanticModel) -> bool:
    """A scripted `assert` or `raise` gives `torch.jit.Error`, whatever it names."""
    return any(model.names.refers_to(error, "torch.jit.Error") for error in model.tree.attributes_named("Error"))


def _needs_torchscript(model: SemanticModel, call: cst.Call) -> bool:
    name, site = model.names.qualified(call.func) or "", CallSite(call)
    if name == "torch.jit.is_scripting" or (name.startswith("torch.") and site.find("self")):
        return True
    if name == "builtins.isinstance":
        return any(any(model.tree.walk(argument.value, cst.Subscript)) for argument in call.args[1:])
    if name.startswith("math.") or name in pickling.TENSOR_BUILTINS:
        return any(_is_whole_tensor(model, argument.value, name) for argument in call.args)
    operands = list(_tensor_operands(model, call))
    return bool(operands) and all(_is_made_of_numbers(model, operand) for operand in operands)


def _is_whole_tensor(model: SemanticModel, node: cst.BaseExpression, function: str) -> bool:
    """For the argument of a function that TorchScript applies to each element, and Python doesn't."""
    values = model.values.of(node)
    return not values.is_just(Primitive.NUMBER) and (function.startswith("math.") or not values.every(Container))


def _tensor_operands(model: SemanticModel, call: cst.Call) -> Iterator[cst.BaseExpression]:
    """The arguments of one of torch's operations, of which eager mode needs at least one to be a tensor."""
    home, _, name = (model.names.qualified(call.func) or "").rpartition(".")
    is_constructor = f"{home}.{name}" in tensors.FACTORIES or name in _TAKE_NUMBERS
    if home in tensors.FUNCTION_HOMES and not is_constructor:
        yield from (argument.value for argument in call.args)


def _is_made_of_numbers(model: SemanticModel, node: cst.BaseExpression) -> bool:
    return model.values.of(node).flattened().is_just(Primitive.NUMBER, Primitive.SHAPE)


def _operands_may_be_numbers(model: SemanticModel, call: cst.Call) -> bool:
    """As in a helper that is called both with tensors and with numbers."""
    operands = list(_tensor_operands(model, call))
    return bool(operands) and all(Primitive.NUMBER in model.values.of(operand) for operand in operands)


def _takes_a_dtype_for_a_number(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """In TorchScript a dtype is an int."""
    match node:
        case cst.Comparison(left=left, comparisons=[cst.ComparisonTarget(comparator=right)]):
            return "dtype" in map(nodes.last_name, (left, right)) and cst.Integer in (type(left), type(right))
        case cst.Call():
            given = CallSite(node).value("dtype", 0 if nodes.last_name(node.func) == "to" else None)
            return given is not None and model.values.of(given).is_just(Primitive.NUMBER)
    return False


def _mutates_a_list(model: SemanticModel, function: cst.FunctionDef) -> bool:
    """A scripted function works on a copy of the list or dict that Python passes it."""
    for param in nodes.parameters(function):
        binding = model.scopes.binding_at(param)
        if binding and param.annotation and isinstance(param.annotation.annotation, cst.Subscript):
            for use in model.variables.uses(binding):
                parent, statement = model.tree.parent(use), model.tree.statement_of(use)
                is_target = isinstance(statement, cst.AugAssign | cst.Del) and model.tree.is_inside(
                    use, statement.target
                )
                if is_target or _is_assigned_to(model, parent) or nodes.last_name(parent) in _LIST_MUTATORS:
                    return True
    return False


def _takes_a_shape_for_a_list(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """In TorchScript `x.size()` is a list. In Python it is a tuple, which can't be changed, and equals no list."""
    match node:
        case cst.Attribute(value=shape) if node.attr.value in _LIST_MUTATORS:
            pass
        case cst.Subscript(value=shape) if _is_assigned_to(model, node):
            pass
        case cst.BinaryOperation(left=cst.List(), right=shape) | cst.BinaryOperation(left=shape, right=cst.List()):
            pass
        case cst.Comparison(left=shape, comparisons=[cst.ComparisonTarget(comparator=cst.List())]):
            pass
        case _:
            return False
    return Primitive.SHAPE in model.values.of(shape)


def _is_assigned_to(model: SemanticModel, item: cst.CSTNode | None) -> bool:
    parent = model.tree.parent(item) if isinstance(item, cst.Subscript) else None
    return isinstance(parent, cst.AssignTarget | cst.AugAssign | cst.Del) and parent.target is item


def _is_frozen(model: SemanticModel, node: cst.CSTNode) -> bool:
    match node:
        case cst.If() | cst.IfExp():
            return not all(_is_setting(model, name) for name in model.tree.walk(node.test, cst.Name))
        case cst.For() | cst.While() | cst.CompFor() | cst.BooleanOperation():
            return True
        case cst.Attribute():
            return node.attr.value in _FROZEN_BY_TRACE
        case cst.Call():
            qualified = model.names.qualified(node.func) or ""
            takes_numbers = qualified.startswith(("math.", "builtins.")) or qualified in tensors.FACTORIES
            operands = (name for argument in node.args for name in model.tree.walk(argument.value, cst.Name))
            return takes_numbers and not all(_is_setting(model, name) for name in operands)
    return False


def _is_setting(model: SemanticModel, name: cst.Name) -> bool:
    """Whether it can't depend on a tensor: it is no local variable, or is a `bool`, `str` or `float` parameter."""
    return not model.scopes.is_read(name) or all(
        binding.scope.parent is None
        or (
            isinstance(binding.node, cst.Param)
            and binding.node.annotation is not None
            and model.names.qualified(binding.node.annotation.annotation) in pickling.SCALARS - {"builtins.int"}
        )
        for binding in model.variables.bindings(name)
    )
