"""The base of the rules about what a program does with a wrapped model."""

from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from torchlint_rules.training._actions import Act
from torchlint_rules.training._events import Event
from torchlint_rules.training._timeline import Timeline, Timelines
from torchlint_rules.training._timeline_rule import TimelineRule
from torchlint_rules.training.distributed._wrappings import Wrapping, Wrappings


class WrappingRule(TimelineRule):
    """If the file has a wrapping that it `concerns`, `check` is called for each timeline that wraps or trains."""

    def concerns(self, wrapping: Wrapping) -> bool:
        raise NotImplementedError

    def starting_points(self) -> list[cst.CSTNode]:
        """The pieces of this file's code whose timelines are checked, beside those that train."""
        return [wrapping.site for wrapping in self.concerned]

    @cached_property
    def wrappings(self) -> Wrappings:
        return self.model.analysis(Wrappings)

    @cached_property
    def concerned(self) -> list[Wrapping]:
        return list(filter(self.concerns, self.wrappings.in_file))

    @cached_property
    def timelines(self) -> list[Timeline]:
        timelines = self.model.analysis(Timelines)
        found = [timeline for node in self.starting_points() for timeline, _ in timelines.events(node)]
        return list(dict.fromkeys([*found, *timelines.training])) if found or self.concerned else []

    def visit_Module(self, node: cst.Module) -> None:
        for timeline in self.timelines:
            self.check(timeline)

    def wrapped_before(self, event: Event, timeline: Timeline) -> Iterator[tuple[Wrapping, Event]]:
        """With the event of each. A trainer's constructor comes before the method that trains, whoever calls them."""
        for wrapping in self.concerned:
            runs = self.wrappings.runs(wrapping)
            own = [made for other, made in runs if other is timeline]
            yield from ((wrapping, made) for made in own if made.leads_to(event))
            if not own and timeline.of(Act.BACKWARD):
                yield from ((wrapping, made) for other, made in runs if self._constructs(other, timeline))

    def _constructs(self, first: Timeline, second: Timeline) -> bool:
        constructor, method = (self.model.classes.method(timeline.entry) for timeline in (first, second))
        return bool(
            constructor and method and constructor.name == "__init__" and method.owner.derives_from(constructor.owner)
        )
