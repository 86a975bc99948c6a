"""Evidence on whether code is meant to run on a device that someone else chooses, or on the GPU alone.

mask.to(x.device)                      # follows a tensor
model.to(args.device)                  # offers a choice
if self.use_cuda: mask = mask.cuda()   # so does this
model.cuda()                           # chooses the GPU itself, as a script may
"""

import re
from enum import IntEnum, auto
from functools import cache, cached_property

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.infer.values import Confidence, Device
from torchlint.syntax import nodes
from torchlint_rules.devices._devices import Devices

# Wording only ever buys silence: `to_gpu` says what it does.
_GPU_WORD = re.compile(r"cuda|gpu|nccl|triton|tensorrt|trt", re.IGNORECASE)
_WORKS_WITHOUT_A_GPU = names("is_available device_count manual_seed manual_seed_all empty_cache amp")
_NEED_A_GPU = names("all_gather all_gather_into_tensor all_reduce all_to_all broadcast gather reduce reduce_scatter")
_MODULE_ONLY = names("eval train parameters state_dict load_state_dict")


class Choice(IntEnum):
    """How a call places a tensor or a module. A later one says more about the devices that are supported."""

    NONE = auto()
    FOLLOWS_A_TENSOR = auto()
    BY_AVAILABILITY = auto()
    OPTION = auto()


