from collections.abc import Iterable
from functools import cached_property
from itertools import chain

import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity, selectors
from torchlint.knowledge import training
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes
from torchlint_rules.training._accumulators import Accumulator, Accumulators
from torchlint_rules.training._actions import BACKWARD_METHODS, Act, Action, Actions
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._hooks import LOSS_HOOKS
from torchlint_rules.training._loss_variables import LossVariables


class LossAccumulatedWithGraph(Rule):
    """A loss that is added up or collected across iterations without being detached.

    ## Why it matters

    A loss holds on to the graph that computed it. `backward()` frees the graph's buffers but not its nodes, so a
    running total or a history of losses keeps the nodes of every iteration alive. Nothing is raised: memory grows
    slowly until the total is reset. With `retain_graph=True` the activations stay too, and a long run can end in:

    ```text
    torch.OutOfMemoryError: CUDA out of memory.
    ```

    ## Example

    ```python
    def train(model, optimizer, batches):
        total = 0.0
        for x, y in batches:
            optimizer.zero_grad()
            loss = F.mse_loss(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss
        return total
    ```

    Use instead:

    ```python
    def train(model, optimizer, batches):
        total = 0.0
        for x, y in batches:
            optimizer.zero_grad()
            loss = F.mse_loss(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss.detach()
        return total
    ```

    The loss is followed out of a helper that returns it among its metrics. In Lightning, the loss is what
    `training_step` returns, and the total an attribute.

    ## Not reported

    A loss that goes through `.item()`, `.detach()`, `.data` or `float()`, a total that is itself backpropagated or is
    reset in every iteration or at every update, code under `no_grad`, and a backward pass with `create_graph`. The
    branch of a conditional that is there for when the loss is still a number. A class of the file's own that has a
    `backward`, as lessons on autograd do.

    ## Fix safety

    The fix adds `.detach()`, which keeps the total a tensor with the same value and, unlike `.item()`, doesn't wait for
    the device. It is safe unless the backward pass retains the graph, may be skipped, or comes after a read of the
    total: then other code could backpropagate the total. It is also unsafe where nothing shows that the value is one of
    torch's tensors, or where it comes from the loss through other variables. There is none where it may be a number.
    """

    code = "TL602"
    help = "Keep `loss.detach()` or `loss.item()` instead"
    starts_from = selectors.calls_named(BACKWARD_METHODS) | selectors.functions_named(LOSS_HOOKS)
    severity = Severity.WARNING

    def visit_Call(self, node: cst.Call) -> None:
        backward = self.model.analysis(Actions).backward_pass(node) if self.model.loops.loops_around(node) else None
        if backward is None or self._may_pass(backward, "create_graph"):
            return
        variables = self.model.analysis(LossVariables)
        terms = variables.loosely(backward)
        starts: Iterable[Binding | Place] = chain(terms, variables.beside_loss(terms))
        if not any(any(self._accumulators.of(start, [], backward)) for start in starts):
            return
        losses = variables.of(backward)
        for loss in losses:
            methods = filter(None, map(self.tree.method_call_on, self.model.variables.uses(loss)))
            if all(name != "detach_" for name, _ in methods):
                for accumulator in self._accumulators.of(loss, losses, backward):
                    self._check(accumulator, backward)
        for result in variables.beside_loss(losses):
            for accumulator in self._accumulators.of(result, losses, backward):
                self._check(accumulator, backward)

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        losses = self.model.analysis(LossVariables).returned_by(node)
        for accumulator in (found for loss in losses for found in self._accumulators.of_step(loss, losses, node)):
            if not self._accumulators.is_number_there(accumulator):
                self._report(accumulator, self._detach_copy(accumulator.addend))

    def _report(self, accumulator: Accumulator, fix: Fix | None) -> None:
        addend = accumulator.addend
        name = nodes.dotted(addend.node) or nodes.dotted(list(addend.trail())[-1].node) or "the loss"
        message = f"`{name}` goes into `{nodes.dotted(accumulator.owner)}` with its graph, which leaks memory"
        self.report(addend.node, message, fix)

    def _check(self, accumulator: Accumulator, backward: Action) -> None:
        accumulators, addend = self._accumulators, accumulator.addend
        loss = list(addend.trail())[-1].node
        if any(self.model.guards.exclude_each_other(backward.node, use) for use in (loss, addend.node)):
            return
        if accumulators.is_number_there(accumulator) or accumulators.is_torchs(loss) is False:
            return
        if not accumulators.is_backpropagated(accumulator, is_retained=self._may_pass(backward, "retain_graph")):
            fix = self._detach_copy(addend) if addend.previous else self._detach(accumulator, backward)
            self._report(accumulator, fix)

    def _detach_copy(self, addend: Place) -> Fix | None:
        """For what comes from the loss by way of other variables, where less is known of who needs its graph."""
        on_the_way = {place.node for place in addend.trail()}
        loss = list(addend.trail())[-1].node
        known = on_the_way | {source.node for source in self.model.flow.sources(loss)}
        is_tensor = all(source.node in known for source in self.model.flow.sources(addend.node))
        if addend.path or not is_tensor or Primitive.NUMBER in self.model.values.of(loss):
            return None
        return Fix.unsafe("Detach it", *self.edit.append(addend.node, ".detach()"))

    def _detach(self, accumulator: Accumulator, backward: Action) -> Fix | None:
        use, variables = accumulator.addend.node, self.model.analysis(LossVariables)
        bindings = set(self.model.bindings(use))
        is_backpropagated = bindings <= set(variables.named_by(backward, is_guessing=False))
        if not bindings <= set(variables.of(backward)):
            return None
        if self._may_be_number(use, backward, is_backpropagated=is_backpropagated):
            return None
        backwards = self.model.analysis(Actions).beside(use, Act.BACKWARD)
        is_kept = any(self._may_pass(other, keyword) for other in backwards for keyword in training.GRAPH_KEEPERS)
        is_freed = not is_kept and self._accumulators.is_spent_before_use(accumulator)
        is_tensor = self.model.values.of(use).is_tensor() or (is_backpropagated and self._accumulators.is_torchs(use))
        is_inspected = any(map(self.tree.mentions, ("grad_fn", "retain_grad")))
        make = Fix.safe if is_freed and is_tensor and not is_inspected else Fix.unsafe
        return make("Detach it", *self.edit.append(use, ".detach()"))

    def _may_be_number(self, use: cst.BaseExpression, backward: Action, *, is_backpropagated: bool) -> bool:
        """Unless its own `backward()` is sure to run too, which a number would not survive."""
        model, name = self.model, nodes.dotted(use)
        if model.values.of(use).is_tensor() or True in model.analysis(Autograd).type_tests_around(Place(use)):
            return False
        shared = {condition.key() for condition in model.guards.around(use)}
        tests = [test for test in model.guards.around(backward.node, early_exits=False) if test.key() not in shared]
        if Primitive.NUMBER in model.values.of(use):
            return bool(tests) or not is_backpropagated or self.tree.enclosing(backward.node, cst.Try) is not None
        reads = (read for condition in tests for read in self.tree.walk(condition.test, type(use)))
        return any(nodes.dotted(read) == name and not self._needs_tensor(read) for read in reads)

    def _needs_tensor(self, read: cst.BaseExpression) -> bool:
        call = self.tree.call_given(read)
        callee = self.model.names.qualified(call.func) or "" if call else ""
        return isinstance(self.tree.parent(read), cst.Attribute) or callee in ("torch.isnan", "torch.isfinite")

    def _may_pass(self, backward: Action, keyword: str) -> bool:
        site = CallSite(backward.node)
        flag = site.value(keyword)
        return not site.omits(keyword) and (flag is None or self.model.values.of(flag).literal is not False)

    @cached_property
    def _accumulators(self) -> Accumulators:
        return self.model.analysis(Accumulators)
