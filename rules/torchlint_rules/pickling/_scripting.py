"""Functions that TorchScript has compiled, and what would change if it hadn't."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import pickling, tensors
from torchlint.knowledge.pickling import Copy
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import BindingKind
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.pickling._copying import copying_call
from torchlint_rules.pickling._eager import differs_in_eager_mode, may_differ_in_eager_mode
from torchlint_rules.pickling._keeping import Fate, fate_of, fate_of_argument

_Definition = tuple["SemanticModel", cst.FunctionDef]

_SCRIPT, _TRACE = "torch.jit.script", "torch.jit.trace"
_NEEDS_SCRIPT = names("jit.save jit.freeze", "torch.")
_NONLINEAR = tensors.ELEMENTWISE_UNARY | names("pow clamp clip clamp_min clamp_max where maximum minimum prelu")
_ELEMENTWISE = (
    _NONLINEAR
    | tensors.ELEMENTWISE_BINARY
    | tensors.CASTS
    | tensors.LIKE_FACTORIES
    | names("to type type_as clone detach contiguous tensor masked_fill")
)
_SCALARS = names("int float bool str", "builtins.")
_FROZEN_BY_TRACE = names("item tolist device")


@dataclass
class Scripted:
    """One use of `torch.jit.script` on a function."""

    model: SemanticModel
    site: cst.Decorator | cst.Call
    argument: cst.BaseExpression | None
    """What the call is given. None for a decorator."""
    home: SemanticModel
    """The model of the file that defines `function`."""
    function: cst.FunctionDef
    is_traced: bool = False
    others: Sequence[_Definition] = ()
    """The further functions that a loop hands to the same call."""

    @property
    def callee(self) -> cst.BaseExpression:
        return self.site.decorator if isinstance(self.site, cst.Decorator) else self.site.func

    @cached_property
    def fate(self) -> Fate:
        if isinstance(self.site, cst.Call):
            return fate_of(self.model, self.site)
        position = self.function.decorators.index(self.site)
        if position == 0:
            return fate_of(self.model, self.function)
        receiver = self._receiver(self.function.decorators[position - 1].decorator)
        return fate_of_argument(self.model, receiver) if receiver else Fate()

    @property
    def is_offered_as_activation(self) -> bool:
        """Whether it is an element-wise function of one tensor, under a name that other files are meant to use."""
        name = self._global_name()
        if name is None or name.startswith("_") or self.is_traced or not _is_activation(self.home, self.function):
            return False
        calls = [call for call in self.fate.calls if self.model.scopes.function_around(call)]
        return not calls or self._is_listed(name) or any(self._is_called_by_a_module(call, name) for call in calls)

    @property
    def must_stay_scripted(self) -> bool:
        """Whether something needs the compiled object, or the body would compute something else as plain Python."""
        return (
            self._is_name_deleted
            or any(map(self._needs_script, self.fate.places))
            or any(differs_in_eager_mode(model, function) for model, function in self._bodies)
        )

    @property
    def may_need_scripting(self) -> bool:
        """Whether the plain function can't be shown to compute the same."""
        return self._converts_an_int or any(may_differ_in_eager_mode(*body) for body in self._bodies)

    @property
    def copied_at(self) -> cst.Call | None:
        """A call that pickles or deep-copies an object that stores it."""
        classes = self.model.classes
        for store in (*self.fate.stores, *self.fate.handovers):
            around = self.model.tree.enclosing(store, cst.ClassDef)
            built = classes.resolve(store.func) if isinstance(store, cst.Call) else None
            for holder in filter(None, (built, classes.of(around) if around else None)):
                if call := copying_call(self.model, holder, (Copy.PICKLE, Copy.DEEP)):
                    return call
        return None

    @property
    def is_frozen_by_trace(self) -> bool:
        """Whether a trace of the plain function may hold only for the example's values, shapes or device."""
        return any(
            _is_frozen_by_trace(model, node)
            for model, function in self._bodies
            for node in model.tree.walk(function.body, cst.CSTNode)  # type: ignore[type-abstract]
        )

    @property
    def _converts_an_int(self) -> bool:
        """Whether an int is given for a `float` parameter, which only the scripted function converts."""
        for position, param in enumerate(nodes.positional_parameters(self.function)):
            if param.annotation and self.home.names.refers_to(param.annotation.annotation, "builtins.float"):
                sites = (CallSite(call).value(param.name.value, position) for call in self.fate.calls)
                if any(isinstance(nodes.number_value(value), int) for value in (param.default, *sites)):
                    return True
        return False

    @property
    def _is_name_deleted(self) -> bool:
        """pickle finds the plain function by its name."""
        tree = self.home.tree
        mentions = tree.named(self.function.name.value) if tree.nodes(cst.Del) else ()
        return any(isinstance(tree.statement_of(each), cst.Del) for each in mentions)

    @cached_property
    def _bodies(self) -> list[_Definition]:
        """The function, and the helpers that are compiled with it."""
        found = [(self.home, self.function), *self.others]
        for model, function in found:
            helpers = (_function_named(model, call.func) for call in model.tree.walk(function.body, cst.Call))
            found += (helper for helper in helpers if helper and helper not in found)
        return found

    def _global_name(self) -> str | None:
        if isinstance(self.site, cst.Decorator):
            return self.function.name.value if self.function.decorators[0] is self.site else None
        statement = self.model.tree.statement_of(self.site)
        if not isinstance(statement, cst.Assign | cst.AnnAssign) or statement.value not in self.fate.places:
            return None
        target = statement.targets[0].target if isinstance(statement, cst.Assign) else statement.target
        is_global = self.model.scopes.around(statement).parent is None
        return target.value if is_global and isinstance(target, cst.Name) else None

    def _receiver(self, decorator: cst.BaseExpression) -> cst.Param | None:
        """The parameter that a decorator of this file, or the one that a factory returns, takes the function in."""
        calls = self.model.calls
        callee = calls.local_target(decorator.func if isinstance(decorator, cst.Call) else decorator)
        if callee and isinstance(decorator, cst.Call):
            callee = next((calls.local_target(each) for each in calls.returns(callee.function) if each), None)
        return next(iter(nodes.positional_parameters(callee.function)[callee.implicit :]), None) if callee else None

    def _is_listed(self, name: str) -> bool:
        lists = (each.value for each in self.model.scopes.module.bindings.get("__all__", ()) if each.value)
        return any(
            nodes.string_value(entry) == name
            for each in lists
            for entry in self.model.tree.walk(each, cst.SimpleString)
        )

    def _is_called_by_a_module(self, call: cst.Call, name: str) -> bool:
        """Libraries offer an activation as a function and as a module. One that only functions call is their kernel."""
        return nodes.dotted(call.func) == name and self.model.classes.module_method_around(call) is not None

    def _needs_script(self, place: cst.CSTNode) -> bool:
        parent = self.model.tree.parent(place)
        if isinstance(parent, cst.Assign | cst.AnnAssign):
            return self._would_become_a_method(parent)
        if isinstance(parent, cst.Attribute):
            return parent.attr.value in pickling.SCRIPT_ONLY_ATTRIBUTES
        call = self.model.tree.parent(parent) if isinstance(parent, cst.Arg) else None
        return self.model.call_to(call, {*_NEEDS_SCRIPT, "builtins.isinstance"}) is not None

    def _would_become_a_method(self, assignment: cst.Assign | cst.AnnAssign) -> bool:
        """On a class, a plain function is passed `self`, and a scripted one is not."""
        target = assignment.targets[0].target if isinstance(assignment, cst.Assign) else assignment.target
        if isinstance(target, cst.Attribute):
            owner = self.model.classes.resolve(target.value)
            return owner is not None and (not owner.is_outside or owner.is_module or owner.name == "torch.Tensor")
        is_held = assignment.value in self.fate.tables or target in self.fate.stores
        return isinstance(self.model.scopes.around(assignment).node, cst.ClassDef) and not is_held


