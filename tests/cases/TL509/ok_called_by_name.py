"""Plain values may come first, and the base may be named."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        self.width = 4
        nn.Module.__init__(self)
        self.proj = nn.Linear(4, 4)

    def forward(self, x):
        return self.proj(x)
# --- witness ---
assert len(list(Net().parameters())) == 2
Net()(torch.ones(2, 4))
