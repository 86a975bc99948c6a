"""The rate has no effect."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width, rate=0.0):
        super().__init__()
        self.proj = nn.Linear(width, width)
        self.drop = nn.Dropout(rate)  # expect: TL511

    def forward(self, x):
        return self.proj(x)
# --- witness ---
assert not Net(4, rate=1.0)(torch.ones(2, 4)).any()
