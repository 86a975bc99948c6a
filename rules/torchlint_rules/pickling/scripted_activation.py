import libcst as cst

from torchlint.api import Rule, Severity, selectors
from torchlint.syntax import nodes
from torchlint_rules.pickling._scripting import scripted_by
from torchlint_rules.pickling._scripting_fixes import ScriptingFixes


class ScriptedActivation(Rule):
    """A scripted function that makes the models that hold it unpicklable.

    ## Why it matters

    A plain function is pickled by its name. What `torch.jit.script` makes of it can't be pickled or copied at all, and
    nor can a model that stores it. `torch.save(model)`, `copy.deepcopy`, `nn.TransformerEncoder`, `AveragedModel` and
    spawned processes all fail:

    ```text
    _pickle.PickleError: ScriptFunction cannot be pickled
    TypeError: can't pickle torch._C.ScriptFunction objects
    ```

    It is reported when the file stores the function: on an instance, in a table, or through a default or a
    constructor's argument. That goes for a traced function too. So is a scripted activation that the file offers to
    others, because the table that holds it is often in another file. It is an error when the file is seen to pickle or
    copy an object that holds the function, and a warning elsewhere.

    ## Example

    ```python
    @torch.jit.script
    def swish(x):
        return x * torch.sigmoid(x)

    ACTIVATIONS = {"relu": F.relu, "swish": swish}
    ```

    Use instead:

    ```python
    def swish(x):
        return x * torch.sigmoid(x)

    ACTIVATIONS = {"relu": F.relu, "swish": swish}
    ```

    ## Not reported

    Scripted classes and modules, `script_if_tracing`, and a result that is discarded or stays local. A function that is
    only called or exported, unless it is an activation: an element-wise, non-linear function of one tensor. An
    activation that is private, or that only serves the file's plain functions or an `autograd.Function`.

    ## Fix safety

    The fix removes the scripting; scripted callers still compile the function. If a trace would freeze something in
    the body, such as a branch on a tensor's value, it uses `torch.jit.script_if_tracing` instead.

    It is safe for a function that the file stores. It is unsafe for one that is only offered, which loses its fused
    kernels for nothing; when an int may be passed for a `float` parameter; when the file catches `torch.jit.Error`; and
    when it needs `script_if_tracing` but the project isn't known to have torch 1.8.

    There is none when the file needs the scripted object (`.graph`, `.code`, `.save`), when it is a class attribute and
    would become a method, or when the body works only as TorchScript: it tests `is_scripting()`, changes a list that it
    is given, uses a shape as a list or a dtype as a number, or has the likes of `torch.sqrt(2.0)` or `math.tanh(x)`.
    """

    code = "TL101"
    help = "Store the plain function, and script the whole model when you export it"
    starts_from = selectors.nodes_of(cst.Decorator) | selectors.calls_to("torch.jit.script", "torch.jit.trace")
    severity = Severity.WARNING

    def visit_Decorator(self, node: cst.Decorator) -> None:
        self._check(node)

    def visit_Call(self, node: cst.Call) -> None:
        if node.args and nodes.dotted(node.func):
            self._check(node)

    def _check(self, site: cst.Decorator | cst.Call) -> None:
        scripted = scripted_by(self.model, site)
        if scripted is None:
            return
        subject = f"`{scripted.function.name.value}` is {'traced' if scripted.is_traced else 'scripted'}"
        if keeper := scripted.fate.keeper:
            copying = scripted.copied_at
            self.report(
                site,
                f"{subject}, so a model that holds it can't be pickled or copied",
                self.model.analysis(ScriptingFixes).unscript(scripted, is_stored=True),
                self.related(keeper, "it is stored here"),
                *([self.related(copying, "and copied here")] if copying else []),
                severity=Severity.ERROR if copying else None,
            )
        elif scripted.is_offered_as_activation:
            self.report(
                site,
                f"{subject}, so any model that stores this activation can't be pickled or copied",
                self.model.analysis(ScriptingFixes).unscript(scripted, is_stored=False),
            )
