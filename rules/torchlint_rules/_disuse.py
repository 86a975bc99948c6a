"""Code that nothing runs, in a file whose other parts the project does use. A fault there hurts nobody yet."""

from pathlib import PurePath

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import frameworks
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes

_MOST_NAMESAKES = 40
"""Past so many files that spell a name, one is taken to mean it. Asking each would cost the square of their number."""
_Definition = cst.FunctionDef | cst.ClassDef


def is_in_disuse(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Ask it last: it searches the project."""
    return is_never_named(model, node) and model.analysis(_has_an_imported_part)


def is_never_named(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Whether no file names some class or function around it."""
    tree = model.tree
    around = (outer for outer in tree.ancestors(node) if isinstance(outer, _Definition))
    suspects = [outer for outer in around if _is_only_run_by_name(model, outer) and not _is_named_here(model, outer)]
    return any(is_named_elsewhere(model, suspect) is False for suspect in suspects)


def _has_an_imported_part(model: SemanticModel) -> bool:
    parts = (part for part in nodes.statements(model.tree.module) if isinstance(part, _Definition))
    return any(is_named_elsewhere(model, part) for part in parts)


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


def _is_named_here(model: SemanticModel, definition: _Definition) -> bool:
    tree, name = model.tree, definition.name.value
    is_read = any(not tree.is_inside(use, definition) for use in tree.named(name))
    return is_read or name in map(nodes.string_value, tree.nodes(cst.SimpleString))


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
    return any(not _means_a_namesake(model, path, name) for path in paths)


def _means_a_namesake(model: SemanticModel, path: str, name: str) -> bool:
    """Whether the file defines the name itself, or imports it from a third one that does."""
    summary = model.project.summary(path)
    references = summary.names.get(name, ()) if summary else ()
    meanings = [meaning or "" for reference in references for meaning in model.names.resolve(reference, path)]
    homes = [meaning.rpartition(IN_FILE)[0] for meaning in meanings]
    return f":{name}" in references or (bool(homes) and all(home not in ("", model.path) for home in homes))
