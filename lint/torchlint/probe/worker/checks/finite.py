"""Are the outputs and the gradients free of NaN and infinity? If not, which call is the first to give one?"""

import torch
from torch.autograd.graph import Node

from ...records import Outcome, Problem, Status
from ..backward import BackwardLog, Flow, backpropagate, custom_backward_at, leaf_of, loss_of
from ..blame import describe, raised_at
from ..nonfinite import explain_outputs, inputs_hold_nan, is_finite
from ..objects import tensors_in
from ..outputs import snapshot
from ..preserving import preserved
from ..subject import Subject, set_training
from ..tape import Tape


def check_finite(subject: Subject) -> Outcome:
    has_output = bool(subject.warm_up())
    undecided = None
    for training in subject.modes:
        set_training(subject.model, training)
        outcome = None if _is_all_finite(subject) else _explain(subject, "in training mode, " if training else "")
        if outcome and outcome.status is Status.FAILED:
            return outcome
        undecided = undecided or outcome
    if not has_output:
        return Outcome.inconclusive("the output holds no tensor or number")
    return undecided or Outcome.passed("the outputs and gradients are finite")


def _is_all_finite(subject: Subject) -> bool:
    """A plain pass, which spares most models the cost of a recorded one."""
    inputs = subject.inputs.copy()
    with preserved(subject.model):
        try:
            result = inputs.feed(subject.model)
            backpropagate(loss_of(result))
        except Exception:
            return False
        leaves = [tensor for tensor in (*subject.model.parameters(), *tensors_in(inputs)) if tensor.is_leaf]
        return all(map(is_finite, [*snapshot(result).values(), *(leaf.grad for leaf in leaves)]))


def _explain(subject: Subject, setting: str) -> Outcome | None:
    with preserved(subject.model):
        tape = Tape(subject.model, subject.inputs)
        if tape.error:  # training may need targets that the example lacks, and a second pass is the eval check's
            return None
        if problems := explain_outputs(subject, tape, setting):
            return _failed(subject, "the output is not finite", problems)
        log = BackwardLog(tape.result)
        if log.error and subject.was_training and not subject.model.training:
            return None  # code for inference may overwrite what gradients need
        if log.error:
            problem = Problem(f"it raised {describe(log.error)}", subject.site_or_forward(raised_at(log.error)))
            return Outcome.inconclusive("the outputs are finite, but the backward pass does not run", problem)
        problems = [_explain_gradient(subject, tape, flow, leaf, setting) for flow, leaf in _spoilers(log)]
        by_site = {problem.site: problem for problem in reversed(problems)}
        return _failed(subject, "a gradient is not finite", list(by_site.values())) if problems else None


def _failed(subject: Subject, summary: str, problems: list[Problem]) -> Outcome:
    if inputs_hold_nan(subject):
        return Outcome.inconclusive(f"{summary}, but the example inputs hold NaN already", *problems)
    return Outcome.failed(summary, *problems)


def _spoilers(log: BackwardLog) -> list[tuple[Flow, torch.Tensor]]:
    """Each node that turns finite gradients into others, with a tensor whose `.grad` suffers."""
    victims: dict[Node, torch.Tensor | None] = {}
    found = []
    for flow in reversed(log.flows):
        reached = (victims.get(to, leaf_of(to)) for to, gradient in flow.sent if not is_finite(gradient))
        victim = next((leaf for leaf in reached if leaf is not None), leaf_of(flow.node))
        victims[flow.node] = victim
        if victim is not None and flow.sent and all(map(is_finite, flow.received)):
            found.append((flow, victim))
    return found[::-1]


def _explain_gradient(subject: Subject, tape: Tape, flow: Flow, leaf: torch.Tensor, setting: str) -> Problem:
    place = subject.place_of(leaf)
    ending = f"is the first that is not finite, and it reaches {f'`{place.path}`' if place else 'an input'}"
    entry = tape.nodes.get(flow.node)
    if (site := custom_backward_at(flow.node)) or entry is None:
        return Problem(f"{setting}the gradient from `{flow.node.name()}` {ending}", subject.site_or_forward(site))
    return subject.problem_in(entry.site, entry.layer, f"{setting}the gradient of `{entry.name}` {ending}")
