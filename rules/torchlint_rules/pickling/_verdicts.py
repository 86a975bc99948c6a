"""Puts into words what becomes of a value that can't be pickled, for TL103 and TL107."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel, Severity
from torchlint.knowledge.pickling import Copy
from torchlint_rules.pickling._applications import Application
from torchlint_rules.pickling._copying import Copies
from torchlint_rules.pickling._holders import Holders, Kept


class Verdict(NamedTuple):
    statement: cst.CSTNode
    """In the linted file."""
    message: str
    copying: cst.Call | None = None
    """A call, in any file, at which it fails or may."""
    severity: Severity = Severity.WARNING
    kept: Kept | None = None
    is_of_a_module: bool = False


def verdicts(model: SemanticModel, holders: Holders, noun: str, *, breaks_copies: bool = False) -> Iterator[Verdict]:
    """Those of the classes that keep the value. If there are none, that of the code which hands it on."""
    failure = "pickled or copied" if breaks_copies else "pickled"
    for kept in holders.kept:
        cls = kept.method.owner
        message = f"`{kept.target}` holds {noun}, so `{cls.short_name}` can't be {failure}"
        yield judged(model, kept, message, (Copy.PICKLE, Copy.DEEP) if breaks_copies else (Copy.PICKLE,))
    if holders.kept:
        return
    if holders.sent:
        (call, kind, _), here = holders.sent
        statement, callee = model.tree.statement_of(here), CallSite(call).name
        if model.is_a_test and not model.tree.has(call):  # A test that passes doesn't get there, or expects the error.
            return
        if kind is Copy.PICKLE:
            yield Verdict(statement, f"`{callee}` fails to pickle {noun}", call, Severity.ERROR)
        else:
            yield Verdict(statement, f"`{callee}` can't send {noun} to workers that are spawned", call)
    elif patched := holders.patched:
        message = f"`{model.tree.text(patched)}` becomes {noun}, so the module can't be {failure}"
        yield Verdict(model.tree.statement_of(patched), message, is_of_a_module=True)
    elif built := holders.built:
        message = f"This `{CallSite(built).name}` holds {noun}, so it can't be {failure}"
        yield Verdict(model.tree.statement_of(built), message, is_of_a_module=model.values.of(built).is_module)


def is_harmless(model: SemanticModel, verdict: Verdict, failing: tuple[Copy, ...]) -> bool:
    """Whether it is about a module, in a project that never copies one in a way that fails."""
    return verdict.is_of_a_module and verdict.copying is None and model.analysis(Application).spares_modules(failing)


def judged(model: SemanticModel, kept: Kept, message: str, failing: tuple[Copy, ...]) -> Verdict:
    """It is an error if every instance has the value, and one is seen to be copied in a way that fails."""
    copies, cls = model.analysis(Copies), kept.method.owner
    copying = copies.call_copying(cls, failing)
    is_in_every_one = kept.is_from_the_start and not model.guards.around(kept.statement, early_exits=False)
    severity = Severity.ERROR if copying and is_in_every_one else Severity.WARNING
    copying = copying or copies.call_copying(cls, [Copy.BY_WORKERS])
    return Verdict(kept.statement, message, copying, severity, kept, cls.is_module)
