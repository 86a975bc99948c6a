"""The steps of learning rate schedulers, and which optimizer each belongs to.

    scheduler = CosineAnnealingLR(optimizer, T_max=epochs)    # the *creation*, and the schedule's *length*
    scheduler.step()

Only a scheduler that is seen to be one of torch's or Transformers' counts, so a diffusion model's sampler doesn't.
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite
from torchlint.knowledge import training
from torchlint.semantic.dataflow.search import Place
from torchlint_rules.training._actions import Action
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects, beside
from torchlint_rules.training._timeline import Timeline


class Creation(NamedTuple):
    place: Place
    site: CallSite

    def argument(self, keyword: str, position: int | None = None) -> Place | None:
        value = self.site.value(keyword, position)
        return beside(self.place, value) if value else None

    @property
    def optimizer(self) -> Place | None:
        return self.argument("optimizer", 1 if self.site.qualified.endswith(".get_scheduler") else 0)

    @property
    def length(self) -> Place | None:
        argument = training.SCHEDULER_LENGTHS.get(self.site.qualified)
        return self.argument(*argument) if argument else None


class SchedulerStep(NamedTuple):
    event: Event
    call: cst.Call
    subject: Place

    @property
    def name(self) -> str:
        return self.event.text(self.subject.node)


class Schedulers:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._model = timeline.model
        self._objects = timeline.model.analysis(Objects)

    def possible_steps(self) -> Iterator[SchedulerStep]:
        """Every `anything.step(...)` that is no optimizer's."""
        updates = {step.node for step in self._timeline.steps}
        for call in self._timeline.call_nodes:
            if isinstance(call.func, cst.Attribute) and call.func.attr.value == "step" and call not in updates:
                events = self._timeline.events(call)
                yield from (SchedulerStep(event, call, event.place(call.func.value)) for event in events)

    def creations(self, scheduler: Place) -> list[Creation]:
        """Empty unless it can only be a known scheduler."""
        sources = self._objects.referent(scheduler, callers=True).sources
        sites = [self._model.file_of(source.node).call_to(source.node, training.SCHEDULERS) for source in sources]
        return [Creation(source, site) for source, site in zip(sources, sites, strict=True) if site and all(sites)]

    def updates_of(self, creations: list[Creation]) -> list[Action]:
        """The steps of its optimizer. Where the timeline has just one optimizer, that is taken to be it."""
        objects, steps = self._objects, self._timeline.steps
        if all(objects.may_be_same(step.subject, steps[0].subject) for step in steps):
            return steps
        given = list(filter(None, (creation.optimizer for creation in creations)))
        return [step for step in steps if any(objects.may_be_same(step.subject, at, callers=True) for at in given)]
