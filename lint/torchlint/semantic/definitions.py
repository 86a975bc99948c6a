"""Finds what gives a name its meaning, in this file or another of the project's."""

from __future__ import annotations

from typing import TYPE_CHECKING

import libcst as cst

from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.resolve.names import IN_FILE

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel


def definition_of(model: SemanticModel, node: cst.CSTNode) -> tuple[SemanticModel, Binding] | None:
    """The one binding behind a name or `module.name`, past any import, with the model of the file that has it."""
    binding = model.variables.only_binding(node) if isinstance(node, cst.Name) else None
    if binding and binding.kind is not BindingKind.IMPORT:
        return model, binding
    return global_named_by(model, node)


def global_named_by(model: SemanticModel, node: cst.CSTNode) -> tuple[SemanticModel, Binding] | None:
    """The one top-level binding, in any of the project's files, that a qualified name leads to."""
    path, _, name = (model.names.qualified(node) or "").rpartition(IN_FILE)
    other = model.of_file(path) if path else None
    bindings = other.scopes.module.bindings.get(name, []) if other else []
    return (other, bindings[0]) if other and len(bindings) == 1 else None
