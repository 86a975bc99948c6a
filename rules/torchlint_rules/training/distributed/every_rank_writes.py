from functools import cached_property

import libcst as cst

from torchlint.authoring import CallSite, Severity
from torchlint.knowledge import distributed, frameworks
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training.distributed._hints import Hints
from torchlint_rules.training.distributed._wrapping_rule import WrappingRule
from torchlint_rules.training.distributed._wrappings import Wrapping

_SAVES = frozenset(distributed.SAVES)
_PRIVATE_PLACES = ("io.", "tempfile.", "uuid.")


class EveryRankWrites(WrappingRule):
    """A checkpoint that every rank saves to the same path.

    ## Why it matters

    Each process of a DDP job runs the whole script. They open one file at about the same time, each cutting off what
    the others have written. Mostly the last one wins. Now and then the file is left corrupt, or is read while a slower
    rank writes it, and that shows only when the job has to resume.

    ## Example

    ```python
    def train(network):
        model = torch.nn.parallel.DistributedDataParallel(network)
        torch.save(model.module.state_dict(), "last.pt")
    ```

    Use instead:

    ```python
    def train(network):
        model = torch.nn.parallel.DistributedDataParallel(network)
        if torch.distributed.get_rank() == 0:
            torch.save(model.module.state_dict(), "last.pt")
    ```

    ## Not reported

    A save whose conditions, path or object may depend on the rank; one in a decorated helper; one of anything but the
    wrapped model's state; and the shards of FSDP.

    ## Fix safety

    There is no fix: if the other ranks read the file, they also need a barrier.
    """

    code = "TL805"
    severity = Severity.WARNING
    help = "Save on rank 0 only"

    def concerns(self, wrapping: Wrapping) -> bool:
        return wrapping.wrapper.shares_gradients and wrapping.wrapper is not frameworks.FSDP

    @cached_property
    def _hints(self) -> Hints:
        return self.model.analysis(Hints)

    def check(self, timeline: Timeline) -> None:
        for save in timeline.calls:
            if (path := _path_of(save)) and not save.is_dead and self._is_written_by_all(save, path, timeline):
                name = f"`{save.text(path)}`" if nodes.dotted(path) or nodes.string_value(path) else "this file"
                self.report_event(save, f"Every rank writes {name} at once, which can leave the checkpoint corrupt")

    def _is_written_by_all(self, save: Event, path: cst.BaseExpression, timeline: Timeline) -> bool:
        return any(
            self._is_run_by_all(save, made)
            and self._is_shared_file(save.place(path))
            and self._saves(save, made, wrapping)
            for wrapping, made in self.wrapped_before(save, timeline)
        )

    def _is_run_by_all(self, save: Event, made: Event) -> bool:
        for guard in save.guards_beyond(made):
            test = guard.test.place(guard.condition.test)
            if self._hints.may_differ(test) or (not guard.is_early_exit and self._hints.is_about_the_group(test)):
                return False
        return not any(map(self._may_stop_some_ranks, save.path))

    def _may_stop_some_ranks(self, site: Event) -> bool:
        """A decorator of its function, or an object that only some ranks have."""
        function = site.frame.callee.function if site.frame else None
        decorators = function.decorators if isinstance(function, cst.FunctionDef) else ()
        callees = (
            found.decorator.func if isinstance(found.decorator, cst.Call) else found.decorator for found in decorators
        )
        if any(
            not (site.home.names.qualified(callee) or "").startswith(("builtins.", "torch.no_grad"))
            for callee in callees
        ):
            return True
        callee = cst.ensure_type(site.node, cst.Call).func
        return isinstance(callee, cst.Attribute) and self._hints.may_differ(site.place(callee.value))

    def _is_shared_file(self, path: Place) -> bool:
        if self._hints.may_differ(path):
            return False
        for part in self._hints.ingredients(path):
            home = self.model.file_of(part.node)
            makers = [part.node, *(binding.value for binding in home.bindings(part.node) if binding.value)]
            names = (home.names.qualified(maker.func) or "" for maker in makers if isinstance(maker, cst.Call))
            if any(name.startswith(_PRIVATE_PLACES) for name in names):
                return False
        return True

    def _saves(self, save: Event, made: Event, wrapping: Wrapping) -> bool:
        """Whether the model or its state is a part of what is saved."""
        saved = CallSite(cst.ensure_type(save.node, cst.Call)).value("obj", 0)
        objects, model = self.model.analysis(Objects), made.place(wrapping.model.node)
        for place in self.model.flow.backward(save.place(saved), into_containers=True, wrappers=True) if saved else ():
            match place.node:
                case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(value="state_dict"))):
                    place = Place(owner, frame=place.frame)
            if not place.path and objects.may_be_same(place, model, callers=True):
                return True
        return False


def _path_of(save: Event) -> cst.BaseExpression | None:
    site = save.home.call_to(save.node, _SAVES)
    return site.value(distributed.SAVES[site.qualified], 1) if site else None
