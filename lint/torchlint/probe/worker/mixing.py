"""Which mixes of devices CUDA rejects. Meta accepts many of them, so the probe applies these rules itself."""

from typing import Any

import torch
from torch._ops import OpOverload

from .objects import operands

_ANY_MIX = frozenset(
    {
        "copy", "copy_", "_to_copy", "fill", "fill_", "resize_as_", "is_same_size", "is_set_to", "bernoulli_",
        "slice_scatter", "select_scatter", "diagonal_scatter", "_has_compatible_shallow_copy_type",
        "_pack_padded_sequence", "_pad_packed_sequence", "_ctc_loss", "_use_cudnn_ctc_loss",
    }
)  # fmt: skip
CALLS_THAT_MOVE_OPERANDS = frozenset({"ctc_loss"})
"""On a GPU these move their own operands. While they are being watched they take a path that does not."""
_INDEXED_READS = frozenset({"index", "_unsafe_index"})
_INDEXED_WRITES = frozenset({"index_put", "index_put_", "_index_put_impl_", "_unsafe_index_put"})
_NO_CPU_SCALARS = frozenset({"stack", "embedding", "index_select", "gather"})


def op_name(op: OpOverload) -> str:
    return str(op.overloadpacket.__name__)


def left_behind(op: OpOverload, args: Any, kwargs: dict[str, Any], device: torch.device) -> list[torch.Tensor]:
    """The operands that are not on `device` and would have to be."""
    name = op_name(op)
    if op.namespace != "aten" or name in _ANY_MIX or name.startswith("_nested"):
        return []
    tensors = operands((args, kwargs))
    if name in _INDEXED_WRITES:
        tensors = [args[0], args[2]]  # the indices are brought to the tensor
        if args[2].dim() == 0:
            return []
    elif name in _INDEXED_READS:
        tensors = [args[0], *(index for index in operands(args[1]) if not index.is_cpu)]
    if not any(tensor.device == device for tensor in tensors):
        return []
    written = _written_operands(op, args, kwargs)

    def passes_as_number(tensor: torch.Tensor) -> bool:
        is_written = any(tensor is other for other in written)
        return tensor.is_cpu and tensor.dim() == 0 and name not in _NO_CPU_SCALARS and not is_written

    return [tensor for tensor in tensors if tensor.device != device and not passes_as_number(tensor)]


def _written_operands(op: OpOverload, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    parameters = op._schema.arguments
    given = {**{parameter.name: value for parameter, value in zip(parameters, args, strict=False)}, **kwargs}
    return operands([given.get(p.name) for p in parameters if p.alias_info is not None and p.alias_info.is_write])
