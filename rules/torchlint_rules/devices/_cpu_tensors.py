"""The calls that leave a new tensor on the CPU because nobody names a device.

torch.ones(3)              # by itself
ramp(3)                    # by leaving a helper's `device` None
causal_mask(n)             # by what a helper in another file does
self.sampler.draw(n)       # by what an object or a function does that was passed in
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.selectors import calls_spelled
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.devices import default_device_may_differ, factory_call
from torchlint.semantic.infer.distributions import SAMPLERS
from torchlint.semantic.infer.values import SOME, DeviceKind, Instance
from torchlint.semantic.resolve.functions import Callee, method_of
from torchlint.semantic.summaries.results import holds_for_a_callee
from torchlint.syntax import nodes
from torchlint_rules.devices._device_arguments import DeviceArguments
from torchlint_rules.devices._device_origins import DeviceOrigins
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._helpers import Helpers
from torchlint_rules.devices._host_code import HostCode
from torchlint_rules.devices._placements import Placement, Placements
from torchlint_rules.devices._tracking import tracked

FACTORY_NAMES = frozenset(name.rpartition(".")[2] for name in tensors.FACTORIES)
_MAKERS = FACTORY_NAMES.union(SAMPLERS)
_CONVERSIONS = ("torch.tensor", "torch.as_tensor")
_DEEPEST_HELPER = 3
_ON_THE_WAY = (cst.Arg, cst.Attribute, cst.Element, cst.List, cst.Subscript, cst.Tuple, cst.UnaryOperation)


class CpuTensors:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._devices = model.analysis(Devices)
        self._helpers = model.analysis(Helpers)
        self._may_be_a_factory = cache(self._looks_like_a_factory)
        self._may_make = cache(self._find_maker)
        self._answers_for = cache(self._is_answerable)
        self._minds_devices = cache(self._find_sign_of_a_device)

    def made_by(self, call: cst.Call) -> list[Placement]:
        """By the call itself, or by a helper that is not at fault on its own. A test of a device may excuse it."""
        if self._tree.enclosing(call, cst.FunctionDef) is None or self._is_moved_at_once(call):
            return []
        if self._may_be_a_factory(call):
            if self._model.call_to(self._tree.call_given(call), layers.PARAMETERS):
                return []
            function, host_code = self._model.scopes.function_around(call), self._model.analysis(HostCode)
            if function is None or self._converts_an_argument(call):
                return []
            is_excused = host_code.has(call) and not host_code.builds_on_a_device(function)
            return [] if is_excused else list(self._made_directly(call, None))
        is_of_a_helper = self._answers_for(call) and self._helpers.may_be_called_by(call)
        return list(self._made_by_helper(call)) if is_of_a_helper else []

    def made_by_delegate(self, call: cst.Call) -> Iterator[Placement]:
        """By a function of this file that the call reaches only through a table or a constructor's argument."""
        if not self._answers_for(call) or not self._delegates:
            return
        for callee in self._delegates_run_by(call):
            frame = self._model.calls.enter(call, callee, None)
            for inner in self._tree.walk(callee.function.body, cst.Call, nested=False) if frame else ():
                if self._may_be_a_factory(inner) and not self._is_reported(inner):
                    made = () if self._devices.is_guarded(inner) else self._made_directly(inner, frame)
                    yield from (replace(placement, elsewhere=inner) for placement in made)

    def made_with_optional_device(self, call: cst.Call) -> Placement | None:
        """`torch.ones(n, device=device)`, where `device=None` is a parameter that only such factories read."""
        model = self._model
        binding = model.variables.only_binding(CallSite(call).value("device")) if self._may_be_a_factory(call) else None
        if binding is None or not isinstance(binding.node, cst.Param) or not nodes.is_none(binding.node.default):
            return None
        site, function = factory_call(model, call), binding.scope.node
        if site is None or not isinstance(function, cst.FunctionDef) or default_device_may_differ(model, call):
            return None
        users = map(self._tree.call_given, model.variables.uses(binding))
        if not all(user and factory_call(model, user) for user in users) or model.calls.callers(function):
            return None
        tensor = model.values.of(call).tensor
        is_excused = model.analysis(HostCode).has(call)
        return Placement(site, None, (tracked(call, tensor),)) if tensor and not is_excused else None

    def _looks_like_a_factory(self, call: cst.Call) -> bool:
        """A cheap test, which also passes where the device is a variable that may be None."""
        if nodes.last_name(call.func) in SAMPLERS:
            return self._tree.mentions("distributions")
        if not self._names_a_factory or FACTORY_NAMES.isdisjoint(self._model.names.last_parts(call.func)):
            return False
        device = CallSite(call).value("device")
        is_open = device is None or isinstance(device, cst.Name)
        return is_open and not self._is_moved_at_once(call) and factory_call(self._model, call) is not None

    def _converts_an_argument(self, call: cst.Call) -> bool:
        """`if isinstance(x, np.ndarray): x = torch.from_numpy(x)`: whoever passes arrays is working on the CPU."""
        model = self._model
        given = model.variables.only_binding(CallSite(call).value(None, 0))
        if given is None or not isinstance(given.node, cst.Param) or not model.values.evidence.is_in_doubt(given):
            return False
        is_rebound = any(binding.name == given.name for binding in model.scopes.bound_from(call))
        return is_rebound and nodes.last_name(call.func) == "from_numpy" and not model.calls.in_forward(call)

    def _is_moved_at_once(self, call: cst.Call) -> bool:
        name, move = self._tree.method_call_on(call) or ("", None)
        device = CallSite(move).value("device", 0) if move and name == "to" else None
        return name == "cuda" or (nodes.last_name(device) == "device" and isinstance(device, cst.Attribute))

    def _is_answerable(self, call: cst.Call) -> bool:
        """Whether what a helper does there is worth a look: in `forward`, or where the code computes with it."""
        model, function = self._model, self._tree.enclosing(call, cst.FunctionDef)
        if function is None or not self._minds_devices(function):
            return False
        if model.defines_modules and model.calls.runs_in_forward(function):
            return True
        return self._is_computed_with(call) and not model.analysis(HostCode).has(call)

    def calls_of_helpers(self, function: cst.FunctionDef) -> Iterable[cst.Call]:
        """All that may be at fault without being a factory."""
        if not self._minds_devices(function):
            return ()
        if self._delegates:
            return filter(self._helpers.may_be_own, self._tree.nodes(cst.Call, function.body))
        return self._helpers.calls_in(function)

    def _find_sign_of_a_device(self, function: cst.FunctionDef) -> bool:
        model = self._model
        if function.name.value == "__init__" or not model.uses_torch or model.is_a_test:
            return False
        if model.analysis(DeviceOrigins).minds_devices(function):
            return True
        return model.defines_modules and bool(
            model.classes.module_method_around(function.body) or model.calls.runs_in_forward(function)
        )

    def _is_computed_with(self, call: cst.Call) -> bool:
        model, tree = self._model, self._tree
        reads = (read for binding in model.scopes.bound_from(call) for read in model.variables.uses(binding))
        for result in (call, *reads):
            user = next(outer for outer in tree.ancestors(result) if not isinstance(outer, _ON_THE_WAY))
            called = user.func if isinstance(user, cst.Call) else None
            own = model.classes.own_attribute(called) if called else None
            is_layer = own is not None and not own[0].defines(own[1])
            is_operator = isinstance(user, cst.BinaryOperation | cst.AugAssign)
            if is_operator or is_layer or nodes.last_name(called) in tensors.OPERATIONS:
                return True
        return False

    def _made_directly(self, call: cst.Call, frame: Frame | None) -> Iterator[Placement]:
        if site := self._devices.creation_without_device(call) or self._devices.unplaced_sample(call):
            tensor = self._model.values.of(call, frame).tensor
            if tensor and tensor.device_kind is DeviceKind.DEFAULT and tensor.is_fresh:
                yield Placement(site, None, (tracked(call, tensor, frame),))
            elif tensor and frame is None and (data := self._converted_by(site)):
                if self._defaults_to_a_list(data):
                    yield Placement(site, None, (tracked(call, tensor.with_rank(SOME)),))
                elif self._is_computed_by_numpy(data):
                    yield Placement(site, None, (tracked(call, tensor),))

    def _converted_by(self, site: CallSite) -> cst.BaseExpression | None:
        """The data of `torch.tensor(data)`, which keeps its device if that is a tensor already."""
        is_plain = site.qualified in _CONVERSIONS and not default_device_may_differ(self._model, site.node)
        return site.value("data", 0) if is_plain else None

    def _defaults_to_a_list(self, data: cst.BaseExpression) -> bool:
        binding = self._model.variables.only_binding(data)
        default = binding.node.default if binding and isinstance(binding.node, cst.Param) else None
        return isinstance(default, cst.List | cst.Tuple) and bool(default.elements)

    def _is_computed_by_numpy(self, data: cst.BaseExpression) -> bool:
        origins = self._model.origins(data, through_attributes=False)
        callees = (self._model.names.qualified(made.func) if isinstance(made, cst.Call) else None for made in origins)
        return all((name or "").startswith(("numpy.", "scipy.")) for name in callees)

    def _made_for_lack_of_argument(self, call: cst.Call, frame: Frame | None) -> Iterator[Placement]:
        for argument in self._model.analysis(DeviceArguments).of(call, frame):
            if argument.device is None:
                yield self._model.analysis(Placements).of_literal(argument)

    def _made_by_helper(self, call: cst.Call) -> Iterator[Placement]:
        if self._model.fact(call.func, _may_leave_a_tensor) is False or not self._calls_a_maker(call, _DEEPEST_HELPER):
            return
        if found := list(self._made_for_lack_of_argument(call, None)):
            yield from found
            return
        for home, inner in self._helpers.calls_elsewhere(call):
            there = home.analysis(CpuTensors)
            if there._may_be_a_factory(inner.call):
                found = list(there._made_directly(inner.call, inner.frame))
            elif there._calls_a_maker(inner.call, _DEEPEST_HELPER):
                found = list(there._made_for_lack_of_argument(inner.call, inner.frame))
            else:
                continue
            if found and not self._helpers.is_guarded(inner) and not there._is_reported(inner.call):
                yield from (replace(placement, elsewhere=inner.call) for placement in found)

    def _calls_a_maker(self, call: cst.Call, depth: int) -> bool:
        callee = self._helpers.called_by(call) if depth else None
        home = self._model.file_of(callee.function) if callee else self._model
        return callee is not None and home.analysis(CpuTensors)._may_make(callee.function, depth - 1)

    def _find_maker(self, function: Function, depth: int) -> bool:
        """Whether it, or a helper of its, may leave a new tensor on the CPU for some caller."""
        calls = self._tree.nodes(cst.Call, function.body)
        used = (call for call in calls if not isinstance(self._tree.parent(call), cst.Expr))
        return any(map(self._may_lack_a_device, calls)) or any(self._calls_a_maker(call, depth) for call in used)

    def _may_lack_a_device(self, call: cst.Call) -> bool:
        if not self._may_be_a_factory(call):
            return False
        device = CallSite(call).value("device")
        sources = self._model.flow.sources(device, fields=False, callers=False) if device else ()
        parameters = (self._model.file_of(at.node).variables.only_binding(at.node) for at in sources)
        defaults = (found.node.default for found in parameters if found and isinstance(found.node, cst.Param))
        return device is None or any(map(nodes.is_none, (*defaults, *(source.node for source in sources))))

    def _is_reported(self, call: cst.Call) -> bool:
        """Whether its own file shows the fault."""
        fails = any(self._model.analysis(Placements).paths(found).mismatches for found in self.made_by(call))
        return fails and not self._devices.is_guarded(call)

    @cached_property
    def _names_a_factory(self) -> bool:
        return any(map(self._tree.mentions, FACTORY_NAMES))

    @cached_property
    def _delegates(self) -> list[Function]:
        """The functions that return something, have a factory, and are not seen to be called."""
        model = self._model
        factories = filter(self._may_be_a_factory, self._tree.in_order(calls_spelled(self._tree, _MAKERS)))
        functions = dict.fromkeys(filter(None, map(model.scopes.function_around, factories)))
        return [
            function
            for function in functions
            if any(model.calls.returns(function))
            and not model.calls.is_entry(function)
            and not model.calls.callers(function)
        ]

    @cached_property
    def _calls_near_delegates(self) -> set[cst.Call | None]:
        """Those that a delegate gets to, as the callee or as an argument."""
        model, tree = self._model, self._tree
        references = (reference for function in self._delegates for reference in model.calls.references(function))
        reached = (place.node for reference in references for place in model.flow.forward(reference))
        return {tree.call_of(node) or tree.call_given(node) for node in reached}

    def _delegates_run_by(self, call: cst.Call) -> Iterator[Callee]:
        model, called = self._model, call.func
        name = nodes.last_name(called)
        is_method = any(nodes.last_name(getattr(function, "name", None)) == name for function in self._delegates)
        if is_method and isinstance(called, cst.Attribute) and model.classes.own_attribute(called.value):
            owners = model.flow.value_at_sources(called.value).of_kind(Instance)
            callees = [method_of(model, owner.cls, called.attr.value) for owner in owners if owner.cls]
        elif call in self._calls_near_delegates and not model.names.qualified(called):
            callees = [*model.calls.callees(call).all]
        else:
            return
        yield from (callee for callee in callees if callee and callee.function in self._delegates)


def _may_leave_a_tensor(home: SemanticModel, name: str) -> bool | None:
    return holds_for_a_callee(
        home, name, lambda file, function: file.analysis(CpuTensors)._may_make(function, _DEEPEST_HELPER - 1)
    )
