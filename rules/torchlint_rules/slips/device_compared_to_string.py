import libcst as cst

from torchlint.api import Fix, Rule
from torchlint.syntax import nodes
from torchlint_rules.slips._strings import Strings


class DeviceComparedToString(Rule):
    """A `torch.device` compared with a string.

    ## Why it matters

    Most of torch takes `"cpu"` in place of `torch.device("cpu")`, but the two are never equal. One branch always runs
    and the other never does, on every machine, and nothing is raised.

    ## Example

    ```python
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    use_amp = device == "cuda"
    ```

    Use instead:

    ```python
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    use_amp = device.type == "cuda"
    ```

    ## Not reported

    The `.device` of an unknown object, such as `args.device`, which may be a string; and a test that allows for both,
    such as `device in ("cpu", torch.device("cpu"))`.

    ## Fix safety

    The fix compares `.type`, or `str(device)` when the string has an index, as `"cuda:0"` does. It is unsafe: the other
    branch starts to run.
    """

    code = "TL409"
    help = 'Compare its type, as in `device.type == "cuda"`'

    def visit_Comparison(self, node: cst.Comparison) -> None:
        if len(node.comparisons) > 1 or isinstance(node.comparisons[0].comparator, cst.Integer | cst.Float):
            return
        operator, left, right = node.comparisons[0].operator, node.left, node.comparisons[0].comparator
        if isinstance(operator, cst.Equal | cst.NotEqual):
            self._check(node, left, [right])
            self._check(node, right, [left])
        elif isinstance(operator, cst.In | cst.NotIn):
            match self.model.origins(right):
                case [cst.Tuple(elements=elements) | cst.List(elements=elements) | cst.Set(elements=elements)]:
                    self._check(node, left, [element.value for element in elements])

    def _check(self, node: cst.Comparison, device: cst.BaseExpression, others: list[cst.BaseExpression]) -> None:
        strings = self.model.analysis(Strings)
        if not others or not all(map(strings.is_string, others)) or not strings.is_device(device):
            return
        if self._allows_for_both(node, device):
            return
        outcome = "false" if isinstance(node.comparisons[0].operator, cst.Equal | cst.In) else "true"
        name = f"`{dotted}`" if (dotted := nodes.dotted(device)) else "This"
        message = f"{name} is a `torch.device`, which equals no string, so the test is always {outcome}"
        self.report(node, message, self._fix(device, others))

    def _allows_for_both(self, node: cst.Comparison, device: cst.BaseExpression) -> bool:
        """Whether the code expects that it may be a string: it tests its type, or compares it with a device too."""
        name = nodes.dotted(device)
        tests = [each.test for each in self.model.guards.around(node)]
        tests += (each for each in self.tree.ancestors(node) if isinstance(each, cst.BooleanOperation))
        calls = (call for test in tests for call in self.tree.walk(test, cst.Call))
        return any(
            self.model.call_to(call, "torch.device")
            or (
                self.model.call_to(call, "builtins.isinstance")
                and name in (nodes.dotted(each.value) for each in call.args)
            )
            for call in calls
            if not self.tree.is_inside(call, node)
        )

    def _fix(self, device: cst.BaseExpression, others: list[cst.BaseExpression]) -> Fix | None:
        texts = [nodes.string_value(origin) for other in others for origin in self.model.origins(other)]
        with_index = [text for text in texts if text and ":" in text]
        if None in texts:
            return None
        if not with_index:
            return Fix.unsafe("Compare `.type`", *self.edit.append(device, ".type"))
        # "cuda" beside "cuda:0" may mean any GPU, which `str` would not match.
        is_exact = all(text == "cpu" or text in with_index for text in texts)
        return Fix.unsafe("Compare it as a string", *self.edit.wrap(device, "str(", ")")) if is_exact else None
