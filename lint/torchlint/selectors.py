"""The syntax that a rule starts from.

    starts_from = calls_to("torch.load") | method_calls("masked_fill") | attribute_stores("requires_grad")

The engine shows a rule the nodes that its selector finds, and no others. Selectors search the tree's index, so one for
something rare costs next to nothing. Wherever one takes names, it also takes collections of them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import libcst as cst

from torchlint.semantic.index.aliases import Aliases
from torchlint.semantic.index.scopes import IMPORTS
from torchlint.semantic.model import SemanticModel
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint.syntax.children import subtypes
from torchlint.syntax.tree import SyntaxTree

Names = str | Collection[str]
NodeType = type[cst.CSTNode]


class Search:
    """One file, and what its selectors share. A rough one resolves no callee, and so finds more calls for less."""

    def __init__(self, model: SemanticModel, *, is_rough: bool = False) -> None:
        self.model = model
        self.is_rough = is_rough
        self.tree = model.tree
        self._aliases = model.tree.derived(Aliases)

    @cached_property
    def calls(self) -> dict[str, list[cst.Call]]:
        """By the last part of the callee's name, both as it is written and as it was before any alias."""
        calls = defaultdict(list)
        for call in self.tree.nodes(cst.Call):
            written = nodes.last_name(call.func) or ""
            calls[written].append(call)
            if type(call.func) is not cst.Attribute and (not written or written in self._aliases.variables):
                for name in self.model.names.last_parts(call.func):
                    if name != written:
                        calls[name].append(call)
        return calls

    @cached_property
    def calls_to_other_files(self) -> Sequence[cst.Call]:
        names, here = self.model.names, self.model.path + IN_FILE
        calls = self.model.analysis(calls_through_imports)
        if self.is_rough:
            return calls
        return [
            call
            for call in calls
            for name in names.candidates(call.func)
            if name and IN_FILE in name and not name.startswith(here)
        ]

    @cached_property
    def attribute_stores(self) -> list[cst.Attribute]:
        return list(filter(self.tree.is_target, self.tree.nodes(cst.Attribute)))

    def calls_named(self, names: frozenset[str]) -> Iterator[cst.Call]:
        return (call for name in names.intersection(self.calls) for call in self.calls[name])

    def spellings(self, names: frozenset[str]) -> set[str]:
        """Those of `names` that the file has, and their aliases."""
        return self._aliases.spellings(names & self.tree.identifiers)


@dataclass(frozen=True)
class Selector:
    node_types: tuple[NodeType, ...]
    """All that it finds are instances of these."""
    find: Callable[[Search], Iterable[cst.CSTNode]]
    """In any order, and perhaps more than once."""

    def __or__(self, other: Selector) -> Selector:
        return Selector(self.node_types + other.node_types, lambda search: chain(self.find(search), other.find(search)))

    def where(self, test: Callable[[Any], object]) -> Selector:
        """Only the nodes that pass a test of how they are written."""
        return Selector(self.node_types, lambda search: filter(test, self.find(search)))

    def when(self, test: Callable[[SemanticModel], object]) -> Selector:
        """Nothing, unless the file or `model.options` passes a test."""
        return Selector(self.node_types, lambda search: self.find(search) if test(search.model) else ())

    def enclosing(self, *node_types: NodeType) -> Selector:
        """In place of each node, the nearest one of these types around it."""
        wanted = frozenset().union(*map(subtypes, node_types))

        def find(search: Search) -> Iterator[cst.CSTNode]:
            for node in self.find(search):
                outer = search.tree.parent(node)
                while outer and type(outer) not in wanted:
                    outer = search.tree.parent(outer)
                if outer:
                    yield outer

        return Selector(node_types, find)


def nodes_of(*node_types: NodeType) -> Selector:
    """Every node of these types."""
    return Selector(node_types, lambda search: chain.from_iterable(map(search.tree.nodes, node_types)))


def calls_to(*qualified: Names) -> Selector:
    """Calls that may be to one of these qualified names, through any import, star import or assigned alias."""
    wanted = _gather(qualified)
    last_parts = _last_parts(wanted)

    def find(search: Search) -> Iterator[cst.Call]:
        calls, candidates = search.calls_named(last_parts), search.model.names.candidates
        return calls if search.is_rough else (call for call in calls if not wanted.isdisjoint(candidates(call.func)))

    return Selector((cst.Call,), find)


