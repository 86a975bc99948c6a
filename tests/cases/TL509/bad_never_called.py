"""The layer has no table to go into."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):  # expect: TL509
        """Builds the layer."""
        self.proj = nn.Linear(4, 4)

    def forward(self, x):
        return self.proj(x)
# --- witness ---
assert len(list(Net().parameters())) == 2
Net()(torch.ones(2, 4))
