"""The control flow graph of one scope's statements."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import libcst as cst

from torchlint.syntax import nodes


@dataclass(eq=False, slots=True)
class CfgNode:
    """A simple statement, the header of a compound one, or the outcome of a test."""

    order: int
    node: cst.CSTNode | None
    before: list["CfgNode"]
    outcome: tuple[cst.BaseExpression, bool] | None = None
    """A test, and how it came out on this edge."""


@dataclass
class _Loop:
    head: CfgNode
    breaks: list[CfgNode] = field(default_factory=list)


class Graph:
    """Each building method takes the steps that lead into a piece of code and returns those that lead out of it."""

    def __init__(self, body: cst.BaseSuite | cst.Module) -> None:
        self._all: list[CfgNode] = []
        self._loops: list[_Loop] = []
        self._returns: list[CfgNode] = []
        self.steps: dict[int, CfgNode] = {}
        self.entry = self._step(None, [])
        ends = self._block(body, [self.entry])
        self.falls_off_end = any(step is self.entry for step in self.earlier(self._step(None, ends)))
        self.exit = self._step(None, ends + self._returns)

    def earlier(self, start: CfgNode, stop: Callable[[CfgNode], bool] = lambda _: False) -> Iterator[CfgNode]:
        """The steps that can run before `start`. Those that `stop` accepts are yielded but not looked past."""
        seen: set[CfgNode] = set()
        pending = list(start.before)
        while pending:
            step = pending.pop()
            if step not in seen:
                seen.add(step)
                yield step
                if not stop(step):
                    pending += step.before

    def _step(self, node: cst.CSTNode | None, before: Sequence[CfgNode]) -> CfgNode:
        step = CfgNode(len(self._all), node, list(before))
        self._all.append(step)
        if node is not None:
            self.steps[id(node)] = step
        return step

    def _outcome(self, test_step: CfgNode, test: cst.BaseExpression, holds: bool) -> list[CfgNode]:
        value = nodes.literal(test)
        if value is not ... and bool(value) != holds:
            return []
        step = self._step(None, [test_step])
        step.outcome = (test, holds)
        return [step]

    def _block(self, block: cst.BaseSuite | cst.Module, ends: list[CfgNode]) -> list[CfgNode]:
        for statement in nodes.statements(block):
            ends = self._statement(statement, ends)
        return ends

    def _statement(self, node: cst.CSTNode, ends: list[CfgNode]) -> list[CfgNode]:
        step = self._step(node, ends)
        match node:
            case cst.Assign() | cst.Expr():
                return [step]
            case cst.If():
                taken = self._block(node.body, self._outcome(step, node.test, True))
                return taken + self._else(node.orelse, self._outcome(step, node.test, False))
            case cst.Return():
                self._returns.append(step)
            case cst.Raise():
                pass
            case cst.Assert():
                return self._outcome(step, node.test, True)
            case cst.For():
                head = self._step(None, [step])
                return self._loop(node, head, [self._step(node.target, [head])], [head])
            case cst.While():
                return self._loop(
                    node, step, self._outcome(step, node.test, True), self._outcome(step, node.test, False)
                )
            case cst.Break() if self._loops:
                self._loops[-1].breaks.append(step)
            case cst.Continue() if self._loops:
                self._loops[-1].head.before.append(step)
            case cst.With():
                return self._block(node.body, [step])
            case cst.Try() | cst.TryStar():
                return self._try(node, step)
            case cst.Match():
                return self._match(node, step)
            case _:
                return [step]
        return []

    def _else(self, clause: cst.If | cst.Else | None, ends: list[CfgNode]) -> list[CfgNode]:
        if isinstance(clause, cst.If):
            return self._statement(clause, ends)
        return self._block(clause.body, ends) if clause else ends

    def _loop(
        self, node: cst.For | cst.While, head: CfgNode, entered: list[CfgNode], done: list[CfgNode]
    ) -> list[CfgNode]:
        self._loops.append(_Loop(head))
        repeated = self._block(node.body, entered)
        head.before += repeated
        breaks = self._loops.pop().breaks
        return self._else(node.orelse, done) + breaks

    def _try(self, node: cst.Try | cst.TryStar, start: CfgNode) -> list[CfgNode]:
        finished = self._block(node.body, [start])
        # The body's last simple statement has bound nothing if it raises.
        interrupted = [step for step in self._all[start.order :] if step is start or step not in finished]
        ends = self._else(node.orelse, finished)
        for handler in node.handlers:
            ends = ends + self._block(handler.body, [self._step(handler, interrupted)])
        if node.finalbody is None:
            return ends
        after = self._block(node.finalbody.body, ends or interrupted)
        return after if ends else []

    def _match(self, node: cst.Match, start: CfgNode) -> list[CfgNode]:
        ends = [end for case in node.cases for end in self._block(case.body, [self._step(case, [start])])]
        last = node.cases[-1]
        exhaustive = isinstance(last.pattern, cst.MatchAs) and last.pattern.pattern is None and last.guard is None
        return ends if exhaustive else [*ends, start]
