import libcst as cst

from torchlint.authoring import Severity
from torchlint.knowledge import effects
from torchlint.knowledge.autograd import Effect, having
from torchlint.semantic.infer.values import Confidence
from torchlint.syntax import nodes
from torchlint_rules.slips._arguments import is_still_needed
from torchlint_rules.slips._in_place import Write, WriteRule, writes
from torchlint_rules.slips._out_of_place import out_of_place
from torchlint_rules.slips._saved import saved_as_input, saved_as_result
from torchlint_rules.slips._trained_code import TrainedCode


class InPlaceOnSavedOutput(WriteRule):
    """An in-place write to a tensor that the backward pass needs, or to an argument of `forward`.

    ## Why it matters

    `relu`, `sigmoid`, `softmax`, `exp` and others keep their result to compute their gradient, and layers with weights
    keep their input. After a write to either, the forward pass and inference still work. Only `backward()` fails, far
    from the cause:

    ```text
    RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation
    ```

    The parts that `chunk`, `split` and `unbind` give can't be written to at all.

    Arithmetic in place on an argument of `forward` changes the caller's tensor too. That is a warning if the old value
    may still be needed: a caller in the file reads it again, or the class is a
    [draft](layer-never-used.md#why-it-matters) whose callers are yet to be written. So is a tensor that is saved
    only on some paths. Which operations save what was found by running torch.

    ## Example

    ```python
    class Block(nn.Module):
        def forward(self, x):
            out = F.relu(self.conv(x))
            out += x
            return out
    ```

    Use instead:

    ```python
    class Block(nn.Module):
        def forward(self, x):
            out = F.relu(self.conv(x))
            out = out + x
            return out
    ```

    ## Not reported

    The results of linear layers, convolutions, norms and GELU, which are not saved; code outside `forward`, losses and
    training steps; code under `no_grad` or `if not self.training`, or in a method such as `forward_test` or `generate`;
    tensors that need no gradient, or whose graph is dropped afterwards; a write that an `inplace` option asks for;
    items stored in an argument, as in a cache; and a deliberate `x.mul_(y)` on an argument, unless the file shows that
    the old value is needed.

    Items stored in a result that no weight is seen to lead to, as when a spectrum or a kernel is prepared, unless the
    code [stands alone](undefined-module-attribute.md#not-reported).

    ## Fix safety

    The fix turns `x += y` into `x = x + y`, and `x.mul_(y)` into `x = x.mul(y)`. It is unsafe: other names of the
    tensor no longer see the change, and the result may get a wider dtype. An assignment to an item has no fix.
    """

    code = "TL412"
    help = "Compute a new tensor, as in `x = x + y`, or write to a `clone()`"
    starts_from = writes

    def check(self, write: Write) -> None:
        node = write.node
        if not self.model.analysis(TrainedCode).is_differentiated(node) or self._is_asked_for(node):
            return
        name = f"`{dotted}`" if (dotted := nodes.dotted(write.tensor)) else "this tensor"
        if saved := saved_as_result(self.model, write) or saved_as_input(self.model, write):
            if saved.by in having(Effect.SPLITS):
                message = f"`{saved.by}` made {name} as one of several views, so autograd refuses this write"
            else:
                message = f"`{saved.by}` keeps {name} for the backward pass, which fails after this write"
            related = self.related(saved.node, f"`{saved.by}` runs here")
            self.report(
                node,
                message,
                out_of_place(self.model, self.edit, write),
                related,
                severity=None if saved.is_sure else Severity.WARNING,
            )
        elif self._changes_argument(write):
            message = f"This changes the caller's {name} in place, which its backward pass may need"
            self.report(node, message, out_of_place(self.model, self.edit, write), severity=Severity.WARNING)

    def _is_asked_for(self, node: cst.CSTNode) -> bool:
        tests = (condition.test for condition in self.model.guards.around(node))
        words = (word.value for test in tests for word in self.tree.walk(test, cst.Name))
        return any("inplace" in word.replace("_", "").lower() for word in words)

    def _changes_argument(self, write: Write) -> bool:
        model = self.model
        function = model.scopes.function_around(write.node)
        if function is None or not model.calls.is_entry(function) or isinstance(write.node, cst.Subscript):
            return False
        if isinstance(write.node, cst.AugAssign) and write.node.target is not write.tensor:
            return False
        if isinstance(write.node, cst.Call) and (nodes.last_name(write.node.func) or "")[:-1] in effects.RESHAPES:
            return False
        sources = model.flow.sources(write.tensor, fields=False)
        bindings = [model.file_of(source.node).variables.only_binding(source.node) for source in sources]
        params = [binding for binding in bindings if binding and isinstance(binding.node, cst.Param)]
        if len(params) < len(bindings) or not model.values.of(write.tensor).is_tensor(Confidence.LIKELY):
            return False
        return any(is_still_needed(model, param, write) for param in params if param.scope.node is function)
