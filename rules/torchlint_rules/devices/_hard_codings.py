"""Which hard-coded devices are faults: those in code whose device somebody else chooses.

    def forward(self, x): ...         # a module goes wherever its user moves it
    def off_diagonal(square): ...     # a library's function gets its tensors from the caller
    model.to(args.device); x.cuda()   # a program that offers a choice must keep to it

A script that sends both its model and its data to the GPU is not at fault.
"""

from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from torchlint.api import SemanticModel, Severity
from torchlint.knowledge import tensors
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.infer.values import Confidence
from torchlint.syntax import nodes
from torchlint_rules.devices._deployment import Deployment
from torchlint_rules.devices._device_arguments import DeviceArgument, DeviceArguments
from torchlint_rules.devices._device_choices import Choice, DeviceChoices
from torchlint_rules.devices._devices import Devices, HardCoding, LiteralDevice
from torchlint_rules.devices._placements import Placement, Placements
from torchlint_rules.devices._severity import of_cpu_tensor
from torchlint_rules.devices._tracking import FlowPaths, Tracker

_CUDA_CALLS = frozenset({"cuda", "type", *tensors.LEGACY_DTYPES})


@dataclass(frozen=True)
class Fault:
    cause: HardCoding | DeviceArgument
    device: LiteralDevice
    placement: Placement
    paths: FlowPaths
    severity: Severity
    tested: cst.BaseExpression | None = None
    """The tensor whose `is_cuda` guards it."""

    @property
    def call(self) -> cst.Call:
        return self.cause.site.node


