"""The layer keeps its default."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width, bias=True):  # expect: TL513
        super().__init__()
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        return self.proj(x)
# --- witness ---
assert Net(4, bias=False).proj.bias is None
