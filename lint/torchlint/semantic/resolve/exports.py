"""Makes a file's summary."""

import libcst as cst

from torchlint.semantic.index.scopes import Scopes
from torchlint.semantic.index.use_def import Flow
from torchlint.semantic.resolve.names import UNKNOWN_REFERENCE, References, base_expression
from torchlint.summaries import ClassSummary, ModuleSummary
from torchlint.syntax.tree import SyntaxTree


def summarise(tree: SyntaxTree) -> ModuleSummary:
    scopes = Scopes(tree)
    flow = Flow(tree, scopes)
    references = References(scopes, flow)
    summary = ModuleSummary({}, scopes.module.star_imports, {})
    for name, bindings in scopes.module.bindings.items():
        final = bindings if len(bindings) == 1 else flow.at_end(scopes.module, name).bindings
        summary.names[name] = list(dict.fromkeys(each for binding in final for each in references.of_binding(binding)))
        for binding in final:
            if isinstance(binding.node, cst.ClassDef):
                bases = (references.of(base_expression(base)) for base in binding.node.bases)
                summary.classes[name] = ClassSummary(
                    [each for base in bases for each in base or [UNKNOWN_REFERENCE]],
                    list(scopes.inside(binding.node).bindings),
                )
    return summary
