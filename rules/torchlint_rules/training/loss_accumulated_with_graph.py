import libcst as cst

from torchlint.api import CallSite, Fix, Rule, Severity, selectors
from torchlint.knowledge import training
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Training
from torchlint_rules.training._gradients import Gradients
from torchlint_rules.training._totals import Total, Totals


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

    ## Not reported

    A loss that goes through `.item()`, `.detach()`, `.data` or `float()`, a total that is itself backpropagated or is
    reset in every iteration or at every update, code under `no_grad`, and a backward pass with `create_graph`. The
    branch of a conditional that is there for when the loss is still a number. A class of the file's own that has a
    `backward`, as lessons on autograd do.

    ## Fix safety

    The fix adds `.detach()`, which keeps the total a tensor with the same value and, unlike `.item()`, doesn't wait for
    the device. It is safe unless the backward pass retains the graph, may be skipped, or comes after a read of the
    total: then other code could backpropagate the total. It is also unsafe where nothing shows that the value is one of
    torch's tensors, and there is none where it may be a number.
    """

    code = "TL602"
    help = "Keep `loss.detach()` or `loss.item()` instead"
    starts_from = selectors.calls_named("backward", "manual_backward")
    severity = Severity.WARNING

    def visit_Call(self, node: cst.Call) -> None:
        backward = self.model.analysis(Training).backward_pass(node)
        if backward is None:
            return
        if not self.model.loops.loops_around(node) or _may_pass(backward, "create_graph"):
            return
        losses = self.model.analysis(Gradients).losses(backward)
        for binding in losses:
            uses = self.model.variables.uses(binding)
            if not any((self.tree.method_call_on(use) or ("",))[0] == "detach_" for use in uses):
                for use in uses:
                    self._check(use, binding, losses, backward)

    def _check(self, use: cst.BaseExpression, binding: Binding, losses: list[Binding], backward: Action) -> None:
        total = self.model.analysis(Totals).that_takes(use)
        loop = self.model.loops.common_loop(use, backward.call)
        if total is None or loop is None or not self.tree.is_inside(binding.node, loop):
            return
        if self.model.analysis(Gradients).is_off_at(use) or self.model.guards.exclude_each_other(backward.call, use):
            return
        if False in self.model.analysis(Gradients).type_tests_around(use, use):
            return
        if self.model.analysis(Totals).is_number_there(use) or self.model.analysis(Totals).is_torchs(use) is False:
            return
        if self.model.analysis(Totals).outlives(total, loop) and not self.model.analysis(Totals).is_backpropagated(
            total
        ):
            message = f"`{binding.name}` goes into `{nodes.dotted(total.owner)}` with its graph, which leaks memory"
            self.report(use, message, self._detach(total, losses, backward))

    def _detach(self, total: Total, losses: list[Binding], backward: Action) -> Fix | None:
        use = total.addend
        backwards = self.model.analysis(Training).beside(use, Act.BACKWARD)
        is_loss = all(binding in losses for binding in self.model.bindings(use))
        surely = self.model.analysis(Gradients).losses(backward, guessing=False)
        is_backpropagated = all(binding in surely for binding in self.model.bindings(use))
        if not is_loss or self._may_be_number(use, backward, is_backpropagated=is_backpropagated):
            return None
        is_kept = any(_may_pass(each, keyword) for each in backwards for keyword in training.GRAPH_KEEPERS)
        is_freed = not is_kept and self.model.analysis(Totals).is_spent_before_use(total)
        is_tensor = self.model.values.of(use).is_tensor() or (
            is_backpropagated and self.model.analysis(Totals).is_torchs(use)
        )
        is_inspected = any(map(self.tree.mentions, ("grad_fn", "retain_grad")))
        make = Fix.safe if is_freed and is_tensor and not is_inspected else Fix.unsafe
        return make("Detach it", *self.edit.append(use, ".detach()"))

    def _may_be_number(self, use: cst.BaseExpression, backward: Action, *, is_backpropagated: bool) -> bool:
        """Unless its own `backward()` is sure to run too, which a number would not survive."""
        model, name = self.model, nodes.dotted(use)
        if model.values.of(use).is_tensor() or True in model.analysis(Gradients).type_tests_around(use, use):
            return False
        shared = {condition.key() for condition in model.guards.around(use)}
        tests = [test for test in model.guards.around(backward.call, early_exits=False) if test.key() not in shared]
        if Primitive.NUMBER in model.values.of(use):
            return bool(tests) or not is_backpropagated or self.tree.enclosing(backward.call, cst.Try) is not None
        reads = (read for condition in tests for read in self.tree.walk(condition.test, type(use)))
        return any(nodes.dotted(read) == name and not self._needs_tensor(read) for read in reads)

    def _needs_tensor(self, read: cst.BaseExpression) -> bool:
        call = self.tree.call_given(read)
        callee = self.model.names.qualified(call.func) or "" if call else ""
        return isinstance(self.tree.parent(read), cst.Attribute) or callee in ("torch.isnan", "torch.isfinite")


def _may_pass(backward: Action, keyword: str) -> bool:
    site = CallSite(backward.call)
    return not site.omits(keyword) and nodes.literal(site.value(keyword)) is not False
