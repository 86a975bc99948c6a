"""What the rest of the project may do with a class: derive from it, or reach into its instances.

It asks the project's index, which is too slow for every class: have a candidate first. Where the index has no answer,
or names too many files, anything may happen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, dropwhile, pairwise
from math import inf
from pathlib import PurePath

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.index.aliases import Aliases
from torchlint.semantic.infer.values import Constant, Instance
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import named_function
from torchlint.semantic.resolve.names import base_expression
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules.modules._lineage import Lineage
from torchlint_rules.modules._usage import SETTERS, usages_in

FEW_FILES = 5
MOST_FILES = 40
_HEADER_COMMENTS = 5


class Outsiders:
    def __init__(self, model: SemanticModel, node: cst.ClassDef) -> None:
        self._model = model
        self._node = node
        self._cls = model.classes.of(node)

    def any_subclass(self, test: Callable[[Lineage], bool]) -> bool:
        """Whether one may pass a test. The file's own are tried before the index is asked."""
        return any(map(test, self._near_subclasses)) or self._subclasses is None or any(map(test, self._subclasses))

    def may_store(self, name: str, *, most_strangers: float = 0) -> bool:
        """Whether code stores or registers the name on another object than its `self`, which may be of this class."""

        def stores(file: SemanticModel) -> bool:
            return any(self._may_be_instance(file, owner) for owner in _given_attribute(file, name))

        kinds = (Mention.STORE, Mention.SET_BY_NAME)
        return any(self.any_file(kind, name, stores, most_strangers=most_strangers) for kind in kinds)

    def may_set(self, name: str, *, is_a_layer: bool) -> bool:
        """The same, or by a helper. Code that doesn't know the class may add settings and hooks, but no layer."""

        def adds_a_hook(file: SemanticModel) -> bool:
            stores = filter(usages_in(file.tree).is_store, foreign_attributes(file, name))
            return any(
                _may_store_a_function(file, store) and self._may_be_instance(file, store.value) for store in stores
            )

        if self.may_store(name, most_strangers=0 if is_a_layer else inf) or self.is_mentioned(
            name, Mention.SET_BY_NAME
        ):
            return True
        if is_a_layer and self.any_file(Mention.STORE, name, adds_a_hook, most_strangers=MOST_FILES):
            return True
        return self.any_file(Mention.STRING, name, lambda file: _lists_for_a_setter(file, name))

    def may_pass_to(self, name: str, setters: set[str]) -> bool:
        """Whether code gives the name to one of the class's methods that set what their caller names."""

        def passes(file: SemanticModel) -> bool:
            calls = (call for setter in setters for call in file.tree.calls_named(setter))
            return any(nodes.string_value(argument.value) == name for call in calls for argument in call.args)

        return bool(setters) and self.any_file(Mention.STRING, name, passes, most_strangers=MOST_FILES)

    def replaces_module(self) -> bool:
        """Whether the project puts a class of its own in the place of `nn.Module`, which may have any attribute."""
        kinds = (Mention.STORE, Mention.STRING)
        return any(self.any_file(kind, "Module", _replaces_module, most_strangers=MOST_FILES) for kind in kinds)

    def may_convert_objects(self) -> bool:
        """Whether `other.__class__ = ...` may make an instance of it, which keeps the attributes that it had."""

        def converts(file: SemanticModel) -> bool:
            stores = filter(usages_in(file.tree).is_store, file.tree.attributes_named("__class__"))
            return any(stores) and file.tree.mentions(self._cls.short_name)

        return self.any_file(Mention.STORE, "__class__", converts, most_strangers=MOST_FILES)

    def is_template(self) -> bool:
        """Whether the file is input to a code generator: a neighbour with the class says that it is made from it."""
        own = PurePath(self._model.path)
        paths = self._search(Mention.CAPITALISED, self._cls.short_name) or ()
        neighbours = filter(None, (self._open(path) for path in paths if PurePath(path).parent == own.parent))
        sources = (file.tree.source for file in neighbours)
        headers = (source.slice(comment) for source in sources for comment in source.comments[:_HEADER_COMMENTS])
        return any("generated" in header.lower() and own.name in header for header in headers)

    def any_file(
        self, kind: Mention, name: str, test: Callable[[SemanticModel], bool], *, most_strangers: float = 0
    ) -> bool:
        """Whether this file, or one that mentions `name` so, may pass a test.

        A name that more than `most_strangers` files mention says little about this class, so only those of them then
        count that name the class too, or a class through which its instances are reached.
        """
        if test(self._model):
            return True
        paths = self._search(kind, name)
        if paths and len(paths) > most_strangers:
            knowing = self._knowing_files
            paths = None if knowing is None else [path for path in paths if path in knowing]
        if paths is None or len(paths) > MOST_FILES:
            return True
        return any(file is None or test(file) for file in map(self._open, paths))

    def any_holder(self, test: Callable[[Lineage], bool]) -> bool:
        """Whether a class that may have it as a part, at any depth, may pass a test. It goes by names alone."""
        pending, searched, opened = [self._cls.short_name], set[str](), set[str]()
        while pending:
            if (name := pending.pop()) in searched:
                continue
            searched.add(name)
            paths = self._search(Mention.CAPITALISED if name[0].isupper() else Mention.CALLED, name)
            opened.update(paths or ())
            if paths is None or len(opened) > MOST_FILES:
                return True
            for file in filter(None, (self._model, *map(self._open, paths))):
                for user in () if file.is_a_test else _definitions_that_name(file, name):
                    if isinstance(user, cst.ClassDef) and user is not self._node and test(Lineage(file, user)):
                        return True
                    if isinstance(user, cst.FunctionDef) or _may_be_a_module(file.classes.of(user)):
                        pending.append(user.name.value)
        return False

    def is_mentioned(self, name: str, kind: Mention) -> bool:
        return self._search(kind, name) != []

    @cached_property
    def _known_names(self) -> set[str]:
        """Those of the class, its subclasses, its bases in the project, and the classes of this file that build it."""
        relatives = (*self._cls.mro, *(subclass.cls for subclass in self._subclasses or ()))
        builders = (
            self._model.tree.enclosing(call, cst.ClassDef)
            for call in self._model.tree.calls_named(self._cls.short_name)
        )
        known = {cls.short_name for cls in relatives if not cls.is_outside}
        return known.union(builder.name.value for builder in builders if builder)

    @cached_property
    def _knowing_files(self) -> set[str] | None:
        if self._subclasses is None:
            return None
        found: set[str] = set()
        for name in self._known_names:
            capitalised = "".join(dropwhile(lambda letter: not "A" <= letter <= "Z", name))
            if not capitalised or (paths := self._search(Mention.CAPITALISED, capitalised)) is None:
                return None
            found.update(paths)
        return found

    def _may_be_instance(self, file: SemanticModel, owner: cst.BaseExpression) -> bool:
        """Unless it is seen to be something else, such as parsed arguments or the context of an autograd function."""
        binding, method = file.variables.only_binding(owner), file.classes.method_around(owner)
        if binding and isinstance(binding.node, cst.Param) and method and method.owner.is_autograd_function:
            return binding.node is not nodes.positional_parameters(method.node)[0]
        if (
            binding
            and isinstance(binding.assigned, cst.Call)
            and nodes.last_name(binding.assigned.func) == "parse_args"
        ):
            return False
        made = file.values.of(owner).every(Instance)
        return not made or any(each.site is None or self._may_be_relative(each.cls) for each in made)

    def _search(self, kind: Mention, name: str) -> list[str] | None:
        return self._model.project.search(self._model.path, kind, name)

    @cached_property
    def _near_subclasses(self) -> list[Lineage]:
        return [Lineage(self._model, cls.node) for cls in self._model.classes.subclasses(self._cls) if cls.node]

    @cached_property
    def _subclasses(self) -> list[Lineage] | None:
        """In all of the project. Each leads to more names to search for, and so does an alias."""
        found: list[Lineage] = []
        pending, searched, opened = [self._cls.short_name], set[str](), set[str]()
        while pending:
            if (name := pending.pop()) in searched:
                continue
            searched.add(name)
            paths = self._search(Mention.BASE, name)
            opened.update(paths or ())
            if paths is None or len(opened) > MOST_FILES:
                return None
            for file in (self._model, *map(self._open, paths)):
                if file is None:
                    return None
                subclasses = [Lineage(file, node) for node in self._deriving(file, name)]
                found += subclasses
                pending += (subclass.cls.short_name for subclass in subclasses)
                pending += file.tree.derived(Aliases).of.get(name, ())
        return found

    def _open(self, path: str) -> SemanticModel | None:
        return self._model.of_file(path) if path.endswith(".py") else None

    def _deriving(self, file: SemanticModel, name: str) -> Iterator[cst.ClassDef]:
        """The classes with a base of that name, unless it is seen to be some other class."""
        for node in file.tree.nodes(cst.ClassDef):
            for base in map(base_expression, node.bases):
                is_named = any(file.tree.named(name, base))
                if is_named and self._may_be_relative(file.classes.resolve(base) if nodes.dotted(base) else None):
                    yield node

    def _may_be_relative(self, base: Class | None) -> bool:
        """An import that can't be followed may still lead here: scripts add to `sys.path`."""
        if base is None or base.is_outside:
            return base is None or not base.name.startswith("torch.")
        return base.has_unknown_base or any(ancestor.name == self._cls.name for ancestor in base.mro)


