"""What the body of a class does with the attributes of `self`, as plain data that the cache can keep.

It goes by spelling alone. A computed name becomes a glob: `setattr(self, f"layer{index}", block)` sets `layer*`.
"""

import builtins
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.index.file_index import FileIndex
from torchlint.semantic.resolve.functions import is_super
from torchlint.semantic.resolve.names import References
from torchlint.syntax import nodes
from torchlint.syntax.observing import note_body
from torchlint.syntax.tree import SyntaxTree
from torchlint_rules.modules._globs import ANY, glob_as_written, glob_of

BODY = "<body>"
COPIED = ANY * 2
"""The glob for the keys of an argument that a method copies onto `self`. Like `ANY`, it matches every name."""
SETTERS = frozenset({*layers.REGISTRARS, "setattr", "__setattr__"})
GETTERS = names("getattr hasattr __getattr__ __getattribute__ get_submodule get_parameter get_buffer")
TABLES = names("__dict__ _modules _parameters _buffers")
WALKS_LAYERS = names("children named_children")
WALKS_IN_FORWARD = WALKS_LAYERS | names("modules named_modules parameters named_parameters")
"""Elsewhere these only initialise or freeze."""
_MAKE_CLASSES = names("__prepare__ __new__")
"""The methods in which a metaclass may fill the body of a class."""
_UNPACKING = frozenset({cst.Element, cst.StarredElement, cst.Tuple, cst.List})


class Usage(NamedTuple):
    """Of one method, or of the `BODY` around the methods."""

    method: str
    stores: list[str]
    """For the body, its members and declarations."""
    reads: list[str]
    sets: list[str]
    """Globs for what it stores by name."""
    gets: list[str]
    """Globs for what it looks up by name."""
    named_setters: list[str]
    """The parameters that say which attribute it sets, as `name` does in `register_buffer`."""
    passes: list[tuple[str, str]]
    """Each method that it calls with strings, and a glob for each. They are names if that method sets by name."""
    helpers: list[str]
    """References to its decorators, and to the functions that it calls on `self` for their effect."""


def usages_in(tree: SyntaxTree) -> "Usages":
    return tree.derived(Usages, shows_everything=False)


