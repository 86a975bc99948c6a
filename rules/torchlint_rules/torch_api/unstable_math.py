from collections.abc import Sequence

import libcst as cst

from torchlint.api import CallSite, Fix, Rule, Severity, selectors
from torchlint.semantic.infer.nullness import Nullness
from torchlint.semantic.infer.values import Confidence
from torchlint.syntax import nodes
from torchlint_rules.torch_api._elements import Elements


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

    Python's and NumPy's functions; whole numbers, such as counts and positions, which lose nothing; a sum of
    exponentials from which the maximum was taken first.

    ## Fix safety

    Unsafe: the results are more accurate, and so not the same to the last bit. `log(1 + exp(x))` is better still as
    `F.softplus(x)`, which doesn't overflow. A sum whose `dim` may be None has no fix, since `logsumexp` refuses that.
    """

    code = "TL706"
    help = "Use `log1p`, `expm1` or `logsumexp`"
    severity = Severity.WARNING
    opt_in = True
    aliases = ("TOR106", "TOR107", "TOR108")
    starts_from = selectors.calls_named("log") | selectors.calls_named("exp").enclosing(cst.BinaryOperation)

    def visit_Call(self, node: cst.Call) -> None:
        match self._operand(node, "log") if len(node.args) < 2 else None:
            case cst.BinaryOperation(left=left, operator=cst.Add(), right=right):
                small = right if nodes.number_value(left) == 1 else left if nodes.number_value(right) == 1 else None
                if small and not self.model.analysis(Elements).are_whole(small):
                    self._report(node, "`log(1 + x)` rounds a small `x` away", node, "log1p", small)
            case cst.Call() as total if isinstance(power := self._operand(total, "sum"), cst.Call):
                exponent = self._operand(power, "exp") if len(power.args) < 2 else None
                if exponent and not self._is_shifted(exponent):
                    message = "`log(sum(exp(x)))` overflows for a large `x`"
                    self._report(node, message, power, "logsumexp", exponent, self._dimensions(total, power))

    def visit_BinaryOperation(self, node: cst.BinaryOperation) -> None:
        power = node.left
        if (
            isinstance(node.operator, cst.Subtract)
            and nodes.number_value(node.right) == 1
            and isinstance(power, cst.Call)
        ):
            exponent = self._operand(power, "exp") if len(power.args) < 2 else None
            if exponent and not self.model.analysis(Elements).are_whole(exponent):
                self._report(node, "`exp(x) - 1` loses the digits of a small `x`", power, "expm1", exponent)

    def _operand(self, node: cst.Call, function: str) -> cst.BaseExpression | None:
        """`x` in `torch.function(x, ...)` and in `x.function(...)`."""
        if call := self.model.call_to(node, f"torch.{function}"):
            return call.value("input", 0)
        if isinstance(node.func, cst.Attribute) and node.func.attr.value == function:
            return node.func.value if self.model.values.of(node.func.value).is_tensor(Confidence.LIKELY) else None
        return None

    def _is_shifted(self, exponent: cst.BaseExpression) -> bool:
        return any(
            isinstance(origin, cst.BinaryOperation)
            and isinstance(origin.operator, cst.Subtract)
            and self.model.flow.depends_on(origin.right, lambda part: nodes.last_name(part) in ("max", "amax"))
            for origin in self.model.origins(exponent)
        )

    def _dimensions(self, total: cst.Call, power: cst.Call) -> list[str] | None:
        """The arguments of the sum, if `logsumexp` takes them. It has no default dimension."""
        rest = [argument for argument in total.args if argument.value is not power]
        keywords = {argument.keyword.value for argument in rest if argument.keyword}
        dim = CallSite(total).value("dim", len(total.args) - len(rest))
        is_plain = keywords <= {"dim", "keepdim"} and not any(argument.star for argument in rest)
        if not is_plain or dim is None or not self._is_dimension(dim):
            return None
        return [self.edit.arguments.text(each, nodes.dotted(each.keyword)) for each in rest]

    def _is_dimension(self, dim: cst.BaseExpression) -> bool:
        """Whether it is seen not to be None, which `sum` takes for every dimension and `logsumexp` refuses."""
        for origin in self.model.origins(dim):
            bindings = self.model.bindings(origin)
            if params := [binding.node for binding in bindings if isinstance(binding.node, cst.Param)]:
                declared = (part for param in params for part in (param.default, param.annotation) if part)
                words = {name.value for part in declared for name in self.tree.walk(part, cst.Name)}
                is_optional = not words.isdisjoint({"None", "Optional"})
                if is_optional and not self.model.analysis(Nullness).is_set_at(nodes.dotted(dim) or "", dim):
                    return False
            elif not isinstance(origin, cst.Tuple | cst.List) and not self.model.analysis(Elements).are_whole(origin):
                return False
        return True

    def _report(
        self,
        node: cst.BaseExpression,
        message: str,
        pattern: cst.Call,
        stable: str,
        operand: cst.BaseExpression,
        rest: Sequence[str] | None = (),
    ) -> None:
        """The fix is a function or a method, as `pattern` is."""
        fix = None
        if rest is not None and not self.edit.has_comment(node):
            if not self.model.names.refers_to(pattern.func, "torch.log", "torch.exp"):
                text = f"{self.edit.atom_text(operand)}.{stable}({', '.join(rest)})"
                fix = Fix.unsafe(f"Use `{stable}`", self.edit.replace(node, text))
            elif function := self.edit.imports.respell(pattern.func, f"torch.{stable}"):
                text = f"{function.text}({', '.join((self.tree.text(operand), *rest))})"
                fix = Fix.unsafe(f"Use `{stable}`", self.edit.replace(node, text), *function.edits)
        self.report(node, message, fix, help=f"Use `torch.{stable}`")
