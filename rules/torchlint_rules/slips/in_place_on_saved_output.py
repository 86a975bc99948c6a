import libcst as cst

from torchlint.authoring import Severity
from torchlint.knowledge import effects
from torchlint.knowledge.autograd import Effect, having
from torchlint.semantic.infer.values import Confidence
from torchlint.syntax import nodes
from torchlint_rules.slips._in_place import Write, WriteRule, is_into_mapping, writes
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

    Arithmetic in place on an argument of `forward` does the same to whatever made the argument, and changes the
    caller's tensor too. That is a warning, and so is a tensor that is saved only on some paths. Which operations save
    what was found by running torch.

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
    training steps; code under `no_grad` or `if not self.training`; tensors that need no gradient; a write that an
    `inplace` option asks for; items stored in an argument, as in a cache; an argument that every caller in the file
    computes just for the call; and a deliberate `x.mul_(y)` on an argument, unless a caller in the file needs `x`.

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
            if is_into_mapping(self.model, write):
                return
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
        params = [binding.node for binding in bindings if binding and isinstance(binding.node, cst.Param)]
        if len(params) < len(bindings) or not model.values.of(write.tensor).is_tensor(Confidence.LIKELY):
            return False
        given = [(call, callee.argument_for(params[0], call)) for call, callee in model.calls.callers(function)]
        if not given:
            # `x += y` is easily taken for `x = x + y`, but whoever spells `x.add_(y)` means it.
            return isinstance(write.node, cst.AugAssign)
        return any(argument and self._is_kept(argument, call) for call, argument in given)

    def _is_kept(self, argument: cst.BaseExpression, call: cst.Call) -> bool:
        """Whether the caller or autograd may still need what a call in this file passes."""
        is_computed = all(isinstance(origin, cst.Call | cst.BinaryOperation) for origin in self.model.origins(argument))
        is_shared = any(len(self.model.variables.uses(binding)) > 1 for binding in self.model.bindings(argument))
        return not is_computed or is_shared or saved_as_result(self.model, Write(call, argument)) is not None
