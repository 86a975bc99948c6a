from functools import cached_property

import libcst as cst

from torchlint.api import Rule, Severity
from torchlint.knowledge.pickling import Copy
from torchlint_rules.pickling._copying import copying_call
from torchlint_rules.pickling._identity_fixes import IdentityFixes
from torchlint_rules.pickling._keeping import fate_of

_COPY_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__")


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
    keep it.

    ## Fix safety

    `lambda x: x` becomes `nn.Identity()`, which adds no key to checkpoints. That is safe, unless the file walks over
    modules' children, of which there is then one more, or inspects the function. There is no fix where the attribute is
    later given another function, which torch refuses in the place of a module. Other functions have no fix.
    """

    code = "TL103"
    help = "Use a method, a module, or a `functools.partial` of a module-level function"
    needs_modules = True
    severity = Severity.WARNING

    def visit_Lambda(self, node: cst.Lambda) -> None:
        self._check(node, node, "a lambda")

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        if self.model.scopes.function_around(node) and not self.model.classes.method(node):
            self._check(node, node.name, f"the nested function `{node.name.value}`")

    def _check(self, function: cst.Lambda | cst.FunctionDef, place: cst.CSTNode, subject: str) -> None:
        init = self.model.classes.method(self.model.scopes.function_around(function))
        if init is None or init.name != "__init__" or not init.owner.is_module or init.owner.defines(*_COPY_HOOKS):
            return
        stores = (self.tree.statement_of(store) for store in fate_of(self.model, function).stores)
        targets = (self._own_target(statement) for statement in stores if self.tree.is_inside(statement, init.node))
        target = next((each for each in targets if each and not self._is_overwritten(each)), None)
        if target is None:
            return
        holder = f"`{self.tree.text(target)}` holds {subject}"
        failure = f"so `{init.owner.short_name}` can't be pickled"
        if uses_self := any(map(self.model.classes.class_of_self, self.tree.walk(function, cst.Name))):
            message = f"{holder} that uses `{init.self_name}`, {failure}, and a copy still reads the original"
        else:
            message = f"{holder}, {failure}"
        statement = self.tree.statement_of(target)
        is_in_place = self.tree.is_inside(function, statement)
        fix = self.model.analysis(IdentityFixes).for_lambda(function) if isinstance(function, cst.Lambda) else None
        # A table of lambdas is one mistake.
        if fix is None and (target, uses_self) in self._reported:
            return
        self._reported.add((target, uses_self))
        copying = copying_call(self.model, init.owner, (Copy.PICKLE, Copy.DEEP) if uses_self else (Copy.PICKLE,))
        self.report(
            function if is_in_place else statement,
            message,
            fix,
            *([] if is_in_place else [self.related(place, "it is defined here")]),
            *([self.related(copying, "the module is pickled or copied here")] if copying else []),
            severity=Severity.ERROR if copying else None,
        )

    @cached_property
    def _reported(self) -> set[tuple[cst.Attribute, bool]]:
        return set()

    def _is_overwritten(self, target: cst.Attribute) -> bool:
        flow, binding = self.model.variables, self.model.scopes.binding_at(target)
        if binding is None or flow.uses(binding):
            return False
        return binding not in flow.at_end(binding.scope, binding.name).bindings

    def _own_target(self, statement: cst.CSTNode) -> cst.Attribute | None:
        """The `self.x` that a statement sets or adds to."""
        match statement:
            case cst.Assign(targets=[cst.AssignTarget(target=target), *_]) | cst.AnnAssign(target=target):
                pass
            case cst.Expr(value=cst.Call(func=cst.Attribute(value=target))):
                pass
            case _:
                return None
        target = target.value if isinstance(target, cst.Subscript) else target
        return target if isinstance(target, cst.Attribute) and self.model.classes.own_attribute(target) else None
