from collections.abc import Sequence

import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity, selectors
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.nullness import Nullness
from torchlint.semantic.infer.values import Confidence
from torchlint.syntax import nodes
from torchlint_rules.torch_api._elements import are_whole


class UnstableMath(Rule):
    """`log(1 + x)`, `exp(x) - 1` or `log(sum(exp(x)))` of a tensor, written out.

    ## Why it matters

    Adding 1 rounds a small `x` away: in float32 `log(1 + 1e-8)` is 0, and in bfloat16 so is `log(1 + 0.003)`.
    `exp(x) - 1` loses the same digits. `exp` overflows from 89 in float32 and from 12 in float16, so the sum becomes
    `inf` and the gradient `nan`. There is no error, only a wrong number.

    The rule can't tell how small or large `x` gets. In most released code the loss is far too slight to matter, which
    is why it is opt-in.

    ## Example

    ```python
    loss = torch.log(torch.exp(scores).sum(dim=1)) - torch.log(1 + margin)
    ```

    Use instead:

    ```python
    loss = torch.logsumexp(scores, dim=1) - torch.log1p(margin)
    ```

    ## Not reported

    Python's and NumPy's functions; whole numbers, such as counts and positions, which lose nothing; a `1 + x`
    that is kept for other arithmetic too; a sum of exponentials from which the maximum was taken first.

    ## Fix safety

    Unsafe: the results are more accurate, and so not the same to the last bit. `log(1 + exp(x))` is better still as
    `F.softplus(x)`, which doesn't overflow. A sum whose `dim` may be None has no fix, since `logsumexp` refuses that.
    Nor has a formula whose parts stand in several statements.
    """

    code = "TL706"
    help = "Use `log1p`, `expm1` or `logsumexp`"
    severity = Severity.WARNING
    opt_in = True
    aliases = ("TOR106", "TOR107", "TOR108")
    starts_from = selectors.calls_named("log") | selectors.nodes_of(cst.BinaryOperation)

    def visit_Call(self, node: cst.Call) -> None:
        argument = self._operand(Place(node), "log") if len(node.args) < 2 else None
        made = argument and self._made(argument)
        if made is None:
            return
        if isinstance(total := made.node, cst.BinaryOperation) and isinstance(total.operator, cst.Add):
            left, right = made.then(total.left), made.then(total.right)
            small = right if self._is_one(left) else left if self._is_one(right) else None
            if small and not are_whole(self.model, small) and not self._has_other_uses(made):
                is_written_out = nodes.number_value(total.left if small is right else total.right) == 1
                message = "`log(1 + x)` rounds a small `x` away"
                self._report(node, message, node, "log1p", small, () if is_written_out else None)
        elif (terms := self._operand(made, "sum")) and (found := self._exponential(terms)):
            power, exponent = found
            if isinstance(total, cst.Call) and not self._is_shifted(exponent):
                rest = self._dimensions(total, power) if self._is_written_in(exponent, node) else None
                self._report(node, "`log(sum(exp(x)))` overflows for a large `x`", power, "logsumexp", exponent, rest)

    def visit_BinaryOperation(self, node: cst.BinaryOperation) -> None:
        if not isinstance(node.operator, cst.Subtract) or not self._is_one(Place(node.right)):
            return
        if (found := self._exponential(Place(node.left))) and not are_whole(self.model, found[1]):
            rest = () if nodes.number_value(node.right) else None
            self._report(node, "`exp(x) - 1` loses the digits of a small `x`", found[0], "expm1", found[1], rest)

    def _made(self, place: Place) -> Place | None:
        """The one expression, in any file, that makes a value."""
        source, *others = self.model.flow.sources(place, fields=False)
        return None if others else source

    def _has_other_uses(self, total: Place) -> bool:
        """A sum that goes into other arithmetic too is a quantity of its own, such as a smoothed count."""
        file = self.model.file_of(total.node)
        uses = (use for binding in file.scopes.bound_from(total.node) for use in file.variables.uses(binding))
        return any(isinstance(file.tree.parent(use), cst.BinaryOperation) for use in uses)

    def _is_one(self, place: Place) -> bool:
        """An attribute that starts as 1 is a setting, and no part of the formula."""
        number = self.model.flow.literal(place, fields=False)
        return number == 1 and number is not True

    def _operand(self, place: Place, function: str) -> Place | None:
        """`x` in `torch.function(x, ...)` and in `x.function(...)`."""
        node, file = place.node, self.model.file_of(place.node)
        if call := file.call_to(node, f"torch.{function}"):
            operand = call.value("input", 0)
            return place.then(operand) if operand else None
        if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) and node.func.attr.value == function:
            is_tensor = file.values.of(node.func.value, place.frame).is_tensor(Confidence.LIKELY)
            return place.then(node.func.value) if is_tensor else None
        return None

    def _exponential(self, place: Place) -> tuple[cst.Call, Place] | None:
        """The call to `exp` that makes a value, and its exponent."""
        made = self._made(place)
        if made is None or not isinstance(made.node, cst.Call) or len(made.node.args) > 1:
            return None
        exponent = self._operand(made, "exp")
        return (made.node, exponent) if exponent else None

    def _is_shifted(self, exponent: Place) -> bool:
        for made in (source.node for source in self.model.flow.sources(exponent)):
            if isinstance(made, cst.BinaryOperation) and isinstance(made.operator, cst.Subtract):
                flow = self.model.file_of(made).flow
                if flow.depends_on(made.right, lambda part: nodes.last_name(part) in ("max", "amax")):
                    return True
        return False

    def _is_written_in(self, operand: Place, formula: cst.BaseExpression) -> bool:
        """Whether the formula leads to its operand through no variable, helper or container."""
        return all(
            not place.frame
            and self.tree.is_inside(place.node, formula)
            and (place is operand or isinstance(place.node, cst.Call | cst.BinaryOperation))
            for place in operand.trail()
        )

    def _dimensions(self, total: cst.Call, power: cst.Call) -> list[str] | None:
        """The arguments of the sum, if `logsumexp` takes them. It has no default dimension."""
        rest = [argument for argument in total.args if argument.value is not power]
        keywords = {argument.keyword.value for argument in rest if argument.keyword}
        dim = CallSite(total).value("dim", len(total.args) - len(rest))
        is_plain = keywords <= {"dim", "keepdim"} and not any(argument.star for argument in rest)
        if not is_plain or dim is None or not self._is_dimension(dim):
            return None
        return [self.edit.arguments.text(argument, nodes.dotted(argument.keyword)) for argument in rest]

    def _is_dimension(self, dim: cst.BaseExpression) -> bool:
        """Whether it is seen not to be None, which `sum` takes for every dimension and `logsumexp` refuses."""
        for source in self.model.flow.sources(dim):
            file = self.model.file_of(source.node)
            if params := [
                binding.node for binding in file.bindings(source.node) if isinstance(binding.node, cst.Param)
            ]:
                declared = (part for param in params for part in (param.default, param.annotation) if part)
                words = {name.value for part in declared for name in file.tree.walk(part, cst.Name)}
                is_optional = not words.isdisjoint({"None", "Optional"})
                if is_optional and not self.model.analysis(Nullness).is_set_at(nodes.dotted(dim) or "", dim):
                    return False
            elif not isinstance(source.node, cst.Tuple | cst.List) and not are_whole(self.model, source):
                return False
        return True

    def _report(
        self,
        node: cst.BaseExpression,
        message: str,
        pattern: cst.Call,
        stable: str,
        operand: Place,
        rest: Sequence[str] | None = (),
    ) -> None:
        """The fix is a function or a method, as `pattern` is."""
        fix = None
        if rest is not None and self._is_written_in(operand, node) and not self.edit.has_comment(node):
            if not self.model.names.refers_to(pattern.func, "torch.log", "torch.exp"):
                text = f"{self.edit.atom_text(operand.node)}.{stable}({', '.join(rest)})"
                fix = Fix.unsafe(f"Use `{stable}`", self.edit.replace(node, text))
            elif function := self.edit.imports.respell(pattern.func, f"torch.{stable}"):
                text = f"{function.text}({', '.join((self.tree.text(operand.node), *rest))})"
                fix = Fix.unsafe(f"Use `{stable}`", self.edit.replace(node, text), *function.edits)
        self.report(node, message, fix, help=f"Use `torch.{stable}`")
