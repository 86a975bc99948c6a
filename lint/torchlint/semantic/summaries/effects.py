"""The *effects* of a piece of code: the calls that running it makes, those inside the project's helpers included.

    def finish(opt):
        opt.step()
    for batch in data:
        finish(optimizer)    # effects: `finish(optimizer)`, and in its frame `opt.step()`

An effect's frame ties a helper's parameters to the caller's arguments, so `flow.identities` says that `opt` there is
`optimizer`. A module's `forward` is not entered. Each effect *may* happen. One question gets at most 2,000
effects, unless it has a budget of its own, and says whether that was all.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

import libcst as cst

from torchlint.semantic.infer.call_graph import Callees, Frame
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import Callee, named_function
from torchlint.syntax import nodes

BUDGET = 2000

Enters = Callable[[cst.Call, Frame | None], bool]
"""Whether to look for what a call runs. Saying no where it can't matter spares working out the callee."""


@dataclass(frozen=True, eq=False)
class Effect:
    call: cst.Call
    """In any file."""
    frame: Frame | None
    site: cst.Call
    """The call, in the code that was asked about, that it comes from: itself, unless it is in a helper."""
    is_entered: bool
    """Whether all that it runs is seen, so that its own effects follow."""
    entered: tuple[Frame, ...]
    """The frames of the helpers that it may run."""


class Effects(NamedTuple):
    in_order: list[Effect]
    """As written, with a call's arguments before it, and a helper's effects after it."""
    is_complete: bool


class EffectSummaries:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file
        self._within: dict[object, Effects] = {}
        self._calls_in = cache(self._find_calls)

    def within(self, code: cst.CSTNode, enters: Enters | None = None, budget: int = BUDGET) -> Effects:
        """For a statement, block or expression of this file."""
        if (key := (code, enters, budget)) not in self._within:
            self._within[key] = self.of_calls(self._calls_in(code), enters, budget)
        return self._within[key]

    def of_calls(self, calls: Iterable[cst.Call], enters: Enters | None = None, budget: int = BUDGET) -> Effects:
        effects = (effect for call in calls for effect in self._from(call, None, call, enters))
        found = list(islice(effects, budget + 1))
        return Effects(found[:budget], len(found) <= budget)

    def _from(self, call: cst.Call, frame: Frame | None, site: cst.Call, enters: Enters | None) -> Iterator[Effect]:
        solver = self._file.analysis(Solver)
        is_wanted = enters is None or enters(call, frame)
        # A function that is named outright is the same in any frame, whose arguments are costly to work out.
        context = None if isinstance(call.func, cst.Name) and named_function(self._file, call.func) else frame
        callees = solver.calls.callees(call, lambda node: solver.of(node, context)) if is_wanted else Callees()
        helpers = (
            callee for callee in callees.all if not solver.calls.is_entry(callee.function) and not _is_stub(callee)
        )
        frames = tuple(filter(None, (solver.calls.enter(call, callee, frame) for callee in helpers)))
        yield Effect(call, frame, site, callees.is_complete and len(frames) == len(callees.all), frames)
        for inner in frames:
            home = self._file.file_of(inner.callee.function).analysis(EffectSummaries)
            for made in home._calls_in(inner.callee.function.body):
                yield from home._from(made, inner, site, enters)

    def _find_calls(self, code: cst.CSTNode) -> list[cst.Call]:
        """In the order of evaluation: the inner ones first."""
        ordered: list[cst.Call] = []
        unfinished: list[cst.Call] = []
        for call in self._file.tree.walk(code, cst.Call, nested=False):
            while unfinished and not self._file.tree.is_inside(call, unfinished[-1]):
                ordered.append(unfinished.pop())
            unfinished.append(call)
        return [*ordered, *reversed(unfinished)]


def _is_stub(callee: Callee) -> bool:
    """A method that does nothing is there for a subclass to fill in."""
    body = callee.function.body
    return isinstance(body, cst.BaseSuite) and all(
        isinstance(statement, cst.Pass | cst.Raise)
        or (isinstance(statement, cst.Expr) and not isinstance(statement.value, cst.Call))
        for statement in nodes.statements(body)
    )