class Usages:
    """Those of one file's classes. Ask for it with `usages_in`."""

    def __init__(self, tree: SyntaxTree) -> None:
        index = tree.derived(FileIndex)
        self._tree = tree
        self._scopes = index.scopes
        self._references = References(tree, index.variables)
        self._by_class: dict[cst.ClassDef, list[Usage]] = {}

    def of(self, node: cst.ClassDef) -> list[Usage]:
        methods = self.methods(node)
        for method in methods:
            note_body(method)
        if node not in self._by_class:
            self._by_class[node] = [self._of_body(node), *map(self._of_method, methods)]
        return self._by_class[node]

    def methods(self, node: cst.ClassDef) -> list[cst.FunctionDef]:
        bindings = (binding for group in self._scopes.inside(node).bindings.values() for binding in group)
        return [binding.node for binding in bindings if type(binding.node) is cst.FunctionDef]

    def selves(self, method: cst.FunctionDef) -> list[cst.Name]:
        """Each name in the body that is spelled as the first parameter is."""
        parameters = nodes.positional_parameters(method)
        return list(self._tree.named(parameters[0].name.value, method.body)) if parameters else []

    def is_store(self, node: cst.CSTNode) -> bool:
        """`self.count += 1` is none, since it can't make the attribute."""
        parent = self._tree.parent(node)
        while parent and type(parent) in _UNPACKING:
            node, parent = parent, self._tree.parent(parent)
        if type(parent) in (cst.AnnAssign, cst.For, cst.CompFor):
            return getattr(parent, "target", None) is node
        return type(parent) in (cst.AssignTarget, cst.AsName)

    def _of_body(self, node: cst.ClassDef) -> Usage:
        members = list(self._scopes.inside(node).bindings)
        statements = nodes.statements(node.body)
        declared = [nodes.dotted(found.target) or "" for found in statements if isinstance(found, cst.AnnAssign)]
        makers = [*(applied.decorator for applied in node.decorators), *(keyword.value for keyword in node.keywords)]
        sets = [] if {"__getattr__", "__getattribute__"}.isdisjoint(members) else [ANY]
        return Usage(BODY, members + declared, [], sets, [], [], [], self._referred_to(makers))

    def _of_method(self, method: cst.FunctionDef) -> Usage:
        usage = Usage(method.name.value, [], [], [], [], [], [], [])
        if usage.method == "__init__":
            usage.helpers.extend(self._referred_to([applied.decorator for applied in method.decorators]))
        on_anything = (call.args[1].value for call in self._tree.calls_named("setattr", method) if len(call.args) > 1)
        usage.named_setters.extend(nodes.dotted(key) or "" for key in on_anything if _is_parameter(key, method))
        if _runs_text(self._tree, method):
            usage.sets.append(ANY)
        supers = filter(is_super, self._tree.calls_named("super", method))
        for receiver in (*self.selves(method), *supers):
            parent = self._tree.parent(receiver)
            if type(parent) is cst.Attribute and parent.value is receiver:
                self._note_attribute(usage, method, parent)
            elif call := self._tree.call_given(receiver):
                self._note_call(usage, method, call, [arg for arg in call.args if arg is not parent])
        return usage

    def _note_attribute(self, usage: Usage, method: cst.FunctionDef, attribute: cst.Attribute) -> None:
        name = attribute.attr.value
        if name in TABLES:
            self._note_table(usage, attribute)
        elif self.is_store(attribute):
            usage.stores.append(name)
        else:
            usage.reads.append(name)
            if (call := self._tree.call_of(attribute)) and call.args:
                if name in SETTERS or name in GETTERS:
                    self._note_call(usage, method, call, list(call.args))
                else:
                    first, *others = (glob_as_written(argument.value) for argument in call.args)
                    usage.passes.extend((name, glob) for glob in {first, *set(others) - {ANY}})

    def _note_call(self, usage: Usage, method: cst.FunctionDef, call: cst.Call, others: list[cst.Arg]) -> None:
        """For a call that is given `self`, or is a method of it that takes a name."""
        callee = nodes.last_name(call.func)
        key = next((arg.value for arg in others if nodes.dotted(arg.keyword) in (None, "name", "target")), None)
        if callee == "vars":
            self._note_table(usage, call)
        elif callee in GETTERS and key:
            usage.gets.append(self._glob(key).partition(".")[0])
        elif callee in SETTERS and key:
            if _is_parameter(key, method):
                usage.named_setters.append(nodes.dotted(key) or "")
            else:
                usage.sets.append(COPIED if self._is_a_key_of_an_argument(key, method) else self._glob(key))
        elif callee != "__init__" and self._may_be_for_effect(call, method):
            usage.helpers.extend(self._referred_to([call]))

    def _is_a_key_of_an_argument(self, key: cst.BaseExpression, method: cst.FunctionDef) -> bool:
        """As in `for key, value in state.items(): setattr(self, key, value)`, which builds nothing."""
        loop = self._tree.enclosing(key, cst.For)
        match loop:
            case cst.For(iter=cst.Call(func=cst.Attribute(value=mapping, attr=cst.Name(value="items")))):
                call = self._tree.call_given(key)
                copies = call is not None and all(isinstance(argument.value, cst.Name) for argument in call.args)
                return copies and len(nodes.statements(loop.body)) == 1 and _is_parameter(mapping, method)
        return False

    def _may_be_for_effect(self, call: cst.Call, method: cst.FunctionDef) -> bool:
        """A function that a constructor calls may fill the object and give a result too. A class only keeps it."""
        name = call.func.value if isinstance(call.func, cst.Name) else ""
        is_function = name.islower() and not hasattr(builtins, name)
        return type(self._tree.parent(call)) is cst.Expr or (is_function and method.name.value == "__init__")

    def _note_table(self, usage: Usage, table: cst.BaseExpression) -> None:
        """For `self.__dict__` and the like."""
        user = self._tree.parent(table)
        if isinstance(user, cst.Subscript) and isinstance(key := user.slice[0].slice, cst.Index):
            (usage.sets if self.is_store(user) else usage.gets).append(self._glob(key.value))
        elif self.is_store(table) or nodes.last_name(user) in ("update", "setdefault"):
            usage.sets.append(ANY)
        else:
            usage.gets.append(ANY)

    def _glob(self, node: cst.BaseExpression) -> str:
        return glob_of(self._tree, node)

    def _referred_to(self, callees: list[cst.BaseExpression]) -> list[str]:
        named = (callee.func if isinstance(callee, cst.Call) else callee for callee in callees)
        return [reference for callee in named for reference in self._references.of(callee)]


