"""The symbol table: which names each scope binds, and where.

A *scope* is opened by a module, class, function, lambda or comprehension. A *binding* is one place that gives a
variable a value. Dotted targets count as variables of the scope that assigns them:

    def __init__(self, width):    # binds `self` and `width`
        self.low, high = width    # binds `self.low` and `high`, with the paths (0,) and (1,)

Names that only `exec`, `globals()` or a star import creates have no binding.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

import libcst as cst

from torchlint.syntax import nodes
from torchlint.syntax.children import children
from torchlint.syntax.observing import note_body
from torchlint.syntax.tree import SyntaxTree

Function = cst.FunctionDef | cst.Lambda
# libcst has nodes for Python 3.15's `lazy import` from 1.9 on. They have the fields of the ordinary ones.
FROM_IMPORTS: tuple[type[cst.ImportFrom], ...] = (cst.ImportFrom, getattr(cst, "LazyImportFrom", cst.ImportFrom))
IMPORTS: tuple[type[cst.Import | cst.ImportFrom], ...] = (
    *FROM_IMPORTS,
    cst.Import,
    getattr(cst, "LazyImport", cst.Import),
)
_IMPORT_PARTS = {*IMPORTS, cst.ImportAlias}
_NEVER_READ = {*_IMPORT_PARTS, cst.AsName, cst.NameItem, cst.MatchKeywordElement}
_HAVE_A_NAME = {cst.Arg, cst.Param, cst.FunctionDef, cst.ClassDef}
_MAY_BIND = {
    *(cst.AssignTarget, cst.AugAssign, cst.NamedExpr, cst.For, cst.CompFor, cst.Element, cst.StarredElement),
    *(cst.MatchAs, cst.MatchStar, cst.MatchMapping, cst.TypeAlias),
}
_BIND_NOTHING = {cst.Expr, cst.Return, cst.Raise, cst.Assert, cst.Pass, cst.Break, cst.Continue}
_COMPREHENSIONS = (cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp)


class BindingKind(Enum):
    IMPORT = auto()
    DEFINITION = auto()
    PARAMETER = auto()
    ASSIGNMENT = auto()
    AUGMENTED = auto()
    ITERATION = auto()
    CONTEXT = auto()
    OTHER = auto()


@dataclass(eq=False, slots=True)
class Binding:
    """One place that gives a variable a value. `self.x` and other dotted targets count as variables."""

    name: str
    kind: BindingKind
    scope: "Scope"
    node: cst.CSTNode
    """The target, parameter, import alias or definition."""
    value: cst.BaseExpression | None = None
    """What is assigned, iterated over or entered."""
    path: tuple[int | None, ...] = ()
    """Where unpacking finds the target in that value. None is a starred target."""
    reference: str | None = None
    """What an import refers to, as `module:name`."""

    @property
    def is_receiver(self) -> bool:
        """Whether it is the first parameter of a function in a class body."""
        function, outer = self.scope.node, self.scope.parent
        if type(function) is cst.FunctionDef and outer and type(outer.node) is cst.ClassDef:
            return self.node in (function.params.posonly_params or function.params.params)[:1]
        return False

    @property
    def assigned(self) -> cst.BaseExpression | None:
        """The expression whose value the variable takes, if there is one."""
        return self.value if self.kind is BindingKind.ASSIGNMENT and not self.path else None


@dataclass(eq=False)
class Scope:
    node: cst.CSTNode
    parent: "Scope | None"
    bindings: dict[str, list[Binding]] = field(default_factory=dict)
    star_imports: list[str] = field(default_factory=list)
    declared: dict[str, cst.Global | cst.Nonlocal] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.is_comprehension = type(self.node) in _COMPREHENSIONS


class Scopes:
    def __init__(self, tree: SyntaxTree) -> None:
        self._tree = tree
        self._scopes: dict[cst.CSTNode, Scope] = {}
        self._owners = _owners(tree)
        self._walruses = self._find_walruses()
        signatures = map(nodes.positional_parameters, tree.nodes(cst.FunctionDef))
        self.first_parameters = {given[0].name.value for given in signatures if given}
        self._by_target: dict[cst.CSTNode, Binding] = {}
        self._by_value: dict[cst.CSTNode, list[Binding]] = {}
        self._distant_writes: dict[tuple[Scope, str], list[Binding]] | None = None

    @cached_property
    def module(self) -> Scope:
        return self.inside(self._tree.module)

    def inside(self, owner: cst.CSTNode) -> Scope:
        """The scope that a module, class, function, lambda or comprehension opens."""
        if type(owner) is cst.FunctionDef:
            note_body(owner)
        scope = self._scopes.get(owner)
        if scope is None:
            scope = Scope(owner, None if type(owner) is cst.Module else self.around(owner))
            self._scopes[owner] = scope
            _Binder(scope).bind_all(self._walruses.get(id(owner), []))
            for bindings in scope.bindings.values():
                for binding in bindings:
                    self._by_target[binding.node] = binding
                    if binding.value is not None:
                        self._by_value.setdefault(binding.value, []).append(binding)
        return scope

    def around(self, node: cst.CSTNode) -> Scope:
        """The scope in which `node` is evaluated."""
        owner = self._owners[self._tree.number(node)]
        return self._scopes.get(owner) or self.inside(owner)

    def function_around(self, node: cst.CSTNode) -> Function | None:
        """The innermost function or lambda whose body holds `node`."""
        owner = self._owners[self._tree.number(node)]
        while type(owner) is not cst.FunctionDef and type(owner) is not cst.Lambda:
            if type(owner) is cst.Module:
                return None
            owner = self._owner(owner)
        return owner

    def binding_at(self, target: cst.CSTNode) -> Binding | None:
        """The binding that a target, parameter, import alias or definition makes."""
        if type(target) is cst.Param:
            self.inside(self._tree.parent(self._tree.parent(target) or target) or target)
        elif target not in self._by_target:
            self.around(target)
        return self._by_target.get(target)

    def bound_from(self, value: cst.CSTNode) -> list[Binding]:
        """The bindings that assign, unpack, loop over or enter an expression."""
        holder = self._tree.parent(value)
        # This fills the scopes around it. A comprehension's first iterable lies outside the scope that it binds.
        self.around(holder.target if type(holder) is cst.CompFor else value)
        return self._by_value.get(value, [])

    def lookup(self, name: str, start: Scope) -> Scope | None:
        """The scope that owns the variable that `name` means in `start`."""
        scope: Scope | None = start
        while scope is not None:
            if scope is start or type(scope.node) is not cst.ClassDef:
                declaration = scope.declared.get(name) if scope.parent else None
                if type(declaration) is cst.Global:
                    return self.lookup(name, self.module)
                if declaration is None and name in scope.bindings:
                    return scope
            scope = scope.parent
        return self.module if self.distant_writes(self.module, name) else None

    def distant_writes(self, scope: Scope, name: str) -> list[Binding]:
        """The bindings that other scopes make through `global` or `nonlocal`."""
        if self._distant_writes is None:
            self._distant_writes = {}
            declarations = (*self._tree.nodes(cst.Global), *self._tree.nodes(cst.Nonlocal))
            for writer in dict.fromkeys(map(self.around, declarations)):
                for declared in writer.declared if writer.parent else ():
                    owner = self.lookup(declared, writer) or self.module
                    self._distant_writes.setdefault((owner, declared), []).extend(writer.bindings.get(declared, ()))
        return self._distant_writes.get((scope, name), [])

    def is_read(self, node: cst.Name | cst.Attribute) -> bool:
        """Whether it reads a variable, rather than binding one or naming an attribute, keyword or import."""
        parent = self._tree.parent(node)
        if type(parent) is cst.Attribute:
            while type(outer := self._tree.parent(parent)) is cst.Attribute and parent.value is node:
                node, parent = parent, outer
            return parent.value is node and type(outer) not in _IMPORT_PARTS
        if type(parent) in _HAVE_A_NAME:
            return node is getattr(parent, "value", None) or node is getattr(parent, "default", None)
        if type(parent) in _NEVER_READ:
            return False
        if type(parent) is cst.AnnAssign and parent.target is node:
            return False
        if type(parent) not in _MAY_BIND:
            return True
        binding = self.binding_at(node)
        return binding is None or binding.kind is BindingKind.AUGMENTED

    def break_cycles(self) -> None:
        for scope in self._scopes.values():
            scope.bindings.clear()

    def _owner(self, node: cst.CSTNode) -> cst.CSTNode:
        return self._owners[self._tree.number(node)]

    def _find_walruses(self) -> dict[int, list[cst.NamedExpr]]:
        """By the `id` of the scope's node. One in a comprehension binds outside it."""
        by_owner = defaultdict(list)
        for walrus in self._tree.nodes(cst.NamedExpr):
            holder = self._owner(walrus)
            while isinstance(holder, _COMPREHENSIONS):
                holder = self._owner(holder)
            by_owner[id(holder)].append(walrus)
        return by_owner


