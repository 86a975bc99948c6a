from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import Fix, Rule, Severity, selectors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Constant

_NORMAL = names("randn randn_like", "torch.")
_KEEP_VALUES = names("cpu cuda double float half item reshape squeeze to type_as unsqueeze view")
_ORDERINGS = (cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual)


class NormalNoiseAsProbability(Rule):
    """Noise from `torch.randn` that is compared with a probability, where `torch.rand` is meant.

    ## Why it matters

    `rand` is uniform between 0 and 1, so `rand(...) < p` holds with probability `p`. `randn` is normal, so
    `randn(...) < 0.1` holds 54% of the time, and no `p` between 0 and 1 gives less than half. A dropout or a mask then
    has the wrong rate, and nothing fails.

    ## Example

    ```python
    dropped = torch.randn_like(x) < self.rate
    ```

    Use instead:

    ```python
    dropped = torch.rand_like(x) < self.rate
    ```

    ## Not reported

    A comparison with 0, or with any number that is no probability; noise that is also used for something else; tests,
    where any mask will do.

    ## Fix safety

    The fix draws with `rand`. It is unsafe, because the rate changes: a model may have been tuned to the wrong one.
    """

    code = "TL420"
    help = "Draw with `torch.rand`, which is uniform between 0 and 1"
    severity = Severity.WARNING
    starts_from = selectors.calls_to(_NORMAL)

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _NORMAL)
        if call is None or not (bounds := self._bounds(node)) or self._is_in_a_test(node):
            return
        bound = self.model.file_of(bounds[0].node).tree.text(bounds[0].node)
        uniform = self.edit.imports.respell(node.func, call.qualified.replace("randn", "rand"))
        fix = uniform and Fix.unsafe(
            f"Draw with `{uniform.text}`", self.edit.replace(node.func, uniform.text), *uniform.edits
        )
        self.report(
            node, f"`{call.name}` is normal and not uniform, so `{bound}` is not the chance that this gives", fix
        )

    def _bounds(self, noise: cst.Call) -> list[Place]:
        """The probabilities that the noise is compared with. Empty if it has any other use."""
        bounds, search = [], self.model.flow.forward(noise, through=self._keeping_values)
        for place in search:
            user = self.model.file_of(place.node).tree.parent(place.node)
            if place.path or self.model.flow.goes_on(place.node) or any(self._keeping_values(place)):
                continue
            test = self.model.file_of(place.node).tree.parent(user) if isinstance(user, cst.ComparisonTarget) else user
            if not isinstance(test, cst.Comparison) or len(test.comparisons) > 1:
                return []
            bound = place.then(test.comparisons[0].comparator if test is user else test.left)
            if not isinstance(test.comparisons[0].operator, _ORDERINGS) or not self._may_be_probability(bound):
                return []
            bounds.append(bound)
        return bounds if search.is_complete else []

    def _keeping_values(self, place: Place) -> Iterator[cst.BaseExpression]:
        tree = self.model.file_of(place.node).tree
        user, method = tree.parent(place.node), tree.method_call_on(place.node)
        if method and method[0] in _KEEP_VALUES and not place.path:
            yield method[1]
        elif isinstance(user, cst.Subscript) and user.value is place.node and not place.path:
            yield user

    def _may_be_probability(self, bound: Place) -> bool:
        file = self.model.file_of(bound.node)
        values = file.values.of(bound.node, bound.frame)
        if any(isinstance(known.value, str) or not 0 < known.value < 1 for known in values.of_kind(Constant)):
            return False
        return not isinstance(bound.node, cst.UnaryOperation) and not (values.tensor and values.tensor.is_fresh)

    def _is_in_a_test(self, node: cst.Call) -> bool:
        functions = (outer for outer in self.tree.ancestors(node) if isinstance(outer, cst.FunctionDef))
        return self.model.is_a_test or any(function.name.value.startswith("test") for function in functions)
