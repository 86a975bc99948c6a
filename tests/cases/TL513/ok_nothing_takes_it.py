"""The argument is kept for old callers."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width, verbose=False):
        super().__init__()
        self.proj = nn.Linear(width, width)

    def forward(self, x):
        return self.proj(x)
# --- witness ---
Net(4).eval()(torch.ones(2, 4))
