from functools import cached_property

import libcst as cst

from torchlint.api import Rule, Severity, selectors
from torchlint.knowledge.pickling import Copy
from torchlint.semantic.index.scopes import Function
from torchlint.summaries import CLOSURE
from torchlint_rules.pickling._closures import KeptClosure, modules_keeping
from torchlint_rules.pickling._copying import Copies
from torchlint_rules.pickling._identity_fixes import IdentityFixes
from torchlint_rules.pickling._imported import ImportedValues, flow_path, function_defined_by


class LambdaOnModule(Rule):
    """A lambda or nested function that a module keeps.

    ## Why it matters

    pickle finds a function by its name, and these have none that it can reach. `torch.save(model)` and spawned
    processes fail:

    ```text
    AttributeError: Can't pickle local object 'Block.__init__.<locals>.<lambda>'
    AttributeError: Can't get local object 'Block.__init__.<locals>.<lambda>'
    ```

    It is worse if the function uses `self`: `copy.deepcopy` shares functions, so a copy of the model, such as a moving
    average or a target network, silently runs the original's weights.

    The function may come from a helper or a table, in any file of the project.

    It is an error when the file is seen to pickle the module, or to make such a copy, and a warning elsewhere.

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

    Classes that define `__getstate__` or `__reduce__`, a `functools.partial` of a global function, and functions that
    are used at once, as by `self.apply` or `key=`. One that is passed to a constructor counts only if that is seen to
    keep it. What a module stores after `__init__`, or is given by code other than a module's `__init__`, is left out.
    So is a parameter's default that all of the file's calls replace.

    ## Fix safety

    `lambda x: x` becomes `nn.Identity()`, which adds no key to checkpoints. That is safe, unless the file walks over
    modules' children, of which there is then one more, inspects the function or hands it on. There is no fix where the
    attribute is later given another function, which torch refuses in the place of a module. Other functions have no
    fix.
    """

    code = "TL103"
    help = "Use a method, a module, or a `functools.partial` of a module-level function"
    needs_modules = True
    severity = Severity.WARNING
    starts_from = selectors.nodes_of(cst.Module, cst.Lambda, cst.FunctionDef)

    def visit_Lambda(self, node: cst.Lambda) -> None:
        for kept in () if self._is_an_unused_default(node) else modules_keeping(self.model, node, ()):
            self._report(node, kept)

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        for kept in modules_keeping(self.model, node, [node]) if self._is_nested(node) else ():
            self._report(node, kept)

    def leave_Module(self, original_node: cst.Module) -> None:
        for made in self.model.analysis(ImportedValues).arrivals(frozenset({CLOSURE})):
            source = made.source.node
            function = source if isinstance(source, cst.Lambda) else function_defined_by(self.model, source)
            if isinstance(function, cst.Lambda) or (function and self._is_nested(function)):
                for kept in modules_keeping(self.model, made.start, [*flow_path(made)[1:], function]):
                    self._report(function, kept)

    def _is_an_unused_default(self, function: cst.Lambda) -> bool:
        """Whether it is a parameter's default, and all of this file's calls pass something else."""
        param, owner = self.tree.parent(function), self.tree.enclosing(function, cst.FunctionDef)
        if not isinstance(param, cst.Param) or owner is None:
            return False
        passed = [callee.argument_for(param, call) for call, callee in self.model.calls.callers(owner)]
        return bool(passed) and function not in passed

    def _is_nested(self, function: cst.FunctionDef) -> bool:
        home = self.model.file_of(function)
        return home.scopes.function_around(function) is not None and not home.classes.method(function)

    def _report(self, function: Function, kept: KeptClosure) -> None:
        init = kept.initialiser
        name = None if isinstance(function, cst.Lambda) else function.name
        is_in_place = self.tree.is_inside(function, kept.statement)
        fix = self.model.analysis(IdentityFixes).for_function(function) if is_in_place else None
        uses_self = self._uses_self(function, kept)
        # A table of lambdas is one mistake.
        if fix is None and (kept.statement, uses_self) in self._reported:
            return
        self._reported.add((kept.statement, uses_self))
        target = ".".join(filter(None, (init.self_name, kept.attribute)))
        holder = f"`{target}` holds {f'the nested function `{name.value}`' if name else 'a lambda'}"
        failure = f"so `{init.owner.short_name}` can't be pickled"
        if uses_self:
            message = f"{holder} that uses `{init.self_name}`, {failure}, and a copy still reads the original"
        else:
            message = f"{holder}, {failure}"
        kinds = (Copy.PICKLE, Copy.DEEP) if uses_self else (Copy.PICKLE,)
        copying = self.model.analysis(Copies).call_copying(init.owner, kinds)
        self.report(
            function if is_in_place else kept.statement,
            message,
            fix,
            *([] if is_in_place else [self.related(name or function, "it is defined here")]),
            *([self.related(copying, "the module is pickled or copied here")] if copying else []),
            severity=Severity.ERROR if copying else None,
        )

    def _uses_self(self, function: Function, kept: KeptClosure) -> bool:
        home = self.model.file_of(function)
        captured = filter(None, map(home.classes.class_of_self, home.tree.walk(function, cst.Name)))
        return not {cls.name for cls in captured}.isdisjoint(cls.name for cls in kept.initialiser.owner.mro)

    @cached_property
    def _reported(self) -> set[tuple[cst.CSTNode, bool]]:
        return set()
