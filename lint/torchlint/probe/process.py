"""Runs one worker process under a time limit, and leaves nothing of it behind."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

import psutil

from torchlint.probe.frames import Libraries
from torchlint.probe.records import Check, Outcome, ProbeError, Request, Site, Step

_WORKER = Path(__file__).parent / "worker" / "__main__.py"
_START_LIMIT = 120.0  # importing torch is not the user's code, and a short --timeout should not have to allow for it
_DUMP_GRACE = 0.5  # the worker writes its stack at the limit, and needs a moment for that
_POLL_INTERVAL = 0.02
_KEPT_OUTPUT = 4096
_DUMPED_FRAME = re.compile(r'^  File "(.+)", line (\d+) in ', re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))")


@dataclass(frozen=True)
class Job:
    target: str
    python: str
    device: str
    timeout: float


@dataclass(frozen=True)
class Interruption:
    """The worker hung or died."""

    step: Step | Check
    what: str
    site: Site | None


@dataclass
class WorkerRun:
    outcomes: dict[Check, Outcome] = field(default_factory=dict)
    interruption: Interruption | None = None


def run_worker(job: Job, checks: list[Check]) -> WorkerRun:
    with tempfile.TemporaryDirectory(prefix="torchlint-probe-") as folder:
        events, stack = Path(folder, "events"), Path(folder, "stack")
        events.touch()
        stack.touch()
        request = Request(job.target, [c.value for c in checks], job.device, job.timeout, str(events), str(stack))
        with events.open("rb") as stream, contextlib.closing(_Worker(job.python, request)) as worker:
            return worker.follow(stream)


class _Worker:
    def __init__(self, python: str, request: Request) -> None:
        self._request = request
        self._libraries: Libraries | None = None
        self._step: Step | Check = Step.START
        self._output = b""
        try:
            self._process = subprocess.Popen(
                [python, str(_WORKER), json.dumps(asdict(request))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise ProbeError(f"cannot run {python}: {error.strerror}") from None
        self._reader = threading.Thread(target=self._keep_last_output, daemon=True)
        self._reader.start()

    def follow(self, events: IO[bytes]) -> WorkerRun:
        run = WorkerRun()
        limit = max(self._request.timeout, _START_LIMIT)
        since = time.monotonic()
        while True:
            status = self._process.poll()  # before reading, so that a dying worker's last events are not missed
            for event in _new_events(events):
                if "error" in event:
                    raise ProbeError(event["error"])
                if "done" in event:
                    return run
                if "libraries" in event:
                    self._libraries = Libraries(*event["libraries"])
                elif "outcome" in event:
                    run.outcomes[Check(event["check"])] = Outcome.from_json(event["outcome"])
                else:
                    self._step = {step.value: step for step in (*Step, *Check)}[event["step"]]
                    limit, since = self._request.timeout, time.monotonic()
            if status is not None:
                run.interruption = Interruption(self._step, self._describe_death(status), self._last_site())
                return run
            if time.monotonic() > since + limit + _DUMP_GRACE:
                run.interruption = Interruption(self._step, f"ran past --timeout ({limit:g} s)", self._last_site())
                return run
            time.sleep(_POLL_INTERVAL)

    def close(self) -> None:
        """The family tree has the children that left the process group, and the group those that lost their parent."""
        family: list[psutil.Process] = []
        if self._process.returncode is None:
            with contextlib.suppress(psutil.Error):
                family = psutil.Process(self._process.pid).children(recursive=True)
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        self._process.wait()
        assert self._process.stdin is not None
        self._process.stdin.close()

    def _keep_last_output(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            while chunk := pipe.read(1 << 16):
                self._output = (self._output + chunk)[-_KEPT_OUTPUT:]

    def _describe_death(self, status: int) -> str:
        self._reader.join(_DUMP_GRACE)
        cause = f"exit status {status}" if status >= 0 else signal.strsignal(-status) or f"signal {-status}"
        last_line = self._output.decode(errors="replace").strip().rpartition("\n")[2].strip()[-200:]
        return f"ended the process ({cause}{f'; its last output was: {last_line}' if last_line else ''})"

    def _last_site(self) -> Site | None:
        """The user's innermost line in the main thread, which faulthandler lists last."""
        if self._libraries is None:
            return None
        dump = Path(self._request.stack_file).read_text(errors="replace").strip()
        main_thread = re.split(r"^(?:Current thread|Thread) 0x", dump, flags=re.MULTILINE)[-1]
        frames = _DUMPED_FRAME.findall(main_thread)
        return self._libraries.first_user_site(Site(_unescape(name), int(row)) for name, row in frames)


def _unescape(filename: str) -> str:
    """faulthandler writes ASCII only."""
    return _ESCAPE.sub(lambda match: chr(int(match[match.lastindex or 0], 16)), filename)


def _new_events(stream: IO[bytes]) -> list[dict[str, Any]]:
    complete, newline, partial = stream.read().rpartition(b"\n")
    stream.seek(-len(partial), os.SEEK_CUR)
    return [json.loads(line) for line in complete.splitlines()] if newline else []
