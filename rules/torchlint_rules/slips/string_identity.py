import re

import libcst as cst

from torchlint.api import Edit, Fix, Rule, shapes


class StringIdentity(Rule):
    """A string compared with `is`.

    ## Why it matters

    `is` asks whether two strings are one object. Equal strings often are in a quick test, and are not once one of them
    comes from a file, the command line or a pickle. Then every label is silently the same. Python warns of literals
    only, and only when it compiles the file:

    ```text
    SyntaxWarning: "is" with a literal. Did you mean "=="?
    ```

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

    Safe for literals and f-strings. Unsafe for a name, which may be meant as a sentinel. A tensor's `.device` never
    equals a string, so there the fix compares `.device.type`.
    """

    code = "TL401"
    help = "Compare strings with `==` or `!=`"
    triggers = re.compile(r"is\b(?<!\wis)(?!\s+(?:not\s+)?(?:None|True|False)\b)")

    def visit_Comparison(self, node: cst.Comparison) -> None:
        lefts = (node.left, *(link.comparator for link in node.comparisons))
        for left, link in zip(lefts, node.comparisons, strict=False):
            if isinstance(link.operator, cst.Is | cst.IsNot):
                self._check(node, link.operator, left, link.comparator)

    def _check(
        self, node: cst.Comparison, operator: cst.Is | cst.IsNot, left: cst.BaseExpression, right: cst.BaseExpression
    ) -> None:
        strings = self.model.strings
        sides = [(one, other) for one, other in ((right, left), (left, right)) if strings.is_string(one)]
        if not sides:
            return
        string, other = max(sides, key=lambda pair: strings.is_literal(pair[0]))
        is_literal = strings.is_literal(string)
        if shapes.is_none(other) or not (is_literal or strings.is_compared_by_value(string, other)):
            return
        old, new = ("is", "==") if isinstance(operator, cst.Is) else ("is not", "!=")
        name = "a string" if is_literal else f"the string `{self.tree.text(string)}`"
        edits = self._edits(operator, new, string, other)
        fix = edits and (Fix.safe if is_literal else Fix.unsafe)(f"Use `{new}`", *edits)
        self.report(node, f"`{old}` compares identity with {name}, so an equal string may not match", fix or None)

    def _edits(
        self, operator: cst.CSTNode, new: str, string: cst.BaseExpression, other: cst.BaseExpression
    ) -> list[Edit]:
        edits = [self.edit.replace(operator, new)]
        if self.model.uses_torch and self.model.strings.may_be_device(other):
            wanted = shapes.string_value(string) or ":"
            if ":" not in wanted and self.model.strings.is_device(other):
                edits += self.edit.append(other, ".type")
            elif ":" in wanted or wanted == "cpu":  # Nobody numbers the CPU.
                edits += self.edit.wrap(other, "str(", ")")
            else:
                edits += self.edit.wrap(other, "str(", ').partition(":")[0]')
        return [] if self.edit.has_comment(operator) else edits
