"""A layer's `forward` under another name holds the layer."""
import torch
from torch import nn

layer = nn.Linear(3, 3)
encode = layer.forward

def export(example):
    return torch.jit.trace(lambda x: encode(x), example)
# --- witness ---
x = torch.ones(3)
assert torch.equal(export(x)(x), layer(x))
