import re

import libcst as cst

from torchlint.api import Edit, Fix, Rule


class StringIdentity(Rule):
    """A string compared with `is`."""

    code = "TL401"
    help = "Compare strings with `==` or `!=`"
    triggers = re.compile(r"\bis\b(?!\s+(?:not\s+)?(?:None|True|False)\b)")

    def visit_Comparison(self, node: cst.Comparison) -> None:
        left = node.left
        for link in node.comparisons:
            if isinstance(link.operator, cst.Is | cst.IsNot) and any(
                isinstance(side, cst.BaseString) for side in (left, link.comparator)
            ):
                operator = "==" if isinstance(link.operator, cst.Is) else "!="
                fix = Fix.safe(f"Use `{operator}`", Edit(self.tree.span(link.operator), operator))
                self.report(node, "`is` tests identity, so an equal string does not match", fix)
            left = link.comparator
