import libcst as cst

from torchlint.authoring import Edit, Fix, Rule, Severity, selectors
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.summaries.parts import holds_instance
from torchlint.syntax import nodes

_PLAIN_DECORATORS = ("no_grad", "inference_mode", "override", "overrides", "final")
_RENAME = "Give a training routine another name, such as `fit`"


class TrainOverrideContract(Rule):
    """A `train` method that breaks `eval()`.

    ## Why it matters

    `Module.eval()` is `return self.train(False)`, and a parent's `train(mode)` calls that of each child. An override
    that can't take the mode, or a training loop that happens to be called `train`, makes both fail:

    ```text
    TypeError: Model.train() takes 1 positional argument but 2 were given
    ```

    That is an error when the file is seen to call `eval()` on the module or its parent, and a warning elsewhere. An
    override that returns nothing is a warning too. It fails in the common `model = Model().eval()`:

    ```text
    TypeError: 'NoneType' object is not callable
    ```

    ## Example

    ```python
    def train(self, mode=True):
        super().train(mode)
        self.backbone.eval()
    ```

    Use instead:

    ```python
    def train(self, mode=True):
        super().train(mode)
        self.backbone.eval()
        return self
    ```

    ## Not reported

    Classes that are not modules, such as trainers. A method that takes `*args`, and one that only raises.

    ## Fix safety

    Safe: the fix adds `return self` to a method that takes a `mode` or sets one. There is no fix for a wrong signature,
    or for a method that only shares the name, such as a training routine: that needs another name, which its callers
    must use too.
    """

    code = "TL508"
    help = "Take `mode=True`, pass it to `super().train(mode)`, and return `self`"
    needs_modules = True
    severity = Severity.WARNING
    starts_from = selectors.functions_named("train")

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        method = self.model.classes.method(node) if node.name.value == "train" else None
        if method is None or method.self_name is None or not method.owner.is_module:
            return
        decorators = (applied.decorator for applied in node.decorators)
        if any(nodes.last_name(getattr(name, "func", name)) not in _PLAIN_DECORATORS for name in decorators):
            return
        results = self.model.calls.returns(node)
        if not results:
            return
        name = f"{method.owner.short_name}.train"
        remedy = _RENAME if self._is_routine(node) else None
        if not _takes_mode(node):
            switch = self._eval_call(method.owner)
            self.report(
                node.name,
                f"`{name}` can't be called as `train(mode)`, so `eval()` fails",
                None,
                *([self.related(switch, "it is called here")] if switch else []),
                severity=Severity.ERROR if switch else None,
                help=remedy,
            )
        elif all(nodes.is_none(result) for result in results if result) and not self.model.calls.is_generator(node):
            self.report(
                node.name,
                f"`{name}` returns nothing, so `model.eval()` and `model.train()` give `None`",
                self._fix(node, method.self_name) if not remedy and self._is_plainly_an_override(node) else None,
                help=remedy or "End it with `return self`",
            )

    def _eval_call(self, cls: Class) -> cst.Attribute | None:
        """An `.eval()` of an instance, or of a module that holds one."""
        calls = (method for method in self.tree.attributes_named("eval") if self.tree.call_of(method))
        return next((method for method in calls if holds_instance(self.model, method.value, cls)), None)

    def _is_routine(self, node: cst.FunctionDef) -> bool:
        called = {nodes.last_name(call.func) for call in self.tree.walk(node.body, cst.Call)}
        return not called.isdisjoint({"backward", "step", "zero_grad", "fit"})

    def _is_plainly_an_override(self, node: cst.FunctionDef) -> bool:
        """It takes a mode, or sets one. Otherwise it may only share the name."""
        takes_mode = any(param.name.value == "mode" for param in nodes.positional_parameters(node))
        members = {member.attr.value for member in self.tree.walk(node.body, cst.Attribute)}
        return takes_mode or not members.isdisjoint({"train", "training", "eval"})

    def _fix(self, node: cst.FunctionDef, self_name: str) -> Fix | None:
        code = f"return {self_name}"
        edits: list[Edit | None] = [
            self.edit.replace(statement.value, self_name)
            if statement.value
            else self.edit.insert(self.tree.span(statement).start + len("return"), f" {self_name}")
            for statement in self.tree.walk(node.body, cst.Return, nested=False)
        ]
        last = nodes.statements(node.body)[-1]
        if self.model.cfg.graph(self.model.scopes.inside(node)).falls_off_end:
            edits.append(
                self.edit.replace(last, code)
                if isinstance(last, cst.Pass)
                else self.edit.statements.insert_after(last, code)
            )
        if (
            node.returns
            and nodes.is_none(node.returns.annotation)
            and (owner := self.tree.enclosing(node, cst.ClassDef))
        ):
            edits.append(self.edit.replace(node.returns.annotation, f'"{owner.name.value}"'))
        return Fix.safe(f"Return `{self_name}`", *filter(None, edits)) if all(edits) else None


def _takes_mode(node: cst.FunctionDef) -> bool:
    _, *positional = nodes.positional_parameters(node)
    has_place = bool(positional) or isinstance(node.params.star_arg, cst.Param)
    return has_place and all(param.default for param in (*positional[1:], *node.params.kwonly_params))
