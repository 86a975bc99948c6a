"""Shares the checks out among worker processes, and goes on when one of them hangs or dies."""

import difflib
import os
import shutil
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from torchlint.probe.frames import at
from torchlint.probe.process import Interruption, Job, run_worker
from torchlint.probe.records import Check, Outcome, ProbeError, Problem, Step, Target

_ALL = "all"
DEFAULT_CHECKS = (Check.PICKLE, Check.DEVICE, Check.REGISTRATION, Check.EVAL)

# These get a process each: they leave meta or fake tensors in global caches.
_ALONE = (Check.DEVICE, Check.TRACE, Check.EXPORT, Check.COMPILE)


def named_checks(names: Iterable[str]) -> set[Check]:
    """Each string is a name, `all`, or several with commas between them."""
    known = [check.value for check in Check]
    given = [name.strip() for text in names for name in text.split(",") if name.strip()]
    if not given:
        raise ValueError(f"name at least one of {', '.join(known)}")
    for name in given:
        if name not in (*known, _ALL):
            close = difflib.get_close_matches(name, [*known, _ALL], n=1)
            hint = f"did you mean `{close[0]}`?" if close else f"choose among {', '.join(known)}"
            raise ValueError(f"there is no check `{name}`; {hint}")
    return set(Check) if _ALL in given else set(map(Check, given))


def find_python(given: str | None) -> str:
    """`--python` names an interpreter, or the folder of an environment."""
    if given is None:
        return sys.executable
    inside = [str(Path(given, name)) for name in ("bin/python", "Scripts/python.exe", "python.exe")]
    for candidate in inside if Path(given).is_dir() else [given]:
        if found := shutil.which(candidate):
            return os.path.abspath(found)  # noqa: PTH100 (resolving the link would leave a virtual environment)
    raise ProbeError(f"--python: `{given}` is neither a Python interpreter nor an environment that has one")


def run_probe(job: Job, checks: Collection[Check]) -> dict[Check, Outcome]:
    target = Target.parse(job.target)
    if target.is_file and not Path(target.source).is_file():
        raise ProbeError(f"{target.source}: no such file")
    outcomes: dict[Check, Outcome] = {}
    for batch in _batches(checks):
        try:
            _run_batch(job, batch, outcomes)
        except ProbeError as error:
            if not outcomes:
                raise
            # The same steps worked in an earlier process, whose results still stand.
            lost = Outcome.unfinished(Problem(str(error), None))
            outcomes.update({check: lost for check in batch if check not in outcomes})
    return {check: outcomes[check] for check in Check if check in checks}


def _run_batch(job: Job, batch: list[Check], outcomes: dict[Check, Outcome]) -> None:
    run = run_worker(job, batch)
    outcomes.update(run.outcomes)
    if stop := run.interruption:
        if isinstance(stop.step, Step):
            raise ProbeError(_explain(stop, job))
        outcomes.setdefault(stop.step, Outcome.unfinished(Problem(f"the check {stop.what}", stop.site)))
    if left := [check for check in batch if check not in outcomes]:
        _run_batch(job, left, outcomes)


def _batches(checks: Collection[Check]) -> list[list[Check]]:
    together = [check for check in Check if check in checks and check not in _ALONE]
    alone = [[check] for check in _ALONE if check in checks]
    # The device check makes no plain pass, so without another check an empty batch shows that the example works.
    return [together, *alone] if together or Check.DEVICE in checks else alone


def _explain(stop: Interruption, job: Job) -> str:
    target = Target.parse(job.target)
    doing: dict[Step | Check, str] = {
        Step.START: f"importing torch with {job.python}",
        Step.IMPORT: f"importing {target.source}",
        Step.FACTORY: f"`{target.function}`",
        Step.FORWARD: "the forward pass on the example inputs",
    }
    return f"{doing[stop.step]} {stop.what}{at(stop.site)}"
