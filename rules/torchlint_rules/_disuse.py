"""Whether anything uses a class or a function. A fault in code that nothing runs hurts nobody yet.

Code is used if other code names it, if users are offered it, or if something may find it without naming it. Each
question here may search the project, so ask it last.
"""

import os
from pathlib import PurePath

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import frameworks
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes

_MOST_NAMESAKES = 40
"""Past so many files that spell a name, one is taken to mean it. Asking each would cost the square of their number."""
_USES_OF_CHECKPOINTS = ("load_state_dict", "state_dict", "from_pretrained", "load_from_checkpoint")
_PACKAGE_FILES = (f"{os.sep}__init__.py", f"{os.sep}__init__.pyi")
_Definition = cst.FunctionDef | cst.ClassDef


def is_in_disuse(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether it is never named, though the project takes other things from its file.

    A file that nothing imports says nothing of its parts, which may be for users or be chosen by name in a setting.
    """
    return is_never_named(model, node) and model.analysis(_has_an_imported_part)


def is_never_named(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether nothing uses some class or function that it is, or is in."""
    return any(_is_unused(model, outer) for outer in _definitions_around(model, node))


def is_exported(model: SemanticModel, node: cst.ClassDef) -> bool:
    """Whether `__all__` or a package's `__init__.py` offers it to users."""
    name, tree = node.name.value, model.tree
    lists = map(tree.statement_of, tree.named("__all__"))
    if any(string.raw_value == name for listing in lists for string in tree.nodes(cst.SimpleString, listing)):
        return True
    paths = model.project.search(model.path, Mention.CAPITALISED, name) or ()
    return any(path.endswith(_PACKAGE_FILES) for path in paths) or model.analysis(_is_exported_whole)


def is_offered(model: SemanticModel, node: cst.ClassDef) -> bool:
    """To users: by a registry, a docstring or an export."""
    return bool(node.decorators) or nodes.is_docstring(nodes.statements(node.body)[0]) or is_exported(model, node)


def stands_alone(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether no other file names its class or function, or saves or loads weights. It may never have been run."""
    outermost = _definitions_around(model, node)[-1:]
    return not has_checkpoints_elsewhere(model) and all(is_named_elsewhere(model, part) is False for part in outermost)


def has_checkpoints_elsewhere(model: SemanticModel) -> bool:
    return any(model.project.search(model.path, Mention.CALLED, use) != [] for use in _USES_OF_CHECKPOINTS)


def is_a_draft(model: SemanticModel, node: cst.ClassDef) -> bool:
    """Whether it stands alone and has no checkpoints. No history explains an oddity in it, so that is a slip."""
    return not any(model.tree.calls_named(use) for use in _USES_OF_CHECKPOINTS) and stands_alone(model, node)


def is_named_elsewhere(model: SemanticModel, definition: _Definition) -> bool | None:
    """None in a project that is too large to search."""
    name = definition.name.value
    kinds = [Mention.CAPITALISED] if name[0].isupper() else [Mention.CALLED, Mention.ATTRIBUTE, Mention.STRING]
    searches = [model.project.search(model.path, kind, name) for kind in kinds]
    if None in searches:
        return None
    paths = dict.fromkeys(path for found in searches for path in found or ())
    if model.scopes.around(definition).parent is not None or len(paths) > _MOST_NAMESAKES:
        return bool(paths)
    return any(_may_mean(model, path, name) for path in paths)


def _definitions_around(model: SemanticModel, node: cst.CSTNode) -> list[_Definition]:
    """Itself too, and the innermost first."""
    return [outer for outer in (node, *model.tree.ancestors(node)) if isinstance(outer, _Definition)]


def _is_unused(model: SemanticModel, definition: _Definition) -> bool:
    """A use in a class that is itself unused is none."""
    tree, group = model.tree, [definition]
    for member in group:
        name = member.name.value
        if not _is_only_run_by_name(model, member) or _quotes(model, name):
            return False
        for use in (use for use in tree.named(name) if not tree.is_inside(use, member)):
            user = tree.enclosing(use, cst.ClassDef) if isinstance(member, cst.ClassDef) else None
            if user is None:
                return False
            group += [user] if user not in group else []
    if any(isinstance(member, cst.ClassDef) and is_offered(model, member) for member in group):
        return False
    return all(is_named_elsewhere(model, member) is False for member in group)


def _is_only_run_by_name(model: SemanticModel, definition: _Definition) -> bool:
    """A decorator may register it, a framework may call it, and a class may be looked up by the name of its file."""
    name = definition.name.value
    if definition.decorators or name.startswith("__") or name in frameworks.LIGHTNING.hooks:
        return False
    if isinstance(definition, cst.ClassDef):
        return name.lower() != PurePath(model.path).stem.lower().replace("_", "")
    method = model.classes.method(definition)
    bases = method.owner.outside_bases if method else ()
    return not model.calls.is_entry(definition) and all(base == "torch.nn.Module" for base in bases)


def _has_an_imported_part(model: SemanticModel) -> bool:
    parts = (part for part in nodes.statements(model.tree.module) if isinstance(part, _Definition))
    return any(is_named_elsewhere(model, part) for part in parts)


def _is_exported_whole(model: SemanticModel) -> bool:
    """Whether the file is an `__init__.py`, or the one beside it imports `*` from it."""
    stem, path = PurePath(model.path).stem, model.project.find_module(model.path, ".__init__")
    package = model.project.summary(path) if path else None
    stars = package.star_imports if package else ()
    return stem == "__init__" or any(star.rpartition(".")[2] == stem for star in stars)


def _may_mean(model: SemanticModel, path: str, name: str) -> bool:
    """Unless the file defines the name itself, imports it from a third one that does, or has it only in prose."""
    summary = model.project.summary(path)
    references = summary.names.get(name, ()) if summary else ()
    if not references:
        file = model.of_file(path) if path.endswith(".py") else None
        return file is None or bool(file.tree.named(name)) or _quotes(file, name)
    meanings = [meaning or "" for reference in references for meaning in model.names.resolve(reference, path)]
    homes = [meaning.rpartition(IN_FILE)[0] for meaning in meanings]
    return f":{name}" not in references and (not homes or any(home in ("", model.path) for home in homes))


def _quotes(file: SemanticModel, name: str) -> bool:
    """Alone, or at the end of a path that is imported at run time."""
    return any(string.raw_value.rpartition(".")[2] == name for string in file.tree.nodes(cst.SimpleString))
