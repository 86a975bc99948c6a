"""Whether a project offers a class to its users, or has no more use for it."""

from collections.abc import Iterator
from pathlib import PurePath

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint_rules.modules._outsiders import FEW_FILES, MOST_FILES, nearest_first

_Definition = cst.ClassDef | cst.FunctionDef


def is_exported(model: SemanticModel, node: cst.ClassDef) -> bool:
    """Whether it may be offered to users: by a registry, by `__all__`, or by a package's `__init__.py`."""
    if node.decorators or _is_listed(model, node) or _is_exported_by_star(model):
        return True
    paths = model.project.search(model.path, Mention.CAPITALISED, node.name.value)
    return paths is None or any(PurePath(path).stem == "__init__" for path in paths)


def is_abandoned(model: SemanticModel, node: cst.ClassDef) -> bool:
    """Whether the project takes other things from its file, but never this.

    A file that nothing imports says nothing of its classes, which may be for users or be chosen by name in a setting.
    """
    if not _is_unused(model, node, set()) or _is_exported_by_star(model):
        return False
    return any(_is_imported(model, other) for other in _definitions(model) if other is not node)


def _definitions(model: SemanticModel) -> list[_Definition]:
    bindings = (binding for group in model.scopes.module.bindings.values() for binding in group)
    return [binding.node for binding in bindings if isinstance(binding.node, _Definition)]


def _is_unused(model: SemanticModel, node: cst.ClassDef, seen: set[cst.ClassDef]) -> bool:
    """A decorator may register it, and a docstring offers it to users. A use in another unused class is none."""
    name, tree = node.name.value, model.tree
    if node.decorators or node not in _definitions(model) or nodes.is_docstring(nodes.statements(node.body)[0]):
        return False
    seen.add(node)
    users = {tree.enclosing(use, cst.ClassDef) for use in tree.named(name) if _may_mean(model, use, model, node)}
    if None in users or _is_listed(model, node):
        return False
    if not name[0].isupper() or model.project.search(model.path, Mention.STRING, name) != []:
        return False
    paths = model.project.search(model.path, Mention.CAPITALISED, name)
    if paths is None or len(paths) > MOST_FILES:
        return False
    if any(file is None or _may_use(file, model, node) for file in _opened(model, paths)):
        return False
    return all(user in seen or _is_unused(model, user, seen) for user in users if user)


def _is_listed(model: SemanticModel, node: cst.ClassDef) -> bool:
    return any(string.raw_value == node.name.value for string in model.tree.nodes(cst.SimpleString))


def _may_use(file: SemanticModel, home: SemanticModel, node: cst.ClassDef) -> bool:
    return any(_may_mean(file, word, home, node) for word in file.tree.named(node.name.value))


def _may_mean(file: SemanticModel, word: cst.Name, home: SemanticModel, node: cst.ClassDef) -> bool:
    """Unless it is seen to name another class. An import that can't be followed may still lead here."""
    if isinstance(file.tree.parent(word), cst.ClassDef):
        return False
    meant = _meaning(file, word) or ""
    return meant == _full_name(home, node) or not (IN_FILE in meant or meant.startswith("torch."))


def _is_imported(model: SemanticModel, node: _Definition) -> bool:
    name = node.name.value
    paths = model.project.search(model.path, Mention.CAPITALISED if name[0].isupper() else Mention.CALLED, name) or []
    for file in filter(None, _opened(model, paths, FEW_FILES)):
        if any(_meaning(file, word) == _full_name(model, node) for word in file.tree.named(name)):
            return True
    return False


def _is_exported_by_star(model: SemanticModel) -> bool:
    """By the `__init__.py` beside it. All that such a file defines is exported too."""
    stem, path = PurePath(model.path).stem, model.project.find_module(model.path, ".__init__")
    package = model.of_file(path) if path else None
    imports = package.tree.nodes(cst.ImportFrom) if package else ()
    stars = (found.module for found in imports if isinstance(found.names, cst.ImportStar))
    return stem == "__init__" or stem in map(nodes.last_name, stars)


def _opened(model: SemanticModel, paths: list[str], most: int = MOST_FILES) -> Iterator[SemanticModel | None]:
    """The nearest first. None for a notebook."""
    return (model.of_file(path) if path.endswith(".py") else None for path in nearest_first(model, paths)[:most])


def _meaning(file: SemanticModel, word: cst.Name) -> str | None:
    parent = file.tree.parent(word)
    if isinstance(parent, cst.ImportAlias) and (binding := file.scopes.binding_at(parent)):
        return file.names.qualified_text(binding.name, parent)
    return file.names.qualified(parent if isinstance(parent, cst.Attribute) and parent.attr is word else word)


def _full_name(model: SemanticModel, node: _Definition) -> str:
    return f"{model.path}{IN_FILE}{node.name.value}"
