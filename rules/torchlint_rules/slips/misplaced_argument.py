import libcst as cst

from torchlint.authoring import CallSite, Fix, Rule, Severity, selectors
from torchlint.knowledge import signatures as slots
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes

_CALLEES = frozenset({*slots.NUMBER_BEFORE_FLAG, *slots.EPS_POSITIONS, *slots.LEGACY_REDUCTION_POSITIONS})
_SMALLEST_WRONG_EPS = 0.1
_LEGACY = ("size_average", "reduce")


class MisplacedArgument(Rule):
    """An argument in the place of another, which torch accepts without complaint.

    ## Why it matters

    | Call | What torch makes of it |
    |---|---|
    | `nn.LeakyReLU(True)` | a slope of 1: the identity, so the network is linear |
    | `nn.Dropout(True)`, `F.dropout(x, self.training)` | a rate of 1: every value is zeroed |
    | `nn.BatchNorm2d(64, 0.8)`, `nn.LayerNorm(n, n)` | a huge `eps`: the output is no longer normalised |
    | `F.mse_loss(a, b, reduce="none")` | a true flag: the loss is the mean |

    Only the last warns, and it gives the wrong advice:

    ```text
    UserWarning: size_average and reduce args will be deprecated, please use reduction='mean' instead.
    ```

    Where the slip happens to change nothing, as in `nn.ELU(True)` or `reduce="mean"`, it is a warning.

    ## Example

    ```python
    activation = nn.LeakyReLU(True)
    each = F.mse_loss(prediction, target, reduce="none")
    ```

    Use instead:

    ```python
    activation = nn.LeakyReLU(inplace=True)
    each = F.mse_loss(prediction, target, reduction="none")
    ```

    ## Not reported

    `nn.ReLU(True)`, `nn.LeakyReLU(0.2, True)`, a small or unknown number in the place of `eps`, and anything that is
    passed as `eps=` or by a variable with `eps` in its name.

    ## Fix safety

    The fix names the parameter that was meant. It is unsafe: the model computes something else afterwards. There is
    none for `eps`, which was often meant as a momentum from Keras, where 0.8 is torch's 0.2.
    """

    code = "TL405"
    help = "Pass it by the keyword that was meant"
    starts_from = selectors.calls_to(_CALLEES)

    def visit_Call(self, node: cst.Call) -> None:
        call = self.model.call_to(node, _CALLEES) if node.args else None
        if call is None:
            return
        if call.qualified in slots.NUMBER_BEFORE_FLAG:
            self._check_flag(call, *slots.NUMBER_BEFORE_FLAG[call.qualified])
        elif call.qualified in slots.EPS_POSITIONS:
            self._check_eps(call, slots.EPS_POSITIONS[call.qualified])
        else:
            for keyword, position in zip(_LEGACY, slots.LEGACY_REDUCTION_POSITIONS[call.qualified], strict=True):
                self._check_reduction(call, keyword, position)

    def _check_flag(self, call: CallSite, position: int, number: str, flag: str) -> None:
        argument = call.find(None, position)
        if argument is None or not self.model.flow.only_comes_from(argument.value, self._is_flag):
            return
        is_setting = nodes.literal(argument.value) is ... and nodes.last_name(argument.value) != flag
        if is_setting and call.value(flag):
            return  # The flag is in its place, so this is the number, whatever its default.
        value = self.model.flow.literal(argument.value)
        if number == "p" and value is False:
            return  # No dropout, as it reads.
        self.report(
            argument.value,
            f"`{call.name}` takes `{self.tree.text(argument.value)}` as the number `{number}`, not as `{flag}`",
            self._named(call, argument, flag),
            severity=Severity.WARNING if number == "alpha" and value is True else None,
        )

    def _is_flag(self, source: Place) -> bool:
        """Whether it is a bool: a literal, a module's `.training`, or a parameter that is declared to be one."""
        node, file = source.node, self.model.file_of(source.node)
        if isinstance(node, cst.Attribute):
            return node.attr.value == "training" and file.values.of(node.value, source.frame).is_module
        binding = file.variables.only_binding(node)
        if binding is None or not isinstance(binding.node, cst.Param):
            return isinstance(nodes.literal(node), bool)
        if annotation := binding.node.annotation:
            return nodes.dotted(annotation.annotation) == "bool"
        # A default of False often stands for a rate of zero.
        return nodes.literal(binding.node.default) is True

    def _check_eps(self, call: CallSite, position: int) -> None:
        eps = call.value(None, position)
        if eps is None:
            return
        # A variable that is called `eps` says what is meant, as the keyword would.
        is_meant = "eps" in (nodes.last_name(eps) or "").lower()
        value, text = ... if is_meant else self.model.flow.literal(eps, callers=True), self.tree.text(eps)
        is_wrong = isinstance(value, int | float) and (isinstance(value, bool) or value >= _SMALLEST_WRONG_EPS)
        if is_wrong or (position and text == self.tree.text(call.positional[position - 1].value)):
            self.report(
                eps,
                f"`{call.name}` takes `{' '.join(text.split())}` as `eps`, which should be a tiny number such as 1e-5",
                help="Remove it, or pass it by keyword. A Keras momentum of 0.8 is `momentum=0.2` in torch",
            )

    def _check_reduction(self, call: CallSite, keyword: str, position: int) -> None:
        argument = call.find(keyword, position)
        if argument is None:
            return
        value = self.model.flow.literal(argument.value)
        if not isinstance(value, str) and not self.model.values.of(argument.value).is_just(Primitive.STRING):
            return
        # Any other legacy flag would still override `reduction`.
        positions = slots.LEGACY_REDUCTION_POSITIONS[call.qualified]
        is_alone = sum(call.find(*slot) is not None for slot in zip(_LEGACY, positions, strict=True)) == 1
        self.report(
            argument.value,
            f"`{call.name}` takes this string as the flag `{keyword}`, not as `reduction`, and ignores what it says",
            self._named(call, argument, "reduction") if is_alone and value in (..., *slots.REDUCTIONS) else None,
            severity=Severity.WARNING if value == "mean" else None,
        )

    def _named(self, call: CallSite, argument: cst.Arg, keyword: str) -> Fix | None:
        if not call.omits(keyword) or call.has_star_args:
            return None
        if argument.keyword:
            edit = self.edit.replace(argument.keyword, keyword)
        elif argument is call.positional[-1]:
            edit = self.edit.insert(self.tree.outer_span(argument).start, f"{keyword}=")
        else:
            return None
        return Fix.unsafe(f"Pass it as `{keyword}`", edit)
