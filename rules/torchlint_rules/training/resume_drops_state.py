from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import Severity
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act
from torchlint_rules.training._checkpoints import Saved, reads_of, saved_dicts
from torchlint_rules.training._events import Event
from torchlint_rules.training._formulas import ingredients
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._schedulers import Schedulers
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule


class ResumeDropsState(TimelineRule):
    """A resumed run that restores the model and the epoch, but not all the state that was saved with them.

    ## Why it matters

    The run goes on from the saved epoch, but Adam's moments start from zero, the schedule starts over, or the loss
    scale is the first one again. Nothing is raised. The loss jumps at each restart, and a run that was interrupted ends
    with other weights than one that wasn't.

    ## Example

    ```python
    def train(model, optimizer, batches, path):
        saved = torch.load(path, weights_only=True)
        model.load_state_dict(saved["model"])
        for epoch in range(saved["epoch"] + 1, 10):
            for x in batches:
                optimizer.zero_grad()
                model(x).sum().backward()
                optimizer.step()
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, path)
    ```

    Use instead:

    ```python
    def train(model, optimizer, batches, path):
        saved = torch.load(path, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        for epoch in range(saved["epoch"] + 1, 10):
            for x in batches:
                optimizer.zero_grad()
                model(x).sum().backward()
                optimizer.step()
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, path)
    ```

    ## Not reported

    A load whose epoch doesn't decide where the training loop starts, as for evaluation or fine-tuning; state that the
    program doesn't save; a checkpoint that is handed to other code, or read by computed keys; an object whose state is
    loaded from anywhere else; and a scheduler that is given `last_epoch`, is told the epoch, or is fast-forwarded.

    ## Fix safety

    There is no fix: the object may not exist yet where the checkpoint is read, and older checkpoints may lack the
    entry.
    """

    code = "TL108"
    help = "Restore it too: `optimizer.load_state_dict(checkpoint[...])`"
    severity = Severity.WARNING

    def check(self, timeline: Timeline) -> None:
        dicts = [
            saved for saved in saved_dicts(timeline) if sum(bool(saved.owner_of(key)) for key in saved.entries) > 1
        ]
        for load in self._loads(timeline) if dicts else ():
            reads = reads_of(self.model, load.place(cst.ensure_type(load.node, cst.Call)))
            saved = next((saved for saved in dicts if reads and reads.keys() <= saved.entries.keys()), None)
            if reads is None or saved is None or not any(map(saved.owner_of, reads)):
                continue
            unread = [key for key in saved.entries if key not in reads and self._is_lost(timeline, saved, key)]
            if unread and self._sets_the_start(timeline, [read for key in reads for read in reads[key]]):
                listed = " and ".join(f"`{key}`" for key in unread)
                message = f"The run resumes without the saved {listed}, so that state starts afresh"
                self.report_event(load, message, None, (saved.event, "it is saved here"))

    def _loads(self, timeline: Timeline) -> Iterator[Event]:
        """A trainer's constructor may resume, which no timeline of its loop shows."""
        for call in dict.fromkeys((*timeline.call_nodes, *self.tree.calls_named("load"))):
            if self.model.file_of(call).call_to(call, "torch.load"):
                is_own = self.tree.has(call) and self.model.classes.method_around(call)
                yield from timeline.events(call) or ([Event(self.model, call)] if is_own else [])

    def _sets_the_start(self, timeline: Timeline, reads: list[Place]) -> bool:
        """Whether the bounds of a training loop are computed from one of these."""
        loops = dict.fromkeys(loop for backward in timeline.of(Act.BACKWARD) for loop in backward.loops)
        parts = (part.node for loop in loops for bound in _starts_of(loop) for part in ingredients(self.model, bound))
        return not {read.node for read in reads}.isdisjoint(parts)

    def _is_lost(self, timeline: Timeline, saved: Saved, key: str) -> bool:
        owner, same = saved.owner_of(key), self.model.analysis(Objects).may_be_same
        if owner is None or self._may_be_restored(timeline, owner):
            return False
        updaters = (part for step in timeline.steps for part in (step.subject, step.scaler) if part)
        if any(same(owner, updater, callers=True) for updater in updaters):
            return True
        schedulers = Schedulers(timeline)
        creations = schedulers.creations(owner)
        steps = [step for step in schedulers.possible_steps() if creations and same(step.subject, owner)]
        is_plateau = all(creation.site.qualified.endswith("ReduceLROnPlateau") for creation in creations)
        is_placed = any(creation.site.find("last_epoch") for creation in creations) or any(
            (step.call.args and not is_plateau) or not any(map(step.event.common_loop, timeline.steps))
            for step in steps
        )
        return bool(steps) and not is_placed and not self.tree.attributes_named("last_epoch")

    def _may_be_restored(self, timeline: Timeline, owner: Place) -> bool:
        same = self.model.analysis(Objects).may_be_same
        for call in dict.fromkeys((*timeline.call_nodes, *self.tree.calls_named("load_state_dict"))):
            if isinstance(call.func, cst.Attribute) and call.func.attr.value == "load_state_dict":
                runs = timeline.events(call) or [Event.at(self.model, call)]
                if any(same(run.place(call.func.value), owner, callers=True) for run in runs):
                    return True
        return False


def _starts_of(loop: Event) -> list[Place]:
    """The first argument of `range(start, stop)`, or the test of a `while`."""
    if isinstance(loop.node, cst.While):
        return [loop.place(loop.node.test)]
    calls = loop.home.tree.nodes(cst.Call, cst.ensure_type(loop.node, cst.For).iter)
    counters = (call for call in calls if nodes.last_name(call.func) in ("range", "trange") and len(call.args) > 1)
    return [loop.place(call.args[0].value) for call in counters]
