"""The worker's life: read the request, import torch, run the checks, and report each step as it begins."""

import faulthandler
import json
import sys
import threading
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

from ..records import Check, ProbeError, Request, Step, Target
from .lifetime import end_with_parent

_OLDEST_TORCH = "2.4"


class Channel:
    def __init__(self, request: Request, events: TextIO, stacks: TextIO) -> None:
        self._timeout = request.timeout
        self._events = events
        self._stacks = stacks

    def send(self, **event: object) -> None:
        print(json.dumps(event), file=self._events, flush=True)

    def begin(self, step: Step | Check) -> None:
        self._stacks.truncate(0)
        faulthandler.dump_traceback_later(self._timeout, file=self._stacks)
        self.send(step=step)


def serve() -> None:
    request = Request(**json.loads(sys.argv.pop()))
    end_with_parent()
    warnings.simplefilter("ignore")
    with Path(request.events_file).open("a") as events, Path(request.stack_file).open("a") as stacks:
        faulthandler.enable(stacks, all_threads=False)
        channel = Channel(request, events, stacks)
        try:
            _import_torch()
            _run(request, channel)
        except ProbeError as error:
            channel.send(error=str(error))
        else:
            channel.send(done=True)
        # The parent ends this process, along with its children, which it can find only while this one lives.
        threading.Event().wait()


def _run(request: Request, channel: Channel) -> None:
    from .blame import LIBRARIES
    from .loading import load_factory
    from .running import require_device, run_checks
    from .subject import Subject

    channel.send(libraries=LIBRARIES)
    sys.dont_write_bytecode = True
    channel.begin(Step.IMPORT)
    factory = load_factory(Target.parse(request.target))
    device = require_device(request.device)  # after the import, which may register a backend
    channel.begin(Step.FACTORY)
    subject = Subject(factory, device, channel.begin)
    for check, outcome in run_checks(subject, [Check(name) for name in request.checks]):
        channel.send(check=check, outcome=asdict(outcome))


def _import_torch() -> None:
    try:
        import torch
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            raise ProbeError(
                f"torch is not installed for {sys.executable}: install torchlint's `torch` extra, "
                "or pass --python with an environment that has torch"
            ) from None
        raise ProbeError(f"{sys.executable} cannot import torch: {type(error).__name__}: {error}") from None
    if torch.__version__ < _OLDEST_TORCH:  # a version, which compares as one
        raise ProbeError(
            f"the probe needs torch {_OLDEST_TORCH} or later, and {sys.executable} has {torch.__version__}"
        )
