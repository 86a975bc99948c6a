from collections.abc import Iterator
from types import MappingProxyType

import libcst as cst

from torchlint.config.options import CaptureTarget
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.syntax import nodes
from torchlint_rules.capture._capture_guards import CaptureGuards
from torchlint_rules.capture._captured import CapturedFunction
from torchlint_rules.capture._captured_code import COMPILE, EXPORT, TRACE, CapturedCodeRule, Hazard
from torchlint_rules.capture._contents import Contents, Dependence


class DataDependentBranch(CapturedCodeRule):
    """A branch or loop on a tensor's value, in code that is traced, exported or compiled as one graph.

    ## Why it matters

    A graph holds tensor operations, not Python's control flow. `torch.jit.trace` silently keeps the path that the
    example took, so other inputs get wrong results. `torch.export` and `torch.compile(fullgraph=True)` fail:

    ```text
    TracerWarning: Converting a tensor to a Python boolean might cause the trace to be incorrect.
    GuardOnDataDependentSymNode: Could not guard on data-dependent expression Eq(u0, 1)
    torch._dynamo.exc.Unsupported: Data-dependent branching
    ```

    `torch.export` fails on an `assert` of a tensor too.

    The rule reads the code that a capturing call reaches, in other files too, and every module under the targets in
    `capture-targets`.

    ## Example

    ```python
    def forward(self, x):
        if x.abs().max() > 1:
            x = x / x.abs().max()
        return x
    ```

    Use instead:

    ```python
    def forward(self, x):
        peak = x.abs().max()
        return torch.where(peak > 1, x / peak, x)
    ```

    ## Not reported

    Tests of shapes, dtypes, settings and `None`, and code that `is_tracing()`, `is_compiling()` or the like keeps out
    of the graph. For a trace alone: scripted helpers, tests of weights and buffers, and a branch that only raises or
    logs. Code under `if self.training` counts only for compilation.

    ## Fix safety

    There is no fix. `torch.where` works under every target, `torch.cond` under export and compilation, and a helper
    marked `@torch.jit.script_if_tracing` under a trace.
    """

    code = "TL303"
    help = "Use `torch.where`, or `torch.cond` for export and compilation, or a scripted helper for a trace"
    consequences = MappingProxyType(
        {
            frozenset({TRACE}): "a trace keeps only the path that its example took",
            frozenset({EXPORT, COMPILE}): "`torch.export` and full-graph compilation fail",
            frozenset({EXPORT}): "`torch.export` fails",
            frozenset({COMPILE}): "full-graph compilation fails",
        }
    )

    def hazards(self, code: CapturedFunction, contents: Contents) -> Iterator[Hazard]:
        for node in code.nodes():
            if isinstance(node, cst.If | cst.While | cst.IfExp | cst.CompIf):
                action = "loops on a tensor's value" if isinstance(node, cst.While) else "branches on a tensor's value"
                test = max(_operands(node.test), key=contents.of_test)
                if dependence := contents.of_test(test):
                    targets = {EXPORT, COMPILE}
                    if (
                        dependence is Dependence.INPUT
                        and not _only_checks(node)
                        and not _is_settled_in_a_trace(code, node.test)
                    ):
                        targets.add(TRACE)
                    yield Hazard(test, action, targets & _computed_under(code, contents, test))
            elif isinstance(node, cst.Assert):
                for test in (part for part in _operands(node.test) if contents.of_tensor(Place(part))):
                    advice = "Use `torch._check(condition.item())`, or check the input outside the model"
                    yield Hazard(test, "asserts on a tensor's value", {EXPORT}, help=advice)


def _operands(test: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The parts whose truth Python asks for."""
    if isinstance(test, cst.BooleanOperation):
        return [*_operands(test.left), *_operands(test.right)]
    if isinstance(test, cst.UnaryOperation) and isinstance(test.operator, cst.Not):
        return _operands(test.expression)
    return [test]


def _is_settled_in_a_trace(code: CapturedFunction, test: cst.BaseExpression) -> bool:
    """A guard that comes late in the test is too late for the other targets, but decides what a trace keeps."""
    return any(
        TRACE not in code.model.analysis(CaptureGuards).allowed_by(part) for part in Condition(test, True).parts()
    )


def _computed_under(code: CapturedFunction, contents: Contents, test: cst.BaseExpression) -> frozenset[CaptureTarget]:
    """A flag may take its value from a tensor only in a branch that some targets skip."""
    return frozenset().union(*map(code.running, contents.readings(test)))


def _only_checks(branch: cst.CSTNode) -> bool:
    """Whether it only raises, warns or logs."""
    if not isinstance(branch, cst.If) or branch.orelse:
        return False
    statements = nodes.statements(branch.body)
    return isinstance(statements[-1], cst.Raise) or all(map(_is_report, statements))


def _is_report(statement: cst.CSTNode) -> bool:
    call = statement.value if isinstance(statement, cst.Expr) else None
    name = nodes.last_name(call.func) or "" if isinstance(call, cst.Call) else ""
    return isinstance(statement, cst.Assert) or name.startswith(("print", "warn", "log", "info", "debug", "error"))
