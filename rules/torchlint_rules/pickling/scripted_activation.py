import libcst as cst

from torchlint.authoring import Fix, Related, Rule, Severity, selectors
from torchlint.knowledge.pickling import COMPILERS, Copy
from torchlint.semantic.summaries.results import Produced
from torchlint_rules.pickling._copying import Copies
from torchlint_rules.pickling._escapes import Escapes, follow_function
from torchlint_rules.pickling._feasibility import is_feasible
from torchlint_rules.pickling._imported import ImportedValues, flow_path, function_defined_by
from torchlint_rules.pickling._scripting import Scripted, scripted_by
from torchlint_rules.pickling._scripting_fixes import ScriptingFixes

_FAILURE = "can't be pickled or copied"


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
    copy the function or an object that holds it, or to give it to a process pool, and a warning elsewhere.

    A function that another file scripts, and that isn't reported there, is reported where it enters the file that
    stores it, with no fix.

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
    activation that is private, or that only serves the file's plain functions or an `autograd.Function`. In a test
    file, one that is stored counts only if it is seen to be pickled or copied.

    ## Fix safety

    The fix removes the scripting; scripted callers still compile the function. If a trace would freeze something in
    the body, such as a branch on a tensor's value, it uses `torch.jit.script_if_tracing` instead.

    It is safe for a function that the file stores. It is unsafe for one that is only offered, which loses its fused
    kernels for nothing; when an int may be passed for a `float` parameter; when the file catches `torch.jit.Error`; and
    when it needs `script_if_tracing` but the project isn't known to have torch 1.8.

    There is none when the file needs the scripted object (`.graph`, `.code`, `.save`), when it is a class attribute and
    would become a method, when the same call may script something else too,
    or when the body works only as TorchScript: it tests `is_scripting()`, changes a list that it
    is given, uses a shape as a list or a dtype as a number, or has the likes of `torch.sqrt(2.0)` or `math.tanh(x)`.
    """

    code = "TL101"
    help = "Store the plain function, and script the whole model when you export it"
    starts_from = selectors.nodes_of(cst.Module, cst.Decorator) | selectors.calls_to(COMPILERS)
    severity = Severity.WARNING

    def visit_Decorator(self, node: cst.Decorator) -> None:
        self._check(node)

    def visit_Call(self, node: cst.Call) -> None:
        self._check(node)

    def leave_Module(self, original_node: cst.Module) -> None:
        reported: set[cst.CSTNode] = set()
        for made in self.model.analysis(ImportedValues).arrivals if self.model.uses_torch else ():
            scripted = self._scripted_elsewhere(made)
            if scripted is None or scripted.function in reported or not is_feasible(self.model, flow_path(made)):
                continue
            escapes = Escapes(self.model, follow_function(self.model, made.start))
            if escapes.keeper or escapes.copying:
                reported.add(scripted.function)
                origin = self.related(scripted.site, "it is compiled here")
                self._report_stored(made.start.node, scripted, escapes, None, origin)

    def _scripted_elsewhere(self, made: Produced) -> Scripted | None:
        """None too if its own file has the finding."""
        function = function_defined_by(self.model, made.source.node)
        site = function.decorators[0] if function and function.decorators else made.source.node
        scripted = None if self.tree.has(site) else scripted_by(self.model, site, made.source.frame)
        at_home = scripted and scripted_by(self.model, site)
        return None if at_home and at_home.is_reported else scripted

    def _check(self, site: cst.Decorator | cst.Call) -> None:
        scripted = scripted_by(self.model, site)
        if scripted is None or not scripted.is_reported:
            return
        is_stored = bool(scripted.escapes.keeper or scripted.escapes.copying)
        fix = self.model.analysis(ScriptingFixes).unscript(scripted, is_stored=is_stored)
        if is_stored:
            self._report_stored(site, scripted, scripted.escapes, fix)
        else:
            self.report(site, f"{_subject(scripted)}, so any model that stores this activation {_FAILURE}", fix)

    def _report_stored(
        self, place: cst.CSTNode, scripted: Scripted, escapes: Escapes, fix: Fix | None, *related: Related
    ) -> None:
        if escapes.keeper is None:
            assert escapes.copying is not None
            copied = self.related(escapes.copying.call, "it is pickled or copied here")
            self.report(
                place, f"{_subject(scripted)}, so it {_FAILURE}", fix, *related, copied, severity=Severity.ERROR
            )
            return
        copies = self.model.analysis(Copies)
        copyings = (
            copies.call_copying(holder, (Copy.PICKLE, Copy.BY_WORKERS, Copy.DEEP))
            for holder in escapes.holder_classes()
        )
        copying = escapes.copying.call if escapes.copying else next(filter(None, copyings), None)
        if copying is None and self.model.is_a_test:
            return
        self.report(
            place,
            f"{_subject(scripted)}, so a model that holds it {_FAILURE}",
            fix,
            *related,
            self.related(escapes.keeper.node, "it is stored here"),
            *([self.related(copying, "and copied here")] if copying else []),
            severity=Severity.ERROR if copying else None,
        )


def _subject(scripted: Scripted) -> str:
    return f"`{scripted.function.name.value}` is {'traced' if scripted.is_traced else 'scripted'}"
