import libcst as cst

from torchlint.api import CallSite, Edit, Fix, Rule, SemanticModel, selectors
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes
from torchlint_rules.training._cuts import Cuts
from torchlint_rules.training._gradients import Gradients, Provenance

_COPY = "torch.tensor"
_CONSTRUCTORS = names("tensor as_tensor Tensor FloatTensor", "torch.")


class TensorRewrapCutsGraph(Rule):
    """A loss or a layer's output that is copied into a new tensor, which gradients can't pass through.

    ## Why it matters

    `torch.tensor(...)` copies numbers and forgets how they were computed, and so do the other constructors when they
    are given a list of tensors. The layers before it get no gradient and never train. `backward()` may fail:

    ```text
    RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn
    ```

    Adding `requires_grad=True` silences that error, but the graph stays cut.

    ## Example

    ```python
    def train_step(model, batches):
        losses = [F.mse_loss(model(x), y) for x, y in batches]
        torch.tensor(losses, requires_grad=True).mean().backward()
    ```

    Use instead:

    ```python
    def train_step(model, batches):
        losses = [F.mse_loss(model(x), y) for x, y in batches]
        torch.stack(losses).mean().backward()
    ```

    ## Not reported

    Numbers, shapes, and what has been through `.item()` or `.detach()`; `torch.as_tensor(t)` and `torch.Tensor(t)` of
    one tensor, which keep the graph; a result that reaches neither `backward()` nor the return of `forward`; metrics
    that are returned beside the loss; a copy that serves as a target, or as the weight of a loss; a value that has been
    tested not to be a tensor; and a new leaf that is optimized or whose `.grad` is read.

    ## Fix safety

    The fix uses `torch.stack` for a list and `.clone()` for one tensor, and keeps a `dtype` or `device`. It is unsafe
    because layers that were cut off start to train.
    """

    code = "TL607"
    help = "Use the tensor itself, or `torch.stack` for a list of them"
    starts_from = selectors.calls_to(_CONSTRUCTORS)

    @classmethod
    def applies_to(cls, model: SemanticModel) -> bool:
        return model.tree.mentions("backward") or model.tree.mentions("manual_backward") or model.defines_modules

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _CONSTRUCTORS)
        data = call.value("data", 0) if call else None
        if call is None or data is None or len(call.positional) > 1:
            return
        gradients = self.model.analysis(Gradients)
        items = gradients.items(data)
        if items is None and (call.qualified != _COPY or not all(gradients.type_tests_around(node, data))):
            return
        source = gradients.source(data)
        if source > Provenance.NONE and (end := self.model.analysis(Cuts).needed_at(node, source)):
            self.report(
                node,
                f"`{call.name}` copies the values without their graph, so no gradient flows back through it",
                self._keep_graph(call, data, items),
                self.related(end, "the gradient is needed here"),
            )

    def _keep_graph(
        self, call: CallSite, data: cst.BaseExpression, items: list[cst.BaseExpression] | None
    ) -> Fix | None:
        if (
            call.has_star_kwargs
            or self.edit.has_comment(call.node)
            or self.model.analysis(Cuts).is_made_leaf(call.node)
        ):
            return None
        options = [f"{key}={self.tree.outer_text(value)}" for key in ("device", "dtype") if (value := call.value(key))]
        moved = f".to({', '.join(options)})" if options else ""
        gradients = self.model.analysis(Gradients)
        if items is None:
            is_sequence = self.model.values.of(data).flattened() != self.model.values.of(data)
            edit = self.edit.replace(call.node, f"{self.edit.atom_text(data)}.clone(){moved}")
            return None if is_sequence else self._replacing(call, "Use `.clone()`", edit)
        stack = self.edit.imports.spell("torch.stack", call.node)
        if stack is None or not all(map(self._is_one_tensor, items)):
            return None
        # The constructor reads a tensor of one element as a number, whatever its shape.
        flat = "" if all(map(gradients.is_scalar, items)) else ".flatten()"
        edit = self.edit.replace(call.node, f"{stack.text}({self.tree.outer_text(data)}){flat}{moved}")
        return self._replacing(call, "Use `torch.stack`", edit, *stack.edits)

    def _replacing(self, call: CallSite, title: str, *edits: Edit) -> Fix:
        return Fix.unsafe(title, *edits, *self.edit.imports.left_unused_by(edits, call.node.func))

    def _is_one_tensor(self, item: cst.BaseExpression) -> bool:
        gradients = self.model.analysis(Gradients)
        is_plain = Primitive.NUMBER in self.model.values.of(item) or nodes.literal(item) is not ...
        return not is_plain and gradients.items(item) is None and gradients.source(item) > Provenance.NONE
