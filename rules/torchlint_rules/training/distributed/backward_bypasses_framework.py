import libcst as cst

from torchlint.authoring import Fix, Severity
from torchlint.knowledge.frameworks import Framework
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint_rules.training._actions import Act, Action
from torchlint_rules.training._events import Event
from torchlint_rules.training._formulas import ingredients
from torchlint_rules.training._objects import Objects
from torchlint_rules.training._timeline import Timeline
from torchlint_rules.training.distributed._drivers import is_in_scope, options_of
from torchlint_rules.training.distributed._passes import Passes
from torchlint_rules.training.distributed._wrapping_rule import WrappingRule
from torchlint_rules.training.distributed._wrappings import Wrapping

_ACCUMULATION = names("gradient_accumulation_steps gradient_accumulation_plugin")
_PRECISION = names("mixed_precision precision deepspeed_plugin")


class BackwardBypassesFramework(WrappingRule):
    """`loss.backward()` on a model that Accelerate or Fabric has prepared.

    ## Why it matters

    The framework's own `backward` scales the loss for float16 and hands it to DeepSpeed. Accelerate's also divides it
    by the number of accumulated batches. The prepared optimizer counts on all that. Without it the step raises under
    float16, and under accumulation the gradients are silently too large.

    ## Example

    ```python
    def train(accelerator: Accelerator, model, optimizer, batch):
        model, optimizer = accelerator.prepare(model, optimizer)
        loss = model(batch).mean()
        loss.backward()
        optimizer.step()
    ```

    Use instead:

    ```python
    def train(accelerator: Accelerator, model, optimizer, batch):
        model, optimizer = accelerator.prepare(model, optimizer)
        loss = model(batch).mean()
        accelerator.backward(loss)
        optimizer.step()
    ```

    ## Not reported

    A branch for runs without the framework; a loss that the code scales itself; a pass that no step follows.

    It is a warning unless the code asks for mixed precision or accumulation, though a launcher can turn them on too.

    ## Fix safety

    The fix calls the framework's `backward`. It is unsafe, since the gradients change. There is none for a loss that
    the code divides itself, if Accelerate would divide it again.
    """

    code = "TL809"
    help = "Call `accelerator.backward(loss)` or `fabric.backward(loss)`"

    def concerns(self, wrapping: Wrapping) -> bool:
        return wrapping.framework is not None

    def check(self, timeline: Timeline) -> None:
        for backward in timeline.of(Act.BACKWARD):
            if not backward.is_delegated and not backward.scaler and self._is_the_only_way(backward, timeline):
                for _, wrapping in self.model.analysis(Passes).through_wrappers(backward):
                    if (
                        wrapping.framework
                        and wrapping.driver
                        and not self._is_ruled_out(backward, wrapping, wrapping.driver)
                    ):
                        self._report(backward, wrapping.framework, wrapping.driver)

    def _is_the_only_way(self, backward: Action, timeline: Timeline) -> bool:
        """Whether a step follows it, and no other branch has the framework's backward pass."""
        if not any(map(backward.leads_to, timeline.of(Act.STEP))):
            return False
        return not any(other.is_delegated and other.excludes(backward) for other in timeline.of(Act.BACKWARD))

    def _is_ruled_out(self, backward: Action, wrapping: Wrapping, driver: Place) -> bool:
        """Whether it is in a branch for runs without the framework."""
        if backward.excludes(Event.at(self.model, wrapping.made.node, wrapping.made.frame)):
            return True
        for guard in backward.guards:
            tested = none_test[0] if (none_test := guard.condition.none_test()) else guard.condition.test
            if self.model.analysis(Objects).may_be_same(guard.test.place(tested), driver):
                return True
        return False

    def _report(self, backward: Action, framework: Framework, driver: Place) -> None:
        options = options_of(self.model, driver)
        accumulates = not options.isdisjoint(_ACCUMULATION)
        effect = "accumulated gradients are too large" if accumulates else "training fails under float16"
        self.report_event(
            backward,
            f"`{backward.callee}` skips {framework.name}'s scaling of the loss, so {effect}",
            self._fix(backward, driver.node, accumulates=accumulates) if backward.home is self.model else None,
            (Event.at(self.model, driver.node), "the model is prepared here"),
            severity=None if accumulates or not options.isdisjoint(_PRECISION) else Severity.WARNING,
        )

    def _fix(self, backward: Action, driver: cst.BaseExpression, *, accumulates: bool) -> Fix | None:
        call, loss = backward.node, backward.subject.node
        is_plain = isinstance(call.func, cst.Attribute) and call.func.value is loss and not self.edit.has_comment(call)
        if not is_plain or not all(argument.keyword for argument in call.args):
            return None
        if not is_in_scope(self.model, driver, call) or (accumulates and self._is_divided(backward.subject)):
            return None
        arguments = [self.tree.text(loss), *(self.tree.source.slice(self.edit.argument_span(arg)) for arg in call.args)]
        method = f"{self.tree.text(driver)}.backward"
        return Fix.unsafe(f"Use `{method}`", self.edit.replace(call, f"{method}({', '.join(arguments)})"))

    def _is_divided(self, loss: Place) -> bool:
        for part in ingredients(self.model, loss):
            home = self.model.file_of(part.node)
            updates = (home.tree.parent(binding.node) for binding in home.bindings(part.node))
            if any(
                isinstance(getattr(node, "operator", None), cst.Divide | cst.DivideAssign)
                for node in (part.node, *updates)
            ):
                return True
        return False
