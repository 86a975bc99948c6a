import libcst as cst

from torchlint.authoring import Fix, Rule, selectors
from torchlint.knowledge import frameworks
from torchlint.knowledge.frameworks import LIGHTNING
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import method_of
from torchlint.syntax import nodes
from torchlint_rules.training._autograd import Autograd, Provenance

_HOOKS = [name for name, hook in LIGHTNING.hooks.items() if hook.returns_loss]
_SIGNS_OF_MANUAL_WORK = (frameworks.AUTOMATIC_OPTIMISATION, LIGHTNING.backward_method or "", "backward")


class StepReturnsNoLoss(Rule):
    """A Lightning `training_step` that never returns its loss.

    ## Why it matters

    Lightning runs the backward pass from what the step returns, and takes None to mean that the batch is to be skipped.
    The progress bar moves and the loss is logged, but no weight ever changes.

    ## Example

    ```python
    class Regression(lightning.LightningModule):
        def training_step(self, batch):
            loss = torch.nn.functional.mse_loss(self(batch[0]), batch[1])
            self.log("loss", loss)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)
    ```

    Use instead:

    ```python
    class Regression(lightning.LightningModule):
        def training_step(self, batch):
            loss = torch.nn.functional.mse_loss(self(batch[0]), batch[1])
            self.log("loss", loss)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)
    ```

    ## Not reported

    A class that sets `automatic_optimization`, runs a backward pass itself or has no optimizer. A step that returns a
    value on some path, does nothing, or is overridden in its file.

    ## Fix safety

    The fix returns the loss, if one variable is plainly that. It is unsafe, since the model starts to learn.
    """

    code = "TL808"
    help = "Return the loss, or set `self.automatic_optimization = False` and step by hand"
    starts_from = selectors.functions_named(_HOOKS)

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        method = self.model.classes.method(node) if node.name.value in _HOOKS else None
        if method is None or not any(map(LIGHTNING.is_hook_owner, method.owner.outside_bases)):
            return
        results = self.model.calls.returns(node)
        if not results or any(value and not nodes.is_none(value) for value in results):
            return
        if self.tree.nodes(cst.Call, node.body) and not node.decorators and self._is_optimised(method.owner, node):
            self.report(
                node.name,
                f"`{node.name.value}` returns no loss, so Lightning skips every batch and the model never learns",
                self._fix(node),
            )

    def _is_optimised(self, cls: Class, step: cst.FunctionDef) -> bool:
        """Whether Lightning is left to run the backward pass and step an optimizer."""
        subclasses = list(self.model.classes.subclasses(cls))
        if any(step.name.value in subclass.members for subclass in subclasses):
            return False
        if self.tree.mentions(frameworks.AUTOMATIC_OPTIMISATION):
            return False
        for home, definition in self.model.class_sources(cls):
            if any(home.tree.named(name, definition) for name in _SIGNS_OF_MANUAL_WORK):
                return False
        configure = method_of(self.model, cls, "configure_optimizers")
        results = self.model.file_of(configure.function).calls.returns(configure.function) if configure else []
        return any(value and not nodes.is_none(value) and getattr(value, "elements", True) for value in results)

    def _fix(self, step: cst.FunctionDef) -> Fix | None:
        autograd = self.model.analysis(Autograd)
        losses = [
            binding
            for bindings in self.model.scopes.inside(step).bindings.values()
            for binding in bindings
            if binding.assigned and autograd.provenance(Place(binding.assigned)) is Provenance.LOSS
        ]
        names = {loss.name for loss in losses}
        if len(names) != 1 or self.tree.nodes(cst.Return, step):
            return None
        (name,) = names
        final = self.model.variables.at_end(self.model.scopes.inside(step), name)
        if not final.complete or not all(binding in losses for binding in final.bindings):
            return None
        edit = self.edit.statements.insert_after(nodes.statements(step.body)[-1], f"return {name}")
        return Fix.unsafe(f"Return `{name}`", edit) if edit else None
