"""Whether, and when, a module's `__init__` runs `Module.__init__`."""

from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import is_super, named_function
from torchlint.semantic.summaries.effects import Effect
from torchlint.syntax import nodes
from torchlint_rules.modules._stores import is_self

_RAW_STATE = ("__dict__", "__setstate__", "__class__", "vars")


class Initialisers:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._classes = model.classes

    def is_needed(self, cls: Class) -> bool:
        """Whether `cls` surely is a module, and no base initialises it behind its back as fastai's does."""
        bases = [ancestor.name for ancestor in cls.mro if ancestor.is_outside and ancestor.is_module]
        is_automatic = any(base.startswith("fastai.") for base in bases) or cls.defines("__new__", "__init_subclass__")
        return bool(bases) and not is_automatic and not self._has_metaclass(cls)

    def calls_in(self, function: cst.FunctionDef) -> list[cst.Call]:
        """The calls that may run a base's initialiser, directly or through helpers."""
        return [call for call in self._tree.walk(function.body, cst.Call) if self._may_initialise(call)]

    def comes_after(self, store: cst.CSTNode) -> bool:
        """Whether its function calls a base's `__init__` later. Only a plain attribute may be set that early."""
        calls = self._tree.attributes_named("__init__", self._model.scopes.function_around(store))
        is_before = self._model.cfg.is_written_before
        return any(is_before(store, call) for call in calls)

    def may_be_done_otherwise(self, owner: cst.ClassDef, function: cst.FunctionDef) -> bool:
        """By taking another module's state, by a decorator, or by a subclass that then calls this one."""
        if any(name.value in _RAW_STATE for name in self._tree.walk(function.body, cst.Name)):
            return True
        decorators = (getattr(applied.decorator, "func", applied.decorator) for applied in owner.decorators)
        known = ((self._model.names.qualified(name) or "").startswith(("torch.", "typing.")) for name in decorators)
        return not all(known) or owner.name.value in self._called_by_name or self._has_eager_subclass(owner)

    def may_be_done_by(self, applied: cst.Decorator) -> bool:
        """Unless a decorator of `__init__` is the project's function, and names no initialiser."""
        callee = named_function(self._model, getattr(applied.decorator, "func", applied.decorator))
        if callee is None:
            return True
        tree = self._model.file_of(callee.function).tree
        return any(tree.named(name, callee.function) for name in ("__init__", "super", "__dict__"))

    def first_registration(self, node: cst.CSTNode) -> cst.CSTNode | None:
        """The first statement within `node` that surely gives `self` a layer, a parameter or a buffer."""
        attributes = self._tree.walk(node, cst.Attribute, nested=isinstance(node, cst.ClassDef))
        found = next(filter(self._registers, attributes), None)
        return self._tree.statement_of(found) if found else None

    def is_used_as_module(self, cls: Class) -> bool:
        """Some classes inherit from `Module` and use nothing of it."""
        inherits_forward = not cls.outside_bases.isdisjoint(layers.TORCH_MODULES - {layers.MODULE})
        return inherits_forward or cls.defines("forward") or bool(cls.node and self.first_registration(cls.node))

    def is_outline(self, owner: cst.ClassDef, function: cst.FunctionDef) -> bool:
        """Whether the class only sketches one: `...` stands for code of `__init__`, or no method has any code."""
        steps = self._tree.walk(function.body, cst.Expr)
        if any(isinstance(step.value, cst.Ellipsis) for step in steps):
            return True
        methods = [member for member in nodes.statements(owner.body) if isinstance(member, cst.FunctionDef)]
        bodies = (nodes.statements(method.body) for method in methods)
        return len(methods) > 1 and all(_is_placeholder(statement) for body in bodies for statement in body)

    def is_mixed_in(self, cls: Class) -> bool:
        """Whether a subclass has other bases too, one of which `super().__init__()` may then reach."""
        return any(len(subclass.bases) > 1 for subclass in self._classes.subclasses(cls))

    def _has_metaclass(self, cls: Class) -> bool:
        """One that may wrap `__init__`. It is inherited."""
        keywords = (keyword for _, node in self._model.class_sources(cls) for keyword in node.keywords)
        return any(nodes.last_name(keyword.value) != "ABCMeta" for keyword in keywords)

    @cached_property
    def _called_by_name(self) -> frozenset[str]:
        return frozenset(nodes.last_name(init.value) or "" for init in self._tree.attributes_named("__init__"))

    def _has_eager_subclass(self, owner: cst.ClassDef) -> bool:
        """One that calls two initialisers. Running `Module.__init__` a second time would drop its layers."""
        headers = (self._tree.parent(name) for name in self._tree.named(owner.name.value))
        subclasses = (self._tree.parent(base) for base in headers if isinstance(base, cst.Arg))
        functions = (
            self._classes.function_in(self._classes.of(subclass), "__init__")
            for subclass in subclasses
            if isinstance(subclass, cst.ClassDef)
        )
        return any(
            sum(nodes.last_name(call.func) == "__init__" for call in self.calls_in(function)) > 1
            for function in functions
            if function
        )

    def _registers(self, attribute: cst.Attribute) -> bool:
        own = self._classes.own_attribute(attribute)
        if own is None or own[0].defines("__setattr__"):
            return False
        binding = self._model.scopes.binding_at(attribute)
        if binding is None or binding.value is None:
            return own[1] in layers.REGISTRARS
        values = self._model.values.of_binding(binding)
        return values.is_module or bool(values.tensor and values.tensor.is_parameter)

    def _may_initialise(self, call: cst.Call) -> bool:
        """Whether it, or a helper that it hands `self` to, calls an `__init__` or hands `self` out of sight."""
        if self._calls_initialiser(call):
            return not _is_on_unbound_super(call)
        if not self._is_given_self(call, None):
            return False
        effects = self._model.summaries.effects_of([call])
        return not effects.is_complete or any(map(self._is_initialising, effects.in_order))

    def _is_initialising(self, effect: Effect) -> bool:
        call, home = effect.call, self._model.file_of(effect.call)
        frames = effect.frame.chain() if effect.frame else ()
        if not self._is_given_self(call, effect.frame) or not all(
            self._is_given_self(frame.call, frame.caller) for frame in frames
        ):
            return False
        if self._calls_initialiser(call):
            return not _is_on_unbound_super(call)
        if effect.is_entered or home.calls.callees(call).is_complete:
            return False
        if own := home.classes.own_attribute(call.func):
            return own[0].defines(own[1]) or (own[0].has_unknown_base and own[1] not in layers.REGISTRARS)
        return not (home.names.qualified(call.func) or "").startswith(("builtins.", "torch."))

    def _calls_initialiser(self, call: cst.Call) -> bool:
        callees = self._model.file_of(call).origins(call.func) if isinstance(call.func, cst.Name) else [call.func]
        return any(nodes.last_name(callee) == "__init__" for callee in callees)

    def _is_given_self(self, call: cst.Call, frame: Frame | None) -> bool:
        receiver = call.func.value if isinstance(call.func, cst.Attribute) else call.func
        given = (receiver, *(argument.value for argument in call.args))
        return is_super(receiver) or any(is_self(self._model, Place(node, frame=frame)) for node in given)


def _is_placeholder(statement: cst.CSTNode) -> bool:
    is_ellipsis = isinstance(statement, cst.Expr) and isinstance(statement.value, cst.Ellipsis)
    return is_ellipsis or isinstance(statement, cst.Pass | cst.Raise) or nodes.is_docstring(statement)


def _is_on_unbound_super(call: cst.Call) -> bool:
    """`super(Net).__init__()` initialises the `super` object, not the module."""
    receiver = getattr(call.func, "value", None)
    return isinstance(receiver, cst.Call) and nodes.dotted(receiver.func) == "super" and len(receiver.args) == 1
