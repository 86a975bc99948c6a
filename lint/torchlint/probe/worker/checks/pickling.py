"""Does the model survive pickle, deepcopy and `torch.save`? If not, which attribute is to blame?"""

import copy
import io
import pickle
import types
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy
from torch.nn.utils import parametrize

from ...records import Outcome, Problem, Related
from ..blame import defined_at, describe, raised_at
from ..objects import Place
from ..outputs import difference
from ..subject import NeedsAccelerator, Subject

Members = dict[int, Place]
ShallowTrip = Callable[[object, Members], list[Place]]
"""Copies one object but not its members, and returns those that a full copy would have gone on to."""

_ATOMS = (str, bytes, int, float, types.NoneType)
_COPY_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__deepcopy__")


def _pickle(value: Any) -> Any:
    return pickle.loads(pickle.dumps(value))


def _save(value: Any) -> Any:
    buffer = io.BytesIO()
    torch.save(value, buffer)
    buffer.seek(0)
    return torch.load(buffer, weights_only=False)


def _pickle_shallow(value: object, members: Members) -> list[Place]:
    reached: Members = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, member: object) -> str | None:
            if id(member) not in members:
                return None
            reached[id(member)] = members[id(member)]
            return str(id(member))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: str) -> object:
            return members[int(key)].value

    buffer = io.BytesIO()
    Pickler(buffer).dump(value)
    Unpickler(io.BytesIO(buffer.getvalue())).load()
    return list(reached.values())


def _deepcopy_shallow(value: object, members: Members) -> list[Place]:
    reached: Members = {}

    class Memo(dict[int, Any]):
        def get(self, key: int, default: Any = None) -> Any:
            if key in members:
                return reached.setdefault(key, members[key]).value
            return super().get(key, default)

    copy.deepcopy(value, Memo())
    return list(reached.values())


_TRIPS: dict[str, tuple[Callable[[Any], Any], ShallowTrip]] = {
    "pickle": (_pickle, _pickle_shallow),
    "deepcopy": (copy.deepcopy, _deepcopy_shallow),
    "torch.save": (_save, _pickle_shallow),
}


def check_pickle(subject: Subject) -> Outcome:
    if any(map(is_lazy, (*subject.model.parameters(), *subject.model.buffers()))):
        subject.warm_up()  # torch asks for a first pass before anything is done with lazy layers
    copies: dict[str, nn.Module] = {}
    culprits: dict[str, tuple[Place, Exception, list[str]]] = {}
    for name, (trip, shallow) in _TRIPS.items():
        try:
            copies[name] = trip(subject.model)
        except Exception as error:
            root = Place(subject.model, "model")
            for place, cause in list(_find_culprits(root, shallow)) or [(root, error)]:
                culprits.setdefault(place.path, (place, cause, []))[2].append(name)

    problems: dict[object, Problem] = {}
    refusals: list[Problem] = []
    for place, cause, names in culprits.values():
        problem = _explain(subject, place, cause, names)
        if _refused_by_design(place):
            refusals.append(problem)
        else:  # one line in a layer's constructor is to blame once, however many layers it built
            problems.setdefault((problem.site, place.key), problem)
    changed = _changed_copy(subject, copies)
    if problems or changed:
        return Outcome.failed("the model does not survive a round trip", *problems.values(), *changed)
    if refusals:
        return Outcome.inconclusive("torch does not pickle parametrized or scripted models, by design", refusals[0])
    return Outcome.passed("pickle, deepcopy and torch.save round trips work")


def _find_culprits(root: Place, shallow: ShallowTrip) -> Iterator[tuple[Place, Exception]]:
    queue = deque([root])
    seen = {id(root.value): root}
    while queue:
        place = queue.popleft()
        members = {
            id(member.value): member
            for member in place.members()
            if not isinstance(member.value, _ATOMS) and member.value is not place.value
        }
        try:
            reached = shallow(place.value, members)
        except Exception as error:
            yield place, error
            reached = [member for member in members.values() if isinstance(member.value, nn.Module)]
        queue.extend(member for member in reached if seen.setdefault(id(member.value), member) is member)


def _refused_by_design(place: Place) -> bool:
    if isinstance(place.value, torch.jit.ScriptModule):
        return place.parent is None or (
            isinstance(place.parent.value, torch.jit.ScriptModule) and _refused_by_design(place.parent)
        )
    return isinstance(place.value, nn.Module) and parametrize.is_parametrized(place.value)


def _explain(subject: Subject, place: Place, error: Exception, trips: list[str]) -> Problem:
    value, cls = place.value, type(place.value)
    stored = subject.assigned_at(place)
    site, code = raised_at(error), None
    if isinstance(value, torch.jit.ScriptFunction):
        code = "TL101"
    elif isinstance(value, types.FunctionType):
        if place.module_attribute() is place and "<locals>" in value.__qualname__:
            code = "TL103"
        site = None if code else defined_at(value)
    elif _has_broken_proxy(cls, error):
        code = "TL102" if _lacks_reduce(cls) else "TL106"
        site = site or defined_at(cls)
    elif "<locals>" in cls.__qualname__:
        site = site or defined_at(cls)
    related = Related("stored here", stored) if site and stored and site != stored else None
    message = f"`{place.path}` breaks {_join(trips)}: {describe(error)}"
    return Problem(message, subject.site_or_forward(site or stored), code, related)


def _has_broken_proxy(cls: type, error: Exception) -> bool:
    is_proxy = hasattr(cls, "__getattr__") and not issubclass(cls, nn.Module)
    return is_proxy and (
        isinstance(error, KeyError | RecursionError) or "'NoneType' object is not callable" in str(error)
    )


def _lacks_reduce(cls: type) -> bool:
    return not any(defined_at(getattr(cls, name)) for name in ("__reduce__", "__reduce_ex__"))


def _changed_copy(subject: Subject, copies: dict[str, nn.Module]) -> list[Problem]:
    """The first copy that does not compute what the original does."""
    try:
        expected = subject.warm_up()
    except NeedsAccelerator:
        return []
    for name, model in copies.items():
        try:
            gap = difference(expected, subject.run(model))
        except Exception as error:
            site = subject.site_or_forward(raised_at(error))
            return [Problem(f"after {name} the forward pass raises {describe(error)}", site)]
        if gap and subject.is_repeatable(seed=0):
            hooks = (defined_at(getattr(type(m), hook, None)) for m in model.modules() for hook in _COPY_HOOKS)
            return [Problem(f"after {name}, {gap}", subject.site_or_forward(next(filter(None, hooks), None)))]
    return []


def _join(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
