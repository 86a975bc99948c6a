"""The base of the rules that judge a whole training program."""

import libcst as cst

from torchlint.authoring import Fix, Rule, SemanticModel, Severity, selectors
from torchlint_rules.training._events import Event
from torchlint_rules.training._timeline import Timeline, Timelines


class TimelineRule(Rule):
    """Its `check` is called for each timeline of the file that trains."""

    starts_from = selectors.nodes_of(cst.Module)

    def __init__(self, model: SemanticModel) -> None:
        super().__init__(model)
        self._blamed: set[cst.CSTNode] = set()
        self._shown: set[cst.CSTNode] = set()

    def check(self, timeline: Timeline) -> None:
        raise NotImplementedError

    def timelines_to_check(self) -> list[Timeline]:
        return self.model.analysis(Timelines).training

    def visit_Module(self, node: cst.Module) -> None:
        for timeline in self.timelines_to_check():
            self.check(timeline)

    def report_event(
        self,
        event: Event,
        message: str,
        fix: Fix | None = None,
        *notes: tuple[Event, str],
        severity: Severity | None = None,
    ) -> None:
        """Once for each node. An event of another file is reported at the call, unless that file shows it by itself."""
        if not event.passes_through(self.model):
            return
        node = event.node_in(self.model)
        self._blamed.add(event.node)
        if node in self._shown or (event.home is not self.model and event.node in self._blamed_in(event)):
            return
        self._shown.add(node)
        notes = notes if node is event.node else ((event, "it happens here"), *notes)
        related = (self.related(note.node, text) for note, text in notes)
        self.report(node, message, fix, *related, severity=severity)

    def _blamed_in(self, event: Event) -> set[cst.CSTNode]:
        """What the other files on the way to it report when they are linted."""
        judged = self.model.shared(_Judged)
        homes = dict.fromkeys(site.home for site in event.path if site.home is not self.model)
        for home in homes:
            if (type(self), home) not in judged:
                judged[type(self), home] = rule = type(self)(home)
                rule.visit_Module(home.tree.module)
        return {node for home in homes for node in judged[type(self), home]._blamed}


class _Judged(dict[tuple[type[TimelineRule], SemanticModel], TimelineRule]):
    """Each rule's run on each file that the linted one has opened."""
