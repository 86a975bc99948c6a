"""Expression statements that throw a value away on purpose.

A *probe* runs to see whether it fails, an *exercise* runs to be timed or to warm something up, and a notebook
*displays* the last line of a cell.
"""

import re
from itertools import islice

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import effects
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import Function
from torchlint.syntax import nodes

_LONGEST_PROBE = 3
_LONGEST_EXERCISE = 8
_CLOCKS = names("time time_ns perf_counter perf_counter_ns monotonic process_time default_timer now record synchronize")
# Wording only ever buys silence: test frameworks and benchmarks have nothing else to be told by.
_EXPECTS_FAILURE = re.compile(r"raises|warns|^assert|^suppress$", re.IGNORECASE)
_MEASURES = re.compile(r"bench|warm_?up|profil", re.IGNORECASE)
_CHANGES_MODELS = re.compile(r"^apply$|hook")


class Discards:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._positions: dict[int, int] = {}

    def is_probe(self, statement: cst.Expr) -> bool:
        """Whether it runs to see if it fails: as the point of a `try`, or where an error is expected."""
        for child, parent in self._tree.lineage(statement):
            if isinstance(parent, cst.Try) and child is parent.body:
                catches = any(nodes.last_name(handler.type) != "KeyboardInterrupt" for handler in parent.handlers)
                if catches and self._is_tried(statement, parent):
                    return True
            elif isinstance(parent, cst.With) and any(expects_failure(item.item) for item in parent.items):
                return True
        return False

    def is_displayed(self, statement: cst.Expr) -> bool:
        """Whether a notebook shows its value, because it ends a cell."""
        if not self._model.cells or self._model.scopes.around(statement).parent:
            return False
        end = self._tree.outer_span(statement).end
        cell = next((span for span in self._model.cells if span.start < end <= span.end), None)
        is_last = cell is not None and not self._tree.source.code[end : cell.end].strip("; \t\r\n")
        return is_last and not any(isinstance(outer, cst.For | cst.While) for outer in self._tree.ancestors(statement))

    def is_exercise(self, statement: cst.Expr) -> bool:
        """Whether it runs to be timed or observed, or to warm something up."""
        if self._is_measured(statement):
            return True
        function = self._model.scopes.function_around(statement)
        if not isinstance(function, cst.FunctionDef):
            return False
        return bool(_MEASURES.search(function.name.value)) or (
            self._only_runs(function.body) and self._is_workload(function)
        )

    def is_in_test(self, statement: cst.Expr) -> bool:
        """Whether pytest or unittest would collect the function around it."""
        functions = (outer for outer in self._tree.ancestors(statement) if isinstance(outer, cst.FunctionDef))
        return any(function.name.value.startswith("test_") for function in functions)

    def _is_tried(self, statement: cst.Expr, attempt: cst.Try) -> bool:
        """Whether the `try` is short, or does no more after `statement` than note that it worked."""
        inside = self._tree.walk(attempt.body, cst.BaseSmallStatement)  # type: ignore[type-abstract]
        steps = list(islice(inside, _LONGEST_EXERCISE + 1))
        if len(steps) <= _LONGEST_PROBE or len(steps) > _LONGEST_EXERCISE:
            return len(steps) <= _LONGEST_PROBE
        return all(
            isinstance(step, cst.Expr) or nodes.literal(getattr(step, "value", None)) is not ...
            for step in steps[steps.index(statement) :]
        )

    def _is_measured(self, node: cst.CSTNode) -> bool:
        for child, parent in self._tree.lineage(self._tree.statement_of(node)):
            match parent:
                case cst.IndentedBlock() | cst.Module() if self._clock_follows(child, parent):
                    return True
                case cst.While() if self._reads_clock(parent.test):
                    return self._only_runs(parent.body)
                case cst.For() | cst.With() if not self._only_runs(parent.body):
                    return False
                case cst.For() if self._only_repeats(parent):
                    return True
                case cst.With() if not all(self._model.call_to(item.item, effects.CONTEXTS) for item in parent.items):
                    return True
                case cst.FunctionDef():
                    break
        return False

    def _clock_follows(self, statement: cst.CSTNode, block: cst.IndentedBlock | cst.Module) -> bool:
        """Whether a clock is read after `statement`, with nothing but other such calls in between."""
        if not self._only_runs(statement):
            return False
        if id(statement) not in self._positions:
            self._positions.update({id(line): index for index, line in enumerate(block.body)})
        start = self._positions[id(statement)] + 1
        for later in block.body[start : start + _LONGEST_EXERCISE]:
            if not isinstance(later, cst.SimpleStatementLine):
                break
            if self._reads_clock(later):
                return True
            if not self._only_runs(later):
                break
        return False

    def _reads_clock(self, node: cst.CSTNode) -> bool:
        callees = (call.func for call in self._tree.walk(node, cst.Call))
        spellings = (self._model.names.qualified(callee) or nodes.last_name(callee) or "" for callee in callees)
        return any(name.rpartition(".")[2] in _CLOCKS for name in spellings)

    def _only_runs(self, node: cst.CSTNode) -> bool:
        """Whether it has only expression statements and counters, in loops and `with` blocks at most."""
        if isinstance(node, cst.For | cst.With):
            return self._only_runs(node.body)
        if isinstance(node, cst.IndentedBlock | cst.SimpleStatementSuite | cst.SimpleStatementLine):
            return len(node.body) <= _LONGEST_EXERCISE and all(map(self._only_runs, node.body))
        return isinstance(node, cst.Expr) or (isinstance(node, cst.AugAssign) and isinstance(node.value, cst.Integer))

    def _only_repeats(self, loop: cst.For) -> bool:
        counter = self._model.scopes.binding_at(loop.target)
        is_counted = self._model.call_to(loop.iter, "builtins.range") is not None
        return is_counted and counter is not None and self._model.variables.is_unused(counter)

    def _is_workload(self, function: Function) -> bool:
        """Whether it is handed to other code to run, or called where it is timed."""
        for reference in self._model.calls.references(function):
            parent = self._tree.parent(reference)
            user = self._tree.parent(parent) if isinstance(parent, cst.Arg) else None
            if isinstance(user, cst.Call) and not _is_worded(user, _CHANGES_MODELS):
                return True
            if isinstance(parent, cst.Call) and self._is_measured(parent):
                return True
        return False


def expects_failure(context: cst.BaseExpression) -> bool:
    """Whether a context manager is the likes of `pytest.raises` or `suppress`."""
    return _is_worded(context, _EXPECTS_FAILURE)


def _is_worded(call: cst.BaseExpression, wording: re.Pattern[str]) -> bool:
    return wording.search(nodes.last_name(call.func if isinstance(call, cst.Call) else call) or "") is not None
