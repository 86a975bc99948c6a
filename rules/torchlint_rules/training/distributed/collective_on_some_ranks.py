from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, Rule, SemanticModel, selectors
from torchlint.knowledge import distributed, frameworks
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.resolve.functions import named_class, named_function
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.semantic.summaries.effects import Effect
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Actions
from torchlint_rules.training._events import Event, Guard
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._timeline import LIBRARY_METHODS
from torchlint_rules.training.distributed._drivers import framework_of
from torchlint_rules.training.distributed._hints import Hints
from torchlint_rules.training.distributed._mentions import speaks_of_ranks
from torchlint_rules.training.distributed._passes import Passes
from torchlint_rules.training.distributed._rank_sources import is_whole_group
from torchlint_rules.training.distributed._ranks import Ranks, Side

_COLLECTIVES = frozenset(distributed.COLLECTIVES)
_METHODS = frozenset(method for framework in frameworks.FRAMEWORKS for method in framework.collective_methods)
_BARRIERS = ("monitored_barrier", "wait_for_everyone")


class _Wait(NamedTuple):
    """A collective that only one side reaches."""

    event: Event
    operation: str
    side: Side
    guard: Guard


class CollectiveOnSomeRanks(Rule):
    """A collective operation that only some ranks reach.

    ## Why it matters

    `all_reduce`, `barrier` and their kin return once every rank has called them, and so does the backward pass of a
    DDP model. Behind a test of the rank, the others never do. The job hangs until its timeout, or the call is paired
    with the others' next one, and mixes unrelated tensors. The call is often hidden in a helper that averages a metric.

    ## Example

    ```python
    def report(loss):
        if torch.distributed.get_rank() == 0:
            torch.distributed.all_reduce(loss)
            print(loss / torch.distributed.get_world_size())
    ```

    Use instead:

    ```python
    def report(loss):
        torch.distributed.all_reduce(loss)
        if torch.distributed.get_rank() == 0:
            print(loss / torch.distributed.get_world_size())
    ```

    ## Not reported

    A call that the other ranks match on their side of a test, as paired barriers do, or may match in code that can't
    be seen. A call in a subgroup. One that a helper makes only under an option of its own.

    ## Fix safety

    There is no fix: the call may have to move out of the branch, or to go.
    """

    code = "TL802"
    help = "Make the call on every rank, and keep only the use of its result behind the test"
    starts_from = selectors.nodes_of(cst.Module)

    @classmethod
    def applies_to(cls, model: SemanticModel) -> bool:
        return speaks_of_ranks(model)

    def visit_Module(self, node: cst.Module) -> None:
        self._ranks = self.model.analysis(Ranks)
        unmatched = [wait for function in self._functions_that_test_the_rank() for wait in self._unmatched_in(function)]
        reported = set()
        for wait in unmatched:
            site = wait.event.path[0].node
            if site not in reported and not _is_matched(wait, unmatched):
                reported.add(site)
                self._report(wait, cst.ensure_type(site, cst.Call))

    def _functions_that_test_the_rank(self) -> Iterator[Function | None]:
        found = set()
        branches: list[cst.If | cst.IfExp] = [*self.tree.nodes(cst.If), *self.tree.nodes(cst.IfExp)]
        for branch in branches:
            function = self.model.scopes.function_around(branch)
            if function not in found and any(
                self._ranks.side(Place(branch.test), holds=side) for side in (True, False)
            ):
                found.add(function)
                yield function

    def _unmatched_in(self, function: Function | None) -> list[_Wait]:
        calls = self.tree.walk(function.body if function else self.tree.module, cst.Call, nested=False)
        guarded = [call for call in calls if self._ranks.sides_of(Event(self.model, call))]
        effects = self.model.summaries.effects_of(guarded, enters=self._is_worth_entering)
        waits = list(filter(None, map(self._as_wait, effects.in_order)))
        unseen = {side for effect in effects.in_order if waits for side in self._sides_that_run_unseen_code(effect)}
        if not effects.is_complete:
            return []
        return [
            wait
            for wait in waits
            if not _is_matched(wait, waits) and wait.side.opposite not in unseen and self._is_sure_to_run(wait.event)
        ]

    def _is_worth_entering(self, call: cst.Call, frame: Frame | None) -> bool:
        """Building, loading or calling a model opens many files, and seldom waits for anyone."""
        home, callee = self.model.file_of(call), call.func
        if (name := home.names.qualified(callee)) and IN_FILE not in name:
            return False
        if not isinstance(callee, cst.Attribute):
            cls = named_class(home, callee)
            return not cls.is_module if cls else named_function(home, callee) is not None
        is_builtin = callee.attr.value in LIBRARY_METHODS and not name and not home.classes.class_of_self(callee.value)
        return not is_builtin and named_class(home, callee.value) is None

    def _as_wait(self, effect: Effect) -> _Wait | None:
        event = Event.at(self.model, effect.call, effect.frame)
        operation = None if effect.entered else self._operation(event, effect.call)
        if operation is None or event.is_dead or len(self._ranks.sides_of(event)) != 1:
            return None
        guards = ((guard, self._ranks.side_of(guard)) for guard in event.path[0].guards)
        return next((_Wait(event, operation, side, guard) for guard, side in guards if side), None)

    def _operation(self, event: Event, call: cst.Call) -> str | None:
        name = nodes.last_name(call.func) or ""
        if site := event.home.call_to(call, _COLLECTIVES):
            group = site.value("group", distributed.COLLECTIVES[site.qualified])
            sources = self.model.flow.sources(event.place(group)) if group else []
            is_everyone = all(is_whole_group(self.model.file_of(at.node), at.node) for at in sources)
            name = site.qualified.rpartition(".")[2] if is_everyone and not site.has_star_kwargs else ""
        elif not self._is_a_frameworks(event, call):
            name = "backward" if self._trains_a_shared_model(event, call) else ""
        return "barrier" if name in _BARRIERS else name or None

    def _is_a_frameworks(self, event: Event, call: cst.Call) -> bool:
        if not isinstance(call.func, cst.Attribute):
            return False
        name, site = call.func.attr.value, CallSite(call)
        owner = event.home.classes.class_of_self(call.func.value)
        if owner and any(map(frameworks.LIGHTNING.is_hook_owner, owner.outside_bases)):
            is_synced = name in ("log", "log_dict") and nodes.literal(site.value("sync_dist")) is True
            return name == "all_gather" or (is_synced and site.omits("rank_zero_only"))
        framework = framework_of(self.model, event.place(call.func.value)) if name in _METHODS else None
        return framework is not None and name in framework.collective_methods

    def _trains_a_shared_model(self, event: Event, call: cst.Call) -> bool:
        action = self.model.analysis(Actions).of(call) if nodes.last_name(call.func) == "backward" else None
        if action is None or action.act is not Act.BACKWARD or self._skips_synchronisation:
            return False
        passes = self.model.analysis(Passes).through_wrappers(action.run_in(event.frame))
        return any(wrapping.wrapper.shares_gradients for _, wrapping in passes)

    @cached_property
    def _skips_synchronisation(self) -> bool:
        return any(map(self.tree.mentions, ("no_sync", "no_backward_sync", "process_group", "new_group")))

    def _sides_that_run_unseen_code(self, effect: Effect) -> set[Side]:
        """An arm that calls what it was handed or a method that can't be found, or hands a library a callback."""
        call = effect.call
        if effect.is_entered or effect.frame or not (self._is_unseen(call) or self._passes_a_callback(call)):
            return set()
        guards = Event(self.model, call).guards
        return {side for guard in guards if not guard.is_early_exit and (side := self._ranks.side_of(guard))}

    def _is_unseen(self, call: cst.Call) -> bool:
        model, callee = self.model, call.func
        is_own = isinstance(callee, cst.Name) or model.classes.own_attribute(callee) is not None
        is_named = model.names.qualified(callee) is not None
        return is_own and not is_named and not model.analysis(Objects).is_used_as_module(Place(callee))

    def _passes_a_callback(self, call: cst.Call) -> bool:
        given = (self.model.variables.only_binding(argument.value) for argument in call.args)
        return any(binding and isinstance(binding.node, cst.FunctionDef) for binding in given)

    def _is_sure_to_run(self, event: Event) -> bool:
        """Whether the helpers on the way ask only if there are several processes."""
        if event.excludes(event):
            return False
        inner = (guard for guard in event.guards if guard.branch.frame is not None and not _always_holds(guard))
        return all(
            self.model.analysis(Hints).is_about_the_group(guard.test.place(guard.condition.test)) for guard in inner
        )

    def _report(self, wait: _Wait, site: cst.Call) -> None:
        collective = CallSite(cst.ensure_type(wait.event.node, cst.Call)).name
        is_direct = wait.event.node is site
        what = f"`{collective}`" if is_direct else f"`{collective}`, in `{CallSite(site).name}`,"
        absent = "the other ranks, which never call it" if wait.side is Side.FIRST else "rank 0, which never calls it"
        self.report(
            site,
            f"{what} waits for {absent}, so the job hangs",
            None,
            self.related(wait.guard.branch.node, "this test tells the ranks apart"),
            *([] if is_direct else [self.related(wait.event.node, "the collective is here")]),
        )


def _is_matched(wait: _Wait, others: list[_Wait]) -> bool:
    return any(other.operation == wait.operation and other.side is not wait.side for other in others)


def _always_holds(guard: Guard) -> bool:
    """An assertion, or a literal argument that hasn't ruled the call out."""
    is_assertion = isinstance(guard.branch.home.tree.statement_of(guard.branch.node), cst.Assert)
    return is_assertion or nodes.literal(guard.condition.test) is not ...
