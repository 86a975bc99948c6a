"""Do two passes in eval mode agree? If not, which call is the first to differ?"""

import ast
import itertools
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from ...records import Outcome, Problem, Site
from ..blame import (
    building_layer,
    code_at,
    current_site,
    defined_at,
    describe,
    keywords_at,
    library_frames,
    methods_at,
    raised_at,
)
from ..calls import Call, Intercept
from ..objects import operands, storage_of
from ..outputs import difference, output_places
from ..subject import Subject

# Light dropout on a small example can give the same result twice, so a few seeds are tried.
_SEEDS = (1, 2, 3)
_DROPOUTS = frozenset({"dropout", "dropout1d", "dropout2d", "dropout3d"})


def check_eval(subject: Subject) -> Outcome:
    try:
        subject.model.eval()
    except Exception as error:
        return Outcome.failed("the model cannot enter eval mode", _explain_refusal(subject, error))
    first = subject.warm_up()
    if not first:
        return Outcome.inconclusive("the output holds no tensor or number to compare")
    for seed in _SEEDS:
        try:
            gap = difference(first, subject.run(seed=seed))
        except Exception as error:
            problem = Problem(f"a later pass raised {describe(error)}", subject.site_or_forward(raised_at(error)))
            return Outcome.failed("only the first pass runs", problem)
        if gap:
            return Outcome.failed(f"two passes in eval mode disagree: {gap}", *_explain_gap(subject, seed))
    return Outcome.passed("passes in eval mode agree")


def _explain_refusal(subject: Subject, error: Exception) -> Problem:
    overrides = (defined_at(type(module).train) for module in subject.model.modules())
    site = raised_at(error)
    wrong_signature = site is None and isinstance(error, TypeError)
    site = site or next(filter(None, overrides), None)
    return Problem(f"`eval()` raised {describe(error)}", site, "TL508" if wrong_signature and site else None)


@dataclass
class _Entry:
    name: str
    site: Site | None
    fingerprint: str
    sources: list[int]
    """The entries that last wrote this call's arguments."""
    is_random: bool
    in_new_layer: bool
    caller: nn.Module | None
    """The torch layer that made the call, unless the user's code did."""


class _Log:
    """Every call of one pass."""

    def __init__(self, subject: Subject, seed: int) -> None:
        self.entries: list[_Entry] = []
        self._writers: WeakKeyDictionary[torch.UntypedStorage, int] = WeakKeyDictionary()
        inputs = subject.inputs.copy()
        with Intercept(self._call):
            result = inputs.feed(subject.model, seed)
        self.outputs = self._sources(operands([place.value for place in output_places(result)]))

    def _call(self, call: Call) -> Any:
        state = torch.get_rng_state()
        result = call.run()
        written = operands(call.args[0] if call.name == "setitem" else result)
        if written:
            is_random = not torch.equal(state, torch.get_rng_state())
            entry = _Entry(
                call.name,
                current_site(),
                repr([_fingerprint(tensor) for tensor in written]),
                self._sources(call.tensors),
                is_random,
                is_random and building_layer(),
                _calling_layer() if is_random else None,
            )
            for tensor in written:
                if (storage := storage_of(tensor)) is not None:
                    self._writers[storage] = len(self.entries)
            self.entries.append(entry)
        return result

    def _sources(self, tensors: list[torch.Tensor]) -> list[int]:
        return [self._writers[s] for s in map(storage_of, tensors) if s is not None and s in self._writers]


def _fingerprint(tensor: torch.Tensor) -> object:
    """A sum with uneven weights, so that moving values about changes it."""
    try:
        values = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).detach().cpu().double().flatten()
        return float(values.nan_to_num(0, 1, -1) @ torch.arange(len(values), dtype=torch.float64).cos())
    except (RuntimeError, TypeError, ValueError):
        return None


def _calling_layer() -> nn.Module | None:
    owners = (frame.f_locals.get("self") for frame in library_frames())
    return next((owner for owner in owners if isinstance(owner, nn.Module)), None)


def _explain_gap(subject: Subject, seed: int) -> list[Problem]:
    one, other = _Log(subject, 0), _Log(subject, seed)
    pairs = list(zip(one.entries, other.entries, strict=False))
    in_step = list(itertools.takewhile(lambda pair: pair[0].site == pair[1].site, pairs))
    differing = {index for index, (a, b) in enumerate(in_step) if a.fingerprint != b.fingerprint}
    if len(in_step) == len(one.entries) == len(other.entries):
        causes = _first_causes(one, differing)
    else:  # the passes took different branches
        causes = [one.entries[index] for index in sorted(differing) if one.entries[index].is_random][-1:]
    problems = {entry.site: _explain_cause(subject, entry) for entry in causes}
    fallback = Problem("the result depends on chance or on earlier passes", subject.site_or_forward(None))
    return list(problems.values()) or [fallback]


def _first_causes(log: _Log, differing: set[int]) -> list[_Entry]:
    """Follow the difference back from the output, so that random numbers which never reach it are not blamed."""
    reached = differing.intersection(log.outputs)
    causes = []
    for index in sorted(differing, reverse=True):
        if index in reached:
            entry = log.entries[index]
            sources = differing.intersection(entry.sources)
            if not entry.in_new_layer:
                reached |= sources
            if entry.is_random or not sources:
                causes.append(entry)
    return causes[::-1]


def _explain_cause(subject: Subject, entry: _Entry) -> Problem:
    site, layer = subject.site_or_forward(entry.site), entry.caller
    if entry.in_new_layer:
        return Problem("this line builds a layer with new random weights on every pass", site, "TL504")
    if not entry.is_random:
        return Problem(f"`{entry.name}` is the first to differ: it reads state, or chance from outside torch", site)
    if layer is not None and layer.training and all(layer is not module for module in subject.model.modules()):
        kind = type(layer).__name__
        message = f"this `{kind}` is not a submodule of the model, so `eval()` does not reach it"
        return Problem(message, site, "TL504" if kind in methods_at(site) else None)
    if layer is None and entry.name in _DROPOUTS and _omits_training(site):
        return Problem(f"`{entry.name}` stays on after `eval()`", site, "TL505")
    if layer is None and entry.name == "scaled_dot_product_attention":
        return Problem(f"the dropout of `{entry.name}` stays on after `eval()`", site, "TL506")
    return Problem(f"`{entry.name}` draws random numbers in eval mode", site)


def _omits_training(site: Site | None) -> bool:
    calls = [node for node in code_at(site) if isinstance(node, ast.Call)]
    dropouts = [call for call in calls if ast.unparse(call.func).rpartition(".")[2] in _DROPOUTS]
    return not keywords_at(site, "training") and all(len(call.args) < 3 for call in dropouts)
