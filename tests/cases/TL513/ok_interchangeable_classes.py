"""A table calls either class in the same way."""
import torch
from torch import nn

class Plain(nn.Module):
    def __init__(self, width, bias):
        super().__init__()
        self.proj = nn.Linear(width, width, bias=bias)

    def forward(self, x):
        return self.proj(x)

class Gate(nn.Module):
    def __init__(self, width, bias):
        super().__init__()
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        return self.proj(x).tanh()

KINDS = {"plain": Plain, "gate": Gate}
# --- witness ---
assert all(kind(4, False)(torch.ones(4)).shape == (4,) for kind in KINDS.values())