def nearest_first(model: SemanticModel, paths: list[str]) -> list[str]:
    """By the folders that each shares with the model's file."""
    folders = set(PurePath(model.path).parents)
    return sorted(paths, key=lambda path: -len(folders.intersection(PurePath(path).parents)))


def _definitions_that_name(file: SemanticModel, name: str) -> Iterator[cst.ClassDef | cst.FunctionDef]:
    """The class around each mention, or else the function."""
    for word in file.tree.named(name):
        user = file.tree.enclosing(word, cst.ClassDef) or file.tree.enclosing(word, cst.FunctionDef)
        if user and user.name.value != name:
            yield user


def _may_be_a_module(cls: Class) -> bool:
    return cls.is_module or cls.has_unknown_base


def foreign_attributes(file: SemanticModel, name: str) -> Iterator[cst.Attribute]:
    """Each `anything.name` that is neither of a method's own `self`, nor a name of torch's."""
    for node in file.tree.attributes_named(name):
        if not file.classes.class_of_self(node.value) and not (file.names.qualified(node) or "").startswith("torch."):
            yield node


def _replaces_module(file: SemanticModel) -> bool:
    """By `nn.Module = Own`, or by a call such as `setattr(nn, "Module", Own)`."""
    stores = filter(usages_in(file.tree).is_store, file.tree.attributes_named("Module"))
    strings = (string for string in file.tree.nodes(cst.SimpleString) if string.raw_value == "Module")
    calls = (call for call in map(file.tree.call_given, strings) if call and len(call.args) > 2)
    homes = chain((store.value for store in stores), (call.args[0].value for call in calls))
    return any(file.names.qualified(home) == "torch.nn" for home in homes)