class HardCodings:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._devices = model.analysis(Devices)
        self._choices = model.analysis(DeviceChoices)

    def fault_at(self, call: cst.Call) -> Fault | None:
        if call in self._placers and (hard_coding := self._devices.hard_coding(call)):
            return self._judge(hard_coding, hard_coding.device)
        for argument in self._model.analysis(DeviceArguments).of(call) if call in self._relays else ():
            if argument.device and (fault := self._judge(argument, argument.device)):
                return fault
        return None

    @property
    def candidates(self) -> set[cst.Call]:
        return self._placers | self._relays

    @cached_property
    def _placers(self) -> set[cst.Call]:
        """The calls that may name a device themselves."""
        tree = self._tree
        keywords = (tree.parent(name) for name in tree.named("device"))
        given = [
            keyword.value for keyword in keywords if isinstance(keyword, cst.Arg) and keyword.keyword is not None
        ] + [call.args[0].value for call in tree.calls_named("to") if call.args]
        calls = {tree.call_given(device) for device in given if self._may_be_literal(device)}
        if tree.mentions("cuda") or tree.mentions("type"):
            last_parts = self._model.names.last_parts
            calls.update(call for call in tree.nodes(cst.Call) if not _CUDA_CALLS.isdisjoint(last_parts(call.func)))
        return set(filter(None, calls))

    def _may_be_literal(self, device: cst.BaseExpression) -> bool:
        """Of all the things with a `device`, only a file or a class of settings is taken to hold a constant."""
        if not isinstance(device, cst.Attribute) or device.attr.value not in ("device", "dtype"):
            return True
        root = nodes.root_name(device)
        return root is not None and not any(map(_is_a_variable, self._model.variables.bindings(root)))

    @cached_property
    def _relays(self) -> set[cst.Call]:
        """The calls that may tell a helper a device. Outside `forward`, it has to be spelled out in this file."""
        model, tree = self._model, self._tree
        calls: set[cst.Call] = set()
        for string in filter(_spells_a_gpu, tree.nodes(cst.SimpleString)):
            wrapper = tree.call_given(string)
            device = wrapper if wrapper and nodes.last_name(wrapper.func) == "device" else string
            if call := tree.call_given(device):
                calls.add(call)
            elif isinstance(tree.parent(device), cst.Param) and (helper := tree.enclosing(device, cst.FunctionDef)):
                calls.update(tree.calls_named(helper.name.value))
        for function in tree.nodes(cst.FunctionDef) if model.defines_modules else ():
            if model.calls.runs_in_forward(function):
                calls.update(tree.nodes(cst.Call, function.body))
        return calls

    def _judge(self, cause: HardCoding | DeviceArgument, device: LiteralDevice) -> Fault | None:
        call, placements = cause.site.node, self._model.analysis(Placements)
        is_new = not isinstance(cause, HardCoding) or cause.is_new
        is_on_host = device.device_kind.is_host
        if not is_new and (is_on_host or self._choices.moves_a_module(call)):
            return None
        placement = placements.of_literal(cause)
        tested = None
        if self._devices.is_guarded(call):
            tested = self._choices.tested_tensor(call) if device.name == "cuda" else None
            severity = Severity.WARNING if tested and not self._is_for_the_gpu else None
        elif is_on_host:
            is_mixed = self._model.in_forward(call) and placements.paths(placement).mismatches
            severity = of_cpu_tensor(self._model, call) if is_mixed else None
        elif is_new and self._model.in_forward(call):
            severity = Severity.ERROR if self._model_can_be_elsewhere(cause, device) else Severity.WARNING
        else:
            severity = self._by_evidence(cause, device, placement)
        return Fault(cause, device, placement, placements.paths(placement), severity, tested) if severity else None

    @cached_property
    def _sets_the_current_gpu(self) -> bool:
        return self._tree.mentions("set_device")

    def _model_can_be_elsewhere(self, cause: HardCoding | DeviceArgument, device: LiteralDevice) -> bool:
        deployment = self._model.analysis(Deployment)
        if deployment.is_never_enabled(cause.site.node):
            return False
        if cause.argument and deployment.moves_models_to(cause.argument):
            return False
        return (deployment.also_runs_without_gpu and not device.by_availability) or deployment.takes_a_device_option

    def _by_evidence(
        self, cause: HardCoding | DeviceArgument, device: LiteralDevice, placement: Placement
    ) -> Severity | None:
        """For an accelerator, other than that of a new tensor in `forward`."""
        call, choices = cause.site.node, self._choices
        function = self._outermost_function(call)
        code = function or self._tree.module
        if choices.is_a_test or choices.needs_a_gpu(code) or self._tree.enclosing(call, cst.Try):
            return None
        if device.by_availability and not self._is_a_private_choice(cause, function):
            return None
        least = Choice.OPTION if device.by_availability else Choice.BY_AVAILABILITY
        owner = self._tree.enclosing(call, cst.ClassDef)
        follows_module = self._model.in_forward(call) or self._model.classes.module_method_around(call) is not None
        has_chosen = choices.sends_a_module_to_the_gpu(owner or code)
        if not has_chosen and any(choices.within(part) >= least for part in (code, owner) if part):
            return Severity.ERROR
        if function is None or (has_chosen and not self._model.in_forward(call)):
            return None
        offers_a_choice = choices.within(self._tree.module) >= least
        if not (follows_module or offers_a_choice) and self._is_for_the_gpu:
            return None
        takes_tensors = any(map(self._is_left_where_it_is, self._arguments(function)))
        if choices.within(function) is Choice.FOLLOWS_A_TENSOR and not (device.by_availability or self._is_for_the_gpu):
            return Severity.ERROR if takes_tensors else Severity.WARNING
        is_a_maker = owner is None and not device.by_availability
        is_shared = follows_module or takes_tensors or (is_a_maker and self._is_returned(placement, function))
        return Severity.WARNING if is_shared else None

    @cached_property
    def _is_for_the_gpu(self) -> bool:
        choices = self._choices
        return choices.is_a_script or self._sets_the_current_gpu or choices.sends_a_module_to_the_gpu(self._tree.module)

    def _outermost_function(self, node: cst.CSTNode) -> Function | None:
        function = self._model.scopes.function_around(node)
        is_outermost = function is None or self._model.classes.method(function) is not None
        return function if function is None or is_outermost else self._outermost_function(function) or function

    def _is_a_private_choice(self, cause: HardCoding | DeviceArgument, function: Function | None) -> bool:
        """Whether a function asks the machine for itself, where a program would keep one device for all its parts."""
        method = self._model.classes.method(function)
        if function is None or self._choices.is_a_script or (method and method.name == "__init__"):
            return False
        moves = (call for name in ("cuda", "to") for call in self._tree.calls_named(name))
        if any(map(self._choices.moves_a_module, moves)):
            return False
        sources = self._model.flow.sources(cause.argument) if cause.argument else []
        return all(self._tree.is_inside(source.node, function) for source in sources)

    def _arguments(self, function: Function) -> list[Binding]:
        bindings = map(self._model.scopes.binding_at, nodes.parameters(function))
        return [binding for binding in bindings if binding and not binding.is_receiver]

    def _is_left_where_it_is(self, argument: Binding) -> bool:
        """Whether it is a tensor that the function computes with, on the device that the caller gave it."""
        values = self._model.values.of_binding(argument)
        tensor = values.tensor
        if tensor is None or not values.is_tensor(Confidence.LIKELY) or tensor.device_kind.is_host:
            return False
        methods = (self._tree.method_call_on(use) for use in self._model.variables.uses(argument))
        return not any(method[0] in ("cuda", "to", "cpu", "numpy") for method in methods if method)

    def _is_returned(self, placement: Placement, function: Function) -> bool:
        results = [result for result in self._model.calls.returns(function) if result]
        returned: list[Place] = []

        def is_result(place: Place) -> bool:
            returned.extend([place] if place.node in results else ())
            return bool(returned)

        for start in placement.tensors if results else ():
            self._model.analysis(Tracker).search(start, is_result)
        return bool(returned)


def _is_a_variable(binding: Binding) -> bool:
    return not isinstance(binding.node, cst.ClassDef) and not binding.reference


def _spells_a_gpu(string: cst.SimpleString) -> bool:
    return string.raw_value.partition(":")[0] in tensors.ACCELERATORS
