"""Branches that run only for a value that is no tensor.

if not torch.is_tensor(sigma): ...
if isinstance(positions, int): ...
if scipy.sparse.issparse(adjacency): ...
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.infer.values import AbstractValue, Primitive

_TYPE_TESTS = ("builtins.isinstance", "torch.is_tensor", "scipy.sparse.issparse", "scipy.sparse.isspmatrix")


def ruled_out_as_tensors(model: SemanticModel, node: cst.CSTNode) -> Iterator[cst.BaseExpression]:
    """The expressions that the tests around `node` say are no tensors."""
    for test, holds in model.guards.around(node):
        if (call := model.call_to(test, _TYPE_TESTS)) and call.positional:
            subject, *types = (argument.value for argument in call.positional)
            names_tensor = any(model.names.refers_to(kind, "torch.Tensor") for kind in types)
            if (names_tensor or call.qualified == "torch.is_tensor") != holds:
                yield subject


def may_be_tensor(values: AbstractValue) -> bool:
    """An argument that nothing is known of counts as an array once the helper tests for one."""
    return values.tensor is not None or Primitive.UNKNOWN in values or Primitive.ARRAY in values
