"""What a name refers to, through imports, aliases and re-exports.

A qualified name is dotted for things outside the project (`torch.nn.Linear`, `builtins.len`), and is `path::Name` for
the project's own.

    from torch import nn as layers      # `layers.Linear` is `torch.nn.Linear`
    from .blocks import Stem            # `Stem` is `/project/blocks.py::Stem`

A name that may be several things, as after `try: import ... except:`, has candidates but no one qualified name. Other
files are known here only by their summaries.
"""

import builtins
import sys
from collections.abc import Iterator, Sequence
from functools import cache

import libcst as cst

from torchlint.knowledge.aliases import canonical, star_exports
from torchlint.semantic.index.aliases import Aliases
from torchlint.semantic.index.scopes import Binding, BindingKind, Scopes
from torchlint.semantic.index.use_def import UseDef
from torchlint.semantic.resolve.project import Project
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree

IN_FILE = "::"
UNKNOWN_REFERENCE = ""

_BUILTINS = frozenset(vars(builtins))
_LONGEST_CHAIN = 20
_UNKNOWN: list[str | None] = [None]
# A package that gathers hundreds of others would have to be read whole, even to learn that `range` is the builtin.
_MOST_STARS = 100
# Standard modules export nothing that torch does, apart from these.
_HARMLESS_STARS = sys.stdlib_module_names - {"math", "cmath", "random", "operator", "statistics"}


class References:
    """Follows a name as far as its own file shows. See `ModuleSummary` for the form of a reference."""

    def __init__(self, tree: SyntaxTree, variables: UseDef) -> None:
        self._naming = tree.derived(Aliases, shows_everything=False).naming
        self._has_star_imports = bool(tree.nodes(cst.ImportStar))
        self._variables = variables
        self._known: dict[Binding, list[str]] = {}

    def of(self, node: cst.CSTNode | None) -> list[str]:
        """A reference for each thing that `node` may be, except `None`: the usual stand-in for a failed import."""
        whole = node
        while type(node) is cst.Attribute:
            node = node.value
        if type(node) is cst.IfExp:
            owners = self.of(node.body) + self.of(node.orelse)
        elif type(node) is not cst.Name or node.value in ("True", "False"):
            return [UNKNOWN_REFERENCE]
        elif node.value == "None":
            return []
        else:
            may_be_named = node.value in self._naming or node.value in _BUILTINS or self._has_star_imports
            if not may_be_named or self._variables.is_plain_local(node):
                return [UNKNOWN_REFERENCE]
            owners = self._of_variable(node.value, self._variables.bindings(node))
        attributes = ""
        while type(whole) is cst.Attribute:
            attributes, whole = f"{whole.attr.value}.{attributes}" if attributes else whole.attr.value, whole.value
        return [extended(owner, attributes) for owner in owners] if attributes else owners

    def of_text(self, dotted: str, place: cst.CSTNode) -> list[str]:
        """Like `of`, for a name that is not in the tree."""
        first, _, rest = dotted.partition(".")
        bindings = self._variables.reaching(first, place, exact=False).bindings
        return [extended(reference, rest) for reference in self._of_variable(first, bindings)]

    def _of_variable(self, name: str, bindings: tuple[Binding, ...]) -> list[str]:
        if not bindings:
            return [f"*:{name}"]
        if len(bindings) == 1:
            return self.of_binding(bindings[0])
        return list(dict.fromkeys(reference for binding in bindings for reference in self.of_binding(binding)))

    def of_binding(self, binding: Binding) -> list[str]:
        if binding.reference:
            return [binding.reference]
        if binding.kind is BindingKind.DEFINITION and binding.scope.parent is None:
            return [f":{binding.name}"]
        if binding.kind is not BindingKind.ASSIGNMENT:
            return [UNKNOWN_REFERENCE]
        if binding not in self._known:
            self._known[binding] = [UNKNOWN_REFERENCE]
            self._known[binding] = list(dict.fromkeys(self.of(binding.assigned)))
        return self._known[binding]


