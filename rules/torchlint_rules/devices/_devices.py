"""Devices that code names outright, and the conditions that excuse doing so."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import tensors
from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import Size
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.infer.distributions import SAMPLERS, parameter_arguments
from torchlint.semantic.infer.values import SOME, DeviceKind, Instance, Tensor
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_DEVICE_STRING = re.compile(r"([a-z]+)(?::\d+)?")
_DEVICE_ATTRIBUTES = names("device is_cuda is_cpu is_mps is_xpu is_xla is_meta get_device")
# A flag's wording only ever buys silence: `self.use_cuda` is an ordinary bool, with nothing else to tell it by.
_DEVICE_FLAG = re.compile(r"cuda|gpu|cpu|device", re.IGNORECASE)
_GPU_CONTEXTS = names("torch.cuda.device torch.cuda.device_of")
_BRANCHES = (cst.If, cst.IfExp)
_CUDA = r"""["']cuda(?::\d+)?["']"""
_PLACEMENTS = re.compile(rf"\.cuda\(\d*\)|\.to\({_CUDA}\)|,device={_CUDA}|\.cuda(?=\.\w+Tensor\()")


@dataclass(frozen=True)
class LiteralDevice:
    device_kind: DeviceKind
    name: str
    by_availability: bool = False
    """Whether it is the accelerator only on machines that have one."""


@dataclass(frozen=True)
class Pin:
    """A call that makes a tensor on a literal device, or sends a newly made one there."""

    site: CallSite
    device: LiteralDevice
    tensor: Tensor
    argument: cst.BaseExpression | None
    """What names the device, unless the callee does, as in `.cuda()`."""


@dataclass(frozen=True)
class TwinArms:
    """A test of `torch.cuda.is_available()` whose two arms do the same, one on the GPU and one on the CPU."""

    branch: cst.If | cst.IfExp
    parts: list[cst.CSTNode]
    """The statements, or the expression, of the GPU's arm."""
    pins: list[Pin]


class Devices:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._is_about_devices = cache(self._concerns_devices)

    def literal(self, node: cst.BaseExpression) -> LiteralDevice | None:
        """The device that an expression always names: a literal, or a variable that holds one."""
        if imported := self._model.imported_constant(node):
            other, value = imported
            return None if nodes.dotted(value) else other.analysis(Devices).literal(value)
        # A stored `self.device` is mostly deliberate, and set from outside too.
        if isinstance(node, cst.Attribute):
            return None
        origins = self._model.origins(node, through_attributes=False)
        found = [self._spelled_out(origin) for origin in origins]
        devices = [device for device in found if device]
        if not devices or len(devices) < len(found):
            return None
        if len({device.name for device in devices}) == 1:
            return devices[0]
        accelerators = [device for device in devices if device.device_kind is DeviceKind.ACCELERATOR]
        if accelerators and self._follow_availability(origins):
            return replace(accelerators[0], by_availability=True)
        return None

    def creation(self, call: cst.Call) -> CallSite | None:
        """`call` as a call to one of torch's factories."""
        site = self._model.call_to(call, tensors.FACTORIES)
        # `torch.normal` is a factory only when it is given a size.
        return site if site and (site.qualified != "torch.normal" or site.find("size", 2)) else None

    def creation_without_device(self, call: cst.Call) -> CallSite | None:
        site = self.creation(call)
        device = site.value("device") if site else None
        return site if site and (site.omits("device") or nodes.is_none(device)) and site.omits("out") else None

    def pin(self, call: cst.Call) -> Pin | None:
        """`call` as a pin, if it is one and `forward` reaches it."""
        name = nodes.last_name(call.func) or ""
        site = self.creation(call) or self._legacy_type_by_availability(call)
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
            device = None if argument else LiteralDevice(DeviceKind.ACCELERATOR, "cuda", not self.creation(call))
        else:
            device = self.literal(argument) if argument else None
        if not device or device.device_kind is DeviceKind.UNKNOWN or not self._model.calls.in_forward(call):
            return None
        if device.name == "cuda" and self._follows_current_gpu(call):
            return None
        made = [each for each in self._model.values.of(source).of_kind(Tensor) if each.is_fresh or source is call]
        if site.qualified.startswith("torch.cuda."):
            made = [Tensor(DeviceKind.ACCELERATOR, SOME, is_fresh=True)]
        if not made:
            return None
        if any(self._asks_availability(each.test) and each.holds for each in self._model.guards.around(call)):
            device = replace(device, by_availability=True)
        if device.by_availability and argument and self.also_places_modules(argument):
            return None
        return Pin(site, device, made[0], argument)

    def branch_for_moves(self, pin: Pin) -> cst.If | None:
        """The `if torch.cuda.is_available():` around a pin, if all that it does is move new tensors."""
        branch = self._tree.enclosing(pin.site.node, cst.If)
        if branch is None or branch.orelse or not all(map(self._is_availability, self._model.origins(branch.test))):
            return None
        for statement in nodes.statements(branch.body):
            match statement:
                case cst.Assign(targets=[_], value=cst.Call(args=[] | [cst.Arg(keyword=None)]) as move) if _only_moves(
                    statement
                ):
                    if self.pin(move) is None:
                        return None
                case _:
                    return None
        return branch

    def twin_arms(self, pin: Pin) -> TwinArms | None:
        """Those of the branch around `pin`, if it is the first in its arm."""
        branch = next((each for each in self._tree.ancestors(pin.site.node) if isinstance(each, _BRANCHES)), None)
        if branch is None or branch.orelse is None or isinstance(branch.orelse, cst.If):
            return None
        (test, holds), *others = Condition(branch.test, True).parts()
        if others or not all(map(self._is_availability, self._model.origins(test))):
            return None
        arms = branch.body, branch.orelse.body if isinstance(branch.orelse, cst.Else) else branch.orelse
        own, other = arms if holds else arms[::-1]
        if _PLACEMENTS.sub("", self._code_of(own)) != self._code_of(other):
            return None
        pins = list(filter(None, map(self.pin, self._tree.walk(own, cst.Call))))
        return TwinArms(branch, _parts_of(own), pins) if pins and pins[0].site.node is pin.site.node else None

    def is_unmoved_arm(self, use: cst.BaseExpression, siblings: Iterable[cst.BaseExpression]) -> bool:
        """Whether a variable is read as it is because the model is on the CPU, and is moved otherwise."""
        guards = self._model.guards
        switches = {
            Condition(each.test, not each.holds).key() for each in guards.around(use) if self._is_about_devices(each)
        }
        calls = (self._tree.parent(self._tree.parent(each) or each) for each in siblings) if switches else ()
        moves = (call for call in calls if call and _is_move_of(nodes.dotted(use), call))
        return any(each.key() in switches for move in moves for each in guards.around(move))

    def _code_of(self, arm: cst.CSTNode) -> str:
        return ";".join("".join(self._tree.text(part).split()) for part in _parts_of(arm))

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
        tests = [each.test for choice in choices for each in self._model.guards.around(choice, early_exits=False)]
        return any(map(self._asks_availability, tests)) and not any(map(self._reads_flag, tests))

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
            has_tensors = any(values.of(each).tensor for each in parameter_arguments(owner.creation))
            if has_tensors and self._model.calls.in_forward(owner.creation):
                return None
        return CallSite(call) if owners else None

    def default_may_differ(self, node: cst.CSTNode) -> bool:
        """Whether a factory with no device may use something other than the CPU here."""
        blocks = (outer for outer in self._tree.ancestors(node) if type(outer) is cst.With)
        return self._sets_default or any(self._is_device_context(item.item) for each in blocks for item in each.items)

    def is_guarded(self, node: cst.CSTNode) -> bool:
        """Whether `node` runs only on some devices, by a test of a tensor's device or of the model's own switch."""
        return self._model.calls.is_always_guarded(node, self._is_about_devices)

    @cached_property
    def _sets_default(self) -> bool:
        return any(map(self._tree.mentions, tensors.DEFAULT_DEVICE_SETTERS))

    def _is_device_context(self, item: cst.BaseExpression) -> bool:
        return nodes.last_name(item) == "device" or bool(
            self._model.call_to(item, "torch.device") or (nodes.dotted(item) and self._is_device(item))
        )

    def _is_device(self, node: cst.BaseExpression) -> bool:
        return any(
            nodes.last_name(each) == "device" or self._model.call_to(each, "torch.device")
            for each in self._model.origins(node)
        )

    def _spelled_out(self, node: cst.BaseExpression) -> LiteralDevice | None:
        if site := self._model.call_to(node, "torch.device"):
            given, index = site.value("type", 0) or site.value("device"), site.value("index", 1)
            return self.literal(given) if given and (index is None or nodes.number_value(index) is not None) else None
        value = nodes.literal(node)
        if type(value) is int and value >= 0:
            return LiteralDevice(DeviceKind.ACCELERATOR, f"cuda:{value}")
        if isinstance(value, str) and (spelled := _DEVICE_STRING.fullmatch(value)):
            kind = spelled.group(1)
            home = (
                DeviceKind.ACCELERATOR
                if kind in tensors.ACCELERATORS
                else DeviceKind.CPU
                if kind == "cpu"
                else DeviceKind.UNKNOWN
            )
            return LiteralDevice(home, value)
        return None

    def _target_of(self, method: str, argument: cst.BaseExpression | None) -> LiteralDevice | None:
        if argument is None:
            return LiteralDevice(DeviceKind.ACCELERATOR, "cuda") if method == "cuda" else None
        if method != "type":
            return self.literal(argument)
        name = self._model.names.qualified(argument) or nodes.string_value(argument) or ""
        is_cuda_type = name.startswith("torch.cuda.") and tensors.FACTORIES.get(name) is Size.LEGACY
        return LiteralDevice(DeviceKind.ACCELERATOR, "cuda") if is_cuda_type else None

    def _asks_availability(self, test: cst.BaseExpression) -> bool:
        return self._model.flow.depends_on(test, self._is_availability)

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
        return self._model.flow.depends_on(test, self._names_a_device) or self._switches_device(test)

    def _names_a_device(self, node: cst.BaseExpression) -> bool:
        word = node.value if isinstance(node, cst.Name) else nodes.string_value(node)
        is_named = isinstance(node, cst.Attribute) and node.attr.value in _DEVICE_ATTRIBUTES
        return (is_named or _DEVICE_FLAG.search(word or "") is not None) and not self._only_places(node)

    def _only_places(self, node: cst.BaseExpression) -> bool:
        """Whether it says where a tensor goes, so that a test of that tensor's value is no test of a device."""
        for part, parent in self._tree.lineage(node):
            if isinstance(parent, cst.Attribute) and part is parent.attr and part.value in ("cpu", "cuda"):
                call = self._tree.parent(parent)
                return isinstance(call, cst.Call) and call.func is parent
            if isinstance(parent, cst.Call) and isinstance(part, cst.Arg):
                name = nodes.last_name(parent.func)
                is_placer = name in tensors.LIKE_FACTORIES or name in tensors.NEW_FACTORIES or name == "to"
                if is_placer or self.creation(parent):
                    return name == "to" or part is CallSite(parent).find("device")
        return False

    def _switches_device(self, test: cst.BaseExpression) -> bool:
        """Whether all that the branch on `test` decides is the device: it only moves, or its arms differ in a move."""
        branch = next((each for each in self._tree.ancestors(test) if isinstance(each, cst.If | cst.IfExp)), None)
        if branch is None or not self._tree.is_inside(test, branch.test):
            return False
        if isinstance(branch, cst.If) and branch.orelse is None:
            return all(map(_only_moves, nodes.statements(branch.body)))
        if isinstance(branch, cst.IfExp):
            arms = (branch.body, branch.orelse), (branch.orelse, branch.body)
            if any(_is_move_of(nodes.dotted(kept), moved) and self._uses_accelerator(moved) for kept, moved in arms):
                return True
        first, second = (self._made_in(arm) for arm in (branch.body, branch.orelse))
        return bool(first[0]) and first[0] == second[0] and first[1] != second[1]

    def _made_in(self, arm: cst.CSTNode | None) -> tuple[list[str | None], bool]:
        """The factories that an arm calls, and whether it uses an accelerator."""
        calls = list(self._tree.walk(arm, cst.Call)) if arm else []
        factories = [nodes.last_name(call.func) for call in calls if self.creation(call)]
        return factories, bool(factories) and any(map(self._uses_accelerator, calls))

    def _uses_accelerator(self, node: cst.BaseExpression) -> bool:
        tensor = self._model.values.of(node).tensor
        return tensor is not None and tensor.device_kind is DeviceKind.ACCELERATOR


def _parts_of(arm: cst.CSTNode) -> list[cst.CSTNode]:
    return list(nodes.statements(arm)) if isinstance(arm, cst.BaseSuite) else [arm]


def _only_moves(statement: cst.CSTNode) -> bool:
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
