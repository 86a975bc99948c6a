from collections.abc import Sequence

import libcst as cst

from torchlint.authoring import Edit, Fix, Rule, Severity
from torchlint.syntax import nodes
from torchlint_rules.slips._compared import is_built_at_run_time, is_compared_by_value, may_be_array
from torchlint_rules.slips._strings import is_device, is_string, is_string_literal, may_be_device

_SINGLETONS = ("None", "True", "False")


class StringIdentity(Rule):
    """A string compared with `is`.

    ## Why it matters

    `is` asks whether two strings are one object. Equal strings often are in a quick test, and are not once one of them
    comes from a file, the command line or a pickle. Then every label is silently the same. Python warns of literals
    only, and only when it compiles the file:

    ```text
    SyntaxWarning: "is" with a literal. Did you mean "=="?
    ```

    It is an error when one side is seen to be read, parsed or put together at run time, and a warning elsewhere.

    ## Example

    ```python
    target = 0 if label is "neg" else 1
    ```

    Use instead:

    ```python
    target = 0 if label == "neg" else 1
    ```

    ## Not reported

    Comparisons with None, `object()` sentinels, enum members, dtypes and types. A string that is used as a sentinel, as
    after `table.get(key, MISSING)`.

    ## Fix safety

    Safe for literals and f-strings. Unsafe for a name, which may be meant as a sentinel. `==` compares an array element
    by element, so where the value may be one, the fix tests `isinstance(value, str)` first. That is so where the
    code may use it as an array, and for any parameter in a file that uses torch, NumPy, pandas, SciPy or scikit-learn.
    Any other value that is only ever compared or shown is taken to be a string.

    A tensor's `.device` never equals a string, so there the fix compares `.device.type`. That is unsafe: the other
    branch starts to run.
    """

    code = "TL401"
    help = "Compare strings with `==` or `!=`"
    severity = Severity.WARNING

    def visit_Comparison(self, node: cst.Comparison) -> None:
        lefts = (node.left, *(link.comparator for link in node.comparisons))
        for left, link in zip(lefts, node.comparisons, strict=False):
            if isinstance(link.operator, cst.Is | cst.IsNot) and nodes.dotted(link.comparator) not in _SINGLETONS:
                self._check(node, link.operator, left, link.comparator)

    def _check(
        self, node: cst.Comparison, operator: cst.Is | cst.IsNot, left: cst.BaseExpression, right: cst.BaseExpression
    ) -> None:
        literal_first = sorted(((right, left), (left, right)), key=lambda pair: not is_string_literal(pair[0]))
        sides = next((pair for pair in literal_first if is_string(self.model, pair[0])), None)
        if sides is None:
            return
        string, other = sides
        is_literal = is_string_literal(string)
        if nodes.is_none(other) or not (is_literal or is_compared_by_value(self.model, string, other)):
            return
        old = "is" if isinstance(operator, cst.Is) else "is not"
        name = "a string" if is_literal else f"the string `{self.tree.text(string)}`"
        # Python keeps one object for each string of one character.
        is_shared = len(nodes.string_value(string) or "..") < 2
        if is_device(self.model, other):
            consequence, severity = "which a device never is", Severity.ERROR
        elif not is_shared and any(is_built_at_run_time(self.model, side) for side in (string, other)):
            consequence, severity = "so an equal string that is made at run time doesn't match", Severity.ERROR
        else:
            consequence, severity = "so an equal string may not match", Severity.WARNING
        fix = None if self.edit.has_comment(operator) else self._fix(node, operator, string, other)
        self.report(node, f"`{old}` compares identity with {name}, {consequence}", fix, severity=severity)

    def _fix(
        self, node: cst.Comparison, operator: cst.Is | cst.IsNot, string: cst.BaseExpression, other: cst.BaseExpression
    ) -> Fix | None:
        new = "==" if isinstance(operator, cst.Is) else "!="
        edits = [self.edit.replace(operator, new)]
        if self.model.uses_torch and may_be_device(self.model, other):
            return Fix.unsafe(f"Use `{new}`", *edits, *self._as_string(other, nodes.string_value(string) or ":"))
        is_safe = is_string_literal(string)
        make = Fix.safe if is_safe else Fix.unsafe
        if not may_be_array(self.model, other, from_any_caller=is_safe):
            return make(f"Use `{new}`", *edits)
        guard = self._type_guard(node, string, other)
        return make(f"Use `{new}` if it is a string", *edits, *guard) if guard else None

    def _as_string(self, device: cst.BaseExpression, wanted: str) -> Sequence[Edit]:
        if ":" not in wanted and is_device(self.model, device):
            return self.edit.append(device, ".type")
        if ":" in wanted or wanted == "cpu":  # Nobody numbers the CPU.
            return self.edit.wrap(device, "str(", ")")
        return self.edit.wrap(device, "str(", ').partition(":")[0]')

    def _type_guard(self, node: cst.Comparison, string: cst.BaseExpression, other: cst.BaseExpression) -> list[Edit]:
        """Put `isinstance(other, str)` in front, if `other` can be evaluated twice."""
        kind = "bytes" if isinstance(nodes.literal(string), bytes) else "str"
        text = self.tree.text(other)
        is_repeatable = _is_lookup(other) and len(text.splitlines()) == 1
        is_shadowed = not all(self.edit.imports.spell(f"builtins.{name}", node) for name in ("isinstance", kind))
        if len(node.comparisons) > 1 or not is_repeatable or is_shadowed:
            return []
        test = f"isinstance({text}, {kind})"
        guard = f"{test} and " if isinstance(node.comparisons[0].operator, cst.Is) else f"not {test} or "
        start, end = self.tree.span(node)
        if node.lpar or not isinstance(self.tree.parent(node), cst.BooleanOperation | cst.UnaryOperation):
            return [self.edit.insert(start, guard)]
        return [self.edit.insert(start, f"({guard}"), self.edit.insert(end, ")")]


def _is_lookup(node: cst.BaseExpression) -> bool:
    """Whether it only reads variables, attributes and items, as `options["loss"].weights` does."""
    match node:
        case cst.Subscript(slice=[cst.SubscriptElement(cst.Index(key))]):
            return _is_lookup(node.value) and (nodes.literal(key) is not ... or _is_lookup(key))
        case cst.Attribute():
            return _is_lookup(node.value)
    return isinstance(node, cst.Name)
