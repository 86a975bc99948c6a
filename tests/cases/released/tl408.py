"""On a module even the right spelling would freeze nothing."""
import torch
from torch import nn

def frozen():
    layer = nn.Linear(2, 2)
    layer.required_grad = False
    return layer
# --- witness ---
assert not any(each.requires_grad for each in frozen().parameters())
