"""Do two passes in eval mode agree? If not, which call is the first to differ?"""

import ast
import itertools

import torch

from ...records import Outcome, Problem, Site
from ..blame import code_at, defined_at, describe, keywords_at, methods_at, raised_at
from ..outputs import difference
from ..subject import Subject
from ..tape import Entry, Tape

# Light dropout on a small example can give the same result twice, so a few seeds are tried.
_SEEDS = (1, 2, 3)
_DROPOUTS = frozenset({"dropout", "dropout1d", "dropout2d", "dropout3d"})


def check_eval(subject: Subject) -> Outcome:
    try:
        subject.model.eval()
    except Exception as error:
        return Outcome.failed("the model cannot enter eval mode", _explain_refusal(subject, error))
    first = subject.warm_up()
    if not first:
        return Outcome.inconclusive("the output holds no tensor or number to compare")
    for seed in _SEEDS:
        try:
            gap = difference(first, subject.run(seed=seed))
        except Exception as error:
            problem = Problem(f"a later pass raised {describe(error)}", subject.site_or_forward(raised_at(error)))
            return Outcome.failed("only the first pass runs", problem)
        if gap:
            return Outcome.failed(f"two passes in eval mode disagree: {gap}", *_explain_gap(subject, seed))
    return Outcome.passed("passes in eval mode agree")


def _explain_refusal(subject: Subject, error: Exception) -> Problem:
    overrides = (defined_at(type(module).train) for module in subject.model.modules())
    site = raised_at(error)
    wrong_signature = site is None and isinstance(error, TypeError)
    site = site or next(filter(None, overrides), None)
    return Problem(f"`eval()` raised {describe(error)}", site, "TL508" if wrong_signature and site else None)


def _explain_gap(subject: Subject, seed: int) -> list[Problem]:
    one, other = (Tape(subject.model, subject.inputs, pass_seed) for pass_seed in (0, seed))
    pairs = list(zip(one.entries, other.entries, strict=False))
    in_step = list(itertools.takewhile(lambda pair: pair[0].site == pair[1].site, pairs))
    differing = [entry for entry, twin in in_step if not _same_values(entry, twin)]
    if len(in_step) == len(one.entries) == len(other.entries):
        causes = _first_causes(one, differing)
    else:  # the passes took different branches
        causes = [entry for entry in differing if entry.is_random][-1:]
    problems = {entry.site: _explain_cause(subject, entry) for entry in causes}
    fallback = Problem("the result depends on chance or on earlier passes", subject.site_or_forward(None))
    return list(problems.values()) or [fallback]


def _same_values(entry: Entry, twin: Entry) -> bool:
    return len(entry.values) == len(twin.values) and all(
        torch.equal(value.nan_to_num(), other.nan_to_num())
        for value, other in zip(entry.values, twin.values, strict=True)
    )


def _first_causes(tape: Tape, differing: list[Entry]) -> list[Entry]:
    """Follow the difference back from the output, so that random numbers which never reach it are not blamed."""
    members = set(differing)
    reached = members.intersection(tape.outputs)
    causes = []
    for entry in reversed(differing):
        if entry in reached:
            sources = members.intersection(entry.sources)
            if not entry.in_new_layer:
                reached |= sources
            if entry.is_random or not sources:
                causes.append(entry)
    return causes[::-1]


def _explain_cause(subject: Subject, entry: Entry) -> Problem:
    site, layer = subject.site_or_forward(entry.site), entry.layer
    if entry.in_new_layer:
        return Problem("this line builds a layer with new random weights on every pass", site, "TL504")
    if not entry.is_random:
        return Problem(f"`{entry.name}` is the first to differ: it reads state, or chance from outside torch", site)
    if layer is not None and layer.training and all(layer is not module for module in subject.model.modules()):
        kind = type(layer).__name__
        message = f"this `{kind}` is not a submodule of the model, so `eval()` does not reach it"
        return Problem(message, site, "TL504" if kind in methods_at(site) else None)
    if layer is None and entry.name in _DROPOUTS and _omits_training(site):
        return Problem(f"`{entry.name}` stays on after `eval()`", site, "TL505")
    if layer is None and entry.name == "scaled_dot_product_attention":
        return Problem(f"the dropout of `{entry.name}` stays on after `eval()`", site, "TL506")
    return Problem(f"`{entry.name}` draws random numbers in eval mode", site)


def _omits_training(site: Site | None) -> bool:
    calls = [node for node in code_at(site) if isinstance(node, ast.Call)]
    dropouts = [call for call in calls if ast.unparse(call.func).rpartition(".")[2] in _DROPOUTS]
    return not keywords_at(site, "training") and all(len(call.args) < 3 for call in dropouts)
