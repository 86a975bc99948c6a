"""The modules and weights that a callable uses without being given them, which `torch.jit.trace` can't see.

    def embed(ids):
        return model.encoder(ids)    # `model` is *held*, and `model.encoder` is the use to *blame*

Each variable from outside the callable and its helpers starts a forward search, which also goes into the object's
parts. A use is blamed only if what it uses is known to require grad, or to be scripted.

The tracer does see what a traced module has registered. There, the search starts at the first attribute of `self` that
is no submodule or parameter, and a use is blamed only if the module can't have registered it in some other way.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.config.options import CaptureTarget
from torchlint.knowledge import capture, layers
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.index.writes import ANY_ITEM
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import UNKNOWN, AbstractValue, Confidence, Container, Instance, Primitive, Tensor
from torchlint.semantic.resolve.functions import Callee, method_of
from torchlint.syntax import nodes
from torchlint_rules.capture._capture_guards import CaptureGuards
from torchlint_rules.capture._captured import Captured, Recording
from torchlint_rules.capture._captures import Capture
from torchlint_rules.capture._freezing import Freezing
from torchlint_rules.capture._ownership import Ownership
from torchlint_rules.capture._referents import ANY_MEMBER, Referents
from torchlint_rules.capture._settled_tests import is_dead
from torchlint_rules.capture._sourced_values import PRESUMED_MODEL

_USE_EVERY_MEMBER = capture.CHECKPOINTS | {"torch.stack", "torch.cat"}
_SETTINGS = (Primitive.STRING, Primitive.NUMBER, Primitive.NONE, Primitive.DTYPE)


@dataclass(eq=False)
class Held:
    """A module or tensor, or a container of them, from outside the callable."""

    node: cst.BaseExpression
    """In any file, as are the blames."""
    values: AbstractValue
    spelling: str | None
    """How to name it at the call that traces, if it can be named there."""
    needs_owner: bool = False
    """Whether a trace that uses it fails unless it is registered."""
    blames: list[cst.BaseExpression] = field(default_factory=list)
    """The uses that make the trace fail."""

    @property
    def is_scripted(self) -> bool:
        return any(module.is_scripted for module in self.values.flattened().of_kind(Instance))

    @property
    def is_presumed(self) -> bool:
        """Whether it is only taken to be a model, which its library may have frozen."""
        return any(value is PRESUMED_MODEL for value in self.values.flattened())


class Closure:
    """Collects what code holds, for one call that traces."""

    def __init__(self, referents: Referents) -> None:
        self._model = referents.model
        self._referents = referents
        self._value = referents.value
        self._freezing = Freezing(referents)
        self._held: dict[str, Held] = {}
        self._entered: set[tuple[Function, str | None]] = set()
        self._functions: list[Function] = []
        self._recording: Recording | None = None
        self._ownership: Ownership | None = None
        self._registered: set[Binding] = set()
        """The `self` of methods of the traced module and its submodules."""

    @property
    def held(self) -> list[Held]:
        """In order of use, without those that are part of another."""
        modules = tuple(f"{name}." for name, held in self._held.items() if held.values.is_module)
        return [
            held
            for name, held in self._held.items()
            if held.blames or held.values.every(Container) or not name.startswith(modules)
        ]

    def enter_module(self, module: Place, call: Capture) -> None:
        """Add what a traced module holds, and its submodules."""
        recording = self._recording = self._model.analysis(Captured).by(call)
        self._ownership = Ownership(self._referents, module, recording)
        instance = self._value(module).only(Instance)
        for name in call.methods:
            callee = method_of(self._model, instance.cls, name) if instance and instance.cls else None
            if callee and callee.function in recording.functions:
                self._register_receiver(callee.function)
                self.enter(callee, module)
        if instance and "forward" in call.methods:
            self._enter_stored_forward(instance)
        for code in recording.functions.values():
            if code.function not in self._functions and self._register_receiver(code.function):
                self._functions.append(code.function)
                self._read_all(code.function, None)

    def enter(self, callee: Callee, receiver: Place | None = None, caller: Place | None = None) -> None:
        """Add what a function holds. `receiver` is its `self`. Without the call, only inputs are passed to it."""
        function, home = callee.function, self._model.file_of(callee.function)
        key = function, self._referents.spell(receiver.node) if receiver else None
        if key in self._entered or callee.is_scripted or _is_scripted(home, function):
            return
        self._entered.add(key)
        self._functions.append(function)
        call = caller.node if caller and isinstance(caller.node, cst.Call) else None
        frame = self._model.calls.enter(call, callee, caller.frame) if call and caller else None
        for index, param in enumerate(nodes.parameters(function)):
            binding = home.scopes.binding_at(param)
            if binding and receiver and index < callee.implicit:
                if instance := self._value(receiver).only(Instance):
                    self._referents.bind_constructor(instance)
                self._referents.bind(binding, receiver)
            elif binding and param.default and (call is None or callee.argument_for(param, call) is param.default):
                self.bind(Place(param.default), binding)
        self._read_all(function, frame)

    def bind(self, argument: Place, parameter: Binding) -> None:
        """Note what a default, or an argument of `partial`, gives to a parameter."""
        if self.hold(argument) or self._value(argument).every(Instance):
            self._referents.bind(parameter, argument)

    def hold(self, place: Place) -> Held | None:
        """Note an expression if it is something that a module could register."""
        values = self._value(place)
        inside = values.flattened()
        is_weight = inside.tensor and (inside.tensor.is_parameter or self._freezing.requires_grad(place))
        if not is_weight and not any(made.is_module for made in inside.of_kind(Instance)):
            return None
        spelling, home = self._referents.name_for(place), self._home(place)
        key = spelling or f"{home.path}:{home.tree.text(place.node)}"
        if key not in self._held:
            self._held[key] = Held(place.node, values, spelling, self._needs_owner(place))
        return self._held[key]

    def hold_or_suspect(self, place: Place) -> None:
        """Note a variable of which nothing is known too. It may be a module, and to keep anything else is harmless."""
        home, node = self._home(place), place.node
        if self.hold(place) or self._value(place) != UNKNOWN or home.names.qualified(node):
            return
        kinds = {binding.kind for binding in home.bindings(node)}
        if kinds & {BindingKind.PARAMETER, BindingKind.ASSIGNMENT} and (spelling := self._referents.spell(node)):
            self._held.setdefault(spelling, Held(node, UNKNOWN, spelling))

    def _enter_stored_forward(self, module: Instance) -> None:
        """For a class whose only `forward` is the likes of `self.forward = model.encode`."""
        source = self._model.class_source(module.cls) if module.cls and not module.cls.defines("forward") else None
        for store in source[0].classes.stores(source[0].classes.of(source[1]), "forward") if source else ():
            if store.assigned:
                self._referents.bind_constructor(module)
                self._blame_owners(self._referents.aliases(Place(store.assigned)), store.assigned)

    def _home(self, place: Place) -> SemanticModel:
        return self._model.file_of(place.node)

    def _is_inside(self, node: cst.CSTNode) -> bool:
        """Whether it is in the callable or one of its helpers."""
        tree = self._model.file_of(node).tree
        return any(tree.has(function) and tree.is_inside(node, function) for function in self._functions)

    def _register_receiver(self, function: Function) -> bool:
        """Note the `self` of a module's method, if it is one."""
        home = self._model.file_of(function)
        method = home.classes.method(function)
        is_of_module = method is not None and method.self_name is not None and method.owner.is_module
        receiver = home.scopes.binding_at(nodes.parameters(function)[0]) if is_of_module else None
        self._registered.update([receiver] if receiver else [])
        return receiver is not None

    def _read_all(self, function: Function, frame: Frame | None) -> None:
        home = self._model.file_of(function)
        for name in filter(home.scopes.is_read, home.tree.walk(function.body, cst.Name)):
            start = self._from_outside(home, Place(name, frame=frame))
            if start and self._runs(name, function):
                self._read(start)

    def _runs(self, node: cst.CSTNode, function: Function) -> bool:
        """The recording of a module also knows the arguments that its example leaves out."""
        if self._recording and (code := self._recording.functions.get(function)):
            return CaptureTarget.TRACE in code.running(node) and not is_dead(self._recording, node)
        return CaptureTarget.TRACE in self._model.file_of(node).analysis(CaptureGuards).running(node)

    def _from_outside(self, home: SemanticModel, name: Place) -> Place | None:
        """The variable, or the attribute of a registered module, by which something may come into the trace."""
        binding = next(iter(home.variables.bindings(cst.ensure_type(name.node, cst.Name))), None)
        if binding in self._registered:
            return self._first_unregistered(name)
        is_outer = binding and (self._referents.is_bound(binding) or not self._is_inside(binding.scope.node))
        return name if is_outer else None

    def _first_unregistered(self, module: Place) -> Place | None:
        attribute = self._home(module).tree.parent(module.node)
        if not isinstance(attribute, cst.Attribute):
            return None
        part = module.then(attribute)
        values = self._value(part)
        if any(made.is_module for made in values.of_kind(Instance)):
            return self._first_unregistered(part)
        if values.tensor and values.tensor.confidence >= Confidence.LIKELY:
            is_parameter = any(tensor.is_parameter for tensor in values.of_kind(Tensor))
            return part if values.tensor.requires_grad and not is_parameter else None
        if (method := values.only(Callee)) and self._is_own_method(part):
            self._register_receiver(method.function)
        return part

    def _read(self, place: Place) -> None:
        while not (held := self.hold(place)):
            parent = self._home(place).tree.parent(place.node)
            if not isinstance(parent, cst.Attribute):
                self._use_of_other(place, parent)
                return
            place = place.then(parent)
        self._follow(place, held)

    def _use_of_other(self, place: Place, parent: cst.CSTNode | None) -> None:
        """A helper, another name for a module's method, an unknown callable, or an object that holds a module."""
        call = place.then(parent) if isinstance(parent, cst.Call) else None
        if call and self._hold_owners(place):
            return
        if callee := self._helper(place):
            is_method = isinstance(place.node, cst.Attribute) and not self._value(place).every(Instance)
            receiver = place.then(place.node.value) if is_method and isinstance(place.node, cst.Attribute) else place
            self.enter(callee, receiver, call)
        elif call and self._value(place) == UNKNOWN:
            self.hold_or_suspect(place)

    def _helper(self, place: Place) -> Callee | None:
        """The one function that calling an expression runs and returns the result of."""
        home = self._home(place)
        callee = home.calls.targets(place.node, lambda node: self._value(place.then(node, ()))).only
        return callee if callee and callee.gives_result else None

    def _hold_owners(self, called: Place) -> bool:
        """Note the modules whose methods a variable stands for, as after `run = model.encode`, if any."""
        if self._is_own_method(called):
            return False
        earlier = (alias for alias in self._referents.aliases(called) if alias.node is not called.node)
        return self._blame_owners(earlier, called.node)

    def _blame_owners(self, methods: Iterable[Place], use: cst.BaseExpression) -> bool:
        owners = list(filter(None, map(self._owner_of_method, methods)))
        for owner in owners:
            if (held := self.hold(owner)) and self._breaks_trace(owner):
                held.blames.append(use)
        return bool(owners)

    def _is_own_method(self, place: Place) -> bool:
        """Whether it is `owner.name` for a method of the owner's class, and no borrowed one."""
        if not isinstance(place.node, cst.Attribute) or not self._value(place).only(Callee):
            return False
        owners = self._value(place.then(place.node.value, ())).of_kind(Instance)
        return all(owner.cls is None or owner.cls.defines(place.node.attr.value) for owner in owners)

    def _owner_of_method(self, method: Place) -> Place | None:
        if not isinstance(method.node, cst.Attribute):
            return None
        is_bound = any(callee.receiver for callee in self._value(method).of_kind(Callee))
        owner = method.then(method.node.value, ())
        return owner if (is_bound or method.node.attr.value == "forward") and self._value(owner).is_module else None

    def _follow(self, start: Place, held: Held) -> None:
        """From an expression that gives `held` to where its weights are used."""
        search = self._model.flow.forward(
            Place(start.node, frame=start.frame, label=held),
            fields=False,
            skip=lambda place: place.frame is None and not self._is_inside(place.node),
        )
        for place in search:
            if place.path:
                self._use_of_container(place)
                continue
            for part in self._use(place):
                search.add(part)
            if isinstance(self._home(place).tree.parent(place.node), cst.Attribute | cst.Call):
                # A method is entered with its `self` bound, and a module's `forward` is not entered at all.
                search.prune()

    def _use(self, place: Place) -> Iterator[Place]:
        """Blame a use of the object itself, or give the parts of it that the code goes on to."""
        home, node, values = self._home(place), place.node, self._value(place)
        parent = home.tree.parent(node)
        if values.every(Tensor):
            is_handed_on = home.flow.goes_on(node) and not self._is_output(place)
            is_read = not isinstance(parent, cst.Expr | cst.AssignTarget)
            if is_read and not is_handed_on and not _reads_only_metadata(home, parent):
                self._blame(place)
            return
        if values.every(Container) and isinstance(node, cst.Attribute) and self._referents.spell(node):
            # A module doesn't register what it keeps in a plain list.
            place = place.labelled(self.hold(place) or place.label)
        if (
            not values.is_module
            or isinstance(parent, cst.Subscript)
            or any(it.members for it in values.every(Instance))
        ):
            yield place.then(node, (ANY_MEMBER,))
        if isinstance(parent, cst.Attribute):
            yield place.then(parent)
        elif isinstance(parent, cst.Call):
            yield from self._called(place, parent)
        elif home.call_to(home.tree.call_given(node), _USE_EVERY_MEMBER):
            self._blame(place)

    def _use_of_container(self, place: Place) -> None:
        """Weights that were put into a list, which torch is given or the callable returns."""
        home = self._home(place)
        call = home.tree.call_given(place.node)
        if self._is_output(place) or (call and (home.names.qualified(call.func) or "").startswith("torch.")):
            member = next(earlier for earlier in place.trail() if not earlier.path)
            if self._value(member).flattened().every(Tensor):
                self._blame(member)

    def _is_output(self, place: Place) -> bool:
        home = self._home(place)
        is_returned = isinstance(home.tree.parent(place.node), cst.Return | cst.Lambda)
        return is_returned and home.scopes.function_around(place.node) is self._functions[0]

    def _called(self, place: Place, call: cst.Call) -> Iterator[Place]:
        if self._value(place).is_module:
            self._blame(place)
            return
        if self._hold_owners(place) or not isinstance(place.node, cst.Attribute):
            return
        name, owner = place.node.attr.value, place.then(place.node.value)
        if name in layers.MODULE_TRANSFORMS:
            yield place.then(call)
        elif name in ("children", "parameters"):
            yield place.then(call, (ANY_ITEM,))
        elif self._value(owner).every(Container):
            return
        elif (
            name not in ("forward", "__call__") and not _held_at(place).is_scripted and (callee := self._helper(place))
        ):
            self.enter(callee, owner, place.then(call))
        elif (name == "forward" or name not in capture.MODULE_METHODS) and self._takes_data(place, call):
            while isinstance(owner.node, cst.Attribute | cst.Subscript) and self._value(owner) == UNKNOWN:
                owner = owner.then(owner.node.value)
            self._blame(owner)

    def _blame(self, place: Place) -> None:
        if self._breaks_trace(place):
            _held_at(place).blames.append(place.node)

    def _breaks_trace(self, place: Place) -> bool:
        return self._needs_owner(place) and not (self._ownership and self._ownership.may_cover(place))

    def _needs_owner(self, place: Place) -> bool:
        is_scripted = any(module.is_scripted for module in self._value(place).of_kind(Instance))
        return is_scripted or self._freezing.requires_grad(place)

    def _takes_data(self, place: Place, call: cst.Call) -> bool:
        values = self._home(place).values
        return any(not values.of(argument.value, place.frame).is_just(*_SETTINGS) for argument in call.args)


def _held_at(place: Place) -> Held:
    assert isinstance(place.label, Held)
    return place.label


def _reads_only_metadata(model: SemanticModel, parent: cst.CSTNode | None) -> bool:
    if isinstance(parent, cst.Attribute):
        return parent.attr.value in capture.METADATA
    if isinstance(parent, cst.Arg) and isinstance(call := model.tree.parent(parent), cst.Call):
        return nodes.last_name(call.func) in ("to", "isinstance", "type")
    return isinstance(parent, cst.Comparison) and nodes.is_none(parent.comparisons[0].comparator)


def _is_scripted(model: SemanticModel, function: Function) -> bool:
    return isinstance(function, cst.FunctionDef) and model.classes.has_decorator(function, *capture.SCRIPTERS)
