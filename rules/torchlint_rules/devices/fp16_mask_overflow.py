import math

import libcst as cst

from torchlint.api import CallSite, Fix, Rule, Severity, selectors
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes
from torchlint_rules.devices._precision import Precision

_LARGEST_HALF = 65504
_FUNCTIONS = {"torch.full_like": ("fill_value", 1), "torch.masked_fill": ("value", 2)}
_METHODS = {"masked_fill": ("value", 1), "masked_fill_": ("value", 1), "new_full": ("fill_value", 1)}


class Fp16MaskOverflow(Rule):
    """A fill value, such as `-1e9`, that float16 can't hold.

    ## Why it matters

    The largest float16 is 65504. A model that masks with more works in float32 and bfloat16, and fails after `.half()`
    or under float16 autocast:

    ```text
    RuntimeError: value cannot be converted to type c10::Half without overflow
    ```

    The rule is opt-in, because many models never run in float16.

    ## Example

    ```python
    scores = scores.masked_fill(padding, -1e9)
    ```

    Use instead:

    ```python
    scores = scores.masked_fill(padding, torch.finfo(scores.dtype).min)
    ```

    ## Not reported

    Infinity, values that fit such as `-1e4`, a tensor that was cast with `.float()` or given a wide dtype, code under a
    test of the dtype, and code outside a module.

    ## Fix safety

    The fix takes the limit of the tensor's own dtype. It is unsafe: the sum of two such masks overflows to infinity,
    and TorchScript can't compile `torch.finfo`. A file that scripts anything gets no fix.
    """

    code = "TL204"
    help = "Take the limit from the dtype, as in `torch.finfo(x.dtype).min`"
    needs_modules = True
    severity = Severity.WARNING
    opt_in = True
    starts_from = selectors.calls_to(_FUNCTIONS) | selectors.method_calls(_METHODS)

    def visit_Call(self, node: cst.Call) -> None:
        if call := self.model.call_to(node, _FUNCTIONS):
            self._check(call, call.value("input", 0), call.value(*_FUNCTIONS[call.qualified]))
        elif isinstance(node.func, cst.Attribute) and (slot := _METHODS.get(node.func.attr.value)):
            self._check(CallSite(node), node.func.value, CallSite(node).value(*slot))

    def _check(self, call: CallSite, tensor: cst.BaseExpression | None, fill: cst.BaseExpression | None) -> None:
        precision = self.model.analysis(Precision)
        value = precision.constant(fill) if fill else None
        if tensor is None or fill is None or value is None or not _LARGEST_HALF < abs(value) < math.inf:
            return
        if not (self.model.classes.module_method_around(fill) or self.model.calls.in_forward(fill)):
            return
        dtype = call.value("dtype")
        if call.has_star_kwargs or (precision.is_other_than_half(dtype) if dtype else precision.is_never_half(tensor)):
            return
        # A large positive integer is mostly a position or an id, in a tensor of integers.
        if (value > 0 and isinstance(fill, cst.Integer)) or self.model.calls.is_always_guarded(fill, self._tests_dtype):
            return
        message = f"{value:g} is too large for float16, so this fails in half precision"
        self.report(fill, message, self._fix(fill, dtype, tensor, "min" if value < 0 else "max"))

    def _tests_dtype(self, condition: Condition) -> bool:
        return self.model.flow.depends_on(
            condition.test, lambda part: self.model.values.of(part).is_just(Primitive.DTYPE)
        )

    def _fix(
        self, fill: cst.BaseExpression, dtype: cst.BaseExpression | None, tensor: cst.BaseExpression, limit: str
    ) -> Fix | None:
        finfo = self.edit.imports.spell("torch.finfo", fill)
        variable = self.model.analysis(Precision).same_dtype_variable(tensor)
        source = nodes.dotted(dtype) if dtype else variable and f"{self.tree.text(variable)}.dtype"
        is_scripted = any(map(self.tree.mentions, ("script", "script_method", "script_if_tracing", "ScriptModule")))
        if finfo is None or not source or is_scripted or self.edit.has_comment(fill):
            return None
        text = f"{finfo.text}({source}).{limit}"
        return Fix.unsafe(f"Use `{text}`", *finfo.edits, self.edit.replace(fill, text))
