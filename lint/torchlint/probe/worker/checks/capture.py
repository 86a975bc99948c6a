"""Do `torch.export` and `torch.compile` capture the whole model, and does the result compute the same?"""

import re
from collections.abc import Callable

import torch

from ...records import Outcome, Problem
from ..blame import describe, is_branch, raised_at
from ..outputs import difference
from ..subject import Subject

Captured = Callable[..., object]

_DATA_DEPENDENT = re.compile(r"data.dependent|dynamic control flow", re.IGNORECASE)


def check_export(subject: Subject) -> Outcome:
    def export() -> Captured:
        return torch.export.export(subject.model, *subject.inputs.copy()).module()

    return _check(subject, "torch.export", export)


def check_compile(subject: Subject) -> Outcome:
    def compile_whole() -> Captured:
        torch.compiler.reset()  # in a test suite, earlier models would count towards the limit on recompiling
        # This backend captures as the default one does, but generates no code and so needs no C++ compiler.
        return torch.compile(subject.model, fullgraph=True, backend="aot_eager")

    return _check(subject, "torch.compile(fullgraph=True)", compile_whole)


def _check(subject: Subject, tool: str, capture: Callable[[], Captured]) -> Outcome:
    repeatable = subject.is_repeatable(seed=1)  # before the capture, which may leave fake tensors in caches
    try:
        actual = subject.run(capture())
    except Exception as error:
        site = raised_at(error)
        code = "TL303" if _DATA_DEPENDENT.search(str(error)) and is_branch(site) else None
        return capture_failed(subject, tool, error, code)
    return compare_with_eager(subject, tool, difference(subject.warm_up(), actual), repeatable)


def capture_failed(subject: Subject, tool: str, error: Exception, code: str | None = None) -> Outcome:
    problem = Problem(f"{tool} raised {describe(error)}", subject.site_or_forward(raised_at(error)), code)
    return Outcome.failed(f"{tool} cannot capture the model", problem)


def compare_with_eager(subject: Subject, tool: str, gap: str | None, repeatable: bool) -> Outcome:
    if gap is None:
        return Outcome.passed(f"{tool} gives the eager result")
    if not repeatable:
        return Outcome.inconclusive(f"{tool} succeeds, but eager passes disagree, so there is nothing to compare with")
    return Outcome.failed(f"{tool} changes the result", Problem(f"after {tool}, {gap}", subject.site_or_forward(None)))
