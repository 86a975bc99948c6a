import libcst as cst

from torchlint.authoring import Fix, Rule, Severity, selectors
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Confidence, Container
from torchlint.syntax import nodes
from torchlint_rules._grad_mode import is_in_training
from torchlint_rules.devices._gradients import Gradients
from torchlint_rules.devices._host_reads import HostReads
from torchlint_rules.devices._type_tests import ruled_out_as_tensors

_CONVERT_THEIR_INPUT = names(
    """abs allclose append argmax argmin argsort array array_equal asarray ascontiguousarray average bincount ceil clip
    concatenate corrcoef cos cumsum diff dot exp expand_dims floor histogram hstack isfinite isin isinf isnan
    linalg.norm log log10 log2 matmul max maximum mean median min minimum ones_like percentile power prod quantile
    repeat reshape round sin sort sqrt stack std sum tile transpose unique var vstack where zeros_like""",
    "numpy.",
)


class NumpyOfDeviceTensor(Rule):
    """A tensor that is handed to NumPy while it is on the model's device, or requires a gradient.

    ## Why it matters

    NumPy can read only the CPU's memory, and knows nothing of autograd. `.numpy()`, and any NumPy function that is
    given a tensor, fails with one of:

    ```text
    TypeError: can't convert cuda:0 device type tensor to numpy.
    RuntimeError: Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.
    ```

    The first never shows in a test on the CPU. It is an error when the same function always sends the tensor to a
    device. It is a warning for what comes from a module's weights, since the module may be meant for the CPU, and for
    an input of `forward` or of a function that reads an argument's `device`.

    The second is an error in code that runs a backward pass, and a warning in a `forward`, which may only ever run
    under `torch.no_grad()`.

    ## Example

    ```python
    def predict(model, batch, device):
        scores = model(batch).to(device)
        return scores.detach().numpy()
    ```

    Use instead:

    ```python
    def predict(model, batch, device):
        scores = model(batch).to(device)
        return scores.detach().cpu().numpy()
    ```

    ## Not reported

    `numpy(force=True)`; a tensor that any path moves to the CPU; code under a test of a device; datasets, collation
    and constructors, which run before anything is moved; and a program that is not seen to leave the CPU, but for a
    `forward` in a package, which any importer may move. Gradients count only where they are surely on, and the file
    freezes nothing. Nor a field that only another method moves, such as `to_cuda`, which need never be called; an entry
    of a dict that is moved in place; or a result that becomes an array only when the input was one.

    ## Fix safety

    Adding `.cpu()` or `.detach()` before `.numpy()` is safe for what is surely a tensor: both leave one that NumPy
    could already read as it is. There is no fix for an array that is written to, since a copy would lose the write.

    Converting the argument of a NumPy function is unsafe. Some, such as `np.exp`, return a tensor when given one.
    """

    code = "TL206"
    help = "Convert it with `.detach().cpu().numpy()`"
    starts_from = selectors.method_calls("numpy") | selectors.calls_to(_CONVERT_THEIR_INPUT)

    def visit_Call(self, node: cst.Call) -> None:
        if self.model.call_to(node, _CONVERT_THEIR_INPUT):
            for argument in node.args[:2] if self._may_hold_tensors(node) else ():
                if not argument.keyword and self._is_of_tensors(argument.value):
                    self._check(node, argument.value)
        elif isinstance(node.func, cst.Attribute) and node.func.attr.value == "numpy" and not node.args:
            self._check(node, node.func.value)

    def _may_hold_tensors(self, call: cst.Call) -> bool:
        """A cheap test, which spares working out the arguments in code that is all NumPy."""
        function = self.model.scopes.function_around(call)
        has_signs = any(self.tree.named(word, function) for word in ("device", "cuda", "backward"))
        return self.model.uses_torch and (has_signs or self.model.classes.module_method_around(call) is not None)

    def _is_of_tensors(self, argument: cst.BaseExpression) -> bool:
        return self.model.values.of(argument).flattened().is_tensor(Confidence.PROVEN)

    def _check(self, call: cst.Call, tensor: cst.BaseExpression) -> None:
        if self._is_of_another_type(tensor):
            return
        gradients, reads = self.model.analysis(Gradients), self.model.analysis(HostReads)
        origin, has_graph = reads.origin(call, tensor), gradients.are_required_by(tensor)
        if origin is None and not has_graph:
            return
        is_sure = origin is not None and reads.is_sure(call, origin)
        severity = Severity.ERROR if is_sure or (has_graph and is_in_training(self.model, call)) else Severity.WARNING
        faults = ["may be on a GPU"] * (origin is not None) + ["requires a gradient"] * has_graph
        places = [self.related(origin.node, "its device comes from here")] if origin else []
        self.report(
            call,
            f"`{self._name_of(call)}` is given a tensor that {' and '.join(faults)}, which NumPy can't read",
            self._fix(call, tensor, ".detach()" * has_graph + ".cpu()" * (origin is not None)),
            *places,
            severity=severity,
        )

    def _is_of_another_type(self, value: cst.BaseExpression) -> bool:
        variables = (*self.tree.nodes(cst.Name, value), *self.tree.nodes(cst.Attribute, value))
        others = filter(None, map(nodes.dotted, ruled_out_as_tensors(self.model, value)))
        return not set(others).isdisjoint(map(nodes.dotted, variables))

    def _name_of(self, call: cst.Call) -> str:
        return self.tree.text(call.func) if call.args else "numpy()"

    def _fix(self, call: cst.Call, tensor: cst.BaseExpression, methods: str) -> Fix | None:
        values = self.model.values.of(tensor)
        if any(values.of_kind(Container)) or self._is_written_to(call):
            return None
        if call.args:
            return Fix.unsafe("Convert it first", *self.edit.append(tensor, ".detach().cpu().numpy()"))
        make = Fix.safe if values.is_tensor() else Fix.unsafe
        return make(f"Add `{methods}`", *self.edit.append(tensor, methods))

    def _is_written_to(self, array: cst.Call) -> bool:
        reads = (read for binding in self.model.scopes.bound_from(array) for read in self.model.reads(binding))
        items = (self.tree.parent(read) for read in (array, *reads))
        users = (self.tree.parent(item) for item in items if isinstance(item, cst.Subscript))
        return any(isinstance(user, cst.AssignTarget | cst.AugAssign) for user in users)
