"""`torchlint probe`, for a test suite."""

from collections.abc import Iterable, Mapping
from typing import Any

from torchlint.probe import report
from torchlint.probe.plan import DEFAULT_CHECKS, named_checks
from torchlint.probe.records import META, ProbeError


def probe(
    model: object,
    inputs: tuple[Any, ...] | Mapping[str, Any],
    checks: str | Iterable[str] | None = None,
    *,
    device: str = META,
) -> dict[str, str]:
    """Run the probe's checks in this process, and raise AssertionError with the report if one fails.

    `model` is a module, or a function without arguments that builds one, which tells `state-dict` more. `inputs` is a
    tuple, or a dict of keywords. `checks` and `device` are as on the command line. The model, the inputs and the random
    state are left as they were.

    Returns "passed" or "inconclusive" for each check, by name.
    """
    __tracebackhide__ = True  # pytest then points at the test
    from torchlint.probe.worker.in_process import probe_here

    chosen = DEFAULT_CHECKS if checks is None else named_checks([checks] if isinstance(checks, str) else checks)
    try:
        outcomes = probe_here(model, inputs, chosen, str(device))
    except ProbeError as error:
        raise AssertionError(str(error)) from error.__cause__
    if report.exit_status(outcomes):
        raise AssertionError("\n".join(["the model did not pass the probe", "", *report.table_lines(outcomes)]))
    return {check.value: outcome.status.value for check, outcome in outcomes.items()}