class DeviceChoices:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._devices = model.analysis(Devices)
        self._choice_of = cache(self._find_choice)
        self.within = cache(self._find_strongest)
        self.needs_a_gpu = cache(self._uses_gpu_only_api)

    def _find_strongest(self, code: cst.CSTNode) -> Choice:
        """The strongest choice that a function, a class or the file makes."""
        return max(map(self._choice_of, self._tree.nodes(cst.Call, code)), default=Choice.NONE)

    def by_top_level_code(self) -> Choice:
        """What the file's functions do with their own parameters is no choice of the script's."""
        calls = self._tree.walk(self._tree.module, cst.Call, nested=False)
        return max(map(self._choice_of, calls), default=Choice.NONE)

    def options_within(self, code: cst.CSTNode) -> list[cst.BaseExpression]:
        """The variables and settings that hold a chosen device."""
        calls = (call for call in self._tree.nodes(cst.Call, code) if self._choice_of(call) >= Choice.BY_AVAILABILITY)
        return [device for device in map(device_argument, calls) if device and nodes.dotted(device)]

    def feeds_a_chosen_model(self, tensor: cst.Call, code: cst.CSTNode) -> bool:
        """Whether a tensor is given to a model that `code` sends to a chosen device."""
        tree = self._tree
        moves = (move for move in tree.calls_named("to", code) if self._choice_of(move) >= Choice.BY_AVAILABILITY)
        moved = {
            name
            for move in moves
            for name in (
                nodes.dotted(getattr(move.func, "value", None)),
                *(binding.name for binding in self._model.scopes.bound_from(move)),
            )
        }
        calls = filter(None, (tree.call_given(place.node) for place in self._model.flow.forward(tensor, fields=False)))
        return any(nodes.dotted(call.func) in moved - {None} for call in calls)

    def _find_choice(self, call: cst.Call) -> Choice:
        device = device_argument(call)
        if device is None and nodes.last_name(call.func) != "cuda":
            return Choice.NONE
        is_a_field = isinstance(device, cst.Attribute) and device.attr.value == "device"
        if not is_a_field and (hard_coding := self._devices.hard_coding(call)):
            if self.tested_tensor(call):
                return Choice.FOLLOWS_A_TENSOR
            if hard_coding.device.by_availability:
                # After `assert torch.cuda.is_available()` there is nothing to choose.
                is_asked = hard_coding.argument or self._model.guards.around(call, early_exits=False)
                return Choice.BY_AVAILABILITY if is_asked else Choice.NONE
            return Choice.OPTION if self._devices.is_guarded(call) else Choice.NONE
        if device is None or not (
            is_a_field or (self._is_a_device(device, call) and not self._devices.literal(device))
        ):
            return Choice.NONE
        sources = self._model.origins(device)
        if all(map(self._is_some_gpu, sources)) or self._is_always_given_a_gpu(device):
            return Choice.NONE
        return Choice.FOLLOWS_A_TENSOR if all(map(self.is_read_from_a_tensor, sources)) else Choice.OPTION

    def _is_always_given_a_gpu(self, device: cst.BaseExpression) -> bool:
        """A parameter is no choice if all of this file's callers pass a GPU."""
        binding = self._model.variables.only_binding(device)
        if binding is None or not isinstance(binding.node, cst.Param):
            return False
        sources = (source.node for source in self._model.flow.sources(Place(device), callers=True, fields=False))
        return all(self._tree.has(source) and self._is_some_gpu(source) for source in sources)

    def _is_a_device(self, argument: cst.BaseExpression, call: cst.Call) -> bool:
        """The first argument of `to` may be a dtype."""
        is_named = CallSite(call).find("device") or "device" in (nodes.last_name(argument) or "").lower()
        return bool(is_named or self._model.values.of(argument).every(Device))

    def _is_some_gpu(self, device: cst.BaseExpression) -> bool:
        """`f"cuda:{rank}"` leaves only the index open, however it is put together."""
        if site := self._model.call_to(device, "torch.device"):
            return bool(site.node.args) and all(map(self._is_some_gpu, self._model.origins(site.node.args[0].value)))
        match device:
            case cst.Call(func=cst.Attribute(value=template, attr=cst.Name("format"))) | cst.BinaryOperation(template):
                return self._is_some_gpu(template)
        start = device.parts[0] if isinstance(device, cst.FormattedString) and device.parts else None
        text = start.value if isinstance(start, cst.FormattedStringText) else nodes.string_value(device)
        return (text or "").startswith("cuda")

    def is_read_from_a_tensor(self, device: cst.BaseExpression) -> bool:
        if isinstance(device, cst.Call):
            return nodes.last_name(device.func) == "get_device" and not device.args
        if not isinstance(device, cst.Attribute) or device.attr.value != "device":
            return False
        if self._model.classes.own_attribute(device) or self._model.names.qualified(device):
            return False
        owner = self._model.values.of(device.value)
        return owner.is_module or owner.is_tensor(Confidence.LIKELY) or not self._looks_like_settings(device.value)

    def _looks_like_settings(self, owner: cst.BaseExpression) -> bool:
        """Whether it has fields that no tensor has, as `args.epochs`."""
        return any(map(self._model.values.evidence.is_in_doubt, self._model.bindings(owner)))

    def tested_tensor(self, node: cst.CSTNode) -> cst.BaseExpression | None:
        """`x`, under `if x.is_cuda` or `if x.device.type == "cuda"`."""
        for guard in self._model.guards.around(node, early_exits=False):
            flag = self._model.variables.only_binding(guard.test)
            tensor = tensor_tested_by(Condition(flag.assigned, guard.holds) if flag and flag.assigned else guard)
            if tensor and not self._model.classes.class_of_self(tensor):
                return tensor
        return None

    def _uses_gpu_only_api(self, code: cst.CSTNode) -> bool:
        """Whether a function would fail without a GPU anyway, or says in its name that it is for one."""
        definitions = (outer for outer in (code, *self._tree.ancestors(code)))
        titles = (outer.name.value for outer in definitions if isinstance(outer, cst.FunctionDef | cst.ClassDef))
        return any(map(_GPU_WORD.search, titles)) or any(map(self._needs_a_gpu, self._tree.nodes(cst.Call, code)))

    def _needs_a_gpu(self, call: cst.Call) -> bool:
        return self.drives_the_gpu(call) or self.is_a_collective(call)

    def drives_the_gpu(self, call: cst.Call) -> bool:
        """Whether it always uses a part of `torch.cuda` that fails without one."""
        is_of_cuda = isinstance(call.func, cst.Attribute) and nodes.last_name(call.func.value) == "cuda"
        name = nodes.last_name(call.func) or ""
        if is_of_cuda and name not in _WORKS_WITHOUT_A_GPU and not name.endswith("Tensor"):
            return not self._devices.is_guarded(call) and not self._model.guards.around(call)
        return False

    def is_a_collective(self, call: cst.Call) -> bool:
        is_named = nodes.last_name(call.func) in _NEED_A_GPU
        return is_named and (self._model.names.qualified(call.func) or "").startswith("torch.distributed.")

    def sends_a_module_to_the_gpu(self, code: cst.CSTNode) -> bool:
        """Whether it does so on every machine, and so has made the choice itself."""
        return any(self._tree.is_inside(move, code) for move in self._fixed_module_moves)

    @property
    def knows_only_the_gpu(self) -> bool:
        """Whether the file sends something there, and chooses no device anywhere."""
        return bool(self._fixed_moves) and self.within(self._tree.module) < Choice.BY_AVAILABILITY

    @cached_property
    def _fixed_module_moves(self) -> list[cst.Call]:
        return list(filter(self.moves_a_module, self._fixed_moves))

    @cached_property
    def _fixed_moves(self) -> list[cst.Call]:
        moves = (call for name in ("cuda", "to") for call in self._tree.calls_named(name))
        fixed = filter(
            None, (self._devices.hard_coding(move) for move in moves if self._choice_of(move) is Choice.NONE)
        )
        return [found.site.node for found in fixed if not found.device.device_kind.is_host]

    def moves_a_module(self, move: cst.Call) -> bool:
        """A move whose result is dropped would do nothing to a tensor."""
        if not isinstance(move.func, cst.Attribute):
            return False
        if isinstance(self._tree.parent(move), cst.Expr) or self._model.values.of(move.func.value).is_module:
            return True
        if isinstance(move.func.value, cst.Call) and nodes.last_name(move.func.value.func) in _MODULE_ONLY:
            return True
        uses = [move, *(use for binding in self._model.scopes.bound_from(move) for use in self._model.reads(binding))]
        uses += (use for binding in self._model.bindings(move.func.value) for use in self._model.reads(binding))
        return any(self._tree.call_of(use) or nodes.last_name(self._tree.parent(use)) in _MODULE_ONLY for use in uses)

    @cached_property
    def is_a_script(self) -> bool:
        return self._tree.mentions("ArgumentParser") or any(
            isinstance(self._tree.parent(name), cst.Comparison) for name in self._tree.named("__name__")
        )


def tensor_tested_by(condition: Condition) -> cst.BaseExpression | None:
    """`x`, for a true `x.is_cuda` or `x.device.type == "cuda"`."""
    match condition.equality() or condition:
        case (cst.Attribute(value=tensor, attr=cst.Name("is_cuda")), True):
            return tensor
        case (cst.Attribute(cst.Attribute(value=tensor, attr=cst.Name("device")), cst.Name("type")), "cuda"):
            return tensor
    return None


def device_argument(call: cst.Call) -> cst.BaseExpression | None:
    """The first argument of `to` counts, though it may be a dtype."""
    return CallSite(call).value("device", 0 if nodes.last_name(call.func) == "to" else None) if call.args else None
