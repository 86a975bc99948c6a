"""Does a fresh model that loads the state dict compute the same? If not, which attribute did it miss?"""

import copy
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ...records import Outcome, Problem, Site
from ..blame import defined_at, describe, keywords_at, methods_at, raised_at
from ..nonfinite import seeing_past_nan
from ..objects import Place, map_tensors, tensors_in, walk
from ..outputs import Output, copy_of, difference, is_comparable
from ..preserving import preserved
from ..strays import explain_stray
from ..subject import Subject, nudge_weights, set_training

_FAILED = "a fresh model that loads the state dict computes something else"
_HOOKS = ("state_dict", "load_state_dict", "_save_to_state_dict", "_load_from_state_dict", "set_extra_state")
_DRAWS = frozenset(
    {
        "rand", "randn", "randint", "randperm", "rand_like", "randn_like", "normal", "normal_", "uniform", "uniform_",
        "bernoulli", "bernoulli_", "multinomial", "permutation", "orthogonal_", "xavier_uniform_", "xavier_normal_",
    }
)  # fmt: skip
_SEEDINGS = frozenset({"manual_seed", "seed", "default_rng", "RandomState"})


def check_state_dict(subject: Subject) -> Outcome:
    model = subject.model
    with preserved(model) as start:
        output = subject.warm_up()
        keeps_state = not subject.is_repeatable(seed=0)
        start.restore()
        is_random = not subject.is_repeatable(seed=0)
    if not output:
        return Outcome.inconclusive("the output holds no tensor or number to compare")
    if is_random:
        return Outcome.inconclusive("passes with the same seed disagree, so there is nothing to compare with")
    built = subject.build_another()
    fresh = _imitate_fresh(subject) if built is None else built
    if fresh is model:
        return Outcome.inconclusive("the model can be neither built again nor copied")

    nudge_weights(model)
    if not keeps_state:  # what a streaming model remembers of its last input is no part of a checkpoint
        subject.run_in_both_modes(subject.run)
    with seeing_past_nan(output):
        if failure := _load_and_compare(subject, fresh):
            return failure
    if built is None and (unsaved := next(_unsaved(model), None)):
        message = f"`{unsaved.path}` is not in the state dict, and may or may not be the same in a fresh model"
        problem = subject.problem_with(unsaved, message)
        return Outcome.inconclusive("this takes a function that builds a new model each time", problem)
    return Outcome.passed("a fresh model that loads the state dict computes the same")


def _load_and_compare(subject: Subject, fresh: nn.Module) -> Outcome | None:
    try:
        _transfer(subject.model, fresh, subject.was_training)
        with preserved(fresh):
            actual = subject.run(fresh)
    except Exception as error:
        return Outcome.failed("a fresh model cannot use the state dict", _explain_error(subject, fresh, error))
    with preserved(subject.model):
        expected = subject.run()
    gap = difference(expected, actual)
    return Outcome.failed(f"{_FAILED}: {gap}", *_explain_gap(subject, fresh, expected)) if gap else None


def _transfer(model: nn.Module, fresh: nn.Module, training: bool) -> None:
    """Both are in the mode that they were built in, since `eval()` may merge weights or fill caches."""
    for module in (model, fresh):
        set_training(module, training)
    fresh.load_state_dict(map_tensors(model.state_dict(), _copy_tensor))
    for module in (model, fresh):
        set_training(module, False)


def _copy_tensor(tensor: torch.Tensor) -> torch.Tensor:
    if is_lazy(tensor):
        lazy: Any = type(tensor)
        return lazy(requires_grad=tensor.requires_grad, device=tensor.device, dtype=tensor.dtype)  # type: ignore[no-any-return]
    return copy.deepcopy(tensor) if tensor.is_leaf else tensor.detach().clone()


def _imitate_fresh(subject: Subject) -> nn.Module:
    """A copy, with other values in the unsaved tensors that its constructor visibly draws at random."""
    fresh = map_tensors(subject.model, _copy_tensor)
    twins = {place.path: place for place in _attributes(fresh)}
    for place in _unsaved(subject.model) if fresh is not subject.model else ():
        is_drawn = _is_drawn(place, subject.assigned_at(place))
        for tensor in tensors_in(twins[place.path].value) if place.path in twins else ():
            if is_drawn or (isinstance(tensor, nn.Parameter) and tensor.requires_grad):
                other = tensor + torch.rand_like(tensor) if tensor.is_floating_point() else tensor.roll(1)
                tensor.data = other.detach()
    return fresh


