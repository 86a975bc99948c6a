"""The store comes a line too late."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.proj = nn.Linear(self.width, width)  # expect: TL510
        self.width = width

    def forward(self, x):
        return self.proj(x)
# --- witness ---
Net(4).eval()(torch.ones(2, 4))