def _runs_text(tree: SyntaxTree, within: cst.CSTNode) -> bool:
    return any(isinstance(call.func, cst.Name) for call in tree.calls_named("exec", within))


def _is_parameter(node: cst.BaseExpression, method: cst.FunctionDef) -> bool:
    return any(param.name.value == nodes.dotted(node) for param in nodes.parameters(method))


def usages_by_name(tree: SyntaxTree) -> dict[str, list[Usage]]:
    """For `project.extract`. Classes of one name count as one."""
    found: dict[str, list[Usage]] = {}
    for node in tree.nodes(cst.ClassDef):
        found.setdefault(node.name.value, []).extend(_with_pooled_reads(usages_in(tree).of(node)))
    return found


def stores_by_name(tree: SyntaxTree) -> dict[str, list[str]]:
    """The part of that which every subclass needs. Few edits change it, so few make the subclasses be linted again."""
    usages = usages_by_name(tree).items()
    return {cls: sorted({name for usage in own for name in usage.stores}) for cls, own in usages}


def _with_pooled_reads(usages: list[Usage]) -> list[Usage]:
    """A subclass asks which method reads a name only of `__init__` and of the walks, so the body gets the other reads.

    An edit then changes the result only if the class has not read that name before.
    """
    pooled = {name for usage in usages for name in usage.reads} - WALKS_IN_FORWARD

    def reads_of(usage: Usage) -> set[str]:
        if usage.method == BODY:
            return pooled.union(usage.reads)
        return set(usage.reads) if usage.method == "__init__" else set(usage.reads) - pooled

    return [usage._replace(stores=sorted(set(usage.stores)), reads=sorted(reads_of(usage))) for usage in usages]


def set_anywhere(tree: SyntaxTree) -> list[str]:
    """For `project.extract`: the plain names that a file sets on any object other than `self`."""
    stores = filter(usages_in(tree).is_store, tree.nodes(cst.Attribute))
    named = (nodes.string_value(argument.value) for call in tree.calls_named("setattr") for argument in call.args[1:2])
    return sorted(
        {*(store.attr.value for store in stores if nodes.dotted(store.value) != "self"), *filter(None, named)}
    )


def set_by(tree: SyntaxTree, helper: cst.CSTNode) -> Iterator[str]:
    """Globs for the attributes that a function or class may set, on any object."""
    usages = usages_in(tree)
    if _runs_text(tree, helper):
        yield ANY
    if tree.attributes_named("__bases__", helper) or any(
        node is not helper for node in tree.nodes(cst.ClassDef, helper)
    ):
        yield ANY  # It mixes another class in.
    if isinstance(helper, cst.ClassDef) and any(
        method.name.value in _MAKE_CLASSES for method in usages.methods(helper)
    ):
        yield ANY
    for attribute in tree.nodes(cst.Attribute, helper):
        if attribute.attr.value == "__dict__" and nodes.last_name(tree.parent(attribute)) == "update":
            yield ANY
        elif usages.is_store(attribute):
            yield attribute.attr.value
    for call in (call for setter in SETTERS for call in tree.calls_named(setter, helper)):
        position = int(isinstance(call.func, cst.Name))
        yield from (glob_of(tree, argument.value) for argument in call.args[position : position + 1])
