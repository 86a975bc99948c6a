"""Multiplying a list repeats one layer object, so every depth shares the same weights."""
import torch
from torch import nn

class Stack(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(width, width)] * depth)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).relu()
        return x
# --- witness ---
torch.manual_seed(0)
assert len(list(Stack(4, 3).parameters())) == 6, "layers share weights"
