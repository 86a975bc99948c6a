"""Holds a row of the table of torch's API against the installed torch by running it: removed stubs pass `hasattr`."""

import contextlib
import importlib.util
import pkgutil
import re
import runpy
import tempfile
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from scripts.no_project import NoProject
from scripts.torch_api_examples import PRELUDE, SCRIPTED_EXAMPLES, programs
from torchlint.config.options import LintOptions
from torchlint.engine import fixing
from torchlint.knowledge.torch_api import PINNED_TORCH, Fact, Status, facts, parse_version
from torchlint.source.documents import Document

INSTALLED = parse_version(torch.__version__)
CODES = {"removed": "TL701", "warns": "TL702", "private": "TL704", "discouraged": "TL707"}

_ANNOUNCEMENT = re.compile(r"(?i)deprecat|renamed|remove|upcoming release|copy construct|please")
_REMOVAL = re.compile(
    r"(?i)now removed|been removed|deprecated|no module|cannot import|no attribute"
    r"|keyword argument 'verbose'|not callable|bool"
)
_IMPORT = re.compile(r"^(?:from|import) .*\n", re.MULTILINE)
_TENSORS = "A, U, B, x, image"


class Outcome(NamedTuple):
    result: object
    """The program's `r`, or its error."""
    announcements: list[str]
    """Its warnings of deprecation."""

    @property
    def failed(self) -> bool:
        return isinstance(self.result, Exception)

    @property
    def is_missing(self) -> bool:
        return self.failed and _REMOVAL.search(str(self.result)) is not None


def can_be_run(fact: Fact) -> bool:
    return fact.status in CODES and importlib.util.find_spec(fact.package) is not None


@contextlib.contextmanager
def torch_that_always_warns() -> Iterator[None]:
    """With a process group of one, for the rows about collectives."""
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    torch.set_warn_always(True)
    yield
    torch.set_warn_always(False)
    torch.distributed.destroy_process_group()


def disagreements(fact: Fact) -> Iterator[str]:
    yield from _about_status(fact)
    if fact.advised_from <= INSTALLED:
        if fact.replacement and not _exists(fact.replacement):
            yield f"there is no {fact.replacement}"
        elif fact.fix:
            yield from _about_fix(fact)
            yield from _about_scripted_fix(fact)


def resolve(path: str) -> object:
    """What a path gives. A function hides the module of the same name, as it does for users."""
    owner, _, name = path.rpartition(".")
    return getattr(pkgutil.resolve_name(owner), name, None) or pkgutil.resolve_name(path)


def scripted_example(fact: Fact) -> str | None:
    """The example as a function that TorchScript compiles and runs, if it does."""
    code = SCRIPTED_EXAMPLES.get(fact.symbol, programs(fact)[0]) + "\n"
    body = textwrap.indent(_IMPORT.sub("", code) + "return r", "    ")
    parameters = _TENSORS.replace(",", ": torch.Tensor,") + ": torch.Tensor"
    program = f"{PRELUDE}{''.join(_IMPORT.findall(code))}def example({parameters}):\n{body}\n"
    return None if _run_scripted(program).failed else program


def _about_status(fact: Fact) -> Iterator[str]:
    outcome = _run(PRELUDE + programs(fact)[0])
    if fact.removed_in and fact.removed_in <= INSTALLED:
        if not outcome.is_missing:
            yield f"it is still there, and gives {outcome.result!r}"
    elif fact.status == Status.REMOVED.value:
        if fact.deprecated_in and fact.deprecated_in <= INSTALLED and outcome.is_missing:
            yield f"it is already gone: {outcome.result!r}"
    elif fact.is_withdrawn_in(INSTALLED):
        if outcome.announcements:
            yield f"it still warns: {outcome.announcements[0]}"
    elif (fact.deprecated_in or PINNED_TORCH) > INSTALLED:
        if fact.deprecated_in and outcome.announcements and not outcome.failed:
            yield f"it already warns: {outcome.announcements[0]}"
    elif fact.status == Status.WARNS.value or (fact.symbol.startswith("torch.jit.") and INSTALLED >= PINNED_TORCH):
        # Older releases warn inside the function, which an example without arguments doesn't reach.
        if not outcome.announcements and not (INSTALLED < PINNED_TORCH and isinstance(outcome.result, TypeError)):
            yield f"it doesn't warn, and gives {outcome.result!r}"
    elif outcome.announcements or outcome.is_missing:
        yield f"it is not silent: {outcome.announcements or outcome.result!r}"


def _about_fix(fact: Fact) -> Iterator[str]:
    before, reference = (f"{PRELUDE}{code}\n" for code in programs(fact))
    after = _fixed(before, fact, unsafe=True)
    wanted, outcome = _run(reference), _run(after)
    if after == before:
        yield "its example is not fixed"
    elif outcome.failed:
        # On an older torch the example may need more than the row does.
        if INSTALLED >= PINNED_TORCH or not wanted.failed:
            yield f"its fix raises {outcome.result!r}"
    elif outcome.announcements and all(other.symbol != fact.replacement for other in facts()):
        yield f"its fix warns: {outcome.announcements[0]}"
    elif wanted.failed:
        if INSTALLED == PINNED_TORCH:
            yield f"its example raises {wanted.result!r}"
    elif not _is_same(outcome.result, wanted.result):
        yield f"its fix gives {outcome.result!r}, not {wanted.result!r}"


def _about_scripted_fix(fact: Fact) -> Iterator[str]:
    """Any function may be scripted from another file, so a safe fix must compile wherever the old code did."""
    if before := scripted_example(fact):
        wanted, outcome = _run_scripted(before), _run_scripted(_fixed(before, fact, unsafe=False))
        if outcome.failed or not _is_same(outcome.result, wanted.result):
            yield f"its safe fix gives {outcome.result!r} under TorchScript"


def _fixed(program: str, fact: Fact, *, unsafe: bool) -> str:
    # The oldest target that can take the fix picks this row among several for one symbol.
    options = LintOptions(frozenset({CODES[fact.status]}), target_torch=fact.advised_from)
    outcome = fixing.fix(Document.script(program), "example.py", options, NoProject(), unsafe=unsafe)
    assert not outcome.after.faults, outcome.after.faults
    return outcome.document.text


def _run_scripted(program: str) -> Outcome:
    return _run(f"{program}r = torch.jit.script(example)({_TENSORS})\n")


def _run(program: str) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # TorchScript reads a function from its file.
        file = Path(scratch, "example.py")
        file.write_text(program, encoding="utf-8")
        try:
            result = runpy.run_path(str(file), run_name="example").get("r")
        except Exception as error:
            result = error
    # torch's own modules use TorchScript while they are imported.
    messages = [str(warning.message) for warning in caught]
    own = [message for message in messages if "torch.jit" in program or "torch.jit" not in message]
    own = [message for message in own if "importlib" not in message]
    return Outcome(result, list(filter(_ANNOUNCEMENT.search, own)))


def _exists(path: str) -> bool:
    try:
        resolve(path)
    except (ImportError, AttributeError):
        return False
    return True


def _is_same(result: object, wanted: object) -> bool:
    if isinstance(wanted, str | dict):
        return result == wanted
    try:
        torch.testing.assert_close(result, wanted, rtol=1e-5, atol=1e-5)
    except AssertionError:
        return False
    return True
