"""Devices that code names outright, and the conditions that excuse doing so.

torch.ones(3, device=DEVICE)    # hard-coded, if every source of `DEVICE` is the same literal
if x.is_cuda:                   # under a test of a device, the code is taken to know what it does
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import zip_longest

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import tensors
from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import Size
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.devices import factory_call, kind_named_by
from torchlint.semantic.infer.distributions import SAMPLERS, parameter_arguments
from torchlint.semantic.infer.values import SOME, Confidence, DeviceKind, Instance, Tensor
from torchlint.semantic.resolve.functions import method_of
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_DEVICE_ATTRIBUTES = names("device is_cuda is_cpu is_mps is_xpu is_xla is_meta get_device")
# A flag's wording only ever buys silence: `self.use_cuda` is an ordinary bool, with nothing else to tell it by.
# An FX proxy is on no device at all.
_DEVICE_FLAG = re.compile(r"cuda|gpu|cpu|device|fx_proxy", re.IGNORECASE)
_GPU_CONTEXTS = names("torch.cuda.device torch.cuda.device_of")


@dataclass(frozen=True)
class LiteralDevice:
    device_kind: DeviceKind
    name: str
    by_availability: bool = False
    """Whether it is the accelerator only on machines that have one."""


@dataclass(frozen=True)
class HardCoding:
    """A call that makes a tensor on a literal device, or sends something there."""

    site: CallSite
    device: LiteralDevice
    tensor: Tensor
    argument: cst.BaseExpression | None
    """What names the device, unless the callee does, as in `.cuda()`."""
    is_new: bool
    """Whether factories alone made it. Otherwise it may be an input, or a module."""


class Devices:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self.hard_coding = cache(self._find_hard_coding)
        self._is_about_devices = cache(self._concerns_devices)

    def literal(self, node: cst.BaseExpression, frame: Frame | None = None) -> LiteralDevice | None:
        """The device that an expression always names: a literal, or a variable that holds one."""
        if self._is_read_from_a_tensor(node, frame):
            return None
        sources = self._model.flow.sources(Place(node, frame=frame), fields=False)
        devices = []
        for source in sources:
            device = self._beside(source.node)._spelled_out(source.node, source.frame)
            if device is None or self._is_a_setting(source):
                return None
            devices.append(device)
        if len({device.name for device in devices}) == 1:
            return devices[0]
        accelerators = [device for device in devices if device.device_kind is DeviceKind.ACCELERATOR]
        if accelerators and self._follow_availability([source.node for source in sources]):
            return replace(accelerators[0], by_availability=True)
        return None

    def _is_a_fallback(self, device: cst.BaseExpression) -> bool:
        """Whether it gets its value only where there is no GPU, so that everything else is on the CPU too."""
        search = self._model.flow.backward(device, through=self._wrapped_device, fields=False)
        guards = (guard for at in search if self._tree.has(at.node) for guard in self._model.guards.around(at.node))
        return any(not guard.holds and self._asks_availability(guard.test) for guard in guards)

    def _wrapped_device(self, place: Place) -> list[cst.BaseExpression]:
        site = self._model.file_of(place.node).call_to(place.node, "torch.device")
        return [argument.value for argument in site.node.args[:1]] if site else []

    def _is_read_from_a_tensor(self, node: cst.BaseExpression, frame: Frame | None) -> bool:
        """As most arguments of `to` are. That spares searching the tensor's history for a field."""
        if not isinstance(node, cst.Attribute) or node.attr.value not in ("device", "dtype"):
            return False
        values = self._model.file_of(node).values
        return node.attr.value == "dtype" or values.of(node.value, frame).is_tensor(Confidence.POSSIBLE)

    def _beside(self, node: cst.CSTNode) -> "Devices":
        return self._model.file_of(node).analysis(Devices)

    def _is_a_setting(self, source: Place) -> bool:
        """A stored `self.device` or `config.device` is mostly deliberate, and set from outside too."""
        places = [place for place in source.trail() if place.frame is None]
        homes = [self._model.file_of(place.node) for place in places]
        if any(home.classes.own_attribute(place.node) for home, place in zip(homes, places, strict=True)):
            return True
        functions = [home.scopes.function_around(place.node) for home, place in zip(homes, places, strict=True)]
        return any(
            place.path and place.path[0].kind is KeyKind.FIELD and function is not reader
            for place, function, reader in zip(places, functions, functions[1:], strict=False)
        )

    def creation_without_device(self, call: cst.Call) -> CallSite | None:
        site = factory_call(self._model, call)
        device = site.value("device") if site else None
        is_none = device is not None and all(map(nodes.is_none, self._model.origins(device, through_attributes=False)))
        return site if site and (site.omits("device") or is_none) and site.omits("out") else None

    def _find_hard_coding(self, call: cst.Call) -> HardCoding | None:
        """A device that a caller passes is that caller's fault."""
        name = nodes.last_name(call.func) or ""
        site = factory_call(self._model, call) or self._legacy_type_by_availability(call)
        source: cst.BaseExpression = call
        if site is None and isinstance(call.func, cst.Attribute) and name in ("cuda", "to", "type"):
            site, source = CallSite(call), call.func.value
        elif site is None and (name in tensors.LIKE_FACTORIES or name in tensors.NEW_FACTORIES):
            site = CallSite(call)
        if site is None:
            return None
        argument = site.value("device", None if source is call else 0)
        if source is not call:
            device = self._target_of(name, argument)
        elif site.qualified.startswith("torch.cuda."):
            device = (
                None if argument else LiteralDevice(DeviceKind.ACCELERATOR, "cuda", not factory_call(self._model, call))
            )
        else:
            device = self.literal(argument) if argument else None
        if not device or device.device_kind is DeviceKind.UNKNOWN:
            return None
        if device.device_kind.is_host and isinstance(argument, cst.Name) and self._is_a_fallback(argument):
            return None
        if device.name == "cuda" and self._follows_current_gpu(call):
            return None
        if source is not call and self._chooses_for_itself(source, name):
            return None
        moved = self._model.values.of(source).of_kind(Tensor)
        made = [tensor for tensor in moved if tensor.is_fresh or source is call]
        is_new = bool(made) or source is call
        if site.qualified.startswith("torch.cuda."):
            made = [Tensor(DeviceKind.ACCELERATOR, SOME, is_fresh=True)]
        if any(self._asks_availability(guard.test) and guard.holds for guard in self._model.guards.around(call)):
            device = replace(device, by_availability=True)
        if device.by_availability and argument and self.also_places_modules(argument):
            return None
        return HardCoding(site, device, made[0] if made else Tensor(DeviceKind.UNKNOWN), argument, is_new)

    def _chooses_for_itself(self, owner: cst.BaseExpression, method: str) -> bool:
        """Whether it is an object of the project's whose own `cuda` or `to` asks if there is a GPU."""
        classes = [made.cls for made in self._model.values.of(owner).every(Instance)]
        callees = [cls and method_of(self._model, cls, method) for cls in classes]
        return bool(callees) and all(
            callee and self._model.file_of(callee.function).tree.named("is_available", callee.function)
            for callee in callees
        )

    def tests_availability(self, test: cst.BaseExpression) -> bool:
        """Whether it is `torch.cuda.is_available()` or the like, and nothing more."""
        return all(map(self._is_availability, self._model.origins(test)))

    def is_unmoved_arm(self, use: cst.BaseExpression, siblings: Iterable[cst.BaseExpression]) -> bool:
        """Whether a variable is read as it is because the model is on the CPU, and is moved otherwise."""
        guards = self._model.guards
        calls = (self._tree.parent(self._tree.parent(read) or read) for read in siblings) if guards.around(use) else ()
        moves = [call for call in calls if call and _is_move_of(nodes.dotted(use), call)]
        tests = filter(self._is_about_devices, guards.around(use)) if moves else ()
        switches = {Condition(guard.test, not guard.holds).key() for guard in tests}
        return any(guard.key() in switches for move in moves for guard in guards.around(move))

    def _follows_current_gpu(self, node: cst.CSTNode) -> bool:
        """In `with torch.cuda.device(x.device):`, a bare `cuda` is that device."""
        items = (item.item for outer in self._tree.ancestors(node) if type(outer) is cst.With for item in outer.items)
        sites = filter(None, (self._model.call_to(item, _GPU_CONTEXTS) for item in items))
        return any(not self.literal(argument.value) for site in sites for argument in site.node.args)

    def _legacy_type_by_availability(self, call: cst.Call) -> CallSite | None:
        """A call to `T`, after `T = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor`."""
        if not isinstance(call.func, cst.Name) or len(self._model.names.last_parts(call.func)) != 2:
            return None
        host, cuda = sorted(name or "" for name in [*self._model.names.candidates(call.func), "", ""][:2])
        is_pair = cuda in tensors.FACTORIES and cuda.replace(".cuda.", ".") == host
        return CallSite(call, cuda) if is_pair and self._follow_availability(self._model.origins(call.func)) else None

    def _follow_availability(self, choices: list[cst.BaseExpression]) -> bool:
        """Whether the machine's accelerators, and nothing else, decide between these."""
        tests = [
            (self._beside(choice), guard.test)
            for choice in choices
            for guard in self._model.file_of(choice).guards.around(choice, early_exits=False)
        ]
        asks = any(home._asks_availability(test) for home, test in tests)
        return asks and not any(home._reads_flag(test) for home, test in tests)

    def also_places_modules(self, device: cst.BaseExpression) -> bool:
        """Whether `forward` sends its own layers to the device in this variable, so that the two agree."""
        for binding in self._model.variables.bindings(device) if isinstance(device, cst.Name) else ():
            for use in self._model.variables.uses(binding):
                call = self._tree.enclosing(use, cst.Call)
                if call and self._model.calls.in_forward(call) and self._model.values.of(call).is_module:
                    return True
        return False

    def unplaced_sample(self, call: cst.Call) -> CallSite | None:
        """`call` as a draw that no factory in `forward` is behind, so that it is the first to make a tensor there."""
        if not isinstance(call.func, cst.Attribute) or call.func.attr.value not in SAMPLERS:
            return None
        values = self._model.values
        owners = values.of(call.func.value).every(Instance) if self._tree.mentions("distributions") else []
        for owner in owners:
            if owner.parameters is None or owner.creation is None:
                return None
            home = self._model.file_of(owner.creation)
            has_tensors = any(home.values.of(argument).tensor for argument in parameter_arguments(owner.creation))
            if has_tensors and home.calls.in_forward(owner.creation):
                return None
        return CallSite(call) if owners else None

    def is_guarded(self, node: cst.CSTNode) -> bool:
        """Whether `node` runs only on some devices, by a test of a tensor's device or of the model's own switch."""
        return self._model.calls.is_always_guarded(node, self._is_about_devices)

    def _spelled_out(self, node: cst.BaseExpression, frame: Frame | None) -> LiteralDevice | None:
        if site := self._model.call_to(node, "torch.device"):
            given, index = site.value("type", 0) or site.value("device"), site.value("index", 1)
            is_fixed = index is None or self._model.values.of(index, frame).literal is not None
            return self.literal(given, frame) if given and is_fixed else None
        value = nodes.literal(node)
        kind = kind_named_by(value)
        return LiteralDevice(kind, value if isinstance(value, str) else f"cuda:{value}") if kind else None

    def _target_of(self, method: str, argument: cst.BaseExpression | None) -> LiteralDevice | None:
        if argument is None:
            return LiteralDevice(DeviceKind.ACCELERATOR, "cuda") if method == "cuda" else None
        if method != "type":
            return self.literal(argument)
        name = self._model.names.qualified(argument) or nodes.string_value(argument) or ""
        is_cuda_type = name.startswith("torch.cuda.") and tensors.FACTORIES.get(name) is Size.LEGACY
        return LiteralDevice(DeviceKind.ACCELERATOR, "cuda") if is_cuda_type else None

    def _asks_availability(self, test: cst.BaseExpression) -> bool:
        is_asked = self._tree.mentions("is_available") or self._tree.mentions("device_count")
        return is_asked and self._model.flow.depends_on(test, self._is_availability)

    def _is_availability(self, node: cst.BaseExpression) -> bool:
        return isinstance(node, cst.Call) and nodes.last_name(node.func) in ("is_available", "device_count")

    def _reads_flag(self, test: cst.BaseExpression) -> bool:
        """Whether a test depends on more than what the machine has."""
        return self._model.flow.depends_on(test, lambda node: isinstance(node, cst.BooleanOperation)) or any(
            self._model.classes.class_of_self(name) for name in self._tree.walk(test, cst.Name)
        )

    def _concerns_devices(self, condition: Condition) -> bool:
        test = condition.test
        if self._asks_availability(test) and not self._reads_flag(test):
            # Where there is no accelerator, everything is on the CPU.
            return not condition.holds
        return self._model.flow.depends_on(test, self._names_a_device, skip=self._only_places) or self._switches_device(
            test
        )

    def _names_a_device(self, node: cst.BaseExpression) -> bool:
        word = node.value if isinstance(node, cst.Name) else nodes.string_value(node)
        is_named = isinstance(node, cst.Attribute) and node.attr.value in _DEVICE_ATTRIBUTES
        return is_named or _DEVICE_FLAG.search(word or "") is not None

    def _only_places(self, node: cst.BaseExpression) -> bool:
        """Whether it says where a tensor goes, so that a test of that tensor's value is no test of a device."""
        for part, parent in self._tree.lineage(node):
            if isinstance(parent, cst.Attribute) and part is parent.attr and part.value in ("cpu", "cuda"):
                call = self._tree.parent(parent)
                return isinstance(call, cst.Call) and call.func is parent
            if isinstance(parent, cst.Call) and isinstance(part, cst.Arg):
                name = nodes.last_name(parent.func)
                is_placer = name in tensors.LIKE_FACTORIES or name in tensors.NEW_FACTORIES or name == "to"
                if is_placer or factory_call(self._model, parent):
                    return name == "to" or part is CallSite(parent).find("device")
        return False

    def _switches_device(self, test: cst.BaseExpression) -> bool:
        """Whether all that the branch on `test` decides is the device: it only moves, or its arms differ in a move."""
        branch = next((outer for outer in self._tree.ancestors(test) if isinstance(outer, cst.If | cst.IfExp)), None)
        if branch is None or not self._tree.is_inside(test, branch.test):
            return False
        if isinstance(branch, cst.If) and branch.orelse is None:
            return all(map(only_moves, nodes.statements(branch.body)))
        if isinstance(branch, cst.IfExp):
            arms = (branch.body, branch.orelse), (branch.orelse, branch.body)
            if any(_is_move_of(nodes.dotted(kept), moved) and self._uses_accelerator(moved) for kept, moved in arms):
                return True
        # The rest of a long chain of `elif` is read no further than its first difference.
        pairs = zip_longest(self._factories_in(branch.body), self._factories_in(branch.orelse))
        if not any(self._factories_in(branch.body)) or any(first != second for first, second in pairs):
            return False
        branches = [list(self._tree.walk(arm, cst.Call)) for arm in (branch.body, branch.orelse) if arm]
        others = [calls for calls in branches if not any(map(self._uses_accelerator, calls))]
        is_followed = any(self._follows_a_device(call) for calls in others for call in calls)
        return len(others) == len(branches) - 1 and not is_followed

    def _follows_a_device(self, call: cst.Call) -> bool:
        """An arm with `made.to(device)` is not the one for the CPU."""
        device = CallSite(call).value("device", 0 if nodes.last_name(call.func) == "to" else None)
        return nodes.last_name(device) == "device" and device is not None and not self.literal(device)

    def _factories_in(self, arm: cst.CSTNode | None) -> Iterator[str | None]:
        calls = self._tree.walk(arm, cst.Call) if arm else ()
        return (nodes.last_name(call.func) for call in calls if factory_call(self._model, call))

    def _uses_accelerator(self, node: cst.BaseExpression) -> bool:
        tensor = self._model.values.of(node).tensor
        return tensor is not None and tensor.device_kind is DeviceKind.ACCELERATOR


def only_moves(statement: cst.CSTNode) -> bool:
    """`a = a.cuda()`, or `a, b = a.cuda(), b.cuda()`."""
    if not isinstance(statement, cst.Assign):
        return False
    target, value = statement.targets[0].target, statement.value
    pairs: list[tuple[cst.BaseExpression, cst.BaseExpression]] = [(target, value)]
    if isinstance(target, cst.Tuple) and isinstance(value, cst.Tuple):
        pairs = [(left.value, right.value) for left, right in zip(target.elements, value.elements, strict=False)]
    return all(_is_move_of(nodes.dotted(left), right) for left, right in pairs)


def _is_move_of(name: str | None, node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Call) and nodes.dotted(node.func) in (f"{name}.cuda", f"{name}.to")