def calls_named(*names: Names) -> Selector:
    """Calls of any function or method whose name ends as one of these does, or of an alias of one."""
    last_parts = _last_parts(_gather(names))
    return Selector((cst.Call,), lambda search: search.calls_named(last_parts))


def method_calls(*names: Names) -> Selector:
    """`anything.name(...)`."""
    return calls_named(*names).where(lambda call: isinstance(call.func, cst.Attribute))


def calls_to_other_files() -> Selector:
    """Calls of the functions and classes that the file imports from the rest of the project."""

    return Selector((cst.Call,), lambda search: search.calls_to_other_files)


def attributes(*names: Names) -> Selector:
    """`anything.name`."""
    wanted = _gather(names)
    return Selector(
        (cst.Attribute,),
        lambda search: chain.from_iterable(map(search.tree.attributes_named, wanted & search.tree.identifiers)),
    )


def attribute_stores(*names: Names) -> Selector:
    """`anything.name` as the target of an assignment, a loop or `as`. Without names, any attribute."""
    if not names:
        return Selector((cst.Attribute,), lambda search: search.attribute_stores)
    spelled = attributes(*names)
    return Selector((cst.Attribute,), lambda search: filter(search.tree.is_target, spelled.find(search)))


def identifiers(*names: Names) -> Selector:
    """Each `Name` that is spelled as one of these ends, or as an alias of that: variables, attributes and imports."""
    last_parts = _last_parts(_gather(names))
    return Selector(
        (cst.Name,), lambda search: chain.from_iterable(map(search.tree.named, search.spellings(last_parts)))
    )


def references_named(*names: Names) -> Selector:
    """Variables and attributes whose name ends as one of these does, called or not, and the aliases of such."""
    return identifiers(*names) | attributes(_last_parts(_gather(names)))


def imported_from(*packages: Names) -> Selector:
    """Each `Name` in a statement that imports one of these top-level packages, or something inside one."""
    wanted = _gather(packages)

    def find(search: Search) -> Iterator[cst.Name]:
        for package in wanted:
            for name in search.tree.named(package):
                if isinstance(statement := search.tree.statement_of(name), IMPORTS):
                    yield from search.tree.nodes(cst.Name, statement)

    return Selector((cst.Name,), find)


def functions_named(*names: Names) -> Selector:
    """Definitions of functions and methods."""
    wanted = _gather(names)
    return nodes_of(cst.FunctionDef).where(lambda function: function.name.value in wanted)


def calls_through_imports(model: SemanticModel) -> Sequence[cst.Call]:
    """Those whose callee starts with an import from the project, or with an alias of one."""
    tree = model.tree
    if tree.nodes(cst.ImportStar):
        return tree.nodes(cst.Call)
    imports = filter(None, map(model.scopes.binding_at, tree.nodes(cst.ImportAlias)))
    own = {
        binding.name
        for binding in imports
        if (module := (binding.reference or "").partition(":")[0]).partition(".")[0] != "torch"
        and model.project.find_module(model.path, module)
    }
    words = own | tree.derived(Aliases).variables if own else ()
    callees = (tree.whole_name(name) for word in words for name in tree.named(word))
    return list(filter(None, (_call_of_a_choice(tree, callee) for callee in callees)))


def calls_spelled(tree: SyntaxTree, names: Iterable[str]) -> Iterator[cst.Call]:
    """Those whose callee ends in one of the names or an alias of one, for code that has no `Search`."""
    # An edit that makes an alias spells the old name too, so the searches below show all that this depends on.
    for word in tree.derived(Aliases, shows_everything=False).spellings(names):
        for name in tree.named(word):
            owner = tree.parent(name)
            if call := _call_of_a_choice(tree, owner if type(owner) is cst.Attribute and owner.attr is name else name):
                yield call


def _call_of_a_choice(tree: SyntaxTree, callee: cst.BaseExpression) -> cst.Call | None:
    """`(first if flag else second)()` calls both."""
    while type(choice := tree.parent(callee)) is cst.IfExp:
        callee = choice
    return tree.call_of(callee)


def _gather(groups: Iterable[Names]) -> frozenset[str]:
    return frozenset(name for group in groups for name in ([group] if isinstance(group, str) else group))


def _last_parts(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in names)
