"""The *effects* of a piece of code: the calls that running it makes, those inside the project's helpers included.

    def finish(opt):
        opt.step()
    for batch in data:
        finish(optimizer)    # effects: `finish(optimizer)`, and in its frame `opt.step()`

An effect's frame ties a helper's parameters to the caller's arguments, so `flow.identities` says that `opt` there is
`optimizer`. A module's `forward` is not entered. Each effect *may* happen; `is_certain` says that it *must*, once the
call that it comes from is made. One question gets at most 2,000 effects, and says whether that was all.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import libcst as cst

from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes

_MOST_EFFECTS = 2000


@dataclass(frozen=True, eq=False)
class Effect:
    call: cst.Call
    """In any file."""
    frame: Frame | None
    site: cst.Call
    """The call, in the code that was asked about, that it comes from: itself, unless it is in a helper."""
    is_certain: bool
    is_entered: bool
    """Whether all that it runs is seen, so that its own effects follow."""
    entered: tuple[Frame, ...]
    """The frames of the helpers that it may run."""


class Effects(NamedTuple):
    in_order: list[Effect]
    """As written, with a call's arguments before it, and a helper's effects after it."""
    is_complete: bool


class _Call(NamedTuple):
    node: cst.Call
    always_runs: bool


class EffectSummaries:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file
        self._within: dict[int, Effects] = {}
        self._made_by: dict[int, list[_Call]] = {}

    def within(self, code: cst.CSTNode) -> Effects:
        """For a statement, block or expression of this file."""
        if id(code) not in self._within:
            self._within[id(code)] = self.of_calls(self._calls_in(code))
        return self._within[id(code)]

    def of_calls(self, calls: Iterable[cst.Call]) -> Effects:
        effects = (effect for call in calls for effect in self._from(call, None, call, is_certain=True))
        found = list(islice(effects, _MOST_EFFECTS + 1))
        return Effects(found[:_MOST_EFFECTS], len(found) <= _MOST_EFFECTS)

    def _from(self, call: cst.Call, frame: Frame | None, site: cst.Call, *, is_certain: bool) -> Iterator[Effect]:
        solver = self._file.analysis(Solver)
        callees = solver.calls.callees(call, lambda node: solver.of(node, frame))
        helpers = (
            callee for callee in callees.all if not solver.calls.is_entry(callee.function) and not _is_stub(callee)
        )
        frames = tuple(filter(None, (solver.calls.enter(call, callee, frame) for callee in helpers)))
        yield Effect(call, frame, site, is_certain, callees.is_complete and len(frames) == len(callees.all), frames)
        for inner in frames:
            home = self._file.file_of(inner.callee.function).analysis(EffectSummaries)
            for made in home._summary(inner.callee.function):
                yield from home._from(
                    made.node, inner, site, is_certain=is_certain and made.always_runs and bool(callees.only)
                )

    def _summary(self, function: Function) -> list[_Call]:
        if id(function) not in self._made_by:
            calls = self._calls_in(function.body)
            self._made_by[id(function)] = [_Call(call, self._always_runs(call, function)) for call in calls]
        return self._made_by[id(function)]

    def _always_runs(self, call: cst.Call, function: Function) -> bool:
        tree = self._file.tree
        conditions = self._file.guards.around(call, early_exits=False)
        is_conditional = any(tree.is_inside(condition.test, function) for condition in conditions)
        return not is_conditional and (isinstance(function, cst.Lambda) or self._file.cfg.always_runs(call))

    def _calls_in(self, code: cst.CSTNode) -> list[cst.Call]:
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
