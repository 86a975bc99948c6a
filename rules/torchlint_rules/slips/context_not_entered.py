import libcst as cst

from torchlint.authoring import CallSite, Edit, Fix, Rule, Span, selectors
from torchlint.knowledge import effects
from torchlint.semantic.index.aliases import Aliases
from torchlint.semantic.infer.values import Primitive
from torchlint.semantic.resolve.functions import named_function
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree
from torchlint_rules.slips._discards import Discards

_CONTEXT_WORDS = frozenset(name.rpartition(".")[2] for name in effects.LAZY_CONTEXTS)


class ContextNotEntered(Rule):
    """A context manager such as `torch.no_grad()` that is made but never entered.

    ## Why it matters

    `torch.no_grad()` and `autocast(...)` act only inside `with`. As a statement they do nothing, and in
    `with a and b:` only `b` is entered. Nothing is raised: the code runs in full precision, or records a graph until:

    ```text
    torch.OutOfMemoryError: CUDA out of memory.
    ```

    `with torch.set_grad_enabled(False) and ...:` is worse: gradients stay off after the block.

    ## Example

    ```python
    with torch.no_grad() and torch.autocast("cuda"):
        scores = model(batch)
    ```

    Use instead:

    ```python
    with torch.no_grad(), torch.autocast("cuda"):
        scores = model(batch)
    ```

    ## Not reported

    `torch.set_grad_enabled(...)` as a statement, which acts at once; `with context or torch.no_grad():`; a context
    manager that is stored or passed on; and a call inside `pytest.raises`, `pytest.warns` or a short `try`.

    ## Fix safety

    The fix turns `and` into a comma. It is unsafe: the lost context starts to apply. A bare statement has no fix,
    because only its author knows where the block should end.
    """

    code = "TL403"
    help = "Enter it: put the code that it should cover in a `with` block"
    starts_from = selectors.nodes_of(cst.Expr, cst.With)

    def visit_Expr(self, node: cst.Expr) -> None:
        call = node.value
        if not isinstance(call, cst.Call):
            return
        if self.model.call_to(call, effects.LAZY_CONTEXTS):
            message = f"`{CallSite(call).name}(...)` is never entered, so it has no effect"
        elif self._returns_new_context(call):
            message = f"`{CallSite(call).name}(...)` returns a context manager that is never entered, and has no effect"
        else:
            return
        if not self.model.analysis(Discards).is_probe(node):
            self.report(call, message)

    def visit_With(self, node: cst.With) -> None:
        for item in node.items:
            links = _links(item.item)
            *earlier, last = _operands(item.item)
            lost = [operand for operand in earlier if self._is_context(operand) or self._is_one_beside(operand, last)]
            if lost:
                name = nodes.dotted(lost[0].func if isinstance(lost[0], cst.Call) else lost[0]) or "the first"
                self.report(
                    item.item,
                    f"`and` keeps only its last operand, so `{name}` is never entered",
                    self._with_commas(node, item, links) if len(lost) == len(links) else None,
                    help="Separate context managers with commas",
                )

    def _returns_new_context(self, call: cst.Call) -> bool:
        """Whether it calls a helper, in any file, that only ever ends with the likes of `return torch.no_grad()`."""
        callee = named_function(self.model, call.func) if self.model.may_be_among(call.func, _context_makers) else None
        if callee is None or getattr(callee.function, "decorators", None):
            return False
        file = self.model.file_of(callee.function)
        results = file.calls.returns(callee.function) if file.tree.nodes(cst.Return, callee.function) else []
        return bool(results) and all(file.call_to(result, effects.LAZY_CONTEXTS) for result in results)

    def _is_context(self, node: cst.BaseExpression) -> bool:
        return self.model.flow.only_comes_from(
            node, lambda source: bool(self.model.file_of(source.node).call_to(source.node, effects.CONTEXTS))
        )

    def _is_one_beside(self, operand: cst.BaseExpression, last: cst.BaseExpression) -> bool:
        """A call before a context is one too: were it a test, `with` would raise whenever it came out false."""
        is_call = isinstance(operand, cst.Call) and not self.model.call_to(operand, effects.QUERIES)
        return is_call and self._is_context(last) and Primitive.NUMBER not in self.model.values.of(operand)

    def _with_commas(self, block: cst.With, item: cst.WithItem, links: list[cst.BooleanOperation]) -> Fix | None:
        whole = self.tree.outer_span(item.item)
        # Only parentheses around all of a `with` statement's items may hold commas: elsewhere they make a tuple.
        outermost = len(block.items) == 1 and not item.asname and bool(item.item.lpar)
        if len(self.tree.source.slice(whole).splitlines()) == 1:
            edits = [Edit(whole, ", ".join(map(self.tree.outer_text, _operands(item.item))))]
        elif sum(len(link.lpar) for link in links) > outermost:
            return None
        else:
            edits = [edit for link in links for edit in self._comma_for(link)]
        return Fix.unsafe("Use a comma", *edits)

    def _comma_for(self, link: cst.BooleanOperation) -> list[Edit]:
        end, word = self.tree.outer_span(link.left).end, self.tree.span(link.operator)
        if not self.tree.source.slice(Span(end, word.start)).strip(" \t"):
            return [Edit(Span(end, word.end), ",")]
        has_space = self.tree.source.text[word.end] == " "
        return [self.edit.insert(end, ","), Edit(Span(word.start, word.end + has_space), "")]


def _context_makers(tree: SyntaxTree) -> list[str]:
    returned = (statement.value for statement in tree.nodes(cst.Return) if isinstance(statement.value, cst.Call))
    words = tree.derived(Aliases).spellings(_CONTEXT_WORDS)
    makers = (tree.enclosing(call, cst.FunctionDef) for call in returned if nodes.last_name(call.func) in words)
    return sorted({maker.name.value for maker in makers if maker})


def _links(node: cst.BaseExpression) -> list[cst.BooleanOperation]:
    if isinstance(node, cst.BooleanOperation) and isinstance(node.operator, cst.And):
        return [*_links(node.left), node, *_links(node.right)]
    return []


def _operands(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    if isinstance(node, cst.BooleanOperation) and isinstance(node.operator, cst.And):
        return _operands(node.left) + _operands(node.right)
    return [node]
