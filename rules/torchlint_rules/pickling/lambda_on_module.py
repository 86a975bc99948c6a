from functools import cached_property
from itertools import islice

import libcst as cst

from torchlint.authoring import Fix, Rule, SemanticModel, Severity, selectors
from torchlint.knowledge.pickling import Copy
from torchlint.semantic.index.scopes import Function
from torchlint_rules.pickling._activations import is_offered_lambda
from torchlint_rules.pickling._hoisting_fixes import HoistingFixes
from torchlint_rules.pickling._holders import Holders, Kept, may_have_holders
from torchlint_rules.pickling._identity_fixes import IdentityFixes
from torchlint_rules.pickling._imported import ImportedValues, flow_path, function_defined_by
from torchlint_rules.pickling._members import is_local
from torchlint_rules.pickling._verdicts import Verdict, is_harmless, judged, verdicts

_MOST_NOTES = 4


class LambdaOnModule(Rule):
    """A lambda or nested function that a module or dataset keeps, or that goes to another process.

    ## Why it matters

    pickle finds a function by its name, and these have none that it can reach. `torch.save(model)`, process
    pools and spawned processes fail. So do a loader's workers on Windows and macOS, and from Python 3.14 on Linux:

    ```text
    AttributeError: Can't pickle local object 'Block.__init__.<locals>.<lambda>'
    AttributeError: Can't get local object 'Block.__init__.<locals>.<lambda>'
    ```

    It is worse if the function uses `self`: `copy.deepcopy` shares functions, so a copy of the model, such as a moving
    average or a target network, silently runs the original's weights.

    The function may come from a helper or a table, in any file of the project. It is reported where it is:

    - kept by a module, as an attribute or a hook; by the `__init__` of a dataset or a transform; or by any object that
      is seen to be pickled;
    - given to `pickle`, `torch.save`, a process pool, `spawn`, or a loader that has workers;
    - built into a module, dataset or transform that a function returns, or put in the place of its `forward`;
    - offered to other files among torch's activations, by a table or a function that looks them up. The files that
      store it then report it only if they pickle it.

    It is an error when the file is seen to pickle it, to spawn workers that get it, or to make a copy that still reads
    the original. Elsewhere it is a warning, as it is for a loader whose start method isn't seen, and for a function
    that only a branch of `__init__` stores.

    ## Example

    ```python
    class Block(nn.Module):
        def __init__(self, width, normalise):
            super().__init__()
            self.norm = nn.LayerNorm(width) if normalise else lambda x: x
    ```

    Use instead:

    ```python
    class Block(nn.Module):
        def __init__(self, width, normalise):
            super().__init__()
            self.norm = nn.LayerNorm(width) if normalise else nn.Identity()
    ```

    ## Not reported

    Classes with a `__reduce__`, or with a `__getstate__` that may drop the function. A `functools.partial` of a global
    function, and functions that are used at once, as by `self.apply` or `key=`. One that is passed to a constructor
    counts only if that is seen to keep it. A parameter's default that all of the file's calls replace, what a dataset
    stores after `__init__`, and a dataset that is built for a loader without workers are left out. So is a `Process`
    that isn't seen to be spawned, and in a test file, whatever that file isn't seen to pickle or copy. Nor what goes
    to a helper that pickles only for some arguments, such as a path with some suffix.

    Nor are the modules of an application that saves only weights: it has no `setup.py`, a script in the file's folder
    or above runs a model, and none of its files is seen to pickle a module or send one to another process. The
    same goes for any project that saves with dill or cloudpickle, and is not seen to give a module to plain pickle.

    ## Fix safety

    `lambda x: x` becomes `nn.Identity()`, which adds no key to checkpoints. That is safe, unless the file walks over
    modules' children, of which there is then one more, inspects the function or hands it on. It isn't used where the
    attribute may later be given another function, which torch refuses in the place of a module: by this file, by a
    subclass in another, or by any file that sets an attribute of that name.

    Any other lambda of one line becomes a function at the top of the file. That is safe, unless its attributes are
    used, or it reads local variables: those are passed with `functools.partial`, and must be picklable themselves.
    There is no fix where such a variable may change later, as a loop's does, for a nested `def`, for a lambda
    in another file, or for a table of more than twelve.
    """

    code = "TL103"
    help = "Use a method, a module, or a `functools.partial` of a module-level function"
    severity = Severity.WARNING
    starts_from = selectors.nodes_of(cst.Module, cst.Lambda, cst.FunctionDef)

    @classmethod
    def applies_to(cls, model: SemanticModel) -> bool:
        return may_have_holders(model)

    def visit_Lambda(self, node: cst.Lambda) -> None:
        if self._is_an_unused_default(node):
            return
        self._note(node, Holders(self.model, node))
        if is_offered_lambda(self.model, node):
            message = "This activation is a lambda, so any model that stores it can't be pickled"
            self._add(node, Verdict(self.tree.statement_of(node), message))

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        if is_local(self.model, node):
            self._note(node, Holders(self.model, node, [node]))

    def leave_Module(self, original_node: cst.Module) -> None:
        for made in self.model.analysis(ImportedValues).arrivals:
            source = made.source.node
            function = source if isinstance(source, cst.Lambda) else function_defined_by(self.model, source)
            if isinstance(function, cst.Lambda) or (function and is_local(self.model.file_of(function), function)):
                self._note(function, Holders(self.model, made.start, [*flow_path(made)[1:], function]))
        for mistake in self._mistakes.values():
            self._report(mistake)

    @cached_property
    def _mistakes(self) -> dict[object, dict[Function, Verdict]]:
        """A table of lambdas is one mistake for each consequence."""
        return {}

    def _note(self, function: Function, holders: Holders) -> None:
        noun = "a lambda" if isinstance(function, cst.Lambda) else f"the nested function `{function.name.value}`"
        for verdict in verdicts(self.model, holders, noun):
            kept = verdict.kept
            if kept and self._uses_self(function, kept):
                message = (
                    f"`{kept.target}` holds {noun} that uses `{kept.method.self_name}`, so "
                    f"`{kept.method.owner.short_name}` can't be pickled, and a copy still reads the original"
                )
                self._add(function, judged(self.model, kept, message, (Copy.PICKLE, Copy.DEEP)), uses_self=True)
            else:
                self._add(function, verdict)

    def _add(self, function: Function, verdict: Verdict, *, uses_self: bool = False) -> None:
        if verdict.severity is Severity.WARNING and self._is_left_unsaid(function, verdict):
            return
        if is_harmless(self.model, verdict, (Copy.PICKLE, Copy.DEEP) if uses_self else (Copy.PICKLE,)):
            return
        self._mistakes.setdefault((verdict.statement, uses_self), {}).setdefault(function, verdict)

    def _is_left_unsaid(self, function: Function, verdict: Verdict) -> bool:
        """An activation in another file's table has its finding there, and not in each model that reads the table."""
        home = self.model.file_of(function)
        is_returned = isinstance(home.tree.parent(function), cst.Return)
        if home is not self.model and not is_returned and is_offered_lambda(home, function):
            return True
        return self.model.is_a_test

    def _report(self, mistake: dict[Function, Verdict]) -> None:
        others = {}
        for function, verdict in mistake.items():
            is_on_a_module = (
                verdict.kept and verdict.kept.method.owner.is_module and self._is_in_place(function, verdict)
            )
            if is_on_a_module and (fix := self.model.analysis(IdentityFixes).for_function(function)):
                self._report_at([function], verdict, fix)
            else:
                others[function] = verdict
        if others:
            functions = list(others)
            self._report_at(functions, others[functions[0]], self.model.analysis(HoistingFixes).hoist(functions))

    def _report_at(self, functions: list[Function], verdict: Verdict, fix: Fix | None) -> None:
        is_in_place = self._is_in_place(functions[0], verdict)
        elsewhere = (function for function in functions if not self._is_in_place(function, verdict))
        names = (function.name if isinstance(function, cst.FunctionDef) else function for function in elsewhere)
        self.report(
            functions[0] if is_in_place else verdict.statement,
            verdict.message,
            fix,
            *(self.related(name, "it is defined here") for name in islice(names, _MOST_NOTES)),
            *([self.related(verdict.copying, "it is pickled or copied here")] if verdict.copying else []),
            severity=verdict.severity,
        )

    def _is_in_place(self, function: Function, verdict: Verdict) -> bool:
        """Whether it is a part of the statement, or a default of the method that keeps it."""
        is_default = verdict.kept is not None and self.tree.is_inside(function, verdict.kept.method.node.params)
        return is_default or self.tree.is_inside(function, verdict.statement)

    def _is_an_unused_default(self, function: cst.Lambda) -> bool:
        """Whether it is a parameter's default, and all of this file's calls pass something else."""
        param, owner = self.tree.parent(function), self.tree.enclosing(function, cst.FunctionDef)
        if not isinstance(param, cst.Param) or owner is None:
            return False
        passed = [callee.argument_for(param, call) for call, callee in self.model.calls.callers(owner)]
        return bool(passed) and function not in passed

    def _uses_self(self, function: Function, kept: Kept) -> bool:
        home = self.model.file_of(function)
        captured = filter(None, map(home.classes.class_of_self, home.tree.walk(function, cst.Name)))
        return not {cls.name for cls in captured}.isdisjoint(cls.name for cls in kept.method.owner.mro)
