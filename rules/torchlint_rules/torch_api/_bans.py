"""Which entry of the setting `banned-api`, if any, forbids a name."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.aliases import canonical
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.names import IN_FILE, extended

_TENSOR = "torch.Tensor"
_MODULE = "torch.nn.Module"
_PACKAGE_FILE = f"__init__.py{IN_FILE}"


class Ban(NamedTuple):
    name: str
    message: str


class Bans:
    """For one file. Where several forbid a name, the longest counts."""

    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._bans = sorted((Ban(*entry) for entry in model.options.banned_api), key=lambda ban: -len(ban.name))
        self._exact: dict[str, Ban] = {}
        self._prefixes: dict[str, Ban] = {}
        for ban in self._bans:
            meanings = self._meanings(_in_full(ban.name))
            if not any(f"{model.path}{IN_FILE}".startswith(_home_of(name)) for name in meanings if IN_FILE in name):
                for name in meanings:
                    self._exact.setdefault(name, ban)
                    self._prefixes.setdefault(_prefix_of(name), ban)

    def on_name(self, root: cst.Name) -> tuple[cst.CSTNode, Ban] | None:
        """The banned part of the dotted name that starts with `root`."""
        imports = [binding.reference for binding in self._model.variables.bindings(root) if binding.reference]
        if not imports and not any(self._model.names.candidates(root)):
            return None
        node: cst.CSTNode = root
        found = None
        while True:
            names = [*self._model.names.candidates(node), *map(_dotted, imports)]
            if ban := self._naming(names) or (None if found else self._holding(names)):
                found = node, ban
            outer = self._model.tree.parent(node)
            if not isinstance(outer, cst.Attribute):
                return found
            node, imports = outer, [extended(reference, outer.attr.value) for reference in imports]

    def on_import(self, reference: str) -> Ban | None:
        resolved = self._model.names.resolve(reference, self._model.path)
        names = [_dotted(reference), *(name and canonical(name) for name in resolved)]
        return self._naming(names) or self._holding(names)

    def on_members(self) -> Iterator[tuple[cst.CSTNode, Ban]]:
        """Each `object.member` that is banned for the object's class."""
        for ban in reversed(self._bans):
            owner, _, member = _in_full(ban.name).rpartition(".")
            for attribute in self._model.tree.attributes_named(member) if owner and ban in self._exact.values() else ():
                if self._is_instance(attribute.value, owner):
                    yield attribute, ban

    def _is_instance(self, node: cst.BaseExpression, cls: str) -> bool:
        if isinstance(node, cst.Name) and not self._model.scopes.is_read(node):  # It is part of an import.
            return False
        value = self._model.values.of(node)
        if cls == _TENSOR:
            return value.tensor is not None
        wanted = self._model.names.meanings(cls)
        return any(
            (instance.is_module and _MODULE in wanted)
            or (instance.cls and any(base.name in wanted for base in instance.cls.mro))
            for instance in value.of_kind(Instance)
        )

    def _meanings(self, dotted: str) -> set[str]:
        """To ban the project's alias of a library's function is not to ban the function."""
        found = self._model.names.meanings(dotted)
        return {
            dotted,
            *(name for name in found if IN_FILE in name or name in (canonical(dotted), f"builtins.{dotted}")),
        }

    def _naming(self, names: Iterable[str | None]) -> Ban | None:
        return next((self._exact[name] for name in names if name in self._exact), None)

    def _holding(self, names: list[str | None]) -> Ban | None:
        prefixes = self._prefixes.items()
        return next((ban for prefix, ban in prefixes for name in names if name and name.startswith(prefix)), None)


def _in_full(name: str) -> str:
    return f"torch.{name}" if name.startswith("Tensor.") else name


def _dotted(reference: str) -> str:
    return reference.replace(":", ".").rstrip(".")


def _prefix_of(qualified: str) -> str:
    """What the names of all that lies within it start with."""
    return _home_of(qualified) if qualified.endswith(IN_FILE) else f"{qualified}."


def _home_of(qualified: str) -> str:
    """For one of the project's names: the start of all in its file, or for a package, of all in its folder."""
    if qualified.endswith(os.sep + _PACKAGE_FILE):
        return qualified.removesuffix(_PACKAGE_FILE)
    return qualified.rpartition(IN_FILE)[0] + IN_FILE
