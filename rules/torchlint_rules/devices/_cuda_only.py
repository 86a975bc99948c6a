"""A tensor that follows the model to CUDA, and stays on the CPU for every other accelerator.

    def prior(shape, on_gpu):          # called with `x.is_cuda`
        centre = torch.zeros(shape)
        if on_gpu:
            centre = centre.cuda()

Where the test itself reads `x.is_cuda`, the `.cuda()` is TL201's.
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place


def move_only_for_cuda(model: SemanticModel, factory: cst.Call) -> cst.Call | None:
    uses = (use for binding in model.scopes.bound_from(factory) for use in model.variables.uses(binding))
    for name, move in filter(None, map(model.tree.method_call_on, uses)):
        branch = model.tree.enclosing(move, cst.If) if name == "cuda" else None
        if branch and branch.orelse is None and _is_told_of_cuda(model, branch.test):
            return move
    return None


def _is_told_of_cuda(model: SemanticModel, flag: cst.BaseExpression) -> bool:
    binding = model.variables.only_binding(flag)
    if binding is None or not isinstance(binding.node, cst.Param):
        return False
    sources = (source.node for source in model.flow.sources(Place(flag), callers=True))
    return all(isinstance(source, cst.Attribute) and source.attr.value == "is_cuda" for source in sources)
