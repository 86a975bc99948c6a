"""Classes, their hierarchy across files, and what their methods do with `self`.

    class Head(Logged, Raw):    # its method resolution order is Python's (C3): Head, Logged, Raw, Scorer
        def reset(self):
            self.count = 0      # a *store* of the attribute `count`

A class from an installed library is *outside*: only its name is known, and the tables say whether it is a module.
Stores and reads are looked for in this file, in the 32 nearest ancestors and subclasses.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice

import libcst as cst

from torchlint.config.options import LintOptions
from torchlint.knowledge import layers
from torchlint.knowledge.aliases import canonical
from torchlint.semantic.index.scopes import Binding, Function, Scopes
from torchlint.semantic.index.use_def import UseDef
from torchlint.semantic.resolve.names import IN_FILE, Names, base_expression
from torchlint.semantic.resolve.project import Project
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree

_Search = Callable[[str, cst.CSTNode], Sequence[cst.Attribute]]
_MOST_RELATIVES = 32
# Bases that are known to add no behaviour that matters here.
_PLAIN_PACKAGES = ("builtins.", "typing.", "typing_extensions.", "abc.", "collections.", "argparse.", "dataclasses.")


@dataclass(eq=False)
class Class:
    """A class of this file (it has a `node`), of another file in the project (a `path`), or from outside."""

    name: str
    """Qualified, or empty if nothing is known of the class."""
    node: cst.ClassDef | None = None
    path: str | None = None
    members: frozenset[str] = frozenset()
    bases: list[Class] = field(default_factory=list)
    is_module: bool = False
    is_resolved: bool = False
    _owners: dict[str, Class | None] = field(default_factory=dict)

    @property
    def short_name(self) -> str:
        return self.name.replace(IN_FILE, ".").rpartition(".")[2]

    @property
    def is_outside(self) -> bool:
        return self.node is None and self.path is None

    @cached_property
    def outside_bases(self) -> frozenset[str]:
        """The names of the outside classes that it is or derives from."""
        if self.is_outside:
            return frozenset({self.name})
        return frozenset().union(*(base.outside_bases for base in self.bases))

    @property
    def has_unknown_base(self) -> bool:
        """Whether an ancestor that is neither readable, nor torch's, nor a plain one may add to its behaviour."""
        return any(not name.startswith((*_PLAIN_PACKAGES, "torch.")) for name in self.outside_bases)

    @property
    def is_autograd_function(self) -> bool:
        return not self.outside_bases.isdisjoint(layers.AUTOGRAD_FUNCTIONS)

    @cached_property
    def mro(self) -> tuple[Class, ...]:
        """Itself and all its ancestors, in the order in which Python looks for a member."""
        if len(self.bases) == 1:
            return (self, *self.bases[0].mro)
        return (self, *_linearised([*(base.mro for base in self.bases), tuple(self.bases)]))

    def owner_of(self, member: str) -> Class | None:
        """The first of the project's classes, from this one up, whose body defines `member`."""
        if member not in self._owners:
            self._owners[member] = self if member in self.members else self.inherited_owner_of(member)
        return self._owners[member]

    def inherited_owner_of(self, member: str, after: str | None = None) -> Class | None:
        """What `super()` finds in a method of this class, or of its ancestor with the qualified name `after`."""
        if len(self.bases) == 1 and after in (None, self.name):
            return self.bases[0].owner_of(member)
        start = next((index for index, cls in enumerate(self.mro) if cls.name == after), 0)
        return next((cls for cls in self.mro[start + 1 :] if member in cls.members), None)

    def defines(self, *members: str) -> bool:
        return any(self.owner_of(member) for member in members)

    def derives_from(self, other: Class) -> bool:
        return other in self.mro


def _linearised(orders: list[tuple[Class, ...]]) -> Iterator[Class]:
    """C3's merge. Where Python would refuse the class, the first base wins."""
    queues = [deque(order) for order in orders if order]
    in_tails = Counter(cls for order in orders for cls in order[1:])
    done: set[Class] = set()
    while queues:
        head = next((queue[0] for queue in queues if not in_tails[queue[0]]), queues[0][0])
        done.add(head)
        yield head
        for queue in queues:
            while queue and queue[0] in done:
                queue.popleft()
                in_tails.subtract(islice(queue, 1))
        queues = [queue for queue in queues if queue]


@dataclass(frozen=True)
class Method:
    node: cst.FunctionDef
    owner: Class
    self_name: str | None
    """None unless it is an instance method."""

    @property
    def name(self) -> str:
        return self.node.name.value


