"""Who chooses the device of a tensor, in code that no `forward` is known to run.

    def shift(series):
        later = series[:, 1:].abs()    # the caller does: `later` is wherever `series` is
        scale = self.gain.exp()        # whoever moves the module does
        noise = draw().to(device)      # whoever sets `device` does

The search goes back through the operations that keep a device. Each place is labelled with what it is known to be,
since a parameter counts only if something shows that it is a tensor. This is a may analysis, but one move to the CPU on
any path rules out all the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import frameworks, layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.edges import Path
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.index.writes import ANY_ITEM
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.devices import device_kind, factory_call
from torchlint.semantic.infer.operations import Application, function_application
from torchlint.semantic.infer.values import (
    AbstractValue,
    Confidence,
    Container,
    DeviceKind,
    Instance,
    Primitive,
    Tensor,
)
from torchlint.semantic.resolve.functions import is_super
from torchlint.syntax import nodes
from torchlint_rules.devices._device_choices import DeviceChoices

_BUDGET = 300
_BUDGET_FOR_A_RESULT = 40
_NO_TENSORS = tuple(kind for kind in Primitive if kind is not Primitive.UNKNOWN)
_LEAVE_TORCH = tensors.NUMBER_METHODS | names("numpy tolist size astype")
_SIGNS_OF_A_TENSOR = tensors.TENSOR_ONLY_ATTRIBUTES | tensors.ARRAY_ATTRIBUTES | tensors.CASTS
_LIST_WEIGHTS = names("parameters named_parameters buffers named_buffers")
_FOLLOW_A_DEVICE = names("device is_cuda get_device") | tensors.NEW_FACTORIES.keys()


class Role(Enum):
    OPERAND = auto()
    """It may be a tensor, or only a number."""
    TENSOR = auto()
    MODULE = auto()


class Chooser(Enum):
    CALLER = auto()
    """Whoever passes an argument."""
    MODEL = auto()
    """Whoever moves the module."""
    SETTING = auto()
    """The code itself puts it on a device."""


@dataclass(frozen=True)
class DeviceOrigin:
    chooser: Chooser
    node: cst.BaseExpression
    is_whole: bool = True
    """Whether `node` has the tensor itself, and no container of it."""
    stand_ins: tuple[cst.Call, ...] = ()
    """The factories whose tensors, on the CPU, take its place on other paths: the default of an optional argument."""


class _Verdict(Enum):
    GO_ON = auto()
    STOP = auto()
    ON_THE_CPU = auto()


_Step = DeviceOrigin | Place | _Verdict


class DeviceOrigins:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self.of = cache(self._find)
        self.minds_devices = cache(self._minds_devices)

    def _find(
        self, node: cst.BaseExpression, frame: Frame | None = None, role: Role = Role.OPERAND, path: Path = ()
    ) -> DeviceOrigin | None:
        """The origin that says the most: an argument's device is the least sure to differ from the CPU."""
        search = self._model.flow.backward(Place(node, path, frame, role), callers=True, budget=_BUDGET)
        found, stand_ins = [], []
        open_arguments: set[Place] = set()
        for place in search:
            home = self._model.file_of(place.node).analysis(DeviceOrigins)
            steps = list(home._steps_from(place))
            if isinstance(place.node, cst.Call) and factory_call(home._model, place.node) and self._is_optional(place):
                stand_ins.append(place.node)
            # What one caller passes says nothing of the others.
            if _Verdict.ON_THE_CPU in steps and open_arguments.isdisjoint(place.trail()):
                return None
            if _Verdict.GO_ON not in steps:
                search.prune()
            for step in steps:
                if isinstance(step, Place):
                    search.add(step)
                elif isinstance(step, DeviceOrigin):
                    found.append(step)
                    open_arguments.update([place] if home._model.variables.only_binding(place.node) else ())
        origin = min(found, key=lambda origin: origin.chooser is Chooser.CALLER, default=None)
        return origin and replace(origin, stand_ins=tuple(stand_ins))

    def _is_optional(self, factory: Place) -> bool:
        """Whether its tensor is on the CPU, and only one of the things that the search's start may be made from."""
        made, *later = (self._model.values.beside(at.node).of(at.node, at.frame) for at in factory.trail())
        return _is_on_host(made) and any(len(values.flattened()) > 1 for values in later)

    def _minds_devices(self, function: Function) -> bool:
        """Whether it reads the device of a tensor, or is told one, and so is meant for more than the CPU."""
        if any(self._tree.attributes_named(name, function) for name in _FOLLOW_A_DEVICE):
            return True
        return bool(self._tree.named("device", function) or self._tree.calls_named("type_as", function))

    def follows_an_argument(self, function: Function) -> bool:
        """Whether it takes a device, or reads that of a tensor which it is given."""
        is_told = any(param.name.value == "device" for param in nodes.parameters(function))
        lenders = [read.value for name in _FOLLOW_A_DEVICE for read in self._tree.attributes_named(name, function)]
        lenders += (given.value for call in self._tree.calls_named("type_as", function) for given in call.args)
        origins = (self.of(lender, None, Role.TENSOR) for lender in lenders)
        return is_told or any(found and found.is_whole and found.chooser is not Chooser.SETTING for found in origins)

    def _steps_from(self, place: Place) -> Iterator[_Step]:
        node = place.node
        values = self._model.values.of(node, place.frame)
        kinds = {tensor.device_kind for tensor in values.of_kind(Tensor)}
        if kinds == {DeviceKind.CPU}:
            yield _Verdict.ON_THE_CPU
        elif values.is_just(*_NO_TENSORS):
            yield _Verdict.STOP
        elif place.label is Role.OPERAND and not place.path and self._is_a_tensor(node, values):
            yield place.labelled(Role.TENSOR)
        elif isinstance(node, cst.Name):
            yield from self._from_variable(place, node)
        elif isinstance(node, cst.Attribute):
            yield from self._from_attribute(place, node, values)
        elif isinstance(node, cst.Call):
            yield from self._from_call(place, node)
        elif isinstance(node, cst.BinaryOperation) and cst.List in (type(node.left), type(node.right)):
            yield _Verdict.STOP
        elif isinstance(node, cst.BinaryOperation):
            is_product = isinstance(node.operator, cst.MatrixMultiply)
            yield from self._from_operands(place, [node.left, node.right], are_tensors=is_product)
        elif isinstance(node, cst.Comparison) and len(node.comparisons) == 1:
            yield from self._from_operands(place, [node.left, node.comparisons[0].comparator])
        elif isinstance(node, cst.UnaryOperation):
            yield place.then(node.expression, ())
        elif isinstance(node, cst.Subscript) and not any(self._model.values.of(node.value).of_kind(Container)):
            index = node.slice[0].slice
            is_entry = isinstance(index, cst.Index) and nodes.string_value(index.value) is not None
            is_a_record = any(isinstance(key.name, str) for key in place.path)
            yield from () if is_entry or is_a_record else [place.then(node.value, ())]
            yield _Verdict.GO_ON
        else:
            yield _Verdict.GO_ON

    def _is_a_tensor(self, node: cst.BaseExpression, values: AbstractValue) -> bool:
        if values.is_tensor(Confidence.LIKELY) or (isinstance(node, cst.Subscript) and len(node.slice) > 1):
            return True
        bindings = self._model.variables.bindings(node) if isinstance(node, cst.Name) else ()
        return any(map(self._model.values.evidence.is_used_as_array, bindings))

    def _from_operands(
        self, place: Place, operands: list[cst.BaseExpression], *, are_tensors: bool = False
    ) -> Iterator[Place]:
        values = self._model.values
        unknown = [node for node in operands if not values.of(node, place.frame).is_just(Primitive.NUMBER)]
        is_sure = are_tensors or (place.label is Role.TENSOR and len(unknown) == 1)
        return (_step(place, node, Role.TENSOR if is_sure else Role.OPERAND) for node in unknown)

    def _from_variable(self, place: Place, variable: cst.Name) -> Iterator[_Step]:
        bindings = self._model.variables.bindings(variable)
        if place.label is Role.MODULE and any(map(self._is_moved, bindings)):
            yield DeviceOrigin(Chooser.SETTING, variable)
            return
        for binding in bindings:
            if isinstance(binding.node, cst.Param):
                yield from self._from_parameter(place, binding)
            elif binding.kind is BindingKind.AUGMENTED and isinstance(binding.node, cst.BaseExpression):
                yield place.then(binding.node)
                yield from [_step(place, binding.value, Role.OPERAND)] if binding.value else ()
            else:
                yield _Verdict.GO_ON

    def _from_parameter(self, place: Place, binding: Binding) -> Iterator[_Step]:
        model, function = self._model, binding.scope.node
        assert isinstance(function, cst.FunctionDef | cst.Lambda)
        frames = place.frame.chain() if place.frame else ()
        frame = next((frame for frame in frames if frame.callee.function is function), None)
        method, given = model.classes.method(function), model.values.of_binding(binding, place.frame)
        if binding.is_receiver:
            receiver = frame.callee.receiver_in(frame.call) if frame else None
            if receiver and not is_super(receiver):
                yield _Verdict.GO_ON
            elif place.label is Role.MODULE and method and method.owner.is_module:
                yield DeviceOrigin(Chooser.MODEL, place.node)
        elif _is_on_host(given) and (frame or not self.minds_devices(function)):
            yield _Verdict.STOP
        elif frame:
            yield _Verdict.GO_ON
        elif hooked := self._hooked_by(function):  # A gradient lies where its tensor does.
            yield from (Place(tensor, (), None, Role.TENSOR, place) for tensor in hooked)
        elif method and method.owner.is_module and method.name in frameworks.LIGHTNING.hooks:
            is_batch = place.label is not Role.OPERAND or place.path
            yield from [DeviceOrigin(Chooser.MODEL, place.node)] if is_batch else ()
        elif model.calls.is_entry(function):
            is_input = place.label is Role.TENSOR and not _is_on_host(given)
            yield from [DeviceOrigin(Chooser.MODEL, place.node)] if is_input else ()
        elif not (method and method.name == "__init__"):
            # A record of unknown type is as likely a dataset's sample as a batch.
            is_in_record = any(isinstance(key.name, str) for key in place.path)
            is_plain = not is_in_record or self.minds_devices(function) or bool(method and method.owner.is_module)
            if place.label is not Role.OPERAND and is_plain and self._takes_any_tensor(function, binding):
                yield DeviceOrigin(Chooser.CALLER, place.node, not place.path)
            yield _Verdict.GO_ON

    def _hooked_by(self, function: Function) -> list[cst.BaseExpression]:
        calls = self._tree.calls_named("register_hook")
        hooks = {function, *self._model.calls.references(function)} if calls else ()
        methods = (call.func for call in calls if CallSite(call).value("hook", 0) in hooks)
        return [method.value for method in methods if isinstance(method, cst.Attribute)]

    def _takes_any_tensor(self, function: Function, parameter: Binding) -> bool:
        """Otherwise its calls in this file are taken to be all that it has, and they decide."""
        is_public = isinstance(function, cst.FunctionDef) and not function.name.value.startswith("_")
        is_declared = is_public and cst.ensure_type(parameter.node, cst.Param).annotation is not None
        if is_declared or self.minds_devices(function):
            return True
        return all(self._tree.is_inside(call, function) for call, _ in self._model.calls.callers(function))

    def _from_attribute(self, place: Place, attribute: cst.Attribute, values: AbstractValue) -> Iterator[_Step]:
        name, own = attribute.attr.value, self._model.classes.own_attribute(attribute)
        tensor = values.flattened().tensor
        # One entry of a dict says nothing of the others.
        is_entry = bool(place.path) and isinstance(place.path[0].name, str)
        is_weight = tensor is not None and tensor.device_kind is DeviceKind.MODEL and not is_entry
        if own is None:
            if name in tensors.TENSOR_VIEWS:
                yield place.then(attribute.value)
            elif is_weight and self._model.values.of(attribute.value, place.frame).is_module:
                yield _step(place, attribute.value, Role.MODULE)
            else:
                yield _Verdict.GO_ON
        elif own[0].is_module and (values.is_module or is_weight):
            is_possible = tensor is not None and tensor.confidence is Confidence.POSSIBLE
            if place.label is not Role.OPERAND or (is_weight and not is_possible):
                yield _step(place, attribute.value, Role.MODULE)
        elif place.frame is None and any(map(self._is_placed_there, self._model.classes.reads(*own))):
            yield from [DeviceOrigin(Chooser.SETTING, attribute)] if place.label is not Role.OPERAND else ()
        else:
            yield _Verdict.GO_ON

    def _is_placed_there(self, field: cst.BaseExpression) -> bool:
        """Whether this read of an object's field moves it, or asks where it is."""
        user = self._tree.parent(field)
        is_asked = isinstance(user, cst.Attribute) and user.attr.value == "device"
        return self._moves(field) or (is_asked and not _is_on_host(self._model.values.of(field)))

    def _is_moved(self, variable: Binding) -> bool:
        return any(map(self._moves, self._model.variables.uses(variable)))

    def _moves(self, module: cst.BaseExpression) -> bool:
        """`module.to(device)`, as a statement."""
        name, call = self._tree.method_call_on(module) or ("", None)
        if call is None or name not in ("to", "cuda") or not isinstance(self._tree.parent(call), cst.Expr):
            return False
        return any(isinstance(step, DeviceOrigin) for step in self._from_call(Place(call), call))

    def _from_call(self, place: Place, call: cst.Call) -> Iterator[_Step]:
        model, site, name = self._model, CallSite(call), nodes.last_name(call.func) or ""
        qualified = model.names.qualified(call.func) or ""
        receiver = call.func.value if isinstance(call.func, cst.Attribute) and not qualified else None
        arguments = [argument.value for argument in call.args]
        is_torch = qualified.startswith(("torch.", "einops."))
        if receiver and name == "cuda":
            yield DeviceOrigin(Chooser.SETTING, call)
        elif receiver and name == "cpu":
            yield _Verdict.ON_THE_CPU
        elif (is_torch or name == "to" or name in tensors.NEW_FACTORIES) and (placed := self._placed_by(place, site)):
            yield placed
        elif is_torch:
            yield from self._from_torch_function(place, site, qualified)
        elif qualified.startswith(("numpy.", "scipy.", "math.")) or (receiver and name in _LEAVE_TORCH):
            yield _Verdict.STOP
        elif receiver and name in _LIST_WEIGHTS and model.values.of(receiver, place.frame).is_module:
            is_a_weight = place.label is Role.TENSOR and len(place.path) == 1 + name.startswith("named_")
            yield from [_step(place, receiver, Role.MODULE)] if is_a_weight else ()
        elif receiver and name == "type_as":
            yield from (_step(place, other, Role.TENSOR) for other in arguments)
        elif receiver and place.label is Role.MODULE:
            yield from [place.then(receiver)] if name in layers.MODULE_TRANSFORMS else [_Verdict.GO_ON]
        elif receiver and name in tensors.tensor_attributes() and not model.calls.callees(call).all:
            is_sure = name in _SIGNS_OF_A_TENSOR or place.label is Role.TENSOR
            yield _step(place, receiver, Role.TENSOR if is_sure else Role.OPERAND)
            yield _Verdict.GO_ON
        elif (callee := model.values.of(call.func, place.frame)).is_module:
            if any(self._answers_on_the_host(Place(call, path, place.frame)) for path in {(), place.path}):
                yield _Verdict.STOP
                return
            if not all(layer.name in layers.STATELESS_LAYERS for layer in callee.of_kind(Instance)):
                yield _step(place, call.func, Role.MODULE)
            yield from (_step(place, given, Role.OPERAND) for given in arguments[:1])
        else:
            yield _Verdict.GO_ON
            # What is given tensors and returns one is taken to keep their device. Of several results that a
            # library's function returns, each may come from another argument.
            is_mixed = qualified and place.path and any(_is_on_host(model.values.of(given)) for given in arguments)
            if place.label is Role.TENSOR and not is_mixed and not model.calls.callees(call).is_complete:
                yield from (_step(place, given, Role.OPERAND) for given in arguments)

    def _answers_on_the_host(self, result: Place) -> bool:
        """Whether a module's `forward` always makes this result on the CPU, or may bring it back there."""
        model = self._model
        search = model.flow.backward(result, fields=False, budget=_BUDGET_FOR_A_RESULT)
        calls = [at for at in search if isinstance(at.node, cst.Call) and at.frame is not result.frame and not at.path]
        if any(nodes.last_name(getattr(at.node, "func", None)) in ("cpu", "numpy") for at in calls):
            return True
        is_made_there = any(_is_on_host(model.value_at(at)) for at in calls)
        return is_made_there and all(_is_on_host(model.value_at(source)) for source in model.flow.sources(result))

    def _placed_by(self, place: Place, site: CallSite) -> _Step | None:
        """For a call that names a device."""
        device = site.value("device", 0 if nodes.last_name(site.node.func) == "to" else None)
        if device is None or "type" in (nodes.last_name(device) or ""):
            return None
        values = self._model.values.of(device, place.frame)
        kind = device_kind(values)
        if kind is None:
            return None
        if kind.is_host or values.literal == "meta":
            return _Verdict.ON_THE_CPU if kind is DeviceKind.CPU else _Verdict.STOP
        if step := self._from_device(place.then(device, ())):
            return step
        # Whatever a caller or a helper follows there may well be on the CPU.
        if lender := self._unknown_lender(device, place):
            return _step(place, lender, Role.TENSOR)
        # The device of one particular object, which may have been built from tensors on the CPU.
        own = self._model.classes.own_attribute(device) if place.frame else None
        if own and not own[0].is_module and own[0].defines(own[1]):
            return _Verdict.STOP
        return DeviceOrigin(Chooser.SETTING, site.node)

    def _unknown_lender(self, device: cst.BaseExpression, place: Place) -> cst.BaseExpression | None:
        """`x` in `x.device`, in another function than the search began in."""
        choices = self._model.analysis(DeviceChoices)
        if not isinstance(device, cst.Attribute) or not choices.is_read_from_a_tensor(device):
            return None
        *_, start = place.trail()
        function = self._model.scopes.function_around(device)
        is_here = function is None or (self._tree.has(start.node) and self._tree.is_inside(start.node, function))
        return None if is_here else device.value

    def _from_device(self, device: Place) -> _Step | None:
        """The step to the tensor that a device is read from, by a helper too. Or else a caller may name the CPU."""
        start = Place(device.node, frame=device.frame)
        sources = self._model.flow.sources(start, fields=False) if isinstance(start.node, cst.Name | cst.Call) else []
        for source in (start, *sources):
            node = source.node
            lender = node.value if isinstance(node, cst.Attribute) and node.attr.value == "device" else node
            if not source.path and self._model.file_of(lender).values.of(lender, source.frame).tensor:
                return Place(lender, (), source.frame, Role.TENSOR, device)
        kinds = {device_kind(self._model.value_at(at)) for at in sources}
        return _Verdict.ON_THE_CPU if kinds == {DeviceKind.CPU} else None

    def _from_torch_function(self, place: Place, site: CallSite, qualified: str) -> Iterator[Place]:
        home, _, name = qualified.rpartition(".")
        first = site.value("input", 0)
        if application := function_application(self._model, site.node):
            yield from self._from_slots(place, application)
        elif qualified == "torch.autograd.grad" and (inputs := site.value("inputs", 1)):
            yield _step(place, inputs, Role.TENSOR)
        elif first and (factory_call(self._model, site.node) or qualified == "torch.autograd.Variable"):
            is_conversion = name in ("tensor", "as_tensor", "Variable")
            yield from [_step(place, first, Role.OPERAND)] if is_conversion else ()
        elif first and home in tensors.FUNCTION_HOMES:
            takes_a_tensor = home != "torch" or name in tensors.LIKE_FACTORIES or name in tensors.tensor_attributes()
            yield from [_step(place, first, Role.TENSOR)] if takes_a_tensor else ()

    def _from_slots(self, place: Place, application: Application) -> Iterator[Place]:
        is_sequence = application.operation.operands[0] == "*tensors"
        for slot in application.slots:
            step = _step(place, slot.node, Role.TENSOR if slot.must_be_tensor else Role.OPERAND)
            is_listed = isinstance(self._tree.parent(slot.node), cst.Element)
            yield step.then(slot.node, (ANY_ITEM,)) if is_sequence and not is_listed else step


def _step(place: Place, node: cst.BaseExpression, role: Role) -> Place:
    return place.then(node, ()).labelled(role)


def _is_on_host(values: AbstractValue) -> bool:
    return values.tensor is not None and values.tensor.device_kind.is_host
