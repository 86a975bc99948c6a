from collections.abc import Callable
from functools import cache, cached_property, partial

import libcst as cst

from torchlint.authoring import Fix, Rule, SemanticModel
from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import ACCELERATORS
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.writes import ANY_ITEM
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree
from torchlint_rules.slips._strings import is_device, is_string, is_string_constant

_DEVICES = ACCELERATORS | {"cpu", "gpu", "meta", "tpu"}
_DISPLAYS = (cst.Tuple, cst.List, cst.Set)
_SIZES = names("len size shape dim ndim numel")
_COLLECTORS = names("tuple list set frozenset", "builtins.")


def _spells_no_device(node: cst.BaseExpression) -> bool:
    """Whether it is a literal, or a display of some, that nobody would take for a device: most are keys and modes."""
    items = [element.value for element in node.elements] if isinstance(node, _DISPLAYS) else [node]
    literals = list(map(nodes.literal, items))
    return ... not in literals and _DEVICES.isdisjoint(str(text).lower().partition(":")[0] for text in literals)


def _has_a_device_word(tree: SyntaxTree, code: cst.CSTNode | None) -> bool:
    return "device" in " ".join([name.value for name in tree.nodes(cst.Name, code)]).lower()


def _is_a_number(node: cst.BaseExpression) -> bool:
    """By its syntax alone. Most comparisons are of sizes."""
    if isinstance(node, cst.BinaryOperation):
        return not isinstance(node.operator, cst.Add | cst.Modulo)
    measured = node.func if isinstance(node, cst.Call) else node.value if isinstance(node, cst.Subscript) else node
    return isinstance(node, cst.BaseNumber) or nodes.last_name(measured) in _SIZES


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
    such as `device in ("cpu", torch.device("cpu"))`. A comparison with no string in it is checked only in a
    function that has "device" in one of its names.

    ## Fix safety

    The fix compares `.type`, or `str(device)` when the string has an index, as `"cuda:0"` does. It is unsafe: the other
    branch starts to run.
    """

    code = "TL409"
    help = 'Compare its type, as in `device.type == "cuda"`'

    @classmethod
    def applies_to(cls, model: SemanticModel) -> bool:
        return model.uses_torch or "device" in " ".join(model.tree.identifiers).lower()

    def visit_Comparison(self, node: cst.Comparison) -> None:
        operator, left, right = node.comparisons[0].operator, node.left, node.comparisons[0].comparator
        if len(node.comparisons) > 1 or _is_a_number(right) or _is_a_number(left):
            return
        if _spells_no_device(right) and "device" not in (nodes.last_name(left) or "").lower():
            return
        if not self._is_near_a_device(node):
            return
        if isinstance(operator, cst.Equal | cst.NotEqual):
            self._check(node, left, [right])
            self._check(node, right, [left])
        elif isinstance(operator, cst.In | cst.NotIn) and nodes.literal(left) is ...:
            self._check(node, left, self._members(right))

    def _is_near_a_device(self, node: cst.Comparison) -> bool:
        """A cheap test: it has a string, or its function speaks of a device."""
        code = self.tree.enclosing(node, cst.FunctionDef)
        return bool(self.tree.nodes(cst.SimpleString, node)) or self._speaks_of_a_device(code)

    @cached_property
    def _speaks_of_a_device(self) -> Callable[[cst.CSTNode | None], bool]:
        return cache(partial(_has_a_device_word, self.tree))

    def _members(self, collection: cst.BaseExpression) -> list[cst.BaseExpression]:
        """All that a list, tuple or set may hold, in any file. Empty for anything else."""

        def is_collection(source: Place) -> bool:
            home = self.model.file_of(source.node)
            return isinstance(source.node, _DISPLAYS) or home.call_to(source.node, _COLLECTORS) is not None

        if not self.model.flow.only_comes_from(collection, is_collection):
            return []
        items = self.model.flow.backward(Place(collection, (ANY_ITEM,))).run()
        return [source.place.node for source in items.sources] if items.is_complete else []

    def _check(self, node: cst.Comparison, device: cst.BaseExpression, others: list[cst.BaseExpression]) -> None:
        if nodes.literal(device) is not ... or not others or not is_device(self.model, device):
            return
        if not all(is_string(self.model, other) for other in others):
            return
        # An assertion that always failed would have been seen, so there the annotation is the likelier mistake.
        is_asserted = isinstance(self.tree.parent(node), cst.Assert)
        if is_asserted and not all(is_string_constant(self.model, other) for other in others):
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
        tests = [condition.test for condition in self.model.guards.around(node)]
        tests += (outer for outer in self.tree.ancestors(node) if isinstance(outer, cst.BooleanOperation))
        calls = (call for test in tests for call in self.tree.walk(test, cst.Call))
        return any(
            self.model.call_to(call, "torch.device")
            or (
                self.model.call_to(call, "builtins.isinstance")
                and name in (nodes.dotted(argument.value) for argument in call.args)
            )
            for call in calls
            if not self.tree.is_inside(call, node)
        )

    def _fix(self, device: cst.BaseExpression, others: list[cst.BaseExpression]) -> Fix | None:
        texts = [nodes.string_value(source.node) for other in others for source in self.model.flow.sources(other)]
        with_index = [text for text in texts if text and ":" in text]
        if None in texts:
            return None
        if not with_index:
            return Fix.unsafe("Compare `.type`", *self.edit.append(device, ".type"))
        # "cuda" beside "cuda:0" may mean any GPU, which `str` would not match.
        is_exact = all(text == "cpu" or text in with_index for text in texts)
        return Fix.unsafe("Compare it as a string", *self.edit.wrap(device, "str(", ")")) if is_exact else None
