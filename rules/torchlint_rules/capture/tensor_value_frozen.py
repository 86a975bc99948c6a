from collections.abc import Iterator
from types import MappingProxyType

import libcst as cst

from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.capture._captured import CapturedFunction
from torchlint_rules.capture._captured_code import EXPORT, TRACE, CapturedCodeRule, Hazard
from torchlint_rules.capture._contents import Contents, Dependence
from torchlint_rules.capture._outputs import Outputs

# `torch.export` turns what these give into symbols.
_EXPORTABLE = (".item()", ".tolist()")
_NEED_A_NUMBER = ("builtins.int", "builtins.float", "builtins.range")


class TensorValueFrozen(CapturedCodeRule):
    """A tensor that captured code turns into a Python value, which then goes into the output.

    ## Why it matters

    A trace follows only tensors. After `.item()`, `.tolist()`, `.numpy()`, `int()` or `float()` it sees a constant: the
    value that the example had. The traced model then gives wrong results for other inputs, and says only:

    ```text
    TracerWarning: Converting a tensor to a Python number might cause the trace to be incorrect.
    ```

    `torch.export` follows `.item()` and `.tolist()`, but fails on the others:

    ```text
    GuardOnDataDependentSymNode: Could not guard on data-dependent expression
    RuntimeError: .numpy() is not supported for tensor subclasses.
    ```

    The rule reads the code that a capturing call reaches, in other files too, and every module when `capture-targets`
    has `"trace"` or `"export"`.

    ## Example

    ```python
    def forward(self, x):
        return x / x.abs().max().item()
    ```

    Use instead:

    ```python
    def forward(self, x):
        return x / x.abs().max()
    ```

    ## Not reported

    Sizes, values that are only logged, asserted on or stored, and code that is only compiled. A value that only decides
    a branch is left to TL303. For a trace alone: weights and buffers, which are the same for every input, and scripted
    helpers.

    ## Fix safety

    There is no fix. A tensor of zero dimensions can stand for a number in arithmetic, in a slice and in `torch.arange`.
    """

    code = "TL304"
    help = "Keep it a tensor: one of zero dimensions works in arithmetic, in slices and in `torch.arange`"
    consequences = MappingProxyType(
        {
            frozenset({TRACE}): "a trace keeps the example's value as a constant",
            frozenset({EXPORT}): "`torch.export` fails",
        }
    )

    def hazards(self, code: CapturedFunction, contents: Contents) -> Iterator[Hazard]:
        outputs = Outputs(code.recording)
        for node in code.nodes():
            if isinstance(node, cst.Call) and (conversion := contents.conversion(Place(node))):
                outer = self._number_made_of(code, node) if conversion.name == ".item()" else None
                targets = {TRACE} if conversion.dependence is Dependence.INPUT else set()
                if outer or conversion.name not in _EXPORTABLE:
                    targets.add(EXPORT)
                if targets & code.targets and outputs.are_fed_by(outer or node):
                    name = f"{nodes.dotted(outer.func)}()" if outer else conversion.name
                    yield Hazard(outer or node, f"takes a tensor's value out with `{name}`", targets)

    def _number_made_of(self, code: CapturedFunction, item: cst.Call) -> cst.Call | None:
        """The `int(...)` around `x.item()`, which asks a symbol for its value."""
        argument = code.model.tree.parent(item)
        site = code.model.call_to(code.model.tree.parent(argument), _NEED_A_NUMBER) if argument else None
        return site.node if site else None