def _lists_for_a_setter(file: SemanticModel, name: str) -> bool:
    """Whether a file gives the name to a helper that calls `setattr`, as in `copy(a, b, include=("name",))`."""
    strings = (string for string in file.tree.nodes(cst.SimpleString) if string.raw_value == name)
    calls = filter(None, (file.tree.enclosing(string, cst.Call) for string in strings))
    helpers = filter(None, (named_function(file, call.func) for call in calls))
    return any(any(file.file_of(helper.function).tree.calls_named("setattr", helper.function)) for helper in helpers)


def _may_store_a_function(file: SemanticModel, store: cst.Attribute) -> bool:
    statement = file.tree.statement_of(store)
    values = file.values.of(statement.value) if isinstance(statement, cst.Assign) else None
    return values is None or not (values.is_module or values.is_tensor() or values.every(Constant))


def _given_attribute(file: SemanticModel, name: str) -> Iterator[cst.BaseExpression]:
    """The objects, other than a method's own `self`, on which a file stores or registers the name."""
    yield from (node.value for node in foreign_attributes(file, name) if usages_in(file.tree).is_store(node))
    for call in (call for setter in SETTERS for call in file.tree.calls_named(setter)):
        receiver = [call.func.value] if isinstance(call.func, cst.Attribute) else []
        for owner, key in pairwise([*receiver, *(argument.value for argument in call.args[:2])]):
            if nodes.string_value(key) == name and not file.classes.class_of_self(owner):
                yield owner
