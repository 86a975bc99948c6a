"""Which spellings may stand for which, anywhere in a file. It ignores scopes, so it is quick and errs towards too many.

from torch import load as read    # `read` may stand for `load`
fetch = read                      # and `fetch` for `read`
"""

from collections import defaultdict
from collections.abc import Iterable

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

    def spellings(self, names: Iterable[str]) -> set[str]:
        """These names, and their aliases."""
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self.of.get(name, ())
        return found

    def _add(self, target: cst.BaseExpression, value: cst.BaseExpression | None) -> None:
        if type(value) is cst.IfExp:
            self._add(target, value.body)
            self._add(target, value.orelse)
        elif type(target) is cst.Name:
            if original := nodes.last_name(value):
                self.of[original].add(target.value)
        elif (type(target) is cst.Tuple or type(target) is cst.List) and isinstance(value, cst.Tuple | cst.List):
            for part, element in zip(target.elements, value.elements, strict=False):
                self._add(part.value, element.value)


def names_that_spell(tree: SyntaxTree, words: frozenset[str]) -> list[str]:
    """The functions, and the variables outside any, whose definitions have one of the words or an alias of one."""
    found: list[cst.CSTNode] = []
    for word in tree.derived(Aliases).spellings(words & tree.identifiers):
        for name in tree.named(word):
            functions = [outer.name for outer in tree.ancestors(name) if type(outer) is cst.FunctionDef]
            found += functions or filter(tree.is_target, tree.nodes(cst.Name, tree.statement_of(name)))
    return sorted({nodes.last_name(name) or "" for name in found})
