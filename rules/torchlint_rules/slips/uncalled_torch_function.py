import libcst as cst

from torchlint.api import Fix, Rule, selectors
from torchlint.knowledge import effects
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes
from torchlint_rules.slips._booleans import Booleans
from torchlint_rules.slips._discards import Discards


class UncalledTorchFunction(Rule):
    """A function of torch's that is named but not called.

    ## Why it matters

    A function is always true, so `if torch.cuda.is_available:` picks the GPU on every machine, and fails later with:

    ```text
    AssertionError: Torch not compiled with CUDA enabled
    ```

    A statement such as `model.eval` or `optimizer.step` does nothing and raises nothing: dropout stays on, or the model
    never learns.

    ## Example

    ```python
    device = "cuda" if torch.cuda.is_available else "cpu"
    model.eval
    ```

    Use instead:

    ```python
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.eval()
    ```

    ## Not reported

    A function that is passed on or stored, real attributes such as `.training` and `.is_cuda`, `@torch.no_grad`, a test
    that a function exists before it is called, an attribute that is probed inside `try`, and the last line of a
    notebook cell.

    ## Fix safety

    The fix adds `()`. It is unsafe: another branch starts to run, or the statement starts to act.
    """

    code = "TL402"
    help = "Call it: add `()`"
    starts_from = (
        selectors.references_named(effects.QUERIES)
        | selectors.attributes(effects.TENSOR_QUERIES)
        | selectors.nodes_of(cst.Expr)
    )

    def visit_Attribute(self, node: cst.Attribute) -> None:
        self._check_test(node)

    def visit_Name(self, node: cst.Name) -> None:
        self._check_test(node)

    def visit_Expr(self, node: cst.Expr) -> None:
        named = node.value
        if not isinstance(named, cst.Attribute):
            return
        if not (self._is_command_method(named) or self.model.names.qualified(named) in effects.COMMANDS):
            return
        if not self.model.analysis(Discards).is_probe(node) and not self.model.analysis(Discards).is_displayed(node):
            self._report(named, "so this statement does nothing")

    def _check_test(self, node: cst.Name | cst.Attribute) -> None:
        if not self.model.analysis(Booleans).is_tested(node) or not self._is_query(node) or self._guards_a_call(node):
            return
        is_compared = isinstance(self.tree.parent(node), cst.Comparison | cst.ComparisonTarget)
        self._report(node, "so the function itself is compared" if is_compared else "so it is always true")

    def _is_query(self, node: cst.Name | cst.Attribute) -> bool:
        if isinstance(node, cst.Attribute) and node.attr.value in effects.TENSOR_QUERIES:
            return self.model.values.of(node.value).is_tensor()
        return self.model.names.qualified(node) in effects.QUERIES

    def _is_command_method(self, node: cst.Attribute) -> bool:
        if node.attr.value not in effects.COMMAND_METHODS or not self.model.uses_torch:
            return False
        is_imported = any(each.kind is BindingKind.IMPORT for each in self.model.bindings(node.value))
        return not is_imported and not self.model.values.of(node).is_just(
            Primitive.NUMBER, Primitive.STRING, Primitive.NONE
        )

    def _guards_a_call(self, node: cst.Name | cst.Attribute) -> bool:
        """Whether it is a variable that may be None, or `f and f()`: a test that the function is there."""
        if isinstance(node, cst.Name) and len(self.model.bindings(node)) > 1:
            return True
        statement, name = self.tree.statement_of(node), nodes.dotted(node)
        return bool(name) and any(nodes.dotted(call.func) == name for call in self.tree.walk(statement, cst.Call))

    def _report(self, node: cst.Name | cst.Attribute, consequence: str) -> None:
        name = nodes.dotted(node) or f".{nodes.last_name(node)}"
        fix = Fix.unsafe("Call it", self.edit.insert(self.tree.span(node).end, "()"))
        self.report(node, f"`{name}` is not called, {consequence}", fix)
