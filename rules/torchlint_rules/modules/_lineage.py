"""What a class and all its ancestors may do with an attribute, those from installed libraries too.

This is a may analysis: with an ancestor that can't be read, anything may be set and used. A library's base has many
methods that set or look up any name at all, mostly one that the object already has. So those count only if a
constructor or the project's own code calls them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.layer_members import DATASETS, layer
from torchlint.knowledge.tables import names
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.functions import method_of
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint_rules.modules._globs import ANY, matches
from torchlint_rules.modules._libraries import with_libraries
from torchlint_rules.modules._usage import (
    BODY,
    COPIED,
    WALKS_IN_FORWARD,
    WALKS_LAYERS,
    Usage,
    set_anywhere,
    set_by,
    stores_by_name,
    usages_by_name,
    usages_in,
)

_EMPTY_BASES = names("builtins.object abc.ABC typing.Generic typing.Protocol typing_extensions.Protocol")
_RESTORERS = names("__setstate__ __deepcopy__ __copy__ __setattr__ _load_from_state_dict load_state_dict _apply")
"""They set by name only what the object, or one like it, already has."""
_GIVEN_TO_CALLBACKS = names("log log_dict")
"""By Lightning's trainer."""


class _Member(NamedTuple):
    owner: Class
    usage: Usage


