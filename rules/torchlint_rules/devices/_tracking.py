"""Tracks a tensor on the CPU, and all that is computed from it there, to where it meets the model's own.

    mask = torch.ones(n)         # the search starts here
    state = {"mask": mask[None]} # `_uses` steps into what is computed, and the value-flow graph does the rest
    x * state["mask"]            # it ends at a mismatch, or at a move

The label of each place is the tensor that it has. This is a may analysis, less the steps in `_infeasible`.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place, Search
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.index.writes import KeyKind
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.fixpoint import Fixpoint, Lattice
from torchlint.semantic.infer.values import DeviceKind, Tensor
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes
from torchlint_rules.devices._contributors import Contributors
from torchlint_rules.devices._device_choices import device_argument
from torchlint_rules.devices._device_origins import DeviceOrigins
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._host_code import HostCode
from torchlint_rules.devices._infeasible import InfeasibleSteps
from torchlint_rules.devices._mismatch import Mismatch
from torchlint_rules.devices._settings import are_for_other_settings
from torchlint_rules.devices._uses import Caveat, Use, Uses

_MOST_MISMATCHES = 16
_MOST_FRAMES = 24
_MOST_SHARED_FRAMES = 6
_JOINS = ("cat", "concat", "concatenate")
_UNFINISHED = Caveat.IS_LOST | Caveat.MAY_NEED_HOST
_DEAD_ENDS = Lattice(Caveat.NONE, None)


@dataclass
class FlowPaths:
    """What becomes of one tensor."""

    mismatches: list[Mismatch] = field(default_factory=list)
    """Nearest first."""
    caveats: Caveat = Caveat.NONE
    is_moved: bool = False
    """Whether some path sends it to another device."""
    fills: list[Mismatch] = field(default_factory=list)
    """The stores that copy into it from another device."""
    returns: list[Place] = field(default_factory=list)
    """Where it is returned to callers that are out of sight."""

    @property
    def needs_host(self) -> bool:
        return Caveat.NEEDS_HOST in self.caveats

    @property
    def may_need_host(self) -> bool:
        return Caveat.MAY_NEED_HOST in self.caveats

    @property
    def is_lost(self) -> bool:
        return Caveat.IS_LOST in self.caveats


def tracked(node: cst.BaseExpression, tensor: Tensor, frame: Frame | None = None) -> Place:
    """The start of a search for the tensor that `node` gives, were it on the CPU."""
    return Place(node, (), frame, replace(tensor, device_kind=DeviceKind.DEFAULT, is_tracked=True))


class Tracker:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._known: dict[Hashable, FlowPaths] = {}

    def paths_from(self, start: Place) -> FlowPaths:
        """The start may be in any file. The mismatches are given as this one sees them."""
        key = (start.node, start.path, start.frame, start.label)
        if key not in self._known:
            self._known[key] = self._find_paths(start)
        return self._known[key]

    def search(self, start: Place, ends_at: Callable[[Place], bool]) -> Search:
        """A finished search, which goes no further than a move, a mismatch or a place that `ends_at` accepts."""
        search = self._forward(start)
        for place, _ in self._uses(search):
            if ends_at(place):
                search.prune()
        return search

    def _forward(self, start: Place) -> Search:
        return self._model.flow.forward(start, through=self._derived, skip=self._is_infeasible)

    def _use_at(self, place: Place) -> Use:
        return self._model.file_of(place.node).analysis(Uses).at(place)

    def _is_infeasible(self, place: Place) -> bool:
        return self._model.file_of(place.node).analysis(InfeasibleSteps).ends_at(place)

    def _derived(self, place: Place) -> Iterator[Place]:
        tree, frame = self._model.file_of(place.node).tree, place.frame
        for node, path, tensor, binding in self._use_at(place).derived:
            is_running = frame is not None and tree.is_inside(node, frame.callee.function)
            yield Place(node, path, frame if is_running else None, tensor, place, binding)

    def _uses(self, search: Search) -> Iterator[tuple[Place, Use]]:
        """It stops short where helpers call one another along many paths, which keeps each search's cost bounded."""
        entries: dict[Frame, bool] = {}
        for place in search:
            frame, caveats = place.frame, None
            if frame and _enters_a_function(place):
                # A helper with one caller is searched only once, so a summary would save nothing.
                is_shared = len(self._model.file_of(place.node).calls.callers(frame.callee.function)) > 1
                caveats = self._dead_end(place) if is_shared else None
                if caveats is None and frame not in entries:
                    if is_shared and sum(entries.values()) == _MOST_SHARED_FRAMES:
                        yield place, Use(caveats=_UNFINISHED)
                        return
                    if len(entries) == _MOST_FRAMES:
                        caveats = _UNFINISHED
                    else:
                        entries[frame] = is_shared
            use = self._use_at(place) if caveats is None else Use(caveats=caveats)
            if caveats is not None or use.mismatch or use.is_move:
                search.prune()
            yield place, use

    def _dead_end(self, place: Place) -> Caveat | None:
        """For the read of a parameter. None unless the tensor meets nothing and goes nowhere, whoever the caller is.

        This summary keeps the cost linear where helpers call one another along many paths.
        """
        start = Place(place.node, place.path, None, place.label)
        key = (Tracker, place.node, place.path, place.label)
        return self._model.shared(Fixpoint).solve(key, lambda: self._find_dead_end(start), _DEAD_ENDS)

    def _find_dead_end(self, start: Place) -> Caveat | None:
        model, caveats = self._model.file_of(start.node), Caveat.NONE
        search = self._forward(start)
        for place in search:
            if place.frame:
                search.prune()
                found = self._dead_end(place)
            else:
                use = self._use_at(place) if model.tree.has(place.node) and not place.path else None
                is_plain = use and not (
                    use.mismatch or use.is_move or use.has_unknown_partner or _is_returned(model, place)
                )
                found = use.caveats if use and is_plain else None
            if found is None:
                return None
            caveats |= found
        return caveats if search.is_complete and not search.writes else None

    def _find_paths(self, start: Place) -> FlowPaths:
        search, caveats = self._forward(start), Caveat.NONE
        found: list[tuple[Place, Mismatch]] = []
        moves: list[Place] = []
        doubtful: tuple[Place, Mismatch] | None = None
        is_returned = False
        paths = FlowPaths()
        for place, use in self._uses(search):
            caveats |= use.caveats
            paths.fills += [use.fill] if use.fill and not self._is_guarded(place, use.fill) else ()
            paths.returns += [place] if self._goes_out_of_sight(place) else ()
            if use.is_move:
                moves.append(place)
            elif use.mismatch and self._meets_its_own_kind(place, use.mismatch):
                if isinstance(result := use.mismatch.operation, cst.BaseExpression):
                    search.add(place.then(result, ()))
            elif use.mismatch and not self._is_guarded(place, use.mismatch) and self._can_happen(place, use.mismatch):
                found.append((place, use.mismatch))
                if len(found) == _MOST_MISMATCHES:
                    break
            elif use.with_argument and not doubtful and not self._is_guarded(place, use.with_argument):
                doubtful = place, use.with_argument
            is_returned = is_returned or (doubtful is not None and self._leaves_forward(place))
        if len(found) == _MOST_MISMATCHES or not search.is_complete:
            caveats |= _UNFINISHED
        if doubtful and is_returned and not (found or moves or Caveat.NEEDS_HOST in caveats):
            found.append(doubtful)
        # A helper that moves its argument on some paths is trusted to do so on those that matter.
        movers = {move.frame.callee.function for move in moves if move.frame}
        found = [(place, mismatch) for place, mismatch in found if movers.isdisjoint(_returned_from(place))]
        # An object's own `to` moves its fields in place, for all who read them later.
        if any(map(_is_in_a_field, moves)):
            found = [(place, mismatch) for place, mismatch in found if not any(map(_is_in_a_field, place.trail()))]
        failing = {(frame.call, frame.callee) for place, _ in found for frame in _frames(place)}
        paths.caveats, paths.is_moved = caveats, bool(moves)
        for place, mismatch in found:
            choices = [frame.call for frame in _frames(place) if not self._fails_for_every_callee(frame.call, failing)]
            paths.caveats |= Caveat.MAY_NEED_HOST if choices else Caveat.NONE
            is_reached = all(_may_run_any_callee(self._model.file_of(call), call) for call in choices)
            if is_reached and (not _is_empty(start.node) or self._is_appended_to(start.node, mismatch.operation)):
                paths.mismatches.append(self._as_seen_here(place, mismatch))
        return paths

    def _is_guarded(self, place: Place, mismatch: Mismatch) -> bool:
        calls = (frame.call for frame in (place.frame.chain() if place.frame else ()))
        # A helper that tests the device returns the tensor as it is only where that is right.
        results = (step.node for step in place.trail() if step.frame and _is_returned(self._model, step))
        # Nor need an argument be elsewhere if it is read only on some devices.
        argument = [mismatch.origin.node] if mismatch.origin and mismatch.is_with_an_argument else []
        on_the_way = (mismatch.operation, *calls, *results, *argument)
        return any(self._model.file_of(node).analysis(Devices).is_guarded(node) for node in on_the_way)

    def _meets_its_own_kind(self, place: Place, mismatch: Mismatch) -> bool:
        """Whether the partner is made on the CPU whenever the tensor is, so that their result stays there too."""
        stand_ins = mismatch.origin.stand_ins if mismatch.origin else ()
        *_, start = place.trail()
        home = self._model.file_of(start.node)
        return any(
            home.tree.has(made) and home.analysis(Contributors).runs_with(made, start.node) for made in stand_ins
        )

    def _can_happen(self, place: Place, mismatch: Mismatch) -> bool:
        *_, start = place.trail()
        if self._is_kept_by_init(place) or self._meets_another_default(start.node, mismatch):
            return False
        if are_for_other_settings(self._model.file_of(start.node), start.node, mismatch.operation):
            return False
        return not (self._lends_its_device(place, mismatch) or self._is_given_host_tensors(place, mismatch))

    def _lends_its_device(self, place: Place, mismatch: Mismatch) -> bool:
        """Whether the partner is put where the tracked tensor is, as by `torch.eye(3, device=self.K.device)`."""
        placed = mismatch.origin.node if mismatch.origin else None
        device = device_argument(placed) if isinstance(placed, cst.Call) else None
        if not isinstance(device, cst.Attribute) or device.attr.value != "device":
            return False
        lender = nodes.dotted(device.value)
        return lender is not None and lender == nodes.dotted(place.node)

    def _is_given_host_tensors(self, place: Place, mismatch: Mismatch) -> bool:
        """Whether the partner is an argument of code that is written for the CPU.

        A data pipeline is, as is a callable that mixes its sample with an array, and a plain object that keeps tensors
        there, unless the function follows a device or its object can be moved.
        """
        if mismatch.origin is None or not mismatch.is_with_an_argument:
            return False
        argument = mismatch.origin.node
        home = self._model.file_of(argument)
        function = home.scopes.function_around(argument)
        method = home.classes.method_around(argument)
        if function is None or (method and (method.owner.is_module or method.owner.defines("to", "cuda"))):
            return False
        *_, start = place.trail()
        is_an_array = self._model.file_of(start.node).call_to(start.node, "torch.from_numpy") is not None
        is_a_transform = is_an_array and method is not None and method.name == "__call__"
        is_a_pipeline = is_a_transform or home.analysis(HostCode).prepares_data
        is_for_the_host = is_a_pipeline or any(map(self._is_a_plain_field, place.trail()))
        return is_for_the_host and not home.analysis(DeviceOrigins).follows_an_argument(function)

    def _is_a_plain_field(self, place: Place) -> bool:
        """Of any instance. One that a call builds with the tensor is followed in that call's frame."""
        own = None if place.frame else self._model.file_of(place.node).classes.own_attribute(place.node)
        return own is not None and not own[0].is_module

    def _meets_another_default(self, start: cst.BaseExpression, mismatch: Mismatch) -> bool:
        """In `a.get(key, made) + b.get(key, made)`, both entries are taken to be there, or neither."""
        lookup = self._lookup_around(start)
        if lookup is None or mismatch.partner is None:
            return False
        search = self._model.flow.backward(Place(mismatch.partner, frame=mismatch.frame), through=_indexed)
        return any(self._lookup_around(place.node) not in (None, lookup) for place in search if not place.path)

    def _lookup_around(self, default: cst.BaseExpression) -> cst.Call | None:
        calls = (outer for outer in self._model.file_of(default).tree.ancestors(default) if isinstance(outer, cst.Call))
        return next((call for call in calls if nodes.last_name(call.func) == "get"), None)

    def _is_appended_to(self, empty: cst.BaseExpression, operation: cst.CSTNode) -> bool:
        """As in `rows = torch.cat([rows, row])`, where `rows` starts empty."""
        if not isinstance(operation, cst.Call) or nodes.last_name(operation.func) not in _JOINS:
            return False
        first, later = (self._model.file_of(node).scopes.bound_from(node) for node in (empty, operation))
        return not {binding.name for binding in first}.isdisjoint(binding.name for binding in later)

    def _is_kept_by_init(self, place: Place) -> bool:
        """Whether a helper that `forward` doesn't use made it for an initialiser, which is at fault for keeping it."""
        *later, start = place.trail()
        if self._is_in_init(start) or self._model.file_of(start.node).calls.in_forward(start.node):
            return False
        return any(step.frame is None and self._is_in_init(step) for step in later)

    def _is_in_init(self, place: Place) -> bool:
        method = self._model.file_of(place.node).classes.method_around(place.node)
        return method is not None and method.name == "__init__"

    def _goes_out_of_sight(self, place: Place) -> bool:
        home = self._model.file_of(place.node)
        if place.frame or not isinstance(home.tree.parent(place.node), cst.Return):
            return False
        function = home.scopes.function_around(place.node)
        return function is not None and (home.calls.is_entry(function) or not home.calls.callers(function))

    def _leaves_forward(self, place: Place) -> bool:
        home = self._model.file_of(place.node)
        function = home.scopes.function_around(place.node)
        return isinstance(home.tree.parent(place.node), cst.Return) and bool(function and home.calls.is_entry(function))

    def _fails_for_every_callee(self, call: cst.Call, failing: set[tuple[cst.Call, Callee]]) -> bool:
        callees = self._model.file_of(call).calls.callees(call)
        return (
            not callees.all
            or bool(callees.only)
            or (callees.is_complete and all((call, callee) in failing for callee in callees.all))
        )

    def _as_seen_here(self, place: Place, mismatch: Mismatch) -> Mismatch:
        tree = self._model.tree
        if tree.has(mismatch.operation):
            return mismatch
        frame = next((frame for frame in _frames(place) if tree.has(frame.call)), None)
        last = next((earlier.node for earlier in place.trail() if tree.has(earlier.node)), None)
        operation = frame.call if frame else last
        own = last or operation
        if operation is None or own is None:
            return replace(mismatch, elsewhere=mismatch.operation)
        caller = frame.caller if frame else None
        return Mismatch(operation, own, None, caller, False, mismatch.operation, mismatch.origin)