def scripted_by(model: SemanticModel, site: cst.Decorator | cst.Call) -> Scripted | None:
    """For a decorator or call that compiles a module-level function."""
    if isinstance(site, cst.Decorator):
        function = model.tree.parent(site)
        if not isinstance(function, cst.FunctionDef) or not model.names.refers_to(site.decorator, _SCRIPT):
            return None
        return Scripted(model, site, None, model, function) if model.scopes.around(function).parent is None else None
    call = model.call_to(site, (_SCRIPT, _TRACE))
    argument = call.value("obj" if call.qualified == _SCRIPT else "func", 0) if call else None
    if call is None or argument is None:
        return None
    candidates = (each for origin in model.origins(argument) for each in _looped_over(model, origin) or [origin])
    found = list(filter(None, (_function_named(model, each) for each in (argument, *candidates))))
    others = [each for each in found if each != found[0]]
    return Scripted(model, site, argument, *found[0], call.qualified == _TRACE, others) if found else None


def _looped_over(model: SemanticModel, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """For a loop's variable or `table[key]`: the entries of the display that it comes from."""
    binding = model.variables.only_binding(node)
    table = binding.value if binding and binding.kind is BindingKind.ITERATION else None
    table = node.value if isinstance(node, cst.Subscript) else table
    if isinstance(table, cst.Call) and isinstance(table.func, cst.Attribute) and not table.args:
        table = table.func.value
    displays = (
        (each for each in model.origins(table) if isinstance(each, cst.Dict | cst.List | cst.Tuple)) if table else ()
    )
    return [element.value for display in displays for element in display.elements]


def _function_named(model: SemanticModel, node: cst.CSTNode) -> _Definition | None:
    home, binding = model.definition(node) or (model, None)
    # After `f = script(f)`, the name has two bindings.
    bindings = [binding] if binding else model.variables.bindings(node) if isinstance(node, cst.Name) else ()
    functions = (each.node for each in bindings if each.scope.parent is None)
    return next(((home, each) for each in functions if isinstance(each, cst.FunctionDef)), None)


def _tensor_parameters(model: SemanticModel, function: cst.FunctionDef) -> Iterator[cst.Param]:
    for param in nodes.parameters(function):
        is_scalar = param.annotation and model.names.qualified(param.annotation.annotation) in _SCALARS
        if not is_scalar and param.default is None:
            yield param


def _is_activation(model: SemanticModel, function: cst.FunctionDef) -> bool:
    inputs = list(_tensor_parameters(model, function))
    if len(inputs) != 1 or inputs != nodes.parameters(function)[:1] or not _is_elementwise(model, function, ()):
        return False
    body = list(model.tree.walk(function.body, cst.BaseExpression))  # type: ignore[type-abstract]
    is_reused = sum(nodes.dotted(each) == inputs[0].name.value for each in body) > 1
    return is_reused or any(
        isinstance(getattr(each, "operator", None), cst.Power)
        or (isinstance(each, cst.Call) and (_operation(each) in _NONLINEAR or _function_named(model, each.func)))
        for each in body
    )


def _is_elementwise(model: SemanticModel, function: cst.FunctionDef, callers: tuple[cst.FunctionDef, ...]) -> bool:
    for node in model.tree.walk(function.body, cst.BaseExpression):  # type: ignore[type-abstract]
        if isinstance(node, cst.Subscript | cst.Tuple | cst.List):
            return False
        if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.MatrixMultiply):
            return False
        if isinstance(node, cst.Attribute) and node.attr.value in ("T", "mT", "shape"):
            return False
        if not isinstance(node, cst.Call) or (model.names.qualified(node.func) or "").startswith("math."):
            continue
        if helper := _function_named(model, node.func):
            if helper[1] in callers or not _is_elementwise(*helper, (*callers, function)):
                return False
        elif _operation(node) not in _ELEMENTWISE:
            return False
    return any(model.calls.returns(function))


def _operation(call: cst.Call) -> str:
    name = (nodes.last_name(call.func) or "").removesuffix("_")
    is_of_two_tensors = len(call.args) == 2 and not call.args[1].keyword and nodes.literal(call.args[1].value) is ...
    return "maximum" if name in ("max", "min") and is_of_two_tensors else name


def _is_frozen_by_trace(model: SemanticModel, node: cst.CSTNode) -> bool:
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
            operands = (name for each in node.args for name in model.tree.walk(each.value, cst.Name))
            return takes_numbers and not all(_is_setting(model, name) for name in operands)
    return False


def _is_setting(model: SemanticModel, name: cst.Name) -> bool:
    """Whether it can't depend on a tensor: it is no local variable, or is a `bool`, `str` or `float` parameter."""
    return not model.scopes.is_read(name) or all(
        binding.scope.parent is None
        or (
            isinstance(binding.node, cst.Param)
            and binding.node.annotation is not None
            and model.names.qualified(binding.node.annotation.annotation) in _SCALARS - {"builtins.int"}
        )
        for binding in model.variables.bindings(name)
    )
