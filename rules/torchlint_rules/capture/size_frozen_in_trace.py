from collections.abc import Iterator
from types import MappingProxyType

import libcst as cst

from torchlint.authoring import Severity
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import ANY_ITEM
from torchlint.semantic.infer.values import Confidence
from torchlint_rules.capture._captured import CapturedFunction, Recording
from torchlint_rules.capture._captured_code import TRACE, CapturedCodeRule, Hazard
from torchlint_rules.capture._computations import consumer_of
from torchlint_rules.capture._contents import Contents, Dependence, is_known_not_to_be_a_tensor
from torchlint_rules.capture._dynamic_axes import may_vary
from torchlint_rules.capture._outputs import Outputs
from torchlint_rules.capture._size_fixes import SizeFixes
from torchlint_rules.capture._sizes import Size, is_fixed_by_a_layer, sizes_behind

_CHOOSERS = names("min max", "builtins.")
_FREEZERS = _CHOOSERS | names("len int float range", "builtins.") | names("math.ceil math.floor numpy.ceil numpy.floor")
_ROOTS = names("math.sqrt numpy.sqrt")
_HELP = {
    "len": "Use `.shape[0]`, which a trace follows",
    "range": "Compute all the steps at once, or move the loop into a `torch.jit.script_if_tracing` helper",
    **dict.fromkeys(("min", "max"), "In a trace a size is a tensor: use its `clamp`, or `torch.max`"),
}


class SizeFrozenInTrace(CapturedCodeRule):
    """Traced code that turns the size of an input into a Python number, which then goes into the output.

    ## Why it matters

    While `torch.jit.trace` runs, `x.shape[0]` and `x.size(0)` are tensors, so the trace follows them. `len(x)`,
    `int()`, `float()`, `math.ceil` and `range` make a constant of the example's size, and `min` and `max` keep
    whichever operand won. For an input of another size, the traced model then fails or gives a wrong result. Torch says
    only:

    ```text
    TracerWarning: Using len to get tensor shape might cause the trace to be incorrect.
    ```

    It is a warning, since a trace that only ever gets inputs of one size is fine.

    The rule reads the code that `torch.jit.trace`, `trace_module` or the tracing ONNX exporter reaches, in other files
    too, and every module when `capture-targets` has `"trace"`.

    ## Example

    ```python
    def forward(self, boxes):
        return boxes.new_zeros(len(boxes), 1)
    ```

    Use instead:

    ```python
    def forward(self, boxes):
        return boxes.new_zeros(boxes.shape[0], 1)
    ```

    ## Not reported

    The length of a list, the sizes of weights and buffers, a width that a layer's weights decide, and a size whose root
    is a scale, as in attention. Nor is a size that is only checked or logged, or one in a scripted helper. An ONNX
    export counts only with `dynamic_axes`, and if those are all 0, only the first axis does. A trace that is only run
    on its own example doesn't count, nor does one in a test suite.

    ## Fix safety

    The fix turns `len(x)` into `x.shape[0]`, removes an `int` around whole numbers, turns `int(n / 2)` into `n // 2`,
    and gives `min` and `max` a branch with `clamp` for the trace. Eager and scripted code compute the same. It is
    unsafe if `x` may be no tensor, or the other operand no integer.

    There is no fix unless every use of the number is arithmetic, an index, or a size in a call to torch, since other
    code may freeze it again or refuse a tensor.
    """

    code = "TL305"
    help = "In a trace a size is a tensor: compute with `//`, `*` and torch's functions"
    severity = Severity.WARNING
    consequences = MappingProxyType({frozenset({TRACE}): "a trace keeps the example's size, and is wrong for others"})

    def hazards(self, code: CapturedFunction, contents: Contents) -> Iterator[Hazard]:
        outputs = Outputs(code.recording)
        for node in () if self.model.is_a_test else code.nodes():
            site = code.model.call_to(node, _FREEZERS) if isinstance(node, cst.Call) else None
            if site is None or _is_scale(code, site.node):
                continue
            sizes = _sizes_given(code, contents, site.node, site.qualified)
            if not any(_varies(code.recording, contents, size) for size in sizes):
                continue
            if outputs.are_fed_by(site.node):
                name = site.qualified.removeprefix("builtins.")
                fix = self.model.analysis(SizeFixes).for_call(site.node, name) if code.model is self.model else None
                action = f"makes a Python number of a size with `{site.name}()`"
                yield Hazard(site.node, action, {TRACE}, fix, _HELP.get(name))


def _sizes_given(code: CapturedFunction, contents: Contents, call: cst.Call, name: str) -> Iterator[Size]:
    given = [argument for argument in call.args if not argument.keyword]
    if any(is_known_not_to_be_a_tensor(code.model, argument.value) for argument in given):
        return
    for argument in given:
        place = Place(argument.value)
        if name != "builtins.len":
            is_sequence = argument.star or (name in _CHOOSERS and len(given) == 1)
            yield from sizes_behind(code.recording, Place(argument.value, (ANY_ITEM,)) if is_sequence else place)
        elif contents.is_tensor(place) or code.model.values.of(argument.value).is_tensor(Confidence.LIKELY):
            yield Size(place, 0)


def _varies(recording: Recording, contents: Contents, size: Size) -> bool:
    if not may_vary(recording, size.axis) or contents.dependence(size.tensor) is not Dependence.INPUT:
        return False
    return not is_fixed_by_a_layer(recording.model, size)


def _is_scale(code: CapturedFunction, call: cst.Call) -> bool:
    """As in `float(width) ** -0.5`."""
    user = consumer_of(code.model.tree, call)
    is_base = isinstance(user, cst.BinaryOperation) and isinstance(user.operator, cst.Power) and user.left is call
    return is_base or code.model.call_to(user, _ROOTS) is not None
