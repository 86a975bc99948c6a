import libcst as cst

from torchlint.authoring import Severity
from torchlint.knowledge import training
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Action
from torchlint_rules.training._events import Event
from torchlint_rules.training._formulas import ingredients
from torchlint_rules.training._objects import Objects, beside
from torchlint_rules.training._samplers import wrapped_data
from torchlint_rules.training._schedulers import Creation, Schedulers, SchedulerStep
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule

_ONLY_READ = names("get_last_lr get_lr last_epoch load_state_dict state_dict")
_TESTS = (cst.Comparison, cst.If, cst.IfExp, cst.Expr)


class SchedulerAtWrongRate(TimelineRule):
    """A learning rate scheduler that steps at another rate than it was sized for, or never.

    ## Why it matters

    A scheduler counts its own steps, and knows nothing of batches or epochs. One that is sized in batches and stepped
    once an epoch never gets past the start of its schedule: under `OneCycleLR` the whole run trains at a twenty-fifth
    of the intended rate. One that is sized in epochs and stepped for each batch is through in the first epoch. One that
    is never stepped leaves the first rate in place, which after a warm-up from zero is no learning at all.

    ## Example

    ```python
    def train(model, optimizer, batches, epochs):
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=epochs * len(batches))
        for epoch in range(epochs):
            for x in batches:
                optimizer.zero_grad()
                model(x).sum().backward()
                optimizer.step()
            scheduler.step()
    ```

    Use instead:

    ```python
    def train(model, optimizer, batches, epochs):
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=epochs * len(batches))
        for epoch in range(epochs):
            for x in batches:
                optimizer.zero_grad()
                model(x).sum().backward()
                optimizer.step()
                scheduler.step()
    ```

    ## Not reported

    A length that is neither computed from that of the loop's data nor the very number of epochs; `step(epoch)`, which
    names its place in the schedule; a scheduler that may be one of several kinds; and one that is returned, or handed
    to a framework or other code outside the project, which may step it.

    ## Fix safety

    There is no fix: either the length or the place of the step may be what is wrong.
    """

    code = "TL613"
    help = "Step the scheduler once for each unit of its length"

    def check(self, timeline: Timeline) -> None:
        schedulers, objects = Schedulers(timeline), self.model.analysis(Objects)
        steps = list(schedulers.possible_steps())
        for step in steps if timeline.steps else ():
            creations = schedulers.creations(step.subject) if step.event.loops and not step.call.args else []
            updates = schedulers.updates_of(creations) if len(creations) == 1 else []
            own = [other for other in steps if updates and objects.may_be_same(other.subject, step.subject)]
            if updates and len(updates[0].loops) > 1 and all(other.event.loops == step.event.loops for other in own):
                self._check_rate(step, creations[0], updates[0])
        self._check_idle(timeline)

    def _check_rate(self, step: SchedulerStep, creation: Creation, update: Action) -> None:
        (batches, epochs), event = update.loops[:2], step.event
        note = (Event.at(self.model, creation.site.node), "its length is set here")
        if event.loops[0] == epochs and self._counts_batches(creation, batches):
            message = f"`{step.name}` is sized in batches but steps once an epoch, so it stays near its first rate"
            self.report_event(event, message, None, note)
        is_frequent = event.loops[0] == batches and not any(at.varies_in(batches) for at in event.guards_beyond(update))
        if is_frequent and self._counts_epochs(creation, batches, epochs):
            message = f"`{step.name}` is sized in epochs but steps for each batch, so its schedule ends far too soon"
            self.report_event(event, message, None, note)

    def _counts_batches(self, creation: Creation, batches: Event) -> bool:
        length = creation.length or creation.argument("steps_per_epoch")
        if length is None or not isinstance(batches.node, cst.For):
            return False
        search = self.model.flow.backward(
            batches.place(batches.node.iter), through=lambda at: wrapped_data(self.model, at)
        )
        data = [place for place in search if not place.path and nodes.dotted(place.node)]
        for place in ingredients(self.model, length):
            count = self.model.file_of(place.node).call_to(place.node, "builtins.len")
            counted = count.value(None, 0) if count and not self._is_divided(place) else None
            if counted and any(self._objects.may_be_same(beside(place, counted), at, callers=True) for at in data[:2]):
                return True
        return False

    def _is_divided(self, count: Place) -> bool:
        """Whether the number of batches divides something, or cancels out, on its way into the length."""
        divisions = (place.node for place in count.trail() if isinstance(place.node, cst.BinaryOperation))
        return any(
            isinstance(division.operator, cst.Divide | cst.FloorDivide)
            and (
                any(place.node is division.right for place in count.trail())
                or bool(self.model.file_of(division).tree.calls_named("len", division.right))
            )
            for division in divisions
        )

    def _counts_epochs(self, creation: Creation, batches: Event, epochs: Event) -> bool:
        length = creation.length
        counter = _range_of(epochs)
        if length is None or counter is None or _range_of(batches) or not isinstance(batches.node, cst.For):
            return False
        stop = counter.args[min(1, len(counter.args) - 1)].value
        if isinstance(stop, cst.BinaryOperation) and nodes.literal(stop.right) == 1:
            stop = stop.left
        is_same = nodes.dotted(stop) and self._objects.are_same(length, epochs.place(stop))
        return bool(is_same) and not self._objects.may_change_in(creation.place, epochs)

    def _check_idle(self, timeline: Timeline) -> None:
        last_parts = {name.rpartition(".")[2] for name in training.SCHEDULERS} & self.tree.identifiers
        calls = (call for name in sorted(last_parts) for call in self.tree.calls_named(name))
        for site in filter(None, (self.model.call_to(call, training.SCHEDULERS) for call in calls)):
            made = next(iter(timeline.events(site.node)), Event(self.model, site.node))
            optimizer = Creation(made.place(site.node), site).optimizer
            if optimizer is None or self._may_be_stepped(made.place(site.node)):
                continue
            updates = (at for at in timeline.steps if self._objects.may_be_same(at.subject, optimizer, callers=True))
            # An object that runs one epoch may leave its scheduler to whoever calls it.
            depth = (
                2 if any(isinstance(at.node, cst.Attribute) for at in self.model.scopes.bound_from(site.node)) else 1
            )
            if update := next((at for at in updates if len(at.loops) >= depth), None):
                message = f"This `{site.name}` is never stepped, so the learning rate stays at its first value"
                note = (update, "its optimizer steps here")
                self.report_event(made, message, None, note, severity=Severity.WARNING)

    def _may_be_stepped(self, scheduler: Place) -> bool:
        search = self.model.flow.forward(scheduler, wrappers=True)
        return any(map(self._may_step, search)) or not search.is_complete

    def _may_step(self, place: Place) -> bool:
        home, node = self.model.file_of(place.node), place.node
        parent = home.tree.parent(node)
        for binding in home.scopes.bound_from(node):
            own = home.classes.own_attribute(binding.node)
            is_closed = own is not None and not own[0].has_unknown_base and not any(at.path for at in own[0].mro[1:])
            if isinstance(binding.node, cst.Attribute) and not is_closed:
                return True
        if isinstance(parent, cst.Return):
            return place.frame is None
        if isinstance(parent, cst.Attribute):
            return not place.path and parent.attr.value not in _ONLY_READ
        return not isinstance(parent, _TESTS) and not home.flow.goes_on(node)

    @property
    def _objects(self) -> Objects:
        return self.model.analysis(Objects)


def _range_of(loop: Event) -> cst.Call | None:
    """The `range(...)` that a loop counts through, with or without a progress bar."""
    calls = loop.home.tree.nodes(cst.Call, loop.node.iter) if isinstance(loop.node, cst.For) else ()
    return next(
        (call for call in calls if call.args and loop.home.call_to(call, ("builtins.range", "tqdm.trange"))), None
    )
