"""What the constructors of torch's modules and datasets take, and what their instances have.

`scripts/layer_members.py` writes the table: a line for each class, with its parameters and its attributes. A class
outside `torch.nn` has its full name there.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from torchlint.knowledge import layers
from torchlint.knowledge.tables import names

DATASETS = names("Dataset IterableDataset Subset ConcatDataset ChainDataset TensorDataset", "torch.utils.data.")

_FORMER_ATTRIBUTES = names("_all_buffers _backend _tracing_name")
_ADDED_BY_TORCH = names(
    """activation_post_process bias_mask bias_orig parametrizations qconfig reshard set_requires_gradient_sync unshard
    weight_fake_quant weight_g weight_mask weight_orig weight_u weight_v"""
)
_NAMED_BY_CALLER = names("Sequential ModuleDict ParameterDict Container", "torch.nn.")
_RECURRENT = names("RNNBase RNN GRU LSTM", "torch.nn.")


class Layer(NamedTuple):
    parameters: tuple[str, ...]
    """Those that may be passed by position, in order."""
    attributes: frozenset[str]
    """With those that any module has, had in an older torch, or is given by torch's own utilities."""
    patterns: tuple[str, ...]
    """Globs for the attributes whose names it computes."""


def layer(qualified: str) -> Layer | None:
    return _table().get(qualified)


@cache
def _table() -> dict[str, Layer]:
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    rows = {name if "." in name else f"torch.nn.{name}": rest for name, *rest in (line.split("\t") for line in lines)}
    common = _FORMER_ATTRIBUTES.union(_ADDED_BY_TORCH, rows[layers.MODULE][1].split())
    return {
        name: Layer(
            tuple(parameters.split()), names(attributes).union(() if name in DATASETS else common), _patterns(name)
        )
        for name, (parameters, attributes) in rows.items()
    }


def _patterns(name: str) -> tuple[str, ...]:
    return ("*",) if name in _NAMED_BY_CALLER else ("weight_*", "bias_*") if name in _RECURRENT else ()
