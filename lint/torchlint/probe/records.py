"""What the command and its worker tell each other. Both sides load this file, so it needs only the standard library."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

META = "meta"


class ProbeError(Exception):
    """The probe cannot run at all. The message is for the user."""


class Check(str, Enum):
    PICKLE = "pickle"
    DEVICE = "device"
    REGISTRATION = "registration"
    EVAL = "eval"
    GRADIENTS = "gradients"
    BATCH = "batch"
    HALF = "half"
    STATE_DICT = "state-dict"
    FINITE = "finite"
    TRACE = "trace"
    EXPORT = "export"
    COMPILE = "compile"


class Status(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"


class Step(str, Enum):
    """What a worker does besides the checks. Each step, like each check, has the time limit to itself."""

    START = "start"
    IMPORT = "import"
    FACTORY = "factory"
    FORWARD = "forward"


class Site(NamedTuple):
    filename: str
    row: int


class Related(NamedTuple):
    message: str
    site: Site


@dataclass(frozen=True)
class Problem:
    """Why a check failed, or why it could not decide."""

    message: str
    site: Site | None
    code: str | None = None
    """The static rule that explains it."""
    related: Related | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Problem:
        site, related = data["site"], data["related"]
        return cls(
            data["message"], site and Site(*site), data["code"], related and Related(related[0], Site(*related[1]))
        )


@dataclass(frozen=True)
class Outcome:
    status: Status
    summary: str
    problems: tuple[Problem, ...] = ()
    finished: bool = True
    """False when the check hung, ended its process or stopped at an error that it has no answer to."""

    @classmethod
    def passed(cls, summary: str) -> Outcome:
        return cls(Status.PASSED, summary)

    @classmethod
    def failed(cls, summary: str, *problems: Problem) -> Outcome:
        return cls(Status.FAILED, summary, tuple(dict.fromkeys(problems)))

    @classmethod
    def inconclusive(cls, summary: str, *problems: Problem) -> Outcome:
        return cls(Status.INCONCLUSIVE, summary, problems)

    @classmethod
    def unfinished(cls, problem: Problem) -> Outcome:
        return cls(Status.INCONCLUSIVE, "did not finish", (problem,), finished=False)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Outcome:
        problems = tuple(map(Problem.from_json, data["problems"]))
        return cls(Status(data["status"]), data["summary"], problems, data["finished"])


@dataclass(frozen=True)
class Request:
    """One worker's job. It answers in two files, which nothing that the user's code prints can reach."""

    target: str
    checks: list[str]
    device: str
    timeout: float
    events_file: str
    """Takes one JSON object a line, with one of the keys `libraries`, `step`, `outcome`, `error` and `done`."""
    stack_file: str
    """Takes faulthandler's dump after a crash or at the time limit."""


class Target(NamedTuple):
    """`FILE.py:FUNCTION` or `package.module:FUNCTION`."""

    source: str
    function: str

    @classmethod
    def parse(cls, text: str) -> Target:
        source, _, function = text.rpartition(":")
        target = cls(source, function)
        if not (_is_dotted_name(function) and (target.is_file or _is_dotted_name(source))):
            raise ProbeError(f"`{text}` is not a target: write FILE.py:FUNCTION or package.module:FUNCTION")
        return target

    @property
    def is_file(self) -> bool:
        return self.source.endswith(".py")


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))
