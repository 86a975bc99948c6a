"""Records the calls of one pass and how data flowed between them, so that a fault can be followed to its start."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.autograd.graph import Node

from ..records import Site
from .blame import LIBRARIES, building_layer, library_frames, running_frames
from .calls import Call, Intercept
from .objects import operands, storage_of
from .outputs import copy_of, output_tensors
from .subject import Inputs


class Frame(NamedTuple):
    site: Site
    code: CodeType


@dataclass(eq=False, repr=False)
class Entry:
    """A call that made or changed a tensor, read a value out of one, or raised."""

    call: Call
    number: int
    stack: list[Frame]
    """The user's frames, innermost first."""
    layer: nn.Module | None
    """The torch layer that made the call, unless the user's code did."""
    writers: dict[torch.Tensor, list["Entry"]]
    """Each tensor whose values the call read, with the entries that wrote them."""
    grad_enabled: bool
    results: list[torch.Tensor] = field(default_factory=list)
    values: list[torch.Tensor] = field(default_factory=list)
    """Copies of the results, which later calls may overwrite."""
    is_random: bool = False
    in_new_layer: bool = False
    in_place: bool = False
    keeps_graph: bool = False

    @property
    def name(self) -> str:
        return self.call.name

    @property
    def site(self) -> Site | None:
        return self.stack[0].site if self.stack else None

    @property
    def sources(self) -> list["Entry"]:
        return [entry for entries in self.writers.values() for entry in entries]


class Tape:
    """Runs the pass. An error that ends it is kept, not raised."""

    def __init__(
        self, model: Callable[..., object], inputs: Inputs, seed: int = 0, run: Callable[[Call], Any] = Call.run
    ) -> None:
        self.entries: list[Entry] = []
        self.nodes: dict[Node, Entry] = {}
        """The call behind each node of the autograd graph."""
        self.inputs = inputs.copy()
        self.result: object = None
        self.error: Exception | None = None
        self.stopped_at: Entry | None = None
        """The call that raised `error`, unless other code did."""
        self._run = run
        self._makers: dict[torch.Tensor, Entry] = {}
        self._changes: dict[torch.UntypedStorage | None, list[Entry]] = defaultdict(list)
        self._raised: dict[Exception, Entry] = {}
        try:
            with Intercept(self._record):
                self.result = self.inputs.feed(model, seed)
        except Exception as error:
            self.error, self.stopped_at = error, self._raised.get(error)

    @property
    def outputs(self) -> list[Entry]:
        return self.writers_of(*output_tensors(self.result))

    def writers_of(self, *tensors: torch.Tensor) -> list[Entry]:
        """The entry that made each tensor, and those that have since written to it or to a view of it."""
        found = []
        for tensor in tensors:
            maker, storage = self._makers.get(tensor), storage_of(tensor)
            changes = [] if storage is None else self._changes.get(storage, [])
            found += [maker, *(entry for entry in changes if entry.number > maker.number)] if maker else changes
        return found

    def behind(self, output: object) -> list[Entry]:
        """The writers of a tensor. For a number or an array, those of each tensor that a value was taken out of."""
        if isinstance(output, torch.Tensor):
            return self.writers_of(output)
        return [source for entry in self.entries if not entry.results for source in entry.sources]

    def paired_with(self, other: "Tape") -> dict[Entry, Entry]:
        """For each entry, the same call in another pass. A loop may go round more often in one of them."""
        theirs = other._by_position()
        return {entry: theirs[position] for position, entry in self._by_position().items() if position in theirs}

    def _by_position(self) -> dict[object, Entry]:
        counts: Counter[object] = Counter()
        positions: dict[object, Entry] = {}
        for entry in self.entries:
            counts[entry.site, entry.name] += 1
            positions[entry.site, entry.name, counts[entry.site, entry.name]] = entry
        return positions

    def _record(self, call: Call) -> Any:
        versions = {tensor: _version(tensor) for tensor in call.tensors}
        random_state = torch.get_rng_state()
        try:
            result = self._run(call)
        except Exception as error:
            self._raised[error] = self._add(call)
            raise
        results = operands(call.args[0] if call.name == "setitem" else result)
        if not (results or call.takes_a_value_out(result)):
            return result
        entry = self._add(call)
        entry.results, entry.values = results, [_copy(tensor) for tensor in results]
        entry.is_random = not torch.equal(random_state, torch.get_rng_state())
        entry.in_new_layer = entry.is_random and building_layer()
        attached = (tensor.requires_grad if tensor in versions else tensor.grad_fn for tensor in results)
        entry.keeps_graph = any(attached) or _in_custom_function()
        for tensor in results:
            self._makers[tensor] = entry
            if tensor in versions and (versions[tensor] is None or versions[tensor] != _version(tensor)):
                entry.in_place = True
                self._changes[storage_of(tensor)].append(entry)
            self._claim_nodes(tensor.grad_fn, entry)
        return result

    def _add(self, call: Call) -> Entry:
        frames = (frame for frame in running_frames() if not LIBRARIES.hold(frame.f_code.co_filename))
        stack = [Frame(Site(frame.f_code.co_filename, frame.f_lineno), frame.f_code) for frame in frames]
        writers = {tensor: self.writers_of(tensor) for tensor in call.tensors_read}
        self.entries.append(Entry(call, len(self.entries), stack, _calling_layer(), writers, torch.is_grad_enabled()))
        return self.entries[-1]

    def _claim_nodes(self, newest: Node | None, entry: Entry) -> None:
        pending = [newest]
        while pending:
            if (node := pending.pop()) is not None and node not in self.nodes:
                self.nodes[node] = entry
                pending += [earlier for earlier, _ in node.next_functions]


