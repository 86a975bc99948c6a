from collections import defaultdict

import libcst as cst

from torchlint.authoring import Fix, Rule, selectors
from torchlint.semantic.dataflow.search import Place
from torchlint_rules.pickling._live_state import LiveView, StateStore, stores_of_live_state
from torchlint_rules.pickling._snapshots import Snapshot


class BestStateNotCopied(Rule):
    """The "best" weights, kept without a copy.

    ## Why it matters

    `state_dict()` returns the model's own tensors, which training goes on changing in place. So what early stopping
    restores is the last epoch's weights, not the best one's. Nothing fails, and the reported score is not that of the
    saved model. `.copy()`, `dict(...)`, `copy.copy` and `.detach()` don't help: the tensors are still shared.

    The state is followed through variables, containers and helpers, in any file of the project.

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
    starts_from = selectors.nodes_of(cst.Module)

    def visit_Module(self, node: cst.Module) -> None:
        stale: dict[cst.CSTNode, list[tuple[StateStore, cst.CSTNode]]] = defaultdict(list)
        for store in stores_of_live_state(self.model):
            if read := self._later_read(store):
                stale[store.target].append((store, read))
        values = {store.value for found in stale.values() for store, _ in found}
        reported: set[Place] = set()
        for found in stale.values():
            # One copy repairs all that the value is later assigned to.
            first = [pair for pair in found if values.isdisjoint(list(pair[0].value.trail())[1:])]
            if first and first[0][0].value not in reported:
                reported.add(first[0][0].value)
                self._report([store for store, _ in first], first[0][1])

    def _later_read(self, store: StateStore) -> cst.CSTNode | None:
        if store.value.frame is None and not self.tree.has(store.target):
            return None
        snapshot = Snapshot(self.model, store)
        read = snapshot.later_read()
        if read is None or not store.stays_live(self.model):
            return None
        is_found_in_its_own_file = snapshot.is_ranked_where_it_stands and store.view_in(self.model).core is None
        return None if is_found_in_its_own_file else read

    def _report(self, stores: list[StateStore], read: cst.CSTNode) -> None:
        views = {view.expression: view for view in (store.view_in(self.model) for store in stores)}
        expressions = self.tree.in_order(views)
        store = next(store for store in stores if store.view_in(self.model).expression is expressions[0])
        target, owner = (self.model.file_of(node).tree.text(node) for node in (store.target, store.owner))
        self.report(
            expressions[0],
            f"`{'.'.join(filter(None, (target, store.attribute)))}` shares its tensors with `{owner}`, "
            "so it ends up with the last weights, not the best",
            self._fix([views[expression] for expression in expressions]),
            *([] if read is store.target else [self.related(read, "it is read here, after more training")]),
        )

    def _fix(self, views: list[LiveView]) -> Fix | None:
        deepcopy = self.edit.imports.spell("copy.deepcopy", views[0].expression)
        if deepcopy is None:
            return None
        edits = list(deepcopy.edits)
        for expression, core in views:
            if core is None:
                return None
            if any(other is not expression and self.tree.is_inside(expression, other) for other, _ in views):
                continue
            if core is expression or self.edit.has_comment(expression):
                edits += self.edit.wrap(expression, f"{deepcopy.text}(", ")")
            else:
                edits.append(self.edit.replace(expression, f"{deepcopy.text}({self.tree.text(core)})"))
        return Fix.unsafe(f"Copy it with `{deepcopy.text}`", *edits)
