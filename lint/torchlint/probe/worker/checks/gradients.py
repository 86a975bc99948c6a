"""Does every trainable parameter get a gradient?"""

from torch import nn
from torch.nn.parameter import is_lazy

from ...records import Outcome, Problem, Related
from ..backward import BackwardLog, backpropagate, custom_backward_at, is_nonzero, loss_of
from ..blame import describe, raised_at
from ..objects import storage_of
from ..outputs import output_tensors
from ..preserving import preserved
from ..starvation import Starvation
from ..subject import Subject, nudge_weights, set_training
from ..tape import Tape

# Dropped layers and random routes leave parameters out of a pass, so each gets several chances.
_SEEDS = range(8)


def check_gradients(subject: Subject) -> Outcome:
    subject.warm_up()
    model = subject.model
    starved = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not starved:
        return Outcome.inconclusive("the model has no trainable parameter")
    nudge_weights(model)
    zeroed: set[nn.Parameter] = set()
    modes_run: list[bool] = []
    for training in (True, False):
        if modes_run and subject.was_training:
            break  # a gradient in eval mode would not make up for none in training
        set_training(model, training)
        with preserved(model) as start:
            for seed in _SEEDS:
                start.restore()
                try:
                    result = subject.inputs.copy().feed(model, seed)
                except Exception:  # training may need targets, or a larger batch, that the example lacks
                    break
                modes_run.append(training)
                if not any(tensor.is_floating_point() or tensor.is_complex() for tensor in output_tensors(result)):
                    return Outcome.inconclusive("the output holds no floating-point tensor to differentiate")
                try:
                    backpropagate(loss_of(result))
                except Exception as error:
                    if training != modes_run[0]:
                        break  # code for inference may overwrite what gradients need
                    start.restore()
                    return Outcome.failed("the backward pass does not run", _explain_error(subject, error, seed))
                zeroed.update(parameter for parameter in starved if parameter.grad is not None)
                starved = [parameter for parameter in starved if is_lazy(parameter) or not is_nonzero(parameter.grad)]
                if not starved:
                    return _passed()
    if not modes_run:
        return Outcome.inconclusive("only the first forward pass runs")
    set_training(model, modes_run[0])
    return _judge(Starvation(subject, starved, zeroed))


def _passed() -> Outcome:
    return Outcome.passed("every trainable parameter gets a gradient")


def _judge(starvation: Starvation) -> Outcome:
    if starvation.faults:
        return Outcome.failed("some trainable parameters get no gradient", *starvation.faults)
    if starvation.doubts:
        return Outcome.inconclusive("the example does not put every trainable parameter to work", *starvation.doubts)
    return _passed()


def _explain_error(subject: Subject, error: Exception, seed: int) -> Problem:
    tape = Tape(subject.model, subject.inputs, seed)
    node = BackwardLog(tape.result).last_node
    entry = tape.nodes.get(node) if node else None
    site = raised_at(error) or custom_backward_at(node)
    if site or entry is None:
        return Problem(f"the backward pass raised {describe(error)}", subject.site_or_forward(site))
    if "modified by an inplace operation" in str(error):
        # Some nodes keep their result for the backward pass, and most their operands.
        needed = entry.results if hasattr(type(node), "_saved_result") else list(entry.writers)
        storages = set(map(storage_of, needed))
        for later in tape.entries[entry.number + 1 :]:
            if later.in_place and storage_of(later.results[0]) in storages:
                message = f"`{later.name}` overwrites a tensor that the gradient of `{entry.name}` needs"
                related = Related("needed here", entry.site) if entry.site and entry.site != later.site else None
                return subject.problem_in(later.site, later.layer, message, related)
    return subject.problem_in(entry.site, entry.layer, f"the gradient of `{entry.name}` raised {describe(error)}")
