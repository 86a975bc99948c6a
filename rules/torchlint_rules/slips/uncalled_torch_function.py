import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, selectors
from torchlint.knowledge import effects
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes
from torchlint_rules.slips._discards import Discards
from torchlint_rules.slips._truth import QUERY_WORDS, is_tested, reaches_a_test, returned_queries, tested_imports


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

    A function that is passed on or stored, unless it is then tested and never called; real attributes such as
    `.training` and `.is_cuda`; `@torch.no_grad`; a test that a function exists before it is called; an attribute that
    is probed inside `try`; and the last line of a notebook cell.

    ## Fix safety

    The fix adds `()`. It is unsafe: another branch starts to run, or the statement starts to act.
    """

    code = "TL402"
    help = "Call it: add `()`"
    starts_from = (
        selectors.references_named(effects.QUERIES)
        | selectors.attributes(effects.TENSOR_QUERIES)
        | selectors.nodes_of(cst.Expr)
        | selectors.calls_to_other_files()
        | tested_imports
    )

    def visit_Attribute(self, node: cst.Attribute) -> None:
        self._check_test(node)

    def visit_Name(self, node: cst.Name) -> None:
        self._check_test(node)

    def visit_Call(self, node: cst.Call) -> None:
        starts = returned_queries(self.model, node)
        if any(reaches_a_test(self.model, start) for start in starts):
            message = f"`{CallSite(node).name}(...)` returns a function of torch's uncalled, so it is always true"
            self.report(node, message, help="Add `()` where it is returned")

    def visit_Expr(self, node: cst.Expr) -> None:
        named = node.value
        if not isinstance(named, cst.Attribute):
            return
        if not (self._is_command_method(named) or self.model.names.qualified(named) in effects.COMMANDS):
            return
        discards = self.model.analysis(Discards)
        if not discards.is_probe(node) and not discards.is_displayed(node):
            self._report(named, "so this statement does nothing")

    def _check_test(self, node: cst.Name | cst.Attribute) -> None:
        if self.tree.call_of(node) or not self.model.scopes.is_read(node):
            return
        if self._is_compared_with_twin(node):
            self._report(node, "so two functions are compared, which always differ")
        elif is_tested(self.model, node):
            if self._is_query(node) and not self._guards_a_call(node):
                is_compared = isinstance(self.tree.parent(node), cst.Comparison | cst.ComparisonTarget)
                self._report(node, "so the function itself is compared" if is_compared else "so it is always true")
        elif self._names_a_query(node) and reaches_a_test(self.model, Place(node)):
            self._report(node, "so a later test sees the function itself, and always goes the same way")

    def _is_compared_with_twin(self, node: cst.Name | cst.Attribute) -> bool:
        """`first.numel == second.numel`, where either is a tensor."""
        parent = self.tree.parent(node)
        whole = self.tree.parent(parent) if isinstance(parent, cst.ComparisonTarget) else parent
        match whole:
            case cst.Comparison(left=cst.Attribute() as left, comparisons=[link]):
                right = link.comparator
                if isinstance(right, cst.Attribute) and left.attr.value == right.attr.value in effects.TENSOR_QUERIES:
                    return any(self._is_query(side) or self._is_state_entry(side.value) for side in (left, right))
        return False

    def _is_state_entry(self, node: cst.BaseExpression) -> bool:
        holders = (place.node for place in self.model.flow.backward(node) if len(place.path) == 1)
        return any(isinstance(call, cst.Call) and nodes.last_name(call.func) == "state_dict" for call in holders)

    def _names_a_query(self, node: cst.Name | cst.Attribute) -> bool:
        """By its own name, and not through a variable, which is followed from where it is assigned."""
        if (QUERY_WORDS | effects.TENSOR_QUERIES).isdisjoint(self.model.names.last_parts(node)):
            return False
        return not any(binding.assigned for binding in self.model.bindings(node)) and self._is_query(node)

    def _is_query(self, node: cst.Name | cst.Attribute) -> bool:
        if isinstance(node, cst.Attribute) and node.attr.value in effects.TENSOR_QUERIES:
            return self.model.values.of(node.value).is_tensor()
        return self.model.names.qualified(node) in effects.QUERIES

    def _is_command_method(self, node: cst.Attribute) -> bool:
        if node.attr.value not in effects.COMMAND_METHODS or not self.model.uses_torch:
            return False
        is_imported = any(binding.kind is BindingKind.IMPORT for binding in self.model.bindings(node.value))
        return not is_imported and not self.model.values.of(node).is_just(
            Primitive.NUMBER, Primitive.STRING, Primitive.NONE
        )

    def _guards_a_call(self, node: cst.Name | cst.Attribute) -> bool:
        """Whether it is a variable that may be None, or `f and f()`: a test that the function is there."""
        given = [binding.assigned for binding in self.model.bindings(node)]
        if any(map(nodes.is_none, (*given, *self.model.origins(node)))):
            return True
        statement, name = self.tree.statement_of(node), nodes.dotted(node)
        return bool(name) and any(nodes.dotted(call.func) == name for call in self.tree.walk(statement, cst.Call))

    def _report(self, node: cst.Name | cst.Attribute, consequence: str) -> None:
        name = nodes.dotted(node) or f".{nodes.last_name(node)}"
        fix = Fix.unsafe("Call it", self.edit.insert(self.tree.span(node).end, "()"))
        self.report(node, f"`{name}` is not called, {consequence}", fix)
