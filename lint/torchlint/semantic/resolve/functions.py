"""The project's functions as things to call, and the calls whose callee is plain from the names alone.

    helper(x)             # a function, in this file or an imported one
    super().forward(x)    # the next method in the resolution order
    Base.forward(self, x) # a method that is taken from its class

What needs a value, such as `layer(x)` or `trainer.fit()`, is left to the call graph.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import libcst as cst

from torchlint.semantic.index.scopes import BindingKind, Function
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint.syntax.nodes import is_super as is_super

_CLASSMETHOD = "builtins.classmethod"


@dataclass(unsafe_hash=True, slots=True)
class Callee:
    """A function of the project, in any file, with the way that a call's arguments reach its parameters."""

    function: Function
    implicit: int = 0
    """How many leading parameters, such as `self`, the caller doesn't pass."""
    skipped: int = 0
    """How many leading arguments it doesn't get: one in `checkpoint(function, x)`."""
    partial: cst.Call | None = None
    """The call to `functools.partial` that has given it some arguments already."""
    receiver: Class | None = None
    """The class of its `self`, which may be a subclass of the one that defines it."""
    gives_result: bool = True
    """Whether the call returns what the function does. A class doesn't, nor does `module.apply(function)`."""
    gets_arguments: bool = True
    """Whether it gets the call's own arguments. The function in `module.apply(function)` doesn't."""
    is_scripted: bool = False
    """Whether it runs as TorchScript, because it or its module went through `torch.jit.script`."""

    def argument_for(self, param: cst.Param, call: cst.Call) -> cst.BaseExpression | None:
        """The argument, else the default. None if it may come from `*args` or `**kwargs`."""
        if not self.gets_arguments or param.star:
            return None
        name, position = param.name.value, self.position_of(param)
        if position is None and param in nodes.positional_parameters(self.function):
            return None
        site, bound = CallSite(call), CallSite(self.partial) if self.partial else None
        if bound is None:
            return param.default if site.omits(name, position) else site.value(name, position)
        if position is not None and position < len(bound.positional) - 1:
            return bound.positional[position + 1].value
        position = None if position is None else position - (len(bound.positional) - 1)
        if bound.has_star_args or not site.omits(name, position):
            return site.value(name, None if bound.has_star_args else position)
        return param.default if bound.omits(name) else bound.value(name)

    def position_of(self, param: cst.Param) -> int | None:
        """Where a call passes `param`, if it can by position."""
        passed = nodes.positional_parameters(self.function)[self.implicit :]
        return passed.index(param) + self.skipped if param in passed else None

    def parameter_for(self, argument: cst.Arg, call: cst.Call) -> cst.Param | None:
        parameters = nodes.parameters(self.function)
        return next((param for param in parameters if self.argument_for(param, call) is argument.value), None)

    def receiver_in(self, call: cst.Call) -> cst.BaseExpression | None:
        """The expression whose value becomes `self`: `trainer` in `trainer.fit()`, and `layer` in `layer(x)`."""
        if not self.implicit or self.receiver is None or not self.gives_result or self.partial:
            return None
        called = call.args[0].value if self.skipped else call.func
        name = nodes.last_name(getattr(self.function, "name", None))
        if isinstance(called, cst.Attribute) and called.attr.value in (name, "__call__"):
            return called.value
        return called if name in ("forward", "__call__") else None


def method_of(file: ResolvedFile, cls: Class, name: str, owner: Class | None = None) -> Callee | None:
    """The method that an instance of `cls` has under `name`, or that of its ancestor `owner`. A property is none."""
    owner = owner or cls.owner_of(name)
    if owner is None:
        return None
    known, key = file.analysis(_Methods), (cls, name, owner)
    if key not in known:
        known[key] = _find_method(file, cls, name, owner)
    return known[key]


class _Methods(dict[tuple[Class, str, Class], Callee | None]):
    def __init__(self, file: ResolvedFile) -> None:
        super().__init__()


def _find_method(file: ResolvedFile, cls: Class, name: str, owner: Class) -> Callee | None:
    source = file.class_source(owner)
    if source is None:
        return None
    classes = source[0].classes
    function = classes.function_in(classes.of(source[1]), name)
    if function is None or classes.is_property(function):
        return None
    if classes.has_decorator(function, "builtins.staticmethod"):
        return Callee(function)
    return Callee(function, 1, receiver=None if classes.has_decorator(function, _CLASSMETHOD) else cls)


def call_method(file: ResolvedFile, cls: Class) -> Callee | None:
    """What calling an instance runs. For a module, that is its `forward`."""
    return method_of(file, cls, "forward" if cls.is_module else "__call__")


def overrides(file: ResolvedFile, cls: Class, name: str) -> Iterator[Callee]:
    """The methods that this file's subclasses of `cls` define in place of its own."""
    redefining = (subclass for subclass in file.classes.subclasses(cls) if name in subclass.members)
    return filter(None, (method_of(file, subclass, name) for subclass in redefining))


def named_function(file: ResolvedFile, node: cst.CSTNode, receiver: Class | None = None) -> Callee | None:
    """The function that an expression names outright. `receiver` is the class of the `self` around it, if known."""
    if type(node) is cst.Lambda:
        return Callee(node)
    if type(node) is cst.Name:
        if file.variables.is_plain_local(node):
            return None
        binding = file.variables.only_binding(node)
        if binding and binding.kind is not BindingKind.IMPORT:
            return Callee(binding.node) if isinstance(binding.node, cst.FunctionDef) else None
    elif not isinstance(node, cst.Attribute):
        return None
    elif is_super(node.value):
        around = file.classes.method_around(node)
        cls = (receiver or around.owner) if around else None
        owner = cls.inherited_owner_of(node.attr.value, around.owner.name) if cls and around else None
        return method_of(file, cls, node.attr.value, owner) if cls and owner else None
    elif cls := named_class(file, node.value):
        return _taken_from_class(file, cls, node.attr.value)
    if IN_FILE not in (file.names.qualified(node) or ""):
        return None
    imported = file.imported_binding(node) if named_class(file, node) is None else None
    return Callee(imported[1].node) if imported and isinstance(imported[1].node, cst.FunctionDef) else None


def named_class(file: ResolvedFile, node: cst.CSTNode) -> Class | None:
    """The project's class that an expression names, as `cls` does in a class method."""
    if type(node) is cst.Name:
        if file.variables.is_plain_local(node):
            return None
        binding = file.variables.only_binding(node)
        if binding and binding.is_receiver:
            method = file.classes.method(cst.ensure_type(binding.scope.node, cst.FunctionDef))
            takes_class = method and not method.self_name and file.classes.has_decorator(method.node, _CLASSMETHOD)
            return method.owner if method and takes_class else None
    elif type(node) is not cst.Attribute or not file.names.qualified(node):
        return None
    cls = file.classes.resolve(node)
    return cls if cls and not cls.is_outside else None


def _taken_from_class(file: ResolvedFile, cls: Class, name: str) -> Callee | None:
    if name == "apply" and cls.is_autograd_function:
        forward = method_of(file, cls, "forward")
        return Callee(forward.function, 0 if cls.defines("setup_context") else 1) if forward else None
    method = method_of(file, cls, name)
    return replace(method, implicit=0, receiver=None) if method and method.receiver else method