def _is_drawn(place: Place, site: Site | None) -> bool:
    assert place.parent is not None
    constructor = getattr(type(place.parent.value).__init__, "__code__", None)
    is_seeded = keywords_at(site, "generator") or (constructor and _SEEDINGS.intersection(constructor.co_names))
    return bool(methods_at(site) & _DRAWS) and not is_seeded


def _attributes(model: nn.Module) -> Iterator[Place]:
    """What the model and its submodules hold, other than submodules."""
    modules = set(model.modules())
    for place in walk(Place(model, "model"), enter=lambda value: isinstance(value, nn.Module) and value in modules):
        if not (isinstance(place.value, nn.Module) and place.value in modules):
            yield place


def _unsaved(model: nn.Module) -> Iterator[Place]:
    saved = set(tensors_in(model.state_dict(keep_vars=True)))
    return (place for place in _attributes(model) if not saved.issuperset(tensors_in(place.value)))


def _explain_error(subject: Subject, fresh: nn.Module, error: Exception) -> Problem:
    reason = " ".join(str(error).split()[:40]) if "loading state_dict" in str(error) else describe(error)
    shapes = {place.path: getattr(place.value, "shape", None) for place in _attributes(fresh)}
    for place in _attributes(subject.model):
        key = place.path.removeprefix("model.").replace("[", ".").replace("]", "")
        if isinstance(place.value, torch.Tensor) and key in str(error) and shapes.get(place.path) != place.value.shape:
            return subject.problem_with(place, f"a fresh model has no `{place.path}` of this shape: {reason}")
    return Problem(reason, subject.site_or_forward(raised_at(error) or _first_hook(subject.model)))


def _first_hook(model: nn.Module) -> Site | None:
    sites = (defined_at(getattr(type(module), name)) for module in model.modules() for name in _HOOKS)
    return next(filter(None, sites), None)


def _explain_gap(subject: Subject, fresh: nn.Module, expected: Output) -> list[Problem]:
    """Of the attributes that differ, blame those without which handing over all the others does not close the gap."""
    twins = {place.path: place for place in _attributes(fresh)}
    by_site: dict[Site | None, list[Place]] = defaultdict(list)
    for place in _attributes(subject.model):
        if place.path in twins and difference(_contents(place), _contents(twins[place.path])):
            by_site[subject.assigned_at(place)].append(place)

    def gap_without(kept_back: list[Place]) -> str | None:
        with preserved(fresh), preserved(subject.model):
            for place in (place for places in by_site.values() if places is not kept_back for place in places):
                owner = twins[place.path].parent
                assert owner is not None
                setattr(owner.value, str(place.key), place.value)
            return difference(expected, subject.run(fresh))

    culprits = [] if gap_without([]) else [places[0] for places in by_site.values() if gap_without(places)]
    fallback = Problem("the result depends on something that the state dict lacks", subject.site_or_forward(None))
    return [_explain_attribute(subject, place) for place in culprits] or [fallback]


def _contents(attribute: Place) -> Output:
    places = walk(Place(attribute.value, ""))
    return {place.path: copy_of(place.value) for place in places if is_comparable(place.value)}


def _explain_attribute(subject: Subject, place: Place) -> Problem:
    assert place.parent is not None
    owner, name = place.parent.value, str(place.key)
    if name in owner._non_persistent_buffers_set:
        return subject.problem_with(
            place, f"`{place.path}` is not persistent, and a fresh model has other values in it"
        )
    if name in owner._parameters or name in owner._buffers:
        site = _first_hook(subject.model) or subject.assigned_at(place)
        return Problem(f"`{place.path}` is lost in saving or loading", subject.site_or_forward(site))
    if tensor := next((member for member in walk(place) if isinstance(member.value, torch.Tensor)), None):
        return explain_stray(subject, tensor, "the state dict lacks it, and a fresh model has other values", None)
    return subject.problem_with(place, f"`{place.path}` is not in the state dict, and differs in a fresh model")