class Classes:
    def __init__(
        self,
        tree: SyntaxTree,
        path: str,
        options: LintOptions,
        project: Project,
        scopes: Scopes,
        variables: UseDef,
        names: Names,
    ) -> None:
        self._tree = tree
        self._path = path
        self._options = options
        self._project = project
        self._scopes = scopes
        self._variables = variables
        self._names = names
        self._by_node: dict[int, Class] = {}
        self._by_name: dict[str, Class | None] = {}
        self._methods: dict[Function | None, Method | None] = {}
        self._family = cache(self._find_family)
        self._of_self: dict[cst.Name, Class | None] = {}
        self._mentions: dict[tuple[Class, str], list[cst.Attribute]] = {}

    def of(self, node: cst.ClassDef) -> Class:
        found = self._by_node.get(id(node))
        if found is None:
            members = frozenset(self._scopes.inside(node).bindings)
            found = Class(f"{self._path}{IN_FILE}{node.name.value}", node, None, members)
            self._by_node[id(node)] = found
            self._derive(found, [cls for base in node.bases for cls in self._candidates(base_expression(base))])
            if not found.is_module and "forward" in members and found.has_unknown_base:
                is_trainer = any(base.endswith("Trainer") for base in found.outside_bases)
                found.is_module = not found.is_autograd_function and not is_trainer and self._uses_torch(node)
        return found

    def known(self) -> list[Class]:
        return [*self._by_node.values(), *filter(None, self._by_name.values())]

    def resolve(self, expression: cst.CSTNode) -> Class | None:
        """The class that an expression names. Any outside name is taken to be one."""
        return self._defined_as(expression) or self.named(self._names.qualified(expression))

    def named(self, name: str | None) -> Class | None:
        if name is None:
            return None
        if name not in self._by_name:
            self._by_name[name] = None
            self._by_name[name] = self._load(name)
        return self._by_name[name]

    def method(self, function: Function | None) -> Method | None:
        """`function` as a method, if it is one."""
        if function not in self._methods:
            holder = self._scopes.around(function).node if function else None
            self._methods[function] = (
                Method(function, self.of(holder), self._self_name(function))
                if type(function) is cst.FunctionDef and type(holder) is cst.ClassDef
                else None
            )
        return self._methods[function]

    def method_around(self, node: cst.CSTNode) -> Method | None:
        """The method that holds `node`, directly or in an inner function."""
        function = self._scopes.function_around(node)
        while function is not None:
            if method := self.method(function):
                return method
            function = self._scopes.function_around(function)
        return None

    def module_method_around(self, node: cst.CSTNode) -> Method | None:
        """The instance method of a module class that holds `node`."""
        method = self.method_around(node)
        return method if method and method.self_name and method.owner.is_module else None

    def function_in(self, owner: Class | None, name: str) -> cst.FunctionDef | None:
        """The method that the body of a class in this file defines last under `name`."""
        if owner is None or owner.node is None or not self._tree.has(owner.node):
            return None
        bindings = self._scopes.inside(owner.node).bindings.get(name, ())
        return next((found.node for found in reversed(bindings) if isinstance(found.node, cst.FunctionDef)), None)

    def has_decorator(self, function: cst.FunctionDef | cst.ClassDef, *names: str) -> bool:
        if not function.decorators:
            return False
        applied = (decorator.decorator for decorator in function.decorators)
        return any(self._names.refers_to(node.func if isinstance(node, cst.Call) else node, *names) for node in applied)

    def is_property(self, function: cst.FunctionDef) -> bool:
        accessors = (nodes.last_name(decorator.decorator) for decorator in function.decorators)
        return any(name in ("property", "cached_property", "setter", "getter") for name in accessors)

    def class_of_self(self, node: cst.CSTNode) -> Class | None:
        """The class of the method whose `self` this is."""
        if type(node) is not cst.Name or node.value not in self._scopes.first_parameters:
            return None
        if node not in self._of_self:
            self._of_self[node] = self._find_class_of_self(node)
        return self._of_self[node]

    def _find_class_of_self(self, node: cst.Name) -> Class | None:
        binding = self._variables.only_binding(node)
        if binding is None or type(binding.node) is not cst.Param:
            return None
        function = binding.scope.node
        method = self.method(function) if type(function) is cst.FunctionDef else None
        return method.owner if method and method.self_name == binding.name else None

    def own_attribute(self, node: cst.CSTNode) -> tuple[Class, str] | None:
        """The class and name, for `self.name`."""
        if type(node) is cst.Attribute and (owner := self.class_of_self(node.value)):
            return owner, node.attr.value
        return None

    def stores(self, cls: Class, attribute: str) -> list[Binding]:
        """This file's assignments to `self.attribute` in the methods of `cls`, its ancestors and its subclasses."""
        targets = self._of_the_family(cls, self._tree.targets_named, attribute)
        return list(filter(None, map(self._scopes.binding_at, targets)))

    def reads(self, cls: Class, attribute: str, *, only_handles: bool = False) -> list[cst.Attribute]:
        """This file's reads of `self.attribute` in the methods of `cls`, its ancestors and its subclasses."""
        handles = self._of_the_family(cls, self._tree.handles_named, attribute) if only_handles else None
        return list(filter(self._scopes.is_read, self.mentions(cls, attribute) if handles is None else handles))

    def mentions(self, cls: Class, attribute: str) -> list[cst.Attribute]:
        """Each `self.attribute` in the nearest relatives of `cls` in this file."""
        if (cls, attribute) not in self._mentions:
            self._mentions[cls, attribute] = self._of_the_family(cls, self._tree.attributes_named, attribute)
        return self._mentions[cls, attribute]

    def _of_the_family(self, cls: Class, search: _Search, attribute: str) -> list[cst.Attribute]:
        return [
            node
            for relative, definition in self._family(cls)
            for node in search(attribute, definition)
            if self.class_of_self(node.value) is relative
        ]

    def _find_family(self, cls: Class) -> list[tuple[Class, cst.ClassDef]]:
        ancestors = islice((ancestor for ancestor in cls.mro if ancestor.node), _MOST_RELATIVES)
        family = (*ancestors, *islice(self.subclasses(cls), _MOST_RELATIVES)) if cls.node else ()
        return [(relative, relative.node) for relative in family if relative.node and self._tree.has(relative.node)]

    def subclasses(self, cls: Class) -> Iterator[Class]:
        """Those in this file, the nearest first."""
        pending, seen = deque([cls]), {cls}
        while pending:
            for subclass in map(self.of, self._direct_subclasses.get(id(pending.popleft().node), ())):
                if subclass not in seen:
                    seen.add(subclass)
                    pending.append(subclass)
                    yield subclass

    @cached_property
    def _direct_subclasses(self) -> dict[int, list[cst.ClassDef]]:
        by_base: dict[int, list[cst.ClassDef]] = {}
        for node in self._tree.nodes(cst.ClassDef):
            for base in node.bases:
                if binding := self._variables.only_binding(base_expression(base)):
                    by_base.setdefault(id(binding.node), []).append(node)
        return by_base

    def _candidates(self, expression: cst.CSTNode) -> list[Class]:
        if own := self._defined_as(expression):
            return [own]
        return [self.named(name) or Class("") for name in self._names.candidates(expression)] or [Class("")]

    def _defined_as(self, expression: cst.CSTNode) -> Class | None:
        """The class, for a name that one `class` statement of this file binds."""
        if type(expression) is not cst.Name or self._variables.is_plain_local(expression):
            return None
        binding = self._variables.only_binding(expression)
        return self.of(binding.node) if binding and type(binding.node) is cst.ClassDef else None

    def _load(self, name: str) -> Class | None:
        path, in_file, short_name = name.rpartition(IN_FILE)
        if not in_file:
            is_module = name in layers.TORCH_MODULES or name in self._options.module_bases
            return Class(name, is_module=is_module or layers.is_outside_module(name))
        if path == self._path:
            bindings = reversed(self._scopes.module.bindings.get(short_name, ()))
            return next((self.of(found.node) for found in bindings if isinstance(found.node, cst.ClassDef)), None)
        summary = self._project.summary(path)
        if summary is None or (described := summary.classes.get(short_name)) is None:
            return None
        found = Class(name, None, path, frozenset(described.members))
        bases = (found for base in described.bases for found in self._names.resolve(base, path))
        self._derive(found, [self.named(base and canonical(base)) or Class("") for base in bases])
        return found

    def _derive(self, cls: Class, bases: list[Class]) -> None:
        # A base that is still being resolved would close a cycle.
        cls.bases = [base if base.is_resolved or base.is_outside else Class("") for base in bases]
        cls.is_module = any(base.is_module for base in cls.bases)
        cls.is_resolved = True

    def _self_name(self, function: cst.FunctionDef) -> str | None:
        positional = nodes.positional_parameters(function)
        if not positional or function.name.value in ("__new__", "__init_subclass__", "__class_getitem__"):
            return None
        if self.has_decorator(function, "builtins.staticmethod", "builtins.classmethod"):
            return None
        return positional[0].name.value

    def _uses_torch(self, node: cst.ClassDef) -> bool:
        callees = (self._names.qualified(call.func) for call in self._tree.walk(node, cst.Call))
        return any(name and name.startswith("torch.") for name in callees)
