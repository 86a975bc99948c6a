"""Runs the checks on one subject."""

import contextlib
from collections.abc import Callable, Iterator

import torch

from ..records import Check, Outcome, ProbeError, Problem
from .blame import describe, raised_at
from .checks.batch import check_batch
from .checks.capture import check_compile, check_export
from .checks.device import check_device
from .checks.evaluation import check_eval
from .checks.finite import check_finite
from .checks.gradients import check_gradients
from .checks.half import check_half
from .checks.pickling import check_pickle
from .checks.registration import check_registration
from .checks.state_dict import check_state_dict
from .checks.trace import check_trace
from .subject import NeedsAccelerator, Subject

_CHECKS: dict[Check, Callable[[Subject], Outcome]] = {
    Check.PICKLE: check_pickle,
    Check.EVAL: check_eval,
    Check.REGISTRATION: check_registration,
    Check.GRADIENTS: check_gradients,
    Check.BATCH: check_batch,
    Check.HALF: check_half,
    Check.STATE_DICT: check_state_dict,
    Check.FINITE: check_finite,
    Check.TRACE: check_trace,
    Check.EXPORT: check_export,
    Check.COMPILE: check_compile,
    Check.DEVICE: check_device,
}


def require_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except Exception as error:
        raise ProbeError(f"torch cannot use the device `{name}` here: {describe(error)}") from None


def run_checks(subject: Subject, checks: list[Check]) -> Iterator[tuple[Check, Outcome]]:
    """With no checks, only make sure that the forward pass runs."""
    if not checks:
        with contextlib.suppress(NeedsAccelerator), subject.as_built():
            subject.warm_up()
    for check in _CHECKS:
        if check in checks:
            subject.check = check
            subject.begin(check)
            yield check, _run_check(subject, check)


def _run_check(subject: Subject, check: Check) -> Outcome:
    try:
        with subject.as_built():
            return _CHECKS[check](subject)
    except NeedsAccelerator as need:
        cause = need.__cause__ or need
        problem = Problem(f"the forward pass raised {describe(cause)}", raised_at(cause))
        return Outcome.inconclusive("the forward pass needs a device that this machine lacks", problem)
    except ProbeError:
        raise
    except (Exception, SystemExit) as error:
        problem = Problem(f"the check stopped at {describe(error)}", subject.site_or_forward(raised_at(error)))
        return Outcome.unfinished(problem)