class Names:
    def __init__(self, path: str, scopes: Scopes, references: References, project: Project) -> None:
        self._path = path
        self._scopes = scopes
        self._references = references
        self._project = project
        self._candidates: dict[cst.CSTNode, Sequence[str | None]] = {}
        self._qualified: dict[cst.CSTNode, str | None] = {}
        self._usual_name = cache(self._find_usual_name)
        self._last_parts: dict[cst.CSTNode, list[str]] = {}
        self._resolved: dict[tuple[str, str], list[str | None]] = {}

    def qualified(self, node: cst.CSTNode) -> str | None:
        """The usual name of what `node` refers to, if that is one thing."""
        name = self._qualified.get(node, UNKNOWN_REFERENCE)
        if name is UNKNOWN_REFERENCE:
            references = self._references.of(node)
            if len(references) == 1:
                name = self._usual_name(references[0])
            else:
                name = found[0] if len(found := self.candidates(node)) == 1 else None
            self._qualified[node] = name
        return name

    def _find_usual_name(self, reference: str) -> str | None:
        names = set(self.resolve(reference, self._path))
        name = names.pop() if len(names) == 1 else None
        return name and canonical(name)

    def last_parts(self, node: cst.CSTNode) -> Sequence[str]:
        """The last part of each name that `node` may have, as far as this file shows."""
        if type(node) is cst.Attribute:
            return (node.attr.value,)
        if node not in self._last_parts:
            references = self._references.of(node)
            self._last_parts[node] = [reference.replace(":", ".").rpartition(".")[2] for reference in references]
        return self._last_parts[node]

    def as_imported(self, node: cst.CSTNode) -> str | None:
        """Like `qualified`, but by the path that the user took: `torch.nn.modules.linear.Linear`."""
        candidates = self._as_imported(node)
        return candidates[0] if len(candidates) == 1 else None

    def qualified_text(self, dotted: str | None, place: cst.CSTNode) -> str | None:
        """What `dotted` would refer to if it stood at `place`."""
        references = self._references.of_text(dotted, place) if dotted else []
        found = {name and canonical(name) for reference in references for name in self.resolve(reference, self._path)}
        return found.pop() if len(found) == 1 else None

    def candidates(self, node: cst.CSTNode) -> Sequence[str | None]:
        """Everything that `node` may refer to."""
        found = self._candidates.get(node)
        if found is None:
            names = self._as_imported(node)
            found = self._candidates[node] = [name and canonical(name) for name in names] if any(names) else names
        return found

    def meanings(self, dotted: str) -> set[str]:
        """The qualified names for one that a user spells out in full: `acme.io.load`, `pdb`, or a builtin's alone."""
        package, _, rest = dotted.partition(".")
        found = {canonical(name) for name in self.resolve(f"{package}:{rest}", self._path) if name}
        return found | {f"builtins.{dotted}"} if dotted in _BUILTINS else found

    def refers_to(self, node: cst.CSTNode, *names: str) -> bool:
        return self.qualified(node) in names

    def resolve(self, reference: str, importer: str, depth: int = 0) -> list[str | None]:
        """The qualified names for a reference that the file `importer` makes."""
        key = (reference, importer)
        if key not in self._resolved:
            self._resolved[key] = [None]
            if reference and depth < _LONGEST_CHAIN:
                self._resolved[key] = list(self._resolve(reference, importer, depth + 1))
        return self._resolved[key]

    def _as_imported(self, node: cst.CSTNode) -> Sequence[str | None]:
        references = self._references.of(node)
        if len(references) == 1:
            names = self.resolve(references[0], self._path) if references[0] else _UNKNOWN
        else:
            names = [name for reference in references for name in self.resolve(reference, self._path)]
        return names if len(names) < 2 else list(dict.fromkeys(names))

    def _resolve(self, reference: str, importer: str, depth: int) -> Iterator[str | None]:
        module, _, attributes = reference.partition(":")
        if not module:
            yield f"{importer}{IN_FILE}{attributes}"
        elif module == "*":
            yield from self._unbound(attributes, importer, depth)
        elif module.partition(".")[0] == "torch" or (path := self._project.find_module(importer, module)) is None:
            yield None if module[0] == "." else ".".join(filter(None, (module, attributes)))
        elif not attributes:
            yield f"{path}{IN_FILE}"
        else:
            yield from self._member(module, path, attributes, importer, depth)

    def _member(self, module: str, path: str, attributes: str, importer: str, depth: int) -> Iterator[str | None]:
        first, _, rest = attributes.partition(".")
        summary = self._project.summary(path)
        submodule = module + first if module.endswith(".") else f"{module}.{first}"
        references = summary.names.get(first) if summary else None
        if references and references != [f".:{first}"]:
            for reference in references:
                yield from self.resolve(extended(reference or f":{first}", rest), path, depth)
        elif self._project.find_module(importer, submodule):
            yield from self.resolve(f"{submodule}:{rest}", importer, depth)
        else:
            yield from self._from_stars(summary.star_imports if summary else [], attributes, path, depth) or [None]

    def _unbound(self, attributes: str, importer: str, depth: int) -> list[str | None]:
        if importer == self._path:
            stars = self._scopes.module.star_imports
        else:
            stars = summary.star_imports if (summary := self._project.summary(importer)) else []
        first = attributes.partition(".")[0]
        found = self._from_stars(stars, attributes, importer, depth)
        if any(found):
            return found
        if first in _BUILTINS:
            return [f"builtins.{attributes}"]
        return [attributes if first == "torch" and stars else None]

    def _from_stars(self, stars: list[str], attributes: str, importer: str, depth: int) -> list[str | None]:
        """Empty if no star import has the name, and `[None]` if one that can't be read may have it."""
        first = attributes.partition(".")[0]
        if len(stars) > _MOST_STARS:
            # A library of models keeps `LlamaModel` in `llama`, which is worth a look for a base class.
            likely = [module for module in stars if first.lower().startswith(module.strip(".").replace("_", ""))]
            is_worth_it = self._project.reads_libraries and len(likely) < len(stars)
            return (self._from_stars(likely, attributes, importer, depth) if is_worth_it else None) or [None]
        for module in reversed(stars):
            if module.partition(".")[0] == "torch":
                if first in star_exports().get(module, ()):
                    return self.resolve(f"{module}:{attributes}", importer, depth)
            elif self._project.find_module(importer, module):
                found = self.resolve(f"{module}:{attributes}", importer, depth)
                if any(found):
                    return found
            elif module not in _HARMLESS_STARS:
                return [None]
        return []


def extended(reference: str, attributes: str) -> str:
    if not reference or not attributes:
        return reference
    return reference + attributes if reference.endswith(":") else f"{reference}.{attributes}"


def base_expression(base: cst.Arg) -> cst.BaseExpression:
    """`Base` for `Base[T]`."""
    return base.value.value if isinstance(base.value, cst.Subscript) and nodes.dotted(base.value.value) else base.value