def upstream(ends: Iterable[Entry], follow: Callable[[Entry], bool] = lambda entry: True) -> list[Entry]:
    """The entries that lead to `ends` by way of entries that `follow` accepts, in the order of the pass."""
    verdicts: dict[Entry, bool] = {}
    pending = list(ends)
    while pending:
        if (entry := pending.pop()) not in verdicts:
            verdicts[entry] = follow(entry)
            pending += entry.sources if verdicts[entry] else []
    return sorted((entry for entry, accepted in verdicts.items() if accepted), key=lambda entry: entry.number)


def origins(ends: Iterable[Entry], is_faulty: Callable[[Entry], bool]) -> list[Entry]:
    """Where a fault that reaches `ends` begins. One that dies out on the way is not blamed."""
    faulty = upstream(ends, is_faulty)
    members = set(faulty)
    return [entry for entry in faulty if members.isdisjoint(entry.sources)]


def downstream(tape: Tape, tensors: Iterable[torch.Tensor]) -> set[Entry]:
    """The entries whose results depend on these tensors."""
    starts = set(tensors)
    reached: set[Entry] = set()
    for entry in tape.entries:
        if not (starts.isdisjoint(entry.writers) and reached.isdisjoint(entry.sources)):
            reached.add(entry)
    return reached


def _version(tensor: torch.Tensor) -> int | None:
    return None if torch.nn.parameter.is_lazy(tensor) or tensor.is_inference() else tensor._version


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    """An empty tensor for one whose values cannot be kept: it is inside `vmap`, lazy, or on meta."""
    with contextlib.suppress(RuntimeError, TypeError, ValueError):
        if not torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            return copy_of(tensor)
    with torch._C._DisableFuncTorch():
        return torch.empty(0)


def _calling_layer() -> nn.Module | None:
    owners = (frame.f_locals.get("self") for frame in library_frames())
    return next((owner for owner in owners if isinstance(owner, nn.Module)), None)


def _in_custom_function() -> bool:
    """There the graph is joined up afterwards."""
    return not torch.is_grad_enabled() and any(
        frame.f_globals.get("__name__") == torch.autograd.function.__name__ for frame in running_frames()
    )
