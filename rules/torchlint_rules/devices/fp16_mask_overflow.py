import math
from functools import partial
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, SemanticModel, Severity, selectors
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes
from torchlint_rules.devices._helpers import Helpers
from torchlint_rules.devices._precision import Precision

_LARGEST_HALF = 65504
_FUNCTIONS = {"torch.full_like": ("fill_value", 1), "torch.masked_fill": ("value", 2)}
_METHODS = {"masked_fill": ("value", 1), "masked_fill_": ("value", 1), "new_full": ("fill_value", 1)}


class _Overflow(NamedTuple):
    tensor: cst.BaseExpression
    fill: cst.BaseExpression
    dtype: cst.BaseExpression | None
    value: float


class Fp16MaskOverflow(Rule):
    """A fill value, such as `-1e9`, that float16 can't hold.

    ## Why it matters

    The largest float16 is 65504. A model that masks with more works in float32 and bfloat16, and fails after `.half()`
    or under float16 autocast:

    ```text
    RuntimeError: value cannot be converted to type c10::Half without overflow
    ```

    The rule is opt-in, because many models never run in float16. A fill in a helper in another file is reported at the
    call.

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
    starts_from = selectors.calls_to(_FUNCTIONS) | selectors.method_calls(_METHODS) | selectors.calls_to_other_files()

    def visit_Call(self, node: cst.Call) -> None:
        if not _runs_in_a_module(self.model, node):
            return
        if overflow := _overflow(self.model, node, None):
            message = f"{overflow.value:g} is too large for float16, so this fails in half precision"
            self.report(overflow.fill, message, self._fix(overflow))
        for home, inner in self.model.analysis(Helpers).calls_elsewhere(node):
            overflow = _overflow(home, inner.call, inner.frame)
            if overflow and not _runs_in_a_module(home, inner.call) and not _is_for_some_dtypes(self.model, node):
                message = f"`{CallSite(node).name}` fills with {overflow.value:g}, so this fails in half precision"
                self.report(node, message, None, self.related(overflow.fill, "this is too large for float16"))
                return

    def _fix(self, overflow: _Overflow) -> Fix | None:
        tensor, fill, dtype, value = overflow
        finfo = self.edit.imports.spell("torch.finfo", fill)
        variable = self.model.analysis(Precision).same_dtype_variable(tensor)
        source = nodes.dotted(dtype) if dtype else variable and f"{self.tree.text(variable)}.dtype"
        is_scripted = any(map(self.tree.mentions, ("script", "script_method", "script_if_tracing", "ScriptModule")))
        if finfo is None or not source or is_scripted or self.edit.has_comment(fill):
            return None
        text = f"{finfo.text}({source}).{'min' if value < 0 else 'max'}"
        return Fix.unsafe(f"Use `{text}`", *finfo.edits, self.edit.replace(fill, text))


def _runs_in_a_module(model: SemanticModel, call: cst.Call) -> bool:
    return model.classes.module_method_around(call) is not None or model.calls.in_forward(call)


def _overflow(model: SemanticModel, node: cst.Call, frame: Frame | None) -> _Overflow | None:
    if call := model.call_to(node, _FUNCTIONS):
        tensor, fill = call.value("input", 0), call.value(*_FUNCTIONS[call.qualified])
    elif isinstance(node.func, cst.Attribute) and (slot := _METHODS.get(node.func.attr.value)):
        call = CallSite(node)
        tensor, fill = node.func.value, call.value(*slot)
    else:
        return None
    precision, dtype = model.analysis(Precision), call.value("dtype")
    value = precision.constant(fill, frame) if fill else None
    if tensor is None or fill is None or value is None or not _LARGEST_HALF < abs(value) < math.inf:
        return None
    if call.has_star_kwargs or (
        precision.is_other_than_half(dtype) if dtype else precision.is_never_half(tensor, frame)
    ):
        return None
    # A large positive integer is mostly a position or an id, in a tensor of integers.
    is_an_id = all(isinstance(origin, cst.Integer) for origin in model.origins(fill))
    return None if is_an_id or _is_for_some_dtypes(model, fill) else _Overflow(tensor, fill, dtype, value)


def _is_for_some_dtypes(model: SemanticModel, node: cst.CSTNode) -> bool:
    return model.calls.is_always_guarded(node, partial(_tests_dtype, model))


def _tests_dtype(model: SemanticModel, condition: Condition) -> bool:
    return model.flow.depends_on(condition.test, lambda part: model.values.of(part).is_just(Primitive.DTYPE))
