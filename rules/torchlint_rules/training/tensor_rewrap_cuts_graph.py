from functools import cached_property

import libcst as cst

from torchlint.authoring import CallSite, Edit, Fix, Rule, selectors
from torchlint.knowledge import dtypes
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import UNKNOWN, Primitive
from torchlint.syntax import nodes
from torchlint_rules.training._actions import BACKWARD_METHODS, Actions
from torchlint_rules.training._autograd import Autograd, Provenance
from torchlint_rules.training._detaches import Detaches
from torchlint_rules.training._objects import beside, call_path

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
    because layers that were cut off start to train. There is none where the finding is at the call of a helper that
    makes the copy.
    """

    code = "TL607"
    help = "Use the tensor itself, or `torch.stack` for a list of them"
    starts_from = selectors.calls_to(_CONSTRUCTORS) | selectors.calls_named(BACKWARD_METHODS)

    def visit_Call(self, node: cst.Call) -> None:
        if call := self.model.call_to(node, _CONSTRUCTORS):
            self._check_copy(call)
        elif backward := self.model.analysis(Actions).backward_pass(node):
            self._check_helpers_behind(backward.subject)

    def _check_copy(self, call: CallSite) -> None:
        data = call.value("data", 0)
        if data and (end := self._needed_at(Place(call.node))):
            self.report(
                call.node,
                f"`{call.name}` copies the values without their graph, so no gradient flows back through it",
                self._keep_graph(call, data),
                self.related(self.model.flow.in_this_file(end).node, "the gradient is needed here"),
            )

    def _check_helpers_behind(self, loss: Place) -> None:
        """For a copy that only this caller shows to be wrong. Any other is reported where it stands."""
        for place in (search := self._autograd.inputs(loss)):
            call = self.model.file_of(place.node).call_to(place.node, _CONSTRUCTORS) if place.frame else None
            if self._autograd.is_in_entered_module(place):
                search.prune()
            elif (
                call and self._needed_at(Place(call.node, frame=place.frame)) and not self._needed_at(Place(call.node))
            ):
                site = cst.ensure_type(call_path(place)[0], cst.Call)
                helper = CallSite(site).name
                message = f"`{helper}` copies values without their graph, in `{call.name}`, so no gradient flows back"
                self.report(site, message, None, self.related(loss.node, "the gradient is needed here"))

    def _needed_at(self, copy: Place) -> Place | None:
        """Where the gradient is needed, if a constructor's call loses one."""
        home = self.model.file_of(copy.node)
        call = home.call_to(copy.node, _CONSTRUCTORS)
        data = call.value("data", 0) if call else None
        if call is None or data is None or len(call.positional) > 1:
            return None
        if not home.tree.nodes(cst.Name, data):  # A table of numbers, which can be huge.
            return None
        if home.values.expressions.types.dtype_named_by(call.value("dtype"), lambda _: UNKNOWN) in dtypes.WHOLE:
            return None
        if not self.model.analysis(Detaches).may_be_needed(copy):
            return None
        given = beside(copy, data)
        if (provenance := self._autograd.provenance(given)) is Provenance.NONE:
            return None
        # The other constructors keep the graph of one tensor.
        is_copied = call.qualified == _COPY and all(self._autograd.type_tests_around(given))
        if not is_copied and self._autograd.items(given) is None:
            return None
        return self.model.analysis(Detaches).needed_at(copy, provenance)

    def _keep_graph(self, call: CallSite, data: cst.BaseExpression) -> Fix | None:
        if call.has_star_kwargs or self.edit.has_comment(call.node):
            return None
        if self.model.analysis(Detaches).is_made_leaf(call.node):
            return None
        options = [f"{key}={self.tree.outer_text(value)}" for key in ("device", "dtype") if (value := call.value(key))]
        moved = f".to({', '.join(options)})" if options else ""
        items = self._autograd.items(Place(data))
        if items is None:
            is_sequence = self.model.values.of(data).flattened() != self.model.values.of(data)
            edit = self.edit.replace(call.node, f"{self.edit.atom_text(data)}.clone(){moved}")
            return None if is_sequence else self._replacing(call, "Use `.clone()`", edit)
        stack = self.edit.imports.spell("torch.stack", call.node)
        if stack is None or not all(map(self._is_one_tensor, items)):
            return None
        # The constructor reads a tensor of one element as a number, whatever its shape.
        flat = "" if all(map(self._autograd.is_scalar, items)) else ".flatten()"
        edit = self.edit.replace(call.node, f"{stack.text}({self.tree.outer_text(data)}){flat}{moved}")
        return self._replacing(call, "Use `torch.stack`", edit, *stack.edits)

    def _replacing(self, call: CallSite, title: str, *edits: Edit) -> Fix:
        return Fix.unsafe(title, *edits, *self.edit.imports.left_unused_by(edits, call.node.func))

    def _is_one_tensor(self, item: Place) -> bool:
        is_plain = Primitive.NUMBER in self.model.value_at(item) or nodes.literal(item.node) is not ...
        return not is_plain and self._autograd.items(item) is None and self._autograd.has_graph(item)

    @cached_property
    def _autograd(self) -> Autograd:
        return self.model.analysis(Autograd)
