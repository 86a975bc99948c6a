"""The model under test, its example inputs, and what was seen while it was built."""

import contextlib
import itertools
import random
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import nn
from torch.nn.parameter import is_lazy
from torch.nn.utils.rnn import PackedSequence

from ..frames import at
from ..records import Check, ProbeError, Problem, Related, Site, Step
from .assignments import Assignments
from .blame import call_user_code, defined_at, describe, raised_at
from .objects import Place, map_tensors, walk
from .outputs import Output, difference, snapshot
from .preserving import preserved

_NO_ACCELERATOR = re.compile(
    r"not compiled with \w+ enabled|not linked with support for \w+ devices|no NVIDIA driver|No \w+ GPUs are available"
    r"|type torch\.cuda\.\w+ not available|Cannot access accelerator device|from the '(CUDA|MPS|XPU)' backend",
    re.IGNORECASE,
)


def lacks_accelerator(error: BaseException) -> bool:
    return _NO_ACCELERATOR.search(str(error)) is not None


class NeedsAccelerator(Exception):
    """The forward pass asks for a device that this machine lacks. Only the device check counts that as a failure."""


class Inputs(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def values(self) -> list[Any]:
        return [*self.args, *self.kwargs.values()]

    def map(self, convert: Callable[[torch.Tensor], torch.Tensor]) -> "Inputs":
        return map_tensors(self, convert)

    def copy(self) -> "Inputs":
        return self.map(lambda tensor: tensor.detach().clone().requires_grad_(tensor.requires_grad))

    def feed(self, model: Callable[..., object], seed: int = 0) -> object:
        seed_everything(seed)
        return call_user_code(model, *self.args, **self.kwargs)


class Subject:
    def __init__(
        self, factory: Callable[[], object], device: torch.device, begin: Callable[[Step | Check], None]
    ) -> None:
        self.second_device = device
        self.begin = begin
        self.check: Check | None = None
        """The check that is running."""
        self._factory = factory
        self._first_output: Output | None = None
        self._assignments = Assignments()
        with self._assignments.recording():
            self.model, self.inputs = _build(factory)
        self.was_training = self.model.training
        self.tensors_at_birth = {
            id(place.value): place for place in walk(*self._roots()) if isinstance(place.value, torch.Tensor)
        }
        """The tensors within the model's reach before any forward pass filled a cache."""

    @property
    def modes(self) -> tuple[bool, ...]:
        """The values of `training` to try: eval mode, and training mode if the factory left the model in it."""
        return (False, True) if self.was_training else (False,)

    @contextlib.contextmanager
    def as_built(self) -> Iterator[None]:
        """The model in eval mode, untouched by any other check."""
        self._first_output = None
        with preserved(self.model):
            set_training(self.model, False)
            yield

    def build_another(self) -> nn.Module | None:
        """The model as another run would build it, or None if the factory always returns the same one.

        The seed changes when the first module is begun: a factory may set one itself, and draw its data before that.
        """
        initialise, has_begun = nn.Module.__init__, False

        def initialise_with_other_seed(module: nn.Module, *args: Any, **kwargs: Any) -> None:
            nonlocal has_begun
            if not has_begun:
                seed_everything(torch.initial_seed() % 1000 + 1)
                has_begun = True
            initialise(module, *args, **kwargs)

        with mock.patch.object(nn.Module, "__init__", initialise_with_other_seed):
            model, _ = _build(self._factory)
        return None if model is self.model else model

    def warm_up(self) -> Output:
        """The result of the first pass, which also fills caches and builds lazy layers."""
        if self._first_output is not None:
            return self._first_output
        self.begin(Step.FORWARD)
        try:
            with self._assignments.recording():
                self._first_output = self.run()
            return self._first_output
        except (Exception, SystemExit) as error:
            if lacks_accelerator(error):
                raise NeedsAccelerator from error
            raise ProbeError(
                f"the forward pass on the example inputs raised {describe(error)}{at(raised_at(error))}"
            ) from error
        finally:
            if self.check:
                self.begin(self.check)

    def run(self, model: Callable[..., object] | None = None, inputs: Inputs | None = None, seed: int = 0) -> Output:
        """One pass, on a copy of the inputs because models may write to theirs."""
        return snapshot((inputs or self.inputs).copy().feed(self.model if model is None else model, seed))

    def is_repeatable(self, seed: int) -> bool:
        return difference(self.warm_up(), self.run(seed=seed)) is None

    def run_in_both_modes(self, forward: Callable[[], object]) -> None:
        """Run in eval mode, then in training mode if the factory left the model in it."""
        forward()
        if self.was_training:
            set_training(self.model, True)
            with contextlib.suppress(Exception):  # training may need targets, or a larger batch, that the example lacks
                forward()
            set_training(self.model, False)

    def assigned_at(self, place: Place) -> Site | None:
        """The line that put this value, or what holds it, on a module."""
        return self._assignments.site_of(place)

    def place_of(self, value: object) -> Place | None:
        """Where the model holds it, by way of registered modules if possible."""
        root = Place(self.model, "model")
        places = itertools.chain(walk(root, enter=lambda holder: isinstance(holder, nn.Module)), walk(root))
        return next((place for place in places if place.value is value), None)

    def problem_with(self, place: Place, message: str, use: Site | None = None) -> Problem:
        """At the line that stored a value."""
        stored = self.assigned_at(place)
        related = Related("used here", use) if stored and use and use != stored else None
        return Problem(message, self.site_or_forward(stored or use), related=related)

    def problem_in(
        self, site: Site | None, layer: nn.Module | None, message: str, related: Related | None = None
    ) -> Problem:
        """At a call. If a torch layer made it, that layer's arguments may be the fault, so its line is given too."""
        place = None if layer is None else self.place_of(layer)
        made = self.assigned_at(place) if place else None
        if site and made and made != site and related is None:
            related = Related(f"the `{type(layer).__name__}` is made here", made)
        return Problem(message, self.site_or_forward(site or made), related=related)

    def site_or_forward(self, site: Site | None) -> Site | None:
        """For a failure with no line of the user's in it, the nearest thing that is theirs."""
        return site or defined_at(self.model.forward) or defined_at(self._factory)

    def _roots(self) -> Iterator[Place]:
        """The model, and the class attributes, globals and closures that its forward methods can name."""
        yield Place(self.model, "model")
        for cls in dict.fromkeys(type(module) for module in self.model.modules()):
            if defined_at(forward := vars(cls).get("forward")):
                names = {**getattr(forward, "__globals__", {}), **_closure(forward)}
                names.update((f"{cls.__name__}.{name}", value) for name, value in vars(cls).items())
                for name, value in names.items():
                    if isinstance(value, torch.Tensor | nn.Module | list | tuple | dict) and not name.startswith("__"):
                        yield Place(value, name)


def seed_everything(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)


def set_training(model: nn.Module, training: bool) -> None:
    try:
        model.train() if training else model.eval()
    except Exception:  # a broken `train` override is the eval check's to report
        for module in model.modules():
            module.training = training


def nudge_weights(model: nn.Module) -> None:
    """Stands in for some training, so that a layer that starts at zero hides nothing. No weight changes its sign."""
    seed_everything(0)
    for weight in model.parameters():
        if weight.requires_grad and not is_lazy(weight) and weight.layout is torch.strided:
            values = weight.data  # autograd does not count these changes, so a graph of the caller's stays valid
            noise = torch.rand_like(values) / 10
            values.copy_(values * (1 - noise) if values.any() else noise)


def _closure(function: Any) -> dict[str, object]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    names = {}
    for name, cell in cells:
        with contextlib.suppress(ValueError):  # not bound yet
            names[name] = cell.cell_contents
    return names


def _build(factory: Callable[[], object]) -> tuple[nn.Module, Inputs]:
    name = f"`{getattr(factory, '__name__', 'the factory')}`"
    seed_everything(0)
    try:
        built = call_user_code(factory)
    except (Exception, SystemExit) as error:
        raise ProbeError(f"{name} raised {describe(error)}{at(raised_at(error))}") from None
    if not isinstance(built, tuple | list) or len(built) != 2:
        found = f"{len(built)} values" if isinstance(built, tuple | list) else type(built).__name__
        raise ProbeError(f"{name} must return (model, example_inputs), not {found}")
    model, inputs = built
    if not isinstance(model, nn.Module):
        raise ProbeError(f"the model that {name} returns must be a torch.nn.Module, not {type(model).__name__}")
    return model, as_inputs(inputs, f"the example inputs that {name} returns", ProbeError)


def as_inputs(inputs: object, what: str, error: type[Exception]) -> Inputs:
    if isinstance(inputs, Mapping) and all(isinstance(key, str) for key in inputs):
        return Inputs((), dict(inputs))
    if isinstance(inputs, tuple) and not isinstance(inputs, PackedSequence):
        return Inputs(tuple(inputs), {})
    raise error(
        f"{what} must be a tuple or a dict of keywords, not {type(inputs).__name__}; write `(x,)` for a single input"
    )
