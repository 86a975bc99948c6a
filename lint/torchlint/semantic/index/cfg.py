"""Control flow graphs: in what order the statements of a module, class or function can run.

A *node* of the graph is a simple statement, the header of a compound one, or the outcome of a test.

    if ready:       # can reach `step()` and `log()`, and dominates both
        step()      # can reach `log()`, but doesn't dominate it
    log()

`can_reach` is a may analysis and `is_dominated_by` a must analysis. Only a test of a literal rules a path out, and an
exception is followed only inside a `try`. The graph doesn't enter calls.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import libcst as cst

from torchlint.semantic.index.scopes import Scope, Scopes
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree

_STRAIGHT = {cst.Assign, cst.AnnAssign, cst.AugAssign, cst.Expr, cst.FunctionDef, cst.ClassDef, cst.ImportFrom}


@dataclass(eq=False, slots=True)
class CfgNode:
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
    """Each building method takes the nodes that lead into a piece of code and returns those that lead out of it."""

    def __init__(self, body: cst.BaseSuite | cst.Module) -> None:
        self._all: list[CfgNode] = []
        self._loops: list[_Loop] = []
        self._returns: list[CfgNode] = []
        self.steps: dict[cst.CSTNode, CfgNode] = {}
        self.entry = self._step(None, [])
        ends = self._block(body, [self.entry])
        self.exit = self._step(None, ends + self._returns)
        self.reachable = {self.entry}
        for step in self._all:  # No loop is entered by its back edge, so one pass in order finds them all.
            if not self.reachable.isdisjoint(step.before):
                self.reachable.add(step)
        self.falls_off_end = not self.reachable.isdisjoint(ends)

    def earlier(self, start: CfgNode, stop: Callable[[CfgNode], bool] = lambda _: False) -> Iterator[CfgNode]:
        """The nodes that can run before `start`. Those that `stop` accepts are yielded but not looked past."""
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
            self.steps[node] = step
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
        if type(node) in _STRAIGHT:
            return [step]
        match node:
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


class ControlFlow:
    """The graphs of one file, and the questions that they answer about any part of a statement."""

    def __init__(self, tree: SyntaxTree, scopes: Scopes) -> None:
        self._tree = tree
        self._scopes = scopes
        self._graphs: dict[Scope, Graph] = {}
        self._located: dict[int, tuple[Graph, CfgNode]] = {}

    def graph(self, scope: Scope) -> Graph:
        """The graph of a module, class or function."""
        if scope not in self._graphs:
            node = scope.node
            assert isinstance(node, cst.Module | cst.FunctionDef | cst.ClassDef)
            self._graphs[scope] = Graph(node if isinstance(node, cst.Module) else node.body)
        return self._graphs[scope]

    def break_cycles(self) -> None:
        for graph in self._graphs.values():
            for step in graph.steps.values():
                step.before.clear()

    def locate(self, node: cst.CSTNode) -> tuple[Graph, CfgNode]:
        """The graph, and the node in it, that evaluate `node`."""
        found = self._located.get(id(node))
        if found is None:
            scope = self._scopes.around(node)
            while scope.parent and (scope.is_comprehension or isinstance(scope.node, cst.Lambda)):
                scope = scope.parent
            found = self._located[id(node)] = self.graph(scope), self.locate_in(scope, node)
        return found

    def locate_in(self, scope: Scope, node: cst.CSTNode) -> CfgNode:
        """The node of one scope's graph that holds `node`. For code in an inner function, that is its definition."""
        graph = self._graphs.get(scope) or self.graph(scope)
        current: cst.CSTNode | None = node
        while current is not None and current not in graph.steps:
            current = self._tree.parent(current)
        return graph.entry if current is None else graph.steps[current]

    def can_reach(self, first: cst.CSTNode, second: cst.CSTNode, avoiding: Collection[cst.CSTNode] = ()) -> bool:
        """Whether the statement of `second` can run after that of `first`, with none of `avoiding` in between."""
        graph, end = self.locate(second)
        start = self.locate(first)[1]
        barriers = {self.locate(node)[1] for node in avoiding}
        return any(step is start for step in graph.earlier(end, barriers.__contains__))

    def can_run(self, node: cst.CSTNode) -> bool:
        """False for code after a `return` or an endless loop."""
        graph, step = self.locate(node)
        return step in graph.reachable

    def is_dominated_by(self, node: cst.CSTNode, accepts: Callable[[CfgNode], bool]) -> bool:
        """Whether every path to the statement of `node` passes a node of the graph that `accepts`."""
        graph, end = self.locate(node)
        return all(step is not graph.entry for step in graph.earlier(end, accepts))

    def always_runs(self, node: cst.CSTNode) -> bool:
        """Whether its function can't return without running the statement of `node`."""
        graph, own = self.locate(node)
        return all(step is not graph.entry for step in graph.earlier(graph.exit, lambda step: step is own))

    def is_written_before(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        """Whether `first` is in an earlier statement of the same function."""
        (graph, start), (other_graph, end) = self.locate(first), self.locate(second)
        return graph is other_graph and start.order < end.order
