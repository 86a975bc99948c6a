import libcst as cst

from torchlint.api import Fix, Rule, selectors
from torchlint_rules.pickling._snapshots import LiveView, Snapshot, live_views


class BestStateNotCopied(Rule):
    """The "best" weights, kept without a copy.

    ## Why it matters

    `state_dict()` returns the model's own tensors, which training goes on changing in place. So what early stopping
    restores is the last epoch's weights, not the best one's. Nothing fails, and the reported score is not that of the
    saved model. `.copy()`, `dict(...)`, `copy.copy` and `.detach()` don't help: the tensors are still shared.

    ## Example

    ```python
    for epoch in range(epochs):
        score = run_epoch(model)
        if score > best_score:
            best_score, best_state = score, model.state_dict()
    model.load_state_dict(best_state)
    ```

    Use instead:

    ```python
    for epoch in range(epochs):
        score = run_epoch(model)
        if score > best_score:
            best_score, best_state = score, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_state)
    ```

    ## Not reported

    State that is cloned, or only saved or loaded in the same round. A loop that ends there, or that builds a new model
    for each round, as cross-validation does. `{key: value.cpu() ...}`, which copies on a GPU, though not on the CPU.

    ## Fix safety

    Unsafe: the results change, as they should, and it costs the memory of one more copy of the weights.
    """

    code = "TL104"
    help = "Keep `copy.deepcopy(model.state_dict())`"
    starts_from = selectors.nodes_of(cst.Assign, cst.AnnAssign).when(lambda model: model.tree.mentions("state_dict"))

    def visit_Assign(self, node: cst.Assign) -> None:
        target, value = node.targets[0].target, node.value
        if isinstance(target, cst.Tuple) and isinstance(value, cst.Tuple):
            for part, given in zip(target.elements, value.elements, strict=False):
                self._check(part.value, given.value)
        else:
            self._check(target, value)

    def visit_AnnAssign(self, node: cst.AnnAssign) -> None:
        if node.value:
            self._check(node.target, node.value)

    def _check(self, target: cst.BaseExpression, value: cst.BaseExpression) -> None:
        views = list(live_views(self.model, value))
        if not views or not Snapshot(self.model, target, views[0].source).comparisons:
            return
        views = [view for view in views if view.shares_storage(self.model)]
        if views and (read := Snapshot(self.model, target, views[0].source).later_read()):
            self.report(
                views[0].expression,
                f"`{self.tree.text(target)}` shares its tensors with `{self.tree.text(views[0].source)}`, "
                "so it ends up with the last weights, not the best",
                self._fix(views),
                *([] if read is target else [self.related(read, "it is read here, after more training")]),
            )

    def _fix(self, views: list[LiveView]) -> Fix | None:
        deepcopy = self.edit.imports.spell("copy.deepcopy", views[0].expression)
        if deepcopy is None:
            return None
        edits = list(deepcopy.edits)
        for view in views:
            if view.core is view.expression or self.edit.has_comment(view.expression):
                edits += self.edit.wrap(view.expression, f"{deepcopy.text}(", ")")
            else:
                edits.append(self.edit.replace(view.expression, f"{deepcopy.text}({self.tree.text(view.core)})"))
        return Fix.unsafe(f"Copy it with `{deepcopy.text}`", *edits)
