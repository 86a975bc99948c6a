"""Tells a layer that the code has forgotten from one that this example merely does not reach."""

import inspect
from collections.abc import Iterable, Iterator
from types import CodeType

import torch
from torch import nn

from .blame import defined_at
from .objects import Place
from .tape import Entry, Tape

_CHOSEN_BY_KEY = (nn.ModuleDict, nn.ParameterDict)
_CONTAINERS = (nn.ModuleList, nn.ParameterList, nn.Sequential, *_CHOSEN_BY_KEY)
_SELECTIONS = frozenset({"nonzero", "argwhere", "masked_select", "unique"})
_OTHER_CHOICES = frozenset({"random", "choice", "randint", "randrange"})


def may_run_for_other_inputs(layer: Place, tape: Tape) -> bool:
    """Code that ran names the layer in a branch not taken, or chooses among it and its siblings."""
    attribute = layer
    while attribute.parent and attribute.parent.parent and isinstance(attribute.parent.value, _CONTAINERS):
        attribute = attribute.parent
    assert attribute.parent is not None
    owner = attribute.parent.value
    if defined_at(type(owner)) is None:
        return True  # torch's own layers forget nothing
    ran = {frame.code for entry in tape.entries for frame in entry.stack}
    own = _within_reach(_methods([owner]), ran)
    readers = {code for code in own if attribute.key in code.co_names}
    # A parent may reach in, as with `self.encoder.pooler`.
    path = {attribute.key, attribute.parent.key}
    readers |= {code for code in ran & _methods(_owners(attribute)) if path.issubset(code.co_names)}
    if readers and (attribute is layer or isinstance(attribute.value, _CHOSEN_BY_KEY)):
        return True
    if sum(type(member.value) is type(attribute.value) for member in attribute.parent.members()) > 1:
        readers |= {code for code in own if "getattr" in code.co_names}
    if readers and any(isinstance(value, int | str) for value in tape.inputs.values):
        return True
    if any(_OTHER_CHOICES.intersection(code.co_names) for code in readers):
        return True
    return any(frame.code in readers for entry in filter(_lets_data_choose, tape.entries) for frame in entry.stack)


def _lets_data_choose(entry: Entry) -> bool:
    """It hands Python a value, or a tensor whose length depends on values."""
    if entry.name == "getitem":
        return any(index.dtype == torch.bool for index in entry.call.tensors[1:])
    return not entry.results or entry.name in _SELECTIONS or (entry.name == "where" and len(entry.call.args) == 1)


def _owners(place: Place) -> Iterator[nn.Module]:
    while place.parent is not None:
        place = place.parent
        yield place.value


def _methods(modules: Iterable[nn.Module]) -> set[CodeType]:
    """With the comprehensions and functions inside them."""
    members = (member for module in modules for cls in type(module).__mro__ for member in vars(cls).values())
    functions = (inspect.unwrap(member) for member in members if inspect.isfunction(member))
    pending = [function.__code__ for function in functions if inspect.isfunction(function)]
    found = set()
    while pending:
        found.add(code := pending.pop())
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return found


def _within_reach(methods: set[CodeType], ran: set[CodeType]) -> set[CodeType]:
    """The methods that ran, and those that they could have called."""
    reached = methods & ran
    while more := {code for code in methods - reached if any(code.co_name in caller.co_names for caller in reached)}:
        reached |= more
    return reached
