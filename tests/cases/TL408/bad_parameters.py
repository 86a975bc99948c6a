"""The misspelt attribute freezes nothing."""
import torch
from torch import nn

def frozen():
    layer = nn.Linear(2, 2)
    for parameter in layer.parameters():
        parameter.require_grad = False  # expect: TL408
    return layer
# --- witness ---
assert not any(each.requires_grad for each in frozen().parameters())
