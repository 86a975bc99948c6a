"""Indexing by a tensor, which is stricter about devices than slicing is.

x[on_cpu]            # works anywhere
on_cpu[x]            # fails: only an index on the CPU may index a tensor there
x[:3] = on_cpu       # copies across devices
x[rows] = on_cpu     # fails, wherever `rows` is
"""

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import Primitive, Tensor
from torchlint.syntax import nodes
from torchlint_rules.devices._contributors import Contributors

_BUDGET = 60
_LOGIC = (cst.BitAnd, cst.BitOr, cst.BitInvert)


def tensor_indices(model: SemanticModel, access: cst.Subscript, frame: Frame | None) -> list[cst.BaseExpression]:
    """The indices that are masks or have dimensions. An integer of zero dimensions is read as a number."""
    indices = (element.slice.value for element in access.slice if isinstance(element.slice, cst.Index))
    return [index for index in indices if nodes.literal(index) is ... and _selects_many(model, index, frame)]


def _selects_many(model: SemanticModel, index: cst.BaseExpression, frame: Frame | None) -> bool:
    values = model.values.of(index, frame)
    if isinstance(index, cst.Ellipsis) or values.is_just(Primitive.NUMBER, Primitive.STRING):
        return False
    if isinstance(index, cst.Name) and values.tensor and model.analysis(Contributors).shows_dimensions(index, index):
        return True
    sources = model.flow.sources(Place(index, frame=frame), budget=_BUDGET)
    return _has_dimensions(model, Place(index, frame=frame)) or all(_has_dimensions(model, at) for at in sources)


def _has_dimensions(model: SemanticModel, place: Place) -> bool:
    values = model.value_at(place)
    is_mask = isinstance(place.node, cst.Comparison) or isinstance(getattr(place.node, "operator", None), _LOGIC)
    found = values.every(Tensor)
    return bool(found) and all(is_mask or tensor.has_dimensions for tensor in found)
