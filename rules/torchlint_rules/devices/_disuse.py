"""Code that nothing runs, in a file whose other parts the project does use. A fault there hurts nobody yet."""

from pathlib import PurePath

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import frameworks
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes

_Definition = cst.FunctionDef | cst.ClassDef


def is_in_disuse(model: SemanticModel, node: cst.CSTNode) -> bool:
    """Ask it last: it searches the project."""
    tree = model.tree
    around = (outer for outer in tree.ancestors(node) if isinstance(outer, _Definition))
    suspects = [outer for outer in around if _is_only_run_by_name(model, outer) and not _is_named_here(model, outer)]
    if all(_files_naming(model, suspect) != [] for suspect in suspects):
        return False
    return model.analysis(_has_an_imported_part)


def _has_an_imported_part(model: SemanticModel) -> bool:
    parts = (part for part in nodes.statements(model.tree.module) if isinstance(part, _Definition))
    return any(_is_imported(model, part) for part in parts)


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


def _files_naming(model: SemanticModel, definition: _Definition) -> list[str] | None:
    """None in a project that is too large to search."""
    name = definition.name.value
    kinds = [Mention.CAPITALISED] if name[0].isupper() else [Mention.CALLED, Mention.ATTRIBUTE, Mention.STRING]
    searches = [model.project.search(model.path, kind, name) for kind in kinds]
    return None if None in searches else [path for found in searches for path in found or ()]


def _is_imported(model: SemanticModel, part: _Definition) -> bool:
    """A file that defines the name itself doesn't count."""
    summaries = filter(None, map(model.project.summary, _files_naming(model, part) or ()))
    name = part.name.value
    return any(f":{name}" not in summary.names.get(name, ()) for summary in summaries)
