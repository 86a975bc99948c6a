"""Softmax keeps its result."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)

    def forward(self, x):
        weights = self.proj(x).softmax(-1)
        weights.masked_fill_(x > 0.5, 0)  # expect: TL412
        return weights
# --- witness ---
Net()(torch.rand(2, 4)).sum().backward()
