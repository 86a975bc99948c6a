import libcst as cst

from torchlint.authoring import CallSite, Rule, selectors
from torchlint.syntax import nodes
from torchlint_rules.slips._copies import copy_behind
from torchlint_rules.slips._discards import Discards


class WriteToIndexedCopy(Rule):
    """A write to the copy that indexing with a mask or a list makes.

    ## Why it matters

    A slice or an integer gives a view of a tensor. A mask, a list or a tensor of positions gives a copy. A second
    index, or an in-place method, then changes that copy, which is dropped at once. Nothing is raised, and the tensor is
    as it was.

    ## Example

    ```python
    boxes[scores < 0.5][:, 2:] = 0
    weights[weights < 0].zero_()
    ```

    Use instead:

    ```python
    boxes[scores < 0.5, 2:] = 0
    weights[weights < 0] = 0
    ```

    ## Not reported

    A first index that is a slice, an integer or of unknown kind; a copy that is kept in a variable; and dicts, lists
    and NumPy arrays.

    ## Fix safety

    There is no fix: how two indices combine into one depends on the shapes.
    """

    code = "TL407"
    help = "Assign through one index, as in `t[mask, 0] = value`"
    starts_from = selectors.nodes_of(cst.Subscript, cst.Expr) | selectors.attribute_stores("data")

    def visit_Subscript(self, node: cst.Subscript) -> None:
        self._check_target(node)

    def visit_Attribute(self, node: cst.Attribute) -> None:
        self._check_target(node)

    def visit_Expr(self, node: cst.Expr) -> None:
        call = node.value
        if not isinstance(call, cst.Call) or not any(map(_is_in_place, self.model.names.last_parts(call.func))):
            return
        if self.model.analysis(Discards).is_probe(node):
            return
        if (self.model.names.qualified(call.func) or "").startswith("torch."):
            self._check(call, CallSite(call).value("tensor", 0))
        elif isinstance(call.func, cst.Attribute):
            self._check(call, call.func.value)

    def _check_target(self, target: cst.Subscript | cst.Attribute) -> None:
        is_numbers = isinstance(target, cst.Subscript) or target.attr.value == "data"
        if is_numbers and self.tree.is_target(target) and self._assigns(self.tree.statement_of(target)):
            self._check(target, target.value)

    def _assigns(self, statement: cst.CSTNode) -> bool:
        return isinstance(statement, cst.Assign | cst.AugAssign | cst.AnnAssign) and statement.value is not None

    def _check(self, write: cst.BaseExpression, written: cst.BaseExpression | None) -> None:
        if written and (copy := copy_behind(self.model, written)):
            name = f"`{dotted}`" if (dotted := nodes.dotted(copy.value)) else "the tensor"
            self.report(write, f"Indexing with a mask or a list makes a copy, so this write never reaches {name}")


def _is_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")