class Lineage:
    """`node` is a class of the file that `model` is for."""

    def __init__(self, model: SemanticModel, node: cst.ClassDef, without_libraries: Class | None = None) -> None:
        self.model = model
        self.node = node
        self.cls = model.classes.of(node)
        self._without_libraries = without_libraries

    @property
    def is_module_or_dataset(self) -> bool:
        return self.cls.is_module or not DATASETS.isdisjoint(self.cls.outside_bases)

    @cached_property
    def needs_libraries(self) -> bool:
        return any(name not in _EMPTY_BASES and not layer(name) for name in self.cls.outside_bases)

    @property
    def whole(self) -> Lineage | None:
        """With the bases from installed libraries. None if a base can't be read."""
        return self._with_libraries if self.needs_libraries else self

    @cached_property
    def _with_libraries(self) -> Lineage | None:
        installed = Lineage(self.model.analysis(with_libraries), self.node, self.cls)
        return None if installed.needs_libraries else installed

    @cached_property
    def usages(self) -> list[Usage]:
        return [member.usage for member in self._members]

    @cached_property
    def attributes(self) -> frozenset[str]:
        """All that it is seen to have under a plain name."""
        registered = (glob for usage in self.usages for glob in usage.sets if ANY not in glob)
        return self.stored_outside_init.union(registered, *(usage.stores for usage in self.own_usages))

    @property
    def own_usages(self) -> list[Usage]:
        return usages_in(self.model.tree).of(self.node)

    def may_set(self, name: str, *, before_init_does: bool = False, is_a_layer: bool = False) -> bool:
        """Looking a name up with `hasattr` counts too. `before_init_does` leaves out its own `__init__`'s stores."""
        return any(
            view is None
            or name in (view.stored_outside_init if before_init_does else view.attributes)
            or matches(name, view._set_by_name)
            or (view._takes_settings and not is_a_layer)
            or name in view._set_by_libraries
            or matches(name, view._set_by_helpers)
            for view in self._views()
        )

    def may_use(self, name: str) -> bool:
        """Whether a method may read an attribute, or call it as one of the module's children."""
        return any(view is None or name in view._read or matches(name, view._got_by_name) for view in self._views())

    def may_use_outside_of(self, cls: Class, name: str) -> bool:
        """The same, but for the plain reads in the methods of one class of the hierarchy."""
        others = (usage for owner, usage in self._members if owner.name != cls.name)
        return any(name in usage.reads for usage in others) or matches(name, self._got_by_name)

    def inherits(self, name: str) -> bool:
        return any(name in usage.stores for owner, usage in self._members if owner is not self.cls)

    def _views(self) -> Iterator[Lineage | None]:
        yield self
        if self.needs_libraries:
            yield self.whole

    @cached_property
    def _members(self) -> list[_Member]:
        return [_Member(cls, usage) for cls in self.cls.mro for usage in self._usages_of(cls)]

    def _usages_of(self, cls: Class) -> list[Usage]:
        if cls.node:
            return usages_in(self.model.file_of(cls.node).tree).of(cls.node)
        if cls.path:
            by_name = self.model.project.extract(cls.path, usages_by_name) or {}
            return [Usage(*row) for row in by_name.get(cls.short_name, [(BODY, [], [], [ANY], [ANY], [], [], [])])]
        known = layer(cls.name)
        globs = list(known.patterns) if known else []
        return [Usage(BODY, list(known.attributes), list(known.attributes), globs, globs, [], [], [])] if known else []

    @cached_property
    def _called(self) -> set[str]:
        callers = (
            usage for owner, usage in self._members if usage.method == "__init__" or not self._is_installed(owner)
        )
        return {BODY, "__init__"}.union(*(usage.reads for usage in callers))

    def _counted(self, globs_of: Callable[[_Member], Iterable[str]]) -> set[str]:
        found: set[str] = set()
        for member in self._members:
            is_idle = self._is_installed(member.owner) and member.usage.method not in self._called
            found.update(glob for glob in globs_of(member) if not is_idle or glob.strip(ANY))
        return found

    @cached_property
    def stored_outside_init(self) -> frozenset[str]:
        """By its ancestors, its body, and its other methods."""
        return frozenset().union(*map(self._stores_of, self.cls.mro))

    def _stores_of(self, cls: Class) -> Iterable[str]:
        if cls.path and not cls.node:
            by_name: dict[str, list[str]] = self.model.project.extract(cls.path, stores_by_name) or {}
            return by_name.get(cls.short_name, [])
        usages = (usage for usage in self._usages_of(cls) if cls is not self.cls or usage.method != "__init__")
        return (name for usage in usages for name in usage.stores)

    @cached_property
    def _read(self) -> frozenset[str]:
        return frozenset().union(*(usage.reads for usage in self.usages))

    @cached_property
    def _set_by_name(self) -> set[str]:
        setters = {usage.method for usage in self.usages if usage.named_setters}

        def set_in(member: _Member) -> Iterator[str]:
            yield from (glob for glob in member.usage.gets if ANY not in glob)
            if self._is_an_open_setter(member):
                yield ANY
            if member.usage.method in _RESTORERS:
                yield from (glob for glob in member.usage.sets if ANY not in glob)
            else:
                yield from (glob for glob in member.usage.sets if glob != COPIED or member.usage.method in self._called)
                yield from (glob for method, glob in member.usage.passes if method in setters)

        return self._counted(set_in)

    @cached_property
    def _takes_settings(self) -> bool:
        """Whether a method copies a mapping onto it. One that only other objects call brings state, but no layers."""
        own = (usage for owner, usage in self._members if not self._is_installed(owner))
        return any(COPIED in usage.sets and usage.method not in _RESTORERS for usage in own)

    def _is_an_open_setter(self, member: _Member) -> bool:
        """Whether it gives `self` the attribute that its caller names, and only other objects can be its callers."""
        owner, usage = member
        if not usage.named_setters or usage.method[0] == "_" or usage.method in self._read or self._is_installed(owner):
            return False
        if (method := method_of(self.model, owner, usage.method)) is None:
            return False
        file = self.model.file_of(method.function)
        setters = file.tree.calls_named("setattr", method.function)
        return any(call.args and file.classes.class_of_self(call.args[0].value) for call in setters)

    @cached_property
    def _set_by_libraries(self) -> set[str]:
        """A library sets some attributes from outside, as `from_pretrained` does, and its classes then read them."""
        installed = [member for member in self._members if self._is_installed(member.owner)]
        files = {member.owner.path for member in installed}
        stored = (self.model.project.extract(path, set_anywhere) or () for path in files if path)
        return set().union(*stored, *(member.usage.reads for member in installed), _GIVEN_TO_CALLBACKS if files else ())

    def _is_installed(self, cls: Class) -> bool:
        plain = self._without_libraries
        return plain is not None and all(cls.name != ancestor.name for ancestor in plain.mro)

    @cached_property
    def _got_by_name(self) -> set[str]:
        def got_in(member: _Member) -> list[str]:
            walks = WALKS_IN_FORWARD if member.usage.method == "forward" else WALKS_LAYERS
            return member.usage.gets if member.owner.is_outside or walks.isdisjoint(member.usage.reads) else [ANY]

        return self._counted(got_in)

    @cached_property
    def _set_by_helpers(self) -> set[str]:
        def set_for(member: _Member) -> Iterator[str]:
            path = member.owner.name.rpartition(IN_FILE)[0]
            is_run = not self._is_installed(member.owner) or member.usage.method == "__init__"
            for reference in member.usage.helpers if is_run else ():
                for helper in self.model.analysis(with_libraries).names.resolve(reference, path):
                    yield from self._set_by_helper(helper, member.usage)

        return self._counted(set_for)

    def _set_by_helper(self, helper: str | None, usage: Usage) -> Iterator[str]:
        path, _, name = (helper or "").rpartition(IN_FILE)
        file = self.model.of_file(path) if path else None
        if file:
            for binding in file.scopes.module.bindings.get(name.partition(".")[0], ()):
                if usage.method == BODY and isinstance(binding.node, cst.FunctionDef):
                    yield from _set_by_decorator(file, binding.node)
                elif usage.method == BODY or isinstance(binding.node, cst.FunctionDef):
                    yield from set_by(file.tree, binding.node)
        elif name.partition(".")[0] not in sys.stdlib_module_names:
            only_lists_the_class = usage.method == BODY and ("register" in name or name.startswith("torch."))
            builders = {BODY, "__init__"}.union(*(init.reads for init in self.usages if init.method == "__init__"))
            yield from [ANY] if usage.method in builders and not only_lists_the_class else ()


def _set_by_decorator(file: SemanticModel, decorator: cst.FunctionDef) -> Iterator[str]:
    """With the helpers that it runs. A class that one of them makes may stand in for the decorated one."""
    effects = file.summaries.effects_of(file.tree.nodes(cst.Call, decorator)).in_order
    for function in {decorator, *(effect.frame.callee.function for effect in effects if effect.frame)}:
        tree = file.file_of(function).tree
        if any(len(call.args) == 3 for call in tree.calls_named("type", function)):
            yield ANY
        yield from set_by(tree, function)


def own_init(model: SemanticModel, node: cst.ClassDef) -> cst.FunctionDef | None:
    """The constructor that a class defines itself, if it takes `self`."""
    function = model.classes.function_in(model.classes.of(node), "__init__")
    return function if function and nodes.positional_parameters(function) else None
