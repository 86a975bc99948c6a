import libcst as cst

from torchlint.authoring import Severity
from torchlint_rules.training._actions import Act, Action
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._evaluations import Evaluation, effect_of_training_mode, possible_evaluations
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training._timeline_rule import TimelineRule
from torchlint_rules.training._train_mode import Modes


class EvaluationInTrainMode(TimelineRule):
    """A model that is evaluated without `eval()`.

    ## Why it matters

    `no_grad` turns off gradients and nothing else. In training mode dropout still drops, so the score is worse than the
    model's and differs from run to run. Batch normalization uses each batch's own statistics, and moves its running
    ones towards the held-out data, which so leaks into the saved model. Nothing is raised.

    ## Example

    ```python
    def fit(batches, held_out):
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in batches:
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
        with torch.no_grad():
            for x in held_out:
                print(model(x))
    ```

    Use instead:

    ```python
    def fit(batches, held_out):
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in batches:
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            for x in held_out:
                print(model(x))
    ```

    ## Not reported

    A model that is not seen to have dropout or batch normalization, or to be trained, as a target network isn't; a run
    in the training loop itself, as for pseudo-labels; a loop over a `range`; a run whose result is dropped, which
    recalibrates the statistics; a `train()` just before the loop, as for Monte Carlo dropout; and a model that is first
    handed to code outside the project.

    ## Fix safety

    There is no fix: a `train()` has to follow if training goes on, and it would wake the parts that are meant to stay
    frozen.
    """

    code = "TL610"
    help = "Call `model.eval()` before the loop, and `model.train()` before training goes on"
    severity = Severity.WARNING

    def check(self, timeline: Timeline) -> None:
        autograd, modes, judged = self.model.analysis(Autograd), Modes(timeline), set()
        for evaluation in possible_evaluations(timeline):
            run, module, loop = evaluation
            if loop in judged or not autograd.is_off_at(run.node, run.frame) or run.is_dead:
                continue
            backward = next(iter(timeline.before(run, timeline.of(Act.BACKWARD))), None)
            if backward is None or self._may_be_switched(timeline, backward, evaluation) or not evaluation.is_over_data:
                continue
            if not backward.loops or not modes.is_trained(module, backward, backward.loops[0]):
                continue
            effect = effect_of_training_mode(self.model, module)
            if effect and not timeline.escapes(timeline.between(backward, run, timeline.calls)).of(module):
                judged.add(loop)
                message = f"`{run.text(module.node)}` is evaluated in training mode, so {effect}"
                self.report_event(run, message, None, (backward, "it is trained here"))

    def _may_be_switched(self, timeline: Timeline, backward: Action, evaluation: Evaluation) -> bool:
        """Any switch since the backward pass counts, and any `eval()` before it that no `train()` surely undoes."""
        run = evaluation.run
        for switch in reversed(timeline.of(Act.EVAL, Act.TRAIN)):
            if switch.position < run.position:
                if switch.act is Act.EVAL or backward.position < switch.position:
                    return True
                if not switch.guards_beyond(backward, run):
                    break
        homes = {site.home for site in run.path}
        return any(
            home.scopes.function_around(method) not in timeline.frames or not home.tree.call_of(method)
            for home in homes
            for method in home.tree.attributes_named("eval")
        ) or any(
            isinstance(home.tree.parent(flag), cst.AssignTarget)
            for home in homes
            for flag in home.tree.attributes_named("training")
        )
