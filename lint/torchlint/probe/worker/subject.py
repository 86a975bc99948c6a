"""The model under test, its example inputs, and what was seen while it was built."""

import contextlib
import random
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from ..frames import at
from ..records import Check, ProbeError, Site, Step
from .blame import current_site, defined_at, describe, raised_at
from .objects import Place, map_tensors, walk
from .outputs import Output, difference, snapshot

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

    def map(self, convert: Callable[[torch.Tensor], torch.Tensor]) -> "Inputs":
        return map_tensors(self, convert)

    def copy(self) -> "Inputs":
        return self.map(lambda tensor: tensor.detach().clone().requires_grad_(tensor.requires_grad))

    def feed(self, model: Callable[..., object], seed: int = 0) -> object:
        seed_everything(seed)
        return model(*self.args, **self.kwargs)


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
        self._assignments: dict[tuple[int, object], Site | None] = {}
        with self._recording_assignments():
            self.model, self.inputs = _build(factory)
        self.was_training = self.model.training
        self.tensors_at_birth = {
            id(place.value): place for place in walk(*self._roots()) if isinstance(place.value, torch.Tensor)
        }
        """The tensors within the model's reach before any forward pass filled a cache."""
        set_training(self.model, False)

    def warm_up(self) -> Output:
        """The result of the first pass, which also fills caches and builds lazy layers."""
        if self._first_output is not None:
            return self._first_output
        self.begin(Step.FORWARD)
        try:
            with self._recording_assignments():
                self._first_output = self.run()
            return self._first_output
        except (Exception, SystemExit) as error:
            if lacks_accelerator(error):
                raise NeedsAccelerator from error
            raise ProbeError(
                f"the forward pass on the example inputs raised {describe(error)}{at(raised_at(error))}"
            ) from None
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
        attribute = place.module_attribute()
        if attribute is None or attribute.parent is None:
            return None
        return self._assignments.get((id(attribute.parent.value), attribute.key)) or self.assigned_at(attribute.parent)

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

    @contextlib.contextmanager
    def _recording_assignments(self) -> Iterator[None]:
        original = nn.Module.__setattr__

        def record(module: nn.Module, name: str, value: Any) -> None:
            self._assignments[id(module), name] = current_site()
            original(module, name, value)

        nn.Module.__setattr__ = record  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            nn.Module.__setattr__ = original  # type: ignore[method-assign]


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
        built = factory()
    except (Exception, SystemExit) as error:
        raise ProbeError(f"{name} raised {describe(error)}{at(raised_at(error))}") from None
    if not isinstance(built, tuple | list) or len(built) != 2:
        found = f"{len(built)} values" if isinstance(built, tuple | list) else type(built).__name__
        raise ProbeError(f"{name} must return (model, example_inputs), not {found}")
    model, inputs = built
    if not isinstance(model, nn.Module):
        raise ProbeError(f"the model that {name} returns must be a torch.nn.Module, not {type(model).__name__}")
    if isinstance(inputs, Mapping) and all(isinstance(key, str) for key in inputs):
        return model, Inputs((), dict(inputs))
    if isinstance(inputs, tuple) and not isinstance(inputs, PackedSequence):
        return model, Inputs(tuple(inputs), {})
    raise ProbeError(
        f"the example inputs that {name} returns must be a tuple or a dict of keywords, not {type(inputs).__name__}; "
        "write `(x,)` for a single input"
    )
