"""Which hard-coded devices are faults: those in code whose device somebody else chooses.

    def forward(self, x): ...         # a module goes wherever its user moves it
    def off_diagonal(square): ...     # a library's function gets its tensors from the caller
    model.to(args.device); x.cuda()   # a program that offers a choice must keep to it

A script that sends both its model and its data to the GPU is not at fault.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import libcst as cst

from torchlint.authoring import SemanticModel, Severity
from torchlint.knowledge import layers
from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.infer.devices import device_kind
from torchlint.semantic.infer.values import Confidence, DeviceKind, Instance, Primitive, Tensor
from torchlint.syntax import nodes
from torchlint_rules._disuse import is_in_disuse
from torchlint_rules.devices._default_device import DefaultDevice
from torchlint_rules.devices._deployment import Deployment, is_moved_by_a_framework
from torchlint_rules.devices._device_arguments import DeviceArgument, DeviceArguments
from torchlint_rules.devices._device_choices import Choice, DeviceChoices
from torchlint_rules.devices._device_literals import CPU_TYPES, DeviceLiterals
from torchlint_rules.devices._device_origins import DeviceOrigins
from torchlint_rules.devices._devices import Devices, HardCoding, LiteralDevice
from torchlint_rules.devices._gpu_habit import GpuHabit, is_always_on_the_gpu
from torchlint_rules.devices._gpu_only import GpuProject, goes_to_the_gpus_own_code, is_a_class_for_the_gpu
from torchlint_rules.devices._placements import Placement, Placements
from torchlint_rules.devices._settings import needs_a_setting
from torchlint_rules.devices._severity import of_cpu_tensor
from torchlint_rules.devices._tracking import FlowPaths

_BUDGET = 100


@dataclass(frozen=True)
class Fault:
    cause: HardCoding | DeviceArgument
    device: LiteralDevice
    placement: Placement
    paths: FlowPaths
    severity: Severity
    tested: cst.BaseExpression | None = None
    """The tensor whose `is_cuda` guards it."""
    is_module: bool = False

    @property
    def call(self) -> cst.Call:
        return self.cause.site.node


class HardCodings:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._devices = model.analysis(Devices)
        self._choices = model.analysis(DeviceChoices)
        self._is_a_class_for_the_gpu = cache(partial(is_a_class_for_the_gpu, model))

    def fault_at(self, call: cst.Call) -> Fault | None:
        fault = None if self._model.is_a_test else self._find_fault(call)
        if fault is None or fault.device.device_kind.is_host:
            return fault
        warning, habit = replace(fault, severity=Severity.WARNING), self._model.analysis(GpuHabit)
        if fault.device.by_availability:  # Most programs choose their model's device in the same way.
            is_news = self._choice_around(call) is Choice.OPTION or not habit.prevails(by_availability=True)
            return warning if is_news else None
        if not fault.is_module and goes_to_the_gpus_own_code(self._model, call):
            return None
        owner = self._tree.enclosing(call, cst.ClassDef)
        if fault.severity is Severity.WARNING and not fault.tested and owner and self._is_a_class_for_the_gpu(owner):
            return None
        if self._model.analysis(GpuProject).is_for_the_gpu:
            # What such a project lets its user choose is mostly which GPU.
            return warning if self._choices.within(self._tree.module) >= Choice.BY_AVAILABILITY else None
        if habit.prevails(by_availability=False):
            return warning if self._choice_around(call) >= Choice.BY_AVAILABILITY else None
        is_unproven = fault.severity is Severity.ERROR and (not self._is_a_slip(call) or self._may_do_no_harm(fault))
        return warning if is_unproven else fault

    def _is_a_slip(self, call: cst.Call) -> bool:
        """Whether repairing this one line lets the code run elsewhere. Otherwise its choice of device is nominal.

        A function answers for itself if its caller chooses the device. Any other needs the rest of the project too.
        """
        model, function = self._model, self._outermost_function(call)
        if any(not self._is_in_one_statement(call, other) for other in self._fixed_to_the_gpu):
            return False
        owner = self._tree.enclosing(call, cst.ClassDef)
        if owner and is_moved_by_a_framework(model.classes.of(owner)):
            return True
        is_told = function is not None and model.analysis(DeviceOrigins).follows_an_argument(function)
        return is_told or not model.analysis(GpuHabit).is_found_elsewhere

    def _is_in_one_statement(self, first: cst.Call, second: cst.Call) -> bool:
        return self._tree.statement_of(first) is self._tree.statement_of(second)

    @cached_property
    def _fixed_to_the_gpu(self) -> list[cst.Call]:
        calls = self._model.analysis(DeviceLiterals).placers
        return [call for call in calls if is_always_on_the_gpu(self._model, call)]

    def _choice_around(self, call: cst.Call) -> Choice:
        code = self._tree.enclosing(call, cst.ClassDef) or self._outermost_function(call)
        return self._choices.within(code or self._tree.module)

    def _may_do_no_harm(self, fault: Fault) -> bool:
        """Where it is the GPU that was chosen, the code may never run, or its program needs a GPU anyway."""
        if fault.device.name == "cuda" and self._sets_the_current_gpu:
            return True
        is_idle = needs_a_setting(self._model, fault.call) or is_in_disuse(self._model, fault.call)
        return is_idle or self._model.analysis(GpuProject).has_a_gpu_script_above

    def _find_fault(self, call: cst.Call) -> Fault | None:
        candidates = self._model.analysis(DeviceLiterals)
        if candidates.is_a_placer(call) and (hard_coding := self._devices.hard_coding(call)):
            return self._judge(hard_coding, hard_coding.device)
        for argument in self._model.analysis(DeviceArguments).of(call) if candidates.may_relay(call) else ():
            if argument.device and (fault := self._judge(argument, argument.device)):
                return fault
        return None

    def refused_device(self, call: cst.Call) -> cst.Arg | None:
        """The `device` of `torch.FloatTensor(data, device=x.device)`, unless that is sure to be the CPU."""
        site = self._model.call_to(call, CPU_TYPES)
        device = site.find("device") if site else None
        kind = device_kind(self._model.values.of(device.value)) if device else None
        if not kind or kind.is_host:
            return None
        is_off_the_cpu = kind is DeviceKind.ACCELERATOR or self._choices.tested_tensor(call)
        is_refused = is_off_the_cpu or not self._devices.is_guarded(call)
        # `torch.Tensor` is whichever type the program has made the default.
        return device if is_refused and not self._model.analysis(DefaultDevice).is_a_gpu_for(call.func) else None

    def _judge(self, cause: HardCoding | DeviceArgument, device: LiteralDevice) -> Fault | None:
        call, placements = cause.site.node, self._model.analysis(Placements)
        is_new = not isinstance(cause, HardCoding) or cause.is_new
        is_on_host = device.device_kind.is_host
        if not is_new and is_on_host:
            return None
        placement = placements.of_literal(cause)
        if not is_new and self._choices.moves_a_module(call):
            severity = self._of_module(call, device)
            return Fault(cause, device, placement, FlowPaths(), severity, is_module=True) if severity else None
        tested = None
        if self._devices.is_guarded(call):
            tested = self._choices.tested_tensor(call) if device.name == "cuda" else None
            severity = Severity.WARNING if tested and not self._is_for_the_gpu else None
        elif is_on_host:
            is_mixed = self._model.in_forward(call) and placements.paths(placement).mismatches
            severity = of_cpu_tensor(self._model, call) if is_mixed else None
        elif is_new and self._model.in_forward(call):
            severity = Severity.ERROR if self._model_can_be_elsewhere(cause) else Severity.WARNING
        else:
            severity = self._by_evidence(cause, device, placement)
        return Fault(cause, device, placement, placements.paths(placement), severity, tested) if severity else None

    @cached_property
    def _sets_the_current_gpu(self) -> bool:
        return self._tree.mentions("set_device")

    def _model_can_be_elsewhere(self, cause: HardCoding | DeviceArgument) -> bool:
        deployment = self._model.analysis(Deployment)
        if deployment.is_never_enabled(cause.site.node):
            return False
        if cause.argument and deployment.moves_models_to(cause.argument):
            return False
        if self._choices.sends_a_module_to_the_gpu(self._tree.module):
            return False
        owner = self._tree.enclosing(cause.site.node, cst.ClassDef)
        if owner and is_moved_by_a_framework(self._model.classes.of(owner)):
            return True
        # An option of the file says nothing of a class that the program may never use.
        is_offered = deployment.also_runs_without_gpu or deployment.has_device_option
        return is_offered and (
            owner is None or self._is_used(owner) or self._choices.within(owner) >= Choice.BY_AVAILABILITY
        )

    def _is_used(self, cls: cst.ClassDef) -> bool:
        return not all(self._tree.is_inside(use, cls) for use in self._tree.named(cls.name.value))

    def _of_module(self, move: cst.Call, device: LiteralDevice) -> Severity | None:
        """Sending a model to the GPU is a program's right, unless it offers a choice or is itself a module."""
        choices, function = self._choices, self._outermost_function(move)
        code = function or self._tree.module
        if device.by_availability or self._is_excused(move, code) or self._devices.is_guarded(move):
            return None
        # One with no parameters or buffers ignores the move, even where there is no GPU.
        moved = self._model.values.of(move).every(Instance)
        if moved and all(layer.name in layers.STATELESS_LAYERS for layer in moved):
            return None
        # Layers that take turns on the GPU.
        if any(map(choices.moves_a_module, self._tree.calls_named("cpu", code))):
            return None
        options = map(self._model.variables.only_binding, choices.options_within(code))
        if function and any(option and isinstance(option.node, cst.Param) for option in options):
            return Severity.ERROR
        method = self._model.classes.module_method_around(move)
        is_a_part = method is not None and (method.name == "__init__" or self._model.in_forward(move))
        has_a_choice = (choices.within(function) if function else choices.by_top_level_code()) >= Choice.BY_AVAILABILITY
        return Severity.WARNING if has_a_choice or (is_a_part and not choices.is_a_script) else None

    def _is_excused(self, call: cst.Call, code: cst.CSTNode) -> bool:
        """Whether the code is for the GPU alone, or is ready for there to be none."""
        attempt = self._tree.enclosing(call, cst.Try)
        is_tried = attempt is not None and bool(attempt.handlers) and len(nodes.statements(attempt.body)) <= 2
        demands = self._tree.nodes(cst.Assert, self._tree.enclosing(call, cst.ClassDef) or code)
        is_demanded = any(self._devices.tests_availability(demand.test) for demand in demands)
        return is_tried or is_demanded or self._choices.needs_a_gpu(code)

    def _by_evidence(
        self, cause: HardCoding | DeviceArgument, device: LiteralDevice, placement: Placement
    ) -> Severity | None:
        """For an accelerator, other than that of a new tensor in `forward`."""
        call, choices = cause.site.node, self._choices
        function = self._outermost_function(call)
        code = function or self._tree.module
        if self._is_excused(call, code):
            return None
        if device.by_availability and not self._is_a_private_choice(cause, function):
            return None
        least = Choice.OPTION if device.by_availability else Choice.BY_AVAILABILITY
        owner = self._tree.enclosing(call, cst.ClassDef)
        follows_module = self._model.in_forward(call) or self._model.classes.module_method_around(call) is not None
        has_chosen = choices.sends_a_module_to_the_gpu(owner or code)
        if not has_chosen and (choices.within(owner or code) if function else choices.by_top_level_code()) >= least:
            # A file that sends a model to the GPU, whatever was chosen, runs nowhere else. And unless the tensor meets
            # one that follows the choice, the choice may be about something else.
            is_mixed = self._meets_a_chosen_device(placement) or choices.feeds_a_chosen_model(call, owner or code)
            is_seen = is_mixed and not choices.sends_a_module_to_the_gpu(self._tree.module)
            return Severity.ERROR if is_seen else Severity.WARNING
        if function is None or (has_chosen and not self._model.in_forward(call)):
            return None
        offers_a_choice = choices.within(self._tree.module) >= least
        if not (follows_module or offers_a_choice) and self._is_for_the_gpu:
            return None
        takes_tensors = any(map(self._is_left_where_it_is, self._arguments(function))) or (
            isinstance(cause, DeviceArgument) and self._passes_on_an_argument(call)
        )
        if choices.within(function) is Choice.FOLLOWS_A_TENSOR and not (device.by_availability or self._is_for_the_gpu):
            return Severity.ERROR if takes_tensors and self._meets_a_chosen_device(placement) else Severity.WARNING
        is_left_to_default = isinstance(cause, DeviceArgument) and choices.is_a_script
        is_a_maker = owner is None and not device.by_availability and not is_left_to_default
        is_shared = follows_module or takes_tensors or (is_a_maker and self._is_handed_out(placement))
        return Severity.WARNING if is_shared else None

    def _meets_a_chosen_device(self, placement: Placement) -> bool:
        """Two tensors that are both sent to the GPU agree."""
        origins = (mismatch.origin for mismatch in self._model.analysis(Placements).paths(placement).mismatches)
        return not all(origin and self._is_hard_coded(origin.node) for origin in origins)

    def _is_hard_coded(self, node: cst.BaseExpression) -> bool:
        devices = self._model.file_of(node).analysis(Devices)
        found = devices.hard_coding(node) if isinstance(node, cst.Call) else None
        return found is not None and not found.device.by_availability and not devices.is_guarded(node)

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
        is_a_tensor = values.is_tensor(Confidence.LIKELY) or (
            Primitive.UNKNOWN in values and self._model.values.evidence.is_used_as_array(argument)
        )
        given = values.every(Tensor)
        if not is_a_tensor or (given and all(tensor.device_kind.is_host for tensor in given)):
            return False
        methods = (self._tree.method_call_on(use) for use in self._model.variables.uses(argument))
        return not any(method[0] in ("cuda", "to", "cpu", "numpy") for method in methods if method)

    def _passes_on_an_argument(self, call: cst.Call) -> bool:
        """Whether the helper, or one of its own, computes with a tensor that this function was given."""
        for argument in call.args:
            binding = self._model.variables.only_binding(argument.value)
            if binding and isinstance(binding.node, cst.Param) and not binding.is_receiver:
                places = self._model.flow.forward(argument.value, callers=False, fields=False, budget=_BUDGET)
                params = (place.binding for place in places if place.frame and place.binding and not place.path)
                homes = ((self._model.file_of(param.node).analysis(HardCodings), param) for param in params)
                if any(home._is_left_where_it_is(param) for home, param in homes):
                    return True
        return False

    def _is_handed_out(self, placement: Placement) -> bool:
        """Whether it is returned to any caller, or mixed with tensors that are placed by others."""
        paths = self._model.analysis(Placements).paths(placement)
        return bool(paths.returns or paths.mismatches)