def _indexed(place: Place) -> list[cst.BaseExpression]:
    return [place.node.value] if isinstance(place.node, cst.Subscript) else []


def _is_in_a_field(place: Place) -> bool:
    return any(key.kind is KeyKind.FIELD for key in place.path)


def _enters_a_function(place: Place) -> bool:
    return place.frame is not None and place.binding is not None and isinstance(place.binding.node, cst.Param)


def _is_returned(model: SemanticModel, place: Place) -> bool:
    return isinstance(model.file_of(place.node).tree.parent(place.node), cst.Return | cst.Yield | cst.From | cst.Lambda)


def _frames(place: Place) -> Iterable[Frame]:
    return place.frame.chain() if place.frame else ()


def _returned_from(place: Place) -> Iterator[cst.CSTNode]:
    """The functions that gave the tensor back on its way to `place`."""
    for later in place.trail():
        if later.previous and (frame := later.previous.frame) and later.node is frame.call:
            yield frame.callee.function


def _may_run_any_callee(model: SemanticModel, call: cst.Call) -> bool:
    """Whether nothing at the call, such as an index or a test, picks among the classes that its layer may have."""
    if not all(guard.none_test() for guard in model.guards.around(call)):
        return False
    binding = model.variables.only_binding(call.func)
    if binding and binding.kind is BindingKind.ITERATION:
        if site := model.call_to(binding.value, "builtins.enumerate"):
            return len(binding.path) == 1 and nodes.dotted(site.value("iterable", 0)) is not None
        return not binding.path and nodes.dotted(binding.value) is not None
    if binding and binding.path:
        return False
    return not isinstance(call.func, cst.Subscript) and all(
        isinstance(origin, cst.Call) or nodes.is_none(origin) for origin in model.origins(call.func)
    )


def _is_empty(start: cst.BaseExpression) -> bool:
    """An empty tensor only holds a variable's place until the real value comes, unless that is appended to it."""
    if not isinstance(start, cst.Call):
        return False
    match nodes.last_name(start.func), [argument.value for argument in start.args if not argument.keyword]:
        case ("empty" | "zeros" | "ones", [cst.Tuple(elements=sizes) | cst.List(elements=sizes)]):
            return any(nodes.literal(size.value) == 0 for size in sizes)
        case ("empty" | "zeros" | "ones", given):
            return 0 in map(nodes.literal, given)
        case (_, [cst.List(elements=())]) | ("Tensor", []):
            return True
    return False
