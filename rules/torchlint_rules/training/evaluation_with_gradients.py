import libcst as cst

from torchlint.authoring import SemanticModel, Severity
from torchlint.knowledge import effects
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint_rules._grad_mode import contexts_around
from torchlint_rules.training._actions import Act, Actions
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._evaluations import Evaluation, possible_evaluations
from torchlint_rules.training._events import Event
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._timeline import Timeline, Timelines
from torchlint_rules.training._timeline_rule import TimelineRule

_TURN_OFF = names("no_grad inference_mode set_grad_enabled volatile")
_CONTROL_GRADIENTS = _TURN_OFF | names("requires_grad requires_grad_ grad enable_grad")
_PLAIN_WRAPPERS = names("open staticmethod classmethod", "builtins.") | {
    name for name in effects.CONTEXTS if name.endswith("autocast")
}


class EvaluationWithGradients(TimelineRule):
    """An evaluation loop that records gradients which nothing uses.

    ## Why it matters

    `eval()` doesn't turn off gradients. Without `no_grad`, each forward pass keeps all its activations for a backward
    pass that never comes. That takes several times the memory, so an evaluation with larger batches or longer inputs
    than training's runs out of it, and an output that is kept holds on to its whole graph.

    ## Example

    ```python
    def accuracy(model, batches):
        model.eval()
        hits = 0
        for x, y in batches:
            hits += (model(x).argmax(1) == y).sum().item()
        return hits
    ```

    Use instead:

    ```python
    def accuracy(model, batches):
        model.eval()
        hits = 0
        with torch.no_grad():
            for x, y in batches:
                hits += (model(x).argmax(1) == y).sum().item()
        return hits
    ```

    ## Not reported

    Code that differentiates the results or speaks of `grad` or `requires_grad`, as attacks, saliency maps and frozen
    models do; a loop over a `range`; code under a decorator or a context manager that may turn gradients off; a model
    whose own class does; and a method that nothing in its file calls, since a base class may do so under `no_grad`.

    ## Fix safety

    There is no fix: whether a caller needs the graph is not always in sight.
    """

    code = "TL611"
    help = "Put the loop under `with torch.no_grad():`"
    severity = Severity.WARNING

    def timelines_to_check(self) -> list[Timeline]:
        switches = (call for call in self.tree.calls_named("eval") if isinstance(call.func, cst.Attribute))
        unguarded = [call for call in switches if self._may_precede_a_bare_loop(call) and self.model.uses_torch]
        timelines = self.model.analysis(Timelines)
        found = dict.fromkeys(timeline for call in unguarded for timeline, _ in timelines.events(call))
        return [at for at in found if at.of(Act.BACKWARD) or not self.model.classes.method(at.entry)]

    def check(self, timeline: Timeline) -> None:
        judged, objects = set(), self.model.analysis(Objects)
        for evaluation in possible_evaluations(timeline):
            run, module, loop = evaluation
            if loop in judged or any(map(_may_control_gradients, run.path)) or not evaluation.is_over_data:
                continue
            switches = timeline.before(run, timeline.of(Act.EVAL, Act.TRAIN))
            last = next((switch for switch in switches if objects.may_be_same(switch.subject, module)), None)
            if last and last.act is Act.EVAL and not run.is_dead and not self._may_need_none(timeline, evaluation):
                judged.add(loop)
                message = (
                    f"`{run.text(module.node)}` is evaluated with gradients on, which keeps every activation in memory"
                )
                self.report_event(run, message, None, (last, "this doesn't turn them off"))

    def _may_precede_a_bare_loop(self, switch: cst.Call) -> bool:
        function = self.model.scopes.function_around(switch)
        loops = self.tree.nodes(cst.For, function)
        if not loops or not self.tree.precedes(switch, loops[-1]):
            return False
        return function is None or not any(self.tree.named(word, function) for word in _TURN_OFF)

    def _may_need_none(self, timeline: Timeline, evaluation: Evaluation) -> bool:
        """Whether the graph is used after all, or is not recorded: the model is frozen, or turns gradients off."""
        run, module, _ = evaluation
        model, actions = self.model, self.model.analysis(Actions)
        homes = {model, *(model.file_of(function) for function in timeline.frames if function)}
        if any(home.tree.mentions("set_grad_enabled") for home in homes):
            return True
        if not timeline.of(Act.BACKWARD) and any(_may_freeze(home) for home in homes):
            return True
        classes = (made.cls for made in model.analysis(Objects).instances(module) if made.cls)
        sources = (source for cls in classes for source in model.class_sources(cls))
        if any(home.tree.named(word, source) for home, source in sources for word in _TURN_OFF | {"grad"}):
            return True
        results = model.analysis(Autograd).onward(Place(cst.ensure_type(run.node, cst.Call), frame=run.frame))
        return any(actions.is_differentiated(place.node) for place in results)


def _may_freeze(home: SemanticModel) -> bool:
    return home.tree.mentions("requires_grad") or home.tree.mentions("requires_grad_")


def _may_control_gradients(site: Event) -> bool:
    """Whether its loop or function speaks of them, or a decorator or `with` around it may turn them off."""
    home = site.home
    function = home.scopes.function_around(site.node)
    wrappers = contexts_around(home, site.node)
    qualified = (home.names.qualified(at.func if isinstance(at, cst.Call) else at) or "" for at in wrappers)
    if not all(name in _PLAIN_WRAPPERS or name.startswith("tqdm.") for name in qualified):
        return True
    loops = home.loops.loops_around(site.node)
    code = loops[0] if loops else function or home.tree.statement_of(site.node)
    return any(home.tree.named(word, code) for word in _CONTROL_GRADIENTS)
