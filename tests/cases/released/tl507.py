"""The .data attribute is a temporary detached tensor, so the flag set on it is lost."""
from torch import nn

def frozen_table(rows, width):
    table = nn.Embedding(rows, width)
    table.weight.data.requires_grad = False
    return table
# --- witness ---
assert not frozen_table(5, 3).weight.requires_grad, "weight is still trainable"
