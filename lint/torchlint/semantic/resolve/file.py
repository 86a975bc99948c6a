"""One file with its names resolved: what every higher layer is given.

The files that one file's analysis opens form a *program*. A node belongs to exactly one of them, and means nothing to
the parts of another, so a node that came back from a search across files is first taken to `file_of`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import libcst as cst

from torchlint.config.options import LintOptions
from torchlint.semantic.index.file_index import FileIndex
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.resolve.classes import Class, Classes
from torchlint.semantic.resolve.names import IN_FILE, Names, References
from torchlint.semantic.resolve.project import Project
from torchlint.source.text import Span
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint.syntax.tree import SyntaxTree

if TYPE_CHECKING:
    from typing_extensions import Self

A = TypeVar("A")


@dataclass
class _Program:
    files: dict[str, Any] = field(default_factory=dict)
    """By path. None for one that can't be read."""
    shared: dict[object, Any] = field(default_factory=dict)
    last_found: ResolvedFile | None = None
    """A search stays in one file for many steps."""


class ResolvedFile:
    """Each part works lazily and remembers its answers. `cells` are the spans of a notebook's cells."""

    def __init__(
        self,
        tree: SyntaxTree,
        path: str,
        options: LintOptions,
        project: Project,
        cells: Sequence[Span] = (),
        program_point: cst.CSTNode | None = None,
    ) -> None:
        self.tree = tree
        self.path = path
        self.options = options
        self.project = project
        self.cells = cells

        index = FileIndex(tree, program_point) if program_point else tree.derived(FileIndex, shows_everything=False)
        self.scopes = index.scopes
        self.cfg = index.cfg
        self.variables = index.variables
        self.guards = index.guards
        self.loops = index.loops
        self.names = Names(path, self.scopes, References(tree, self.variables), project)
        self.classes = Classes(tree, path, options, project, self.scopes, self.variables, self.names)

        self._program = _Program({path: self})
        self._attribute_bindings = cache(self._find_attribute_bindings)
        self._analyses: dict[object, Any] = {}

    def analysis(self, kind: Callable[[Self], A]) -> A:
        """The one instance of `kind` for this file, made on first use."""
        made: A | None = self._analyses.get(kind)
        if made is None:
            made = self._analyses[kind] = kind(self)
        return made

    def shared(self, kind: Callable[[], A]) -> A:
        """The one instance of `kind` for this file and all that it opens."""
        made: A | None = self._program.shared.get(kind)
        if made is None:
            made = self._program.shared[kind] = kind()
        return made

    def of_file(self, path: str) -> Self | None:
        """Another of the project's files."""
        files = self._program.files
        if path not in files:
            tree = self.project.tree(path)
            other = files[path] = type(self)(tree, path, self.options, self.project) if tree else None
            if other:
                other._program = self._program
        return cast("Self | None", files[path])

    def opened_files(self) -> list[Self]:
        return list(filter(None, self._program.files.values()))

    def file_of(self, node: cst.CSTNode) -> Self:
        """The file that `node` is in: this one, or one that it has opened."""
        if self.tree.has(node):
            return self
        program = self._program
        if program.last_found is None or not program.last_found.tree.has(node):
            program.last_found = next(file for file in program.files.values() if file and file.tree.has(node))
        return program.last_found  # type: ignore[return-value]

    def at(self, program_point: cst.CSTNode) -> Self:
        """This file as its functions would see it if they ran at one point, whatever is assigned afterwards.

        It has the same nodes, but bindings and classes of its own.
        """
        if all(len(bindings) == 1 for bindings in self.scopes.around(program_point).bindings.values()):
            return self
        return type(self)(self.tree, self.path, self.options, self.project, self.cells, program_point)

    def call_to(self, node: cst.CSTNode | None, names: Collection[str] | str) -> CallSite | None:
        """`node` as a call, if it calls one of these qualified names."""
        if type(node) is not cst.Call:
            return None
        # Asking the file alone first spares reading what it imports. It misses a function that another file renames.
        wanted, called = _last_parts(names if isinstance(names, (str, frozenset)) else tuple(names)), node.func
        if wanted.isdisjoint((called.attr.value,) if type(called) is cst.Attribute else self.names.last_parts(called)):
            return None
        name = self.names.qualified(node.func)
        is_wanted = name == names if isinstance(names, str) else name in names
        return CallSite(node, name) if name and is_wanted else None

    def bindings(self, node: cst.CSTNode) -> list[Binding]:
        """The bindings that a variable, a `self.x` or a `Class.x` may read, from anywhere in this file."""
        if type(node) is cst.Name:
            return list(self.variables.bindings(node))
        return list(self._attribute_bindings(node)) if type(node) is cst.Attribute else []

    def _find_attribute_bindings(self, node: cst.Attribute) -> list[Binding]:
        if (name := nodes.dotted(node)) is None:
            return []
        local = self.variables.reaching(name, node)
        found = list(local.bindings)
        if local.complete:
            return found
        if cls := self.classes.class_of_self(node.value):
            found += self.classes.stores(cls, node.attr.value)
        elif (binding := self.variables.only_binding(node.value)) and isinstance(binding.node, cst.ClassDef):
            cls = self.classes.of(binding.node)
        owner = cls.owner_of(node.attr.value) if cls else None
        if owner and owner.node:
            found += self.scopes.inside(owner.node).bindings[node.attr.value]
        return list(dict.fromkeys(found))

    def reads(self, binding: Binding, *, only_handles: bool = False) -> list[cst.Name | cst.Attribute]:
        """The reverse of `bindings`, in this file. `only_handles` may leave out the reads that lead to no write."""
        found = self.variables.uses(binding)
        holder = binding.scope.node
        if own := self.classes.own_attribute(binding.node):
            others = self.classes.reads(*own, only_handles=only_handles)
        elif isinstance(holder, cst.ClassDef):
            others = list(filter(self.scopes.is_read, self.tree.attributes_named(binding.name)))
        else:
            return found
        # A method that reads its attribute before it assigns it is taken to see what other methods left there.
        elsewhere = (read for read in others if self.scopes.function_around(read) is not holder)
        return [*found, *(read for read in elsewhere if binding in self.bindings(read))]

    def imported_binding(self, node: cst.CSTNode) -> tuple[Self, Binding] | None:
        """For a name from another of the project's files: its one binding there, with that file."""
        if (qualified := self.names.qualified(node)) is None:
            return None
        path, _, name = qualified.rpartition(IN_FILE)
        other = self.of_file(path) if path and path != self.path and name and "." not in name else None
        if other is None or other.scopes.distant_writes(other.scopes.module, name):
            return None
        bindings = other.scopes.module.bindings.get(name, [])
        final = other.variables.at_end(other.scopes.module, name).bindings if len(bindings) > 1 else bindings
        return (other, final[0]) if len(final) == 1 else None

    def name_elsewhere(self, node: cst.CSTNode) -> str | None:
        """The qualified name of a function, a variable or an inherited member that another file defines."""
        owner = None
        if type(node) is cst.Attribute:
            if cls := self.classes.class_of_self(node.value):
                owner = cls.owner_of(node.attr.value)
            elif nodes.is_super(node.value) and (around := self.classes.method_around(node)):
                owner = around.owner.inherited_owner_of(node.attr.value)
            if owner:
                return f"{owner.name}.{node.attr.value}" if owner.path else None
        qualified = self.names.qualified(node)
        path, _, name = (qualified or "").rpartition(IN_FILE)
        return qualified if path and name and path != self.path and not self.classes.named(qualified) else None

    def fact(self, subject: cst.CSTNode | str, asker: Callable[[Self, str], A]) -> A | None:
        """What a module-level function makes of `name_elsewhere`, given the file that defines it and its name there.

        A *fact* is worked out once for all importers, and the cache keeps it. It may be None at any time, so it can
        only spare a look at that file: `model.fact(call.func, _builds_a_layer) is False`.
        """
        qualified = subject if isinstance(subject, str) else self.name_elsewhere(subject)
        path, _, name = (qualified or "").rpartition(IN_FILE)
        return self.project.fact(path, asker, name, self.options.module_bases) if path else None

    def definitions(self, name: str) -> list[Binding]:
        """The bindings of a module-level `name`, or of `Class.name`."""
        owner, _, member = name.rpartition(".")
        cls = self.classes.named(f"{self.path}{IN_FILE}{owner}") if owner else None
        scope = self.scopes.inside(cls.node) if cls and cls.node else None if owner else self.scopes.module
        return scope.bindings.get(member, []) if scope else []

    def may_be_among(self, node: cst.CSTNode, listing: Callable[[SyntaxTree], list[str]]) -> bool:
        """False for a name from another file that a module-level function doesn't list for that file."""
        path, _, name = (self.name_elsewhere(node) or "").rpartition(IN_FILE)
        listed = self.project.extract(path, listing) if path else None
        return listed is None or any(part in listed for part in name.split("."))

    def definition(self, node: cst.CSTNode) -> tuple[Self, Binding] | None:
        """The one binding behind a name or `module.name`, past any import, with the file that has it."""
        binding = self.variables.only_binding(node) if isinstance(node, cst.Name) else None
        return (self, binding) if binding and binding.kind is not BindingKind.IMPORT else self.imported_binding(node)

    def imported_constant(self, node: cst.CSTNode) -> tuple[Self, cst.BaseExpression] | None:
        """For a name from another of the project's files: the one value that it is given, with that file."""
        found = self.imported_binding(node)
        return (found[0], found[1].assigned) if found and found[1].assigned else None

    def class_source(self, cls: Class) -> tuple[Self, cst.ClassDef] | None:
        """The definition of one of the project's classes, with the file that has it."""
        if cls.node:
            return self.file_of(cls.node), cls.node
        other = self.of_file(cls.path) if cls.path else None
        there = other.classes.named(cls.name) if other else None
        return (other, there.node) if other and there and there.node else None

    def class_sources(self, cls: Class) -> Iterator[tuple[Self, cst.ClassDef]]:
        """The definitions of `cls` and its ancestors."""
        return filter(None, map(self.class_source, cls.mro))

    @cached_property
    def uses_torch(self) -> bool:
        """Whether the file names torch, or defines a module."""
        return self.tree.mentions("torch") or self.defines_modules

    @cached_property
    def defines_modules(self) -> bool:
        """An `autograd.Function` counts too."""
        return any(
            cls.is_module or cls.is_autograd_function for cls in map(self.classes.of, self.tree.nodes(cst.ClassDef))
        )


@cache
def _last_parts(names: str | tuple[str, ...] | frozenset[str]) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in ([names] if isinstance(names, str) else names))