class _Binder:
    """Fills one scope."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def bind_all(self, walruses: list[cst.NamedExpr]) -> None:
        owner = self._scope.node
        if type(owner) is cst.FunctionDef or type(owner) is cst.Lambda:
            for param in nodes.parameters(owner):
                self._add(Binding(param.name.value, BindingKind.PARAMETER, self._scope, param))
        if type(owner) is cst.FunctionDef or type(owner) is cst.ClassDef:
            self._block(owner.body)
        elif type(owner) is cst.Module:
            self._block(owner)
        elif isinstance(owner, _COMPREHENSIONS):
            clause: cst.CompFor | None = owner.for_in
            while clause:
                self._target(clause.target, BindingKind.ITERATION, clause.iter)
                clause = clause.inner_for_in
        for walrus in walruses:
            self._target(walrus.target, BindingKind.ASSIGNMENT, walrus.value)

    def _add(self, binding: Binding) -> None:
        self._scope.bindings.setdefault(binding.name, []).append(binding)

    def _block(self, block: cst.BaseSuite | cst.Module) -> None:
        for statement in nodes.statements(block):
            if type(statement) not in _BIND_NOTHING:
                self._statement(statement)

    def _statement(self, node: cst.CSTNode) -> None:
        match node:
            case cst.Assign():
                for target in node.targets:
                    self._target(target.target, BindingKind.ASSIGNMENT, node.value)
            case cst.If() | cst.Else():
                self._block(node.body)
                if orelse := getattr(node, "orelse", None):
                    self._statement(orelse)
            case cst.FunctionDef() | cst.ClassDef():
                self._add(Binding(node.name.value, BindingKind.DEFINITION, self._scope, node))
            case cst.AnnAssign(value=value) if value is not None:
                self._target(node.target, BindingKind.ASSIGNMENT, value)
            case cst.AugAssign():
                self._target(node.target, BindingKind.AUGMENTED, node.value)
            case _ if isinstance(node, IMPORTS):
                self._import(node)
            case cst.Global() | cst.Nonlocal():
                self._scope.declared.update({item.name.value: node for item in node.names})
            case cst.TypeAlias():
                self._target(node.name, BindingKind.OTHER, None)
            case cst.BaseSmallStatement():
                pass
            case _:
                self._clause(node)

    def _clause(self, node: cst.CSTNode) -> None:
        match node:
            case cst.For():
                self._target(node.target, BindingKind.ITERATION, node.iter)
            case cst.With():
                for item in node.items:
                    if item.asname:
                        self._target(item.asname.name, BindingKind.CONTEXT, item.item)
            case cst.ExceptHandler(name=cst.AsName(name=name)) | cst.ExceptStarHandler(name=cst.AsName(name=name)):
                self._target(name, BindingKind.OTHER, None)
            case cst.MatchCase():
                for capture in _captures(node.pattern):
                    self._target(capture, BindingKind.OTHER, None)
        for child in children(node):
            if isinstance(child, cst.BaseSuite):
                self._block(child)
            elif hasattr(child, "body") and not isinstance(child, cst.BaseExpression):
                self._clause(child)

    def _import(self, node: cst.Import | cst.ImportFrom) -> None:
        if isinstance(node.names, cst.ImportStar):
            assert isinstance(node, cst.ImportFrom)
            self._scope.star_imports.append(imported_module(node))
            return
        for alias in node.names:
            imported = nodes.dotted(alias.name) or ""
            name = nodes.dotted(alias.asname.name) if alias.asname else None
            if isinstance(node, FROM_IMPORTS):
                reference = f"{imported_module(node)}:{imported}"
            else:
                imported = imported if name else imported.partition(".")[0]
                reference = f"{imported}:"
            self._add(Binding(name or imported, BindingKind.IMPORT, self._scope, alias, reference=reference))

    def _target(
        self,
        target: cst.BaseExpression,
        kind: BindingKind,
        value: cst.BaseExpression | None,
        path: tuple[int | None, ...] = (),
    ) -> None:
        if name := nodes.dotted(target):
            self._add(Binding(name, kind, self._scope, target, value, path))
        elif isinstance(target, cst.Tuple | cst.List):
            pairs = _paired(target, value) if kind is BindingKind.ASSIGNMENT and not path else None
            after_star = False
            for index, element in enumerate(target.elements):
                if pairs:
                    self._target(element.value, kind, pairs[index].value)
                elif isinstance(element, cst.StarredElement):
                    after_star = True
                    self._target(element.value, kind, value, (*path, None))
                else:
                    self._target(element.value, kind, value, (*path, index - len(target.elements) * after_star))


def _owners(tree: SyntaxTree) -> list[cst.CSTNode]:
    """For each node's number, what opens the scope in which it is evaluated."""
    owners: list[cst.CSTNode] = [tree.module] * tree.size

    def give(code: cst.CSTNode, owner: cst.CSTNode) -> None:
        numbers = tree.numbers_inside(code)
        owners[numbers.start : numbers.stop] = [owner] * len(numbers)

    definitions = (cst.FunctionDef, cst.ClassDef, cst.Lambda)
    for opener in tree.in_order(node for kind in (*definitions, *_COMPREHENSIONS) for node in tree.nodes(kind)):
        if isinstance(opener, definitions):
            give(opener.body, opener)
        elif isinstance(opener, _COMPREHENSIONS):
            outer = owners[tree.number(opener)]
            give(opener, opener)
            give(opener.for_in.iter, outer)  # The first iterable is evaluated outside it.
            owners[tree.number(opener)] = outer
    return owners


def imported_module(node: cst.ImportFrom) -> str:
    return "." * len(node.relative) + (nodes.dotted(node.module) or "")


def _paired(target: cst.Tuple | cst.List, value: cst.BaseExpression | None) -> list[cst.BaseElement] | None:
    """The right side's elements, for `a, b = x, y`."""
    if not isinstance(value, cst.Tuple | cst.List) or len(value.elements) != len(target.elements):
        return None
    starred = any(isinstance(element, cst.StarredElement) for element in (*target.elements, *value.elements))
    return None if starred else list(value.elements)


def _captures(pattern: cst.CSTNode) -> Iterator[cst.Name]:
    if isinstance(pattern, cst.MatchAs | cst.MatchStar) and pattern.name:
        yield pattern.name
    if isinstance(pattern, cst.MatchMapping) and pattern.rest:
        yield pattern.rest
    for child in children(pattern):
        yield from _captures(child)
