"""Which spellings may stand for which, anywhere in a file. It ignores scopes, so it is quick and errs towards too many.

from torch import load as read    # `read` may stand for `load`
fetch = read                      # and `fetch` for `read`
"""

from collections import defaultdict

import libcst as cst

from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree


class Aliases:
    def __init__(self, tree: SyntaxTree) -> None:
        self.of: dict[str, set[str]] = defaultdict(set)
        """For the last part of a name, the variables that may be given it by an import or an assignment."""
        imported = set()
        for alias in tree.nodes(cst.ImportAlias):
            imported.add((nodes.dotted(alias.name) or "").partition(".")[0])
            if alias.asname:
                self._add(alias.asname.name, alias.name)
        for statement in tree.nodes(cst.Assign):
            for target in statement.targets:
                self._add(target.target, statement.value)
        singles: list[cst.AnnAssign | cst.NamedExpr] = [*tree.nodes(cst.AnnAssign), *tree.nodes(cst.NamedExpr)]
        for single in singles:
            self._add(single.target, single.value)
        self.variables = frozenset().union(*self.of.values())
        """The aliases themselves."""
        definitions: list[cst.FunctionDef | cst.ClassDef] = [*tree.nodes(cst.FunctionDef), *tree.nodes(cst.ClassDef)]
        defined = (definition.name.value for definition in definitions)
        self.naming = self.variables.union(imported, defined)
        """The variables that may name a module, class or function, and not just hold a value."""

    def _add(self, target: cst.BaseExpression, value: cst.BaseExpression | None) -> None:
        if isinstance(value, cst.IfExp):
            self._add(target, value.body)
            self._add(target, value.orelse)
        elif isinstance(target, (cst.Tuple, cst.List)) and isinstance(value, (cst.Tuple, cst.List)):
            for part, element in zip(target.elements, value.elements, strict=False):
                self._add(part.value, element.value)
        elif type(target) is cst.Name and (original := nodes.last_name(value)):
            self.of[original].add(target.value)
