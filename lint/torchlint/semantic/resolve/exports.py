"""Makes the summary of what a file exports: its names, what they are made of, and its classes' bases and members."""

import libcst as cst

from torchlint.semantic.index.file_index import FileIndex
from torchlint.semantic.resolve.names import UNKNOWN_REFERENCE, References, base_expression
from torchlint.summaries import ClassSummary, ModuleSummary
from torchlint.syntax.tree import SyntaxTree


def summarise(tree: SyntaxTree) -> ModuleSummary:
    index = tree.derived(FileIndex)
    scopes, variables = index.scopes, index.variables
    references = References(tree, variables)
    summary = ModuleSummary({}, scopes.module.star_imports, {})
    for name, bindings in scopes.module.bindings.items():
        final = bindings if len(bindings) == 1 else variables.at_end(scopes.module, name).bindings
        summary.names[name] = list(
            dict.fromkeys(found for binding in final for found in references.of_binding(binding))
        )
        for binding in final:
            if isinstance(binding.node, cst.ClassDef):
                bases = (references.of(base_expression(base)) for base in binding.node.bases)
                summary.classes[name] = ClassSummary(
                    [found for base in bases for found in base or [UNKNOWN_REFERENCE]],
                    list(scopes.inside(binding.node).bindings),
                )
    return summary
