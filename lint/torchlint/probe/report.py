"""Lays out the outcomes of a probe as a table or as JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from torchlint.probe.frames import show_site
from torchlint.probe.records import Check, Outcome, Problem, Site, Status

Outcomes = Mapping[Check, Outcome]


def exit_status(outcomes: Outcomes) -> int:
    """A check that did not finish counts as `check` counts a file that could not be analysed."""
    return int(any(outcome.status is Status.FAILED or not outcome.finished for outcome in outcomes.values()))


def as_json(by_target: Mapping[str, Outcomes], *, names_targets: bool) -> str:
    records = [
        {
            **({"target": target} if names_targets else {}),
            "check": check.value,
            "status": outcome.status.value,
            "message": outcome.summary,
            "problems": [_problem_record(problem) for problem in outcome.problems],
        }
        for target, outcomes in by_target.items()
        for check, outcome in outcomes.items()
    ]
    return json.dumps(records, indent=2) + "\n"


def table_lines(outcomes: Outcomes) -> Iterator[str]:
    check_width = max(len(check.value) for check in outcomes)
    status_width = max(len(outcome.status.value) for outcome in outcomes.values())
    for check, outcome in outcomes.items():
        yield f"{check.value:{check_width}}  {outcome.status.value:{status_width}}  {outcome.summary}"
    for check, outcome in outcomes.items():
        if outcome.problems:
            yield ""
            yield f"{check.value} ({outcome.status.value})"
        for problem in outcome.problems:
            parts = (problem.site and f"{show_site(problem.site)}:", problem.code, problem.message)
            yield "  " + " ".join(filter(None, parts))
            if problem.related:
                yield f"    {show_site(problem.related.site)}: {problem.related.message}"
    yield ""
    yield _tally(outcomes.values())


def _tally(outcomes: Iterable[Outcome]) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    return ", ".join(f"{counts[status]} {status.value}" for status in Status if counts[status])


def total(by_target: Mapping[str, Outcomes], not_run: int) -> str:
    """The last line of a report on several targets."""
    checks = _tally(outcome for outcomes in by_target.values() for outcome in outcomes.values())
    probed = f"{len(by_target)} of {len(by_target) + not_run}" if not_run else len(by_target)
    return f"{probed} targets probed{f': {checks}' if checks else ''}"


def _problem_record(problem: Problem) -> dict[str, object]:
    related = [{"message": problem.related.message, **_place(problem.related.site)}] if problem.related else []
    return {"code": problem.code, "message": problem.message, **_place(problem.site), "related": related}


def _place(site: Site | None) -> dict[str, object]:
    return {"filename": site and site.filename, "location": site and {"row": site.row}}
