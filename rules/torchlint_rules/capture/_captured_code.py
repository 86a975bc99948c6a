"""What the rules about captured code share: which code they read, and where they report."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import libcst as cst

from torchlint.authoring import Elsewhere, Fix, Related, Rule, SemanticModel, selectors
from torchlint.config.options import CaptureTarget
from torchlint_rules.capture._captured import Captured, CapturedFunction
from torchlint_rules.capture._captures import Captures
from torchlint_rules.capture._contents import Contents
from torchlint_rules.capture._settled_tests import is_dead

TRACE, EXPORT, COMPILE = CaptureTarget.TRACE, CaptureTarget.EXPORT, CaptureTarget.COMPILE
_MOST_RELATED = 10


class Hazard(NamedTuple):
    node: cst.CSTNode
    action: str
    """What the function does there, to follow its name in the message."""
    targets: Collection[CaptureTarget]
    """Those that it breaks."""
    fix: Fix | None = None
    help: str | None = None


@dataclass
class _Found:
    hazard: Hazard
    inside: CapturedFunction
    targets: set[CaptureTarget] = field(default_factory=set)


def _captures_anything(model: SemanticModel) -> bool:
    return bool(model.analysis(Captures).all or (model.options.capture_targets and model.defines_modules))


class CapturedCodeRule(Rule):
    """A hazard in this file is reported where it is, and one in another file at the call that leads to it."""

    starts_from = selectors.nodes_of(cst.Module).when(_captures_anything)
    consequences: ClassVar[Mapping[frozenset[CaptureTarget], str]]
    """What happens under a set of targets. Sets that share their wording come first."""

    @abstractmethod
    def hazards(self, code: CapturedFunction, contents: Contents) -> Iterator[Hazard]:
        """Those in the function's own code. Use `code.model`, since it may be in another file."""

    def visit_Module(self, node: cst.Module) -> None:
        here: dict[cst.CSTNode, _Found] = {}
        by_call: dict[cst.Call, dict[cst.CSTNode, _Found]] = {}
        reported: set[cst.CSTNode] = set()
        for recording in self.model.analysis(Captured).recordings:
            contents = Contents(recording)
            for code in filter(self._is_ours_to_report, recording.functions.values()):
                group = by_call.setdefault(code.site, {}) if code.site and code.model is not self.model else here
                for hazard in self.hazards(code, contents):
                    is_repeat = group is not here and not code.capture and hazard.node in reported
                    targets = code.running(hazard.node).intersection(hazard.targets)
                    if targets and not is_repeat and not is_dead(recording, hazard.node):
                        group.setdefault(hazard.node, _Found(hazard, code)).targets.update(targets)
                        reported.add(hazard.node)
        for found in here.values():
            self._report_here(found)
        for call, group in by_call.items():
            if group:
                self._report_at_call(call, list(group.values()))

    def _is_ours_to_report(self, code: CapturedFunction) -> bool:
        if not any(code.targets & targets for targets in self.consequences):
            return False
        if code.model is self.model:
            return True
        # What the settings cover is reported in its own file.
        is_covered = code.targets <= self.model.options.capture_targets
        return code.site is not None and not (is_covered and code.model.calls.runs_in_forward(code.function))

    def _report_here(self, found: _Found) -> None:
        call = found.inside.capture
        related = [self.related(call.site.node, f"`{call.site.name}` captures it here")] if call else []
        self.report(found.hazard.node, self._message(found), found.hazard.fix, *related, help=found.hazard.help)

    def _report_at_call(self, call: cst.Call, found: list[_Found]) -> None:
        more = f" (and {len(found) - 1} more like it)" if len(found) > 1 else ""
        related = map(_elsewhere, found[:_MOST_RELATED])
        self.report(call, self._message(found[0]) + more, None, *related, help=found[0].hazard.help)

    def _message(self, found: _Found) -> str:
        left, effects = set(found.targets), []
        for targets, effect in self.consequences.items():
            if targets <= left:
                left -= targets
                effects.append(effect)
        return f"{_subject(found)} {found.hazard.action}: {', and '.join(effects)}"


def _subject(found: _Found) -> str:
    return f"`{found.inside.name}`" if found.inside.name else "A lambda"


def _elsewhere(found: _Found) -> Related:
    return elsewhere(found.inside.model, found.hazard.node, f"{_subject(found)} {found.hazard.action} here")


def elsewhere(model: SemanticModel, node: cst.CSTNode, message: str) -> Related:
    """A related place in the file of `model`, which is not the one being linted."""
    start, end = map(model.tree.source.position, model.tree.span(node))
    return Related(message, Elsewhere(model.path, start, end))
